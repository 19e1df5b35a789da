"""The accountant, the knobs and the order of jobs, which the fair-share policies have in common."""

import pytest

from matchlog.events import JobExited, PoolConfigured, UserAdjusted
from matchlog.policies.accounting import Accountant, GroupTree, Knobs, job_order_key, unmodelled_knobs
from matchlog.policies.accounting.accountant import halved
from support.pools import history_of, job, machine, running

DAY_MS = 86_400_000


def standing(history, name, after_ms=0):
    return history.fold(Accountant).standing(name, history.now_ms + after_ms, GroupTree(Knobs(history.config)))


@pytest.mark.parametrize("times", [0, 1e-9, 1e-3, 0.3, 1, 17.99, 2000])
def test_decay_agrees_with_the_power_function(times):
    assert halved(times) == pytest.approx(0.5**times, rel=1e-14)


def test_priority_moves_half_way_to_usage_in_a_half_life():
    history = history_of(machine("a", 8), running(job(1, cpus=8), "a"))
    assert standing(history, "ann").priority == 500
    assert standing(history, "ann", DAY_MS).real_priority == pytest.approx(4.25)


def test_priority_decays_to_a_half_and_no_further():
    history = history_of(UserAdjusted("ann", factor=10, real_priority=8))
    assert [standing(history, "ann", days * DAY_MS).priority for days in (0, 2, 9)] == [80, 20, 5]


def test_usage_is_in_slot_weight_and_ends_with_the_job():
    pool = PoolConfigured({"SLOT_WEIGHT": "Cpus + 10 * GPUs"}), machine("a", 8, gpus=2)
    started = running(job(1, cpus=2, gpus=1), "a")
    assert standing(history_of(*pool, started), "ann").usage == 12
    accountant = history_of(*pool, started, JobExited("1", 1, "a")).fold(Accountant)
    assert (accountant.usage(), accountant.weights) == ({}, {})


def test_a_groups_factor_is_the_default_for_its_submitters():
    history = history_of(PoolConfigured({"GROUP_NAMES": "g", "GROUP_PRIO_FACTOR_G": "4"}))
    assert (standing(history, "g.ann").factor, standing(history, "ann").factor) == (4, 1000)


def test_the_five_priorities_order_jobs_before_their_numbers_do():
    requests = job("10.0"), job("9.0"), job("11.0", ad="PostJobPrio2 = 1"), job("12.0", priority=1)
    idle = history_of(*requests, job("13.0", ad="PreJobPrio1 = 1", priority=-9)).idle
    assert [each.id for each in sorted(idle, key=job_order_key)] == ["13.0", "12.0", "11.0", "9.0", "10.0"]


def test_only_knobs_that_would_change_a_match_are_reported_as_unmodelled():
    config = {
        "NEGOTIATOR_DEPTH_FIRST": "true",
        "NEGOTIATOR_INFORM_STARTD": "False",
        "NEGOTIATOR_DEBUG": "D_ALL",
        "NEGOTIATOR_OTHER.NEGOTIATOR_SLOT_CONSTRAINT": "false",
        "GROUP_QUOTA_A.B": "3",
        "GROUP_QUOTA_ROUND_ROBIN_RATE": "4",
    }
    assert unmodelled_knobs(config) == ["GROUP_QUOTA_ROUND_ROBIN_RATE", "NEGOTIATOR_DEPTH_FIRST"]


@pytest.mark.parametrize(
    ("submitter", "factor"),
    [("nice-user.ann@here", 1e10), ("ann@here", 1000), ("ann@away", 1e7), ("bio.ann@away", 20)],
)
def test_nice_and_remote_users_start_with_their_own_factors(submitter, factor):
    knobs = {"ACCOUNTANT_LOCAL_DOMAIN": "here", "GROUP_NAMES": "bio", "GROUP_PRIO_FACTOR_BIO": "20"}
    assert GroupTree(Knobs(knobs)).default_factor(submitter) == factor
