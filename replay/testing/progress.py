"""Checks that jobs finish. A policy may leave any one scenario's jobs waiting, so each suspicion gets a second run."""

from contextlib import suppress
from typing import NamedTuple

from matchlog.events import JobExited, Status
from matchlog.replay.testing.player import Breach, Player
from matchlog.replay.testing.run import Run
from matchlog.replay.testing.scenario import Arrival, Host, Scenario
from matchlog.words import count

#: This many restarts show a livelock, if the runs are not getting longer.
_MANY_RESTARTS = 40
_LONG_RUN_CYCLES = 4000
#: With fewer than this, a long run would not have enough to judge by.
_FEW_RESTARTS = 5
_CYCLES_IN_LONGEST_JOB = 20
#: So that a policy which polls, and holds jobs back for days, is not cut short.
_PROBE_INTERVAL = 3600

#: Room to spare, and jobs of many kinds. Whatever a policy is for, it has something to finish here.
_PROBE = Scenario(
    [Host(f"m{number}", 64, {"memory": 65536, "gpus": 8 * (number % 2)}) for number in range(1, 5)],
    [
        Arrival(
            str(number + 1),
            cpus=(1, 1, 2, 4, 16)[number % 5],
            estimate=None if number % 7 == 6 else 1,
            owner=f"u{number % 3 + 1}",
            group=("physics", "biology.lab", "")[number % 3],
            priority=(0, 5)[number % 2],
            resources={"memory": 1024, "gpus": 1} if number % 4 == 3 else {},
            peers=(1,) * (number % 6 == 5),
        )
        for number in range(18)
    ],
)


class _Start(NamedTuple):
    job: str
    time: float
    #: How long it was until the job was evicted.
    lasted: float


def expect_progress(run: Run) -> None:
    """Raise `Breach` if jobs evict each other for ever, or if no job finishes either here or in an easy scenario."""
    if not run.finished and run.starts:
        _follow_evictions(run)
    if _has_finished_a_job(run) or not (run.starts or any(map(run.could_ever_start, run.history.idle))):
        return
    probe = None
    with suppress(Breach):  # The policy was never meant for that scenario.
        probe = Player(run.policy, _PROBE, interval=_PROBE_INTERVAL).play()
    if probe and not _has_finished_a_job(probe):
        fault = "no job ever finishes" if run.starts or probe.starts else "it never starts a job"
        message = f"{fault}, here or on an empty pool with room for {len(_PROBE.jobs)} jobs of many kinds"
        raise Breach("makes_progress", message, run, time=run.cycles[-1].time if run.cycles else None)


def _follow_evictions(run: Run) -> None:
    """Judge a run that was cut short, and then a longer one if it shows evictions."""
    _expect_no_livelock(run)
    interval = 0.0
    if len(_lost_starts(run)) < _FEW_RESTARTS:  # A policy that polls can use up its cycles in one long turn.
        interval = max(job.runs for job in run.scenario.jobs) / _CYCLES_IN_LONGEST_JOB
        run = Player(run.policy, run.scenario, interval=interval).play()
    if not run.finished and len(_lost_starts(run)) > 1:
        _expect_no_livelock(Player(run.policy, run.scenario, spare_cycles=_LONG_RUN_CYCLES, interval=interval).play())


def _has_finished_a_job(run: Run) -> bool:
    return any(job.status is Status.COMPLETED for fact in run.facts for job in fact.jobs)


def _lost_starts(run: Run) -> list[_Start]:
    """The starts that ended in eviction, since a job last ended and the scenario's last step."""
    scenario = run.scenario
    steps = [each.at for part in (scenario.machines, scenario.jobs, scenario.incidents) for each in part]
    since = max([*steps, *(fact.time for fact in run.facts if type(fact.event) is JobExited)])
    running: dict[str, float] = {}
    lost = []
    for fact in run.facts:
        for job in fact.jobs:
            if job.status is Status.RUNNING:
                running[job.id] = job.started
            elif (time := running.pop(job.id, -1)) >= since:
                lost.append(_Start(job.id, time, round(fact.time - time, 3)))
    return lost


def _expect_no_livelock(run: Run) -> None:
    lost = _lost_starts(run)
    if run.finished or len(lost) < _MANY_RESTARTS:
        return
    earlier, later = lost[: len(lost) // 2], lost[len(lost) // 2 :]
    longest = max(start.lasted for start in earlier)
    # A job that is left to run will end, and its room may settle the others.
    is_one_left_to_run = any(run.history.now - job.started > longest for job in run.history.running)
    if max(start.lasted for start in later) <= longest and not is_one_left_to_run:
        last = lost[-1]
        evictions = count(sum(start.job == last.job for start in lost), "time")
        evidence = f"job {last.job} lost its work {evictions}, and never ran for more than {longest:g} s"
        message = f"jobs are evicted without end, and none finishes: {evidence}"
        raise Breach("makes_progress", message, run, last.job, last.time + last.lasted)
