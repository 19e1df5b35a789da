"""The usage of each submitter and group as a cycle goes on, and the ad attributes that show it to expressions."""

from matchlog.classad.values import literal
from matchlog.events.model import Job
from matchlog.policies.accounting import Accountant, Group, GroupTree, Standing, submitter_of
from matchlog.policies.history import History


class Usage:
    """Starts from the accountant's figures. The policy calls `charge` for each job that it starts or preempts."""

    def __init__(self, history: History, tree: GroupTree) -> None:
        self.accountant = history.fold(Accountant)
        self.tree = tree
        self.has_groups = bool(tree.root.children)
        #: Slot weight held by each submitter.
        self.by_submitter: dict[str, float] = _SubmitterUsage(self.accountant)
        #: Slot weight held by each group's own submitters, and by the group with all its descendants.
        #: Without groups, these count only this cycle's charges.
        self.by_group = dict.fromkeys(tree.groups, 0.0)
        self.by_subtree = dict.fromkeys(tree.groups, 0.0)
        self._now_ms = history.now_ms
        self._standings: dict[str, Standing] = {}
        if self.has_groups:
            for group, weight in tree.totals(self.accountant.usage()).items():
                self._charge_group(group, weight)

    def submitter_of(self, job: Job) -> str:
        """The submitter who is charged for the job, or would be if it started."""
        holding = self.accountant.holdings.get(job.id)
        return holding.submitter if holding else submitter_of(job, self.accountant.domain)

    def standing(self, submitter: str) -> Standing:
        """The submitter's priority, floor and ceiling, which do not change during a cycle."""
        if submitter not in self._standings:
            self._standings[submitter] = self.accountant.standing(submitter, self._now_ms, self.tree)
        return self._standings[submitter]

    def group_of(self, submitter: str) -> Group:
        return self.tree.group_of(submitter)

    def is_anything_held(self) -> bool:
        return any(self.by_submitter[name] for name in (*self.by_submitter, *self.accountant.accounts))

    def charge(self, submitter: str, weight: float) -> None:
        """Add slot weight to a submitter and their groups. A weight below zero takes it away."""
        self.by_submitter[submitter] += weight
        self._charge_group(self.group_of(submitter), weight)

    def _charge_group(self, group: Group, weight: float) -> None:
        self.by_group[group] += weight
        for each in group.lineage():
            self.by_subtree[each] += weight

    def submitter_attrs(self, submitter: str) -> dict[str, str]:
        """The `Submitter*` attributes, which the negotiator adds to the ad of a waiting job."""
        attrs = self._attrs("submitter", submitter)
        attrs["submittorprio"] = attrs["submitteruserprio"]  # HTCondor's old name, in its own spelling.
        return attrs

    def remote_attrs(self, submitter: str) -> dict[str, str]:
        """The `Remote*` attributes, which the negotiator adds to the ad of a slot that the submitter has claimed."""
        attrs = self._attrs("remote", submitter)
        attrs["remoteuserfloor"] = str(self.standing(submitter).floor)
        return attrs

    def _attrs(self, prefix: str, submitter: str) -> dict[str, str]:
        attrs = {
            f"{prefix}userprio": literal(self.standing(submitter).priority),
            f"{prefix}userresourcesinuse": literal(self.by_submitter[submitter]),
        }
        if self.has_groups:
            group = self.group_of(submitter)
            attrs[f"{prefix}group"] = attrs[f"{prefix}negotiatinggroup"] = literal(group.name)
            attrs[f"{prefix}groupquota"] = literal(group.quota)
            attrs[f"{prefix}groupresourcesinuse"] = literal(self.by_group[group])
        return attrs


class _SubmitterUsage(dict[str, float]):
    """Reads each account on first use, since most cycles look at few of them."""

    def __init__(self, accountant: Accountant) -> None:
        self._accounts = accountant.accounts

    def __missing__(self, submitter: str) -> float:
        account = self._accounts.get(submitter)
        usage = self[submitter] = account.usage if account else 0.0
        return usage
