"""A fork of the watchdog that launches one job at a time, and is its parent.

Forking Python for every job would cost several times what a short job does, so a shepherd uses `posix_spawn` and serves
again. A launch that blocks, on a FIFO or a dead file server, holds up only its shepherd. For each launch it answers

    ["started", pid, catalog] and then ["exited", wait_status, is_alone, is_clean],   or   ["failed", cause, ...]

If a job leaves processes behind, its shepherd is not alone, and takes no more jobs. Shepherds also carry out the steps
that follow a run in a scratch folder, and answer each with "exited" or "failed".
"""

# ruff: noqa: TID251 (it runs apart from matchlog, so its imports are relative)

import errno
import json
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from . import kernel, memory, sandbox
from .channel import encoded
from .job_files import O_PATH, Opener, closing, empty_once, open_as_root, open_file
from .sandbox import Catalog, TransferError

RUN, COPY_OUT, SAVE, DISCARD, CLEAN = "run", "copy out", "save to spool", "discard spool", "clean"

#: The host is out of memory or descriptors, or its disk or mount is broken.
_MACHINE_ERRORS = (errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.EIO, errno.ESTALE)


class Launch:
    """The fields of `launch.Launch`, which this package cannot import."""

    argv: list[str]
    env: dict[str, str]
    cwd: str
    stdin: str
    stdout: str
    stderr: str
    attempt: str
    sharers: dict[str, int]
    scratch: str
    transfer: sandbox.Transfer | None
    ids: tuple[int, int, list[int]] | None
    opens_first: bool
    devices: dict[str, list[str]]
    time_limit: float
    grace: float
    stop_signals: dict[str, int]
    memory_mb: int
    cgroup: str


def launch_from(fields: dict[str, object]) -> Launch:
    launch = Launch()
    vars(launch).update(fields)
    if isinstance(files := fields["transfer"], dict):
        launch.transfer = sandbox.Transfer()
        vars(launch.transfer).update(files)
    return launch


def serve(channel: int) -> None:
    kernel.prctl(kernel.SET_CHILD_SUBREAPER, 1)  # A job's orphans stay here, apart from those of other jobs.
    exit_signal, nothing = kernel.ExitSignal(signal.SIGKILL), os.open(os.devnull, os.O_RDWR)
    _close_job_files(nothing)
    with open(channel, "rb") as lines:
        while True:
            signal.pthread_sigmask(signal.SIG_SETMASK, ())
            if not (line := lines.readline()):
                return
            step, fields, catalog, exit_code = json.loads(line)
            launch = launch_from(fields)
            try:
                if step != RUN:
                    after_run(step, launch, catalog, exit_code)
                    os.write(channel, encoded("exited", 0, True, False))
                    continue
                pid, catalog = _launch(launch, exit_signal)
            except (OSError, ValueError, TransferError) as error:
                _close_job_files(nothing)
                os.write(channel, encoded("failed", *_failure(error)))
                continue
            _close_job_files(nothing)
            os.write(channel, encoded("started", pid, catalog))
            while (waited := os.wait())[0] != pid:
                pass
            is_alone = _reap(os.WNOHANG)
            is_clean = is_alone and not launch.transfer and sandbox.remove_if_empty(launch.scratch)  # It saves a step.
            os.write(channel, encoded("exited", waited[1], is_alone, is_clean))
            if not is_alone:
                _reap(0)
                return


def after_run(step: str, launch: Launch, catalog: Catalog, exit_code: int) -> None:
    with _acting_as(launch.ids):
        if step == CLEAN or launch.transfer is None:
            sandbox.remove(launch.scratch)
        elif step == COPY_OUT:
            sandbox.copy_out(launch.transfer, launch.scratch, catalog, exit_code)
        elif step == SAVE:
            sandbox.save(launch.transfer, launch.scratch, catalog)
        else:
            sandbox.remove(launch.transfer.spool)


class _NoScratch(OSError):
    """The machine has nowhere to make a scratch folder."""


def _failure(error: Exception) -> tuple[str, str, list[int], bool]:
    """A failure's `Cause`, its reason, its hold codes, and whether to keep the scratch folder."""
    if isinstance(error, TransferError):
        return "job_fault", describe(error), [error.hold_code, error.errno], error.keeps_scratch
    is_machines = isinstance(error, _NoScratch) or (isinstance(error, OSError) and error.errno in _MACHINE_ERRORS)
    return "machine_fault" if is_machines else "job_fault", describe(error), [], False


def describe(error: Exception) -> str:
    if isinstance(error, OSError):
        return (f"{error.filename}: {error.strerror}" if error.filename else str(error.strerror))[-1000:]
    return str(error)[:1000]


def _launch(launch: Launch, exit_signal: kernel.ExitSignal) -> tuple[int, Catalog]:
    if launch.cgroup:
        memory.enter_cgroup(launch.cgroup)
    catalog = _make_scratch(launch) if launch.scratch else {}
    if launch.opens_first:
        _enter(launch, open_as_root)
    with _acting_as(launch.ids):
        if not launch.opens_first:
            _enter(launch, open_file)
        if launch.transfer:
            os.chdir(launch.scratch)
        program = _find(launch.argv[0], launch.env)
        # Up to here a stop ends the shepherd. From here on the watchdog must pass it to the job.
        # HUP means that the watchdog has died. It is blocked until killing the shepherd would also kill the job.
        signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGTERM, signal.SIGHUP])
        pid = os.posix_spawn(program, launch.argv, launch.env, setpgroup=0, setsigmask=())
    exit_signal.send_to(pid)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])
    return pid, catalog


def _make_scratch(launch: Launch) -> Catalog:
    with _acting_as(launch.ids):
        try:
            os.mkdir(launch.scratch, 0o700)
        except OSError as error:
            raise _NoScratch(error.errno, error.strerror, launch.scratch) from None
        return sandbox.copy_in(launch.transfer, launch.scratch, launch.sharers) if launch.transfer else {}


@contextmanager
def _acting_as(ids: tuple[int, int, list[int]] | None) -> Iterator[None]:
    """Switch to the job's user. Root stays only as the saved user id, which exec drops, so no job can regain it."""
    if ids is None:
        yield
        return
    uid, gid, groups = ids
    own_gid, own_groups = os.getegid(), os.getgroups()
    try:
        kernel.prctl(kernel.CAP_AMBIENT, kernel.CLEAR_ALL)  # While any id is root's, these would outlive the exec.
        os.setgroups(groups)
        os.setgid(gid)
        os.setreuid(uid, 0)
        os.seteuid(uid)
        kernel.prctl(kernel.SET_DUMPABLE, 0)  # A job's files must not be able to name this process's memory.
        yield
    finally:
        os.seteuid(0)
        os.setreuid(0, 0)
        os.setgid(own_gid)
        os.setgroups(own_groups)


def _enter(launch: Launch, opener: Opener) -> None:
    with closing(opener(f"{launch.cwd}/", O_PATH)) as folder:
        os.fchdir(folder)
    writing = os.O_WRONLY | os.O_CREAT | os.O_APPEND
    for target, (path, flags) in enumerate([(launch.stdin, 0), (launch.stdout, writing), (launch.stderr, writing)]):
        if path:  # Otherwise it stays the null device.
            with closing(opener(path, flags)) as opened:
                os.dup2(opened, target)
    for target, path in (1, launch.stdout), (2, launch.stderr):
        if path in launch.sharers and not (target == 2 and os.path.sameopenfile(1, 2)):
            empty_once(target, path, opener, launch.attempt, launch.sharers[path])


def _close_job_files(nothing: int) -> None:
    """Close the job's files, and leave its folder."""
    os.chdir("/")
    for target in range(3):
        os.dup2(nothing, target)


def _find(program: str, env: dict[str, str]) -> str:
    """Search the PATH as a shell does, skipping the folders that this user may not enter."""
    if "/" in program:
        return program
    for folder in env.get("PATH", os.defpath).split(":"):
        if os.access(path := f"{folder or '.'}/{program}", os.X_OK) and not os.access(f"{path}/", os.F_OK):
            return path
    raise OSError(errno.ENOENT, "no such program on the PATH", program)


def _reap(flags: int) -> bool:
    """Reap the children that have exited, and return whether none is left."""
    with suppress(ChildProcessError):
        while os.waitpid(-1, flags)[0]:
            pass
        return False
    return True
