"""Builds the `Command` that a machine runs for a job of a submit file."""

import math
import os
import re
import signal
from pathlib import PurePath

from matchlog.classad import Ad
from matchlog.classad.errors import ParseError
from matchlog.classad.submit import job_arguments, job_environment
from matchlog.classad.submit.job_draft import Draft
from matchlog.classad.submit.launch import url_scheme
from matchlog.classad.values import Value
from matchlog.events.model import FOREVER, Command, Transfer
from matchlog.runtime.executors.watchdog.sandbox import remapped
from matchlog.runtime.live.specs.submit_commands import lines_that_set

_REMAP = re.compile(r"((?:\\.|[^\\=;])*+)(?:=((?:\\.|[^\\;])*+))?(?:;|$)")


def error_at(job: Draft, attribute: str, cause: str) -> ParseError:
    """An error on the line that set an attribute, or else on the `queue` statement's."""
    source = next(filter(None, map(job.macros.table.get, lines_that_set(attribute))), None)
    return source.error(f"{source.name}: {cause}") if source else ParseError(f"{attribute}: {cause}")


def task_of(job: Draft) -> Command:
    return _Attributes(job).command()


class _Attributes:
    """Reads a job's attributes and checks each one, since `+Name` can set them to anything."""

    def __init__(self, job: Draft) -> None:
        self._job = job
        self._ad: Ad = job.ad()

    def command(self) -> Command:
        for name in ("Arguments", "Args", "Environment", "Env"):
            self._text(name)
        for name in ("AllowedExecuteDuration", "AllowedJobDuration"):
            self._seconds(name)
        self._number("JobPrio")
        transfer = self._transfer()
        folder, program = str(self._job.macros.directory / self._text("Iwd")), self._text("Cmd")
        if not re.match(r"/|\$\$\(", program):  # A program that is not copied may be among the inputs.
            program = f"./{program}" if transfer and not transfer.executable else str(PurePath(folder, program))
        stdout, stderr = (remapped(self._path(name), transfer.remaps if transfer else {}) for name in ("Out", "Err"))
        is_graceful = self._number("WantGracefulRemoval") != 0
        vacate = self._seconds("JobMaxVacateTime" if self._job.has("JobMaxVacateTime") else "KillSigTimeout")
        return Command(
            (program, *job_arguments(self._ad)),
            folder,
            job_environment(self._ad),
            self._path("In"),
            stdout,
            stderr,
            transfer=transfer,
            kill_sig=self._signal("KillSig") or "SIGTERM",
            remove_kill_sig=self._signal("RemoveKillSig") if is_graceful else "SIGKILL",
            hold_kill_sig=self._signal("HoldKillSig"),
            max_vacate_ms=None if vacate is None else math.ceil(min(vacate * 1000, FOREVER)),
            enforces_memory=bool(self._job.command("request_memory", "RequestMemory", "MY.RequestMemory")),
        )

    def _transfer(self) -> Transfer | None:
        """The job's file transfer. With `IF_NEEDED`, files are transferred if the job names any."""
        should = self._choice("ShouldTransferFiles", "IF_NEEDED", "YES", "NO")
        when = self._choice("WhenToTransferOutput", "ON_EXIT", "ON_SUCCESS", "ON_EXIT_OR_EVICT")
        inputs, outputs, remaps = self._files("TransferInput"), self._files("TransferOutput"), self._remaps()
        lists = {"TransferInput": inputs, "TransferOutput": outputs, "TransferOutputRemaps": remaps}
        stated = [name for name, files in lists.items() if files] + ["WhenToTransferOutput"] * (when != "ON_EXIT")
        if should == "NO" and stated:
            raise error_at(self._job, stated[0], "it cannot be used with should_transfer_files = NO")
        has_outputs = self._value("TransferOutput") is not None
        if should == "NO" or (should == "IF_NEEDED" and not stated and not has_outputs):
            return None
        if (stdin := self._path("In")) and not self._number("StreamIn"):
            inputs = (stdin, *inputs)
        # As in HTCondor, ON_SUCCESS is ON_EXIT unless the job says which code is a success.
        success = self._number("JobSuccessExitCode") if when == "ON_SUCCESS" else None
        return Transfer(
            executable=self._number("TransferExecutable") != 0,
            inputs=inputs,
            outputs=outputs if has_outputs else None,
            remaps=remaps,
            preserve_relative_paths=bool(self._number("PreserveRelativePaths")),
            success_exit_code=None if success is None else int(success),
            on_evict=when == "ON_EXIT_OR_EVICT",
        )

    def _files(self, attribute: str) -> tuple[str, ...]:
        return tuple(self._local(attribute, name.strip()) for name in self._text(attribute).split(",") if name.strip())

    def _remaps(self) -> dict[str, str]:
        remaps: dict[str, str] = {}
        attribute = "TransferOutputRemaps"
        text, position = self._text(attribute).strip(), 0
        while position < len(text):
            entry = _REMAP.match(text, position)
            old, new = (re.sub(r"\\(.)", r"\1", part).strip() for part in entry.groups("")) if entry else ("", "")
            if not entry or bool(old) != bool(new):
                raise error_at(self._job, attribute, 'it must be like "name = new name; other = folder/other"')
            if old:
                remaps.setdefault(old.rstrip("/"), self._local(attribute, new))
            position = entry.end()
        return remaps

    def _local(self, attribute: str, name: str) -> str:
        if scheme := url_scheme(name):
            raise error_at(self._job, attribute, f"a matchlog pool transfers no {scheme}:// URLs, only paths")
        return name

    def _signal(self, attribute: str) -> str:
        if (value := self._value(attribute)) is None:
            return ""
        for each in signal.Signals:
            if str(value).upper() in (each.name, str(each.value)):
                return each.name
        raise self._wrong(attribute, "a signal's name or number")

    def _path(self, attribute: str) -> str:
        return "" if (path := self._text(attribute)) == os.devnull else self._local(attribute, path)

    def _choice(self, attribute: str, *choices: str) -> str:
        if (choice := self._text(attribute).upper() or choices[0]) not in choices:
            raise self._wrong(attribute, f"one of {', '.join(choices)}")
        return choice

    def _seconds(self, attribute: str) -> float | None:
        if (seconds := self._number(attribute)) is not None and not seconds >= 0:
            raise self._wrong(attribute, "a number of seconds from 0 up")
        return seconds

    def _number(self, attribute: str) -> float | None:
        if (value := self._value(attribute)) is None or (isinstance(value, int | float) and math.isfinite(value)):
            return value
        raise self._wrong(attribute, "a number, true or false that is known at submission")

    def _text(self, attribute: str) -> str:
        if (value := self._value(attribute)) is None or isinstance(value, str):
            return value or ""
        raise self._wrong(attribute, "a string that is known at submission")

    def _value(self, attribute: str) -> "Value | None":
        return None if self._ad.texts.get(attribute.lower(), "undefined") == "undefined" else self._ad[attribute]

    def _wrong(self, attribute: str, expected: str) -> ParseError:
        return error_at(self._job, attribute, f"it must be {expected}")
