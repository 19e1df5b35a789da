"""The commands, their flags, and the keys of their JSON."""

import json
import re
import shutil
import tempfile
import typing
from collections import defaultdict
from collections.abc import Sequence
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import msgspec
from release.samples import FOLDER
from typer.main import get_command

from matchlog import replay, testing
from matchlog.cli.app import build
from matchlog.events import MemoryLog
from matchlog.events.logs.postgres import Grant
from matchlog.policies import BUILT_IN
from matchlog.runtime import condor
from support import ROOT
from support.commands import matchlog
from support.live import daemon

#: The keys of an object under these names come from the user's data.
DATA = re.compile(
    "attrs|by|dropped|env|events|jobs|(scheduling_)?knobs|limits|options|requested|resources|statuses|used"
)

#: In order, on a copy of the sample pool.
RUNS = [
    "replay traces/history.long -p fcfs --by user",
    "speculate --users 1 --results 1",
    "negotiate --machines dumps/status.long --jobs dumps/queue.long --config dumps/condor_config",
    "inspect traces/jobs.swf",
    "inspect dumps/status.long",
    "inspect dumps/queue.long",
    "inspect dumps/condor_config",
    "inspect userprio-end.long",
    "inspect job.sub",
    "inspect v1-live.db",
    "verify v1-live.db -p policy.py:in_order",
    "why 7.0 --log v1-live.db -p policy.py:in_order",
    *(
        f"{command} --log v1-live.db"
        for command in [
            "q --all",
            "status",
            "userprio",
            "submit job.sub",
            "hold 7.0",
            "release 7.0",
            "prio -p 1 7.0",
            "need 4.0",
            "rm 7.0",
            "wait 7.0",
            "drain node2",
            "log backup backup.db",
            "log repair mended.db",
            "log archive --before 2100-01-01",
        ]
    ),
]

#: These print a result whole. Its type also has the parts that only a failure fills in.
RESULTS = {
    "replay": replay.Comparison,
    "sweep": replay.Sweep,
    "verify": replay.Verification,
    "why": replay.Explanation,
    "forecast": replay.Forecast,
    "check": testing.Verdict,
    "check --against": testing.AgainstVerdict,
    "check --faults": testing.FaultVerdict,
    "condor record": condor.Summary,
    "condor shadow": condor.Summary,
    "condor steer": condor.Summary,
    "condor setup": condor.Readiness,
}


def commands(command=None, path=()):
    """Each command and group, under the words that name it."""
    command = command or get_command(build())
    yield path, command
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from commands(subcommand, (*path, name))


def items():
    for path, command in commands():
        yield "command", " ".join(["matchlog", *path]), _tail(_flags(command))
    yield "policy", "names", _tail(sorted(BUILT_IN))
    keys = [(command, key) for command, kind in RESULTS.items() for key in _declared_keys(kind)]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        keys += [(command, key) for command, printed in _outputs() for key in _keys(printed)]
    objects = defaultdict(set)
    for command, key in keys:
        parent, _, name = key.rpartition(".")
        objects[f"{command} {parent}".strip()].add(name)
    yield from (("json", subject, _tail(sorted(names))) for subject, names in objects.items())


def _tail(words):
    return f": {' '.join(words)}" if words else ""


def _flags(command):
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    words = [f"ARG{position}" if each.required else f"[ARG{position}]" for position, each in enumerate(arguments, 1)]
    flags = []
    for each in command.params:
        if each.envvar:
            flags.append(f"[${each.envvar}]")
        if each not in arguments:
            spellings = [flag + "=" * each.nargs * (not each.is_flag) for flag in each.opts]
            flags += [flag if each.required and flag == spellings[0] else f"[{flag}]" for flag in spellings]
    return words + sorted(flags, key=lambda flag: flag.lstrip("[-"))


def _outputs():
    shutil.copytree(FOLDER, ".", dirs_exist_ok=True)
    shutil.copy(ROOT / "examples/recorded-pool/userprio-end.long", ".")
    Path("traces").symlink_to(ROOT / "tests/data/traces")
    Path("dumps").symlink_to(ROOT / "examples/dumps")
    Path("job.sub").write_text("executable = /bin/true\nqueue\n")
    for line in matchlog("events", "--log", "v1-live.db", "--json").out.splitlines():
        event = json.loads(line)
        common = {key: event.pop(key) for key in ("position", "time", "type")}
        yield "events", common
        yield f"events {common['type']}", event
    for line in RUNS:
        command, printed = line.split()[0], _run(line)
        yield f"inspect {printed['format']}" if command == "inspect" else command, printed
    with daemon("schedd", "--log", "new.db", "--json") as process:  # The other daemons print the same line.
        yield "schedd", json.loads(process.first_line)
    yield "condor setup", _run("condor setup --print-config")
    with patch.object(condor, "undo", return_value=[condor.Release("head")]):
        yield "condor undo", _run("condor undo")
    with patch("matchlog.cli.postgres._open", return_value=_Granting()):
        for line in ("init", "grant ann user", "revoke ann", "grants"):
            yield f"postgres {line.split()[0]}", _run(f"postgres {line} --log unused")


class _Granting(MemoryLog):
    def check_upgraded(self):
        pass

    def grant(self, role, kind, name):
        return Grant(role, kind, "")

    def grants(self, role="ann"):
        return [self.grant(role, "user", None)]

    def revoke(self, role, group):
        return self.grants(role)


def _run(line):
    result = matchlog(*line.split(), "--json")
    assert result.status == 0, f"matchlog {line}: {result.err}"
    return result.json


def _keys(value, path=""):
    if isinstance(value, list):
        for item in value:
            yield from _keys(item, f"{path}[]")
    elif isinstance(value, dict):
        for key, item in value.items():
            yield f"{path}.{key}"
            if not (isinstance(item, dict) and DATA.fullmatch(key)):
                yield from _keys(item, f"{path}.{key}")


def _declared_keys(hint, path=""):
    origin, parts = typing.get_origin(hint), typing.get_args(hint)
    if origin is None and isinstance(hint, type) and issubclass(hint, msgspec.Struct):
        for field in msgspec.structs.fields(hint):
            yield f"{path}.{field.encode_name}"
            yield from _declared_keys(field.type, f"{path}.{field.encode_name}")
    step = ".*" if origin is dict else "[]" if isinstance(origin, type) and issubclass(origin, Sequence) else ""
    for part in parts:
        yield from _declared_keys(part, path + step)
