"""A policy's options: parsed from text, checked against its signature, and formatted for the log."""

import ast
import inspect
import pickle
import re
from collections.abc import Callable
from hashlib import sha256
from numbers import Real
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from matchlog.errors import MatchlogError
from matchlog.words import listed, suggestion

_FUNCTION_NAME = re.compile(r"(.+\.py|[A-Za-z_][\w.]*):[A-Za-z_]\w*", re.IGNORECASE)


class OptionParser:
    """Reads and checks options against the parameters that follow a function's first."""

    def __init__(self, function: Any, label: str, first_argument: str = "a history") -> None:
        """Errors call the function by its `label`, such as "policy easy"."""
        self._function = function
        self._label = label
        self._first_argument = first_argument
        try:
            self._signature = inspect.signature(function)
        except ValueError:
            raise MatchlogError(f"{label} is not a Python function") from None

    def read(self, texts: dict[str, str], find_hook: Callable[[str], object] = str) -> dict[str, object]:
        """Parse each option. A value that names a function is passed to `find_hook`, which by default loads nothing."""
        self._check_names(texts)
        values: dict[str, object] = {}
        for key, text in texts.items():
            value = parse_value(text)
            if self._types(key) == [str]:
                values[key] = value if isinstance(value, str | None) else text
            else:
                values[key] = find_hook(text) if _FUNCTION_NAME.fullmatch(text) else value
        return values

    def check(self, values: dict[str, Any]) -> None:
        """Raise if the policy cannot be called with these values, since every cycle would then fail."""
        self._check_names(values)
        try:
            self._signature.bind(None, **values)
        except TypeError as error:
            cause = f"cannot be called with {self._first_argument} and its options: {error}"
            raise MatchlogError(f"{self._label} {cause}") from None
        for key, value in values.items():
            if key in self._signature.parameters and (wanted := self._wanted_instead(key, value)):
                raise MatchlogError(f"{self._label}: option {key} must be {wanted}, not {value!r}")

    def _check_names(self, given: dict[str, Any]) -> None:
        parameters = list(self._signature.parameters.values())[1:]
        known = [parameter.name for parameter in parameters]
        if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters):
            for key in given:
                if key not in known:
                    has = f"it takes {listed(known, len(known))}" if known else "it takes none"
                    raise MatchlogError(f"{self._label} has no option {key!r}{suggestion(key, known)}: {has}")

    def _wanted_instead(self, key: str, value: object) -> str:
        """What the option must be, in words, or "" if the value is acceptable."""
        default, kinds = self._signature.parameters[key].default, self._types(key)
        if value is default:
            return ""
        origins = {get_origin(kind) or kind for kind in kinds}
        if isinstance(default, bool) or origins == {bool}:
            return "" if isinstance(value, bool) else "true or false"
        if isinstance(default, int | float) or origins in ({int}, {float}, {int, float}):
            return "" if isinstance(value, Real) or (value is None and NoneType in self._hinted(key)) else "a number"
        is_hook = (callable(default) and default is not inspect.Parameter.empty) or origins == {Callable}
        if is_hook and not callable(value):
            return "a function, as file.py:function"
        choices = [choice for kind in kinds for choice in get_args(kind)]
        return " or ".join(map(str, choices)) if origins == {Literal} and value not in choices else ""

    def _types(self, key: str) -> list[Any]:
        """The types that an option takes other than None, by its annotation or else by its default."""
        if hinted := [kind for kind in self._hinted(key) if kind is not NoneType]:
            return hinted
        parameter = self._signature.parameters.get(key)
        return [str] if parameter and isinstance(parameter.default, str) else []

    def _hinted(self, key: str) -> tuple[Any, ...]:
        try:
            hint = get_type_hints(self._function).get(key)
        except (NameError, TypeError):  # Annotations may name what is imported only for type checkers.
            return ()
        return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,) if hint else ()


def plain(value: Any) -> Any:
    """Convert a NumPy scalar to a Python one. Other values are returned unchanged."""
    return value.item() if getattr(value, "shape", None) == () else value


def literal(value: object) -> str | None:
    """The text that `parse_value` reads as the value, if there is one."""
    if isinstance(value, str):
        return value if parse_value(value) == value else repr(value)
    return None if isinstance(parse_value(text := repr(value)), str) else text


def fingerprint(value: object) -> str:
    """A short hash of a value that has no literal. Its `repr` will not do: it may be cut short, or hold an address."""
    try:
        return f"#{sha256(pickle.dumps(value, protocol=5)).hexdigest()[:8]}"
    except (pickle.PicklingError, TypeError, AttributeError):
        return ""


def parse_value(text: str) -> object:
    words = {"true": True, "false": False, "none": None, "inf": float("inf")}
    if text.lower() in words:
        return words[text.lower()]
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return text
