"""Reservations on named machines, especially those with no start time because jobs have no estimates."""

from itertools import permutations

import pytest

from matchlog.events import MachineDrained
from matchlog.policies import Plan
from support.pools import history_of, job, machine, running, simulate

#: What runs on a machine of 8 cores, 2 GPUs and 8 MiB, what is reserved, and the most cores that may then start.
KEPT = {
    "a core that the GPU's holder will free": ([job("a", gpus=2)], job("r", gpus=1), 7),
    "only the cores that it will not": ([job("a", gpus=2)], job("r", 3, gpus=1), 5),
    "either holder may be the first to leave": ([job("a", 1, gpus=1), job("b", 3, gpus=1)], job("r", 3, gpus=1), 2),
    "both holders must leave": ([job("a", 1, gpus=1), job("b", 2, gpus=1)], job("r", 3, gpus=2), 5),
    "a holder of no GPU frees nothing": ([job("a", 1, gpus=2), job("b", 4)], job("r", 2, gpus=1), 2),
    "a job that it must keep apart from": ([job("a", 2, 'Apart = "x"')], job("r", 2, 'Apart = "x"'), 6),
    "every core, if it lacks cores": ([job("a", 4)], job("r", 5), 0),
}


@pytest.mark.parametrize(("holders", "reserved", "cpus"), KEPT.values(), ids=list(KEPT))
def test_a_reservation_keeps_only_what_its_blockers_will_not_free(holders, reserved, cpus):
    busy = [running(holder, "m") for holder in holders]
    history = history_of(machine("m", 8, gpus=2, memory=8), *busy, reserved, [job(n) for n in range(8)])
    plan = Plan(history)
    assert plan.reserve(history.job("r")).start_ms is None
    assert sum(bool(plan.place(history.job(str(n)))) for n in range(8)) == cpus


def test_a_reservation_keeps_all_of_what_it_lacks():
    history = history_of(machine("m", 8, gpus=2), running(job("a", gpus=1), "m"), job("r", gpus=2), job("b", gpus=1))
    plan = Plan(history)
    plan.reserve(history.job("r"))
    assert not plan.place(history.job("b"))


def two_busy_machines(script=()):
    """m1 drains at 10 and 50. m2 looks the nearer at 20, but one of its jobs runs on and on."""
    on = {"a": (1, 1, 10), "b": (1, 3, 50), "c": (2, 3, 20), "d": (2, 1, 9999)}
    arrivals = [
        (0, length, job(name, cpus, f'Requirements = Name == "m{host}"')) for name, (host, cpus, length) in on.items()
    ]
    arrivals += [(1, 5, job("large", 4)), *((21, 100, job(n)) for n in range(4))]
    return simulate("easy", [machine("m1", 4), machine("m2", 4)], arrivals, script)


def test_a_reservation_stays_on_its_machine():
    run = two_busy_machines()
    assert (run.starts["large"], run.machines["large"]) == (50, ("m1",))


def test_a_reservation_moves_when_its_machine_is_drained():
    run = two_busy_machines([(15, MachineDrained("m1"))])
    assert (run.starts["large"], run.starts["0"]) == (9999, 10004)


def test_a_reservation_gets_a_start_once_the_jobs_without_estimates_have_left():
    arrivals = [(0, 10, job("open")), (0, 50, job("timed", estimate=50)), (1, 5, job("large", 2))]
    run = simulate("easy", [machine("m", 2)], [*arrivals, (1, 30, job("short", estimate=30))])
    assert (run.starts["short"], run.starts["large"]) == (10, 50)


def test_jobs_that_take_any_cores_and_jobs_that_need_one_machine_are_not_promised_the_same_cores():
    waiting = [job("a", estimate=5), job("b", estimate=5, spread=True), job("c", estimate=5)]
    for jobs in permutations(waiting):
        history = history_of(
            machine("m1"), machine("m2"), *(running(job(m, estimate=2), m) for m in ("m1", "m2")), *jobs
        )
        plan = Plan(history)
        assert [plan.reserve(each).start for each in history.idle] == [2, 2, 7]


@pytest.mark.parametrize("spread", [False, True])
def test_nothing_is_promised_what_is_being_kept_for_a_job_of_the_other_kind(spread):
    waiting = [job("large", 2, spread=spread), job("small", spread=not spread)]
    history = history_of(machine("m", 2), running(job("old"), "m"), waiting)
    plan = Plan(history)
    assert [plan.reserve(each).start_ms for each in history.idle] == [None, None]
