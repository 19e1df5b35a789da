"""A trace: its jobs in order of submission, its machines, and what was dropped or assumed in reading it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from copy import copy
from typing import TYPE_CHECKING, NamedTuple, Self

from matchlog.events.types import MachineAdvertised, PoolConfigured, UserAdjusted
from matchlog.replay.traces.assembly.sorted_jobs import HoldCommand, SortedJobs, TraceJob
from matchlog.replay.traces.machines.timeline import MachineTimeline, Periods

if TYPE_CHECKING:
    from matchlog.replay.traces.assembly.settings import PoolConfig

__all__ = ["HoldCommand", "Trace", "TraceJob"]


class Window(NamedTuple):
    """When the measured jobs begin, and the entries of `assumptions` that say so."""

    from_ms: int
    notes: list[str]


class Trace:
    """Readers fill it in. It can then be iterated any number of times, in constant memory, until it is closed."""

    def __init__(self, machines: Sequence[MachineAdvertised] = ()) -> None:
        self.format = ""
        self.machines = list(machines)
        #: When the machines that come and go are in the pool.
        self.periods: Periods = {}
        #: How many slots the status dumps show each user to have claimed, by the time of the dump and the user.
        self.dumped_claims: Counter[tuple[int, str]] = Counter()
        #: Whether the machines are inferred from the jobs' recorded runs, since no file or option states them.
        self.has_inferred_machines = False
        #: Whether the machines stand for the share of a larger pool that the jobs really had.
        self.is_share = False
        #: The pool's initial knobs and user priorities.
        self.settings: list[PoolConfigured | UserAdjusted] = []
        #: The configuration that the knobs come from, if one was given.
        self.config: PoolConfig | None = None
        #: From a job's match to its start, and between negotiation cycles, as far as the files show them.
        self.startup_ms: int | None = None
        self.interval_ms: int | None = None
        #: A sample of the start-up delays, of which `startup_ms` is the mean.
        self.startups_ms: tuple[int, ...] = ()
        #: The mean set-up time in each stretch of the recording, over that of the whole: how busy the hosts were.
        self.setup_factors: tuple[float, ...] = ()
        #: Whether any job is a DAG's node or is made by a factory.
        self.has_dependent_jobs = False
        self.hold_commands: list[HoldCommand] = []
        #: Whether an HTCondor pool ran these jobs.
        self.is_htcondor = False
        #: Whether clusters with the same submit time were submitted one after another, as in HTCondor's files.
        self.by_cluster = False
        #: The time at which the policy takes over from the recording, and how many of the jobs are background.
        self.since_ms = 0
        self.background_jobs = 0
        #: Set by `--since`, `--until` and `--warm-up`.
        self.window: Window | None = None
        #: When a userprio dump was taken, and what it says, if that was after the first job and by `since_ms`.
        self.later_settings: list[tuple[int, UserAdjusted]] = []
        #: The Unix time of the trace's time 0, if it has a clock of its own.
        self.epoch_ms = 0
        #: How many jobs the files hold, before any is dropped.
        self.records = 0
        self.dropped: Counter[str] = Counter()
        self.dropped_owners: set[str] = set()
        #: For a reason in `dropped`, what would keep those jobs.
        self.remedies: dict[str, str] = {}
        #: What the reader had to assume, in sentences for the user.
        self.assumptions: list[str] = []
        #: What to tell a user whose trace names no machines.
        self.machines_hint = "such as --machines 64x8 for 64 machines of 8 cores"
        self.jobs = SortedJobs()

    @property
    def timeline(self) -> MachineTimeline:
        return MachineTimeline(self.machines, self.periods)

    @property
    def knobs(self) -> dict[str, str]:
        return next((event.knobs for event in reversed(self.settings) if isinstance(event, PoolConfigured)), {})

    @property
    def measured_from_ms(self) -> int:
        return self.window.from_ms if self.window else next(iter(self)).submit_ms

    def copy(self) -> Self:
        """A trace to change. It shares these jobs until it is given others."""
        other = copy(self)
        other.settings, other.assumptions = [*self.settings], [*self.assumptions]
        return other

    def drop(self, reason: str, owner: str) -> None:
        """Count a job that cannot be replayed."""
        self.dropped[reason] += 1
        self.dropped_owners.add(owner)

    def __len__(self) -> int:
        return len(self.jobs)

    def __iter__(self) -> Iterator[TraceJob]:
        return iter(self.jobs)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.jobs.close()
