"""Gives a trace another configuration, or other values of some knobs."""

import os
import re

from msgspec.structs import replace

from matchlog.classad.config import Assignment, default_config
from matchlog.classad.config.versions import VERSION_KNOB
from matchlog.events.types import PoolConfigured
from matchlog.policies.accounting import unmodelled_knobs
from matchlog.policies.accounting.unmodelled import STARTD_POLICY_KNOB, ineffective_knobs
from matchlog.replay.simulator.runner import knobs_with_timers
from matchlog.replay.traces import Trace
from matchlog.replay.traces.assembly.condor_version import VersionSources
from matchlog.replay.traces.assembly.settings import SLOT_KNOBS, PoolConfig, add_config
from matchlog.replay.what_if.changes import WhatIf
from matchlog.words import suggestion

_NEEDS_GROUPS = re.compile(r"GROUP_(ACCEPT_SURPLUS|AUTOREGROUP|SORT_EXPR|QUOTA_)")


def reconfigure(trace: Trace, what_if: WhatIf) -> None:
    """`set` acts as lines at the end of the configuration do, so knobs that refer to one follow it."""
    version = VersionSources(ads=trace.knobs.get(VERSION_KNOB))
    before = trace.config or PoolConfig(os.devnull, version).with_assignments(_assignments(trace.knobs))
    if what_if.config:
        config = PoolConfig(what_if.config, version)
    else:  # The timers that only the jobs show stay as they are, even if the interval changes.
        inferred = {knob: text for knob, text in knobs_with_timers(trace).items() if knob not in trace.knobs}
        config = before.with_assignments(_assignments(inferred))
    assignments = [Assignment(knob, text, entry.source, entry.line) for knob, (text, entry) in what_if.knobs.items()]
    config = config.with_assignments(assignments)
    for assignment in assignments:
        _check_effect(assignment, config, has_ads=all(machine.attrs for machine in trace.machines))
    named = {knob.rpartition(".")[2].lower() for knob in what_if.knobs}
    slots = {name: text for name, text in config.of_slots().items() if text != before.of_slots()[name] or name in named}
    _advertise(trace, {name: text or "undefined" for name, text in slots.items()})
    if "NEGOTIATOR_INTERVAL" in trace.knobs:
        trace.interval_ms = None  # It was the old configuration's, and not one that the recording shows.
    others = [setting for setting in trace.settings if not isinstance(setting, PoolConfigured)]
    trace.settings = []
    add_config(config, trace)
    trace.settings += others


def _assignments(knobs: dict[str, str]) -> list[Assignment]:
    return [Assignment(knob, text, "the trace") for knob, text in knobs.items()]


def _advertise(trace: Trace, attrs: dict[str, str]) -> None:
    """Put the attributes in every slot's ad, for all the time that it is in the pool."""
    trace.machines = [replace(each, attrs=each.attrs | attrs) if each.attrs else each for each in trace.machines]
    trace.periods = {
        name: tuple(replace(each, attrs=each.attrs | attrs) if each.attrs else each for each in periods)
        for name, periods in trace.periods.items()
    }


def _check_effect(assignment: Assignment, config: PoolConfig, *, has_ads: bool) -> None:
    """Refuse a knob that the model would ignore, since "no clear change" would then be a false answer."""
    name = re.sub(r"^(NEGOTIATOR|STARTD|SCHEDD)\.", "", assignment.name.upper())
    knobs = config.for_replay.knobs
    if why := next((why for knob, why in ineffective_knobs(knobs) if knob == name), None):
        raise assignment.error(f"{assignment.name} {why}")
    if _NEEDS_GROUPS.match(name) and not knobs.get("GROUP_NAMES"):
        raise assignment.error(f"{assignment.name} needs accounting groups: give --config a file that has GROUP_NAMES")
    mention = re.compile(rf"\({re.escape(name)}[):,]", re.IGNORECASE)
    is_macro = any(mention.search(each.text) for each in config.negotiator.assignments if each is not assignment)
    if name in SLOT_KNOBS and not has_ads:
        raise assignment.error(f"{assignment.name} goes in the slots' ads, so it needs a status dump as --machines")
    # The WANT_ knobs only limit PREEMPT, and a slot's ad overrides a vacate time that is set for one type of slot.
    is_startd_policy = name in SLOT_KNOBS or (STARTD_POLICY_KNOB.fullmatch(name) and not re.search("TIME$|WANT_", name))
    if is_macro or is_startd_policy or (name in knobs and not unmodelled_knobs({name: "any value"})):
        return
    guess = "" if name in default_config() else suggestion(name, {*knobs, *default_config()} - {name}, str.upper)
    cause = f"{assignment.name} is not a knob that replay models{guess}, so it cannot say what that changes"
    raise assignment.error(cause)
