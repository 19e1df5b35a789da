"""Parses HTCondor's versions, and lists the differences between them that affect scheduling.

A pool's version is its `CONDOR_VERSION` knob, as in HTCondor, so it reaches the log with the other knobs.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from enum import Enum
from functools import lru_cache
from typing import NamedTuple

from matchlog.classad.errors import ParseError

VERSION_KNOB = "CONDOR_VERSION"
_NUMBER = re.compile(r"(\d{1,3})\.(\d{1,3})(?:\.(\d{1,3}))?", re.ASCII)
_STAMP = re.compile(r"\$CondorVersion: (\d{1,3}\.\d{1,3}\.\d{1,3}) ", re.ASCII)


class Version(NamedTuple):
    major: int
    minor: int
    patch: int

    def __str__(self) -> str:
        return ".".join(map(str, self))

    def has(self, change: "Change") -> bool:
        return self >= change.since


#: The versions whose real daemons the tests compare with. The first stands in for one that is not known.
TESTED = (Version(23, 9, 6), Version(25, 14, 1))
DEFAULT_VERSION = TESTED[0]


class Change(Enum):
    """Each change of behaviour, with the series that first had it."""

    CLAIMS_KEEP_LIMITS = (24, 7), "A job with concurrency limits can reuse a claim."
    REMOTE_USER_FLOOR = (25, 8), "Preemption's expressions can read RemoteUserFloor."
    VICTIMS_KEEP_USAGE = (25, 10), "A preempted slot counts against its old user too, until the cycle ends."
    PER_USER_MATCH_LIMITS = (25, 11), "A schedd offers MAX_CONCURRENT_UPLOADS_PER_USER of a user's jobs in a turn."
    RESCHEDULES_BY_PRESSURE = (25, 14), "A submission is advertised at once only if the schedd last had no idle job."

    def __init__(self, since: tuple[int, int], summary: str) -> None:
        self.since = since
        self.summary = summary


#: The defaults that each series changed or added, oldest first.
CHANGED_DEFAULTS = {
    (25, 2): {
        "JOB_DEFAULT_REQUESTDISK": "MAX({1024, (TransferInputSizeMB+1) * 1.25}) * 1024",
        "JOB_DEFAULT_REQUESTMEMORY": "128",
    },
    (25, 5): {"FORCE_NEGOTIATOR_SLOT_WEIGHT": "false"},
    (25, 11): {"MAX_CONCURRENT_UPLOADS_PER_USER": "$(MAX_CONCURRENT_UPLOADS:100)/5"},
    (25, 14): {
        # For a job that uses no common files, on a slot with no DiskQuantum, this rounds as the old default did.
        "MODIFY_REQUEST_EXPR_REQUESTDISK": "quantize(RequestDisk - $(CATALOG_SPACE),{Target.DiskQuantum?:1024})",
        "CATALOG_SPACE": (
            'ifthenelse(MappingMethod ?: "" != "Copy", ifthenelse(RequestedCatalogs is undefined || catalogs is '
            "undefined, 0, sum(evalInEachContext(member(CatalogID, RequestedCatalogIDs) ? CatalogSize : 0, catalogs)))"
            ", 0)"
        ),
    },
}


@lru_cache(maxsize=64)
def parse_version(text: str, name: str = VERSION_KNOB) -> Version:
    """Reads `25.14.1` or `25.14`. A series alone means its tested release, or else its first."""
    if not (parts := _NUMBER.fullmatch(text.strip())):
        raise ParseError(f"{name} must be a version of HTCondor such as 23.9 or 25.14, not {text!r}")
    series = int(parts[1]), int(parts[2])
    patch = parts[3] or next((each.patch for each in TESTED if each[:2] == series), 0)
    return Version(*series, int(patch))


def version_of(knobs: Mapping[str, str]) -> Version:
    return parse_version(text) if (text := knobs.get(VERSION_KNOB)) else DEFAULT_VERSION


def commonest_version(texts: Iterable[str]) -> Version | None:
    """The version that most of the texts state, as ads do: `$CondorVersion: 25.14.1 ... $`. A tie goes to the newer."""
    counts = Counter(parse_version(stamp[1]) for stamp in map(_STAMP.search, texts) if stamp)
    return max(counts, key=lambda version: (counts[version], version), default=None)
