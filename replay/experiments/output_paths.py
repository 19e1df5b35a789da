"""Where a replay writes. Each place is checked before anything runs, so a mistake wastes no run and loses no file."""

import os
import re
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from os.path import realpath
from pathlib import Path
from typing import NamedTuple

from matchlog.errors import InputError
from matchlog.events.logs import is_log
from matchlog.events.logs.sqlite import refuse_to_overwrite
from matchlog.replay.results.csv import HEADINGS
from matchlog.runtime.loader.policy import NamedPolicy
from matchlog.textfile import FilePath


class OutputKind(NamedTuple):
    name: str
    #: How every file of this kind starts.
    start: re.Pattern[bytes]


OUTCOMES_CSV = OutputKind("table of outcomes", re.compile(",".join(HEADINGS).encode() + rb"(,what_if)?\r?\n"))
REPORT = OutputKind("report", re.compile(rb'(?s)\s*<!doctype html>.*href="data:,">\n<title>Replay of '))


def log_paths(
    log: FilePath | None,
    policies: Sequence[NamedPolicy],
    what_ifs: Sequence[str | None] = (),
    labels: Sequence[str] = (),
) -> Sequence[Path | None]:
    """One for each policy, with its what-if. With several, `run.db` becomes `run-easy.db`, `run-grow-easy.db`."""
    if log is None:
        return [None] * len(policies)
    given = Path(log)
    refuse_to_overwrite(given)
    if len(policies) == 1:
        return [given]
    paths = [given.with_stem(f"{given.stem}-{name}") for name in _names(policies, what_ifs, labels)]
    for path in paths:
        refuse_to_overwrite(path)
    return paths


def _names(policies: Sequence[NamedPolicy], what_ifs: Sequence[str | None], labels: Sequence[str]) -> Iterable[str]:
    prefixes = [re.sub(r"\W+", "-", what_if)[:60] + "-" if what_if else "" for what_if in what_ifs]
    functions = [
        re.sub(r"\W+", "-", label)[:60]
        if label and not label.startswith(policy.name)
        else re.sub(r"\W", "", policy.name.rpartition(":")[2])
        for policy, label in zip_longest(policies, labels)
    ]
    names = [prefix + function for prefix, function in zip_longest(prefixes, functions, fillvalue="")]
    return (name if names.count(name) == 1 else f"{name}-{number}" for number, name in enumerate(names, 1))


def check_outputs(outputs: Iterable[tuple[FilePath | None, OutputKind]], in_use: Iterable[FilePath | None]) -> None:
    """An output replaces only an empty file or one of its own kind, and never one that this replay uses."""
    taken = {realpath(path) for path in in_use if path is not None}
    for output, kind in outputs:
        if output is None:
            continue
        path = Path(output)
        if realpath(path) in taken:
            raise InputError("this replay already uses that file: choose another name", output)
        if path.is_dir():
            raise InputError("this is a folder: name a file to write", output)
        if not path.parent.is_dir():
            raise InputError("its folder does not exist", output)
        if not os.access(path if path.exists() else path.parent, os.W_OK):
            raise InputError("there is no permission to write it", output)
        if path.is_file() and is_log(path):
            raise InputError("this is a log, and a log is never overwritten", output)
        if path.is_file() and not _is_replaceable(path, kind):
            raise InputError(f"this file exists and is not matchlog's {kind.name}: choose another name", output)
        taken.add(realpath(path))


def _is_replaceable(path: Path, kind: OutputKind) -> bool:
    if not path.stat().st_size:
        return True
    with path.open("rb") as file:
        return kind.start.match(file.read(1024)) is not None
