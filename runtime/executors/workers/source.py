"""Where a plain function is defined. Nothing is pickled, so a worker loads it from there."""

import ast
import importlib
import importlib.util
import inspect
import sys
import traceback
from functools import cache, reduce
from pathlib import Path
from types import ModuleType

from matchlog.errors import MatchlogError
from matchlog.events.model import Value
from matchlog.runtime.calls.functions import Function, Target

#: The script's `__name__` in a worker, as in `multiprocessing`.
_SCRIPT = "__mp_main__"
_DEFINITIONS = (
    ast.Import,
    ast.ImportFrom,
    ast.FunctionDef,
    ast.AsyncFunctionDef,
    ast.ClassDef,
    ast.Assign,
    ast.AnnAssign,
)


class Source(Value, frozen=True):
    module: str
    qualname: str
    file: str
    package: str = ""
    #: For the host's own script: how many of its statements to run.
    statements: int = 0


def source_of(name: str, target: Target) -> Source:
    """Raises `MatchlogError` if a worker could not load the function."""
    module = sys.modules.get(getattr(target, "__module__", ""))
    qualname, file = getattr(target, "__qualname__", "<object>"), getattr(module, "__file__", None) or ""
    is_script = module is sys.modules["__main__"]
    is_bound = inspect.ismethod(target) and not isinstance(target.__self__, type)
    if module is None or "<" in qualname or is_bound or (is_script and not Path(file).is_file()):
        advice = "define it at the top level of a file, or make it an async function"
        raise MatchlogError(f"{name} would run in a worker process, which cannot import it: {advice}")
    statements = _statements_to_run(module, file) if is_script else 0
    return Source(module.__name__, qualname, file and str(Path(file).absolute()), module.__package__ or "", statements)


def _statements_to_run(script: ModuleType, file: str) -> int:
    """All of them if the script has a main guard. Else those before the one that is running, if they only define."""
    body = _statements(file)
    if any(isinstance(each, ast.If) and "'__main__'" in ast.unparse(each.test) for each in body):
        return len(body)
    frames = traceback.walk_stack(inspect.currentframe())
    running = next((line for frame, line in frames if frame.f_locals is vars(script)), None)
    earlier = [each for each in body if running is None or (each.end_lineno or 0) < running]
    for each in earlier:
        if not isinstance(each, _DEFINITIONS) and not isinstance(getattr(each, "value", None), ast.Constant):
            advice = 'put it under `if __name__ == "__main__":`'
            raise MatchlogError(f"{file}, line {each.lineno}: each worker process would run this again: {advice}")
    return len(earlier)


@cache
def _statements(file: str) -> list[ast.stmt]:
    return ast.parse(Path(file).read_bytes(), file).body


@cache
def load(name: str, source: Source) -> Function:
    """In a worker: the function."""
    if source.module == "__main__":
        module = _load_script(source.file, source.package, source.statements)
    else:
        module = sys.modules.get(source.module) or _load_module(source)
    return Function(name, reduce(getattr, source.qualname.split("."), module))  # type: ignore[arg-type]


@cache
def _load_script(file: str, package: str, statements: int) -> ModuleType:
    script = sys.modules[_SCRIPT] = sys.modules["__main__"] = ModuleType(_SCRIPT)
    script.__file__, script.__package__ = file, package
    exec(compile(ast.Module(_statements(file)[:statements], []), file, "exec"), vars(script))
    return script


def _load_module(source: Source) -> ModuleType:
    top = source.module.partition(".")[0]
    if top in sys.modules or importlib.util.find_spec(top):
        return importlib.import_module(source.module)
    # The host loaded it by its path, as pytest does with tests.
    spec = importlib.util.spec_from_file_location(source.module, source.file)
    assert spec is not None and spec.loader is not None
    module = sys.modules[source.module] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
