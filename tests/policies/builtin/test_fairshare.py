from collections import Counter
from random import Random
from types import SimpleNamespace

import pytest

from matchlog.errors import InputError
from matchlog.events import CycleCompleted, JobExited, JobReprioritised, PoolConfigured, Reservation, UserAdjusted
from matchlog.policies import Plan, drf, fairshare
from matchlog.policies.dispatch.starvation import ReservationWaits
from matchlog.replay import verify
from support.pools import gang, history_of, job, machine, placements, running, simulate

BOTH = pytest.mark.parametrize("policy", [fairshare, drf])


def queue(owner, count, cpus=1, **rest):
    return [job(f"{owner}{n}", cpus, owner=owner, **rest) for n in range(count)]


def members(group, count, cpus=1, **rest):
    return [job(f"{group}:{n}", cpus, group=group, **rest) for n in range(count)]


def knobs(**values):
    return PoolConfigured({name.replace("__", ".").upper(): str(value) for name, value in values.items()})


def started(plan):
    """How many jobs each user or group got, from the jobs' names."""
    return Counter(name.rstrip("0123456789").rstrip(":") for name in plan.matches)


def kinds(plan, history, name):
    return [reason.kind for reason in plan.why_not(history.job(name))]


SHARES = {
    "equal users get equal shares": ([], {"ann": 6, "bob": 6}),
    "shares are inverse to priorities": ([UserAdjusted("bob", factor=2000)], {"ann": 8, "bob": 4}),
    "a very nice user gets only what is left": ([UserAdjusted("ann", factor=1e9)], {"bob": 12}),
    "past usage counts": ([UserAdjusted("ann", real_priority=1.5)], {"ann": 3, "bob": 9}),
    "what a user already holds counts": ([running(job("old", 4), "m")], {"ann": 2, "bob": 6}),
    "a floor comes first": ([UserAdjusted("bob", factor=1e9, floor=5)], {"ann": 7, "bob": 5}),
    "a ceiling is never passed": ([UserAdjusted("ann", ceiling=2)], {"ann": 2, "bob": 10}),
    "terms hold in the pool's domain": (
        [knobs(uid_domain="example.org"), UserAdjusted("ann@example.org", ceiling=1)],
        {"ann": 1, "bob": 11},
    ),
    "the best priority may take all": (
        [knobs(negotiator_ignore_user_priorities=True), UserAdjusted("bob", factor=999)],
        {"bob": 12},
    ),
    "a job constraint leaves jobs out": ([knobs(negotiator_job_constraint='Owner != "ann"')], {"bob": 12}),
}


@pytest.mark.parametrize(("setup", "expected"), SHARES.values(), ids=list(SHARES))
def test_shares_follow_priorities_floors_and_ceilings(setup, expected):
    assert started(fairshare(history_of(machine("m", 12), *setup, queue("ann", 20), queue("bob", 20)))) == expected


FLAT = {"group_names": "a, b", "group_quota_a": 2, "group_quota_b": 4}
TREE = {"group_names": "a, a.x, a.y, b", "group_quota_a": 6, "group_quota_b": 6}
TREE |= {"group_quota_a__x": 2, "group_quota_a__y": 4}
QUOTAS = {
    "no surplus": (FLAT, "a b", {"a": 2, "b": 4}),
    "surplus goes by quota": (FLAT | {"group_accept_surplus": True}, "a b", {"a": 4, "b": 8}),
    "surplus goes only to who accepts it": (FLAT | {"group_accept_surplus_a": True}, "a b", {"a": 8, "b": 4}),
    "autoregroup takes what is left": (FLAT | {"group_autoregroup_a": True}, "a b", {"a": 8, "b": 4}),
    "users with no group get the rest": (FLAT, "a b other", {"a": 2, "b": 4, "other": 6}),
    "dynamic quotas divide the pool": (
        {"group_names": "a b", "group_quota_dynamic_a": 0.25, "group_quota_dynamic_b": 0.75},
        "a b",
        {"a": 3, "b": 9},
    ),
    "surplus stays in its subtree first": (TREE | {"group_accept_surplus": True}, "a.x b", {"a.x": 6, "b": 6}),
    "a parent that refuses surplus caps its children": (TREE | {"group_accept_surplus_a__x": True}, "a.x", {"a.x": 6}),
    "a sort expression orders oversubscribed groups": (
        FLAT | {"group_quota_a": 10, "group_quota_b": 10, "group_sort_expr": 'AccountingGroup == "b" ? 1 : 2'},
        "a b",
        {"a": 2, "b": 10},
    ),
}


@pytest.mark.parametrize(("config", "groups", "expected"), QUOTAS.values(), ids=list(QUOTAS))
def test_groups_get_their_quotas_and_any_surplus(config, groups, expected):
    history = history_of(knobs(**config), machine("m", 12), *(members(group, 20) for group in groups.split()))
    assert started(fairshare(history)) == expected


def test_a_job_that_needs_surplus_waits_for_those_within_their_quota():
    config = knobs(group_names="a b", group_quota_a=3, group_quota_b=3, group_accept_surplus=True)
    history = history_of(config, machine("m", 6), members("a", 1, cpus=5), members("b", 3))
    assert started(fairshare(history)) == {"b": 3}


CHARGED_MORE = {
    "a static slot": [machine(f"m{n}", 2, static=True) for n in range(4)],
    "a slot's own weight": [machine("m", 8, "SlotWeight = 2 * Cpus")],
    "a consumption policy": [
        machine("m", 8, 'MachineResources = "Cpus"; ConsumptionPolicy = true; ConsumptionCpus = 2')
    ],
}


@pytest.mark.parametrize("machines", CHARGED_MORE.values(), ids=list(CHARGED_MORE))
def test_a_quota_holds_where_a_job_is_charged_more_than_it_asks(machines):
    history = history_of(knobs(group_names="a", group_quota_a=5), machines, members("a", 4))
    plan = fairshare(history)
    assert started(plan) == {"a": 2}
    assert not any(reservation.shares for reservation in plan.reservations.values())  # No room is kept idle.
    assert kinds(plan, history, "a:2")[0] == "quota"


def test_a_quota_steers_a_job_to_the_slot_that_it_can_afford():
    slots = [machine("large", 8, "Rank = 1", static=True), machine("small", 2, static=True)]
    history = history_of(knobs(group_names="a", group_quota_a=4), slots, members("a", 1))
    assert placements(fairshare(history)) == {"a:0": "small"}


def test_a_slot_constraint_takes_machines_out_of_matches_and_quotas():
    config = knobs(negotiator_slot_constraint='Name != "m1"', group_names="a", group_quota_dynamic_a=0.5)
    history = history_of(config, machine("m1", 4), machine("m2", 8), members("a", 12))
    assert list(placements(fairshare(history)).values()) == ["m2"] * 4


def test_usage_in_the_past_lowers_a_users_place_in_the_order():
    arrivals = [(0, 50_000, job("early", 4)), (60_000, 10, job("ann", 4)), (60_000, 10, job("bob", 4, owner="bob"))]
    assert simulate("fairshare", [machine("m", 4)], arrivals).starts == {"early": 0, "bob": 60_000, "ann": 60_010}


@BOTH
def test_a_newcomer_goes_ahead_of_a_backlog(policy):
    arrivals = [(0, 10, each) for each in queue("ann", 5, cpus=2)] + [(15, 10, job("bob", 2, owner="bob"))]
    assert simulate(policy, [machine("m", 4)], [(0, 99, job("long", 2)), *arrivals]).starts["bob"] == 20


@BOTH
def test_an_owner_can_put_a_job_ahead_of_one_that_has_a_reservation(policy):
    arrivals = [(0, 10, job("a")), (0, 20, job("b")), (1, 10, job("large", 2)), (1, 10, job("urgent", 2))]
    run = simulate(policy, [machine("m", 2)], arrivals, [(15, JobReprioritised("urgent", 5))])
    assert (run.starts["urgent"], run.starts["large"]) == (20, 30)


@BOTH
def test_a_job_that_was_overtaken_stays_behind_its_owners_more_urgent_one(policy):
    arrivals = [(1, 1, job(owner, 2, owner=owner)) for owner in "abc"]
    arrivals += [(1, 1, job("urgent", 2, priority=1)), (1, 1, job("passed", 3)), (3, 1, job("small", owner="a"))]
    run = simulate(policy, [machine("m1", 3), machine("m2")], arrivals)
    assert (run.starts["urgent"], run.starts["passed"]) == (4, 5)


@BOTH
def test_a_job_that_was_overtaken_keeps_its_place_ahead_of_later_reservations(policy):
    wide = [(0, 10, each) for each in queue("ann", 8, cpus=8)]
    narrow = [(1, 3, job(f"narrow{n}")) for n in range(40)]
    run = simulate(
        policy, [machine("m1", 8), machine("m2")], [*wide[:2], (0, 10, job("passed", 7)), *wide[2:], *narrow]
    )
    assert run.starts["passed"] == 20


@BOTH
def test_a_reservation_is_kept_when_draining_has_lowered_the_other_users_share(policy):
    small = [(0, 10 * n + 10, each) for n, each in enumerate(queue("bob", 30))]
    setup = [machine("m", 8), machine("tiny", 4)]
    arrivals = [(0, 9999, job("held", 4)), *small, (1, 10, job("large", 8))]
    assert simulate(policy, setup, arrivals).starts["large"] == 80


@BOTH
@pytest.mark.parametrize("ad", ["", "Site = 1"])
def test_a_user_who_always_waits_for_a_gpu_does_not_take_every_reservation(policy, ad):
    setup = [machine("cpu", 4, ad), machine("gpu", 1, ad, gpus=1), UserAdjusted("bob", factor=1)]
    gpu_jobs = [(0, 100, each) for each in queue("bob", 20, gpus=1)]
    small = [(0, 10 * min(n + 1, 4), each) for n, each in enumerate(queue("ann", 100))]
    run = simulate(policy, setup, [*gpu_jobs, *small, (1, 5, job("large", 4, priority=1))])
    assert run.starts["large"] == 50


@BOTH
def test_short_jobs_backfill_from_deep_in_the_queue(policy):
    waiting = [job("large", 4, estimate=10), *queue("ann", 500, estimate=200), job("short", estimate=50)]
    plan = policy(history_of(machine("m", 4), running(job("old", 3, estimate=100), "m"), waiting))
    assert list(plan.matches) == ["short"]
    assert plan.reservations["large"].start == 100


@BOTH
@pytest.mark.parametrize("reservations", [0, 1, 2])
def test_the_option_sets_the_number_of_reservations(policy, reservations):
    busy = [running(job(f"old{n}"), f"m{n}") for n in range(3)]
    history = history_of([machine(f"m{n}", 2) for n in range(3)], *busy, queue("ann", 3, cpus=2))
    plan = policy(history, reservations=reservations)
    assert list(plan.reservations) == [f"ann{n}" for n in range(reservations)]


@BOTH
def test_a_job_starts_beside_one_that_the_same_cycle_placed_after_it(policy):
    follower = job("follower", ad='Requirements = member("db", ChildRole)')
    history = history_of(machine("m1", 4), machine("m2", 4), follower, job("server", ad='Role = "db"'))
    assert placements(policy(history)) == {"server": "m1", "follower": "m1"}


@BOTH
@pytest.mark.parametrize(("fill", "expected"), [("breadth", [2, 2, 2]), ("depth", [0, 4, 2])])
def test_fill_spreads_or_packs_jobs(policy, fill, expected):
    history = history_of([machine(f"m{n}", 4 + (n == 0)) for n in range(3)], running(job("old"), "m1"), queue("a", 5))
    plan = policy(history, fill=fill)
    assert [each.cpus - each.free_cpus for each in plan.machines] == expected


@BOTH
@pytest.mark.parametrize("options", [{"fill": "wide"}, {"reservations": -1}])
def test_a_bad_option_is_named(policy, options):
    with pytest.raises(InputError, match=next(iter(options))):
        policy(history_of(), **options)


@BOTH
@pytest.mark.parametrize("reservations", [0, 1])
def test_gangs_start_in_order_of_arrival_whoever_owns_them(policy, reservations):
    history = history_of(
        [machine(f"m{n}") for n in range(4)],
        running(job("old", estimate=100), "m0"),
        gang("hopeless", [1] * 5),
        gang("first", [1] * 4, estimate=10),
        gang("second", [1] * 2, owner="bob", estimate=10),
        job("single", owner="bob", estimate=10),
    )
    plan = policy(history, reservations=reservations)
    assert list(plan.matches) == ["single"]
    assert {name: each.start for name, each in plan.reservations.items()} == ({"first": 100} if reservations else {})
    assert plan.why_not(history.job("second"))[0].jobs == ("first",)


@BOTH
def test_a_gang_that_needs_more_of_a_limit_than_there_is_keeps_no_room(policy):
    history = history_of(
        knobs(lic_limit=2), machine("m", 3), gang("g", [1] * 3, ad='ConcurrencyLimits = "lic"'), job("j")
    )
    plan = policy(history)
    assert (list(plan.matches), list(plan.reservations)) == (["j"], [])


def test_a_gang_over_its_quota_holds_up_no_other():
    config = knobs(group_names="a", group_quota_a=2)
    history = history_of(config, machine("m", 8), gang("first", [1] * 3, group="a"), gang("second", [1] * 2))
    assert list(fairshare(history).matches) == ["second"]


@BOTH
def test_a_stream_of_small_jobs_does_not_starve_a_gang(policy):
    small = [(n * 3, 10, each) for n, each in enumerate(queue("bob", 60))]
    run = simulate(policy, [machine("m1", 2), machine("m2", 2)], [*small, (10, 5, gang("mpi", [2, 1, 1]))])
    assert run.starts["mpi"] == 19


HOOKS = {
    "user_priority": (lambda user: user.name != "bob", {"bob0": "m1", "bob1": "m2"}),
    "job_order": (lambda each: -each.position, {"ann1": "m1", "bob1": "m2"}),
    "machine_filter": (lambda each, host: each.id[-1] == "1" and host.name == "m2", {"ann1": "m2"}),
    "machine_rank": (lambda _, host: host.name, {"ann0": "m2", "bob0": "m1"}),
}


@pytest.mark.parametrize("name", HOOKS)
def test_a_hook_replaces_one_step(name):
    hook, expected = HOOKS[name]
    history = history_of(machine("m1"), machine("m2"), queue("ann", 2), queue("bob", 2))
    assert placements(fairshare(history)) == {"ann0": "m1", "bob0": "m2"}
    assert placements(fairshare(history, **{name: hook})) == expected


def test_a_hook_sees_a_user_as_the_cycle_has_left_them():
    seen = set()
    jobs = [job(n, owner="j.doe", group="a.b") for n in range(2)] + [job("own", ad='AccountingGroup = "c.robot"')]
    fairshare(history_of(machine("m", 4), jobs), user_priority=lambda user: seen.add(user) or 0)
    assert {(user.group, user.name, user.usage) for user in seen} == {
        ("a.b", "j.doe", 0),
        ("a.b", "j.doe", 1),
        ("a.b", "j.doe", 2),
        ("c", "robot", 0),
        ("c", "robot", 1),
    }


def test_the_machine_filter_binds_reservations():
    busy = [running(job("old1"), "m1"), running(job("old2", 2), "m2")]
    history = history_of(machine("m1", 2), machine("m2", 2), *busy, job("large", 2))
    plan = fairshare(history, machine_filter=lambda _, host: host.name == "m2")
    assert [share.machine for share in plan.reservations["large"].shares] == ["m2"]


def test_reasons_name_what_kept_each_job_waiting():
    history = history_of(
        machine("m", 4),
        UserAdjusted("ann", ceiling=1),
        UserAdjusted("cy", factor=1e6),
        [*queue("ann", 2), job("wide", 2), *queue("bob", 4), *queue("cy", 1)],
    )
    plan = fairshare(history)
    ceiling, wide, behind = (plan.why_not(history.job(name))[0] for name in ("ann1", "wide", "cy0"))
    assert ceiling.text == "User ann held 1 of a ceiling of 1, and the job would add 1."
    assert (ceiling.waiting_helps, wide.kind, wide.waiting_helps) == (True, "ceiling", False)
    assert behind.kind == "priority"
    assert "bob (priority 500.00, holding 3)" in behind.text
    assert "cy (priority 500,000.00, holding 0)" in behind.text


@pytest.mark.parametrize("ad", ["", "Site = 1"])
def test_a_deep_queue_is_not_walked(ad, monkeypatch):
    tried, place = [], Plan.place
    monkeypatch.setattr(Plan, "place", lambda plan, each, **rest: tried.append(each) or place(plan, each, **rest))
    fairshare(history_of(machine("m", 8, ad, memory=100), queue("ann", 2000, memory=60), queue("bob", 2000, memory=60)))
    assert len(tried) < 10


def random_pool(random):
    config = knobs(group_names="a b", group_quota_a=random.randint(1, 6), group_quota_b=2, group_accept_surplus_b=True)
    machines = [
        machine(f"m{n}", random.randint(1, 6), static=random.random() < 0.2, gpus=random.randint(0, 2))
        for n in range(random.randint(1, 4))
    ]
    jobs = [
        job(
            n,
            random.randint(1, 3),
            random.choice(["", "", 'Apart = "x"']),
            random.choice([None, 10, 40]),
            owner=random.choice("uv"),
            group=random.choice(["", "a", "b"]),
            gpus=random.choice([0, 0, 1]),
        )
        for n in range(random.randint(1, 14))
    ]
    return config, machines, jobs


def test_nothing_that_fits_waits_and_no_quota_is_passed():
    for seed in range(80):
        config, machines, jobs = random_pool(Random(seed))
        history = history_of(config, machines, jobs)
        plan = fairshare(history)
        assert plan.matches == fairshare(history_of(config, machines[::-1], jobs)).matches
        held = sum(match.shares[0].cpus for name, match in plan.matches.items() if history.job(name).group == "a")
        room = int(config.knobs["GROUP_QUOTA_A"]) - held
        assert room >= 0, seed
        for each in list(history.idle):
            for host in plan.machines:
                if each.group != "a" or (host.cpus if host.static else each.cpus) <= room:
                    assert not plan.place(each, host), (seed, each.id)


@pytest.mark.parametrize("policy", ["fairshare", "drf", "speculative"])
def test_every_cycle_comes_out_the_same_when_run_again(policy):
    for seed in range(4):
        random = Random(seed)
        config, machines, jobs = random_pool(random)
        arrivals = [(random.randint(0, 30), random.randint(1, 50), each) for each in jobs]
        run = simulate(policy, [config, *machines], arrivals)
        assert verify(run.log).diverged == 0


def test_why_names_the_filter_or_constraint_that_keeps_a_job_from_a_free_machine():
    history = history_of(machine("m"), job(1))
    [reason] = fairshare(history, machine_filter=lambda job, machine: False).why_not(history.idle[0])
    assert "machine_filter hook refused" in reason.text
    history = history_of(PoolConfigured({"NEGOTIATOR_SLOT_CONSTRAINT": 'Name != "m"'}), machine("m"), job(1))
    [reason] = fairshare(history).why_not(history.idle[0])
    assert "NEGOTIATOR_SLOT_CONSTRAINT leaves out" in reason.text


def test_an_exit_that_a_cycle_did_not_see_still_makes_its_reservation_overdue():
    waits, reservation = ReservationWaits(), Reservation("large", None)
    events = [JobExited("small", 1, "m"), CycleCompleted(5, (), (reservation,)), CycleCompleted(7)]
    for position, event in enumerate(events, 6):
        waits.update(SimpleNamespace(position=position, event=event, jobs=()))
    assert waits.overdue == {"large": True}
