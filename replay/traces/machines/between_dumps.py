"""Adds the machines that came and went between two status dumps, which only their jobs show."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from matchlog.events.model import FOREVER, host_of
from matchlog.events.types import MachineAdvertised
from matchlog.replay.traces.machines.activity import RunChange, peaks, run_changes
from matchlog.replay.traces.machines.hosts import periods_between
from matchlog.replay.traces.machines.timeline import on_host
from matchlog.replay.traces.trace import Trace
from matchlog.words import count

#: A startd rounds these requests up, so the jobs' own figures would not hold the same jobs again.
_ROUNDED = ("memory", "disk")


def add_missed_machines(trace: Trace, dumps_ms: Sequence[int]) -> None:
    """A machine that ran a job while a dump was taken, and is not in it, was left out on purpose and stays out."""
    known = {_startd(machine.name) for machine in trace.machines}
    changes = defaultdict[str, list[RunChange]](list)
    jobs = (job for job in trace if any(_is_unknown(run.machine, known) for run in job.recorded_runs()))
    for change in run_changes(jobs):
        if _is_unknown(change.run.machine, known) and not change.job.request.members:
            changes[change.run.machine.partition("@")[2]].append(change)
    models = _models(trace)
    added = []
    for startd, own in sorted(changes.items()):
        first, last = own[0], own[-1]
        index = bisect_right(dumps_ms, first.time_ms)
        if not 0 < index < len(dumps_ms) or last.time_ms > dumps_ms[index]:
            continue
        machine = _machine(startd, own, models.get(_domain(startd), models[None]))
        joined_ms = max(first.time_ms - (trace.startup_ms or 0) - (trace.interval_ms or 0) // 2, dumps_ms[index - 1])
        absences = [(0, joined_ms, True), (last.time_ms, FOREVER, last.run.is_evicted)]
        trace.periods[machine.name] = tuple(periods_between(absences, dumps_ms[index] - joined_ms))
        added.append(machine)
    if added:
        trace.machines = [*trace.machines, *added]
        trace.assumptions.append(
            f"Jobs show {count(len(added), 'more machine')} that came and went between two dumps. Each is as large as "
            "the most that its jobs used at once, and has the ad of a similar machine."
        )


def _is_unknown(slot: str, known: set[str]) -> bool:
    return "@" in slot and _startd(slot) not in known


def _startd(slot: str) -> str:
    """Without its domain, which a job's record and a dump may spell differently."""
    return slot.partition("@")[2].partition(".")[0].lower() or slot.partition(".")[0].lower()


def _domain(name: str) -> str:
    return host_of(name).partition(".")[2].lower()


def _models(trace: Trace) -> dict[str | None, MachineAdvertised]:
    """The machine whose ad to copy, for each domain and under None for any other. One that comes and goes is best."""
    ordered = sorted(trace.machines, key=lambda machine: (not machine.static, machine.name in trace.periods))
    return {None: ordered[-1]} | {_domain(machine.name): machine for machine in ordered}


def _machine(startd: str, changes: Iterable[RunChange], model: MachineAdvertised) -> MachineAdvertised:
    (peak,) = peaks(changes, lambda _: [startd]).values()
    peak |= Counter({name: model.resources.get(name, 0) for name in _ROUNDED})
    copy = on_host(model, host_of(startd), f"slot1@{startd}")
    return replace(copy, cpus=peak.pop("cpus"), resources=dict(peak), static=False)
