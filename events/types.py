"""The event types. Each has a tag that never changes. A new field needs a default, so that old logs can be read."""

from matchlog.events.model import (
    Exit,
    JobRequest,
    MachineOffer,
    Match,
    Reservation,
    Result,
    Share,
    Status,
    Value,
    Verdict,
)


class PoolConfigured(Value, frozen=True, tag="pool.configured"):
    """The pool's knobs were replaced: upper-case name to expanded text."""

    knobs: dict[str, str]


class UserAdjusted(Value, frozen=True, tag="user.adjusted"):
    """An admin set some of a user's fair-share values. None leaves a value unchanged."""

    user: str
    factor: float | None = None
    real_priority: float | None = None
    floor: int | None = None
    ceiling: int | None = None


class GroupGranted(Value, frozen=True, tag="group.granted"):
    """An admin let a user submit jobs in an accounting group, or took that back."""

    user: str
    group: str
    granted: bool = True


class ClockTicked(Value, frozen=True, tag="clock.ticked"):
    """Time passed. This lets a cycle see it, unblocks the jobs that waited for it, and enforces deadlines."""


class LeaseRenewed(Value, frozen=True, tag="lease.renewed"):
    """A process took an actor's lease, or renewed it after a lapse or with a new offer. Heartbeats are not events."""

    #: `negotiator`, `schedd:NAME` or `startd:MACHINE`.
    actor: str
    holder: str
    lease_ms: int


class LeaseLapsed(Value, frozen=True, tag="lease.lapsed"):
    """A holder's heartbeats stopped. This counts unless it has renewed its lease since position `renewal`."""

    actor: str
    renewal: int


class LeaseEnded(Value, frozen=True, tag="lease.ended"):
    """An actor's lease ended, unless it has been renewed since position `renewal`."""

    actor: str
    renewal: int
    reason: str = ""


class Restarts(Value, frozen=True):
    """In a simulation: whether an evicted job keeps its work, and the time added to each run after a job's first."""

    checkpoint: bool = False
    cost_ms: int = 0


class PolicyChosen(Value, frozen=True, tag="policy.chosen"):
    """Later cycles come from this policy. The name is a label: reading a log never imports anything."""

    name: str
    options: dict[str, str] = {}
    source_hash: str = ""
    #: Whether the name and options alone are enough to run it again.
    built_in: bool = False
    version: str = ""
    seed: int = 0
    #: A simulation's `Restarts`. Without them, a reader could not tell how much work a simulated job had.
    checkpoint: bool = False
    restart_cost_ms: int = 0

    @property
    def restarts(self) -> Restarts:
        return Restarts(self.checkpoint, self.restart_cost_ms)


class PolicyStopped(Value, frozen=True, tag="policy.stopped"):
    """The policy hung, ran out of memory or kept raising, on the log up to position `read`."""

    policy: str
    read: int
    reason: str
    #: The policy that is chosen in its place. With none, it is tried again after a pause.
    fallback: str = ""


class CycleCompleted(Value, frozen=True, tag="cycle.completed"):
    """The policy saw the log up to position `read`, and decided this."""

    read: int
    matches: tuple[Match, ...] = ()
    #: The reservations that are new or have moved, and the waiting jobs that have lost theirs.
    reserved: tuple[Reservation, ...] = ()
    unreserved: tuple[str, ...] = ()
    #: When the policy wants another cycle, even if nothing changes.
    wake_ms: int | None = None
    #: What the policy raised. It then decided nothing.
    error: str = ""
    #: A shadow cycle records what the policy would do, and changes no job.
    shadow: bool = False
    #: The running jobs that go back to the queue, whether or not a match waits for their room.
    evicted: tuple[str, ...] = ()


class Succession(Value, frozen=True):
    """As the jobs in `after` end on a machine, `jobs` may take over their claims."""

    machine: str
    after: tuple[str, ...]
    jobs: tuple[str, ...]


class SuccessorsChosen(Value, frozen=True, tag="successors.chosen"):
    """The policy saw the log up to position `read`, and chose what is to follow the jobs that run in HTCondor.

    This replaces the last choice. It changes no job: each one's start is observed.
    """

    read: int
    #: How often the policy was asked, which a rerun must repeat.
    questions: int = 0
    #: Every successor, best first. A claim goes to the first that may take it.
    order: tuple[str, ...] = ()
    successions: tuple[Succession, ...] = ()


class MachineAdvertised(MachineOffer, frozen=True, tag="machine.advertised"):
    """A machine joined the pool, or changed what it offers."""


class MachineDrained(Value, frozen=True, tag="machine.drained"):
    """A machine stopped taking new jobs, or takes them again."""

    machine: str
    draining: bool = True


class MachineLeft(Value, frozen=True, tag="machine.left"):
    """A machine is gone, and nothing runs on it any more."""

    machine: str
    reason: str = ""
    #: Whether it died or fell silent, which one of its jobs may have caused.
    lost: bool = False


class MachineBackedOff(Value, frozen=True, tag="machine.backed_off"):
    """A machine keeps refusing or failing jobs, and takes no more until it is restored, about `rest_ms` later."""

    machine: str
    reason: str
    rest_ms: int


class MachineRestored(Value, frozen=True, tag="machine.restored"):
    machine: str


class ClusterReserved(Value, frozen=True, tag="cluster.reserved"):
    """The next cluster number is taken: by the jobs that follow in this batch, or by jobs that will name it."""


class JobSubmitted(JobRequest, frozen=True, tag="job.submitted"):
    """A job joined the queue."""

    held: bool = False
    #: If set, the job ends at once with this exit, without running.
    noop: Exit | None = None
    #: The path of its HTCondor user log.
    user_log: str = ""
    #: The position up to which the submitter looked for its key and its parents among the jobs that have ended.
    checked_position: int | None = None
    #: A job that it depends on, and that had failed by then.
    failed_ancestor: str = ""


class JobHeld(Value, frozen=True, tag="job.held"):
    job: str
    reason: str = ""


class JobReleased(Value, frozen=True, tag="job.released"):
    job: str


class JobRemoved(Value, frozen=True, tag="job.removed"):
    job: str
    reason: str = ""


class JobReprioritised(Value, frozen=True, tag="job.reprioritised"):
    job: str
    priority: int


class JobNeeded(Value, frozen=True, tag="job.needed"):
    """The owner of a speculative job now waits for its result."""

    job: str


class JobEdited(Value, frozen=True, tag="job.edited"):
    """The request of an unmatched job was replaced. It keeps its owner and its place in the queue."""

    job: str
    request: JobRequest


class JobPolicyFired(Value, frozen=True, tag="job.policy_fired"):
    """One of a job's periodic expressions was true. The verdict counts if the job is still as the schedd saw it."""

    job: str
    attempt: int
    status: Status
    holds: int
    verdict: Verdict


class UserLogWritten(Value, frozen=True, tag="job.log_written"):
    """A user log's entries up to the serial number `through` were written or, with an `error`, could not be."""

    owner: str
    path: str
    through: int
    error: str = ""
    errno: int = 0


class ClaimRequested(Value, frozen=True, tag="claim.requested"):
    """The schedd asked each machine of a match to take the job."""

    job: str
    attempt: int


class ClaimReused(Value, frozen=True, tag="claim.reused"):
    """The schedd matched an idle job to what its owner's waiting jobs hold on a machine, to end a deadlock."""

    job: str
    attempt: int
    machine: str


class ClaimGranted(Value, frozen=True, tag="claim.granted"):
    """A startd agreed to run the job. The last grant starts it."""

    job: str
    attempt: int
    machine: str


class ClaimRefused(Value, frozen=True, tag="claim.refused"):
    """A startd would not run the job, which frees the whole match."""

    job: str
    attempt: int
    machine: str
    reason: str


class ClaimWithdrawn(Value, frozen=True, tag="claim.withdrawn"):
    """The schedd gave up on a match that has not started."""

    job: str
    attempt: int
    reason: str


class JobObserved(Value, frozen=True, tag="job.observed"):
    """Another scheduler started the job. It needs no match, and may exceed a machine's capacity."""

    job: str
    shares: tuple[Share, ...]
    limits: dict[str, int] = {}
    #: When it started, if that was before it was seen.
    started_ms: int | None = None


class JobExited(Value, frozen=True, tag="job.exited"):
    """The job ended on one machine. Unless there is a verdict, it is not to run again."""

    job: str
    attempt: int
    machine: str
    exit_code: int = 0
    signal: int = 0
    reason: str = ""
    #: When it ended, if that was before it was seen.
    ended_ms: int | None = None
    #: What becomes of the job, if this exit is its result: a gang's is its first failure, or else its last exit.
    verdict: Verdict | None = None
    #: False if its program could not be started.
    started: bool = True
    #: Whether this exit is a gang's result even if it is a success, as node 0's is. The other members are stopped.
    ends_gang: bool = False
    #: Private. What a call returned or raised.
    result: Result | None = None


class CoresLent(Value, frozen=True, tag="job.cores_lent"):
    """A running job waits for other jobs, which may use its cores meanwhile. Or it has taken the cores back."""

    job: str
    attempt: int
    machine: str
    lent: bool = True
    #: The ids of jobs that it waits for.
    awaited: tuple[str, ...] = ()


class JobVacated(Value, frozen=True, tag="job.vacated"):
    """The job was stopped on one machine before it finished."""

    job: str
    attempt: int
    machine: str
    reason: str = ""
    #: Whether the machine could not even start it.
    failed: bool = False
    #: The hold for a fault of the job's own, such as a file that could not be transferred.
    verdict: Verdict | None = None
    #: False if that fault came before its program started.
    started: bool = True
    #: Whether it was killed along with a part of the machine, which it may have brought down itself.
    lost: bool = False
    #: Whether to keep it off this machine, which may lack its files.
    avoid: bool = False


class FailedMachinesCleared(Value, frozen=True, tag="job.failed_machines_cleared"):
    """A job may go back to the machines that could not start it, because no other is left."""

    job: str


class LogRepaired(Value, frozen=True, tag="log.repaired"):
    """The log up to here was saved from a damaged one, and events are lost from that position on."""

    first_lost: int


class Undecodable(Value, frozen=True, tag="undecodable"):
    """A placeholder for bytes that do not decode as an event, so that later positions stay right."""

    reason: str


Event = (
    PoolConfigured
    | UserAdjusted
    | GroupGranted
    | ClockTicked
    | LeaseRenewed
    | LeaseLapsed
    | LeaseEnded
    | PolicyChosen
    | PolicyStopped
    | CycleCompleted
    | SuccessorsChosen
    | MachineAdvertised
    | MachineDrained
    | MachineLeft
    | MachineBackedOff
    | MachineRestored
    | ClusterReserved
    | JobSubmitted
    | JobHeld
    | JobReleased
    | JobRemoved
    | JobReprioritised
    | JobNeeded
    | JobEdited
    | JobPolicyFired
    | UserLogWritten
    | ClaimRequested
    | ClaimReused
    | ClaimGranted
    | ClaimRefused
    | ClaimWithdrawn
    | JobObserved
    | JobExited
    | CoresLent
    | JobVacated
    | FailedMachinesCleared
    | LogRepaired
    | Undecodable
)


def tag_of(kind: type[Event]) -> str:
    return str(kind.__struct_config__.tag)
