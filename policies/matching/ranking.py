"""The slots that accept one autocluster, best first. After a placement, only the changed rows are ranked again."""

import math
from bisect import bisect_left, insort
from collections.abc import Iterator, Mapping
from heapq import merge
from itertools import chain, islice

import numpy as np

from matchlog.events.model import Job
from matchlog.policies.matching.autoclusters import Autocluster
from matchlog.policies.matching.candidates import Candidates, Rank
from matchlog.policies.matching.columns.slots import Rows
from matchlog.policies.matching.neighbours import HOST_LOAD
from matchlog.policies.matching.plan_ads import PlanAds
from matchlog.policies.placement.fit import Fill

#: Up to this many, the plain evaluator is quicker than writing the rows into the columns.
_FEW_ROWS = 4


def ranks_for(autocluster: Autocluster, knobs: Mapping[str, str], fill: Fill | None) -> list[Rank]:
    """HTCondor's three ranks, with those for `near` and `fill`.

    HTCondor's default NEGOTIATOR_PRE_JOB_RANK would override the job's Rank, so best fit comes last instead.
    """
    before = knobs.get("NEGOTIATOR_PRE_JOB_RANK")
    ranks = [
        Rank("MY.NearRank" * ("nearrank" in autocluster.ad), "job", 0),
        Rank("MY.Rank", "slot", 0) if before is None else Rank(before, "slot", -math.inf),
        Rank("MY.Rank" * (autocluster.ad.get("rank", "0.0") != "0.0"), "job", 0),
        Rank({None: "", "depth": f"MY.{HOST_LOAD}", "breadth": f"-MY.{HOST_LOAD}"}[fill], "slot", 0),
        Rank(knobs.get("NEGOTIATOR_POST_JOB_RANK", ""), "slot", -math.inf),
    ]
    return [rank for rank in ranks if rank.expression]


class Ranking:
    """Iterates over row numbers, by merging the initial order with the rows that have been ranked again."""

    def __init__(self, ads: PlanAds, job: Job, ranks: list[Rank]) -> None:
        self._ads = ads
        self._job = job
        self._view = view = ads.current()
        autocluster = ads.autocluster(job)
        self._least = autocluster.least[:, 0].tolist()
        self._ranks = ranks
        #: Whether a placement can change each rank.
        self._varies = [ads.may_read(job, rank.expression, view.layout.reads_placements) for rank in ranks]
        self._varies_at_all = any(self._varies)
        for rank in ranks:
            view.layout.register(rank.expression)
        #: The rows that had room at first, and their sort keys then.
        roomy = self._among(view.with_room(autocluster))
        self._roomy = roomy.rows.data
        agrees = roomy._agree_with_room()
        self._roomy_keys = roomy._sort_keys(ranks)
        keys = self._roomy_keys[:, agrees]
        #: A sort key for each row that agrees, which ends with the row itself.
        self._initial = keys.T[np.lexsort(keys[::-1])]
        self._first = 0
        self._read = len(view.changed_rows)
        #: The rows whose initial key is out of date, and the new keys of those that have not dropped out.
        self._moved: set[int] = set()
        self._key_of: dict[int, list[float]] = {}
        self._new_keys: list[list[float]] = []
        #: Changed rows whose Requirements are not yet rechecked. Most change again before they are needed.
        self._unchecked: set[int] = set()
        #: The rows that `drop_match` has left out, and that have not changed since.
        self._dropped: set[int] = set()

    def _among(self, rows: Rows) -> Candidates:
        return Candidates._among(self._ads, self._job, self._view, rows)

    def __iter__(self) -> Iterator[int]:
        self._catch_up()
        while self._first < len(self._initial) and self._initial.item(self._first, -1) in self._moved:
            self._first += 1
        keys = (key.tolist() for key in self._initial[self._first :])
        initial = (key for key in keys if key[-1] not in self._moved)
        return self._merged(initial) if self._new_keys else (int(key[-1]) for key in initial)

    def names(self) -> Iterator[str]:
        return map(self._view.layout.names.__getitem__, self)

    def agreeing(self) -> Iterator[str]:
        """Every slot that has room and on which both Requirements hold: `names`, and then the dropped matches."""
        return map(self._view.layout.names.__getitem__, chain(iter(self), self._dropped))

    def drop_match(self, name: str) -> None:
        """Leave out, until it next changes, a slot that refuses the jobs for a reason other than Requirements."""
        self._dropped.add(row := self._view.layout.rows[name])
        self._discard(row)

    def _merged(self, initial: Iterator[list[float]]) -> Iterator[int]:
        batch = 1
        for key in merge(initial, self._new_keys[:]):
            if (row := int(key[-1])) in self._unchecked:
                self._check_best(batch)
                batch *= 4
            if row in self._key_of or row not in self._moved:
                yield row

    def _check_best(self, count: int) -> None:
        rows = list(islice((row for key in self._new_keys if (row := int(key[-1])) in self._unchecked), count))
        self._unchecked.difference_update(rows)
        if len(rows) <= _FEW_ROWS:
            answers = [self._ads.agree(self._job, self._view.layout.names[row]) for row in rows]
        else:
            answers = self._among(np.array(rows, np.intp))._agree_with_room().tolist()
        for row, agrees in zip(rows, answers, strict=True):
            if not agrees:
                self._discard(row)

    def _discard(self, row: int) -> None:
        self._moved.add(row)
        if (key := self._key_of.pop(row, None)) is not None:
            del self._new_keys[bisect_left(self._new_keys, key)]
            self._unchecked.discard(row)

    def _catch_up(self) -> None:
        self._view.refresh()
        changed_rows = self._view.changed_rows
        if self._read == len(changed_rows):
            return
        rows = set(changed_rows[self._read :])
        self._read = len(changed_rows)
        self._moved |= rows
        self._dropped -= rows
        for row in self._key_of.keys() & rows:
            self._discard(row)
        free_in_row, (cpus, memory, disk, gpus) = self._view.free_in_row, self._least
        roomy = [
            row
            for row in rows
            if (free := free_in_row[row])[0] >= cpus and free[1] >= memory and free[2] >= disk and free[3] >= gpus
        ]
        if self._varies_at_all and len(roomy) > 2 * _FEW_ROWS:
            keys = self._among(np.array(roomy, np.intp))._sort_keys(self._ranks).T.tolist()
        else:
            keys = map(self._key_now, roomy)
        for row, key in zip(roomy, keys, strict=True):
            self._key_of[row] = key
            self._unchecked.add(row)
            insort(self._new_keys, key)

    def _key_now(self, row: int) -> list[float]:
        """The sort key of a row that has changed. Only the ranks that vary are evaluated again."""
        at = bisect_left(self._roomy, row)
        is_known = at < len(self._roomy) and self._roomy[at] == row
        key: list[float] = self._roomy_keys[:, at].tolist() if is_known else [*[0.0] * (len(self._ranks) + 2), row]
        if self._varies_at_all or not is_known:
            pair = self._ads.pair(self._job, self._view.layout.names[row])
            for index, rank in enumerate(self._ranks):
                if self._varies[index] or not is_known:
                    key[index] = -rank.of(pair)
        key[-3:-1] = map(float, self._view.free_in_row[row][:2])
        return key
