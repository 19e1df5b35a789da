"""Sorts the files of a folder, such as one that `condor gather` filled, into a trace and its options."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from matchlog.errors import InputError
from matchlog.replay.traces.formats import recognition
from matchlog.replay.traces.options import ReadOptions
from matchlog.textfile import FilePath
from matchlog.words import listed

_JOBS, _OTHER_JOBS, _UNUSED = "jobs", "other jobs", "unused"
#: These hold one kind of file each. Other folders within may be other pools or runs, and are not looked into.
_SERIES = {"status": recognition.STATUS, "userprio": recognition.USERPRIO}
#: A file of such a name that cannot be read is an error, and not just some other file.
_NEEDED = re.compile(r"history|events?|eventlog|queue|status|userprio|condor_config", re.IGNORECASE)
#: Any lines of `NAME = value` read as a configuration, so only its name can tell that one is meant.
_CONFIG_NAME = re.compile(r"config|\.conf$", re.IGNORECASE)


class Inputs(NamedTuple):
    paths: list[FilePath]
    options: ReadOptions
    notes: list[str]


def with_folders_opened(paths: Sequence[FilePath], options: ReadOptions) -> Inputs:
    """The paths with each folder replaced by its files of jobs. Its other files fill the options that are not given."""
    jobs: list[FilePath] = []
    found = defaultdict[str, list[Path]](list)
    for path in paths:
        if not Path(path).is_dir():
            jobs.append(path)
            continue
        kinds = _files_by_kind(Path(path), options)
        if not (own := kinds.pop(_JOBS, None) or kinds.pop(_OTHER_JOBS, None)):
            raise InputError("this folder has no file of jobs in it, such as a history or an event log", path)
        jobs += own
        for kind, files in kinds.items():
            found[kind] += files
    options = replace(
        options,
        machines=options.machines or found[recognition.STATUS] or None,
        config=options.config or _only_config(found[recognition.CONFIG]),
        userprio=options.userprio or max(found[recognition.USERPRIO], key=lambda path: path.name, default=None),
    )
    unused = sorted(path.name for path in found[_UNUSED] + found[_OTHER_JOBS])
    return Inputs(jobs, options, [f"These files in the folder are not used: {listed(unused)}."] if unused else [])


def _files_by_kind(folder: Path, options: ReadOptions) -> dict[str, list[Path]]:
    kinds = defaultdict[str, list[Path]](list)
    for name, kind in _SERIES.items():
        kinds[kind] += _files_in(folder / name)
    for path in _files_in(folder):
        kinds[_kind_of(path, options)].append(path)
    return {kind: files for kind, files in kinds.items() if files}


def _files_in(folder: Path) -> Iterator[Path]:
    """Hidden and empty files are left out: a schedd that has run nothing has an empty history."""
    try:
        paths = sorted(folder.iterdir()) if folder.is_dir() else []
    except OSError as error:
        raise InputError(f"cannot list this folder: {error.strerror}", folder) from None
    return (path for path in paths if not path.name.startswith(".") and path.is_file() and path.stat().st_size)


def _kind_of(path: Path, options: ReadOptions) -> str:
    try:
        found = recognition.recognise(path, options)
    except InputError:
        if _NEEDED.match(path.name):
            raise
        return _UNUSED
    if found.name in (recognition.STATUS, recognition.USERPRIO):
        return found.name
    if found.name == recognition.CONFIG and _CONFIG_NAME.search(path.name):
        return found.name
    # A replay's own log or table may have been written into the folder.
    if found.jobs is None or found.is_guess or found.name == recognition.OWN_LOG:
        return _UNUSED
    return _JOBS if found.name.startswith("htcondor-") else _OTHER_JOBS


def _only_config(paths: list[Path]) -> Path | None:
    """The file named `condor_config` is the one that names the others. Copies that agree count as one."""
    paths = [path for path in paths if path.name == "condor_config"] or paths
    if len({path.read_bytes() for path in paths}) > 1:
        raise InputError(f"--config must choose among {listed(list(map(str, paths)))}", paths[0].parent)
    return next(iter(paths), None)
