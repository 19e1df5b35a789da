"""`StateReader` and `PolicyRunner`: restoring, advancing, running and copying."""

import sys
import threading

import pytest

from matchlog import Fold, Plan
from matchlog.events import CycleCompleted, JobRemoved, JobSubmitted, MemoryLog, PolicyChosen
from matchlog.events.reader import ListReader, StateReader
from matchlog.events.snapshot import encode_snapshot
from matchlog.policies import BUILT_IN, fcfs
from matchlog.policies.accounting import Accountant
from matchlog.policies.runner import PolicyRunner
from matchlog.runtime.loader.policy import load_policy
from support.pools import job, machine, simulate

ARRIVALS = [(n, 5 + n % 7, job(n, 1 + n % 3, estimate=12, owner="abc"[n % 3])) for n in range(30)]


class Submitted(Fold):
    jobs: list = []

    def update(self, fact):
        if type(fact.event) is JobSubmitted:
            self.jobs += fact.jobs


def unreadable():
    raise AssertionError("the log was read from its beginning")


@pytest.fixture
def log():
    log = MemoryLog(lambda: 0)
    log.append([PolicyChosen("test"), machine("m", 1), job("a"), job("b")])
    return log


def test_a_reader_stops_at_the_position_asked_for_and_never_goes_back(log):
    reader = StateReader(log)
    assert [fact.position for fact in reader.advance(3)] == [1, 2, 3]
    assert list(reader.advance(2)) == []
    assert [fact.position for fact in reader.past()] == [1, 2, 3]
    assert list(reader.catch_up().jobs) == ["a", "b"]


def test_a_reader_restores_the_newest_usable_snapshot(log):
    reader = StateReader(log)
    for position in (2, 4):
        reader.catch_up(position)
        reader.save_snapshot({})
    assert StateReader.restore(log).state.position == 4
    assert StateReader.restore(log, 2).state.position == 2
    assert StateReader.restore(log, 1).state.position == 0


@pytest.mark.parametrize(
    ("policy", "error"),
    [(lambda history: 1 / 0, ZeroDivisionError), (lambda history: None, TypeError), (sys.exit, RuntimeError)],
    ids=["raises", "returns no plan", "exits"],
)
def test_a_policy_that_fails_decides_nothing(log, policy, error):
    result = PolicyRunner(ListReader(log.entries())).run(policy)
    assert type(result.error) is error
    assert result.event.error.startswith(error.__name__) and not result.event.matches


def test_a_cycle_explains_the_job_that_it_was_asked_about(log):
    result = PolicyRunner(ListReader(log.entries())).run(fcfs, explain="b")
    assert [match.job for match in result.event.matches] == ["a"]
    assert "job a" in " ".join(reason.text for reason in result.reasons())


def test_a_copy_and_its_original_do_not_affect_each_other(log):
    runner = PolicyRunner(StateReader(log))
    runner.reader.catch_up(1)
    runner.history.fold(Submitted)
    runner.reader.catch_up()
    copy = runner.copy(runner.reader.copy(read_entries=unreadable))
    before = encode_snapshot(copy.state, {})

    log.append([JobRemoved("a"), job("c"), machine("n", 1)])
    runner.reader.catch_up()
    assert [each.id for each in runner.history.fold(Submitted).jobs] == ["a", "b", "c"]
    assert encode_snapshot(copy.state, {}) == before
    assert [each.id for each in copy.history.idle] == ["a", "b"]
    first, _ = copy.history.fold(Submitted).jobs
    assert Plan(copy.history).place(first), "a job in a copied fold is still the pool's own record"

    copy.reader.catch_up()
    assert encode_snapshot(copy.state, {}) == encode_snapshot(runner.state, {})
    assert len(copy.history.fold(Submitted).jobs) == len(runner.history.fold(Submitted).jobs) == 3


class Recent(Fold):
    keep: int = 1
    ids: list[str] = []

    def update(self, fact):
        if type(fact.event) is JobSubmitted:
            self.ids = [*self.ids, fact.event.id][-self.keep :]


def test_each_set_of_options_is_a_fold_of_its_own_and_is_restored_from_a_snapshot(log, monkeypatch):
    def kept(runner):
        return [runner.history.fold(Recent, **options).ids for options in ({}, {"keep": 2}, {"keep": 3})]

    runner = PolicyRunner(StateReader(log))
    runner.reader.catch_up()
    assert kept(runner) == [["b"], ["a", "b"], ["a", "b"]]
    runner.reader.save_snapshot(runner.saved_folds())
    log.append([job("c")])
    monkeypatch.setattr(StateReader, "past", unreadable)
    monkeypatch.setattr("matchlog.policies.saved_folds._is_unchanged", lambda record: True)
    for each in runner, PolicyRunner(StateReader.restore(log)):
        each.reader.catch_up()
        assert kept(each) == [["c"], ["b", "c"], ["a", "b", "c"]]
        assert len(each.folds) == 3


@pytest.mark.parametrize(
    ("options", "message"),
    [({"kep": 2}, "no field 'kep'.*keep"), ({"keep": len}, "must be a number"), ({"ids": []}, "must be a number")],
)
def test_a_wrong_option_of_a_fold_is_named(log, options, message):
    with pytest.raises(TypeError, match=message):
        PolicyRunner(StateReader(log)).history.fold(Recent, **options)


def test_a_new_policy_takes_over_the_folds_that_it_asks_for_and_the_rest_are_dropped(log, monkeypatch):
    runner = PolicyRunner(StateReader(log))
    runner.history.fold(Recent), runner.history.fold(Submitted)
    log.append([PolicyChosen("other"), job("c")])
    runner.reader.catch_up()
    monkeypatch.setattr(StateReader, "past", unreadable)
    assert runner.run(lambda history: history.fold(Recent) and Plan(history)).error is None
    assert runner.folds == {Recent: Recent(ids=["c"])}


def test_a_fold_that_cannot_be_copied_is_built_again(log):
    class Locked(Submitted):
        lock: object = threading.Lock()

    runner = PolicyRunner(ListReader(log.entries()))
    original = runner.history.fold(Locked)
    fold = runner.copy(runner.reader.copy()).history.fold(Locked)
    assert fold is not original and len(fold.jobs) == 2


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_copy_made_at_every_cycle_decides_as_the_log_did_without_reading_it_again(name):
    log, policy = simulate(name, [machine("m", 4), machine("n", 3)], ARRIVALS).log, load_policy(name).function
    cycles = [entry.event for entry in log.entries() if type(entry.event) is CycleCompleted]
    runner = PolicyRunner(StateReader(log))
    assert len(cycles) > 1
    for cycle in cycles:
        runner.reader.catch_up(cycle.read)
        assert runner.run(policy).event == cycle
        assert runner.copy(runner.reader.copy(read_entries=unreadable)).run(policy).event == cycle
        runner = runner.copy(runner.reader.copy())


def test_a_saved_fold_outlives_a_first_cycle_that_does_not_ask_for_it(log):
    first = PolicyRunner(StateReader(log))
    first.reader.catch_up()
    first.history.fold(Accountant)
    first.reader.save_snapshot(first.saved_folds())
    restarted = PolicyRunner(StateReader.restore(log))
    restarted.run(Plan)
    assert restarted.saved_folds() == first.saved_folds() != {}
