"""A live pool as its users see it. Times are log times, in seconds."""

import shlex
import time
from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec import Struct

from matchlog.events.logs.records import Heartbeat
from matchlog.events.model import FOREVER, RUNNING, STOPPING, Call, Job, Machine
from matchlog.events.private import is_whole
from matchlog.events.rules.leases import NEGOTIATOR
from matchlog.events.state import Lease, PoolState
from matchlog.runtime.actors.heartbeats import SILENCE_MS
from matchlog.runtime.live import lockfile

#: What a running job is shown as while its machine is lost. It may still be running there.
DISCONNECTED = "disconnected"

#: The store's heartbeats. With them, an actor is known to be silent even if no schedd is left to log that.
Beats = Mapping[str, Heartbeat] | None


class JobView(Struct, frozen=True):
    id: str
    owner: str
    status: str
    priority: int
    cpus: int
    resources: dict[str, int]
    members: int
    speculative: bool
    submitted: float
    started: float | None
    #: How long this attempt has run so far.
    run_time: float
    estimate: float | None
    #: Whether it has a reservation, and when that starts, if the estimates tell.
    reserved: bool
    expected_start: float | None
    machines: tuple[str, ...]
    attempts: int
    #: Why it was last held, refused, stopped or put back.
    reason: str
    #: "(private)" for another user's job.
    command: str
    key: str
    #: The parents that it still waits for, and the time that it waits for.
    waits_for: tuple[str, ...]
    not_before: float | None
    deadline: float | None
    #: Whether it is running, and has lent its cores while it waits for other jobs.
    lends_cores: bool


class MachineView(Struct, frozen=True):
    name: str
    #: One of idle, busy, draining, drained, backed-off and lost.
    state: str
    reason: str
    cpus: int
    free_cpus: int
    resources: dict[str, int]
    used: dict[str, int]
    jobs: list[str]


class PoolView(Struct, frozen=True):
    machines: list[MachineView]
    #: How many jobs have each status.
    jobs: dict[str, int]
    #: Whether a negotiator holds its lease, and the names of the schedds that hold theirs.
    negotiator: bool
    schedds: list[str]
    policy: str | None
    position: int
    time: float
    #: What is wrong with the policy, if it raised in its last cycle, was stopped or was replaced by its fallback.
    policy_fault: str = ""

    @property
    def missing(self) -> list[str]:
        """What the pool lacks before it can run a job."""
        machines = [machine for machine in self.machines if machine.state != "lost"]
        parts = {"negotiator": self.negotiator and self.policy, "schedd": self.schedds, "machine": machines}
        return [name for name, part in parts.items() if not part]

    @property
    def problems(self) -> list[str]:
        """Why the pool is unwell, if it is."""
        sick = [machine for machine in self.machines if machine.state in ("lost", "backed-off")]
        return [
            *(f"it has no {part}" for part in self.missing),
            *(f"machine {machine.name} is {machine.state}" for machine in sick),
            *filter(None, [self.policy_fault]),
        ]


def present_ms(state: PoolState) -> int:
    """The time now. Log time moves only with events, so this also reads the host's clock."""
    return max(state.now_ms, time.time_ns() // 1_000_000)


def queue(state: PoolState, jobs: Iterable[Job], beats: Beats = None, now_ms: int | None = None) -> list[JobView]:
    now_ms = present_ms(state) if now_ms is None else now_ms
    disconnected = disconnected_jobs(state, beats)
    return [_job(state, job, job.id in disconnected, now_ms) for job in sorted(jobs, key=lambda job: job.position)]


def disconnected_jobs(state: PoolState, beats: Beats) -> set[str]:
    """The jobs that were running on a machine that is lost."""
    return _running_under(state, _lost_actors(state, beats))


def _lost_actors(state: PoolState, beats: Beats) -> set[str]:
    """The actors that have a lease, and are known to be dead or silent."""
    dead = set(filter(lockfile.is_dead, {lease.holder for lease in state.leases.values()}))

    def is_silent(actor: str, lease: Lease) -> bool:
        if beats is None:
            return False
        beat = beats.get(actor)
        age_ms = beat.age_ms if beat and beat.holder == lease.holder else present_ms(state) - state.now_ms
        return age_ms > min(lease.lease_ms, SILENCE_MS)

    leases = state.leases.items()
    return {actor for actor, lease in leases if lease.is_lapsed or lease.holder in dead or is_silent(actor, lease)}


def _running_under(state: PoolState, actors: set[str]) -> set[str]:
    machines = (actor.removeprefix("startd:") for actor in actors if actor.startswith("startd:"))
    return {job for name in machines for job in state.holders.get(name, ()) if state.jobs[job].status is RUNNING}


def _job(state: PoolState, job: Job, is_disconnected: bool, now_ms: int) -> JobView:
    reservation = state.reservations.get(job.id)
    started = job.started if job.status in (RUNNING, STOPPING) else None
    return JobView(
        job.id,
        job.owner,
        DISCONNECTED if is_disconnected else job.status.value,
        job.priority,
        job.cpus,
        job.resources,
        len(job.members) or 1,
        job.speculative,
        job.submitted,
        started,
        0 if started is None else round(now_ms / 1000 - started, 3),
        None if job.estimate_ms >= FOREVER else job.estimate,
        reservation is not None,
        None if reservation is None or reservation.start_ms is None else reservation.start,
        job.machines,
        job.attempt,
        job.reason,
        _command(job),
        job.key,
        state.graph.awaited_by(job),
        job.not_before_ms / 1000 if job.not_before_ms > state.now_ms else None,
        job.deadline_ms / 1000 if job.deadline_ms < FOREVER else None,
        job.has_lent_cores,
    )


def _command(job: Job) -> str:
    if job.task is None:
        return ""
    if isinstance(job.task, Call):
        parts = (job.task.arguments_json[1:-1], job.task.keywords_json[1:-1]) if is_whole(job.task) else ("...",)
        return f"{job.task.name}({', '.join(filter(None, parts))})"
    return shlex.join(job.task.argv) if is_whole(job.task) else "(private)"


def pool(state: PoolState, beats: Beats = None, counts: Counter[str] | None = None) -> PoolView:
    """Give the `counts` of jobs by status if they are known, so that the jobs need not be read."""
    dead = _lost_actors(state, beats)
    counts = Counter(job.status.value for job in state.jobs.values()) if counts is None else counts
    disconnected = len(_running_under(state, dead))
    counts = counts + Counter({RUNNING.value: -disconnected, DISCONNECTED: disconnected})
    actors = sorted(state.leases.keys() - dead)
    return PoolView(
        [_machine(state, state.machines[name], dead) for name in sorted(state.machines)],
        dict(sorted(counts.items())),
        NEGOTIATOR in actors,
        [actor.removeprefix("schedd:") for actor in actors if actor.startswith("schedd:")],
        state.policy.name if state.policy else None,
        state.position,
        state.now_ms / 1000,
        state.policy_faults.describe(state.policy),
    )


def _machine(state: PoolState, machine: Machine, dead: set[str]) -> MachineView:
    jobs, backoff = list(state.holders[machine.name]), state.backoffs.get(machine.name)
    if f"startd:{machine.name}" in dead:
        word = "lost"
    elif machine.name in state.drained:
        word = "draining" if jobs else "drained"
    else:
        word = "backed-off" if backoff else "busy" if jobs else "idle"
    reason = backoff.reason if backoff else ""
    return MachineView(
        machine.name, word, reason, machine.cpus, machine.free_cpus, machine.resources, machine.used, jobs
    )
