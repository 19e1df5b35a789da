"""Whether the first word after `submit` is a program, a submit file or a DAGMan file."""

import os
import re
import shutil
from pathlib import Path

from matchlog.errors import InputError
from matchlog.textfile import FilePath, read_start

_STATEMENT = re.compile(r"^[ \t]*(executable[ \t]*=|queue([ \t]|$))", re.IGNORECASE | re.MULTILINE)
_NODE = re.compile(r"^[ \t]*job[ \t]+[^\s=]+[ \t]+[^\s=]", re.IGNORECASE | re.MULTILINE)


def is_dag_file(path: FilePath) -> bool:
    """Whether a file that is not a program is a DAGMan file, and not a submit file."""
    return str(path).lower().endswith(".dag") or bool(_NODE.search(read_start(path)))


def is_submit_file(word: str) -> bool:
    """Decide by content. A file that cannot be run counts as a submit file, whose reader explains errors best."""
    if not os.path.isfile(word):  # noqa: PTH113 (Path raises for a word that is too long to be a name)
        return word.lower().endswith((".sub", ".submit", ".dag"))
    try:
        text = read_start(Path(word))
    except InputError:
        text = ""
    return not text.startswith("#!") and bool(
        _STATEMENT.search(text) or word.lower().endswith(".dag") or not (os.access(word, os.X_OK) or shutil.which(word))
    )
