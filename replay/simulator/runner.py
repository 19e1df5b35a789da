"""Run policies one after another over a trace that has been read, and keep what became of each job."""

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

from msgspec import Struct

from matchlog import policies
from matchlog.events.logs import SqliteLog
from matchlog.events.reader import SNAPSHOT_EVENTS
from matchlog.events.types import Event, PoolConfigured
from matchlog.replay.results.outcomes import Outcomes, as_recorded
from matchlog.replay.results.spill import Scratch
from matchlog.replay.results.tables import TraceSummary
from matchlog.replay.results.unstarted import Unstarted, UnstartedTally
from matchlog.replay.simulator.arrivals import TraceArrivals
from matchlog.replay.simulator.driver import VirtualPool
from matchlog.replay.simulator.estimates import Estimates, count_unestimated, describe_estimates, with_estimates
from matchlog.replay.simulator.execution import Execution
from matchlog.replay.simulator.log_writer import SimulatedLogWriter
from matchlog.replay.traces import Trace, TraceJob
from matchlog.runtime.loader.policy import NamedPolicy
from matchlog.words import listed, seconds

#: Told the policy's name, how many jobs have been submitted, and how many there are.
Progress = Callable[[str, int, int], None]

#: The knobs that keep negotiations apart whatever the interval, with their defaults in seconds.
_RESTS = {"NEGOTIATOR_CYCLE_DELAY": 20, "NEGOTIATOR_MIN_INTERVAL": 5}
_BLOCK_JOBS = 256
_UNEQUAL_TIMING = (
    "htcondor waits for its negotiation interval. A policy that decides after every change gains by that alone: "
    "--interval slows them all."
)


class Replayed(Struct, frozen=True):
    """One policy's run, before it is measured."""

    policy: str
    #: Whether the policy is the model of HTCondor, whose distance from the recording is an error and not a result.
    is_model: bool
    digest: str
    log: str | None
    outcomes: Outcomes
    why_unstarted: list[Unstarted]
    #: The numbers of the jobs that no machine would take.
    unmatchable: set[int]


class ReplayRunner:
    """Runs policies over one trace, all under the same conditions."""

    def __init__(
        self,
        trace: Trace,
        scratch: Scratch,
        seed: int,
        interval_ms: int,
        startup_ms: int | None,
        estimates: Estimates,
        progress: Progress | None,
    ) -> None:
        #: The trace's own outcomes. The first run collects them, which saves a pass over the trace.
        self.recording = Outcomes(scratch)
        #: For each finished run, whether its policy was the model.
        self._were_models: list[bool] = []
        self._trace = trace
        self._cpus = sum(machine.cpus for machine in trace.machines)
        self._scratch = scratch
        self._seed = seed
        self._interval_ms = interval_ms
        self._startup_ms = (trace.startup_ms or 0) if startup_ms is None else startup_ms
        self._estimates = estimates
        self._unestimated = 0
        self._progress = progress
        self._assumptions = [*trace.assumptions, *_unmodelled(trace)]
        if startup_ms is None and self._startup_ms:
            self._assumptions.append(
                f"Under every policy a job starts {seconds(self._startup_ms)} s after its match, "
                "the mean in the recording. --startup changes that."
            )

    def summary(self) -> TraceSummary:
        trace = self._trace
        dropped = dict(trace.dropped)
        conditions = describe_estimates(self._estimates, self._unestimated)
        if any(self._were_models) and not all(self._were_models) and not self._interval_ms:
            conditions.append(_UNEQUAL_TIMING)
        return TraceSummary(
            trace.format, len(trace), dropped, len(trace.machines), self._cpus, [*self._assumptions, *conditions],
            self._unestimated, conditions,
        )  # fmt: skip

    def run(self, policy: NamedPolicy, path: Path | None) -> Replayed:
        outcomes = Outcomes(self._scratch)
        with SqliteLog.create(path) if path else SqliteLog.temporary() as log:
            writer = SimulatedLogWriter(log, SNAPSHOT_EVENTS if path else None)
            arrivals = TraceArrivals(chain.from_iterable(self._blocks(str(policy))), by_cluster=self._trace.by_cluster)
            pool = VirtualPool(
                writer,
                policy,
                _setup(self._trace),
                arrivals,
                seed=self._seed,
                interval_ms=self._interval_ms,
                execution=Execution(self._startup_ms),
            )
            unstarted = UnstartedTally(writer.history)

            def take_outcomes() -> None:
                outcomes.extend(pool.outcomes)
                unstarted.extend(pool.outcomes)
                pool.outcomes.clear()

            pool.run(take_outcomes)
            take_outcomes()
            digest = log.head().digest
        self._were_models.append(is_model := _is_model(policy))
        kept, causes = str(path) if path else None, list(unstarted.causes.values())
        return Replayed(str(policy), is_model, digest, kept, outcomes, causes, unstarted.unmatchable)

    def _blocks(self, name: str) -> Iterator[Sequence[TraceJob]]:
        """The trace's jobs in blocks, with the estimates that policies see. It reports progress between blocks."""
        jobs, done = iter(self._trace), 0
        while True:
            if self._progress:
                self._progress(name, done, len(self._trace))
            if not (block := list(islice(jobs, _BLOCK_JOBS))):
                return
            if not self._were_models:
                self.recording.extend(as_recorded(block, done))
                self._unestimated += count_unestimated(block)
            yield with_estimates(block, self._estimates)
            done += len(block)


def _is_model(policy: NamedPolicy) -> bool:
    """Whether it is the built-in `htcondor`, however it was named, with no step replaced."""
    # The first test only spares other replays the time that importing it takes.
    return getattr(policy.function, "__name__", "") == "htcondor" and policy.function is policies.htcondor


def _setup(trace: Trace) -> list[Event]:
    """The pool's settings and machines. An interval that only the trace shows becomes knobs, for `htcondor`."""
    setup: list[Event] = [*trace.settings]
    if trace.interval_ms is not None and "NEGOTIATOR_INTERVAL" not in (knobs := _knobs(trace)):
        interval = seconds(trace.interval_ms)
        rests = {name: str(min(default, interval)) for name, default in _RESTS.items()}
        setup.append(PoolConfigured(rests | knobs | {"NEGOTIATOR_INTERVAL": str(interval)}))
    return [*setup, *trace.machines]


def _knobs(trace: Trace) -> dict[str, str]:
    return next((event.knobs for event in reversed(trace.settings) if isinstance(event, PoolConfigured)), {})


def _unmodelled(trace: Trace) -> Iterator[str]:
    if knobs := _knobs(trace):
        from matchlog.policies.accounting import unmodelled_knobs  # It loads ClassAds, which SWF never needs.

        if names := unmodelled_knobs(knobs):
            yield f"These knobs are set but not modelled: {listed(names, 20)}."
