"""Checks that every job starts. Any queue empties once arrivals stop, so the check keeps jobs arriving."""

from msgspec.structs import replace

from matchlog.events import Job
from matchlog.replay.testing.player import Player
from matchlog.replay.testing.run import Run, Violation
from matchlog.replay.testing.scenario import Arrival

_DAY = 86_400
#: Each job in the queue may double the wait of those behind it. A wait must outlast that by this many doublings.
_SPARE_DOUBLINGS = 8
_MOST_DOUBLINGS = 20
#: A check that needs more jobs than this gives no verdict. The same fault will show in a smaller pool.
_MOST_JOBS = 500


def no_stranding(run: Run) -> None:
    """When the run ends, no job that the pool could run is still idle, even behind one that it cannot run."""
    for job in run.history.idle if run.finished else ():
        if run.could_ever_start(job):
            raise Violation(f"job {job.id} fits the empty pool, but never starts", job.id, run.history.now)


def no_starvation(run: Run) -> None:
    """Every job starts in the end, however many others keep arriving. It assumes that the pool can run them all."""
    if not all(map(run.could_ever_start, run.history.idle)):
        return
    no_stranding(run)
    jobs, starts = run.scenario.jobs, run.starts
    waiters = [job for job in jobs if starts.get(job.id, job.at) > job.at]

    def overtakers(job: Arrival) -> int:
        return sum(other.at >= job.at and starts.get(other.id, starts[job.id]) < starts[job.id] for other in jobs)

    if waiters:
        _EndlessArrivals(run, max(waiters, key=lambda job: (overtakers(job), job.cpus + sum(job.peers)))).judge()


class _EndlessArrivals:
    """The scenario again, except that while one job waits, each other job that starts is followed by one like it.

    Each new job runs longer by the time waited so far. Years then pass in a few cycles, enough for any job ageing.
    """

    def __init__(self, run: Run, victim: Arrival) -> None:
        scenario = run.scenario
        self._victim = victim
        self._models = {job.id: job for job in scenario.jobs}
        self._has_started = False
        span = run.history.now * 2 ** min(len(scenario.jobs) + _SPARE_DOUBLINGS, _MOST_DOUBLINGS)
        self._horizon = max(span, 30 * _DAY)
        self._player = Player(run.policy, scenario)
        self._player.on_start = self._follow

    def _follow(self, job: Job) -> None:
        self._has_started |= job.id == self._victim.id
        is_over = self._has_started or job.started > self._horizon or len(self._models) >= _MOST_JOBS
        if is_over or job.first_started_ms != job.started_ms:
            return
        model, at = self._models[job.id], max(job.started, self._victim.at)
        waited = at - self._victim.at
        estimate = None if model.estimate is None else model.estimate + waited
        name = f"{model.id}+{len(self._models)}"
        self._models[name] = model
        self._player.submit(replace(model, id=name, at=at, runs=model.runs + waited, estimate=estimate, after=()))

    def judge(self) -> None:
        run, victim = self._player.play(), self._victim
        late = next((cycle for cycle in run.cycles if cycle.time > self._horizon), None)
        if late is None or (victim.id in run.starts and run.starts[victim.id] <= late.time):
            return
        if len(self._models) >= _MOST_JOBS:
            return
        if any(job.id == victim.id for job in late.waiting) and all(map(run.could_ever_start, late.waiting)):
            passed = sum(victim.at <= time <= late.time for time in run.starts.values())
            days = (late.time - victim.at) / _DAY
            message = (
                f"job {victim.id} starves while others keep coming: {passed} started in the {days:,.0f} days it waited"
            )
            violation = Violation(message, victim.id, late.time)
            violation.run = run
            raise violation
