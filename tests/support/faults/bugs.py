"""Bugs to plant in the product's own code, each with the invariant that it must be seen to break."""

import inspect
import textwrap
from contextlib import contextmanager
from typing import NamedTuple

from matchlog.events import MemoryLog
from matchlog.events.rules import blocking, claims, cycles, leases, pool
from matchlog.events.snapshot import Snapshot
from matchlog.replay.testing.faults.invariants import (
    DISAGREEMENT,
    DISOBEYED,
    FREED_EARLY,
    GIVEN_WORK,
    LOST,
    MISREPORTED,
    OVERCOMMITTED,
    RAN_TWICE,
    REPEATED,
    STUCK,
    TOO_EARLY,
)
from matchlog.runtime.actors import job_policy, startd
from matchlog.runtime.actors.attempt import Attempt
from matchlog.runtime.actors.backoff import BackoffTracker
from matchlog.runtime.actors.leases import LeaseHolder, expiry_ms
from matchlog.runtime.actors.schedd import Schedd
from matchlog.runtime.actors.startd import Startd
from matchlog.runtime.executors.watchdog import user_log


class Bug(NamedTuple):
    breaks: str
    function: object
    right: str
    wrong: str
    #: Where to start looking. It is a seed that showed the bug, and only saves time.
    seed: int = 0

    @contextmanager
    def planted(self):
        source = textwrap.dedent(inspect.getsource(self.function))
        assert source.count(self.right) == 1, f"{self.function.__qualname__} no longer reads {self.right!r}"
        made, code = {}, self.function.__code__
        exec(source.replace(self.right, self.wrong), self.function.__globals__, made)
        self.function.__code__ = made[self.function.__name__].__code__
        try:
            yield
        finally:
            self.function.__code__ = code


BUGS = {
    "others give up on a lease before its holder": Bug(RAN_TWICE, expiry_ms, "* 5 // 4", "// 10", seed=123),
    "a preempting job does not wait for its victims": Bug(
        OVERCOMMITTED, claims.victims_in_the_way, "is STOPPING", "is RUNNING", seed=8
    ),
    "a GPU is handed out twice": Bug(OVERCOMMITTED, startd.runs_of, "not in taken", "not in ()", seed=16),
    "a killed job is reported as finished": Bug(LOST, Attempt.on_ending, "self.fault = ending", "pass"),
    "a lost machine's jobs are dropped": Bug(
        LOST,
        pool.lose_machine,
        "attempts.lose(state, job, reason)",
        "attempts.stop(state, job, job.fate, reason)",
        seed=8,
    ),
    "a restarted startd starts its jobs again": Bug(
        RAN_TWICE, Startd.adopt, "self._jobs().items()", "found.clear() or ()", seed=5
    ),
    "a silent machine keeps the matches on their way": Bug(
        GIVEN_WORK, pool.follow_lease, "(MATCHED, CLAIMING)", "()", seed=98
    ),
    "a retried append lands again": Bug(REPEATED, MemoryLog.commit, "key not in self._by_id", "True"),
    "a snapshot loses the order of the queue": Bug(
        DISAGREEMENT,
        Snapshot.restore,
        "state.admit(job)",
        "state.admit(msgspec.structs.replace(job, position=-job.position))",
        seed=2,
    ),
    "a restarted schedd forgets the matches in flight": Bug(
        STUCK, Schedd.__init__, "if _is_pending(job)", "if False", seed=44
    ),
    "a machine that is backed off is never restored": Bug(
        STUCK,
        BackoffTracker.step,
        "events.append(MachineRestored(machine))",
        "self._restore_ms[machine] += 10**9",
        seed=3,
    ),
    "a holder takes no notice of a lapse": Bug(FREED_EARLY, LeaseHolder.step, " and not lease.is_lapsed", ""),
    "a renewal does not outdate the end of a lease": Bug(
        FREED_EARLY, leases._unchanged, " or lease.position != event.renewal", "", seed=34
    ),
    "the verdict on an exit is dropped": Bug(DISOBEYED, claims.finish, "if _is_result(job, event)", "if False", seed=3),
    "a job's policy lifts its owner's hold": Bug(
        DISOBEYED, job_policy._Policy._may_be_released, "hold is None or", "True or", seed=16
    ),
    "a job is unblocked by its first parent": Bug(
        TOO_EARLY, blocking.enter, "job.id, parents)", "job.id, parents[:1])", seed=26
    ),
    "a parent's earlier failure is overlooked": Bug(
        TOO_EARLY, blocking.enter, "return _fail(state, job, failure)", "return job", seed=10
    ),
    "a retry does not wait": Bug(TOO_EARLY, claims._stay_after_exit, "verdict.delay_ms > 0", "False", seed=27),
    "two front ends both take a key": Bug(
        REPEATED, blocking.check_submission, "if event.key and", "if False and", seed=2
    ),
    "two startds write the same entry": Bug(MISREPORTED, user_log.unwritten, "serial > last", "True", seed=1),
    "a deposed negotiator's cycle counts": Bug(
        DISAGREEMENT, cycles.complete, "state.last_cycle_position <= cycle.read", "cycle.read", seed=5
    ),
}
