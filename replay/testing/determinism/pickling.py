"""Pickles a policy with the user's own code and variables as they stand, so that no module of theirs is imported."""

import io
import sys
from _thread import LockType, RLock, allocate_lock
from contextlib import ExitStack
from functools import lru_cache
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import msgspec

from matchlog.replay.testing.determinism.globals import ReachableState


def pickled_by_value(policy: object) -> bytes:
    names = ReachableState(policy).modules
    with ExitStack() as undo, io.BytesIO() as file:
        for name in names & sys.modules.keys() - cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(sys.modules[name])
            undo.callback(cloudpickle.unregister_pickle_by_value, sys.modules[name])
        pickler = _Pickler(file)
        pickler.own_modules = names
        pickler.dump(policy)
        return file.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Adds what cloudpickle cannot copy: locks, cached functions, and msgspec's classes, such as folds."""

    own_modules: set[str]

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, LockType | RLock):
            return RLock if isinstance(value, RLock) else allocate_lock, ()
        if hasattr(type(value), "cache_clear") and value.__module__ in self.own_modules:
            return lru_cache, (value.__wrapped__,)
        if isinstance(value, type) and issubclass(value, msgspec.Struct) and value.__module__ in self.own_modules:
            fields = [(each.name, each.default, each.default_factory) for each in msgspec.structs.fields(value)]
            config = {name: getattr(value.__struct_config__, name) for name in ("frozen", "eq", "order", "dict")}
            rest = {name: each for name, each in vars(value).items() if _is_users(name, each, value)}
            return _struct, (value.__name__, value.__bases__, fields, config), rest, None, None, _set_attributes
        return super().reducer_override(value)


def _is_users(name: str, attribute: object, owner: type[msgspec.Struct]) -> bool:
    return name not in owner.__struct_fields__ and (not name.startswith("__") or hasattr(attribute, "__code__"))


def _struct(name: str, bases: tuple[type, ...], fields: list[Any], config: dict[str, Any]) -> type:
    specs = [(field, Any, msgspec.field(default=value, default_factory=make)) for field, value, make in fields]  # type: ignore[call-overload]
    return msgspec.defstruct(name, specs, bases=bases, **config)


def _set_attributes(owner: type, attributes: dict[str, object]) -> None:
    for name, value in attributes.items():
        setattr(owner, name, value)
