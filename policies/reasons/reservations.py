"""Reasons about reservations: those that a job would delay, and those that it was backfilled around."""

from collections.abc import Sequence

from matchlog.events.model import FOREVER, Job, Machine, Reservation
from matchlog.policies.placement.estimates import DECLARED
from matchlog.policies.reasons.reason import Reason
from matchlog.policies.working_copy import WorkingCopy
from matchlog.words import count, instant, listed


def reservations_in_the_way(working: WorkingCopy, job: Job, machines: Sequence[Machine]) -> list[Reason]:
    """The reason for a job that fits now but would delay a reservation."""
    end_ms = working.overlay.end_ms(job)
    if conflict := working.anti_affinity_conflict(job):
        text = f"It fitted, but job {conflict.job} cannot start beside it. Since {_run_span(working, job)}, it would"
        return [Reason("reservation", f"{text} have delayed {_describe_all(working, [conflict])}.", (conflict.job,))]
    vacant = {machine.name for machine in machines if machine.free_cpus > 0}
    crossed = [other for other in _others(working, job, vacant) if (other.start_ms or 0) < end_ms]
    text = f"It fitted, but {_run_span(working, job)}, and would have delayed {_describe_all(working, crossed)}."
    return [Reason("reservation", text, tuple(other.job for other in crossed))]


def backfill_reasons(working: WorkingCopy, job: Job) -> list[Reason]:
    """Why a job that is about to be placed delays none of the reservations of the jobs that it overtakes."""
    end_ms = working.overlay.end_ms(job)
    others, state = _others(working, job, None), working.overlay.state
    if others and job.id in state.reservations and all(state.jobs[each.job].position > job.position for each in others):
        return [Reason("fit", "Its turn had come: it fitted, and delayed no reservation.")]
    later = [other for other in others if (other.start_ms or 0) >= end_ms]
    beside = [other for other in others if other not in later]
    reasons = []
    if later:
        text = f"It was backfilled: {_run_span(working, job)}, so it did not delay {_describe_all(working, later)}."
        reasons.append(Reason("backfill", text, tuple(other.job for other in later)))
    if beside:
        others_text = _describe_all(working, beside)
        text = f"It was backfilled: it took only what is left over by {others_text}, so it delayed nobody."
        reasons.append(Reason("backfill", text, tuple(other.job for other in beside)))
    return reasons


def _others(working: WorkingCopy, job: Job, machines: set[str] | None) -> list[Reservation]:
    """Other jobs' reservations, soonest first. With `machines`, only those that affect one of them."""
    return sorted(
        (
            other
            for other in working.reserved().values()
            if other.job != job.id
            and (working.all_reservations is None or working.all_reservations.keeps_room(other))
            and (machines is None or not other.shares or any(share.machine in machines for share in other.shares))
        ),
        key=lambda other: (other.start, other.job),
    )


def _run_span(working: WorkingCopy, job: Job) -> str:
    if (end_ms := working.overlay.end_ms(job)) >= FOREVER:
        return "it has no estimate"
    whose = "its" if working.overlay.estimate_ms is DECLARED else "the policy's"
    return f"by {whose} estimate it would run until {instant(end_ms)}"


def _describe_all(working: WorkingCopy, reservations: Sequence[Reservation]) -> str:
    jobs = working.overlay.state.jobs
    return listed([f"job {other.job}'s {describe_reservation(jobs[other.job], other)}" for other in reservations], 3)


def describe_reservation(job: Job, reservation: Reservation) -> str:
    where = f" on {listed([share.machine for share in reservation.shares])}" if reservation.shares else ""
    when = "as soon as there is room" if reservation.start_ms is None else f"at {instant(reservation.start_ms)}"
    return f"reservation of {count(job.cpus, 'core')}{where} {when}"
