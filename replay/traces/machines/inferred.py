"""Infers the smallest pool that could have run a trace as recorded, and its negotiation interval."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from heapq import heappop, heappush
from itertools import pairwise

from matchlog.events.types import MachineAdvertised
from matchlog.replay.traces.assembly.sorted_jobs import TraceJob
from matchlog.words import count

#: If the hosts add up to this many times the pool's peak use, they came and went, as glideins do.
_MOST_IDLE_CAPACITY = 2
_WHOLE_POOL = "*"
_FEWEST_GAPS = 10

#: When, +1 to take or -1 to give back, a tie-breaker, the host, and the amounts.
_Change = tuple[int, int, int, str, dict[str, int]]


def infer_machines(jobs: Iterable[TraceJob]) -> tuple[list[MachineAdvertised], str]:
    """The machines, and a sentence that says how they were found."""
    used = defaultdict[str, Counter[str]](Counter)
    peaks = defaultdict[str, Counter[str]](Counter)
    for _, sign, _, host, amounts in _changes(jobs):
        for place in (host, _WHOLE_POOL):
            now, peak = used[place], peaks[place]
            for name, amount in amounts.items():
                now[name] += sign * amount
                if now[name] > peak[name]:
                    peak[name] = now[name]
    whole = _machine("pool", peaks.pop(_WHOLE_POOL))
    hosts = [_machine(host, peak) for host, peak in sorted(peaks.items())]
    if "" in peaks or sum(host.cpus for host in hosts) > _MOST_IDLE_CAPACITY * whole.cpus:
        hosts, how = [whole], f"one machine of {count(whole.cpus, 'core')}, the most that its jobs used at once"
    else:
        how = f"{count(len(hosts), 'host')}, each as large as the most that its jobs used at once"
    return hosts, f"The machines are inferred from the trace: {how}. --machines gives the real ones."


def _machine(name: str, peak: Counter[str]) -> MachineAdvertised:
    return MachineAdvertised(name, peak.pop("cpus"), dict(sorted(peak.items())))


def _changes(jobs: Iterable[TraceJob]) -> Iterator[_Change]:
    """Each start and end, in order of time. Jobs come by submission, so only those not yet ended are held."""
    pending: list[_Change] = []
    for order, job in enumerate(jobs):
        while pending and pending[0][0] < job.submit_ms:
            yield heappop(pending)
        request = job.request
        amounts = {name: amount for name, amount in request.resources.items() if name != "disk"}
        amounts["cpus"] = request.cpus
        host = "" if request.members else job.recorded_machine.rpartition("@")[2]
        start_ms = max(job.submit_ms + (job.recorded_wait_ms or 0), (job.recorded_end_ms or 0) - job.run_ms)
        heappush(pending, (start_ms, 1, order, host, amounts))
        heappush(pending, (start_ms + job.run_ms, -1, order, host, amounts))
    while pending:
        yield heappop(pending)


def infer_interval_ms(cycles: set[int]) -> int | None:
    """The usual gap between the seconds in which the negotiator turned a job down, if one gap stands out."""
    gaps = Counter(later - earlier for earlier, later in pairwise(sorted(cycles)))
    if gaps.total() < _FEWEST_GAPS:
        return None
    gap, times = gaps.most_common(1)[0]
    return gap * 1000 if times >= gaps.total() / 4 else None
