"""What one of a schedd's job ads says, in the log's terms."""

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
from matchlog.runtime.condor.gate import GATE, LEASE, PIN, Scope, pinned_slot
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
#: The policy is to see the job's own Requirements, so in the log the gate stands open.
_OF_THE_GATE = frozenset({LEASE.lower(), PIN.lower()})


class Run(Struct, frozen=True):
    """One stay on a slot, or for a parallel job on several."""

    #: What each slot gave it, under the slot's name.
    slots: tuple[Share, ...]
    started_ms: int
    limits: dict[str, int]


class Sighting(Struct, frozen=True):
    phase: Phase
    request: JobSubmitted
    run: Run | None = None
    #: Why it was held or removed, or last found no match.
    reason: str = ""
    #: Why it is not to be steered.
    exclusion: str = ""
    #: The slot that its pin allows, and the count of starts that a new pin must name.
    pin: str = ""
    starts: int = 0
    exit_code: int = 0
    signal: int = 0
    ended_ms: int | None = None

    @property
    def submitted(self) -> int:
        return _whole(self.request.ad, "qdate")

    def is_of(self, job: JobRequest) -> bool:
        """A schedd whose spool has been wiped uses its ids again."""
        return job.attrs.get("qdate") == self.request.attrs.get("qdate")


def phase_of(ad: Texts) -> Phase:
    is_placed = "remotehost" in ad or "remotehosts" in ad
    return _PHASES.get(ad.get("jobstatus", "1"), Phase.RUNNING if is_placed else Phase.STARTING)


def sight(schedd: str, texts: Texts, scope: Scope | None, wanted: frozenset[str], reads: set[str]) -> Sighting:
    """`wanted` are the names that slots read, and `reads` is given those that this job does."""
    ad, phase = Ad(texts), phase_of(texts)
    opened = texts | {GATE.lower(): "true"} if GATE.lower() in texts else texts
    attrs, names = public(opened, _is_kept, wanted)
    reads |= names
    attrs.pop("jobprio", None)
    # The amounts come from the whole ad, as they would for HTCondor, and only then are the attributes cut down.
    request = replace(request_from_ad(ad), id=job_id(schedd, key_of(texts)), schedd=schedd, attrs=attrs, held=False)
    reason = ad.get(_REASONS.get(phase, ""))
    was_killed = ad.get("exitbysignal") is True
    return Sighting(
        phase,
        request,
        _run(ad, request) if phase in (Phase.RUNNING, Phase.COMPLETED) else None,
        scrubbed_reason(reason) if isinstance(reason, str) else "",
        scope.exclusion(texts, _whole(ad, "servertime"), withheld(opened, wanted | {"requirements"})) if scope else "",
        pinned_slot(texts),
        _whole(ad, "numjobstarts"),
        0 if was_killed else _whole(ad, "exitcode"),
        _whole(ad, "exitsignal") if was_killed else 0,
        1000 * _whole(ad, "completiondate") or None,
    )


def as_one_gang(procs: list[Sighting]) -> Sighting:
    """A parallel job has a proc for each `queue` statement. The first says how it stands, and each where it runs."""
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
    is_bookkeeping = name in _OF_THE_GATE or name.startswith(("servertime", "jobmaterialize"))
    return name in _ALWAYS_KEPT or (is_kept(name) and not is_bookkeeping)


def _run(ad: Ad, request: JobSubmitted) -> Run | None:
    hosts = next((ad[name] for name in _HOSTS if name in ad.texts), None)
    if not isinstance(hosts, str) or not (slots := tuple(hosts.replace(",", " ").split())):
        return None
    asked = request.members[0] if request.members else request
    resources = {name: _whole(ad, f"{name}provisioned") or amount for name, amount in asked.resources.items()}
    limits = ad.get("concurrencylimits")
    cpus = _whole(ad, "cpusprovisioned") or asked.cpus
    return Run(
        tuple(Share(slot, cpus, resources) for slot in slots),
        1000 * (_whole(ad, "jobcurrentstartdate") or _whole(ad, "enteredcurrentstatus")),
        parse_limits(limits) if isinstance(limits, str) else {},
    )


def _whole(ad: Ad, name: str) -> int:
    """Owners can write most attributes, so anything but a sane count is taken as missing."""
    value = ad[name] if name in ad.texts else 0
    return int(value) if isinstance(value, int | float) and 0 <= value < 2**40 else 0
