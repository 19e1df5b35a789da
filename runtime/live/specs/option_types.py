"""Refuses an option of the wrong type by its name, before it fails somewhere that does not know the name."""

import os
from collections.abc import Mapping
from types import UnionType

from matchlog.errors import MatchlogError

#: What an option may be, and how to say so.
OptionType = tuple[type | UnionType, str]

TEXT: OptionType = (str, "text")
DICTIONARY: OptionType = (Mapping, "a dictionary")
FLAG: OptionType = (int, "True or False")
PATH: OptionType = (str | bytes | os.PathLike, "a path")


def check_types(options: Mapping[str, object], types: Mapping[str, OptionType]) -> None:
    for name, value in options.items():
        if value is not None and name in types and not isinstance(value, types[name][0]):
            raise MatchlogError(f"{name} must be {types[name][1]}, not {value!r:.60}")
