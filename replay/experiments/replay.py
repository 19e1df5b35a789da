"""Replay one trace under each of several policies, and measure them beside the run that it records."""

from collections.abc import Sequence
from contextlib import closing
from os import PathLike

from matchlog.errors import InputError, MatchlogError
from matchlog.replay.experiments.output_paths import OUTCOMES_CSV, REPORT, check_outputs, log_paths
from matchlog.replay.results.csv import write_csv
from matchlog.replay.results.custom import MetricSources, load_metrics
from matchlog.replay.results.measure import compare
from matchlog.replay.results.metrics import BREAKDOWNS
from matchlog.replay.results.spill import Scratch
from matchlog.replay.results.tables import Comparison
from matchlog.replay.simulator.conditions import Conditions
from matchlog.replay.simulator.estimates import parse_estimates
from matchlog.replay.simulator.runner import Progress, Recording, run_policy, summarize
from matchlog.replay.traces import ReadOptions, read_trace
from matchlog.replay.traces.options import FormatSource
from matchlog.runtime.loader.policy import PolicySource, load_policy
from matchlog.textfile import FilePath
from matchlog.units import Duration, parse_seconds
from matchlog.words import suggestion

MAX_DELAY_SECONDS = 10**9


def replay(
    trace: FilePath | Sequence[FilePath],
    *policies: PolicySource,
    machines: FilePath | None = None,
    config: FilePath | None = None,
    userprio: FilePath | None = None,
    condor_version: str | None = None,
    columns: str | None = None,
    timezone: str | None = None,
    date_format: str | None = None,
    format: FormatSource | None = None,
    separator: str | None = None,
    interval: Duration = 0,
    startup: Duration | None = None,
    estimates: str = "declared",
    seed: int = 0,
    by: str | Sequence[str] = (),
    metrics: MetricSources = (),
    log: FilePath | None = None,
    csv: FilePath | None = None,
    report: FilePath | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Run a trace, or several files merged into one, under each policy, through the actors and a log.

    `interval` is the least time between cycles and `startup` the time from a match to its start, as 60 or "1m".
    `estimates` gives policies true run times: `filled` where a job declares none, and `exact` for every job.
    `by` asks for the figures of each `user`, `group` or `size`. `metrics` adds the user's own figures to each row.
    `log` keeps the log, and never overwrites a file. With several policies, `run.db` becomes `run-easy.db` and so on.
    """
    if not policies:
        raise MatchlogError("name at least one policy to replay, such as --policy easy")
    conditions = Conditions(
        seed=seed,
        interval_ms=round(parse_delay("--interval", interval) * 1000),
        startup_ms=None if startup is None else round(parse_delay("--startup", startup) * 1000),
        estimates=parse_estimates(estimates),
    )
    breakdowns = _breakdowns(by)
    named = [load_policy(policy) for policy in policies]
    custom = load_metrics(metrics)
    logs = log_paths(log, named)
    files = [trace] if isinstance(trace, str | PathLike) else list(trace)
    policy_files = [policy.name.rpartition(":")[0] or None for policy in named]
    check_outputs([(csv, OUTCOMES_CSV), (report, REPORT)], [*files, machines, config, userprio, *policy_files, *logs])
    if report is not None:
        from matchlog.replay.report import write_report  # A missing extra shows now, and not after the run.
    options = ReadOptions(
        machines=machines, config=config, userprio=userprio, condor_version=condor_version, columns=columns,
        timezone=timezone, date_format=date_format, format=format, separator=separator,
    )  # fmt: skip
    with read_trace(files, options) as workload, closing(Scratch()) as scratch:
        if not workload.machines:
            cause = f"the trace does not say what it ran on: give a size, {workload.machines_hint}"
            raise InputError(cause, files[0])
        recording = Recording(scratch)
        replays = [
            run_policy(workload, policy, conditions, scratch, path, progress, None if index else recording)
            for index, (policy, path) in enumerate(zip(named, logs, strict=True))
        ]
        summary = summarize(workload, named, conditions, recording.unestimated)
        measured = breakdowns if report is None else list(BREAKDOWNS)
        comparison = compare(summary, recording.outcomes, replays, measured, custom, scratch)
        outcomes = [*([recording.outcomes] if comparison.recorded else []), *(each.outcomes for each in replays)]
        if csv is not None:
            write_csv(csv, zip([name for name, _ in comparison.schedules()], outcomes, strict=True))
        if report is not None:
            write_report(report, files, comparison, outcomes, workload.machines)
    return comparison.only_by(breakdowns)


def parse_delay(option: str, delay: Duration) -> float:
    return parse_seconds(option, delay, most=MAX_DELAY_SECONDS)


def _breakdowns(by: str | Sequence[str]) -> list[str]:
    names = [name.strip().lower() for given in ([by] if isinstance(by, str) else by) for name in given.split(",")]
    for name in names:
        if name not in BREAKDOWNS:
            raise MatchlogError(f"--by takes user, group or size, not {name!r}{suggestion(name, BREAKDOWNS)}")
    return list(dict.fromkeys(names))
