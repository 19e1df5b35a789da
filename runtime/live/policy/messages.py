"""What a negotiator and its policy's worker say to each other."""

from collections.abc import Callable

from msgspec import Struct

from matchlog.errors import MatchlogError
from matchlog.events.batch import Entry
from matchlog.events.snapshot import Snapshot
from matchlog.events.types import CycleCompleted, PolicyChosen

#: Between processes, each message is MessagePack, after its length in this many bytes.
LENGTH_BYTES = 8

#: Gives the log's next entries after a position, or none at its end. It blocks.
ReadPage = Callable[[int], list[Entry]]


class PolicyFault(MatchlogError):
    """The policy could not be loaded, hung, ran out of memory or ended its process. Its worker must be stopped."""


class Request(Struct):
    """Fold up to `position`, and then run a cycle if asked to."""

    position: int
    runs_cycle: bool
    #: The last entries up to there. The worker asks for any others that it lacks.
    entries: list[Entry]
    #: Where to start, in the first request.
    snapshot: Snapshot | None = None


class Reply(Struct, tag=True):
    cycle: CycleCompleted | None = None
    #: What the policy raised, and at which of its lines.
    traceback: str = ""
    #: For the negotiator to save, at the request's position.
    snapshot: bytes = b""


class PageWanted(Struct, tag=True):
    """Answered with the next entries of the log."""

    after: int


class Loaded(Struct, tag=True):
    policy: PolicyChosen


class Failed(Struct, tag=True):
    """A process's last message."""

    reason: str
