"""A log's events, filtered, as facts or as plain data."""

import time
from collections.abc import Collection, Iterator
from typing import Any, get_args

import msgspec

from matchlog.errors import MatchlogError
from matchlog.events.fold import Fact
from matchlog.events.index import schedd_in
from matchlog.events.logs import LogSource, using
from matchlog.events.model import Job
from matchlog.events.read_private import revealed_entries
from matchlog.events.reader import StateReader
from matchlog.events.types import CycleCompleted, Event, MachineAdvertised, SuccessorsChosen, tag_of
from matchlog.units import Time, parse_time
from matchlog.words import seconds, suggestion

_POLL_SECONDS = 0.1
#: Fields whose keys are the user's own names, and so stay as they are.
_NAMED_BY_USERS = frozenset({"attrs", "env", "knobs", "limits", "options", "resources"})


def read_events(
    log: LogSource,
    *,
    job: str | int | None = None,
    machine: str | None = None,
    types: Collection[str] = (),
    since: Time | None = None,
    until: Time | None = None,
    follow: bool = False,
) -> Iterator[Fact]:
    """The events that pass every filter given, refused ones included. With `follow`, wait for more for ever.

    A type is a tag such as `job.submitted`, or the word before the dot for all of that family.
    Events have the private parts that this login may read.
    """
    since = None if since is None else parse_time("--since", since)
    until = None if until is None else parse_time("--until", until)
    kinds, ids = _kinds(types), {str(job)}
    with using(log) as opened:
        reader = StateReader(opened)
        while True:
            for fact in map(reader.apply, revealed_entries(opened, reader.state.position)):
                if until is not None and fact.time > until:
                    return
                if job is not None:
                    ids.update(each.id for each in fact.jobs if is_named(each, str(job)))
                if (
                    type(fact.event) in kinds
                    and (since is None or fact.time >= since)
                    and (job is None or ids & _jobs_named(fact))
                    and (machine is None or machine in _machines_named(fact))
                ):
                    yield fact
            if not follow:
                return
            time.sleep(_POLL_SECONDS)


def is_named(job: Job, name: str) -> bool:
    """Whether `name` means this job. A cluster's number means its first job, and the schedd may be left out."""
    return not {name, f"{name}.0"}.isdisjoint((job.id, job.id.partition("#")[2] if schedd_in(job.id) else ""))


def _kinds(types: Collection[str]) -> set[type[Event]]:
    names: dict[str, set[type[Event]]] = {}
    for kind in get_args(Event):
        for name in (tag_of(kind), tag_of(kind).partition(".")[0]):
            names.setdefault(name, set()).add(kind)
    for name in types:
        if name.lower() not in names:
            raise MatchlogError(f"there is no event type {name!r}{suggestion(name, names)}")
    return {kind for name in types or names for kind in names[name.lower()]}


def _jobs_named(fact: Fact) -> set[str]:
    event = fact.event
    named = {job.id for job in fact.jobs} | {getattr(event, "job", "")}
    if type(event) is CycleCompleted:
        named |= {*event.unreserved, *event.evicted, *(each.job for each in event.matches + event.reserved)}
    if type(event) is SuccessorsChosen:
        named |= set(event.order)
    return named


def _machines_named(fact: Fact) -> set[str]:
    event = fact.event
    if type(event) is MachineAdvertised:
        return {event.name}
    if hasattr(event, "machine"):
        return {event.machine}
    return {share.machine for job in fact.jobs for share in job.shares}


def as_data(fact: Fact) -> dict[str, Any]:
    """A fact for JSON: times in seconds, and without the fields that are at their defaults."""
    data = {"position": fact.position, "time": seconds(fact.time_ms), **_in_seconds(msgspec.to_builtins(fact.event))}
    if data["type"] == "job.submitted" and fact.jobs:
        data["id"] = fact.jobs[0].id
    return data | {"refused": fact.refusal} if fact.refusal else data


def _in_seconds(data: Any) -> Any:
    if isinstance(data, list | tuple):
        return [_in_seconds(item) for item in data]
    if not isinstance(data, dict):
        return data
    converted = {}
    for key, value in data.items():
        if key.endswith("_ms"):
            converted[key.removesuffix("_ms")] = None if value is None else seconds(value)
        else:
            converted[key] = value if key in _NAMED_BY_USERS else _in_seconds(value)
    return converted
