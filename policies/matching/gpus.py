"""Which GPUs a partitionable slot has left. `require_gpus` tests each one in the slot's `AvailableGPUs`."""

import re
from collections.abc import Iterable

from matchlog.classad import Ad, evaluate
from matchlog.events.model import Job, Share
from matchlog.policies.matching.jobads import Texts, job_ad

_GPU = re.compile(r"GPUs_\w+", re.IGNORECASE)


def with_all_gpus(slot: Texts, children: Iterable[Texts] = ()) -> Texts:
    """The slot's ad once its dynamic slots have given their GPUs back. Those that are offline stay out."""
    if "availablegpus" not in slot:
        return slot
    ads = [slot, *children]
    properties = {name: text for ad in ads for name, text in ad.items() if _GPU.fullmatch(name) and text[:1] == "["}
    gpus = {gpu.lower(): gpu for ad in ads for gpu in (*_named(ad, "assignedgpus"), *_available(ad))}
    for gpu in _named(slot, "offlinegpus"):
        gpus.pop(gpu.lower(), None)
    return properties | slot | _listing(gpus.values())


def without_held_gpus(slot: Texts, holders: Iterable[tuple[Job, Share]]) -> Texts:
    """The slot's ad once each job has taken the first GPUs that suit it."""
    left = _available(slot)
    for job, share in holders:
        if number := share.resources.get("gpus"):
            if "requiregpus" in job.attrs:
                ad = job_ad(job)
                unsuitable = {gpu for gpu in left if not _suits(gpu, ad, slot, job.started)}
                taken = sorted(left, key=unsuitable.__contains__)[:number]
            else:
                taken = left[:number]
            left = [gpu for gpu in left if gpu not in taken]
    return slot | _listing(left)


def _suits(gpu: str, job: Texts, slot: Texts, now: float) -> bool:
    return evaluate("countMatches(MY.RequireGPUs, TARGET.AvailableGPUs)", job, slot | _listing([gpu]), now=now) == 1


def _available(slot: Texts) -> list[str]:
    return _GPU.findall(slot.get("availablegpus", ""))


def _named(slot: Texts, attribute: str) -> list[str]:
    """From a list of ids, such as `GPU-a, GPU-b`, to the attributes that describe them."""
    ids = Ad(slot).get(attribute)
    words = ids.replace(",", " ").split() if isinstance(ids, str) else []
    return ["GPUs_" + re.sub(r"\W", "_", word, flags=re.ASCII) for word in words]


def _listing(gpus: Iterable[str]) -> Texts:
    return {"availablegpus": f"{{{', '.join(gpus)}}}"}
