"""The fold's tables for dependencies and keys."""

from msgspec import Struct

from matchlog.events.model import Job, Value

#: How many failed or keyed jobs are remembered after they have left the pool.
REMEMBERED = 1_000


class Graph(Struct):
    """The dependencies among the jobs in the pool."""

    #: By parent: the jobs that wait for it, in order of arrival.
    children: dict[str, dict[str, None]] = {}
    #: By child: how many of its parents are still in the pool.
    unmet: dict[str, int] = {}
    #: By running job that has lent its cores: the jobs that it waits for.
    waits: dict[str, tuple[str, ...]] = {}

    def add(self, child: str, parents: list[str]) -> None:
        for parent in parents:
            self.children.setdefault(parent, {})[child] = None
        if parents:
            self.unmet[child] = len(parents)

    def awaited_by(self, child: Job) -> tuple[str, ...]:
        """The parents that a job still waits for."""
        return tuple(parent for parent in child.after if child.id in self.children.get(parent, ()))

    def drop(self, child: Job) -> None:
        """Forget a job that has ended before its parents."""
        if self.unmet.pop(child.id, 0):
            for parent in child.after:
                if (siblings := self.children.get(parent)) is not None:
                    siblings.pop(child.id, None)
                    if not siblings:
                        del self.children[parent]


class _Ended(Value, frozen=True):
    position: int
    owner: str
    key: str
    #: Empty if it succeeded. Else its own id, or that of the failed job that it depended on.
    failure: str


class RecentJobs(Struct):
    """What the fold needs in order to judge a submission that names a key or a parent.

    The state cannot remember every job. So a submitter looks up the jobs that have ended, and says up to which
    position it has looked. This covers those that ended between that position and the submission.
    """

    #: By owner and key: the id of each keyed job that is in the pool or in `ended`.
    keys: dict[str, dict[str, str]] = {}
    #: By id, oldest first: the last jobs to end that failed or have a key.
    ended: dict[str, _Ended] = {}
    #: The position at which the newest job that has been forgotten ended.
    forgotten_position: int = 0

    def job_with(self, owner: str, key: str) -> str | None:
        return self.keys.get(owner, {}).get(key)

    def failure_of(self, job_id: str) -> str:
        return ended.failure if (ended := self.ended.get(job_id)) else ""

    def remember(self, job: Job, position: int) -> None:
        self.forget(job.id)
        self.ended[job.id] = _Ended(position, job.owner, job.key, job.failure)
        if len(self.ended) > REMEMBERED:
            self.forget(next(iter(self.ended)))

    def forget(self, job_id: str) -> None:
        if (ended := self.ended.pop(job_id, None)) is None:
            return
        self.forgotten_position = max(self.forgotten_position, ended.position)
        if ended.key:
            del self.keys[ended.owner][ended.key]
            if not self.keys[ended.owner]:
                del self.keys[ended.owner]
