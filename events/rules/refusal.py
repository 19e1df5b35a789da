"""`Refused`, and the checks that several rules share."""

from matchlog.events.model import HELD, IDLE, REMOVED, Job, Machine, Verdict
from matchlog.events.state import PoolState


class Refused(Exception):
    """The event is stale, malformed or not permitted. It stays in the log and changes nothing."""


def known_job(state: PoolState, job_id: str) -> Job:
    if (job := state.jobs.get(job_id)) is None:
        raise Refused(f"job {job_id} is not in the pool")
    return job


def known_machine(state: PoolState, name: str) -> Machine:
    if (machine := state.machines.get(name)) is None:
        raise Refused(f"machine {name} is not in the pool")
    return machine


def check_verdict(verdict: Verdict) -> None:
    if verdict.fate not in (IDLE, HELD, REMOVED):
        raise Refused(f"no verdict makes a job {verdict.fate.value}")


def check_amounts(cpus: int, resources: dict[str, int]) -> None:
    if cpus < 0 or (resources and min(resources.values()) < 0):
        raise Refused("an amount is below zero")
