"""The interface of a trace reader, for the built-in formats and for users' own."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from matchlog.errors import InputError, MatchlogError
from matchlog.events.types import JobSubmitted, MachineAdvertised, PoolConfigured, UserAdjusted
from matchlog.replay.traces.machines.timeline import MachineEvent
from matchlog.replay.traces.options import ReadOptions
from matchlog.replay.traces.record import JobRecord
from matchlog.replay.traces.tables.cells import LARGEST
from matchlog.runtime.live.specs.attributes import amounts
from matchlog.textfile import FilePath, read_lines
from matchlog.units import FOREVER, Duration, Size, Time, parse_seconds, parse_time, parse_whole

READ_AS_UTC = "Dates without a zone are read as UTC: --timezone gives another."
_OFFSET = re.compile(r"(?:UTC|GMT)?([+-]\d\d:?\d\d)", re.IGNORECASE)


@dataclass
class ReadContext:
    """The state that the readers of one trace share."""

    options: ReadOptions
    #: The machines and the initial settings that the user gave.
    machines: list[MachineAdvertised]
    settings: list[PoolConfigured | UserAdjusted]
    #: The machines and settings that the files themselves state.
    stated_machines: dict[str, MachineAdvertised] = field(default_factory=dict)
    stated_settings: list[PoolConfigured | UserAdjusted] = field(default_factory=list)
    #: Each change to the machines that a log records, with its time.
    machine_events: list[tuple[int, MachineEvent]] = field(default_factory=list)
    assumptions: dict[str, None] = field(default_factory=dict)
    #: For each reason to drop a job, what the user can do to keep such jobs.
    remedies: dict[str, str] = field(default_factory=dict)
    #: What a later record of the file may yet settle, and the error to raise if none does.
    ambiguities: dict[object, InputError] = field(default_factory=dict)
    #: The seconds in which a negotiation cycle is known to have run.
    cycles: set[int] = field(default_factory=set)
    #: Whether a matchlog log turned out to hold an HTCondor pool's jobs.
    is_htcondor: bool = False
    #: Some time within the trace, which gives a year to dates that have none.
    around_ms: int | None = None
    #: The number of the line that `lines` last yielded, for error messages.
    line: int | None = None

    def lines(self, path: FilePath) -> Iterator[str]:
        """The file's lines, decompressed and decoded, without line endings. An error names the current line."""
        for self.line, text in enumerate(read_lines(path), 1):
            yield text.rstrip("\r\n")
        self.line = None

    def job(
        self,
        *,
        submit: Time,
        run: Duration,
        id: str | int = "",
        owner: str = "",
        group: str = "",
        cpus: int | str = 1,
        estimate: Duration | None = None,
        priority: int | str = 0,
        start: Time | None = None,
        machine: str = "",
        **resources: Size | None,
    ) -> JobRecord:
        """A job's record, from values in any spelling that the command line takes.

        `start` and `machine` say how the job really ran. `resources` are `memory`, `gpus` and any others.
        """
        request = JobSubmitted(
            id=str(id),
            owner=_text("owner", owner),
            group=_text("group", group),
            cpus=parse_whole("cpus", cpus, least=1),
            estimate_ms=FOREVER if estimate is None else _duration_ms("estimate", estimate) or FOREVER,
            priority=parse_whole("priority", priority, least=-LARGEST),
            resources=_nonzero(amounts(resources)),
        )
        run_ms = _duration_ms("run", run)
        return JobRecord(
            request,
            self._time_ms("submit", submit),
            run_ms=run_ms,
            wall_ms=run_ms,
            start_ms=None if start is None else self._time_ms("start", start),
            machine=_text("machine", machine),
            is_divisible=True,
        )

    def assume(self, sentence: str) -> None:
        """Tell the user of an assumption. Each sentence is shown once."""
        self.assumptions[sentence] = None

    def state_machines(self, machines: list[MachineAdvertised]) -> None:
        """Record machines that a file names. Where files disagree on a machine, the largest is kept."""
        for machine in machines:
            if machine.cpus > self.stated_machines.setdefault(machine.name, machine).cpus:
                self.stated_machines[machine.name] = machine

    def zone(self) -> tzinfo:
        """The time zone of dates that name none."""
        name = self.options.timezone
        if name is None:
            self.assume(READ_AS_UTC)
            return UTC
        return parse_zone(name)

    def _time_ms(self, what: str, value: Time) -> int:
        return _duration_ms(what, parse_time(what, value, self.zone))


ReadFunction = Callable[[FilePath, ReadContext], Iterable[JobRecord]]


@dataclass(frozen=True)
class TraceReader:
    """A trace format."""

    name: str
    #: Yields the jobs of one file, in any order.
    read: ReadFunction
    #: Given the start of a file's text, says whether the file is in this format. By default `--format` must name it.
    recognise: Callable[[str], object] = lambda start: False

    def __call__(self, path: FilePath, context: ReadContext) -> Iterable[JobRecord]:
        return self.read(path, context)


def _duration_ms(what: str, value: Duration) -> int:
    return round(parse_seconds(what, value, most=LARGEST) * 1000)


def _text(what: str, value: object) -> str:
    if not isinstance(value, str | int):
        raise MatchlogError(f"{what} must be text, not {value!r}")
    return str(value)


def _nonzero(resources: Mapping[str, int]) -> dict[str, int]:
    return {name: amount for name, amount in resources.items() if amount}


def parse_zone(name: str) -> tzinfo:
    try:
        offset = _OFFSET.fullmatch(name)
        return (datetime.strptime(offset[1], "%z").tzinfo or UTC) if offset else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise MatchlogError(f"--timezone {name!r}: write it like America/Chicago or +02:00") from None
