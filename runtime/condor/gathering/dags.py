"""Copies the shape of the DAG that a DAGMan job runs: its nodes, their order and its throttles."""

import re
from collections.abc import Iterator
from pathlib import Path

from matchlog.classad import Ad
from matchlog.runtime.condor.bindings import Texts

_SCHEDULER_UNIVERSE = "7"
_DAG_FILE = re.compile(r"(?:^|\s)-Dag\s+(?:'([^']+)'|(\S+))", re.IGNORECASE)
#: Any user can name any file as a DAG, and VARS, SCRIPT and inline descriptions hold arguments, so only these are kept.
_STATEMENT = re.compile(
    r"\s*((JOB|NODE|FINAL|SPLICE|SUBDAG\s+EXTERNAL)\s+[^\s=]+\s+[^\s=]+.*|PARENT\s.*\sCHILD\s.*"
    r"|(RETRY|PRIORITY|MAXJOBS)\s+[^\s=]+\s+-?\d+.*|CATEGORY\s+[^\s=]+\s+[^\s=]+)\s*",
    re.IGNORECASE,
)
_MAX_BYTES = 2**28


def dag_files(job: Texts) -> list[Path]:
    """The files that a job gives to DAGMan. Other jobs have none."""
    if job.get("jobuniverse") != _SCHEDULER_UNIVERSE:
        return []
    ad = Ad(job)
    names = _DAG_FILE.findall(str(ad.get("arguments") or ad.get("args", "")))
    return [Path(str(ad.get("iwd", "")), quoted or bare) for quoted, bare in names]


def read_shape(files: list[Path], submitted: int) -> list[str]:
    """The statements to keep, or none if a file cannot be read or has changed since the DAG was submitted."""
    try:
        if all(
            each.is_file() and each.stat().st_size < _MAX_BYTES and each.stat().st_mtime < submitted + 1
            for each in files
        ):
            return [line for each in files for line in _statements(each)]
    except OSError:
        pass
    return []


def _statements(path: Path) -> Iterator[str]:
    for line in path.read_text(errors="replace").replace("\\\n", " ").splitlines():
        if _STATEMENT.fullmatch(line):
            # An inline description goes, and leaves a name in the place of its file.
            yield re.sub(r"\s(\{|@=\w*)$", " inline", line.strip()) + "\n"
