"""A replay that its caller steps through, a cycle at a time, and can fork."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from copy import copy
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Self

from msgspec import Struct
from msgspec.structs import replace

from matchlog.errors import MatchlogError
from matchlog.events import types
from matchlog.events.fold import Fact
from matchlog.events.logs import Log, LogSource, SqliteLog, using
from matchlog.events.model import FOREVER
from matchlog.events.reader import SNAPSHOT_EVENTS, StateReader
from matchlog.events.state import PoolState
from matchlog.events.types import PolicyChosen, PoolConfigured
from matchlog.policies import History, Plan
from matchlog.replay.experiments.workload import TraceSource, Workload
from matchlog.replay.open_files import OpenFiles
from matchlog.replay.results.compare import Repeats, compare
from matchlog.replay.results.custom import Metric, MetricSources, load_metrics
from matchlog.replay.results.measure import Meter, parse_breakdowns
from matchlog.replay.results.outcomes import Outcomes, as_recorded
from matchlog.replay.results.spill import Scratch
from matchlog.replay.results.tables import Run
from matchlog.replay.simulator.conditions import Conditions, SpeedSource, parse_conditions
from matchlog.replay.simulator.driver import MANY_OUTCOMES, VirtualPool
from matchlog.replay.simulator.log_writer import SimulatedLogWriter
from matchlog.replay.simulator.resume import (
    Future,
    arrivals_in,
    as_arrival,
    is_recorded,
    last_cycle_ms,
    run_ms_in,
    set_pool,
    writer_at,
)
from matchlog.replay.simulator.runner import (
    Recording,
    Replayed,
    arriving,
    build_pool,
    finish,
    in_blocks,
    knobs_under,
    require_machines,
    summarize,
)
from matchlog.replay.traces import ReadOptions, Trace, read_trace_or_empty
from matchlog.replay.traces.machines.timeline import MachineEvent
from matchlog.runtime.loader.policy import NamedPolicy, PolicyNeeded, PolicySource, load_policy, reload_policy
from matchlog.textfile import FilePath
from matchlog.units import Duration, Time, parse_time

if TYPE_CHECKING:
    from matchlog.replay.simulator.logged_future import LoggedFuture
    from matchlog.replay.what_if.changes import KnobSource, WhatIfSource

#: The events that a caller may add to a simulation.
Scheduled = (
    types.PoolConfigured | types.UserAdjusted
    | types.MachineAdvertised | types.MachineDrained | types.MachineLeft
    | types.JobHeld | types.JobReleased | types.JobRemoved | types.JobReprioritised | types.JobNeeded
)  # fmt: skip
#: What the log names when the caller makes every plan, and has not said with what.
_STEPPED = NamedPolicy(Plan, "stepped", {}, "", built_in=False)


class _Inputs(Struct, frozen=True):
    """What a simulation's forks share. None of it changes."""

    trace: Trace
    conditions: Conditions
    scratch: Scratch
    files: OpenFiles | None = None
    by: Sequence[str] = ()
    metrics: Mapping[str, Metric] = {}
    #: Whether the jobs are all the trace's own from the start, so that the run can be set beside its recording.
    is_comparable: bool = False
    #: Gives the log's jobs, for a simulation that began in the middle of one.
    logged: "Callable[[], LoggedFuture] | None" = None
    #: That log's policy, if the caller named none.
    logged_policy: NamedPolicy | None = None


class Simulation:
    """A pool in virtual time, which stops at each cycle for a plan. It takes `replay`'s inputs, for one run.

    `policy` is the one that the log names, and that `run` and `result` use for the cycles that you leave to them.
    `reading` is `replay`'s options for reading a trace, such as `machines`, `config`, `columns` and `since`.
    """

    def __init__(
        self,
        trace: TraceSource,
        policy: PolicySource | None = None,
        *,
        interval: Duration | None = None,
        startup: Duration | None = None,
        estimates: str = "declared",
        checkpoint: bool = False,
        restart_cost: Duration = 0,
        speed: SpeedSource | None = None,
        seed: int = 0,
        what_if: "WhatIfSource | None" = None,
        set: "KnobSource" = (),
        by: str | Sequence[str] = (),
        metrics: MetricSources = (),
        log: FilePath | None = None,
        **reading: Any,
    ) -> None:
        conditions = parse_conditions(seed, interval, startup, estimates, checkpoint, restart_cost, speed)
        files, named, path = OpenFiles(), _named(policy), _new_path(log)
        breakdowns, custom, keep = parse_breakdowns(by), load_metrics(metrics), files.stack.enter_context
        given = Workload(trace, **reading)
        require_machines(workload := given.trace, given.origin)
        is_changed = what_if is not None or bool(set)
        if is_changed:
            from matchlog.replay.what_if.apply import changed  # They load ClassAds, which SWF never needs.
            from matchlog.replay.what_if.changes import read_what_ifs

            change, *others = read_what_ifs(what_if, set, reading.get("timezone"))
            if others:
                raise MatchlogError(f"a Simulation takes one what-if, and was given {len(others) + 1}")
            workload, named = changed(workload, change), _named(change.policy or policy)
        writer = SimulatedLogWriter(keep(SqliteLog.temporary()), SNAPSHOT_EVENTS if path else None)
        inputs = _Inputs(workload, conditions, keep(closing(Scratch())), files, breakdowns, custom, not is_changed)
        self._begin(build_pool(writer, workload, arriving(workload, conditions), named, conditions), inputs, path)

    @classmethod
    def from_log(
        cls,
        log: LogSource,
        policy: PolicySource | None = None,
        *,
        at: Time | None = None,
        future: Future | None = None,
        interval: Duration | None = None,
        startup: Duration | None = None,
        checkpoint: bool | None = None,
        restart_cost: Duration | None = None,
        speed: SpeedSource | None = None,
        seed: int | None = None,
        by: str | Sequence[str] = (),
        metrics: MetricSources = (),
    ) -> Self:
        """The log's pool as it stood at `at`, or at its end. The log itself is never changed.

        Run times, later jobs, commands and changes of machines are the log's own, unless `future` replaces them. Then
        no event after `at` is used. The seed, the restarts and a built-in policy are by default the log's.
        """
        files = OpenFiles()
        keep = files.stack.enter_context
        opened = keep(using(log))
        now_ms = opened.head().time_ms if at is None else round(parse_time("at", at) * 1000)
        writer = writer_at(opened, now_ms)
        state = writer.state
        chosen = state.policy or PolicyChosen("htcondor", built_in=True)  # Only a recording of HTCondor names none.
        seed = chosen.seed if seed is None else seed
        checkpoint = chosen.checkpoint if checkpoint is None else checkpoint
        restart_cost = chosen.restart_cost_ms / 1000 if restart_cost is None else restart_cost
        conditions = parse_conditions(seed, interval, startup, "declared", checkpoint, restart_cost, speed)
        named = _logged_policy(chosen) if policy is None else load_policy(policy)
        logged = cache(partial(_logged_future, log, writer.reader.copy(opened), now_ms, files.stack))
        if future is None:
            trace, in_pool, arrivals = logged().trace, logged().in_pool(), logged().to_come()
        else:
            trace, arrivals = keep(_blank_trace(state)), arrivals_in(future, now_ms)
            in_pool = {job.id: as_arrival(job, run_ms_in(future, now_ms, job)) for job in state.jobs.values()}
        set_pool(trace, state, now_ms)
        pool = build_pool(writer, trace, arrivals, named, conditions)
        pool.resume(now_ms, in_pool, last_cycle_ms(opened, state))
        for time_ms, event in logged().commands if future is None else ():
            if isinstance(event, PoolConfigured):
                pool.schedule(time_ms, PoolConfigured(knobs_under(conditions, event.knobs, trace, named)))
            else:
                pool.schedule(time_ms, event)
        scratch = keep(closing(Scratch()))
        inputs = _Inputs(trace, conditions, scratch, files, parse_breakdowns(by), load_metrics(metrics), logged=logged)
        if policy is None and named is not _STEPPED:
            inputs = replace(inputs, logged_policy=named)
        return cls.__new__(cls)._begin(pool, inputs, None)  # noqa: SLF001

    def _begin(self, pool: VirtualPool, inputs: _Inputs, path: Path | None) -> Self:
        self._pool, self._inputs, self._path = pool, inputs, path
        self._outcomes = Outcomes(inputs.scratch)
        #: The changes of machines that the caller has scheduled, which utilization must count.
        self._machine_events: tuple[tuple[int, MachineEvent], ...] = ()
        self._result: Run | None = None
        #: The pool as it began, until the first plan shows which timing an unnamed policy needs.
        self._start: VirtualPool | None = None
        return self

    @property
    def now(self) -> float:
        """Log time, in seconds."""
        return self._pool.now_ms / 1000

    def next_cycle(self) -> History | None:
        """Run until a cycle is due, and return what its policy sees. Return None once nothing more can happen.

        The pool stays at that cycle until you `apply` a plan.
        """
        pool = self._pool
        if len(pool.outcomes) >= MANY_OUTCOMES:
            self._take_outcomes()
        if pool.policy is _STEPPED and pool.steering and pool.steering.keeps_timer is None:
            self._start = pool.copy()
        return pool.writer.runner.history_keeping(self._inputs) if pool.advance() else None

    def apply(self, plan: Plan) -> None:
        """Complete the cycle with a plan that was made from its `History`."""
        pool = self._pool
        # Nobody has said that the log's policy makes these plans, so it is named only while it would have.
        pool.apply(plan, _STEPPED if pool.policy is self._inputs.logged_policy else None)
        if self._start is not None:
            self._settle_timing(self._start)

    def _settle_timing(self, start: VirtualPool) -> None:
        """The first cycle waited for a poll of `steer`. A policy that keeps HTCondor's timer must begin without one."""
        self._start, tried = None, self._pool
        if tried.steering and tried.steering.keeps_timer:
            pool = self._pool = start.copy()
            assert pool.steering is not None
            pool.steering.keeps_timer, pool.writer.watchers = True, tried.writer.watchers

    def run(self, until: Time | None = None) -> None:
        """Leave the cycles to the simulation's policy: all of them, or those before the log time `until`."""
        pool, until_ms = self._pool, FOREVER if until is None else round(parse_time("until", until) * 1000)
        if pool.policy is _STEPPED and self._inputs.logged_policy and pool.advance():
            pool.choose(self._inputs.logged_policy)
        elif pool.policy is _STEPPED and pool.advance():
            raise MatchlogError(
                "cycles are left, and no policy to run them: step until next_cycle() returns None, "
                "or name a policy in Simulation() or fork()"
            )
        pool.negotiate_until(until_ms, self._take_outcomes)

    def schedule(self, event: Scheduled, at: Time | None = None) -> None:
        """Append an event, such as `UserAdjusted` or `JobRemoved`, at that log time or as soon as the pool moves on."""
        self._require_unfinished()
        if not isinstance(event, Scheduled):
            raise MatchlogError(f"cannot schedule {event!r:.60}: give a change to a job, a machine, a user or a knob")
        time_ms = max(0 if at is None else round(parse_time("at", at) * 1000), self._pool.now_ms)
        self._pool.schedule(time_ms, event)
        self._start = None
        self._inputs = replace(self._inputs, is_comparable=False)
        if isinstance(event, MachineEvent):
            self._machine_events += ((time_ms, event),)

    def watch(self, watcher: Callable[[Fact], None]) -> None:
        """Call a function with each later fact. A fork has none of its parent's watchers."""
        self._pool.writer.watchers.append(watcher)

    def fork(
        self, policy: PolicySource | None = None, *, future: Future | None = None, log: FilePath | None = None
    ) -> Self:
        """An independent simulation from this point on, with another policy or future if you give one.

        Its cost follows the jobs in the pool, not the length of the log.
        """
        if policy is not None or future is not None or log is not None:
            self._require_unfinished()
        other = copy(self)
        pool = other._pool = self._pool.copy()  # noqa: SLF001
        other._path, other._outcomes = _new_path(log), self._outcomes.copy()  # noqa: SLF001
        if policy is not None or future is not None:
            other._start = None  # noqa: SLF001
        if policy is not None:
            pool.choose(load_policy(policy))
        if future is not None:
            pool.replace_future(partial(run_ms_in, future, pool.now_ms), arrivals_in(future, pool.now_ms))
            other._inputs = replace(self._inputs, is_comparable=False)  # noqa: SLF001
        return other

    def outcomes(self) -> Outcomes:
        """What became of each job that has left the pool so far."""
        self._take_outcomes()
        return self._outcomes.copy(owner=self._inputs)

    def result(self) -> Run:
        """Run any cycles that are left, write the `log`, and give the figures that `replay` would."""
        if self._result is None:
            self._result = self._measure(self._finish())
        if self._path:
            _save(self._pool.writer.reader.log, self._path)
            self._path = None
        return self._result

    def _finish(self) -> Replayed:
        self.run()
        timeline = self._inputs.trace.timeline
        if self._machine_events:
            from matchlog.replay.traces.machines.from_log import with_events  # It loads ClassAds.

            timeline = with_events(timeline, self._machine_events)
        return finish(self._pool, timeline, self._outcomes, self._path)

    def _take_outcomes(self) -> None:
        self._outcomes.extend(self._pool.outcomes)
        self._pool.outcomes.clear()

    def _require_unfinished(self) -> None:
        if self._result is not None:
            raise MatchlogError("this simulation has given its result, so nothing more can happen in it")

    def _measure(self, run: Replayed) -> Run:
        inputs = self._inputs
        trace, meter = inputs.trace, Meter(inputs.scratch, inputs.by, inputs.metrics)
        recording = Recording(Meter(inputs.scratch, inputs.by, inputs.metrics))
        for first, jobs in in_blocks(trace if inputs.is_comparable else ()):
            recording.extend(jobs, first)
        for first, jobs in in_blocks(inputs.logged().left() if inputs.logged else ()):
            self._outcomes.extend(as_recorded(jobs, first))
        for block in self._outcomes.all_blocks():
            meter.extend(block)
        recorded = recording.measured(trace.timeline)
        runs = [Repeats(None, run, [meter.measured(run.machines, run.unmatchable)])]
        summary = summarize(trace, [self._pool.policy], inputs.conditions, recording.unestimated)
        (result,) = compare(summary, recorded, runs, is_circular=trace.has_inferred_machines).runs
        result.keep(self._outcomes, run.machines)
        return result


def _named(policy: PolicySource | None) -> NamedPolicy:
    return _STEPPED if policy is None else load_policy(policy)


def _logged_policy(chosen: PolicyChosen) -> NamedPolicy:
    try:
        return reload_policy(chosen)
    except PolicyNeeded:
        return _STEPPED


def _new_path(log: FilePath | None) -> Path | None:
    if log is None:
        return None
    from matchlog.events.upkeep.copying import check_new_log  # Upkeep is slow to load, and `replay` needs none of it.

    return check_new_log(log)


def _save(log: Log, path: Path) -> None:
    from matchlog.events.upkeep.copying import copy_batches, new_log_file

    with new_log_file(path) as target:
        copy_batches(log, log.checked_batches(), target, archived=0)
        for position, snapshot in log.snapshots():
            target.save_snapshot(position, snapshot)


def _blank_trace(state: PoolState) -> Trace:
    """For a pool whose log is not read as a trace."""
    trace = Trace()
    trace.is_htcondor = any(map(is_recorded, state.jobs.values()))
    return trace


def _logged_future(source: LogSource, reader: StateReader, now_ms: int, stack: ExitStack) -> "LoggedFuture":
    from matchlog.replay.simulator.logged_future import LoggedFuture  # It loads ClassAds, which SWF never needs.

    with TemporaryDirectory() as folder:
        if isinstance(source, Log):  # Traces are read from files.
            _save(reader.log, source := Path(folder, "log.db"))
        return LoggedFuture(stack.enter_context(read_trace_or_empty([source], ReadOptions())), reader, now_ms)
