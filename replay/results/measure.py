"""Computes comparable figures from the outcomes of a trace's recording and of its runs."""

from collections.abc import Container, Mapping, Sequence

from msgspec.structs import asdict, replace

from matchlog.replay.results.custom import Metric
from matchlog.replay.results.metrics import MetricsCollector, with_starved_wait
from matchlog.replay.results.outcomes import Outcomes
from matchlog.replay.results.spill import Scratch
from matchlog.replay.results.tables import Comparison, ModelError, Run, SameJobs, Schedule, TraceSummary
from matchlog.replay.simulator.runner import Replayed
from matchlog.replay.traces.machines.timeline import MachineTimeline


def compare(
    trace: TraceSummary,
    recording: Outcomes,
    replays: Sequence[Replayed],
    by: Sequence[str],
    custom: Mapping[str, Metric],
    scratch: Scratch,
) -> Comparison:
    """The waits of every run cover the same jobs: all but those that no machine would take in any run."""

    def measure(outcomes: Outcomes, machines: MachineTimeline, exempt: Container[int]) -> Schedule:
        collector = MetricsCollector(scratch, by, exempt, custom)
        for block in outcomes.blocks():
            collector.extend(block)
        return Schedule(**asdict(collector.metrics(machines)), by=collector.breakdowns(machines))

    recorded = measure(recording, replays[0].machines, exempt=range(trace.jobs)) if len(recording) else None
    if recorded and (recorded.utilization or 0) > 1:
        trace, recorded = _without_utilization(trace, recorded)
    unmatchable = set.intersection(*(each.unmatchable for each in replays))
    schedules = [measure(each.outcomes, each.machines, unmatchable) for each in replays]
    longest = max(each.makespan for each in [*schedules, recorded] if each)
    models = [schedule for schedule, each in zip(schedules, replays, strict=True) if each.is_model]
    runs = []
    for schedule, each in zip(schedules, replays, strict=True):
        same = _same_jobs(schedule, each.outcomes, recorded, recording) if recorded else None
        error = ModelError.between(schedule, recorded, same) if recorded and same and schedule in models else None
        figures = asdict(schedule.mapped(lambda metrics: with_starved_wait(metrics, longest)))
        runs.append(
            Run(
                **figures, policy=each.policy, digest=each.digest, log=each.log, model_error=error,
                why_unstarted=each.why_unstarted, same_jobs=same,
            )
        )  # fmt: skip
    return Comparison(trace, recorded, runs)


def _without_utilization(trace: TraceSummary, recorded: Schedule) -> tuple[TraceSummary, Schedule]:
    used = (recorded.utilization or 0) * trace.cpus
    note = (
        f"The recording used {used:,.1f} cores on average and this pool has {trace.cpus:,}, "
        "so it ran on a larger pool, and its utilization is unknown."
    )
    return (
        replace(trace, assumptions=[*trace.assumptions, note]),
        recorded.mapped(lambda metrics: replace(metrics, utilization=None)),
    )


def _same_jobs(run: Schedule, outcomes: Outcomes, recorded: Schedule, recording: Outcomes) -> SameJobs:
    if run.started == recorded.started == run.jobs:
        return SameJobs(run.jobs, run.mean_wait, recorded.mean_wait)
    jobs = total_ms = recorded_ms = 0
    for ours, theirs in outcomes.paired_with(recording):
        if ours.wait_ms is not None and theirs.wait_ms is not None:
            jobs += 1
            total_ms += ours.wait_ms
            recorded_ms += theirs.wait_ms
    return SameJobs(jobs, total_ms / jobs / 1000, recorded_ms / jobs / 1000) if jobs else SameJobs(0, None, None)
