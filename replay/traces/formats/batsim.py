"""Batsim's workloads: one JSON object with `nb_res`, `jobs`, and the `profiles` that say what each job does."""

from collections.abc import Iterator

from msgspec import Struct

from matchlog.errors import InputError
from matchlog.events.model import FOREVER
from matchlog.events.types import JobSubmitted
from matchlog.replay.traces.formats.json_members import converted, members
from matchlog.replay.traces.machines.sizes import identical_machines
from matchlog.replay.traces.reader import ReadContext
from matchlog.replay.traces.record import JobRecord, Note
from matchlog.replay.traces.tables.cells import LARGEST
from matchlog.textfile import FilePath

_DELAYS = ("delay", "delayprofile")
_SEQUENCES = ("composed", "sequentialcompositionprofile")
_MAX_SEQUENCE_DEPTH = 50
_NEEDS_PLATFORM = "its profile is not a delay"


class _Job(Struct, gc=False):
    id: int | str
    subtime: float
    res: int
    profile: int | str
    walltime: float = -1
    user: int | str = ""


class _Profile(Struct, gc=False):
    type: str
    delay: float = 0
    seq: list[int | str] = []
    repeat: int = 1


def read(path: FilePath, context: ReadContext) -> Iterator[JobRecord]:
    """Read in two passes, since the profiles may come after the jobs. Only the profiles stay in memory."""
    context.remedies[_NEEDS_PLATFORM] = (
        "other profiles give work, not seconds, so only Batsim and a platform can time them; replay the jobs.csv that "
        "it writes, with --columns submit=submission_time,run=execution_time,cpus=requested_number_of_resources"
    )
    profiles: dict[str, _Profile] = {}
    for part, name, value, line in members(path, ["jobs"], ["profiles"]):
        if part == "profiles":
            profiles[name] = converted(_Profile, value, f"profile {name[:40]!r}", path, line)
        elif part == "nb_res" and 0 < (processors := converted(int, value, part, path, line)) < LARGEST:
            context.state_machines(identical_machines(1, processors))
    for part, _, value, line in members(path, ["jobs"], ["profiles"]):
        if part == "jobs":
            job = converted(_Job, value, "this job", path, line)
            try:
                yield _record(job, profiles)
            except ValueError as error:
                raise InputError(f"job {job.id!r}: {error}", path, line) from None


def _delay(name: str, profiles: dict[str, _Profile], depth: int = 0) -> float | None:
    """A profile's seconds, if it is made only of delays. A sequence is summed once, and replaced by the result."""
    profile = profiles.get(name)
    if profile is None:
        raise ValueError(f"there is no profile {name[:40]!r}")
    kind = profile.type.strip().lower()
    if kind not in _SEQUENCES:
        return profile.delay if kind in _DELAYS else None
    if depth == _MAX_SEQUENCE_DEPTH:
        raise ValueError(f"profile {name[:40]!r} holds itself, or is over {_MAX_SEQUENCE_DEPTH} sequences deep")
    parts = [_delay(str(part), profiles, depth + 1) for part in profile.seq]
    seconds = sum(filter(None, parts)) * min(max(profile.repeat, 0), LARGEST)
    profiles[name] = _Profile("work") if None in parts else _Profile("delay", seconds)
    return _delay(name, profiles)


def _record(job: _Job, profiles: dict[str, _Profile]) -> JobRecord:
    delay = _delay(str(job.profile), profiles)
    if not all(abs(value) < LARGEST for value in (job.subtime, job.res, job.walltime, delay or 0)):
        raise ValueError(f"each time and size must be a number below {LARGEST:.0e}")
    estimate_ms = max(round(job.walltime * 1000), 1) if job.walltime > 0 else FOREVER
    name, user = str(job.id), str(job.user)
    submit_ms = round(job.subtime * 1000) if job.subtime >= 0 else None
    record = JobRecord(JobSubmitted(name, user, job.res, estimate_ms, spread=True), submit_ms)
    if delay is None:
        record.drop_reason = _NEEDS_PLATFORM
    elif job.res < 1:
        record.drop_reason = "no processors"
    elif delay > 0:
        record.wall_ms = max(round(delay * 1000), 1)
        record.run_ms = min(record.wall_ms, estimate_ms)
        record.notes = (Note.CUT_TO_WALLTIME,) if record.run_ms < record.wall_ms else ()
    return record
