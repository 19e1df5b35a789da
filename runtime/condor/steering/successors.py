"""Keeps the policy's choice of successors up to date, and turns it into pins on the claims that they are to take."""

import math
import time
from collections import defaultdict
from collections.abc import Mapping

from matchlog.events.types import SuccessorsChosen
from matchlog.policies.accounting import submitter_of
from matchlog.policies.plan import Policy
from matchlog.policies.runner import PolicyRunner
from matchlog.policies.successors import SHORT_JOB_MS, Lookahead
from matchlog.runtime.condor.gate import Pin
from matchlog.runtime.condor.job_status import JobStatusReport

#: Successors' ranks count down from this, and those of matches are above it.
TOP_RANK = 2_000_000_000
#: The CPU time for one search's questions. Claims that it does not reach are negotiated again.
_SEARCH_SECONDS = 1.0
#: Searches take at most this share of the time.
_MAX_LOAD = 0.5


class SuccessorTracker:
    def __init__(self, runner: PolicyRunner, statuses: Mapping[str, JobStatusReport]) -> None:
        self._runner = runner
        self._state = runner.state
        self._statuses = statuses
        self._chosen = SuccessorsChosen(0)
        self._searched_position = 0
        self._searched_at = self._rest_until = -math.inf
        #: For each successor, its rank and the machine of each claim that it may take, by the claim's slot name.
        self._claims: dict[str, tuple[int, dict[str, str]]] = {}
        #: The jobs that have been successors since they last ran or were matched.
        self.offered: set[str] = set()

    @property
    def jobs(self) -> set[str]:
        return set(self._claims)

    def is_outdated(self, now: float) -> bool:
        """Whether the choice may have counted on a job being short, and that job still runs."""
        return bool(self._claims) and now >= self._searched_at + SHORT_JOB_MS / 1000

    def is_due(self, now: float) -> bool:
        has_changed = self._state.changed_position > self._searched_position
        return now >= self._rest_until and (has_changed or self.is_outdated(now))

    def search(self, policy: Policy | None, now: float) -> list[SuccessorsChosen]:
        """Choose again, and return the event if the choice is new. With no policy, nothing is chosen."""
        state, began = self._state, time.thread_time()
        chosen = SuccessorsChosen(state.position)
        if policy is not None and state.idle and any(state.holders.values()):
            lookahead, deadline = Lookahead(self._runner, policy), math.inf

            def may_ask(questions: int) -> bool:
                nonlocal deadline
                if questions:  # The first also builds the copy's indexes.
                    deadline = min(deadline, time.thread_time() + _SEARCH_SECONDS)
                return time.thread_time() < deadline

            chosen = lookahead.run(may_ask)
        self._searched_position, self._searched_at = state.position, now
        self._rest_until = now + math.floor((time.thread_time() - began) / _MAX_LOAD)
        before, self._chosen = self._chosen, chosen
        self._assign(chosen)
        return [chosen] * ((chosen.order, chosen.successions) != (before.order, before.successions))

    def pin(self, job_id: str) -> Pin:
        """The pin that an idle job is to have."""
        rank, claims = self._claims.get(job_id, (0, {}))
        machines = self._state.machines
        slots = tuple(sorted(slot for slot, name in claims.items() if name in machines and not machines[name].draining))
        return Pin(slots, rank) if slots else Pin()

    def forget(self, job_id: str) -> None:
        """The job is no longer idle."""
        self._claims.pop(job_id, None)
        self.offered.discard(job_id)

    def _assign(self, chosen: SuccessorsChosen) -> None:
        claims: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for succession in chosen.successions:
            runs = (seen.run for job_id in succession.after if (seen := self._statuses.get(job_id)))
            slots = {run.slots[0].machine: succession.machine for run in runs if run}
            for job_id in succession.jobs:
                claims[job_id] |= slots
        self.offered.update(chosen.order)
        before, self._claims = self._claims, {}
        lowest: dict[str, int] = {}
        for job_id in chosen.order:  # A job keeps its rank if that is still in order, which saves an edit.
            submitter = submitter_of(self._state.jobs[job_id])
            rank = min(before.get(job_id, (TOP_RANK,))[0], lowest.get(submitter, TOP_RANK) - 1)
            self._claims[job_id] = rank, claims[job_id]
            lowest[submitter] = rank
