"""A machine, and the watchdog that starts and kills simulated processes on it as `actors/orders.py` promises."""

from dataclasses import dataclass
from functools import cached_property

from matchlog.events import MachineAdvertised
from matchlog.runtime.actors.orders import Cause, Ending, KeepAlive, Start, Stop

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
    def offer(self):
        return MachineAdvertised(self.name, self.cpus, {"gpus": self.gpus} if self.gpus else {})

    @property
    def devices(self):
        return {"gpus": [f"GPU-{index}" for index in range(self.gpus)]} if self.gpus else {}

    def objection(self, job):
        return "its disk is full" if self.defect == "refuses" else ""


class Executor:
    def __init__(self, process, machine, report):
        self._process = process
        self._world, self._checker = process.world, process.checker
        self._machine = machine
        self._report = report
        self._until_ms = 0
        self._last_delivery_ms = 0
        self._is_orphaned = False
        self._runs = {}

    def send(self, order):
        """Orders arrive in order, but the startd may stall between deciding on one and giving it."""
        world = self._world
        self._last_delivery_ms = max(self._last_delivery_ms, world.now_ms + world.latency_ms("delayed order"))
        world.after(self._last_delivery_ms - world.now_ms, self._obey, order)

    def _obey(self, order):
        if self._is_orphaned:
            return
        match order:
            case KeepAlive(until_ms):
                self._until_ms = until_ms
                left_ms = self._process.clock.wait_ms(until_ms)
                self._world.after(left_ms + _DYING_MS, self._enforce, until_ms)
                if left_ms:
                    self._checker.permitted(self._process.identity.holder, self._machine, left_ms + _DYING_MS)
            case Start(run):
                self._start(run)
            case Stop(key):
                self._world.after(self._world.random.randrange(_GRACE_MS), self._end, Ending(key, Cause.STOPPED, 0, 15))

    def _enforce(self, until_ms):
        if until_ms == self._until_ms and self._runs:
            self._world.counts["lapsed lease that killed jobs"] += 1
            self.kill_all()

    def _start(self, run):
        work, defect = self._checker.work_of(run.job), self._machine.defect
        if self._process.clock.now_ms() >= self._until_ms:
            self._tell(Ending(run.key, Cause.LOST, reason="the lease ran out"))
        elif defect in ("cannot launch", "lacks files") or work.is_misspelt:
            self._checker.could_not_launch(run)
            cause = Cause.MACHINE_FAULT if defect == "cannot launch" else Cause.JOB_FAULT
            self._tell(Ending(run.key, cause, reason="no such program"))
        else:
            self._runs[run.key] = run
            self._checker.started(run, self._machine)
            duration_ms, exit_code = (1, 1) if defect == "fails" else work.outcome(run.rank)
            self._world.after(duration_ms, self._end, Ending(run.key, Cause.EXITED, exit_code))

    def _end(self, ending):
        if run := self._runs.pop(ending.key, None):
            self._checker.ended(run, ending)
            self._tell(ending)

    def _tell(self, ending):
        self._world.after(self._world.latency_ms("delayed ending"), self._report, ending)

    def kill_all(self):
        for key in list(self._runs):
            self._end(Ending(key, Cause.LOST, 0, 9, "it was killed"))

    def orphan(self):
        """The startd has died."""
        self._is_orphaned = True
        self._world.after(_DYING_MS, self.kill_all)
