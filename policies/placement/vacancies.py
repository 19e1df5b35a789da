"""The machines that have a free core, in the order in which they last changed.

A machine that had no room for a shape still has none until it changes. So each shape remembers how far down this
list it has been refused, and a cycle tests it against the newer entries only.
"""

from bisect import bisect_left
from collections.abc import Iterator, Set
from itertools import islice

from matchlog.policies.placement.amounts import Amounts, covers, free_amounts
from matchlog.policies.placement.fit import is_available
from matchlog.policies.placement.machine_changes import MachineChanges
from matchlog.policies.placement.overlay import PoolOverlay
from matchlog.policies.placement.shapes import Shape


class Vacancies:
    """Kept between cycles. Machines with a reservation are left out, since their room depends on a job's estimate."""

    def __init__(self) -> None:
        self._serials: list[int] = []
        self._names: list[str] = []
        self._free: list[Amounts] = []
        self._serial_of: dict[str, int] = {}
        self.next_serial = 0
        self.changes = MachineChanges()
        self._reserved: Set[str] = frozenset()
        #: For some machines, the room that they had when they were last reserved, and a serial number for that.
        self._reserved_rooms: dict[str, tuple[object, int]] = {}

    def follow(self, overlay: PoolOverlay, reserved: Set[str]) -> None:
        """Catch up with the pool as that overlay shows it, and with those machines reserved."""
        changed = self.changes.since_last(overlay)
        for name in changed & self._reserved_rooms.keys():
            del self._reserved_rooms[name]
        changed |= reserved ^ self._reserved
        self._reserved = reserved
        for name in changed:
            if (serial := self._serial_of.pop(name, None)) is not None:
                index = bisect_left(self._serials, serial)
                del self._serials[index], self._names[index], self._free[index]
            if name in overlay.state.machines and name not in self._reserved:
                machine = overlay.machine(name)
                if machine.free_cpus > 0 and is_available(machine):
                    self._serial_of[name] = self.next_serial
                    self._serials.append(self.next_serial)
                    self._names.append(name)
                    self._free.append(free_amounts(machine))
                    self.next_serial += 1

    def serial_of_reserved(self, name: str, room: object) -> int:
        """A number like a vacancy's, for a reserved machine. It is a new one if the machine or its room has changed."""
        known = self._reserved_rooms.get(name)
        if known is None or known[0] != room:
            known = self._reserved_rooms[name] = room, self.next_serial
            self.next_serial += 1
        return known[1]

    def free_since(self, serial: int) -> Iterator[Amounts]:
        """What is free on each vacancy from that serial number on, newest first."""
        return islice(reversed(self._free), len(self._free) - bisect_left(self._serials, serial))

    def may_take(self, shape: Shape) -> bool:
        """Whether some vacancy has room for the shape, and is not known to refuse it."""
        if shape.refused_before == self.next_serial:
            return False
        cpus, memory, disk, gpus = shape.least
        vacancies = self._free
        for index in range(bisect_left(self._serials, shape.refused_before), len(vacancies)):
            free = vacancies[index]
            if free[0] >= cpus and free[1] >= memory and free[2] >= disk and free[3] >= gpus:
                shape.refused_before = self._serials[index]
                return True
        shape.refused_before = self.next_serial
        return False

    def with_room(self, shape: Shape, limit: int) -> list[str]:
        """Up to `limit` vacancies that have room for the shape, and are not known to refuse it."""
        first, names = bisect_left(self._serials, shape.refused_before), list[str]()
        for index in range(first, len(self._free)):
            if covers(self._free[index], shape.least):
                names.append(self._names[index])
                if len(names) == limit:
                    break
        return names

    def note_only_takers(self, shape: Shape, names: list[str]) -> None:
        """Note that no vacancy but those takes the shape. Only the ones older than all of those are remembered."""
        last = self.next_serial
        shape.refused_before = min([self._serial_of.get(name, last) for name in names], default=last)
