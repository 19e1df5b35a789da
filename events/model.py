"""Jobs, machines, matches and reservations. All are immutable values: a change makes a new one.

Resources are integers under lower-case names: `memory` in MiB, `disk` in KiB, `gpus`, and any other.
`attrs` are ClassAd attributes, from lower-case name to expression text.
"""

from __future__ import annotations

import math
from enum import IntEnum, StrEnum
from hashlib import sha256
from typing import TYPE_CHECKING, Final

from msgspec import Struct
from msgspec.structs import replace

from matchlog.units import FOREVER as FOREVER

if TYPE_CHECKING:
    from matchlog.classad import Ad

MAX_GANG_MEMBERS = 100_000
#: A job's attribute that lists the machines that could not start it. It is matched to none of them.
FAILED_MACHINES: Final = "failedmachines"
SUCCESS_EXIT_CODE: Final = "jobsuccessexitcode"

#: A machine that does not advertise these has an unlimited amount. Of any other resource, it has none.
UNMETERED: Final = frozenset({"memory", "disk"})
#: Starts the name of each resource that routes calls to the machines that have their function.
CALL_RESOURCE: Final = "call_"
#: A replay's repeat sets this knob, to vary what is chance in a real negotiator: its phase, and its ties.
NOISE_SEED_KNOB: Final = "MATCHLOG_NOISE_SEED"


class Value(Struct, frozen=True, omit_defaults=True, gc=False):
    """Values hold only other values, so they form no cycles for the collector to find."""


class Transfer(Value, frozen=True):
    """What is copied from a command's `cwd` into the scratch folder where it runs, and back again."""

    executable: bool = True
    inputs: tuple[str, ...] = ()
    #: None for every file at the top of the scratch folder that the job made or changed.
    outputs: tuple[str, ...] | None = None
    #: From an output's name to where it goes.
    remaps: dict[str, str] = {}
    preserve_relative_paths: bool = False
    #: If set, outputs are copied back only after this exit code.
    success_exit_code: int | None = None
    #: Whether the outputs of an evicted run are kept for the next run to start from.
    on_evict: bool = False


class Command(Value, frozen=True, tag="command"):
    """A process to run. Empty paths mean the null device."""

    argv: tuple[str, ...]
    cwd: str = ""
    env: dict[str, str] = {}
    stdin: str = ""
    stdout: str = ""
    stderr: str = ""
    transfer: Transfer | None = None
    #: The signal that asks it to stop, and the ones that replace that when it is removed or held.
    kill_sig: str = "SIGTERM"
    remove_kill_sig: str = ""
    hold_kill_sig: str = ""
    #: The time from that signal to KILL, if not the startd's.
    max_vacate_ms: int | None = None
    #: In a gang whose members differ: what the members from each rank on run instead.
    from_rank: dict[int, Command] = {}
    #: Whether the job's memory request is a limit. One that a submit file got by default is only a guess.
    enforces_memory: bool = False


class Call(Value, frozen=True, tag="call"):
    """A call of the function that a host program has registered under `name`."""

    name: str
    arguments_json: str = "[]"
    keywords_json: str = "{}"


class Result(Value, frozen=True):
    """What a call returned or raised."""

    #: Empty if it raised, or if the value could not be stored.
    value_json: str = ""
    #: Why the value could not be stored.
    problem: str = ""
    #: The nearest built-in class of what it raised, and the traceback.
    error_class: str = ""
    traceback: str = ""


class PrivateRef(Value, frozen=True, order=True):
    """Where an event's private part is, and its salted hash. One from a batch of format 1 has no hash of its own."""

    position: int
    hash: bytes

    def matches(self, data: bytes | None) -> bool:
        return data is not None and sha256(data).digest() == self.hash


class Member(Value, frozen=True):
    """What one member of a gang needs."""

    cpus: int = 1
    resources: dict[str, int] = {}


class Share(Value, frozen=True):
    """What a job holds on one machine."""

    machine: str
    cpus: int
    resources: dict[str, int] = {}
    #: Which of a gang's members run here, by index.
    members: tuple[int, ...] = ()


class Match(Value, frozen=True):
    """The decision to start a job, once `victims` have left."""

    job: str
    attempt: int
    shares: tuple[Share, ...]
    victims: tuple[str, ...] = ()
    #: The concurrency limits that it counts against, in thousandths.
    limits: dict[str, int] = {}
    #: Attributes that the match gives the job for this attempt, such as those with `$$()` filled in.
    attrs: dict[str, str] = {}

    @property
    def machine(self) -> str:
        """Where the job runs; for a job on several machines, the first."""
        return self.shares[0].machine


class Reservation(Value, frozen=True):
    """Resources reserved for a waiting job."""

    job: str
    #: None if no estimate says when the resources will be free. The job then reserves whatever frees up.
    start_ms: int | None
    #: Empty when any of the pool's cores will do.
    shares: tuple[Share, ...] = ()

    @property
    def start(self) -> float:
        return math.inf if self.start_ms is None else self.start_ms / 1000


class Status(StrEnum):
    """A job's status. MATCHED to STOPPING hold resources; COMPLETED and REMOVED leave the pool."""

    IDLE = "idle"
    #: It waits for its parents to succeed, or for a time.
    BLOCKED = "blocked"
    HELD = "held"
    MATCHED = "matched"
    CLAIMING = "claiming"
    RUNNING = "running"
    STOPPING = "stopping"
    COMPLETED = "completed"
    REMOVED = "removed"


IDLE, BLOCKED, HELD, MATCHED, CLAIMING, RUNNING, STOPPING, COMPLETED, REMOVED = Status


class HoldCode(IntEnum):
    """Values of HTCondor's `HoldReasonCode`."""

    USER_REQUEST = 1
    JOB_POLICY = 3
    FAILED_TO_CREATE_PROCESS = 6
    TRANSFER_OUTPUT = 12
    TRANSFER_INPUT = 13
    SUBMITTED_ON_HOLD = 15
    UNABLE_TO_INIT_USER_LOG = 22
    SYSTEM_POLICY = 26
    JOB_OUT_OF_RESOURCES = 34
    JOB_DURATION_EXCEEDED = 46
    JOB_EXECUTE_EXCEEDED = 47


class Verdict(Value, frozen=True):
    """The decision to put a job back in the queue (IDLE), to hold it or to remove it."""

    fate: Status
    #: Every reader of the log sees this, so it quotes nothing of the job's command.
    reason: str = ""
    hold_code: int = 0
    hold_subcode: int = 0
    #: With IDLE after an exit: how long the job is blocked before it may run again.
    delay_ms: int = 0


class Exit(Value, frozen=True):
    code: int = 0
    signal: int = 0


class JobCounters(Value, frozen=True):
    """What happened to a job before its present attempt."""

    #: The attempts that were granted, that started their program, and that ran to an exit.
    runs: int = 0
    starts: int = 0
    completions: int = 0
    holds: int = 0
    wall_ms: int = 0
    #: When it last became idle or held, unless that was at its submission, and what it was before.
    entered_ms: int | None = None
    last_status: Status | None = None
    #: Each of these is the latest.
    started_ms: int | None = None
    machine: str = ""
    exit: Exit | None = None
    hold: Verdict | None = None
    #: The latest attempt that ran to an exit, and the latest whose program could not be started.
    exited_attempt: int = 0
    unstarted_attempt: int = 0
    #: How many of its runs were lost with their machine, since it was last held for that.
    losses: int = 0


class JobRequest(Value, frozen=True):
    """What a user asks for. It never says how long the job will really take."""

    #: Left empty, it becomes `cluster.proc`, with one cluster for each batch appended.
    id: str = ""
    owner: str = ""
    cpus: int = 1
    estimate_ms: int = FOREVER
    #: Whether the cores may lie on several machines, in any split, as a parallel job's processors do.
    spread: bool = False
    resources: dict[str, int] = {}
    #: The accounting group, with dots between levels.
    group: str = ""
    priority: int = 0
    attrs: dict[str, str] = {}
    #: A gang's members, which start together or not at all. `cpus` and `resources` are then their totals.
    members: tuple[Member, ...] = ()
    #: Submitted ahead of need: its owner has not yet said that the result is needed.
    speculative: bool = False
    #: The schedd that owns it; empty for any.
    schedd: str = ""
    #: Private. Policies and other users see only a call's name, or a command's `$$()` references.
    task: Command | Call | None = None
    time_limit_ms: int = FOREVER
    #: The ids of its parents: the jobs that must succeed before it runs.
    after: tuple[str, ...] = ()
    #: No two jobs of one owner have the same key.
    key: str = ""
    #: How many times it runs again after a failure, and the delay before the first of those.
    retries: int = 0
    retry_delay_ms: int = 0
    #: Log times. It is blocked until the first, which a retry moves on, and is removed at the second.
    not_before_ms: int = 0
    deadline_ms: int = FOREVER
    #: What a trace says of it, for policies to read: its program, its queue, and the columns that `--columns` names.
    application: str = ""
    queue: str = ""
    extra: dict[str, int | float | str] = {}

    @property
    def estimate(self) -> float:
        """The declared run time in seconds, else infinity."""
        return math.inf if self.estimate_ms >= FOREVER else self.estimate_ms / 1000

    @property
    def ad(self) -> Ad:
        """The ClassAd attributes, as a case-insensitive mapping to their values."""
        return _as_ad(self.attrs)

    def is_success(self, exit_code: int, signal: int) -> bool:
        """Whether that is the exit that the job calls a success: 0, or its `success_exit_code`."""
        return not signal and str(exit_code) == self.attrs.get(SUCCESS_EXIT_CODE, "0")


#: How many of the leading fields of a `Job` or a `JobSubmitted` are its request.
REQUEST_FIELDS = len(JobRequest.__struct_fields__)


class Job(JobRequest, frozen=True):
    """A job in the pool: its request, and what the log has said about it since."""

    #: The log position of its submission, which orders the queue and never changes.
    position: int = 0
    submitted_ms: int = 0
    status: Status = IDLE
    #: How many times it has been matched.
    attempt: int = 0
    match: Match | None = None
    #: The part of its match that it still holds.
    shares: tuple[Share, ...] = ()
    #: The machines that have yet to grant its claim.
    awaited: tuple[str, ...] = ()
    #: When this attempt began to run; until it does, when it was matched.
    started_ms: int = 0
    first_started_ms: int | None = None
    #: The status that it takes once this attempt has released every share.
    fate: Status = COMPLETED
    #: Why it was last held, refused, stopped or put back.
    reason: str = ""
    exit_code: int = 0
    signal: int = 0
    counters: JobCounters = JobCounters()
    #: Where the private parts of its request and of its `reason` are.
    private_request: PrivateRef | None = None
    private_reason: PrivateRef | None = None
    #: Private. What a call's last attempt returned or raised, and where that is.
    result: Result | None = None
    private_result: PrivateRef | None = None
    #: If it was removed because a job that it depends on did not succeed, that job's id.
    failed_ancestor: str = ""

    @property
    def submitted(self) -> float:
        return self.submitted_ms / 1000

    @property
    def started(self) -> float:
        return self.started_ms / 1000

    @property
    def attained(self) -> float:
        """The seconds for which it has run, in all of its runs. In a fact, a run counts once the job waits again."""
        return self.counters.wall_ms / 1000

    @property
    def machines(self) -> tuple[str, ...]:
        """The names of the machines that it holds."""
        return tuple(share.machine for share in self.shares)

    @property
    def has_exited(self) -> bool:
        """Whether its latest attempt exited and the job stayed in the pool, as for a retry. False after an eviction."""
        return self.attempt > 0 and self.counters.exited_attempt == self.attempt

    @property
    def failure(self) -> str:
        """For a job that has ended: empty if it succeeded, else the id of the job at fault, which may be its own."""
        if self.status is COMPLETED and self.is_success(self.exit_code, self.signal):
            return ""
        return self.failed_ancestor or self.id

    @property
    def has_lent_cores(self) -> bool:
        """Whether other jobs may use its cores while it waits for some to end."""
        return self.match is not None and len(self.match.shares) == 1 and self.shares not in ((), self.match.shares)

    def __hash__(self) -> int:
        return self.position


class MachineOffer(Value, frozen=True):
    """A machine's total resources, as advertised. HTCondor calls this a slot."""

    name: str
    cpus: int = 1
    resources: dict[str, int] = {}
    #: A static slot: one job at a time takes the whole of it.
    static: bool = False
    attrs: dict[str, str] = {}

    @property
    def ad(self) -> Ad:
        """The ClassAd attributes as advertised, as a case-insensitive mapping to their values."""
        return _as_ad(self.attrs)


class Machine(MachineOffer, frozen=True):
    """A machine in the pool: its offer, and what is left of it."""

    #: Below zero while a preempting job waits for its victims.
    free_cpus: int = 0
    #: How much of each named resource is held.
    used: dict[str, int] = {}
    draining: bool = False

    def capacity(self, resource: str) -> int:
        """How much it has in all. An offer named `lane_*` stands for every name that starts with `lane_`."""
        if (stated := self.resources.get(resource)) is not None:
            return stated
        longest = ""
        for name in self.resources:
            if name[-1:] == "*" and len(name) > len(longest) and resource.startswith(name[:-1]):
                longest = name
        return self.resources[longest] if longest else FOREVER if resource in UNMETERED else 0

    def free(self, resource: str) -> int:
        if resource == "cpus":
            return self.free_cpus
        return (self.resources.get(resource) or self.capacity(resource)) - self.used.get(resource, 0)

    def has_room(self, cpus: int, resources: dict[str, int]) -> bool:
        if cpus > self.free_cpus:
            return False
        stated, used = self.resources, self.used
        for name, amount in resources.items():
            if amount and amount + used.get(name, 0) > (stated.get(name) or self.capacity(name)):
                return False
        return True

    def taking(self, share: Share, sign: int = 1) -> Machine:
        """This machine with `share` taken from it, or with a `sign` of -1, given back."""
        if not share.resources:
            return replace(self, free_cpus=self.free_cpus - sign * share.cpus)
        used = tally(self.used, share.resources, sign)
        return replace(self, free_cpus=self.free_cpus - sign * share.cpus, used=used)

    def __hash__(self) -> int:
        return hash(self.name)


def host_of(slot: str) -> str:
    """From `slot1@host` to `host`. A name with no slot is its own host."""
    return slot.rpartition("@")[2]


def tally(totals: dict[str, int], amounts: dict[str, int], sign: int = 1) -> dict[str, int]:
    """A copy of `totals` with `amounts` added or subtracted. A name that reaches zero is dropped."""
    totals = totals.copy()
    for name, amount in amounts.items():
        if total := totals.get(name, 0) + sign * amount:
            totals[name] = total
        else:
            totals.pop(name, None)
    return totals


def _as_ad(attrs: dict[str, str]) -> Ad:
    from matchlog.classad import Ad  # Work without expressions never loads the language.

    return Ad(attrs)
