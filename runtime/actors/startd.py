"""The startd: it answers the claims on one machine, and reports how each job's work there ended.

A live startd also holds the machine's lease, and has an executor start and stop the work.
"""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from itertools import islice

from msgspec.structs import replace

from matchlog.events.fold import Fact
from matchlog.events.model import (
    CLAIMING,
    FOREVER,
    HELD,
    IDLE,
    RUNNING,
    STOPPING,
    Call,
    Exit,
    HoldCode,
    Job,
    Match,
    Member,
    Verdict,
)
from matchlog.events.state import PoolState
from matchlog.events.types import ClaimGranted, ClaimRefused, CoresLent, Event, JobExited, JobVacated, MachineAdvertised
from matchlog.runtime.actors.attempt import Attempt
from matchlog.runtime.actors.elsewhere import may_try_again, may_try_another
from matchlog.runtime.actors.job_policy import exit_verdict, has_policy, retry_verdict
from matchlog.runtime.actors.leases import Identity, LeaseHolder
from matchlog.runtime.actors.log_clock import LogClock
from matchlog.runtime.actors.orders import Adopted, Cause, Ending, Forget, KeepAlive, Order, Run, Start, Stop, Wait
from matchlog.runtime.actors.step import Step

CANNOT_START = "it could not be started"
_EXITED = Cause.EXITED  # CPython 3.11 is slow to look up a member of an enum.
_NOT_FOUND = "it did not outlive its startd"
#: The exit codes that `timeout` and the shell use for the same things.
TIMED_OUT, NOT_STARTED = 124, 127
#: How long the other nodes may outlast a node 0 that succeeded, so that those that are about to finish lose nothing.
NODE_0_GRACE_MS = 5000
#: An exit may carry a result of 1 MiB, and a batch holds 256 MiB. The rest go in the next step's batch.
_EVENTS_PER_STEP = 200
_HOLD_REASONS: dict[int, str] = {
    HoldCode.TRANSFER_INPUT: "Transfer input files failure",
    HoldCode.TRANSFER_OUTPUT: "Transfer output files failure",
    HoldCode.JOB_OUT_OF_RESOURCES: "it used more memory than it asked for",
}


def answer(
    state: PoolState, job: Job, machine: str, objection: str = "", match: Match | None = None
) -> ClaimGranted | ClaimRefused:
    """Grant or refuse a claim. The fold has checked the resources, and `objection` is the executor's reason to refuse.

    Give `match` if its cycle is not in the state yet.
    """
    attempt = job.attempt if match is None else match.attempt
    if state.machines[machine].draining:
        objection = "it is draining"
    if objection:
        return ClaimRefused(job.id, attempt, machine, objection)
    return ClaimGranted(job.id, attempt, machine)


def report(
    state: PoolState, job: Job, machine: str, ending: Ending, is_overtime: bool = False
) -> JobExited | JobVacated:
    """The event for the end of a job's work on this machine. `is_overtime` says that it was stopped at its deadline."""
    cause = ending.cause
    if cause is _EXITED:
        return JobExited(
            job.id, job.attempt, machine, ending.exit_code, ending.signal, ending.reason, result=ending.result
        )
    if cause is Cause.TIMED_OUT or (cause is Cause.STOPPED and is_overtime):
        reason = f"it passed its time limit of {job.time_limit_ms / 1000:g} s"
        code = 1 if job.is_success(TIMED_OUT, 0) else TIMED_OUT
        return JobExited(job.id, job.attempt, machine, 0 if ending.signal else code, ending.signal, reason)
    if cause is Cause.MACHINE_FAULT and may_try_again(state, job, machine):
        return JobVacated(job.id, job.attempt, machine, f"{CANNOT_START}: {ending.reason}", failed=True)
    if cause is Cause.JOB_FAULT and not ending.hold_code and may_try_another(state, job, machine):
        reason = f"{CANNOT_START} on {machine}, so it waits for another machine: {ending.reason}"
        return JobVacated(job.id, job.attempt, machine, reason, failed=True, avoid=True)
    if cause is Cause.MACHINE_FAULT or cause is Cause.JOB_FAULT:
        return _fail_or_hold(job, machine, ending)
    return replace(vacated(job, machine, ending.reason or f"{machine} shut down"), lost=cause is Cause.LOST)


def vacated(job: Job, machine: str, reason: str = "") -> JobVacated:
    """The job's work on this machine was cut short. `reason` is left out if the log asked for that, and so has one."""
    return JobVacated(job.id, job.attempt, machine, "" if job.status is STOPPING else reason)


def _fail_or_hold(job: Job, machine: str, ending: Ending) -> JobExited | JobVacated:
    """For a job that cannot run as it is. One with a policy is held, as in HTCondor, so that it is not retried.

    Its `retries` are spent only on a fault of the machine's, which may pass.
    """
    reason = ending.reason if ending.hold_code else f"{CANNOT_START}: {ending.reason}"
    if not (ending.hold_code or has_policy(job)):
        retry = retry_verdict(job, Exit(NOT_STARTED)) if ending.cause is Cause.MACHINE_FAULT else None
        return JobExited(job.id, job.attempt, machine, NOT_STARTED, reason=reason, verdict=retry, started=False)
    code = ending.hold_code or HoldCode.FAILED_TO_CREATE_PROCESS.value
    verdict = Verdict(HELD, _HOLD_REASONS.get(code, CANNOT_START), code, ending.hold_subcode)
    started = code in (HoldCode.TRANSFER_OUTPUT, HoldCode.JOB_OUT_OF_RESOURCES)
    return JobVacated(job.id, job.attempt, machine, reason, verdict=verdict, started=started)


def runs_of(
    job: Job, machine: str, devices: Mapping[str, Sequence[str]], others: Iterable[Run], waiting: Container[str] = ()
) -> list[Run]:
    """A run for each of the job's members on this machine, with devices that none of `others` has.

    If there are too few, it is on a reused claim, and gets those of its owner's waiting jobs.
    """
    lent: set[tuple[str, str]] = set()
    taken: set[tuple[str, str]] = set()
    for run in others:
        is_lent = run.job.id in waiting and run.job.owner == job.owner
        (lent if is_lent else taken).update((name, device) for name, ids in run.devices.items() for device in ids)
    free = {
        name: iter(sorted((each for each in ids if (name, each) not in taken), key=lambda each: (name, each) in lent))
        for name, ids in devices.items()
    }
    assert job.match is not None, "only a matched job runs"
    size = len(job.members or job.match.shares)
    return [
        Run(job, machine, rank, size, member.cpus, _take(free, member.resources))
        for rank, member in _members_on(job, machine)
    ]


def _members_on(job: Job, machine: str) -> list[tuple[int, Member]]:
    shares = job.match.shares if job.match else ()
    index, share = next((index, share) for index, share in enumerate(shares) if share.machine == machine)
    if job.members:
        return [(rank, job.members[rank]) for rank in share.members or range(len(job.members))]
    return [(index, Member(share.cpus, share.resources))]


def _take(free: dict[str, Iterator[str]], amounts: dict[str, int]) -> dict[str, tuple[str, ...]]:
    return {name: tuple(islice(ids, amounts.get(name, 0))) for name, ids in free.items()}


def machines_concerned(fact: Fact) -> set[str]:
    """The machines whose startds must step after a fact. In a large pool, most need not."""
    if fact.refusal:
        return set()
    names = {share.machine for job in fact.jobs for share in job.shares}
    names.add(getattr(fact.event, "machine", None) or getattr(fact.event, "actor", "").partition(":")[2])
    return names


class Startd:
    """Starts and stops work on one machine as the log asks, for as long as it holds the machine's lease."""

    def __init__(
        self,
        state: PoolState,
        offer: MachineAdvertised,
        identity: Identity,
        devices: Mapping[str, Sequence[str]],
        objection: Callable[[Job], str],
    ) -> None:
        self.name = offer.name
        #: Replace it to advertise again.
        self.offer = offer
        self.lease_holder = LeaseHolder(state, f"startd:{offer.name}", identity)
        self._state = state
        self._clock = LogClock(state)
        self._devices = devices
        self._objection = objection
        self._advertised: MachineAdvertised | None = None
        self._attempts: dict[tuple[int, int], Attempt] = {}
        self._attempt_of: dict[str, Attempt] = {}
        #: The keys of the runs that the log has dropped: those that have not yet ended, and those not yet forgotten.
        self._superseded: set[str] = set()
        self._unlogged: list[str] = []
        self._keep_alive_ms: int | None = None
        self._is_retiring = False

    @property
    def is_advertised(self) -> bool:
        return self.lease_holder.is_held and self.name in self._state.machines and self._advertised is self.offer

    def answer_early(self, job: Job, match: Match) -> ClaimGranted | None:
        """The grant for a match whose cycle is not in the log yet, or None if the answer must wait for the log."""
        if not self.is_advertised or self._is_retiring:
            return None
        event = answer(self._state, job, self.name, self._objection(job), match)
        return event if isinstance(event, ClaimGranted) else None

    def retire(self) -> None:
        """Stop every job, and leave the pool when they have gone."""
        self._is_retiring = True

    def on_wait(self, key: str, wait: Wait) -> None:
        if (attempt := self._attempt_of.get(key)) is None:
            return
        if not wait.is_over:
            attempt.waits.append(wait.awaited)
        elif wait.awaited in attempt.waits:
            attempt.waits.remove(wait.awaited)

    def adopt(self, runs: Iterable[Adopted]) -> None:
        """Carry on from an earlier startd of the same holder. The state must have all that it had read.

        A run that its watchdog does not know was never started, or has died. Either way its job is requeued.
        """
        found = {run.key: run for run in runs}
        endings = [run.ending for run in found.values() if run.ending]
        for key, job in self._jobs().items():
            if job.status is RUNNING or job.status is STOPPING:
                planned = runs_of(job, self.name, {}, ())
                known = {run.key: found.pop(run.key) for run in planned if run.key in found}
                own = [replace(run, devices=known[run.key].devices) if run.key in known else run for run in planned]
                self._track(key, job, own, min((run.started_ms for run in known.values()), default=0))
                endings += (Ending(run.key, Cause.LOST, reason=_NOT_FOUND) for run in own if run.key not in known)
        self._superseded |= found.keys()
        self._unlogged += found
        for ending in sorted(endings, key=lambda ending: ending.ended_ms or FOREVER):
            self.on_ending(ending)

    def on_ending(self, ending: Ending) -> None:
        if attempt := self._attempt_of.pop(ending.key, None):
            attempt.on_ending(ending)
        self._superseded.discard(ending.key)

    def step(self, now_ms: int) -> Step:
        if self._is_retiring and not (self._attempt_of or self._superseded):
            self.lease_holder.retire()
        self._clock.sync(now_ms)
        # After a restart, the first renewal shows what log time is, and so when the adopted runs ended.
        may_answer = self._advertised is not None
        lease = self._keep_lease(now_ms)
        jobs = self._jobs()
        stops = self._drop_superseded(jobs)
        orders: list[Order | Forget] = [*self._keep_alive(now_ms), *stops, *map(Forget, self._unlogged)]
        self._unlogged.clear()
        orders += self._stop_unwanted(jobs, now_ms)
        events: list[Event] = []
        if not self._is_retiring:
            orders += self._start_granted(jobs, now_ms)
        # While it is still stopping jobs, any that it gave back would be matched straight back to it.
        if may_answer and (not self._is_retiring or self.lease_holder.is_retiring):
            events += islice(filter(None, (self._answer(job, now_ms) for job in jobs.values())), _EVENTS_PER_STEP)
        deadlines = [attempt.deadline_ms for attempt in self._attempt_of.values() if not attempt.is_stopping]
        deadlines += (each.gang_ends_ms for each in self._attempts.values() if each.gang_ends_ms > now_ms)
        return Step([*events, *lease.events], min(lease.wake_ms, min(deadlines, default=FOREVER)), orders)

    def _jobs(self) -> dict[tuple[int, int], Job]:
        """The jobs that the log has on this machine, by position and attempt."""
        holders = self._state.holders.get(self.name, {}) if self.lease_holder.is_held else {}
        return {(job.position, job.attempt): job for job in map(self._state.jobs.__getitem__, holders)}

    def _drop_superseded(self, jobs: dict[tuple[int, int], Job]) -> list[Order]:
        """Let go of the attempts that the log no longer has, and stop any of their runs that are left."""
        stops: list[Order] = []
        for key in [key for key in self._attempts if key not in jobs]:
            attempt = self._attempts.pop(key)
            self._unlogged += attempt.keys
            for run in attempt.live:
                del self._attempt_of[run]
                self._superseded.add(run)
                stops.append(Stop(run))
        return stops

    def _keep_alive(self, now_ms: int) -> list[Order]:
        """If the log has taken all of this machine's runs away, they may be running elsewhere. They get no grace."""
        is_deposed = bool(self._superseded) and not self._attempt_of
        until_ms = 0 if is_deposed else self.lease_holder.until_ms
        if until_ms == self._keep_alive_ms or not (is_deposed or until_ms > now_ms):
            return []
        self._keep_alive_ms = until_ms
        return [KeepAlive(until_ms)]

    def _keep_lease(self, now_ms: int) -> Step:
        """Renew the lease. An ad goes in a renewal's batch, so the fold refuses it if the lease is another's."""
        must_advertise = not self.is_advertised and not self._is_retiring
        step = self.lease_holder.step(now_ms, renew=must_advertise)
        if not (must_advertise and step.events):
            return step
        self._advertised = self.offer
        return Step([*step.events, self.offer])

    def _stop_unwanted(self, jobs: dict[tuple[int, int], Job], now_ms: int) -> list[Order]:
        orders: list[Order] = []
        for key, attempt in self._attempts.items():
            job = jobs[key]
            if attempt.node_0_succeeded:
                attempt.gang_ends_ms = min(attempt.gang_ends_ms, now_ms + NODE_0_GRACE_MS)
            if attempt.live and not attempt.is_stopping:
                is_wanted = job.status is RUNNING and not (attempt.fault or self._is_retiring)
                attempt.is_overtime = is_wanted and now_ms >= attempt.deadline_ms
                if attempt.is_overtime or not is_wanted or now_ms >= attempt.gang_ends_ms:
                    attempt.is_stopping = True
                    fate = job.fate if job.status is STOPPING or is_wanted or attempt.fault else IDLE
                    orders += (Stop(run, fate) for run in attempt.live)
        return orders

    def _start_granted(self, jobs: dict[tuple[int, int], Job], now_ms: int) -> list[Order]:
        # Wait for any run that the log has dropped: its cores look free there, but it still uses them.
        if now_ms >= self.lease_holder.until_ms or self._superseded:
            return []
        orders: list[Order] = []
        for key, job in jobs.items():
            if job.status is RUNNING and key not in self._attempts:
                others = (run for attempt in self._attempts.values() for run in attempt.live.values())
                runs = runs_of(job, self.name, self._devices, others if self._devices else (), self._state.graph.waits)
                self._track(key, job, runs, now_ms)
                orders += map(Start, runs)
        return orders

    def _track(self, key: tuple[int, int], job: Job, runs: list[Run], started_ms: int) -> None:
        live = {run.key: run for run in runs}
        attempt = self._attempts[key] = Attempt(job, list(live), live, started_ms)
        self._attempt_of |= dict.fromkeys(live, attempt)

    def _answer(self, job: Job, now_ms: int) -> Event | None:
        if job.status is CLAIMING:
            is_asked = self.name in job.awaited and not self._is_retiring
            return answer(self._state, job, self.name, self._objection(job)) if is_asked else None
        attempt = self._attempts.get((job.position, job.attempt))
        if attempt is None:
            return vacated(job, self.name) if job.status is STOPPING else None
        if attempt.live and job.status is RUNNING and isinstance(job.task, Call) and not job.members:
            awaited = attempt.waits[0] if attempt.waits else None
            if awaited == self._state.graph.waits.get(job.id):
                return None
            return CoresLent(job.id, job.attempt, self.name, awaited is not None, awaited or ())
        is_in_grace = attempt.node_0_succeeded and job.status is RUNNING and now_ms < attempt.gang_ends_ms
        if attempt.live or (is_in_grace and len(job.shares) > 1 and not self._is_retiring):
            return None
        return self._report(job, attempt, now_ms)

    def _report(self, job: Job, attempt: Attempt, now_ms: int) -> Event:
        ending = attempt.fault or Ending("", Cause.EXITED, result=attempt.result)
        event = report(self._state, job, self.name, ending, attempt.is_overtime)
        if isinstance(event, JobVacated) or not event.started:
            return event
        ended_ms = now_ms if attempt.ended_ms is None else attempt.ended_ms
        # The startd read both of these log times after they were stamped, so the later result is the truer.
        log_time_ms = max(job.started_ms - attempt.started_ms, self._clock.log_time_ms(now_ms) - now_ms) + ended_ms
        verdict = exit_verdict(job, Exit(event.exit_code, event.signal), log_time_ms)
        event = event if attempt.ended_ms is None else replace(event, ended_ms=log_time_ms)
        return replace(event, verdict=verdict, ends_gang=attempt.node_0_succeeded)
