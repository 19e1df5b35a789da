"""Sets the runs of a replay beside each other and beside the recording."""

from collections.abc import Sequence
from functools import partial
from statistics import fmean

from msgspec import Struct
from msgspec.structs import asdict, replace

from matchlog.replay.results.findings import finding
from matchlog.replay.results.measure import Measured
from matchlog.replay.results.metrics import Metrics, is_utilization, with_starved_wait
from matchlog.replay.results.ranges import mean_of, summed_up
from matchlog.replay.results.tables import Comparison, ModelError, Run, SameJobs, Schedule, TraceSummary
from matchlog.replay.results.trust import Accuracy
from matchlog.replay.simulator.runner import Replayed


class Repeats(Struct, frozen=True):
    """One what-if, or the baseline, under one policy."""

    what_if: str | None
    first: Replayed
    #: In the order of their seeds.
    measured: list[Measured]
    given_label: str = ""

    @property
    def label(self) -> str:
        return self.given_label or self.first.policy

    @property
    def schedules(self) -> list[Schedule]:
        return [each.schedule for each in self.measured]


def compare(
    trace: TraceSummary, recording: Measured | None, runs: Sequence[Repeats], *, is_circular: bool
) -> Comparison:
    """The baseline's runs come first. `is_circular` is for a pool whose capacity was taken from the recording."""
    recorded = recording.schedule if recording else None
    if recorded:
        trace, recorded = _without_impossible_utilization(trace, recorded)
    longest = max(each.makespan for run in runs for each in (*run.schedules, recorded) if each)
    baselines = [run for run in runs if run.what_if is None]
    models = [run for run in baselines if run.first.is_model]
    accuracies = [
        replace(_accuracy(run, recording), is_circular=is_circular) for run in models or baselines if recording
    ]
    accuracy = min(accuracies, key=lambda each: each.closeness, default=None)
    trust = accuracy.trust if accuracy else None
    has_changes = len(runs) > len(baselines) or len(runs[0].measured) > 1

    def comparable(run: Repeats) -> list[Schedule]:
        return [each.mapped(partial(with_starved_wait, wait=longest)) for each in run.schedules]

    def summed(run: Repeats) -> Run:
        against = _against(run, baselines, (models or baselines)[0]) if has_changes else None
        schedule = _summed(comparable(run), comparable(against) if against else [], accuracy)
        same = _same_jobs(run) if recording and run.what_if is None else None
        is_like_model = any(run.schedules == model.schedules for model in models)
        return Run(
            **asdict(schedule),
            policy=run.first.policy,
            label=run.label,
            digest=run.first.digest,
            log=run.first.log,
            model_error=ModelError.between(schedule, recorded, same) if recorded and same and is_like_model else None,
            why_unstarted=run.first.why_unstarted,
            same_jobs=same,
            what_if=run.what_if,
            against=against.label if against else None,
            finding=finding(schedule) if against and trust != "poor" else None,
        )

    return Comparison(trace, recorded, list(map(summed, runs)), len(runs[0].measured), trust, accuracy)


def _against(run: Repeats, baselines: Sequence[Repeats], reference: Repeats) -> Repeats | None:
    """A what-if is judged against the baseline of its policy. Another policy is judged against the reference."""
    if run is reference:
        return None
    same_policy = (each for each in baselines if run.what_if is not None and each.label == run.label)
    return next(same_policy, reference)


def _summed(repeats: Sequence[Schedule], baseline: Sequence[Schedule], accuracy: Accuracy | None) -> Schedule:
    if len(repeats) == 1 and not baseline:
        return repeats[0]
    is_trusted = accuracy is None or accuracy.trust != "poor"
    # Under poor trust the figures describe only the model, so its error is no part of their ranges.
    error, distance = (accuracy.error or 0, accuracy.distance or 0) if accuracy and is_trusted else (0, 0)

    def of_part(key: str, part: str) -> Metrics:
        ours, theirs = ([each.by[key][part] for each in run if part in each.by[key]] for run in (repeats, baseline))
        return summed_up(ours, theirs if len(theirs) == len(ours) else (), distance, is_trusted=is_trusted)

    by = {key: {part: of_part(key, part) for part in parts} for key, parts in repeats[0].by.items()}
    return replace(summed_up(repeats, baseline, error, is_trusted=is_trusted), by=by)


def _same_jobs(run: Repeats) -> SameJobs:
    if not (started := [each.same_jobs for each in run.measured if each.same_jobs.jobs]):
        return run.measured[0].same_jobs
    ours, theirs = [each.mean_wait or 0 for each in started], [each.recorded_mean_wait or 0 for each in started]
    return SameJobs(min(each.jobs for each in started), mean_of(ours), mean_of(theirs))


def _accuracy(run: Repeats, recording: Measured) -> Accuracy:
    """The jobs that start in both can hide those that starve, and all jobs can hide a gap in the recording."""
    waits = [(fmean(each.mean_wait or 0 for each in run.schedules), recording.schedule.mean_wait or 0)]
    same = _same_jobs(run)
    waits.append((same.mean_wait or 0, same.recorded_mean_wait or 0))
    users = {user: fmean(each.user_waits.get(user, 0) for each in run.measured) for user in recording.user_waits}
    return Accuracy.of(run.label, waits, users, recording.user_waits)


def _without_impossible_utilization(trace: TraceSummary, recorded: Schedule) -> tuple[TraceSummary, Schedule]:
    """A recording that used more of a resource than this pool has ran on another pool."""
    unknown = [name for name, value in recorded.figures().items() if is_utilization(name) and (value or 0) > 1]
    if "utilization" in unknown:
        note = (
            f"The recording used {(recorded.utilization or 0) * trace.cpus:,.1f} cores on average and this pool has "
            f"{trace.cpus:,}, so it ran on a larger pool, and its utilization is unknown."
        )
        trace = replace(trace, assumptions=[*trace.assumptions, note])
        unknown = list(filter(is_utilization, recorded.figures()))
    return trace, recorded.mapped(lambda part: part.with_figures(part.figures() | dict.fromkeys(unknown)))
