"""A pool at one moment, and as much of its past as a forecast draws on."""

from collections.abc import Sequence

from matchlog.events.model import HELD
from matchlog.events.types import MachineAdvertised, MachineLeft
from matchlog.replay.simulator.log_writer import SimulatedLogWriter
from matchlog.replay.traces import Trace, TraceJob
from matchlog.replay.traces.formats.matchlog_log import request_of, submitted_ms
from matchlog.runtime.loader.policy import NamedPolicy, load_policy, reload_policy
from matchlog.words import listed

#: A past with this many ended jobs may have been cut from a longer one.
_MANY_JOBS = 100


class Moment:
    """`writer` has the pool's state, and `trace` its machines, knobs and timing. `ended` is in order of ending."""

    def __init__(self, now_ms: int, writer: SimulatedLogWriter, trace: Trace, ended: list[TraceJob]) -> None:
        self.now_ms = now_ms
        self.writer = writer
        self.state = writer.state
        self.ended = ended
        #: The jobs that factories have yet to put in the queue.
        self.unmaterialized: list[TraceJob] = []
        #: Whether HTCondor schedules the pool, whatever policy the log names.
        self.is_shadowed = False
        #: Its jobs are all that are known. Those in the pool have a `run_ms` of 0, and the waiting ones are background.
        self.trace = trace
        present = [
            TraceJob(submitted_ms(job), 0, request_of(job), is_background=not job.shares)
            for job in self.state.jobs.values()
        ]
        for job in (*ended, *present):
            trace.jobs.add(job)
        #: From when every submission is known. A history that was cut has only the long jobs from before its start.
        first_ms = min((job.submit_ms for job in (*ended, *present)), default=now_ms)
        self.since_ms = ended[0].end_ms if len(ended) >= _MANY_JOBS else first_ms

    def with_machines(self, machines: Sequence[MachineAdvertised]) -> SimulatedLogWriter:
        """A copy of the pool that has those machines and no other. The jobs on any other go back to the queue."""
        writer, before = self.writer.fork(), {machine.name: machine for machine in self.trace.machines}
        for name in sorted(before.keys() - {machine.name for machine in machines}):
            writer.append(MachineLeft(name), self.now_ms)
        for machine in machines:
            if machine != before.get(machine.name):
                writer.append(machine, self.now_ms)
        return writer

    def own_policy(self) -> NamedPolicy:
        chosen = self.state.policy
        return load_policy("htcondor") if chosen is None or self.is_shadowed else reload_policy(chosen)

    def notes(self) -> list[str]:
        """What was assumed, in sentences."""
        notes = [*self.trace.assumptions]
        known = {job.request.owner for job in self.ended}
        if self.state.jobs and not self.ended:
            notes.append(
                "No job is known to have ended, so run times are guesses from estimates and the ages of running jobs."
            )
        elif new := sorted({job.owner for job in self.state.jobs.values() if job.status is not HELD} - known - {""}):
            notes.append(f"No job of {listed(new)} has ended, so their run times are drawn from other users'.")
        if drained := self.trace.periods:
            notes.append(f"Taken to stay closed to new jobs: {listed(sorted(drained))}.")
        if not self.trace.machines:
            notes.append("The pool has no machines.")
        return list(dict.fromkeys(notes))
