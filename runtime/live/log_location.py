"""The log that the commands and `connect` use when none is named."""

import os
from pathlib import Path

from matchlog.errors import MatchlogError


def default_log(*, create: bool = False) -> str:
    """`$MATCHLOG_LOG`, else `$XDG_STATE_HOME/matchlog/pool.db`, which must exist unless `create` makes its folder."""
    if named := os.environ.get("MATCHLOG_LOG"):
        return named
    state = Path(os.environ.get("XDG_STATE_HOME", ""))
    path = (state if state.is_absolute() else Path.home() / ".local" / "state") / "matchlog" / "pool.db"
    if create:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    elif not path.exists():
        raise MatchlogError(f"there is no pool at {path}: start one with `matchlog up`, or name its log with --log")
    return str(path)
