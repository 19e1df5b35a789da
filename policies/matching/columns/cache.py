"""What the matcher keeps between cycles. It is only a cache: dropping it changes no decision."""

from collections.abc import Iterable
from functools import partial
from operator import attrgetter

from msgspec.structs import replace

from matchlog.events.model import Machine
from matchlog.events.state import PoolState
from matchlog.policies.matching.autoclusters import Autocluster, Autoclusters
from matchlog.policies.matching.columns.agreements import Agreements
from matchlog.policies.matching.columns.claims import ClaimColumns
from matchlog.policies.matching.columns.slots import SlotColumns
from matchlog.policies.matching.layout import PoolLayout
from matchlog.policies.matching.rounding import RequestRounding
from matchlog.policies.placement.overlay import LazyHolders, PoolOverlay


class ColumnCache:
    """The slots' columns in three states: `current` (with the plan), `opening` (before it) and `empty` (no jobs)."""

    def __init__(self, state: PoolState) -> None:
        self._changed = state.watch_machines()
        self._machine_updates = state.machine_updates
        self._state = state
        self._overlay = self._untouched = PoolOverlay(state, state.cores.free)
        self._steps_read = 0
        self._rebuild()

    def _rebuild(self) -> None:
        self.layout = PoolLayout(self._state)
        self.autoclusters = Autoclusters(self.layout)
        self.agreements = Agreements(self.layout)
        self.rounding = RequestRounding(self._state.knobs)
        self.current = SlotColumns(
            self.layout,
            lambda name: self._overlay.machine(name),
            lambda name: LazyHolders(self._overlay, name),
            likely="vacant",
        )
        self.opening = SlotColumns(
            self.layout, self._untouched.machine, partial(LazyHolders, self._untouched), likely="all"
        )
        self.empty = SlotColumns(self.layout, self._emptied, lambda name: (), share_with=self.opening, likely="none")
        self.claims = ClaimColumns(self.opening)
        #: What `empty` depends on, for each machine.
        self._offers = {name: offer_of(machine) for name, machine in self._state.machines.items()}
        #: For some autoclusters, the machines that would take their jobs if they were empty.
        self.accepting_if_empty: dict[Autocluster, set[str]] = {}

    def _emptied(self, name: str) -> Machine:
        machine = self._state.machines[name]
        return replace(machine, free_cpus=machine.cpus, used={})

    def begin_cycle(self) -> None:
        """Catch up with the machines that events have changed since the last plan."""
        touched = self._changed.copy()
        self._changed.clear()
        self.autoclusters = self.autoclusters.pruned(len(self._state.idle))
        updated = touched if self._machine_updates != self._state.machine_updates else ()
        self._machine_updates = self._state.machine_updates
        if not self.layout.is_still_valid(self._state, updated):
            self._overlay, self._steps_read = self._untouched, 0
            self._rebuild()
        elif touched:
            for view in (self.current, self.opening, self.empty):
                view.changed_rows.clear()  # Only the last plan's rankings read these.
            for columns in (self.current, self.opening, self.claims):
                columns.touch(touched)
            self._follow_offers(updated)

    def _follow_offers(self, names: Iterable[str]) -> None:
        """Forget what was known of those machines if they now offer something else."""
        offers = {
            name: offer for name in names if (offer := offer_of(self._state.machines[name])) != self._offers[name]
        }
        self.empty.touch(offers)
        if offers:
            self._offers |= offers
            self.accepting_if_empty.clear()
            self.agreements.forget([self.layout.rows[name] for name in offers])

    def follow(self, overlay: PoolOverlay) -> SlotColumns:
        """Bring `current` up to date with that overlay, and return it."""
        if overlay is not self._overlay:
            self.current.touch(self._overlay.changed)
            self._overlay, self._steps_read = overlay, 0
        if self._steps_read < len(overlay.steps):
            self.current.touch(share.machine for _, share, _ in overlay.steps[self._steps_read :])
            self._steps_read = len(overlay.steps)
        return self.current


#: All of a machine that does not change as jobs come and go.
offer_of = attrgetter("cpus", "resources", "static", "attrs", "draining")
