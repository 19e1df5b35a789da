"""Given the same scenarios and no faults, the simulator and the live actors log equal job, claim and cycle events."""

from collections import Counter
from functools import cache
from itertools import groupby
from random import Random
from typing import get_args

import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings
from msgspec.structs import asdict, replace

from matchlog import Plan
from matchlog.events import CycleCompleted, JobExited, JobSubmitted, MachineLeft, Status
from matchlog.events.types import tag_of
from matchlog.replay.simulator.daemons import Daemons
from matchlog.replay.simulator.execution import Execution
from matchlog.replay.testing.player import Player
from matchlog.replay.testing.scenario import Arrival, Incident, JobAction
from matchlog.replay.testing.strategies import scenarios
from matchlog.runtime.actors.attempt import Attempt
from matchlog.runtime.loader.policy import load_policy
from support.faults.lockstep import LockstepPool

SCENARIOS = 30


class LimitedArrival(Arrival, frozen=True):
    """A job whose estimate is also its time limit."""

    def request(self):
        request = super().request()
        return replace(request, time_limit_ms=request.estimate_ms)


def by_priority(history):
    """Higher priorities evict lower ones."""
    plan = Plan(history)
    for job in sorted(history.idle, key=lambda job: -job.priority):
        for machine in () if plan.place(job) else history.machines:
            running = (other for other in history.running if other.status is Status.RUNNING)
            lower = [other for other in running if machine.name in other.machines and other.priority < job.priority]
            if lower and plan.place(job, machine, evict=lower):
                break
    return plan


POLICIES = [by_priority, "fcfs", "sjf", "easy", "conservative", "fairshare", "drf", "speculative", "htcondor"]


@cache
def drawn(count):
    """Scenarios as `check` draws them, with more incidents. Every other one has time limits."""
    found = []

    @seed(0)
    @settings(max_examples=count, database=None, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    @given(scenarios(gangs=True, priorities=True, overruns=True, holds=True, failures=True))
    def draw(scenario):
        jobs = [LimitedArrival(**asdict(job)) for job in scenario.jobs] if len(found) % 2 else scenario.jobs
        incidents = [*scenario.incidents, *more_incidents(scenario, Random(len(found)))]
        # Without the knob, `htcondor` waits for its interval in a replay but not in a live pool.
        config = scenario.config | {"NEGOTIATOR_INTERVAL": "60"}
        found.append(replace(scenario, jobs=jobs, incidents=incidents, config=config))

    draw()
    return found


def more_incidents(scenario, random):
    """Each comes when a job would be half done if it started on arrival."""
    for actions in ("hold", "release"), ("remove",), ("vacate",), ("fail",), ("leave", "return"), ("drain", "resume"):
        job, host = random.choice(scenario.jobs), random.choice(scenario.machines)
        for delay, action in enumerate(actions):
            target = job.id if action in get_args(JobAction) else host.name
            yield Incident(job.at + (delay + 0.5) * job.runs, action, target)


def comparable(facts):
    """For each cycle: its time and decisions, and then each job's events up to the next cycle, in order.

    Startds answer at once, so events about different jobs have no fixed order, nor have one job's machines.
    """
    periods = [(None, {})]
    for fact in facts:
        event = fact.event
        if type(event) is CycleCompleted:
            periods.append(((fact.time_ms, replace(event, read=0)), {}))  # Lease events shift every position.
        elif tag_of(type(event)).startswith(("job.", "claim.")):
            job_id = event.id if type(event) is JobSubmitted else event.job
            periods[-1][1].setdefault(job_id, []).append((fact.time_ms, event))
    return [(cycle, {job_id: by_machine(events) for job_id, events in jobs.items()}) for cycle, jobs in periods]


def by_machine(events):
    alike = groupby(events, lambda each: (each[0], type(each[1])))
    return [each for _, group in alike for each in sorted(group, key=lambda each: getattr(each[1], "machine", ""))]


def both(policy, scenario, one_commit=False):
    simulated = Player(load_policy(policy), scenario).play()
    end_ms = simulated.facts[-1].time_ms
    live = LockstepPool(load_policy(policy), scenario, one_commit).play(2 * end_ms if simulated.finished else end_ms)
    # A live negotiator runs the cycles that a policy asks for even after the last job has started.
    live = [fact for fact in live if fact.time_ms <= end_ms or fact.jobs]
    return comparable(simulated.facts), comparable(live)


@pytest.mark.parametrize(
    ("policy", "count"),
    [
        *((policy, SCENARIOS) for policy in (by_priority, "easy", "htcondor")),
        *(pytest.param(policy, 2 * SCENARIOS, marks=pytest.mark.slow) for policy in POLICIES),
    ],
)
def test_the_simulator_logs_what_the_live_actors_do(policy, count):
    for number, scenario in enumerate(drawn(count)):
        simulated, live = both(policy, scenario, one_commit=number % 3 == 0)
        assert simulated == live, scenario


def test_the_scenarios_reach_every_kind_of_ending():
    seen = Counter()
    for scenario in drawn(SCENARIOS):
        for fact in Player(load_policy(by_priority), scenario).play().facts:
            event = fact.event
            seen[tag_of(type(event))] += 1
            seen["preemption"] += type(event) is CycleCompleted and any(match.victims for match in event.matches)
            seen["gang"] += any(len(job.shares) > 1 and job.members != () for job in fact.jobs)
            seen["time limit"] += type(event) is JobExited and event.signal != 0
            seen["failure"] += type(event) is JobExited and event.exit_code != 0
            seen["machine left under a job"] += type(event) is MachineLeft and bool(fact.jobs)
    assert {"job.held", "job.released", "job.removed", "job.vacated", "machine.drained"} <= seen.keys()
    assert all(seen.values()), seen


BUGS = {
    "simulated runs last a millisecond too long": (
        Execution,
        "run_ms",
        lambda _, state, job, record: record.arrival.run_ms + 1,
    ),
    "the simulator never ends a run": (Daemons, "end_run", lambda _, job: None),
    "a live startd ignores time limits": (Attempt, "deadline_ms", 10**15),
}


@pytest.mark.parametrize("bug", BUGS.values(), ids=list(BUGS))
def test_a_bug_on_one_side_is_found(bug, monkeypatch):
    monkeypatch.setattr(*bug)
    assert any(simulated != live for simulated, live in (both(by_priority, each) for each in drawn(SCENARIOS)))
