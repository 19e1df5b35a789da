"""Evaluates one job's ad against one slot's, with the plain evaluator."""

import math
import re
from typing import NamedTuple

from matchlog.classad import ERROR, UNDEFINED, ParseError, evaluate
from matchlog.classad.values import Value, is_true, literal
from matchlog.events.ads.convert import has_consumption_policy
from matchlog.events.model import FOREVER, Command, Job, Machine
from matchlog.events.substitutions import SUBSTITUTION
from matchlog.policies.matching.autoclusters import Autocluster
from matchlog.policies.matching.concurrency_limits import parse_limits
from matchlog.policies.matching.job_ad import Texts, job_ad


class Amounts(NamedTuple):
    cpus: int
    resources: dict[str, int]


class Pair:
    __slots__ = ("job", "now", "seed", "slot")

    def __init__(self, job: Texts, slot: Texts, now: float, seed: int) -> None:
        self.job = job
        self.slot = slot
        self.now = now
        self.seed = seed

    def of_job(self, expression: str) -> Value:
        return evaluate(expression, self.job, self.slot, now=self.now, seed=self.seed)

    def of_slot(self, expression: str) -> Value:
        return evaluate(expression, self.slot, self.job, now=self.now, seed=self.seed)

    def agree(self) -> bool:
        """Whether both sides' Requirements hold."""
        return is_true(self.of_job("MY.Requirements")) and is_true(self.of_slot("MY.Requirements"))

    def consumed_amounts(self, autocluster: Autocluster, machine: Machine) -> Amounts | None:
        """What the job would take. A consumption policy decides that, and the job's requests are then set to match."""
        if has_consumption_policy(machine):
            names = ["cpus", *(name for name in machine.resources if f"consumption{name}" in self.slot)]
            self.job = {f"request{name}": "0" for name in names} | self.job
            values = {name: self.of_slot(f"MY.Consumption{name}") for name in names}
        elif autocluster.slot_dependent:
            values = {name: self.of_job(f"MY.Request{name}") for name in autocluster.slot_dependent}
        else:
            return Amounts(autocluster.cpus, autocluster.resources)
        amounts = {n: math.ceil(v) for n, v in values.items() if isinstance(v, int | float) and 0 <= v < FOREVER}
        if len(amounts) < len(values) or not any(amounts.values()):
            return None
        self.job = self.job | {f"request{name}": str(amount) for name, amount in amounts.items()}
        cpus = amounts.pop("cpus", autocluster.cpus)
        return Amounts(cpus, {name: amount for name, amount in (autocluster.resources | amounts).items() if amount})

    def limits(self) -> dict[str, int]:
        name = "concurrencylimitsexpr" if "concurrencylimitsexpr" in self.job else "concurrencylimits"
        text = self.of_job(f"MY.{name}") if name in self.job else None
        return parse_limits(text) if isinstance(text, str) else {}

    def substitutions(self, job: Job) -> Texts | None:
        """The job's attributes with `$$(Name)` filled in from the slot, and each value as `MATCH_Name`.

        None if the slot lacks a name for which the job gives no default.
        """
        self.job = job_ad(job) | self.job  # `$$([...])` may read attributes that the autocluster omits.
        filled: Texts = {}
        missing = False

        def fill(found: re.Match[str]) -> str:
            nonlocal missing
            try:
                value = self.of_job(found[1]) if found[1] else self.of_slot(f"MY.{found[2]}")
            except ParseError:
                value = ERROR
            if value is UNDEFINED or value is ERROR:
                missing |= found[3] is None
                return found[3] or ""
            if found[2]:
                filled[f"match_{found[2].lower()}"] = literal(value)
            return value if isinstance(value, str) else literal(value)

        for name, text in job.attrs.items():
            if "$$(" in text and isinstance(value := job.ad[name], str):
                filled[name] = literal(SUBSTITUTION.sub(fill, value))
        if isinstance(job.task, Command) and any("$$(" in word for word in job.task.argv):
            filled["matchedargv"] = literal([SUBSTITUTION.sub(fill, word) for word in job.task.argv])
        return None if missing else filled
