"""The watchdog's loop: it hands launches to shepherds, enforces deadlines, and reports each job's end."""

# ruff: noqa: TID251 (it runs apart from matchlog, so its imports are relative)

import math
import os
import select
import signal
import socket
import sys
import time
from contextlib import suppress

from . import kernel
from .channel import Channel
from .sandbox import Catalog
from .shepherd import CLEAN, COPY_OUT, DISCARD, RUN, SAVE, after_run, describe, launch_from, serve

_LONGEST_SLEEP, _IDLE_SLEEP = 0.5, 5.0
_MOST_IDLE_SHEPHERDS = 32
_LAPSED = "the startd's lease ran out"
_ENDING_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
#: Python ignores the last two, and jobs must not inherit that.
_HANDLED_SIGNALS = (*_ENDING_SIGNALS, signal.SIGCHLD, signal.SIGPIPE, signal.SIGXFSZ)


class Shepherd:
    def __init__(self, pid: int, channel: Channel) -> None:
        self.pid = pid
        self.channel = channel
        self.is_reusable = True
        #: Its wait status, once it has gone.
        self.status: int | None = None

    def signal(self, number: int) -> None:
        self.is_reusable = False
        if self.status is None:
            os.kill(self.pid, number)


class Job:
    """A run, and the steps after it that deal with its scratch folder. Each step has a shepherd."""

    shepherd: Shepherd

    def __init__(self, key: str, fields: dict[str, object]) -> None:
        self.key = key
        self.fields = fields
        self.launch = launch_from(fields)
        self.step = RUN
        self.group: int | None = None
        self.cause, self.reason = "exited", ""
        #: Minus the signal, if one ended it.
        self.exit_code = 0
        self.hold_codes: list[int] = []
        #: What its scratch folder held when it started, if it did start.
        self.catalog: Catalog | None = None
        self.keeps_scratch = False
        #: What the order to stop it asked for.
        self.stop_signal: int = signal.SIGTERM
        self.grace, self.will_rerun = math.inf, True
        #: Zero once it has been killed.
        self.kill_at = math.inf
        #: The wait status of its first process, once that has gone. In a later step, set when the step is over.
        self.status: int | None = None

    @property
    def can_be_killed(self) -> bool:
        """Cleaning up is not the job's work, so no stop or lease ends it."""
        return self.kill_at > 0 and self.step != CLEAN

    def next_step(self) -> str | None:
        if not self.launch.scratch or self.keeps_scratch or self.step == CLEAN:
            return None
        if self.step == RUN and self.launch.transfer and self.catalog is not None:
            if self.cause == "exited":
                return COPY_OUT
            if self.cause == "stopped" and self.launch.transfer.spool:
                if not self.will_rerun:
                    return DISCARD
                if self.exit_code != -signal.SIGKILL:  # Else its files may be half written.
                    return SAVE
        return CLEAN

    def terminate(self) -> None:
        if self.group is None:
            self.shepherd.signal(signal.SIGTERM)
        elif self.stop_signal == signal.SIGTERM:
            kernel.signal_group(self.group, signal.SIGTERM)
        elif self.status is None:  # A job's own kill signal would kill children that do not expect it.
            with suppress(OSError):
                os.kill(self.group, self.stop_signal)
        kernel.signal_group(self.group, signal.SIGCONT)

    def kill(self) -> None:
        self.kill_at = 0
        kernel.signal_group(self.group, signal.SIGKILL)
        self.shepherd.signal(signal.SIGKILL)


class Watchdog:
    def __init__(self, descriptor: int) -> None:
        self._poll = select.poll()
        self._channel = Channel(descriptor, self._poll)
        self._startd = os.getppid()
        self._jobs: dict[str, Job] = {}
        self._shepherds: dict[int, Shepherd] = {}
        self._idle: list[Shepherd] = []
        self._until = 0.0
        self._is_orphaned = False
        self._alarms, self._bell = os.pipe()
        # Shepherds stay in this group, and each has an `ExitSignal` for its job, so no job outlives them.
        self._private = [self._alarms, self._bell]
        for exit_signal in map(kernel.ExitSignal, (signal.SIGHUP, signal.SIGCONT)):
            exit_signal.send_to(os.getpid())
            self._private += exit_signal.ends

    def run(self) -> None:
        os.set_blocking(self._bell, False)
        signal.set_wakeup_fd(self._bell, warn_on_full_buffer=False)
        for number in _HANDLED_SIGNALS:
            signal.signal(number, self._on_signal)
        kernel.prctl(kernel.SET_CHILD_SUBREAPER, 1)
        self._poll.register(self._alarms, select.POLLIN)
        # A fork of the startd may hold the socket open, so its closing is not the only sign of death.
        while self._channel.is_open and not self._is_orphaned and os.getppid() == self._startd:
            ready = dict(self._poll.poll(self._sleep() * 1000))
            for job in [job for job in self._jobs.values() if job.shepherd.channel.descriptor in ready]:
                self._hear(job)
            if self._alarms in ready:
                os.read(self._alarms, 4096)
                self._reap()
            self._enforce()
            for kind, *arguments in self._channel.receive() if self._channel.descriptor in ready else ():
                getattr(self, f"_on_{kind}")(*arguments)
                self._enforce()
            for job in [job for job in self._jobs.values() if job.status is not None]:
                self._finish(job)
            self._channel.flush()

    def kill_all(self) -> None:
        """Kill every job, and wait until all have gone, since others take this process's exit as proof of that."""
        for job in self._jobs.values():
            job.kill()
        while self._shepherds:
            self._shepherds.popitem()[1].signal(signal.SIGKILL)
        with suppress(ChildProcessError):
            while True:
                self._kill_strays()
                os.wait()
        for job in self._jobs.values():
            if job.launch.scratch and not job.keeps_scratch:
                after_run(CLEAN, job.launch, {}, 0)

    def _on_signal(self, number: int, _: object) -> None:
        self._is_orphaned |= number in _ENDING_SIGNALS

    def _on_lease(self, until: float) -> None:
        self._until = until

    def _on_start(self, key: str, fields: dict[str, object]) -> None:
        if time.monotonic() >= self._until:
            self._channel.send("ended", key, "lost", 0, 0, _LAPSED)
        else:
            self._begin(Job(key, fields), RUN)

    def _begin(self, job: Job, step: str) -> None:
        try:
            job.shepherd = self._idle.pop() if self._idle else self._fork()
        except OSError as error:
            if step in (RUN, COPY_OUT):
                job.cause, job.reason = "machine_fault", describe(error)
            self._report(job)
            return
        job.step, job.group, job.status, job.kill_at = step, None, None, time.monotonic() + job.grace
        self._jobs[job.key] = job
        job.shepherd.channel.send(step, job.fields, job.catalog, job.exit_code)
        job.shepherd.channel.flush()

    def _on_stop(self, key: str, grace: float, number: int, will_rerun: bool) -> None:
        """Stop a job. Outputs that are already being copied back get the grace period to finish."""
        if job := self._jobs.get(key):
            job.grace, job.kill_at = grace, min(job.kill_at, time.monotonic() + grace)
            if job.step == RUN and self._is_running(job):
                job.cause, job.stop_signal, job.will_rerun = "stopped", number, will_rerun
                job.terminate()

    def _is_running(self, job: Job) -> bool:
        """Whether the job runs and has not been told to stop. One that has finished keeps its own result."""
        self._hear(job)
        return job.status is None and job.cause == "exited" and job.step != CLEAN

    def _sleep(self) -> float:
        deadlines = [min(self._until, job.kill_at) for job in self._jobs.values() if job.can_be_killed]
        longest = _LONGEST_SLEEP if self._jobs else _IDLE_SLEEP
        return max(0.0, min(longest, min(deadlines, default=math.inf) - time.monotonic()))

    def _enforce(self) -> None:
        now = time.monotonic()
        for job in self._jobs.values():
            if job.can_be_killed and now >= min(self._until, job.kill_at):
                if self._is_running(job):
                    job.cause, job.reason = ("lost", _LAPSED) if now >= self._until else ("stopped", "")
                job.kill()

    def _hear(self, job: Job) -> None:
        job.shepherd.channel.flush()
        for message in job.shepherd.channel.receive():
            match message:
                case ["started", pid, catalog]:
                    job.group, job.catalog = pid, catalog
                    self._channel.send("started", job.key, pid)
                    if job.cause == "stopped":
                        job.terminate()
                case ["exited", status, is_alone]:
                    job.status = status
                    job.shepherd.is_reusable &= is_alone
                case ["failed", cause, reason, hold_codes, keeps_scratch]:
                    job.status, job.keeps_scratch = 0, keeps_scratch
                    if keeps_scratch or (job.cause == "exited" and job.step != CLEAN):
                        job.cause, job.reason, job.hold_codes = cause, reason, hold_codes

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (waited := os.waitpid(-1, os.WNOHANG))[0]:
                if shepherd := self._shepherds.pop(waited[0], None):
                    self._bury(shepherd, waited[1])
        self._kill_strays()

    def _bury(self, shepherd: Shepherd, status: int) -> None:
        shepherd.status, shepherd.is_reusable = status, False
        if shepherd in self._idle:
            self._idle.remove(shepherd)
        for job in self._jobs.values():
            if job.shepherd is shepherd:
                if self._is_running(job):
                    job.cause, job.reason = "lost", "its parent process was killed"
                job.status = status if job.status is None else job.status
                job.kill()
        shepherd.channel.close()

    def _finish(self, job: Job) -> None:
        """Move on from a step that is over, once all that is left of it has been killed."""
        shepherd = job.shepherd
        if shepherd.is_reusable and len(self._idle) < _MOST_IDLE_SHEPHERDS:
            self._idle.append(shepherd)
        elif shepherd.status is None:
            # The rest of a stopped job's group gets the whole of its grace, even if a wrapping shell died at once.
            was_told = job.cause == "stopped" and job.stop_signal == signal.SIGTERM
            if job.kill_at > 0 and not (was_told and kernel.signal_group(job.group, 0)):
                job.kill()
            return
        del self._jobs[job.key]
        if job.step == RUN:
            job.exit_code = os.waitstatus_to_exitcode(job.status or 0)
        if step := job.next_step():
            self._begin(job, step)
        else:
            self._report(job)

    def _report(self, job: Job) -> None:
        code = job.exit_code
        self._channel.send("ended", job.key, job.cause, max(code, 0), max(-code, 0), job.reason, *job.hold_codes)

    def _kill_strays(self) -> None:
        """Kill what dead shepherds have left here, such as the daemons that their jobs started."""
        spared = set(self._shepherds)
        while strays := set(kernel.children(os.getpid())) - spared:
            while strays:
                spared.add(pid := strays.pop())
                with suppress(OSError):
                    os.kill(pid, signal.SIGKILL)
                strays.update(kernel.children(pid))

    def _fork(self) -> Shepherd:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGTERM])  # Until the child has put that handler back.
            try:
                if not (pid := os.fork()):
                    try:
                        ours.close()
                        self._leave_to_parent()
                        serve(theirs.detach())
                    finally:
                        os._exit(0)
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, ())
            shepherd = self._shepherds[pid] = Shepherd(pid, Channel(ours.detach(), self._poll))
        return shepherd

    def _leave_to_parent(self) -> None:
        signal.set_wakeup_fd(-1)
        for number in _HANDLED_SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        for descriptor in self._private:
            os.close(descriptor)
        for shepherd in self._shepherds.values():
            shepherd.channel.close()


def main() -> None:
    connection, lock = map(int, sys.argv[2:])
    # Shepherds keep both open too, because their closing is taken as proof that no job is left.
    for descriptor in (connection, lock):
        os.set_inheritable(descriptor, False)
    watchdog = Watchdog(connection)
    try:
        watchdog.run()
    finally:
        watchdog.kill_all()
