import pytest
from msgspec.structs import replace

from matchlog.events import JobExited, JobNeeded, JobRemoved
from matchlog.policies import speculative
from support.pools import gang, history_of, job, machine, running, simulate


def disclosed(name, cpus=1, **rest):
    return replace(job(name, cpus, **rest), speculative=True)


def finished(name, owner):
    return [*running(disclosed(name, owner=owner), "m"), JobExited(name, 1, "m")]


def test_needed_work_goes_first_in_order_of_arrival():
    history = history_of(
        machine("m", 4), disclosed("a"), disclosed("b"), disclosed("c"), job("d"), job("e"), JobNeeded("c")
    )
    assert list(speculative(history).matches) == ["c", "d", "e", "a"]


PASTS = {
    "bob needs what has finished": [*finished("old", "bob"), JobNeeded("old")],
    "bob needs what is running": [
        *running(disclosed("old", owner="bob"), "m"),
        JobNeeded("old"),
        JobExited("old", 1, "m"),
    ],
    "ann cancels": [disclosed("old"), JobRemoved("old")],
    "ann leaves a result unread": finished("old", "ann"),
}


@pytest.mark.parametrize("past", PASTS.values(), ids=list(PASTS))
def test_the_likelier_user_goes_first(past):
    waiting = [disclosed("ann"), disclosed("bob", owner="bob")]
    assert list(speculative(history_of(machine("m"), waiting)).matches) == ["ann"]
    assert list(speculative(history_of(machine("m"), past, waiting)).matches) == ["bob"]


def test_each_job_further_ahead_of_its_user_is_less_likely():
    past = [event for n in range(2) for event in (*finished(f"old{n}", "bob"), JobNeeded(f"old{n}"))]
    waiting = [disclosed(f"{owner}{n}", owner=owner) for owner in ("ann", "bob") for n in range(6)]
    plan = speculative(history_of(machine("m", 6), past, waiting))
    assert list(plan.matches) == ["bob0", "bob1", "ann0", "bob2", "bob3", "ann1"]


@pytest.mark.parametrize(("policy", "start"), [("speculative", 5), ("speculative,preempt=false", 100)])
def test_a_needed_job_evicts_the_newest_speculative_one(policy, start):
    arrivals = [(0, 100, disclosed("old")), (2, 100, disclosed("new")), (5, 10, job("needed"))]
    run = simulate(policy, [machine("m", 2)], arrivals)
    assert run.starts == {"old": 0, "new": 15 if start == 5 else 2, "needed": start}


def test_a_job_that_is_needed_as_it_runs_is_safe():
    history = history_of(machine("m"), running(disclosed("a"), "m"), JobNeeded("a"), job("b"))
    assert not speculative(history).matches


def test_nothing_is_evicted_unless_the_needed_job_then_starts():
    history = history_of(machine("m", 2), running(disclosed("a"), "m"), running(job("b"), "m"), job("large", 2))
    plan = speculative(history)
    assert (list(plan.matches), list(plan.reservations)) == ([], ["large"])


def test_speculative_jobs_do_not_starve_a_needed_gang():
    arrivals = [(0, 10 + n, disclosed(n)) for n in range(20)] + [(1, 5, gang("mpi", [1, 1]))]
    assert simulate("speculative", [machine("m1"), machine("m2")], arrivals).starts["mpi"] == 11


def test_the_reason_gives_the_users_record():
    history = history_of(machine("m"), disclosed("old"), JobRemoved("old"), disclosed("a"), job("b"))
    reason = speculative(history).why_not(history.job("a"))[0]
    assert "ann had needed 0 of 1 disclosed jobs, giving their next a chance of 33%" in reason.text
