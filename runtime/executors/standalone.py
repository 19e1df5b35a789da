"""How to run a module of the watchdog package as a process, with nothing but the standard library."""

import os
import sys
from pathlib import Path


def standalone_command(module: str) -> list[str]:
    code = f"import sys; sys.path.append(sys.argv[1]); from watchdog.{module} import main; main()"
    return [sys.executable, "-I", "-S", "-B", "-X", "utf8", "-c", code, str(Path(__file__).parent)]


def standalone_environment() -> dict[str, str]:
    return {name: os.environ[name] for name in ["LD_LIBRARY_PATH"] if name in os.environ}
