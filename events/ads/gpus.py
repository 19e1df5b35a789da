"""The GPUs that a slot's ad lists in `AvailableGPUs`."""

import re
from collections.abc import Iterable

from matchlog.classad import Ad

_GPU = re.compile(r"GPUs_\w+", re.IGNORECASE)


def with_all_gpus(slot: dict[str, str], children: Iterable[dict[str, str]] = ()) -> dict[str, str]:
    """The slot's ad once its dynamic slots have given their GPUs back. Those that are offline stay out."""
    if "availablegpus" not in slot:
        return slot
    ads = [slot, *children]
    properties = {name: text for ad in ads for name, text in ad.items() if _GPU.fullmatch(name) and text[:1] == "["}
    gpus = {gpu.lower(): gpu for ad in ads for gpu in (*_named(ad, "assignedgpus"), *available_gpus(ad))}
    for gpu in _named(slot, "offlinegpus"):
        gpus.pop(gpu.lower(), None)
    return properties | slot | gpu_listing(gpus.values())


def available_gpus(slot: dict[str, str]) -> list[str]:
    return _GPU.findall(slot.get("availablegpus", ""))


def gpu_listing(gpus: Iterable[str]) -> dict[str, str]:
    return {"availablegpus": f"{{{', '.join(gpus)}}}"}


def _named(slot: dict[str, str], attribute: str) -> list[str]:
    """From a list of ids, such as `GPU-a, GPU-b`, to the attributes that describe them."""
    ids = Ad(slot).get(attribute)
    words = ids.replace(",", " ").split() if isinstance(ids, str) else []
    return ["GPUs_" + re.sub(r"\W", "_", word, flags=re.ASCII) for word in words]
