"""What is fuzzed. Each target takes any bytes, and may raise nothing but `MatchlogError`."""

import gzip
import json
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import msgspec
from fuzz.mutations import mutate_bytes, mutate_packed, mutate_text

from matchlog.classad import evaluate, parse_ad, read_ads, read_config, read_submit
from matchlog.classad.adfiles import read_userprio
from matchlog.classad.analysis import clauses, references, trace
from matchlog.classad.values import literal
from matchlog.errors import MatchlogError
from matchlog.events.ads.convert import adjustments, configured, requests_from_ads
from matchlog.events.batch import Draft
from matchlog.events.logs import MemoryLog, SqliteLog
from matchlog.events.permissions import REPLAY
from matchlog.events.reader import StateReader
from matchlog.events.snapshot import encode_snapshot, read_snapshots
from matchlog.policies.runner import PolicyRunner
from matchlog.replay import inspect, replay, verify
from matchlog.replay.traces.machines.sizes import describe_machines
from matchlog.version import __version__
from support import ROOT
from support.faults import simulate
from support.samples import CSV_COLUMNS, SAMPLES

DATA = ROOT / "tests/data"
#: Inputs that could name a file outside the target's own folder are not run.
_NAMES_A_FILE = re.compile(rb"include|local_config|from|matching", re.IGNORECASE)
_LEAVES_THE_FOLDER = re.compile(rb"/|\.\.|\$")
#: More jobs, machines, events or bytes to match are slow, and no more likely to show a fault.
_FEW = 120


class Target(NamedTuple):
    run: Callable[[bytes, Path], None]
    samples: Callable[[Path], Iterator[bytes]]
    #: The packages whose coverage guides the search.
    packages: tuple[str, ...]
    mutate: Callable = mutate_text


def _saved(data, folder):
    path = folder / "input"
    path.write_bytes(b"" if _NAMES_A_FILE.search(data) and _could_leave(data) else data)
    return path


def _could_leave(data):
    lines = data.replace(b"\\\n", b"").splitlines()
    return any(_NAMES_A_FILE.search(line) and _LEAVES_THE_FOLDER.search(line) for line in lines)


def _lines(data, number):
    """Several texts in one input, a line each. The last takes the rest."""
    return [*data.decode(errors="replace").split("\n", number - 1), *[""] * number][:number]


def _cases(kind):
    return [json.loads(line) for path in sorted(DATA.glob(f"{kind}/*.jsonl")) for line in path.read_text().splitlines()]


def _files(*patterns):
    return lambda _: (path.read_bytes() for pattern in patterns for path in sorted(DATA.glob(pattern)))


def expression(data, _):
    my, target, text = _lines(data, 3)
    ads = parse_ad(my), parse_ad(target)
    repr(evaluate(text, *ads))
    references(text), clauses(text), trace(text, *ads)


def _expressions(_):
    return ("\n".join((case["my"], case["target"], case["expr"])).encode() for case in _cases("classad")[::4])


def pattern(data, _):
    options, text, replacement, subject = map(literal, _lines(data[:_FEW], 4))
    evaluate(f"{{regexp({text}, {subject}, {options}), replaceAll({text}, {subject}, {replacement}, {options})}}")


def _patterns(_):
    calls = (re.match(r'\w+\("(.*?)", "(.*?)"', case["expr"]) for case in _cases("classad") if "reg" in case["expr"])
    yield from (f"i\n{call[1]}\n\\1\n{call[2]}".replace("\\\\", "\\").encode() for call in calls if call)
    yield b"mx\n(?<n>a|b){2,3}?(?=c)(?<!d)\\k<n>[[:alpha:]\\d-z]++\\Qa\\E(?>\\x41|\\b)(?i:$)\n\\0\nabcb"


def ads(data, folder):
    for ad in read_ads(_saved(data, folder)):
        parse_ad(str(ad))
        repr([ad[name] for name in ad])


def config(data, folder):
    knobs = read_config(_saved(data, folder), "NEGOTIATOR", environ={})
    for name in knobs.origins():
        with suppress(MatchlogError):
            knobs.expression(name)
    configured(knobs)


def submit(data, folder):
    with patch("matchlog.classad.submit.reader.MAX_JOBS", _FEW):
        list(requests_from_ads(read_submit(_saved(data, folder), "ann", environ={}, warn=len)))


def _texts(kind):
    return lambda _: (case["text"].encode() for case in _cases(kind))


def userprio(data, folder):
    adjustments(read_userprio(_saved(data, folder)))


def any_file(data, folder):
    path = _saved(data, folder)
    if inspect(path).get("jobs"):
        replay(path, "fcfs")


def _traces(folder):
    yield from _files("traces/*.*")(folder)
    yield gzip.compress((SAMPLES / "jobs.swf").read_bytes(), mtime=0)


def options(data, folder):
    machines, columns, timezone, date_format, table = (text or None for text in _lines(data, 5))
    with patch("matchlog.replay.traces.machines.sizes.MAX_MACHINES", _FEW):
        describe_machines(machines or "1")
    inspect(_saved((table or "").encode(), folder), columns=columns, timezone=timezone, date_format=date_format)


def _options(_):
    yield f"4x8,2x32:mem=1TB:gpus=4\n{CSV_COLUMNS}\nEurope/Berlin\n\n".encode() + (SAMPLES / "jobs.csv").read_bytes()
    yield b"8:disk=1G\nsubmit,,run=3:min,decimal=comma\n+02:00\n%d.%m.%Y %H:%M\n17.03.2026 09:00;a;1,5\n"
    yield b"\nsubmit=1,end=2,start=1,memory=3:KB\n\nspreadsheet\n46098.375,46098.5,2\n"
    yield b"\nrun=CommittedTime:ms\n\n\n" + (SAMPLES / "history.json").read_bytes()


def _log_of(body):
    """A log of one batch, whose hash is right whatever it holds."""
    log, count = MemoryLog(lambda: 0), 1
    with suppress(msgspec.DecodeError, RecursionError):
        count = len(msgspec.msgpack.decode(body, type=tuple[list[msgspec.Raw], msgspec.Raw])[0])
    log.commit(Draft("batch", REPLAY, count, body))
    return log


def batch(data, _):
    log = _log_of(data)
    reader = StateReader(log)
    reader.catch_up()
    reader.save_snapshot({})
    PolicyRunner(StateReader(log, next(read_snapshots(log))))
    verify(log)


def _batches(_):
    for seed in range(6):
        entries = list(simulate(seed, verify=False).log.entries())
        entries = [entry for entry in entries if not hasattr(entry.event, "lease_ms")][:_FEW]
        yield msgspec.msgpack.encode([[entry.event for entry in entries], [entry.time_ms for entry in entries]])


def snapshot(data, _):
    log = MemoryLog()
    log.save_snapshot(0, sha256(__version__.encode() + data).digest() + data)
    for found in read_snapshots(log):
        PolicyRunner(StateReader(log, found))


def _snapshots(folder):
    return (encode_snapshot(StateReader(_log_of(body)).catch_up(), {})[32:] for body in _batches(folder))


def sqlite(data, folder):
    for stale in folder.glob("log.db*"):
        stale.unlink()
    (folder / "log.db").write_bytes(data)
    verify(folder / "log.db", snapshots=True)
    inspect(folder / "log.db")


def _sqlite_files(folder):
    replay(SAMPLES / "history.raw", "easy", log=folder / "run.db")
    with SqliteLog.open(folder / "run.db") as log, SqliteLog.open(folder / "small-pages.db", create=True) as copy:
        for each in log.batches():
            copy.commit(Draft(each.id, each.writer, each.count, each.body, each.time_ms))
        reader = StateReader(copy)
        reader.catch_up()
        reader.save_snapshot({})
    yield (folder / "small-pages.db").read_bytes()


_READERS = ("matchlog.replay.traces", "matchlog.classad.adfiles")
TARGETS = {
    "expression": Target(expression, _expressions, ("matchlog.classad",)),
    "pattern": Target(pattern, _patterns, ("matchlog.classad.regex",)),
    "ads": Target(ads, _files("adfiles/queue.*", "traces/history.raw"), ("matchlog.classad.adfiles",)),
    "config": Target(config, _texts("config"), ("matchlog.classad.config",)),
    "submit": Target(submit, _texts("submit"), ("matchlog.classad.submit",)),
    "userprio": Target(userprio, _files("adfiles/userprio.*"), ("matchlog.classad.adfiles",)),
    "trace": Target(any_file, _traces, _READERS),
    "options": Target(options, _options, _READERS),
    "batch": Target(batch, _batches, ("matchlog.events",), mutate_packed),
    "snapshot": Target(snapshot, _snapshots, ("matchlog.events",), mutate_packed),
    "sqlite": Target(sqlite, _sqlite_files, ("matchlog.events.logs",), mutate_bytes),
}
