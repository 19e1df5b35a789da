"""When a policy's matches would get their slots if `matchlog condor steer` carried them out on an HTCondor pool."""

from collections.abc import Mapping

from msgspec import Struct

from matchlog.events.ads.convert import has_consumption_policy, is_site
from matchlog.events.model import Job, Machine
from matchlog.events.state import PoolState
from matchlog.policies.accounting import Knobs
from matchlog.policies.accounting.submitters import claimant_of
from matchlog.policies.builtin.htcondor.claim_reuse import read_claim_knobs
from matchlog.policies.builtin.htcondor.interval import NegotiationTimer, read_intervals
from matchlog.policies.plan import Policy
from matchlog.policies.runner import PolicyRunner
from matchlog.runtime.condor.settings import DEFAULT_INTERVAL
from matchlog.words import seconds

#: `steer` sees the jobs that arrive within one poll together. Any other change reaches its pin after half a poll.
_POLL_MS = round(DEFAULT_INTERVAL * 1000)

#: A submitter on one schedd. A claim passes only between its jobs.
_Claimant = tuple[str, str]


class _Negotiation(Struct):
    time_ms: int
    #: Who is matched to each partitionable slot. Nobody else can be in the same negotiation.
    claimants: dict[str, _Claimant] = {}


class _Claim(Struct, frozen=True):
    claimant: _Claimant
    cpus: int
    resources: dict[str, int]
    claimed_ms: int


class SteeringTiming:
    """A match takes over a claim that its submitter has just left, or else waits for the negotiator."""

    def __init__(self, config: Mapping[str, str]) -> None:
        knobs = Knobs(config)
        self._interval_ms, self._cycle_delay_ms = read_intervals(knobs)
        self._worklife_ms, self._uses_leftovers = read_claim_knobs(knobs)
        #: The last negotiation that has run, and those that pins are waiting for.
        self._negotiations: list[_Negotiation] = []
        #: The poll that sees the latest arrivals.
        self._poll_ms = -1
        #: Whether the policy runs HTCondor's daemons itself, and so does its own waiting. None until it is known.
        self.keeps_timer: bool | None = None
        #: For each job that holds a claim, when the negotiator gave that to its submitter.
        self._claimed_ms: dict[str, int] = {}
        #: The claims whose jobs ended at `_left_ms`. The schedd releases them unless a successor is pinned there.
        self._left: list[_Claim] = []
        self._left_ms = -1

    @property
    def has_timers(self) -> bool:
        return self._interval_ms > 0

    def __str__(self) -> str:
        return (
            "Every policy meets HTCondor's timing: a job starts at once on a claim that its submitter has just left, "
            f"or else at a negotiation. Those come every {seconds(self._interval_ms):,} s, or on request "
            f"{seconds(self._cycle_delay_ms):,} s after the last. --interval 0 lifts that for all."
        )

    def note_policy(self, runner: PolicyRunner) -> None:
        """Learn from the folds of a policy that has just run whether it does its own waiting."""
        self.keeps_timer = NegotiationTimer in runner.folds

    def submitted(self, runner: PolicyRunner, policy: Policy) -> None:
        if self.keeps_timer is None:
            runner.run(policy)  # Only to see which folds it asks for.
            self.note_policy(runner)
        if self.keeps_timer:
            return
        now_ms = runner.state.now_ms
        if now_ms > self._poll_ms:
            self._poll_ms = now_ms + _POLL_MS
        if len(runner.state.idle) == 1:  # It brings a negotiation, which runs before any pin can be set.
            self._negotiation_from(now_ms, now_ms)

    def ended(self, job: Job, now_ms: int) -> None:
        if now_ms != self._left_ms:
            self._left, self._left_ms = [], now_ms
        if self.keeps_timer:
            return
        claimed_ms, share = self._claimed_ms.pop(job.id, job.started_ms), job.shares[0]
        if len(job.shares) == 1 and not job.members and not 0 <= self._worklife_ms <= now_ms - claimed_ms:
            self._left.append(_Claim(claimant_of(job), share.cpus, share.resources, claimed_ms))

    def earliest_cycle_ms(self, now_ms: int) -> int:
        """New jobs wait for the next poll. What follows a job that has just ended was decided ahead of time."""
        return 0 if now_ms == self._left_ms else self._poll_ms

    def claim(self, state: PoolState, job: Job) -> int:
        """Book a slot for a job that has just been matched, and return how long it waits for it, in milliseconds."""
        if self.keeps_timer:
            return 0
        now_ms, machine, claimant = state.now_ms, state.machines[job.machines[0]], claimant_of(job)
        if claim := self._take_over(job, claimant, now_ms):
            self._claimed_ms[job.id] = claim.claimed_ms
            return 0
        pinned_ms = self._poll_ms if now_ms <= self._poll_ms else now_ms + _POLL_MS // 2
        negotiation = self._negotiation_from(pinned_ms, now_ms)
        if len(job.shares) == 1 and not job.members and _serves_one_submitter(machine):
            while (other := negotiation.claimants.get(machine.name)) and (
                other != claimant or not self._uses_leftovers
            ):
                negotiation = self._negotiation_from(negotiation.time_ms + 1, now_ms)
            negotiation.claimants[machine.name] = claimant
        self._claimed_ms[job.id] = negotiation.time_ms
        return negotiation.time_ms - now_ms

    def _take_over(self, job: Job, claimant: _Claimant, now_ms: int) -> _Claim | None:
        """Any machine's claim will do: the policy sees simultaneous ends together, where `steer` asks about each."""
        if now_ms != self._left_ms or job.submitted_ms == now_ms or len(job.shares) > 1:
            return None
        share = job.shares[0]
        for index, claim in enumerate(self._left):
            fits = all(amount <= claim.resources.get(name, 0) for name, amount in share.resources.items())
            if fits and (claim.claimant, claim.cpus) == (claimant, share.cpus):
                return self._left.pop(index)
        return None

    def _negotiation_from(self, earliest_ms: int, now_ms: int) -> _Negotiation:
        """The first negotiation at or after that time. One is requested if none is due."""
        due = self._negotiations
        while len(due) > 1 and due[1].time_ms < now_ms:
            del due[0]
        if found := next((each for each in due if each.time_ms >= earliest_ms), None):
            return found
        if due:  # Meanwhile the negotiator has run every interval, with nothing to match.
            last_ms = earliest_ms - 1 - (earliest_ms - 1 - due[-1].time_ms) % self._interval_ms
            earliest_ms = max(earliest_ms, last_ms + self._cycle_delay_ms)
        due.append(_Negotiation(earliest_ms))
        return due[-1]


def _serves_one_submitter(machine: Machine) -> bool:
    return not (machine.static or has_consumption_policy(machine) or is_site(machine.attrs))
