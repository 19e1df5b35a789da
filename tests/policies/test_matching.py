"""What `Plan` does with ClassAds: requirements, ranks, slots, resources, limits and eviction."""

from itertools import permutations

import pytest

from matchlog import Plan
from matchlog.events import MachineDrained, PoolConfigured, Share
from support.pools import history_of, job, machine, placements, running


def place_all(*events, **options):
    return place_idle(history_of(*events), **options)


def place_idle(history, **options):
    plan = Plan(history)
    for each in history.idle:
        plan.place(each, **options)
    return plan


def reasons(history, job_id):
    found = place_idle(history).why_not(history.job(job_id))
    return " ".join(reason.text for reason in found), all(reason.waiting_helps for reason in found)


CHOICES = {
    "the job's requirements": ([machine("a", ad="Os = 1"), machine("b", ad="Os = 2")], "Requirements = Os == 2", {}),
    "the machine's START": ([machine("a", ad='Start = TARGET.Owner != "ann"'), machine("b")], "", {}),
    "undefined is no": ([machine("a"), machine("b", ad="Fast = true")], "Requirements = TARGET.Fast", {}),
    "the job's rank beats best fit": ([machine("a", 1), machine("b", 8, "Mips = 5")], "Rank = TARGET.Mips", {}),
    "the machine's rank beats the job's": (
        [machine("a", ad="Mips = 5"), machine("b", ad='Rank = TARGET.Owner == "ann"')],
        "Rank = TARGET.Mips",
        {},
    ),
    "the first rank beats the job's": (
        [machine("a", ad="Mips = 5; Tier = 1"), machine("b", ad="Tier = 2")],
        "Rank = TARGET.Mips",
        {"NEGOTIATOR_PRE_JOB_RANK": "Tier"},
    ),
    "the last rank breaks the job's tie": (
        [machine("a", 1), machine("b", 8)],
        "",
        {"NEGOTIATOR_POST_JOB_RANK": "Cpus"},
    ),
    "a knob that is no number ranks lowest": (
        [machine("a"), machine("b", ad="Tier = -9")],
        "",
        {"NEGOTIATOR_PRE_JOB_RANK": "Tier"},
    ),
    "ranks keep double precision": (
        [machine("a", ad="N = 16777216"), machine("b", ad="N = 16777217")],
        "",
        {"NEGOTIATOR_PRE_JOB_RANK": "N"},
    ),
    "then the tightest fit": ([machine("a", 8), machine("b", 2)], "Tag = 1", {}),
    "then the name": ([machine("c"), machine("b")], "Tag = 1", {}),
}


@pytest.mark.parametrize(("machines", "ad", "knobs"), CHOICES.values(), ids=list(CHOICES))
def test_choice_of_machine(machines, ad, knobs):
    for order in permutations(machines):
        assert placements(place_all(PoolConfigured(knobs), *order, job(1, ad=ad))) == {"1": "b"}


def test_a_static_slot_goes_whole_to_one_job_and_a_partitionable_one_is_shared():
    plan = place_all(machine("p", 2, "X = 1"), machine("s", 4, static=True, memory=8), *map(job, range(4)))
    assert placements(plan) == {"0": "p", "1": "p", "2": "s"}
    assert plan.matches["2"].shares == (Share("s", 4, {"memory": 8}),)


def test_requirements_and_ranks_see_each_placement():
    jobs = [job(n, ad="Requirements = TARGET.Cpus > 1; Rank = TARGET.Cpus") for n in range(5)]
    assert list(placements(place_all(machine("a", 3), machine("b", 3), *jobs)).values()) == ["a", "b", "a", "b"]


def test_named_resources_run_out():
    clause = "Requirements = TARGET.Fpgas >= RequestFpgas"
    jobs = [*(job(n, ad=clause, fpgas=1) for n in range(3)), job(3, gpus=2)]
    history = history_of(machine("a", 8, fpgas=2, gpus=1), *jobs)
    plan = place_idle(history)
    assert list(placements(plan)) == ["0", "1"]
    assert "1 fpgas, with 0 free on a" in reasons(history, "2")[0]
    assert reasons(history, "3")[1] is False


def test_a_consumption_policy_sets_the_amounts():
    policy = "ConsumptionCpus = quantize(TARGET.RequestCpus, {2}); ConsumptionMemory = quantize(RequestMemory, {128})"
    plan = place_all(machine("a", 5, policy, memory=1024), *(job(n, memory=100) for n in range(3)))
    assert [match.shares for match in plan.matches.values()] == [(Share("a", 2, {"memory": 128}),)] * 2


def test_a_request_may_depend_on_the_slot():
    plan = place_all(machine("a", 6), job(1, ad="RequestCpus = TARGET.Cpus"), job(2))
    assert [match.shares for match in plan.matches.values()] == [(Share("a", 6),)]


LIMITS = {
    "its own knob": ({"LIC_LIMIT": "2"}, '"Lic"', 2),
    "a fraction": ({"LIC_LIMIT": "1"}, '"lic:0.3"', 3),
    "its family's default": ({"CONCURRENCY_LIMIT_DEFAULT_DB": "3", "CONCURRENCY_LIMIT_DEFAULT": "1"}, '"db.main"', 3),
    "the pool's default": ({"CONCURRENCY_LIMIT_DEFAULT": "1"}, '"x"', 1),
    "the tightest of several": ({"A_LIMIT": "5", "B_LIMIT": "2 * 2"}, '"a, b:2"', 2),
    "no knob": ({}, '"a"', 6),
}


@pytest.mark.parametrize(("knobs", "limits", "placed"), LIMITS.values(), ids=list(LIMITS))
def test_concurrency_limits(knobs, limits, placed):
    jobs = [job(n, ad=f"ConcurrencyLimits = {limits}") for n in range(6)]
    assert len(place_all(PoolConfigured(knobs), machine("a", 8), *jobs).matches) == placed


def test_a_limit_expression_is_evaluated_on_each_slot():
    jobs = [job(n, ad='ConcurrencyLimitsExpr = strcat("one.", TARGET.Machine)') for n in range(3)]
    knobs = PoolConfigured({"CONCURRENCY_LIMIT_DEFAULT_ONE": "1"})
    history = history_of(knobs, machine("a", 4), machine("b", 4), *jobs)
    plan = place_idle(history)
    assert placements(plan) == {"0": "a", "1": "b"}
    assert "concurrency limit one.a" in reasons(history, "2")[0]


def test_eviction_frees_only_the_victims_share():
    history = history_of(machine("a", 4), running(job("v", 2), "a"), running(job("w", 2), "a"), job(1, 3), job(2, 1))
    plan, (first, second) = Plan(history), history.idle
    assert not plan.place(first, evict=[history.job("v")])
    assert plan.place(first, evict=history.running).victims == ("v", "w")
    assert not plan.place(second), "what is left over is not free until the victims have gone"
    with pytest.raises(ValueError, match="not running"):
        plan.place(second, "a", evict=[first])


def test_hooks_filter_and_rank_ahead_of_expressions():
    pool = [machine(name, cpus) for name, cpus in {"a": 1, "b": 2, "c": 4}.items()]
    plan = place_all(*pool, job(1, ad="Rank = -TARGET.Cpus"), where=lambda m: m.name != "c", rank=lambda m: m.cpus)
    assert placements(plan) == {"1": "b"}


def test_candidates_now_and_at_the_opening():
    history = history_of(machine("a", 1, "N = 1"), machine("b", 1, "N = 2"), machine("c"), MachineDrained("c"), job(1))
    plan, (first,) = Plan(history), history.idle
    plan.place(first)
    assert [each.name for each in plan.candidates(first)] == ["b"]
    assert plan.candidates(first, opening=True).numbers("N * 10").tolist() == [10, 20]
    assert len(plan.candidates(first, occupied=True)) == 2
    assert plan.evaluate("RemoteOwner", None, "a", holder=first) == "ann"


def test_each_machine_fails_for_its_own_reason():
    pool = [machine("m1", 8, memory=4096), machine("m2", 2, memory=65536)]
    text, waiting_helps = reasons(history_of(*pool, job(1, 4, memory=16384)), "1")
    assert "m1 has only 4,096 MiB of memory and m2 has only 2 cores" in text
    assert not waiting_helps

    clauses = "Requirements = TARGET.Cpus >= RequestCpus && TARGET.Memory >= RequestMemory"
    text, waiting_helps = reasons(history_of(*pool, job(1, 4, clauses, memory=16384)), "1")
    assert (
        "on m2: TARGET.Cpus >= RequestCpus is false, with the machine's Cpus = 2 and the job's RequestCpus = 4" in text
    )
    assert "on m1: TARGET.Memory >= RequestMemory is false" in text
    assert not waiting_helps


def test_why_names_the_failing_clause_of_start():
    start = 'Healthy = true; Start = Healthy && TARGET.Project == "bio"; Requirements = START && Cpus > 0'
    text, _ = reasons(history_of(machine("a", ad=start), job(1, ad='Project = "astro"')), "1")
    assert text == (
        'The machine\'s Requirements fail on a: TARGET.Project == "bio" is false, with the job\'s Project = "astro".'
    )
