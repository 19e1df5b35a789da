"""The startd: it answers the claims on one machine, and reports how each job's work there ended.

A live startd also holds the machine's lease, and has an executor start and stop the work.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice

from msgspec import Struct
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
    Result,
    Verdict,
)
from matchlog.events.state import PoolState
from matchlog.events.types import ClaimGranted, ClaimRefused, CoresLent, Event, JobExited, JobVacated, MachineAdvertised
from matchlog.runtime.actors.job_policy import exit_verdict, has_policy
from matchlog.runtime.actors.leases import Identity, LeaseHolder
from matchlog.runtime.actors.orders import Cause, Ending, KeepAlive, Order, Run, Start, Stop
from matchlog.runtime.actors.step import Step

CANNOT_START = "it could not be started"
#: A job that a machine cannot start is tried elsewhere, until that has happened this many times.
MAX_LAUNCHES = 12
#: The exit codes that `timeout` and the shell use for the same things.
TIMED_OUT, NOT_STARTED = 124, 127
#: How long the other nodes may outlast a node 0 that succeeded, so that those that are about to finish lose nothing.
NODE_0_GRACE_MS = 5000
_HOLD_REASONS: dict[int, str] = {
    HoldCode.TRANSFER_INPUT: "Transfer input files failure",
    HoldCode.TRANSFER_OUTPUT: "Transfer output files failure",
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


def deadline_ms(job: Job, started_ms: int) -> int:
    """When a job that started then is stopped for passing its time limit."""
    return started_ms + job.time_limit_ms


def report(
    state: PoolState, job: Job, machine: str, ending: Ending, is_overtime: bool = False
) -> JobExited | JobVacated:
    """The event for the end of a job's work on this machine. `is_overtime` says that it was stopped at its deadline."""
    cause = ending.cause
    if cause is Cause.EXITED:
        return JobExited(
            job.id, job.attempt, machine, ending.exit_code, ending.signal, ending.reason, result=ending.result
        )
    if cause is Cause.TIMED_OUT or (cause is Cause.STOPPED and is_overtime):
        reason = f"it passed its time limit of {job.time_limit_ms / 1000:g} s"
        return JobExited(job.id, job.attempt, machine, 0 if ending.signal else TIMED_OUT, ending.signal, reason)
    if cause is Cause.MACHINE_FAULT and _may_try_elsewhere(state, job, machine):
        return JobVacated(job.id, job.attempt, machine, f"{CANNOT_START}: {ending.reason}", failed=True)
    if cause is Cause.MACHINE_FAULT or cause is Cause.JOB_FAULT:
        return _fail_or_hold(job, machine, ending)
    return vacated(job, machine, ending.reason or f"{machine} shut down")


def vacated(job: Job, machine: str, reason: str = "") -> JobVacated:
    """The job's work on this machine was cut short. `reason` is left out if the log asked for that, and so has one."""
    return JobVacated(job.id, job.attempt, machine, "" if job.status is STOPPING else reason)


def _fail_or_hold(job: Job, machine: str, ending: Ending) -> JobExited | JobVacated:
    """For a job that cannot run as it is. One with a policy is held, as in HTCondor, so that it is not retried."""
    reason = ending.reason if ending.hold_code else f"{CANNOT_START}: {ending.reason}"
    if not (ending.hold_code or has_policy(job)):
        return JobExited(job.id, job.attempt, machine, NOT_STARTED, reason=reason, started=False)
    code = ending.hold_code or HoldCode.FAILED_TO_CREATE_PROCESS.value
    verdict = Verdict(HELD, _HOLD_REASONS.get(code, CANNOT_START), code, ending.hold_subcode)
    return JobVacated(job.id, job.attempt, machine, reason, verdict=verdict, started=code == HoldCode.TRANSFER_OUTPUT)


def _may_try_elsewhere(state: PoolState, job: Job, machine: str) -> bool:
    """Whether a job that this machine could not start has tries left, and other machines are large enough for it."""
    if state.failed_launches.get(job.id, 0) + 1 >= MAX_LAUNCHES:
        return False
    share = state.holders[machine][job.id]
    others = [other for other in state.machines.values() if other.name != machine and not other.draining]
    return sum(other.cpus for other in others) >= job.cpus and any(
        (job.spread or job.members or other.cpus >= share.cpus)
        and all(other.capacity(name) >= amount for name, amount in share.resources.items())
        for other in others
    )


def runs_of(job: Job, machine: str, devices: Mapping[str, Sequence[str]], others: Iterable[Run]) -> list[Run]:
    """A run for each of the job's members on this machine, with devices that none of `others` has."""
    taken = {(name, device) for run in others for name, ids in run.devices.items() for device in ids}
    free = {name: iter([device for device in ids if (name, device) not in taken]) for name, ids in devices.items()}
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


class _Attempt(Struct):
    """One attempt's work on this machine, from its start until the log has its end."""

    job: Job
    live: dict[str, Run]
    started_ms: int
    is_stopping: bool = False
    is_overtime: bool = False
    #: The first of its runs to end badly. That is what the startd reports for the whole attempt.
    fault: Ending | None = None
    result: Result | None = None
    #: How many waits for other jobs its function is in.
    waits: int = 0
    #: In a gang that ends with node 0: whether that has succeeded here, and when the other nodes are to be stopped.
    node_0_succeeded: bool = False
    gang_ends_ms: int = FOREVER

    @property
    def ends_with_node_0(self) -> bool:
        return self.job.attrs.get("parallelshutdownpolicy") == '"WAIT_FOR_NODE0"'

    @property
    def deadline_ms(self) -> int:
        return deadline_ms(self.job, self.started_ms)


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
        self._devices = devices
        self._objection = objection
        self._advertised: MachineAdvertised | None = None
        self._attempts: dict[tuple[int, int], _Attempt] = {}
        self._attempt_of: dict[str, _Attempt] = {}
        self._keep_alive_ms = 0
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

    def on_wait(self, key: str, change: int) -> None:
        """A run has begun (1) or ended (-1) a wait for other jobs, which may need its cores."""
        if attempt := self._attempt_of.get(key):
            attempt.waits += change

    def on_ending(self, ending: Ending) -> None:
        attempt = self._attempt_of.pop(ending.key)
        run = attempt.live.pop(ending.key)
        attempt.result = attempt.result or ending.result
        if attempt.ends_with_node_0:
            was_cut_off = ending.cause is Cause.STOPPED and attempt.node_0_succeeded
            if run.rank and (ending.cause is Cause.EXITED or was_cut_off):
                return  # As in HTCondor, node 0's exit alone is the job's result.
            if ending.cause is Cause.EXITED and not (ending.exit_code or ending.signal):
                attempt.node_0_succeeded = True
        if attempt.fault is None and (ending.cause is not Cause.EXITED or ending.exit_code or ending.signal):
            attempt.fault = ending

    def step(self, now_ms: int) -> Step:
        if self._is_retiring and not self._attempt_of:
            self.lease_holder.retire()
        lease = self._keep_lease(now_ms)
        holders = self._state.holders.get(self.name, {}) if self.lease_holder.is_held else {}
        jobs = {(job.position, job.attempt): job for job in map(self._state.jobs.__getitem__, holders)}
        orders: list[Order] = []
        if self.lease_holder.until_ms > self._keep_alive_ms:
            self._keep_alive_ms = self.lease_holder.until_ms
            orders.append(KeepAlive(self._keep_alive_ms))
        orders += self._stop_unwanted(jobs, now_ms)
        events: list[Event] = []
        if not self._is_retiring:
            orders += self._start_granted(jobs, now_ms)
        if (
            not self._is_retiring or self.lease_holder.is_retiring
        ):  # Else its jobs would be matched straight back to it.
            events += filter(None, (self._answer(job, now_ms) for job in jobs.values()))
        deadlines = [attempt.deadline_ms for attempt in self._attempt_of.values() if not attempt.is_stopping]
        deadlines += (each.gang_ends_ms for each in self._attempts.values() if each.gang_ends_ms > now_ms)
        return Step([*events, *lease.events], min(lease.wake_ms, min(deadlines, default=FOREVER)), orders)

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
        for key, attempt in list(self._attempts.items()):
            job = jobs.get(key)
            if attempt.node_0_succeeded:
                attempt.gang_ends_ms = min(attempt.gang_ends_ms, now_ms + NODE_0_GRACE_MS)
            if not attempt.live and job is None:
                del self._attempts[key]
            elif attempt.live and not attempt.is_stopping:
                is_wanted = job is not None and job.status is RUNNING and not (attempt.fault or self._is_retiring)
                attempt.is_overtime = is_wanted and now_ms >= attempt.deadline_ms
                if attempt.is_overtime or not is_wanted or now_ms >= attempt.gang_ends_ms:
                    attempt.is_stopping = True
                    fate = job.fate if job and (job.status is STOPPING or is_wanted or attempt.fault) else IDLE
                    orders += (Stop(run, fate) for run in attempt.live)
        return orders

    def _start_granted(self, jobs: dict[tuple[int, int], Job], now_ms: int) -> list[Order]:
        # Wait for any attempt that the log has dropped: its cores look free there, but its runs still use them.
        if now_ms >= self.lease_holder.until_ms or not self._attempts.keys() <= jobs.keys():
            return []
        orders: list[Order] = []
        for key, job in jobs.items():
            if job.status is RUNNING and key not in self._attempts:
                others = (run for attempt in self._attempts.values() for run in attempt.live.values())
                runs = {run.key: run for run in runs_of(job, self.name, self._devices, others if self._devices else ())}
                attempt = self._attempts[key] = _Attempt(job, runs, now_ms)
                self._attempt_of |= dict.fromkeys(runs, attempt)
                orders += map(Start, runs.values())
        return orders

    def _answer(self, job: Job, now_ms: int) -> Event | None:
        if job.status is CLAIMING:
            is_asked = self.name in job.awaited and not self._is_retiring
            return answer(self._state, job, self.name, self._objection(job)) if is_asked else None
        attempt = self._attempts.get((job.position, job.attempt))
        if attempt is None:
            return vacated(job, self.name) if job.status is STOPPING else None
        if attempt.live and job.status is RUNNING and isinstance(job.task, Call) and not job.members:
            lent = attempt.waits > 0
            return CoresLent(job.id, job.attempt, self.name, lent) if lent != job.has_lent_cores else None
        is_in_grace = attempt.node_0_succeeded and job.status is RUNNING and now_ms < attempt.gang_ends_ms
        if attempt.live or (is_in_grace and len(job.shares) > 1 and not self._is_retiring):
            return None
        return self._report(job, attempt, now_ms)

    def _report(self, job: Job, attempt: _Attempt, now_ms: int) -> Event:
        ending = attempt.fault or Ending("", Cause.EXITED, result=attempt.result)
        event = report(self._state, job, self.name, ending, attempt.is_overtime)
        if isinstance(event, JobVacated) or not event.started:
            return event
        log_time_ms = job.started_ms + now_ms - attempt.started_ms
        verdict = exit_verdict(job, Exit(event.exit_code, event.signal), log_time_ms)
        return replace(event, verdict=verdict, ends_gang=attempt.node_0_succeeded)
