"""The running jobs that could be preempted, in arrays, so that a waiting job is compared with them all at once."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from matchlog.events import Job, Status
from matchlog.policies import History, Plan
from matchlog.policies.builtin.fairshare.order import Party, Shares
from matchlog.policies.dispatch.pool_summary import number_or, summary_of


class Claim(NamedTuple):
    job: Job
    machine: str


class Claims:
    """Those on every machine, or only on the machines that have a Rank."""

    def __init__(self, history: History, plan: Plan, shares: Shares, *, everywhere: bool) -> None:
        self._plan = plan
        self._survey = survey = summary_of(history)
        if everywhere:
            claims = (Claim(job, machine) for job in history.running for machine in job.machines)
        else:
            claims = (Claim(job, machine) for machine in sorted(survey.choosy) for job in plan.jobs_on(machine))
        self._claims = [claim for claim in claims if claim.job.status in (Status.RUNNING, Status.STOPPING)]
        self._rows = np.array([survey.rows[claim.machine] for claim in self._claims], np.intp)
        self._current_ranks = np.array(self._ranks_of_claims(), float)
        numbers: dict[Party, int] = {}
        owners = (shares.party_of(claim.job) for claim in self._claims if everywhere)
        self._owners = np.array([numbers.setdefault(owner, len(numbers)) for owner in owners], np.intp)
        self._parties = list(numbers)

    def _ranks_of_claims(self) -> list[float]:
        """A claim's rank is settled when it starts, so the last cycle's answers still hold."""
        survey, known = self._survey, self._survey.claim_ranks
        survey.claim_ranks = {}
        ranks = []
        for job, machine in self._claims:
            rank = 0.0
            if machine in survey.choosy:
                key = (machine, job.position, job.attempt, job.priority)
                if key not in known:
                    known[key] = number_or(self._plan.evaluate("MY.CurrentRank", None, machine, holder=job), 0.0)
                rank = survey.claim_ranks[key] = known[key]
            ranks.append(rank)
        return ranks

    def open_to(self, job: Job, must_yield: Callable[[Party], bool]) -> Iterator[tuple[Claim, bool]]:
        """Each claim that the job outranks (True), or equals in rank where its owner must yield (False)."""
        yielding = np.array(list(map(must_yield, self._parties)), bool)
        if not (self._claims and (self._survey.choosy or yielding.any())):
            return
        machines = self._plan.candidates(job, occupied=True, ranked=False)
        ranks = np.full(len(self._survey.rows), math.nan)
        ranks[machines.rows] = np.nan_to_num(machines.numbers("MY.Rank")) if self._survey.choosy else 0.0
        is_outranked = is_open = ranks[self._rows] > self._current_ranks
        if self._parties:
            is_open = is_outranked | ((ranks[self._rows] == self._current_ranks) & yielding[self._owners])
        for index in is_open.nonzero()[0].tolist():
            yield self._claims[index], bool(is_outranked[index])
