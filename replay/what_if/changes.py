"""What a what-if can change, and how `--what-if` and `--set` spell it."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date
from os import PathLike
from pathlib import Path
from typing import Any

from matchlog.errors import InputError, MatchlogError
from matchlog.events.model import FOREVER
from matchlog.replay.traces.reader import parse_zone
from matchlog.replay.what_if.entries import Entry
from matchlog.runtime.loader.policy import PolicySource, load_policy
from matchlog.textfile import FilePath
from matchlog.units import parse_time, parse_whole
from matchlog.words import count, instant

MAX_LOAD = 100
_KEYS = ("set", "config", "add_machines", "remove_machines", "factors", "load", "policy")
_KNOB = re.compile(r"[A-Za-z_][\w.]*")

#: A TOML file, or the same as a dict.
WhatIfSource = FilePath | Mapping[str, Mapping[str, Any]]
#: Knobs and their values, or texts such as `KNOB=VALUE`.
KnobSource = Mapping[str, object] | Sequence[str] | str


@dataclass(frozen=True)
class TimeRange:
    from_ms: int = 0
    until_ms: int = FOREVER

    def __str__(self) -> str:
        start = f" from {instant(self.from_ms)}" if self.from_ms else ""
        return start + (f" until {instant(self.until_ms)}" if self.until_ms < FOREVER else "")


@dataclass(frozen=True)
class AddMachines:
    entry: Entry
    #: The name of the host or slot to copy.
    like: str
    count: int
    period: TimeRange

    def __str__(self) -> str:
        return f"{count(self.count, 'more machine')} like {self.like}{self.period}"


@dataclass(frozen=True)
class RemoveMachines:
    entry: Entry
    #: The name of a host or slot, or else a ClassAd expression that picks slots.
    name: str | None
    where: str | None
    #: How many of those hosts go. None is all.
    count: int | None
    period: TimeRange

    def __str__(self) -> str:
        some = "the machines" if self.count is None else count(self.count, "machine")
        return f"without {self.name or f'{some} with {self.where}'}{self.period}"


@dataclass(frozen=True)
class WhatIf:
    """Its entries are kept for the errors that show only once the trace is read."""

    name: str
    entries: dict[str, Entry]
    #: Each knob's new text, and each user's new priority factor.
    knobs: dict[str, tuple[str, Entry]] = field(default_factory=dict)
    factors: dict[str, tuple[float, Entry]] = field(default_factory=dict)
    config: str | None = None
    add_machines: Sequence[AddMachines] = ()
    remove_machines: Sequence[RemoveMachines] = ()
    load: float = 1
    policy: PolicySource | None = None

    def __str__(self) -> str:
        parts = [
            *([f"the configuration in {self.config}"] if self.config else []),
            *(f"{knob} = {text}" for knob, (text, _) in self.knobs.items()),
            *(f"a priority factor of {factor:g} for {user}" for user, (factor, _) in self.factors.items()),
            *map(str, (*self.add_machines, *self.remove_machines)),
            *([f"{self.load:g} times the load"] if self.load != 1 else []),
            *([f"the policy {load_policy(self.policy)}"] if self.policy else []),
        ]
        return "; ".join(parts) or "nothing changes"


def read_what_ifs(source: WhatIfSource | None, knobs: KnobSource = (), timezone: str | None = None) -> list[WhatIf]:
    """Those of `--what-if`, and then the one of `--set`. `timezone` is for dates that name none."""
    what_ifs = []
    if source is not None:
        root = Entry.of_file(source) if isinstance(source, str | PathLike) else Entry(source, "what_if")
        if not (entries := root.table('{"busier": {"load": 1.5}}')):
            raise InputError("there is no what-if here: each is a table, such as [busier] with load = 1.5", root.source)
        what_ifs += [_what_if(name, entry, timezone) for name, entry in entries.items()]
    if knobs:
        texts = _knobs(Entry(knobs if isinstance(knobs, Mapping) else _split(knobs), "--set"))
        name = ",".join(f"{knob}={text}" for knob, (text, _) in texts.items())
        what_ifs.append(WhatIf(name, {}, knobs=texts))
    return what_ifs


def _split(assignments: Iterable[str] | str) -> dict[str, str]:
    knobs = {}
    for assignment in [assignments] if isinstance(assignments, str) else assignments:
        knob, equals, text = map(str.strip, assignment.partition("="))
        if not equals:
            raise MatchlogError(f"write --set as KNOB=VALUE, not {assignment!r}")
        if knob in knobs:
            raise MatchlogError(f"--set gives {knob} twice: to try several values, name each in a --what-if file")
        knobs[knob] = text
    return knobs


def _what_if(name: str, entry: Entry, timezone: str | None) -> WhatIf:
    if name in _KEYS and (name in ("set", "factors") or not isinstance(entry.value, Mapping)):
        raise entry.error(f"{name} is in no what-if: put a name such as [mine] on a line above it")
    given = entry.table(f"[{name}] with load = 1.5 below it", _KEYS)

    def each(key: str) -> list[Entry]:
        return given[key].items() if key in given else []

    return WhatIf(
        name,
        given,
        knobs=_knobs(given["set"]) if "set" in given else {},
        factors=_factors(given["factors"]) if "factors" in given else {},
        config=_config(given["config"]) if "config" in given else None,
        add_machines=[_addition(item, timezone) for item in each("add_machines")],
        remove_machines=[_removal(item, timezone) for item in each("remove_machines")],
        load=_number(given["load"], f"a multiple above 0, up to {MAX_LOAD}", 0, MAX_LOAD) if "load" in given else 1,
        policy=_policy(given["policy"]) if "policy" in given else None,
    )


def _knobs(table: Entry) -> dict[str, tuple[str, Entry]]:
    knobs = {}
    for knob, entry in table.flattened("{ CLAIM_WORKLIFE = 600 }").items():
        if not _KNOB.fullmatch(knob):
            raise entry.error(f"{knob!r} is not the name of a knob")
        if not isinstance(entry.value, str | int | float):
            raise entry.error(f"{knob} must be a number, true, false or a string, not {entry.value!r:.60}")
        knobs[knob] = str(entry.value).lower() if isinstance(entry.value, bool) else str(entry.value).strip(), entry
    return knobs


def _factors(table: Entry) -> dict[str, tuple[float, Entry]]:
    users = table.flattened("{ alice = 2000 }").items()
    return {user: (_number(entry, "a priority factor above 0", 0, FOREVER), entry) for user, entry in users}


def _number(entry: Entry, described: str, above: float, most: float = math.inf) -> float:
    if not above < (number := entry.read(float, described)) <= most:
        raise entry.error(f"{entry.name} must be {described}, not {entry.value}")
    return number


def _config(entry: Entry) -> str:
    path = _locate(entry, str(entry.value) if isinstance(entry.value, PathLike) else entry.read(str, "a file's name"))
    if not Path(path).is_file():
        raise entry.error(f"there is no file {path}")
    return path


def _policy(entry: Entry) -> PolicySource:
    source: Any = entry.value
    if isinstance(source, str) and (named := re.fullmatch(r"([^,]+\.py)(:.*)", source)):
        source = _locate(entry, named[1]) + named[2]
    try:
        load_policy(source)
    except MatchlogError as error:
        raise entry.error(str(error)) from error.__cause__
    return source  # type: ignore[no-any-return]


def _locate(entry: Entry, name: str) -> str:
    """A file beside the TOML file, or else in the current folder."""
    folder = Path(entry.source).parent
    return str(folder / name) if folder.resolve() != Path.cwd() and (folder / name).is_file() else name


def _addition(entry: Entry, timezone: str | None) -> AddMachines:
    given = entry.table('{ like = "n1", count = 2 }', ("like", "count", "from", "until"))
    if "like" not in given:
        raise entry.error('add_machines needs like = "NAME", the machine to copy')
    like = given["like"].read(str, "a machine's name")
    return AddMachines(entry, like, _count(given) or 1, _period(given, timezone))


def _removal(entry: Entry, timezone: str | None) -> RemoveMachines:
    given = entry.table('{ name = "n1" }', ("where", "name", "count", "from", "until"))
    if ("where" in given) == ("name" in given):
        raise entry.error("remove_machines needs either where = 'EXPRESSION' or name = \"NAME\"")
    name, where = (given[key].read(str, "a string") if key in given else None for key in ("name", "where"))
    return RemoveMachines(entry, name, where, _count(given), _period(given, timezone))


def _count(given: dict[str, Entry]) -> int | None:
    try:
        return parse_whole("count", given["count"].value, 1) if "count" in given else None
    except MatchlogError as error:
        raise given["count"].error(str(error)) from None


def _period(given: dict[str, Entry], timezone: str | None) -> TimeRange:
    period = TimeRange(**{f"{key}_ms": _time_ms(given[key], timezone) for key in ("from", "until") if key in given})
    if period.until_ms <= period.from_ms:
        raise given.get("until", given.get("from")).error("until must be later than from")  # type: ignore[union-attr]
    return period


def _time_ms(entry: Entry, timezone: str | None) -> int:
    text = entry.value.isoformat() if isinstance(entry.value, date) else str(entry.value)
    try:
        return round(1000 * parse_time(entry.name, text, lambda: parse_zone(timezone) if timezone else UTC))
    except MatchlogError as error:
        raise entry.error(str(error)) from None
