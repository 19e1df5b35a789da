"""When each machine was in the pool, from the machine events of a matchlog log."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from matchlog.events.ads.slots import parent_name
from matchlog.events.model import FOREVER
from matchlog.events.types import MachineAdvertised, MachineDrained
from matchlog.replay.traces.assembly.sorted_jobs import TraceJob
from matchlog.replay.traces.machines.timeline import MachineEvent, MachineTimeline, Period, Periods

#: A schedd can report an eviction about this long before the collector shows the drain that caused it.
_LAG_MS = 60_000


def logged_periods(events: Sequence[tuple[int, MachineEvent]], machines: Iterable[MachineAdvertised]) -> Periods:
    """The periods of those machines. Where the events are of several logs, the later one counts."""
    of_machine = defaultdict[str, list[tuple[int, MachineEvent]]](list)
    for time_ms, event in sorted(events, key=lambda timed: timed[0]):
        of_machine[event.name if isinstance(event, MachineAdvertised) else event.machine].append((time_ms, event))
    periods = {machine.name: tuple(_periods(of_machine[machine.name], machine)) for machine in machines}
    return {name: each for name, each in periods.items() if each and each != (Period(),)}


def with_events(timeline: MachineTimeline, events: Sequence[tuple[int, MachineEvent]]) -> MachineTimeline:
    """The timeline of a pool in which those events happened too."""
    first, later = timeline.events(0)
    own = [
        (time_ms, event)
        for time_ms, event in (*((0, event) for event in first), *later)
        if isinstance(event, MachineEvent)
    ]
    added = {event.name: event for _, event in events if isinstance(event, MachineAdvertised)}
    machines = list((added | {machine.name: machine for machine in timeline.machines}).values())
    return MachineTimeline(machines, logged_periods([*own, *events], machines))


def with_retirements(periods: Periods, jobs: Iterable[TraceJob]) -> Periods:
    """A log calls any slot drained that takes no jobs. Only a drain that evicted a job was a `condor_drain`."""
    evictions_ms = defaultdict[str, list[int]](list)
    for job in jobs:
        for run in job.recorded_runs():
            if run.is_evicted:
                evictions_ms[parent_name(run.machine)].append(run.end_ms)

    def marked(period: Period, times_ms: list[int]) -> Period:
        has_evicted = period.is_draining and any(period.from_ms - _LAG_MS <= at <= period.until_ms for at in times_ms)
        return replace(period, retires_jobs=has_evicted)

    return {name: tuple(marked(period, evictions_ms[name]) for period in own) for name, own in periods.items()}


def _periods(events: list[tuple[int, MachineEvent]], usual: MachineAdvertised) -> Iterator[Period]:
    offer, is_draining = None, False
    for (time_ms, event), (until_ms, _) in zip(events, [*events[1:], (FOREVER, None)], strict=False):
        if isinstance(event, MachineAdvertised):
            offer = event
        elif isinstance(event, MachineDrained):
            is_draining = event.draining
        else:
            offer, is_draining = None, False
        if offer is not None and time_ms < until_ms:
            yield Period(time_ms, until_ms, is_draining).offering(offer, usual)
