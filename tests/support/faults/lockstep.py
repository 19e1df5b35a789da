"""Plays a scenario of `check` through the live actors, with no faults and no delays.

In each round every schedd and startd steps on the same state, and then their batches are committed. The negotiator
steps when they have nothing left to say, as the simulator's does.
"""

from dataclasses import dataclass
from itertools import count

from msgspec.structs import replace

from matchlog.events import ClaimGranted, JobExited, JobVacated, MachineDrained, MemoryLog
from matchlog.events.model import FOREVER
from matchlog.events.read_private import revealed_entries
from matchlog.events.reader import StateReader
from matchlog.events.rules.leases import NEGOTIATOR
from matchlog.policies.runner import PolicyRunner
from matchlog.replay.simulator.timers import TimerQueue
from matchlog.replay.testing.player import event_for, setup_of
from matchlog.replay.testing.scenario import Arrival, Host, Incident, milliseconds
from matchlog.runtime.actors.leases import Identity, LeaseHolder
from matchlog.runtime.actors.negotiator import Negotiator
from matchlog.runtime.actors.orders import Cause, Ending, Start, Stop
from matchlog.runtime.actors.schedd import Schedd
from matchlog.runtime.actors.startd import Startd
from matchlog.runtime.live.host.negotiator import LocalSchedd, answers


@dataclass
class _Machine:
    """A startd, and an executor whose runs last as long as the scenario says."""

    startd: Startd
    holder: str
    writer: str
    #: When each run ends, and the run, by key.
    runs: dict

    def answer_early(self, job, match):
        return self.startd.answer_early(job, match)

    def end(self, key, cause, exit_code=0, signal=0):
        del self.runs[key]
        self.startd.on_ending(Ending(key, cause, exit_code, signal))


def _is_exit(event):
    return type(event) in (JobExited, JobVacated)


class LockstepPool:
    """With `one_commit`, claims and grants are committed with their cycle, as under `up`."""

    def __init__(self, policy, scenario, one_commit=False):
        self._facts = []
        self._scenario = scenario
        self._one_commit = one_commit
        self._now_ms = min(milliseconds(each.at) for each in (*scenario.machines, *scenario.jobs))
        self._run_ms = {job.id: milliseconds(job.runs) for job in scenario.jobs}
        self._log = MemoryLog(lambda: self._now_ms)
        self._reader = StateReader(self._log)
        self._state = state = self._reader.state
        self._identity = identity = Identity(
            "central", FOREVER // 2, silence_ms=FOREVER // 2
        )  # Nobody sends heartbeats here.
        self._schedd = Schedd(state, "s", identity)
        self._lease_holder = LeaseHolder(state, NEGOTIATOR, identity)
        self._negotiator = Negotiator(PolicyRunner(self._reader), identity.holder, policy, scenario.seed)
        self._reader.observers += self._schedd.observe, self._observe
        self._machines = {}
        #: For each job, where it was last claimed or changed by its owner.
        self._began = {}
        self._holders = (f"holder-{number}" for number in count())
        self._script = TimerQueue()
        for step in (*scenario.machines, *scenario.jobs, *scenario.incidents):
            if getattr(step, "action", "") not in ("vacate", "fail"):
                self._script.add(milliseconds(step.at), step)

    def play(self, until_ms):
        """Every fact that the fold accepted until then, with its private parts."""
        self._commit([(setup_of(self._scenario), "admin")])
        while self._now_ms <= until_ms:
            for machine in self._machines.values():
                for key in [key for key, (end_ms, _) in machine.runs.items() if end_ms == self._now_ms]:
                    machine.end(key, Cause.EXITED)
            wake_ms = self._settle()
            while self._script.next_ms == self._now_ms:
                for due in self._script.take():
                    self._act(due)
                    wake_ms = self._settle()
            while (step := self._negotiator.step(self._now_ms)).events:
                schedd = LocalSchedd(self._schedd.lease_holder, "schedd:s") if self._one_commit else None
                early = answers(self._state, schedd, self._machines, step.events)
                self._commit([(step.events, "negotiator:host"), *early])
                wake_ms = self._settle()
            ends_ms = (end_ms for machine in self._machines.values() for end_ms, _ in machine.runs.values())
            self._now_ms = min(wake_ms, step.wake_ms, self._script.next_ms, *ends_ms)
        whole = {entry.position: entry.event for entry in revealed_entries(self._log)}
        return [replace(fact, event=whole[fact.position]) for fact in self._facts]

    def _settle(self):
        """Step the actors until none has anything to do, and return when the first wants to be woken."""
        while True:
            steps = [
                (self._schedd.step(self._now_ms), "schedd:s"),
                (self._lease_holder.step(self._now_ms), "negotiator:host"),
            ]
            for machine in self._machines.values():
                steps.append((step := machine.startd.step(self._now_ms), machine.writer))
                for order in step.orders:
                    self._obey(machine, order)
            if not any(step.events or step.orders for step, _ in steps):
                return min(step.wake_ms for step, _ in steps)
            batches = [([event for event in step.events if not _is_exit(event)], writer) for step, writer in steps]
            exits = [([event], writer) for step, writer in steps for event in step.events if _is_exit(event)]
            is_stopping = any(step.orders for step, _ in steps)  # Then wait for those runs, so that all end together.
            self._commit(batches if is_stopping else sorted(exits, key=self._exit_order) + batches)

    def _exit_order(self, batch):
        """Exits in one instant race, and `htcondor` can tell which won. As in replay, the older run does."""
        [event], _ = batch
        return self._began[event.job], self._state.jobs[event.job].machines.index(event.machine)

    def _obey(self, machine, order):
        match order:
            case Start(run):
                machine.runs[run.key] = (self._now_ms + self._run_ms[run.job.id], run)
            case Stop(key):
                machine.end(key, Cause.STOPPED, signal=15)

    def _act(self, step):
        match step:
            case Host():
                self._start_machine(step)
            case Arrival():
                self._commit([([step.request()], "admin")])
            case Incident(action="return"):
                self._start_machine(next(host for host in self._scenario.machines if host.name == step.target))
            case Incident(action="leave"):
                if machine := self._machines.pop(step.target, None):
                    self._identity.gone.add(machine.holder)
                else:  # As for a late exit, below.
                    self._commit([([event_for(self._scenario, step)], "admin")])
            case Incident():
                self._commit([([event_for(self._scenario, step)], "admin")])
            case ("vacate", job):
                self._commit([([JobVacated(job.id, job.attempt, job.machines[0])], "admin")])
            case ("fail", job):
                machine, attempt = self._machines.get(job.machines[0]), (job.id, job.attempt)
                runs = [run for _, run in machine.runs.values()] if machine else []
                keys = [run.key for run in runs if (run.job.id, run.job.attempt) == attempt]
                for key in keys:
                    machine.end(key, Cause.EXITED, exit_code=1)
                if not keys:  # The simulator logs the late exit too. It is refused, but it moves the log's clock.
                    self._commit([([JobExited(*attempt, job.machines[0], exit_code=1)], "admin")])

    def _start_machine(self, host):
        if host.name in self._machines:
            self._machines[host.name].startd.offer = host.offer()
            return
        # A startd comes back drained if it left so. Replay has no leases, and takes it for a new machine.
        self._commit([([MachineDrained(host.name, draining=False)], "admin")])
        identity = replace(self._identity, holder=next(self._holders))
        startd = Startd(self._state, host.offer(), identity, {}, lambda job: "")
        self._machines[host.name] = _Machine(startd, identity.holder, f"startd:{host.name}", {})

    def _commit(self, batches):
        for events, writer in batches:
            if events:
                self._log.append(events, writer=writer)
        self._reader.catch_up()

    def _observe(self, fact):
        if fact.refusal:
            return
        self._facts.append(fact)
        if type(fact.event) is not ClaimGranted:
            self._began |= {job.id: fact.position for job in fact.jobs}
        for job in fact.jobs if type(fact.event) is ClaimGranted else ():
            for incident in self._scenario.incidents:
                if incident.target == job.id and incident.at > job.started and incident.action in ("vacate", "fail"):
                    self._script.add(milliseconds(incident.at), (incident.action, job))
