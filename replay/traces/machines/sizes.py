"""Machines from a short description: `64x8` is 64 machines of 8 cores, and `64x8,2x32:mem=1TB:gpus=4` adds two."""

import re

from matchlog.errors import MatchlogError
from matchlog.events.types import MachineAdvertised
from matchlog.units import KIB, MIB, parse_size, parse_whole

MAX_MACHINES = 1_000_000
_KIND = re.compile(r"\s*(?:([0-9]{1,9})\s*x\s*)?([0-9]{1,9})\s*((?::\s*[a-z_]\w*\s*=[^:=]+)*)", re.IGNORECASE)
_OTHER_NAMES = {"mem": "memory", "gpu": "gpus"}

#: How many machines, and the cores and other resources of each.
Kind = tuple[int, int, dict[str, int]]


def identical_machines(number: int, cpus: int) -> list[MachineAdvertised]:
    return machines_of([(number, cpus, {})])


def machines_of(kinds: list[Kind]) -> list[MachineAdvertised]:
    total = sum(number for number, _, _ in kinds)
    if total > MAX_MACHINES:
        raise MatchlogError(f"--machines gives {total:,} machines: the limit is {MAX_MACHINES:,}")
    sizes = ((cpus, resources) for number, cpus, resources in kinds for _ in range(number))
    # Padded, so that order by name is order by number.
    return [MachineAdvertised(f"m{index:0{len(str(total))}}", *size) for index, size in enumerate(sizes, 1)]


def describe_machines(description: str) -> list[MachineAdvertised]:
    try:
        return machines_of(list(map(_kind, description.split(","))))
    except ValueError:
        raise MatchlogError(
            f"--machines {description!r}: give a file that exists, or write it like 64x8, for 64 machines of 8 cores, "
            "or like 4x32:mem=256GB:gpus=4"
        ) from None


def _kind(text: str) -> Kind:
    match = _KIND.fullmatch(text)
    if not match or not int(match[1] or 1) or not int(match[2]):
        raise ValueError(text)
    resources = sorted(_resource(*map(str.strip, item.lower().split("="))) for item in match[3].split(":")[1:])
    if len(dict(resources)) < len(resources):
        raise MatchlogError(f"--machines {text!r} gives a resource twice")
    return int(match[1] or 1), int(match[2]), dict(resources)


def _resource(name: str, text: str) -> tuple[str, int]:
    name = _OTHER_NAMES.get(name, name)
    if name in ("cpus", "cores"):
        raise ValueError(text)
    what, unit_bytes = f"--machines: {name}", {"memory": MIB, "disk": KIB}.get(name)
    return name, parse_size(what, text, unit_bytes) if unit_bytes else parse_whole(what, text)
