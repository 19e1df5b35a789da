"""`setup` checks that a pool can be recorded and steered. `undo` hands all gated jobs back to HTCondor."""

import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from typing import Literal, TypeVar

from msgspec import Struct

from matchlog.errors import MatchlogError
from matchlog.runtime.condor import bindings, settings
from matchlog.runtime.condor.bindings import Bindings, CondorError, CondorRefused, Schedd, Texts
from matchlog.runtime.condor.gate import GATE, IS_GATED, LEASE, NEGOTIATOR_TIMEOUT, PATIENCE, PIN, TRANSFORM, Scope
from matchlog.runtime.condor.schedd_poll import set_on_all
from matchlog.units import Duration
from matchlog.words import count, listed

T = TypeVar("T")

_PRINT_CONFIG = "add what `matchlog condor setup --print-config` prints, and run condor_reconfig"
_SCHEDD_KNOBS = (
    f"(JOB_TRANSFORM_(NAMES|{TRANSFORM.upper()})|PROTECTED_JOB_ATTRS|QUEUE_(SUPER_USERS|ALL_USERS_TRUSTED)|USERNAME)$"
)
_NEGOTIATOR_ADVICE = {
    "NEGOTIATOR_CYCLE_DELAY": "a pin can wait {} s or more for a cycle: "
    "set NEGOTIATOR_CYCLE_DELAY and NEGOTIATOR_MIN_INTERVAL to 1, and NEGOTIATOR_INTERVAL to 2",
    "NEGOTIATOR_TIMEOUT": "each submitter of a frozen schedd would hold up every cycle for {} s: " + _PRINT_CONFIG,
}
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
    """Check the pool's configuration and the caller's rights, and say what is missing. This changes nothing.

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
    checked = _on_each(locations, timeout, False, partial(_check_schedd, scope))
    findings += [finding for of_schedd in checked for finding in of_schedd]
    can_record = bool(checked) and all(of_schedd[0].status == "ok" for of_schedd in checked)
    return Readiness(can_record, all(finding.status != "missing" for finding in findings), findings)


def undo(
    *, pool: str | None = None, schedds: Iterable[str] = (), timeout: Duration = settings.DEFAULT_TIMEOUT
) -> list[Release]:
    """Permanently open every job's gate, so that HTCondor schedules those jobs as usual."""
    timeout = settings.check_seconds("the timeout", timeout)
    to_collector = bindings.ChildBindings(timeout)
    with closing(to_collector), bindings.initial_query(pool):
        locations = bindings.locate(to_collector, pool, "Schedd")
    if not locations:
        raise MatchlogError("the collector lists no schedd, so no job was released: try again once they have reported")
    return _on_each(bindings.chosen(locations, settings.names(schedds)), timeout, True, _release)


def _on_each(locations: dict[str, Texts], timeout: float, may_write: bool, work: Callable[[Schedd], T]) -> list[T]:
    def run(location: Texts) -> T:
        with closing(bindings.ChildBindings(timeout, may_write)) as own:
            return work(Schedd(own, location))

    with ThreadPoolExecutor(_MAX_THREADS) as threads:
        return list(threads.map(run, locations.values()))


def _release(schedd: Schedd) -> Release:
    try:
        gated = int(schedd.call("totals", IS_GATED)["jobs"])
        # Open the gate before removing the lease: without a lease it could never open.
        is_open = set_on_all(schedd, f'{IS_GATED} && unparse({GATE}) != "true"', GATE, "true")
        if not (is_open and set_on_all(schedd, f'{IS_GATED} && unparse({GATE}) == "true"', LEASE, "undefined")):
            left = int(schedd.call("totals", IS_GATED)["jobs"])
            error = f"it refused to edit {count(left, 'job')}: {_IF_REFUSED}"
            return Release(schedd.name, max(0, gated - left), error)
        if gated:
            schedd.call("reschedule")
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
            knobs: Texts = collector.call(
                "knobs", location, f"({'|'.join([*_NEGOTIATOR_ADVICE, _SUBMITTER_CONSTRAINT])})$"
            )
            if PATIENCE not in knobs.pop(_SUBMITTER_CONSTRAINT, ""):
                yield Finding("negotiator", "advice", f"it would keep calling a frozen schedd: {_PRINT_CONFIG}")
            slow = {name: text for name, text in knobs.items() if text.isdigit() and int(text) > NEGOTIATOR_TIMEOUT}
            for name, seconds in slow.items():
                yield Finding("negotiator", "advice", _NEGOTIATOR_ADVICE[name].format(seconds))
            if not slow:
                yield Finding("negotiator", "ok", "its timers are short enough")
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
        check(_has_transform(knobs), "it gates new jobs", f"it does not gate new jobs: {_PRINT_CONFIG}")
        if _has_transform(knobs) and (gated := _gated(knobs)) != scope.constraint:
            advice = (
                f"it gates the jobs with {gated}, which is not what --user and --constraint say here. "
                "Steering needs a gate, and a gated job that is not steered waits out its first lease"
            )
            findings.append(Finding(subject, "advice", advice))
        exposed = [name for name in (LEASE, PIN, GATE) if name.lower() not in _items(knobs, "PROTECTED_JOB_ATTRS")]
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
        is_known = login in {known.partition("@")[0] for known in schedd.call("users")}
        advice = f"submit one job as {login} (a held one will do), or run condor_qusers -add {user}"
        if not is_known:  # Steering can start all the same, and keeps trying.
            findings.append(Finding(subject, "advice", f"it may refuse edits until it knows {user}: {advice}"))
    except CondorError as error:
        check(False, "", f"{'its configuration' if findings else 'its queue'} cannot be read ({error})")
    return findings


def _has_transform(knobs: Texts) -> bool:
    body = knobs.get(f"JOB_TRANSFORM_{TRANSFORM.upper()}", "")
    return TRANSFORM.lower() in _items(knobs, "JOB_TRANSFORM_NAMES") and all(
        name in body for name in (LEASE, PIN, GATE)
    )


def _gated(knobs: Texts) -> str:
    found = re.search(r"REQUIREMENTS\s+(.*\S)", knobs[f"JOB_TRANSFORM_{TRANSFORM.upper()}"])
    return found[1] if found else "true"


def _items(knobs: Texts, name: str) -> set[str]:
    return set(re.findall(r"[^\s,]+", knobs.get(name, "").lower()))
