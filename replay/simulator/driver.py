"""The virtual-time driver: the live pool's actors, with a heap of timers in place of clocks and processes.

At each instant it applies the exits, then the submissions, then whatever is scripted, and then runs a cycle.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from heapq import heappop, heappush
from itertools import count
from signal import SIGTERM

from msgspec import Struct
from msgspec.structs import replace

from matchlog.errors import MatchlogError
from matchlog.events.model import CLAIMING, COMPLETED, FOREVER, IDLE, MATCHED, REMOVED, RUNNING, STOPPING, Job, Verdict
from matchlog.events.types import ClockTicked, Event, JobHeld, JobReleased, JobRemoved
from matchlog.replay.results.outcomes import Outcome, Stint, length_ms
from matchlog.replay.simulator.log_writer import Journal
from matchlog.replay.traces import TraceJob
from matchlog.runtime.actors import negotiator, schedd, startd
from matchlog.runtime.loader.errors import PolicyFailed
from matchlog.runtime.loader.policy import NamedPolicy
from matchlog.words import instant

#: A run in which one job is matched this often will never end.
MAX_ATTEMPTS = 10_000
#: With nothing running or still to come, a policy may ask for this many cycles before its waiting jobs are given up.
MAX_IDLE_CYCLES = 10_000

_TICK = ClockTicked()
_RETRY = Verdict(IDLE, "it exited, and runs again as it did in the trace")


class _Stay(Struct, gc=False):
    """What only the driver knows of a job in the pool."""

    number: int
    arrival: TraceJob
    #: How long its next run takes, and how many of its earlier runs it has been through.
    run_ms: int
    runs_done: int = 0
    #: The job as it was when its current run began.
    running: Job | None = None
    preemptions: int = 0
    lost_stints: tuple[Stint, ...] = ()
    retried_stints: tuple[Stint, ...] = ()
    #: Whether one of its arrival's `actions` holds it.
    is_held_waiting: bool = False


class VirtualPool:
    """`interval_ms` is the least time between cycles, and `startup_ms` the time that granting a claim takes.

    With `by_cluster`, each cluster of an instant gets a cycle before the next arrives. HTCondor's files round times to
    the second, but its negotiator answers the first `condor_submit` of a second without waiting for the others.
    """

    def __init__(
        self,
        journal: Journal,
        policy: NamedPolicy,
        *,
        seed: int = 0,
        interval_ms: int = 0,
        startup_ms: int = 0,
        by_cluster: bool = False,
    ) -> None:
        self.journal = journal
        #: What became of each arrival, added as it leaves or the run ends. The caller may empty this at any time.
        self.outcomes: list[Outcome] = []
        self.now_ms = 0
        self._state = journal.state
        self._policy = policy
        self._seed = seed
        self._interval_ms = interval_ms
        self._startup_ms = startup_ms
        self._by_cluster = by_cluster
        self._earliest_cycle_ms = 0
        self._stays: dict[str, _Stay] = {}
        self._exits: list[tuple[int, int, Job, _Stay]] = []
        self._script: list[tuple[int, int, Callable[[], None]]] = []
        self._order = count()
        self._numbers = count()

    def schedule(self, time_ms: int, step: Event | TraceJob) -> None:
        """Script an event or an arrival. A watcher of the journal may do so during the run."""
        self._at(time_ms, partial(self._submit, step) if isinstance(step, TraceJob) else partial(self._append, step))

    def run(self, setup: Iterable[Event], jobs: Iterable[TraceJob]) -> None:
        """Set the pool up at the time of the first arrival, and run until nothing more can happen."""
        exits, script, state, by_cluster = self._exits, self._script, self._state, self._by_cluster
        arrivals = iter(jobs)
        arrival = next(arrivals, None)
        self.now_ms = min([step[0] for step in script[:1]] + ([arrival.submit_ms] if arrival else []), default=0)
        for event in (*setup, self._policy.chosen(self._seed)):
            self._append(event)
        cycle_ms = FOREVER
        idle_cycles = 0
        while True:
            now_ms = FOREVER if arrival is None else arrival.submit_ms
            if exits and exits[0][0] < now_ms:
                now_ms = exits[0][0]
            if script and script[0][0] < now_ms:
                now_ms = script[0][0]
            if now_ms == FOREVER:
                idle_cycles += 1
                if cycle_ms == FOREVER or not state.idle or idle_cycles > MAX_IDLE_CYCLES:
                    break
            else:
                idle_cycles = 0
            now_ms = self.now_ms = cycle_ms if cycle_ms < now_ms else now_ms
            while exits and exits[0][0] == now_ms:
                _, _, started, stay = heappop(exits)
                if stay.running is started:  # Else the timer has outlived its run.
                    self._exit(started, stay)
            while arrival is not None and arrival.submit_ms == now_ms:
                self._submit(arrival)
                latest, arrival = arrival, next(arrivals, None)
                if by_cluster and arrival is not None and _is_next_cluster(latest, arrival):
                    self._negotiate_between_clusters()
            while script and script[0][0] == now_ms:
                heappop(script)[2]()
            due_ms = negotiator.cycle_due_ms(state)
            cycle_ms = FOREVER if due_ms is None else self._negotiate(due_ms)
        self.journal.flush()
        for job_id in list(self._stays):
            self._retire(state.jobs[job_id], state.jobs[job_id].status.value)

    def _at(self, time_ms: int, step: Callable[[], None]) -> None:
        heappush(self._script, (max(time_ms, self.now_ms), next(self._order), step))

    def _append(self, event: Event) -> None:
        self._react(self.journal.append(event, self.now_ms))

    def _react(self, jobs: Sequence[Job]) -> None:
        """Let the schedd and the startds answer each change, and each other, until they have nothing to say."""
        state, append, now_ms = self._state, self.journal.append, self.now_ms
        changed = list(jobs)
        for job in changed:  # It grows as they answer.
            status = job.status
            if state.jobs.get(job.id) is not job:  # It has left, or a later event has changed it again.
                if status is COMPLETED or status is REMOVED:
                    self._retire(job, status.value)
            elif status is MATCHED:
                if claim := schedd.on_matched(state, job):
                    changed += append(claim, now_ms)
            elif status is CLAIMING and self._startup_ms:
                self._at(now_ms + self._startup_ms, partial(self._answer_claim, job))
            elif status is CLAIMING:
                for machine in job.awaited:
                    changed += append(startd.on_claim(state, job, machine), now_ms)
            elif status is RUNNING:
                self._start(job)
            elif status is STOPPING:
                for machine in job.machines:
                    changed += append(startd.on_stopped(job, machine), now_ms)
                    for claim in schedd.on_way_made(state, machine):
                        changed += append(claim, now_ms)
            else:
                self._requeue(job)

    def _submit(self, arrival: TraceJob) -> None:
        request = arrival.request
        if request.id in self._stays:  # Traces reuse numbers, and neither job may be lost.
            request = replace(request, id=f"{request.id}#{self._state.position}")
        for job in self.journal.append(request, self.now_ms):
            run_ms = arrival.earlier_runs[0].run_ms if arrival.earlier_runs else arrival.run_ms
            self._stays[job.id] = stay = _Stay(next(self._numbers), arrival, run_ms)
            for time_ms, action in arrival.actions:
                self._at(time_ms, partial(self._act, replace(action, job=job.id), stay))

    def _act(self, action: JobHeld | JobReleased, stay: _Stay) -> None:
        """Hold a job that is waiting, as it was in the trace. A hold that cost it no work there costs none here."""
        if self._stays.get(action.job) is not stay:
            return
        if isinstance(action, JobReleased):
            is_due, stay.is_held_waiting = stay.is_held_waiting, False
        else:
            is_due = stay.is_held_waiting = self._state.jobs[action.job].status in (IDLE, MATCHED, CLAIMING)
        if is_due:
            self._append(action)

    def _release(self, job_id: str, stay: _Stay) -> None:
        if self._stays.get(job_id) is stay:
            self._append(JobReleased(job_id))

    def _answer_claim(self, claimed: Job) -> None:
        for machine in claimed.awaited:
            job = self._state.jobs.get(claimed.id)
            if job is None or (job.position, job.attempt) != (claimed.position, claimed.attempt):
                return
            if machine in job.awaited:
                self._append(startd.on_claim(self._state, job, machine))

    def _start(self, job: Job) -> None:
        stay = self._stays[job.id]
        if job.attempt - stay.runs_done > MAX_ATTEMPTS:
            raise MatchlogError(f"policy {self._policy} never settles: it started job {job.id} {MAX_ATTEMPTS:,} times")
        stay.running = job
        run_ms = stay.run_ms if stay.run_ms <= job.time_limit_ms else job.time_limit_ms
        heappush(self._exits, (job.started_ms + run_ms, next(self._order), job, stay))

    def _exit(self, job: Job, stay: _Stay) -> None:
        """The run has lasted as long as it did in the trace, and ends as it did there, unless its time is up."""
        arrival = stay.arrival
        if stay.run_ms > job.time_limit_ms:
            reason = f"it passed its time limit of {job.time_limit_ms / 1000:g} s"
            self._finish(job, "timed out", int(SIGTERM), reason)
        elif stay.runs_done < len(arrival.earlier_runs):
            self._end_earlier_run(job, stay)
        elif arrival.is_removed:
            self._append(JobRemoved(job.id))
        else:
            self._finish(job, "completed", 0, "")

    def _finish(self, job: Job, fate: str, signal: int, reason: str) -> None:
        for share in job.shares:
            self.journal.append(startd.on_exit(job, share.machine, 0, signal, reason), self.now_ms)
        self._retire(job, fate)

    def _end_earlier_run(self, job: Job, stay: _Stay) -> None:
        earlier = stay.arrival.earlier_runs
        held_ms = earlier[stay.runs_done].held_ms
        stay.runs_done += 1
        stay.run_ms = earlier[stay.runs_done].run_ms if stay.runs_done < len(earlier) else stay.arrival.run_ms
        if held_ms is None:
            stay.retried_stints += (Stint(job.started_ms, self.now_ms, job.shares),)
            stay.running = None
            for machine in job.machines:
                self._append(replace(startd.on_exit(job, machine), verdict=_RETRY))
        else:
            self._append(JobHeld(job.id))
            self._at(self.now_ms + held_ms, partial(self._release, job.id, stay))

    def _requeue(self, job: Job) -> None:
        """The job is idle or held. If it was running until now, that work is lost."""
        stay = self._stays.get(job.id)
        if stay is not None and stay.running is not None:
            stay.lost_stints += (Stint(stay.running.started_ms, self.now_ms, stay.running.shares),)
            stay.preemptions += job.status is IDLE
            stay.running = None

    def _retire(self, job: Job, fate: str) -> None:
        stay = self._stays.pop(job.id, None)
        if stay is None:
            return  # A scripted event submitted it.
        running, lost, stay.running = stay.running, stay.lost_stints, None
        if running is not None:
            end_ms, run_ms, shares = self.now_ms, self.now_ms - running.started_ms, running.shares
        else:
            ends_ms = (stint.end_ms for stint in lost + stay.retried_stints)
            end_ms, run_ms, shares = max(ends_ms, default=self.now_ms), 0, ()
        lost_ms = length_ms(lost) if lost else 0
        if retried := stay.retried_stints:
            run_ms += length_ms(retried)
        self.outcomes.append(
            Outcome(
                stay.number, job.id, job.owner, job.group, job.cpus, job.submitted_ms,
                job.first_started_ms, end_ms, run_ms, shares, fate, stay.preemptions, lost_ms, lost, retried,
            )
        )  # fmt: skip

    def _negotiate_between_clusters(self) -> None:
        while self._script and self._script[0][0] == self.now_ms:  # A job that is held on arrival must not start.
            heappop(self._script)[2]()
        if (due_ms := negotiator.cycle_due_ms(self._state)) is not None:
            self._negotiate(due_ms)

    def _negotiate(self, due_ms: int) -> int:
        """Run the cycle if its time has come, and say when the next will be."""
        state, journal, now_ms = self._state, self.journal, self.now_ms
        if due_ms > now_ms or self._earliest_cycle_ms > now_ms:
            return max(due_ms, self._earliest_cycle_ms)
        if state.now_ms < now_ms:
            journal.append(_TICK, now_ms)
        result = journal.runner.run(self._policy.function)
        if jobs := journal.append(result.event, now_ms):
            self._react(jobs)
        if (error := result.error) is not None:
            journal.flush()
            where = f"in cycle {state.cycles} ({instant(now_ms)}), policy {self._policy}"
            raise PolicyFailed.of(error, where) from error
        if self._interval_ms:
            self._earliest_cycle_ms = now_ms + self._interval_ms
        next_ms = negotiator.cycle_due_ms(state)
        return FOREVER if next_ms is None else max(next_ms, self._earliest_cycle_ms, now_ms)


def _is_next_cluster(earlier: TraceJob, later: TraceJob) -> bool:
    """Whether they came at the same instant, from different submissions."""
    clusters = {job.request.id.rpartition(".")[0] for job in (earlier, later)}
    return earlier.submit_ms == later.submit_ms and len(clusters) > 1
