"""Infers when each host was away: it ran nothing, though jobs of a kind that it runs were waiting."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from matchlog.events.model import FOREVER
from matchlog.events.types import MachineAdvertised
from matchlog.replay.traces.assembly.sorted_jobs import TraceJob
from matchlog.replay.traces.machines.activity import run_changes, waits
from matchlog.replay.traces.machines.timeline import Period, Periods
from matchlog.replay.traces.trace import Trace

#: Jobs of one kind are taken to suit the same hosts.
_Kind = tuple[str, str, int, int]
_Span = tuple[int, int]


@dataclass
class _Host:
    kinds: set[_Kind] = field(default_factory=set)
    running: int = 0
    idle_since_ms: int = 0
    has_evicted: bool = False
    #: From when until when it ran nothing, and whether an eviction began that.
    gaps: list[tuple[int, int, bool]] = field(default_factory=list)


def periods(trace: Trace, machines: Sequence[MachineAdvertised], interval_ms: int) -> Periods:
    """A host may stand idle beside a waiting job for two negotiations before that shows it to be away."""
    patience_ms, startup_ms = max(2 * interval_ms, 1000), trace.startup_ms or 0
    hosts, longest_ms, end_ms = _idle_hosts(trace, patience_ms)
    waiting = _waiting_by_kind(trace, startup_ms, patience_ms)
    found: Periods = {}
    for name, host in sorted(hosts.items()):
        absences = []
        for from_ms, until_ms, has_evicted in [*host.gaps, (host.idle_since_ms, FOREVER, host.has_evicted)]:
            if missed := [
                span for kind in host.kinds for span in _within(waiting[kind], from_ms, until_ms, patience_ms)
            ]:
                first_ms, last_ms = min(missed)[0], max(span[1] for span in missed)
                # It came back at some time in the interval before its next match.
                back_ms = FOREVER if until_ms == FOREVER else min(last_ms, until_ms - startup_ms) - interval_ms // 2
                absences.append((from_ms if has_evicted or not from_ms else first_ms, back_ms, has_evicted))
        if absences:
            found[name] = tuple(periods_between(absences, longest_ms))
    return _with_largest_kept(found, machines, end_ms)


def _kind(job: TraceJob) -> _Kind:
    return job.request.owner, job.request.group, job.request.cpus, job.request.resources.get("gpus", 0)


def _idle_hosts(trace: Trace, least_ms: int) -> tuple[dict[str, _Host], int, int]:
    """The hosts with their long gaps, the length of the longest run, and the end of the last."""
    hosts, longest_ms, time_ms = defaultdict[str, _Host](_Host), 0, 0
    for time_ms, sign, _, name, run, job in run_changes(trace):
        if name:
            host = hosts[name]
            if sign < 0:
                host.idle_since_ms, host.has_evicted = time_ms, run.is_evicted
            elif not host.running and time_ms - host.idle_since_ms > least_ms:
                host.gaps.append((host.idle_since_ms, time_ms, host.has_evicted))
            host.running += sign
            host.kinds.add(_kind(job))
            longest_ms = max(longest_ms, job.run_ms)
    return hosts, longest_ms, time_ms


def _waiting_by_kind(trace: Trace, startup_ms: int, least_ms: int) -> dict[_Kind, list[_Span]]:
    """The times in which some job of each kind was in a long wait, in order."""
    spans = defaultdict[_Kind, list[_Span]](list)
    for job in trace:
        spans[_kind(job)] += (span for span in waits(job, startup_ms) if span[1] - span[0] > least_ms)
    for kind, unmerged in spans.items():
        merged = spans[kind] = sorted(unmerged)[:1]
        for from_ms, until_ms in sorted(unmerged):
            if from_ms <= merged[-1][1]:
                merged[-1] = merged[-1][0], max(merged[-1][1], until_ms)
            else:
                merged.append((from_ms, until_ms))
    return spans


def _within(spans: list[_Span], from_ms: int, until_ms: int, least_ms: int) -> Iterator[_Span]:
    """The parts of the spans between those times, if they are longer than `least_ms`."""
    first = bisect_right(spans, from_ms, key=lambda span: span[1])
    for start_ms, end_ms in spans[first : bisect_left(spans, until_ms, key=lambda span: span[0])]:
        if min(end_ms, until_ms) - max(start_ms, from_ms) > least_ms:
            yield max(start_ms, from_ms), min(end_ms, until_ms)


def periods_between(absences: list[tuple[int, int, bool]], longest_ms: int) -> Iterator[Period]:
    """The periods between the absences. A host that left without evicting lets its jobs finish here too."""
    present_ms = 0
    for away_ms, back_ms, has_evicted in absences:
        if present_ms < away_ms:
            yield Period(present_ms, away_ms)
            if not has_evicted:
                yield Period(away_ms, min(away_ms + longest_ms + 1000, back_ms), is_draining=True, cpus=0)
        present_ms = back_ms
    if present_ms < FOREVER:
        yield Period(present_ms)


def _with_largest_kept(found: Periods, machines: Sequence[MachineAdvertised], end_ms: int) -> Periods:
    """After the recording, the host with the most of each resource is there, so that a late job has somewhere to go."""
    sizes = {machine.name: Counter(machine.resources | {"cpus": machine.cpus}) for machine in machines}
    stays = {name: name not in found or found[name][-1].until_ms == FOREVER for name in sizes}
    resources = {resource for size in sizes.values() for resource in size}
    for name in {max(sizes, key=lambda name: (sizes[name][resource], stays[name])) for resource in resources}:
        if not stays[name]:
            found[name] += (Period(max(end_ms, found[name][-1].until_ms)),)
    return found
