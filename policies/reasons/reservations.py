"""Reasons that are a matter of promises: the reservations that a job would delay, or took care not to."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from matchlog.events.model import FOREVER, Job, Machine, Reservation
from matchlog.policies.reasons.reason import Reason
from matchlog.words import count, instant, listed

if TYPE_CHECKING:
    from matchlog.policies.plan import Plan


def reservations_in_the_way(plan: "Plan", job: Job, machines: Sequence[Machine]) -> list[Reason]:
    now_ms = plan._board.state.now_ms
    if plan._matching and (objection := plan._matching.aversions.objections.get(job.id)):
        text = f"It fitted, but job {objection.job} cannot start beside it. Since {_run_span(job, now_ms)}, it would"
        return [Reason("reservation", f"{text} have delayed {_promises(plan, [objection])}.", (objection.job,))]
    vacant = {machine.name for machine in machines if machine.free_cpus > 0}
    crossed = [other for other in _others(plan, job, vacant) if (other.start_ms or 0) < now_ms + job.estimate_ms]
    text = f"It fitted, but {_run_span(job, now_ms)}, and would have delayed {_promises(plan, crossed)}."
    return [Reason("reservation", text, tuple(other.job for other in crossed))]


def spared_reservations(plan: "Plan", job: Job) -> list[Reason]:
    """How a job that is about to be placed avoids delaying the reservations of the jobs that it passes."""
    now_ms = plan._board.state.now_ms
    others, state = _others(plan, job, None), plan._board.state
    if others and job.id in state.reservations and all(state.jobs[each.job].position > job.position for each in others):
        return [Reason("fit", "Its turn had come: it fitted, and delayed no reservation.")]
    later = [other for other in others if (other.start_ms or 0) >= now_ms + job.estimate_ms]
    beside = [other for other in others if other not in later]
    reasons = []
    if later:
        text = f"It was backfilled: {_run_span(job, now_ms)}, so it did not delay {_promises(plan, later)}."
        reasons.append(Reason("backfill", text, tuple(other.job for other in later)))
    if beside:
        text = f"It was backfilled: it took only what is left over by {_promises(plan, beside)}, so it delayed nobody."
        reasons.append(Reason("backfill", text, tuple(other.job for other in beside)))
    return reasons


def _others(plan: "Plan", job: Job, machines: set[str] | None) -> list[Reservation]:
    """Other jobs' reservations, soonest first: all of them, or those that bear on some machines."""
    return sorted(
        (
            other
            for other in plan.reservations.values()
            if other.job != job.id
            and (plan._calendar is None or plan._calendar.keeps_room(other))
            and (machines is None or not other.shares or any(share.machine in machines for share in other.shares))
        ),
        key=lambda other: (other.start, other.job),
    )


def _run_span(job: Job, now_ms: int) -> str:
    if job.estimate_ms >= FOREVER:
        return "it has no estimate"
    return f"by its estimate it would run until {instant(now_ms + job.estimate_ms)}"


def _promises(plan: "Plan", reservations: Sequence[Reservation]) -> str:
    jobs = plan._board.state.jobs
    return listed([f"job {other.job}'s {describe_reservation(jobs[other.job], other)}" for other in reservations], 3)


def describe_reservation(job: Job, reservation: Reservation) -> str:
    where = f" on {listed([share.machine for share in reservation.shares])}" if reservation.shares else ""
    when = "as soon as there is room" if reservation.start_ms is None else f"at {instant(reservation.start_ms)}"
    return f"reservation of {count(job.cpus, 'core')}{where} {when}"
