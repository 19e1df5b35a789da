"""`Plan(history, estimate=f)` and `plan.evict`, each against a pool that needs neither."""

import math
from random import Random

import pytest
from msgspec.structs import replace

from matchlog import Plan
from matchlog.events import CycleCompleted, JobObserved, MachineDrained, PoolConfigured, Share, Status
from matchlog.policies import Dispatcher, Placer
from matchlog.replay import verify, why
from support.pools import gang, history_of, job, machine, placements, running, simulate

#: For each kind of pool: its first events, its machines' ad, and what its jobs have besides cores.
POOLS = {
    "any cores": ([], "", {"spread": True}),
    "one machine": ([], "", {}),
    "expressions": ([], "Start = TARGET.RequestCpus < 4 || Cpus > 3", {"ad": "Rank = TARGET.Cpus"}),
    "quota": ([PoolConfigured({"GROUP_NAMES": "a", "GROUP_QUOTA_A": "9"})], "", {"group": "a"}),
}


def random_jobs(random, count, **rest):
    return [job(n, random.randint(1, 4), estimate=random.choice([5, 20, 60, 200, None]), **rest) for n in range(count)]


def backfill(history, plan):
    for head in history.idle:
        if not plan.place(head) and plan.reserve(head):
            for each in plan.startable():
                plan.place(each)
            break
    return plan


def reserve_all(history, plan):
    for each in history.idle:
        plan.place(each) or plan.reserve(each)
    return plan


def dispatch(history, plan):
    Dispatcher(history, plan, history.idle, Placer(), reservations=2).run(lambda job: job.position)
    return plan


def decisions(run):
    return [(fact.time, fact.event) for fact in run.facts if type(fact.event) is CycleCompleted]


@pytest.mark.parametrize("pool", POOLS)
@pytest.mark.parametrize("decide", [backfill, reserve_all, dispatch])
def test_a_policys_estimates_decide_as_if_the_jobs_had_declared_them(decide, pool):
    setup, ad, rest = POOLS[pool]
    setup = [*setup, *(machine(f"m{n}", 4, ad) for n in range(3))]
    for seed in range(4):
        random = Random(seed)
        arrivals = [(random.randint(0, 150), random.randint(1, 70), each) for each in random_jobs(random, 30, **rest)]
        estimates = {each.id: each.estimate for _, _, each in arrivals}
        misdeclared = [(*times, replace(each, estimate_ms=random.randint(1, 10**5))) for *times, each in arrivals]

        def predicting(history, estimates=estimates):
            return decide(history, Plan(history, keep_reservations=True, estimate=lambda job: estimates[job.id]))

        declaring = simulate(lambda history: decide(history, Plan(history, keep_reservations=True)), setup, arrivals)
        assert decisions(simulate(predicting, setup, misdeclared)) == decisions(declaring), seed


def test_an_estimate_sees_attained_time_and_explains_a_backfill():
    def policy(history):
        return backfill(history, Plan(history, estimate=lambda each: each.attained + 50 * each.cpus))

    arrivals = [(0, 500, job("a", 2)), (10, 5, job("wide", 3)), (20, 5, job("short", 1))]
    run = simulate(policy, [machine("m", 3)], arrivals)
    text = why("short", run.log, policy).cycles[-1].reasons[0].text
    assert "by the policy's estimate it would run until t=70" in text and "t=120" in text
    assert verify(run.log, policy).ok


@pytest.mark.parametrize("wrong", [None, -1, math.nan, "1h"])
def test_an_estimate_must_be_seconds(wrong):
    history = history_of(machine("m"), job("a"))
    with pytest.raises(ValueError, match="estimate of job a must be seconds"):
        Plan(history, estimate=lambda each: wrong).place(history.idle[0])


@pytest.mark.parametrize("pool", ["any cores", "one machine", "expressions"])
@pytest.mark.parametrize("decide", [backfill, reserve_all, dispatch])
def test_a_plan_that_has_evicted_jobs_decides_as_if_they_had_left(decide, pool):
    _, ad, rest = POOLS[pool]
    for seed in range(25):
        random = Random(seed)
        names = [f"m{n}" for n in range(4)]
        machines = [*(machine(name, 4, ad) for name in names), MachineDrained("m3")]
        held = {
            f"r{n}": [
                job(f"r{n}", 2, estimate=random.choice([5, 50, None]), spread=True),
                JobObserved(f"r{n}", tuple(Share(name, 1) for name in (names[n % 4], names[(n + 1) % 4]))),
            ]
            for n in range(8)
        }
        victims, waiting = random.sample(list(held), 4), random_jobs(random, 8, **rest)
        history = history_of(machines, *held.values(), waiting)
        plan = Plan(history)
        assert not any(map(plan.place, history.idle)) and not list(plan.startable())
        assert all(plan.evict(history.job(victim)) for victim in victims * 2)
        emptier = history_of(machines, *(held[name] for name in held if name not in victims), waiting)
        expected, got = decide(emptier, Plan(emptier)), decide(history, plan)
        assert (got.matches, got.reservations, got.machines) == (
            expected.matches,
            expected.reservations,
            expected.machines,
        )
        assert got.free_cpus == expected.free_cpus
        assert [each.id for each in got.jobs_on("m0")] == [each.id for each in expected.jobs_on("m0")]


@pytest.mark.parametrize("seed", range(6))
def test_the_pool_carries_out_any_mix_of_evictions_and_placements(seed):
    def policy(history):
        plan, random = Plan(history), history.random
        for each in history.idle:
            victims = [other for other in history.running if other.attempt < 3 and random.random() < 0.15]
            if victims and not each.members and random.random() < 0.3:
                plan.place(each, evict=victims[:1])
            for victim in victims:
                plan.evict(victim)
            plan.place(each) or plan.reserve(each)
        return plan

    random = Random(seed)
    jobs = [*random_jobs(random, 15), gang("gang", [3, 3, 2]), job("wide", 9, spread=True)]
    arrivals = [(random.randint(0, 100), random.randint(1, 60), each) for each in jobs]
    run = simulate(policy, [machine(f"m{n}", 4) for n in range(3)], arrivals)
    assert not any(fact.refusal or "overtaken" in each.reason for fact in run.facts for each in fact.jobs)
    assert sum(each.status is Status.COMPLETED for fact in run.facts for each in fact.jobs) == len(jobs)
    assert any(cycle.evicted for _, cycle in decisions(run)) and verify(run.log, policy).ok


def test_a_gang_takes_the_place_of_jobs_on_several_machines_and_waits_only_for_those():
    def policy(history):
        plan = Plan(history)
        for each in history.idle:
            if each.members:
                for victim in history.running:
                    plan.evict(victim)
            plan.place(each)
        return plan

    arrivals = [(0, 100, job("a", 4)), (0, 100, job("b", 4)), (0, 100, job("c", 1)), (10, 5, gang("gang", [4, 4]))]
    run = simulate(policy, [machine("m", 4), machine("n", 4), machine("o", 1)], arrivals)
    cycle = decisions(run)[1][1]
    assert (cycle.evicted, cycle.matches[0].victims) == (("a", "b", "c"), ("a", "b"))
    assert run.starts == {"gang": 10, "c": 10, "a": 15, "b": 15}
    assert "preempted by job gang" in " ".join(why("a", run.log, policy).story)
    assert "evicted by the policy" in " ".join(why("c", run.log, policy).story)


def test_an_eviction_waits_for_retirement_and_frees_no_quota():
    knobs = {"MAXJOBRETIREMENTTIME": "60", "GROUP_NAMES": "a", "GROUP_QUOTA_A": "1"}
    events = [PoolConfigured(knobs), machine("m", 1), job("new", group="a"), job("other")]
    old = [job("old", group="a"), JobObserved("old", (Share("m", 1),), started_ms=0)]
    history = history_of(events, old, now=59)
    assert not Plan(history).evict(history.running[0])
    history = history_of(events, old, now=60)
    plan = Plan(history)
    assert plan.evict(history.running[0])
    assert placements(reserve_all(history, plan)) == {"other": "m"}


def test_only_a_running_job_can_be_evicted():
    history = history_of(machine("m"), running(job("a"), "m"), job("b"))
    with pytest.raises(ValueError, match="job b cannot be evicted"):
        Plan(history).evict(history.idle[0])
