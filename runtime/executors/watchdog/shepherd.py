"""A fork of the watchdog that launches one job at a time, and is its parent.

Forking Python for every job would cost several times what a short job does, so a shepherd uses `posix_spawn` and serves
again. A launch that blocks, on a FIFO or a dead file server, holds up only its shepherd. For each launch it answers

    ["started", pid] and then ["exited", wait_status, is_alone],   or   ["failed", cause, reason]

If a job leaves processes behind, its shepherd is not alone, and takes no more jobs.
"""

# ruff: noqa: TID251 (it runs apart from matchlog, so its imports are relative)

import errno
import json
import os
import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from . import kernel
from .line import encoded
from .opening import O_PATH, closing, open_plainly, open_warily

#: The host is out of processes, memory or descriptors, or its disk or mount is broken.
_MACHINE_ERRORS = (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.EIO, errno.ESTALE)


class Launch:
    """The fields of `launch.Launch`, which this package cannot import."""

    argv: list[str]
    env: dict[str, str]
    cwd: str
    stdin: str
    stdout: str
    stderr: str
    truncate: bool
    ids: tuple[int, int, list[int]] | None
    opens_first: bool


def serve(channel: int) -> None:
    kernel.prctl(kernel.SET_CHILD_SUBREAPER, 1)  # A job's orphans stay here, apart from those of other jobs.
    tripwire, nothing = kernel.Tripwire(signal.SIGKILL), os.open(os.devnull, os.O_RDWR)
    _let_go(nothing)
    with open(channel, "rb") as lines:
        while True:
            signal.pthread_sigmask(signal.SIG_SETMASK, ())
            if not (line := lines.readline()):
                return
            launch = Launch()
            vars(launch).update(json.loads(line)[0])
            try:
                pid = _launch(launch, tripwire)
            except (OSError, ValueError) as error:
                _let_go(nothing)
                os.write(channel, encoded("failed", _cause(error), describe(error)))
                continue
            _let_go(nothing)
            os.write(channel, encoded("started", pid))
            while (waited := os.wait())[0] != pid:
                pass
            is_alone = _reap(os.WNOHANG)
            os.write(channel, encoded("exited", waited[1], is_alone))
            if not is_alone:
                _reap(0)
                return


def _cause(error: Exception) -> str:
    """Whose fault a failed launch is, as a value of `orders.Cause`."""
    return "machine_fault" if isinstance(error, OSError) and error.errno in _MACHINE_ERRORS else "job_fault"


def describe(error: Exception) -> str:
    if isinstance(error, OSError):
        return (f"{error.filename}: {error.strerror}" if error.filename else str(error.strerror))[-1000:]
    return str(error)[:1000]


def _launch(launch: Launch, tripwire: kernel.Tripwire) -> int:
    if launch.opens_first:
        _enter(launch, open_warily)
    with _acting_as(launch.ids):
        if not launch.opens_first:
            _enter(launch, open_plainly)
        program = _find(launch.argv[0], launch.env)
        # Up to here a stop ends the shepherd. From here on the watchdog must pass it to the job.
        # HUP, which says that the watchdog has died, waits until the job would die with the shepherd.
        signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGTERM, signal.SIGHUP])
        pid = os.posix_spawn(program, launch.argv, launch.env, setpgroup=0, setsigmask=())
    tripwire.aim(pid)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGHUP])
    return pid


@contextmanager
def _acting_as(ids: tuple[int, int, list[int]] | None) -> Iterator[None]:
    """Only the saved user id stays root's, and an exec overwrites that. So the shepherd can go back, and no job can."""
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


def _enter(launch: Launch, opener: Callable[[str, int], int]) -> None:
    with closing(opener(f"{launch.cwd}/", O_PATH)) as folder:
        os.fchdir(folder)
    writing = os.O_WRONLY | os.O_CREAT | os.O_APPEND | (os.O_TRUNC if launch.truncate else 0)
    for target, (path, flags) in enumerate([(launch.stdin, 0), (launch.stdout, writing), (launch.stderr, writing)]):
        with closing(opener(path or os.devnull, flags)) as opened:
            os.dup2(opened, target)


def _let_go(nothing: int) -> None:
    """Keep none of a job's files open, nor its folder."""
    os.chdir("/")
    for target in range(3):
        os.dup2(nothing, target)


def _find(program: str, env: dict[str, str]) -> str:
    """Search as a shell does: a folder that this user may not enter does not hold the program."""
    if "/" in program:
        return program
    for folder in env.get("PATH", os.defpath).split(":"):
        if os.access(path := f"{folder or '.'}/{program}", os.X_OK) and not os.access(f"{path}/", os.F_OK):
            return path
    raise OSError(errno.ENOENT, "no such program on the PATH", program)


def _reap(flags: int) -> bool:
    """Says whether no child is left."""
    with suppress(ChildProcessError):
        while os.waitpid(-1, flags)[0]:
            pass
        return False
    return True
