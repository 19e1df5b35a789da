"""Faults that other schedulers have had, each as a small case."""

import pytest

from matchlog.events import ClockTicked, CycleCompleted, MemoryLog, PolicyChosen, PoolConfigured, UserAdjusted
from matchlog.policies import drf, fairshare
from matchlog.replay.simulator.log_writer import SimulatedLogWriter
from support.pools import gang, history_of, job, machine, running, simulate

LONG = 10_000
BOTH = pytest.mark.parametrize("policy", ["fairshare", "drf"])
#: A pool with expressions is matched by other code than one without.
ADS = pytest.mark.parametrize("ad", ["", 'Arch = "X86_64"'], ids=["plain", "with ads"])


def groups(surplus, **quotas):
    knobs = {"GROUP_NAMES": ", ".join(quotas), "GROUP_ACCEPT_SURPLUS": str(surplus)}
    return knobs | {f"GROUP_QUOTA_{name.upper()}": str(quota) for name, quota in quotas.items()}


def cycles(count, policy, *events):
    """The cycles that follow those events when no machine ever answers."""
    writer = SimulatedLogWriter(MemoryLog())
    for item in [PolicyChosen("test"), *events]:
        for event in item if isinstance(item, list) else [item]:
            writer.append(event, 0)
    for second in range(count):
        writer.append(ClockTicked(), second * 1000)
        result = writer.runner.run(policy)
        assert result.error is None
        writer.append(result.event, second * 1000)
        yield result.event


@ADS
@pytest.mark.parametrize("estimate", [None, 100])
@pytest.mark.parametrize("policy", [fairshare, drf])
def test_an_unmatchable_backlog_hides_no_other_job(policy, estimate, ad):
    history = history_of(
        machine("m", 3, ad, gpus=1),
        running(job("holder", gpus=1, estimate=estimate), "m"),
        [job(f"gpu{n}", priority=10, gpus=1) for n in range(1000)],
        [job("cpu0"), job("cpu1")],
    )
    plan = policy(history)
    assert list(plan.matches) == ["cpu0", "cpu1"]
    assert list(plan.reservations) == ["gpu0"]


@ADS
def test_a_small_job_is_not_charged_for_the_whole_partitionable_slot(ad):
    history = history_of(
        PoolConfigured(groups(False, a=4)), machine("m", 16, ad), [job(n, group="a") for n in range(6)]
    )
    plan = fairshare(history)
    assert list(plan.matches) == ["0", "1", "2", "3"]
    (reason,) = plan.why_not(history.job("4"))
    assert (reason.kind, reason.waiting_helps) == ("quota", True)
    assert reason.text == "Group a, which accepts no surplus, held 4 of a quota of 4, and the job would add 1."


@pytest.mark.parametrize("first", ["a", "b"])
def test_fractional_shares_do_not_idle_the_pool(first):
    knobs = {"GROUP_NAMES": "a b", "GROUP_ACCEPT_SURPLUS": "true", "SLOT_WEIGHT": "GPUs"}
    knobs |= {"GROUP_QUOTA_DYNAMIC_A": "0.5", "GROUP_QUOTA_DYNAMIC_B": "0.5"}
    names = sorted("ab", key=lambda name: name != first)
    arrivals = [(0, 10, job(name, group=name, gpus=3)) for name in names]
    run = simulate("fairshare", [PoolConfigured(knobs), machine("m", 8, gpus=5)], arrivals)
    assert run.starts == dict(zip(names, [0, 10], strict=True))


@pytest.mark.parametrize("preemption", ["false", "true"])
def test_a_concurrency_limit_counts_the_matches_that_have_yet_to_start(preemption):
    knobs = {"LIC_LIMIT": "2", "NEGOTIATOR_CONSIDER_PREEMPTION": preemption, "PREEMPTION_REQUIREMENTS": preemption}
    jobs = [job(n, ad='ConcurrencyLimits = "lic"', owner=f"user{n % 3}") for n in range(6)]
    made = cycles(3, fairshare, PoolConfigured(knobs), machine("m", 8), jobs)
    assert [len(cycle.matches) for cycle in made] == [2, 0, 0]


@BOTH
@ADS
@pytest.mark.parametrize("has_estimates", [False, True])
@pytest.mark.parametrize("owner", ["ann", "bob"])
def test_small_jobs_do_not_starve_a_large_one(policy, owner, has_estimates, ad):
    def small(name, length):
        return 0, length, job(name, estimate=length if has_estimates else None)

    arrivals = [small(f"first{n}", 10 * n) for n in range(1, 9)] + [small(f"more{n}", 100) for n in range(20)]
    run = simulate(policy, [machine("m", 8, ad)], [*arrivals, (1, 5, job("large", 8, owner=owner, priority=10))])
    assert run.starts["large"] == 80
    assert min(start for name, start in run.starts.items() if name.startswith("more")) == 85


def test_gpus_are_not_free_under_drf():
    def pool():
        return history_of(
            machine("m", 16, gpus=4),
            running(job("a0", gpus=4, owner="a"), "m"),
            running(job("b0", 2, owner="b"), "m"),
            [job("a1", owner="a"), job("b1", owner="b")],
        )

    assert list(drf(pool()).matches) == ["b1", "a1"]
    assert list(fairshare(pool()).matches) == ["a1", "b1"]


def test_a_job_that_each_machine_fails_for_a_different_cause_is_told_not_to_wait():
    history = history_of(machine("m1", 8, memory=4096), machine("m2", 2, memory=65536), job("j", 4, memory=16384))
    plan = fairshare(history)
    (reason,) = plan.why_not(history.job("j"))
    assert "m1 has only 4,096 MiB of memory" in reason.text
    assert "m2 has only 2 cores" in reason.text
    assert not reason.waiting_helps
    assert not plan.reservations


def test_a_job_over_a_limit_is_told_which():
    jobs = [job(n, ad='ConcurrencyLimits = "lic"') for n in range(2)]
    history = history_of(PoolConfigured({"LIC_LIMIT": "1"}), machine("m", 8), jobs)
    (reason,) = fairshare(history).why_not(history.job("1"))
    assert reason.kind == "limit"
    assert "lic" in reason.text


@BOTH
@pytest.mark.parametrize("estimate", [None, 10])
def test_two_gangs_do_not_split_the_pool(policy, estimate):
    arrivals = [(0, 10, gang(name, [1] * 4, owner=name, estimate=estimate)) for name in ("first", "second")]
    run = simulate(policy, [machine(f"m{n}") for n in range(4)], arrivals)
    assert run.starts == {"first": 0, "second": 10}
    assert [len(machines) for machines in run.machines.values()] == [4, 4]


@pytest.mark.parametrize(("requirements", "evictions"), [("false", 0), ("true", 1)])
def test_preemption_does_not_loop(requirements, evictions):
    knobs = groups(True, a=3, b=3, c=0) | {"PREEMPTION_REQUIREMENTS": requirements}
    arrivals = [(0, LONG, job("a5", 5, group="a")), (0, LONG, job("c", group="c")), (1, LONG, job("a1", group="a"))]
    pokes = [(time, UserAdjusted("nobody", factor=time)) for time in range(2, 22)]
    run = simulate("fairshare", [PoolConfigured(knobs), machine("m", 6)], arrivals, pokes)
    made = [fact.event for fact in run.facts if isinstance(fact.event, CycleCompleted)]
    assert len(made) > 20
    victims = [(match.job, match.victims) for cycle in made for match in cycle.matches if match.victims]
    assert victims == [("a1", ("c",))] * evictions
    assert run.starts["a1"] == (1 if evictions else LONG)
