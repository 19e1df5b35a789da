"""Checks the named resources and ClassAd attributes that a user gives for a job or a machine."""

import re
from collections.abc import Iterable, Mapping

from matchlog.errors import MatchlogError
from matchlog.units import KIB, MIB, Size, parse_size, parse_whole

_NAME = re.compile(r"[a-z_][a-z0-9_]*", re.IGNORECASE)
_WORD = re.compile(r"\w[\w.-]*")
_LITERAL = re.compile(r"true|false|undefined|error|(\d+(\.\d*)?|\.\d+)(e-?\d+)?")
_CONDITIONS = ("requirements", "rank", "start")
_WILDCARD_NAME = re.compile(r"[a-z_][a-z0-9_]*\*?", re.IGNORECASE)


def amounts(resources: Mapping[str, Size | None], *, wildcards: bool = False) -> dict[str, int]:
    """Named resources under lower-case names, without those that are None."""
    found = {}
    for name, value in resources.items():
        if not (_WILDCARD_NAME if wildcards else _NAME).fullmatch(name) or name.lower() == "cpus":
            raise MatchlogError(f"{name!r} cannot name a resource: use letters, digits and _, and cpus= for cores")
        if value is not None:
            unit_bytes = {"memory": MIB, "disk": KIB}.get(name.lower())
            found[name.lower()] = parse_size(name, value, unit_bytes) if unit_bytes else parse_whole(name, value)
    return dict(sorted(found.items()))


def attributes(attrs: Mapping[str, object], built_in: Iterable[str]) -> dict[str, str]:
    """As `expressions`, except that one bare word, such as `r1`, is a string unless it names another attribute."""
    own = {name.lower() for name in built_in} | {"my", "target"}
    names = own | {name.lower() for name in attrs}

    def is_string(name: str, word: str) -> bool:
        if name in _CONDITIONS or not _WORD.fullmatch(word) or _LITERAL.fullmatch(word):
            return False
        return re.split("[.-]", word)[0] not in own and (word == name or word not in names)

    return expressions(
        {
            name: f'"{value}"' if isinstance(value, str) and is_string(name.lower(), value.lower()) else value
            for name, value in attrs.items()
        }
    )


def expressions(attrs: Mapping[str, object]) -> dict[str, str]:
    """ClassAd attributes as the log holds them. Text is an expression; a number or a bool is itself."""
    given = {name: value for name, value in attrs.items() if value is not None}
    if not given:
        return {}
    from matchlog.classad import ParseError  # Work without expressions never loads the language.
    from matchlog.classad.syntax import parse_expression

    texts = {}
    for name, value in given.items():
        if not _NAME.fullmatch(name) or not isinstance(value, str | int | float):
            raise MatchlogError(f"attribute {name!r} needs a plain name, and an expression, a number or a bool")
        text = texts[name.lower()] = str(value).lower() if isinstance(value, bool) else str(value)
        try:
            parse_expression(text)
        except ParseError as error:
            raise MatchlogError(f"attribute {name} is not a ClassAd expression: {error}") from None
    return texts
