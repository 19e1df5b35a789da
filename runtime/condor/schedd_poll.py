"""One visit to a schedd: carry out the orders for it, read them back, and see what has changed."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from msgspec import Struct

from matchlog.errors import InputError
from matchlog.events.ads.convert import PARALLEL_UNIVERSE, job_id
from matchlog.runtime.condor.bindings import Refusal, Schedd, Texts, among, key_of
from matchlog.runtime.condor.gate import IS_GATED, LEASE, PIN
from matchlog.runtime.condor.job_status import Sighting, as_one_gang, sight
from matchlog.runtime.condor.queues import Changes, QueueWatch
from matchlog.runtime.condor.settings import Steering

REFUSES_EDITS = "it refuses this login's edits; `matchlog condor setup` says why"


class Orders(Struct, frozen=True):
    """For one schedd, with jobs as `cluster.proc`."""

    #: The text that each job's pin is to have.
    pins: dict[str, str] = {}
    vacate: list[str] = []
    #: Jobs to look at again, although their status may not have changed.
    watch: list[str] = []
    #: False lets the leases run out, which hands the jobs back to HTCondor.
    renew: bool = True


class Report(Struct, frozen=True):
    schedd: str
    sightings: list[Sighting] = []
    #: The ids of jobs that left without a word.
    vanished: list[str] = []
    #: Whether any job that was not sighted is gone.
    is_whole: bool = False
    #: The names that the jobs' expressions read.
    reads: set[str] = set()
    #: Why the schedd cannot be read, or cannot be steered.
    trouble: str = ""
    is_answer: bool = True


class Visitor:
    """All of one schedd's traffic. Only one visit is under way at a time, so it can have a thread to itself."""

    def __init__(self, schedd: Schedd, steering: Steering | None, since: int, clock: Callable[[], float]) -> None:
        self.schedd = schedd
        self._steering = steering
        self._queue = QueueWatch(since)
        self._clock = clock
        self._renew_at = clock()
        #: The jobs whose orders have not been read back. A visit that fails halfway may still have carried them out.
        self._unread: set[str] = set()
        #: Gated jobs that the policy is not offered. Their leases must run out, whatever the schedd makes of the scope.
        self._left: set[str] = set()
        self._has_failed = False
        #: The latest sighting of each proc of each parallel job, by cluster. A poll may bring only some of them.
        self._procs: dict[str, dict[int, Sighting]] = {}

    def visit(self, orders: Orders, wanted: frozenset[str]) -> Report:
        """Leases are renewed only here. If the policy hangs there are no visits, and HTCondor takes over."""
        schedd, steering = self.schedd, self._steering
        # A queue that takes edits and cannot be read must not be kept waiting either.
        may_renew, self._has_failed = orders.renew and not self._has_failed, True
        may_edit = steering is None or not may_renew or self._keep_leases(steering)
        self._unread.update(orders.pins, orders.vacate)
        if steering is not None:
            self._carry_out(orders)
        changes = self._queue.poll(schedd, [*self._unread, *orders.watch])
        self._unread.clear()
        for key, text in orders.pins.items():
            if (ad := changes.ads.get(key)) and ad.get(PIN.lower()) != text:
                self._renew_at = self._clock()  # The next renewal will show whether edits are refused altogether.
        self._has_failed = False
        if steering is not None and orders.renew and not may_renew:
            may_edit = self._keep_leases(steering)
        sightings, reads = dict[str, Sighting](), set[str]()
        for ad in sorted(changes.ads.values(), key=_arrival):
            with suppress(InputError):  # A gang too large to describe is not ours to steer, and must stop nothing.
                sightings[key_of(ad)] = sight(schedd.name, ad, steering.scope if steering else None, wanted, reads)
        self._left = (self._left - changes.vanished - changes.ads.keys()) | {
            key for key, ad in changes.ads.items() if LEASE.lower() in ad and _is_left(sightings.get(key))
        }
        if steering is not None:
            self._mind_new_leases(ad for key, ad in changes.ads.items() if key not in self._left)
        vanished = [job_id(schedd.name, key) for key in sorted(changes.vanished)]
        trouble = "" if may_edit else REFUSES_EDITS
        return Report(schedd.name, self._jobs(sightings, changes), vanished, changes.is_whole, reads, trouble)

    def _jobs(self, sightings: dict[str, Sighting], changes: Changes) -> list[Sighting]:
        """The sightings, with the procs of a parallel job as one."""
        jobs: dict[str, Sighting] = {}
        for key, seen in sightings.items():
            if changes.ads[key].get("jobuniverse") != PARALLEL_UNIVERSE:
                jobs[key] = seen
                continue
            cluster, _, proc = key.partition(".")
            procs = self._procs.setdefault(cluster, {})
            procs[int(proc)] = seen
            if 0 in procs:
                with suppress(InputError):  # As for a gang of one proc that is too large.
                    jobs[f"{cluster}.0"] = as_one_gang([procs[number] for number in sorted(procs)])
        for key in (*changes.vanished, *(key for key, seen in jobs.items() if seen.phase.is_over)):
            if key.endswith(".0"):
                self._procs.pop(key.removesuffix(".0"), None)
        return list(jobs.values())

    def _carry_out(self, orders: Orders) -> None:
        alike: dict[str, list[str]] = {}
        for key, text in orders.pins.items():
            alike.setdefault(text, []).append(key)
        for text, keys in alike.items():
            self.schedd.edit(keys, PIN, text)
        with suppress(Refusal):  # Whatever has not happened by the next visit is ordered again.
            if orders.vacate:
                self.schedd.call("vacate", orders.vacate)
            if alike.keys() - {'""'}:
                self.schedd.call("reschedule")

    def _mind_new_leases(self, ads: Iterable[Texts]) -> None:
        """A new job's lease comes from the schedd's configuration, and may be shorter than this run's."""
        for ad in ads:
            if ad["jobstatus"] == "1" and (lease := ad.get(LEASE.lower(), "")).isdigit() and "servertime" in ad:
                self._renew_at = min(self._renew_at, self._clock() + (int(lease) - int(ad["servertime"])) / 2)

    def _keep_leases(self, steering: Steering) -> bool:
        """Whether the schedd takes this login's edits, as far as can be told."""
        if (now := self._clock()) < self._renew_at:
            return True
        until = int(self.schedd.call("totals", "false")["servertime"]) + steering.lease  # By the schedd's own clock.
        stale = f"{IS_GATED} && {LEASE} != {until} && JobStatus != 3 && JobStatus != 4 && {steering.scope.constraint}"
        if self._left:  # Most of them are out of scope to the schedd too, and need no mention.
            self._left = set(self.schedd.query(f"{steering.scope.constraint} && {among(self._left)}", [LEASE]))
            stale += f" && !{among(self._left)}"
        if not set_on_all(self.schedd, stale, LEASE, str(until)):
            return False
        self._renew_at = now + steering.lease / 3
        return True


def set_on_all(schedd: Schedd, lacking: str, name: str, text: str) -> bool:
    """Set an attribute on the jobs that are `lacking` it. False if one that was there before the edit still is."""
    before = schedd.query(lacking, [name], limit=1)
    for _ in range(3):
        if not before:
            break
        schedd.edit(lacking, name, text)
        if (after := schedd.query(lacking, [name], limit=1)).keys() & before.keys():
            return False
        before = after  # Perhaps a job that has only just arrived.
    return True


def _is_left(seen: Sighting | None) -> bool:
    return seen is None or (bool(seen.exclusion) and not seen.phase.is_over)


def _arrival(ad: Texts) -> list[int]:
    return [int(text) if (text := ad.get(name, "")).isdigit() else 0 for name in ("qdate", "clusterid", "procid")]
