"""Places a gang's members: each in turn on its best machine or, if that fails, by a search.

The search is bin packing, so it has a limit. Reaching that raises `SearchLimitReached`, which is not proof that the
gang cannot fit.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby, takewhile
from typing import NamedTuple, Protocol

from matchlog.events.model import Job, Machine, Share, tally
from matchlog.policies.matching.job_ad import member_of

#: Limits on one search: the ways of filling a machine that it tries, and the trial placements of members.
MAX_FILLINGS = 50_000
MAX_TRIALS = 5_000
#: The most pairs of a machine and a size of member.
_MAX_PAIRS = 1_000_000

#: How many members of each size.
Counts = tuple[int, ...]


class SearchLimitReached(Exception):
    """The search stopped before it found a placement or proved that there is none."""


class Trial(Protocol):
    """A pool on which members are placed one at a time, with every expression checked."""

    def machines(self, member: Job) -> Sequence[Machine]:
        """The machines that may take the member, best first, each with only the room that it could use."""

    def take(self, member: Job, machine: str | None = None) -> bool:
        """Place a member on that machine, or on its best."""

    def put_back(self) -> None:
        """Undo the latest `take`."""


class _Size(NamedTuple):
    member: Job
    number: int
    machines: list[str]


def place_members(members: Sequence[Job], trial: Trial, members_interact: Callable[[], bool]) -> bool:
    """Place all the members on `trial`, in order, or leave it unchanged.

    Equal members must be one object, and adjacent.
    `members_interact` says whether one member's placement can affect an equal member, other than by taking resources.
    """
    placed = len(list(takewhile(trial.take, members)))
    if placed == len(members):
        return True
    for _ in range(placed):
        trial.put_back()
    return placed > 0 and (members[0] is not members[-1] or members_interact()) and _search(members, trial)


def _search(members: Sequence[Job], trial: Trial) -> bool:
    sizes, rooms = [], dict[str, Machine]()
    for _, run in groupby(members, id):
        member, *rest = run
        machines = trial.machines(member)
        rooms |= {machine.name: machine for machine in machines}
        sizes.append(_Size(member, 1 + len(rest), [machine.name for machine in machines]))
        if len(sizes) * len(rooms) > _MAX_PAIRS:
            raise SearchLimitReached
    packing = _Packer(sizes, list(rooms.values())).pack()
    if packing is None:
        return False
    names = [name for at in range(len(sizes)) for name, counts in packing.items() for _ in range(counts[at])]
    if _try_each(members, lambda at, _: [names[at]], trial, len(members)):
        return True
    # The amounts fit, but some member's expressions reject the effect of the members placed before it.
    options = {id(size.member): size.machines for size in sizes}

    def not_yet_tried(at: int, previous: str) -> list[str]:
        names = options[id(members[at])]
        return names[names.index(previous) :] if at and members[at] is members[at - 1] else names

    return _try_each(members, not_yet_tried, trial, MAX_TRIALS + len(members))


def _try_each(members: Sequence[Job], options: Callable[[int, str], list[str]], trial: Trial, most: int) -> bool:
    """Backtracking search. `options` gives a member's machines from its index and the previous member's machine.

    On failure, no member is left placed.
    """
    untried = [iter(options(0, ""))]
    while untried:
        if (name := next(untried[-1], None)) is None:
            untried.pop()
            if untried:
                trial.put_back()
        elif (most := most - 1) < 0:
            for _ in untried[1:]:
                trial.put_back()
            raise SearchLimitReached
        elif trial.take(members[len(untried) - 1], name):
            if len(untried) == len(members):
                return True
            untried.append(iter(options(len(untried), name)))
    return False


class _Packer:
    """Packs by amounts alone, one machine at a time. Equal members are counted, so their order is not searched."""

    def __init__(self, sizes: list[_Size], machines: list[Machine]) -> None:
        self._machines = machines
        self._wanted = tuple(size.number for size in sizes)
        resources = ["cpus", *sorted({name for size in sizes for name in size.member.resources})]
        self._needs = [
            [size.member.cpus, *(size.member.resources.get(name, 0) for name in resources[1:])] for size in sizes
        ]
        is_apart = sizes[0].member.attrs.get("apart", "undefined") != "undefined"
        # The last resource counts members: a static slot takes one, as does any machine if members are kept apart.
        for need in self._needs:
            need.append(1)
        self._free = [
            [*(max(0, each.free(name)) for name in resources), 1 if is_apart or each.static else each.free_cpus]
            for each in machines
        ]
        suited = [set(size.machines) for size in sizes]
        #: For each machine, how many of each size it could hold if it held no other size.
        self._most = [
            [_how_many(need, free) * (machine.name in names) for need, names in zip(self._needs, suited, strict=True)]
            for machine, free in zip(machines, self._free, strict=True)
        ]
        self._most_from = _sums_from(self._most, len(sizes))
        self._free_from = _sums_from(self._free, len(resources) + 1)
        self._fillings_left = MAX_FILLINGS + len(machines)

    def pack(self) -> dict[str, Counts] | None:
        """How many of each size go on each machine."""
        failed: set[tuple[int, Counts]] = set()
        path = [(self._wanted, self._fillings(0, self._wanted))] if self._may_fit(0, self._wanted) else []
        chosen: list[Counts] = []
        while path:
            at, (wanted, fillings) = len(path) - 1, path[-1]
            if (counts := next(fillings, None)) is None:
                failed.add((at, wanted))
                path.pop()
                continue
            chosen[at:] = [counts]
            left = tuple(number - taken for number, taken in zip(wanted, counts, strict=True))
            if not any(left):
                return {machine.name: counts for machine, counts in zip(self._machines, chosen, strict=False)}
            if (at + 1, left) not in failed and self._may_fit(at + 1, left):
                path.append((left, self._fillings(at + 1, left)))
        return None

    def _may_fit(self, at: int, wanted: Counts) -> bool:
        """False if the machines from that one on are too small for some size, or for all of them together."""
        if any(number > most for number, most in zip(wanted, self._most_from[at], strict=True)):
            return False
        return min(self._left_of(self._free_from[at], wanted)) >= 0

    def _left_of(self, free: list[int], counts: Sequence[int]) -> list[int]:
        """What remains of `free` after that many members of each size."""
        for number, need in zip(counts, self._needs, strict=False):
            if number:
                free = [have - number * each for have, each in zip(free, need, strict=True)]
        return free

    def _fillings(self, at: int, wanted: Counts) -> Iterator[Counts]:
        """Each way to fill a machine that leaves no room for another member, with the most of the largest first."""
        most = list(map(min, wanted, self._most[at]))
        counts: list[int] = []
        lowered = None
        while True:
            self._fillings_left -= 1 + len(most) // 16
            if self._fillings_left < 0:
                raise SearchLimitReached
            free = self._left_of(self._free[at], counts)
            for need, number in zip(self._needs[len(counts) :], most[len(counts) :], strict=True):
                counts.append(min(number, _how_many(need, free)))
                free = [have - counts[-1] * each for have, each in zip(free, need, strict=True)]
            if lowered is None or not _how_many(self._needs[lowered], free):
                yield tuple(counts)
            lowered = next((size for size in reversed(range(len(counts) - 1)) if counts[size]), None)
            if lowered is None:
                return
            counts[lowered:] = [counts[lowered] - 1]


def _how_many(need: list[int], free: list[int]) -> int:
    return min(have // each for have, each in zip(free, need, strict=True) if each)


def _sums_from(rows: list[list[int]], width: int) -> list[list[int]]:
    """For each row, the column sums from that row to the last. A row of zeros ends the list."""
    sums = [[0] * width]
    for row in reversed(rows):
        sums.append([total + each for total, each in zip(sums[-1], row, strict=True)])
    return sums[::-1]


def largest_first(job: Job) -> list[tuple[int, Job]]:
    """Each member's index, with a job for that member alone. The largest come first, and equal ones are adjacent."""
    if not job.members:
        return [(0, job)]
    alike: dict[object, Job] = {}
    members = []
    for index, member in enumerate(job.members):
        size = (member.cpus, *sorted(member.resources.items()))
        if size not in alike:
            alike[size] = member_of(job, member.cpus, member.resources)
        members.append((index, alike[size]))
    order = {id(member): (*_largeness(member), at) for at, member in enumerate(alike.values())}
    return sorted(members, key=lambda each: order[id(each[1])])


def _largeness(job: Job) -> tuple[int, int, int]:
    return -job.resources.get("gpus", 0), -job.cpus, -job.resources.get("memory", 0)


def merge_shares(placed: Iterable[tuple[int, Share]]) -> tuple[Share, ...]:
    """One share for each machine, in order of the first member on each."""
    shares: dict[str, Share] = {}
    for index, share in sorted(placed, key=lambda each: each[0]):
        so_far = shares.get(share.machine) or Share(share.machine, 0)
        resources = tally(so_far.resources, share.resources)
        shares[share.machine] = Share(share.machine, so_far.cpus + share.cpus, resources, (*so_far.members, index))
    return tuple(shares.values())
