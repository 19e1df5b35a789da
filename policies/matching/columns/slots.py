"""Every slot's ad, in columns. A row is rewritten only when it has changed and a query reads it."""

from collections.abc import Callable, Iterable
from itertools import chain
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from matchlog.classad.columns import Table
from matchlog.events.model import Machine
from matchlog.policies.matching.autoclusters import COMMON_RESOURCES, Autocluster
from matchlog.policies.matching.job_ad import Texts
from matchlog.policies.matching.layout import PoolLayout
from matchlog.policies.matching.neighbours import Items, Lookup, NeighbourAttribute
from matchlog.policies.matching.slot_ad import Holders
from matchlog.policies.placement.amounts import Amounts
from matchlog.policies.placement.fit import is_available

Rows = NDArray[np.intp]
Side = Literal["slot", "job"]


def _free(machine: Machine) -> Amounts:
    if not is_available(machine):
        return -1, -1, -1, -1
    return machine.free_cpus, machine.free("memory"), machine.free("disk"), machine.free("gpus")


def _in_columns(amounts: Iterable[Amounts]) -> NDArray[np.int64]:
    return np.fromiter(chain.from_iterable(amounts), np.int64).reshape(-1, len(COMMON_RESOURCES)).T


class SlotColumns:
    """The slots as `machine` and `holders` show them, by name.

    If all the ads equal those of `share_with`, its table is used until a machine changes. A new table has the rows that
    its first query reads, and those of `likely`. Any other row is written when it is read, which costs more.
    """

    def __init__(
        self,
        layout: PoolLayout,
        machine: Callable[[str], Machine],
        holders: Callable[[str], Holders],
        share_with: "SlotColumns | None" = None,
        *,
        likely: Literal["all", "vacant", "none"],
    ) -> None:
        self._likely = likely
        self._share_with = share_with
        self._shares_table = False
        self.layout = layout
        self.machine = machine
        self._holders = holders
        #: Each row that has changed, in order. Each `Ranking` remembers how far it has read.
        self.changed_rows: list[int] = []
        #: As `free`, by row, for every row that has changed.
        self.free_in_row: dict[int, Amounts] = {}
        #: Those of them that `_free` does not have yet.
        self._free_to_write: dict[int, Amounts] = {}
        self._touched: set[str] = set()
        self._free: NDArray[np.int64] | None = None
        self._ads: dict[str, Texts] = {}
        self._table: Table | None = None
        self._is_unwritten = np.zeros(len(layout.names), bool)
        self._version = layout.version
        self._items: dict[tuple[NeighbourAttribute, str], Items] = {}
        self._neighbour_ads: dict[tuple[NeighbourAttribute, str], str | None] = {}

    def lookup(self, name: str) -> tuple[Machine, Holders]:
        return self.machine(name), self._holders(name)

    def touch(self, names: Iterable[str]) -> None:
        """Mark machines as changed."""
        self._touched.update(names)
        if self._shares_table:
            self._table, self._share_with, self._shares_table = None, None, False

    def refresh(self) -> None:
        """Find the rows that the changed machines affect: their own, and those of their neighbours."""
        layout = self.layout
        if self._version != layout.version:
            self._version, self._table, self._ads = layout.version, None, {}
        if not self._touched:
            return
        touched, self._touched = self._touched, set()
        for name in touched | self._changed_neighbours(touched) if layout.neighbour_attrs else touched:
            row = layout.rows[name]
            self.free_in_row[row] = self._free_to_write[row] = _free(self.machine(name))
            self.changed_rows.append(row)
            self._is_unwritten[row] = True
            self._ads.pop(name, None)

    def _changed_neighbours(self, touched: set[str]) -> set[str]:
        changed: set[str] = set()
        for attr in self.layout.neighbour_attrs.values():
            before = {name: self._items.pop((attr, name), None) for name in touched}
            for name, items in before.items():
                if items is not None and items != self._items_of(attr, name):
                    members = self.layout.scope(attr, name)
                    if self._neighbour_ads.pop((attr, members[0]), None) != self._text_of(attr, name):
                        changed.update(members)
        return changed

    def _items_of(self, neighbour_attr: NeighbourAttribute, name: str) -> Items:
        items = self._items.get((neighbour_attr, name))
        if items is None:
            items = self._items[neighbour_attr, name] = neighbour_attr.items(*self.lookup(name))
        return items

    def _text_of(self, neighbour_attr: NeighbourAttribute, name: str) -> str | None:
        members = self.layout.scope(neighbour_attr, name)
        key = (neighbour_attr, members[0])
        if key not in self._neighbour_ads:
            self._neighbour_ads[key] = neighbour_attr.combine(
                tuple(chain.from_iterable(self._items_of(neighbour_attr, each) for each in members))
            )
        return self._neighbour_ads[key]

    def neighbour_ad(self, name: str) -> Texts:
        """The neighbour attributes of a machine's ad."""
        self.refresh()
        texts = {}
        for neighbour_attr in self.layout.neighbour_attrs.values():
            if (text := self._text_of(neighbour_attr, name)) is not None:
                texts[neighbour_attr.name] = text
        return texts

    def neighbour_ad_if(self, name: str, lookup: Lookup) -> Texts:
        """`neighbour_ad`, if this one machine were as `lookup` shows it."""
        self.refresh()
        texts = {}
        for neighbour_attr in self.layout.neighbour_attrs.values():
            members = self.layout.scope(neighbour_attr, name)
            items = (
                neighbour_attr.items(*lookup(name)) if each == name else self._items_of(neighbour_attr, each)
                for each in members
            )
            if (text := neighbour_attr.combine(tuple(chain.from_iterable(items)))) is not None:
                texts[neighbour_attr.name] = text
        return texts

    def machine_at(self, row: int) -> Machine:
        return self.machine(self.layout.names[row])

    def ad(self, name: str) -> Texts:
        self.refresh()
        if (ad := self._ads.get(name)) is None:
            neighbour_ad = self.neighbour_ad(name) if self.layout.neighbour_attrs else {}
            ad = self._ads[name] = self.layout.ad(name, self.lookup, neighbour_ad)
        return ad

    @property
    def free(self) -> NDArray[np.int64]:
        """For each common resource and each row, how much a new job could have; -1 where it could have nothing."""
        self.refresh()
        if self._free is None:
            self._free = _in_columns(map(_free, map(self.machine, self.layout.names))).copy()
        elif self._free_to_write:
            self._free[:, list(self._free_to_write)] = _in_columns(self._free_to_write.values())
        self._free_to_write.clear()
        return self._free

    def with_room(self, autocluster: Autocluster, rows: Rows | None = None) -> Rows:
        """Of those rows, or of all, the ones that have enough of the common resources."""
        free = self.free if rows is None else self.free.take(rows, axis=1)
        enough = np.logical_and.reduce(free >= autocluster.least)
        return enough.nonzero()[0] if rows is None else rows[enough]

    def _new_table(self, rows: Rows) -> Table:
        names = self.layout.names
        if self._share_with is not None and self._share_with._table is not None:
            table = self._share_with.table_for(np.arange(len(names)))
            if all(ad is table[row] or ad == table[row] for row, ad in enumerate(map(self.ad, names))):
                self._is_unwritten[:], self._shares_table = False, True
                return table
        if self._likely == "vacant":
            self._is_unwritten[:] = self.free[0] <= 0
        else:
            self._is_unwritten[:] = self._likely == "none"
        self._is_unwritten[rows] = False
        filler = self.ad(names[rows[0]])  # A real ad adds nothing to any column.
        return Table(filler if skips else self.ad(name) for name, skips in zip(names, self._is_unwritten, strict=True))

    def table_for(self, rows: Rows) -> Table:
        """The table, with at least those rows up to date."""
        self.refresh()
        names = self.layout.names
        if self._table is None:
            self._table = self._new_table(rows)
        unwritten = rows[self._is_unwritten[rows]]
        for row in unwritten.tolist():
            if (ad := self.ad(names[row])) is not self._table[row]:
                self._table.replace(row, ad)
        self._is_unwritten[unwritten] = False
        return self._table
