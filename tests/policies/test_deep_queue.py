"""What a cycle keeps or skips for speed changes no decision."""

import gc
import math
from pathlib import Path
from random import Random

import pytest

from matchlog.events import (
    ClockTicked,
    CycleCompleted,
    JobEdited,
    JobExited,
    JobObserved,
    JobRemoved,
    MachineDrained,
    MachineLeft,
    Match,
    PoolConfigured,
    Reservation,
    Share,
    UserAdjusted,
)
from matchlog.policies import History, Plan, drf, easy, plan
from matchlog.policies.builtin.fairshare import fairshare
from matchlog.policies.builtin.fairshare.outranked import OutrankedJobs
from matchlog.policies.dispatch.backfill import Backfiller
from matchlog.policies.dispatch.placer import Placer
from matchlog.policies.placement import backlog, compression
from matchlog.policies.start_filter import StartFilter
from support.pools import gang, history_of, job, machine, placements, runner_of, running, simulate, writer_of

EXAMPLES = Path(__file__).parents[2] / "examples"
STARTS = ["true", "true", 'TARGET.Owner != "u0"', "TARGET.RequestMemory < 3000", "TARGET.RequestCpus > 1"]
REQUIREMENTS = ["true", "true", "true", 'TARGET.Site == "a"', "TARGET.Memory >= 2 * RequestMemory", "false"]
UNSTEADY = ["time() > 150", "!member(MY.Tag, TARGET.ChildTag)", "TARGET.Cpus <= 3"]
KNOBS = [
    {},
    {},
    {"DB_LIMIT": "2"},
    {"GROUP_NAMES": "g, h", "GROUP_QUOTA_G": "6", "GROUP_QUOTA_H": "9"},
    {"GROUP_NAMES": "g, h", "GROUP_QUOTA_G": "6", "GROUP_QUOTA_H": "9", "GROUP_ACCEPT_SURPLUS": "true"},
]


def backlog_of_seed(seed):
    """A few machines, and far more jobs than they hold. A third of the pools have no ClassAds."""
    rng = Random(seed)
    has_ads, knobs = seed % 3 > 0, rng.choice(KNOBS) if seed % 3 else {}

    def new_machine(name):
        rank = rng.choice(['TARGET.Owner == "u1"', "0"]) if seed % 4 == 0 else "0"
        ad = f'Site = "{rng.choice("ab")}"; Mips = {rng.randrange(9)}; Start = {rng.choice(STARTS)}; Rank = {rank}'
        sizes = {"memory": rng.choice([4000, 8000]), "disk": 100}
        return machine(name, rng.choice([2, 4, 8]), ad * has_ads, has_ads and rng.random() < 0.2, **sizes)

    def new_kind():
        requirements = rng.choice(REQUIREMENTS + UNSTEADY * (seed % 2))
        ad = f"Requirements = {requirements}; Tag = {rng.randrange(3)}; Rank = {rng.choice(['0.0', 'TARGET.Mips'])}"
        ad += '; ConcurrencyLimits = "db"' * (rng.random() < 0.2)
        sizes = {"cpus": rng.choice([1, 1, 2, 4]), "memory": rng.randrange(500, 4000), "disk": rng.randrange(60)}
        return sizes | {"ad": ad * has_ads, "spread": rng.random() < 0.1}

    def new_job(name):
        user, estimate = rng.randrange(4), rng.choice([None, 60, 100, 300] if seed % 5 else [None])
        who = {"owner": f"u{user}", "group": "gh"[user % 2] * ("GROUP_NAMES" in knobs), "estimate": estimate}
        return gang(name, [2, 1], **who) if rng.random() < 0.03 else job(name, **who, **rng.choice(kinds))

    kinds = [new_kind() for _ in range(12)]
    setup = [PoolConfigured(knobs)] * bool(knobs) + [new_machine(f"m{number}") for number in range(6)]
    arrivals = [(rng.choice([0, 0, rng.randrange(300)]), rng.randint(5, 90), new_job(name)) for name in range(50)]
    script = [
        (rng.randrange(300), step)
        for step in (
            *(new_machine(name) for name in ("m0", "late")),
            MachineDrained("m1"),
            MachineLeft("m2"),
            JobRemoved("45"),
            *(JobEdited(name, new_job(name)) for name in ("40", "41", "42")),
        )
    ]
    return setup, arrivals, script


def tries_every_job(history):
    plan = Plan(history)
    for each in sorted(history.idle, key=lambda each: each.estimate):
        if not plan.place(each) and not plan.reservations and each.cpus > 2:
            plan.reserve(each)
    return plan


def decisions(policy, seed):
    facts = simulate(policy, *backlog_of_seed(seed)).facts
    return [(fact.time_ms, fact.event) for fact in facts if isinstance(fact.event, CycleCompleted)]


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("policy", ["easy", "drf", "fairshare", tries_every_job])
def test_decisions_are_those_of_trying_every_job_afresh(policy, seed, monkeypatch):
    quick = decisions(policy, seed)
    monkeypatch.setattr(StartFilter, "may_start", lambda *_, **__: True)
    monkeypatch.setattr(History, "cache", lambda _, make: make())
    monkeypatch.setattr(OutrankedJobs, "may_exist", lambda *_: True)
    monkeypatch.setattr(StartFilter, "has_room", lambda *_: True)
    monkeypatch.setattr(StartFilter, "note_refusal", lambda *_: None)
    monkeypatch.setattr(StartFilter, "shortlist", lambda *_: None)
    assert quick == decisions(policy, seed)
    assert sum(len(cycle.matches) for _, cycle in quick) > 10


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("seed", [0, 2, 4, 6])
def test_the_two_forms_of_shortest_first_decide_alike(seed):
    forms = (f"{EXAMPLES / name}:shortest_first" for name in ("mine.py", "deep_queue.py"))
    assert decisions(next(forms), seed) == decisions(next(forms), seed)


@pytest.mark.parametrize("seed", range(10))
def test_conservative_decides_as_if_it_booked_and_tried_every_job_again(seed, monkeypatch):
    rng = Random(seed)

    def new_job(name):
        return job(name, rng.choice([1, 1, 2, 3, 5, 8]), estimate=rng.choice([10, 20, 45, 90]), spread=True)

    def run():
        facts = simulate("conservative", [machine("a", 4), machine("b", 6)], arrivals, script).facts
        return [(fact.time_ms, fact.event) for fact in facts if isinstance(fact.event, CycleCompleted)]

    jobs = [new_job(name) for name in range(60)]
    arrivals = [(rng.randrange(200), rng.randint(1, int(each.estimate) + seed % 2 * 3), each) for each in jobs]
    script = [(250, JobRemoved("55")), *((rng.randrange(300), JobEdited(name, new_job(name))) for name in "789")]
    quick = run()
    monkeypatch.setattr(History, "cache", lambda _, make: make())
    monkeypatch.setattr(compression, "compress", lambda state, *_: iter(state.idle))
    assert quick == run()


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("seed", range(5))
def test_a_backlog_stays_in_order_as_jobs_come_and_go(seed):
    rng, history = Random(seed), history_of([job(name, priority=name * 7 % 5) for name in range(60)])
    start_filter, jobs = plan.working_copy_of(Plan(history)).start_filter(), list(history.idle)
    queued = set(rng.sample(jobs, 20))
    index = backlog.Backlog(lambda each: each.priority, list(queued))
    for each in rng.choices(jobs, k=300):
        (index.untrack if each in queued else index.track)(each)
        queued ^= {each}
        expected = sorted(queued, key=lambda each: (each.priority, each.position))
        assert list(index.search(start_filter, {}, lambda *_: True)) == expected
        assert list(index.search(start_filter, {}, lambda *_: True, expected[3])) == expected[4:]


def test_a_backlog_loses_no_job_whose_key_has_no_order():
    jobs = list(history_of([job(name) for name in range(300)]).idle)
    start_filter = plan.working_copy_of(Plan(history_of())).start_filter()
    index = backlog.Backlog(lambda each: math.nan if each.position % 3 else -each.position, jobs[:200])
    for each in jobs[200:]:
        index.track(each)
    for each in jobs[::2]:
        index.untrack(each)
    assert set(index.search(start_filter, {}, lambda *_: True)) == set(jobs[1::2])


def quota_pool(*events, spread=False):
    """Group g has filled its quota of 4 cores, on a pool of 8."""
    return runner_of(
        PoolConfigured({"GROUP_NAMES": "g", "GROUP_QUOTA_DYNAMIC_G": "0.5"}),
        [machine(name, 4) for name in "ab"],
        *(running(job(f"old{n}", 2, estimate=100 * n, group="g", spread=spread), "a") for n in (1, 2)),
        *events,
    )


def test_a_cycle_does_not_look_at_each_job_that_a_full_quota_holds_back(monkeypatch):
    runner = quota_pool([job(name, group="g", estimate=50, memory=name) for name in range(1000)])
    runner.run(easy)
    asked = []
    monkeypatch.setattr(StartFilter, "may_start", lambda _, each, **__: asked.append(each.id))
    assert runner.run(easy).event.reserved[0].start_ms == 100_000
    assert set(asked) == {"0"}


@pytest.mark.parametrize("change", [machine("b", 8), PoolConfigured({"GROUP_NAMES": "g", "GROUP_QUOTA_G": "5"})])
def test_a_job_that_a_quota_refused_starts_once_the_quota_has_grown(change):
    setup = [PoolConfigured({"GROUP_NAMES": "g", "GROUP_QUOTA_DYNAMIC_G": "0.5"}), *(machine(name, 4) for name in "ab")]
    arrivals = [(0, 100, job(name, group="g")) for name in range(5)]
    assert simulate(f"{EXAMPLES / 'deep_queue.py'}:shortest_first", setup, arrivals, [(10, change)]).starts["4"] == 10


def test_a_capped_job_that_takes_any_cores_reserves_no_machines():
    history = quota_pool(job("wide", 3, estimate=10, group="g", spread=True), spread=True).history
    assert Plan(history).reserve(history.idle[0]) == Reservation("wide", 200_000)


def test_a_dispatch_ends_soon_if_the_only_free_machine_refuses_every_job(monkeypatch):
    runner = runner_of(
        machine("ranked", 1, "Rank = TARGET.RequestMemory < 0"),
        machine("picky", 1, "Start = false"),
        running(job("old"), "ranked"),
        [job(name, owner=f"u{name}", memory=name + 1) for name in range(60)],
    )
    fairshare(runner.history)
    offered, offer = [], Backfiller.offer
    monkeypatch.setattr(Backfiller, "offer", lambda self, each: offered.append(each) or offer(self, each))
    runner.state.put_machine(runner.state.machines["picky"])  # What was known of it is forgotten.
    assert not fairshare(runner.history).matches
    assert 1 < len(offered) < 10


def test_a_job_does_not_move_a_reservation_on_a_machine_that_prefers_it_but_cannot_take_it(monkeypatch):
    history = history_of(
        machine("m", 3, 'Rank = TARGET.Owner == "vip"'),
        running(job("old", 2, owner="vip", estimate=10), "m"),
        job("wide", 3),
        job("preferred", 2, owner="vip"),
    )
    monkeypatch.delattr(Plan, "unreserve")
    assert list(fairshare(history, reservations=2).reservations) == ["wide", "preferred"]


def test_a_plan_that_has_refused_every_job_starts_one_after_an_eviction():
    history = history_of(machine("m", 1, "Big = true"), running(job("old"), "m"), [job(name) for name in range(40)])
    made = Plan(history)
    assert not any(map(made.place, [*history.idle, *history.idle]))
    assert plan.working_copy_of(made).refuses_all
    with pytest.raises(ValueError, match="not one of this cycle's"):
        made.place(history.job("old"))
    with pytest.raises(ValueError, match="fill must be"):
        made.place(history.idle[0], fill="sideways")
    made.evict(history.job("old"))
    assert made.place(history.idle[0])


def test_startable_leaves_out_jobs_that_no_machine_has_room_for_or_accepts():
    history = history_of(
        machine("m", 4, 'Start = TARGET.Owner != "bob"', memory=100),
        running(job("old", memory=60), "m"),
        [job("large", memory=50), job("refused", owner="bob"), job("small", memory=40), job("next", memory=1)],
    )
    plan = Plan(history)
    assert [each.id for each in plan.startable() if plan.place(each) or True] == ["small"]


def test_startable_lists_the_same_jobs_whatever_is_cached():
    """Machine a0 meets the jobs' Requirements but has no licence. Once it is full, it gives them no hope."""
    takers = [machine(f"a{number}", 1, "Big = true", lic=min(number, 1)) for number in range(8)]
    others = [machine(f"b{number}", 1, "Big = false") for number in range(8)]
    jobs = [job(name, ad="Requirements = TARGET.Big", lic=1) for name in range(9)]
    history = history_of(takers, others, jobs, job("any", ad='Requirements = TARGET.Name == "a0"'))

    def listed():
        plan = Plan(history)
        plan.place(history.idle[0])
        plan.place(history.idle[-1])
        return [each.id for each in plan.startable() if plan.place(each) or True]

    assert listed() == listed() == ["1", "2", "3", "4", "5", "6"]


def test_startable_lists_a_capped_job_with_a_reservation_whatever_is_cached():
    runner = runner_of(
        PoolConfigured({"GROUP_NAMES": "g", "GROUP_QUOTA_G": "2"}),
        machine("full", 1),
        machine("picky", 1, "Start = false"),
        running(job("old", estimate=10), "full"),
        job("capped", group="g", estimate=5),
    )

    def listed():
        plan = Plan(runner.history)
        plan.reserve(runner.history.job("capped"))
        return [each.id for each in plan.startable()]

    assert listed() == listed() == []


def test_a_policys_rank_is_asked_about_the_same_machines_whatever_is_cached():
    """It may draw from `history.random`, so one more call would change every later draw."""
    history = history_of(
        [machine(name, 2, "Big = true") for name in "ab"],
        [machine(f"c{number}", 2, "Big = false") for number in range(8)],
        running(job("old", estimate=10), "a"),
        job("wide", 2, 'Requirements = TARGET.Name == "a"'),
        job("long", ad="Requirements = TARGET.Big"),
    )
    wide, long = history.idle

    def asked():
        plan, names = Plan(history), []
        plan.reserve(wide)
        plan.place(long, rank=lambda each: names.append(each.name) or 0)
        return names

    assert asked() == asked() == ["b"]


def test_compress_gives_back_a_job_whose_cores_an_older_one_has_just_reserved_with_no_start():
    history = history_of(
        machine("m", 2),
        running(job("endless", spread=True), "m"),
        running(job("short", estimate=10, spread=True), "m"),
        job("wide", 2, spread=True),
        job("narrow", estimate=5, spread=True),
        CycleCompleted(8, reserved=(Reservation("narrow", 10_000),)),
    )
    plan = Plan(history, keep_reservations=True)
    assert [plan.reserve(each) for each in plan.compress()] == [Reservation("wide", None), Reservation("narrow", None)]


def test_a_refused_job_may_start_once_compress_has_moved_what_was_in_its_way():
    history = history_of(
        machine("m", 6),
        running(job("short", 4, estimate=50, spread=True), "m"),
        running(job("long", 1, estimate=100, spread=True), "m"),
        [job(name, cpus, estimate=10, spread=True) for name, cpus in (("two", 2), ("four", 4))],
        job("endless"),
        CycleCompleted(9, reserved=(Reservation("two", 100_000), Reservation("four", 100_000))),
    )
    plan = Plan(history, keep_reservations=True)
    assert not list(plan.startable(order=lambda each: each.estimate))
    assert [each.id for each in plan.compress() if plan.place(each)] == ["endless"]


def test_a_policys_rank_is_not_asked_about_a_reserved_machine_once_the_others_are_full():
    history = history_of(
        machine("a", 2, "Big = true"),
        [machine(f"b{number}", 1, "Big = true") for number in range(8)],
        [machine(f"c{number}", 1, "Big = false") for number in range(8)],
        running(job("old", estimate=10), "a"),
        job("wide", 2),
        [job(name, ad="Requirements = TARGET.Big") for name in range(9)],
    )
    wide, *first, last = history.idle
    plan, names = Plan(history), []
    plan.reserve(wide)
    assert all(map(plan.place, first))
    assert not plan.place(last, rank=lambda each: names.append(each.name) or 0)
    assert names == []  # As when an earlier cycle has found out that the c machines refuse it.


@pytest.mark.parametrize("draws_first", [False, True])
def test_a_random_estimate_does_not_depend_on_which_jobs_were_passed_over(draws_first):
    def draws(*asked):
        history = history_of(machine("m", 1), job("a"), job("b"))
        before = history.random.random() if draws_first else None
        made = Plan(history, estimate=lambda _: history.random.uniform(1, 1000))
        estimates = [plan.working_copy_of(made).overlay.estimate_ms(history.job(name)) for name in asked]
        assert len(set(estimates)) == len(asked)
        return before, estimates[-1], history.random.random()

    assert draws("a", "b") == draws("b")


def test_trying_a_reserved_job_again_keeps_the_order_of_the_reservations():
    history = history_of(
        machine("m", 3, "Big = true"),
        running(job("old", estimate=50), "m"),
        [job(name, 3, estimate=10) for name in "ab"],
        [job(name, estimate=10) for name in "cd"],
    )
    made, (a, b, c, _) = Plan(history), history.idle
    backfiller = Backfiller(history, made, history.idle, Placer(), reservations=2)
    rounds = [[a, b, c], [a]]
    for _ in backfiller.rounds():
        for each in rounds.pop(0):
            backfiller.offer(each)
    assert not rounds
    assert list(made.reservations) == ["a", "b"]


def test_a_free_core_is_used_while_a_preempting_job_waits_for_its_victim():
    history = history_of(
        machine("ranked", 2, 'Rank = TARGET.Owner == "vip"'),
        machine("free", 1),
        running(job("old", 2), "ranked"),
        job("new", 2, owner="vip"),
        CycleCompleted(6, (Match("new", 1, (Share("ranked", 2),), ("old",)),)),
        gang("small", [1]),
    )
    assert placements(fairshare(history, reservations=0)) == {"small": "free"}


def test_a_cycle_is_asked_for_when_a_victim_retires_on_another_machine_whatever_is_cached():
    runner = runner_of(
        machine("ranked", 2, 'Rank = TARGET.Owner == "vip"'),
        machine("patient", 1, "MaxJobRetirementTime = 100"),
        running(job("kept", owner="vip"), "ranked"),
        job("old", 2, spread=True),
        JobObserved("old", (Share("ranked", 1), Share("patient", 1))),
        job("new", 2, owner="vip"),
    )
    assert [runner.run(fairshare).event.wake_ms for _ in range(2)] == [100_000, 100_000]


def test_a_job_that_its_owners_overdue_job_overtakes_gets_a_reservation():
    history = history_of(
        machine("large", 1, memory=20),
        machine("small", 1, memory=10),
        running(job("long", estimate=100, memory=20), "large"),
        running(job("short", memory=10), "small"),
        job("first", owner="bob", estimate=10, memory=20),
        job("low", memory=10),
        CycleCompleted(9, reserved=(Reservation("first", None), Reservation("low", None))),
        JobExited("short", 1, "small"),
        CycleCompleted(11),
        job("high", priority=5, estimate=10, memory=15),
    )
    made = fairshare(history)
    assert placements(made) == {"low": "small"}
    assert list(made.reservations) == ["first", "high"]


def test_a_start_that_raises_a_machines_rank_of_a_job_lets_it_preempt_whatever_is_cached():
    runner = runner_of(
        machine("m", 8, "Rank = TARGET.RequestCpus - MY.Cpus", memory=100),
        running(job("old", 4, owner="bob", memory=90), "m"),
        job("large", 4, memory=90),
        job("small", memory=10),
    )
    victims = [fairshare(runner.history, reservations=0).matches["large"].victims for _ in range(2)]
    assert victims == [("old",), ("old",)]


def test_a_gang_that_cannot_start_does_not_bring_forward_another_users():
    """A search passes over such a gang if the rest of its block cannot start either, so it must always do so."""
    history = history_of(
        machine("m", 4),
        running(job("old", owner="bob"), "m"),
        gang("older", [1, 1], owner="bob"),
        gang("hopeless", [4, 4], owner="ann"),
        job("next", 2, owner="ann"),
    )
    assert list(fairshare(history, reservations=0).matches) == ["next"]


def test_a_gang_waits_behind_an_older_one_although_neither_was_offered():
    pool = [machine("m", 4), *running(job("old", 3), "m")]
    history = history_of(pool, gang("huge", [9, 9]), gang("first", [1, 1]), gang("second", [1, 1]), job("small"))
    plan = fairshare(history, reservations=0)
    reason = plan.why_not(history.job("second"))[0]
    assert (reason.kind, reason.jobs) == ("gang", ("first",))


def test_slots_show_their_own_plan_as_it_now_is_whatever_is_cached():
    history = history_of(machine("m", 4, "Big = true"), running(job("old", 3), "m"), job("new"))
    one, other = Plan(history), Plan(history)
    slots = one.slots()
    assert slots.numbers("Cpus").tolist() == [1]
    one.evict(history.job("old"))
    assert slots.numbers("Cpus").tolist() == slots.free("cpus").tolist() == [4]
    other.place(history.job("new"))
    assert other.slots().numbers("Cpus").tolist() == [0]
    assert slots.numbers("Cpus").tolist() == [each.free_cpus for each in slots] == [4]


@pytest.mark.parametrize("policy", [drf, fairshare])
def test_a_gang_that_a_start_has_put_over_its_ceiling_holds_back_no_other(policy):
    history = history_of(
        machine("m", 6),
        UserAdjusted("ann", 1, ceiling=6),
        running(job("old", 2, owner="zoe", estimate=100), "m"),
        gang("wide", [3, 3], estimate=10),
        gang("narrow", [1, 1], owner="bob", estimate=10),
        job("small", estimate=10),
    )
    assert list(policy(history, reservations=0).matches) == ["small", "narrow"]


def test_a_rank_that_reads_how_long_a_claim_has_run_is_evaluated_again():
    slot = machine("m", 1, 'Rank = TARGET.Owner == "vip" && TotalJobRunTime > 100', static=True)
    writer = writer_of(slot, running(job("old"), "m"), job("new", owner="vip"))
    assert not fairshare(writer.runner.history).matches
    writer.append(ClockTicked(), 500_000)
    assert placements(fairshare(writer.runner.history)) == {"new": "m"}


def test_the_ranks_of_machines_that_have_left_are_forgotten():
    writer = writer_of(job("a"), job("b", owner="bob"))
    for name in map("glidein{}".format, range(20)):
        for event in machine(name, 1, 'Rank = TARGET.Owner == "vip"'), *running(job(name), name):
            writer.append(event, 0)
        fairshare(writer.runner.history)
        for event in JobRemoved(name), MachineLeft(name):
            writer.append(event, 0)
    gc.collect()
    kept = vars(writer.runner.history.cache(OutrankedJobs).ranks)["_shared"]
    assert {name for ranks in kept.values() for name in ranks.by_machine} == {"glidein19"}
