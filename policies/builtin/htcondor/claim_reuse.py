"""The jobs that the schedd starts without the negotiator: on a claim whose job has left, or in p-slot leftovers."""

from collections import Counter
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from matchlog.classad.config.versions import Change
from matchlog.errors import InputError
from matchlog.events.ads.convert import has_consumption_policy, is_site
from matchlog.events.fold import Fact
from matchlog.events.model import IDLE, MATCHED, Job, Machine, Match
from matchlog.events.types import CycleCompleted, JobExited, JobVacated, MachineLeft, PoolConfigured
from matchlog.policies.accounting import Knobs, submitter_of, submitter_queues
from matchlog.policies.accounting.hooks import JobOrder, MachineFilter
from matchlog.policies.builtin.htcondor.requests import ResourceRequests, schedd_name
from matchlog.policies.history import Fold, History
from matchlog.policies.matching.concurrency_limits import parse_limits
from matchlog.policies.plan import Plan

#: A startd waits this long before it tells the collector of a change.
AD_DELAY_MS = 1000


class ReusableClaim(Struct, gc=False):
    """A claim on which one submitter may start a job in the next cycle."""

    #: The job that has left it, or if `is_leftover`, that was matched to its machine.
    job: Job
    match: Match
    is_leftover: bool
    submitter: str
    claimed_ms: int
    opened_ms: int
    position: int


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

    def update(self, fact: Fact) -> None:
        event = fact.event
        if type(event) is CycleCompleted:
            if self.released:
                self.released = self.unadvertised(fact.time_ms)
            if fact.jobs or self.open:
                self._apply_cycle(fact, event)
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
        event = fact.event
        if type(event) is JobExited or type(event) is JobVacated:
            # Keep only this machine's share, since a gang's other machines may have left the pool by now.
            last = tuple(share for share in match.shares if share.machine == event.machine)
            self.released[job.id] = fact.time_ms, match if len(match.shares) == 1 else replace(match, shares=last)
            if job.status is not IDLE and not 0 <= self.worklife_ms <= fact.time_ms - claimed_ms:
                self._open(job, match, False, claimed_ms, fact)

    def unadvertised(self, now_ms: int) -> dict[str, tuple[int, Match]]:
        """The releases that no slot's ad shows yet."""
        return {job_id: each for job_id, each in self.released.items() if each[0] + AD_DELAY_MS > now_ms}

    def _apply_cycle(self, fact: Fact, cycle: CycleCompleted) -> None:
        offered = {(claim.match.machine, claim.submitter): claim for claim in self.open if claim.position <= cycle.read}
        self.open = [claim for claim in self.open if claim.position > cycle.read]
        # The policy asks for another cycle at once if there are leftovers to fill. After that, anyone may have them.
        fills = self.uses_leftovers and cycle.wake_ms is not None and cycle.wake_ms <= fact.time_ms + 1
        for job in fact.jobs:
            if job.status is MATCHED and (match := job.match) is not None:
                claim = offered.get((match.machine, submitter_of(job, self.domain))) if offered else None
                self.claimed[job.id] = claim.claimed_ms if claim else fact.time_ms, match
                if claim is not None:
                    self.released.pop(claim.job.id, None)
                elif fills and not match.victims:
                    self._open(job, match, True, fact.time_ms, fact)

    def _open(self, job: Job, match: Match, is_leftover: bool, claimed_ms: int, fact: Fact) -> None:
        if len(match.shares) == 1 and not job.members:
            submitter = submitter_of(job, self.domain)
            self.open.append(ReusableClaim(job, match, is_leftover, submitter, claimed_ms, fact.time_ms, fact.position))

    def _configure(self, knobs: Knobs) -> None:
        self.domain = knobs.domain
        with suppress(InputError):  # The next negotiation reports a bad value.
            self.worklife_ms, self.uses_leftovers = read_claim_knobs(knobs)
            self.keeps_limits = knobs.version.has(Change.CLAIMS_KEEP_LIMITS)


def read_claim_knobs(knobs: Knobs) -> tuple[float, bool]:
    uses_leftovers = knobs.flag("CLAIM_PARTITIONABLE_LEFTOVERS", knobs.flag("NEGOTIATOR_USE_SLOT_WEIGHTS"))
    return 1000 * knobs.number("CLAIM_WORKLIFE", least=-1), uses_leftovers


def has_leftovers(machine: Machine) -> bool:
    return machine.free_cpus > 0 and not (machine.static or has_consumption_policy(machine) or is_site(machine.attrs))


def hide_releases(history: History, plan: Plan, claims: ScheddClaims) -> set[str]:
    """Hide the releases that no ad shows yet: withhold their limits, and return the machines that still look full."""
    reused = [match.shares for match in plan.matches.values()]
    freed = Counter[str]()
    for _, match in claims.unadvertised(history.now_ms).values():
        if match.shares in reused:
            reused.remove(match.shares)
        else:
            plan.withhold(match.limits)
            freed.update({share.machine: share.cpus for share in match.shares})
    return {name for name, cpus in freed.items() if plan.machine(name).free_cpus <= cpus}


def use_claims(
    history: History, plan: Plan, claims: ScheddClaims, job_order: JobOrder | None, machine_filter: MachineFilter | None
) -> None:
    """Give each claim to its submitter's first job that suits it. Priorities and quotas are not consulted."""
    queues = submitter_queues(history)
    requests: dict[tuple[str, str], ResourceRequests] = {}
    for claim in claims.open:
        if claim.submitter not in queues:
            continue
        if claim.is_leftover and not has_leftovers(plan.machine(claim.match.machine)):
            continue
        schedd = schedd_name(claim.job)
        if (queue := queues[claim.submitter].grouped_by(schedd_name).get(schedd)) is None:
            continue
        if (schedd, claim.submitter) not in requests:
            requests[schedd, claim.submitter] = ResourceRequests(plan, queue, job_order)
        waiting = requests[schedd, claim.submitter]
        for job in waiting:
            machine = plan.machine(claim.match.machine)
            if machine_filter is not None and not machine_filter(job, machine):
                continue
            if not _suits(plan, claim, job, machine, claims.keeps_limits) or not _start(plan, claim, job):
                waiting.skip_autocluster()
            elif not (claim.is_leftover and has_leftovers(plan.machine(machine))):
                break


def _suits(plan: Plan, claim: ReusableClaim, job: Job, machine: Machine, keeps_limits: bool) -> bool:
    # The schedd releases a claim at once if no job is waiting, so a job that was submitted later cannot use it.
    if job.submitted_ms > claim.opened_ms or job.members:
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
