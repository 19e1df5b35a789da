"""What users ask of the pool, and what their jobs really do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from matchlog.events import Event, Fact, JobHeld, JobReleased, JobRemoved, JobReprioritised, JobSubmitted, Member
from matchlog.events.model import FOREVER, HELD, Command, Exit, HoldCode
from matchlog.replay.testing.faults.network import Connection
from matchlog.replay.testing.faults.world import Store, World

if TYPE_CHECKING:
    from matchlog.replay.testing.faults.invariants import InvariantChecker

#: How many jobs may hold the pool's one concurrency limit at once.
LICENCES = 2
RETRIES = 2
_UNLESS_UNSTARTABLE = {"periodicrelease": "HoldReasonCode =!= 6", "periodicremove": "HoldReasonCode =?= 6"}
#: Job policies, each of which lets its job end.
JOB_POLICIES = {
    "retries": _UNLESS_UNSTARTABLE | {"onexitremove": f"NumJobCompletions > {RETRIES} || ExitCode =?= 0"},
    "is held at its first exit": _UNLESS_UNSTARTABLE | {"onexithold": "NumJobCompletions == 1"},
    "is held once": _UNLESS_UNSTARTABLE | {"periodichold": "JobStatus == 2 && NumHolds =?= undefined"},
    "is removed once it runs": {"periodicremove": "JobStatus == 2 || HoldReasonCode =?= 6"},
}


@dataclass
class Work:
    """One job as its owner knows it. It is identified by its argument, and not by an id from the pool."""

    name: str
    request: JobSubmitted
    duration_ms: int
    exit_code: int = 0
    is_misspelt: bool = False
    #: A key of `JOB_POLICIES`.
    policy: str = ""
    parents: list["Work"] = field(default_factory=list)
    #: What the pool called it, once it is in the log.
    id: str = ""
    is_acknowledged: bool = False
    is_unwanted: bool = False

    @property
    def is_licensed(self) -> bool:
        return "concurrencylimits" in self.request.attrs

    def outcome(self, rank: int) -> tuple[int, int]:
        return self.duration_ms + 300 * rank, 0 if rank else self.exit_code


class Users:
    def __init__(self, world: World, store: Store, checker: "InvariantChecker") -> None:
        self._world = world
        self._checker = checker
        self._connection = Connection(world, store, "users")
        store.watchers.append(self.release_suspects)

    def submit(
        self,
        duration_ms: int,
        exit_code: int = 0,
        is_misspelt: bool = False,
        policy: str = "",
        attrs: dict[str, str] | None = None,
        **request: Any,
    ) -> Work:
        name, attrs = f"work-{len(self._checker.works)}", (attrs or {}) | JOB_POLICIES.get(policy, {})
        command = Command(("./wrok" if is_misspelt else "./work", name))
        event = JobSubmitted(owner="ann", task=command, attrs=attrs, **request)
        work = self._checker.works[name] = Work(name, event, duration_ms, exit_code, is_misspelt, policy)
        self._connection.append([event], "user:ann", lambda _: setattr(work, "is_acknowledged", True))
        return work

    def submit_at_random(self, schedds: Sequence[str], has_limits: bool, has_user_logs: bool) -> None:
        """Submit a random job. It always fits on two machines of two cores, the first of which has two GPUs."""
        random = self._world.random
        duration_ms = random.choice((5, 5, 500, 500, 3_000, 3_000, 8_000, 20_000))
        shape: dict[str, Any] = random.choice(
            (
                {},
                {},
                {"cpus": 2},
                {"resources": {"gpus": random.randint(1, 2)}},
                {"cpus": 3, "spread": True},
                {"cpus": 3, "members": (Member(2), Member(1))},
                {"cpus": 2, "members": (Member(1, {"gpus": 1}), Member(1)), "resources": {"gpus": 1}},
            )
        )
        policy = random.choice(list(JOB_POLICIES)) if random.random() < 0.2 else ""
        work = self.submit(
            duration_ms,
            exit_code=3 * (random.random() < (0.6 if policy else 0.1)),
            policy=policy,
            noop=Exit() if random.random() < 0.03 else None,
            user_log=random.choice(("/a.log", "/b.log")) if has_user_logs else "",
            is_misspelt=random.random() < 0.03,
            estimate_ms=random.choice((FOREVER, duration_ms, duration_ms // 2, 2 * duration_ms)),
            time_limit_ms=2_000 if random.random() < 0.1 else FOREVER,
            priority=random.randrange(3),
            schedd=random.choice(("", *schedds)),
            attrs={"concurrencylimits": '"licence"'} if has_limits and random.random() < 0.7 else {},
            **shape,
        )
        if random.random() < 0.35:
            change = random.choice((self._hold, self._hold, self._remove, self._reprioritise))
            self._world.after(random.choice((60, 100, 150, 1_000, 5_000)), change, work)

    def release_suspects(self, fact: Fact) -> None:
        """Release the jobs that are held on suspicion of crashing machines, which none here does."""
        for job in fact.jobs:
            if job.status is HELD and job.counters.hold and job.counters.hold.hold_code == HoldCode.SYSTEM_POLICY:
                self._world.counts["job held for its lost machines"] += 1
                self._tell(JobReleased(job.id))

    def _hold(self, work: Work) -> None:
        release = partial(self._tell, JobReleased(work.id))
        if work.id:
            self._tell(JobHeld(work.id), lambda _: self._world.after(self._world.random.randrange(4_000), release))

    def _remove(self, work: Work) -> None:
        if work.id:
            work.is_unwanted = True
            self._tell(JobRemoved(work.id))

    def _reprioritise(self, work: Work) -> None:
        if work.id:
            self._tell(JobReprioritised(work.id, 5))

    def _tell(self, event: Event, on_answer: Callable[[int], object] = lambda _: None) -> None:
        self._connection.append([event], "user:ann", on_answer)
