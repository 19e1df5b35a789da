"""`require_gpus` in a live pool.

The log does not say which GPUs a job holds, so it may get any that its machine has, and all of them must suit it.
"""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from matchlog.errors import MatchlogError
from matchlog.events.model import Machine
from matchlog.events.types import JobSubmitted

_ALL_SUIT = "(countMatches(MY.RequireGPUs, TARGET.AllGPUs) == size(TARGET.AllGPUs))"


def all_gpus(attrs: dict[str, str]) -> dict[str, str]:
    """For a machine's ad, a copy of `AvailableGPUs` that does not shrink as jobs start."""
    return {"allgpus": attrs["availablegpus"]} if "availablegpus" in attrs else {}


def with_gpu_requirement(request: JobSubmitted) -> JobSubmitted:
    if "requiregpus" not in request.attrs or not request.resources.get("gpus"):
        return request
    requirements = f"({request.attrs.get('requirements', 'true')}) && {_ALL_SUIT}"
    return replace(request, attrs=request.attrs | {"requirements": requirements})


def check_gpus_exist(requests: Iterable[JobSubmitted], machines: Collection[Machine]) -> None:
    """Refuse a job that would stay idle because no machine describes such GPUs. An empty pool may yet get one."""
    for request in requests if machines else ():
        if request.attrs.get("requirements", "").endswith(_ALL_SUIT):
            from matchlog.classad import evaluate  # Work without expressions never loads the language.

            if not any(evaluate(_ALL_SUIT, request.attrs, each.attrs) is True for each in machines):
                raise MatchlogError(
                    f"no machine's GPUs all meet require_gpus ({request.attrs['requiregpus']}); "
                    "a startd describes them as in --attr 'AvailableGPUs={[Capability = 8.0], [Capability = 8.0]}'"
                )
