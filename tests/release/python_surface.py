"""The Python names that the user docs show, and the stored fields of each event."""

import dis
import inspect
import re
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
from support import ROOT

PACKAGES = ["", ".classad", ".events", ".policies", ".replay", ".testing", ".runtime.live", ".runtime.condor"]
USER_DOCS = ["README.md", "docs/tutorial/**/*.md", "docs/how-to/**/*.md", "docs/reference/**/*.md"]

#: Users make these, or match them, by position. Events are made by keyword, and the rest only by matchlog.
CONSTRUCTED = {
    *(
        "Ad",
        "Dispatcher",
        "InputError",
        "MemoryLog",
        "Placer",
        "Plan",
        "Reason",
        "Future",
        "Simulation",
        "TraceReader",
        "Workload",
    ),
    *("Ending", "KeepAlive", "Start", "Stop"),
    *("Arrival", "Host", "Incident", "Scenario", "Violation"),
}

#: Members that the docs do not show, although they use the same word for something else.
INTERNAL = {
    "Arrival": "request",
    "Assignment": "error expression template",
    "Batch": "*",
    "Candidates": "against claims rows",
    "Comparison": "findings named schedules",
    "Entry": "*",
    "Host": "offer",
    "Job": "fate",
    "JobCounters": "*",
    "JobRecord": "*",
    "Log": "batches commit entries format_version private_parts snapshots writer",
    "Metrics": "figures",
    "NamedPolicy": "*",
    "Outcome": "of shares",
    "PrivateRef": "*",
    "Queue": "first",
    "ReadContext": "assumptions cycles line machines options settings",
    "testing.run.Run": "entries key",
    "Schedule": "keep kept",
    "Sweep": "failures named",
    "TraceSummary": "notes",
    "Trial": "failed",
    "Workload": "files origin trace",
}


def shown_words():
    """Each word in the code spans and blocks of the user docs. The flag `--pin-timeout` also shows `pin_timeout`."""
    pages = [page.read_text() for pattern in USER_DOCS for page in ROOT.glob(pattern)]
    code = " ".join(span for page in pages for span in re.findall(r"```.*?```|`[^`]+`", page, re.DOTALL))
    return {*re.findall(r"\w+", code), *(flag.replace("-", "_") for flag in re.findall(r"--([\w-]+)", code))}


def exports():
    return {
        f"matchlog{package}.{name}": getattr(module, name)
        for package in PACKAGES
        for module in [import_module(f"matchlog{package}")]
        for name in module.__all__
    }


def undocumented_exports():
    shown = shown_words()
    return [path for path in exports() if path.rpartition(".")[2] not in shown]


def items():
    stored = [each for kind in typing.get_args(Event) for each in _stored(tag_of(kind), kind)]
    yield from (("event", path, _fields(kind)) for path, kind in stored)
    walk = _Walk(exports(), {kind for _, kind in stored})
    yield from (("python", subject, tail) for subject, tail in walk.everything())


class _Walk:
    """Follows attributes and return types from the exported names, as far as the docs show them."""

    def __init__(self, exported, stored):
        self._exported, self._stored, self._shown = exported, stored, shown_words()
        # What two packages export is described once, under the longer name.
        self._homes = {id(value): path for path, value in sorted(exported.items(), key=lambda item: len(item[0]))}

    def everything(self):
        for package in (f"matchlog{package}" for package in PACKAGES):
            described = {name: self._export(f"{package}.{name}") for name in import_module(package).__all__}
            yield from self._members(package, described)
        yield from self._class("matchlog.policies.History.idle", Queue, (None,))  # It is annotated in `__init__`.

    def _members(self, path, described):
        """The lines that describe each shown member, and one line for the members that have none of their own."""
        bare = []
        for name in sorted(described.keys() & self._shown):
            own = list(described[name])
            yield from own
            if all(subject != f"{path}.{name}" for subject, _ in own):
                bare.append(name)
        if bare:
            yield path, f": {' '.join(bare)}"

    def _export(self, path):
        value = self._exported[path]
        if self._homes[id(value)] == path and inspect.isclass(value):
            yield from self._class(path, value)
        elif self._homes[id(value)] == path and inspect.isfunction(value):
            yield from self._function(path, value)

    def _class(self, path, kind, within=()):
        ours = [base for base in kind.__mro__ if base.__module__.startswith("matchlog.")]
        paths = [f"{base.__module__}.{base.__name__}" for base in ours]
        hidden = {name for key, names in INTERNAL.items() for name in names.split() if _any_is(paths, key)}
        if "*" in hidden:
            return
        if not within and kind.__name__ in CONSTRUCTED:
            yield path, self._signature(kind.__init__ if inspect.isfunction(kind.__init__) else kind)
        if issubclass(kind, Enum):
            yield path, f": {' '.join(f'{member.name}={member.value}' for member in kind)}"
            return
        if kind in self._stored:  # Its `event` line has these.
            hidden.update(field.encode_name for field in msgspec.structs.fields(kind))
        if bases := [base for base in ours[1:] if id(base) in self._homes]:
            yield f"{path} extends", f": {' '.join(base.__name__ for base in bases)}"
            hidden.update(name for base in bases for name in _names(base))
        hints = _hints(kind)
        described = {
            name: self._member(f"{path}.{name}", getattr(kind, name, None), hints.get(name), (*within, kind))
            for name in _names(kind) - hidden
        }
        yield from self._members(path, described)

    def _member(self, path, member, hint, within):
        if inspect.isfunction(member):
            yield from self._function(path, member, within)
        else:
            getter = getattr(member, "fget", None) or getattr(member, "func", None)
            yield from self._reachable(path, _hints(getter).get("return") if getter else hint, within)

    def _function(self, path, function, within=(None,)):
        yield path, self._signature(function) + " async" * inspect.iscoroutinefunction(function)
        yield from self._reachable(f"{path}()", _hints(function).get("return"), within)

    def _reachable(self, path, hint, within):
        """A class that is not exported has no public name, so it goes by the path that leads to it."""
        for argument in typing.get_args(hint):
            yield from self._reachable(path, argument, within)
        is_ours = inspect.isclass(hint) and hint.__module__.startswith("matchlog.")
        if is_ours and id(hint) not in self._homes and hint not in within:
            yield from self._class(path, hint, within)

    def _signature(self, function):
        positional, star, keywords = [], "*", []
        for each in inspect.signature(function).parameters.values():
            if each.kind is each.VAR_KEYWORD:
                typed = filter(typing.is_typeddict, typing.get_args(each.annotation))  # Unpack[a TypedDict]
                unpacked = [name for options in typed for name in options.__annotations__]
                names = FEATURES if function is self._exported["matchlog.testing.scenarios"] else unpacked
                keywords += [f"{name}=..." for name in names]
            elif each.kind is each.VAR_POSITIONAL:
                star = f"*{each.name}"
            elif each.name != "self":
                (keywords if each.kind is each.KEYWORD_ONLY else positional).append(_parameter(each))
        while positional and star == "*" and not self._is_promised(positional[-1]):
            positional.pop()
        keywords = sorted(filter(self._is_promised, keywords))
        return f"({', '.join([*positional, *([star] if keywords or star != '*' else []), *keywords])})"

    def _is_promised(self, parameter):
        name, is_optional, _ = parameter.partition("=")
        return name in self._shown or not is_optional


def _any_is(paths, name):
    return any(path.endswith(f".{name}") for path in paths)


def _parameter(parameter):
    if parameter.default is parameter.empty:
        return parameter.name
    is_plain = type(parameter.default) in (bool, int, float, str)
    return f"{parameter.name}={repr(parameter.default) if is_plain else '...'}"


def _names(kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("matchlog.")]
    names = {*_hints(kind), *(name for base in ours for name in [*vars(base), *_set_by_init(base)])}
    return {name for name in names if not name.startswith("_")}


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
    """An event's type and each struct inside it, with the path that leads there."""
    yield path, kind
    for field in msgspec.structs.fields(kind):
        for part in typing.get_args(field.type) or [field.type]:
            if part is not kind and inspect.isclass(part) and issubclass(part, msgspec.Struct):
                tag = part.__struct_config__.tag
                yield from _stored(f"{path}.{field.encode_name}{f'[{tag}]' if tag else ''}", part)


def _fields(kind):
    """A field's default is part of the format, since a field that is at its default is not stored."""
    fields = []
    for field in msgspec.structs.fields(kind):
        default = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
        fields.append(field.encode_name if field.required else f"{field.encode_name}={msgspec.to_builtins(default)!r}")
    return f"({', '.join(['*', *fields])})" if fields else "()"
