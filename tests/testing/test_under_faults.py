"""`check --faults` runs a user's policy in the fault simulation, and leaves a log that explains a failure."""

import shlex
from pathlib import Path

import pytest

from matchlog.events import MachineDrained
from matchlog.events.batch import draft
from matchlog.replay import verify
from matchlog.replay.testing.failure import save_log
from matchlog.replay.testing.faults.invariants import DISAGREEMENT, RAISED, STUCK
from matchlog.replay.testing.faults.storm import simulate
from matchlog.replay.testing.faults.world import Store, World
from matchlog.testing import search_faults
from support import ROOT
from support.commands import matchlog
from support.faults import policy_named

WRONG = Path(__file__).with_name("wrong_policies.py")


def test_a_sound_policy_passes():
    result = matchlog("check", f"{ROOT}/examples/mine.py:shortest_first", "--faults", "--examples", 3, "--json")
    assert (result.status, result.json["examples"], result.json["failure"]) == (0, 3, None)
    assert sum(result.json["faults"].values()) >= 3


@pytest.mark.parametrize(
    ("name", "invariant", "words"),
    [
        ("assumes_one_attempt", RAISED, "wrong_policies.py, line"),
        ("ignores_gangs", STUCK, "is still idle"),
        ("decides_by_its_cache", DISAGREEMENT, "run again from the log"),
        pytest.param("spins", RAISED, "a loop had not ended", marks=pytest.mark.slow),
    ],
)
def test_a_wrong_policy_fails_again_on_its_seed(name, invariant, words):
    failure = search_faults(f"{WRONG}:{name}").failure
    assert failure.invariant == invariant
    assert words in failure.message
    assert matchlog(*shlex.split(failure.command)[1:]).status == 0
    again = matchlog("check", f"{WRONG}:{name}", "--faults", "--seed", failure.seed, "--examples", 1)
    assert again.status == 1
    assert words in again.out
    assert f"matchlog check {WRONG}:{name} --faults --seed {failure.seed} --examples 1" in again.out


def test_a_saved_log_has_the_events_that_were_archived(tmp_path):
    outcomes = (simulate(seed, [policy_named("fcfs")], verify=False) for seed in range(100))
    log = next(outcome.log for outcome in outcomes if outcome.log.archives())
    save_log(log, tmp_path / "saved.db")
    verdict = verify(tmp_path / "saved.db")
    assert verdict.ok and verdict.events == log.head().position


def test_an_append_that_landed_again_after_archiving_can_be_saved(tmp_path):
    store, twice = Store(World(0)), draft([MachineDrained("m1")], "id", "startd:m1")
    store.commit(twice)
    store.commit(draft([MachineDrained("m2")], "other", "admin"))
    store.archive(0)
    assert store.commit(twice) == 3
    save_log(store.log, tmp_path / "saved.db")
    assert verify(tmp_path / "saved.db").events == 3


def test_an_option_for_scenarios_is_refused():
    assert matchlog("check", "easy", "--faults", "--max-jobs", 3).is_refusal("--faults does not go with --max-jobs")
