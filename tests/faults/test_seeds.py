"""The invariants hold under seeded faults. `benchmarks/fault_seeds.py` runs many more, and prints any one's log."""

from collections import Counter

import pytest

from matchlog.replay.testing.faults.invariants import DISAGREEMENT
from support.faults import simulate
from support.faults.bugs import BUGS

#: What the everyday seeds must put the pool through, or they would pass for want of trouble.
REQUIRED_FAULTS = {
    *("crash", "shutdown", "twin", "freeze", "partition", "congestion", "store outage", "clock step"),
    *("delayed append", "repeated append", "lost acknowledgement", "lagging read", "start from a snapshot"),
    *("delayed heartbeat", "lost heartbeat", "repeated heartbeat", "LeaseLapsed", "archived event"),
    *("lapsed lease that killed jobs", "restarted job", "preemption", "gang member", "refused event"),
    *("crash loop", "reboot", "adopted run", "adopted ending", "grant in its cycle's commit"),
    *("JobHeld", "JobRemoved", "MachineDrained", "MachineLeft", "MachineBackedOff", "ClaimRefused"),
    *("JobPolicyFired", "UserLogWritten", "retried job", "no-op job"),
    *("start after parents", "failed parent", "delayed retry", "refused key or stale look-up"),
}


def passing(seeds):
    counts = Counter()
    for seed in seeds:
        outcome = simulate(seed)
        assert not outcome.violations, f"seed {seed}"
        counts.update(outcome.counts)
    return +counts


def test_the_invariants_hold_through_every_kind_of_fault():
    assert not REQUIRED_FAULTS - passing(range(40)).keys()


@pytest.mark.slow
@pytest.mark.parametrize("first", [100, 200])
def test_a_hundred_more_seeds(first):
    passing(range(first, first + 100))


def test_a_seed_gives_the_same_log_each_time():
    assert simulate(7).log.head() == simulate(7).log.head() != simulate(8).log.head()


@pytest.mark.parametrize("bug", BUGS.values(), ids=list(BUGS))
def test_a_planted_bug_is_caught(bug):
    with bug.planted():
        outcomes = (simulate(seed, verify=bug.breaks == DISAGREEMENT) for seed in range(bug.seed, bug.seed + 600))
        assert any(bug.breaks in outcome.violations for outcome in outcomes)
