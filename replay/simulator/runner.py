"""Builds the pool for a trace that has been read, and sums up its run."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice, pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import asdict, force_setattr, replace

from matchlog import policies
from matchlog.errors import InputError, KnobError
from matchlog.events.logs import SqliteLog
from matchlog.events.model import FOREVER, NOISE_SEED_KNOB
from matchlog.events.reader import SNAPSHOT_EVENTS
from matchlog.events.types import Event, MachineDrained, PoolConfigured, Restarts
from matchlog.policies import History
from matchlog.replay.results.measure import Measured, Meter
from matchlog.replay.results.outcomes import Outcomes, as_recorded
from matchlog.replay.results.tables import TraceSummary
from matchlog.replay.results.unstarted import Unstarted, UnstartedTally
from matchlog.replay.simulator.arrivals import TraceArrivals
from matchlog.replay.simulator.conditions import Conditions, load_speed
from matchlog.replay.simulator.dependent_arrivals import DependentArrivals
from matchlog.replay.simulator.driver import VirtualPool
from matchlog.replay.simulator.estimates import count_unestimated, describe_estimates, with_estimates
from matchlog.replay.simulator.execution import Execution
from matchlog.replay.simulator.execution_model import ExecutionModel, describe_execution
from matchlog.replay.simulator.log_writer import SimulatedLogWriter
from matchlog.replay.simulator.noise import Noise
from matchlog.replay.simulator.periodic import PeriodicPolicy
from matchlog.replay.traces import Trace, TraceJob
from matchlog.replay.traces.machines.timeline import MachineTimeline
from matchlog.runtime.loader.policy import NamedPolicy
from matchlog.textfile import FilePath
from matchlog.words import listed, seconds

if TYPE_CHECKING:
    from matchlog.replay.simulator.startds.evictions import Startds
    from matchlog.replay.simulator.steering import SteeringTiming

#: Told the policy's name, how many jobs have been submitted, and how many there are.
Progress = Callable[[str, int, int], None]

#: The knobs that keep negotiations apart whatever the interval, with their defaults in seconds.
_RESTS = {"NEGOTIATOR_CYCLE_DELAY": 20, "NEGOTIATOR_MIN_INTERVAL": 5}
_BLOCK_JOBS = 256
_UNEQUAL_TIMING = (
    "htcondor waits for its negotiation interval. A policy that decides after every change gains by that alone: "
    "--interval gives all the same timing."
)


class Replayed(Struct, frozen=True):
    """One policy's run, before it is measured."""

    policy: str
    #: Whether the policy is the model of HTCondor, whose distance from the recording is an error and not a result.
    is_model: bool
    digest: str
    log: str | None
    why_unstarted: list[Unstarted]
    #: The numbers of the jobs that no machine would take.
    unmatchable: set[int]
    #: The machines that it ran on.
    machines: MachineTimeline


class Recording:
    """What the trace itself records. A run collects it as it reads the jobs, which saves a pass over the trace."""

    def __init__(self, meter: Meter) -> None:
        self.meter = meter
        self.unestimated = 0

    def extend(self, jobs: Sequence[TraceJob], first_number: int) -> None:
        self.meter.extend(as_recorded(jobs, first_number))
        self.unestimated += count_unestimated(jobs)

    def measured(self, machines: MachineTimeline) -> Measured | None:
        """None if the trace records no start."""
        return self.meter.measured(machines) if self.meter.jobs else None


def in_blocks(jobs: Iterable[TraceJob]) -> Iterator[tuple[int, list[TraceJob]]]:
    """The jobs a block at a time, each with the number of its first."""
    remaining, first = iter(jobs), 0
    while block := list(islice(remaining, _BLOCK_JOBS)):
        yield first, block
        first += len(block)


def arriving(
    trace: Trace,
    conditions: Conditions,
    progress: Callable[[int, int], None] | None = None,
    recording: Recording | None = None,
) -> Iterator[TraceJob]:
    """The trace's jobs as policies are to see them, read only as they are needed."""

    def blocks() -> Iterator[Sequence[TraceJob]]:
        for first, block in in_blocks(trace):
            if progress:
                progress(first, len(trace))
            if recording:
                recording.extend(block, first)
            if trace.is_htcondor:
                _share_ads(block)
            yield with_estimates(block, conditions.estimates)
        if progress:
            progress(len(trace), len(trace))

    return chain.from_iterable(blocks())


def _share_ads(jobs: Sequence[TraceJob]) -> None:
    """Give like jobs one copy of their equal ads. A large pool's jobs then miss the processor's caches less often."""
    for before, request in pairwise([job.request for job in jobs]):
        if request.attrs == before.attrs and request.resources == before.resources:
            force_setattr(request, "attrs", before.attrs)
            force_setattr(request, "resources", before.resources)


def require_machines(trace: Trace, name: FilePath | None) -> None:
    if not trace.machines:
        raise InputError(f"the trace does not say what it ran on: give a size, {trace.machines_hint}", name)


def run_policy(
    trace: Trace,
    policy: NamedPolicy,
    conditions: Conditions,
    meter: Meter,
    path: Path | None = None,
    progress: Progress | None = None,
    recording: Recording | None = None,
) -> Replayed:
    """One of `replay`'s runs: a trace that has been read, left to its policy. `path` keeps the log."""

    def take_outcomes() -> None:
        meter.extend(pool.outcomes)
        pool.outcomes.clear()

    jobs = arriving(trace, conditions, progress and partial(progress, str(policy)), recording)
    with SqliteLog.create(path) if path else SqliteLog.temporary() as log:
        pool = build_pool(SimulatedLogWriter(log, SNAPSHOT_EVENTS if path else None), trace, jobs, policy, conditions)
        pool.negotiate_until(FOREVER, take_outcomes)
        return finish(pool, trace.timeline, meter, path)


def finish(pool: VirtualPool, timeline: MachineTimeline, outcomes: Outcomes | Meter, path: Path | None) -> Replayed:
    """End a run in which nothing more can happen. `outcomes` has those that were taken from the pool so far."""
    pool.finish()
    digest = pool.writer.reader.log.head().digest
    unstarted = UnstartedTally(pool.writer.runner.history, _with_every_machine(pool, timeline))
    unstarted.extend(pool.outcomes)
    outcomes.extend(pool.outcomes)
    pool.outcomes.clear()
    policy, kept, causes = pool.policy, str(path) if path else None, list(unstarted.causes.values())
    return Replayed(str(policy), is_model(policy), digest, kept, causes, unstarted.unmatchable, timeline)


def _with_every_machine(pool: VirtualPool, timeline: MachineTimeline) -> History | None:
    """A finished pool's history if all the machines that it ever had came back. None if that would change nothing."""
    if not (timeline.periods and pool.writer.state.idle):
        return None
    writer = pool.copy().writer
    for machine in timeline.machines:
        writer.append(machine, pool.now_ms)
        writer.append(MachineDrained(machine.name, draining=False), pool.now_ms)
    return writer.runner.history


def build_pool(
    writer: SimulatedLogWriter, trace: Trace, jobs: Iterable[TraceJob], policy: NamedPolicy, conditions: Conditions
) -> VirtualPool:
    """The trace's pool, before anything has happened in it. If the writer continues a log, `resume` it."""
    noise = None if conditions.noise_seed is None else Noise(conditions.noise_seed)
    if noise:
        jobs = noise.with_sub_second_times(jobs)
        jobs = noise.with_other_setups(jobs, trace.setup_factors) if trace.setup_factors else jobs
    first_number = writer.state.position + len(writer.state.jobs)  # Above those of any log that it continues.
    pool = VirtualPool(
        writer,
        policy,
        _setup(trace, policy, conditions),
        DependentArrivals(jobs, first_number)
        if trace.has_dependent_jobs
        else TraceArrivals(jobs, by_cluster=trace.by_cluster),
        seed=conditions.seed,
        interval_ms=conditions.interval_ms or 0,
        machines=trace.timeline,
        startds=_startds(trace, noise),
        since_ms=trace.since_ms,
        execution=_execution(trace, conditions, noise),
        steering=_steering(trace, conditions),
    )
    for command in trace.hold_commands:
        pool.schedule(command.start_ms, command)
    for time_ms, adjusted in trace.later_settings:
        pool.schedule(time_ms, adjusted)
    return pool


def _startds(trace: Trace, noise: Noise | None) -> "Startds | None":
    """None if no startd can evict a job of its own accord."""
    retires = any(period.retires_jobs for periods in trace.periods.values() for period in periods)
    if not (retires or any("PREEMPT" in name.split("_") or name.startswith("DEFRAG_") for name in trace.knobs)):
        return None
    from matchlog.replay.simulator.startds.evictions import Startds  # It loads ClassAds, which SWF never needs.

    try:
        return Startds(trace.knobs, trace.timeline, noise, trace.since_ms)
    except KnobError as error:
        raise (trace.config.placed(error) if trace.config else error) from None


def _execution(trace: Trace, conditions: Conditions, noise: Noise | None) -> Execution:
    periodic = PeriodicPolicy.of(trace.knobs)
    execution = Execution(trace.startup_ms or 0, trace.startups_ms, noise, periodic)
    if conditions.startup_ms is not None:
        execution = Execution(conditions.startup_ms, periodic=periodic)
    if not describe_execution(conditions):
        return execution
    speed = None if conditions.speed is None else load_speed(conditions.speed)
    restarts = Restarts(conditions.checkpoint, conditions.restart_cost_ms)
    return ExecutionModel(**asdict(replace(execution, restarts=restarts)), speed=speed)


def summarize(trace: Trace, named: Sequence[NamedPolicy], conditions: Conditions, unestimated: int) -> TraceSummary:
    """The trace's size, and all that was assumed in reading it and in running those policies over it."""
    assumptions = [*trace.assumptions, *_unmodelled(trace)]
    if any(map(is_model, named)):
        from matchlog.replay.traces.assembly.condor_version import version_notes

        assumptions += version_notes(trace.knobs)
    if conditions.startup_ms is None and trace.startup_ms:
        assumptions.append(
            f"Under every policy a job starts {seconds(trace.startup_ms)} s after its match, "
            "the mean in the recording. --startup changes that."
        )
    unequal = describe_estimates(conditions.estimates, unestimated) + describe_execution(conditions)
    if steering := _steering(trace, conditions):
        unequal.append(str(steering))
    elif len(set(map(is_model, named))) > 1 and conditions.interval_ms is None:
        unequal.append(_UNEQUAL_TIMING)
    jobs, cpus = len(trace) - trace.background_jobs, trace.timeline.peak_cpus()
    return TraceSummary(
        trace.format, jobs, dict(trace.dropped), len(trace.machines), cpus, [*assumptions, *unequal],
        unestimated, unequal,
    )  # fmt: skip


def is_model(policy: NamedPolicy) -> bool:
    """Whether it is the built-in `htcondor`, however it was named, with no step replaced."""
    # The first test only spares other replays the time that importing it takes.
    return getattr(policy.function, "__name__", "") == "htcondor" and policy.function is policies.htcondor


def _setup(trace: Trace, policy: NamedPolicy, conditions: Conditions) -> list[Event]:
    setup: list[Event] = [*trace.settings]
    if (knobs := knobs_under(conditions, knobs_with_timers(trace), trace, policy)) != trace.knobs:
        setup.append(PoolConfigured(knobs))
    return setup


def knobs_under(conditions: Conditions, knobs: dict[str, str], trace: Trace, policy: NamedPolicy) -> dict[str, str]:
    """An interval that the user gives switches the negotiator's timers off."""
    # A pool with no knobs replays faster, so one that has no use for them gets none.
    if conditions.interval_ms is not None and (knobs or trace.is_htcondor or is_model(policy)):
        knobs = knobs | {"NEGOTIATOR_INTERVAL": "0"}
    if knobs and conditions.noise_seed is not None:
        knobs = knobs | {NOISE_SEED_KNOB: str(conditions.noise_seed)}
    return knobs


def _steering(trace: Trace, conditions: Conditions) -> "SteeringTiming | None":
    """The timing of an HTCondor pool, unless the user has given an interval."""
    if conditions.interval_ms is not None or not trace.is_htcondor:
        return None
    from matchlog.replay.simulator.steering import SteeringTiming  # It loads ClassAds, which SWF never needs.

    steering = SteeringTiming(knobs_with_timers(trace))
    return steering if steering.has_timers else None


def knobs_with_timers(trace: Trace) -> dict[str, str]:
    """The trace's knobs, with those of an interval that only its jobs show."""
    knobs = trace.knobs
    if trace.interval_ms is None or "NEGOTIATOR_INTERVAL" in knobs:
        return knobs
    interval = seconds(trace.interval_ms)
    rests = {name: str(min(default, interval)) for name, default in _RESTS.items()}
    return rests | knobs | {"NEGOTIATOR_INTERVAL": str(interval)}


def _unmodelled(trace: Trace) -> Iterator[str]:
    if knobs := trace.knobs:
        from matchlog.policies.accounting import unmodelled_knobs  # It loads ClassAds, which SWF never needs.
        from matchlog.policies.accounting.unmodelled import STARTD_POLICY_KNOB

        if names := [name for name in unmodelled_knobs(knobs) if not STARTD_POLICY_KNOB.fullmatch(name)]:
            yield f"These knobs are set but not modelled: {listed(names, 20)}."
