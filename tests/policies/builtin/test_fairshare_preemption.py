"""Preemption under `fairshare`."""

from random import Random

import pytest

from matchlog.events import CycleCompleted, PoolConfigured, UserAdjusted
from matchlog.policies import fairshare, htcondor
from matchlog.policies.plan import working_copy_of
from support.pools import history_of, job, machine, running, simulate

ALWAYS = PoolConfigured({"PREEMPTION_REQUIREMENTS": "true"})


def victims(history, **hooks):
    return {name: set(match.victims) for name, match in fairshare(history, **hooks).matches.items()}


def bobs(count, on="m", **rest):
    return [event for n in range(count) for event in running(job(f"bob{n}", owner="bob", **rest), on)]


def evictions(run):
    cycles = [fact for fact in run.facts if isinstance(fact.event, CycleCompleted)]
    return [(fact.time, match.job, match.victims) for fact in cycles for match in fact.event.matches if match.victims]


def test_nothing_is_preempted_by_default():
    assert not victims(history_of(machine("m", 4), bobs(4), job("ann")))


@pytest.mark.parametrize("ground", ['Rank = TARGET.Owner == "ann"', ""])
def test_requirements_that_ask_for_room_do_not_protect_a_full_partitionable_slot(ground):
    """`condor_submit` adds such clauses to every job."""
    asks = "Requirements = TARGET.Memory >= RequestMemory && TARGET.Cpus >= RequestCpus"
    setup = [[ALWAYS] * (not ground), machine("m", 4, ground, memory=100), bobs(4, memory=25)]
    history = history_of(*setup, job("ann", ad=asks, memory=20))
    assert victims(history) == victims(history) == {"ann": {"bob3"}}


@pytest.mark.parametrize(("waiting", "time"), [(99, 20), (101, 70)])
def test_with_a_deep_queue_priorities_preempt_once_in_an_interval(waiting, time):
    """Bob's jobs fill the queue at 10 s, and Ann's comes at 20 s."""
    arrivals = [(10 * (n >= 4), 100, job(f"bob{n}", owner="bob")) for n in range(4 + waiting)]
    run = simulate("fairshare", [ALWAYS, machine("m", 4)], [*arrivals, (20, 5, job("ann"))])
    assert evictions(run) == [(time, "ann", ("bob3",))]


def test_why_names_the_victim_that_waits_for_the_next_interval():
    queue = [job(f"more{n}", owner="bob") for n in range(101)]
    history = history_of(ALWAYS, machine("m", 4), bobs(4), queue, job("ann"), CycleCompleted(113, wake_ms=30_000))
    plan = fairshare(history)
    first = plan.why_not(history.job("ann"))[0]
    assert (first.kind, first.jobs, dict(plan.matches)) == ("interval", ("bob3",), {})
    assert "interval" not in [reason.kind for reason in plan.why_not(history.job("more5"))]


@pytest.mark.parametrize(
    ("knobs", "hooks"),
    [
        ({"NEGOTIATOR_SLOT_CONSTRAINT": 'Name != "m"'}, {}),
        ({}, {"machine_filter": lambda _, each: each.name != "m"}),
        ({"MAXJOBRETIREMENTTIME": "86400"}, {}),
    ],
)
@pytest.mark.parametrize("wake_ms", [None, 30_000])
def test_a_job_that_is_out_of_reach_is_neither_preempted_nor_named_as_a_victim(knobs, hooks, wake_ms):
    queue = [job(f"more{n}", owner="bob") for n in range(101)]
    pool = [PoolConfigured(ALWAYS.knobs | knobs), machine("m", 4)]
    history = history_of(pool, bobs(4), queue, job("ann"), CycleCompleted(113, wake_ms=wake_ms))
    plan = fairshare(history, **hooks)
    assert not plan.matches
    assert "interval" not in [reason.kind for reason in plan.why_not(history.job("ann"))]


def test_a_cycle_that_was_asked_for_long_ahead_does_not_put_off_preemption_by_priority():
    """Job `early` asks for one when its victim retires, a day later. Then the queue becomes deep."""
    pool = [ALWAYS, machine("m", 4), machine("patient", 1, "Patient = true; MaxJobRetirementTime = 86400")]
    arrivals = [
        *((0, 1000, job(f"bob{n}", owner="bob")) for n in range(5)),
        (5, 5, job("early", ad="Requirements = TARGET.Patient")),
        *((10, 1, job(f"more{n}", owner="bob")) for n in range(101)),
        (20, 5, job("ann")),
    ]
    assert evictions(simulate("fairshare", pool, arrivals))[0][:2] == (70, "ann")


@pytest.mark.parametrize(("factor", "expected"), [(400, {"ann": {"bob3"}}), (600, {})])
def test_a_clause_about_priorities_spares_all_of_a_users_jobs_until_the_next_interval(factor, expected):
    knobs = {"PREEMPTION_REQUIREMENTS": "RemoteUserPrio > 2 * SubmitterUserPrio && TARGET.RequestCpus == 1"}
    history = history_of(
        PoolConfigured(knobs), UserAdjusted("ann", factor=factor), machine("m", 4), bobs(4), job("ann")
    )
    assert victims(history) == expected
    assert working_copy_of(fairshare(history)).wake_ms == (None if expected else 60_000)


@pytest.mark.parametrize(("factor", "expected"), [(400, {"ann", "cat"}), (600, {"ann"})])
def test_a_job_shares_anothers_victim_unless_a_clause_about_priorities_is_false(factor, expected):
    knobs = {"PREEMPTION_REQUIREMENTS": "RemoteUserPrio > 2 * SubmitterUserPrio"}
    users = [UserAdjusted("ann", factor=100), UserAdjusted("cat", factor=factor)]
    history = history_of(
        PoolConfigured(knobs), users, machine("m", 8), bobs(2, cpus=4), job("ann"), job("cat", owner="cat")
    )
    assert victims(history) == {name: {"bob1"} for name in expected}


def test_preemption_stops_at_equal_shares_and_takes_the_newest_jobs():
    history = history_of(ALWAYS, machine("m", 4), bobs(4), [job(f"ann{n}") for n in range(4)])
    assert victims(history) == {"ann0": {"bob3"}, "ann1": {"bob3", "bob2"}}


def test_a_large_job_takes_several_victims_and_no_more_than_it_needs():
    others = [running(job("wide", 3, owner="bob"), "m"), bobs(2)]
    history = history_of(ALWAYS, UserAdjusted("ann", factor=1), machine("m", 5), *others, job("ann", 4))
    assert victims(history) == {"ann": {"wide", "bob1"}}


def test_the_room_that_one_victim_leaves_serves_two_jobs():
    others = [running(job(f"bob{n}", 4, owner="bob"), f"m{n}") for n in range(2)]
    history = history_of(ALWAYS, machine("m0", 4), machine("m1", 4), *others, job("ann0"), job("ann1"))
    assert victims(history) == {"ann0": {"bob1"}, "ann1": {"bob1"}}


def test_usage_up_to_a_floor_is_not_preempted():
    setup = [ALWAYS, UserAdjusted("ann", factor=1), UserAdjusted("bob", floor=3), machine("m", 4), bobs(4)]
    assert len(victims(history_of(*setup, [job(f"ann{n}") for n in range(4)]))) == 1


def test_a_group_takes_back_only_what_another_holds_over_its_quota():
    knobs = {"GROUP_NAMES": "a b", "GROUP_QUOTA_A": "4", "GROUP_QUOTA_B": "3", "GROUP_ACCEPT_SURPLUS": "true"}
    waiting = [job(f"ann{n}", group="a") for n in range(4)]
    history = history_of(PoolConfigured(knobs | ALWAYS.knobs), machine("m", 5), bobs(5, group="b"), waiting)
    assert len(victims(history)) == 2


@pytest.mark.parametrize("static", [False, True])
@pytest.mark.parametrize(("considered", "expected"), [("true", {"vip": {"bob0"}}), ("false", {})])
def test_a_machine_gives_way_to_a_job_that_it_ranks_higher(static, considered, expected):
    config = PoolConfigured({"NEGOTIATOR_CONSIDER_PREEMPTION": considered})
    host = machine("m", 1, 'Rank = Owner == "vip"', static=static)
    assert victims(history_of(config, host, bobs(1), job("ann"), job("vip", owner="vip"))) == expected


def test_a_machine_keeps_a_job_that_it_ranks_higher():
    assert not victims(history_of(ALWAYS, machine("m", 4, 'Rank = Owner == "bob"'), bobs(4), job("ann")))


def test_the_requirements_read_both_priorities():
    config = PoolConfigured({"PREEMPTION_REQUIREMENTS": "RemoteUserPrio > 1.2 * SubmitterUserPrio"})
    for factor, expected in [(900, 0), (800, 1)]:
        history = history_of(config, UserAdjusted("ann", factor=factor), machine("m", 4), bobs(4), job("ann"))
        assert len(victims(history)) == expected


@pytest.mark.parametrize("policy", [fairshare, htcondor])
@pytest.mark.parametrize(
    "expression",
    [
        "SubmitterUserPrio == 500 && SubmittorPrio == 500 && SubmitterUserResourcesInUse == 0",
        "RemoteUserPrio == 1000 && RemoteUserFloor == 1 && RemoteUserResourcesInUse == 4",
    ],
)
def test_both_algorithms_show_the_requirements_the_same_attributes(policy, expression):
    def preempts(requirements):
        knobs = {"PREEMPTION_REQUIREMENTS": requirements, "CONDOR_VERSION": "25.14.1"}  # 23.9 has no RemoteUserFloor.
        setup = PoolConfigured(knobs), UserAdjusted("bob", factor=2000, floor=1)
        return "ann" in policy(history_of(*setup, machine("m", 4), bobs(4), job("ann"))).matches

    assert preempts(expression)
    assert not preempts(f"!({expression})")


def test_requirements_that_wait_for_time_to_pass_are_looked_at_again():
    config = PoolConfigured({"PREEMPTION_REQUIREMENTS": "TotalJobRuntime > 100"})
    arrivals = [(0, 1000, job(f"bob{n}", owner="bob")) for n in range(2)] + [(1, 10, job("ann"))]
    assert evictions(simulate("fairshare", [config, machine("m", 2)], arrivals)) == [(121, "ann", ("bob1",))]


def test_preemption_rank_and_the_hook_choose_the_victim():
    config = PoolConfigured(ALWAYS.knobs | {"PREEMPTION_RANK": "-Memory"})
    others = [running(job(f"bob{n}", owner="bob", memory=size), "m") for n, size in enumerate([20, 10, 30])]
    history = history_of(config, machine("m", 3, memory=100), *others, job("ann"))
    assert victims(history) == {"ann": {"bob1"}}
    assert victims(history, victim=lambda _, other: -other.position) == {"ann": {"bob0"}}
    assert victims(history, victim=lambda _, other: None) == {}


def test_strict_priority_decides_who_may_preempt():
    history = history_of(ALWAYS, machine("m", 4), bobs(4), [job(f"ann{n}") for n in range(4)])
    assert len(victims(history, user_priority=lambda user: user.name)) == 4
    assert len(victims(history, user_priority=lambda user: user.name == "ann")) == 0


def test_no_job_preempts_twice_and_every_job_ends():
    total = 0
    for seed in range(12):
        random = Random(seed)
        config = PoolConfigured(ALWAYS.knobs | {"PRIORITY_HALFLIFE": "20"})
        machines = [machine("m0", 4), machine("m1", 3, 'Rank = Owner == "c"')]
        arrivals = [
            (random.randint(0, 100), random.randint(10, 200), job(n, random.randint(1, 3), owner=random.choice("abc")))
            for n in range(12)
        ]
        run = simulate("fairshare", [config, *machines], arrivals)
        preemptors = [name for _, name, _ in evictions(run)]
        assert len(preemptors) == len(set(preemptors))
        assert len(run.starts) == 12
        total += len(preemptors)
    assert total > 12
