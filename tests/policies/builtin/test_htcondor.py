"""The htcondor policy's hooks and reasons, and what it does between negotiations."""

from functools import partial

import pytest

from matchlog.errors import InputError
from matchlog.events import JobHeld, MachineLeft, PoolConfigured, UserAdjusted
from matchlog.events.types import CycleCompleted, LeaseRenewed
from matchlog.policies import htcondor
from matchlog.replay import verify
from support.negotiation import SCENARIOS, negotiate_in, pairs
from support.pools import gang, history_of, job, machine, placements, running, simulate


def knobs(**texts):
    return PoolConfigured({name: str(text) for name, text in texts.items()})


def slots(number, **rest):
    return [machine(f"s{index}", static=True, **rest) for index in range(1, number + 1)]


def jobs_of(owner, number, **rest):
    return [job(f"{owner}{index}", owner=owner, **rest) for index in range(1, number + 1)]


def reasons(history, job_id, **hooks):
    return htcondor(history, **hooks).why_not(history.job(job_id))


# Hooks


@pytest.mark.parametrize("scenario", ["mix-05", "mix-08", "mix-10"])
def test_hooks_that_express_no_preference_change_nothing(scenario):
    hooks = dict.fromkeys(("user_priority", "job_order", "machine_filter", "machine_rank", "victim"), lambda *_: 1)
    hooked = negotiate_in(SCENARIOS / scenario, policy=partial(htcondor, **hooks))
    assert pairs(hooked) == pairs(negotiate_in(SCENARIOS / scenario))


def test_strict_priority_serves_each_user_fully_and_shares_among_equals():
    history = history_of(slots(7), jobs_of("ann", 9), jobs_of("bob", 9), jobs_of("zoe", 3))
    plan = htcondor(history, user_priority=lambda user: user.name != "zoe")
    assert list(plan.matches) == ["zoe1", "zoe2", "zoe3", "ann1", "ann2", "bob1", "bob2"]


def test_strict_priority_stays_within_group_quotas():
    config = knobs(GROUP_NAMES="g", GROUP_QUOTA_G=3)
    history = history_of(config, slots(6), jobs_of("ann", 4, group="g"), jobs_of("zoe", 2, group="g"))
    plan = htcondor(history, user_priority=lambda user: (user.group, user.name) != ("g", "zoe"))
    assert list(plan.matches) == ["zoe1", "zoe2", "ann1"]


def test_the_job_order_hook_orders_a_users_jobs():
    history = history_of(slots(2), job(1, estimate=30), job(2, estimate=10), job(3, estimate=20))
    assert list(htcondor(history, job_order=lambda each: each.estimate).matches) == ["2", "3"]


def test_machine_hooks_may_tell_like_jobs_apart():
    history = history_of(slots(4), job(1), job(2), job(3))
    hooks = {"machine_filter": lambda each, _: each.id != "1", "machine_rank": lambda _, slot: slot.name}
    assert placements(htcondor(history, **hooks)) == {"2": "s4", "3": "s3"}
    assert "machine_filter" in reasons(history, "1", **hooks)[0].text


def test_victim_hook_chooses_and_spares():
    held = [running(job(name, owner="hog"), f"s{index}") for index, name in enumerate("abc", 1)]
    config = knobs(PREEMPTION_REQUIREMENTS="true", NEGOTIATOR_IGNORE_USER_PRIORITIES="true")
    history = history_of(config, slots(3), *held, jobs_of("ann", 3))
    plan = htcondor(history, victim=lambda _, other: None if other.id == "c" else other.id)
    assert [match.victims for match in plan.matches.values()] == [("b",), ("a",)]


# Where Plan has the last word


@pytest.mark.parametrize(
    "rule", ["!member(Tag, TARGET.ChildTag)", '!member("T", ChildTag)', "size(ChildTag) < 1", "size(ChildTag) < Cpus"]
)
def test_affinity_holds_within_a_cycle_although_ranks_are_from_its_opening(rule):
    pool = [machine(f"slot{number}@{host}", static=True) for host in "ab" for number in (1, 2, 3)]
    apart = f'Tag = "t"; Requirements = {rule}'
    plan = htcondor(history_of(pool, jobs_of("ann", 4, ad=apart)))
    assert placements(plan) == {"ann1": "slot1@a", "ann2": "slot1@b"}


def test_a_slots_start_sees_its_neighbours_within_a_cycle():
    start = 'Start = !member("t", ChildTag)'
    pool = [machine(f"slot{number}@a", ad=start, static=True) for number in (1, 2)]
    assert len(htcondor(history_of(pool, jobs_of("ann", 2, ad='Tag = "t"'))).matches) == 1


def test_near_outranks_the_negotiators_own_ranks():
    pool = machine("small", 2), machine("large", 8)
    history = history_of(*pool, running(job(1, ad='Near = "db"'), "large"), job(2, ad='Near = "db"'))
    assert placements(htcondor(history)) == {"2": "large"}


@pytest.mark.parametrize(
    ("of_job", "of_slot"), [("Rank = TARGET.Zone == Home", "Rank = 0"), ("Rank = 0", "Rank = Zone == TARGET.Home")]
)
def test_jobs_share_an_order_of_the_slots_only_if_the_ranks_read_the_same_of_them(of_job, of_slot):
    pool = [machine(f"s{zone}", ad=f"Zone = {zone}; {of_slot}", static=True) for zone in (1, 2, 3)]
    jobs = [job(f"j{zone}", ad=f"Home = {zone}; {of_job}") for zone in (1, 3)]
    assert placements(htcondor(history_of(pool, jobs))) == {"j1": "s1", "j3": "s3"}


def test_a_slot_that_is_too_small_is_passed_over_whatever_requirements_say():
    history = history_of(machine("a", static=True), machine("b", 2, static=True), job(1, cpus=2))
    assert placements(htcondor(history)) == {"1": "b"}


def test_a_job_whose_substitution_fails_does_not_hide_the_next():
    history = history_of(slots(1), job(1, ad='Args = "$$(Missing)"'), job(2, ad='Args = "$$(Name)"'))
    assert list(htcondor(history).matches) == ["2"]


def test_a_gang_starts_whole_or_not_at_all():
    plan = htcondor(history_of(slots(3), gang(1, [1, 1]), gang(2, [1, 1])))
    assert {name: len(match.shares) for name, match in plan.matches.items()} == {"1": 2}


def test_a_dynamic_slot_is_preempted_by_rank_only_for_a_job_that_fits_it():
    pool = machine("a", 3, 'Rank = TARGET.Owner == "boss"')
    history = history_of(pool, running(job("x"), "a"), running(job("y", 2), "a"), job(1, 2, owner="boss"))
    assert htcondor(history).matches["1"].victims == ("y",)


def test_retirement_time_defers_preemption():
    pool = [machine("a", ad='Rank = TARGET.Owner == "boss"; MaxJobRetirementTime = 100', static=True)]
    run = simulate("htcondor", pool, [(0, 1000, job(1)), (30, 10, job(2, owner="boss"))])
    assert run.starts["2"] == 150


@pytest.mark.parametrize("knob", ["NEGOTIATOR_INTERVAL", "CLAIM_WORKLIFE", "PRIORITY_HALFLIFE", "GROUP_QUOTA_G"])
def test_a_bad_knob_is_named(knob):
    with pytest.raises(InputError, match=f"(?i){knob}"):
        htcondor(history_of(knobs(GROUP_NAMES="g", **{knob: "soon"}), slots(1), job(1)))


# Reasons

CASES = {
    "ceiling": ([UserAdjusted("ann", ceiling=1), *slots(2)], "ceiling of 1", True),
    "quota": ([knobs(GROUP_NAMES="g", GROUP_QUOTA_G=1), *slots(2)], "Group g holds 1 of its quota of 1", True),
    "once": ([machine("p", 4)], "once a cycle", True),
    "constraint": ([knobs(NEGOTIATOR_JOB_CONSTRAINT="false"), *slots(2)], "NEGOTIATOR_JOB_CONSTRAINT", False),
    "priority": ([*slots(2), job("b", owner="bob")], "against a fair share of 1", True),
}


@pytest.mark.parametrize("kind", CASES)
def test_the_policy_gives_its_own_reason(kind):
    setup, words, helps = CASES[kind]
    first = reasons(history_of(setup, jobs_of("ann", 2, group="g" * (kind == "quota"))), "ann2")[0]
    assert (first.kind, first.waiting_helps) == (kind, helps)
    assert words in first.text


# Between negotiations


def starts(setup, *arrivals, script=()):
    return simulate("htcondor", setup, arrivals, script).starts


def test_a_submission_brings_the_next_negotiation_forward_to_the_cycle_delay():
    found = starts(slots(3), (0, 500, job(1)), (5, 500, job(2)), (45, 500, job(3)))
    assert found == {"1": 0, "2": 20, "3": 45}


def test_a_freed_slot_waits_for_the_timer_which_keeps_running_through_idle_cycles():
    assert starts(slots(1), (0, 5000, job(1)), (0, 10, job(2, owner="bob")))["2"] == 5040


def test_a_slot_freed_within_the_last_second_is_not_yet_advertised():
    assert starts(slots(1), (0, 59.5, job(1)), (0, 10, job(2, owner="bob")))["2"] == 120


def test_an_interval_of_zero_negotiates_at_every_change():
    assert starts([knobs(NEGOTIATOR_INTERVAL=0), *slots(1)], (0, 7, job(1)), (0, 7, job(2, owner="bob")))["2"] == 7


@pytest.mark.parametrize(("config", "matched"), [({}, ["1"]), ({"NEGOTIATOR_INTERVAL": 60}, [])])
def test_a_live_pool_waits_for_the_timer_only_if_it_sets_the_interval(config, matched):
    before = [knobs(**config), LeaseRenewed("negotiator", "n", 1000), *slots(1)]
    history = history_of(before, CycleCompleted(4), job(1))
    assert list(htcondor(history).matches) == matched


def test_a_job_submitted_while_the_negotiator_ran_still_brings_the_next_negotiation_forward():
    history = history_of(slots(1), job(1), CycleCompleted(2))
    assert "t=20" in reasons(history, "1")[0].text


def test_a_claim_is_reused_past_other_users_until_its_worklife_ends():
    arrivals = [*((0, 50, each) for each in jobs_of("ann", 4)), (1, 50, job("bob1", owner="bob"))]
    found = starts([knobs(CLAIM_WORKLIFE=120), *slots(1)], *arrivals)
    assert [found[name] for name in ("ann1", "ann2", "ann3", "bob1")] == [0, 50, 100, 200]


def test_a_claim_is_not_kept_for_a_job_that_comes_later():
    assert starts(slots(1), (0, 5, job(1)), (10, 5, job(2)))["2"] == 20


def test_the_claim_of_a_job_that_is_held_is_reused():
    assert starts(slots(1), (0, 50, job(1)), (0, 5, job(2)), script=[(10, JobHeld("1"))])["2"] == 10


def test_a_machine_may_leave_under_a_job_that_spans_several():
    arrivals = (0, 100, job(1, cpus=2, spread=True)), (0, 5, job(2, owner="bob"))
    assert starts(slots(2), *arrivals, script=[(60, MachineLeft("s1"))])["2"] == 120


def test_a_reused_dynamic_slot_keeps_its_size():
    arrivals = (0, 10, job(1, cpus=4)), (0, 100, job(2)), (0, 10, job(3, owner="bob"))
    assert starts([machine("p", 4)], *arrivals) == {"1": 0, "2": 10, "3": 120}


@pytest.mark.parametrize(("version", "start"), [("23.9.6", 60), ("24.7.0", 10)])
def test_a_job_with_limits_reuses_a_claim_only_where_the_schedd_remembers_them(version, start):
    pool = [knobs(CONDOR_VERSION=version), *slots(1)]
    arrivals = ((0, 10, each) for each in jobs_of("ann", 2, ad='ConcurrencyLimits = "lic"'))
    assert starts(pool, *arrivals)["ann2"] == start


@pytest.mark.parametrize(("leftovers", "expected"), [("true", [0, 0.001, 0.001]), ("false", [0, 60, 120])])
def test_the_schedd_fills_a_partitionable_slot_with_the_same_users_jobs(leftovers, expected):
    setup = [knobs(CLAIM_PARTITIONABLE_LEFTOVERS=leftovers), machine("p", 4)]
    assert list(starts(setup, *((0, 500, each) for each in jobs_of("ann", 3))).values()) == expected


def test_a_job_that_waits_for_a_time_starts_and_one_that_never_can_ends_the_run_soon():
    arrivals = (0, 1, job(1, ad="Requirements = time() > 600")), (0, 1, job(2, ad="Requirements = time() < 0"))
    run = simulate("htcondor", slots(1), arrivals)
    assert run.starts == {"1": 660}
    assert sum(type(fact.event) is CycleCompleted for fact in run.facts) < 200


def test_a_run_with_preemption_and_reuse_verifies_and_survives_lost_caches():
    config = knobs(PREEMPTION_REQUIREMENTS="RemoteUserPrio > 1.2 * SubmitterUserPrio", PRIORITY_HALFLIFE=100)
    setup = [config, *slots(2, ad="Rank = TARGET.RequestCpus"), machine("p", 4), machine("q", 3)]
    arrivals = [(7 * n, 40 + n * 37 % 200, job(n, 1 + n % 3 // 2, owner="abc"[n // 6])) for n in range(18)]

    def forgetful(history):
        history._caches.clear()  # noqa: SLF001
        return htcondor(history)

    run = simulate("htcondor", setup, arrivals)
    assert any(match.victims for fact in run.facts for match in getattr(fact.event, "matches", ()))
    assert verify(run.log).diverged == 0
    assert simulate(forgetful, setup, arrivals).starts == run.starts


@pytest.mark.parametrize("read", ["ProcId", "JobPrio", "Colour"])
def test_neighbours_in_the_queue_share_a_shape_only_if_nothing_reads_what_differs(read):
    idle = job("1.0", ad="Colour = 0"), job("1.1", ad="Colour = 1", priority=1), job("1.2", ad="Colour = 2", priority=1)
    history = history_of(slots(3, ad=f"Start = TARGET.{read} == 1"), *idle)
    assert list(htcondor(history).matches) == ["1.1", "1.2"][: 1 + (read == "JobPrio")]
