"""Gives a trace another configuration, or other values of some knobs."""

import os
import re

from matchlog.classad.config import Assignment, default_config
from matchlog.classad.config.versions import VERSION_KNOB
from matchlog.events.types import PoolConfigured
from matchlog.policies.accounting import unmodelled_knobs
from matchlog.policies.accounting.unmodelled import STARTD_POLICY_KNOB, ineffective_knobs
from matchlog.replay.traces import Trace
from matchlog.replay.traces.assembly.condor_version import VersionSources
from matchlog.replay.traces.assembly.settings import PoolConfig, add_config
from matchlog.replay.what_if.changes import WhatIf
from matchlog.words import suggestion


def reconfigure(trace: Trace, what_if: WhatIf) -> None:
    """`set` acts as lines at the end of the configuration do, so knobs that refer to one follow it."""
    version = VersionSources(ads=trace.knobs.get(VERSION_KNOB))
    if what_if.config:
        config = PoolConfig(what_if.config, version)
    else:
        logged = [Assignment(knob, text, "the log") for knob, text in trace.knobs.items()]
        config = trace.config or PoolConfig(os.devnull, version).with_assignments(logged)
    assignments = [Assignment(knob, text, entry.source, entry.line) for knob, (text, entry) in what_if.knobs.items()]
    config = config.with_assignments(assignments)
    for assignment in assignments:
        _check_effect(assignment, config)
    if "NEGOTIATOR_INTERVAL" in trace.knobs:
        trace.interval_ms = None  # It was the old configuration's, and not one that the recording shows.
    others = [setting for setting in trace.settings if not isinstance(setting, PoolConfigured)]
    trace.settings = []
    add_config(config, trace)
    trace.settings += others


def _check_effect(assignment: Assignment, config: PoolConfig) -> None:
    """Refuse a knob that the model would ignore, since "no clear change" would then be a false answer."""
    name = re.sub(r"^(NEGOTIATOR|STARTD|SCHEDD)\.", "", assignment.name.upper())
    knobs = config.for_replay.knobs
    if why := next((why for knob, why in ineffective_knobs(knobs) if knob == name), None):
        raise assignment.error(f"{assignment.name} {why}")
    mention = re.compile(rf"\({re.escape(name)}[):,]", re.IGNORECASE)
    is_macro = any(mention.search(each.text) for each in config.negotiator.assignments if each is not assignment)
    # A slot's ad overrides the retirement and vacate times, and the other two only limit PREEMPT.
    is_startd_policy = STARTD_POLICY_KNOB.fullmatch(name) and not re.search("TIME$|WANT_", name)
    if is_macro or is_startd_policy or (name in knobs and not unmodelled_knobs({name: "any value"})):
        return
    guess = "" if name in default_config() else suggestion(name, {*knobs, *default_config()} - {name}, str.upper)
    cause = f"{assignment.name} is not a knob that replay models{guess}, so it cannot say what that changes"
    raise assignment.error(cause)
