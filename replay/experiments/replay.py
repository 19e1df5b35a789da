"""Replay one trace under each policy and what-if, and measure those runs beside the one that it records."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

from msgspec.structs import replace

from matchlog.errors import MatchlogError
from matchlog.replay.experiments.causes import likely_causes
from matchlog.replay.experiments.output_paths import OUTCOMES_CSV, REPORT, check_outputs, log_paths
from matchlog.replay.experiments.repeats import Experiment, Setup
from matchlog.replay.experiments.workers import Workers
from matchlog.replay.results.compare import compare
from matchlog.replay.results.csv import write_csv
from matchlog.replay.results.custom import MetricSources, load_metrics, name_metrics
from matchlog.replay.results.measure import measure, parse_breakdowns
from matchlog.replay.results.metrics import BREAKDOWNS
from matchlog.replay.results.spill import Scratch
from matchlog.replay.results.tables import RECORDED, Comparison, TraceSummary
from matchlog.replay.simulator.conditions import SpeedSource, parse_conditions
from matchlog.replay.simulator.runner import Progress, Recording, require_machines, summarize
from matchlog.replay.traces import ReadOptions, Trace, read_trace
from matchlog.replay.traces.options import FormatSource, as_paths
from matchlog.runtime.loader.options import plain
from matchlog.runtime.loader.policy import NamedPolicy, PolicySource, load_policy
from matchlog.textfile import FilePath
from matchlog.units import Duration, Time, parse_whole

if TYPE_CHECKING:
    from matchlog.replay.what_if.changes import KnobSource, WhatIf, WhatIfSource

MAX_REPEATS = 10_000
_WHAT_IF_REPEATS = 10


def replay(
    trace: FilePath | Sequence[FilePath],
    *policies: PolicySource,
    machines: FilePath | Sequence[FilePath] | None = None,
    config: FilePath | None = None,
    userprio: FilePath | None = None,
    condor_version: str | None = None,
    since: Time | None = None,
    until: Time | None = None,
    columns: str | None = None,
    timezone: str | None = None,
    date_format: str | None = None,
    format: FormatSource | None = None,
    separator: str | None = None,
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
    progress: Progress | None = None,
) -> Comparison:
    """Run a trace, or several files merged into one, under each policy, through the actors and a log.

    `interval` is the least time between cycles and `startup` the time from a match to its start, as 60 or "1m".
    With no `interval`, every policy on an HTCondor trace meets the timing that `condor steer` would give it.
    `since` and `until` measure only the jobs submitted in that time, in the pool as it stood at `since`.
    `estimates` gives policies true run times: `filled` where a job declares none, and `exact` for every job.
    With `checkpoint` an evicted job keeps its work. `restart_cost` is added to each run after a job's first, and
    `speed(job, machines)` divides each run time.
    `what_if` is a TOML file of named changes, or the same as a dict, and `set` the knobs of one more. Each is run
    beside the baseline, `repeats` times: by default 10 with a what-if, else 1. `workers` and `scheduler` are `sweep`'s.
    `by` asks for the figures of each `user`, `group` or `size`. `metrics` adds the user's own figures to each row.
    `log` keeps the log, and never overwrites a file. With several policies, `run.db` becomes `run-easy.db` and so on.
    """
    what_ifs: Sequence[WhatIf] = ()
    if what_if is not None or set:
        from matchlog.replay.what_if.changes import read_what_ifs  # It loads ClassAds, which SWF never needs.

        what_ifs, policies = read_what_ifs(what_if, set, timezone), policies or ("htcondor",)
    if not policies:
        raise MatchlogError("name at least one policy to replay, such as --policy easy")
    conditions = parse_conditions(seed, interval, startup, estimates, checkpoint, restart_cost, speed)
    repeats = _repeats(repeats, _WHAT_IF_REPEATS if what_ifs else 1)
    processes, breakdowns, custom = Workers(workers, scheduler), parse_breakdowns(by), load_metrics(metrics)
    plan = _plan(policies, what_ifs)
    named = [policy for _, policy, _ in plan]
    logs = log_paths(log, named, [name for name, _, _ in plan])
    files = as_paths(trace)
    policy_files = [policy.name.rpartition(":")[0] or None for policy in named]
    inputs = [*files, *as_paths(machines), config, userprio, *policy_files]
    check_outputs([(csv, OUTCOMES_CSV), (report, REPORT)], [*inputs, *logs])
    if report is not None:
        from matchlog.replay.report import write_report  # A missing extra shows now, and not after the run.
    options = ReadOptions(
        machines=machines, config=config, userprio=userprio, condor_version=condor_version, columns=columns,
        timezone=timezone, date_format=date_format, format=format, separator=separator, since=since, until=until,
    )  # fmt: skip
    # A what-if's finding names the users who gain and lose.
    measured = list(BREAKDOWNS if report else dict.fromkeys([*breakdowns, *["user"] * bool(what_ifs)]))
    with read_trace(files, options) as workload, closing(Scratch()) as scratch, ExitStack() as stack:
        require_machines(workload, files[0])
        traces = {None: workload} | {each.name: _changed(workload, each, stack) for each in what_ifs}
        setups = [Setup(name, traces[name], policy, source) for name, policy, source in plan]
        recording = Recording(scratch)
        experiment = Experiment(setups, conditions, repeats, measured, name_metrics(metrics))
        runs = experiment.run(recording, scratch, logs, processes, progress)
        recorded, kept = None, [(run.what_if, run.first.policy, run.first.outcomes) for run in runs]
        if recording.outcomes:
            recorded = measure(recording.outcomes, workload.timeline, range(len(workload)), measured, custom, scratch)
            kept.insert(0, (None, RECORDED, recording.outcomes))
        summaries = {name: summarize(each, named, conditions, recording.unestimated) for name, each in traces.items()}
        comparison = compare(_with_notes(summaries), recorded, runs, is_circular=workload.has_inferred_machines)
        comparison = _explained(comparison, workload, what_ifs)
        if csv is not None:
            write_csv(csv, kept)
        if report is not None:
            timelines = [traces[name].timeline for name, _, _ in kept]
            write_report(report, files, comparison, [outcomes for _, _, outcomes in kept], timelines)
    return comparison.only_by(breakdowns)


def _plan(
    policies: Sequence[PolicySource], what_ifs: Sequence["WhatIf"]
) -> list[tuple[str | None, NamedPolicy, PolicySource]]:
    """The what-if and the policy of each run. A what-if that names no policy is run under each of the baseline's."""
    baseline = [(load_policy(source), source) for source in policies]
    plan: list[tuple[str | None, NamedPolicy, PolicySource]] = [(None, *each) for each in baseline]
    for what_if in what_ifs:
        own = [(load_policy(what_if.policy), what_if.policy)] if what_if.policy else baseline
        plan += [(what_if.name, *each) for each in own]
    return plan


def _changed(trace: Trace, what_if: "WhatIf", stack: ExitStack) -> Trace:
    from matchlog.replay.what_if.apply import changed

    return changed(trace, what_if, stack)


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
