"""Finds the variables that a policy keeps between calls, and resets them as a restart would.

matchlog's own variables and other libraries' are left out. A policy may keep a cache, but must not decide by it.
"""

import inspect
import sys
import sysconfig
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from pathlib import Path
from random import Random
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

_LIBRARIES = (str(Path(__file__).parents[3]), *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")))
_MOST_OBJECTS = 2000
_ATOMS = (int, float, str, bytes, type(None))


class Variable(NamedTuple):
    """One thing that can change. Its value is a shallow list of what it holds."""

    key: Hashable
    name: str
    read: Callable[[], list[Any]]
    write: Callable[[list[Any]], object]


class ReachableState:
    def __init__(self, policy: object) -> None:
        self.functions: list[FunctionType] = []
        self.variables: list[Variable] = []
        #: The names of the user's modules that were met.
        self.modules: set[str] = set()
        root = policy.func if isinstance(policy, partial) else policy
        #: A policy may itself be installed as a library.
        self._package = str(getattr(root, "__module__", "")).partition(".")[0]
        self._queue: deque[tuple[str, object]] = deque([("its own object", policy)])
        seen: dict[int, object] = {}
        while self._queue and len(seen) < _MOST_OBJECTS:
            name, value = self._queue.popleft()
            if not isinstance(value, _ATOMS) and id(value) not in seen:
                seen[id(value)] = value
                self._visit(name, value)

    def _is_own(self, module: str | None) -> bool:
        package = (module or "").partition(".")[0]
        if package == "matchlog" or package in sys.stdlib_module_names:
            return False
        file = getattr(sys.modules.get(module or ""), "__file__", None) or ""
        if is_own := package == self._package or not file.startswith(_LIBRARIES):
            self.modules.add(module or "")
        return is_own

    def _visit(self, name: str, value: Any) -> None:
        if isinstance(value, FunctionType):
            self._visit_function(value)
        elif isinstance(value, partial):
            self._queue += [(name, value.func), (name, value.args), *value.keywords.items()]
        elif isinstance(value, MethodType):
            self._queue += [(name, value.__self__), (name, value.__func__)]
        elif isinstance(value, staticmethod | classmethod | property):
            self._queue.append((name, value.fget if isinstance(value, property) else value.__func__))
        elif isinstance(value, dict):
            self._add(value, name, lambda: [*chain(*value.items())], partial(_refill_dict, value))
        elif isinstance(value, list | set | deque):
            self._add(value, name, lambda: list(value), partial(_refill, value))
        elif isinstance(value, tuple):
            self._queue += [(name, item) for item in value]
        elif type(value) is Random:
            self._add(
                value, name, lambda: list(value.getstate()[1]), lambda state: value.setstate((3, (*state,), None))
            )
        elif isinstance(value, type | ModuleType):
            if self._is_own(value.__module__ if isinstance(value, type) else value.__name__):
                self._add_attributes(value.__name__, value)
                self._queue += [(name, base) for base in getattr(value, "__bases__", ())]
        elif hasattr(type(value), "cache_clear"):
            self._add(value, value.__name__, lambda: [value.cache_info().currsize], lambda _: value.cache_clear())
            self._queue.append((name, value.__wrapped__))
        elif isinstance(value, SimpleNamespace) or self._is_own(type(value).__module__):
            self._add_attributes(name, value)
            self._queue.append((name, type(value)))

    def _visit_function(self, function: FunctionType) -> None:
        self._queue.append((function.__name__, vars(function)))
        if not self._is_own(function.__globals__.get("__name__")):
            return
        self.functions.append(function)
        code, names = function.__code__, function.__globals__
        self._queue += [(f"a default of {function.__name__}", (function.__defaults__, function.__kwdefaults__))]
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # The cell is empty.
                self._add_attribute(name, cell, "cell_contents")
        for name in dict.fromkeys(name for each in _codes_in(code) for name in each.co_names):
            read = partial(_entry, names, name)
            self._add(names, name, read, partial(_set_entry, names, name), name)

    def _add_attributes(self, name: str, owner: object) -> None:
        for attribute in [*getattr(owner, "__dict__", ()), *getattr(type(owner), "__slots__", ())]:
            if attribute == "__call__" or not attribute.startswith(("__", "_abc_")):
                self._add_attribute(f"{name}.{attribute}", owner, attribute)
        if not isinstance(owner, type | ModuleType) and hasattr(owner, "__dict__"):
            self._queue.append((name, vars(owner)))  # For the attributes that it has yet to gain.

    def _add_attribute(self, name: str, owner: object, attribute: str) -> None:
        def read() -> list[Any]:
            own = getattr(owner, "__dict__", {})
            return [own[attribute] if attribute in own else getattr(owner, attribute, None)]

        self._add(owner, name, read, lambda value: setattr(owner, attribute, *value), attribute)

    def _add(
        self, owner: object, name: str, read: Callable[[], list[Any]], write: Callable[[Any], object], part: str = ""
    ) -> None:
        self._queue += [(name, item) for item in read()[:_MOST_OBJECTS] if not isinstance(item, _ATOMS)]
        self.variables.append(Variable((id(owner), part), name, read, write))


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    """A code object and all those inside it."""
    yield code
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _codes_in(inner)


def _refill(container: Any, items: list[Any]) -> None:
    container.clear()
    (container.update if isinstance(container, set) else container.extend)(items)


def _refill_dict(mapping: dict[Any, Any], items: list[Any]) -> None:
    mapping.clear()
    for key, value in zip(items[::2], items[1::2], strict=True):
        mapping[key] = value


def _entry(names: dict[str, Any], name: str) -> list[Any]:
    return [names[name]] if name in names else []


def _set_entry(names: dict[str, Any], name: str, value: list[Any]) -> None:
    if value:
        names[name] = value[0]
    else:
        names.pop(name, None)


#: Each variable that a policy has been seen to change, and what it held before. It lasts from one check to the next.
_FIRST: dict[Hashable, tuple[Variable, list[Any]]] = {}


class RetainedState:
    def __init__(self, variables: Sequence[Variable]) -> None:
        self._before = [(variable, variable.read()) for variable in variables]
        self._kept: list[tuple[Variable, list[Any]]] = []

    def note_changes(self) -> None:
        """Find the variables that the policy has changed, now or in an earlier check."""
        for variable, value in self._before:
            if variable.key not in _FIRST and not _is_same(variable.read(), value):
                _FIRST[variable.key] = variable, value
        self._kept = [_FIRST[variable.key] for variable, _ in self._before if variable.key in _FIRST]

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(variable.name for variable, _ in self._kept))

    def reset(self) -> None:
        for variable, value in self._kept:
            variable.write(value)

    @contextmanager
    def temporarily_reset(self) -> Iterator[None]:
        """Reset the variables during a block, and then restore them."""
        latest = [(variable, variable.read()) for variable, _ in self._kept]
        self.reset()
        try:
            yield
        finally:
            for variable, value in latest:
                variable.write(value)


def _is_same(now: list[Any], before: list[Any]) -> bool:
    return len(now) == len(before) and all(
        one is other or (type(one) is type(other) is int and one == other)
        for one, other in zip(now, before, strict=True)
    )
