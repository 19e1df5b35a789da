"""Finds the pool's version of HTCondor: from `--condor-version`, else its configuration, else its ads."""

from collections.abc import Iterable
from typing import NamedTuple

from matchlog.classad.config.versions import DEFAULT_VERSION, TESTED, VERSION_KNOB, commonest_version, parse_version
from matchlog.events.types import MachineAdvertised
from matchlog.textfile import FilePath, read_start


class VersionSources(NamedTuple):
    """The versions that come before and after the configuration's own `CONDOR_VERSION`."""

    option: str | None = None
    ads: str | None = None

    def knobs(self) -> dict[str, str]:
        """The knobs of a pool that has no configuration."""
        return {VERSION_KNOB: version} if (version := self.option or self.ads) else {}


def find_version(
    option: str | None, slots: Iterable[MachineAdvertised], job_files: Iterable[FilePath] = ()
) -> VersionSources:
    """Slots count before jobs, since a job's ad has the version of whatever program submitted it."""
    if option is not None:
        return VersionSources(option=str(parse_version(option, "--condor-version")))
    of_slots = commonest_version(slot.attrs.get("condorversion", "") for slot in slots)
    version = of_slots or commonest_version(map(read_start, job_files))
    return VersionSources(ads=version and str(version))


def version_notes(knobs: dict[str, str]) -> list[str]:
    """What to tell a user of the `htcondor` policy, unless the version is one that it is tested against."""
    if not knobs.get(VERSION_KNOB):
        assumed = f"{DEFAULT_VERSION.major}.{DEFAULT_VERSION.minor}"
        return [f"Nothing states HTCondor's version, so it is taken to be {assumed}: --condor-version gives another."]
    version = parse_version(knobs[VERSION_KNOB])
    if any(version[:2] == each[:2] for each in TESTED):
        return []
    tested = " and ".join(map(str, TESTED))
    return [f"HTCondor {version} is modelled from its source and version history. Only {tested} are tested."]
