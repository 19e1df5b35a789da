"""A cycle's decisions, in words."""

from collections.abc import Iterator, Sequence

from matchlog.events.model import Share
from matchlog.events.types import CycleCompleted, Restarts, SuccessorsChosen
from matchlog.words import count, instant, listed, seconds


def describe_shares(shares: Sequence[Share]) -> str:
    return listed([f"{share.machine} ({count(share.cpus, 'core')})" for share in shares])


def describe_decisions(cycle: CycleCompleted) -> Iterator[str]:
    if cycle.error:
        yield f"raise {cycle.error}"
    for job in cycle.evicted:
        yield f"evict job {job}"
    for match in cycle.matches:
        evicting = f", evicting {listed(match.victims)}" if match.victims else ""
        yield f"start job {match.job} on {describe_shares(match.shares)}{evicting}"
    for reservation in cycle.reserved:
        where = f" on {describe_shares(reservation.shares)}" if reservation.shares else ""
        when = "" if reservation.start_ms is None else f" at {instant(reservation.start_ms)}"
        yield f"reserve room for job {reservation.job}{where}{when}"
    for job in cycle.unreserved:
        yield f"drop job {job}'s reservation"
    if cycle.wake_ms is not None:
        yield f"ask for a cycle at {instant(cycle.wake_ms)}"


def describe_restarts(restarts: Restarts) -> list[str]:
    notes = ["A job that is evicted keeps all of its work, as if from a checkpoint."] * restarts.checkpoint
    if restarts.cost_ms:
        notes.append(f"Each run after a job's first takes {seconds(restarts.cost_ms):,} s more, which is lost.")
    return notes


def describe_successors(chosen: SuccessorsChosen) -> Iterator[str]:
    for each in chosen.successions:
        for job in each.jobs:
            yield f"let job {job} follow {listed(each.after)} on {each.machine}"
