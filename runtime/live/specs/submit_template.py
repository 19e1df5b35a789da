"""A fast path for a long `queue` statement: converts one job with a mark for each variable, then fills in the marks.

That gives the same jobs as converting each, as long as the variables are plain words or paths that are only pasted into
free text: arguments, the environment's values, and the names of input and output files. Otherwise there is no template.
"""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path, PurePath
from typing import Self

from msgspec.structs import replace

from matchlog.classad.config.macros import Macros
from matchlog.classad.submit.launch import size_kib
from matchlog.events.model import Command
from matchlog.events.private import COMMAND_ATTRIBUTES
from matchlog.events.types import JobSubmitted
from matchlog.runtime.live.specs.submit_commands import rule_for

_MARK = re.compile(r"#vArIaBlE(\d+)#")
_WORD = re.compile(r"/?\w[\w.+/-]{0,200}", re.ASCII)
#: Any use of a macro but `$(NAME)`, `$ENV(NAME)` and `$$(...)`.
_COMPUTED = re.compile(r"(?<!\$)\$(?!(?:ENV)?\(\w+\))\w*\(")
_FREE_COMMANDS = frozenset(
    "arguments args shell environment input stdin transfer_input_files output stdout error stderr log".split()  # noqa: SIM905
)
_FREE_ATTRIBUTES = frozenset({"args", "arguments", "environment", "in", "transferinput", "out", "err", "userlog"})
_DISK_USAGE = re.compile(r"disk_?usage", re.IGNORECASE)


def marks(variables: Sequence[str]) -> dict[str, str]:
    return {name: f"#vArIaBlE{index}#" for index, name in enumerate(variables)}


def may_be_marked(macros: Macros, variables: Sequence[str]) -> bool:
    """Whether no variable is a command, and no line computes from a macro, a private attribute or the inputs' size."""
    names = {name.lower() for name in variables}
    return not (
        len(names) < len(variables)
        or any(map(rule_for, names))
        or any(_COMPUTED.search(source.text) for source in macros.table.values())
        or any(_DISK_USAGE.search(f"{name} {source.text}") for name, source in macros.table.items())
        or any(f"my.{name}" in macros.table for name in COMMAND_ATTRIBUTES)
    )


def only_pastes(macros: Macros) -> bool:
    """Whether the marks appear only in commands that take free text."""
    others = (name for name in macros.table if name not in _FREE_COMMANDS and (rule_for(name) or "." in name))
    return not any(_MARK.search(macros.value(name)) for name in list(others) if "$" in macros.table[name].text)


def _filler(text: str) -> Callable[..., str]:
    return _MARK.sub(r"{\1}", text.replace("{", "{{").replace("}", "}}")).format


class JobTemplate:
    def __init__(self, marked: JobSubmitted, task: Command) -> None:
        self._request, self._task = marked, task
        self._cluster = marked.id.partition(".")[0]
        self._attrs = [(name, _filler(text)) for name, text in marked.attrs.items() if _MARK.search(text)]
        self._argv = list(map(_filler, task.argv))
        self._env = [(name, _filler(text)) for name, text in task.env.items() if _MARK.search(text)]
        self._streams = list(map(_filler, (task.stdin, task.stdout, task.stderr)))
        self._log, self._log_name = map(_filler, (marked.user_log, PurePath(marked.user_log).name))
        inputs = task.transfer.inputs if task.transfer else ()
        self._inputs = list(map(_filler, inputs))
        #: The input files that differ from job to job.
        self._own_files = [_filler(name) for name in inputs or [task.stdin] if _MARK.search(name)]

    @classmethod
    def of(cls, marked: JobSubmitted) -> Self | None:
        task = marked.task
        if not isinstance(task, Command) or (task.transfer and task.transfer.remaps) or "streamin" in marked.attrs:
            return None
        fixed = [text for name, text in marked.attrs.items() if name not in _FREE_ATTRIBUTES]
        fixed += [*task.env, str(PurePath(marked.user_log).parent)]
        if any(_MARK.search(text) or "procid" in text.lower() for text in fixed):
            return None
        return cls(marked, task)

    def job(self, proc: int, values: Mapping[str, object]) -> JobSubmitted | None:
        """The job that has these values in the order of the marks. None unless each is a number, a word or a path."""
        words = values.values()
        if not all(type(word) is int or _WORD.fullmatch(str(word)) for word in words):
            return None
        stdin, stdout, stderr = streams = [fill(*words) for fill in self._streams]
        if os.devnull in streams or "/" in self._log_name(*words):
            return None
        attrs, task, transfer = self._request.attrs.copy(), self._task, self._task.transfer
        attrs["procid"] = str(proc)
        for name, fill in self._attrs:
            attrs[name] = fill(*words)
        task = replace(
            task,
            argv=tuple([fill(*words) for fill in self._argv]),
            env=task.env | {name: fill(*words) for name, fill in self._env} if self._env else task.env,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            transfer=transfer and replace(transfer, inputs=tuple([fill(*words) for fill in self._inputs])),
        )
        job = replace(self._request, id=f"{self._cluster}.{proc}", attrs=attrs, task=task, user_log=self._log(*words))
        own_kib = sum([size_kib(Path(task.cwd, fill(*words))) for fill in self._own_files])
        return _with_more_disk(job, own_kib) if own_kib else job


def _with_more_disk(job: JobSubmitted, kib: int) -> JobSubmitted:
    usage = int(job.attrs["diskusage"]) + kib
    requested = {"disk": usage} if job.attrs.get("requestdisk") == "DiskUsage" else {}
    return replace(job, attrs=job.attrs | {"diskusage": str(usage)}, resources=job.resources | requested)
