"""Replay one trace under each policy and what-if, and measure those runs beside the one that it records."""

from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING, NamedTuple, Unpack

from msgspec.structs import replace

from matchlog.errors import MatchlogError
from matchlog.replay.experiments.causes import likely_causes
from matchlog.replay.experiments.labels import Policies, labelled
from matchlog.replay.experiments.output_paths import OUTCOMES_CSV, REPORT, check_outputs, log_paths
from matchlog.replay.experiments.repeats import Experiment, Setup
from matchlog.replay.experiments.workers import Workers
from matchlog.replay.experiments.workload import TraceSource, Workload
from matchlog.replay.results.compare import compare
from matchlog.replay.results.csv import write_csv
from matchlog.replay.results.custom import MetricSources, load_metrics, name_metrics
from matchlog.replay.results.measure import Meter, parse_breakdowns
from matchlog.replay.results.metrics import BREAKDOWNS
from matchlog.replay.results.spill import Scratch
from matchlog.replay.results.tables import RECORDED, Comparison, TraceSummary
from matchlog.replay.simulator.conditions import SpeedSource, parse_conditions
from matchlog.replay.simulator.runner import Progress, Recording, require_machines, summarize
from matchlog.replay.traces import Trace
from matchlog.replay.traces.options import ReadArguments
from matchlog.runtime.loader.options import plain
from matchlog.runtime.loader.policy import NamedPolicy, PolicySource, load_policy
from matchlog.textfile import FilePath
from matchlog.units import Duration, parse_whole

if TYPE_CHECKING:
    from matchlog.replay.what_if.changes import KnobSource, WhatIf, WhatIfSource

MAX_REPEATS = 10_000
_WHAT_IF_REPEATS = 10


def replay(
    trace: TraceSource,
    *policies: Policies,
    machines: FilePath | Sequence[FilePath] | None = None,
    interval: Duration | None = None,
    startup: Duration | None = None,
    estimates: str = "declared",
    checkpoint: bool = False,
    restart_cost: Duration = 0,
    speed: SpeedSource | None = None,
    seed: int = 0,
    what_if: "WhatIfSource | None" = None,
    set: "KnobSource" = (),
    repeats: int | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    by: str | Sequence[str] = (),
    metrics: MetricSources = (),
    log: FilePath | None = None,
    csv: FilePath | None = None,
    report: FilePath | None = None,
    outcomes: bool = True,
    progress: Progress | None = None,
    **reading: Unpack[ReadArguments],
) -> Comparison:
    """Run a trace under each policy, through the actors and a log.

    The trace is a file, several that are merged, rows, a data frame or a `Workload`. A dict of policies labels them.
    `interval` is the least time between cycles and `startup` the time from a match to its start, as 60 or "1m".
    With no `interval`, every policy on an HTCondor trace meets the timing that `condor steer` would give it.
    `since` and `until` measure only the jobs submitted in that time, in the pool as it stood at `since`.
    `warm_up` leaves the jobs of that much time at the start out of the figures.
    `estimates` gives policies true run times: `filled` where a job declares none, and `exact` for every job.
    With `checkpoint` an evicted job keeps its work. `restart_cost` is added to each run after a job's first, and
    `speed(job, machines)` divides each run time.
    `what_if` is a TOML file of named changes, or the same as a dict, and `set` the knobs of one more. Each is run
    beside the baseline, `repeats` times: by default 10 with a what-if, else 1. `workers` and `scheduler` are `sweep`'s.
    `by` asks for the figures of each `user`, `group` or `size`. `metrics` adds the user's own figures to each row.
    `log` keeps the log, and never overwrites a file. With several policies, `run.db` becomes `run-easy.db` and so on.
    `outcomes` keeps each job's outcome in the result, for `to_frame` and for a notebook's charts.
    """
    what_ifs: Sequence[WhatIf] = ()
    if what_if is not None or set:
        from matchlog.replay.what_if.changes import read_what_ifs  # It loads ClassAds, which SWF never needs.

        what_ifs, policies = read_what_ifs(what_if, set, reading.get("timezone")), policies or ("htcondor",)
    if not policies:
        raise MatchlogError('name at least one policy to replay, as in --policy easy or replay(trace, "easy")')
    conditions = parse_conditions(seed, interval, startup, estimates, checkpoint, restart_cost, speed)
    repeats = _repeats(repeats, _WHAT_IF_REPEATS if what_ifs else 1)
    processes, breakdowns, custom = Workers(workers, scheduler), parse_breakdowns(by), load_metrics(metrics)
    plan = _plan(policies, what_ifs)
    named = [each.policy for each in plan]
    logs = log_paths(log, named, [each.what_if for each in plan], [each.label for each in plan])
    if report is not None:
        from matchlog.replay.report import write_report  # A missing extra shows now, and not after the run.
    workload = Workload(trace, machines=machines, **reading)
    policy_files = [each.policy.name.rpartition(":")[0] or None for each in plan]
    check_outputs([(csv, OUTCOMES_CSV), (report, REPORT)], [*workload.files, *policy_files, *logs])
    # A what-if's finding names the users who gain and lose.
    measured = list(BREAKDOWNS if report else dict.fromkeys([*breakdowns, *["user"] * bool(what_ifs)]))
    with closing(Scratch()) as scratch:
        baseline = workload.trace
        require_machines(baseline, workload.origin)
        traces = {None: baseline} | {each.name: _changed(baseline, each) for each in what_ifs}
        setups = [Setup(name, label, traces[name], policy, source) for name, label, policy, source in plan]
        keeps = outcomes or csv is not None or report is not None
        recording = Recording(Meter(scratch, measured, custom, keeps))
        meters = [Meter(scratch, measured, custom, keeps) for _ in setups]
        experiment = Experiment(setups, conditions, repeats, measured, name_metrics(metrics), custom)
        runs = experiment.run(recording, meters, logs, processes, progress)
        kept = [(run.what_if, run.label, meter.outcomes) for run, meter in zip(runs, meters, strict=True)]
        if recorded := recording.measured(baseline.timeline):
            kept.insert(0, (None, RECORDED, recording.meter.outcomes))
        summaries = {name: summarize(each, named, conditions, recording.unestimated) for name, each in traces.items()}
        comparison = compare(_with_notes(summaries), recorded, runs, is_circular=baseline.has_inferred_machines)
        comparison = _explained(comparison, baseline, what_ifs)
        jobs, timelines = [each for _, _, each in kept], [traces[name].timeline for name, _, _ in kept]
        if csv is not None:
            write_csv(csv, kept)
        if report is not None:
            write_report(report, workload.name, comparison, jobs, timelines)
        comparison = comparison.only_by(breakdowns)
        if outcomes:
            for (_, schedule), each, timeline in zip(comparison.schedules(), jobs, timelines, strict=True):
                schedule.keep(each, timeline)
    return comparison


class _Planned(NamedTuple):
    what_if: str | None
    label: str
    policy: NamedPolicy
    source: PolicySource


def _plan(policies: Sequence[Policies], what_ifs: Sequence["WhatIf"]) -> list[_Planned]:
    """The what-if and the policy of each run. A what-if that names no policy is run under each of the baseline's."""

    def load(given: Sequence[Policies]) -> list[_Planned]:
        return [_Planned(None, label, load_policy(source), source) for label, source in labelled(given)]

    baseline = load(policies)
    return baseline + [
        each._replace(what_if=what_if.name)
        for what_if in what_ifs
        for each in (load([what_if.policy]) if what_if.policy else baseline)
    ]


def _changed(trace: Trace, what_if: "WhatIf") -> Trace:
    from matchlog.replay.what_if.apply import changed

    return changed(trace, what_if)


def _with_notes(summaries: dict[str | None, TraceSummary]) -> TraceSummary:
    """The baseline's summary, with whatever else a what-if has to assume."""
    baseline = summaries[None]
    notes = [
        f"In {name}: {note}"
        for name, summary in summaries.items()
        for note in summary.assumptions
        if note not in baseline.assumptions
    ]
    return replace(baseline, assumptions=[*baseline.assumptions, *notes])


def _explained(comparison: Comparison, baseline: Trace, what_ifs: Sequence["WhatIf"]) -> Comparison:
    """With the likely causes of the baseline's error, and what each what-if changes."""
    if (accuracy := comparison.accuracy) and accuracy.trust != "good":
        accuracy = replace(accuracy, causes=list(likely_causes(baseline, comparison)))
    return replace(comparison, accuracy=accuracy, what_ifs={what_if.name: str(what_if) for what_if in what_ifs})


def _repeats(given: int | None, default: int) -> int:
    if (repeats := default if given is None else parse_whole("--repeats", plain(given), 1)) > MAX_REPEATS:
        raise MatchlogError(f"--repeats is {repeats:,}, and the limit is {MAX_REPEATS:,}")
    return repeats
