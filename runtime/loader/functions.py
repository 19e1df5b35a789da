"""Finds the function that `package.module:function` or `file.py:function` names, and its source for hashing."""

import inspect
import os
import sys
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from matchlog.errors import InputError, MatchlogError
from matchlog.runtime.loader.errors import PolicyFailed
from matchlog.words import suggestion

#: The folders that were put on `sys.path` for policy files.
_folders: set[str] = set()


def find_function(reference: str) -> tuple[Any, bytes]:
    """The function, and the source of the file that it was looked up in."""
    place, _, name = reference.rpartition(":")
    module = _run_file(Path(place)) if place.lower().endswith(".py") or os.sep in place else _import(place)
    function: Any = module
    for part in name.split("."):
        function = getattr(function, part, None)
    if not callable(function):
        own = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__]
        raise MatchlogError(f"{place} has no function {name!r}{suggestion(name, own)}")
    return function, _read(getattr(module, "__file__", None) or "")


def source_of(function: Any) -> bytes:
    """The source of the function's whole file, since its helpers and constants also affect what it does."""
    if isinstance(function, partial):
        return source_of(function.func)
    if code := getattr(inspect.unwrap(function), "__code__", None):
        return _read(code.co_filename) or bytes(code.co_code)
    return _read(getattr(sys.modules.get(type(function).__module__), "__file__", None) or "")


def _read(file: str) -> bytes:
    try:
        return Path(file).read_bytes().replace(b"\r\n", b"\n")
    except OSError:
        return b""


def _import(name: str) -> ModuleType:
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return import_module(name)
    except (Exception, SystemExit) as error:
        if not name or name.startswith(".") or f"{name}.".startswith(f"{getattr(error, 'name', None)}."):
            raise MatchlogError(f"there is no module {name!r} to take a policy from") from None
        raise PolicyFailed.of(error, f"loading {name}") from error


def _run_file(path: Path) -> ModuleType:
    """Run the file afresh. A cached module or bytecode could be older than the source that is hashed."""
    try:
        code = compile(path.read_bytes(), str(path), "exec", dont_inherit=True)
    except OSError as error:
        raise InputError(error.strerror or str(error), path) from None
    except (SyntaxError, ValueError) as error:
        raise InputError(getattr(error, "msg", str(error)), path, getattr(error, "lineno", None)) from None
    name = f"matchlog_policy_{path.stem}"
    module = module_from_spec(ModuleSpec(name, SourceFileLoader(name, str(path))))
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # msgspec and dataclasses find a class's names through its module.
    _import_from(path.resolve().parent)
    try:
        exec(code, vars(module))
    except (Exception, SystemExit) as error:
        raise PolicyFailed.of(error, f"loading {path}") from error
    return module


def _import_from(folder: Path) -> None:
    """Let a policy file import from its own folder, even if another policy's folder has modules of the same name."""
    others = _folders - {str(folder)}
    if str(folder) in _folders or str(folder) not in sys.path:
        rest = [entry for entry in sys.path if entry != str(folder)]
        first = next((index for index, entry in enumerate(rest) if entry in others), len(rest))
        sys.path[:] = [*rest[:first], str(folder), *rest[first:]]
        _folders.add(str(folder))
    for name in [name for name in sys.modules if others and "." not in name]:
        file = Path(getattr(sys.modules[name], "__file__", None) or "")
        home = file.parent.parent if file.name == "__init__.py" else file.parent
        if str(home) in others and name in (file.stem, file.parent.name) and (folder / file.relative_to(home)).exists():
            for part in [part for part in sys.modules if part.partition(".")[0] == name]:
                del sys.modules[part]
