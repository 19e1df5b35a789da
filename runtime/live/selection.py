"""Which jobs a word names, as for `condor_rm`: `12.3` is a job, `12` a cluster, and anything else an owner."""

import re
from collections.abc import Iterable

from matchlog.errors import MatchlogError
from matchlog.events.model import HELD, Job, host_of
from matchlog.events.state import PoolState
from matchlog.words import suggestion

_NUMBERED = re.compile(r"(\d{1,18})(\.\d{1,18})?")


def cluster_of(selector: str) -> int | None:
    """The cluster number in a job id or cluster number, or None for an owner's name."""
    return int(found[1]) if (found := _NUMBERED.fullmatch(selector)) else None


def ids_and_clusters(selectors: Iterable[str]) -> tuple[set[str], set[str]]:
    """Job ids and cluster numbers, apart."""
    words = set(selectors)
    ids = {word for word in words if "." in word}
    return ids, words - ids


def job_id_of(given: object) -> str:
    if not isinstance(given, str):
        raise MatchlogError(f'a job\'s id is text such as "12.3", not {given!r:.60}')
    return given


def names_of(job: Job) -> set[str]:
    """Every selector that names the job."""
    return {job.id, job.id.partition(".")[0], job.owner}


def slots_of(machine: str, names: Iterable[str]) -> list[str]:
    """The slots that a name selects: one slot, or all those of a machine."""
    return [name for name in names if machine in (name, host_of(name))]


def slots_to_drain(state: PoolState, machine: str, *, cancel: bool) -> list[str]:
    """The slots of a machine. With `cancel` this includes drained slots whose startd is down."""
    names = sorted(state.machines.keys() | state.drained if cancel else state.machines)
    if not (slots := slots_of(machine, names)):
        raise MatchlogError(f"machine {machine} is not in the pool{suggestion(machine, names)}")
    return slots


def satisfying(jobs: Iterable[Job], constraint: str | None) -> list[Job]:
    """The jobs whose ad makes a ClassAd expression true."""
    if constraint is None or constraint == "true":
        return list(jobs)
    from matchlog.classad import Ad, ParseError, evaluate
    from matchlog.policies.matching.job_ad import job_ad

    def holds(job: Job) -> bool:
        status = 5 if job.status is HELD else 2 if job.shares else 1  # HTCondor's numbers.
        value = evaluate(constraint, Ad(job_ad(job) | {"jobstatus": str(status)}))
        return isinstance(value, int | float) and bool(value)

    try:
        evaluate(constraint)
    except ParseError as error:
        raise MatchlogError(f"the constraint is not a ClassAd expression: {error}") from None
    return list(filter(holds, jobs))


def selected(jobs: Iterable[Job], selectors: Iterable[str]) -> list[Job]:
    """The jobs that any of the selectors names, in order of arrival."""
    wanted = set(selectors)
    return sorted((job for job in jobs if not wanted.isdisjoint(names_of(job))), key=lambda job: job.position)
