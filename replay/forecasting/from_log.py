"""The moment at which a log stood at some time, with the past that it shows up to then."""

import time
from collections import deque
from contextlib import ExitStack

from matchlog.events.logs import Log
from matchlog.events.model import FOREVER
from matchlog.events.reader import StateReader
from matchlog.events.state import PoolState
from matchlog.events.types import CycleCompleted, LeaseEnded
from matchlog.replay.forecasting.moment import Moment
from matchlog.replay.simulator.resume import set_pool, writer_at
from matchlog.replay.traces import ReadOptions, Trace, TraceJob
from matchlog.replay.traces.assembly.startups import StartupTally
from matchlog.replay.traces.formats import matchlog_log
from matchlog.replay.traces.machines.timeline import Period
from matchlog.replay.traces.reader import ReadContext
from matchlog.runtime.condor.log_writer import is_bridged
from matchlog.words import instant

#: The past is this many events, so that a forecast's cost does not grow with the log.
_PAST_EVENTS = 100_000
#: A pool that has not shut down is taken to be running if it has given a sign of life within this time.
_LIVE_MS = 86_400_000


def moment_of_log(log: Log, at: float | None, stack: ExitStack) -> Moment:
    """Nothing that the log holds from after `at` is used."""
    writer = writer_at(log, FOREVER if at is None else round(at * 1000))
    state, trace = writer.state, stack.enter_context(Trace())
    now_ms = _present_ms(log, state) if at is None else round(at * 1000)
    if not state.leases and now_ms > (end_ms := log.head().time_ms):
        trace.assumptions.append(f"The log ends at {instant(end_ms)}. Nothing is taken to have happened since.")
    ended, is_shadow = _read_past(log, state.position, trace)
    trace.is_htcondor |= is_bridged(state)
    set_pool(trace, state, now_ms)
    closed = [name for name, machine in state.machines.items() if machine.draining and name not in state.backoffs]
    trace.periods = dict.fromkeys(closed, (Period(is_draining=True),))
    for actor, lease in list(state.leases.items()):  # Else the fold would let no what-if change a startd's machine.
        writer.append(LeaseEnded(actor, lease.position), state.now_ms)
    moment = Moment(now_ms, writer, trace, ended)
    moment.is_shadowed = is_shadow
    return moment


def _read_past(log: Log, position: int, trace: Trace) -> tuple[list[TraceJob], bool]:
    """The jobs that ended lately, and whether the last cycle was a shadow. The trace gets the timing."""
    reader = StateReader.at(log, max(position - _PAST_EVENTS, 0))
    last_cycles = deque[CycleCompleted](maxlen=1)
    reader.observers.append(lambda fact: last_cycles.append(fact.event) if type(fact.event) is CycleCompleted else None)
    context, startups, ended = ReadContext(ReadOptions(), [], []), StartupTally(), []
    for record in matchlog_log.records(reader.advance(position), context):
        if not record.drop_reason and record.submit_ms is not None and record.end_ms is not None:
            startups.see(record)
            wait_ms = record.end_ms - record.run_ms - record.submit_ms
            ended.append(TraceJob(record.submit_ms, max(record.run_ms, 1), record.request, wait_ms))
    startups.add_to(trace)
    trace.is_htcondor = trace.by_cluster = context.is_htcondor
    return ended, any(cycle.shadow for cycle in last_cycles)


def _present_ms(log: Log, state: PoolState) -> int:
    """The time now if the pool is running, and else that of its last event."""
    beats = log.heartbeats().values()
    # The store's clock dates the events, and may differ from this host's.
    now_ms = max((beat.time_ms + beat.age_ms for beat in beats), default=round(time.time() * 1000))
    last_ms = max([state.now_ms, *(beat.time_ms for beat in beats)])
    return max(now_ms, state.now_ms) if state.leases and now_ms - last_ms < _LIVE_MS else state.now_ms
