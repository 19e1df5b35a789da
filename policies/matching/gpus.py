"""Which GPUs a partitionable slot has left. `require_gpus` tests each one in the slot's `AvailableGPUs`."""

from collections.abc import Iterable

from matchlog.classad import evaluate
from matchlog.events.ads.gpus import available_gpus, gpu_listing
from matchlog.events.model import Job, Share
from matchlog.policies.matching.ads import Texts, job_ad


def without_held_gpus(slot: Texts, holders: Iterable[tuple[Job, Share]]) -> Texts:
    """The slot's ad once each job has taken the first GPUs that suit it."""
    left = available_gpus(slot)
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
