"""Makes a what-if's changes to a trace that has been read."""

from collections import defaultdict
from itertools import product

from matchlog.events.model import FOREVER
from matchlog.events.types import UserAdjusted
from matchlog.policies.accounting import Knobs, submitter_of
from matchlog.replay.traces import Trace
from matchlog.replay.what_if.changes import AddMachines, RemoveMachines, TimeRange, WhatIf
from matchlog.replay.what_if.knobs import reconfigure
from matchlog.replay.what_if.load import scale
from matchlog.replay.what_if.machines import with_added, with_removed
from matchlog.words import instant, listed, suggestion


def changed(trace: Trace, what_if: WhatIf, span: TimeRange | None = None) -> Trace:
    """The trace as it would be. It shares the original's jobs unless the load changes.

    `span` is the time that will be simulated, if that is not the time of the trace's jobs.
    """
    other = trace.copy()
    if what_if.config or what_if.knobs:
        reconfigure(other, what_if)
    if what_if.factors:
        factors = _factors(other, what_if)
        other.settings += factors
        # A dump of priorities from within the trace would put the old factors back.
        times_ms = {time_ms for time_ms, _ in trace.later_settings}
        other.later_settings = [*trace.later_settings, *product(sorted(times_ms), factors)]
    if what_if.add_machines or what_if.remove_machines:
        _check_periods(other, what_if, span)
        _change_machines(other, what_if)
    if what_if.load != 1:
        scale(other, what_if.load)
        if span is None and len(other) == other.background_jobs:  # A forecast still has the jobs in its pool.
            raise what_if.entries["load"].error(f"a load of {what_if.load:g} leaves none of the trace's jobs")
    return other


def _factors(trace: Trace, what_if: WhatIf) -> list[UserAdjusted]:
    """A submitter's name sets that one's factor. An owner's sets it for each submitter that the owner's jobs have."""
    domain = Knobs(trace.knobs).domain
    owned, named = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    for job in trace:
        submitter = submitter_of(job.request, domain)
        owned[job.request.owner].add(submitter)
        for name in (submitter, submitter.partition("@")[0]):
            named[name].add(submitter)
    known = named | owned
    factors: dict[str, float] = {}
    for user, (factor, entry) in what_if.factors.items():
        if user not in known:
            hint = suggestion(user, known)
            raise entry.error(f"the trace has no user {user!r}{hint}: it has {listed(sorted(owned))}")
        for name in sorted(known[user]):
            owners = sorted(owner for owner, submitters in owned.items() if name in submitters)
            sharing = f"{listed(owners)} share the submitter {name}, which has one priority factor"
            if factors.setdefault(name, factor) != factor:
                raise entry.error(sharing if len(owners) > 1 else f"the submitter {name} is given two factors")
            if user in owners and len(owners) > 1:
                trace.assumptions.append(f"{sharing}, so the one given for {user} is theirs too.")
    return [UserAdjusted(name, factor) for name, factor in factors.items()]


def _change_machines(trace: Trace, what_if: WhatIf) -> None:
    timeline = recorded = trace.timeline
    for removal in what_if.remove_machines:
        timeline = with_removed(timeline, removal, recorded)
    for addition in what_if.add_machines:
        timeline = with_added(timeline, addition, recorded)
    if not timeline.machines:
        raise what_if.entries["remove_machines"].error("this leaves the pool with no machines")
    trace.machines, trace.periods = list(timeline.machines), timeline.periods


def _check_periods(trace: Trace, what_if: WhatIf, span: TimeRange | None) -> None:
    """Refuse a date that misses the trace, which would otherwise read as a change that does no harm."""
    changes: list[AddMachines | RemoveMachines] = [*what_if.add_machines, *what_if.remove_machines]
    if not (dated := [each for each in changes if each.period.from_ms or each.period.until_ms < FOREVER]):
        return
    what, span = ("the forecast", span) if span else ("the trace", _span_of(trace))
    for each in dated:
        if each.period.until_ms <= span.from_ms or each.period.from_ms >= span.until_ms:
            times = f"from {instant(span.from_ms)} to {instant(span.until_ms)}"
            raise each.entry.error(f"this time is outside {what}, which runs {times}")


def _span_of(trace: Trace) -> TimeRange:
    first_ms = next(iter(trace)).submit_ms
    # With no recorded waits, the latest that the last job could end is after all the others, one by one.
    last_ms = first_ms
    for job in trace:
        start_ms = max(last_ms, job.submit_ms) if job.recorded_wait_ms is None else job.submit_ms + job.recorded_wait_ms
        last_ms = max(last_ms, job.recorded_end_ms or start_ms + job.run_ms)
    return TimeRange(first_ms, last_ms)
