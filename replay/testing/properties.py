"""The optional properties of a policy. Each takes a run, and raises `Violation` if it does not hold."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from typing import Any

from matchlog import events
from matchlog.errors import MatchlogError
from matchlog.events import Fact, Job, Share, Status
from matchlog.events.model import FOREVER
from matchlog.replay.audit.describe import describe_shares
from matchlog.replay.testing.run import Cycle, Run, Violation
from matchlog.words import instant

_ORDERS: dict[str, Callable[[Job], Any]] = {
    "priority": lambda job: -job.priority,
    "arrival": lambda job: job.position,
    "estimate": lambda job: job.estimate,
    "need": lambda job: job.speculative,
}
_RESOURCES = ("cpus", "memory", "gpus")
_VOIDING_EVENTS = (
    events.MachineAdvertised,
    events.MachineLeft,
    events.MachineDrained,
    events.JobReprioritised,
    events.JobReleased,
    events.JobVacated,
)


def no_idle_capacity(run: Run, *, reservations: bool = True) -> None:
    """No job is left waiting that could start. Room kept for a reservation is not idle, unless that is switched off."""
    for cycle in _last_of_each_instant(run):
        plan = cycle.plan() if reservations else cycle.plan(cycle.started.__contains__)
        for job in cycle.waiting:
            if match := plan.place(job):
                message = f"job {job.id} waits, though it could start on {describe_shares(match.shares)}"
                raise Violation(message, job.id, cycle.time)


def _last_of_each_instant(run: Run) -> Iterable[Cycle]:
    cycles = list({cycle.time: cycle for cycle in run.cycles}.values())
    return cycles if run.finished else cycles[:-1]


def priority_order(
    run: Run, *, by: str | Callable[[Job], Any] = "priority", per_user: bool = False, strict: bool = False
) -> None:
    """No job takes room that a job ahead of it could have had. If `strict`, no job passes one ahead of it at all.

    `by` is "priority", "arrival", "estimate", "need", or a sort key. With `per_user`, each user has their own order.
    """
    key = by if callable(by) else _ORDERS.get(by)
    if key is None:
        raise MatchlogError(f"priority_order: by must be {', '.join(_ORDERS)} or a function, not {by!r}")

    def is_behind(job: Job, other: Job) -> bool:
        return key(job) > key(other) and (not per_user or (job.owner, job.group) == (other.owner, other.group))

    for cycle in _with_starts(run):
        for job in cycle.waiting:
            passer = next((other for other in cycle.started if is_behind(other, job)), None)
            if passer and (strict or cycle.plan(lambda other, job=job: not is_behind(other, job)).place(job)):  # type: ignore[misc]
                fits = "" if strict else " and would have fitted"
                message = f"job {passer.id} starts before job {job.id}, which is ahead of it{fits}"
                raise Violation(message, job.id, cycle.time)


def _with_starts(run: Run) -> Iterator[Cycle]:
    return (cycle for cycle in run.cycles if cycle.decisions.matches)


def reservations_kept(run: Run) -> None:
    """A job starts no later than any time that it was promised.

    Promises lapse when a job outruns its estimate, the machines change, or a job is requeued, unblocked or
    reprioritised.
    """
    promises: dict[str, tuple[int, int]] = {}
    due_ms: dict[str, float] = {}
    cycles = iter(run.cycles)
    for fact in run.facts:
        if any(end_ms < fact.time_ms for end_ms in due_ms.values()):
            overrun_ms = min(due_ms.values())
            promises = {job: promise for job, promise in promises.items() if promise[0] < overrun_ms}
        _expect_kept(promises, fact.time_ms)
        if type(fact.event) is events.CycleCompleted:
            for reservation in next(cycles).reservations.values():
                if reservation.start_ms is not None:
                    promise = reservation.start_ms, fact.time_ms
                    promises[reservation.job] = min(promise, promises.get(reservation.job, promise))
        if _voids_reservations(fact):
            promises.clear()
        for job in fact.jobs:
            if job.status is not Status.IDLE:
                promises.pop(job.id, None)
            if job.status is Status.RUNNING:
                due_ms[job.id] = job.started_ms + job.estimate_ms
            elif not job.shares:
                due_ms.pop(job.id, None)
    if run.finished:
        _expect_kept(promises, FOREVER)


def _voids_reservations(fact: Fact) -> bool:
    if isinstance(fact.event, events.JobExited) and any(job.status is Status.IDLE for job in fact.jobs[1:]):
        return True  # An unblocked job queues by its submit time, so it may delay later jobs.
    return isinstance(fact.event, _VOIDING_EVENTS) or (type(fact.event) is events.JobNeeded and bool(fact.jobs))


def _expect_kept(promises: dict[str, tuple[int, int]], now_ms: int) -> None:
    for job, (start_ms, made_ms) in promises.items():
        if start_ms < now_ms:
            message = f"job {job} still waits, though at {instant(made_ms)} it was promised a start by now"
            raise Violation(message, job, start_ms / 1000)


def share_bounds(run: Run, *, of: str = "cpus", most: float = 1.0) -> None:
    """A user who has an equal share gets no more while one who has less could use it, and never more than `most`.

    `of` is "cpus", "memory", "gpus", or "dominant" for whichever of them a user has the largest share of.
    """
    if of not in (*_RESOURCES, "dominant"):
        raise MatchlogError(f"share_bounds: of must be {', '.join(_RESOURCES)} or dominant, not {of!r}")
    if not 0 < most <= 1:
        raise MatchlogError(f"share_bounds: most must be a fraction above 0 and up to 1, not {most}")
    for cycle in _with_starts(run):
        _expect_shared(cycle, _RESOURCES if of == "dominant" else (of,), most)


def _expect_shared(cycle: Cycle, resources: tuple[str, ...], most: float) -> None:
    history = cycle.history
    totals = {name: sum(_amount(machine, name) for machine in history.machines) for name in resources}
    # A machine that states no memory has none in the total, and so what jobs take there does not count.
    stated = {machine.name: [name for name in resources if _amount(machine, name)] for machine in history.machines}
    held: Counter[tuple[str, str]] = Counter()

    def take(job: Job, shares: Iterable[Share]) -> None:
        for share in shares:
            held.update({(job.owner, name): _amount(share, name) for name in stated.get(share.machine, ())})

    def share_of(job: Job) -> Fraction:
        return max((Fraction(held[job.owner, name], n) for name, n in totals.items() if n), default=Fraction())

    victims = {victim for match in cycle.decisions.matches for victim in match.victims}
    victims.update(cycle.decisions.evicted)
    for job in history.running:
        take(job, () if job.id in victims else job.shares)
    equal = Fraction(1, len({job.owner for job in (*history.running, *history.idle)}))
    surplus = []
    for job, match in zip(cycle.started, cycle.decisions.matches, strict=True):
        before = share_of(job)
        take(job, match.shares)
        if share_of(job) > before and float(share_of(job)) > most:
            message = (
                f"job {job.id} gives {_user(job)} {float(share_of(job)):.0%} of the pool, over the {most:.0%} bound"
            )
            raise Violation(message, job.id, cycle.time)
        if before >= equal:
            surplus.append(job)
    for job in cycle.waiting if surplus else ():
        if share_of(job) < equal and cycle.plan(lambda other: other not in surplus).place(job):
            message = (
                f"job {surplus[0].id} starts though {_user(surplus[0])} has an equal share already, "
                f"while {_user(job)} has {float(share_of(job)):.0%} and their job {job.id} would have fitted"
            )
            raise Violation(message, job.id, cycle.time)


def _amount(holder: Share | events.Machine, resource: str) -> int:
    return holder.cpus if resource == "cpus" else holder.resources.get(resource, 0)


def _user(job: Job) -> str:
    return job.owner or "the nameless user"
