"""A machine's ClassAd: what it advertised, updated for the jobs that it now holds."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from matchlog.classad import Ad, evaluate
from matchlog.classad.values import literal
from matchlog.events.ads.convert import is_site
from matchlog.events.ads.gpus import available_gpus, gpu_listing
from matchlog.events.model import FOREVER, UNMETERED, Job, Machine, MachineOffer, Share, host_of
from matchlog.policies.matching.job_ad import Texts, job_ad

Holders = Sequence[tuple[Job, Share]]

#: What an ad says of memory or disk that the machine does not meter.
UNMETERED_AMOUNT = str(2**40)
#: What a claim adds to a slot's ad, or changes there. The first of them read the clock.
TIMED_BY_CLAIM = frozenset({"totaljobruntime", "retirementtimeremaining"})
SET_BY_CLAIM = TIMED_BY_CLAIM | {"state", "activity", "remoteuser", "remoteowner", "accountinggroup", "currentrank"}
_SLOT_NUMBER = re.compile(r"slot([1-9][0-9]{0,8})(?:_[0-9]+)?@")


def slot_ad(machine: Machine, holders: Holders) -> Texts:
    """The machine's ad with those jobs on it. Do not change the result, which may be the machine's own `attrs`."""
    ad = machine.attrs if "name" in machine.attrs else _typed(machine) | machine.attrs
    if "requirements" not in ad:
        ad = ad | {"requirements": "START" if "start" in ad else "true"}
    if machine.static:
        return ad if not holders or is_claimed_in_ad(machine) else ad | _claim(ad, holders[-1][0])
    if is_site(ad):
        return ad | {"curmatches": f"({ad.get('curmatches', '0')}) + {len(holders)}"}
    if machine.used.get("gpus") and "availablegpus" in ad:
        ad = without_held_gpus(ad, holders)
    ad = ad.copy()
    for name in (*machine.resources, "cpus"):
        if "*" not in name:
            ad[name] = _amount_text(machine.free(name))
    ad["numdynamicslots"] = _amount_text(len(holders))
    return ad


@lru_cache(maxsize=4096)  # A column finds a text that it has seen sooner if it is the same object.
def _amount_text(amount: int) -> str:
    return str(max(0, amount))


def claim_ad(machine: Machine, job: Job, share: Share) -> Texts:
    """The slot that one job holds: a static slot itself, or the dynamic slot that HTCondor would have made for it."""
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
    """Whether the slot was already claimed in the dump that it came from."""
    return machine.attrs.get("state") in ('"Claimed"', '"Preempting"')


def retirement_time(ad: Texts, job: Job, now: float) -> float:
    """The seconds that a claimed slot promises its job. A job may ask for fewer, but not for more."""
    own = job_ad(job)
    promised = evaluate("MY.MaxJobRetirementTime", ad, own, now=now)
    asked = evaluate("MY.MaxJobRetirementTime", own, ad, now=now)
    if not isinstance(promised, int | float):
        return 0
    return min(promised, asked) if isinstance(asked, int | float) else promised


def quoted_host(machine: Machine) -> str:
    """The computer that a slot is part of, as expression text."""
    return machine.attrs.get("machine") or literal(host_of(machine.name))


def slot_number(machine: MachineOffer) -> str:
    named = _SLOT_NUMBER.match(machine.name)
    return machine.attrs.get("slotid") or (named[1] if named else "1")


def without_held_gpus(slot: Texts, holders: Iterable[tuple[Job, Share]]) -> Texts:
    """The slot's ad with each job's GPUs removed from `AvailableGPUs`. A job takes the first that suit it."""
    if not (left := available_gpus(slot)):  # The list may describe its GPUs in place, without names to tell them apart.
        return slot
    for job, share in holders:
        if number := share.resources.get("gpus"):
            if "requiregpus" in job.attrs:
                ad = job_ad(job)
                unsuitable = {gpu for gpu in left if not _suits(gpu, ad, slot, job.started)}
                taken = sorted(left, key=unsuitable.__contains__)[:number]
            else:
                taken = left[:number]
            left = [gpu for gpu in left if gpu not in taken]
    return slot | gpu_listing(left)


def _suits(gpu: str, job: Texts, slot: Texts, now: float) -> bool:
    return evaluate("countMatches(MY.RequireGPUs, TARGET.AvailableGPUs)", job, slot | gpu_listing([gpu]), now=now) == 1


def _typed(machine: Machine) -> Texts:
    sizes = {name: str(amount) for name, amount in machine.resources.items() if "*" not in name and amount < FOREVER}
    sizes = dict.fromkeys(sorted(UNMETERED), UNMETERED_AMOUNT) | {"gpus": "0"} | sizes | {"cpus": str(machine.cpus)}
    return {
        **sizes,
        **{f"total{name}": size for name, size in sizes.items()},
        **{f"totalslot{name}": size for name, size in sizes.items()},
        "name": literal(machine.name),
        "machine": quoted_host(machine),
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
