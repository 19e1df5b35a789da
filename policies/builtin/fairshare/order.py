"""Whose turn it is: the group furthest below its quota, and in it the submitter furthest below their share."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from heapq import heapify, heappop, heapreplace
from typing import Any

from matchlog.classad import evaluate
from matchlog.classad.values import literal
from matchlog.events import Job
from matchlog.policies import History
from matchlog.policies.accounting import Group, Standing
from matchlog.policies.accounting.hooks import User, UserPriority
from matchlog.policies.accounting.pool_summary import number_or, summary_of
from matchlog.policies.accounting.usage import Usage
from matchlog.policies.dispatch.backfill import Backfiller
from matchlog.policies.dispatch.user_queue import UserQueue
from matchlog.policies.rules.caps import TOLERANCE


@dataclass(eq=False, slots=True)
class Submitter:
    """A submitter whom this cycle has looked at."""

    name: str
    standing: Standing
    group: Group
    #: One of their jobs.
    sample: Job


#: A key that no other turn has, since it ends with a job's position.
_Turn = tuple[Any, Submitter, UserQueue]


class FairShareOrder:
    """Orders submitters by their usage, which changes as the cycle starts and preempts jobs."""

    def __init__(self, history: History, user_priority: UserPriority | None) -> None:
        summary = summary_of(history)
        self.usage = Usage(history, summary.groups)
        self.user_priority = user_priority
        self._now_ms = history.now_ms
        self._submitters: dict[str, Submitter] = {}
        #: The first job that the plan has started for each submitter.
        self.first_started: dict[Submitter, str] = {}
        self._sort_expression = history.config.get("GROUP_SORT_EXPR") and summary.knobs.expression("GROUP_SORT_EXPR")
        self._ignores_usage = summary.knobs.flag("NEGOTIATOR_IGNORE_USER_PRIORITIES")
        self._group_keys: dict[Group, Any] = {}

    def submitter_of(self, job: Job) -> Submitter:
        return self._submitter(self.usage.submitter_of(job), job)

    def _submitter(self, name: str, sample: Job) -> Submitter:
        if name not in self._submitters:
            self._submitters[name] = Submitter(name, self.usage.standing(name), self.usage.group_of(name), sample)
        return self._submitters[name]

    def held_by(self, submitter: Submitter) -> float:
        return self.usage.by_submitter[submitter.name]

    def charge(self, submitter: Submitter, weight: float) -> None:
        """Add to a submitter's usage, and forget the keys of the groups whose order that changes."""
        self.usage.charge(submitter.name, weight)
        if self._group_keys:
            *below_root, root = submitter.group.lineage()
            for group in below_root[-1].subtree() if below_root else [root]:
                self._group_keys.pop(group, None)

    # Quotas

    def is_guaranteed(self, group: Group, weight: float) -> bool:
        """Whether the group could take that much more without any surplus."""
        return all(usage + weight <= quota + TOLERANCE for usage, quota in self.usage_and_quotas(group).values())

    def usage_and_quotas(self, group: Group) -> dict[str, tuple[float, float]]:
        """Usage and quota from the top of the tree down: of each ancestor, of the group, and of its own submitters."""
        path = reversed([*group.lineage()][:-1])
        levels = {each.name: (self.usage.by_subtree[each], each.subtree_quota) for each in path}
        left = group.subtree_quota - sum(child.subtree_quota for child in group.children)
        return levels | {f"{group.name}.": (self.usage.by_group[group], max(0.0, left))}

    # Order

    def user_key(self, submitter: Submitter) -> Any:
        """Lowest goes first. It counts one more core than is held, so that priority matters even at no usage."""
        held = self.held_by(submitter)
        share = (held >= submitter.standing.floor, self.weighted_usage(submitter, held + 1))
        return share if self.user_priority is None else (self.hook_key(submitter), *share)

    def weighted_usage(self, submitter: Submitter, usage: float) -> float:
        """That usage times the submitter's priority. With NEGOTIATOR_IGNORE_USER_PRIORITIES, the priority alone."""
        return submitter.standing.priority * (1 if self._ignores_usage else usage)

    def hook_key(self, submitter: Submitter) -> Any:
        """What the `user_priority` hook returns for the submitter."""
        assert self.user_priority is not None
        account, owner = submitter.standing.name.partition("@")[0], submitter.sample.owner
        is_owners = f".{account}".endswith(f".{owner}")  # An owner's own name may have dots in it.
        group, _, user = (account.removesuffix(owner)[:-1], "", owner) if is_owners else account.rpartition(".")
        return self.user_priority(User(user, group, submitter.standing.priority, self.held_by(submitter)))

    def group_key(self, group: Group) -> Any:
        if group not in self._group_keys:
            used = [quota_used(*level) for level in self.usage_and_quotas(group).values()]
            self._group_keys[group] = (self._configured_key(group), used)
        return self._group_keys[group]

    def _configured_key(self, group: Group) -> float:
        if not self._sort_expression:
            return 0.0
        amounts = {"groupquota": group.quota, "groupresourcesinuse": self.usage.by_group[group]}
        ad = {name: literal(value) for name, value in {"accountinggroup": group.name, **amounts}.items()}
        return number_or(evaluate(self._sort_expression, ad, now=self._now_ms / 1000), math.inf)

    def take_turns(self, backfiller: Backfiller, queues: Mapping[str, UserQueue]) -> None:
        """Offer the submitters' jobs: first while groups are within their quotas, and then for the surplus."""
        for guaranteed in (True, False) if self.usage.has_groups else (False,):
            backfiller.skips = not guaranteed  # A job beyond the quota ends its submitter's turns, fitting or not.
            for queue in self._turns(queues, guaranteed=guaranteed):
                queue.offer_head()
                if backfiller.is_done:
                    return

    def _turns(self, queues: Mapping[str, UserQueue], *, guaranteed: bool) -> Iterator[UserQueue]:
        heaps: dict[Group, list[_Turn]] = {}
        for name, queue in queues.items():
            submitter = self._submitter(name, queue.oldest)
            heaps.setdefault(submitter.group, []).append((self._turn_key(submitter, queue.oldest), submitter, queue))
        for heap in heaps.values():
            heapify(heap)
        while heaps:
            if len(heaps) == 1:
                group = next(iter(heaps))
            else:
                group = min(heaps, key=lambda group: (self.group_key(group), heaps[group][0][0]))
            heap = heaps[group]
            last_key, submitter, queue = heap[0]
            if (job := queue.head) is None or (
                guaranteed and not self.is_guaranteed(group, self.requested_weight(job))
            ):
                heappop(heap)
                if not heap:
                    del heaps[group]
            elif (key := self._turn_key(submitter, job)) != last_key:
                heapreplace(heap, (key, submitter, queue))
            else:
                held = self.held_by(submitter)
                yield queue
                if self.held_by(submitter) != held:  # Their next job is sought only when their turn comes.
                    heapreplace(heap, (self._turn_key(submitter, queue.oldest), submitter, queue))

    def _turn_key(self, submitter: Submitter, job: Job) -> Any:
        return self.user_key(submitter), job.position

    def requested_weight(self, job: Job) -> float:
        """What the job would be charged on a machine that gave it just what it asks for."""
        parts = job.members or (job,)
        return sum(self.usage.accountant.weight("", part.cpus, part.resources) for part in parts)


def quota_used(usage: float, quota: float) -> tuple[bool, float]:
    """A sort key: the fraction of the quota in use. Groups with no quota come last, in order of usage."""
    return (False, usage / quota) if quota > 0 else (True, usage)
