"""Whether a job that one machine could not start has another to go to.

A startd cannot tell a misspelt command from a mount that only it lacks. So the job is kept off that machine, and tried
on others.
"""

from collections.abc import Iterable

from matchlog.events.fold import Fact
from matchlog.events.model import FAILED_MACHINES, IDLE, Job, Machine, Member, Share
from matchlog.events.rules.attempts import with_failed_machine
from matchlog.events.state import PoolState
from matchlog.events.types import (
    FailedMachinesCleared,
    MachineAdvertised,
    MachineBackedOff,
    MachineDrained,
    MachineLeft,
)

#: A job is tried on this many machines if the fault may be its own, and this many times if it is the machines'.
MAX_MACHINES, MAX_LAUNCHES = 3, 12
_MACHINE_CHANGES = (MachineAdvertised, MachineBackedOff, MachineDrained, MachineLeft)


def may_try_again(state: PoolState, job: Job, machine: str) -> bool:
    """After a fault of this machine's: whether the job has tries left, and fits the others that are in service."""
    others = (other for other in state.machines.values() if other.name != machine and not other.draining)
    return state.failed_launches.get(job.id, 0) + 1 < MAX_LAUNCHES and _fits(state, job, others)


def may_try_another(state: PoolState, job: Job, machine: str) -> bool:
    """After a fault that may be the job's: whether it has tries left, and fits machines that it has not failed on."""
    if state.failed_launches.get(job.id, 0) + 1 >= MAX_MACHINES or len(state.machines) == 1:
        return False
    return _has_somewhere(state, with_failed_machine(job, machine))


def _has_somewhere(state: PoolState, job: Job) -> bool:
    """A machine that is silent counts, since it comes back or leaves. A backed-off one may refuse jobs for ever."""
    out = state.drained | state.backoffs.keys()
    return _fits(state, job, (each for each in state.machines.values() if each.name not in out))


def _fits(state: PoolState, job: Job, machines: Iterable[Machine]) -> bool:
    """Whether it would match these machines if they were empty. In doubt it says no, so that no job waits for ever."""
    empty = (Machine(each.name, each.cpus, each.resources, each.static, each.attrs, each.cpus) for each in machines)
    eligible = (each for each in empty if is_match(job, each, state.now_ms))
    if not (job.members or job.spread):
        return any(each.has_room(job.cpus, job.resources) for each in eligible)
    if "apart" in job.attrs or "near" in job.attrs:
        return False
    if job.spread:
        return sum(each.cpus for each in eligible if each.has_room(1, job.resources)) >= job.cpus
    return _pack(job.members, eligible)


def _pack(members: Iterable[Member], machines: Iterable[Machine]) -> bool:
    left = sorted(members, key=lambda member: member.cpus)
    for machine in machines:
        while left and machine.has_room(left[-1].cpus, left[-1].resources):
            member = left.pop()
            machine = machine.taking(Share("", machine.cpus if machine.static else member.cpus, member.resources))
    return not left


def is_match(job: Job, machine: Machine, now_ms: int) -> bool:
    """Whether each meets the other's `Requirements`."""
    if not (job.attrs or machine.attrs):
        return True
    # Work without expressions never loads the language.
    from matchlog.classad import evaluate
    from matchlog.policies.matching.job_ad import job_ad
    from matchlog.policies.matching.slot_ad import slot_ad

    ads = job_ad(job), slot_ad(machine, [])
    return all(evaluate("Requirements", *pair, now=now_ms // 1000) is True for pair in (ads, ads[::-1]))


class StrandedJobs:
    """Finds the jobs that wait for another machine when none is left. They go back to the machines that failed them."""

    def __init__(self, state: PoolState) -> None:
        self._state = state
        self._unchecked = set(state.failed_launches)

    def observe(self, fact: Fact) -> None:
        if failed := self._state.failed_launches:
            is_about_machine = isinstance(fact.event, _MACHINE_CHANGES)
            self._unchecked.update(failed if is_about_machine else (job.id for job in fact.jobs if job.id in failed))

    def take(self) -> list[FailedMachinesCleared]:
        jobs = filter(None, map(self._state.jobs.get, sorted(self._unchecked)))
        self._unchecked.clear()
        waiting = (job for job in jobs if job.status is IDLE and FAILED_MACHINES in job.attrs)
        return [FailedMachinesCleared(job.id) for job in waiting if not _has_somewhere(self._state, job)]
