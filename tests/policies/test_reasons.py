"""What `Plan.why_not` says of closed machines, limits and neighbours."""

import pytest

from matchlog import Plan
from matchlog.events import MachineDrained, PoolConfigured
from matchlog.events.types import MachineBackedOff
from matchlog.replay import why
from support.pools import gang, history_of, job, machine, running, simulate


def reasons_for(*events):
    history = history_of(*events)
    return [(reason.text, reason.waiting_helps) for reason in Plan(history).why_not(history.idle[0])]


def test_a_job_that_only_a_draining_machine_can_hold_may_yet_run():
    found = reasons_for(machine("small", 1), machine("big", 8), MachineDrained("big"), job(1, cpus=4))
    assert found == [("Draining keeps new jobs off big.", True)]


def test_a_backed_off_machine_gives_its_reason():
    [(text, helps)] = reasons_for(machine("a"), MachineBackedOff("a", "3 jobs could not start", 1000), job(1))
    assert "a (3 jobs could not start)" in text
    assert helps


def test_a_draining_machine_that_the_job_would_refuse_is_not_given_as_a_reason():
    pool = machine("a", ad='Os = "x"'), machine("b", ad='Os = "x"'), MachineDrained("b")
    [(text, helps)] = reasons_for(*pool, job(1, ad='Requirements = Os == "y"'))
    assert "Its Requirements fail on a" in text
    assert not helps


def test_a_draining_machine_is_not_mentioned_when_the_job_can_start():
    assert reasons_for(machine("a"), machine("b"), MachineDrained("b"), job(1)) == []


def test_a_gang_that_needs_more_of_a_limit_than_there_is_gets_no_reservation():
    events = PoolConfigured({"LIC_LIMIT": "2"}), machine("a", 4), gang(1, [1, 1, 1], ad='ConcurrencyLimits = "lic"')
    assert reasons_for(*events) == [("It needs 3 of the concurrency limit lic, and 0 of 2 are in use.", False)]
    history = history_of(*events)
    assert Plan(history).reserve(history.idle[0]) is None


def test_a_spread_job_is_reserved_for_when_the_neighbour_that_it_avoids_has_left():
    avoider = job(2, spread=True, estimate=5, ad='Requirements = !member("a", ChildTag)')
    history = history_of(machine("m", 2), running(job(1, ad='Tag = "a"', estimate=30), "m"), avoider)
    assert Plan(history).reserve(history.idle[0]).start == 30


def test_only_the_neighbour_that_is_in_the_way_is_named():
    others = [running(job(f"n{n}", ad=f'Apart = "{n}"'), "m") for n in range(9)]
    [(text, helps)] = reasons_for(machine("m", 64), *others, job(1, ad='Apart = "7"'))
    assert text.endswith("That comes from job n7.")
    assert helps


def test_neighbours_that_are_too_many_only_together_are_all_named():
    others = [running(job(name, ad='Tag = "t"'), "m") for name in "ab"]
    [(text, _)] = reasons_for(machine("m", 64), *others, job(1, ad="Requirements = size(ChildTag) < 2"))
    assert text.endswith("That comes from jobs a and b.")


@pytest.mark.parametrize(
    ("rule", "helps"),
    [
        ('!stringListMember("t", ChildTag)', False),
        ("!member(MY.Misspelt, ChildTag)", False),
        ('member("t", ChildTag)', True),
        ('slot1_1_Tag == "t"', True),
    ],
)
def test_waiting_for_neighbours_does_not_help_a_broken_expression(rule, helps):
    assert [each for _, each in reasons_for(machine("m", 4), job(1, ad=f"Requirements = {rule}"))] == [helps]


def test_a_gang_with_more_members_than_can_be_kept_apart_is_told_so():
    [(text, helps)] = reasons_for(machine("a", 64), machine("b", 64), gang(1, [1, 1, 1], ad='Apart = "db"'))
    assert "affinity also holds between its own members" in text
    assert not helps


def test_a_name_that_only_a_busy_machine_defines_is_worth_the_wait():
    pool = machine("busy", ad='Gate = "x"'), machine("free"), running(job("old"), "busy")
    assert reasons_for(*pool, job(1, ad='Args = "$$(Gate)"')) == [("A name in its $$() is not defined on free.", True)]


def test_a_job_that_starts_on_its_own_reservation_is_not_called_backfilled():
    run = simulate("conservative", [machine("m")], [(at, 10, job(at, estimate=10)) for at in range(3)])
    assert "Its turn had come" in str(why("1", run.log))
