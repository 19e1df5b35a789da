"""Where a plan has room for a job that starts now, by amounts alone."""

from matchlog.policies.placement.backlog import NEVER
from matchlog.policies.placement.fit import is_available
from matchlog.policies.placement.overlay import PoolOverlay
from matchlog.policies.placement.reservations import Reservations
from matchlog.policies.placement.vacancies import Amounts, Request, Vacancies, covers, free_amounts


class Room:
    """The vacancies and the reserved machines. It holds until the plan changes, or another plan makes one."""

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
        vacancies.follow(overlay, self.reserved.keys())

    def limit_ms(self, request: Request, estimate_ms: int) -> int:
        """The shortest estimate with which the request has room nowhere, or else any that is over `estimate_ms`."""
        if self.vacancies.may_take(request) or request.least[0] <= 0:
            return NEVER
        limit_ms = 0
        for name, free in self.reserved.items():
            if covers(free, request.least):
                # `place` must see a job that waits for the clock, since it asks for the cycle that will start it.
                limit_ms = NEVER if request.reads_clock else max(limit_ms, self.limit_on(name, request))
                if limit_ms > estimate_ms:
                    break
        return limit_ms

    def limit_on(self, name: str, request: Request) -> int:
        """The shortest estimate with which the request would delay a reservation on that machine."""
        if name not in self.reserved:
            return NEVER
        if not covers(self.reserved[name], request.least):
            return 0
        if name not in self._windows:
            assert self._reservations is not None
            rooms = self._reservations.rooms_now(self._overlay.machine(name))
            self._windows[name] = [(estimate_ms, free_amounts(room)) for estimate_ms, room in rooms]
        for estimate_ms, free in self._windows[name]:
            if not covers(free, request.least):
                return estimate_ms
        return NEVER
