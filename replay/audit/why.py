"""Why a job waited, or ran where it did. The log holds no reasons, so the job's cycles are run again to get them."""

from msgspec import Struct

from matchlog.errors import MatchlogError
from matchlog.events.fold import Fact
from matchlog.events.index import span_of
from matchlog.events.logs import LogSource, using
from matchlog.events.model import FOREVER, IDLE
from matchlog.events.read_private import revealed_texts
from matchlog.events.reader import StateReader
from matchlog.events.types import CycleCompleted, SuccessorsChosen
from matchlog.policies import Plan
from matchlog.policies.reasons import Reason
from matchlog.policies.runner import PolicyRunner
from matchlog.policies.successors import Lookahead
from matchlog.replay.audit.describe import describe_restarts
from matchlog.replay.audit.job_history import JobHistory, Origin
from matchlog.replay.audit.rerun import PolicyResolver, outcome, source_change
from matchlog.runtime.live.views import disconnected_jobs
from matchlog.runtime.loader.errors import PolicyFailed
from matchlog.runtime.loader.policy import PolicySource, spelled
from matchlog.units import Time, parse_time
from matchlog.words import instant, listed, seconds

_ORIGIN_NOTES = {
    "simulation": "This log is a simulation, not what a real pool did.",
    "dumps": "This log is one simulated cycle over a pool's dumps. The real negotiator did not run it.",
    "htcondor": "This log polls an HTCondor pool. Holds, releases, evictions and removals are dated when first seen.",
}
_DIVERGED = Reason("diverged", "The policy no longer decides this cycle as logged: run verify.")


class CycleAccount(Struct, frozen=True):
    """What one cycle did with the job, and why."""

    cycle: int
    time: float
    policy: str
    placed: bool
    reasons: list[Reason]
    #: Whether the cycle ran in shadow mode, so that its decisions were not carried out.
    shadow: bool
    #: How the policy that gave the reasons differs from the one that made the log, if it does.
    source_change: str | None = None


class Explanation(Struct, frozen=True):
    """What `why` found out about one job."""

    job: str
    #: The job's status at `time`, which is the time asked about, or the end of the log if that comes first.
    status: str
    time: float
    #: What had happened to it by then, a sentence for each step.
    story: list[str]
    #: The last cycle that left it waiting, and the one that then placed it, if there were any.
    cycles: list[CycleAccount]
    expected_start: float | None
    #: For a waiting job that no cycle has seen, as in the log of `condor record`: what would stop any policy.
    obstacles: list[Reason]
    origin: Origin
    #: What it is blocked by, and what the log cannot tell, in sentences.
    notes: list[str]
    #: For a waiting job: what is wrong with the pool's policy, if anything.
    policy_fault: str = ""


def why(job: str | int, log: LogSource, *policies: PolicySource, at: Time | None = None) -> Explanation:
    """Explain a job as of log time `at`, or the end of the log. Policies that are not built in must be given."""
    at = None if at is None else parse_time("--at", at)
    with using(log) as opened:
        submitted, ended = span_of(opened, [str(job), f"{job}.0"]) or (1, FOREVER)
        steps, reader = JobHistory(str(job)), StateReader.restore(opened, submitted - 1)
        state = reader.state
        until_ms = FOREVER if at is None else round(at * 1000)
        position, time_ms, start_ms = 0, 0, None
        private_reasons = set()
        for entry in opened.entries(state.position):
            fact = reader.apply(entry)
            if fact.time_ms > until_ms and steps.job is not None:
                time_ms = until_ms
                break
            steps.observe(fact, state, entry.writer)
            if steps.job is not None:
                if steps.job.submitted_ms > until_ms:
                    arrived = f"{'seen' if steps.is_observed else 'submitted'} until {instant(steps.job.submitted_ms)}"
                    raise MatchlogError(f"job {job} was not {arrived}, after {instant(until_ms)}")
                private_reasons.add(steps.job.private_reason)
                faults, policy = state.policy_faults, state.policy
                reservation = state.reservations.get(steps.job.id)
                position, time_ms, start_ms = fact.position, fact.time_ms, reservation.start_ms if reservation else None
                if steps.job.id not in state.jobs and position == ended:
                    time_ms = min(until_ms, opened.head().time_ms)
                    break
        if steps.job is None:
            raise MatchlogError(f"{opened.name} has no job {job}")
        lines = revealed_texts(opened, steps.lines, private_reasons)
        fault = faults.describe(policy) if steps.job.status is IDLE else ""
        is_lost = at is None and steps.job.id in disconnected_jobs(state, opened.heartbeats())
        decisions = (fact.event for fact in steps.cycles)
        first = min(
            [position, *(each.read for each in decisions if isinstance(each, CycleCompleted | SuccessorsChosen))]
        )
        resolver, runner = PolicyResolver(opened, policies), PolicyRunner(StateReader.restore(opened, first))
        seen = [] if fault and faults.stopped else steps.cycles  # A policy that was stopped could hang here too.
        cycles = [
            _explain_succession(runner, resolver, steps.job.id, steps.machine, fact)
            if type(fact.event) is SuccessorsChosen
            else _explain_cycle(runner, resolver, steps.job.id, fact)
            for fact in seen
        ]
        obstacles = []
        if steps.job.status is IDLE and not cycles:
            runner.reader.catch_up(position)
            obstacles = Plan(runner.history).why_not(runner.state.jobs[steps.job.id])
    notes = [_ORIGIN_NOTES[steps.origin]] if steps.origin in _ORIGIN_NOTES else []
    if policy is not None and steps.job.counters.runs:
        notes += describe_restarts(policy.restarts)
    if awaited := steps.awaited(time_ms):
        notes.append(f"It waits for {awaited}.")
    if is_lost:
        notes.append("Its machine is lost, so nobody can tell whether it is still running.")
    if at is not None and time_ms < until_ms:
        notes.append(f"The log ends at {instant(time_ms)}, and says nothing of {instant(until_ms)}.")
    expected = None if start_ms is None else seconds(start_ms)
    return Explanation(
        steps.job.id,
        steps.job.status.value,
        seconds(time_ms),
        lines,
        cycles,
        expected,
        obstacles,
        steps.origin,
        notes,
        fault,
    )


def _explain_cycle(runner: PolicyRunner, resolver: PolicyResolver, job_id: str, fact: Fact) -> CycleAccount:
    recorded = fact.event
    assert isinstance(recorded, CycleCompleted)
    state = runner.reader.catch_up(recorded.read)
    assert state.policy is not None, "the fold refuses a cycle that comes before any policy"
    time = seconds(fact.time_ms)
    if recorded.error:
        name = spelled(state.policy.name, state.policy.options)
        reasons = [Reason("error", f"The policy raised {recorded.error}, so nothing was placed.")]
        return CycleAccount(state.cycles + 1, time, name, False, reasons, recorded.shadow)
    policy = resolver.policy_for(state.policy)
    result = runner.run(policy.function, explain=job_id)
    if result.error is not None:
        raise PolicyFailed.of(result.error, f"in cycle {state.cycles + 1}, policy {policy}") from result.error
    # If it has diverged, its reasons would be for decisions that were never taken.
    reasons = result.reasons() if outcome(result.event) == outcome(recorded) else [_DIVERGED]
    placed, change = any(match.job == job_id for match in recorded.matches), source_change(state.policy, policy)
    return CycleAccount(state.cycles + 1, time, str(policy), placed, reasons, recorded.shadow, change)


def _explain_succession(
    runner: PolicyRunner, resolver: PolicyResolver, job_id: str, machine: str, fact: Fact
) -> CycleAccount:
    recorded = fact.event
    assert isinstance(recorded, SuccessorsChosen)
    state = runner.reader.catch_up(recorded.read)
    assert state.policy is not None, "the fold refuses successors that come before any policy"
    policy = resolver.policy_for(state.policy)
    lookahead, reasons = Lookahead(runner, policy.function, explain=job_id), [_DIVERGED]
    if lookahead.rerun(recorded) == recorded:
        there = [each for each in recorded.successions if each.machine == machine and job_id in each.jobs]
        after = tuple(job for each in there for job in each.after)
        which = f"job {after[0]}" if len(after) == 1 else f"one of jobs {listed(after)}"
        text = f"It was chosen ahead of time, to take over the claim on {machine} when {which} ended."
        reasons = [Reason("successor", text, after), *lookahead.reasons[machine]]
    change = source_change(state.policy, policy)
    return CycleAccount(state.cycles, seconds(fact.time_ms), str(policy), True, reasons, False, change)
