"""Job affinity for Python users. Each function returns job attributes, to combine with others by `|`."""

import re

from matchlog.classad.values import literal
from matchlog.errors import MatchlogError


def apart(tag: str, by: str | None = None) -> dict[str, str]:
    """Keep jobs with this tag on different computers, or on different values of the machine attribute `by`."""
    return _attributes("apart", tag, by)


def near(tag: str, by: str | None = None) -> dict[str, str]:
    """Prefer a computer, or a value of the machine attribute `by`, that already runs a job with this tag."""
    return _attributes("near", tag, by)


def _attributes(kind: str, tag: str, by: str | None) -> dict[str, str]:
    if not isinstance(tag, str) or not tag:
        raise MatchlogError(f'{kind} needs a tag such as "db", not {tag!r}')
    if by is None:
        return {kind: literal(tag)}
    if not re.fullmatch(r"[A-Za-z_]\w*", by, re.ASCII):
        raise MatchlogError(f'{kind} needs `by` to be the name of a machine attribute, such as "Rack", not {by!r}')
    return {kind: literal(tag), f"{kind}by": literal(by)}
