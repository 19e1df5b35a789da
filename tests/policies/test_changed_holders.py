"""A job that changes while it keeps its machine is seen as it now is, whatever an earlier cycle cached."""

import pytest

from matchlog.events import (
    ClaimGranted,
    ClaimRequested,
    CoresLent,
    CycleCompleted,
    JobExited,
    JobObserved,
    JobRemoved,
    JobReprioritised,
    Match,
    MemoryLog,
    PolicyChosen,
    PoolConfigured,
    Share,
)
from matchlog.policies import Plan, conservative, drf, easy, fairshare, fcfs, htcondor
from matchlog.replay.simulator.log_writer import SimulatedLogWriter
from support.pools import gang, history_of, job, machine, placements, running

OLD = job("old", owner="bob", priority=5, memory=1)
CLAIMING = [OLD, CycleCompleted(5, (Match("old", 1, (Share("m", 1, OLD.resources),)),)), ClaimRequested("old", 1)]
GANG = [gang("old", [1, 1], owner="bob"), JobObserved("old", (Share("m", 1), Share("other", 1)))]


@pytest.mark.parametrize("policy", [htcondor, fairshare])
@pytest.mark.parametrize("static", [True, False])
@pytest.mark.parametrize(
    ("before", "change", "priority"),
    [
        (running(OLD, "m"), JobReprioritised("old", 0), 3),
        (running(OLD, "m"), JobReprioritised("old", 9), 7),
        (running(OLD, "m"), JobRemoved("old"), 7),
        (CLAIMING, ClaimGranted("old", 1, "m"), 7),
        (GANG, JobExited("old", 1, "other", 1), 7),
        ([*running(OLD, "m"), CoresLent("old", 1, "m")], CoresLent("old", 1, "m", lent=False), 5),
    ],
    ids=["lowered", "raised", "stopping", "started", "gang-failed", "cores-taken-back"],
)
def test_preemption_does_not_depend_on_a_cycle_before_the_change(policy, static, before, change, priority):
    def matches(warms_up):
        writer = SimulatedLogWriter(MemoryLog())
        setup = [PolicyChosen("test"), PoolConfigured({"NEGOTIATOR_INTERVAL": "0"})]
        ranked = machine("m", 1, "Rank = TARGET.JobPrio - MY.Cpus", static, memory=1)
        for event in [*setup, ranked, machine("other", 1, "Start = false")]:
            writer.append(event, 0)
        assert all(writer.append(event, 0) for event in [*before, job("new", priority=priority, memory=1)])
        if warms_up:
            policy(writer.runner.history)
        assert writer.append(change, 0)
        return dict(policy(writer.runner.history).matches)

    assert matches(warms_up=True) == matches(warms_up=False)


@pytest.mark.parametrize("policy", [fcfs, easy, conservative, drf, fairshare, htcondor])
@pytest.mark.parametrize("spread", [True, False])
@pytest.mark.parametrize("ahead", [[], [job("wide", 4, estimate=10, spread=True)]])
def test_a_machine_with_too_many_jobs_takes_no_cores_from_the_others(policy, spread, ahead):
    history = history_of(
        [machine(name, 2) for name in "ab"],
        running(job("parent", 2, estimate=100), "a"),
        CoresLent("parent", 1, "a"),
        running(job("borrower", 2, estimate=100), "a"),
        CoresLent("parent", 1, "a", lent=False),
        [] if policy is fcfs else ahead,
        job("new", 2, estimate=10, spread=spread),
    )
    assert Plan(history).free_cpus == 2
    assert placements(policy(history)) == {"new": "b"}
