"""Following one schedd's queue without reading all of it each time.

A job's ad has no time of last change, so four things together keep the picture right:
EnteredCurrentStatus finds arrivals and changes of status; the history says how jobs left; the schedd's totals
show when anything has been missed, and a census of ids then finds it; and a small slice of the queue, read in turn,
picks up edits. In a long queue that turn is slow, so the schedd also looks for the usual edits itself.

Having the schedd find the jobs whose priority or size was edited, which costs far less than reading them to see.
"""

from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from itertools import groupby
from typing import NamedTuple

from msgspec import Struct

from matchlog.classad import evaluate
from matchlog.classad.values import literal
from matchlog.events.ads.convert import SLOTLESS_UNIVERSES, why_no_slot
from matchlog.runtime.condor.bindings import Refusal, Schedd, Texts, among, key_of
from matchlog.runtime.condor.job_status import Phase, phase_of

#: Every job is checked within this many polls.
_TURN = 8
_WATCHED = ("JobPrio", "RequestCpus", "RequestMemory", "RequestDisk", "RequestGpus")
#: Only numbers, so that no owner's text finds its way into a constraint.
_MARK = "strcat({})".format(', " ", '.join(f"int({name} ?: 0)" for name in _WATCHED))

_Id = tuple[int, int]


class EditWatch:
    def __init__(self) -> None:
        #: For each poll of a turn, its jobs' marks as they were last read.
        self._marks: list[dict[_Id, str]] = [{} for _ in range(_TURN)]

    def update(self, ads: dict[str, Texts], gone: Iterable[str]) -> None:
        for key, ad in ads.items():
            self._marks[sum(job := _id(key)) % _TURN][job] = literal(evaluate(_MARK, ad))
        for job in map(_id, gone):
            self._marks[sum(job) % _TURN].pop(job, None)

    def constraint(self, poll: int) -> str:
        """True of the waiting jobs whose turn it is, if their marks have changed."""
        marks = sorted(self._marks[poll % _TURN].items())
        if not (runs := [next(run) for _, run in groupby(marks, key=lambda item: item[1])]):
            return "false"
        return f"({in_turn(poll, _TURN)} && JobStatus != 2 && {_MARK} =!= {_look_up(runs)})"


def in_turn(poll: int, turn: int) -> str:
    return f"(ClusterId + ProcId) % {turn} == {poll % turn}"


def _look_up(runs: list[tuple[_Id, str]]) -> str:
    """A binary search for a job's mark, given the first job of each run of equal ones."""
    if not (half := len(runs) // 2):
        return runs[0][1]
    (cluster, proc), _ = runs[half]
    is_before = f"ClusterId < {cluster} || ClusterId == {cluster} && ProcId < {proc}"
    return f"({is_before} ? {_look_up(runs[:half])} : {_look_up(runs[half:])})"


def _id(key: str) -> _Id:
    cluster, _, proc = key.partition(".")
    return int(cluster), int(proc)


#: As `why_no_slot` has it. A job that a router has taken runs as its copy.
_TAKES_A_SLOT = " && ".join(
    [
        *(f"JobUniverse != {each}" for each in SLOTLESS_UNIVERSES),
        'Managed =!= "External"',
        "RoutedToJobId =?= undefined",
    ]
)
_ENDED = ("3", "4")
_SLICE_JOBS = 50
#: Every job is read again within this many polls, whatever the size of the queue.
_LONGEST_TURN = 256
_MOST_HISTORY = 10_000


class Changes(Struct, frozen=True):
    #: By `cluster.proc`. The ad of a job that has ended comes only once.
    ads: dict[str, Texts]
    vanished: set[str]
    #: Whether any job that is not in `ads` is gone.
    is_whole: bool


class _Standing(NamedTuple):
    status: str
    entered: int


class QueueWatch:
    def __init__(self, since: int) -> None:
        self._standings: dict[str, _Standing] = {}
        self._starting: set[str] = set()
        self._edits = EditWatch()
        self._polls = 0
        #: A job that entered its status at this time or later may have done so since the last poll.
        self._horizon = 0
        #: True of the newest record in the history that is not news.
        self._history_end = f"EnteredCurrentStatus < {since}"

    def poll(self, schedd: Schedd, also: Iterable[str] = ()) -> Changes:
        """What has changed, and the jobs in `also`. A poll that raises leaves no mark, so the next one makes it up."""
        settled = f"EnteredCurrentStatus < {self._horizon} && {_TAKES_A_SLOT}"
        before: Texts = schedd.call("totals", settled)
        ads = schedd.query(f"({self._news(also) if self._polls else 'true'}) && {_TAKES_A_SLOT}")
        standings = self._standings | _standings(ads)
        vanished = {key for key, each in standings.items() if each.entered >= self._horizon and key not in ads}
        # Every time, since a job that comes and goes between two polls leaves no other trace.
        ended, history_end = _history(schedd, self._history_end)
        for key in ended.keys() | vanished:
            standings.pop(key, None)
        if not self._adds_up(standings, before, schedd, settled):
            census = _standings(schedd.query(_TAKES_A_SLOT, ["JobStatus", "EnteredCurrentStatus"]))
            missed = schedd.query(among(key for key, each in census.items() if standings.get(key) != each))
            vanished |= standings.keys() - census.keys()
            later, history_end = _history(schedd, history_end)  # A job enters it before leaving the queue.
            ads, ended = ads | missed, ended | later
            standings |= _standings(missed)
            standings = {key: each for key, each in standings.items() if key in census and key not in later}
        news = {key: ad for key, ad in (ads | ended).items() if self._is_news(key, ad)}
        changes = Changes(news, vanished - ended.keys(), is_whole=not self._polls)
        self._standings, self._history_end, self._horizon = standings, history_end, int(before["servertime"]) - 1
        self._starting = {key for key, ad in news.items() if phase_of(ad) is Phase.STARTING}
        self._edits.update(ads, ended.keys() | vanished)
        self._polls += 1
        return changes

    def _is_news(self, key: str, ad: Texts) -> bool:
        known = self._standings.get(key)
        return ad["jobstatus"] not in _ENDED or known is None or known.status not in _ENDED

    def _news(self, also: Iterable[str]) -> str:
        # A power of two, so that a turn is not disturbed by each small change in the queue's size.
        turn = min(1 << max(2, (len(self._standings) // _SLICE_JOBS).bit_length()), _LONGEST_TURN)
        return (
            f"EnteredCurrentStatus >= {self._horizon} || {in_turn(self._polls, turn)}"
            f" || {self._edits.constraint(self._polls)} || {among({*also, *self._starting})}"
        )

    def _adds_up(self, standings: dict[str, _Standing], before: Texts, schedd: Schedd, settled: str) -> bool:
        """A busy queue never holds still. But the jobs from before the horizon only dwindle, which bounds them."""
        counts = Counter(each.status for each in standings.values() if each.entered < self._horizon)
        own = {"jobs": counts.total(), "idle": counts["1"], "held": counts["5"]}
        if all(number == int(before[name]) for name, number in own.items()):
            return True
        after: Texts = schedd.call("totals", settled)
        return all(int(after[name]) <= number <= int(before[name]) for name, number in own.items())


def _standings(ads: dict[str, Texts]) -> dict[str, _Standing]:
    times = ((key, ad["jobstatus"], ad.get("enteredcurrentstatus", "")) for key, ad in ads.items())
    return {key: _Standing(status, int(time) if time.isdigit() else 0) for key, status, time in times}


def _history(schedd: Schedd, end: str) -> tuple[dict[str, Texts], str]:
    """The jobs that have left since the record for which `end` is true, and the next `end`."""
    with suppress(Refusal):  # A schedd may keep none.
        if ads := schedd.call("history", end, _MOST_HISTORY):
            ended = (ad for ad in ads if not why_no_slot(ad) and ad.get("jobstatus") in _ENDED)
            return {key_of(ad): ad for ad in ended}, f"GlobalJobId =?= {ads[0].get('globaljobid', 'undefined')}"
    return {}, end
