"""Converts HTCondor's ads and configuration to events. Attributes are kept, except secrets such as claim ids."""

import math
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from operator import itemgetter

from msgspec.structs import replace

from matchlog.classad import Ad
from matchlog.classad.adfiles.attributes import is_plain
from matchlog.classad.config import Config
from matchlog.errors import InputError
from matchlog.events.model import FOREVER, MAX_GANG_MEMBERS, MachineOffer, Member, tally
from matchlog.events.types import JobSubmitted, MachineAdvertised, PoolConfigured, UserAdjusted

#: A grid site takes any number of matches, until its own Requirements say no.
SITE_CPUS = 1_000_000
MAX_MEMBERS_IN_ALL = 1_000_000
#: The prefix of the id given to a job that holds a dumped slot and is missing from the dump of the queue.
UNQUEUED = "claim-"
PARALLEL_UNIVERSE = "11"
GRID_UNIVERSE = "9"
#: The universes whose jobs ask the negotiator for no slot: scheduler (such as DAGMan), grid and local.
SLOTLESS_UNIVERSES = {
    "7": "local to their schedd",
    GRID_UNIVERSE: "in the grid universe",
    "12": "local to their schedd",
}
#: The schedd, the cluster, the proc, and the time of submission.
GLOBAL_JOB_ID = re.compile(r'"(.*)#(\d{1,18})\.(\d{1,18})(?:#(\d{1,12}))?"')
_HELD = 5

_DIGITS = re.compile(r"0|[1-9][0-9]{0,17}").fullmatch
_STRING = re.compile(r'"[^"\\\0]*+"').fullmatch

#: Secrets, which never enter a log. Histories and the bridge also drop what `is_private` names.
_SECRETS = frozenset(
    "capability childclaimids claimid claimidlist claimids env environment publicclaimid publicclaimids "  # noqa: SIM905
    "startdprincipal transferkey".split()
)
#: HTCondor has no one name for a job's expected run time. The first of these that is there counts.
_ESTIMATES = (
    "estimatedruntime",
    "expectedruntime",
    "requestwalltime",
    "requestruntime",
    "maxruntime",
    "batchruntime",
    "allowedexecuteduration",
    "allowedjobduration",
)
_NOT_RESOURCES = frozenset({"requestcpus", "requestvirtualmemory", "requestswap", *_ESTIMATES})
_REQUEST_ATTRIBUTES = frozenset(
    {"owner", "user", "requestcpus", "acctgroup", "accountinggroup", "jobprio", "speculative", "jobstatus", *_ESTIMATES}
)
#: The scheduling knobs that a schedd, or a DAGMan beside it, acts on.
SCHEDD_KNOB = re.compile(
    r"CLAIM_PARTITIONABLE_LEFTOVERS|SCHEDD_((MIN_)?INTERVAL|ENABLE_PER_USER_MATCH_LIMITS)"
    r"|MAX_CONCURRENT_UPLOADS(_PER_USER)?|SYSTEM_PERIODIC_(HOLD|RELEASE|REMOVE|VACATE)\w*|PERIODIC_EXPR_INTERVAL"
    r"|DAGMAN_HOLD_CLAIM_TIME"
)
SCHEDULING_KNOB = re.compile(
    r"NEGOTIATOR_|GROUP_|PREEMPTION_|PRIORITY_|CONCURRENCY_|CLAIM_|NICE_USER_|ALLOW_PSLOT_|USE_(GLOBAL_JOB|RESOURCE_REQ)"
    r"|(SLOT_TYPE_\d+_)?MODIFY_REQUEST_EXPR_|MUST_MODIFY_REQUEST_EXPRS$|HFS_|(ADD_)?SIGNIFICANT_ATTRIBUTES$"
    r"|(.*_(LIMIT|PRIO_FACTOR)|(SCHEDD_|FORCE_NEGOTIATOR_)?SLOT_WEIGHT|UID_DOMAIN|ACCOUNTANT_LOCAL_DOMAIN"
    r"|CONDOR_VERSION|MATCH_WORKING_CM_SLOTS|STARTD_(AD_REEVAL_EXPR|RESOURCE_PREFIX)|" + SCHEDD_KNOB.pattern + ")$"
)
_EXPRESSION_KNOB = re.compile(r".*_(RANK|REQUIREMENTS|CONSTRAINT|SORT_EXPR)|SLOT_WEIGHT|.*MODIFY_REQUEST_EXPR.*")


def schedd_of(texts: dict[str, str]) -> str:
    """The name with which a job's GlobalJobId begins, or an empty text."""
    return parts[1] if (parts := GLOBAL_JOB_ID.fullmatch(texts.get("globaljobid", ""))) else ""


def job_id(schedd: str, key: str) -> str:
    """A job's id. Cluster numbers repeat across schedds, so it may start with the schedd, as GlobalJobId does."""
    return f"{schedd}#{key}" if schedd else key


def split_job_id(name: str) -> tuple[str, str]:
    """The schedd and the rest, as `job_id` joined them. The `#2` that tells apart two jobs `12.0` is no schedd's."""
    if "#" not in name:
        return "", name
    schedd = name.rpartition(".")[0].rpartition("#")[0]
    return schedd, name[len(schedd) + 1 :] if schedd else name


def request_from_ad(ad: Ad, *, with_schedd: bool = False) -> JobSubmitted:
    """A job's request. One with `machine_count` above 1 is a gang of like members."""
    texts = ad.texts
    names = _request_names(tuple(texts))
    parsed = _literal_request(names, tuple(map(texts.__getitem__, names))) or _parse_request(ad, names)
    key = f"{_value(ad, 'clusterid')}.{_value(ad, 'procid', 0)}" if "clusterid" in texts else ""
    name = job_id(schedd_of(texts), key) if with_schedd else key
    request = replace(parsed, id=name, resources=parsed.resources.copy(), attrs=_without_secrets(texts))
    return gang_of([request] * hosts) if (hosts := _hosts(ad)) > 1 else request


@lru_cache(maxsize=256)
def _request_names(names: tuple[str, ...]) -> tuple[str, ...]:
    """The attributes that `_parse_request` reads. Most ads of a file have the same names."""
    return tuple(sorted(name for name in names if name in _REQUEST_ATTRIBUTES or _is_amount(name)))


def _is_amount(name: str) -> bool:
    """The schedd keeps a request as `Name_RAW` when it rounds `Name`."""
    is_request = name.startswith("request") and not name.startswith("requested")
    return is_request and not name.endswith("_raw") and name not in _NOT_RESOURCES


@lru_cache(maxsize=1024)
def _literal_request(names: tuple[str, ...], texts: tuple[str, ...]) -> JobSubmitted | None:
    """The request, cached since a cluster's jobs repeat it. None unless every attribute is a literal."""
    return _parse_request(Ad(dict(zip(names, texts, strict=True))), names) if all(map(is_plain, texts)) else None


def _parse_request(ad: Ad, names: tuple[str, ...]) -> JobSubmitted:
    amounts = {name.removeprefix("request"): _amount(ad, name) for name in names if _is_amount(name)}
    estimate = next((value for name in _ESTIMATES if name in names and (value := _number(ad, name) or 0) > 0), None)
    return JobSubmitted(
        id="",
        owner=_text(ad, "owner") or _text(ad, "user").partition("@")[0],
        cpus=_amount(ad, "requestcpus") or 1,
        estimate_ms=FOREVER if estimate is None else min(math.ceil(estimate * 1000), FOREVER),
        resources={resource: amount for resource, amount in amounts.items() if amount},
        group=_text(ad, "acctgroup") or _text(ad, "accountinggroup").partition("@")[0].rpartition(".")[0],
        priority=int(_number(ad, "jobprio") or 0),
        speculative=_value(ad, "speculative") is True,
        held=_number(ad, "jobstatus") == _HELD,
    )


def why_no_slot(texts: dict[str, str], has_site: bool = False) -> str | None:
    """Why a job takes no slot of the pool, or None if it does. A grid job takes one if it is matched to a site."""
    universe = texts.get("jobuniverse", "")
    if texts.get("routedtojobid", "").startswith('"') or texts.get("managed", "").lower() == '"external"':
        return "managed by a job router or a grid manager"
    return None if has_site and universe == GRID_UNIVERSE else SLOTLESS_UNIVERSES.get(universe)


def requests_from_ads(ads: Iterable[Ad], *, with_schedd: bool = False) -> Iterator[JobSubmitted]:
    """A request for each ad, except that a cluster in the parallel universe is one gang, under its first job's id."""
    members = 0
    jobs: dict[object, list[tuple[float, JobSubmitted]]] = {}
    for index, ad in enumerate(ads):
        request = request_from_ad(ad, with_schedd=with_schedd)
        if (members := members + len(request.members)) > MAX_MEMBERS_IN_ALL:
            raise InputError(f"these jobs have over {MAX_MEMBERS_IN_ALL:,} gang members between them")
        if _is_parallel(ad) and "clusterid" in ad.texts:  # A dump has its ads in no order.
            cluster = schedd_of(ad.texts), ad.texts["clusterid"]
            jobs.setdefault(cluster, []).append((_number(ad, "procid") or 0, request))
        else:
            jobs[index] = [(0, request)]
    for procs in jobs.values():
        yield procs[0][1] if len(procs) == 1 else gang_of([request for _, request in sorted(procs, key=itemgetter(0))])


def gang_of(requests: list[JobSubmitted]) -> JobSubmitted:
    """One job whose members are those requests, or their members. All else comes from the first."""
    members = [member for each in requests for member in each.members or [Member(each.cpus, each.resources)]]
    _check_gang_size(len(members))
    if sum(len(member.resources) for member in members) > MAX_MEMBERS_IN_ALL:
        raise InputError(
            f"a gang asks for at most {MAX_MEMBERS_IN_ALL:,} amounts: one for each resource of each member"
        )
    totals: dict[str, int] = {}
    for member in members:
        totals = tally(totals, member.resources)
    return replace(requests[0], cpus=sum(member.cpus for member in members), resources=totals, members=tuple(members))


def _is_parallel(ad: Ad) -> bool:
    return ad.texts.get("jobuniverse") == PARALLEL_UNIVERSE


def _hosts(ad: Ad) -> int:
    hosts = 1 if ad.texts.get("maxhosts", "1") == "1" else _amount(ad, "maxhosts")
    _check_gang_size(hosts)
    return hosts


def _check_gang_size(members: int) -> None:
    if members > MAX_GANG_MEMBERS:
        raise InputError(f"a gang has at most {MAX_GANG_MEMBERS:,} members, not {members:,}")


def offer_from_ad(ad: Ad) -> MachineAdvertised:
    """A slot, of the size in its ad. For a partitionable slot that excludes what its dynamic slots hold."""
    name, attrs = _text(ad, "name") or _text(ad, "machine"), _without_secrets(ad.texts)
    if not name:
        raise InputError("a slot's ad needs a Name")
    if is_site(attrs):
        return MachineAdvertised(name, SITE_CPUS, {"*": FOREVER}, attrs=attrs)
    names = _resource_names(_text(ad, "machineresources"))
    resources = {name: max(0, math.floor(n)) for name in names if (n := _number(ad, name)) is not None}
    is_partitionable = _value(ad, "partitionableslot") is True or _text(ad, "slottype").lower() == "partitionable"
    cpus = _amount(ad, "cpus") if "cpus" in attrs else 1
    return MachineAdvertised(name, cpus, resources, not is_partitionable, attrs)


@lru_cache(maxsize=256)
def _resource_names(stated: str) -> list[str]:
    return sorted({"memory", "disk", "gpus", *stated.lower().replace(",", " ").split()} - {"cpus", "swap"})


def is_site(attrs: dict[str, str]) -> bool:
    """Whether the ad stands for a grid site, which stays in the pool after a match."""
    return attrs.get("wantadrevaluate", "true" if "curmatches" in attrs else "").lower() == "true"


def has_consumption_policy(machine: MachineOffer) -> bool:
    return not machine.static and "consumptioncpus" in machine.attrs


def configured(config: Config) -> PoolConfigured:
    """The scheduling knobs that the files set. One that is set to nothing stays, since it switches a default off."""
    return PoolConfigured(
        {
            name: (config.expression(name) if _EXPRESSION_KNOB.fullmatch(name) else config.get(name)) or ""
            for name in sorted(config.origins())
            if SCHEDULING_KNOB.match(name)
        }
    )


def adjustments(userprio: Iterable[Ad]) -> list[UserAdjusted]:
    """Each submitter's priority, factor, floor and ceiling, from `condor_userprio`'s ads."""
    adjusted = []
    for ad in userprio:
        if ad.get("isaccountinggroup") is not True:
            factor, priority = _number(ad, "priorityfactor"), _number(ad, "priority")
            real = priority / factor if priority and factor else _number(ad, "realpriority")
            floor, ceiling = (None if (n := _number(ad, name)) is None else int(n) for name in ("floor", "ceiling"))
            if priority and not factor and not real:  # Only the product is known, and only the product matters.
                factor, real = priority, 1.0
            adjusted.append(UserAdjusted(_text(ad, "name"), factor or None, real or None, floor, ceiling))
    return adjusted


def _without_secrets(texts: dict[str, str]) -> dict[str, str]:
    if texts.keys().isdisjoint(_SECRETS):
        return texts
    return {name: text for name, text in texts.items() if name not in _SECRETS}


def _value(ad: Ad, name: str, default: object = None) -> object:
    """An attribute's value. Plain numbers and strings skip the compiler, since they seldom repeat."""
    if (text := ad.texts.get(name)) is None:
        return default
    return int(text) if _DIGITS(text) else text[1:-1] if _STRING(text) else ad[name]


def _text(ad: Ad, name: str) -> str:
    value = _value(ad, name)
    return value if isinstance(value, str) else ""


def _number(ad: Ad, name: str) -> float | None:
    value = _value(ad, name)
    return float(value) if isinstance(value, (int, float)) and abs(value) < FOREVER else None


def _amount(ad: Ad, name: str) -> int:
    return max(0, math.ceil(_number(ad, name) or 0))
