"""Puts a dumped queue into an empty pool. The dumps differ in age, and where they disagree the queue is right."""

from collections.abc import Sequence

from msgspec.structs import replace

from matchlog.classad import Ad
from matchlog.events.ads.convert import UNQUEUED, split_job_id
from matchlog.events.model import JobRequest, Machine, Share
from matchlog.events.state import PoolState
from matchlog.events.types import JobObserved, JobSubmitted, MachineAdvertised
from matchlog.policies.matching.slot_ad import is_claimed_in_ad
from matchlog.replay.dumps.read import Dumps, placeholder_job
from matchlog.replay.simulator.log_writer import SimulatedLogWriter
from matchlog.replay.simulator.warm_start import limits_of, observed_start, recorded_machines
from matchlog.words import count

#: The attributes, of a job or else of its slot, that say when the present run began.
_STARTED = ("jobcurrentstartdate", "jobstart", "enteredcurrentstatus", "enteredcurrentactivity")


def first_submission_ms(dumps: Dumps) -> int:
    return min((_submitted_ms(job, dumps) for job in dumps.jobs()), default=dumps.now_ms)


def add_queue(writer: SimulatedLogWriter, dumps: Dumps, ended: Sequence[JobRequest]) -> list[str]:
    """Submit each job when it really was, and start those that are running. Returns what was assumed."""
    state, notes = writer.state, []
    on_slots = [*dumps.running.items(), *((str(job.ad.get("remotehost", "")), job) for job in dumps.running_elsewhere)]
    # With machines that are only a size, such as 4x8, a running job goes wherever there is room.
    has_names = any(map(has_ad, dumps.slots.values()))
    running = [(slot, job) for slot, job in on_slots if not has_names or recorded_machines(state, slot)]
    if flocked := len(on_slots) - len(running):
        notes.append(f"Left out as running on no machine of the dump: {count(flocked, 'job')}.")
    if later := sum(qdate > dumps.now for job in dumps.jobs() if isinstance(qdate := job.ad.get("qdate"), int)):
        notes.append(f"Taken to be in the queue, though submitted after that moment: {count(later, 'job')}.")
    for job in sorted([*dumps.waiting, *(job for _, job in running)], key=lambda job: _submitted_ms(job, dumps)):
        writer.append(job, _submitted_ms(job, dumps))
    claims = {name: slot for name, slot in dumps.slots.items() if slot.static and is_claimed_in_ad(slot)}
    for name, job in running:
        slot = claims.pop(name, None)
        slot = slot if slot and _holder_of(slot)[1] in ("", name_of(job)[1]) else None  # Else it has changed hands.
        if job.id in state.jobs and (start := _start_of(job, name, slot, state)):
            started_ms = _date_ms((slot.attrs if slot else {}) | job.attrs, _STARTED, dumps)
            writer.append(replace(start, started_ms=started_ms), dumps.now_ms)
    gone = set(map(name_of, (*dumps.waiting, *ended)))
    busy = [slot for slot in claims.values() if slot.attrs.get("activity") != '"Idle"' and _holder_of(slot) not in gone]
    if others := sum(_add_placeholder(writer, slot, number, dumps) for number, slot in enumerate(busy, 1)):
        notes.append(
            f"The queue lacks the jobs on {count(others, 'slot')}. If it leaves out users or schedds, it also lacks "
            "their waiting jobs: condor_q -global -allusers -long gives all."
        )
    return notes


def has_ad(slot: MachineAdvertised) -> bool:
    """False for a machine that was given only as a size."""
    return bool(slot.attrs.keys() & {"name", "machine"})


def name_of(job: JobRequest) -> tuple[str, str]:
    """The owner, and `cluster.proc`. One file may name the schedd in its ids where another does not."""
    return job.owner, split_job_id(job.id)[1]


def _holder_of(slot: MachineAdvertised) -> tuple[str, str]:
    """The same for the job that a slot's ad names."""
    return placeholder_job(slot, "").owner, slot.attrs.get("jobid", "").strip('"')


def _start_of(job: JobSubmitted, name: str, slot: MachineAdvertised | None, state: PoolState) -> JobObserved | None:
    """A job holds the whole of its slot, which after a claim's reuse can be larger than its request."""
    machines = recorded_machines(state, name)
    if not machines or job.members:
        return observed_start(state, state.jobs[job.id], name)
    return JobObserved(job.id, (_share(machines[0], slot or job),), limits_of(job.attrs))


def _add_placeholder(writer: SimulatedLogWriter, slot: MachineAdvertised, number: int, dumps: Dumps) -> bool:
    """Start a job on a busy slot that no job of the queue has, unless those leave no room for it."""
    for machine in recorded_machines(writer.state, slot.name)[:1]:
        share, started_ms = _share(machine, slot), _date_ms(slot.attrs, _STARTED, dumps)
        if machine.has_room(share.cpus, share.resources):
            job = placeholder_job(slot, f"{UNQUEUED}{number}")
            attrs = job.attrs | {"qdate": str(started_ms // 1000)}
            writer.append(replace(job, resources=share.resources, attrs=attrs), dumps.now_ms)
            writer.append(JobObserved(job.id, (share,), limits_of(slot.attrs), started_ms), dumps.now_ms)
            return True
    return False


def _share(machine: Machine, size: MachineAdvertised | JobRequest) -> Share:
    resources = {name: amount for name, amount in size.resources.items() if amount and "*" not in name}
    return Share(machine.name, machine.cpus if machine.static else size.cpus, resources)


def _submitted_ms(job: JobRequest, dumps: Dumps) -> int:
    return _date_ms(job.attrs, ["qdate"], dumps)


def _date_ms(attrs: dict[str, str], names: Sequence[str], dumps: Dumps) -> int:
    """The first of those dates that the ad has, and at the latest the time of the dumps."""
    dates = (date for date in map(Ad(attrs).get, names) if isinstance(date, int | float) and date > 0)
    return round(1000 * min(next(dates, dumps.now), dumps.now))
