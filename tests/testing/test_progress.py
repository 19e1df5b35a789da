"""`makes_progress` fails a policy under which nothing finishes, and none that is only slow or choosy."""

from functools import partial
from pathlib import Path

import pytest

from matchlog import Plan
from matchlog.testing import Arrival, CheckFailed, Host, Scenario, check

WRONG = Path(__file__).with_name("wrong_policies.py")
TAKES_TURNS = f"{WRONG}:takes_turns_without_checkpoints"
LONG_JOBS = Scenario([Host("m1")], [Arrival("1", runs=3000), Arrival("2", runs=3000)])


@pytest.mark.parametrize("quantum", [1, pytest.param(60, marks=pytest.mark.slow)])
def test_jobs_that_evict_each_other_for_ever_fail(quantum):
    with pytest.raises(CheckFailed, match=f"evicted without end.* never ran for more than {quantum} s") as caught:
        check(f"{TAKES_TURNS},quantum={quantum}", LONG_JOBS, shrink_time=0)
    assert caught.value.failure.property == "makes_progress"


def test_polling_does_not_hide_long_turns():
    with pytest.raises(CheckFailed, match="evicted without end"):
        check(f"{TAKES_TURNS},quantum=900", LONG_JOBS, shrink_time=0)
    assert not check(f"{TAKES_TURNS},quantum=3001", LONG_JOBS).finished


def test_turns_that_grow_are_no_livelock():
    assert not check(f"{TAKES_TURNS},growth=1", LONG_JOBS).finished


def test_a_polling_policy_that_starts_nothing_fails():
    with pytest.raises(CheckFailed, match="never starts a job"):
        check(f"{WRONG}:only_polls", LONG_JOBS, shrink_time=0)


def starts_if(history, wanted):
    plan = Plan(history)
    for job in history.idle:
        if wanted(history, job):
            plan.place(job)
    plan.wake_at(history.now + 1)
    return plan


CHOOSY = {
    "jobs with GPUs": lambda history, job: job.resources.get("gpus"),
    "batches of ten": lambda history, job: len(history.idle) >= 10,
    "jobs a day old": lambda history, job: history.now - job.submitted > 86_400,
}


@pytest.mark.parametrize("wanted", CHOOSY.values(), ids=list(CHOOSY))
def test_a_policy_may_start_nothing_in_one_scenario(wanted):
    assert check(partial(starts_if, wanted=wanted), LONG_JOBS).starts == {}
