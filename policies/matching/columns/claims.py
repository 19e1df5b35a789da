"""The slots that running jobs hold, in columns. Rows are made only for the machines that a policy asks about."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from matchlog.classad.columns import Table
from matchlog.events.model import FOREVER, RUNNING, Job, Machine, Share
from matchlog.policies.matching.autoclusters import COMMON_RESOURCES
from matchlog.policies.matching.columns.slots import Rows, SlotColumns
from matchlog.policies.matching.job_ad import Texts
from matchlog.policies.matching.slot_ad import claim_ad


class _Claim(NamedTuple):
    machine: Machine
    holder: Job
    share: Share
    ad: Texts


class ClaimColumns:
    """A claim keeps its row between cycles. The row of a claim that has ended is reused."""

    def __init__(self, opening: SlotColumns) -> None:
        self.layout = opening.layout
        self._opening = opening
        self._claims: list[_Claim] = []
        self._rows_on: dict[str, list[int]] = {}
        self._touched: set[str] = set()
        self._spare: list[int] = []
        self._table: Table | None = None
        self._free: NDArray[np.int64] | None = None
        #: For each row, the neighbour attributes in its ad.
        self._neighbour_ads: dict[int, Texts] = {}
        self._version = self.layout.version

    def touch(self, names: Iterable[str]) -> None:
        self._touched.update(names)

    def rows_on(self, machines: Rows) -> Rows:
        """The rows of the claims on those machines, by machine and then by their jobs' arrival."""
        rows: list[int] = []
        for name in map(self.layout.names.__getitem__, machines.tolist()):
            if name in self._touched or name not in self._rows_on:
                self._renew(name)
            rows += self._rows_on[name]
        self._version = -1 if self.layout.neighbour_attrs else self._version  # A neighbour may have changed.
        return np.array(rows, np.intp)

    def _renew(self, name: str) -> None:
        self._touched.discard(name)
        machine, holders = self._opening.lookup(name)
        # A static slot with two holders is already being preempted.
        is_settled = not machine.draining and not (machine.static and len(holders) > 1)
        running = {job.id: (job, share) for job, share in holders if job.status is RUNNING and is_settled}
        kept = {}
        for row in self._rows_on.get(name, ()):
            was = self._claims[row]
            if was.machine.attrs is machine.attrs and running.get(was.holder.id, (None,))[0] is was.holder:
                kept[was.holder.id] = row
            else:
                self._spare.append(row)
        self._rows_on[name] = [
            kept[job.id] if job.id in kept else self._add(_Claim(machine, job, share, claim_ad(machine, job, share)))
            for job, share in running.values()
        ]

    def _add(self, claim: _Claim) -> int:
        self._free = None
        row = self._spare.pop() if self._spare else len(self._claims)
        self._claims[row : row + 1] = [claim]
        if self._table is not None and row < len(self._table):
            self._table.replace(row, self._ad(row))
        elif self._table is not None:
            self._table.append(self._ad(row))
        return row

    def _ad(self, row: int) -> Texts:
        claim = self._claims[row]
        neighbour_ad = self._neighbour_ads[row] = (
            self._opening.neighbour_ad(claim.machine.name) if self.layout.neighbour_attrs else {}
        )
        return claim.ad | neighbour_ad if neighbour_ad else claim.ad

    def table_for(self, rows: Rows) -> Table:
        if self._table is None:
            self._table = Table(map(self._ad, range(len(self._claims))))
        elif self._version != self.layout.version:
            for row, claim in enumerate(self._claims):
                if self._neighbour_ads[row] != self._opening.neighbour_ad(claim.machine.name):
                    self._table.replace(row, self._ad(row))
        self._version = self.layout.version
        return self._table

    def machine_at(self, row: int) -> Machine:
        return self._opening.machine(self._claims[row].machine.name)

    def holder_at(self, row: int) -> Job:
        return self._claims[row].holder

    @property
    def free(self) -> NDArray[np.int64]:
        if self._free is None:
            amounts = [[_held(claim, resource) for resource in COMMON_RESOURCES] for claim in self._claims]
            self._free = np.array(amounts, np.int64).reshape(-1, len(COMMON_RESOURCES)).T
        return self._free

    def copy(self, rows: Rows, attrs: Sequence[Mapping[str, str]]) -> "ClaimColumns":
        view = ClaimColumns(self._opening)
        claims = map(self._claims.__getitem__, rows.tolist())
        view._claims = [claim._replace(ad={**claim.ad, **more}) for claim, more in zip(claims, attrs, strict=True)]
        return view


def _held(claim: _Claim, resource: str) -> int:
    if resource == "cpus":
        return claim.share.cpus
    return FOREVER if claim.machine.capacity(resource) >= FOREVER else claim.share.resources.get(resource, 0)
