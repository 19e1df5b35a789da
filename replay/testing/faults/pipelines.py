"""Keyed jobs that depend on each other. Two front ends submit each, through the look-up that a live pool uses."""

from matchlog.events import Fact, JobSubmitted
from matchlog.events.index import IndexedReader
from matchlog.events.model import FOREVER, Command
from matchlog.replay.testing.faults.invariants import InvariantChecker
from matchlog.replay.testing.faults.network import Connection
from matchlog.replay.testing.faults.workload import Work
from matchlog.replay.testing.faults.world import Store, World
from matchlog.runtime.live.lookup import Submission


class Pipelines:
    def __init__(self, world: World, store: Store, checker: InvariantChecker) -> None:
        self._world, self._store, self._checker = world, store, checker
        self._front_ends = [Connection(world, store, f"front-end-{number}") for number in range(2)]
        self._works: list[Work] = []
        self._facts: dict[int, Fact] = {}
        store.watchers.append(lambda fact: self._facts.update({fact.position: fact}))

    def submit_at_random(self) -> None:
        random, name = self._world.random, f"work-{len(self._checker.works)}"
        known, now_ms = [work for work in self._works if work.id], self._store.state.now_ms
        parents = random.sample(known, min(len(known), random.randrange(3)))
        request = JobSubmitted(
            owner="ann",
            task=Command(("./work", name)),
            key=name,
            after=tuple(parent.id for parent in parents),
            retries=random.randrange(3),
            retry_delay_ms=random.choice((0, 200, 2_000)),
            not_before_ms=random.choice((0, 0, now_ms + 3_000)),
            deadline_ms=random.choice((FOREVER, FOREVER, FOREVER, now_ms + 8_000)),
        )
        work = Work(name, request, random.choice((5, 5, 500, 3_000)), 3 * (random.random() < 0.25), parents=parents)
        self._works.append(self._checker.works.setdefault(name, work))
        for connection in self._front_ends:
            self._world.after(random.choice((0, 0, 50, 10_000)), self._send, connection, work, Submission([request]))

    def _send(self, connection: Connection, work: Work, submission: Submission) -> None:
        def on_answer(position: int) -> None:
            submission.note([self._facts[position]])
            self._world.counts["refused key or stale look-up"] += bool(submission.pending)
            self._send(connection, work, submission)

        if submission.pending:
            reader = IndexedReader(self._store.log)
            reader.catch_up()
            submission.look_up(reader)
        if submission.pending:
            connection.append(list(submission.pending.values()), "user:ann", on_answer)
        else:
            work.is_acknowledged = True
