"""When a simulated startd evicts a job of its own accord: for PREEMPT or for a drain, after the job's retirement."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping

from matchlog.classad import evaluate
from matchlog.classad.analysis import references
from matchlog.classad.values import is_true, literal
from matchlog.events.model import RUNNING, Job, Machine
from matchlog.events.state import PoolState
from matchlog.policies.accounting import Knobs
from matchlog.policies.matching.backfill_slots import is_backfill
from matchlog.policies.matching.job_ad import Texts
from matchlog.policies.matching.slot_ad import claim_ad, slot_number
from matchlog.policies.rules.retirement import retirement_end_ms
from matchlog.runtime.actors.job_ad import status_ad

#: A long run is sampled this often, so a PREEMPT that is true only for a small part of it can be missed.
_SAMPLES = 64
_POLLING_SECONDS, _VACATE_SECONDS = 5, 600
_START_TIMES = ("jobstart", "enteredcurrentstate", "enteredcurrentactivity")


class StartdPolicy:
    def __init__(self, config: Mapping[str, str]) -> None:
        self._knobs = knobs = Knobs(config)
        names = [name for name in config if name.removesuffix("_VANILLA").rpartition("_")[2] == "PREEMPT"]
        self.can_preempt = any(knobs.expression(name).lower() not in ("", "false") for name in names)
        self._polling_ms = round(1000 * knobs.number("POLLING_INTERVAL", _POLLING_SECONDS, least=1))

    def poll_ms(self, time_ms: int) -> int:
        """When the startd first looks at its policy, at that time or after."""
        return time_ms + -time_ms % self._polling_ms

    def preempt_ms(self, state: PoolState, job: Job, name: str, from_ms: int, end_ms: int, conflict: str) -> int | None:
        """When PREEMPT is first true for a job on that machine, between those times."""
        machine = state.machines[name]
        if not (expression := self._preempt(machine)):
            return None
        slot, own = self._ads(state, job, machine)
        slot |= {"resourceconflict": literal(conflict)} if conflict else {}

        def is_due(time_ms: int) -> bool:
            return is_true(evaluate(expression, slot, own, now=time_ms // 1000))

        if is_due(from_ms):
            return from_ms
        polls = range(self.poll_ms(from_ms), end_ms, self._polling_ms)
        if not polls or not _reads_time(expression, slot, own):
            return None
        step = -(-len(polls) // _SAMPLES)
        for first in range(0, len(polls), step):
            if is_due((part := polls[first : first + step])[-1]):
                return part[bisect_left(part, True, key=is_due)]
        return None

    def eviction_ms(self, state: PoolState, job: Job, name: str) -> int:
        """A retiring job is told to leave early enough to have its whole vacate time. It may be in the past."""
        return retirement_end_ms(state, job) - self.vacate_ms(state, job, name)

    def vacate_ms(self, state: PoolState, job: Job, name: str) -> int:
        machine = state.machines[name]
        slot, own = self._ads(state, job, machine)
        offered = machine.attrs.get("machinemaxvacatetime") or self._knob(machine, "MACHINEMAXVACATETIME")
        seconds = evaluate(offered or str(_VACATE_SECONDS), slot, own, now=state.now_ms // 1000)
        seconds = seconds if isinstance(seconds, int | float) else 0
        asked = evaluate("MY.JobMaxVacateTime", own, slot, now=state.now_ms // 1000)
        return round(1000 * max(asked if isinstance(asked, int | float) else seconds, 0))

    def _preempt(self, machine: Machine) -> str:
        """A job that would be suspended or held instead is left to run as it did in the trace."""
        preempt, *instead = (self._knob(machine, name) for name in ("PREEMPT", "WANT_SUSPEND", "WANT_HOLD"))
        if preempt.lower() in ("", "false"):
            return ""
        return " && ".join([f"({preempt})", *(f"ifThenElse({each}, true, false) =!= true" for each in instead if each)])

    def _knob(self, machine: Machine, name: str) -> str:
        prefixes = f"SLOT{slot_number(machine)}_", f"SLOT_TYPE_{machine.attrs.get('slottypeid', '1')}_", ""
        names = (f"{prefix}{name}{suffix}" for suffix in ("_VANILLA", "") for prefix in prefixes)
        return next(filter(None, map(self._knobs.expression, names)), "")

    def _ads(self, state: PoolState, job: Job, machine: Machine) -> tuple[Texts, Texts]:
        started = dict.fromkeys(_START_TIMES, str(job.started_ms // 1000))
        slot = claim_ad(machine, job, state.holders[machine.name][job.id])
        return slot | started, status_ad(job, job.started_ms)


def conflicts(state: PoolState, slots: list[Machine]) -> Iterator[tuple[Job, str, str]]:
    """Each backfill job that holds what a primary slot has given out, with its slot and its ResourceConflict."""
    free = Counter[str]()
    for slot in slots:
        if not is_backfill(slot):
            free.update({"cpus": slot.cpus, **slot.resources})
        free.subtract({"cpus": slot.cpus - slot.free_cpus, **slot.used})
    del free["disk"]  # Each slot reports what is free on the volume.
    for slot in filter(is_backfill, slots):
        for job_id, share in state.holders[slot.name].items():
            if short := sorted(name for name, amount in free.items() if amount < 0):
                free.update({"cpus": share.cpus, **share.resources})
                if state.jobs[job_id].status is RUNNING:
                    yield state.jobs[job_id], slot.name, ",".join(short)


def _reads_time(expression: str, *ads: Texts) -> bool:
    pending, seen = [expression], set[str]()
    while pending:
        found = references(pending.pop())
        if found.reads_time or found.is_random or found.computes_names or "currenttime" in found.names:
            return True
        pending += (ad[name] for name in found.names - seen for ad in ads if name in ad)
        seen |= found.names
    return False
