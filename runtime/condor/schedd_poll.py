"""One poll of a schedd: send it the bridge's commands, renew its jobs' leases, and read what has changed."""

from collections.abc import Callable
from contextlib import suppress

from msgspec import Struct

from matchlog.errors import InputError
from matchlog.events.ads.convert import PARALLEL_UNIVERSE, job_id
from matchlog.runtime.condor.bindings import CondorRefused, Schedd, Texts, among, key_of
from matchlog.runtime.condor.gate import PIN, RANK
from matchlog.runtime.condor.job_status import JobStatusReport, Phase, as_one_gang, report_from_ad
from matchlog.runtime.condor.queue_poll import QueueChanges, QueuePoller
from matchlog.runtime.condor.settings import Steering
from matchlog.runtime.condor.steering.leases import Leases
from matchlog.runtime.condor.steering.trigger import NegotiationTrigger

REFUSES_EDITS = "it refuses this login's edits; `matchlog condor setup` says why"


class ScheddCommands(Struct, frozen=True):
    """What one schedd is to do. Jobs are given as `cluster.proc`."""

    #: The attributes to set in each job whose pin is to change.
    pins: dict[str, Texts] = {}
    vacate: list[str] = []
    #: The jobs whose pins wait for the negotiator.
    unmatched: list[str] = []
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
        self._leases = Leases(schedd, steering.lease, clock) if steering else None
        self._trigger = NegotiationTrigger(schedd, clock)
        #: The jobs whose commands have not been read back. A poll that fails halfway may still have applied them.
        self._unread: set[str] = set()
        #: When the newest job that is left to HTCondor was submitted, and the newest that has had a negotiation.
        self._outsider_at = self._announced_at = since
        #: The latest status of each proc of each parallel job, by cluster. A poll may return only some of them.
        self._procs: dict[str, dict[int, JobStatusReport]] = {}

    def poll(self, commands: ScheddCommands, wanted: frozenset[str]) -> ScheddReport:
        """Leases are renewed only here. If the policy hangs there are no polls, and HTCondor takes over."""
        schedd, steering = self.schedd, self._steering
        self._unread.update(commands.pins, commands.vacate)
        if steering is not None:
            self._send(commands)
        changes = self._queue.poll(schedd, [*self._unread, *commands.unmatched])
        self._unread.clear()
        statuses, reads = dict[str, JobStatusReport](), set[str]()
        for ad in sorted(changes.ads.values(), key=_arrival):
            with suppress(InputError):  # A gang too large to describe is skipped, and must not stop the poll.
                statuses[key_of(ad)] = report_from_ad(
                    schedd.name, ad, steering.scope if steering else None, wanted, reads
                )
        may_edit = True
        if leases := self._leases:  # Only after the queue has been read: jobs that cannot be read must not stay gated.
            leases.update(changes, statuses)
            outsiders = (seen for seen in statuses.values() if seen.exclusion and seen.phase is Phase.IDLE)
            self._outsider_at = max([self._outsider_at, *(seen.submitted for seen in outsiders)])
            pins = ((changes.ads.get(key), texts[PIN]) for key, texts in commands.pins.items())
            if any(ad and ad.get(PIN.lower()) != text for ad, text in pins):
                leases.expedite()  # A renewal shows whether edits are refused altogether.
            may_edit = not commands.renew or leases.renew() or (self._trigger.introduce_login() and leases.renew())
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

    def close(self) -> None:
        """Take out of the queue what steering has put there."""
        self._trigger.remove()

    def _send(self, commands: ScheddCommands) -> None:
        for name in (RANK, PIN):  # The schedd sorts its jobs again when a pin is set, and not when a rank is.
            alike: dict[str, list[str]] = {}
            for key, texts in commands.pins.items():
                if name in texts:
                    alike.setdefault(texts[name], []).append(key)
            for text, keys in alike.items():
                self.schedd.edit(keys, name, text)
        with suppress(CondorRefused):  # A command that fails is sent again in the next poll.
            if commands.vacate:
                self.schedd.call("act", "Vacate", among(commands.vacate))
            if commands.unmatched:
                self._trigger.request(is_urgent=not commands.pins.keys().isdisjoint(commands.unmatched))
            # While gated jobs are idle, a newer schedd asks for no negotiation when other jobs are submitted.
            elif self._outsider_at > self._announced_at and not self._trigger.is_resting:
                self._trigger.request(is_urgent=False)
                self._announced_at = self._outsider_at


def _arrival(ad: Texts) -> list[int]:
    return [int(text) if (text := ad.get(name, "")).isdigit() else 0 for name in ("qdate", "clusterid", "procid")]
