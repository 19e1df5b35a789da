"""The public names, and all that can be reached from them by attribute or by call."""

import dis
import inspect
import typing
from enum import Enum
from importlib import import_module

import msgspec

from matchlog.events import Event
from matchlog.events.queue import Queue
from matchlog.events.types import tag_of
from matchlog.policies.accounting import Standing
from matchlog.policies.matching.candidates import Candidates
from matchlog.replay.testing.strategies import FEATURES

PACKAGES = ["", ".classad", ".events", ".policies", ".replay", ".testing", ".runtime.live", ".runtime.condor"]

#: Users make these, and may pass arguments by position. Events are made by keyword, and the rest only by matchlog.
CONSTRUCTED = {"Ad", "Arrival", "Host", "Incident", "MemoryLog", "Plan", "Reason", "Scenario", "Violation"}

#: What the layers call on each other. It has no underscore, and is no part of the promise all the same.
INTERNAL = {
    "Arrival": "request",
    "Assignment": "error expression template",
    "Batch": "*",
    "Candidates": "claims may_read name_at nearest_misses roomy rows with_job_attrs",
    "Comparison": "model_errors only_by schedules unstarted_notes",
    "Entry": "*",
    "Host": "offer",
    "Job": "awaited fate",
    "Log": "batches check_storage commit commit_all entries save_snapshot snapshots writer",
    "Machine": "has_room taking",
    "ModelError": "between",
    "NamedPolicy": "*",
    "Outcome": "of",
    "Queue": "first",
    "Run": "entries key",
    "Schedule": "mapped only_by",
    "Trial": "failed",
    "Unstarted": "was_waiting",
}


def items():
    exported = {
        f"matchlog{package}.{name}": getattr(module, name)
        for package in PACKAGES
        for module in [import_module(f"matchlog{package}")]
        for name in module.__all__
    }
    # What two packages export is described once, under the longer name.
    homes = {id(value): path for path, value in sorted(exported.items(), key=lambda item: len(item[0]))}
    walk = _Walk(homes.keys())
    for path, value in exported.items():
        yield f"python {path}"
        if homes[id(value)] == path and inspect.isclass(value):
            yield from walk.kind(path, value)
        elif homes[id(value)] == path and inspect.isfunction(value):
            yield from walk.function(path, value)
    yield from walk.kind("matchlog.policies.History.idle", Queue)  # Its annotation is inside `__init__`.
    yield from (f"python matchlog.testing.scenarios({feature})" for feature in FEATURES)
    for kind in typing.get_args(Event):
        yield from _stored(tag_of(kind), kind)


class _Walk:
    def __init__(self, exported):
        self._exported = exported

    def kind(self, path, kind, within=()):
        ours = [base for base in kind.__mro__ if base.__module__.startswith("matchlog.")]
        hidden = {name for base in ours for name in INTERNAL.get(base.__name__, "").split()}
        if "*" in hidden:
            return
        if not within:
            bases = [base for base in ours[1:] if id(base) in self._exported]
            yield from (f"python {path} extends {base.__name__}" for base in bases)
            if kind.__name__ in CONSTRUCTED:
                yield from _arguments(path, _constructor(kind))
        if issubclass(kind, Enum):
            yield from (f"python {path}.{member.name} = {member.value!r}" for member in kind)
            return
        hints = _hints(kind)
        names = {*hints, *(name for base in ours for name in [*vars(base), *_set_by_init(base)])}
        for name in names - hidden:
            if not name.startswith("_"):
                yield from self._member(f"{path}.{name}", getattr(kind, name, None), hints.get(name), (*within, kind))

    def _member(self, path, member, hint, within):
        yield f"python {path}"
        if inspect.isfunction(member):
            yield from self.function(path, member, within)
        else:
            getter = getattr(member, "fget", None) or getattr(member, "func", None)
            yield from self._reachable(path, _hints(getter).get("return") if getter else hint, within)

    def function(self, path, function, within=()):
        yield from _arguments(path, _parameters(function))
        if inspect.iscoroutinefunction(function):
            yield f"python {path} is async"
        yield from self._reachable(f"{path}()", _hints(function).get("return"), within or (None,))

    def _reachable(self, path, hint, within):
        """A class that is not exported has no public name, so its members go by the way that leads to them."""
        for argument in typing.get_args(hint):
            yield from self._reachable(path, argument, within)
        is_ours = inspect.isclass(hint) and hint.__module__.startswith("matchlog.")
        if is_ours and id(hint) not in self._exported and hint not in within:
            yield from self.kind(path, hint, within)


def _constructor(kind):
    return _parameters(kind.__init__ if inspect.isfunction(kind.__init__) else kind)


def _parameters(function):
    return [each for each in inspect.signature(function).parameters.values() if each.name != "self"]


def _arguments(path, parameters):
    needed = []
    for position, each in enumerate(parameters, 1):
        if each.kind is each.VAR_KEYWORD:
            for options in typing.get_args(each.annotation):  # Unpack[a TypedDict]
                yield from (f"python {path}({name})" for name in options.__annotations__)
            continue
        name = f"*{each.name}" if each.kind is each.VAR_POSITIONAL else each.name
        yield f"python {path}({name})"
        if each.kind is not each.KEYWORD_ONLY:
            yield f"python {path}({name}) is argument {position}"
        if isinstance(each.default, bool | int | float | str):
            yield f"python {path}({name}) defaults to {each.default!r}"
        elif each.default is each.empty and each.kind is not each.VAR_POSITIONAL:
            needed.append(name)
    yield f"python {path}() needs only: {', '.join(needed) or 'nothing'}"


def _hints(owner):
    deferred = {"Candidates": Candidates, "Standing": Standing}
    while True:
        try:
            return typing.get_type_hints(owner, localns=deferred)
        except NameError as error:  # A name that is imported only for the type checker.
            deferred[error.name] = object


def _set_by_init(kind):
    code = getattr(vars(kind).get("__init__"), "__code__", None)
    if code is None:
        return []
    return [step.argval for step in dis.get_instructions(code) if step.opname == "STORE_ATTR"]


def _stored(path, kind):
    """A field's default is part of the format, since a field that is at its default is not stored."""
    yield f"event {path}"
    fields = msgspec.structs.fields(kind)
    yield f"event {path} needs only: {', '.join(field.encode_name for field in fields if field.required) or 'nothing'}"
    for field in fields:
        default = "" if field.default is msgspec.NODEFAULT else f" defaults to {field.default!r}"
        yield f"event {path}.{field.encode_name}{default}"
        for part in typing.get_args(field.type) or [field.type]:
            if part is not kind and inspect.isclass(part) and issubclass(part, msgspec.Struct):
                tag = part.__struct_config__.tag
                yield from _stored(f"{path}.{field.encode_name}{f'[{tag}]' if tag else ''}", part)
