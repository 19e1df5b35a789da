"""Quotas that refuse surplus, ceilings and retirement times bind every policy, and reservations keep them."""

import pytest
from msgspec.structs import replace

from matchlog import Plan
from matchlog.events import PoolConfigured, Share, UserAdjusted
from matchlog.policies import BUILT_IN, htcondor
from matchlog.replay import verify, why
from support.pools import gang, history_of, job, machine, placements, running, simulate


def greedy(history):
    plan = Plan(history)
    for each in history.idle:
        plan.place(each)
    return plan


def bob_first(history):
    plan = Plan(history)
    for each in history.idle:
        if not plan.place(each) and each.owner == "bob":
            any(plan.place(each, evict=[victim]) for victim in history.running)
    return plan


def quota(cores, **more):
    return PoolConfigured({"GROUP_NAMES": "a, b", "GROUP_QUOTA_A": str(cores), "GROUP_QUOTA_B": "100", **more})


def slots(number):
    return [machine(f"m{n}", static=True) for n in range(number)]


def kinds(plan, history, name):
    return [(reason.kind, reason.waiting_helps) for reason in plan.why_not(history.job(name))]


POLICIES = [*BUILT_IN, greedy]


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("rule", [quota(1), UserAdjusted("ann", ceiling=1), UserAdjusted("a.ann", ceiling=1)])
def test_one_job_runs_at_a_time_under_a_cap_of_one(policy, rule):
    run = simulate(policy, [rule, *slots(4)], [(0, 100, job(n, group="a", estimate=100)) for n in range(3)])
    first, second, third = sorted(run.starts.values())
    assert second - first >= 100 <= third - second


@pytest.mark.parametrize("policy", POLICIES)
def test_a_ceiling_follows_its_user_across_groups(policy):
    setup = [quota(100, UID_DOMAIN="x.org"), UserAdjusted("ann@x.org", ceiling=2), *slots(6)]
    jobs = [job(n, group=group) for n, group in enumerate(["a", "b", "", "a"])]
    run = simulate(policy, setup, [(0, 100, each) for each in jobs])
    assert [start < 100 for start in sorted(run.starts.values())] == [True, True, False, False]


@pytest.mark.parametrize("policy", ["fcfs", "sjf"])
@pytest.mark.parametrize("rule", [quota(2), UserAdjusted("ann", ceiling=2)])
def test_jobs_under_a_full_cap_keep_their_order_while_others_pass(policy, rule):
    sizes = {"first": 1, "never": 3, "wide": 2, "narrow": 1}
    jobs = [job(name, cpus=cpus, group="a") for name, cpus in sizes.items()] + [job("other", owner="bob", group="b")]
    run = simulate(policy, [rule, machine("m", cpus=8)], [(0, 100, each) for each in jobs])
    assert run.starts == {"first": 0, "other": 0, "wide": 100, "narrow": 200}


@pytest.mark.parametrize("policy", POLICIES)
def test_a_full_quota_holds_up_no_other_group(policy):
    jobs = [job(1, group="a"), job(2, group="a"), job(3, group="a"), job(4, group="b")]
    run = simulate(policy, [quota(1), *slots(2)], [(0, 100, each) for each in jobs])
    assert run.starts["4"] == 0


def test_surplus_and_autoregroup_lift_a_quota_but_a_parent_still_binds():
    def started(**more):
        return len(greedy(history_of(quota(1, **more), slots(4), [job(n, group="a.x") for n in range(4)])).matches)

    assert started(GROUP_ACCEPT_SURPLUS="true") == started(GROUP_AUTOREGROUP_A="true") == 4
    assert started(**{"GROUP_NAMES": "a, a.x", "GROUP_ACCEPT_SURPLUS_A.X": "true"}) == 1


def test_caps_apply_to_every_way_of_starting_a_job():
    waiting = [job(1, group="a"), job(2, 2, group="a", spread=True), gang(3, [1, 1], group="a")]
    others = running(job("other", group="b"), "m0"), running(job("own", group="a"), "m1")
    history = history_of(quota(1), slots(5), *others, waiting)
    plan, one = Plan(history), history.job("1")
    assert not any(map(plan.place, history.idle))
    assert not plan.place(one, on="m3")
    assert not plan.place(one, evict=[history.job("other")])
    assert not plan.reuse(one, Share("m3", 1))
    assert not list(plan.startable())
    assert kinds(plan, history, "1") == [("quota", True)]
    assert kinds(plan, history, "3") == [("quota", False)]
    assert plan.place(one, evict=[history.job("own")])


def test_a_job_goes_to_a_slot_that_its_quota_can_pay_for():
    large = machine("large", 8, "Rank = 1", static=True)
    assert placements(greedy(history_of(quota(2), large, machine("small", 16), job(1, group="a")))) == {"1": "small"}
    history = history_of(quota(2), large, machine("small", 1, "Requirements = false"), job(1, group="a"))
    assert kinds(greedy(history), history, "1") == [("quota", False)]
    assert Plan(history).reserve(history.job("1")) is None


def test_only_the_htcondor_policy_may_round_past_a_cap():
    def extended(history):
        plan = htcondor(history)
        for each in history.idle:
            plan.place(each)
        return plan

    pool = [machine(name, 4, static=True) for name in ("m1", "m2")]
    history = history_of(quota(3), pool, job(1, group="a"), job(2, group="a"))
    assert list(htcondor(history).matches) == list(extended(history).matches) == ["1"]
    assert not greedy(history).matches


CAPS = {
    "quota": (quota(4), lambda cpus: {"group": "a"}),
    "ceiling": (UserAdjusted("ann", ceiling=4), lambda cpus: {}),
    "limit": (PoolConfigured({"DB_LIMIT": "4"}), lambda cpus: {"ad": f'ConcurrencyLimits = "db:{cpus}"'}),
}


@pytest.mark.parametrize("policy", ["easy", "conservative", "fairshare", "drf"])
@pytest.mark.parametrize("estimate", [10, None])
@pytest.mark.parametrize("kind", CAPS)
def test_small_jobs_do_not_starve_a_large_one_of_its_cap(policy, estimate, kind):
    rule, terms = CAPS[kind]
    small = [(3 * n, 10, job(f"s{n}", estimate=estimate, **terms(1))) for n in range(12)]
    large = (4, 10, job("large", 4, estimate=estimate, **terms(4)))
    other = (5, 10, job("other", 14, owner="bob", estimate=estimate))
    run = simulate(policy, [rule, machine("m", 16), machine("n", 4)], [*small, large, other])
    assert run.starts["large"] == 13
    assert run.starts["other"] == 5


@pytest.mark.parametrize("kind", CAPS)
def test_a_reservation_starts_when_its_cap_allows_and_lets_short_jobs_pass(kind):
    rule, terms = CAPS[kind]
    jobs = [
        job(name, n, estimate=time, **terms(n)) for name, n, time in [(1, 4, 10), (2, 1, 60), (3, 1, 50), (4, 2, 5)]
    ]
    history = history_of(rule, machine("m", 16), job(0, 2, estimate=50, **terms(2)), jobs)
    plan = Plan(history)
    assert plan.place(history.job("0"))
    assert plan.reserve(history.job("1")).start == 50
    assert not plan.place(history.job("2"))
    [reason] = plan.why_not(history.job("2"))
    assert (reason.kind, reason.jobs) == (kind, ("1",))
    assert plan.place(history.job("3"))
    assert plan.reserve(history.job("2")).start == 60
    plan.unreserve(history.job("1"))
    assert plan.reserve(history.job("4")).start == 50


@pytest.mark.parametrize("kind", ["quota", "ceiling"])
def test_a_victims_part_of_a_reserved_cap_does_not_run_out_with_its_estimate(kind):
    rule, terms = CAPS[kind]
    sizes = {"short": (2, 10), "victim": (1, 100), "wide": (2, 500), "preempts": (1, 500), "last": (1, 500)}
    short, victim, *waiting = (job(name, n, estimate=time, **terms(n)) for name, (n, time) in sizes.items())
    history = history_of(rule, machine("m", 16), running(short, "m"), running(victim, "m"), waiting)
    for order in (["preempts", "last"], ["last", "preempts"]):
        plan = Plan(history)
        assert plan.reserve(history.job("wide")).start == 10
        for name in order:
            assert plan.place(history.job(name), evict=[history.job("victim")] * (name == "preempts"))


RANK = 'Rank = TARGET.Owner == "bob"'
RETIREMENTS = {
    "the slot's": ([machine("m", 1, f"{RANK}; MaxJobRetirementTime = 120")], "", 120),
    "a static slot's": ([machine("m", 1, f"{RANK}; MaxJobRetirementTime = 2 * 60", static=True)], "", 120),
    "the knob's": ([PoolConfigured({"MAXJOBRETIREMENTTIME": "120"}), machine("m", 1, RANK)], "", 120),
    "a job's less": ([machine("m", 1, f"{RANK}; MaxJobRetirementTime = 500")], "MaxJobRetirementTime = 120", 120),
    "a job's more": ([machine("m", 1, f"{RANK}; MaxJobRetirementTime = 120")], "MaxJobRetirementTime = 500", 120),
    "days": ([machine("m", 1, f"{RANK}; MaxJobRetirementTime = 600000")], "", 600_000),
}


@pytest.mark.parametrize("policy", ["htcondor", "fairshare", bob_first])
@pytest.mark.parametrize("case", RETIREMENTS)
def test_a_preemption_happens_when_the_retirement_time_is_up(policy, case):
    setup, ad, start = RETIREMENTS[case]
    run = simulate(policy, setup, [(0, 10**6, job(1, ad=ad)), (60, 10, job(2, owner="bob"))])
    assert run.starts["2"] == start
    assert verify(run.log, *[policy] * callable(policy)).ok
    assert "MaxJobRetirementTime kept it from preempting job 1" in str(why("2", run.log, policy, at=70))


def test_speculative_work_has_its_retirement_time_too():
    pool = [machine("m", 1, "MaxJobRetirementTime = 120")]
    run = simulate("speculative", pool, [(0, 1000, replace(job(1), speculative=True)), (5, 10, job(2))])
    assert run.starts["2"] == 120
