"""A fold with options is a subclass with those defaults, so it is built, copied and saved like any other fold."""

from collections.abc import Hashable, Mapping
from functools import lru_cache
from types import new_class
from typing import Any

from msgspec import Struct

from matchlog.words import suggestion


def with_options(kind: type[Struct], options: Mapping[str, Hashable]) -> Any:
    """The same class whenever the options are the same."""
    for name, value in options.items():
        if not _is_plain(value):
            plain = "a number, a string, None or a tuple of those"
            raise TypeError(f"the option {name} of the fold {kind.__name__} must be {plain}, not {value!r:.60}")
    return _subclass(kind, **dict(sorted(options.items())))


def _is_plain(value: object) -> bool:
    """Whether it is equal in every cycle and process. Anything else would build a new fold from the log each time."""
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return value is None or (isinstance(value, int | float | str) and value == value)


@lru_cache(maxsize=None, typed=True)
def _subclass(kind: type[Struct], /, **options: Hashable) -> type:
    fields = kind.__struct_fields__
    if unknown := next((name for name in options if name not in fields), None):
        raise TypeError(f"the fold {kind.__name__} has no field {unknown!r}{suggestion(unknown, fields)}")
    declared = {
        name: each for base in kind.__mro__[::-1] for name, each in getattr(base, "__annotations__", {}).items()
    }
    spelled = ", ".join(f"{name}={value!r}" for name, value in options.items())
    body = {
        "__module__": kind.__module__,
        "__qualname__": f"{kind.__qualname__}({spelled})",
        "__annotations__": {name: declared[name] for name in options},
    }
    return new_class(kind.__name__, (kind,), exec_body=lambda namespace: namespace.update(body | options))
