"""Readers of recorded workloads. A file's format is recognised by its content.

An SWF file alone is read straight into the trace. Everything else is imported only when it is needed.
"""

from collections.abc import Sequence
from contextlib import ExitStack
from os.path import exists, isdir
from typing import TYPE_CHECKING

from matchlog.errors import InputError, MatchlogError
from matchlog.events.logs import is_log
from matchlog.replay.traces.assembly.pipes import rereadable
from matchlog.replay.traces.formats import swf
from matchlog.replay.traces.machines.sizes import describe_machines
from matchlog.replay.traces.options import ReadOptions, as_paths
from matchlog.replay.traces.trace import Trace, TraceJob
from matchlog.textfile import FilePath, read_start
from matchlog.words import count

if TYPE_CHECKING:
    from matchlog.replay.traces.machines.series import DumpSeries

__all__ = ["ReadOptions", "Trace", "TraceJob", "read_trace", "read_trace_or_empty"]


def read_trace(paths: FilePath | Sequence[FilePath], options: ReadOptions = ReadOptions()) -> Trace:  # noqa: B008
    """Read and check a whole trace, so that a bad line is found before anything runs. Several files are merged."""
    files = as_paths(paths)
    with ExitStack() as on_failure:
        trace = on_failure.enter_context(read_trace_or_empty(files, options))
        if not len(trace):
            raise InputError(_why_empty(trace), ", ".join(map(str, files)))
        on_failure.pop_all()
        return trace


def read_trace_or_empty(paths: Sequence[FilePath], options: ReadOptions) -> Trace:
    """As `read_trace`, but a trace in which no job can be replayed is no error."""
    if not paths:
        raise MatchlogError("name at least one trace")
    with ExitStack() as copies, ExitStack() as on_failure:
        trace = on_failure.enter_context(Trace())
        if any(map(isdir, paths)):
            from matchlog.replay.traces.assembly.folder import with_folders_opened

            paths, options, trace.assumptions = with_folders_opened(paths, options)
        paths = [rereadable(path, copies) for path in paths]
        if len(paths) > 1 and any(map(exists, as_paths(options.machines))):
            from matchlog.replay.traces.machines.read import with_stray_dumps

            paths, options = with_stray_dumps(paths, options)
        series = _add_machines(options, trace, copies)
        is_swf = len(paths) == 1 and _is_swf(paths[0], options)
        if options.config or options.condor_version or not is_swf or any(each.attrs for each in trace.machines):
            from matchlog.replay.traces.assembly.settings import add_knobs

            add_knobs(paths, options, trace)
        if any("backfillslot" in each.attrs for each in trace.machines):
            from matchlog.replay.traces.machines.read import settle_backfill

            settle_backfill(trace)
        if is_swf:
            trace.format = "swf"
            swf.read(paths[0], trace)
        else:
            from matchlog.replay.traces.assembly.read import assemble

            assemble(paths, options, trace)
        if not trace.records:
            raise InputError("the file has a header but no jobs", paths[0])
        if series is not None:
            from matchlog.replay.traces.machines.read import add_periods

            add_periods(series, trace)
        if len(trace) and (options.since is not None or options.until is not None):
            from matchlog.replay.traces.assembly.window import cut

            cut(trace, options)
        if options.userprio is not None:
            from matchlog.replay.traces.assembly.settings import add_userprio

            add_userprio(options.userprio, trace)
        if len(trace) and options.warm_up is not None:
            from matchlog.replay.traces.assembly.window import warm_up

            warm_up(trace, options.warm_up)
        on_failure.pop_all()
        return trace


def _is_swf(path: FilePath, options: ReadOptions) -> bool:
    if options.format:
        return options.format == "swf"
    return not (options.columns or options.separator or is_log(path)) and swf.recognise(read_start(path))


def _add_machines(options: ReadOptions, trace: Trace, copies: ExitStack) -> "DumpSeries | None":
    if isinstance(options.machines, str) and not exists(options.machines):  # noqa: PTH110 (Path fails on a long name)
        trace.machines = describe_machines(options.machines)
    elif options.machines is not None:
        from matchlog.replay.traces.machines.read import add_machines

        return add_machines(as_paths(options.machines), trace, copies)
    return None


def _why_empty(trace: Trace) -> str:
    causes = [
        f"{count(number, 'job')}: {reason}" + (f" ({trace.remedies[reason]})" if reason in trace.remedies else "")
        for reason, number in trace.dropped.most_common()
    ]
    return f"no job can be replayed. {'; '.join(causes)}"
