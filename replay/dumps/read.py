"""Turns the output of `condor_status` and `condor_q` into events. Each claimed slot gets a running job."""

import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import count as count_from
from os.path import exists

from msgspec.structs import replace

from matchlog.classad import Ad, read_submit
from matchlog.classad.adfiles import PlacedAd, read_userprio, stream_ads
from matchlog.classad.config.defaults import DEFAULTS
from matchlog.classad.config.versions import VERSION_KNOB
from matchlog.classad.values import literal
from matchlog.errors import InputError, KnobError
from matchlog.events.ads.convert import (
    UNQUEUED,
    adjustments,
    is_site,
    offer_from_ad,
    request_from_ad,
    requests_from_ads,
    schedd_of,
    why_no_slot,
)
from matchlog.events.model import Share
from matchlog.events.types import Event, JobObserved, JobSubmitted, MachineAdvertised, PoolConfigured, UserAdjusted
from matchlog.policies.accounting import submitter_of, unmodelled_knobs
from matchlog.policies.accounting.submitters import qualified
from matchlog.policies.matching.backfill_slots import is_backfill, limit_backfill
from matchlog.policies.matching.slot_ad import UNMETERED_AMOUNT, is_claimed_in_ad
from matchlog.replay.simulator.warm_start import limits_of
from matchlog.replay.traces import ReadOptions
from matchlog.replay.traces.assembly.condor_version import find_version
from matchlog.replay.traces.assembly.pipes import rereadable
from matchlog.replay.traces.assembly.settings import PoolConfig
from matchlog.replay.traces.formats import recognition
from matchlog.replay.traces.machines import files as machine_files
from matchlog.replay.traces.machines.sizes import describe_machines
from matchlog.textfile import FilePath
from matchlog.words import count, listed

_IDLE, _RUNNING, _HELD = 1, 2, 5
_STATUSES = {3: "removed", 4: "completed", 6: "transferring output", 7: "suspended"}
_MACHINES_HINT = "--machines takes what condor_status -long prints"
_JOBS_HINT = "--jobs takes condor_q -long, or a submit file with a queue statement"
_JOB_ATTRIBUTES = ("clusterid", "jobstatus", "owner", "user", "requestcpus", "requirements")
_ASSUMED = {
    "Arch": literal(DEFAULTS["ARCH"]),
    "OpSys": literal(DEFAULTS["OPSYS"]),
    "HasFileTransfer": "true",
    "FileSystemDomain": "TARGET.FileSystemDomain",
    "Memory": UNMETERED_AMOUNT,
    "Disk": UNMETERED_AMOUNT,
}
#: The attributes in which HTCondor's daemons put the time as they send an ad.
_TIME_ATTRIBUTES = ("mycurrenttime", "lastheardfrom", "servertime")


class Dumps:
    """A pool at one moment. `machines` may also be a description such as `4x8`, and `jobs` a submit file."""

    def __init__(
        self,
        machines: FilePath,
        jobs: FilePath,
        config: FilePath | None = None,
        userprio: FilePath | None = None,
        now: float | None = None,
        condor_version: str | None = None,
    ) -> None:
        #: What had to be assumed or left out, in sentences.
        self.notes: list[str] = []
        self._latest_time = 0
        self.slots: dict[str, MachineAdvertised] = {}
        self.waiting: list[JobSubmitted] = []
        #: The running jobs by their slot, and those that are on no slot of the dump.
        self.running: dict[str, JobSubmitted] = {}
        self.running_elsewhere: list[JobSubmitted] = []
        self.priorities: list[UserAdjusted] = []
        #: The knobs that are set, would change a real pool's schedule, and do not change this one.
        self.unmodelled: list[str] = []
        offers = self._offers_of(machines)
        with ExitStack() as copies:
            queue = rereadable(jobs, copies)
            version = find_version(condor_version, offers, [queue])
            self.config = None if config is None else PoolConfig(config, version)
            self._add_slots(offers)
            self.knobs = version.knobs() if self.config is None else self.config.event.knobs
            if self.config is not None:
                self.notes += self.config.notes(list(self.slots.values()))
                self.unmodelled = sorted([*unmodelled_knobs(self.knobs), *self.config.unmodelled])
            try:
                self._read_jobs(queue, now)
            except InputError as error:
                raise (error if error.path else InputError(error.cause, jobs)) from None
            if userprio is not None:
                self._read_userprio(rereadable(userprio, copies))
        #: By default the latest time that the ads state, else the present.
        self.now = (self._latest_time or int(time.time())) if now is None else now

    @property
    def now_ms(self) -> int:
        return round(self.now * 1000)

    def jobs(self) -> list[JobSubmitted]:
        """Those of the queue that are waiting, held or running."""
        return [*self.waiting, *self.running.values(), *self.running_elsewhere]

    def events(self) -> Iterator[Event]:
        if self.config is not None or self.knobs:
            yield PoolConfigured(self.knobs)
        yield from self.priorities
        yield from self.slots.values()
        numbers = count_from(1)
        for slot in self.slots.values():
            if slot.static and is_claimed_in_ad(slot):
                job = self._holder_of(slot) or placeholder_job(slot, f"{UNQUEUED}{next(numbers)}")
                yield job
                yield _start_of(job, slot, self.now)
        yield from self.waiting

    def placed(self, error: InputError) -> InputError:
        """An error about a knob, with the file and line where that knob is set."""
        return self.config.placed(error) if self.config and isinstance(error, KnobError) else error

    def _holder_of(self, slot: MachineAdvertised) -> JobSubmitted | None:
        """The job on a claimed slot. The dumps differ in age, so if they disagree on its owner, use the slot's."""
        job, placeholder = self.running.get(slot.name), placeholder_job(slot, "")
        domain = self.knobs.get("UID_DOMAIN", "")
        if job is not None and placeholder.owner and submitter_of(job, domain) != submitter_of(placeholder, domain):
            return replace(placeholder, id=job.id)
        return job

    def _offers_of(self, source: FilePath) -> list[MachineAdvertised]:
        if isinstance(source, str) and not exists(source):  # noqa: PTH110 (Path fails on a long name)
            return describe_machines(source)
        if not (offers := list(self._offers_in(source))):
            raise InputError(f"no ad here is a slot's: {_MACHINES_HINT}", source)
        return offers

    def _add_slots(self, offers: list[MachineAdvertised]) -> None:
        offers = offers if self.config is None else self.config.with_declared_resources(offers)
        latest = list({offer.name: offer for offer in offers}.values())
        self.slots = {offer.name: offer for offer in limit_backfill(latest)}
        if any(map(is_backfill, latest)):
            self.notes.append("A backfill slot has only what its primary slots leave, and loses it to their next jobs.")
        if repeated := len(offers) - len(self.slots):
            self.notes.append(f"{count(repeated, 'slot')} came twice in the dump: the last ad counts.")

    def _offers_in(self, path: FilePath) -> Iterator[MachineAdvertised]:
        others = 0
        for ad, line, _ in _ads_of(path, _MACHINES_HINT):
            if not (machine_files.is_slot(ad) or ("name" in ad.texts and "mytype" not in ad.texts)):
                others += 1
                continue
            try:
                yield offer_from_ad(ad)
            except InputError as error:
                raise InputError(error.cause, path, line) from None
            self._note_time(ad)
        if others:
            self.notes.append(f"Left out: {count(others, 'ad')} that the status dump has of other things than slots.")

    def _read_jobs(self, path: FilePath, now: float | None) -> None:
        waiting, left_out = list[Ad](), Counter[str]()
        ads = list(self._job_ads(path, now))
        if has_schedds := len({schedd_of(ad.texts) for ad in ads}) > 1:
            ads.sort(key=_place_in_queue)
        for ad in ads:
            text = ad.texts.get("jobstatus", "1")
            status = int(text) if text.isdecimal() else ad["jobstatus"]
            self._note_time(ad)
            # A grid job needs a match only if the match picks its site, as with `grid_resource = $$(Name)`.
            if why := why_no_slot(ad.texts, has_site="$$" in ad.texts.get("gridresource", "$$")):
                left_out[why] += 1
            elif status in (_IDLE, _HELD):
                waiting.append(ad)
            elif slot := self._first_slot_of(ad):
                self.running[slot] = replace(request_from_ad(ad, with_schedd=has_schedds), members=())
            elif status == _RUNNING:
                self.running_elsewhere.append(request_from_ad(ad, with_schedd=has_schedds))
            else:
                kind = _STATUSES.get(status, "of no known status") if isinstance(status, int) else "of no known status"
                left_out[kind] += 1
        self.waiting = list(requests_from_ads(waiting, with_schedd=has_schedds))
        self.notes += [f"Left out as {why}: {count(number, 'job')}." for why, number in sorted(left_out.items())]

    def _first_slot_of(self, job: Ad) -> str | None:
        """The first of a running job's slots that is in the dump. A parallel job's other slots get placeholder jobs."""
        names = str(job.get("remotehosts", job.get("remotehost", ""))).replace(",", " ").split()
        return next((name for name in names if name in self.slots), None)

    def _job_ads(self, path: FilePath, now: float | None) -> Iterator[Ad]:
        if _is_submit_file(path):
            self.complete_slots()
            version = {VERSION_KNOB: self.knobs.get(VERSION_KNOB, "")}
            yield from read_submit(path, config=version, now=now, warn=self.notes.append)
            return
        ads: dict[tuple[str, str], Ad] = {}
        repeated = 0
        for number, (ad, line, _) in enumerate(_ads_of(path, _JOBS_HINT), 1):
            texts = ad.texts
            if texts.get("mytype", '"Job"').lower() != '"job"' or texts.keys().isdisjoint(_JOB_ATTRIBUTES):
                raise InputError(f"this is no job's ad: {_JOBS_HINT}", path, line)
            name = f"{texts.setdefault('clusterid', str(number))}.{texts.get('procid', '0')}"
            if (key := (schedd_of(texts), name)) in ads:
                if not key[0]:
                    raise InputError(f"job {name} comes twice, and has no GlobalJobId to name its schedd", path, line)
                repeated += 1
            ads[key] = ad
        if repeated:
            self.notes.append(f"{count(repeated, 'job')} came twice in the dump: the last ad counts.")
        yield from ads.values()

    def _read_userprio(self, path: FilePath) -> None:
        self.priorities = adjustments(read_userprio(path))
        domain = self.knobs.get("UID_DOMAIN", "")
        known = {qualified(each.user, domain) for each in self.priorities}
        if unknown := sorted({submitter_of(job, domain) for job in self.waiting} - known):
            self.notes.append(f"{path} has no priority for {listed(unknown)}: they start as new users do.")

    def complete_slots(self) -> None:
        """Give hand-written machines the attributes that a submit file's default Requirements ask for."""
        lacking: set[str] = set()
        for name, slot in self.slots.items():
            if "condorversion" not in slot.attrs and not is_site(slot.attrs):
                stated = slot.attrs.keys() | slot.resources.keys()
                added = {key: text for key, text in _ASSUMED.items() if key.lower() not in stated}
                self.slots[name] = replace(slot, attrs={key.lower(): text for key, text in added.items()} | slot.attrs)
                lacking.update(added)
        if lacking:
            names = listed(sorted(lacking), len(lacking))
            self.notes.append(f"Where a machine does not state {names}, it has what a submit file asks for by default.")

    def _note_time(self, ad: Ad) -> None:
        for name in _TIME_ATTRIBUTES:
            if (text := ad.texts.get(name, "")).isdecimal() and len(text) <= 10:
                self._latest_time = max(self._latest_time, int(text))


def _place_in_queue(ad: Ad) -> tuple[float, ...]:
    """A sort key. Each schedd numbers its own clusters, so the time of submission comes first."""
    values = map(ad.get, ("qdate", "clusterid", "procid"))
    return tuple(value if isinstance(value, int | float) else 0 for value in values)


def _ads_of(path: FilePath, hint: str) -> Iterator[PlacedAd]:
    """The file's ads. An error at the very start gets `hint`, since the file is probably another kind of output."""
    is_first = True
    try:
        for placed in stream_ads(path):
            is_first = False
            yield placed
    except InputError as error:
        if is_first and error.column == 1:
            raise InputError(f"{error.cause}: {hint}", error.path, error.line, error.column) from None
        raise


def _is_submit_file(path: FilePath) -> bool:
    try:
        return recognition.recognise(path, ReadOptions()).name == recognition.SUBMIT
    except InputError:
        return False  # An empty queue matches no format. For other faults, the reader of ads names the line.


def placeholder_job(slot: MachineAdvertised, job_id: str) -> JobSubmitted:
    """A job for a claimed slot, built from the slot's ad alone."""
    attrs = {"user": text} if (text := slot.attrs.get("remoteuser") or slot.attrs.get("remoteowner")) else {}
    if "accountinggroup" in slot.attrs:
        attrs["accountinggroup"] = slot.attrs["accountinggroup"]
    user = Ad(attrs).get("user")
    return JobSubmitted(job_id, user.partition("@")[0] if isinstance(user, str) else "", max(1, slot.cpus), attrs=attrs)


def _start_of(job: JobSubmitted, slot: MachineAdvertised, now: float) -> JobObserved:
    ran = Ad(slot.attrs).get("totaljobruntime")
    return JobObserved(
        job.id,
        (Share(slot.name, slot.cpus, {name: n for name, n in slot.resources.items() if "*" not in name}),),
        limits_of(slot.attrs),
        round(1000 * (now - ran)) if isinstance(ran, int) and 0 <= ran <= now else None,
    )
