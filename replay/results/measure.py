"""Measures one schedule, recorded or replayed, from its outcomes."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import asdict

from matchlog.errors import MatchlogError
from matchlog.replay.results.custom import Metric
from matchlog.replay.results.metrics import BREAKDOWNS, MetricsCollector
from matchlog.replay.results.outcomes import Outcomes
from matchlog.replay.results.spill import Scratch
from matchlog.replay.results.tables import SameJobs, Schedule
from matchlog.replay.traces.machines.timeline import MachineTimeline
from matchlog.words import suggestion


class Measured(Struct, frozen=True):
    schedule: Schedule
    #: The mean wait of each user's started jobs, whatever the breakdowns.
    user_waits: dict[str, float]
    #: Only for a run of the unchanged pool that has a recording.
    same_jobs: SameJobs | None


def parse_breakdowns(by: str | Sequence[str]) -> list[str]:
    names = [name.strip().lower() for given in ([by] if isinstance(by, str) else by) for name in given.split(",")]
    for name in names:
        if name not in BREAKDOWNS:
            raise MatchlogError(f"--by takes user, group or size, not {name!r}{suggestion(name, BREAKDOWNS)}")
    return list(dict.fromkeys(names))


def measure(
    outcomes: Outcomes,
    machines: MachineTimeline,
    exempt: Container[int],
    by: Sequence[str],
    custom: Mapping[str, Metric],
    scratch: Scratch,
    recording: Outcomes | None = None,
) -> Measured:
    """A job whose number is `exempt` is never counted as starved."""
    collector = MetricsCollector(scratch, by, exempt, custom)
    waits_ms, started = defaultdict[str, int](int), defaultdict[str, int](int)
    for block in outcomes.blocks():
        collector.extend(block)
        for outcome in block:
            if outcome.start_ms is not None:
                waits_ms[outcome.owner] += outcome.start_ms - outcome.submit_ms
                started[outcome.owner] += 1
    collector.add_background(outcomes.background())
    schedule = Schedule(**asdict(collector.metrics(machines)), by=collector.breakdowns(machines))
    user_waits = {user: waits_ms[user] / started[user] / 1000 for user in sorted(started)}
    return Measured(schedule, user_waits, _same_jobs(schedule, outcomes, recording) if recording else None)


def _same_jobs(run: Schedule, outcomes: Outcomes, recording: Outcomes) -> SameJobs:
    if run.started == len(recording) == run.jobs:
        return SameJobs(run.jobs, run.mean_wait, recording.wait_ms / run.jobs / 1000)
    jobs = total_ms = recorded_ms = 0
    for ours, theirs in outcomes.paired_with(recording):
        if ours.wait_ms is not None and theirs.wait_ms is not None:
            jobs += 1
            total_ms += ours.wait_ms
            recorded_ms += theirs.wait_ms
    return SameJobs(jobs, total_ms / jobs / 1000, recorded_ms / jobs / 1000) if jobs else SameJobs(0, None, None)
