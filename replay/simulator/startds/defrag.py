"""Which machines `condor_defrag` drains at each of its polls, and which of its drains it cancels."""

import math
from collections.abc import Mapping, Set

from matchlog.classad import evaluate
from matchlog.classad.values import is_true, literal
from matchlog.errors import KnobError
from matchlog.events.model import RUNNING, Machine
from matchlog.events.state import PoolState
from matchlog.policies.accounting import Knobs
from matchlog.policies.matching.job_ad import Texts
from matchlog.policies.matching.slot_ad import slot_ad
from matchlog.replay.simulator.noise import Noise
from matchlog.replay.simulator.startds.policy import StartdPolicy

_HOUR_MS, _DAY_MS = 3_600_000, 86_400_000
_ROUNDING = 1e-5


def startd_of(slot: str) -> str:
    return slot.partition("@")[2] or slot


class Defrag:
    def __init__(self, config: Mapping[str, str], policy: StartdPolicy, noise: Noise | None) -> None:
        knobs, self._policy, self._noise = Knobs(config), policy, noise
        self.interval_ms = round(1000 * knobs.number("DEFRAG_INTERVAL", 600))
        self._per_hour = knobs.number("DEFRAG_DRAINING_MACHINES_PER_HOUR")
        self.is_on = bool(self.interval_ms and self._per_hour)
        self._max_draining, self._max_whole = (
            math.inf if (most := knobs.number(name, -1, least=-1)) < 0 else most
            for name in ("DEFRAG_MAX_CONCURRENT_DRAINING", "DEFRAG_MAX_WHOLE_MACHINES")
        )
        self._whole = knobs.expression("DEFRAG_WHOLE_MACHINE_EXPR") or "Cpus == TotalSlotCpus"
        self._cancel = knobs.expression("DEFRAG_CANCEL_REQUIREMENTS") or self._whole
        self._requirements = knobs.expression("DEFRAG_REQUIREMENTS") or "true"
        self._rank = knobs.expression("DEFRAG_RANK") or "-ExpectedMachineGracefulDrainingBadput"
        schedule = knobs.text("DEFRAG_DRAINING_SCHEDULE").lower() or "graceful"
        if schedule not in ("graceful", "quick", "fast"):
            raise KnobError("DEFRAG_DRAINING_SCHEDULE", f"must be graceful, quick or fast, not {schedule!r}")
        self.is_graceful = schedule == "graceful"
        self._phase_ms = noise.below(self.interval_ms, "defrag") if noise and self.is_on else 0

    def next_poll_ms(self, now_ms: int) -> int:
        return now_ms + self.interval_ms - (now_ms - self._phase_ms) % self.interval_ms

    def poll(self, state: PoolState, draining: Set[str], now_ms: int) -> tuple[set[str], list[str]]:
        """The startds whose drains to cancel, and those to drain. `draining` are those that it is draining."""
        slots = [slot for slot in state.machines.values() if not slot.static]
        ads = {slot.name: _ad(state, slot) for slot in slots if not slot.draining or startd_of(slot.name) in draining}

        def matching(expression: str) -> set[str]:
            return {name for name, ad in ads.items() if is_true(evaluate(expression, ad, now=now_ms // 1000))}

        whole = set(map(startd_of, matching(self._whole)))
        cancelled = set(map(startd_of, matching(self._cancel))) & draining if draining else set()
        number = self._number(now_ms)
        if not number or len(draining) >= self._max_draining or len(whole) >= self._max_whole:
            return cancelled, []
        names = [name for name in matching(self._requirements) if startd_of(name) not in whole | draining]
        ranks = {name: self._rank_of(ads[name] | self._costs(state, name, now_ms), now_ms) for name in names}
        names.sort(key=lambda name: (-ranks[name], self._noise and self._noise.below(2**32, name, now_ms), name))
        return cancelled, list(dict.fromkeys(map(startd_of, names)))[:number]

    def _number(self, now_ms: int) -> int:
        """The rate's whole part is drained at each poll, and the rest at the first poll of each hour and each day."""
        polls_per_hour = _HOUR_MS / self.interval_ms
        per_poll = math.floor(self._per_hour / polls_per_hour + _ROUNDING)
        per_hour = math.floor((rest := self._per_hour - per_poll * polls_per_hour) + _ROUNDING)
        per_day = math.floor((rest - per_hour) * 24 + 0.5)
        begins_hour, begins_day = (now_ms % period_ms < self.interval_ms for period_ms in (_HOUR_MS, _DAY_MS))
        return per_poll + per_hour * begins_hour + per_day * begins_day

    def _costs(self, state: PoolState, name: str, now_ms: int) -> Texts:
        """What the startd expects a drain to cost, if every job runs until it is killed."""
        costs = {}
        jobs = [(state.jobs[job_id], share.cpus) for job_id, share in state.holders[name].items()]
        for schedule in ("graceful", "quick"):
            badput_ms, completion_ms = 0, now_ms
            for job, cpus in (each for each in jobs if each[0].status is RUNNING):
                retired_ms = self._policy.eviction_ms(state, job, name) if schedule == "graceful" else now_ms
                end_ms = max(retired_ms, now_ms) + self._policy.vacate_ms(state, job, name)
                badput_ms, completion_ms = badput_ms + cpus * (end_ms - job.started_ms), max(completion_ms, end_ms)
            costs[f"expectedmachine{schedule}drainingbadput"] = str(badput_ms // 1000)
            costs[f"expectedmachine{schedule}drainingcompletion"] = str(completion_ms // 1000)
        return costs

    def _rank_of(self, ad: Texts, now_ms: int) -> float:
        rank = evaluate(self._rank, ad, ad, now=now_ms // 1000)
        return rank if isinstance(rank, int | float) else 0


def _ad(state: PoolState, slot: Machine) -> Texts:
    holders = [(state.jobs[job_id], share) for job_id, share in state.holders[slot.name].items()]
    return slot_ad(slot, holders) | {"draining": literal(True) if slot.draining else "undefined"}
