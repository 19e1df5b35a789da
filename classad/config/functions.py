"""The `$FUNCTION(...)` forms. Each raises `ValueError` with the cause if its arguments are invalid."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from matchlog.classad.ad import evaluate
from matchlog.classad.config.lines import excerpt
from matchlog.classad.errors import ParseError
from matchlog.classad.syntax import from_old_syntax
from matchlog.classad.values import Value, literal

if TYPE_CHECKING:
    from matchlog.classad.config.macros import Macros

_CONVERSION = re.compile(r"((?:[^%]|%%)*+)(%[-+ #0]*+\d{0,3}(?:\.\d{0,3})?)([lhjzL]{0,2})([a-zA-Z])((?:[^%]|%%)*+)")
_CHARS_PER_STEP = 2  # Evaluating text costs far more than copying it.


def call(function: str, body: str, macros: Macros) -> str:
    if function.startswith("F"):
        return _path_parts(function[1:].lower(), body, macros)
    return _FUNCTIONS[function](body, macros)


def split_list(text: str) -> list[str]:
    """The items of a list that is separated by commas or white space."""
    return text.replace(",", " ").split()


def to_integer(text: str, macros: Macros) -> int:
    """The value of a number or of an expression, rounded towards zero."""
    return int(_number(text, macros))


def _number(text: str, macros: Macros) -> float:
    if re.fullmatch(r"\s*[-+]?[0-9]{1,18}\s*", text):
        return int(text)  # Also "010", which is ten here and not octal.
    value = _evaluate(text, macros)
    if not isinstance(value, int | float) or not math.isfinite(value):
        raise ValueError(f"{excerpt(text)} is not a number")
    return value


def _evaluate(text: str, macros: Macros) -> Value | None:
    """None if the text is not an expression."""
    macros.spend(len(text) // _CHARS_PER_STEP)
    try:
        return evaluate(from_old_syntax(text))
    except ParseError:
        return None


def _argument(text: str, macros: Macros) -> str:
    """An argument is a macro's name if there is such a macro, and else stands for itself."""
    return macros.value(text) if macros.find(text) else text


def _format(template: str, conversions: str, value: float | str) -> str:
    match = _CONVERSION.fullmatch(template)
    if not match or match[4] not in conversions:
        raise ValueError(f"the format needs exactly one of %{', %'.join(conversions)}, at most 999 wide")
    before, flags, length, conversion, after = match.groups()
    if conversion in "uxXo":
        value = int(value) % 2 ** (64 if length else 32)
    return f"{before}{flags}{conversion}{after}" % value


def _int(body: str, macros: Macros) -> str:
    name, _, template = body.partition(",")
    return _format(template or "%d", "diuxXo", to_integer(_argument(name, macros), macros))


def _real(body: str, macros: Macros) -> str:
    name, _, template = body.partition(",")
    text = _format(template or "%.16G", "feEgG", _number(_argument(name, macros), macros))
    return f"{text}.0" if template and "." not in text else text


def _string(body: str, macros: Macros) -> str:
    name, _, template = body.partition(",")
    text = _argument(name, macros)
    value = _evaluate(text, macros)
    return _format(template or "%s", "s", value if isinstance(value, str) else text)


def _eval(body: str, macros: Macros) -> str:
    text = _argument(body, macros)
    value = _evaluate(text, macros)
    if value is None:
        return text
    return value if isinstance(value, str) else _printed(value)


def _printed(value: Value) -> str:
    """A value as HTCondor prints it."""
    if isinstance(value, list):
        return f"{{ {','.join(map(_printed, value))} }}"
    return f"{value:.15E}" if isinstance(value, float) and value and math.isfinite(value) else literal(value)


def _substr(body: str, macros: Macros) -> str:
    name, *bounds = body.split(",", 2)
    if not bounds:
        raise ValueError("it needs a name and a start")
    start, *length = (to_integer(_argument(bound, macros), macros) for bound in bounds)
    return macros.value(name)[start:][: length[0] if length else None]


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _choice(body: str, macros: Macros) -> str:
    index_text, *choices = (item.strip() for item in body.split(","))
    index = to_integer(_argument(index_text, macros), macros)
    if len(choices) == 1:
        choices = _items(macros.value(choices[0]))
    if not 0 <= index < len(choices):
        raise ValueError(f"there is no item {index} in a list of {len(choices)}")
    return choices[index]


def _random_choice(body: str, macros: Macros) -> str:
    choices = _items(body)
    if len(choices) == 1 and macros.find(choices[0]):
        choices = split_list(macros.value(choices[0]))
    if not choices:
        raise ValueError("the list is empty")
    return choices[int(macros.random().random() * len(choices))]


def _random_integer(body: str, macros: Macros) -> str:
    numbers = [to_integer(item, macros) for item in _items(body)]
    if len(numbers) not in (2, 3):
        raise ValueError("it needs a minimum, a maximum and perhaps a step")
    least, most, step = [*numbers, 1][:3]
    if least > most or step < 1:
        raise ValueError("the minimum is above the maximum, or the step is below 1")
    # Of Python's draws, only random() is promised to be the same in every version.
    return str(least + step * int(macros.random().random() * ((most - least) // step + 1)))


def _path_parts(options: str, body: str, macros: Macros) -> str:
    path = _argument(body, macros)
    if len(path) > 1 and path[0] == path[-1] and path[0] in "\"'":
        path = path[1:-1]
    if "f" in options:
        path = str(macros.directory.absolute() / path)
    if "u" in options:
        path = path.replace("\\", "/")
    if "w" in options:
        path = path.replace("/", "\\")
    if set(options) & set("pdnx"):
        path = _select_parts(options, path)
    quote = "" if "q" not in options else "'" if "a" in options else '"'
    return f"{quote}{path}{quote}"


def _select_parts(options: str, path: str) -> str:
    *folders, file = re.split(r"(?<=[/\\])", path)
    dot = file.rfind(".")
    stem, extension = (file[:dot], file[dot:]) if dot > 0 else (file, "")
    folder = "".join(folders[-options.count("d") :]) if "d" in options or "p" in options else ""
    if "n" in options:
        return folder + (file if "x" in options else stem)
    if "x" in options:
        return folder + file if folder else extension.removeprefix("." if "b" in options else "")
    return folder[:-1] if "b" in options else folder


_FUNCTIONS: dict[str, Callable[[str, Macros], str]] = {
    "BASENAME": lambda body, macros: _path_parts("nx", body, macros),
    "CHOICE": _choice,
    "DIRNAME": lambda body, macros: _path_parts("p", body, macros),
    "EVAL": _eval,
    "INT": _int,
    "RANDOM_CHOICE": _random_choice,
    "RANDOM_INTEGER": _random_integer,
    "REAL": _real,
    "STRING": _string,
    "SUBSTR": _substr,
}
FUNCTION_NAMES = "|".join([*_FUNCTIONS, "ENV", "F(?i:[fpdnxbqawu]*)"])
