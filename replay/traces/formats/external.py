"""Finds and runs trace readers from outside matchlog: a user's own, or one that an installed package registers."""

from collections.abc import Iterator
from pathlib import Path

from matchlog import plugins
from matchlog.errors import InputError, MatchlogError
from matchlog.replay.traces.reader import ReadContext, ReadFunction, TraceReader
from matchlog.replay.traces.record import JobRecord
from matchlog.runtime.loader.errors import PolicyFailed
from matchlog.runtime.loader.functions import find_function
from matchlog.textfile import FilePath


def load_reader(source: str | ReadFunction) -> TraceReader | None:
    """From a reader, its `read` function, `file.py:name`, `module:name` or a registered name. None for other names."""
    name = None
    if isinstance(source, str):
        if ":" not in source:
            if (entry := plugins.registered(plugins.READERS, source)) is None:
                return None
            name, source = entry.name.lower(), f"{entry.module}:{entry.attr or ''}"
        source = find_function(source)[0]
    if isinstance(source, TraceReader):
        return TraceReader(name or source.name, source.read, source.recognise)
    if not callable(source):
        raise MatchlogError(f"a format is a name, a TraceReader or a function, not {source!r:.60}")
    return TraceReader(name or getattr(source, "__name__", "custom"), source)


def recognise_installed(path: FilePath, start: str, failures: list[str]) -> TraceReader | None:
    """The installed reader that recognises the file. One that is broken is skipped, and added to `failures`."""
    found = []
    for name in plugins.registered_names(plugins.READERS):
        try:
            if (reader := load_reader(name)) and reader.recognise(start):
                found.append(reader)
        except Exception as error:
            cause = error if isinstance(error, MatchlogError) else PolicyFailed.of(error, "recognise")
            failures.append(f"The installed reader {name} failed: {cause}")
    if len(found) > 1:
        choices = " or ".join(reader.name for reader in found)
        raise InputError(f"several installed readers recognise this file: give --format {choices}", path)
    return next(iter(found), None)


def read(reader: TraceReader, path: FilePath, context: ReadContext) -> Iterator[JobRecord]:
    """The reader's records. Whatever goes wrong in it becomes an error that names the file and the line."""
    if Path(path).is_file() and not Path(path).stat().st_size:
        raise InputError("the file is empty", path)
    context.line, is_empty = None, True
    try:
        for record in reader(path, context):
            if not isinstance(record, JobRecord):
                raise MatchlogError(f"reader {reader.name} must yield what context.job returns, not {record!r:.60}")
            is_empty = False
            yield record
    except InputError as error:
        raise error if error.path else InputError(error.cause, path, error.line or context.line) from None
    except MatchlogError as error:
        raise InputError(str(error), path, context.line) from None
    except (Exception, SystemExit) as error:
        raise InputError(str(PolicyFailed.of(error, f"reader {reader.name}")), path, context.line) from error
    if is_empty:
        context.assume(f"Reader {reader.name} found no job in {path}.")
