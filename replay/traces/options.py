"""The options that say how to read a trace."""

from collections.abc import Callable, Sequence
from os import PathLike
from typing import Any, TypedDict

from msgspec import Struct

from matchlog.errors import MatchlogError
from matchlog.textfile import FilePath
from matchlog.units import FOREVER, Duration, Time

#: A format's name, `file.py:reader`, or the reader itself.
FormatSource = str | Callable[..., Any]


def as_paths(paths: FilePath | Sequence[FilePath] | None) -> list[FilePath]:
    return [paths] if isinstance(paths, str | PathLike) else list(paths or ())


class ReadArguments(TypedDict, total=False):
    """The `ReadOptions` that users give as keywords, but for `machines`, of which `sweep` takes several."""

    config: FilePath | None
    userprio: FilePath | None
    condor_version: str | None
    since: Time | None
    until: Time | None
    warm_up: Duration | None
    columns: str | None
    timezone: str | None
    date_format: str | None
    format: FormatSource | None
    separator: str | None


class ReadOptions(Struct, frozen=True, kw_only=True):
    #: One or more `condor_status` dumps or a folder of them, a LAPIS pool file, or a description such as `64x8`.
    machines: FilePath | Sequence[FilePath] | None = None
    #: The pool's HTCondor configuration, and a `condor_userprio` dump.
    config: FilePath | None = None
    userprio: FilePath | None = None
    #: The pool's version of HTCondor, such as `25.14`. By default, what its configuration or its ads state.
    condor_version: str | None = None
    #: Only the jobs submitted in this time are measured, in the pool as it stood at `since`.
    since: Time | None = None
    until: Time | None = None
    #: The jobs submitted in this much time at the start, or after `since`, fill the pool but are not measured.
    warm_up: Duration | None = None
    #: The jobs that ended after this time are read as if they had not finished.
    ended_by_ms: int = FOREVER
    #: What a table's columns mean, such as `submit=Queued,run=Seconds`.
    columns: str | None = None
    #: The zone of dates that name none, such as `America/Chicago`. By default UTC.
    timezone: str | None = None
    #: How a table spells its dates, such as `%d/%m/%Y %H:%M`, where that is ambiguous.
    date_format: str | None = None
    #: The format of the trace's files, such as `table`, where their content does not show it.
    format: FormatSource | None = None
    #: What separates a table's cells, such as `:`, `tab` or `space`.
    separator: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.columns, str | None):
            raise MatchlogError(f'columns is text, such as "submit=Queued,run=Minutes:min", not {self.columns!r:.60}')
