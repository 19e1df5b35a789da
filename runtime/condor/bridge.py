"""Everything that is decided: reports from the pool go in, and events and orders come out. It talks only to the log."""

from collections.abc import Iterable, Sequence

from msgspec.structs import asdict, replace

from matchlog.events.fold import Fact
from matchlog.events.logs import Log
from matchlog.events.model import CLAIMING, MATCHED, Job
from matchlog.events.types import ClaimWithdrawn, CycleCompleted, Event, JobObserved, JobSubmitted, UserAdjusted
from matchlog.runtime.actors.negotiator import Negotiator
from matchlog.runtime.condor import reconcile
from matchlog.runtime.condor.collector import Survey
from matchlog.runtime.condor.gate import GANG
from matchlog.runtime.condor.job_status import Phase, Sighting
from matchlog.runtime.condor.log_writer import Pen
from matchlog.runtime.condor.machines import Machines
from matchlog.runtime.condor.pins import Pins
from matchlog.runtime.condor.privacy import scrubbed
from matchlog.runtime.condor.schedd_poll import Orders, Report
from matchlog.runtime.condor.settings import Steering
from matchlog.runtime.condor.summary import Tally, Tell
from matchlog.runtime.loader.errors import PolicyFailed
from matchlog.runtime.loader.policy import NamedPolicy

#: How long a new claim may take to show in the collector.
_CLAIM_NEWS_SECONDS = 30
#: More than any sighting takes to settle, so that one that never does cannot fill the log.
_MOST_STEPS = 12


class Bridge:
    """With no policy it records, with one it shadows, and with `steering` as well it steers."""

    def __init__(self, log: Log, policy: NamedPolicy | None, steering: Steering | None, seed: int, tell: Tell) -> None:
        self._pen = pen = Pen(log)
        self._state = state = pen.reader.state
        self._tell = tell
        self.since = pen.since
        self.tally = Tally(state, tell)
        self.machines = Machines()
        self._negotiator = Negotiator(pen.runner, pen.holder, policy, seed) if policy else None
        self._sightings: dict[str, Sighting] = {}
        self._pins: Pins | None = None
        if steering is not None:
            self._pins = Pins(state, self._sightings, steering.pin_timeout, self._aside, self._account)
        self._survey: Survey | None = None
        #: The schedds whose jobs are in the log, and for each that has been tried, what is wrong with it.
        self._covered = {job.schedd for job in state.jobs.values()}
        self._troubles: dict[str, str] = {}
        #: Those that do not answer, and since when.
        self._silent: dict[str, float] = {}
        #: The names that jobs' expressions read.
        self._reads: set[str] = set()
        #: The jobs that may need an event, and those that were in their queue before this run first saw it.
        self._unsettled: set[str] = set()
        self._found: set[str] = set()
        #: When HTCondor says that each running job began, which tells a new run from the last on the same slot.
        self._runs: dict[str, int] = {}
        self._told: set[str] = set()
        self._is_policy_failing = False

    @property
    def schedds(self) -> set[str]:
        return self._covered

    def advance(self, survey: Survey | None, reports: Sequence[Report], now: float, *, may_decide: bool = True) -> None:
        """Take in what has been heard, and run a cycle if one is due. `now` is on a monotonic clock."""
        self._note(self._pen.catch_up())
        known = len(self._covered), len(self._reads)
        for report in reports:
            self._take(report, now)
        if survey is not None:
            self._append(self._terms(survey))
            self._survey = survey
        if self._survey and (survey or known != (len(self._covered), len(self._reads))):
            self._append(self.machines.events(self._state, self._survey, self._covered, self._reads, now))
            self._unsettled.update(job for job, seen in self._sightings.items() if seen.run or self._is_silent(seen))
        # A shadow policy must choose before it sees what HTCondor chose, from the same jobs and the same room.
        is_shadow = self._negotiator is not None and self._pins is None
        self._settle(now, may_start=not is_shadow)
        if self._negotiator is not None and may_decide:
            self._negotiate(self._negotiator, now, is_shadow)
        self._settle(now, may_start=True)
        self.tally.close_round(self._state.now_ms, now)
        self._found.clear()

    def orders(self, schedd: str, now: float) -> Orders:
        if self._pins is None:
            return Orders()
        jobs = sorted(job for job in self._unsettled if job.rpartition("#")[0] == schedd)
        return replace(self._pins.orders(jobs, now), renew=not self._is_policy_failing)

    def _take(self, report: Report, now: float) -> None:
        name, state = report.schedd, self._state
        if report.trouble != self._troubles.get(name, ""):
            self._tell(f"schedd {name}: {report.trouble or 'all is well again'}")
            for job in self._jobs_of(name) if self._pins else ():
                self._sightings.setdefault(job.id, _as_logged(job))  # After a restart, this is all that is known.
                self._unsettled.add(job.id)
        self._troubles[name] = report.trouble
        if not report.is_answer:
            self._silent.setdefault(name, now)
            return
        self._silent.pop(name, None)
        self._covered.add(name)
        self._reads |= report.reads
        sighted = {seen.request.id: seen for seen in report.sightings}
        gone = [job.id for job in self._jobs_of(name) if job.id not in sighted] if report.is_whole else report.vanished
        for job_id in gone:
            if job_id in state.jobs:
                sighted[job_id] = replace(_as_logged(state.jobs[job_id]), phase=Phase.VANISHED)
        for job_id, seen in sighted.items():
            if job_id in state.jobs or not seen.phase.is_over or seen.submitted > self.since:
                self._sightings[job_id] = seen
                self._unsettled.add(job_id)
                self._announce(seen)
        if report.is_whole:
            self._found.update(sighted)

    def _announce(self, seen: Sighting) -> None:
        """Say that a job is left to HTCondor: for each gang, and otherwise once for each reason."""
        if seen.exclusion and seen.phase is Phase.IDLE and seen.request.id not in self._state.jobs:
            if seen.exclusion == GANG:
                self._tell(f"job {seen.request.id} is left to HTCondor: {GANG}")
            elif seen.exclusion not in self._told:
                self._told.add(seen.exclusion)
                self._tell(f"job {seen.request.id}, and any like it, is left to HTCondor: {seen.exclusion}")

    def _terms(self, survey: Survey) -> list[Event]:
        """The negotiator's knobs and users. Usage is taken once, to start the policy's own accounts from."""
        state = self._state
        events: list[Event] = [survey.knobs] if survey.knobs and survey.knobs.knobs != state.knobs else []
        for user in survey.users:
            logged = state.users.get(user.user, UserAdjusted(user.user))
            user = replace(user, real_priority=None) if state.machines else user
            if any(term not in (None, getattr(logged, name)) for name, term in asdict(user).items()):
                events.append(user)
        return events

    def _settle(self, now: float, may_start: bool) -> None:
        """Append until the log agrees with every sighting."""
        pending = [job for job in self._sightings if job in self._unsettled] if self._unsettled else []
        for _ in range(_MOST_STEPS):
            steps = {job: step for job in pending if (step := self._next_events(job, now, may_start))}
            events = [event for step in steps.values() for event in step]
            facts = self._append(sorted(events, key=lambda event: type(event) is JobObserved))  # Exits make room first.
            for fact in facts:
                if fact.refusal:  # It would only be refused again. The job's next sighting gets a new try.
                    steps.pop(getattr(fact.event, "job", None) or getattr(fact.event, "id", ""), None)
            pending = [job for job in steps if job in self._sightings]
        if may_start:
            self._unsettled = {job for job in self._unsettled if self._pins and self._pins.has_business_with(job)}

    def _next_events(self, job_id: str, now: float, may_start: bool) -> list[Event]:
        seen, job, pins = self._sightings[job_id], self._state.jobs.get(job_id), self._pins
        if job is not None and pins is None and job.status in (MATCHED, CLAIMING) and seen.phase is Phase.IDLE:
            return [ClaimWithdrawn(job_id, job.attempt, "steering has stopped")]
        if pins is not None and self._is_silent(seen) and not (job and self._has_claim(job, now)):
            seen = replace(seen, phase=Phase.IDLE, run=None)
        began_ms = seen.run.started_ms if seen.run else None
        events = reconcile.next_events(
            self._state,
            seen if pins is None else pins.steered(seen, now),
            is_same_run=began_ms is None or self._runs.get(job_id, began_ms) == began_ms,
            aside="" if pins is None else self._aside(job_id) or pins.hindrance(job, seen),
            may_start=may_start or job_id in self._found,
        )
        if job is None or not reconcile.is_running(job):
            self._runs.pop(job_id, None)
        elif began_ms is not None:
            self._runs.setdefault(job_id, began_ms)
        return events or (pins.next_events(job, seen, now) if pins and job else [])

    def _negotiate(self, negotiator: Negotiator, now: float, is_shadow: bool) -> None:
        for _ in range(3):  # The choice of policy, a tick, and then the cycle.
            events = negotiator.step(round(now * 1000)).events
            if negotiator.error is not None:
                self._tell(str(PolicyFailed.of(negotiator.error, "the policy")))
            if events and type(cycle := events[0]) is CycleCompleted:
                self._is_policy_failing = bool(cycle.error)
                facts = self._append([replace(cycle, shadow=is_shadow)])
                self._unsettled.update(job.id for fact in facts for job in fact.jobs)
                return
            self._append(events)

    def _append(self, events: Sequence[Event]) -> list[Fact]:
        return self._note(self._pen.append(events))

    def _note(self, facts: list[Fact]) -> list[Fact]:
        for fact in facts:
            if fact.refusal:
                self._tell(f"the log refused an event at position {fact.position}: {fact.refusal}")
                continue
            self.tally.take(fact, self._is_judged)
            for job in fact.jobs:
                seen = self._sightings.get(job.id)
                if seen and job.id not in self._state.jobs and seen.phase.is_over and seen.is_of(job):
                    del self._sightings[job.id]
                    self._runs.pop(job.id, None)
        return facts

    def _aside(self, job_id: str) -> str:
        if exclusion := job_id in self._sightings and self._sightings[job_id].exclusion:
            return f"left to HTCondor: {exclusion}"
        trouble = self._troubles.get(schedd := job_id.rpartition("#")[0])
        return f"schedd {schedd}: {trouble}" if trouble else ""

    def _account(self, slot: str, job: Job) -> str:
        return scrubbed(self.machines.account(slot, job, self._state.now_ms / 1000))

    def _is_judged(self, job_id: str) -> bool:
        """A start under a pin that was being cleared is where the policy once wanted it, so that is not judged."""
        seen = self._sightings.get(job_id)
        is_ours = seen is not None and not seen.exclusion and not (self._pins and seen.pin)
        return self._negotiator is not None and is_ours and job_id not in self._found

    def _is_silent(self, seen: Sighting) -> bool:
        return seen.request.schedd in self._silent

    def _has_claim(self, job: Job, now: float) -> bool:
        """A silent schedd's job keeps its room for as long as the collector shows that schedd on the machine."""
        if not reconcile.is_running(job):
            return False
        is_fresh = now < self._silent[job.schedd] + _CLAIM_NEWS_SECONDS
        return is_fresh or any(self.machines.has_claim(job.schedd, machine) for machine in job.machines)

    def _jobs_of(self, schedd: str) -> Iterable[Job]:
        return [job for job in self._state.jobs.values() if job.schedd == schedd]


def _as_logged(job: Job) -> Sighting:
    phase = Phase.RUNNING if reconcile.is_running(job) else Phase.IDLE
    return Sighting(phase, JobSubmitted(**asdict(reconcile.request_of(job))))
