"""The running jobs that could be preempted, in arrays, so that a waiting job is compared with them all at once."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from matchlog.events import Job, Status
from matchlog.policies import History, Plan
from matchlog.policies.accounting.pool_summary import number_or, summary_of
from matchlog.policies.builtin.fairshare.order import FairShareOrder, Submitter
from matchlog.policies.plan import working_copy_of


class ClaimedSlot(NamedTuple):
    job: Job
    machine: str


class ClaimedSlots:
    """The claimed slots of every machine if `everywhere`, else only of the machines that have a Rank."""

    def __init__(self, history: History, plan: Plan, order: FairShareOrder, *, everywhere: bool) -> None:
        self._plan = plan
        self._summary = summary = summary_of(history)
        if everywhere:
            claims = (ClaimedSlot(job, machine) for job in history.running for machine in job.machines)
        else:
            claims = (
                ClaimedSlot(job, machine) for machine in sorted(summary.with_rank) for job in plan.jobs_on(machine)
            )
        self._claims = [claim for claim in claims if claim.job.status in (Status.RUNNING, Status.STOPPING)]
        self._rows = np.array([summary.rows[claim.machine] for claim in self._claims], np.intp)
        self._machine_rows = np.bincount(self._rows).nonzero()[0]  # `np.unique` would import `numpy.ma`.
        self._current_ranks = np.array(self._ranks_of_claims(), float)
        numbers: dict[Submitter, int] = {}
        owners = (order.submitter_of(claim.job) for claim in self._claims if everywhere)
        self._owners = np.array([numbers.setdefault(owner, len(numbers)) for owner in owners], np.intp)
        self._submitters = list(numbers)

    def _ranks_of_claims(self) -> list[float]:
        """Each slot's CurrentRank. It is fixed when the job starts, so the last cycle's values are reused."""
        summary, known = self._summary, self._summary.claim_ranks
        summary.claim_ranks = {}
        ranks = []
        for job, machine in self._claims:
            rank = 0.0
            if machine in summary.with_rank:
                key = (machine, job.position, job.attempt, job.priority, job.has_lent_cores)
                if key not in known:
                    known[key] = number_or(self._plan.evaluate("MY.CurrentRank", None, machine, holder=job), 0.0)
                rank = summary.claim_ranks[key] = known[key]
            ranks.append(rank)
        return ranks

    def preemptible_by(
        self, job: Job, must_yield: Callable[[Submitter], bool], is_spared: Callable[[Submitter], bool]
    ) -> Iterator[tuple[ClaimedSlot, bool]]:
        """Each slot that ranks the job above its own (True), or equal to it while its submitter must yield (False).

        `is_spared` is asked only about the submitters who have a slot of the second kind, and leaves those slots out.
        """
        yielding = np.array(list(map(must_yield, self._submitters)), bool)
        if not (self._claims and (self._summary.with_rank or yielding.any())):
            return
        search = working_copy_of(self._plan).matcher().search
        machines = search.candidates(job, opening=False, occupied=True, ranked=False, rows=self._machine_rows)
        ranks = np.full(len(self._summary.rows), math.nan)
        ranks[machines.rows] = np.nan_to_num(machines.numbers("MY.Rank")) if self._summary.with_rank else 0.0
        is_outranked = is_open = ranks[self._rows] > self._current_ranks
        if self._submitters:
            is_equal = (ranks[self._rows] == self._current_ranks) & yielding[self._owners]
            for owner in np.bincount(self._owners[is_equal]).nonzero()[0].tolist():
                yielding[owner] = not is_spared(self._submitters[owner])
            is_open = is_outranked | (is_equal & yielding[self._owners])
        for index in is_open.nonzero()[0].tolist():
            yield self._claims[index], bool(is_outranked[index])
