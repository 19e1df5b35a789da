"""Polls one schedd's queue for changes, without reading all of it each time.

A job's ad has no time of last change, so each poll combines four sources:

- EnteredCurrentStatus finds new jobs and changes of status.
- The history says how jobs left.
- The schedd's totals show whether anything was missed. A query of every job's id and status then finds it.
- A different slice of the queue is read each time, to find edits. That is slow in a long queue, so `EditDetector`
  also has the schedd look for the usual ones.
"""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from msgspec import Struct

from matchlog.events.ads.convert import SLOTLESS_UNIVERSES, why_no_slot
from matchlog.runtime.condor.bindings import CondorRefused, Schedd, Texts, among, key_of
from matchlog.runtime.condor.gate import TRIGGER
from matchlog.runtime.condor.job_status import Phase, phase_of
from matchlog.runtime.condor.queue_edits import EditDetector, in_slice

#: The same test as `why_no_slot`. A job that a router has taken runs as its routed copy.
_TAKES_A_SLOT = " && ".join(
    [
        *(f"JobUniverse != {each}" for each in SLOTLESS_UNIVERSES),
        'Managed =!= "External"',
        "RoutedToJobId =?= undefined",
        f"{TRIGGER} =!= true",
    ]
)
_ENDED = ("3", "4")
_SLICE_JOBS = 50
#: Every job is read again within this many polls, whatever the size of the queue.
_MAX_SLICES = 256
_MAX_HISTORY = 10_000
#: So that no call for a long queue's ads passes the timeout.
_ADS_PER_QUERY = 2_000


class QueueChanges(Struct, frozen=True):
    #: By `cluster.proc`. The ad of a job that has ended comes only once.
    ads: dict[str, Texts]
    vanished: set[str]
    #: Whether `ads` is the whole queue, so that any other job has left.
    is_complete: bool


class _JobState(NamedTuple):
    status: str
    entered: int


class QueuePoller:
    def __init__(self, since: int) -> None:
        self._job_states: dict[str, _JobState] = {}
        self._starting: set[str] = set()
        self._edits = EditDetector()
        self._polls = 0
        #: A job that entered its status at this time or later may have done so since the last poll.
        self._horizon = 0
        #: A constraint that is true of the newest history record that has already been read.
        self._history_end = f"EnteredCurrentStatus < {since}"

    def poll(self, schedd: Schedd, also: Iterable[str] = ()) -> QueueChanges:
        """The jobs that changed, and those in `also`. A poll that raises changes no state, so it can be retried."""
        unchanged = f"EnteredCurrentStatus < {self._horizon} && {_TAKES_A_SLOT}"
        before: Texts = schedd.call("totals", unchanged)
        if self._polls:
            ads = schedd.query(f"({self._changed_constraint(also)}) && {_TAKES_A_SLOT}")
        else:
            ads = _whole_ads(schedd, schedd.query(_TAKES_A_SLOT, ["JobStatus"]))
        job_states = self._job_states | _job_states(ads)
        vanished = {key for key, each in job_states.items() if each.entered >= self._horizon and key not in ads}
        # Every time, since a job that comes and goes between two polls leaves no other trace.
        ended, history_end = _history(schedd, self._history_end)
        if ended:  # A job that ended after the query may have passed its claim on, and the two must be seen together.
            slots = {ad.get("lastremotehost") for ad in ended.values()}
            new = schedd.query(f"JobStatus == 2 && EnteredCurrentStatus >= {before['servertime']} && {_TAKES_A_SLOT}")
            ads |= {key: ad for key, ad in new.items() if ad.get("remotehost", "") in slots}
            job_states |= _job_states(ads)
        for key in ended.keys() | vanished:
            job_states.pop(key, None)
        if not self._totals_agree(job_states, before, schedd, unchanged):
            listed = _job_states(schedd.query(_TAKES_A_SLOT, ["JobStatus", "EnteredCurrentStatus"]))
            missed = _whole_ads(schedd, (key for key, each in listed.items() if job_states.get(key) != each))
            vanished |= job_states.keys() - listed.keys()
            later, history_end = _history(schedd, history_end)  # A job enters it before leaving the queue.
            ads, ended = ads | missed, ended | later
            job_states |= _job_states(missed)
            job_states = {key: each for key, each in job_states.items() if key in listed and key not in later}
        changed = {key: ad for key, ad in (ads | ended).items() if self._is_new(key, ad)}
        changes = QueueChanges(changed, vanished - ended.keys(), is_complete=not self._polls)
        self._job_states, self._history_end, self._horizon = job_states, history_end, int(before["servertime"]) - 1
        self._starting = {key for key, ad in changed.items() if phase_of(ad) is Phase.STARTING}
        self._edits.update(ads, ended.keys() | vanished)
        self._polls += 1
        return changes

    def _is_new(self, key: str, ad: Texts) -> bool:
        known = self._job_states.get(key)
        return ad["jobstatus"] not in _ENDED or known is None or known.status not in _ENDED

    def _changed_constraint(self, also: Iterable[str]) -> str:
        # A power of two, so that small changes in the queue's size do not reshuffle the slices.
        slices = min(1 << max(2, (len(self._job_states) // _SLICE_JOBS).bit_length()), _MAX_SLICES)
        return (
            f"EnteredCurrentStatus >= {self._horizon} || {in_slice(self._polls, slices)}"
            f" || {self._edits.constraint(self._polls)} || {among({*also, *self._starting})}"
        )

    def _totals_agree(self, job_states: dict[str, _JobState], before: Texts, schedd: Schedd, unchanged: str) -> bool:
        """Compare counts with the schedd's. Jobs from before the horizon only leave, so two totals bound ours."""
        counts = Counter(each.status for each in job_states.values() if each.entered < self._horizon)
        own = {"jobs": counts.total(), "idle": counts["1"], "held": counts["5"]}
        if all(number == int(before[name]) for name, number in own.items()):
            return True
        after: Texts = schedd.call("totals", unchanged)
        return all(int(after[name]) <= number <= int(before[name]) for name, number in own.items())


def _whole_ads(schedd: Schedd, keys: Iterable[str]) -> dict[str, Texts]:
    ordered = sorted(keys, key=lambda key: [*map(int, key.split("."))])
    ads: dict[str, Texts] = {}
    for start in range(0, len(ordered), _ADS_PER_QUERY):
        ads |= schedd.query(among(ordered[start : start + _ADS_PER_QUERY]))
    return ads


def _job_states(ads: dict[str, Texts]) -> dict[str, _JobState]:
    times = ((key, ad["jobstatus"], ad.get("enteredcurrentstatus", "")) for key, ad in ads.items())
    return {key: _JobState(status, int(time) if time.isdigit() else 0) for key, status, time in times}


def _history(schedd: Schedd, end: str) -> tuple[dict[str, Texts], str]:
    """The jobs that have left since the record for which `end` is true, and the next `end`."""
    with suppress(CondorRefused):  # A schedd may keep none.
        if ads := schedd.call("history", end, _MAX_HISTORY):
            jobs = (ad for ad in ads if not why_no_slot(ad) and TRIGGER.lower() not in ad)
            ended = (ad for ad in jobs if ad.get("jobstatus") in _ENDED)
            return {key_of(ad): ad for ad in ended}, f"GlobalJobId =?= {ads[0].get('globaljobid', 'undefined')}"
    return {}, end
