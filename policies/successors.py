"""Asks a policy which jobs it would start on the claims of running jobs, before those end.

HTCondor's schedd reuses a claim the moment its job ends, so steering must have decided by then. Each question ends
one job in a copy of the pool and runs the policy there. A successor must match just as the job that it follows does.
So whichever claims end first, every quota, limit and affinity stays as the policy saw it.
"""

from collections import Counter
from collections.abc import Callable, Hashable
from itertools import islice
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from matchlog.events.batch import Entry
from matchlog.events.model import RUNNING, Job, Match
from matchlog.events.permissions import REPLAY
from matchlog.events.types import Event, JobExited, JobObserved, Succession, SuccessorsChosen
from matchlog.policies.accounting.submitters import claimant_of
from matchlog.policies.plan import Plan, Policy
from matchlog.policies.runner import PolicyRunner

if TYPE_CHECKING:
    from matchlog.policies.reasons import Reason

#: A job may be about to end for this long after its start. A job that waits for its claim counts on it no longer.
SHORT_JOB_MS = 60_000
#: The most successors for one claim, and the most claims for one successor.
_MAX_SUCCESSORS, _MAX_CLAIMS = 32, 64
#: The attributes that say only how much memory and disk a job needs.
_SIZES = ("requestmemory", "requestdisk", "diskusage", "imagesize", "executablesize", "transferinputsize")


class _Claims(Struct):
    """The claims of jobs that are alike and on one machine. One question answers for all of them."""

    kind: Hashable
    #: The jobs that hold them now, oldest first.
    holders: list[Job]
    #: The job that holds the first of them in the copy.
    next_to_end: Job
    successors: list[str] = []
    is_settled: bool = False


class Lookahead:
    """One search for successors. With `explain`, it also finds the policy's reasons for choosing that job."""

    def __init__(self, runner: PolicyRunner, policy: Policy, explain: str | None = None) -> None:
        self._read = read = runner.state.position
        log = runner.reader.log
        self._runner = runner.copy(runner.reader.copy(read_entries=lambda: islice(log.entries(), read)))
        self._state = self._runner.state
        self._policy = policy
        self._explain = explain
        self._records = self._runner.job_records()
        self._questions = 0
        #: How many claims there are of each kind.
        self._of_kind: Counter[Hashable] = Counter()
        #: How many claims each successor has, in the order in which the policy chose them.
        self._chosen: Counter[str] = Counter()
        #: By machine.
        self.reasons: dict[str, list[Reason]] = {}

    def run(self, may_ask: Callable[[int], bool]) -> SuccessorsChosen:
        """Find every claim's first successor, then its second, and so on, while `may_ask` allows another question."""
        unsettled = groups = self._claims()
        while unsettled and self._choose_next(unsettled, may_ask):
            unsettled = [group for group in unsettled if not group.is_settled]
        successions = tuple(
            Succession(group.holders[0].machines[0], tuple(job.id for job in group.holders), tuple(group.successors))
            for group in groups
            if group.successors
        )
        return SuccessorsChosen(self._read, self._questions, tuple(self._chosen), successions)

    def rerun(self, logged: SuccessorsChosen) -> SuccessorsChosen:
        """Stop where a logged search did."""
        return self.run(lambda questions: questions < logged.questions)

    def _claims(self) -> list[_Claims]:
        history, plan = self._runner.history, Plan(self._runner.history)
        waiting = set(map(claimant_of, history.idle))
        groups: dict[Hashable, _Claims] = {}
        for job in sorted(history.running, key=lambda job: job.started_ms):
            if job.status is not RUNNING or job.match is None or claimant_of(job) not in waiting:
                continue
            if len(job.shares) == 1 and not job.members and not self._state.machines[job.match.machine].draining:
                kind = _kind(plan, job, job.match)
                self._of_kind[kind] += 1
                sizes = sorted(size for size in job.shares[0].resources.items() if size[0] != "disk")
                groups.setdefault((job.match.machine, kind, *sizes), _Claims(kind, [], job)).holders.append(job)
        return list(groups.values())

    def _choose_next(self, groups: list[_Claims], may_ask: Callable[[int], bool]) -> bool:
        """Ask about each group, and then start the successors. Returns False if that was cut short."""
        chosen: dict[str, _Claims] = {}
        contested: list[tuple[_Claims, str]] = []
        for group in groups:
            if not may_ask(self._questions):
                return False
            successor, rival = self._ask(group)
            if successor:
                group.successors.append(successor)
                # Enough for all the claims of a kind to end together, and for more to end before the next search.
                group.is_settled = len(group.successors) >= min(self._of_kind[group.kind] + 2, _MAX_SUCCESSORS)
                self._chosen[successor] += len(group.holders)
                chosen.setdefault(successor, group)
                if self._chosen[successor] >= _MAX_CLAIMS:
                    self._start(successor, chosen.pop(successor))
            elif rival:
                contested.append((group, rival))
            else:
                group.is_settled = True
        # A rival gets the first claim that ends, unless there is one for it that may be free soon. That is one of its
        # own submitter's, or else one that this group gives up.
        for group, rival in contested:
            if (own := chosen.get(rival)) and self._is_short(own) and len(own.successors) <= self._of_kind[own.kind]:
                continue
            if self._is_short(group) and not group.successors:
                self._ask(group, may_give_up=True)
            else:
                group.is_settled = True
        for successor, group in chosen.items():
            self._start(successor, group)
        return True

    def _ask(self, group: _Claims, may_give_up: bool = False) -> tuple[str, str]:
        """The job that the policy would start on one of the claims, or else a rival that it would start instead."""
        ended, folds = group.next_to_end, self._runner.copied_folds(self._records)
        self._questions += 1
        self._end(ended)
        result = self._runner.run(self._policy, self._explain)
        matches = result.event.matches
        successor = next((match.job for match in matches if self._may_follow(match, group)), "")
        rival = "" if successor else next((match.job for match in matches if not match.victims), "")
        if successor == self._explain:
            self.reasons.setdefault(ended.machines[0], result.reasons())
        if rival and may_give_up:
            self._apply(result.event)
            del group.holders[0]
            group.is_settled = not group.holders
            group.next_to_end = next(iter(group.holders), ended)
        else:
            self._resume(ended)
            self._runner.folds = folds
        return successor, rival

    def _is_short(self, group: _Claims) -> bool:
        return self._state.now_ms < group.holders[0].started_ms + SHORT_JOB_MS

    def _may_follow(self, match: Match, group: _Claims) -> bool:
        job, share, claim = self._state.jobs[match.job], match.shares[0], group.next_to_end.shares[0]
        if match.victims or len(match.shares) > 1 or job.members or share.machine != claim.machine:
            return False
        fits = all(amount <= claim.resources.get(name, 0) for name, amount in job.resources.items())
        return fits and _kind(Plan(self._runner.history), job, match) == group.kind

    def _start(self, job_id: str, group: _Claims) -> None:
        """Let a successor take a claim in the copy, so that the next questions find the one after it."""
        ended, job = group.next_to_end, self._state.jobs[job_id]
        if job.shares:  # It has been given a claim that another submitter gave up.
            return
        assert ended.match is not None
        self._end(ended)
        self._apply(JobObserved(job_id, ended.shares, ended.match.limits))
        group.next_to_end = self._state.jobs[job_id]

    def _end(self, job: Job) -> None:
        self._apply(JobExited(job.id, job.attempt, job.machines[0]))

    def _resume(self, job: Job) -> None:
        """Undo `_end`, which is far quicker than copying the pool for each question."""
        assert job.match is not None
        self._state.admit(job)
        self._state.hold(job, job.shares[0])
        self._state.count_limits(job.match, 1)

    def _apply(self, event: Event) -> None:
        position = self._state.position + 1
        self._runner.reader.apply(Entry(position, self._state.now_ms, REPLAY, event, position))


def _kind(plan: Plan, job: Job, match: Match) -> Hashable:
    """A key that is equal for jobs that can exchange claims, if their memory and the like fit."""
    attrs = {name: text for name, text in job.attrs.items() if not name.startswith(_SIZES)}
    shape = plan.shape(replace(job, resources={}, attrs=attrs))
    return claimant_of(job), shape, match.shares[0].cpus, job.resources.get("gpus", 0), *sorted(match.limits.items())
