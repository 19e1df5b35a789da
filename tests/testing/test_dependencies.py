"""Scenarios with dependencies, and the example that uses them."""

from pathlib import Path

import pytest

from matchlog import MatchlogError, Plan
from matchlog.testing import Arrival, Host, Scenario, no_idle_capacity, scenarios, search
from support.pools import job, machine, simulate

CRITICAL_PATH = f"{Path(__file__).parents[2]}/examples/critical_path.py:critical_path"


def test_the_critical_path_runs_first_and_so_the_graph_ends_sooner():
    arrivals = [(0, 10, job(name, estimate=10)) for name in "abc"]
    arrivals += [(0, 10, Arrival(child, estimate=10, after=(parent,)).request()) for parent, child in ("cd", "de")]
    assert simulate("fcfs", [machine("m", 2)], arrivals).starts["e"] == 30
    assert simulate(CRITICAL_PATH, [machine("m", 2)], arrivals).starts == {"c": 0, "a": 0, "d": 10, "b": 10, "e": 20}


def test_the_example_passes_the_checks():
    assert not search(CRITICAL_PATH, no_idle_capacity, examples=15, seed=0, among=scenarios(dependencies=True)).failure


def starts_children_too(history):
    plan = Plan(history)
    for parent in history.idle:
        for each in [parent, *history.children(parent)]:
            plan.place(each)
    return plan


def test_check_draws_dependencies_and_shrinks_to_one():
    failure = search(starts_children_too, seed=0).failure
    assert [each.after for each in failure.scenario.jobs] == [(), ("1",)]


def test_a_parent_must_arrive_first():
    with pytest.raises(MatchlogError, match="job a is after b, which must arrive before it"):
        Scenario([Host("m")], [Arrival("a", after=("b",)), Arrival("b")])
