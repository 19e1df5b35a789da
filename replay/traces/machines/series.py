"""Places each machine's joining and leaving between the status dumps of a series, by its ads and by its jobs."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain

from msgspec import Struct

from matchlog.classad import Ad
from matchlog.events.ads.slots import parent_name
from matchlog.events.model import FOREVER, host_of
from matchlog.events.types import MachineAdvertised
from matchlog.replay.traces.assembly.sorted_jobs import RecordedRun, TraceJob
from matchlog.replay.traces.machines.timeline import Period, Periods

#: A machine that shuts down evicts all of its jobs within this time.
_SHUTDOWN_MS = 5000
#: From DaemonStartTime to the first ad: the half second that the date drops, and the second that any ad takes.
_FIRST_AD_MS = 1500
#: Two dumps of one pool share at least this part of their slots. A few repeated ads do not make a second dump.
LEAST_OVERLAP = 0.1


def split_dumps(slots: Iterable[tuple[str, Ad]]) -> Iterator[dict[str, Ad]]:
    """Each dump's ads by name. Nothing marks where an appended dump begins, except that slots come again."""
    dump: dict[str, Ad] = {}
    following: dict[str, Ad] = {}
    repeats = parents = 0
    for name, ad in slots:
        if name in dump and heard_ms(ad) is not None:
            if not following:
                # condor_status sorts by host, so a new host can come before the first slot that is repeated.
                while host_of(last := next(reversed(dump))) < host_of(name):
                    following[last] = dump.pop(last)
            repeats += parent_name(name) == name
            following[name] = ad
        else:
            (following or dump)[name] = ad
        if repeats and repeats >= LEAST_OVERLAP * (parents := parents or _parents(dump)):
            yield dump
            dump, following, repeats, parents = following, {}, 0, 0
    if dump:
        yield dump | following


def _parents(dump: dict[str, Ad]) -> int:
    return len(set(map(parent_name, dump)))


class Sighting(Struct, frozen=True, gc=False):
    """What one dump says of one machine."""

    #: Its startd's last update and start, and the time by which a glidein must have gone.
    heard_ms: int
    started_ms: int | None
    deadline_ms: int | None
    is_draining: bool
    is_defrag: bool
    #: When it last began or ceased to drain.
    drain_changed_ms: int | None

    @classmethod
    def of(cls, ad: Ad, dump_ms: int) -> "Sighting":
        is_draining = ad.get("draining") is True or ad.get("state") == "Drained"
        changed_ms = _time_ms(ad, "lastdrainstarttime" if is_draining else "lastdrainstoptime")
        is_defrag = str(ad.get("drainreason")).startswith("Defrag")
        started_ms, deadline_ms = _time_ms(ad, "daemonstarttime"), _time_ms(ad, "glidein_todie")
        return cls(heard_ms(ad) or dump_ms, started_ms, deadline_ms, is_draining, is_defrag, changed_ms)


def heard_ms(ad: Ad) -> int | None:
    return _time_ms(ad, "lastheardfrom") or _time_ms(ad, "mycurrenttime")


def _time_ms(ad: Ad, name: str) -> int | None:
    text = ad.texts.get(name, "").removesuffix(".0")
    return int(text) * 1000 or None if text.isdecimal() and len(text) < 12 else None


@dataclass
class _Life:
    """One run of a machine's startd, as far as the dumps show it."""

    offer: MachineAdvertised
    started_ms: int | None
    #: The times of the first and the last dump that have it.
    first_ms: int
    last_ms: int
    last: Sighting
    #: When it began to drain, when it ceased, and so on.
    drains_ms: list[int] = field(default_factory=list)
    #: The indexes there of the drains that the defrag daemon began.
    by_defrag: set[int] = field(default_factory=set)


class DumpSeries:
    """Takes dumps in order of time, and keeps only what changes from one to the next."""

    def __init__(self) -> None:
        self.times_ms: list[int] = []
        self._lives = defaultdict[str, list[_Life]](list)

    def add(self, time_ms: int, seen: Iterable[tuple[MachineAdvertised, Sighting]]) -> None:
        for offer, sighting in seen:
            lives = self._lives[offer.name]
            if not lives or not self._goes_on(lives[-1], offer, sighting):
                lives.append(_Life(offer, sighting.started_ms, time_ms, time_ms, sighting))
            life = lives[-1]
            if sighting.is_draining != len(life.drains_ms) % 2:
                if sighting.is_draining and sighting.is_defrag:
                    life.by_defrag.add(len(life.drains_ms))
                life.drains_ms.append(sighting.drain_changed_ms or (life.last.heard_ms + sighting.heard_ms) // 2)
            life.last_ms, life.last = time_ms, sighting
        self.times_ms.append(time_ms)

    def _goes_on(self, life: _Life, offer: MachineAdvertised, sighting: Sighting) -> bool:
        """A collector can lose an ad for a while, so a startd with the same start time has been there all along."""
        if (offer.cpus, sighting.started_ms) != (life.offer.cpus, life.started_ms):
            return False
        return life.started_ms is not None or life.last_ms == self.times_ms[-1]

    def machines(self) -> list[MachineAdvertised]:
        """Each machine at its largest."""
        return [max((life.offer for life in lives), key=_cpus) for _, lives in sorted(self._lives.items())]

    def forget_defrag(self) -> None:
        """Leave out the defrag daemon's drains, for a replay that makes its own."""
        for life in chain.from_iterable(self._lives.values()):
            drains = enumerate(life.drains_ms)
            life.drains_ms = [time_ms for index, time_ms in drains if index - index % 2 not in life.by_defrag]
            life.by_defrag = set()

    def periods(self, jobs: Iterable[TraceJob]) -> Periods:
        """A machine in the first dump is there from the beginning, and one in the last stays for good."""
        changing = {name: lives for name, lives in sorted(self._lives.items()) if not self._is_fixed(lives)}
        runs = _runs_by_machine(jobs, changing) if changing else {}
        return {name: tuple(self._periods(lives, runs[name], runs[""])) for name, lives in changing.items()}

    def _is_fixed(self, lives: list[_Life]) -> bool:
        only, *others = lives
        return not (others or only.drains_ms) and (only.first_ms, only.last_ms) == (self.times_ms[0], self.times_ms[-1])

    def _periods(self, lives: list[_Life], runs: list[RecordedRun], unplaced: list[RecordedRun]) -> Iterator[Period]:
        usual = max((life.offer for life in lives), key=_cpus)
        earliest_ms = [0, *(life.last.heard_ms + 1 for life in lives)]
        joins_ms = [self._joined_ms(life, runs, after_ms) for life, after_ms in zip(lives, earliest_ms, strict=False)]
        for life, following, from_ms, next_ms in zip(lives, [*lives[1:], None], joins_ms, [*joins_ms[1:], FOREVER]):  # noqa: B905
            if following and life.started_ms == following.started_ms and self._dump_after(life) == following.first_ms:
                until_ms = next_ms  # It only changed its size.
            else:
                until_ms = self._left_ms(life, runs, unplaced, next_ms - (following is not None))
            edges_ms = [from_ms, *(min(max(time_ms, from_ms), until_ms) for time_ms in life.drains_ms), until_ms]
            for index in range(len(edges_ms) - 1):
                if (start_ms := max(edges_ms[: index + 1])) < edges_ms[index + 1]:
                    is_draining = index % 2 == 1
                    yield Period(start_ms, edges_ms[index + 1], is_draining, is_draining).offering(life.offer, usual)

    def _joined_ms(self, life: _Life, runs: list[RecordedRun], earliest_ms: int) -> int:
        if life.first_ms == self.times_ms[0]:
            return 0
        if life.started_ms is not None and earliest_ms <= life.started_ms <= life.first_ms:
            starts_ms = (run.start_ms for run in runs if run.start_ms >= life.started_ms)
            return min(life.started_ms + _FIRST_AD_MS, life.first_ms, *starts_ms)
        absent_ms = max(self.times_ms[bisect_right(self.times_ms, life.first_ms - 1) - 1], earliest_ms)
        present_ms = min([life.first_ms, *(run.start_ms for run in runs if run.start_ms >= absent_ms)])
        return max((absent_ms + present_ms) // 2, earliest_ms)

    def _left_ms(self, life: _Life, runs: list[RecordedRun], unplaced: list[RecordedRun], latest_ms: int) -> int:
        """When it evicted its last jobs. Failing that, midway between the last sign of it and its absence."""
        absent_ms = min(self._dump_after(life), latest_ms)
        if absent_ms == FOREVER:
            return FOREVER
        heard_ms = life.last.heard_ms
        # A shadow may notice only later that its machine has gone.
        ends = [run for run in runs if run.start_ms < absent_ms and heard_ms <= run.end_ms <= latest_ms]
        present_ms = max([heard_ms, *(run.start_ms if run.is_evicted else run.end_ms for run in ends)])
        evicted_ms = [run.end_ms for run in ends if run.is_evicted and run.end_ms >= present_ms]
        evicted_ms = evicted_ms or [run.end_ms for run in unplaced if present_ms <= run.end_ms <= absent_ms]
        if evicted_ms:
            left_ms = min(time_ms for time_ms in evicted_ms if time_ms >= max(evicted_ms) - _SHUTDOWN_MS)
        else:
            left_ms = (present_ms + min(absent_ms, life.last.deadline_ms or FOREVER)) // 2
        return min(max(min(left_ms, absent_ms), present_ms), latest_ms)

    def _dump_after(self, life: _Life) -> int:
        index = bisect_right(self.times_ms, life.last_ms)
        return self.times_ms[index] if index < len(self.times_ms) else FOREVER


def _cpus(offer: MachineAdvertised) -> int:
    return offer.cpus


def _runs_by_machine(jobs: Iterable[TraceJob], names: Iterable[str]) -> dict[str, list[RecordedRun]]:
    """The runs on each of those machines. Under "" are the evicted runs whose machine the trace does not give."""
    runs: dict[str, list[RecordedRun]] = {name: [] for name in ("", *names)}
    of_host = defaultdict[str, list[str]](list)
    for name in runs:
        of_host[host_of(name)].append(name)
    for job in jobs:
        for run in job.recorded_runs():
            if run.machine or run.is_evicted:
                for name in [parent_name(run.machine)] if "@" in run.machine else of_host.get(run.machine, ()):
                    if name in runs:
                        runs[name].append(run)
    return runs
