"""A user can copy a single-file policy out of the package, and it decides as the built-in one does."""

import ast
import shutil
from importlib import import_module
from pathlib import Path
from random import Random

import pytest
from msgspec.structs import replace

from matchlog.events import CycleCompleted, JobNeeded, UserAdjusted
from matchlog.policies import Dispatcher, Placer, Plan, builtin, pool_capacity, user_weight
from support.pools import gang, history_of, job, machine, running, simulate

FILES = {path.stem: path for path in sorted(Path(builtin.__file__).parent.glob("[!_]*.py"))}


def cycles(policy):
    """Every cycle's decisions on a busy pool that has gangs, priority factors and speculative jobs."""
    random = Random(1)
    setup = [machine("a", 4, memory=16), machine("b", 8, memory=16, gpus=2), UserAdjusted("bob", factor=3000)]
    arrivals, needs = [], []
    for n in range(80):
        rest = {"owner": random.choice(["ann", "bob", "cy"]), "estimate": 60}
        if n % 20 == 19:
            request = gang(n, [2, 3], **rest)
        else:
            request = job(n, random.choice([1, 1, 2, 6]), memory=random.choice([1, 8]), **rest)
        if n % 3 == 0:
            request = replace(request, speculative=True)
            needs.append((8 * n + 100, JobNeeded(request.id)))
        arrivals.append((8 * n, random.randint(10, 60), request))
    facts = simulate(policy, setup, arrivals, needs).facts
    return [(fact.time_ms, fact.event) for fact in facts if isinstance(fact.event, CycleCompleted)]


@pytest.mark.parametrize("name", FILES)
def test_a_copy_makes_the_same_decisions(name, tmp_path):
    copy = shutil.copy(FILES[name], tmp_path / f"my_{name}.py")
    expected = cycles(name)
    assert sum(len(cycle.matches) for _, cycle in expected) >= 80
    assert cycles(f"{copy}:{name}") == expected


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [("drf", "return max(parts", "return min(parts"), ("speculative", "preempt: bool = True", "preempt: bool = False")],
)
def test_a_change_to_a_copy_changes_its_decisions(name, old, new, tmp_path):
    copy = tmp_path / f"changed_{name}.py"
    copy.write_text(FILES[name].read_text().replace(old, new))
    assert cycles(f"{copy}:{name}") != cycles(name)


@pytest.mark.parametrize("name", FILES)
def test_a_policy_imports_only_exported_names_and_uses_no_private_member(name):
    for node in ast.walk(ast.parse(FILES[name].read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("matchlog"):
            exported = {*import_module(node.module).__all__, "events"}
            assert {alias.name for alias in node.names} <= exported
        elif isinstance(node, ast.Attribute) and node.attr.startswith("_") and node.attr != "__init__":
            assert ast.unparse(node.value) == "self", ast.unparse(node)


def test_a_dispatcher_gives_each_turn_to_the_user_with_the_lowest_key():
    history = history_of(machine("m", 3), job("a1"), job("a2", priority=1), job("b1", owner="bob"), job("a3"))
    plan = Plan(history)
    Dispatcher(history, plan, history.idle, Placer()).run(lambda each: each.owner != "bob")
    assert list(plan.matches) == ["b1", "a2", "a1"]
    assert list(plan.reservations) == ["a3"]


def test_a_dispatcher_with_no_jobs_does_nothing():
    history = history_of(machine("m"))
    plan = Plan(history)
    Dispatcher(history, plan, history.idle, Placer()).run(lambda each: 0, user=None)
    assert not plan.matches


def test_a_placer_evicts_only_the_victims_that_the_job_needs():
    history = history_of(machine("m", 3), running(job("small"), "m"), running(job("wide", 2), "m"), job("new", 2))
    new, small, wide = map(history.job, ["new", "small", "wide"])
    assert Placer().preempt(Plan(history), new, "m", [small]) is None
    assert Placer().preempt(Plan(history), new, "m", [small, wide]).victims == ("wide",)


def test_capacity_sums_the_machines_and_weight_follows_the_priority_factor():
    history = history_of(machine("a", 2, gpus=1), machine("b", 4, memory=8), UserAdjusted("bob", factor=500))
    assert dict(pool_capacity(history)) == {"cpus": 6, "gpus": 1, "memory": 8}
    assert [user_weight(history, user) for user in ("ann", "bob")] == [1, 2]
