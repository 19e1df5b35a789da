"""The gate that a schedd applies to each job before it starts it, and which jobs have one.

While its cluster's lease lasts, a gated job starts only on the slots that its pin names. Then it starts as usual.
"""

import getpass
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Final, NamedTuple, Self

from matchlog.classad import Ad, ParseError, evaluate
from matchlog.classad.syntax import parse_expression, unparse
from matchlog.classad.values import is_true, literal
from matchlog.errors import MatchlogError
from matchlog.runtime.condor.bindings import Texts
from matchlog.runtime.condor.settings import DEFAULT_LEASE, check_lease, names
from matchlog.units import Duration

TRANSFORM: Final = "Matchlog"
LEASE: Final = "MatchlogLease"
PIN: Final = "MatchlogPin"
#: The schedd offers a claim to the job with the highest value, so a pin's rank goes here.
RANK: Final = "PreJobPrio1"
#: Marks the held job whose release asks for a negotiation.
TRIGGER: Final = "MatchlogTrigger"
#: The lease of a job that has been handed back to HTCondor for good.
RELEASED: Final = "0"
IS_GATED: Final = f"isString({PIN}) && {LEASE} =!= {RELEASED} && {TRIGGER} =!= true"
#: What the first release's configuration put in each job's Requirements, and in the negotiator's constraint.
OLD_GATE: Final = "MatchlogGate"
OLD_PATIENCE: Final = "MatchlogPatience"

GANG: Final = "it is a gang, and pins cannot start the members of one together"
_NOT_VANILLA: Final = "only vanilla jobs can be steered"
_OUT_OF_SCOPE: Final = "it is outside the users or the constraint being steered"
_UNGATED: Final = "it has no gate (it was submitted before the setup, or has been released from it)"
_OLD = "it has the gate of an earlier release: `matchlog condor setup` says what to replace"

_RANKED = re.compile(rf'ifThenElse\({PIN} != "", ?(\d+), ?(.*)\)', re.DOTALL)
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
        if OLD_GATE.lower() in ad:
            return _OLD
        if not is_gated(ad):
            return _UNGATED
        return f"its match depends on {min(withheld)}, which may hold a secret and is not logged" if withheld else ""


def is_gang(ad: Texts) -> bool:
    return ad.get("jobuniverse") == "11" or ad.get("maxhosts", "1") != "1"


def is_gated(ad: Texts) -> bool:
    return ad.get(PIN.lower(), "").startswith('"') and ad.get(LEASE.lower()) != RELEASED


class Pin(NamedTuple):
    """Where a job may start next. A partitionable slot's name also admits the submitter's claims on that slot."""

    slots: tuple[str, ...] = ()
    #: Of the jobs that are pinned to a claim, the highest takes it.
    rank: int = 0

    @classmethod
    def of(cls, ad: Texts) -> "Pin":
        text, starts = Ad(ad).get(PIN), f"#{ad.get('numjobstarts', '0')}"
        parts = text.split(",") if isinstance(text, str) else []
        slots = tuple(part.removesuffix(starts) for part in parts if part.endswith(starts))
        ranked = _RANKED.fullmatch(ad.get(RANK.lower(), ""))
        return cls(slots, int(ranked[1]) if ranked and slots else 0)

    def texts(self, starts: int, own_rank: str) -> Texts:
        """The attributes to set. A pin is good for one start, so that an evicted job waits for a new decision."""
        if not self.slots:
            return {PIN: '""'}
        rank = f'ifThenElse({PIN} != "",{self.rank},{own_rank})'  # With no pin, the owner's value holds again.
        return {RANK: rank, PIN: literal(",".join(f"{slot}#{starts}" for slot in self.slots))}


def as_submitted(ad: Texts) -> Texts:
    """The ad without what steering has written in it, which is how a policy must see the job."""
    own = {name: text for name, text in ad.items() if name not in (LEASE.lower(), PIN.lower())}
    if ranked := _RANKED.fullmatch(own.get(RANK.lower(), "")):
        own[RANK.lower()] = ranked[2]
        if ranked[2] == "undefined":
            del own[RANK.lower()]
    return own | {OLD_GATE.lower(): "true"} if OLD_GATE.lower() in own else own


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
    # Each odd part of the gate is needed:
    # - The schedd also evaluates it with no JOB, and skips it if that gives a boolean. `JobUniverse > 0` does not.
    # - `eval` hides the lease from autoclustering, which would otherwise make an autocluster of each cluster.
    # - The schedd tests the gate again on the new dynamic slot, and `replace` gives that its parent's name.
    # - 23.9 simplifies `?:` to an error when there is no SLOT yet.
    return f"""\
# For each schedd that matchlog steers.
JOB_TRANSFORM_NAMES = $(JOB_TRANSFORM_NAMES) {TRANSFORM}
JOB_TRANSFORM_{TRANSFORM} @=end
  REQUIREMENTS {scope}
  SET {PIN} ""
@end
MatchlogUngated = (JOB.JobUniverse > 0 && !isString(JOB.{PIN}))
MatchlogLapsed = eval("time() > (JOB.{LEASE} ?: (JOB.QDate + {seconds}))")
MatchlogParent = replace("_[0-9]+@", SLOT.Name, "@")
MatchlogNames = strcat(SLOT.Name, "#", JOB.NumJobStarts, ",", $(MatchlogParent), "#", JOB.NumJobStarts)
MatchlogNamed = (SLOT.Name == "" ? false : stringListsIntersect(JOB.{PIN}, $(MatchlogNames), ","))
MatchlogPinned = (isString(JOB.{PIN}) && JOB.{PIN} != "" && $(MatchlogNamed))
MatchlogOpen = ($(MatchlogUngated) || $(MatchlogLapsed) || $(MatchlogPinned))
START_VANILLA_UNIVERSE = ($(START_VANILLA_UNIVERSE:true)) && $(MatchlogOpen)
PROTECTED_JOB_ATTRS = $(PROTECTED_JOB_ATTRS) {LEASE} {PIN}
QUEUE_SUPER_USERS = $(QUEUE_SUPER_USERS) {login}
"""
