"""Reads what `--machines` names: files of machines, a folder of status dumps, or a log."""

from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from msgspec.structs import replace

from matchlog.errors import InputError
from matchlog.events.logs import is_log
from matchlog.policies.matching.backfill_slots import limit_backfill
from matchlog.replay.traces.assembly.pipes import rereadable
from matchlog.replay.traces.formats import matchlog_log
from matchlog.replay.traces.formats.recognition import STATUS, read_pool, recognise
from matchlog.replay.traces.machines.between_dumps import add_missed_machines
from matchlog.replay.traces.machines.files import without_backfill
from matchlog.replay.traces.machines.from_log import logged_periods
from matchlog.replay.traces.machines.series import DumpSeries
from matchlog.replay.traces.options import ReadOptions, as_paths
from matchlog.replay.traces.reader import ReadContext
from matchlog.replay.traces.trace import Trace
from matchlog.textfile import FilePath
from matchlog.words import count


def add_machines(sources: Sequence[FilePath], trace: Trace, copies: ExitStack) -> DumpSeries | None:
    """Give the trace its machines. A series of dumps is returned, for `add_periods` once the jobs are read."""
    paths = [path for source in sources for path in _files_of(source)]
    if len(paths) == 1 and is_log(paths[0]):
        _add_logged(paths[0], trace)
        return None
    pool = read_pool([rereadable(path, copies) for path in paths])
    if not pool.machines:
        raise InputError("no machine here has a core", sources[0])
    trace.machines, trace.dumped_claims = pool.machines, pool.claims
    trace.assumptions += pool.assumptions
    return pool.series


def _add_logged(path: FilePath, trace: Trace) -> None:
    context = ReadContext(ReadOptions(), [], [])
    deque(matchlog_log.read(path, context), maxlen=0)
    if not context.stated_machines:
        raise InputError("this log names no machine", path)
    trace.machines = without_backfill([*context.stated_machines.values()], trace.assumptions)
    trace.periods = logged_periods(context.machine_events, trace.machines)


def with_stray_dumps(paths: Sequence[FilePath], options: ReadOptions) -> tuple[list[FilePath], ReadOptions]:
    """A shell turns `--machines status-*` into one dump for `--machines`, and the others among the trace's files."""
    dumps = [path for path in paths if not options.format and recognise(path, options).name == STATUS]
    if not dumps or len(dumps) == len(paths):
        return list(paths), options
    return [path for path in paths if path not in dumps], replace(options, machines=as_paths(options.machines) + dumps)


def add_periods(series: DumpSeries, trace: Trace) -> None:
    if any(name.startswith("DEFRAG_") for name in trace.knobs):
        series.forget_defrag()
    names = {machine.name for machine in trace.machines}
    trace.periods = {name: periods for name, periods in series.periods(trace).items() if name in names}
    if trace.periods:
        trace.assumptions.append(
            f"Over {count(len(series.times_ms), 'status dump')}, {count(len(trace.periods), 'machine')} joined, left "
            "or drained. Each does so here at the same time under every policy, and evicts its jobs when it leaves."
        )
    add_missed_machines(trace, series.times_ms)


def settle_backfill(trace: Trace) -> None:
    """Backfill slots stay apart from their primary slots only if PREEMPT settles which job has a core."""
    if any("PREEMPT" in name and "resourceconflict" in text.lower() for name, text in trace.knobs.items()):
        trace.machines = limit_backfill(trace.machines)
    else:
        trace.machines = without_backfill(trace.machines, trace.assumptions)


def _files_of(source: FilePath) -> Sequence[FilePath]:
    if not Path(source).is_dir():
        return [source]
    if files := sorted(path for path in Path(source).iterdir() if path.is_file() and not path.name.startswith(".")):
        return files
    raise InputError("this folder has no status dumps in it", source)
