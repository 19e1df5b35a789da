"""Simulated users who plan jobs ahead, wait for each result, think about it, and may then change their minds."""

from collections.abc import Iterator
from enum import Enum
from itertools import count
from pathlib import Path
from random import Random

from msgspec import Struct

from matchlog.errors import MatchlogError
from matchlog.events import Fact, JobNeeded, JobRemoved, JobSubmitted, MachineAdvertised, Status
from matchlog.events.logs import SqliteLog
from matchlog.replay.experiments.output_paths import log_paths
from matchlog.replay.simulator.driver import VirtualPool
from matchlog.replay.simulator.log_writer import SimulatedLogWriter
from matchlog.replay.traces import TraceJob
from matchlog.runtime.loader.options import plain
from matchlog.runtime.loader.policy import NamedPolicy, PolicySource, load_policy
from matchlog.textfile import FilePath
from matchlog.units import Duration, parse_seconds

__all__ = ["Speculation", "SpeculationRun", "Style", "speculate"]

MAX_PLANNED_JOBS = 10_000_000
MAX_SECONDS = 10**7


class Style(Enum):
    """How users tell the pool of the jobs that they plan."""

    ONE_AT_A_TIME = "one at a time"
    BATCHES = "unlabelled batches"
    DISCLOSED = "disclosed"


class SpeculationRun(Struct, frozen=True):
    """Times are seconds, and work is core-seconds."""

    policy: str
    style: Style
    #: From a user's need of a result until they have it. It is 0 if the job had already finished.
    mean_visible_response: float
    p95_visible_response: float
    #: Spent on jobs that nobody needed and on runs that were evicted, and its part of all the work done.
    wasted_work: float
    wasted_fraction: float
    preemptions: int
    digest: str
    log: str | None


class Speculation(Struct, frozen=True):
    #: How many results the users needed in each run.
    results: int
    #: `fcfs` one job at a time, `fcfs` with unlabelled batches, and then each policy with disclosure.
    runs: list[SpeculationRun]


class _Batch(Struct, frozen=True):
    run_ms: list[int]
    #: How long the user thinks after each result. They need only this many of the jobs, and cancel the rest.
    think_ms: list[int]


def speculate(
    *policies: PolicySource,
    users: int = 8,
    cpus: int = 4,
    results: int = 50,
    run: Duration = 60,
    think: Duration = 120,
    batch: int = 10,
    change: float = 0.3,
    seed: int = 0,
    log: FilePath | None = None,
) -> Speculation:
    """Run the same users under `fcfs`, and under each policy (by default `speculative`) with their plans disclosed.

    Each user needs `results` results, from batches of 1 to `batch` one-core jobs. `run` and `think` are mean seconds.
    After each result a user drops the rest of the batch with a chance of their own, between 0 and `change`.
    `log` keeps the logs of the runs with disclosure, named as `replay` names them.
    """
    run, think = parse_seconds("run", run, 0.001, MAX_SECONDS), parse_seconds("think", think, 0, MAX_SECONDS)
    for name, value, least, most in [
        ("users", users, 1, MAX_PLANNED_JOBS),
        ("cpus", cpus, 1, MAX_PLANNED_JOBS),
        ("results", results, 1, MAX_PLANNED_JOBS),
        ("batch", batch, 1, MAX_PLANNED_JOBS),
        ("change", change, 0, 1),
        ("users x results x batch", users * results * batch, 1, MAX_PLANNED_JOBS),
    ]:
        if not least <= value <= most:
            raise MatchlogError(f"{name} must be from {least:,} to {most:,}, not {value:,}")
    named = [load_policy(policy) for policy in policies or ["speculative"]]
    trials = [(load_policy("fcfs"), style, None) for style in (Style.ONE_AT_A_TIME, Style.BATCHES)] + [
        (policy, Style.DISCLOSED, path) for policy, path in zip(named, log_paths(log, named), strict=True)
    ]
    plans = {
        f"user{number}": list(_plan(Random(f"{seed}:{number}"), results, run, think, batch, change))
        for number in range(1, users + 1)
    }
    return Speculation(int(users * results), [_run(plans, cpus, plain(seed), *trial) for trial in trials])


def _plan(random: Random, results: int, run: float, think: float, most_jobs: int, change: float) -> Iterator[_Batch]:
    """Draw one user's batches in advance, so that every run has the same jobs and the same changes of mind."""
    drop_chance = random.uniform(0, change)
    while results:
        size, needed = random.randint(1, most_jobs), 1
        while needed < min(size, results) and random.random() >= drop_chance:
            needed += 1
        results -= needed
        run_ms = [max(1, round(1000 * run * random.expovariate(1))) for _ in range(size)]
        yield _Batch(run_ms, [round(1000 * think * random.expovariate(1)) for _ in range(needed)])


def _run(
    plans: dict[str, list[_Batch]], cpus: int, seed: int, policy: NamedPolicy, style: Style, path: Path | None
) -> SpeculationRun:
    with SqliteLog.create(path) if path else SqliteLog.temporary() as log:
        writer = SimulatedLogWriter(log)
        pool = VirtualPool(writer, policy, [MachineAdvertised("pool", int(cpus))], seed=seed)
        users = {name: _User(pool, name, style, batches) for name, batches in plans.items()}

        def deliver(fact: Fact) -> None:
            for job in fact.jobs:
                if job.status is Status.COMPLETED:
                    users[job.owner].receive(job.id, fact.time_ms)

        writer.watchers.append(deliver)
        pool.run()
        digest = log.head().digest
    if stuck := next((user.awaited for user in users.values() if user.awaited), None):
        raise MatchlogError(f"policy {policy} never started job {stuck}, which its owner needed")
    responses_ms = sorted(response for user in users.values() for response in user.responses_ms)
    work_ms = sum(outcome.run_ms + outcome.lost_ms for outcome in pool.outcomes)
    useful_ms = sum(sum(batch.run_ms[: len(batch.think_ms)]) for batches in plans.values() for batch in batches)
    return SpeculationRun(
        policy=str(policy),
        style=style,
        mean_visible_response=sum(responses_ms) / len(responses_ms) / 1000,
        p95_visible_response=responses_ms[(95 * len(responses_ms) - 1) // 100] / 1000,
        wasted_work=(work_ms - useful_ms) / 1000,
        wasted_fraction=1 - useful_ms / work_ms,
        preemptions=sum(outcome.preemptions or 0 for outcome in pool.outcomes),
        digest=digest,
        log=str(path) if path else None,
    )


class _User:
    def __init__(self, pool: VirtualPool, name: str, style: Style, batches: list[_Batch]) -> None:
        self.responses_ms: list[int] = []
        self._pool = pool
        self._name = name
        self._style = style
        self._finished_ms: dict[str, int] = {}
        self._needs = self._work_through(batches)
        #: The job whose result they need next, until they have had them all.
        self.awaited = next(self._needs, None)

    def receive(self, job_id: str, now_ms: int) -> None:
        self._finished_ms[job_id] = now_ms
        while self.awaited in self._finished_ms:
            self.awaited = next(self._needs, None)

    def _work_through(self, batches: list[_Batch]) -> Iterator[str]:
        """Yields each job that they need, and is resumed once it has finished. `now_ms` runs ahead as they think."""
        now_ms, numbers = 0, count(1)
        for batch in batches:
            jobs = [(f"{self._name}-{next(numbers)}", run_ms) for run_ms in batch.run_ms]
            for index, think_ms in enumerate(batch.think_ms):
                self._ask(jobs, index, now_ms)
                yield jobs[index][0]
                response_ms = max(0, self._finished_ms.pop(jobs[index][0]) - now_ms)
                self.responses_ms.append(response_ms)
                now_ms += response_ms + think_ms
            if self._style is not Style.ONE_AT_A_TIME:
                for job_id, _ in jobs[len(batch.think_ms) :]:
                    if job_id not in self._finished_ms:
                        self._pool.schedule(now_ms, JobRemoved(job_id, "its owner changed their mind"))

    def _ask(self, jobs: list[tuple[str, int]], index: int, now_ms: int) -> None:
        """Do whatever tells the pool that the job at `index` is needed."""
        discloses = self._style is Style.DISCLOSED
        if self._style is Style.ONE_AT_A_TIME or not index:
            submitted = jobs[index : index + 1] if self._style is Style.ONE_AT_A_TIME else jobs
            for ahead, (job_id, run_ms) in enumerate(submitted):
                request = JobSubmitted(job_id, self._name, speculative=discloses and ahead > 0)
                self._pool.schedule(now_ms, TraceJob(now_ms, run_ms, request))
        elif discloses:
            self._pool.schedule(now_ms, JobNeeded(jobs[index][0]))
