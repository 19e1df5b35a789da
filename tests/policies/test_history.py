"""What a policy can see and remember."""

from operator import attrgetter

import pytest

from matchlog import Fold, Plan
from matchlog.events import JobExited, JobHeld, JobReleased, JobReprioritised, JobSubmitted
from matchlog.events.model import Job
from matchlog.policies import StaleHistory, fcfs
from matchlog.replay import verify
from matchlog.runtime.loader.errors import PolicyFailed
from support.pools import job, machine, simulate

owner, priority = attrgetter("owner"), attrgetter("priority")
ARRIVALS = [(n, 3 + n % 4, job(n, owner="ab"[n % 2], priority=n % 3)) for n in range(20)]


class Exits(Fold):
    count: int = 0

    def update(self, fact):
        self.count += isinstance(fact.event, JobExited)


def test_a_fold_agrees_with_the_events_whenever_it_is_first_asked_for():
    seen = []

    def policy(history):
        if history.now > 10:
            exits = sum(isinstance(fact.event, JobExited) for fact in history.events)
            seen.append((history.fold(Exits).count, exits))
        return fcfs(history)

    simulate(policy, [machine("m")], ARRIVALS)
    assert all(folded == counted for folded, counted in seen)
    assert (seen[0][0], seen[-1][0]) == (2, 19)


USES = {
    name: attrgetter(name)
    for name in (
        "now",
        "now_ms",
        "position",
        "idle",
        "running",
        "machines",
        "reservations",
        "config",
        "users",
        "random",
        "events",
    )
} | {"job": lambda history: history.job("1"), "fold": lambda history: history.fold(Exits), "plan": Plan}


@pytest.mark.parametrize("use", USES.values(), ids=list(USES))
def test_a_history_raises_after_its_cycle(use):
    kept = []

    def policy(history):
        use(history)
        kept.append(history)
        return fcfs(history)

    simulate(policy, [machine("m")], ARRIVALS[:3])
    for history in kept[0], kept[-1]:
        with pytest.raises(StaleHistory, match="history_at"):
            use(history)


def test_refused_events_reach_neither_folds_nor_history():
    kinds = set()

    def policy(history):
        kinds.update(type(fact.event) for fact in history.events)
        assert history.fold(Exits).count <= 19
        return fcfs(history)

    simulate(policy, [machine("m")], ARRIVALS, [(2, JobReleased("0")), (2, JobExited("nobody", 1, "m"))])
    assert JobSubmitted in kinds
    assert JobReleased not in kinds


def test_a_fold_that_raises_does_so_inside_the_policy():
    class Fragile(Fold):
        def update(self, fact):
            if isinstance(fact.event, JobExited):
                raise KeyError("fragile")

    def policy(history):
        history.fold(Fragile)
        return fcfs(history)

    with pytest.raises(PolicyFailed, match=r"test_history.py, line \d+: .* raised KeyError"):
        simulate(policy, [machine("m")], ARRIVALS)


def test_indexes_follow_the_queue_through_holds_and_new_priorities():
    cycles = []

    def policy(history):
        idle = list(history.idle)
        cycles.append(len(idle))
        assert idle == sorted(idle, key=attrgetter("position"))
        assert list(history.idle.sorted_by(priority)) == sorted(idle, key=priority)
        assert list(history.idle.sorted_by(lambda each: -each.position)) == idle[::-1]
        groups = {name: list(jobs) for name, jobs in history.idle.grouped_by(owner).items()}
        assert list(groups.items()) == [(n, [j for j in idle if j.owner == n]) for n in dict.fromkeys(map(owner, idle))]
        return fcfs(history)

    script = [(6, JobHeld("4")), (9, JobReprioritised("7", -5)), (15, JobReleased("4")), (16, JobHeld("3"))]
    run = simulate(policy, [machine("m")], ARRIVALS, script)
    assert max(cycles) > 10
    assert run.starts["4"] < run.starts["6"], "a released job has its old place"


def test_no_field_of_a_job_tells_its_run_time():
    seen = []

    def policy(history):
        seen.extend(getattr(each, field) for each in history.idle for field in Job.__struct_fields__)
        assert history.idle[0].estimate == float("inf")
        return fcfs(history)

    simulate(policy, [machine("m")], [(0, 123, job(1))])
    assert seen
    assert 123 not in seen
    assert 123_000 not in seen


def shuffled(history):
    plan = Plan(history)
    for each in history.random.sample(list(history.idle), len(history.idle)):
        plan.place(each)
    return plan


def test_the_seeded_random_source_verifies():
    run = simulate(shuffled, [machine("m")], ARRIVALS)
    assert sorted(run.starts, key=run.starts.get) != [str(n) for n in range(20)]
    assert verify(run.log, shuffled).ok


def on_the_minute(history):
    if history.now % 60 == 0:
        return fcfs(history)
    plan = Plan(history)
    plan.wake_at(history.now // 60 * 60 + 60)
    return plan


def test_a_policy_can_ask_for_a_later_cycle():
    run = simulate(on_the_minute, [machine("m")], [(1, 5, job(1)), (2, 5, job(2))])
    assert run.starts == {"1": 60, "2": 120}
    assert verify(run.log, on_the_minute).ok


def test_attained_counts_every_run_up_to_now_and_a_running_job_equals_its_record():
    seen = {}

    def policy(history):
        plan, first = Plan(history), history.job("a")
        seen[history.now] = first and first.attained
        for running in history.running:
            assert running.attained == history.job(running.id).attained == plan.jobs_on("m")[0].attained
            assert running in [each for fact in history.events for each in fact.jobs] and running != history.idle[0]
        for each in history.idle:
            plan.place(each, evict=history.running if each.id == "b" else ())
        return plan

    simulate(policy, [machine("m", 1)], [(0, 100, job("a")), (30, 10, job("b")), (45, 1, job("c"))])
    assert seen == {0: 0, 30: 30, 40: 30, 45: 35, 140: None}
