"""The machines that have a free core, in the order in which they last changed.

A machine that had no room for a request still has none until it changes. So each request remembers how far down this
list it has been refused, and a cycle tests it against the newer entries only.
"""

from bisect import bisect_left
from collections.abc import Mapping, Set

from matchlog.events.model import Machine
from matchlog.policies.placement.fit import is_available
from matchlog.policies.placement.machine_changes import MachineChanges
from matchlog.policies.placement.overlay import PoolOverlay

#: Cores, memory, disk and GPUs. Any other resource is left to the full test of a machine.
Amounts = tuple[int, int, int, int]


def amounts_of(cpus: int, resources: Mapping[str, int]) -> Amounts:
    return cpus, resources.get("memory", 0), resources.get("disk", 0), resources.get("gpus", 0)


def free_amounts(machine: Machine) -> Amounts:
    free = machine.free
    return machine.free_cpus, max(0, free("memory")), max(0, free("disk")), max(0, free("gpus"))


def covers(free: Amounts, least: Amounts) -> bool:
    return free[0] >= least[0] and free[1] >= least[1] and free[2] >= least[2] and free[3] >= least[3]


class Request:
    """What some jobs need of one machine, at the least. It is compared by identity."""

    __slots__ = ("__weakref__", "answers", "least", "reads_clock", "refused_before")

    def __init__(self, least: Amounts, reads_clock: bool = False) -> None:
        self.least = least
        #: Whether Requirements may come true just by waiting.
        self.reads_clock = reads_clock
        #: Every vacancy with a lower serial number refuses these jobs.
        self.refused_before = 0
        #: Whether Requirements held on some machines, each with the record that it then had.
        self.answers: dict[str, tuple[Machine, bool]] = {}


class Vacancies:
    """Kept between cycles. Machines with a reservation are left out, since their room depends on a job's estimate."""

    def __init__(self) -> None:
        self._serials: list[int] = []
        self._names: list[str] = []
        self._free: list[Amounts] = []
        self._serial_of: dict[str, int] = {}
        self._next_serial = 0
        self.changes = MachineChanges()
        self._reserved: Set[str] = frozenset()

    def follow(self, overlay: PoolOverlay, reserved: Set[str]) -> None:
        """Catch up with the pool as that overlay shows it, and with those machines reserved."""
        changed = self.changes.since_last(overlay) | (reserved ^ self._reserved)
        self._reserved = reserved
        for name in changed:
            if (serial := self._serial_of.pop(name, None)) is not None:
                index = bisect_left(self._serials, serial)
                del self._serials[index], self._names[index], self._free[index]
            if name in overlay.state.machines and name not in self._reserved:
                machine = overlay.machine(name)
                if machine.free_cpus > 0 and is_available(machine):
                    self._serial_of[name] = self._next_serial
                    self._serials.append(self._next_serial)
                    self._names.append(name)
                    self._free.append(free_amounts(machine))
                    self._next_serial += 1

    def may_take(self, request: Request) -> bool:
        """Whether some vacancy has room for the request, and is not known to refuse it."""
        if request.refused_before == self._next_serial:
            return False
        cpus, memory, disk, gpus = request.least
        vacancies = self._free
        for index in range(bisect_left(self._serials, request.refused_before), len(vacancies)):
            free = vacancies[index]
            if free[0] >= cpus and free[1] >= memory and free[2] >= disk and free[3] >= gpus:
                request.refused_before = self._serials[index]
                return True
        request.refused_before = self._next_serial
        return False

    def with_room(self, request: Request, most: int) -> list[str]:
        """The first few vacancies that have room for the request, and are not known to refuse it."""
        first, names = bisect_left(self._serials, request.refused_before), list[str]()
        for index in range(first, len(self._free)):
            if covers(self._free[index], request.least):
                names.append(self._names[index])
                if len(names) == most:
                    break
        return names

    def all_refuse_but(self, request: Request, names: list[str]) -> None:
        """Note that every other vacancy refuses the request, and will until it changes."""
        last = self._next_serial
        request.refused_before = min([self._serial_of.get(name, last) for name in names], default=last)
