"""A job as expressions see it: its attributes, over those that follow from its typed fields.

A machine as expressions see it: what it advertised, under what its jobs have changed since.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

from msgspec.structs import replace

from matchlog.classad import Ad, ParseError, evaluate
from matchlog.classad.analysis import clauses
from matchlog.classad.values import literal
from matchlog.events.ads.convert import is_site
from matchlog.events.model import FOREVER, UNMETERED, Job, Machine, MachineOffer, Share
from matchlog.policies.matching.gpus import without_held_gpus

Texts = dict[str, str]

_RESOURCE_CLAUSE = re.compile(r"target\.(\w+) >= (?:my\.)?request(\1)")
AFFINITY = ("apart", "apartby", "near", "nearby")
_BARE_WORD = re.compile(r"(?!(?:true|false|undefined|error)$|(?:my|target)\.)[a-z_][\w.-]*", re.ASCII | re.IGNORECASE)
_ALWAYS_IN_ADS = frozenset({"cpus", "memory", "disk", "gpus"})


_quoted = lru_cache(maxsize=4096)(literal)


def job_ad(job: Job) -> Texts:
    cluster, _, proc = job.id.partition(".")
    ad = {
        "owner": (owner := _quoted(job.owner)),
        "user": owner,
        "clusterid": cluster if _is_integer(cluster) else "undefined",
        "procid": proc if _is_integer(proc) else "0",
        "qdate": str(job.submitted_ms // 1000),
        "jobuniverse": "5",
        "requestcpus": str(job.cpus),
        "requestmemory": "0",
        "requestdisk": "0",
        "requirements": "true",
    }
    for name, amount in job.resources.items():
        ad[f"request{name}"] = str(amount)
    if job.group:
        ad["acctgroup"], ad["accountinggroup"] = literal(job.group), literal(f"{job.group}.{job.owner}")
    ad |= job.attrs
    ad["jobprio"] = str(job.priority)
    if not job.resources.keys() <= _ALWAYS_IN_ADS:
        ad["requirements"] = _without_resource_clauses(ad["requirements"], frozenset(job.resources) - _ALWAYS_IN_ADS)
    if "apart" in ad or "near" in ad:
        ad |= {name: _as_meant(ad[name], ad) for name in AFFINITY if name in ad}
    if ad.get("apart", "undefined") != "undefined":
        ad["requirements"] = f"({ad['requirements']}) && !member(MY.Apart, TARGET.ChildApart{_scope(ad, 'apart')})"
    if "near" in ad:
        ad["nearrank"] = f"member(MY.Near, TARGET.ChildNear{_scope(ad, 'near')})"
    return ad


def member_of(job: Job, cpus: int, resources: dict[str, int]) -> Job:
    """One part of a gang or a spread job, as a job that asks for that part alone."""
    amounts = {f"request{name}": str(resources.get(name, 0)) for name in job.resources} | {"requestcpus": str(cpus)}
    return replace(job, cpus=cpus, resources=resources, members=(), spread=False, attrs=job.attrs | amounts)


def _as_meant(text: str, ad: Texts) -> str:
    """As an expression, `+ApartBy = Rack` would be UNDEFINED, and the rule would silently not hold."""
    return _quoted(text) if _BARE_WORD.fullmatch(text) and text.lower() not in ad else text


def _is_integer(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 19 and (text == "0" or text[0] != "0")


def _scope(ad: Texts, kind: str) -> str:
    by = Ad(ad).get(f"{kind}by")
    return f"_by_{by}" if isinstance(by, str) and re.fullmatch(r"\w+", by, re.ASCII) else ""


@lru_cache(maxsize=4096)
def _without_resource_clauses(requirements: str, resources: frozenset[str]) -> str:
    """The plan checks amounts itself. Were these clauses kept, each new name would need a column of its own."""
    try:
        parts = clauses(requirements)
    except ParseError:
        return requirements
    kept = [part for part in parts if not ((hit := _RESOURCE_CLAUSE.fullmatch(part.lower())) and hit[1] in resources)]
    return requirements if kept == parts else " && ".join(f"({part})" for part in kept or ["true"])


Holders = Sequence[tuple[Job, Share]]

#: What an ad says of memory or disk that the machine does not meter.
PLENTY = str(2**40)
_SLOT_NUMBER = re.compile(r"slot([1-9][0-9]{0,8})(?:_[0-9]+)?@")


def slot_ad(machine: Machine, holders: Holders) -> Texts:
    """The result may be the machine's own `attrs`, so it is not to be changed."""
    ad = machine.attrs if "name" in machine.attrs else _typed(machine) | machine.attrs
    if "requirements" not in ad:
        ad = ad | {"requirements": "START" if "start" in ad else "true"}
    if machine.static:
        return ad if not holders or is_claimed_in_ad(machine) else ad | _claim(ad, holders[-1][0])
    if is_site(ad):
        return ad | {"curmatches": f"({ad.get('curmatches', '0')}) + {len(holders)}"}
    if machine.used.get("gpus") and "availablegpus" in ad:
        ad = without_held_gpus(ad, holders)
    free = {name: str(max(0, machine.free(name))) for name in machine.resources if "*" not in name}
    return ad | free | {"cpus": str(max(0, machine.free_cpus)), "numdynamicslots": str(len(holders))}


def claim_ad(machine: Machine, job: Job, share: Share) -> Texts:
    """The slot that one job holds: a static slot itself, or the dynamic slot that HTCondor would have cut for it."""
    ad = slot_ad(machine, [(job, share)])
    if machine.static:
        return ad
    amounts = {name: str(share.resources.get(name, 0)) for name in machine.resources if "*" not in name}
    kind = {"cpus": str(share.cpus), "partitionableslot": "false", "dynamicslot": "true", "slottype": '"Dynamic"'}
    ad = ad | amounts | kind
    if "availablegpus" in ad:  # Which of them the job holds is not recorded.
        ad["availablegpus"] = machine.attrs["availablegpus"]
    return ad | _claim(ad, job)


def is_claimed_in_ad(machine: MachineOffer) -> bool:
    """Whether it came from a dump that already tells of its job."""
    return machine.attrs.get("state") in ('"Claimed"', '"Preempting"')


def retirement_time(ad: Texts, job: Job, now: float) -> float:
    """The seconds that a claimed slot promises its job. A job may ask for fewer, but not for more."""
    own = job_ad(job)
    promised = evaluate("MY.MaxJobRetirementTime", ad, own, now=now)
    asked = evaluate("MY.MaxJobRetirementTime", own, ad, now=now)
    if not isinstance(promised, int | float):
        return 0
    return min(promised, asked) if isinstance(asked, int | float) else promised


def host_of(machine: Machine) -> str:
    """The computer that a slot is part of, as expression text."""
    return machine.attrs.get("machine") or literal(machine.name.rpartition("@")[2])


def slot_number(machine: MachineOffer) -> str:
    named = _SLOT_NUMBER.match(machine.name)
    return machine.attrs.get("slotid") or (named[1] if named else "1")


def _typed(machine: Machine) -> Texts:
    sizes = {name: str(amount) for name, amount in machine.resources.items() if "*" not in name and amount < FOREVER}
    sizes = dict.fromkeys(sorted(UNMETERED), PLENTY) | {"gpus": "0"} | sizes | {"cpus": str(machine.cpus)}
    return {
        **sizes,
        **{f"total{name}": size for name, size in sizes.items()},
        **{f"totalslot{name}": size for name, size in sizes.items()},
        "name": literal(machine.name),
        "machine": host_of(machine),
        "slotid": slot_number(machine),
        "slottype": '"Static"' if machine.static else '"Partitionable"',
        "partitionableslot": literal(not machine.static),
        "state": '"Unclaimed"',
        "activity": '"Idle"',
        "rank": "0.0",
        "currentrank": "0.0",
    }


def _claim(ad: Texts, job: Job) -> Texts:
    own = job_ad(job)
    claim = {
        "state": '"Claimed"',
        "activity": '"Busy"',
        "remoteuser": own["user"],
        "remoteowner": own["user"],
        "totaljobruntime": f"time() - {job.started_ms // 1000}" if job.shares else "0",
    }
    if isinstance(group := Ad(own).get("accountinggroup"), str):
        _, at, domain = str(Ad(own)["user"]).partition("@")
        claim["accountinggroup"] = literal(f"{group}{at}{domain}")
    if ad.get("maxjobretirementtime", "0") != "0":
        grace = retirement_time(ad | claim, job, job.started)
        claim["retirementtimeremaining"] = f"{literal(grace)} - MY.TotalJobRunTime"
    if ad.get("rank", "0.0") != "0.0":
        rank = evaluate("MY.Rank", ad, own, now=job.started)
        claim["currentrank"] = literal(float(rank) if isinstance(rank, int | float) else 0.0)
    return claim
