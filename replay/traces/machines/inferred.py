"""Infers the pool that ran a trace from where and when its jobs ran, and its negotiation interval."""

from collections import Counter
from itertools import pairwise

from matchlog.events.types import MachineAdvertised
from matchlog.replay.traces.machines import activity, hosts, share
from matchlog.replay.traces.machines.activity import RunChange, run_changes
from matchlog.replay.traces.machines.timeline import MachineTimeline
from matchlog.replay.traces.trace import Trace
from matchlog.words import count

#: If the hosts add up to this many times the pool's peak use, their sizes or their times are not known.
_MOST_IDLE_CAPACITY = 2
#: A trace is one user's if this part of its jobs are, since a query can catch a few strays.
_ONE_USER = 0.95
_WHOLE_POOL = "*"
_FEWEST_GAPS = 10
_DEFAULT_INTERVAL_MS = 60_000

_SHARE = (
    "These jobs waited while they held fewer cores than at other times, so they had only a share of their pool. "
    "The replay gives them the cores that they really held at each time, at most {cores}, as one machine. "
    "That can answer what another order, load or more machines would do within the share. It cannot answer what "
    "priorities, quotas or the negotiator's timing would do to the share itself, and a small error proves little."
)


def infer_pool(trace: Trace, is_configured: bool) -> None:
    """Give the trace the smallest machines that could have run it as recorded, each for the time that it was there."""
    peaks = activity.peaks(run_changes(trace), _places)
    whole = MachineTimeline([_machine("pool", peaks.pop(_WHOLE_POOL))])
    interval_ms = _DEFAULT_INTERVAL_MS if trace.interval_ms is None else trace.interval_ms
    timeline, how = whole, f"one machine of {count(whole.peak_cpus(), 'core')}, the most that its jobs used at once"
    if "" not in peaks:
        machines = [_machine(host, peak) for host, peak in sorted(peaks.items())]
        of_hosts = MachineTimeline(machines, hosts.periods(trace, machines, interval_ms))
        if of_hosts.peak_cpus() <= _MOST_IDLE_CAPACITY * whole.peak_cpus():
            timeline, how = of_hosts, _describe(of_hosts)
    # Where several users wait beside idle cores, a configuration or the hosts' sizes are the likelier cause.
    is_one_user = max(Counter(job.request.owner for job in trace).values()) >= _ONE_USER * len(trace)
    may_be_share = is_one_user or (timeline is whole and not is_configured)
    patience_ms = 0 if is_one_user and not is_configured else 2 * interval_ms
    is_share = may_be_share and share.unexplained_part(trace, whole.peak_cpus(), patience_ms) > 0.5
    if is_share:
        # The times at which the share grew already include the wait for the negotiator.
        trace.interval_ms = interval_ms if is_configured else 0
        pool = whole.machines[0]
        timeline = MachineTimeline([pool], {pool.name: share.periods(trace, trace.interval_ms // 2)})
        trace.assumptions.append(_SHARE.format(cores=f"{pool.cpus:,}"))
    else:
        trace.assumptions.append(f"The machines are inferred from the trace: {how}. --machines gives the real ones.")
    trace.machines, trace.periods, trace.is_share = list(timeline.machines), timeline.periods, is_share
    trace.has_inferred_machines = True


def _describe(timeline: MachineTimeline) -> str:
    how = f"{count(len(timeline.machines), 'host')}, each as large as the most that its jobs used at once"
    away = f", and {len(timeline.periods):,} of them away when they ran nothing though jobs waited"
    return how + away if timeline.periods else how


def _places(change: RunChange) -> tuple[str, ...]:
    return (_WHOLE_POOL,) if change.host is None else (change.host, _WHOLE_POOL)


def _machine(name: str, peak: Counter[str]) -> MachineAdvertised:
    return MachineAdvertised(name, peak.pop("cpus"), dict(sorted(peak.items())))


def infer_interval_ms(cycles: set[int]) -> int | None:
    """The usual gap between the seconds in which the negotiator turned a job down, if one gap stands out."""
    gaps = Counter(later - earlier for earlier, later in pairwise(sorted(cycles)))
    if gaps.total() < _FEWEST_GAPS:
        return None
    gap, times = gaps.most_common(1)[0]
    return gap * 1000 if times >= gaps.total() / 4 else None
