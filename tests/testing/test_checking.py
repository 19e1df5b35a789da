import random
import sys
import time
from collections import Counter
from functools import partial

import pytest
from hypothesis import Phase, given, settings

import matchlog
from matchlog import MatchlogError, Plan
from matchlog.events import Status
from matchlog.policies import BUILT_IN, fcfs
from matchlog.replay import verify
from matchlog.replay.testing.strategies import FEATURES
from matchlog.testing import Arrival, CheckFailed, Host, Incident, Scenario, check, priority_order, scenarios, search

TWO_JOBS = Scenario([Host("m1")], [Arrival("1"), Arrival("2", owner="u2", priority=1)])


def in_order(history, jobs):
    plan = Plan(history)
    for job in jobs:
        plan.place(job)
    return plan


def shortest_first(history):
    return in_order(history, sorted(history.idle, key=lambda job: job.estimate))


def drawn(strategy, examples):
    found = []
    settings(max_examples=examples, phases=[Phase.generate])(given(strategy)(lambda each: found.append(each)))()
    return found


def failure_of(*arguments):
    with pytest.raises(CheckFailed) as caught:
        check(*arguments)
    return caught.value.failure


# Under @given


@settings(max_examples=4)
@given(matchlog.testing.scenarios())
def test_a_correct_policy_passes_under_given(scenario):
    matchlog.testing.check(shortest_first, scenario)


def test_a_slow_check_does_not_miss_the_deadline():
    @settings(deadline=200, max_examples=1)
    @given(scenarios())
    def run(scenario):
        check(shortest_first, scenario, lambda run: time.sleep(0.3))

    run()


@pytest.mark.slow
def test_a_failure_under_given_is_shrunk_and_logged_once(tmp_path):
    @given(scenarios(max_jobs=3, bursts=False, affinity=False))
    def run(scenario):
        check(shortest_first, scenario, priority_order)

    with pytest.raises(CheckFailed) as caught:
        run()
    failure = caught.value.failure
    assert (len(failure.scenario.machines), len(failure.scenario.jobs)) == (1, 2)
    assert [str(path) for path in tmp_path.glob("*/*.db")] == [failure.log]
    assert verify(failure.log, shortest_first).ok
    assert f"--policy {__file__}:shortest_first" in failure.command


# No false alarms

MEMO, CALLS = {}, []


def memoises_and_counts(history):
    CALLS.append(history.now)
    return in_order(history, sorted(history.idle, key=lambda job: MEMO.setdefault(job.cpus, -job.cpus)))


def uses_sets_soundly(history):
    owners, sizes = {job.owner for job in history.idle}, {job.cpus for job in history.idle}
    by_id = {id(job): job for job in set(history.idle)}
    jobs = [by_id[id(job)] for owner in sorted(owners) for job in history.idle if job.owner == owner]
    return in_order(history, [job for cpus in sizes for job in jobs if job.cpus == cpus])


def draws_lots(history):
    started = time.perf_counter()
    plan = in_order(history, history.random.sample(history.idle, len(history.idle)))
    assert time.perf_counter() >= started
    return plan


def polls(history):
    plan = in_order(history, history.idle)
    plan.wake_at(history.now + 1)
    return plan


def ages(history):
    """Shortest first, until a job has waited for a day. It then holds up the rest."""
    if history.now - history.idle[0].submitted > 86_400:
        return fcfs(history)
    return shortest_first(history)


@pytest.mark.parametrize("policy", [memoises_and_counts, uses_sets_soundly, draws_lots])
def test_caches_sets_and_seeded_randomness_pass(policy):
    verdict = search(policy, examples=8)
    assert verdict.ok, str(verdict.failure)


@pytest.mark.slow
def test_a_sound_policy_passes_with_another_seed():
    properties = "no_idle_capacity", "no_stranding", "priority_order,by=estimate", "reservations_kept"
    verdict = search(shortest_first, *properties, examples=30, seed=1)
    assert verdict.ok, str(verdict.failure)


def test_a_policy_that_polls_is_cut_short_without_blame():
    assert not check(polls, Scenario([Host("m1")], [Arrival("1", runs=3600), Arrival("2")])).finished


def test_a_check_leaves_the_process_as_one_run_would():
    tracer, state, before = sys.gettrace(), random.getstate(), list(CALLS)
    check(memoises_and_counts, TWO_JOBS)
    assert CALLS[:] == [*before, 0, 1]
    assert sys.gettrace() is tracer
    assert random.getstate() == state


# The properties


def small_jobs_and_a_large_one():
    running = [Arrival(f"s{n}", runs=10 * n, estimate=10 * n) for n in range(1, 9)]
    waiting = [Arrival(f"w{n}", at=1, runs=100, estimate=100) for n in range(8)]
    return Scenario([Host("m1", 8)], [*running, Arrival("large", at=1, cpus=8, priority=5), *waiting])


def test_starvation_names_the_large_job():
    failure = failure_of(shortest_first, small_jobs_and_a_large_one(), "no_starvation")
    assert failure.job == "large"
    assert failure.message.startswith("job large starves")


def test_reserving_or_ageing_prevents_starvation():
    assert check("easy", small_jobs_and_a_large_one(), "no_starvation").starts["large"] == 80
    assert check(ages, small_jobs_and_a_large_one(), "no_starvation").starts["large"] > 80


def test_a_job_that_fits_nowhere_strands_others_under_fcfs():
    scenario = Scenario([Host("m1")], [Arrival("wide", cpus=2), Arrival("narrow")])
    assert check("fcfs", scenario, "no_starvation").starts == {}
    assert failure_of("fcfs", scenario, "no_stranding").job == "narrow"


def test_reserved_room_is_idle_only_if_asked():
    scenario = Scenario([Host("m1", 2)], [Arrival("a", estimate=1), Arrival("b", cpus=2), Arrival("c")])
    check("easy", scenario, "no_idle_capacity")
    assert failure_of("easy", scenario, "no_idle_capacity,reservations=false").job == "c"


def test_priorities_can_be_each_users_own():
    check("fcfs", TWO_JOBS, partial(priority_order, per_user=True))
    assert failure_of("fcfs", TWO_JOBS, priority_order).job == "2"


def test_only_a_strict_order_forbids_backfill():
    scenario = Scenario([Host("m1", 2)], [Arrival("a", estimate=1), Arrival("b", cpus=2), Arrival("c", estimate=1)])
    check("easy", scenario, "priority_order,by=arrival")
    assert failure_of("easy", scenario, "priority_order,by=arrival,strict=true").job == "b"


def test_an_overrun_excuses_a_promise():
    scenario = Scenario([Host("m1")], [Arrival("1", runs=5, estimate=2), Arrival("2")])
    run = check("easy", scenario, "reservations_kept")
    assert (run.cycles[0].reservations["2"].start, run.starts["2"]) == (2, 5)


def test_a_share_can_be_capped():
    scenario = Scenario([Host("m1", 4)], [Arrival("1", cpus=3)])
    check("fcfs", scenario, "share_bounds,most=0.75")
    assert "over the 50% bound" in failure_of("fcfs", scenario, "share_bounds,most=0.5").message


def test_memory_that_a_machine_does_not_state_is_no_part_of_a_share():
    machines = [Host("m1", resources={"gpus": 2}), Host("m2", resources={"memory": 1024})]
    jobs = [Arrival(name, resources={"memory": 1024}) for name in "ab"]
    assert check("drf", Scenario(machines, jobs), "share_bounds,of=dominant").starts == {"a": 0, "b": 0}


def test_shrinking_stops_when_its_time_is_up():
    with pytest.raises(CheckFailed, match="17 jobs, when the time for shrinking ran out") as caught:
        check(shortest_first, small_jobs_and_a_large_one(), "priority_order,strict=true", shrink_time=0)
    assert not caught.value.failure.minimal
    assert failure_of("fcfs", TWO_JOBS, priority_order).minimal


def test_a_users_property_asserts_or_returns_false():
    def all_start_at_once(run):
        assert max(run.starts.values()) == 0, "somebody waited"

    assert failure_of("fcfs", TWO_JOBS, all_start_at_once).message.startswith("somebody waited")
    assert failure_of("fcfs", TWO_JOBS, lambda run: not run.starts).message == "it returned False"


@pytest.mark.parametrize(
    ("broken", "words"),
    [
        (lambda run: (yield), "must assert"),
        (lambda run: 1 / 0, "ZeroDivisionError"),
        ([priority_order], "own argument"),
    ],
)
def test_a_broken_property_is_not_blamed_on_the_policy(broken, words):
    with pytest.raises(MatchlogError, match=words):
        check("fcfs", TWO_JOBS, broken)


# Scenarios


def test_every_kind_of_incident_takes_effect():
    steps = "vacate hold release drain leave return resume boost need".split()  # noqa: SIM905
    incidents = [
        Incident(at, step, "m1" if step in ("drain", "leave", "return", "resume") else "1")
        for at, step in enumerate(steps, 1)
    ]
    jobs = [Arrival("1", runs=100, speculative=True), Arrival("2", at=20)]
    run = check(
        "fcfs", Scenario([Host("m1")], jobs, [*incidents, Incident(21, "remove", "2"), Incident(22, "fail", "1")])
    )
    last = {job.id: job for fact in run.facts for job in fact.jobs}
    assert (last["1"].attempt, last["1"].priority, last["1"].speculative, last["1"].exit_code) == (4, 10, False, 1)
    assert last["2"].status is Status.REMOVED


def traits(scenario):
    yield from (incident.action for incident in scenario.incidents)
    for job in scenario.jobs:
        yield from (*job.resources, *job.attrs)
        yield from (name for name in ("peers", "spread", "speculative", "priority", "group") if getattr(job, name))
        if job.estimate != job.runs:
            yield "no estimate" if job.estimate is None else "early" if job.estimate > job.runs else "overrun"


def test_a_default_search_meets_everything():
    seen = Counter(trait for scenario in drawn(scenarios(), 200) for trait in set(traits(scenario)))
    expected = "hold release remove vacate fail boost need leave return drain resume memory gpus Tag Requirements Rank"
    expected += " ConcurrencyLimits peers spread speculative priority group early overrun"
    assert seen.keys() == {*expected.split(), "no estimate"}


def test_a_seed_draws_the_same_scenarios_whatever_is_imported(tmp_path, monkeypatch):
    def tried():
        found = []
        search("fcfs", lambda run: found.append(run.scenario), examples=10, among=scenarios(affinity=False))
        return found

    before = tried()
    constants = [each for size in range(1, 30) for each in ("x" * size, b"x" * size, size)]
    (tmp_path / "many_constants.py").write_text(f"CONSTANTS = {constants!r}")
    monkeypatch.syspath_prepend(tmp_path)
    __import__("many_constants")
    assert tried() == before


def test_features_and_sizes_can_be_limited():
    for scenario in drawn(scenarios(max_machines=2, max_jobs=3, **dict.fromkeys(FEATURES, False)), 30):
        assert not list(traits(scenario))
        assert len(scenario.machines) <= 2
        assert len(scenario.jobs) <= 3


@pytest.mark.parametrize(
    ("jobs", "incidents", "words"),
    [
        ([Arrival("1"), Arrival("1")], [], "name of its own"),
        ([Arrival("1", cpus=0)], [], "above zero"),
        ([Arrival("1", estimate=0)], [], "above zero"),
        ([Arrival("1")], [Incident(0, "hold", "2")], "no '2' to hold"),
        ([Arrival("1")], [Incident(0, "explode", "1")], "none of hold"),
    ],
)
def test_a_mistake_in_a_scenario_is_refused(jobs, incidents, words):
    with pytest.raises(MatchlogError, match=words):
        Scenario([Host("m1")], jobs, incidents)


@pytest.mark.slow
@pytest.mark.parametrize("name", BUILT_IN)
def test_a_built_in_policy_decides_the_same_in_other_processes(name):
    """`check` takes that on trust, unless the policy is wrapped."""
    among = scenarios(max_jobs=6, users=True, affinity=True, gangs=True, groups=True, bursts=False)
    verdict = search(lambda history: getattr(matchlog.policies, name)(history), examples=8, among=among)
    assert verdict.ok, str(verdict.failure)
