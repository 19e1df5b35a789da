"""One poll of a schedd: send it the bridge's commands, renew its jobs' leases, and read what has changed."""

from collections.abc import Callable, Iterable
from contextlib import suppress

from msgspec import Struct

from matchlog.errors import InputError
from matchlog.events.ads.convert import PARALLEL_UNIVERSE, job_id
from matchlog.runtime.condor.bindings import CondorRefused, Schedd, Texts, among, key_of
from matchlog.runtime.condor.gate import IS_GATED, LEASE, PIN
from matchlog.runtime.condor.job_status import JobStatusReport, as_one_gang, report_from_ad
from matchlog.runtime.condor.queue_poll import QueueChanges, QueuePoller
from matchlog.runtime.condor.settings import Steering

REFUSES_EDITS = "it refuses this login's edits; `matchlog condor setup` says why"


class ScheddCommands(Struct, frozen=True):
    """What one schedd is to do. Jobs are given as `cluster.proc`."""

    #: The text that each job's pin is to have.
    pins: dict[str, str] = {}
    vacate: list[str] = []
    #: Jobs to look at again, although their status may not have changed.
    watch: list[str] = []
    #: False lets the leases run out, which hands the jobs back to HTCondor.
    renew: bool = True


class ScheddReport(Struct, frozen=True):
    schedd: str
    statuses: list[JobStatusReport] = []
    #: The ids of jobs that left the queue and are not in the history.
    vanished: list[str] = []
    #: Whether `statuses` is the whole queue, so that any other job has left.
    is_complete: bool = False
    #: The names that the jobs' expressions read.
    reads: set[str] = set()
    #: Why the schedd cannot be read, or cannot be steered.
    problem: str = ""
    answered: bool = True


class ScheddPoller:
    """Makes all calls to one schedd. Only one poll runs at a time, so it can run in its own thread."""

    def __init__(self, schedd: Schedd, steering: Steering | None, since: int, clock: Callable[[], float]) -> None:
        self.schedd = schedd
        self._steering = steering
        self._queue = QueuePoller(since)
        self._clock = clock
        self._renew_at = clock()
        #: The jobs whose commands have not been read back. A poll that fails halfway may still have applied them.
        self._unread: set[str] = set()
        #: Gated jobs that the policy does not see. Their leases must expire, even if the schedd finds them in scope.
        self._excluded: set[str] = set()
        self._has_failed = False
        #: The latest status of each proc of each parallel job, by cluster. A poll may return only some of them.
        self._procs: dict[str, dict[int, JobStatusReport]] = {}

    def poll(self, commands: ScheddCommands, wanted: frozenset[str]) -> ScheddReport:
        """Leases are renewed only here. If the policy hangs there are no polls, and HTCondor takes over."""
        schedd, steering = self.schedd, self._steering
        # If the last poll failed, renew only after this one succeeds: jobs that cannot be read must not stay gated.
        may_renew, self._has_failed = commands.renew and not self._has_failed, True
        may_edit = steering is None or not may_renew or self._renew_leases(steering)
        self._unread.update(commands.pins, commands.vacate)
        if steering is not None:
            self._send(commands)
        changes = self._queue.poll(schedd, [*self._unread, *commands.watch])
        self._unread.clear()
        for key, text in commands.pins.items():
            if (ad := changes.ads.get(key)) and ad.get(PIN.lower()) != text:
                self._renew_at = self._clock()  # The next renewal will show whether edits are refused altogether.
        self._has_failed = False
        if steering is not None and commands.renew and not may_renew:
            may_edit = self._renew_leases(steering)
        statuses, reads = dict[str, JobStatusReport](), set[str]()
        for ad in sorted(changes.ads.values(), key=_arrival):
            with suppress(InputError):  # A gang too large to describe is skipped, and must not stop the poll.
                statuses[key_of(ad)] = report_from_ad(
                    schedd.name, ad, steering.scope if steering else None, wanted, reads
                )
        self._excluded = (self._excluded - changes.vanished - changes.ads.keys()) | {
            key for key, ad in changes.ads.items() if LEASE.lower() in ad and _is_excluded(statuses.get(key))
        }
        if steering is not None:
            self._schedule_renewal(ad for key, ad in changes.ads.items() if key not in self._excluded)
        vanished = [job_id(schedd.name, key) for key in sorted(changes.vanished)]
        problem = "" if may_edit else REFUSES_EDITS
        return ScheddReport(schedd.name, self._jobs(statuses, changes), vanished, changes.is_complete, reads, problem)

    def _jobs(self, statuses: dict[str, JobStatusReport], changes: QueueChanges) -> list[JobStatusReport]:
        """The statuses, with the procs of each parallel job merged."""
        jobs: dict[str, JobStatusReport] = {}
        for key, seen in statuses.items():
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

    def _send(self, commands: ScheddCommands) -> None:
        alike: dict[str, list[str]] = {}
        for key, text in commands.pins.items():
            alike.setdefault(text, []).append(key)
        for text, keys in alike.items():
            self.schedd.edit(keys, PIN, text)
        with suppress(CondorRefused):  # A command that fails is sent again in the next poll.
            if commands.vacate:
                self.schedd.call("vacate", commands.vacate)
            if alike.keys() - {'""'}:
                self.schedd.call("reschedule")

    def _schedule_renewal(self, ads: Iterable[Texts]) -> None:
        """A new job's lease comes from the schedd's configuration, and may be shorter than this run's."""
        for ad in ads:
            if ad["jobstatus"] == "1" and (lease := ad.get(LEASE.lower(), "")).isdigit() and "servertime" in ad:
                self._renew_at = min(self._renew_at, self._clock() + (int(lease) - int(ad["servertime"])) / 2)

    def _renew_leases(self, steering: Steering) -> bool:
        """Renew the leases if that is due. Returns False if the schedd refused the edit."""
        if (now := self._clock()) < self._renew_at:
            return True
        until = int(self.schedd.call("totals", "false")["servertime"]) + steering.lease  # By the schedd's own clock.
        stale = f"{IS_GATED} && {LEASE} != {until} && JobStatus != 3 && JobStatus != 4 && {steering.scope.constraint}"
        if self._excluded:  # Most of them are out of scope to the schedd too, and need no mention.
            self._excluded = set(self.schedd.query(f"{steering.scope.constraint} && {among(self._excluded)}", [LEASE]))
            stale += f" && !{among(self._excluded)}"
        if not set_on_all(self.schedd, stale, LEASE, str(until)):
            return False
        self._renew_at = now + steering.lease / 3
        return True


def set_on_all(schedd: Schedd, lacking: str, name: str, text: str) -> bool:
    """Set an attribute on the jobs that meet the constraint `lacking`. Returns False if the edit had no effect."""
    before = schedd.query(lacking, [name], limit=1)
    for _ in range(3):
        if not before:
            break
        schedd.edit(lacking, name, text)
        if (after := schedd.query(lacking, [name], limit=1)).keys() & before.keys():
            return False
        before = after  # Perhaps a job that has only just arrived.
    return True


def _is_excluded(seen: JobStatusReport | None) -> bool:
    return seen is None or (bool(seen.exclusion) and not seen.phase.is_over)


def _arrival(ad: Texts) -> list[int]:
    return [int(text) if (text := ad.get(name, "")).isdigit() else 0 for name in ("qdate", "clusterid", "procid")]
