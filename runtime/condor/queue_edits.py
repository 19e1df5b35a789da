"""Builds a constraint with which the schedd finds jobs whose priority or size was edited, without sending every ad."""

from collections.abc import Iterable
from itertools import groupby

from matchlog.classad import evaluate
from matchlog.classad.values import literal
from matchlog.runtime.condor.bindings import Texts

#: Every job is checked within this many polls.
_SLICES = 8
_WATCHED = ("JobPrio", "RequestCpus", "RequestMemory", "RequestDisk", "RequestGpus")
#: Only numbers, so that no owner's text finds its way into a constraint.
_SIGNATURE = "strcat({})".format(', " ", '.join(f"int({name} ?: 0)" for name in _WATCHED))

_Id = tuple[int, int]


class EditDetector:
    def __init__(self) -> None:
        #: For each slice of the queue, the watched values of its jobs when they were last read.
        self._signatures: list[dict[_Id, str]] = [{} for _ in range(_SLICES)]

    def update(self, ads: dict[str, Texts], gone: Iterable[str]) -> None:
        for key, ad in ads.items():
            self._signatures[sum(job := _id(key)) % _SLICES][job] = literal(evaluate(_SIGNATURE, ad))
        for job in map(_id, gone):
            self._signatures[sum(job) % _SLICES].pop(job, None)

    def constraint(self, poll: int) -> str:
        """A constraint for the waiting jobs in this poll's slice whose watched values have changed."""
        signatures = sorted(self._signatures[poll % _SLICES].items())
        if not (runs := [next(run) for _, run in groupby(signatures, key=lambda item: item[1])]):
            return "false"
        return f"({in_slice(poll, _SLICES)} && JobStatus != 2 && {_SIGNATURE} =!= {_look_up(runs)})"


def in_slice(poll: int, slices: int) -> str:
    return f"(ClusterId + ProcId) % {slices} == {poll % slices}"


def _look_up(runs: list[tuple[_Id, str]]) -> str:
    """An expression that finds a job's signature by binary search, given the first job of each run of equal ones."""
    if not (half := len(runs) // 2):
        return runs[0][1]
    (cluster, proc), _ = runs[half]
    is_before = f"ClusterId < {cluster} || ClusterId == {cluster} && ProcId < {proc}"
    return f"({is_before} ? {_look_up(runs[:half])} : {_look_up(runs[half:])})"


def _id(key: str) -> _Id:
    cluster, _, proc = key.partition(".")
    return int(cluster), int(proc)
