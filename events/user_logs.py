"""The entries that are due in jobs' user logs. The fold queues them, and a startd writes and acknowledges them."""

from enum import IntEnum

from msgspec import Struct

from matchlog.events.model import Exit, Job, Value, Verdict


class UserLogEvent(IntEnum):
    """HTCondor's event numbers."""

    SUBMIT = 0
    EXECUTE = 1
    EVICTED = 4
    TERMINATED = 5
    ABORTED = 9
    HELD = 12
    RELEASED = 13


class UserLogEntry(Value, frozen=True):
    """One entry. It holds only public data, since snapshots include it."""

    #: Its number among all of the pool's entries.
    serial: int
    time_ms: int
    kind: UserLogEvent
    job: str
    machine: str = ""
    exit: Exit | None = None
    hold: Verdict | None = None


class UserLogs(Struct):
    #: The file of each job in the pool that has one.
    paths: dict[str, str] = {}
    #: By owner and file, oldest first.
    unwritten: dict[str, dict[str, list[UserLogEntry]]] = {}
    serial: int = 0
    #: The time of the first entry, which tells this pool's entries from those of another in the same file.
    first_ms: int = 0

    def add(self, kind: UserLogEvent, job: Job, time_ms: int, exit: Exit | None = None) -> None:
        """Queue an entry, if the job has a user log."""
        if (path := self.paths.get(job.id)) is None:
            return
        self.serial += 1
        self.first_ms = self.first_ms or time_ms
        machine = job.match.machine if job.match else ""
        hold = job.counters.hold if kind is UserLogEvent.HELD else None
        entry = UserLogEntry(self.serial, time_ms, kind, job.id, machine, exit, hold)
        self.unwritten.setdefault(job.owner, {}).setdefault(path, []).append(entry)
        if kind is UserLogEvent.TERMINATED or kind is UserLogEvent.ABORTED:
            del self.paths[job.id]

    def take(self, owner: str, path: str, through: int) -> list[UserLogEntry]:
        """Remove a file's entries up to that serial number, and return them."""
        files = self.unwritten.get(owner, {})
        entries = files.get(path, [])
        taken = [entry for entry in entries if entry.serial <= through]
        del entries[: len(taken)]
        if taken and not entries:
            del files[path]
            if not files:
                del self.unwritten[owner]
        return taken
