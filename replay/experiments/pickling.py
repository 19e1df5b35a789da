"""Pickles what another process cannot import, such as a notebook cell's function, with all that it refers to."""

import inspect
import io
import pickle
from _thread import LockType, RLock, allocate_lock
from functools import lru_cache, partial
from types import MemberDescriptorType
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import msgspec

from matchlog.errors import MatchlogError

_CONFIG = ("frozen", "eq", "order", "dict", "array_like", "tag", "tag_field")
_CACHED = type(lru_cache(len))


def pickled(what: str, value: object) -> bytes:
    try:
        _Pickler(file := io.BytesIO()).dump(value)
    except (pickle.PicklingError, TypeError) as error:
        raise MatchlogError(f"{what} cannot be sent to another process: {error}") from None
    return file.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """cloudpickle makes an empty class and then fills it in, which leaves a struct, such as a fold, with no fields."""

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, LockType | RLock):
            return RLock if isinstance(value, RLock) else allocate_lock, ()
        # cloudpickle would send only the name of a cached function.
        if isinstance(value, _CACHED) and super().reducer_override(value.__wrapped__) is not NotImplemented:
            return _cached, (value.__wrapped__, value.cache_parameters())
        reduced = super().reducer_override(value)
        is_by_value = reduced is not NotImplemented
        return _reduce_struct(value) if is_by_value and isinstance(value, msgspec.StructMeta) else reduced


def _cached(function: Any, parameters: dict[str, Any]) -> object:
    return lru_cache(**parameters)(function)


def _reduce_struct(kind: Any) -> tuple[object, ...]:
    """Its methods are set afterwards, since they may refer to the class. msgspec needs `__post_init__` at once."""
    hints, parameters = inspect.get_annotations(kind), inspect.signature(kind).parameters
    own = [field for field in msgspec.structs.fields(kind) if field.name in hints]
    members = {name: each for name, each in vars(kind).items() if not isinstance(each, MemberDescriptorType)}
    early = {name: each for name, each in members.items() if name == "__post_init__"}
    define = partial(
        _define_struct,
        bases=kind.__bases__,
        namespace={"__qualname__": kind.__qualname__, **early},
        kw_only=any(parameters[field.name].kind is inspect.Parameter.KEYWORD_ONLY for field in own),
        **{name: getattr(kind.__struct_config__, name) for name in _CONFIG},
    )
    fields = [(field.name, hints[field.name], field.default, field.default_factory) for field in own]
    return define, (kind.__name__, fields), members, None, None, _set_members


def _define_struct(name: str, fields: list[tuple[str, Any, Any, Any]], **options: Any) -> type:
    specs = [(key, hint, msgspec.field(default=value, default_factory=make)) for key, hint, value, make in fields]  # type: ignore[call-overload]
    return msgspec.defstruct(name, specs, **options)


def _set_members(kind: type, members: dict[str, object]) -> None:
    for name, member in members.items():
        setattr(kind, name, member)
