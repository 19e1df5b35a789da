"""A busy slot's ad, as it would be with no job on it."""

import re

from matchlog.classad import Ad
from matchlog.events.ads.convert import offer_from_ad
from matchlog.events.ads.gpus import with_all_gpus
from matchlog.events.model import FOREVER

__all__ = ["amounts", "emptied", "is_a", "parent_name"]

#: The attributes that describe a slot's running job, or its dynamic slots.
_CLAIM_ATTRIBUTE = re.compile(
    r"child.*|remote.*|preempting.*|total(claim|job)(run|suspend)time|accountinggroup|clientmachine|concurrencylimits"
    r"|globaljobid|job(id|start|universe)|(image|executable|residentset)size|(cpus|disk|memory)usage|niceuser"
    r"|dynamicslot|dslotid|parentslotid|draining.*|drainreason|claimendtime|lastperiodiccheckpoint|resourceconflict"
)
_UNCLAIMED = {"state": '"Unclaimed"', "activity": '"Idle"'}
_RESET = {"currentrank": "0.0", "numdynamicslots": "0", "retirementtimeremaining": "0"}
_DYNAMIC_SUFFIX = re.compile(r"_\d+(?=@|$)")


def is_a(ad: Ad, kind: str) -> bool:
    """Whether the slot is `dynamic`, or `partitionable`."""
    return ad.get(f"{kind}slot") is True or str(ad.get("slottype")).lower() == kind


def parent_name(name: str) -> str:
    """From `slot1_4@host` to `slot1@host`."""
    return _DYNAMIC_SUFFIX.sub("", name, count=1)


def amounts(ad: Ad) -> dict[str, int]:
    offer = offer_from_ad(ad)
    return {"cpus": offer.cpus, **offer.resources}


def emptied(ad: Ad, children: list[Ad]) -> Ad:
    """The slot unclaimed, with what its dynamic slots hold given back."""
    texts = {name: _RESET.get(name, text) for name, text in ad.texts.items() if not _CLAIM_ATTRIBUTE.fullmatch(name)}
    if is_a(ad, "partitionable"):
        shares = list(map(amounts, children))
        for name, left in amounts(ad).items():
            total = ad.get(f"totalslot{name}")
            if not isinstance(total, int | float) or not 0 <= total < FOREVER:
                total = left + sum(share.get(name, 0) for share in shares)
            texts[name] = str(int(total))
        texts = with_all_gpus(texts, (child.texts for child in children))
    # A slot that is draining or changing hands advertises false in place of its own Requirements.
    if texts.get("requirements", "").lower() == "false" and "start" in texts:
        texts["requirements"] = "START && WithinResourceLimits" if "withinresourcelimits" in texts else "START"
    return Ad(texts | _UNCLAIMED)
