"""A job as one file records it, before the files are merged. Every reader yields these."""

from enum import IntEnum, auto

from msgspec import Struct

from matchlog.events.types import JobSubmitted
from matchlog.replay.traces.assembly.sorted_jobs import EarlierRun, Factory, RecordedRun

NO_SUBMIT_TIME = "no submit time"
NO_RUN_TIME = "no run time"
UNFINISHED = "had not finished"
NEVER_STARTED = "removed before it started"
NO_SLOT = "ran outside the pool's slots"


class Note(IntEnum):
    """An assumption that was made about one job."""

    ONE_CORE = auto()
    SUBMIT_FROM_ID = auto()
    RESTARTED = auto()
    RETRIED = auto()
    HELD_WHILE_RUNNING = auto()
    EVEN_RUNS = auto()
    REMOVED_WHILE_RUNNING = auto()
    UNDATED_HOLD = auto()
    NOT_ELIGIBLE = auto()
    REQUIREMENTS_IGNORED = auto()
    REQUIREMENTS_TRIMMED = auto()
    UNKNOWN_REQUEST = auto()
    CUT_TO_WALLTIME = auto()
    EARLY_START = auto()
    SPREAD = auto()
    HETEROGENEOUS = auto()
    REPEATED = auto()


NOTE_TEXTS = {
    Note.ONE_CORE: "No core count for {jobs}: each takes one core.",
    Note.SUBMIT_FROM_ID: "No QDate for {jobs}: the submit time is the one in GlobalJobId.",
    Note.RESTARTED: "{jobs} started again after an eviction: the runs that were lost to it are not replayed.",
    Note.RETRIED: "{jobs} exited and ran again: every run is replayed.",
    Note.HELD_WHILE_RUNNING: "{jobs} ran again after a hold: each is held as far into its run as it was.",
    Note.EVEN_RUNS: "The history gives only the sum of the earlier runs of {jobs}: they are taken to be equally long.",
    Note.REMOVED_WHILE_RUNNING: "{jobs} ended by removal: each runs for as long as it did, and is then removed.",
    Note.UNDATED_HOLD: "The history does not say when {jobs} sat on hold: add the event log to replay those holds.",
    Note.NOT_ELIGIBLE: "{jobs} became eligible only after submission: each is held until then.",
    Note.REQUIREMENTS_IGNORED: "The Requirements of {jobs} are ignored, as the machines have no ads: only sizes count.",
    Note.REQUIREMENTS_TRIMMED: "The Requirements of {jobs} lose the clauses that read what --machines leaves out.",
    Note.UNKNOWN_REQUEST: "{jobs} asked for an amount that depends on how it ran: that request counts as zero.",
    Note.CUT_TO_WALLTIME: "{jobs} would pass the walltime, and here end when it runs out.",
    Note.EARLY_START: "{jobs} started before submission, by the file's clocks: that counts as no wait.",
    Note.SPREAD: "No machine here is large enough for {jobs}: each may use several.",
    Note.HETEROGENEOUS: "{jobs} had heterogeneous components: each is one gang, which runs as long as its longest.",
    Note.REPEATED: "More than one file has {jobs}: each counts once.",
}


class StepKind(IntEnum):
    """A step in a job's life. TRANSFER is the first sign of a match, and RETRY is an exit back to the queue."""

    RELEASE = auto()
    TRANSFER = auto()
    EXECUTE = auto()
    EVICT = auto()
    RETRY = auto()
    HOLD = auto()
    TERMINATE = auto()
    REMOVE = auto()


#: A step's time in milliseconds, its kind, and its machine. A hold that `condor_hold` placed has `BY_USER` there.
Step = tuple[int, StepKind, str]
BY_USER = "by user"
#: When such a hold began and ended.
UserHold = tuple[int, int]


class NodeName(Struct, frozen=True, array_like=True, gc=False):
    """What DAGMan says of a job that it submits."""

    node: str
    #: The cluster of the DAGMan job, and the names of the node's parents, if the file has them.
    dagman: str = ""
    parents: tuple[str, ...] | None = None


class Epoch(Struct, array_like=True, gc=False):
    """How often a job had exited, if its ad says, and been held, when one of its runs ended."""

    completions: int | None
    holds: int


class JobRecord(Struct, array_like=True, gc=False):
    request: JobSubmitted
    submit_ms: int | None
    #: How long its last run took. Zero if the file does not say.
    run_ms: int = 0
    #: Its first start, its last end, how long it ran in all by the file's own count, and where it ran last.
    start_ms: int | None = None
    end_ms: int | None = None
    wall_ms: int = 0
    machine: str = ""
    #: Why it cannot be replayed, if the reader has a more exact reason than "no run time".
    drop_reason: str = ""
    notes: tuple[Note, ...] = ()
    #: Its holds while it waited. Until `derive_runs` has run, all of its other steps too.
    steps: tuple[Step, ...] = ()
    #: From its match to its start.
    startup_ms: int | None = None
    #: From the start of its last run until its program was executing.
    setup_ms: int | None = None
    #: HTCondor's cluster and proc, and the schedd that counted them. They name a job across files and formats.
    number: tuple[int, int] | None = None
    schedd: str = ""
    #: It is from an event log, so only `steps` are known. The rest of the job may be in another file.
    is_logged: bool = False
    #: Its place in the queue, where that is not its place in the file.
    position: int = 0
    #: A parallel job that one node was enough for, and that may be spread if no machine is.
    is_divisible: bool = False
    #: How often it was evicted, if the file says, and the part of `wall_ms` in runs that were cut short.
    evictions: int | None = None
    lost_ms: int = 0
    #: A job that is materialized late has its cluster's QDate, but a submit event this much later.
    late_ms: int = 0
    earlier_runs: tuple[EarlierRun, ...] = ()
    is_removed: bool = False
    #: In the parallel universe, the fewest nodes that all the procs of its cluster had between them.
    #: In another scheduler's accounting, the nodes that it had. Else zero.
    nodes: int = 0
    #: From an epoch file: `steps` are those of one run, and `drop_reason` is empty if that can have been its last.
    epoch: Epoch | None = None
    #: For a job with no `number`. Records of one file that share this and a submit time are one job.
    key: str = ""
    #: From an event log: where its schedd listened when it was submitted.
    schedd_address: str = ""
    #: From Slurm: RETRY or EVICT if the job may have gone back to the queue, with a new record for its next run.
    requeued_by: StepKind | None = None
    #: Its runs before the last, as far as the file dates them.
    recorded_earlier: tuple[RecordedRun, ...] = ()
    node: NodeName | None = None
    factory: Factory | None = None
    periodic: dict[str, str] | None = None
    user_holds: tuple[UserHold, ...] = ()

    @property
    def queued_ms(self) -> int | None:
        return None if self.submit_ms is None else self.submit_ms + self.late_ms

    @property
    def left_ms(self) -> int:
        """When it ended, or else the soonest that it can have."""
        return self.end_ms or (self.start_ms or self.submit_ms or 0) + self.run_ms

    @classmethod
    def unusable(cls, drop_reason: str) -> "JobRecord":
        """A record for a job that is dropped, and only counted."""
        return cls(JobSubmitted(), None, drop_reason=drop_reason)
