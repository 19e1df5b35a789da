"""What a job would take from a slot that has a consumption policy, and what it would be charged for that."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from matchlog.events.model import Job, Machine, tally
from matchlog.policies.accounting import Accountant
from matchlog.policies.matching.autoclusters import COMMON_RESOURCES
from matchlog.policies.matching.candidates import Candidates


def consumption_costs(
    slots: Candidates, job: Job, resources: list[str], accountant: Accountant
) -> tuple[Candidates, NDArray[np.float64]]:
    """Those of the slots that would take the job, and the cost of each. `resources` starts with `cpus`."""
    costs = np.full(len(slots), np.nan)
    for alike, amounts in _by_amounts(slots, job, resources):
        fits = np.ones(len(alike), bool)
        for name, amount in amounts.items():
            free = (
                slots[alike].free(name) if name in COMMON_RESOURCES else np.array([m.free(name) for m in slots[alike]])
            )
            fits &= free >= amount
        alike = alike[fits]
        alike = alike[slots[alike].with_job_attrs({f"request{n}": str(a) for n, a in amounts.items()}).agree()]
        if accountant.weighs_cores:
            costs[alike] = amounts["cpus"]
        else:
            costs[alike] = [_drop_in_weight(machine, amounts, accountant) for machine in slots[alike]]
    return slots[costs == costs], costs[costs == costs]


def _by_amounts(slots: Candidates, job: Job, resources: list[str]) -> Iterator[tuple[NDArray[np.intp], dict[str, int]]]:
    """The indexes of the slots that would take the same amounts, and those amounts."""
    asked = {"cpus": job.cpus, **job.resources}
    slots = slots.with_job_attrs(
        {f"request{name}": "0" for name in resources if f"request{name}" not in job.attrs and name not in asked}
    )
    columns = [slots.numbers(f"MY.Consumption{name} ?: {asked.get(name, 0)}") for name in resources]
    amounts = np.ceil(np.column_stack(columns))
    pending = np.flatnonzero(((amounts >= 0) & (amounts < 2**60)).all(axis=1) & (amounts > 0).any(axis=1))
    while len(pending):
        first = amounts[pending[0]]
        is_alike = (amounts[pending] == first).all(axis=1)
        yield pending[is_alike], dict(zip(resources, map(int, first), strict=True))
        pending = pending[~is_alike]


def _drop_in_weight(machine: Machine, amounts: dict[str, int], accountant: Accountant) -> float:
    """How much the match lowers the slot's weight. HTCondor charges this even with slot weights off."""
    before = {name: machine.free(name) for name in machine.resources}
    after = tally(before, {name: amount for name, amount in amounts.items() if name in before}, -1)
    left = accountant.stated_weight(machine.name, machine.free_cpus - amounts["cpus"], after)
    return accountant.stated_weight(machine.name, machine.free_cpus, before) - left
