"""How often a forecast's range holds the true start, and how far off its median is.

    python benchmarks/forecast_accuracy.py ../shared/data [--moments 50] [--draws 39] [PART_OF_A_NAME ...]

- An archive trace is replayed into a log, and forecast `--at` evenly spaced times at which some job waits. The true
  start is the one in that log. So the scheduler is known exactly, and only run times and arrivals are not.
- One is also written into a log as it was recorded, and forecast under `easy`. The true start is the real machine's,
  whose scheduler `easy` only resembles.
- `recorded-pool` is forecast from the dumps that were taken in its middle. The true start is real HTCondor's.
- Three runs of `what-if` are forecast at some of their status dumps, with a queue that is rebuilt from the history. The
  true start is real HTCondor's.

The rival guess is that a job waits as long as its owner's last 10 did on average, or starts now if it has already.
"""

import argparse
import gzip
import math
import tempfile
import time
from itertools import islice
from pathlib import Path
from statistics import fmean, median
from typing import NamedTuple

from matchlog.classad import read_ads
from matchlog.classad.values import literal
from matchlog.events.ads.hidden import is_hidden
from matchlog.events.logs import SqliteLog
from matchlog.events.model import Share
from matchlog.events.types import JobExited, JobObserved
from matchlog.replay import forecast, replay
from matchlog.replay.simulator.log_writer import SimulatedLogWriter
from matchlog.replay.traces import read_trace
from matchlog.replay.traces.machines.series import split_dumps

#: A policy of None stands for the machine's real scheduler.
ARCHIVES = [
    ("KTH-SP2-1996-2.1-cln", "easy"),
    ("CTC-SP2-1996-3.1-cln", "easy"),
    ("SDSC-BLUE-2000-4.2-cln", "easy"),
    ("KTH-SP2-1996-2.1-cln", None),
]
#: The lines of each archive trace that are used. The first fifth of them are only a past to draw on.
FIRST, LAST = 18_000, 24_000
RUNS = ["base-2", "no-surplus-1", "quotas-3"]
RECENT = 10


class Start(NamedTuple):
    owner: str
    submitted: float
    started: float


class Score(NamedTuple):
    is_early: bool
    is_late: bool
    error: float
    rival_error: float


def scores(result, starts):
    """A score for each job that the forecast and `starts` both have. A median past the horizon counts as at it."""
    past = sorted((start for start in starts.values() if start.started <= result.now), key=lambda start: start.started)
    for job in result.jobs:
        if job.obstacle != "held" and (true := starts.get(job.job)) and true.started >= result.now:
            recent = [start for start in past if start.owner == true.owner][-RECENT:] or past[-RECENT:]
            rival = max(result.now, true.submitted + fmean([each.started - each.submitted for each in recent] or [0]))
            low, high = (math.inf if time is None else time for time in (job.start_p10, job.start_p90))
            middle = result.horizon if job.start_p50 is None else job.start_p50
            # The true starts are in whole seconds, rounded down.
            is_early = true.started + 1 <= low
            yield Score(is_early, true.started > high, abs(middle - true.started), abs(rival - true.started))


def of_archive(path, policy, moments, draws, folder):
    """With no policy, the log has the starts that the trace records, and the forecast uses `easy` in its stead."""
    trace, log = folder / "trace.swf", folder / "log.db"
    with gzip.open(path, "rt", errors="replace") as lines:
        head = list(islice(lines, LAST))
    trace.write_text("".join([*(line for line in head if line.startswith(";")), *head[FIRST:]]))
    replay(trace, policy, log=log) if policy else write_as_recorded(trace, log)
    starts = starts_in(jobs_of([log]), 0)
    submits = sorted(start.submitted for start in starts.values())
    hours = range(int(submits[len(submits) // 5]), int(submits[-len(submits) // 20]), 3600)
    busy = [at for at in hours if any(start.submitted <= at < start.started for start in starts.values())]
    for number in range(moments):
        at = busy[(2 * number + 1) * len(busy) // (2 * moments)]
        yield list(scores(forecast(log, at=at, policy=policy or "easy", draws=draws), starts))


def write_as_recorded(path, log_path):
    with read_trace(path) as trace, SqliteLog.create(log_path) as log:
        (machine,) = trace.machines
        timed = [(0, machine)]
        for job in trace:
            for run in job.recorded_runs():
                started = JobObserved(job.request.id, (Share(machine.name, job.request.cpus),))
                ended = JobExited(job.request.id, 1, machine.name)
                timed += (job.submit_ms, job.request), (run.start_ms, started), (run.end_ms, ended)
        writer = SimulatedLogWriter(log)
        for time_ms, event in sorted(timed, key=lambda pair: pair[0]):
            writer.append(event, time_ms)
        writer.flush()


def of_recorded_pool(folder):
    result = forecast(
        machines=folder / "status-mid.long.gz", jobs=folder / "queue-mid.long.gz", history=folder / "history.gz",
        config=folder / "condor_config", userprio=folder / "userprio-mid.long",
    )  # fmt: skip
    yield list(scores(result, starts_in(jobs_of([folder / "history.gz", folder / "EventLog.gz"]), result.now)))


def of_rebuilt_queues(runs, draws, folder):
    for run in runs:
        histories = sorted(run.glob("history-*"))
        jobs = jobs_of([*histories, *sorted(run.glob("events-*"))])
        ads = {ad["GlobalJobId"].rpartition("#")[0]: ad for path in histories for ad in read_ads(path)}
        dumps = list(split_dumps((ad["Name"], ad) for ad in read_ads(run / "status-series.long.gz")))
        for slots in dumps[len(dumps) // 4 : len(dumps) * 3 // 4 : 4]:
            now = max(ad["LastHeardFrom"] for ad in slots.values())
            write_ads(folder / "status", (ad.texts for ad in slots.values()))
            write_ads(folder / "queue", filter(None, (as_queued(ads[job.request.id], job, now) for job in jobs)))
            result = forecast(
                machines=folder / "status", jobs=folder / "queue", history=histories, config=run / "condor_config",
                at=now, draws=draws,
            )  # fmt: skip
            yield list(scores(result, starts_in(jobs, now)))


def as_queued(ad, job, now):
    """A history's ad as the queue had it then, or None if it was not there. No hold is rebuilt."""
    if not int(ad["GlobalJobId"].rpartition("#")[2]) <= now < job.end_ms / 1000:
        return None
    texts = {name: text for name, text in ad.texts.items() if not is_hidden(name)} | {"jobstatus": "1"}
    for run in job.recorded_runs():
        if run.start_ms <= 1000 * now < run.end_ms:
            host = literal(run.machine)
            texts |= {"jobstatus": "2", "jobcurrentstartdate": str(run.start_ms // 1000), "remotehost": host}
    return texts


def write_ads(path, ads):
    path.write_text("".join("".join(f"{name} = {text}\n" for name, text in ad.items()) + "\n" for ad in ads))


def jobs_of(files):
    with read_trace(files) as trace:
        return list(trace)


def starts_in(jobs, now):
    """By id, each job's next start from `now` on, or else its first."""
    starts = {}
    for job in jobs:
        if times := [run.start_ms / 1000 for run in job.recorded_runs()]:
            started = next((time for time in times if time >= now), times[0])
            starts[job.request.id] = Start(job.request.owner, job.submit_ms / 1000, started)
    return starts


def report(name, moments):
    began, moments = time.process_time(), list(moments)
    each = [score for moment in moments for score in moment]
    early, late = fmean(score.is_early for score in each), fmean(score.is_late for score in each)
    cells = [name, len(moments), f"{len(each):,}", f"**{1 - early - late:.0%}**", f"{early:.0%}", f"{late:.0%}"]
    for average in (fmean, median):
        own, rival = average(score.error for score in each), average(score.rival_error for score in each)
        cells.append(f"{own:,.0f} against {rival:,.0f}")
    print("|", " | ".join(map(str, cells)), f"| {time.process_time() - began:.0f} |", flush=True)


def in_scratch(function, *arguments):
    with tempfile.TemporaryDirectory() as folder:
        yield from function(*arguments, Path(folder))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=[""])
    parser.add_argument("--moments", type=int, default=50, help="Of each archive trace.")
    parser.add_argument("--draws", type=int, default=39, help="But recorded-pool gets the default number.")
    args = parser.parse_args()
    cases = {
        f"{name.rsplit('-', 3)[0]}, {policy or 'as recorded'}": in_scratch(
            of_archive, args.data / "public" / "swf" / f"{name}.swf.gz", policy, args.moments, args.draws
        )
        for name, policy in ARCHIVES
    }
    cases["`recorded-pool`"] = of_recorded_pool(args.data / "recorded-pool")
    runs = [args.data / "what-if" / run for run in RUNS]
    cases["`what-if`"] = in_scratch(of_rebuilt_queues, runs, args.draws)
    print("| Pool | Moments | Jobs | In range | Earlier | Later | Mean error (s) | Median error (s) | CPU (s) |")
    print("|---|--:|--:|--:|--:|--:|--:|--:|--:|")
    for name, moments in cases.items():
        if any(part in name for part in args.parts):
            report(name, moments)


if __name__ == "__main__":
    main()
