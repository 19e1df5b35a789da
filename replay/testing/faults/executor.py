"""A machine, and the watchdog that starts and kills simulated processes on it as `actors/orders.py` promises."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from msgspec.structs import replace

from matchlog.events import Job, MachineAdvertised
from matchlog.events.model import FOREVER
from matchlog.runtime.actors.orders import Adopted, Cause, Ending, Forget, KeepAlive, Order, Run, Start, Stop

if TYPE_CHECKING:
    from matchlog.replay.testing.faults.pool import Process

Report = Callable[[Ending], None]

_GRACE_MS = 3_000
#: How long a killed process may take to go.
_DYING_MS = 50


@dataclass
class Machine:
    name: str
    cpus: int
    gpus: int = 0
    #: While it is broken: "refuses" every claim, "cannot launch" any job, "lacks files", or "fails" each at once.
    defect: str = ""

    @cached_property
    def offer(self) -> MachineAdvertised:
        return MachineAdvertised(self.name, self.cpus, {"gpus": self.gpus} if self.gpus else {})

    @property
    def devices(self) -> dict[str, list[str]]:
        return {"gpus": [f"GPU-{index}" for index in range(self.gpus)]} if self.gpus else {}

    def objection(self, job: Job) -> str:
        return "its disk is full" if self.defect == "refuses" else ""


class Executor:
    """A simulated watchdog. It outlives its startd while it has runs, or endings to report within the lease."""

    def __init__(self, process: "Process", machine: Machine, holder: str) -> None:
        self.holder = holder
        self.has_exited = False
        self._world, self._checker, self._clock = process.world, process.checker, process.clock
        self._on_exit = process.pool.announce_death
        self._machine = machine
        self._report: Report | None = None
        self._until_ms = 0
        self._last_delivery_ms = 0
        self._runs: dict[str, Run] = {}
        self._records: dict[str, Adopted] = {}

    def attach(self, report: Report) -> list[Adopted]:
        """Take orders from a startd, and tell it of the runs that it has not been told to forget."""
        self._report, self._last_delivery_ms = report, 0
        return list(self._records.values())

    def send(self, order: Order | Forget) -> None:
        """Orders arrive in order, but the startd may stall between deciding on one and giving it."""
        world = self._world
        self._last_delivery_ms = max(self._last_delivery_ms, world.now_ms + world.latency_ms("delayed order"))
        world.after(self._last_delivery_ms - world.now_ms, self._obey, order, self._report)

    def _obey(self, order: Order | Forget, sender: Report | None) -> None:
        if sender != self._report:
            return
        match order:
            case KeepAlive(until_ms):
                self._until_ms = until_ms
                left_ms = self._clock.wait_ms(until_ms)
                self._world.after(left_ms + _DYING_MS, self._enforce, until_ms)
                if left_ms:
                    self._checker.permitted(self.holder, self._machine, left_ms + _DYING_MS)
            case Start(run):
                self._start(run)
            case Stop(key):
                self._stop(key)
            case Forget(key):
                self._records.pop(key, None)

    def _stop(self, key: str) -> None:
        self._world.after(self._world.random.randrange(_GRACE_MS), self._end, Ending(key, Cause.STOPPED, 0, 15))

    def _enforce(self, until_ms: int) -> None:
        if until_ms == self._until_ms:
            self._world.counts["lapsed lease that killed jobs"] += bool(self._runs)
            self._kill_runs()

    def _start(self, run: Run) -> None:
        work, defect, now_ms = self._checker.work_of(run.job), self._machine.defect, self._clock.now_ms()
        self._records[run.key] = Adopted(run.key, now_ms, run.devices, None)
        if now_ms >= self._until_ms:
            self._tell(Ending(run.key, Cause.LOST, reason="the lease ran out"))
        elif defect in ("cannot launch", "lacks files") or work.is_misspelt:
            cause = Cause.MACHINE_FAULT if defect == "cannot launch" else Cause.JOB_FAULT
            ending = Ending(run.key, cause, reason="no such program")
            self._checker.could_not_launch(run, ending)
            self._tell(ending)
        else:
            self._runs[run.key] = run
            self._checker.started(run, self._machine)
            duration_ms, exit_code = (1, 1) if defect == "fails" else work.outcome(run.rank)
            self._world.after(duration_ms, self._end, Ending(run.key, Cause.EXITED, exit_code))
            if run.job.time_limit_ms < FOREVER:
                self._world.after(self._clock.wait_ms(now_ms + run.job.time_limit_ms), self._stop, run.key)

    def _end(self, ending: Ending) -> None:
        if run := self._runs.pop(ending.key, None):
            self._checker.ended(run, ending)
            self._tell(ending)
            self._exit_if_done()

    def _tell(self, ending: Ending) -> None:
        ending = replace(ending, ended_ms=self._clock.now_ms())
        if record := self._records.get(ending.key):
            self._records[ending.key] = replace(record, ending=ending)
        if self._report:
            self._world.after(self._world.latency_ms("delayed ending"), self._report, ending)

    def _kill_runs(self) -> None:
        for key in list(self._runs):
            self._end(Ending(key, Cause.LOST, 0, 9, "it was killed"))
        self._exit_if_done()

    def kill_all(self) -> None:
        """Kill the watchdog and lose its state. A live startd then starts another."""
        self._records.clear()
        self._kill_runs()

    def orphan(self) -> None:
        """The startd has died."""
        self._report = None
        self._exit_if_done()

    def _exit_if_done(self) -> None:
        has_news = self._records and self._clock.now_ms() < self._until_ms
        if not (self._report or self._runs or has_news or self.has_exited):
            self.has_exited = True
            self._on_exit(self.holder)
