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

from . import kernel, memory
from .channel import Channel
from .job import Job, Shepherd
from .shepherd import CLEAN, COPY_OUT, RUN, after_run, describe, serve
from .startd_link import StartdLink

_LONGEST_SLEEP, _IDLE_SLEEP = 0.5, 5.0
_MOST_IDLE_SHEPHERDS = 32
_LAPSED = "the startd's lease ran out"
_ENDING_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT)
#: Python ignores the last two, and jobs must not inherit that.
_HANDLED_SIGNALS = (*_ENDING_SIGNALS, signal.SIGCHLD, signal.SIGPIPE, signal.SIGXFSZ)


class Watchdog:
    def __init__(self, listener: int, outlives_startd: bool) -> None:
        self._poll = select.poll()
        self._startd = StartdLink(listener, self._poll)
        self._outlives_startd = outlives_startd
        self._parent = os.getppid()
        self._jobs: dict[str, Job] = {}
        self._shepherds: dict[int, Shepherd] = {}
        self._idle: list[Shepherd] = []
        #: When the lease ends, on `kernel.boot_time`.
        self._until = 0.0
        self._next_sample = 0.0
        self._is_ending = False
        self._wakeup_read, self._wakeup_write = os.pipe()
        # Shepherds stay in this group, and each has an `ExitSignal` for its job, so no job outlives them.
        self._private = [self._wakeup_read, self._wakeup_write]
        for exit_signal in map(kernel.ExitSignal, (signal.SIGHUP, signal.SIGCONT)):
            exit_signal.send_to(os.getpid())
            self._private += exit_signal.ends

    def run(self) -> None:
        os.set_blocking(self._wakeup_write, False)
        signal.set_wakeup_fd(self._wakeup_write, warn_on_full_buffer=False)
        for number in _HANDLED_SIGNALS:
            signal.signal(number, self._on_signal)
        kernel.prctl(kernel.SET_CHILD_SUBREAPER, 1)
        self._poll.register(self._wakeup_read, select.POLLIN)
        while self._is_needed():
            ready = dict(self._poll.poll(self._sleep() * 1000))
            for job in [job for job in self._jobs.values() if job.shepherd.channel.descriptor in ready]:
                self._hear(job)
            if self._wakeup_read in ready:
                os.read(self._wakeup_read, 4096)
                self._reap()
            self._enforce()
            channel = self._startd.channel
            for kind, *arguments in channel.receive() if channel.descriptor in ready else ():
                getattr(self, f"_on_{kind}")(*arguments)
                self._enforce()
            for job in [job for job in self._jobs.values() if job.status is not None]:
                self._finish(job)
            channel.flush()
            if not channel.is_open:
                _close_stderr()
                self._startd.listen(ready)

    def _is_needed(self) -> bool:
        is_connected = self._startd.channel.is_open
        if self._is_ending:
            return False
        if not self._outlives_startd:
            # A fork of the startd may hold the socket open, so its closing is not the only sign of death.
            return is_connected and os.getppid() == self._parent
        return is_connected or bool(self._jobs) or (bool(self._startd.runs) and self._lease_left() > 0)

    def _lease_left(self) -> float:
        return self._until - kernel.boot_time()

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
            if job.launch.cgroup:
                memory.remove_cgroup(job.launch.cgroup)
            if job.launch.scratch and not job.keeps_scratch:
                after_run(CLEAN, job.launch, {}, 0)

    def _on_signal(self, number: int, _: object) -> None:
        self._is_ending |= number in _ENDING_SIGNALS

    def _on_adopt(self, latest_until: float) -> None:
        """The new startd may have a shorter lease, and is about to put that in the log."""
        self._on_lease(min(latest_until, time.monotonic() + self._lease_left()))
        self._startd.on_adopted()

    def _on_lease(self, until: float) -> None:
        self._until = kernel.boot_time() + until - time.monotonic()

    def _on_forget(self, key: str) -> None:
        self._startd.runs.pop(key, None)

    def _on_start(self, key: str, fields: dict[str, object]) -> None:
        self._startd.on_begun(key, fields["devices"])
        job = Job(key, fields)
        if self._lease_left() <= 0:
            job.cause, job.reason = "lost", _LAPSED
            self._report(job)
            return
        self._begin(job, RUN)

    def _begin(self, job: Job, step: str) -> None:
        try:
            job.shepherd = self._idle.pop() if self._idle else self._fork()
        except OSError as error:
            if step in (RUN, COPY_OUT):
                job.cause, job.reason = "machine_fault", describe(error)
            self._report(job)
            return
        if step == RUN and job.launch.cgroup:
            memory.make_cgroup(job.launch.cgroup, job.launch.memory_mb)
            job.shepherd.is_reusable = False  # It enters the cgroup, so that the job is in it from its first instant.
        job.step, job.group, job.status, job.kill_at = step, None, None, time.monotonic() + job.grace
        self._jobs[job.key] = job
        job.shepherd.channel.send(step, job.fields, job.catalog, job.exit_code)
        job.shepherd.channel.flush()

    def _on_stop(self, key: str, fate: str) -> None:
        """Stop a job. Outputs that are already being copied back get the grace period to finish."""
        if job := self._jobs.get(key):
            job.grace, job.deadline = job.launch.grace, math.inf
            job.kill_at = min(job.kill_at, time.monotonic() + job.grace)
            if job.step == RUN and self._is_running(job):
                job.cause, job.will_rerun = "stopped", fate in ("idle", "held")
                job.stop_signal = job.launch.stop_signals[fate]
                job.terminate()

    def _is_running(self, job: Job) -> bool:
        """Whether the job runs and has not been told to stop. One that has finished keeps its own result."""
        self._hear(job)
        return job.status is None and job.cause == "exited" and job.step != CLEAN

    def _sleep(self) -> float:
        """Wait for the next event. The wait is short while jobs run, since it does not count a host's suspension."""
        now, killable = time.monotonic(), [job for job in self._jobs.values() if job.can_be_killed]
        waits = [_LONGEST_SLEEP if self._jobs else _IDLE_SLEEP]
        if killable:
            waits += self._lease_left(), min(min(job.kill_at, job.deadline) for job in killable) - now
        if any(job.launch.memory_mb for job in killable):
            waits.append(self._next_sample - now)
        return max(0.0, min(waits))

    def _enforce(self) -> None:
        now, has_lapsed = time.monotonic(), self._lease_left() <= 0
        if is_sample_due := now >= self._next_sample:
            self._next_sample = now + memory.SAMPLE_SECONDS
        for job in self._jobs.values():
            if not job.can_be_killed:
                continue
            if has_lapsed or now >= job.kill_at:
                if self._is_running(job):
                    job.cause, job.reason = ("lost", _LAPSED) if has_lapsed else ("stopped", "")
                job.kill()
            elif now >= job.deadline:
                self._on_stop(job.key, "completed")
            elif is_sample_due and (used_mb := job.excess_mb()):
                if self._is_running(job):
                    job.blame_memory(used_mb)
                job.kill()

    def _hear(self, job: Job) -> None:
        job.shepherd.channel.flush()
        for message in job.shepherd.channel.receive():
            match message:
                case ["started", pid, catalog]:
                    job.group, job.catalog = pid, catalog
                    self._startd.on_started(job.key, pid)
                    if job.cause == "stopped":
                        job.terminate()
                case ["exited", status, is_alone, is_clean]:
                    job.status, job.is_clean = status, is_clean
                    job.shepherd.is_reusable &= is_alone
                case ["failed", cause, reason, hold_codes, keeps_scratch]:
                    job.status, job.keeps_scratch = 0, keeps_scratch
                    if keeps_scratch or (job.cause == "exited" and job.step != CLEAN):
                        job.cause, job.reason, job.hold_codes = cause, reason, hold_codes

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (waited := os.waitpid(-1, os.WNOHANG))[0]:
                if shepherd := self._shepherds.pop(waited[0], None):
                    self._handle_shepherd_exit(shepherd, waited[1])
        self._kill_strays()

    def _handle_shepherd_exit(self, shepherd: Shepherd, status: int) -> None:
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
        """Go on to the run's next step, once every process of the last has been killed."""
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
            job.exit_code, job.ended = os.waitstatus_to_exitcode(job.status or 0), time.monotonic()
            if job.launch.cgroup and memory.remove_cgroup(job.launch.cgroup):
                job.blame_memory()
        if step := job.next_step():
            self._begin(job, step)
        else:
            self._report(job)

    def _report(self, job: Job) -> None:
        self._startd.on_ended(job.key, *job.ending())

    def _kill_strays(self) -> None:
        """Kill the orphans of dead shepherds, such as daemons that their jobs started."""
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
        self._startd.channel.close()


def _close_stderr() -> None:
    """Close stderr, so that whoever reads a dead startd's output need not wait for its jobs."""
    os.dup2(1, 2)


def main() -> None:
    listener, lock, outlives_startd = map(int, sys.argv[2:])
    # Shepherds keep both open too, because their closing is taken as proof that no job is left.
    for descriptor in (listener, lock):
        os.set_inheritable(descriptor, False)
    watchdog = Watchdog(listener, bool(outlives_startd))
    try:
        watchdog.run()
    finally:
        watchdog.kill_all()
