"""The functions that a host program has registered."""

from typing import Any

from matchlog.errors import MatchlogError
from matchlog.runtime.calls.functions import Function, Target, check_name, name_of, resource_for
from matchlog.runtime.executors.workers.source import Source, source_of


class Registry:
    def __init__(self) -> None:
        self.functions: dict[str, Function] = {}
        #: For each plain function, where a worker finds it.
        self.sources: dict[str, Source] = {}
        #: Functions that this program calls and other programs run. Their annotations still apply.
        self._called: dict[str, Function] = {}

    def add(self, name: str, target: Target) -> None:
        check_name(name)
        if not callable(target):
            raise MatchlogError(f"{name} must be a function, not {target!r:.60}")
        if resource_for(name) in map(resource_for, self.functions):
            raise MatchlogError(f"a function is already registered as {name!r}")
        function = Function(name, target)
        if not function.is_coroutine:
            self.sources[name] = source_of(name, target)
        self.functions[name] = function

    def find(self, given: str | Target) -> Function | str:
        """The function to call, or only its name if that is all that this program has."""
        if isinstance(given, str):
            return self.functions.get(given, given)
        known = (*self.functions.values(), *self._called.values())
        if function := next((each for each in known if each.target == given), None):
            return function
        if (name := name_of(given)) in self.functions:
            raise MatchlogError(f"another function is registered as {name!r}")
        self._called[name] = Function(name, given)
        return self._called[name]

    def result_type(self, name: str) -> Any:
        function = self.functions.get(name) or self._called.get(name)
        return function.result_type if function else Any
