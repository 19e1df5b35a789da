"""Where a plan has room for a job that starts now, by amounts and by what is already known of Requirements."""

from itertools import chain

from matchlog.policies.placement.amounts import Amounts, covers, free_amounts
from matchlog.policies.placement.backlog import NEVER
from matchlog.policies.placement.fit import is_available
from matchlog.policies.placement.overlay import PoolOverlay
from matchlog.policies.placement.reservations import Reservations
from matchlog.policies.placement.shapes import Need, Needs, Shape
from matchlog.policies.placement.vacancies import Vacancies


class Room:
    """The vacancies and the reserved machines. It is valid until the plan changes, or another plan makes a `Room`."""

    def __init__(self, vacancies: Vacancies, overlay: PoolOverlay, reservations: Reservations | None) -> None:
        self.vacancies = vacancies
        self._overlay = overlay
        self._reservations = reservations
        #: What is free on each reserved machine that has a free core.
        self.reserved: dict[str, Amounts] = {}
        for name, bookings in reservations.booked.items() if reservations else ():
            if bookings and (machine := overlay.machine(name)).free_cpus > 0 and is_available(machine):
                self.reserved[name] = free_amounts(machine)
        self._windows: dict[str, list[tuple[int, Amounts]]] = {}
        self._serials: dict[str, int] = {}
        vacancies.follow(overlay, self.reserved.keys())

    def limit_ms(self, shape: Shape, estimate_ms: int) -> int:
        """The shortest estimate with which the shape has room nowhere.

        If that is over `estimate_ms`, the search stops early, and the result says only that it is over.
        """
        if self.vacancies.may_take(shape) or shape.least[0] <= 0:
            return NEVER
        limit_ms = 0
        for name, free in self.reserved.items():
            if covers(free, shape.least):
                # `place` must see a job that waits for the clock, since it asks for the cycle that will start it.
                here_ms = NEVER if shape.reads_clock else self.limit_on(name, shape)
                if here_ms <= estimate_ms:
                    limit_ms = max(limit_ms, here_ms)
                elif shape.agreement(self._overlay.machine(name)) is not False:
                    return here_ms
        return limit_ms

    def limit_on(self, name: str, shape: Shape) -> int:
        """The shortest estimate with which the shape would delay a reservation on that machine."""
        if name not in self.reserved:
            return NEVER
        if not covers(self.reserved[name], shape.least):
            return 0
        for estimate_ms, free in self._windows_on(name):
            if not covers(free, shape.least):
                return estimate_ms
        return NEVER

    def may_take_any(self, needs: Needs) -> bool:
        """Whether any of those jobs may have room."""
        return self._fits_any(needs.bounds) and self._fits_a_changed_machine(needs) and self._fits_any(needs.each)

    def note_refusal(self, needs: Needs) -> None:
        """No machine takes any of those jobs, so only those that change from now on need be tried."""
        self._number_reserved()
        needs.refused_before = self.vacancies.next_serial

    def _fits_any(self, needs: list[Need]) -> bool:
        return any(estimate_ms < self.limit_ms(shape, estimate_ms) for shape, estimate_ms in needs)

    def _fits_a_changed_machine(self, needs: Needs) -> bool:
        if not (since := needs.refused_before):
            return True
        reserved = (self.reserved[name] for name, serial in self._number_reserved().items() if serial >= since)
        newer = chain(self.vacancies.free_since(since), reserved)
        return any(covers(free, shape.least) for free in newer for shape, _ in needs.bounds)

    def _number_reserved(self) -> dict[str, int]:
        """Give each reserved machine its serial number. Time alone gives no more room, so windows go by the clock."""
        if len(self._serials) < len(self.reserved):
            now_ms = self._overlay.state.now_ms
            for name in self.reserved:
                windows = [(now_ms + from_ms if from_ms else 0, free) for from_ms, free in self._windows_on(name)]
                self._serials[name] = self.vacancies.serial_of_reserved(name, windows)
        return self._serials

    def _windows_on(self, name: str) -> list[tuple[int, Amounts]]:
        """What a reserved machine has free for a job that starts now, each from that estimate up to the next."""
        if name not in self._windows:
            assert self._reservations is not None
            rooms = self._reservations.rooms_now(self._overlay.machine(name))
            self._windows[name] = [(estimate_ms, free_amounts(room)) for estimate_ms, room in rooms]
        return self._windows[name]
