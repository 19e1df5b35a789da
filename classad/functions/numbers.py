"""Rounding, powers and random numbers."""

import math
from collections.abc import Callable

from matchlog.classad.functions.conversions import to_real
from matchlog.classad.functions.registry import Run, builtin
from matchlog.classad.operators import divide_integers, truncate, wrap, wrap32
from matchlog.classad.scope import Datum, LazyList
from matchlog.classad.values import ERROR, INT_MIN

_NO_QUANTUM = 1e-8


def _rounding(to_integer: Callable[[float], int]) -> Callable[[Datum], Datum]:
    def rounded(value: Datum) -> Datum:
        if type(value) is int:
            return value
        if not isinstance(real := to_real(value), float):
            return ERROR
        return truncate(to_integer(real)) if math.isfinite(real) else INT_MIN

    return rounded


builtin("floor")(_rounding(math.floor))
builtin("ceiling", "ceil")(_rounding(math.ceil))
builtin("round")(_rounding(round))


def _real_power(base: float, exponent: float) -> float:
    """C's pow, which returns infinity or NaN where Python's raises."""
    try:
        return math.pow(base, exponent)
    except (OverflowError, ValueError):
        if base < 0 and not exponent.is_integer():
            return math.nan
        return math.copysign(math.inf, base) if exponent % 2 == 1 else math.inf


@builtin("pow")
def _power(base: Datum, exponent: Datum) -> Datum:
    real_base, real_exponent = to_real(base), to_real(exponent)
    if not isinstance(real_base, float) or not isinstance(real_exponent, float):
        return ERROR
    power = _real_power(real_base, real_exponent)
    # HTCondor rounds by adding a half, so a negative power of integers comes out one too high.
    return truncate(power + 0.5) if type(base) is int and type(exponent) is int and exponent >= 0 else power


@builtin("quantize")
def _quantize(run: Run, value: Datum, quantum: Datum) -> Datum:
    if not isinstance(real := to_real(value), float):
        return ERROR
    if isinstance(quantum, (list, LazyList)):
        levels, quantum = run.items(quantum), 0
        for quantum in levels:
            if not isinstance(level := to_real(quantum), float):
                return ERROR
            if level >= real:
                return quantum
    if not isinstance(step := to_real(quantum), float):
        return ERROR
    if abs(step) <= _NO_QUANTUM:
        return value
    if type(value) is int and type(quantum) is int:
        count = divide_integers(wrap(value + quantum - 1), quantum)
        return wrap(count * quantum) if isinstance(count, int) else count
    ratio = real / step
    return (math.copysign(math.ceil(ratio), ratio) if math.isfinite(ratio) else ratio) * step


@builtin("random")
def _random(run: Run, bound: Datum = 1.0) -> Datum:
    if type(bound) is int and wrap32(bound) > 0:
        return int(run.random() * wrap32(bound))
    return run.random() * bound if isinstance(bound, float) and bound > 0 else ERROR
