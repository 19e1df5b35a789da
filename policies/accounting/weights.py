"""Slot weights: what a slot, a job's share of one, or a request counts for in usage and quotas."""

import math
from collections.abc import Callable, Mapping
from functools import lru_cache

from matchlog.classad import ParseError, evaluate
from matchlog.classad.analysis import references
from matchlog.events.model import Job, MachineOffer

#: An expression under the name `slotweight`, with the attributes that it reads. Empty for plain cores.
Formula = dict[str, str]

_NO_AMOUNTS = {"memory": 0, "disk": 0, "gpus": 0}


def formula_of(machine: MachineOffer, slot_weight: str) -> Formula:
    """The slot's own `SlotWeight`, else that knob's."""
    expression = machine.attrs.get("slotweight") or slot_weight
    formula = knob_formula(expression)
    pending = list(formula.values())
    while pending:
        try:
            names = references(pending.pop()).names
        except ParseError:
            continue
        read = {name: machine.attrs[name] for name in sorted(names) if name in machine.attrs and name not in formula}
        formula |= read
        pending += read.values()
    return formula


def knob_formula(expression: str) -> Formula:
    return {} if expression.lower() in ("", "cpus") else {"slotweight": expression}


def weigh(formula: Formula, cpus: int, resources: Mapping[str, int]) -> float:
    """The weight of a slot of that size. As in HTCondor, one that is not a number, or is below zero, counts as 1."""
    if not formula:
        return float(cpus)
    return _weigh(tuple(formula.items()), cpus, tuple(resources.items()))


@lru_cache(maxsize=8192)
def _weigh(formula: tuple[tuple[str, str], ...], cpus: int, resources: tuple[tuple[str, int], ...]) -> float:
    amounts = _NO_AMOUNTS | dict(resources) | {"cpus": cpus}
    value = evaluate("MY.SlotWeight", dict(formula) | {name: str(amount) for name, amount in amounts.items()})
    return float(value) if isinstance(value, int | float) and 0 <= value < math.inf else 1.0


@lru_cache(maxsize=16)
def request_weigher(slot_weight: str) -> Callable[[Job], int]:
    """A function that gives what an idle job adds to its group's demand."""
    formula = knob_formula(slot_weight)
    return lambda job: int(weigh(formula, job.cpus, job.resources))
