"""Describes a run in a few lines of text."""

from collections.abc import Iterator

from matchlog import events
from matchlog.events import Fact, Status
from matchlog.replay.audit.describe import describe_decisions
from matchlog.replay.testing.run import Run
from matchlog.replay.testing.scenario import Scenario
from matchlog.words import count, instant

_HEAD_LINES, _TAIL_LINES = 24, 4


def describe_size(scenario: Scenario) -> str:
    return f"{count(len(scenario.machines), 'machine')} and {count(len(scenario.jobs), 'job')}"


def timeline(run: Run, until: float | None) -> list[str]:
    """The run's events up to that time. The middle of a long run is left out."""
    facts = [fact for fact in run.facts if until is None or fact.time <= until]
    steps = [(instant(fact.time_ms), text) for fact in facts for text in _describe(run, fact)]
    if (extra := len(steps) - _HEAD_LINES - _TAIL_LINES) > 1:
        steps[_HEAD_LINES:-_TAIL_LINES] = [("...", f"{extra} more steps")]
    width = max((len(time) for time, _ in steps), default=0)
    return [f"{time:<{width}}  {text}" for time, text in steps]


def _describe(run: Run, fact: Fact) -> Iterator[str]:
    match event := fact.event:
        case events.PoolConfigured():
            yield from (f"{name} = {value}" for name, value in event.knobs.items())
        case events.MachineAdvertised():
            yield from (f"{host.name} joins: {host}" for host in run.scenario.machines if host.name == event.name)
        case events.MachineLeft():
            yield f"{event.machine} leaves"
        case events.MachineDrained():
            yield f"{event.machine} {'drains' if event.draining else 'takes jobs again'}"
        case events.JobSubmitted():
            job = next((job for job in run.scenario.jobs if job.id == event.id), None)
            yield f"job {event.id} arrives: {job or 'another like job ' + event.id.rpartition('+')[0]}"
        case events.CycleCompleted():
            yield f"policy: {'; '.join(describe_decisions(event)) or 'start nothing'}"
        case events.JobHeld() | events.JobReleased() | events.JobRemoved() | events.JobNeeded():
            yield f"job {event.job} is {type(event).__name__.removeprefix('Job').lower()}"
        case events.JobReprioritised():
            yield f"job {event.job} gets priority {event.priority}"
        case events.JobExited() | events.JobVacated():
            for ended in fact.jobs:
                if ended.status is Status.COMPLETED:
                    yield f"job {ended.id} {'fails' if ended.exit_code else 'ends'}"
                elif ended.status is Status.IDLE and ended.id == event.job:
                    yield f"job {ended.id} is back in the queue: {ended.reason}"
    for changed in fact.jobs:
        if changed.failed_ancestor:
            yield f"job {changed.id} is removed: {changed.reason}"
        elif changed.status is Status.IDLE and isinstance(event, events.JobExited) and changed.id != event.job:
            yield f"job {changed.id} is unblocked"
