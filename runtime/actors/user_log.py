"""The text of an HTCondor user log, as `condor_wait` and the other readers of its event logs expect it."""

import time
from hashlib import sha256

from msgspec import Struct

from matchlog.events.model import Exit
from matchlog.events.state import PoolState
from matchlog.events.user_logs import UserLogEntry, UserLogEvent

_MOST_ENTRIES = 2_000


class PendingEntries(Struct, frozen=True, array_like=True):
    """What is to be appended to one file."""

    path: str
    #: Tells these entries from others in the file: another pool's, or those that name it by another path.
    mark: str
    #: The serial number and text of each.
    entries: list[tuple[int, str]]


def pending_entries(state: PoolState, owner: str) -> list[PendingEntries]:
    """The oldest unwritten entries of an owner's files, up to a limit that keeps each write short."""
    found, room = [], _MOST_ENTRIES
    for path, entries in state.user_logs.unwritten.get(owner, {}).items():
        mark = sha256(repr((state.user_logs.first_ms, owner, path)).encode()).hexdigest()[:12]
        found.append(PendingEntries(path, mark, [(entry.serial, _text(entry)) for entry in entries[:room]]))
        if (room := room - len(entries)) <= 0:
            break
    return found


def _text(entry: UserLogEntry) -> str:
    cluster, _, proc = entry.job.rpartition("#")[2].partition(".")
    when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(entry.time_ms // 1000))
    return f"{entry.kind:03} ({cluster:0>3}.{proc:0>3}.000) {when} " + "\n\t".join(_lines(entry))


def _lines(entry: UserLogEntry) -> list[str]:
    match entry.kind:
        case UserLogEvent.SUBMIT:
            return ["Job submitted from host: <matchlog>"]
        case UserLogEvent.EXECUTE:
            return [f"Job executing on host: <{entry.machine.rpartition('@')[2]}>", f"SlotName: {entry.machine}"]
        case UserLogEvent.EVICTED if entry.exit:
            requeued = ["(0) Job terminated and was requeued", *_usage("Run"), *_termination(entry.exit)]
            return ["Job was evicted.", *requeued, "Its policy put it back in the queue"]
        case UserLogEvent.EVICTED:
            return ["Job was evicted.", "(0) CPU times", *_usage("Run"), "It was stopped, and put back in the queue"]
        case UserLogEvent.TERMINATED:
            return ["Job terminated.", *_termination(entry.exit or Exit()), *_usage("Run", "Total")]
        case UserLogEvent.ABORTED:
            return ["Job was aborted."]  # Readers allow only one more line, and the mark uses it.
        case UserLogEvent.HELD:
            assert entry.hold is not None, "every hold has a verdict"
            reason = " ".join(entry.hold.reason.replace("\0", " ").split()) or "Reason unspecified"
            return ["Job was held.", reason, f"Code {entry.hold.hold_code} Subcode {entry.hold.hold_subcode}"]
        case UserLogEvent.RELEASED:
            return ["Job was released.", "It is idle again"]


def _termination(result: Exit) -> list[str]:
    if result.signal:
        return [f"(0) Abnormal termination (signal {result.signal})", "(0) No core file"]
    return [f"(1) Normal termination (return value {result.code})"]


def _usage(*spans: str) -> list[str]:
    """Readers need these lines. A pool measures neither CPU time nor bytes."""
    times = [
        f"\tUsr 0 00:00:00, Sys 0 00:00:00  -  {span} {side} Usage" for span in spans for side in ("Remote", "Local")
    ]
    return times + [f"0  -  {span} Bytes {way} By Job" for span in spans for way in ("Sent", "Received")]
