"""Groups jobs into autoclusters: jobs that agree on every attribute that an expression can read are matched as one."""

import re
from collections.abc import Hashable, Iterable
from operator import attrgetter

import numpy as np

from matchlog.classad.analysis import References
from matchlog.events.model import FAILED_MACHINES, FOREVER, Command, Job
from matchlog.events.substitutions import SUBSTITUTION
from matchlog.policies.accounting.submitters import submitter_of, user_of
from matchlog.policies.matching.job_ad import AFFINITY, Texts, job_ad
from matchlog.policies.matching.layout import PoolLayout, safe_references
from matchlog.policies.placement.amounts import amounts_of

_ALWAYS_READ = ("requirements", "rank", "nearrank", "concurrencylimits", "concurrencylimitsexpr")
#: Nearly every job asks for these, so they have columns. Other resources are checked slot by slot.
COMMON_RESOURCES = ("cpus", "memory", "disk", "gpus")
#: Attributes that `job_ad` derives from the job's id and submission time.
_FROM_THE_LOG = frozenset({"clusterid", "procid", "qdate"})
#: The typed fields of a job that its ad and its requests depend on.
_typed = attrgetter("owner", "group", "priority", "cpus", "resources", "task")
_MAX_AUTOCLUSTERS = 20_000


class Autocluster:
    """What its jobs have in common. It is compared by identity."""

    __slots__ = (
        "__weakref__",
        "ad",
        "amounts",
        "cpus",
        "fixed_resources",
        "has_limits",
        "is_random",
        "least",
        "may_read_cache",
        "names_read",
        "resources",
        "slot_dependent",
        "substitutes",
    )

    def __init__(self, job: Job, ad: Texts, is_random: bool, substitutes: bool) -> None:
        self.cpus = job.cpus
        self.resources = job.resources
        #: Only the attributes that can be read.
        self.ad = ad
        self.is_random = is_random
        #: Whether it has a `$$()` to be filled in from the slot.
        self.substitutes = substitutes
        self.has_limits = "concurrencylimits" in ad or "concurrencylimitsexpr" in ad
        #: Results of `PlanAds.may_read` and `names_read` for this ad.
        self.may_read_cache: dict[Hashable, bool] = {}
        self.names_read: dict[str, tuple[str, ...] | None] = {}
        #: The resources whose request depends on the slot, as a whole-machine job's does.
        self.slot_dependent = [
            name.removeprefix("request")
            for name in ("requestcpus", "requestmemory", "requestdisk", "requestgpus")
            if name in ad and not (safe_references(ad[name]).target <= safe_references(ad[name]).my)
        ]
        self.fixed_resources = {
            name: amount for name, amount in job.resources.items() if name not in self.slot_dependent
        }
        #: What a slot must have free of each common resource, and the same as a column.
        self.amounts = amounts_of(1 if "cpus" in self.slot_dependent else job.cpus, self.fixed_resources)
        cpus, *others = self.amounts
        self.least = np.array([cpus, *(amount or -FOREVER for amount in others)])[:, None]


class _TrieNode:
    """The attributes to read next, given those read so far. Their texts choose a further node or an autocluster."""

    __slots__ = ("branches", "computes_names", "is_random", "names", "seen")

    def __init__(self, found: Iterable[tuple[str, References]], before: "_TrieNode | None" = None) -> None:
        self.seen: frozenset[str] = before.seen if before else frozenset()
        self.is_random: bool = before.is_random if before else False
        self.computes_names: bool = before.computes_names if before else False
        names = (
            set()
            if before
            else {*_ALWAYS_READ, *AFFINITY, FAILED_MACHINES, *(f"request{name}" for name in COMMON_RESOURCES)}
        )
        for text, each in found:
            # What eval() reads is known only as it runs, but it is often spelled out in a string.
            names |= {*re.findall(r"[a-z_]\w*", text.lower())} if each.computes_names else each.names
            self.is_random |= each.is_random
            self.computes_names |= each.computes_names
        self.names = tuple(sorted(names - self.seen))
        self.seen |= names
        self.branches: dict[Hashable, _TrieNode | Autocluster] = {}


class Autoclusters:
    """Finds each job's autocluster, and remembers it between cycles."""

    def __init__(self, layout: PoolLayout) -> None:
        self._layout = layout
        self._root = _TrieNode(layout.expressions.items())
        layout.register_names(self._root.names)
        self._count = 0
        #: The last job that was looked up in full, its autocluster, and the names and texts that decided it.
        self._latest: tuple[Job, Autocluster, frozenset[str], list[str | None]] | None = None
        self._of_job: dict[int, tuple[Job, Autocluster]] = {}

    def pruned(self, idle_jobs: int) -> "Autoclusters":
        """Drop old entries. Call it only between cycles, since a policy may be comparing autoclusters."""
        if self._count > _MAX_AUTOCLUSTERS + idle_jobs:
            return Autoclusters(self._layout)  # A new object, so that no queue's index by `kind_of` mixes old and new.
        if len(self._of_job) > 2 * idle_jobs + 1000:
            self._of_job = {}
        return self

    def kind_of(self, job: Job) -> Hashable:
        """A key that is equal for jobs that match alike. Each gang has its own, since autoclusters ignore members."""
        autocluster = self.of(job)
        return (autocluster, job.spread, job.members and job.position) if job.spread or job.members else autocluster

    def kind_by_account(self, job: Job) -> Hashable:
        """`kind_of` with the submitter and the user, for pools with quotas or ceilings."""
        return self.kind_of(job), submitter_of(job), user_of(job)

    def of(self, job: Job) -> Autocluster:
        known = self._of_job.get(job.position)
        if known is None or known[0] is not job:
            known = self._of_job[job.position] = (job, self._like_latest(job) or self._find(job, job_ad(job)))
        return known[1]

    def _like_latest(self, job: Job) -> Autocluster | None:
        """The last job's autocluster if this job is like it, as the jobs of one cluster usually are."""
        if self._latest is None:
            return None
        other, autocluster, names, texts = self._latest
        if _typed(job) != _typed(other):
            return None
        attrs = job.attrs
        if attrs is not other.attrs and ([*map(attrs.get, names)] != texts or "$$(" in "".join(attrs.values())):
            return None
        return autocluster

    def _find(self, job: Job, ad: Texts) -> Autocluster:
        step = self._root
        while step.names:
            texts = tuple(map(ad.get, step.names))
            following = step.branches.get(texts)
            if not isinstance(following, _TrieNode):
                following = step.branches[texts] = _TrieNode(((t, safe_references(t)) for t in texts if t), step)
                self._layout.register_names(following.names)
            step = following
        substitutions = _substitutions(job)
        key = (
            substitutions,
            job.cpus,
            *job.resources.items(),
            step.is_random and job.position,
            step.computes_names and (*ad.items(),),
        )
        autocluster = step.branches.get(key)
        if not isinstance(autocluster, Autocluster):
            read = ad if step.computes_names else {name: text for name, text in ad.items() if name in step.seen}
            autocluster = step.branches[key] = Autocluster(job, read, step.is_random, bool(substitutions))
            self._count += 1
        is_unique = (
            step.is_random or step.computes_names or substitutions or (step.seen & _FROM_THE_LOG) - job.attrs.keys()
        )
        self._latest = None if is_unique else (job, autocluster, step.seen, [*map(job.attrs.get, step.seen)])
        return autocluster


def _substitutions(job: Job) -> Hashable:
    """A key for what decides whether a slot can fill in the job's `$$()`. `$$([...])` may read any attribute."""
    text = "\n".join([*job.attrs.values(), *(job.task.argv if isinstance(job.task, Command) else ())])
    if "$$(" not in text:
        return ()
    return text if "$$([" in text else ("$$", *SUBSTITUTION.findall(text))
