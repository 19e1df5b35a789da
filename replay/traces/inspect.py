"""Summarises how a file was read, for `matchlog inspect`."""

from collections import Counter
from contextlib import ExitStack
from os.path import isdir
from pathlib import Path
from typing import Any

from matchlog.classad import read_submit
from matchlog.classad.adfiles import read_userprio, stream_ads
from matchlog.events.ads.convert import requests_from_ads
from matchlog.events.batch import FORMAT_VERSION
from matchlog.events.fold import facts
from matchlog.events.logs import open_log
from matchlog.events.types import PolicyChosen, tag_of
from matchlog.replay.traces import ReadOptions, read_trace_or_empty
from matchlog.replay.traces.assembly.folder import with_folders_opened
from matchlog.replay.traces.assembly.pipes import rereadable
from matchlog.replay.traces.assembly.settings import PoolConfig
from matchlog.replay.traces.formats import recognition
from matchlog.replay.traces.machines.files import MachineFile, without_backfill
from matchlog.replay.traces.options import FormatSource, as_paths
from matchlog.runtime.loader.policy import spelled
from matchlog.textfile import FilePath
from matchlog.words import listed, seconds

Summary = dict[str, Any]

_JOB_STATUSES = dict(enumerate(("idle", "running", "removed", "completed", "held", "transferring", "suspended"), 1))


def inspect(
    path: FilePath,
    *,
    machines: FilePath | None = None,
    columns: str | None = None,
    timezone: str | None = None,
    date_format: str | None = None,
    format: FormatSource | None = None,
    separator: str | None = None,
) -> Summary:
    """The file's `format`, how many `records` it has, and whatever else that format has to tell.

    The options are those of a replay, and apply to a trace.
    """
    options = ReadOptions(
        machines=machines, columns=columns, timezone=timezone, date_format=date_format, format=format,
        separator=separator,
    )  # fmt: skip
    if isdir(path):  # noqa: PTH112 (Path fails on a long name)
        return _of_folder(path, options)
    with ExitStack() as stack:
        path = rereadable(path, stack)
        found = recognition.recognise(path, options)
        if found.name == recognition.OWN_LOG:
            return _of_log(path)
        if found.pool is not None:
            summary = _of_pool(found.pool())
        elif found.jobs is not None:
            summary = _of_trace(path, options) | (_of_queue(path) if found.name == recognition.QUEUE else {})
        else:
            summary = _WITHOUT_TIMES[found.name](path)
        return {"format": found.name} | summary


def _of_folder(path: FilePath, options: ReadOptions) -> Summary:
    jobs, found, _ = with_folders_opened([path], options)
    used = {"trace": jobs, "machines": found.machines, "config": found.config, "userprio": found.userprio}
    files = {use: listed([Path(each).name for each in as_paths(paths)]) for use, paths in used.items() if paths}
    return {"format": "folder", "files": files} | _of_trace(path, options)


def _of_trace(path: FilePath, options: ReadOptions) -> Summary:
    with read_trace_or_empty([path], options) as trace:
        owners, widest, submits_ms = set(trace.dropped_owners), 0, list[int]()
        for job in trace:
            owners.add(job.request.owner)
            widest = max(widest, job.request.cpus)
            submits_ms[1:] = [job.submit_ms]
        missing = [f"To replay it, give a size, {trace.machines_hint}."] if len(trace) and not trace.machines else []
        return {
            "records": trace.records,
            "jobs": len(trace),
            "dropped": dict(trace.dropped),
            "users": len(owners - {""}) or None,
            "max_cpus": widest or None,
            "submit_span": seconds(submits_ms[-1] - submits_ms[0]) if submits_ms else None,
            "machines": len(trace.machines) or None,
            "cpus": sum(machine.cpus for machine in trace.machines) or None,
            "assumptions": trace.assumptions + missing,
        }


def _of_queue(path: FilePath) -> Summary:
    codes = (placed.ad.get("jobstatus") for placed in stream_ads(path))
    statuses = Counter(_JOB_STATUSES.get(code, "unknown") if isinstance(code, int) else "unknown" for code in codes)
    return {"statuses": dict(statuses.most_common())}


def _of_pool(pool: MachineFile) -> Summary:
    pool.machines = without_backfill(pool.machines, pool.assumptions)
    resources = Counter[str]()
    for machine in pool.machines:
        resources.update(machine.resources)
    return {
        "records": pool.records,
        "slots": pool.slots,
        "cpus": pool.advertised_cpus,
        "in_replay": {
            "machines": len(pool.machines),
            "cpus": sum(machine.cpus for machine in pool.machines),
            **dict(sorted((+resources).items())),
        },
        "assumptions": pool.assumptions,
    }


def _of_config(path: FilePath) -> Summary:
    config = PoolConfig(path)
    return {
        "records": len(config.negotiator.origins()),
        "scheduling_knobs": config.event.knobs,
        "assumptions": list(config.warnings),
    }


def _of_submit_file(path: FilePath) -> Summary:
    warnings: list[str] = []
    ads = read_submit(path, warn=warnings.append)
    requested = Counter[str]()
    for request in requests_from_ads(ads):
        requested.update({"cpus": request.cpus, **request.resources})
    return {"records": len(ads), "requested": dict(requested), "assumptions": warnings}


def _of_userprio(path: FilePath) -> Summary:
    ads = read_userprio(path)
    groups = sum(ad.get("IsAccountingGroup") is True for ad in ads)
    return {"records": len(ads), "users": len(ads) - groups, "groups": groups}


_WITHOUT_TIMES = {
    recognition.CONFIG: _of_config,
    recognition.SUBMIT: _of_submit_file,
    recognition.USERPRIO: _of_userprio,
}


def _of_log(path: FilePath) -> Summary:
    with open_log(path) as log:
        head, kinds, policies, refused = log.head(), Counter[str](), dict[str, None](), 0
        for fact in facts(log.entries()):
            kinds[tag_of(type(fact.event))] += 1
            refused += bool(fact.refusal)
            if type(fact.event) is PolicyChosen:
                policies[spelled(fact.event.name, fact.event.options)] = None
    return {
        "format": recognition.OWN_LOG,
        "format_version": FORMAT_VERSION,
        "records": kinds["job.submitted"],
        "events": dict(kinds),
        "refused": refused,
        "policies": list(policies),
        "digest": head.digest,
    }
