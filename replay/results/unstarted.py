"""Counts the jobs that a run never started, by cause."""

from collections.abc import Hashable, Iterable

from msgspec import Struct

from matchlog.policies.history import History
from matchlog.policies.plan import Plan
from matchlog.replay.results.outcomes import UNSUBMITTED, Outcome

_CAUSES = {
    "unmatchable": "no machine would take it, even in an empty pool",
    "passed_over": "the policy left it waiting, even in an empty pool",
    "machines_left": "the machines that would take it left the pool first",
    "removed": "a periodic expression removed it while it waited",
    "held": "a periodic expression held it while it waited, and none released it",
    UNSUBMITTED: "its DAG or its factory was waiting for a job that never finished",
}


class Unstarted(Struct):
    """The jobs that never started for one cause."""

    cause: str
    jobs: int
    #: The id of the first.
    example: str

    def __str__(self) -> str:
        which = f"job {self.example}" if self.jobs == 1 else f"job {self.example} and {self.jobs - 1:,} more like it"
        return f"{which} never started: {_CAUSES[self.cause]}"


class UnstartedTally:
    """`history` is the pool after its run, when it is empty. `whole` is the same with the machines that have left."""

    def __init__(self, history: History, whole: History | None = None) -> None:
        self.causes: dict[str, Unstarted] = {}
        #: The numbers of the jobs that no machine would take, and of those that only such jobs held up.
        self.unmatchable: set[int] = set()
        self._pools = {"passed_over": _EmptyPool(history)} | ({"machines_left": _EmptyPool(whole)} if whole else {})

    def extend(self, outcomes: Iterable[Outcome]) -> None:
        for outcome in outcomes:
            if not outcome.is_background and outcome.start_ms is None:
                takers = (cause for cause, pool in self._pools.items() if pool.takes(outcome.job))
                cause = outcome.fate if outcome.fate in _CAUSES else next(takers, "unmatchable")
                self.causes.setdefault(cause, Unstarted(cause, 0, outcome.job)).jobs += 1
                # The unsubmitted come last, when the other causes are known.
                if cause == "unmatchable" or self.causes.keys() == {"unmatchable", UNSUBMITTED}:
                    self.unmatchable.add(outcome.number)


class _EmptyPool:
    def __init__(self, history: History) -> None:
        self._history = history
        self._plan: Plan | None = None
        self._fits: dict[Hashable, bool] = {}

    def takes(self, job_id: str) -> bool:
        job, plan = self._history.job(job_id), self._plan or Plan(self._history)
        assert job is not None
        if (shape := plan.shape(job)) not in self._fits:
            self._fits[shape] = plan.place(job) is not None
        self._plan = None if plan.matches else plan
        return self._fits[shape]
