"""Polls the daemons for the bridge. Each has its own thread and child process, so a hung one blocks no other."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from functools import partial
from threading import Event
from typing import Generic, TypeVar

from matchlog.runtime.condor.bindings import Bindings, CondorError, Schedd, Texts
from matchlog.runtime.condor.bridge import Bridge
from matchlog.runtime.condor.collector_poll import CollectorPoller, CollectorReport
from matchlog.runtime.condor.privacy import scrubbed
from matchlog.runtime.condor.schedd_poll import ScheddCommands, ScheddPoller, ScheddReport
from matchlog.runtime.condor.settings import Polling, Steering
from matchlog.runtime.condor.steering import startd_probe
from matchlog.runtime.condor.summary import Tell
from matchlog.words import count

T = TypeVar("T")

#: Slots change less often than queues.
_INTERVALS_PER_COLLECTOR_POLL = 5
#: A schedd is slow if a poll takes this long and three times as long as the last. The first poll reads every job.
_SLOW_SECONDS, _FIRST_SLOW_SECONDS = 5.0, 15.0


class _PollThread(Generic[T]):
    """A thread for calls to one daemon."""

    def __init__(self, stack: ExitStack) -> None:
        self._thread = stack.enter_context(ThreadPoolExecutor(1, "matchlog-condor"))
        self.call: Future[T] | None = None
        self.began = 0.0
        self._slow_seconds = _FIRST_SLOW_SECONDS

    def begin(self, work: Callable[[], T]) -> Future[T]:
        self.began = time.monotonic()
        self.call = self._thread.submit(self._timed, work)
        return self.call

    def submit(self, work: Callable[[], None]) -> Future[None]:
        return self._thread.submit(work)

    def _timed(self, work: Callable[[], T]) -> T:
        result = work()
        self._slow_seconds = max(_SLOW_SECONDS, min(3 * (time.monotonic() - self.began), 3 * self._slow_seconds))
        return result

    def outcome(self) -> T | CondorError | None:
        if (call := self.call) is None or not call.done():
            return None
        self.call = None
        try:
            return call.result()
        except CondorError as error:
            return error

    @property
    def is_late(self) -> bool:
        return self.call is not None and time.monotonic() > self.began + self._slow_seconds


class PollLoop:
    def __init__(
        self,
        bridge: Bridge,
        collector: CollectorPoller,
        connect: Callable[[float], Bindings],
        polling: Polling,
        steering: Steering | None,
        tell: Tell,
    ) -> None:
        self._bridge = bridge
        self._collector = collector
        self._connect = connect
        self._polling = polling
        self._steering = steering
        self._tell = tell
        self._stack = ExitStack()
        self._collector_thread: _PollThread[CollectorReport] = _PollThread(self._stack)
        self._is_collector_down = False
        self._slots: dict[str, Texts] = {}
        self._probe_thread: _PollThread[frozenset[str]] = _PollThread(self._stack)
        self._prober: startd_probe.StartdProber | None = None
        if steering is not None:
            to_startds = self._stack.enter_context(closing(connect(startd_probe.TIMEOUT_SECONDS)))
            self._prober = startd_probe.StartdProber(to_startds)
        self._schedds: dict[str, tuple[_PollThread[ScheddReport], ScheddPoller]] = {}
        self._sent: dict[str, ScheddCommands] = {}
        #: For each schedd that has been tried, whether it answered the last time.
        self._answers: dict[str, bool] = {}

    def run(self, collected: CollectorReport, stop: Event, cancel_collector_call: Callable[[], None]) -> None:
        """Poll until `stop` is set or the duration has passed."""
        interval, deadline = self._polling.interval, time.monotonic() + self._polling.duration
        with self._stack:
            self._stack.callback(cancel_collector_call)
            self._collector_thread.began = time.monotonic()
            self._add_schedds(collected)
            self._bridge.advance(collected, self._unlisted(), time.monotonic(), may_decide=False)
            began = time.monotonic()
            while not (self._has_tried_all or stop.is_set()):
                self._round(may_decide=True)
            self._tell(f"following {count(len(self._schedds), 'schedd')} and {count(len(collected.slots), 'slot')}")
            while True:
                pause = 0 if self._has_new_commands() else min(began + interval, deadline) - time.monotonic()
                if stop.wait(max(0, pause)) or (began := time.monotonic()) >= deadline:
                    break
                self._round(may_decide=True)
            if self._polling.duration:
                self._round(may_decide=False)  # So that the log ends with the pool as it is now.
            idle = [(thread, poller) for thread, poller in self._schedds.values() if thread.call is None]
            wait([thread.submit(poller.close) for thread, poller in idle], timeout=_SLOW_SECONDS)

    def _round(self, may_decide: bool) -> None:
        """Poll all schedds at once and apply their reports together, since an exit on one frees a slot for another."""
        now, awaited = time.monotonic(), []
        if (
            self._collector_thread.call is None
            and now >= self._collector_thread.began + _INTERVALS_PER_COLLECTOR_POLL * self._polling.interval
        ):
            self._collector_thread.begin(self._collector.poll)
        for name, (thread, poller) in self._schedds.items():
            if thread.call is None:
                commands = self._sent[name] = self._bridge.commands(name, now)
                call = thread.begin(partial(poller.poll, commands, self._bridge.machines.reads))
                awaited += [call] if self._answers.get(name, True) else []
            elif name not in self._answers:
                awaited.append(thread.call)
        self._probe_startds()
        wait(awaited, timeout=1)
        collected = self._collector_report()
        reports = [report for name, (thread, _) in self._schedds.items() if (report := self._report(name, thread))]
        self._answers |= {report.schedd: report.answered for report in reports}
        if on_poll := self._polling.on_poll:
            for report in reports:
                on_poll(report.schedd, report.answered)
        self._bridge.advance(collected, reports, time.monotonic(), may_decide=may_decide and self._has_tried_all)
        if collected is not None:
            self._add_schedds(collected)

    def _probe_startds(self) -> None:
        thread = self._probe_thread
        if isinstance(silent := thread.outcome(), frozenset):
            for name in sorted(silent - self._bridge.machines.silent):
                self._tell(f"{name} has stopped answering")
            self._bridge.machines.silent = silent
        if self._prober and thread.call is None and time.monotonic() >= thread.began + self._polling.interval:
            thread.begin(partial(self._prober.poll, self._slots, self._bridge.awaited_slots))

    def _report(self, name: str, thread: _PollThread[ScheddReport]) -> ScheddReport | None:
        outcome = thread.outcome()
        if isinstance(outcome, ScheddReport):
            return outcome
        if outcome is None and not (thread.is_late and self._steering):
            return None
        if not self._answers.get(name, True):
            return None  # Report an outage only once.
        cause = "it is slow to answer" if outcome is None else f"it cannot be read ({scrubbed(str(outcome))})"
        return ScheddReport(name, problem=cause, answered=False)

    def _collector_report(self) -> CollectorReport | None:
        if (outcome := self._collector_thread.outcome()) is None:
            return None
        if (is_down := isinstance(outcome, CondorError)) != self._is_collector_down:
            self._is_collector_down = is_down
            self._tell(f"the collector cannot be read ({outcome})" if is_down else "the collector is back")
        return outcome if isinstance(outcome, CollectorReport) else None

    def _add_schedds(self, collected: CollectorReport) -> None:
        self._slots = collected.slots
        for name, location in collected.schedds.items():
            if name in self._schedds:
                self._schedds[name][1].schedd.location = location
            elif name in self._polling.schedds or not self._polling.schedds:
                thread: _PollThread[ScheddReport] = _PollThread(self._stack)
                schedd = Schedd(self._stack.enter_context(closing(self._connect(self._polling.timeout))), location)
                self._schedds[name] = thread, ScheddPoller(schedd, self._steering, self._bridge.since, time.monotonic)

    def _unlisted(self) -> list[ScheddReport]:
        """The schedds that an earlier run followed, and this one does not."""
        names = sorted(self._bridge.schedds - self._schedds.keys())
        return [ScheddReport(name, problem="it is not among those being followed", answered=False) for name in names]

    @property
    def _has_tried_all(self) -> bool:
        return self._schedds.keys() <= self._answers.keys()

    def _has_new_commands(self) -> bool:
        """Whether there are commands not yet sent. Those that failed once wait for the next interval."""
        for name, (thread, _) in self._schedds.items():
            commands, sent = self._bridge.commands(name, time.monotonic()), self._sent.get(name, ScheddCommands())
            is_new = any(texts != sent.pins.get(key) for key, texts in commands.pins.items())
            if (is_new or set(commands.vacate) - set(sent.vacate)) and thread.call is None and self._answers.get(name):
                return True
        return False
