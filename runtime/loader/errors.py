"""An exception in a user's policy, shown at the user's own line and without matchlog's frames."""

import os
from pathlib import Path
from typing import Self

from matchlog.errors import MatchlogError

_OWN_FOLDER = f"{Path(__file__).parents[2]}{os.sep}"


class PolicyFailed(MatchlogError):
    """A policy raised. The original exception is the `__cause__`."""

    @classmethod
    def of(cls, error: BaseException, doing: str) -> Self:
        """`doing` says what was running, as in "policy easy" or "loading mine.py"."""
        import sysconfig
        import traceback

        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if not frame.filename.startswith((_OWN_FOLDER, "<frozen"))
        ]
        if isinstance(error, MatchlogError) and not frames:
            return cls(f"{doing}: {error}")
        standard, *installed = (sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib"))
        in_packages = [frame for frame in frames if frame.filename.startswith(tuple(installed))]
        frames = [frame for frame in frames if not frame.filename.startswith((standard, *installed))] or in_packages
        place = f"{frames[-1].filename}, line {frames[-1].lineno}: " if frames else ""
        calls = dict.fromkeys(f"  {frame.filename}:{frame.lineno} in {frame.name}: {frame.line}" for frame in frames)
        raised = f"{type(error).__name__}: {error}".removesuffix(": ")
        return cls("\n".join([f"{place}{doing} raised {raised}", *list(calls)[-8:]]))
