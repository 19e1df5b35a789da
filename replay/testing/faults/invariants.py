"""The invariants. The checker sees every simulated process start and end, whatever the log says of it."""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from matchlog.events import (
    ClaimGranted,
    CycleCompleted,
    Fact,
    Job,
    JobExited,
    JobPolicyFired,
    JobSubmitted,
    LeaseEnded,
    LeaseRenewed,
    Status,
)
from matchlog.events.index import IndexedReader
from matchlog.events.model import COMPLETED, FOREVER, HELD, IDLE, REMOVED, Command, HoldCode
from matchlog.events.state import PoolState
from matchlog.replay.audit.verify import verify
from matchlog.replay.testing.faults.executor import Machine
from matchlog.replay.testing.faults.workload import LICENCES, RETRIES, Work
from matchlog.replay.testing.faults.world import Store, World
from matchlog.runtime.actors.orders import Cause, Ending, Run
from matchlog.runtime.actors.startd import CANNOT_START
from matchlog.runtime.loader.policy import NamedPolicy
from matchlog.words import instant

if TYPE_CHECKING:
    from matchlog.replay.testing.faults.drivers import Driver

LOST = "an acknowledged job was lost"
OVERCOMMITTED = "a machine or a limit was overcommitted"
RAN_TWICE = "a job ran twice at once"
STUCK = "a job never ended"
FREED_EARLY = "the log let go of a job that could still be running"
REPEATED = "something happened again that may happen once"
RAISED = "a policy could not cope with the state that it was given"
DISAGREEMENT = "two folds of one log disagree"
DISOBEYED = "a job's own policy was not obeyed"
GIVEN_WORK = "a machine was given work while its lease had lapsed"
TOO_EARLY = "a job started before its parents had succeeded, or before its time"
MISREPORTED = "a user log has the wrong events for a job"

_LAUNCH_FAULTS = {Cause.MACHINE_FAULT, Cause.JOB_FAULT}
#: In event numbers: submitted; then runs, evictions, and holds with their releases; then terminated or aborted.
_EVENT_ORDER = re.compile(r"000( 001 004|( 001)? 012 013)*(( 001)? 005|( 001)?( 012)? 009)")


class Evidence(NamedTuple):
    text: str
    #: In log time.
    time_ms: int
    job: str | None

    def __str__(self) -> str:
        return f"at {instant(self.time_ms)}: {self.text}"


class InvariantChecker:
    def __init__(self, world: World, store: Store) -> None:
        self.works: dict[str, Work] = {}
        #: The errors that a policy raises on purpose, as the log has them.
        self.tolerated_errors: Container[str] = ()
        #: The first evidence against each invariant that has been broken.
        self.violations: dict[str, Evidence] = {}
        #: By the work's name: the job's last record, its runs that are alive, and how each attempt's runs ended.
        self.outcomes: dict[str, Job] = {}
        #: The content of each user log, by path.
        self.user_logs = defaultdict[str, bytes](bytes)
        self._periodic_holds = Counter[str]()
        self._retry_due_ms: dict[str, int] = {}
        self._live = defaultdict[str, dict[int, Run]](dict)
        self._endings = defaultdict[str, dict[int, list[tuple[Run, Ending]]]](lambda: defaultdict(list))
        self._started: set[str] = set()
        self._holders: dict[str, str] = {}
        self._permits: dict[tuple[str, str], int] = {}
        self._on_machine = defaultdict[str, dict[int, Run]](dict)
        self._world = world
        self._store = store
        store.watchers.append(self._on_fact)

    def work_of(self, job: Job) -> Work:
        assert isinstance(job.task, Command)
        return self.works[job.task.argv[1]]

    def _violated(self, invariant: str, what: object, job: str | None = None, time_ms: int | None = None) -> None:
        self.violations.setdefault(invariant, Evidence(str(what), time_ms or self._store.state.now_ms, job))

    def started(self, run: Run, machine: Machine) -> None:
        name, attempt = self.work_of(run.job).name, run.job.attempt
        for other in self._live[name].values():
            if other.job.attempt != attempt or other.rank == run.rank:
                self._violated(RAN_TWICE, f"{name} started on {machine.name} while it ran on {other.machine}")
        if run.key in self._started or name in self.outcomes:
            self._violated(REPEATED, f"{name} started again as {run.key}")
        self._check_start(self.work_of(run.job), run.job)
        self._started.add(run.key)
        self._live[name][id(run)] = self._on_machine[machine.name][id(run)] = run
        self._check_room(machine)
        self._world.counts["restarted job"] += bool(self._endings[name])
        self._world.counts["gang member"] += run.size > 1

    def _check_start(self, work: Work, job: Job) -> None:
        if unmet := [parent.name for parent in work.parents if not self._has_succeeded(parent)]:
            self._violated(TOO_EARLY, f"{work.name} started before {unmet}")
        if job.started_ms < max(work.request.not_before_ms, self._retry_due_ms.get(work.name, 0)):
            self._violated(TOO_EARLY, f"{work.name} started at log time {job.started_ms}")
        self._world.counts["start after parents"] += bool(work.parents)

    def _has_succeeded(self, work: Work) -> bool:
        job = self.outcomes.get(work.name)
        return job is not None and job.status is COMPLETED and not (job.exit_code or job.signal)

    def _check_room(self, machine: Machine) -> None:
        runs = self._on_machine[machine.name].values()
        gpus = [gpu for run in runs for gpu in run.devices.get("gpus", ())]
        if sum(run.cpus for run in runs) > machine.cpus or len(set(gpus)) != len(gpus):
            self._violated(OVERCOMMITTED, f"{machine} runs {[(run.key, run.cpus, run.devices) for run in runs]}")
        if any(len(run.devices.get("gpus", ())) < _gpus_wanted(run) for run in runs):
            self._violated(OVERCOMMITTED, f"{machine} had no GPU left for a job that needs one")
        licensed = [name for name, runs in self._live.items() if runs and self.works[name].is_licensed]
        if len(licensed) > LICENCES:
            self._violated(OVERCOMMITTED, f"{licensed} all use one of {LICENCES} licences")

    def ended(self, run: Run, ending: Ending) -> None:
        name = self.work_of(run.job).name
        del self._live[name][id(run)], self._on_machine[run.machine][id(run)]
        self._endings[name][run.job.attempt].append((run, ending))

    def permitted(self, holder: str, machine: Machine, for_ms: int) -> None:
        """Record how long a watchdog would let jobs live. Few leases end under a job, so check each as if it did."""
        self._permits[f"startd:{machine.name}", holder] = self._world.now_ms + for_ms

    def could_not_launch(self, run: Run, ending: Ending) -> None:
        self._endings[self.work_of(run.job).name][run.job.attempt].append((run, ending))

    def _on_fact(self, fact: Fact) -> None:
        match None if fact.refusal else fact.event:
            case LeaseRenewed(actor, holder):
                self._holders[actor] = holder
            case LeaseEnded(actor, reason="its lease ran out"):
                if self._permits.get((actor, self._holders[actor]), 0) > self._world.now_ms:
                    self._violated(FREED_EARLY, f"the lease of {actor} ended while its watchdog still let jobs run")
            case CycleCompleted(error=error) if error and error not in self.tolerated_errors:
                self._violated(RAISED, error, next((job.id for job in self._store.state.idle), None))
            case ClaimGranted(machine=machine) if self._store.state.leases[f"startd:{machine}"].is_lapsed:
                self._violated(GIVEN_WORK, fact.event)
            case JobPolicyFired(verdict=verdict):
                self._check_verdict(fact.jobs[0], verdict.fate)
        for job in fact.jobs:
            work = self.work_of(job)
            if type(fact.event) is JobSubmitted:
                if work.id:
                    self._violated(REPEATED, f"{work.name} was queued as both {work.id} and {job.id}")
                work.id = job.id
            if stranded := [run.machine for run in self._live[work.name].values() if run.machine not in job.machines]:
                self._violated(FREED_EARLY, f"{work.name} is on {stranded} after {fact.event}")
            if type(fact.event) is JobExited and job is fact.jobs[0] and work.request.retries and job.has_exited:
                self._retry_due_ms[work.name] = fact.time_ms + work.request.retry_delay_ms * 2 ** (
                    job.counters.completions - 1
                )
                self._world.counts["delayed retry"] += 1
            if job.status in (COMPLETED, REMOVED):
                self._world.counts["failed parent"] += bool(job.failed_ancestor)
                self.outcomes[work.name] = job
                if not self._is_explained(work, job):
                    self._violated(LOST, f"nothing that {work.name} did explains its end by {fact.event}")
                if job.status is COMPLETED and not self._has_run_enough(work, job):
                    self._violated(DISOBEYED, f"{work.name} {work.policy}, but ended by {fact.event}")
                self._world.counts["retried job"] += work.policy == "retries" and job.counters.completions > 0
                self._world.counts["no-op job"] += work.request.noop is not None
            self._world.counts["preemption"] += job.reason.startswith("preempted") and not job.shares

    def _check_verdict(self, job: Job, fate: Status) -> None:
        self._periodic_holds[job.id] += fate is HELD
        if self._periodic_holds[job.id] > 1:
            self._violated(DISOBEYED, f"{job.id} asked to be held only once")
        if fate is IDLE and job.counters.hold and job.counters.hold.hold_code == HoldCode.USER_REQUEST:
            self._violated(DISOBEYED, f"{job.id} was released from its owner's hold")

    def _has_run_enough(self, work: Work, job: Job) -> bool:
        """Whether a completed job has exited as often as its policy asks, and no more."""
        earlier = job.counters.completions
        if retries := work.request.retries:
            is_retried = (job.exit_code or job.signal) and Cause.JOB_FAULT not in self._causes(work, job)
            return earlier == retries if is_retried else earlier <= retries
        if work.request.noop is not None or work.policy not in ("retries", "is held at its first exit"):
            return earlier <= (work.policy == "is held once")  # Periodic expressions are evaluated at an exit too.
        if earlier >= len(self._endings[work.name]):
            return False
        if work.policy == "retries":
            return earlier == RETRIES if job.exit_code or job.signal else earlier <= RETRIES
        return earlier == 1

    def _causes(self, work: Work, job: Job) -> set[Cause]:
        """How the runs of the job's last attempt ended."""
        return {ending.cause for _, ending in self._endings[work.name][job.attempt]}

    def _is_explained(self, work: Work, job: Job) -> bool:
        """Whether the job's logged end matches what its processes, its policy or its owner did."""
        if work.request.noop is not None:
            return job.attempt == 0
        endings = self._endings[work.name][job.attempt]
        if job.status is REMOVED:
            has_failed_parent = any(
                each.name in self.outcomes and not self._has_succeeded(each) for each in work.parents
            )
            if has_failed_parent or self._store.state.now_ms >= work.request.deadline_ms:
                return True
            is_unstartable = bool(work.policy and self._causes(work, job) & _LAUNCH_FAULTS)
            return work.is_unwanted or is_unstartable or (work.policy == "is removed once it runs" and job.attempt > 0)
        exits = [(run, ending.exit_code) for run, ending in endings if ending.cause is Cause.EXITED]
        if not (job.exit_code or job.signal):
            return sum(run.cpus for run, code in exits if not code) >= work.request.cpus
        if job.reason.startswith(CANNOT_START):
            return bool(self._causes(work, job) & _LAUNCH_FAULTS)
        if "time limit" in job.reason:
            return work.request.time_limit_ms < FOREVER and bool(self._causes(work, job) - _LAUNCH_FAULTS)
        return any(code == job.exit_code for _, code in exits)

    @property
    def is_finished(self) -> bool:
        have_ended = all(work.is_acknowledged and work.name in self.outcomes for work in self.works.values())
        return have_ended and not self._store.state.user_logs.unwritten

    def close(self, drivers: Sequence["Driver"]) -> None:
        """Run the checks that need the whole run."""
        state = self._store.state
        for work in self.works.values():
            if job := state.jobs.get(work.id):
                self._violated(STUCK, f"job {job.id} is still {job.status.value}, long after the last fault", job.id)
            elif work.name not in self.outcomes:
                self._violated(LOST if work.is_acknowledged else STUCK, f"{work.name} is not in the pool")
            elif work.request.user_log:
                self._check_user_log(work)
        # A job that is left has been reported, and only some folds have its private parts.
        for driver in () if state.jobs else drivers:
            driver.catch_up()
            if differences := _differences(driver.state, state):
                self._violated(DISAGREEMENT, f"{driver.writer} differs in {differences}")
        self._check_index()

    def _check_index(self) -> None:
        reader = IndexedReader(self._store.log)
        reader.catch_up()
        found = {
            job_id: record.job.status
            for job_id, record in reader.find([job.id for job in self.outcomes.values()]).items()
        }
        if found != {job.id: job.status for job in self.outcomes.values()} or {*reader.state.jobs} != {
            *self._store.state.jobs
        }:
            self._violated(DISAGREEMENT, f"the index has {found}")

    def _check_user_log(self, work: Work) -> None:
        heading = rf"^(\d+) \(0*{work.id.partition('.')[0]}\."
        story = " ".join(re.findall(heading, self.user_logs[work.request.user_log].decode(), re.MULTILINE))
        if not _EVENT_ORDER.fullmatch(story) or story.endswith("005") != (self.outcomes[work.name].status is COMPLETED):
            self._violated(MISREPORTED, f"{work.name}: {story}")

    def verify(self, policies: Sequence[NamedPolicy]) -> None:
        verdict = verify(self._store.log, *policies, snapshots=True)
        if first := verdict.first_divergence:
            what = f"run again from the log, cycle {first.cycle} would {first.replayed} rather than {first.recorded}"
            self._violated(DISAGREEMENT, what, time_ms=round(first.time * 1000))
        elif not verdict.ok:
            self._violated(DISAGREEMENT, f"verify found {verdict.damage}")


def _gpus_wanted(run: Run) -> int:
    return (run.job.members[run.rank] if run.job.members else run.job).resources.get("gpus", 0)


def _differences(one: PoolState, other: PoolState) -> list[str]:
    def view(state: PoolState, name: str) -> object:
        value: Any = state.ends() if name == "_ends" else getattr(state, name)
        return list(value) if name == "idle" else (value.free, value.times_ms) if name == "cores" else value

    compared = set(PoolState.__slots__) - {"changed_machines", "machine_updates"}  # Those serve one reader's caches.
    return [name for name in sorted(compared) if view(one, name) != view(other, name)]
