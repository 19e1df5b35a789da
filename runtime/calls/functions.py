"""A function that runs as a job: its parameters, and the types that its annotations give them."""

import inspect
import re
import typing
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from types import SimpleNamespace
from typing import Any

import msgspec

from matchlog.errors import MatchlogError
from matchlog.events.model import CALL_RESOURCE, Call
from matchlog.runtime.calls.values import convert, decode, jobs_named

Target = Callable[..., Any]


def name_of(target: object) -> str:
    if not callable(target) or not hasattr(target, "__name__"):
        raise MatchlogError(f"give a function or its name, not {target!r:.60}")
    return str(target.__name__)


def check_name(name: str) -> None:
    if not re.fullmatch(r"\w+", name, re.ASCII):
        raise MatchlogError(f"{name!r} cannot name a function: use letters, digits and _")


def resource_for(name: str) -> str:
    """The resource that routes a call to the machines that have its function."""
    return CALL_RESOURCE + name.lower()


class Function:
    def __init__(self, name: str, target: Target) -> None:
        self.name = name
        self.target = target
        self.is_coroutine = any(map(inspect.iscoroutinefunction, (target, type(target).__call__)))
        self._parameters_for = lru_cache(maxsize=64)(self._match_parameters)  # `Signature.bind` is slow.

    @cached_property
    def signature(self) -> inspect.Signature:
        try:
            return inspect.signature(self.target)
        except ValueError:  # Some built-in functions do not give theirs.
            return inspect.signature(lambda *arguments, **keywords: None)

    @cached_property
    def result_type(self) -> Any:
        return self._type_of(self.signature.return_annotation)

    @cached_property
    def _types(self) -> dict[str, Any]:
        """By parameter."""
        return {name: self._type_of(each.annotation) for name, each in self.signature.parameters.items()}

    def _type_of(self, annotation: object) -> Any:
        """`Any` if there is no annotation, or if it names what is not defined at run time or msgspec cannot decode."""
        if annotation is not inspect.Signature.empty:
            namespace = getattr(inspect.unwrap(self.target), "__globals__", {})
            with suppress(NameError, TypeError, AttributeError, SyntaxError):
                holder = SimpleNamespace(__annotations__={"value": annotation})
                kind = typing.get_type_hints(holder, namespace, include_extras=True)["value"]
                msgspec.inspect.type_info(kind)
                return kind
        return Any

    def check(self, call: Call) -> None:
        """Refuse arguments that do not fit. The types of those that name jobs can be checked only as it starts."""
        self._bind(call, str, is_typed=not jobs_named(call.arguments_json, call.keywords_json))

    def bind(self, call: Call, results: Mapping[str, str]) -> Callable[[], Any]:
        """The function with the call's arguments, as their annotated types. `results` has each named job's, encoded."""
        return self._bind(call, lambda job_id: decode(results[job_id]), is_typed=True)

    def _bind(self, call: Call, result_of: Callable[[str], object], is_typed: bool) -> Callable[[], Any]:
        arguments = decode(call.arguments_json, result_of)
        keywords = {} if call.keywords_json == "{}" else decode(call.keywords_json, result_of)
        for place, name in self._parameters_for(len(arguments), tuple(keywords)).items():
            values = arguments if isinstance(place, int) else keywords
            try:
                values[place] = convert(values[place], self._types[name] if is_typed else Any)
            except msgspec.ValidationError as error:
                raise MatchlogError(f"argument {name} of {self.name} is wrong: {error}") from None
        return partial(self.target, *arguments, **keywords)

    def _match_parameters(self, count: int, keywords: tuple[str, ...]) -> dict[int | str, str]:
        """The parameter that takes each argument, by the argument's index or keyword."""
        try:
            bound = self.signature.bind(*range(count), **{key: key for key in keywords})
        except TypeError as error:
            raise MatchlogError(f"{self.name} cannot take those arguments: {error}") from None
        places = ((name, each if isinstance(each, tuple | dict) else [each]) for name, each in bound.arguments.items())
        return {place: name for name, own in places for place in own}
