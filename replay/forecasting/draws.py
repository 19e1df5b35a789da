"""Simulates futures of one moment. Those with the same number have the same run times and arrivals."""

from collections.abc import Iterator
from itertools import chain
from random import Random

from msgspec import Struct
from msgspec.structs import replace

from matchlog.events.fold import Fact
from matchlog.events.model import COMPLETED, FOREVER, HELD, REMOVED, RUNNING, Job
from matchlog.events.types import MachineAdvertised
from matchlog.replay.forecasting.arrivals import PastArrivals
from matchlog.replay.forecasting.moment import Moment
from matchlog.replay.forecasting.run_times import PastRuns, RunTimes
from matchlog.replay.simulator.conditions import Conditions
from matchlog.replay.simulator.runner import build_pool
from matchlog.replay.traces import Trace, TraceJob
from matchlog.replay.traces.formats.htcondor.requests import periodic_policy
from matchlog.replay.traces.formats.matchlog_log import request_of, submitted_ms
from matchlog.runtime.loader.policy import NamedPolicy


class Limits(Struct, frozen=True):
    """A future is given up at this time, or after this many arrivals."""

    until_ms: int
    arrivals: int = FOREVER


class Draw:
    """When the watched jobs next start, and when they leave. A job that is missing does not, within the limits."""

    def __init__(self, watched: set[str]) -> None:
        self.starts_ms: dict[str, int] = {}
        self.finishes_ms: dict[str, int] = {}
        #: Those that have yet to start, or to start again.
        self.waiting = set(watched)
        #: How many events it took, and whether it was given up for its number of arrivals.
        self.events = 0
        self.is_cut_off = False
        self._watched = watched

    def observe(self, fact: Fact) -> None:
        for job in fact.jobs:
            if job.id in self._watched:
                self.see(job, fact.time_ms)

    def see(self, job: Job, now_ms: int) -> None:
        self.waiting.discard(job.id)
        if job.status is RUNNING:
            self.starts_ms.setdefault(job.id, job.started_ms)
        elif job.status is COMPLETED or job.status is REMOVED:
            self.finishes_ms[job.id] = now_ms
        elif job.status is not HELD:
            self.waiting.add(job.id)


class Draws:
    """`trace` has the knobs and machines from the moment on, and the past submissions that later ones repeat."""

    def __init__(
        self, moment: Moment, trace: Trace, policy: NamedPolicy, conditions: Conditions, limits: Limits
    ) -> None:
        self._moment = moment
        self._trace = trace
        self._policy = policy
        self._seed, self._conditions = conditions.seed, conditions
        if logged := moment.state.policy:  # Choosing the policy anew with another seed would cancel its reservations.
            checkpoint, cost_ms = logged.checkpoint, logged.restart_cost_ms
            self._conditions = replace(conditions, seed=logged.seed, checkpoint=checkpoint, restart_cost_ms=cost_ms)
        self._limits = limits
        self._runs = PastRuns(moment.ended)
        # Only the jobs that the pool has served come again: a backlog cannot go on growing as fast as it was built.
        served = [job for job in trace if not job.is_background]
        self._arrivals = PastArrivals(served, moment.since_ms, moment.now_ms)
        oldest_first = sorted(moment.state.jobs.values(), key=lambda job: (-self._age_ms(job), job.position))
        self._present = [(_as_traced(job), self._age_ms(job)) for job in oldest_first]
        first, _ = trace.timeline.events(moment.now_ms)
        self._writer = moment.with_machines([each for each in first if isinstance(each, MachineAdvertised)])
        self._writer.runner.prepare(policy.function)  # This builds its folds once for all futures.

    def draw(self, number: int, watched: set[str]) -> Draw:
        """Follow that future until each of those jobs is running or has left."""
        now_ms, seed, limits = self._moment.now_ms, self._seed, self._limits
        run_times = RunTimes(self._runs, Random(f"run times {seed} {number}"))
        present = [replace(job, run_ms=run_times.draw_ms(job.request, age_ms)) for job, age_ms in self._present]
        rest = [replace(job, run_ms=run_times.draw_ms(job.request)) for job in self._moment.unmaterialized]
        future = Draw(watched)

        def arrivals() -> Iterator[TraceJob]:
            for arrived, job in enumerate(self._arrivals.draw(Random(f"arrivals {seed} {number}"), run_times)):
                future.is_cut_off = arrived == limits.arrivals
                if future.is_cut_off or job.submit_ms > limits.until_ms:
                    return
                yield job

        writer = self._writer.fork()
        for job in self._moment.state.jobs.values():
            if job.id in watched:  # One that was being removed has gone if a what-if took its machine away.
                future.see(writer.state.jobs.get(job.id) or replace(job, status=REMOVED), now_ms)
        writer.watchers.append(future.observe)
        conditions = replace(self._conditions, noise_seed=seed + number)
        pool = build_pool(writer, self._trace, chain(rest, arrivals()), self._policy, conditions)
        pool.resume(now_ms, {job.request.id: job for job in present})
        while future.waiting and not future.is_cut_off and pool.advance() and pool.now_ms <= limits.until_ms:
            pool.negotiate()
        future.finishes_ms |= pool.planned_ends_ms()
        future.is_cut_off &= bool(future.waiting)
        future.events = writer.state.position - self._writer.state.position + len(present)
        return future

    def _age_ms(self, job: Job) -> int:
        """How much of its run it is known to have done."""
        ran_ms = self._moment.now_ms - job.started_ms if job.status is RUNNING else 0
        if not self._conditions.checkpoint or job.counters.completions:
            return ran_ms
        restarts = job.counters.runs - (job.status is not RUNNING)
        return max(job.counters.wall_ms + ran_ms - max(restarts, 0) * self._conditions.restart_cost_ms, 0)


def _as_traced(job: Job) -> TraceJob:
    return TraceJob(submitted_ms(job), 0, request_of(job), periodic=periodic_policy(job.attrs))
