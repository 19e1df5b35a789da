"""The jobs that the schedd starts without the negotiator: on a claim whose job has left, or in p-slot leftovers."""

from collections import Counter, defaultdict
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from matchlog.classad.config.versions import Change
from matchlog.errors import InputError
from matchlog.events.ads.convert import has_consumption_policy, is_site
from matchlog.events.fold import Fact
from matchlog.events.model import FOREVER, IDLE, MATCHED, Job, Machine, Match
from matchlog.events.types import CycleCompleted, JobExited, JobObserved, JobVacated, MachineLeft, PoolConfigured
from matchlog.policies.accounting import Knobs, submitter_of, submitter_queues
from matchlog.policies.accounting.hooks import JobOrder, MachineFilter
from matchlog.policies.builtin.htcondor.requests import ResourceRequests, schedd_name
from matchlog.policies.history import Fold, History
from matchlog.policies.matching.concurrency_limits import parse_limits
from matchlog.policies.plan import Plan

#: A startd waits this long before it tells the collector of a change.
AD_DELAY_MS = 1000
#: In a pool that is shadowed, the start on a claim may be seen this long after whatever opened the claim.
_SEEN_WITHIN_MS = 5000


class ReusableClaim(Struct, gc=False):
    """A claim on which one submitter may start a job in the next cycle."""

    #: The job that has left it, or if `is_leftover`, that was matched to its machine.
    job: Job
    match: Match
    is_leftover: bool
    submitter: str
    claimed_ms: int
    #: When the schedd releases it if no job wants it: at once, or after the last job's KeepClaimIdle.
    until_ms: int
    position: int

    def could_give(self, job: Job, match: Match) -> bool:
        """Whether that match of its submitter's is this claim, reused."""
        return not self.is_leftover and match.shares == self.match.shares and job.submitted_ms <= self.until_ms


class ScheddClaims(Fold):
    """The claims that the schedd holds, and the slots that it has just released."""

    open: list[ReusableClaim] = []
    #: For each job that holds a slot, when the negotiator first gave that slot to its submitter, and its match.
    claimed: dict[str, tuple[int, Match]] = {}
    #: For each job that has just left a slot that was not reused: when it left, and its match.
    released: dict[str, tuple[int, Match]] = {}
    #: CLAIM_WORKLIFE. Below zero for no limit.
    worklife_ms: float = 1_200_000.0
    uses_leftovers: bool = True
    #: If not, the schedd forgets a claim's limits, so that only a job without any can reuse it.
    keeps_limits: bool = False
    domain: str = ""
    #: Whether the last cycle only shadowed a real pool, whose own starts then open and take the claims.
    is_shadow: bool = False

    def update(self, fact: Fact) -> None:
        event = fact.event
        if type(event) is CycleCompleted:
            self.is_shadow = event.shadow
            if self.released:
                self.released = self.unadvertised(fact.time_ms)
            if fact.jobs or self.open:
                self._apply_cycle(fact, event)
        elif type(event) is JobObserved:
            self._observe(fact.jobs[0], fact)
        elif type(event) is PoolConfigured:
            self._configure(Knobs(event.knobs))
        else:
            if type(event) is MachineLeft:
                self.open = [claim for claim in self.open if claim.match.machine != event.machine]
                self.released.clear()
            for job in fact.jobs:
                if not job.shares and job.id in self.claimed:
                    self._release(job, *self.claimed.pop(job.id), fact)

    def _release(self, job: Job, claimed_ms: int, match: Match, fact: Fact) -> None:
        event, now_ms = fact.event, fact.time_ms
        if type(event) is JobExited or type(event) is JobVacated:
            # Keep only this machine's share, since a gang's other machines may have left the pool by now.
            self.released[job.id] = now_ms, match if len(match.shares) == 1 else _on(event.machine, match)
            expires_ms = claimed_ms + self.worklife_ms if self.worklife_ms >= 0 else FOREVER
            if job.status is not IDLE and now_ms < expires_ms:
                self._open(job, match, False, claimed_ms, int(min(now_ms + _keep_idle_ms(job), expires_ms)), fact)

    def _observe(self, job: Job, fact: Fact) -> None:
        """A real schedd has started the job: on a claim that another has left, or on a new one with leftovers."""
        assert job.match is not None
        place = job.match.machine, submitter_of(job, self.domain), schedd_name(job)
        own = [each for each in self.open if (each.match.machine, each.submitter, schedd_name(each.job)) == place]
        left = next((each for each in own if not each.is_leftover and self._closes_ms(each) >= fact.time_ms), None)
        self.claimed[job.id] = left.claimed_ms if left else job.started_ms, job.match
        if left:
            self.open.remove(left)
            self.released.pop(left.job.id, None)
        elif self.is_shadow and self.uses_leftovers and not own:
            self._open(job, job.match, True, job.started_ms, fact.time_ms + _SEEN_WITHIN_MS, fact)

    def _closes_ms(self, claim: ReusableClaim) -> int:
        """The last time at which a start on the claim can enter the log."""
        return claim.until_ms + _SEEN_WITHIN_MS * (self.is_shadow and not claim.is_leftover)

    def unadvertised(self, now_ms: int) -> dict[str, tuple[int, Match]]:
        """The releases that no slot's ad shows yet."""
        return {job_id: each for job_id, each in self.released.items() if each[0] + AD_DELAY_MS > now_ms}

    def _apply_cycle(self, fact: Fact, cycle: CycleCompleted) -> None:
        now_ms = fact.time_ms
        offered = defaultdict[tuple[str, str, str], list[ReusableClaim]](list)
        for claim in self.open if fact.jobs else ():
            if claim.position <= cycle.read:
                offered[claim.match.machine, claim.submitter, schedd_name(claim.job)].append(claim)
        # The policy asks for another cycle at once if there are leftovers to fill. After that, anyone may have them.
        fills = self.uses_leftovers and cycle.wake_ms is not None and cycle.wake_ms <= now_ms + 1
        reused = set()
        for job in fact.jobs:
            if job.status is MATCHED and (match := job.match) is not None:
                own = offered.get((match.machine, submitter_of(job, self.domain), schedd_name(job)), [])
                left = next((each for each in own if each.could_give(job, match)), None) if own else None
                self.claimed[job.id] = left.claimed_ms if left else now_ms, match
                if left:
                    own.remove(left)
                    reused.add(left.job.id)
                    self.released.pop(left.job.id, None)
                elif fills and not match.victims and not (own and any(each.is_leftover for each in own)):
                    self._open(job, match, True, now_ms, now_ms, fact)
        self.open = [
            claim
            for claim in self.open
            if claim.position > cycle.read or (self._closes_ms(claim) > now_ms and claim.job.id not in reused)
        ]

    def _open(self, job: Job, match: Match, is_leftover: bool, claimed_ms: int, until_ms: int, fact: Fact) -> None:
        if len(match.shares) == 1 and not job.members:
            submitter = submitter_of(job, self.domain)
            self.open.append(ReusableClaim(job, match, is_leftover, submitter, claimed_ms, until_ms, fact.position))

    def _configure(self, knobs: Knobs) -> None:
        self.domain = knobs.domain
        with suppress(InputError):  # The next negotiation reports a bad value.
            self.worklife_ms, self.uses_leftovers = read_claim_knobs(knobs)
            self.keeps_limits = knobs.version.has(Change.CLAIMS_KEEP_LIMITS)


def _on(machine: str, match: Match) -> Match:
    return replace(match, shares=tuple(share for share in match.shares if share.machine == machine))


def read_claim_knobs(knobs: Knobs) -> tuple[float, bool]:
    uses_leftovers = knobs.flag("CLAIM_PARTITIONABLE_LEFTOVERS", knobs.flag("NEGOTIATOR_USE_SLOT_WEIGHTS"))
    return 1000 * knobs.number("CLAIM_WORKLIFE", least=-1), uses_leftovers


def has_leftovers(machine: Machine) -> bool:
    return machine.free_cpus > 0 and not (machine.static or has_consumption_policy(machine) or is_site(machine.attrs))


def _keep_idle_ms(job: Job) -> int:
    seconds = job.attrs.get("keepclaimidle", "")
    return 1000 * int(seconds[:9]) if seconds.isdecimal() else 0


class HiddenRoom(Struct):
    """The cores, by machine, that no job in the log holds and that the negotiator still cannot give out."""

    #: Those of the claims that a schedd has just reused or keeps idle, and of released ones that no ad shows yet.
    claimed: Counter[str]
    unadvertised: Counter[str]
    idle_claims: list[ReusableClaim]


def hide_room(plan: Plan, idle_claims: list[ReusableClaim], released: dict[str, tuple[int, Match]]) -> HiddenRoom:
    """Call it after `use_claims`. It also withholds the limits of the releases that no ad shows yet."""
    hidden = HiddenRoom(Counter(), Counter(), idle_claims)
    kept = [match.shares for match in (*plan.matches.values(), *(claim.match for claim in idle_claims))]
    for shares in kept:
        hidden.claimed.update({share.machine: share.cpus for share in shares})
    for _, match in released.values():
        if match.shares in kept:
            kept.remove(match.shares)
        else:
            plan.withhold(match.limits)
            hidden.unadvertised.update({share.machine: share.cpus for share in match.shares})
    return hidden


def use_claims(
    history: History, plan: Plan, claims: ScheddClaims, job_order: JobOrder | None, machine_filter: MachineFilter | None
) -> list[ReusableClaim]:
    """Give each claim to its submitter's first job that suits it. Priorities and quotas are not consulted.

    Returns the claims that stay idle, as KeepClaimIdle asks. The plan keeps other jobs off them.
    """
    queues = submitter_queues(history)
    requests: dict[tuple[str, str], ResourceRequests] = {}

    def use(claim: ReusableClaim) -> bool:
        if claim.submitter not in queues:
            return False
        key = claim.submitter, schedd_name(claim.job)
        if key not in requests:
            if (queue := queues[claim.submitter].grouped_by(schedd_name).get(key[1])) is None:
                return False
            requests[key] = ResourceRequests(plan, queue, job_order)
        for job in requests[key]:
            machine = plan.machine(claim.match.machine)
            if machine_filter is not None and not machine_filter(job, machine):
                continue
            if not _suits(plan, claim, job, machine, claims.keeps_limits) or not _start(plan, claim, job):
                requests[key].skip_autocluster()
            elif not (claim.is_leftover and has_leftovers(plan.machine(machine))):
                return True
        return False

    idle = []
    for claim in claims.open:
        is_kept = not claim.is_leftover and not use(claim) and claim.until_ms > history.now_ms
        if is_kept and plan._working.withhold_share(claim.job, claim.match.shares[0]):
            idle.append(claim)
    for claim in claims.open:
        if claim.is_leftover and has_leftovers(plan.machine(claim.match.machine)):
            use(claim)
    return idle


def _suits(plan: Plan, claim: ReusableClaim, job: Job, machine: Machine, keeps_limits: bool) -> bool:
    if job.submitted_ms > claim.until_ms or job.members:
        return False
    # Only the negotiator counts limits, so a claim passes only between jobs that have the same.
    if limits_of(plan, job, machine) != (claim.match.limits if keeps_limits and not claim.is_leftover else {}):
        return False
    if claim.is_leftover or machine.attrs.get("rank", "0.0") == "0.0":
        return True
    return _rank(plan, job, machine) >= _rank(plan, claim.job, machine)


def _start(plan: Plan, claim: ReusableClaim, job: Job) -> Match | None:
    return plan.place(job, claim.match.machine) if claim.is_leftover else plan.reuse(job, claim.match.shares[0])


def limits_of(plan: Plan, job: Job, machine: Machine) -> dict[str, int]:
    if "concurrencylimits" not in job.attrs and "concurrencylimitsexpr" not in job.attrs:
        return {}
    text = plan.evaluate("MY.ConcurrencyLimitsExpr ?: MY.ConcurrencyLimits", job, machine, my="job")
    return parse_limits(text) if isinstance(text, str) else {}


def _rank(plan: Plan, job: Job, machine: Machine) -> float:
    rank = plan.evaluate("MY.Rank", job, machine)
    return rank if isinstance(rank, int | float) else 0.0
