"""When a policy's matches would get their slots if `matchlog condor steer` carried them out on an HTCondor pool."""

from collections.abc import Mapping

from msgspec import Struct

from matchlog.events.ads.convert import has_consumption_policy, is_site
from matchlog.events.model import Job, Machine
from matchlog.events.state import PoolState
from matchlog.policies.accounting import Knobs, submitter_of
from matchlog.policies.builtin.htcondor.claim_reuse import read_claim_knobs
from matchlog.policies.builtin.htcondor.interval import NegotiationTimer, read_intervals
from matchlog.policies.runner import PolicyRunner
from matchlog.runtime.condor.settings import DEFAULT_INTERVAL
from matchlog.words import seconds

#: From a change in the pool to the pin that answers it: half a poll.
_PIN_DELAY_MS = round(DEFAULT_INTERVAL * 500)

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
        self._held: dict[str, _Claim] = {}
        #: The claims whose jobs ended at `_left_ms`. The schedd releases them unless a successor is pinned there.
        self._left: list[_Claim] = []
        self._left_ms = 0

    @property
    def has_timers(self) -> bool:
        return self._interval_ms > 0

    def __str__(self) -> str:
        return (
            "Every policy meets HTCondor's timing: a job starts at once on a claim that its submitter has just left, "
            f"or else at a negotiation. Those come every {seconds(self._interval_ms):,} s, or on request "
            f"{seconds(self._cycle_delay_ms):,} s after the last. --interval 0 lifts that for all."
        )

    def submitted(self, state: PoolState, now_ms: int) -> None:
        """The first job in an empty queue brings a negotiation, which runs before any pin can be set."""
        if len(state.idle) == 1:
            self._negotiation_from(now_ms, now_ms)

    def ended(self, job: Job, now_ms: int) -> None:
        if now_ms != self._left_ms:
            self._left, self._left_ms = [], now_ms
        if (claim := self._held.pop(job.id, None)) and not 0 <= self._worklife_ms <= now_ms - claim.claimed_ms:
            self._left.append(claim)

    def claim(self, runner: PolicyRunner, job: Job) -> int:
        """Book a slot for a job that has just been matched, and return how long it waits for it, in milliseconds."""
        if NegotiationTimer in runner.folds:  # The policy runs HTCondor's daemons itself, and has waited already.
            return 0
        now_ms, share = runner.state.now_ms, job.shares[0]
        claimant = (job.id.rpartition("#")[0], submitter_of(job))
        if claim := self._take_over(job, claimant, now_ms):
            self._held[job.id] = claim
            return 0
        negotiation = self._negotiation_from(now_ms + _PIN_DELAY_MS, now_ms)
        if len(job.shares) > 1 or job.members:
            return negotiation.time_ms - now_ms
        if _serves_one_submitter(runner.state.machines[share.machine]):
            while (other := negotiation.claimants.get(share.machine)) and not (
                other == claimant and self._uses_leftovers
            ):
                negotiation = self._negotiation_from(negotiation.time_ms + 1, now_ms)
            negotiation.claimants[share.machine] = claimant
        self._held[job.id] = _Claim(claimant, share.cpus, share.resources, negotiation.time_ms)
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
