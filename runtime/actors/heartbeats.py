"""What a process knows of its own heartbeats and of others'. They go to a table beside the log, and are overwritten.

The driver repeats a round. It sends a beat for the leases that the process holds, reads the table if a monitor wants
it, folds the log up to the head that the store gave, and then calls `record` and steps the actors.
"""

from collections.abc import Mapping

from matchlog.events.logs.records import Heartbeat

#: A holder that sends no beat for this long counts as silent.
SILENCE_MS = 6_000
_BEATS_PER_TIMEOUT = 3


def beat_interval_ms(timeout_ms: int) -> int:
    return timeout_ms // _BEATS_PER_TIMEOUT


class Heartbeats:
    def __init__(self) -> None:
        #: When the last round began. Whatever the log held by then has been folded.
        self.sent_ms = 0
        #: The last beat of each actor, as read in that round. None if the table was not read.
        self.table: Mapping[str, Heartbeat] | None = None
        #: Set by a monitor. A process that watches no lease never reads the table.
        self.is_table_wanted = False

    def record(self, sent_ms: int, table: Mapping[str, Heartbeat] | None) -> None:
        self.sent_ms, self.table, self.is_table_wanted = sent_ms, table, False

    def last_beat_ms(self, actor: str, holder: str) -> int:
        """The store's time at that holder's last beat, or 0 if it has sent none."""
        beat = (self.table or {}).get(actor)
        return beat.time_ms if beat and beat.holder == holder else 0
