"""What a property receives: a finished run, with each of its cycles as the policy saw it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from msgspec.structs import astuple, replace

from matchlog.events import CycleCompleted, Fact, Job, JobSubmitted, Log, Reservation, Status
from matchlog.events.batch import Entry
from matchlog.events.model import JobRequest
from matchlog.events.reader import ListReader
from matchlog.events.types import tag_of
from matchlog.policies import History, Plan
from matchlog.policies.runner import PolicyRunner
from matchlog.replay.testing.scenario import Scenario
from matchlog.runtime.loader.policy import NamedPolicy


class Violation(AssertionError):
    """A property does not hold. The job and the time, in seconds, tell `matchlog why` where to look."""

    def __init__(self, message: str, job: str | None = None, time: float | None = None) -> None:
        super().__init__(message)
        self.job = job
        self.time = time
        #: The run that shows it, if that is not the one that the property was given.
        self.run: Run | None = None


@dataclass(eq=False, repr=False)
class Cycle:
    """One call of the policy."""

    run: "Run"
    time: float
    decisions: CycleCompleted
    #: The reservations that it left standing, by job id.
    reservations: Mapping[str, Reservation]

    @cached_property
    def runner(self) -> PolicyRunner:
        """A runner at the position that the cycle read, built from the log alone, as after a restart."""
        return PolicyRunner(ListReader(self.run.entries[: self.decisions.read]))

    @property
    def history(self) -> History:
        """What the policy saw."""
        return self.runner.history

    @cached_property
    def started(self) -> Sequence[Job]:
        """The jobs that it placed, in order."""
        idle = {job.id: job for job in self.history.idle}
        return [idle[match.job] for match in self.decisions.matches]

    @cached_property
    def waiting(self) -> Sequence[Job]:
        """The jobs that it left in the queue."""
        return [job for job in self.history.idle if job not in self.started]

    def plan(self, keep: Callable[[Job], bool] = lambda job: True) -> Plan:
        """A new plan that holds the cycle's placements and reservations, for the jobs that `keep` accepts."""
        matches = zip(self.started, self.decisions.matches, strict=True)
        reserved = [job for job in self.waiting if job.id in self.reservations]
        return self.runner.plan_with(
            [(job, match) for job, match in matches if keep(job)],
            [(job, self.reservations[job.id]) for job in reserved if keep(job)],
            self.decisions.evicted,
        )


@dataclass(eq=False, repr=False)
class Run:
    """A scenario, played under a policy."""

    scenario: Scenario
    policy: NamedPolicy
    log: Log
    #: Every event that the fold accepted, in order.
    facts: list[Fact] = field(default_factory=list)
    cycles: list[Cycle] = field(default_factory=list)
    #: False if the run was cut short, as when a policy asks for cycles without end.
    finished: bool = True

    @cached_property
    def entries(self) -> Sequence[Entry]:
        return list(self.log.entries())

    @cached_property
    def history(self) -> History:
        """The pool at the end."""
        return PolicyRunner(ListReader(self.entries)).history

    @cached_property
    def starts(self) -> Mapping[str, float]:
        """When each job first started, by id."""
        running = (job for fact in self.facts for job in fact.jobs if job.status is Status.RUNNING)
        return {job.id: (job.first_started_ms or 0) / 1000 for job in running}

    def could_ever_start(self, job: Job) -> bool:
        """Whether the pool as it is at the end would take the job, if it had no other."""
        events = [
            fact.event for fact in self.facts if tag_of(type(fact.event)).startswith(("machine.", "pool.", "user."))
        ]
        events.append(JobSubmitted(*astuple(job)[: len(JobRequest.__struct_fields__)]))
        template = self.entries[0]
        entries = (replace(template, position=n, event=event) for n, event in enumerate(events, 1))
        alone = PolicyRunner(ListReader(entries)).history
        return Plan(alone).place(alone.idle[0]) is not None
