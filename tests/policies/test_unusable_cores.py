"""A pool may have free cores that no waiting job can use. A cycle still costs what changed, and misses no start."""

from random import Random

import pytest

from matchlog.events import JobEdited, JobRemoved, MemoryLog, PolicyChosen
from matchlog.policies import Plan, drf, easy, fairshare
from matchlog.policies.placement.room import Room
from matchlog.policies.plan import working_copy_of
from matchlog.replay.simulator.log_writer import SimulatedLogWriter
from support.pools import history_of, job, machine, runner_of, running


def calls_of(monkeypatch, kind, name):
    """A list that gains an item with each call of that method."""
    calls, method = [], getattr(kind, name)
    monkeypatch.setattr(kind, name, lambda *arguments: calls.append(arguments) or method(*arguments))
    return calls


@pytest.mark.parametrize("policy", [easy, drf, fairshare])
@pytest.mark.parametrize("head", [job("head", 2), job("head", 2, owner="vip")], ids=["vacant", "reserved"])
def test_jobs_that_an_unchanged_machine_has_refused_are_not_tried_again(policy, head, monkeypatch):
    runner = runner_of(
        machine("full", 1),
        machine("picky", 2, 'Start = TARGET.Owner == "vip"'),
        running(job("old", estimate=100), "full"),
        running(job("own", owner="vip", estimate=100), "picky"),
        head,
        [job(name, estimate=10, memory=name + 1) for name in range(1000)],
    )
    tried = calls_of(monkeypatch, Room, "limit_ms")
    for _ in range(3):
        tried.clear()
        assert not policy(runner.history).matches
    assert len(tried) < 100


def test_a_queue_of_few_shapes_is_not_searched_to_its_end(monkeypatch):
    history = history_of(machine("picky", 1, "Start = false"), [job(name, memory=name % 20) for name in range(2000)])
    searched = calls_of(monkeypatch, Room, "may_take_any")
    assert not list(Plan(history).startable())
    assert len(searched) == 2  # The queue's first block, and that of the representatives.


@pytest.mark.usefixtures("small_blocks")
def test_a_refused_job_starts_once_the_reservation_in_its_way_is_later_or_smaller():
    history = history_of(
        machine("m", 4, "Big = true"),
        running(job("soon", estimate=10), "m"),
        running(job("later", 2, estimate=100), "m"),
        [job(f"wide{cpus}", cpus, estimate=500) for cpus in (2, 3, 4)],
        job("middling", estimate=50),
        job("endless"),
    )

    def startable(reserved):
        plan = Plan(history)
        plan.reserve(history.job(reserved))
        return [each.id for each in plan.startable()]

    assert [startable(f"wide{cpus}") for cpus in (2, 4, 2, 3)] == [[], ["middling"], [], ["middling", "endless"]]


@pytest.mark.usefixtures("small_blocks")
def test_a_reserved_machine_that_one_plan_filled_is_free_again_in_the_next():
    history = history_of(
        machine("m", 2, "Big = true"),
        machine("picky", 1, "Start = false"),
        running(job("old", estimate=100), "m"),
        job("wide", 2),
        [job(name, estimate=10) for name in "ab"],
    )

    def startable(*placed):
        plan = Plan(history)
        plan.reserve(history.job("wide"))
        assert all(plan.place(history.job(name)) for name in placed)
        return [each.id for each in plan.startable()]

    for _ in range(3):
        assert (startable(), startable("a")) == (["a", "b"], [])


@pytest.mark.parametrize("seed", range(5))
def test_each_shape_is_represented_by_its_shortest_job(seed):
    rng, writer = Random(seed), SimulatedLogWriter(MemoryLog())
    for event in PolicyChosen("test"), machine("m"):
        writer.append(event, 0)
    for _ in range(100):
        for name in rng.choices("abcdefghijkl", k=3):
            request = job(name, rng.randint(1, 3), estimate=rng.choice([10, 20, None]))
            writer.append(rng.choice([request, request, JobEdited(name, request), JobRemoved(name)]), 0)
        idle = writer.state.idle
        shortest = {each.cpus: each for each in sorted(idle, key=lambda each: -each.estimate)}
        start_filter = working_copy_of(Plan(writer.runner.history)).start_filter()
        assert list(start_filter.one_of_each_shape(idle)) == [each for each in idle if each in shortest.values()]
