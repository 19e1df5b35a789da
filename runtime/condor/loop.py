"""The bridge's driver. Each daemon has a thread and a child process to itself, so one that hangs holds up no other."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from functools import partial
from threading import Event
from typing import Generic, TypeVar

from matchlog.runtime.condor.bindings import Bindings, CondorError, Schedd
from matchlog.runtime.condor.bridge import Bridge
from matchlog.runtime.condor.collector import CollectorWatch, Survey
from matchlog.runtime.condor.privacy import scrubbed
from matchlog.runtime.condor.schedd_poll import Orders, Report, Visitor
from matchlog.runtime.condor.settings import Polling, Steering
from matchlog.runtime.condor.summary import Tell
from matchlog.words import count

T = TypeVar("T")

#: Slots change less often than queues.
_INTERVALS_PER_SURVEY = 5
#: A schedd is set aside when a visit takes this long and three times as long as the last. The first reads every job.
_PATIENCE, _FIRST_PATIENCE = 5.0, 15.0


class _Line(Generic[T]):
    """A thread for calls to one daemon."""

    def __init__(self, stack: ExitStack) -> None:
        self._thread = stack.enter_context(ThreadPoolExecutor(1, "matchlog-condor"))
        self.call: Future[T] | None = None
        self.began = 0.0
        self._patience = _FIRST_PATIENCE

    def begin(self, work: Callable[[], T]) -> Future[T]:
        self.began = time.monotonic()
        self.call = self._thread.submit(self._timed, work)
        return self.call

    def _timed(self, work: Callable[[], T]) -> T:
        result = work()
        self._patience = max(_PATIENCE, min(3 * (time.monotonic() - self.began), 3 * self._patience))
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
        return self.call is not None and time.monotonic() > self.began + self._patience


class Loop:
    def __init__(
        self,
        bridge: Bridge,
        collector: CollectorWatch,
        connect: Callable[[], Bindings],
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
        self._surveys: _Line[Survey] = _Line(self._stack)
        self._is_collector_away = False
        self._lines: dict[str, tuple[_Line[Report], Visitor]] = {}
        self._sent: dict[str, Orders] = {}
        #: For each schedd that has been tried, whether it answered the last time.
        self._answers: dict[str, bool] = {}

    def run(self, survey: Survey, stop: Event, hang_up: Callable[[], None]) -> None:
        """`hang_up` cuts short a call to the collector."""
        interval, deadline = self._polling.interval, time.monotonic() + self._polling.duration
        with self._stack:
            self._stack.callback(hang_up)
            self._surveys.began = time.monotonic()
            self._meet(survey)
            self._bridge.advance(survey, self._unlisted(), time.monotonic(), may_decide=False)
            began = time.monotonic()
            while not (self._has_tried_all or stop.is_set()):
                self._round(may_decide=True)
            self._tell(f"following {count(len(self._lines), 'schedd')} and {count(len(survey.slots), 'slot')}")
            while True:
                pause = 0 if self._has_new_orders() else min(began + interval, deadline) - time.monotonic()
                if stop.wait(max(0, pause)) or (began := time.monotonic()) >= deadline:
                    break
                self._round(may_decide=True)
            if self._polling.duration:
                self._round(may_decide=False)  # So that the log ends with the pool as it is now.

    def _round(self, may_decide: bool) -> None:
        """Visit every schedd at once. Their news goes in together, since one's exit makes room for another's start."""
        now, awaited = time.monotonic(), []
        if self._surveys.call is None and now >= self._surveys.began + _INTERVALS_PER_SURVEY * self._polling.interval:
            self._surveys.begin(self._collector.visit)
        for name, (line, visitor) in self._lines.items():
            if line.call is None:
                orders = self._sent[name] = self._bridge.orders(name, now)
                call = line.begin(partial(visitor.visit, orders, self._bridge.machines.reads))
                awaited += [call] if self._answers.get(name, True) else []
            elif name not in self._answers:
                awaited.append(line.call)
        wait(awaited, timeout=1)
        survey = self._survey()
        reports = [report for name, (line, _) in self._lines.items() if (report := self._report(name, line))]
        self._answers |= {report.schedd: report.is_answer for report in reports}
        self._bridge.advance(survey, reports, time.monotonic(), may_decide=may_decide and self._has_tried_all)
        if survey is not None:
            self._meet(survey)

    def _report(self, name: str, line: _Line[Report]) -> Report | None:
        outcome = line.outcome()
        if isinstance(outcome, Report):
            return outcome
        if outcome is None and not (line.is_late and self._steering):
            return None
        if not self._answers.get(name, True):
            return None  # One reason will do for the whole of an absence.
        cause = "it is slow to answer" if outcome is None else f"it cannot be read ({scrubbed(str(outcome))})"
        return Report(name, trouble=cause, is_answer=False)

    def _survey(self) -> Survey | None:
        if (outcome := self._surveys.outcome()) is None:
            return None
        if (is_away := isinstance(outcome, CondorError)) != self._is_collector_away:
            self._is_collector_away = is_away
            self._tell(f"the collector cannot be read ({outcome})" if is_away else "the collector is back")
        return outcome if isinstance(outcome, Survey) else None

    def _meet(self, survey: Survey) -> None:
        for name, location in survey.schedds.items():
            if name in self._lines:
                self._lines[name][1].schedd.location = location
            elif name in self._polling.schedds or not self._polling.schedds:
                line: _Line[Report] = _Line(self._stack)
                schedd = Schedd(self._stack.enter_context(closing(self._connect())), location)
                self._lines[name] = line, Visitor(schedd, self._steering, self._bridge.since, time.monotonic)

    def _unlisted(self) -> list[Report]:
        """The schedds that an earlier run followed, and this one does not."""
        names = sorted(self._bridge.schedds - self._lines.keys())
        return [Report(name, trouble="it is not among those being followed", is_answer=False) for name in names]

    @property
    def _has_tried_all(self) -> bool:
        return self._lines.keys() <= self._answers.keys()

    def _has_new_orders(self) -> bool:
        """Orders that were given once already, and did not take, wait for the next interval."""
        for name, (line, _) in self._lines.items():
            orders, sent = self._bridge.orders(name, time.monotonic()), self._sent.get(name, Orders())
            is_new = orders.pins.items() - sent.pins.items() or set(orders.vacate) - set(sent.vacate)
            if is_new and line.call is None and self._answers.get(name):
                return True
        return False
