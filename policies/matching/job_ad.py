"""A job's ClassAd: attributes derived from its typed fields, overridden by its own."""

import re
from functools import lru_cache

from msgspec.structs import replace

from matchlog.classad import Ad, ParseError
from matchlog.classad.analysis import clauses
from matchlog.classad.values import literal
from matchlog.events.ads.convert import split_job_id
from matchlog.events.model import FAILED_MACHINES, Job

Texts = dict[str, str]

_RESOURCE_CLAUSE = re.compile(r"target\.(\w+) >= (?:my\.)?request(\1)")
AFFINITY = ("apart", "apartby", "near", "nearby")
_BARE_WORD = re.compile(r"(?!(?:true|false|undefined|error)$|(?:my|target)\.)[a-z_][\w.-]*", re.ASCII | re.IGNORECASE)
_ALWAYS_IN_ADS = frozenset({"cpus", "memory", "disk", "gpus"})


_quoted = lru_cache(maxsize=4096)(literal)


def job_ad(job: Job) -> Texts:
    cluster, _, proc = split_job_id(job.id)[1].partition(".")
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
        ad |= {name: _quote_bare_word(ad[name], ad) for name in AFFINITY if name in ad}
    if ad.get("apart", "undefined") != "undefined":
        ad["requirements"] = f"({ad['requirements']}) && !member(MY.Apart, TARGET.ChildApart{_scope(ad, 'apart')})"
    if FAILED_MACHINES in ad:
        ad["requirements"] = f"({ad['requirements']}) && !member(TARGET.Machine, MY.FailedMachines)"
    if "near" in ad:
        ad["nearrank"] = f"member(MY.Near, TARGET.ChildNear{_scope(ad, 'near')})"
    return ad


def member_of(job: Job, cpus: int, resources: dict[str, int]) -> Job:
    """One part of a gang or a spread job, as a job that asks for that part alone."""
    amounts = {f"request{name}": str(resources.get(name, 0)) for name in job.resources} | {"requestcpus": str(cpus)}
    return replace(job, cpus=cpus, resources=resources, members=(), spread=False, attrs=job.attrs | amounts)


def _quote_bare_word(text: str, ad: Texts) -> str:
    """Quote a bare word. Otherwise `+ApartBy = Rack` would be UNDEFINED, and the rule would silently not apply."""
    return _quoted(text) if _BARE_WORD.fullmatch(text) and text.lower() not in ad else text


def _is_integer(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 19 and (text == "0" or text[0] != "0")


def _scope(ad: Texts, kind: str) -> str:
    by = Ad(ad).get(f"{kind}by")
    return f"_by_{by}" if isinstance(by, str) and re.fullmatch(r"\w+", by, re.ASCII) else ""


@lru_cache(maxsize=4096)
def _without_resource_clauses(requirements: str, resources: frozenset[str]) -> str:
    """Drop the clauses on custom resources. The plan checks those amounts, and each name would cost a column."""
    try:
        parts = clauses(requirements)
    except ParseError:
        return requirements
    kept = [part for part in parts if not ((hit := _RESOURCE_CLAUSE.fullmatch(part.lower())) and hit[1] in resources)]
    return requirements if kept == parts else " && ".join(f"({part})" for part in kept or ["true"])
