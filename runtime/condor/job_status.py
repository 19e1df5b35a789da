"""Reads a job's status, request and slots from its ad in a schedd's queue."""

from enum import Enum
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from matchlog.classad import Ad
from matchlog.events.ads.convert import gang_of, job_id, request_from_ad
from matchlog.events.ads.hidden import is_kept
from matchlog.events.model import JobRequest, Share
from matchlog.events.types import JobSubmitted
from matchlog.policies.matching.concurrency_limits import parse_limits
from matchlog.runtime.condor.bindings import Texts, key_of
from matchlog.runtime.condor.gate import RANK, Pin, Scope, as_submitted, is_gang
from matchlog.runtime.condor.privacy import public, scrubbed_reason, withheld


class Phase(Enum):
    IDLE = "idle"
    HELD = "held"
    #: Marked as running, a moment before the schedd writes down where.
    STARTING = "starting"
    RUNNING = "running"
    COMPLETED = "completed"
    REMOVED = "removed"
    #: No longer in the queue, and not in the history.
    VANISHED = "vanished"

    @property
    def is_over(self) -> bool:
        return self in (Phase.COMPLETED, Phase.REMOVED, Phase.VANISHED)


#: By JobStatus. A job that sends its output back, or is suspended, still holds its slot.
_PHASES = {"1": Phase.IDLE, "3": Phase.REMOVED, "4": Phase.COMPLETED, "5": Phase.HELD}
_REASONS = {Phase.IDLE: "lastrejmatchreason", Phase.HELD: "holdreason", Phase.REMOVED: "removereason"}
_HOSTS = ("remotehosts", "remotehost", "lastremotehosts", "lastremotehost")
_ALWAYS_KEPT = frozenset({"clusterid", "procid", "qdate"})


class ObservedRun(Struct, frozen=True):
    """One run of a job on a slot, or of a parallel job on several."""

    #: What each slot gave it, under the slot's name.
    slots: tuple[Share, ...]
    started_ms: int
    limits: dict[str, int]


class JobStatusReport(Struct, frozen=True):
    """What a schedd last reported about one job."""

    phase: Phase
    request: JobSubmitted
    run: ObservedRun | None = None
    #: Why it was held or removed, or last found no match.
    reason: str = ""
    #: Why it is not to be steered.
    exclusion: str = ""
    pin: Pin = Pin()
    #: What a new pin must name: its count of starts, and its owner's PreJobPrio1.
    starts: int = 0
    own_rank: str = "undefined"
    exit_code: int = 0
    signal: int = 0
    ended_ms: int | None = None
    is_gang: bool = False

    @property
    def submitted(self) -> int:
        return _count(self.request.ad, "qdate")

    def is_of(self, job: JobRequest) -> bool:
        """Whether this reports on that job. A schedd whose spool has been wiped reuses its ids."""
        return job.attrs.get("qdate") == self.request.attrs.get("qdate")


def phase_of(ad: Texts) -> Phase:
    is_placed = "remotehost" in ad or "remotehosts" in ad
    return _PHASES.get(ad.get("jobstatus", "1"), Phase.RUNNING if is_placed else Phase.STARTING)


def report_from_ad(
    schedd: str, texts: Texts, scope: Scope | None, wanted: frozenset[str], reads: set[str]
) -> JobStatusReport:
    """`wanted` are the attributes that slots refer to. Those that this job refers to are added to `reads`."""
    ad, phase = Ad(texts), phase_of(texts)
    opened = as_submitted(texts)
    attrs, names = public(opened, _is_kept, wanted)
    reads |= names
    attrs.pop("jobprio", None)
    # The amounts come from the whole ad, as they would for HTCondor, and only then are the attributes cut down.
    request = replace(request_from_ad(ad), id=job_id(schedd, key_of(texts)), schedd=schedd, attrs=attrs, held=False)
    reason = ad.get(_REASONS.get(phase, ""))
    was_killed = ad.get("exitbysignal") is True
    return JobStatusReport(
        phase,
        request,
        _run(ad, request) if phase in (Phase.RUNNING, Phase.COMPLETED) else None,
        scrubbed_reason(reason) if isinstance(reason, str) else "",
        scope.exclusion(texts, _count(ad, "servertime"), withheld(opened, wanted | {"requirements"})) if scope else "",
        Pin.of(texts),
        _count(ad, "numjobstarts"),
        opened.get(RANK.lower(), "undefined"),
        0 if was_killed else _count(ad, "exitcode"),
        _count(ad, "exitsignal") if was_killed else 0,
        1000 * _count(ad, "completiondate") or None,
        is_gang(texts),
    )


def as_one_gang(procs: list[JobStatusReport]) -> JobStatusReport:
    """Merge a parallel job's procs, one for each `queue` statement. The status is the first proc's."""
    first = procs[0]
    if len(procs) == 1:
        return first
    gang = replace(first, request=gang_of([proc.request for proc in procs]))
    if first.run is None:
        return gang
    if first.phase is Phase.RUNNING and not all(proc.run for proc in procs):
        return replace(gang, phase=Phase.STARTING, run=None)
    slots = tuple(slot for proc in procs if proc.run for slot in proc.run.slots)
    return replace(gang, run=replace(first.run, slots=slots))


@lru_cache(maxsize=4096)
def _is_kept(name: str) -> bool:
    is_bookkeeping = name.startswith(("servertime", "jobmaterialize"))
    return name in _ALWAYS_KEPT or (is_kept(name) and not is_bookkeeping)


def _run(ad: Ad, request: JobSubmitted) -> ObservedRun | None:
    hosts = next((ad[name] for name in _HOSTS if name in ad.texts), None)
    if not isinstance(hosts, str) or not (slots := tuple(hosts.replace(",", " ").split())):
        return None
    asked = request.members[0] if request.members else request
    resources = {name: _count(ad, f"{name}provisioned") or amount for name, amount in asked.resources.items()}
    limits = ad.get("concurrencylimits")
    cpus = _count(ad, "cpusprovisioned") or asked.cpus
    return ObservedRun(
        tuple(Share(slot, cpus, resources) for slot in slots),
        1000 * (_count(ad, "jobcurrentstartdate") or _count(ad, "enteredcurrentstatus")),
        parse_limits(limits) if isinstance(limits, str) else {},
    )


def _count(ad: Ad, name: str) -> int:
    """Owners can write most attributes, so anything but a sane count is taken as missing."""
    value = ad[name] if name in ad.texts else 0
    return int(value) if isinstance(value, int | float) and 0 <= value < 2**40 else 0
