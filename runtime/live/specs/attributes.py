"""Checks the named resources and ClassAd attributes that a user gives for a job or a machine."""

import re
from collections.abc import Mapping

from matchlog.errors import MatchlogError
from matchlog.expression import Expression
from matchlog.units import KIB, MIB, Size, parse_size, parse_whole

_NAME = re.compile(r"[a-z_][a-z0-9_]*", re.IGNORECASE)
_QUOTED = re.compile(r'"([^"\\]|\\.)*"')
#: The attributes to which HTCondor gives a meaning that no string has, so that their text can only be an expression.
_ALWAYS_EXPRESSION = re.compile(
    r"requirements|rank|start|availablegpus|requiregpus|concurrencylimitsexpr|timerremove|jobsuccessexitcode|isnoopjob"
    r"|request(cpus|memory|disk|gpus)|periodic(hold|release|remove|vacate)|onexit(hold|remove)"
    r"|(periodic|onexit)hold(reason|subcode)|allowed(job|execute)duration|noopjobexit(code|signal)"
)
_WILDCARD_NAME = re.compile(r"[a-z_][a-z0-9_]*\*?", re.IGNORECASE)


def amounts(resources: Mapping[str, Size | None], *, wildcards: bool = False) -> dict[str, int]:
    """Named resources under lower-case names, without those that are None."""
    found = {}
    for name, value in resources.items():
        if value is None:
            continue
        if not (_WILDCARD_NAME if wildcards else _NAME).fullmatch(name) or name.lower() == "cpus":
            raise MatchlogError(f"{name!r} cannot name a resource: use letters, digits and _, and cpus= for cores")
        unit_bytes = {"memory": MIB, "disk": KIB}.get(name.lower())
        found[name.lower()] = parse_size(name, value, unit_bytes) if unit_bytes else parse_whole(name, value)
    return dict(sorted(found.items()))


def attributes(attrs: Mapping[str, object]) -> dict[str, str]:
    """As `expressions`, except that text is a string. Text that is one quoted ClassAd string is that string."""
    if not attrs:
        return {}
    from matchlog.classad import literal  # Work without expressions never loads the language.

    def typed(name: str, value: object) -> object:
        is_string = isinstance(value, str) and not _ALWAYS_EXPRESSION.fullmatch(str(name).lower())
        return literal(str(value)) if is_string and not _QUOTED.fullmatch(str(value)) else value

    return expressions({name: typed(name, value) for name, value in attrs.items()})


def expressions(attrs: Mapping[str, object]) -> dict[str, str]:
    """ClassAd attributes as the log holds them. Text is an expression; a number or a bool is itself."""
    given = {name: value for name, value in attrs.items() if value is not None}
    if not given:
        return {}
    from matchlog.classad import ParseError, literal  # Work without expressions never loads the language.
    from matchlog.classad.syntax import parse_expression

    texts = {}
    for name, value in given.items():
        if not (isinstance(name, str) and _NAME.fullmatch(name) and isinstance(value, str | int | float | Expression)):
            raise MatchlogError(f"attribute {name!r} needs a plain name, and text, a number, a bool or an Expression")
        text = value.text if isinstance(value, Expression) else str(value)
        text = texts[name.lower()] = literal(value) if type(value) in (bool, float) else text
        try:
            parse_expression(text)
        except ParseError as error:
            raise MatchlogError(f"attribute {name} is not a ClassAd expression: {error}") from None
    return texts
