"""Plays a scenario through the simulator, and watches each call of the policy."""

from collections.abc import Callable
from contextlib import suppress

import msgspec
from msgspec.structs import replace

from matchlog import events
from matchlog.errors import InputError, MatchlogError
from matchlog.events import CycleCompleted, Event, Fact, Job, MemoryLog
from matchlog.events.snapshot import encode_snapshot
from matchlog.events.state import PoolState
from matchlog.policies import History, Plan
from matchlog.replay.results.outcomes import Outcome
from matchlog.replay.simulator.driver import VirtualPool
from matchlog.replay.simulator.log_writer import SimulatedLogWriter
from matchlog.replay.testing.run import Cycle, Run, Violation
from matchlog.replay.testing.scenario import Arrival, Incident, Scenario, milliseconds
from matchlog.replay.traces import TraceJob
from matchlog.runtime.loader.errors import PolicyFailed
from matchlog.runtime.loader.options import plain
from matchlog.runtime.loader.policy import NamedPolicy

#: Past this many cycles, and a few for each job, a run is cut short. That is not a failure, since a policy may poll.
_SPARE_CYCLES = 400
_CYCLES_PER_JOB = 4
#: A job that starts this often in one instant is being evicted in a loop.
_MAX_STARTS = 25
_BOOSTED_PRIORITY = 10


class Breach(Violation):
    """A violation of one of the properties that every policy must have."""

    def __init__(self, name: str, message: str, run: Run, job: str | None = None, time: float | None = None) -> None:
        super().__init__(message, job, time)
        self.name = name
        self.run = run


class _Stop(Exception):
    pass


class Player:
    """`interval` is the least time between cycles, in seconds."""

    def __init__(
        self,
        policy: NamedPolicy,
        scenario: Scenario,
        *,
        watch_history: bool = False,
        spare_cycles: int = _SPARE_CYCLES,
        interval: float = 0,
    ) -> None:
        self.run = Run(scenario, policy, MemoryLog())
        self._writer = SimulatedLogWriter(self.run.log)
        self._writer.watchers.append(self._watch)
        watched = replace(policy, function=self._call) if watch_history else policy
        self._pool = VirtualPool(
            self._writer, watched, setup_of(scenario), seed=plain(scenario.seed), interval_ms=milliseconds(interval)
        )
        self._max_cycles = spare_cycles
        self._breach: Breach | None = None
        self._starts: dict[tuple[str, int], int] = {}
        #: Called with each job as it starts.
        self.on_start: Callable[[Job], None] = lambda job: None

    @property
    def outcomes(self) -> list[Outcome]:
        return self._pool.outcomes

    def submit(self, job: Arrival) -> None:
        self._max_cycles += _CYCLES_PER_JOB
        self._pool.schedule(milliseconds(job.at), TraceJob(milliseconds(job.at), milliseconds(job.runs), job.request()))

    def play(self) -> Run:
        """Run until nothing more can happen. Raises `Breach` if the policy raises, loops or changes its history."""
        scenario = self.run.scenario
        for host in scenario.machines:
            self._pool.schedule(milliseconds(host.at), host.offer())
        for job in scenario.jobs:
            self.submit(job)
        for incident in scenario.incidents:
            if event := event_for(scenario, incident):
                self._pool.schedule(milliseconds(incident.at), event)
        try:
            self._pool.run()
        except _Stop:
            self.run.finished = False
            self._writer.flush()
        except PolicyFailed as failure:
            assert isinstance(failure.__cause__, Exception)
            if isinstance(failure.__cause__, InputError) and self.run.policy.options and len(self.run.cycles) == 1:
                raise MatchlogError(f"policy {self.run.policy}: {failure.__cause__}") from None  # A bad option.
            self._note("no_exceptions", str(PolicyFailed.of(failure.__cause__, "the policy")))
        if self._breach is not None:
            raise self._breach
        return self.run

    def _call(self, history: History) -> Plan:
        before = _contents(history, self._writer.state)
        plan = self.run.policy.function(history)
        if _contents(history, self._writer.state) != before:
            self._note("pure", "the policy changed a job, a machine or the queue in its history")
        return plan

    def _watch(self, fact: Fact) -> None:
        if fact.refusal:
            return
        run = self.run
        run.facts.append(fact)
        if type(fact.event) is CycleCompleted:
            run.cycles.append(Cycle(run, fact.time, fact.event, dict(self._writer.state.reservations)))
            if not fact.event.error and (self._breach or len(run.cycles) > self._max_cycles):
                raise _Stop
        elif type(fact.event) is events.ClaimGranted:
            for job in fact.jobs:
                self._started(job)

    def _started(self, job: Job) -> None:
        key = job.id, job.started_ms
        self._starts[key] = self._starts.get(key, 0) + 1
        if self._starts[key] > _MAX_STARTS:
            self._note("settles", f"job {job.id} was started and evicted {_MAX_STARTS} times in one instant", job.id)
        for incident in self.run.scenario.incidents:
            if incident.target == job.id and incident.at > job.started:
                if incident.action == "vacate":
                    self._pool.schedule(
                        milliseconds(incident.at), events.JobVacated(job.id, job.attempt, job.machines[0])
                    )
                elif incident.action == "fail":
                    exit = events.JobExited(job.id, job.attempt, job.machines[0], exit_code=1)
                    self._pool.schedule(milliseconds(incident.at), exit)
        self.on_start(job)

    def _note(self, name: str, message: str, job: str | None = None) -> None:
        self._breach = self._breach or Breach(name, message, self.run, job, self._writer.state.now_ms / 1000)


def setup_of(scenario: Scenario) -> list[Event]:
    """The events that give a pool the scenario's knobs and ceilings."""
    setup: list[Event] = [events.PoolConfigured(dict(scenario.config))] if scenario.config else []
    return setup + [events.UserAdjusted(user, ceiling=ceiling) for user, ceiling in scenario.ceilings.items()]


def event_for(scenario: Scenario, incident: Incident) -> Event | None:
    """The event for an incident, or None if that event must name a running attempt."""
    name = incident.target
    if incident.action == "return":
        return next(host for host in scenario.machines if host.name == name).offer()
    scripted: dict[str, Event] = {
        "hold": events.JobHeld(name),
        "release": events.JobReleased(name),
        "remove": events.JobRemoved(name),
        "boost": events.JobReprioritised(name, _BOOSTED_PRIORITY),
        "need": events.JobNeeded(name),
        "leave": events.MachineLeft(name),
        "drain": events.MachineDrained(name),
        "resume": events.MachineDrained(name, draining=False),
    }
    return scripted.get(incident.action)


def _contents(history: History, state: PoolState) -> object:
    with suppress(TypeError, AttributeError, msgspec.MsgspecError):  # Only a policy can have put such a thing there.
        return encode_snapshot(state, {}), history.idle is state.idle, list(map(id, history.idle))
    return None
