"""`setup` checks that a pool can be recorded and steered. `undo` hands all gated jobs back to HTCondor."""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from typing import Literal, TypeVar

from msgspec import Struct

from matchlog.errors import MatchlogError
from matchlog.runtime.condor import bindings, settings
from matchlog.runtime.condor.bindings import Bindings, CondorError, CondorRefused, Schedd, Texts
from matchlog.runtime.condor.gate import (
    IS_GATED,
    LEASE,
    OLD_GATE,
    OLD_PATIENCE,
    PIN,
    RELEASED,
    TRANSFORM,
    TRIGGER,
    Scope,
)
from matchlog.runtime.condor.steering.trigger import NegotiationTrigger, submit_trigger
from matchlog.units import Duration
from matchlog.words import count, listed

T = TypeVar("T")

_PRINT_CONFIG = "add what `matchlog condor setup --print-config` prints, and run condor_reconfig"
_TRANSFORM_KNOB = f"JOB_TRANSFORM_{TRANSFORM.upper()}"
_SCHEDD_KNOBS = (
    f"(JOB_TRANSFORM_NAMES|{_TRANSFORM_KNOB}|START_VANILLA_UNIVERSE|PROTECTED_JOB_ATTRS"
    "|QUEUE_(SUPER_USERS|ALL_USERS_TRUSTED)|USERNAME)$"
)
_OLD_SCHEDD = (
    f"it has an earlier release's configuration: run `matchlog condor undo`, take out JOB_TRANSFORM_{TRANSFORM}, "
    f"SCHEDD_INTERVAL, {OLD_PATIENCE}, SCHEDD_ATTRS and the other lines that came with them, then {_PRINT_CONFIG}"
)
_OLD_NEGOTIATOR = (
    "it has an earlier release's configuration, which steering no longer needs: take out "
    "NEGOTIATOR_SUBMITTER_CONSTRAINT, NEGOTIATOR_TIMEOUT and NEGOTIATOR_PREFETCH_REQUESTS_MAX_TIME"
)
_IF_REFUSED = "that takes a login in QUEUE_SUPER_USERS. With no steering, each gate also opens when its lease ends"
_SUBMITTER_CONSTRAINT = "NEGOTIATOR_SUBMITTER_CONSTRAINT"
_MAX_THREADS = 8


class Finding(Struct, frozen=True):
    subject: str
    #: Only `missing` prevents steering.
    status: Literal["ok", "advice", "missing"]
    text: str


class Readiness(Struct, frozen=True):
    can_record: bool
    can_steer: bool
    findings: list[Finding]


class Release(Struct, frozen=True):
    """What `undo` did on one schedd."""

    schedd: str
    released: int = 0
    #: Why some jobs may still be gated.
    error: str = ""
    #: Whether the schedd still gates the jobs that are submitted to it.
    gates_new_jobs: bool = False


def setup(
    *,
    users: Iterable[str] = (),
    constraint: str | None = None,
    pool: str | None = None,
    schedds: Iterable[str] = (),
    timeout: Duration = settings.DEFAULT_TIMEOUT,
) -> Readiness:
    """Check the pool's configuration and the caller's rights, and say what is missing.

    On each schedd that lacks nothing, it proves that edits work: it submits a held job, edits it and removes it.
    `users` and `constraint` are those that `steer` will be given.
    """
    scope = Scope.of(users, constraint)
    timeout = settings.check_seconds("the timeout", timeout)
    with closing(bindings.ChildBindings(timeout)) as collector:
        with bindings.initial_query(pool):
            locations = bindings.chosen(bindings.locate(collector, pool, "Schedd"), settings.names(schedds))
        findings = [
            Finding("collector", "ok" if locations else "missing", f"it lists {count(len(locations), 'schedd')}"),
            *_check_negotiator(collector, pool),
        ]
    checked = _on_each(locations, timeout, partial(_check_schedd, scope))
    findings += [finding for of_schedd in checked for finding in of_schedd]
    can_record = bool(checked) and all(of_schedd[0].status == "ok" for of_schedd in checked)
    return Readiness(can_record, all(finding.status != "missing" for finding in findings), findings)


def undo(
    *, pool: str | None = None, schedds: Iterable[str] = (), timeout: Duration = settings.DEFAULT_TIMEOUT
) -> list[Release]:
    """Permanently open every job's gate, and those of the jobs that factories have yet to make."""
    timeout = settings.check_seconds("the timeout", timeout)
    to_collector = bindings.ChildBindings(timeout)
    with closing(to_collector), bindings.initial_query(pool):
        locations = bindings.locate(to_collector, pool, "Schedd")
    if not locations:
        raise MatchlogError("the collector lists no schedd, so no job was released: try again once they have reported")
    return _on_each(bindings.chosen(locations, settings.names(schedds)), timeout, _release)


def _on_each(locations: dict[str, Texts], timeout: float, work: Callable[[Schedd], T]) -> list[T]:
    def run(location: Texts) -> T:
        with closing(bindings.ChildBindings(timeout, may_write=True)) as own:
            return work(Schedd(own, location))

    with ThreadPoolExecutor(_MAX_THREADS) as threads:
        return list(threads.map(run, locations.values()))


def _release(schedd: Schedd) -> Release:
    try:
        gated = int(schedd.call("totals", IS_GATED)["jobs"])
        trigger = NegotiationTrigger(schedd, time.monotonic)
        if gated:
            trigger.introduce_login()
        with suppress(CondorRefused):  # It raises if nothing matches, so what is left is counted instead.
            # A factory's later jobs get their lease from its cluster's ad, and it may have no job at present.
            is_factory = "JobMaterializeDigestFile =!= undefined"
            schedd.call("edit_clusters", f"isString({PIN}) || {LEASE} > {RELEASED} || {is_factory}", LEASE, RELEASED)
        schedd.edit(IS_GATED, LEASE, RELEASED)  # Those that their cluster's lease has not released.
        schedd.edit(f'{PIN} != ""', PIN, '""')  # This gives each its owner's PreJobPrio1 back.
        if left := int(schedd.call("totals", IS_GATED)["jobs"]):
            trigger.remove()
            error = f"it refused to edit {count(left, 'job')}: {_IF_REFUSED}"
            return Release(schedd.name, max(0, gated - left), error)
        with suppress(CondorRefused):
            if gated:
                trigger.request(is_urgent=True)
            schedd.call("act", "Remove", TRIGGER)
    except CondorError as error:
        return Release(schedd.name, error=f"it cannot be reached ({error})")
    with suppress(CondorError):
        return Release(schedd.name, gated, gates_new_jobs=_has_transform(schedd.call("knobs", _SCHEDD_KNOBS)))
    return Release(schedd.name, gated)


def _check_negotiator(collector: Bindings, pool: str | None) -> Iterator[Finding]:
    try:
        locations = bindings.locate(collector, pool, "Negotiator")
        if not locations:
            yield Finding("negotiator", "missing", "the collector lists none, and pins need one to carry them out")
        for location in locations.values():
            knobs: Texts = collector.call("knobs", location, f"{_SUBMITTER_CONSTRAINT}$")
            if OLD_PATIENCE in knobs.get(_SUBMITTER_CONSTRAINT, ""):
                yield Finding("negotiator", "advice", _OLD_NEGOTIATOR)
            else:
                yield Finding("negotiator", "ok", "it needs no change")
    except CondorError as error:
        yield Finding("negotiator", "advice", f"its knobs cannot be read, so policies will not see them ({error})")


def _check_schedd(scope: Scope, schedd: Schedd) -> list[Finding]:
    """The first finding says whether the queue can be read."""
    subject, findings = f"schedd {schedd.name}", list[Finding]()

    def check(is_met: bool, met: str, unmet: str) -> None:
        findings.append(Finding(subject, "ok" if is_met else "missing", met if is_met else unmet))

    try:
        jobs = int(schedd.call("totals", "true")["jobs"])
        version = "".join(schedd.location["CondorVersion"].split()[1:2])
        findings.append(Finding(subject, "ok", f"HTCondor {version}; its queue of {count(jobs, 'job')} can be read"))
        knobs: Texts = schedd.call("knobs", _SCHEDD_KNOBS)
        is_old = OLD_GATE in knobs.get(_TRANSFORM_KNOB, "")
        has_gate = all(name in knobs.get("START_VANILLA_UNIVERSE", "") for name in (LEASE, PIN))
        unmet = _OLD_SCHEDD if is_old else f"it does not gate new jobs: {_PRINT_CONFIG}"
        check(_has_transform(knobs) and has_gate and not is_old, "it gates new jobs", unmet)
        if _has_transform(knobs) and (gated := _gated(knobs)) != scope.constraint:
            advice = (
                f"it gates the jobs with {gated}, which is not what --user and --constraint say here. "
                "Steering needs a gate, and a gated job that is not steered waits out its first lease"
            )
            findings.append(Finding(subject, "advice", advice))
        exposed = [name for name in (LEASE, PIN) if name.lower() not in _items(knobs, "PROTECTED_JOB_ATTRS")]
        check(not exposed, "owners cannot set pins", f"PROTECTED_JOB_ATTRS lacks {listed(exposed)}: {_PRINT_CONFIG}")
        try:
            user: str = schedd.call("identity")
        except CondorRefused:
            check(False, "", "this login lacks WRITE access, or cannot authenticate: see ALLOW_WRITE")
            return findings
        login = user.partition("@")[0]
        supers = _items(knobs, "QUEUE_SUPER_USERS") | _items(knobs, "USERNAME")
        is_super = bool({user.lower(), login.lower()} & supers) or "true" in _items(knobs, "QUEUE_ALL_USERS_TRUSTED")
        check(is_super, f"{user} may edit any job", f"{user} is not in QUEUE_SUPER_USERS: add {login} to it")
        if all(finding.status != "missing" for finding in findings):
            failure = _try_edits(schedd)
            check(not failure, "a pin and a lease were set on a held job, and read back", failure)
    except CondorError as error:
        check(False, "", f"{'its configuration' if findings else 'its queue'} cannot be read ({error})")
    return findings


def _try_edits(schedd: Schedd) -> str:
    """Why the edits that steering makes do not work, or "" if they do."""
    try:
        job = submit_trigger(schedd)
    except CondorRefused as error:
        return (
            f"it refused the held job that steering asks for negotiations with ({error}): use a login that may submit"
        )
    try:
        schedd.edit(job, PIN, '"test"')
        with suppress(CondorRefused):
            schedd.call("edit_clusters", job, LEASE, "1")
        works = schedd.query(f'{job} && {PIN} == "test" && {LEASE} == 1', [PIN])
        return "" if works else "it ignored an edit of a pin or a lease: see QUEUE_SUPER_USERS, and its SchedLog"
    finally:
        schedd.call("act", "Remove", job)


def _has_transform(knobs: Texts) -> bool:
    return TRANSFORM.lower() in _items(knobs, "JOB_TRANSFORM_NAMES") and PIN in knobs.get(_TRANSFORM_KNOB, "")


def _gated(knobs: Texts) -> str:
    found = re.search(r"REQUIREMENTS\s+(.*\S)", knobs[_TRANSFORM_KNOB])
    return found[1] if found else "true"


def _items(knobs: Texts, name: str) -> set[str]:
    return set(re.findall(r"[^\s,]+", knobs.get(name, "").lower()))
