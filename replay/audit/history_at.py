"""A past cycle's `History`, for calling a policy on it in a debugger."""

from matchlog.errors import MatchlogError
from matchlog.events.logs import Log, LogSource, using
from matchlog.events.model import FOREVER
from matchlog.events.reader import StateReader
from matchlog.events.snapshot import read_snapshots
from matchlog.policies import History
from matchlog.policies.runner import PolicyRunner
from matchlog.replay.open_files import OpenFiles
from matchlog.units import Time, parse_time, parse_whole
from matchlog.words import count, instant


def history_at(log: LogSource, at: Time | None = None, *, cycle: int | None = None) -> History:
    """What the policy saw in the last cycle up to log time `at`, in the cycle of that number, or in the log's last.

    Cycles are numbered from 1, as `why` and `verify` print them. The history stays valid for as long as you keep it.
    """
    if at is not None and cycle is not None:
        raise MatchlogError("give history_at a time or a cycle, not both")
    until_ms = FOREVER if at is None else round(parse_time("at", at) * 1000)
    number = FOREVER if cycle is None else parse_whole("cycle", cycle, 1)
    files = OpenFiles()
    opened = files.stack.enter_context(using(log))
    cycles, read = _last_cycle(opened, until_ms, number)
    if cycle is not None and cycles < number:
        raise MatchlogError(f"{opened.name} has {count(cycles, 'cycle')}, and so no cycle {number:,}")
    if not cycles:
        raise MatchlogError(f"{opened.name} has no cycle{'' if at is None else f' by {instant(until_ms)}'}")
    runner = PolicyRunner(StateReader.restore(opened, read))
    runner.reader.catch_up(read)
    return runner.history_keeping(files)


def _last_cycle(log: Log, until_ms: int, most: int) -> tuple[int, int]:
    """The number of the last cycle within both bounds, and the position that it read."""
    earlier = (each for each in read_snapshots(log) if each.fields.now_ms <= until_ms and each.fields.cycles <= most)
    reader = StateReader(log, next(earlier, None))
    state = reader.state
    for entry in log.entries(state.position):
        if entry.time_ms > until_ms or state.cycles == most:
            break
        reader.apply(entry)
    return state.cycles, state.read_position
