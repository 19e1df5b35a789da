"""Reads the pool's initial settings from `--config` and `--userprio`."""

import re
from collections.abc import Iterator, Sequence, Set
from contextlib import ExitStack
from copy import copy
from typing import Self

from msgspec.structs import replace

from matchlog.classad import Ad, Config, evaluate, read_config
from matchlog.classad.adfiles import read_userprio
from matchlog.classad.config import Assignment
from matchlog.classad.config.knobs import version_override
from matchlog.classad.config.versions import VERSION_KNOB
from matchlog.errors import InputError, KnobError
from matchlog.events.ads.convert import SCHEDD_KNOB, adjustments, configured
from matchlog.events.logs import is_log
from matchlog.events.model import FOREVER
from matchlog.events.types import MachineAdvertised, PoolConfigured, UserAdjusted
from matchlog.policies.accounting.unmodelled import (
    STARTD_POLICY_KNOB,
    ineffective_knobs,
    unapplied_slot_knobs,
    unmodelled_daemon_knobs,
)
from matchlog.replay.traces.assembly.condor_version import VersionSources, find_version
from matchlog.replay.traces.assembly.pipes import rereadable
from matchlog.replay.traces.options import ReadOptions
from matchlog.replay.traces.tables.cells import LARGEST
from matchlog.replay.traces.trace import Trace
from matchlog.textfile import FilePath
from matchlog.words import listed

Setting = PoolConfigured | UserAdjusted

SLOT_KNOBS = ("START", "RANK", "MAXJOBRETIREMENTTIME", "MACHINEMAXVACATETIME")

_RESOURCE_KNOB = "MACHINE_RESOURCE_"
_NOT_RESOURCES = ("names", "inventory_")
#: The modelled knobs that another daemon than the negotiator acts on.
_OF_THE_STARTD = re.compile(r"CLAIM_WORKLIFE|SLOT_WEIGHT|\w*MODIFY_REQUEST_EXPR\w+")


class PoolConfig:
    """One configuration as each daemon reads it, since `STARTD.NAME` and `if $(IsStartd)` hold for one alone."""

    def __init__(self, path: FilePath, version: VersionSources = VersionSources()) -> None:  # noqa: B008
        with ExitStack() as copies:
            path = rereadable(path, copies)
            # The environment is this machine's, not the pool's, and a replay must not depend on it.
            environ = version_override(version.option)
            daemons = [
                read_config(path, daemon, environ=environ, version=version.ads)
                for daemon in ("NEGOTIATOR", "STARTD", "SCHEDD")
            ]
        self._version = version
        self._take(*daemons)

    def with_assignments(self, assignments: Sequence[Assignment]) -> Self:
        """A copy, as if those lines ended the last file."""
        other: Self = copy(self)
        other._take(*(each.with_assignments(assignments) for each in (self.negotiator, self._startd, self._schedd)))
        return other

    def _take(self, negotiator: Config, startd: Config, schedd: Config) -> None:
        self.negotiator, self._startd, self._schedd = negotiator, startd, schedd
        knobs = self._version.knobs() | configured(self.negotiator).knobs
        for config, pattern in ((self._startd, _OF_THE_STARTD), (schedd, SCHEDD_KNOB)):
            knobs = knobs | {name: text for name, text in configured(config).knobs.items() if pattern.fullmatch(name)}
        self.event = PoolConfigured(dict(sorted(knobs.items())))
        self.warnings = dict.fromkeys((*self.negotiator.warnings, *self._startd.warnings, *schedd.warnings))
        #: The other daemons' knobs that would change a real pool's schedule, and do not change this one.
        self.unmodelled = sorted(unmodelled_daemon_knobs(self._startd) | unmodelled_daemon_knobs(schedd))

    @property
    def for_replay(self) -> PoolConfigured:
        """The knobs, with those of the startd and the defrag daemon that only a replay acts on."""
        names = filter(STARTD_POLICY_KNOB.fullmatch, (name.rpartition(".")[2] for name in self._startd.origins()))
        own = {name: self._startd.expression(name) or "" for name in names}
        return PoolConfigured(dict(sorted((self.event.knobs | own).items())))

    def of_slots(self) -> dict[str, str | None]:
        """The startd's expressions that a slot's ad repeats, by their names there."""
        return {name.lower(): self._startd.expression(name) for name in SLOT_KNOBS}

    def notes(self, machines: list[MachineAdvertised], applied: Set[str] = frozenset()) -> Iterator[str]:
        """What was skipped or can have no effect on those machines, in sentences."""
        yield from self.warnings
        yield from (f"{self.placed(KnobError(name, why))}." for name, why in ineffective_knobs(self.event.knobs))
        if names := sorted(unapplied_slot_knobs(self._startd, machines) - applied):
            yield f"The configuration makes no slots here, so these knobs change none: {listed(names, len(names))}."

    def placed(self, error: KnobError) -> InputError:
        """The error, with the file and line that set the knob that it is about."""
        name = error.knob.upper()
        origin = self.negotiator.origins().get(name) or self._startd.origins().get(name)
        return error if origin is None else InputError(error.cause, origin.path, origin.line)

    def with_declared_resources(self, offers: list[MachineAdvertised]) -> list[MachineAdvertised]:
        """Add the configuration's resources to the machines. One with an ad gets only the wildcards."""
        if not (declared := _declared_resources(self._startd)):
            return offers
        wildcards = {name: amount for name, amount in declared.items() if name.endswith("*")}
        return [replace(each, resources=(wildcards if each.attrs else declared) | each.resources) for each in offers]


def add_knobs(paths: Sequence[FilePath], options: ReadOptions, trace: Trace) -> None:
    """Add the pool's configuration, and with it the pool's version."""
    job_files = (path for path in paths if not (options.format or is_log(path)))
    version = find_version(options.condor_version, trace.machines, job_files)
    if options.config is not None:
        add_config(PoolConfig(options.config, version), trace)
    elif knobs := version.knobs():
        trace.settings.append(PoolConfigured(knobs))


def with_stated(stated: list[Setting], given: list[Setting], options: ReadOptions) -> list[Setting]:
    """A log's own settings, and then the user's. A configuration replaces the log's knobs, but keeps its version."""
    logged = next((event.knobs for event in reversed(stated) if isinstance(event, PoolConfigured)), {})
    version = {name: text for name, text in logged.items() if name == VERSION_KNOB and not options.condor_version}

    def merged(knobs: dict[str, str]) -> PoolConfigured:
        return PoolConfigured(version | knobs if options.config else logged | knobs | version)

    return [*stated, *(merged(event.knobs) if isinstance(event, PoolConfigured) else event for event in given)]


def add_config(config: PoolConfig, trace: Trace) -> None:
    trace.config = config
    trace.settings.append(config.for_replay)
    has_own_retirement = any("maxjobretirementtime" in machine.attrs for machine in trace.machines)
    trace.assumptions += config.notes(trace.machines, set() if has_own_retirement else {"MAXJOBRETIREMENTTIME"})
    if names := [name for name in config.unmodelled if not STARTD_POLICY_KNOB.fullmatch(name)]:
        trace.assumptions.append(f"These knobs of other daemons are set but not modelled: {listed(names, len(names))}.")
    if names := [name for name in config.unmodelled if re.search("PREEMPT(_VANILLA)?$|MACHINES_PER_HOUR$", name)]:
        trace.assumptions.append(
            f"Under every policy, machines evict jobs or drain by {listed(names)}. "
            "A job that this would evict for ever is left to finish after 100 starts."
        )
    trace.machines = config.with_declared_resources(trace.machines)
    if origin := config.negotiator.origin("NEGOTIATOR_INTERVAL"):
        seconds = evaluate(config.negotiator.expression("NEGOTIATOR_INTERVAL") or "60")
        if not isinstance(seconds, int | float) or not 0 <= seconds < LARGEST:
            raise InputError("NEGOTIATOR_INTERVAL must be a number of seconds", origin.path, origin.line)
        trace.interval_ms = round(seconds * 1000)


def _declared_resources(config: Config) -> dict[str, int]:
    """What `MACHINE_RESOURCE_name = amount` gives each machine. A list of devices counts as its length."""
    declared = {}
    for knob, origin in sorted(config.origins().items()):
        name, text = knob.removeprefix(_RESOURCE_KNOB).lower(), config.get(knob, "")
        if knob.startswith(_RESOURCE_KNOB) and text and not name.startswith(_NOT_RESOURCES):
            try:
                amount = evaluate(text)
            except InputError:
                amount = None
            amount = amount if isinstance(amount, int | float) else len(text.replace(",", " ").split())
            if not 0 <= amount < FOREVER:
                raise InputError(f"{knob} must be an amount from 0 up, not {text!r}", origin.path, origin.line)
            declared[name] = int(amount)
    return declared


def add_userprio(path: FilePath, trace: Trace) -> None:
    ads = read_userprio(path)
    first = next(iter(trace), None)
    taken = next((value for ad in ads if isinstance(value := ad.get("LastUpdate"), int)), None)
    if taken is not None and first is not None and taken * 1000 <= first.submit_ms:
        terms = adjustments(ads)
    elif taken is not None and taken * 1000 <= trace.since_ms:
        terms = [replace(user, real_priority=None) for user in adjustments(ads)]
        trace.later_settings = [(taken * 1000, user) for user in adjustments(ads)]
    else:
        terms = [replace(user, real_priority=None) for user in adjustments(map(_without_usage, ads))]
        when = "does not say in which year it was taken" if taken is None else "was taken after the trace begins"
        trace.assumptions.append(
            f"The userprio dump {when}, so it gives only factors, floors and ceilings: usage starts at zero."
        )
    trace.settings += sorted(terms, key=lambda user: user.user)


def _without_usage(ad: Ad) -> Ad:
    return Ad({name: text for name, text in ad.texts.items() if name != "priority"})
