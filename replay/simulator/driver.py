"""The simulator's event loop, which can stop before each cycle and be copied there or at any other point.

At each instant it ends the runs that are over, submits the arrivals, fires the other timers, and runs a cycle if one
is due.
"""

from collections.abc import Callable, Iterable, Mapping
from copy import copy
from typing import TYPE_CHECKING, Self

from msgspec.structs import replace

from matchlog.errors import MatchlogError
from matchlog.events.model import FOREVER, RUNNING, Job
from matchlog.events.types import (
    ClockTicked,
    Event,
    MachineAdvertised,
    MachineRestored,
    PolicyChosen,
    PoolConfigured,
    Restarts,
)
from matchlog.policies import History, Plan
from matchlog.policies.runner import CycleResult
from matchlog.replay.results.outcomes import Outcome
from matchlog.replay.simulator.arrivals import Arrivals, TraceArrivals
from matchlog.replay.simulator.daemons import Daemons
from matchlog.replay.simulator.execution import Execution
from matchlog.replay.simulator.log_writer import SimulatedLogWriter
from matchlog.replay.simulator.timers import ChangeMachines
from matchlog.replay.traces import TraceJob
from matchlog.replay.traces.machines.timeline import MachineTimeline
from matchlog.replay.traces.trace import HoldCommand
from matchlog.runtime.actors.negotiator import cycle_due_ms
from matchlog.runtime.loader.errors import PolicyFailed
from matchlog.runtime.loader.policy import NamedPolicy
from matchlog.words import instant

if TYPE_CHECKING:
    from matchlog.replay.simulator.startds.evictions import Startds
    from matchlog.replay.simulator.steering import SteeringTiming

#: With nothing running or still to come, a policy may ask for this many cycles before its waiting jobs are given up.
MAX_IDLE_CYCLES = 10_000

MANY_OUTCOMES = 256
_TICK = ClockTicked()


class VirtualPool:
    """A pool in virtual time. `setup` is its first events, and `interval_ms` the least time between cycles.

    No cycle runs before `since_ms`. Until then a job starts only by its `observed` run.

    Call `run`, or step it: `next_cycle`, then `negotiate` or `apply`, and so on, and `finish` at the end.
    """

    def __init__(
        self,
        writer: SimulatedLogWriter,
        policy: NamedPolicy,
        setup: Iterable[Event] = (),
        arrivals: Arrivals | None = None,
        *,
        seed: int = 0,
        interval_ms: int = 0,
        execution: Execution | None = None,
        machines: MachineTimeline | None = None,
        steering: "SteeringTiming | None" = None,
        startds: "Startds | None" = None,
        since_ms: int = 0,
    ) -> None:
        self.writer = writer
        self._daemons = Daemons(
            writer, arrivals or TraceArrivals(), execution or Execution(), policy, steering, startds, since_ms
        )
        self._machines = machines or MachineTimeline()
        self._seed = seed
        self._restarts = execution.restarts if execution else Restarts()
        self._interval_ms = interval_ms
        #: The events that are still to be appended at the first instant. None once they have been.
        self._setup: tuple[Event, ...] | None = tuple(setup)
        #: When a cycle is next wanted, and the earliest that the interval allows.
        self._cycle_ms = FOREVER
        self._earliest_cycle_ms = since_ms
        self._idle_cycles = 0
        self._is_at_cycle = False
        self._is_between_arrivals = False

    @property
    def now_ms(self) -> int:
        return self._daemons.now_ms

    def planned_ends_ms(self) -> dict[str, int]:
        """When each running job's run will end if nothing stops it, by id."""
        running = {(job.position, job.attempt) for job in self.writer.state.jobs.values() if job.status is RUNNING}
        return {job.id: end_ms for end_ms, job in self._daemons.run_ends if (job.position, job.attempt) in running}

    @property
    def policy(self) -> NamedPolicy:
        return self._daemons.policy

    @property
    def steering(self) -> "SteeringTiming | None":
        return self._daemons.steering

    @property
    def outcomes(self) -> list[Outcome]:
        """What became of each arrival, added as it leaves or at `finish`. The caller may empty this at any time."""
        return self._daemons.outcomes

    def schedule(self, time_ms: int, step: Event | TraceJob | HoldCommand) -> None:
        """Append an event, submit a job or hold jobs at that time, or now if it has passed. A watcher may call this."""
        self._daemons.schedule(time_ms, step)

    def resume(self, now_ms: int, arrivals: Mapping[str, TraceJob], last_cycle_ms: int | None = None) -> None:
        """Begin at that time, with a writer that continues a log. `arrivals` says how each job in the pool runs."""
        daemons, state = self._daemons, self.writer.state
        setup, self._setup = self._setup or (), None
        daemons.now_ms = self._cycle_ms = self._earliest_cycle_ms = now_ms
        if last_cycle_ms is not None:
            self._earliest_cycle_ms = max(now_ms, last_cycle_ms + self._interval_ms)
        daemons.adopt(arrivals)
        if state.timers and state.timers[0][0] < now_ms:
            daemons.append(_TICK)
        for event in setup:
            if event != PoolConfigured(state.knobs):
                daemons.append(event)
        for backoff in state.backoffs.values():
            daemons.schedule(now_ms + backoff.rest_ms, MachineRestored(backoff.machine))
        present, changes = self._machines.events(now_ms)
        for machine in present:  # A trace has a log's first machines from the very beginning.
            if type(machine) is MachineAdvertised and machine.name not in state.machines:
                daemons.append(machine)
        if changes:
            daemons.schedule(changes[0][0], ChangeMachines(changes))
        self.choose(daemons.policy)

    def choose(self, policy: NamedPolicy) -> None:
        """Use that policy from now on. Its folds are made at once, so that no copy has to read the log for them."""
        daemons, runner = self._daemons, self.writer.runner
        daemons.policy = policy
        if self._setup is not None:
            return
        runner.prepare(policy.function)  # First, since a snapshot has its folds under the name of the log's policy.
        if daemons.steering:
            daemons.steering.note_policy(runner)
        if (chosen := self._chosen()) != self.writer.state.policy:
            daemons.append(chosen)
            self._cycle_ms = max(daemons.now_ms, self._earliest_cycle_ms)

    def replace_future(self, run_ms: Callable[[Job], int], jobs: Iterable[TraceJob]) -> None:
        """Give each job in the pool another run time, and put `jobs` in place of those still to come."""
        self._daemons.replace_future(run_ms, TraceArrivals(jobs))

    def run(self, take_outcomes: Callable[[], None] | None = None) -> None:
        """Run until nothing more can happen, and finish."""
        self.negotiate_until(FOREVER, take_outcomes)
        self.finish()

    def negotiate_until(self, until_ms: int, take_outcomes: Callable[[], None] | None = None) -> None:
        """Run each cycle before that time under the pool's policy. `take_outcomes` is called when many gather."""
        daemons = self._daemons
        outcomes, run_policy, policy = daemons.outcomes, self.writer.runner.run, daemons.policy.function
        while True:  # CPython 3.11 specializes a function that is called once only if its loop has this form.
            if not self.advance() or daemons.now_ms >= until_ms:
                return
            self._complete_cycle(run_policy(policy))
            if take_outcomes and len(outcomes) >= MANY_OUTCOMES:
                take_outcomes()

    def next_cycle(self) -> History | None:
        """Run until a cycle is due, and return what its policy sees. Return None if nothing more can happen.

        The pool stays at that cycle until `negotiate` or `apply` completes it.
        """
        return self.writer.runner.history if self.advance() else None

    def advance(self) -> bool:
        """As `next_cycle`, but returns only whether a cycle is due."""
        if self._is_at_cycle:
            return True
        daemons, state = self._daemons, self.writer.state
        arrivals, run_ends, timers = daemons.arrivals, daemons.run_ends, daemons.timers
        job_timers = state.timers
        if self._setup is not None:
            self._set_up(self._setup)
        while True:
            if self._is_between_arrivals:
                now_ms = daemons.now_ms
            else:
                now_ms = arrivals.next_ms
                if run_ends.next_ms < now_ms:
                    now_ms = run_ends.next_ms
                if timers.next_ms < now_ms:
                    now_ms = timers.next_ms
                if job_timers and job_timers[0][0] < now_ms:
                    now_ms = job_timers[0][0]
                if now_ms != FOREVER:
                    self._idle_cycles = 0
                elif self._cycle_ms == FOREVER or not state.idle or self._idle_cycles == MAX_IDLE_CYCLES:
                    return False
                else:
                    self._idle_cycles += 1
                now_ms = daemons.now_ms = self._cycle_ms if self._cycle_ms < now_ms else now_ms
                while run_ends.next_ms == now_ms:
                    for job in run_ends.take():
                        daemons.end_run(job)
            if arrivals.next_ms == now_ms:
                for arrival in arrivals.take():
                    daemons.submit(arrival)
            self._is_between_arrivals = arrivals.next_ms == now_ms
            while timers.next_ms == now_ms:  # Before any cycle, so that a job that is held on arrival cannot start.
                for timer in timers.take():
                    daemons.fire(timer)
            if job_timers and job_timers[0][0] <= now_ms:
                daemons.append(_TICK)
            due_ms = cycle_due_ms(state)
            if daemons.steering and due_ms is not None:
                due_ms = max(due_ms, daemons.steering.earliest_cycle_ms(now_ms))
            if due_ms is None or due_ms > now_ms or self._earliest_cycle_ms > now_ms:
                self._cycle_ms = FOREVER if due_ms is None else max(due_ms, self._earliest_cycle_ms)
                continue
            if state.now_ms < now_ms:
                self.writer.append(_TICK, now_ms)
            self._is_at_cycle = True
            return True

    def negotiate(self) -> None:
        """Complete the cycle by calling the pool's policy."""
        if not self._is_at_cycle:
            raise _no_cycle()
        self._complete_cycle(self.writer.runner.run(self._daemons.policy.function))

    def apply(self, plan: Plan, otherwise: NamedPolicy | None = None) -> None:
        """Complete the cycle with a plan that was made from its history.

        The log names the pool's policy for it. If that decides differently, `otherwise` takes its place.
        """
        if not self._is_at_cycle:
            raise _no_cycle()
        daemons, runner = self._daemons, self.writer.runner
        result = runner.accept(plan)
        if otherwise and runner.run(daemons.policy.function).event != result.event:
            daemons.policy = otherwise
            daemons.append(self._chosen())
            result = runner.restate(plan)
        if daemons.steering:
            daemons.steering.note_policy(runner)
        self._complete_cycle(result)

    def finish(self) -> None:
        """End the simulation here: commit the last batch, and give an outcome to each job still in the pool."""
        self.writer.flush()
        self._daemons.close_records()

    def copy(self) -> Self:
        """An independent pool at the same point, with the outcomes that are still here, and with no watchers.

        Its log is a `ForkedLog`. Do not call this from a watcher or a policy, when an event is only partly handled.
        """
        other: Self = copy(self)
        other.writer = self.writer.fork()
        other._daemons = self._daemons.copy(other.writer)
        return other

    def _chosen(self) -> PolicyChosen:
        chosen, restarts = self.policy.chosen(self._seed), self._restarts
        return replace(chosen, checkpoint=restarts.checkpoint, restart_cost_ms=restarts.cost_ms)

    def _set_up(self, setup: Iterable[Event]) -> None:
        """The pool comes into being when the first thing happens in it."""
        daemons = self._daemons
        first_ms = min(daemons.arrivals.next_ms, daemons.timers.next_ms)
        daemons.now_ms = 0 if first_ms == FOREVER else first_ms
        self._setup = None
        machines, changes = self._machines.events(daemons.now_ms)
        for event in (*setup, *machines, self._chosen()):
            daemons.fire(event)
        if changes:
            daemons.schedule(changes[0][0], ChangeMachines(changes))

    def _complete_cycle(self, result: CycleResult) -> None:
        state, now_ms = self.writer.state, self._daemons.now_ms
        self._is_at_cycle = False
        if jobs := self.writer.append(result.event, now_ms):
            self._daemons.react(jobs)
        if result.error is not None:
            self.writer.flush()
            where = f"in cycle {state.cycles} ({instant(now_ms)}), policy {self._daemons.policy}"
            raise PolicyFailed.of(result.error, where) from result.error
        if self._interval_ms:
            self._earliest_cycle_ms = now_ms + self._interval_ms
        due_ms = cycle_due_ms(state)
        self._cycle_ms = FOREVER if due_ms is None else max(due_ms, self._earliest_cycle_ms, now_ms)


def _no_cycle() -> MatchlogError:
    return MatchlogError("no cycle is due: call next_cycle() first")
