"""Calls the ordinary evaluator for one row, and detects results that other rows cannot share."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from matchlog.classad.evaluation import Evaluation, sides
from matchlog.classad.limits import LimitReached
from matchlog.classad.scope import MY, Datum, Program
from matchlog.classad.values import ERROR

Side = Literal["slot", "job"]  # the ad that an expression is written in
OTHER_SIDE: dict[Side, Side] = {"slot": "job", "job": "slot"}


class Budget(NamedTuple):
    steps: int
    depth: int


class _NotShared(Exception):
    """The result would not hold for other rows, or in another place."""


class _Repeatable(Evaluation):
    __slots__ = ()

    def random(self) -> float:
        raise _NotShared


class _Part(_Repeatable):
    __slots__ = ()

    def circular(self) -> Datum:
        raise _NotShared  # a circular reference's result depends on where it was entered


def evaluate_part(
    program: Program, my: Mapping[str, str], target: Mapping[str, str], now: int, budget: Budget
) -> "Datum | None":
    """The value of a subexpression, or None if it depends on its context or exceeds the budget."""
    ads = sides(my, target)
    try:
        return _Part(ads, now, 0, *budget).start(program, ads[MY])
    except (LimitReached, _NotShared):
        return None


def evaluate_whole(
    program: Program, my: Mapping[str, str], target: Mapping[str, str], now: int, seed: int | None = None
) -> "Datum | None":
    """The value of a whole expression. None if it draws a random number and there is no seed."""
    ads = sides(my, target)
    run = _Repeatable(ads, now, 0) if seed is None else Evaluation(ads, now, seed)
    try:
        return run.start(program, ads[MY])
    except LimitReached:
        return ERROR
    except _NotShared:
        return None
