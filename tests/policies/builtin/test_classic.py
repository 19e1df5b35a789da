"""fcfs, sjf, easy and conservative, against their textbook definitions."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from matchlog import Plan
from matchlog.events import CycleCompleted, JobExited, Reservation, queue
from matchlog.policies import conservative, easy
from support.pools import history_of, job, machine, runner_of, running, simulate

POLICIES = ["fcfs", "sjf", "easy", "conservative"]
CORES = 8


@st.composite
def workloads(draw):
    """(submit, run, width, estimate), with many ties."""
    rows = st.tuples(st.integers(0, 12), st.integers(1, 8), st.integers(1, CORES), st.integers(0, 8))
    jobs = [
        (submit, run, width, run + slack) for submit, run, width, slack in draw(st.lists(rows, min_size=1, max_size=16))
    ]
    return sorted(jobs, key=lambda each: each[0])


def starts(policy, jobs, pool, spread=True):
    arrivals = [
        (submit, run, job(n, width, estimate=estimate, spread=spread))
        for n, (submit, run, width, estimate) in enumerate(jobs)
    ]
    return {int(name): start for name, start in simulate(policy, pool, arrivals).starts.items()}


def textbook(policy, jobs):
    """The same policies second by second, with no indexes and nothing shared with the real ones."""
    started, promised = {}, {}
    for now in range(400):
        ended = any(start + jobs[n][1] == now for n, start in started.items())
        if not ended and all(submit != now for submit, *_ in jobs):
            continue

        def earliest(n, now=now):
            spans = {m: start for m, start in started.items() if start + jobs[m][1] > now} | promised
            spans.pop(n, None)

            def used(time):
                return sum(jobs[m][2] for m, start in spans.items() if start <= time < start + jobs[m][3])

            return next(t for t in range(now, 400) if all(used(t + d) + jobs[n][2] <= CORES for d in range(jobs[n][3])))

        waiting = [n for n, (submit, *_) in enumerate(jobs) if submit <= now and n not in started]
        if policy != "conservative":
            promised.clear()
        for n in sorted(waiting, key=lambda n: jobs[n][3] if policy == "sjf" else 0):
            start = promised[n] if n in promised and not ended else earliest(n)
            if start == now:
                started[n] = now
                promised.pop(n, None)
            elif policy in ("fcfs", "sjf"):
                break
            elif policy == "conservative" or not promised:
                promised[n] = start
    return started


@pytest.mark.parametrize("policy", POLICIES)
@settings(max_examples=40)
@given(jobs=workloads())
def test_starts_equal_the_textbook_algorithms_however_the_cores_are_laid_out(policy, jobs):
    expected = textbook(policy, jobs)
    assert starts(policy, jobs, [machine("m", CORES)]) == expected
    assert starts(policy, jobs, [machine(f"m{n}", 2) for n in range(4)]) == expected
    assert starts(policy, jobs, [machine("m", CORES)], spread=False) == expected, "reservations that name machines"
    assert starts(policy, jobs, [machine("m", CORES, "X = 1")], spread=False) == expected, "through the matcher"


@settings(max_examples=60)
@given(jobs=workloads())
def test_the_index_of_a_deep_queue_finds_what_a_scan_finds(jobs):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(queue, "_MAX_SCAN", 0)
        assert starts("easy", jobs, [machine("m", CORES)]) == textbook("easy", jobs)


@pytest.mark.parametrize("policy", ["easy", "conservative"])
def test_backfill_does_not_delay_the_head(policy):
    queue = {"one": (1, 20), "three": (3, 100), "H": (4, 10), "L": (1, 200), "S": (1, 50)}
    arrivals = [(0, length, job(name, cpus, estimate=length, spread=True)) for name, (cpus, length) in queue.items()]
    run = simulate(policy, [machine(f"n{n}") for n in range(4)], arrivals)
    first = next(fact.event for fact in run.facts if isinstance(fact.event, CycleCompleted))
    assert Reservation("H", 100_000) in first.reserved
    assert (run.starts["S"], run.starts["H"], run.starts["L"]) == (20, 100, 110)


def test_a_job_that_overruns_its_estimate_does_not_cost_the_head_its_turn():
    arrivals = [(0, 100, job("late", 1, estimate=10)), (1, 5, job("head", 2, estimate=5))]
    arrivals += [(20 + 10 * n, 30, job(n, estimate=30)) for n in range(20)]
    for policy in ("easy", "conservative"):
        assert simulate(policy, [machine("m", 2)], arrivals).starts["head"] == 100


def test_a_job_that_can_never_run_blocks_only_the_strict_queues():
    arrivals = [(0, 1, job("huge", 9)), (0, 1, job("small"))]
    started = {policy: list(simulate(policy, [machine("m", 8)], arrivals).starts) for policy in POLICIES}
    assert started == {"fcfs": [], "sjf": [], "easy": ["small"], "conservative": ["small"]}


def test_a_plan_takes_only_this_cycles_idle_jobs_and_each_only_once():
    history = history_of(machine("m", 4), running(job("r"), "m"), job(1))
    plan = Plan(history)
    assert plan.place(history.idle[0])
    assert not plan.place(history.idle[0])
    with pytest.raises(ValueError, match="job r is not one of"):
        plan.place(history.running[0])
    assert (plan.free_cpus, history.machines[0].free_cpus) == (2, 3), "the plan is a copy"


def test_a_cycle_logs_only_the_reservations_that_changed():
    arrivals = [(0, 100, job(0, 2, estimate=100)), *((n, 1, job(n, 2, estimate=1)) for n in range(1, 9))]
    cycles = [f.event for f in simulate(easy, [machine("m", 2)], arrivals).facts if isinstance(f.event, CycleCompleted)]
    assert [len(cycle.reserved) for cycle in cycles[:9]] == [0, 1, 0, 0, 0, 0, 0, 0, 0]


def test_conservative_notices_an_exit_that_came_while_its_last_cycle_ran():
    setup = [machine("m", 1), running(job("early", estimate=100), "m"), job(1, estimate=5)]
    cycle = runner_of(*setup).run(conservative).event
    assert [reservation.start for reservation in cycle.reserved] == [100]
    assert list(conservative(history_of(*setup, JobExited("early", 1, "m"), cycle)).matches) == ["1"]
