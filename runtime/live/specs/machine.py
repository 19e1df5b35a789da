"""Builds the slots that a startd offers, from the caller's options, else a configuration, else what the host has.

A machine is one partitionable slot, unless it is divided as by HTCondor's `NUM_SLOTS` and `SLOT_TYPE_<N>`.
"""

import os
import platform
import re
import shutil
import socket
from collections.abc import Mapping, Sequence
from fractions import Fraction
from itertools import islice
from typing import TYPE_CHECKING, TypedDict, Unpack

from msgspec import Struct

from matchlog.diagnostics import logger
from matchlog.errors import InputError, MatchlogError
from matchlog.events.types import MachineAdvertised
from matchlog.expression import Expression
from matchlog.runtime.live.specs.attributes import amounts, attributes, expressions
from matchlog.runtime.live.specs.gpus import all_gpus
from matchlog.runtime.live.specs.host_resources import installed_gpus, own_cpus, own_memory, visible_gpus
from matchlog.runtime.public_attributes import check_reads_public
from matchlog.textfile import FilePath
from matchlog.units import KIB, MAX_AMOUNT, MIB, Size, parse_whole
from matchlog.words import count, listed, suggestion

if TYPE_CHECKING:
    from matchlog.classad.config import Config


#: Each slot has a lease of its own, and from its first job a watchdog.
MAX_SLOTS = 1024
_ANY = ""
_SPELLINGS = {"c": "cpus", "cpu": "cpus", "r": "memory", "ram": "memory", "m": "memory", "mem": "memory", "d": "disk"}
_IGNORED = ("swap", "s", "virtualmemory", "v")
_PORTION = re.compile(r"(\d{1,15})|(\d{1,3}(?:\.\d{1,9})?)%|(\d{1,9}/[1-9]\d{0,8})|auto")


class Slot(Struct, frozen=True):
    #: By resource: an amount, a fraction of the machine's, or None for an even part of what the rest leave.
    portions: dict[str, int | Fraction | None] = {}
    static: bool = True

    def stated(self, resource: str, total: int) -> int | None:
        portion = self.portions.get(resource, self.portions.get(_ANY))
        return int(portion * total) if isinstance(portion, Fraction) else portion


def equal_slots(count: int) -> list[Slot]:
    if count > MAX_SLOTS:
        raise MatchlogError(f"a machine has at most {MAX_SLOTS:,} slots, not {count:,}")
    return [Slot()] * count


def divide(resource: str, total: int, slots: Sequence[Slot]) -> list[int]:
    stated = [slot.stated(resource, total) for slot in slots]
    left, takers = total - sum(filter(None, stated)), stated.count(None)
    parts = iter([left // takers + (number < left % takers) for number in range(takers)])
    amounts = [next(parts) if amount is None else amount for amount in stated]
    if left < 0 or (resource == "cpus" and not all(amounts)):
        raise MatchlogError(f"the machine has {total:,} of {resource}, which is too little for its slots")
    return amounts


def configured_slots(config: "Config") -> list[Slot]:
    origins = config.origins()
    numbers = sorted(int(found[1]) for knob in origins if (found := re.fullmatch(r"NUM_SLOTS_TYPE_(\d{1,6})", knob)))
    slots: list[Slot] = []
    for number in numbers:
        knob = f"SLOT_TYPE_{number}"
        is_static = config.get(f"{knob}_PARTITIONABLE", "").lower() not in ("true", "1", "yes")
        slots += [Slot(_portions(config, knob), is_static)] * _count(config, f"NUM_SLOTS_TYPE_{number}", len(slots))
    return slots or equal_slots(_count(config, "NUM_SLOTS", 0) if "NUM_SLOTS" in origins else 0)


def _count(config: "Config", knob: str, so_far: int) -> int:
    from matchlog.classad import evaluate

    count = evaluate(config.expression(knob) or "0")
    if not isinstance(count, int | float) or not 0 <= count <= MAX_SLOTS - so_far:
        raise _bad(config, knob, f"a count, for at most {MAX_SLOTS:,} slots in all")
    return int(count)


def _portions(config: "Config", knob: str) -> dict[str, int | Fraction | None]:
    portions: dict[str, int | Fraction | None] = {}
    for item in re.findall(r"[^,\s]+", re.sub(r"\s*=\s*", "=", config.get(knob, "").lower())):
        name, _, text = item.rpartition("=")
        found = _PORTION.fullmatch(text)
        if not found or (found[1] and not name):
            raise _bad(config, knob, "a list such as cpus=2, memory=25%, 1/4")
        amount, percent, fraction = found.groups()
        if name not in _IGNORED:
            share = Fraction(percent) / 100 if percent else Fraction(fraction) if fraction else None
            portions[_SPELLINGS.get(name, name)] = int(amount) if amount else share
    return portions


def _bad(config: "Config", knob: str, wanted: str) -> InputError:
    origin = config.origins()[knob]
    return InputError(f"{knob} must be {wanted}, not {config.get(knob)!r}", origin.path, origin.line)


_PREFIX = "MACHINE_RESOURCE_"
_STANDARD = ("cpus", "memory", "disk", "gpus")
_MAX_GPUS = 4096
_NAME = re.compile(r"[\w.@:+-]{1,255}")
_DEVICE_LIST = re.compile(r"[A-Za-z/][\w.:/-]*|\w[\w.:/-]*([,\s]+\w[\w.:/-]*)+|/\w[\w./-]*([,\s]+/\w[\w./-]*)+")
_LIST_ITEM = re.compile(r"[^,\s]+")


class MachineOptions(TypedDict, total=False):
    #: By default, as much as this process may use.
    cpus: int | None
    memory: Size | None
    disk: Size | None
    #: A count, or the devices' ids.
    gpus: int | Sequence[str] | None
    #: Likewise. A name that ends in * stands for every name that starts so.
    resources: Mapping[str, Size | Sequence[str]]
    #: Cut it into this many equal static slots, named `slot1@NAME` and so on, which each run one job at a time.
    slots: int | None
    #: ClassAd expressions: which jobs it takes, and which it prefers.
    start: str | None
    rank: str | None
    attrs: Mapping[str, str | int | float | bool | Expression]
    #: An HTCondor configuration file.
    config: FilePath | None


class Offer(Struct, frozen=True):
    advert: MachineAdvertised
    #: The ids of each resource that has them.
    devices: dict[str, list[str]]


def host_name() -> str:
    return socket.gethostname()


def make_offers(name: str, only_owners: Sequence[str] | None, **options: Unpack[MachineOptions]) -> list[Offer]:
    """One for each of the machine's slots."""
    for option in options.keys() - MachineOptions.__annotations__.keys():
        raise TypeError(f"a machine has no option {option!r}{suggestion(option, MachineOptions.__annotations__)}")
    if not _NAME.fullmatch(name):
        raise MatchlogError(f"{name!r} cannot name a machine: use letters, digits and . @ : + - _")
    wanted: dict[str, Size | Sequence[str]] = _detected()
    attrs = _platform()
    slots = [] if (config := options.get("config")) is None else _configure(config, wanted, attrs)
    if (number := options.get("slots")) is not None:
        slots = equal_slots(parse_whole("slots", number, 1))
    wanted |= {key.lower(): value for key, value in options.get("resources", {}).items()}
    standard = (options.get("cpus"), options.get("memory"), options.get("disk"), options.get("gpus"))
    wanted |= {key: value for key, value in zip(_STANDARD, standard, strict=True) if value is not None}
    cpus = parse_whole("cpus", wanted.pop("cpus"), 1)
    devices = {key: _ids(key, ids) for key, ids in wanted.items() if isinstance(ids, list | tuple)}
    sizes = {key: value for key, value in wanted.items() if isinstance(value, int | float | str)}
    resources = amounts(sizes | {key: len(ids) for key, ids in devices.items()}, wildcards=True)
    if "gpus" in resources or visible_gpus() is not None:  # Even with none to offer, jobs must not see the others.
        devices["gpus"] = _gpu_ids(resources.get("gpus", 0), devices.get("gpus"))
    attrs |= attributes(options.get("attrs") or {})
    attrs |= expressions({"start": options.get("start"), "rank": options.get("rank")})
    for key, text in attrs.items():
        check_reads_public(key, text, attrs.keys())
    _require(attrs, only_owners)
    offer = Offer(MachineAdvertised(name, cpus, resources, attrs=attrs | all_gpus(attrs)), devices)
    return _divide_into_slots(offer, slots) if slots else [offer]


def _divide_into_slots(machine: Offer, slots: list[Slot]) -> list[Offer]:
    name, totals = machine.advert.name, {"cpus": machine.advert.cpus} | machine.advert.resources
    parts = {resource: divide(resource, total, slots) for resource, total in totals.items()}
    attrs = {f"total{key}": str(total) for key, total in totals.items() if "*" not in key} | machine.advert.attrs
    unassigned = {resource: iter(ids) for resource, ids in machine.devices.items()}
    offers = []
    for index, slot in enumerate(slots):
        own = {resource: amounts[index] for resource, amounts in parts.items()}
        devices = {resource: list(islice(ids, own.get(resource, 0))) for resource, ids in unassigned.items()}
        advert = MachineAdvertised(f"slot{index + 1}@{name}", own.pop("cpus"), own, slot.static, attrs)
        offers.append(Offer(advert, devices))
    return offers


def _ids(resource: str, given: Sequence[object]) -> list[str]:
    ids = list(map(str, given))
    if len(set(ids)) != len(ids) or not all(map(_LIST_ITEM.fullmatch, ids)):
        raise MatchlogError(f"the ids of {resource} must differ, and have no comma or space: {ids}")
    return ids


def _require(attrs: dict[str, str], only_owners: Sequence[str] | None) -> None:
    clauses = [f"({attrs['requirements']})"] if "requirements" in attrs else []
    clauses += ["START"] * ("start" in attrs)
    if only_owners is not None:
        clauses.append(f"({' || '.join(f'TARGET.Owner =?= {_quoted(owner)}' for owner in only_owners)})")
    if clauses:
        attrs["requirements"] = " && ".join(clauses)


def _detected() -> dict[str, Size | Sequence[str]]:
    found: dict[str, Size | Sequence[str]] = {
        "cpus": own_cpus(),
        "memory": own_memory() // MIB,
        "disk": shutil.disk_usage(".").free // KIB,
    }
    if installed := installed_gpus():
        visible = visible_gpus()
        found["gpus"] = installed if visible is None else min(installed, len(visible))
    return found


def _gpu_ids(number: int, named: list[str] | None) -> list[str]:
    """The ids of the GPUs to offer, which must be among the visible ones."""
    if number > _MAX_GPUS:
        raise MatchlogError(f"a machine has at most {_MAX_GPUS:,} GPUs, not {number:,}")
    if (visible := visible_gpus()) is None:
        return named or list(map(str, range(number)))
    if number > len(visible) or not set(named or ()) <= set(visible):
        raise MatchlogError(
            f"cannot offer {f'GPU {listed(named)}' if named else count(number, 'GPU')}: "
            f"CUDA_VISIBLE_DEVICES gives this process {listed(visible) if visible else 'none'}"
        )
    return named or visible[:number]


def platform_knobs() -> dict[str, str]:
    """This host as HTCondor would name it. Submit files require a machine that is like the one they came from."""
    arch = {"x86_64": "X86_64", "amd64": "X86_64"}.get(platform.machine().lower(), platform.machine())
    opsys = {"Darwin": "macOS"}.get(platform.system(), platform.system().upper())
    return {"ARCH": arch, "OPSYS": opsys, "FILESYSTEM_DOMAIN": "shared"}


def _platform() -> dict[str, str]:
    knobs = platform_knobs()
    return {
        "arch": _quoted(knobs["ARCH"]),
        "opsys": _quoted(knobs["OPSYS"]),
        # A pool's hosts are taken to share their files, and transfers copy from there.
        "filesystemdomain": _quoted(knobs["FILESYSTEM_DOMAIN"]),
        "hasfiletransfer": "true",
    }


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _configure(path: FilePath, wanted: dict[str, Size | Sequence[str]], attrs: dict[str, str]) -> list[Slot]:
    from matchlog.classad import evaluate, read_config

    detected = {"DETECTED_CPUS": wanted["cpus"], "DETECTED_CORES": wanted["cpus"], "DETECTED_MEMORY": wanted["memory"]}
    config = read_config(
        path, "STARTD", environ={f"_CONDOR_{k}": str(v) for k, v in detected.items()} | dict(os.environ)
    )
    for warning in config.warnings:
        logger().warning(warning)
    origins = config.origins()
    knobs = {"NUM_CPUS": "cpus", "MEMORY": "memory", "DISK": "disk"}
    knobs |= {knob: knob.removeprefix(_PREFIX).lower() for knob in origins if knob.startswith(_PREFIX)}
    for knob, resource in knobs.items():
        if knob not in origins or knob not in config or resource == "names" or resource.startswith("inventory_"):
            continue
        text = config[knob]
        if knob.startswith(_PREFIX) and _DEVICE_LIST.fullmatch(text):
            wanted[resource] = _LIST_ITEM.findall(text)
        elif isinstance(amount := evaluate(config.expression(knob) or ""), int | float) and 0 <= amount <= MAX_AMOUNT:
            wanted[resource] = int(amount)
        else:
            raise InputError(
                f"{knob} must be an amount from 0 up, not {text!r}", origins[knob].path, origins[knob].line
            )
    published = _LIST_ITEM.findall(config.get("STARTD_ATTRS", ""))
    for knob in [*published, *(knob for knob in ("START", "RANK") if knob in origins)]:
        if expression := config.expression(knob):
            attrs[knob.lower()] = expression
    return configured_slots(config)
