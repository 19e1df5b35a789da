"""Cuts a trace down to the jobs submitted between `--since` and `--until`, and the background that they met.

The background is the jobs around the window: those that had lately run, were running or were waiting at its start,
and those that arrived after its end while its own still waited. They take cores and usage, but are not measured.
Nor are the jobs of a warm-up.
"""

from collections.abc import Callable
from datetime import tzinfo

from msgspec.structs import replace

from matchlog.errors import MatchlogError
from matchlog.events.model import FOREVER
from matchlog.policies.accounting import Knobs
from matchlog.replay.traces.assembly.sorted_jobs import SortedJobs, TraceJob
from matchlog.replay.traces.options import ReadOptions
from matchlog.replay.traces.reader import ReadContext
from matchlog.replay.traces.trace import Trace, Window
from matchlog.units import Duration, Time, parse_milliseconds, parse_time
from matchlog.words import DATES_MS, count, instant

#: Older usage has decayed to a thousandth.
_HALF_LIVES = 10


def cut(trace: Trace, options: ReadOptions) -> None:
    if trace.window:
        raise MatchlogError("this workload has a window or a warm-up already: take the window from the whole of it")
    first_ms, zone = next(iter(trace)).submit_ms, ReadContext(options, [], []).zone
    since_ms = first_ms if options.since is None else _time_ms("--since", options.since, trace, first_ms, zone)
    until_ms = FOREVER if options.until is None else _time_ms("--until", options.until, trace, first_ms, zone)
    measured, last_ms, last_start_ms, is_recorded = 0, first_ms, 0, False
    for job in trace:
        last_ms = job.submit_ms
        is_recorded |= job.recorded_wait_ms is not None
        if since_ms <= job.submit_ms < until_ms:
            measured += 1
            last_start_ms = max(last_start_ms, job.submit_ms + (job.recorded_wait_ms or 0))
    if not measured:
        span = f"the trace's were submitted from {instant(first_ms)} to {instant(last_ms)}"
        raise MatchlogError(f"no job was submitted between --since and --until: {span}")
    oldest_ms = since_ms - round(_HALF_LIVES * 1000 * Knobs(trace.knobs).number("PRIORITY_HALFLIFE"))
    whole, trace.jobs = trace.jobs, SortedJobs()
    running = waiting = 0
    for job in whole:
        if job.submit_ms >= max(until_ms, last_start_ms):
            break
        if job.submit_ms >= since_ms:
            trace.jobs.add(job if job.submit_ms < until_ms else replace(job, is_background=True))
        elif (end_ms := job.end_ms) > oldest_ms:
            trace.jobs.add(earlier := _as_it_stood(job, since_ms) if is_recorded else replace(job, is_background=True))
            running += earlier.observed is not None and end_ms > since_ms
            waiting += earlier.observed is None
    trace.background_jobs = len(trace) - measured
    notes = [f"The figures cover the jobs submitted {_span(since_ms, until_ms)}."]
    if since_ms > first_ms and is_recorded:
        trace.since_ms = since_ms
        trace.hold_commands = [command for command in trace.hold_commands if command.end_ms > since_ms]
        notes.append(
            f"The policy takes over the pool as it then stood: {count(running, 'job')} running, {waiting:,} waiting, "
            "and each user's usage."
        )
    elif since_ms > first_ms:
        notes.append("The trace records no starts, so each policy warms the pool up on the earlier jobs.")
    _measure_from(trace, max(since_ms, first_ms), notes)


def warm_up(trace: Trace, duration: Duration) -> None:
    """Leave the jobs of that much time at the start out of the figures. Each policy still runs them."""
    if not (length_ms := parse_milliseconds("--warm-up", duration, may_be_zero=True)):
        return
    from_ms, jobs, warming = trace.measured_from_ms + length_ms, SortedJobs(), 0
    for job in trace:
        is_warming = job.submit_ms < from_ms and not job.is_background
        jobs.add(replace(job, is_background=True) if is_warming else job)
        warming += is_warming
    trace.jobs = jobs
    trace.background_jobs += warming
    if trace.background_jobs == len(trace):
        raise MatchlogError(f"a --warm-up of {duration} leaves no job to measure")
    _measure_from(
        trace, from_ms, [f"The jobs submitted before {instant(from_ms)} are a warm-up, and not in the figures."]
    )


def _measure_from(trace: Trace, from_ms: int, notes: list[str]) -> None:
    trace.window = Window(from_ms, [*(trace.window.notes if trace.window else ()), *notes])
    trace.assumptions += notes


def _time_ms(what: str, value: Time, trace: Trace, first_ms: int, zone: Callable[[], tzinfo]) -> int:
    """A date, or a time on the trace's own clock. In a trace of dates, that clock starts at the first submission."""
    time_ms = round(1000 * parse_time(what, value, zone))
    if time_ms in DATES_MS:
        return time_ms - trace.epoch_ms
    return time_ms + first_ms if first_ms in DATES_MS else time_ms


def _span(since_ms: int, until_ms: int) -> str:
    return f"from {instant(since_ms)}" + (f" until {instant(until_ms)}" if until_ms < FOREVER else " on")


def _as_it_stood(job: TraceJob, since_ms: int) -> TraceJob:
    """A job from before the window. It keeps only the runs that were not over by then, or else its last."""
    runs = job.recorded_runs() or replace(job, recorded_wait_ms=0).recorded_runs()
    done = sum(not run.is_evicted and run.end_ms <= since_ms for run in runs[:-1])
    # Its parents have ended, since it has been submitted.
    job = replace(job, is_background=True, node=job.node and replace(job.node, parents=()))
    run = next((run for run in runs if run.end_ms > since_ms), runs[-1])
    if run.start_ms >= since_ms:
        return replace(job, earlier_runs=job.earlier_runs[done:])
    earlier_runs = () if run is runs[-1] else job.earlier_runs[done:]
    job = replace(job, observed=run, earlier_runs=earlier_runs, actions=(), factory=None)
    return job if run.end_ms > since_ms else replace(job, run_ms=min(job.run_ms, run.end_ms - run.start_ms), node=None)
