"""The gate that a schedd puts in each job's Requirements, and which jobs get one.

While its lease lasts, a gated job matches only the slot that its pin names. Once the lease ends it matches as usual.
"""

import getpass
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Final, Self

from matchlog.classad import Ad, ParseError, evaluate
from matchlog.classad.syntax import parse_expression, unparse
from matchlog.classad.values import is_true, literal
from matchlog.errors import MatchlogError
from matchlog.policies.matching.layout import safe_references
from matchlog.runtime.condor.bindings import Texts
from matchlog.runtime.condor.settings import DEFAULT_LEASE, check_lease, names
from matchlog.units import Duration

TRANSFORM: Final = "Matchlog"
LEASE: Final = "MatchlogLease"
PIN: Final = "MatchlogPin"
GATE: Final = "MatchlogGate"
#: An attribute of submitter ads: the negotiator skips a schedd that has sent no update for this many seconds.
PATIENCE: Final = "MatchlogPatience"
NEGOTIATOR_TIMEOUT: Final = 5
IS_GATED: Final = f"{LEASE} =!= undefined"
_IS_RESPONSIVE: Final = f"(time() - LastHeardFrom > {PATIENCE}) =!= true"

GANG: Final = "it is a gang, and pins cannot start the members of one together"
_NOT_VANILLA: Final = "only vanilla jobs can be steered"
_OUT_OF_SCOPE: Final = "it is outside the users or the constraint being steered"
_UNGATED: Final = "it has no gate (it was submitted before the setup, or has been released from it)"

_LOGIN = re.compile(r"\w[\w.@-]*", re.ASCII)


@dataclass(frozen=True)
class Scope:
    """The jobs to steer, as one expression that a schedd and this process both evaluate."""

    constraint: str

    @classmethod
    def of(cls, users: Iterable[str] = (), constraint: str | None = None) -> Self:
        parts = ["JobUniverse == 5", "(MaxHosts ?: 1) == 1"]
        if users := names(users):
            tests = (f"{'User' if '@' in name else 'Owner'} =?= {literal(name)}" for name in users)
            parts.append(f"({' || '.join(tests)})")
        if constraint is not None:
            try:  # Parsed on its own, so that an unbalanced bracket cannot change the other parts.
                parts.append(f"({unparse(parse_expression(constraint))})")
            except ParseError as error:
                raise MatchlogError(f"the constraint is not a ClassAd expression: {error}") from None
        return cls(" && ".join(parts))

    def exclusion(self, ad: Texts, now: float, withheld: Collection[str]) -> str:
        """Why a job is left to HTCondor, or "" if it is to be steered.

        `withheld` are the private attributes that its match depends on, which the policy cannot see.
        """
        if is_gang(ad):
            return GANG
        if ad.get("jobuniverse") != "5":
            return _NOT_VANILLA
        if not is_true(evaluate(self.constraint, ad, now=now)):
            return _OUT_OF_SCOPE
        is_read = GATE.lower() in safe_references(ad.get("requirements", "true")).names
        if not (is_read and ad.get(LEASE.lower(), "").isdigit()):
            return _UNGATED
        return f"its match depends on {min(withheld)}, which may hold a secret and is not logged" if withheld else ""


def is_gang(ad: Texts) -> bool:
    return ad.get("jobuniverse") == "11" or ad.get("maxhosts", "1") != "1"


def pin_text(slot: str, starts: int) -> str:
    """A pin is good for one start, so that an evicted job waits for a new decision."""
    return literal(f"{slot}#{starts}" if slot else "")


def pinned_slot(ad: Texts) -> str:
    """The slot on which the job's pin would let it start next, if any."""
    pin = Ad(ad).get(PIN)
    slot, _, starts = pin.rpartition("#") if isinstance(pin, str) else ("", "", "")
    return slot if starts == ad.get("numjobstarts", "0") else ""


def gate_config(
    *,
    login: str | None = None,
    users: Iterable[str] = (),
    constraint: str | None = None,
    lease: Duration = DEFAULT_LEASE,
) -> str:
    """The configuration that a pool needs before `login`, by default the caller, can steer. It needs no pool."""
    login = getpass.getuser() if login is None else login
    if not _LOGIN.fullmatch(login):
        raise MatchlogError(f"{login!r} is not a login: use letters, digits and . _ - @")
    scope, seconds = Scope.of(users, constraint).constraint, check_lease(lease)
    if found := re.search(r"[$\\]", scope):  # $ starts a macro, and releases differ on what \ escapes.
        what = "a $" if found[0] == "$" else "a backslash, a quote or a control character in a string"
        raise MatchlogError(f"HTCondor's configuration cannot hold a user or a constraint with {what}")
    # Each distinct lease makes an autocluster, so new jobs' leases are rounded up.
    # Older schedds let the negotiator's session last two SCHEDD_INTERVALs, and newer ones require at least 60 s.
    return f"""\
# For each schedd that matchlog steers.
JOB_TRANSFORM_NAMES = $(JOB_TRANSFORM_NAMES) {TRANSFORM}
JOB_TRANSFORM_{TRANSFORM} @=end
  REQUIREMENTS {scope}
  EVALSET {LEASE} quantize(time() + {seconds}, {seconds // 3})
  SET {PIN} ""
  SET {GATE} time() > MY.{LEASE} || MY.{PIN} == strcat(TARGET.Name, "#", MY.NumJobStarts)
  SET Requirements ($(MY.Requirements)) && MY.{GATE}
@end
PROTECTED_JOB_ATTRS = $(PROTECTED_JOB_ATTRS) {LEASE} {PIN} {GATE}
QUEUE_SUPER_USERS = $(QUEUE_SUPER_USERS) {login}
SCHEDD_INTERVAL = 30
{PATIENCE} = $(SCHEDD_INTERVAL) + 15
SCHEDD_ATTRS = $(SCHEDD_ATTRS) {PATIENCE}
# For the negotiator, which would otherwise wait 30 s for each submitter of a frozen schedd, in every cycle.
NEGOTIATOR_SUBMITTER_CONSTRAINT = ($(NEGOTIATOR_SUBMITTER_CONSTRAINT:true)) && {_IS_RESPONSIVE}
NEGOTIATOR_TIMEOUT = {NEGOTIATOR_TIMEOUT}
NEGOTIATOR_PREFETCH_REQUESTS_MAX_TIME = {NEGOTIATOR_TIMEOUT}
"""
