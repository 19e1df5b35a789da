"""Many values as two arrays, and the operators on them.

What an operator does with each pair of types is not restated here. It is tabulated by calling the plain operator.
"""

import functools
from collections.abc import Callable, Sequence
from itertools import product
from typing import TypeAlias

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from matchlog.classad import values
from matchlog.classad.operators import BINARY, UNARY, truth
from matchlog.classad.scope import MY, Datum, Scope

FALSE, TRUE, UNDEFINED, ERROR, UNSURE, INTEGER, REAL, STRING, OTHER = range(9)
KINDS = 9

Kinds: TypeAlias = NDArray[np.uint8]
Numbers: TypeAlias = NDArray[np.float64]
Cell: TypeAlias = tuple[int, float]

_EXACT = float(1 << 53)  # a float64 holds every integer below this
_NUMERIC = (FALSE, TRUE, INTEGER, REAL)
_SAMPLES: dict[int, list[Datum]] = {
    FALSE: [False],
    TRUE: [True],
    UNDEFINED: [values.UNDEFINED],
    ERROR: [values.ERROR],
    INTEGER: [3],
    REAL: [2.5],
    STRING: ["a"],
    OTHER: [[], Scope({}, {}, MY, MY), values.AbsTime(1), values.RelTime(1.0)],
}


class Vector(Struct, frozen=True, gc=False):
    """A constant has one element, which NumPy broadcasts."""

    kinds: Kinds
    # A number's value, or a string's code. Conditions leave it out, since FALSE and TRUE are their own values.
    payload: Numbers | None = None

    def at(self, rows: NDArray[np.intp] | slice) -> "Vector":
        return Vector(self.kinds[rows], None if self.payload is None else self.payload[rows])

    def updated(self, rows: NDArray[np.intp] | slice, fresh: "Vector") -> "Vector":
        """Write in place, and return the vector. It is a new one if this is the first write to need a payload."""
        whole = self if fresh.payload is None else Vector(self.kinds, self.numbers)
        whole.kinds[rows] = fresh.kinds
        if whole.payload is not None:
            whole.payload[rows] = fresh.numbers
        return whole

    @property
    def numbers(self) -> Numbers:
        return self.kinds.astype(np.float64) if self.payload is None else self.payload


Operation: TypeAlias = Callable[..., Vector]


def kind_of(value: Datum) -> int:
    if isinstance(value, int):
        return int(value) if isinstance(value, bool) else INTEGER if -_EXACT < value < _EXACT else UNSURE
    if isinstance(value, values.Special):
        return UNDEFINED if value is values.UNDEFINED else ERROR
    return REAL if isinstance(value, float) else STRING if isinstance(value, str) else OTHER


class Encoder:
    """Encodes values as a vector's cells. Strings that differ only in case get codes with the same integer part."""

    def __init__(self) -> None:
        self.strings: dict[str, float] = {}
        self._folded: dict[str, int] = {}

    def cell(self, value: Datum) -> Cell:
        if not isinstance(value, str):
            return kind_of(value), float(value) if isinstance(value, (int, float)) else 0.0
        if value not in self.strings:
            whole = self._folded.setdefault(values.fold(value), len(self._folded))
            self.strings[value] = whole + len(self.strings) / (1 << 26)
        return STRING, self.strings[value]


def from_cells(cells: Sequence[Cell]) -> Vector:
    kinds = np.array([kind for kind, _ in cells], np.uint8)
    return Vector(kinds, np.array([number for _, number in cells], float) if kinds.max() > UNSURE else None)


def _outcome(operator: Callable[..., Datum], *kinds: int) -> int:
    """The kind of the plain operator's result, or UNSURE if that depends on more than the operands' kinds."""
    if UNSURE in kinds:
        return UNSURE
    outcomes = {kind_of(operator(*operands)) for operands in product(*(_SAMPLES[kind] for kind in kinds))}
    return outcomes.pop() if len(outcomes) == 1 and OTHER not in outcomes else UNSURE


def _tabulate(entry: Callable[..., int], *sizes: int) -> Kinds:
    return np.array([entry(*index) for index in product(*map(range, sizes))], np.uint8)


_TRUTH = _tabulate(lambda kind: _outcome(truth, kind), KINDS)
_IS_NUMERIC = np.isin(range(KINDS), _NUMERIC)


def conditions(vector: Vector) -> Kinds:
    """Each value as a condition: FALSE, TRUE, UNDEFINED, ERROR or UNSURE."""
    if vector.payload is None:
        return vector.kinds
    kinds = _TRUTH.take(vector.kinds)
    kinds[(kinds == TRUE) & (vector.payload == 0)] = FALSE
    return kinds


def numbers_or_nan(vector: Vector) -> Numbers:
    return np.where(_IS_NUMERIC.take(vector.kinds), vector.numbers, np.nan)


def _comparison(symbol: str, test: np.ufunc) -> Operation:
    identity, equality = symbol in ("=?=", "=!="), symbol in ("==", "!=")

    def entry(left: int, right: int, passed: int) -> int:
        if left == right == STRING:
            return passed if identity or equality else UNSURE  # the codes are in no order
        if left in _NUMERIC and right in _NUMERIC and (left == right or not identity):
            return passed
        return UNSURE if left == right == OTHER else _outcome(BINARY[symbol], left, right)

    table = _tabulate(entry, KINDS, KINDS, 2)

    def compare(left: Vector, right: Vector) -> Vector:
        passed = test(left.numbers, right.numbers)
        if equality and (strings := right.kinds == STRING).any():
            passed = np.where(strings, test(np.floor(left.numbers), np.floor(right.numbers)), passed)
        return Vector(table.take(left.kinds * (2 * KINDS) + right.kinds * 2 + passed))

    return compare


def _arithmetic(symbol: str, calculate: np.ufunc) -> Operation:
    def entry(left: int, right: int) -> int:
        # The sample for FALSE is a zero, and division by zero is dealt with below.
        return _outcome(BINARY[symbol], left, TRUE if right == FALSE else right)

    table = _tabulate(entry, KINDS, KINDS)

    def apply(left: Vector, right: Vector) -> Vector:
        kinds = table.take(left.kinds * KINDS + right.kinds)
        numbers = calculate(left.numbers, right.numbers)
        integers = kinds == INTEGER
        if symbol == "/":
            numbers = np.where(integers, (left.numbers - np.fmod(left.numbers, right.numbers)) / right.numbers, numbers)
        np.add(numbers, 0.0, out=numbers, where=integers)  # an integer has no negative zero
        if not (ordinary := np.abs(numbers) < _EXACT).all():
            kinds[~ordinary & integers] = UNSURE
            kinds[(numbers == np.inf) & (kinds == REAL)] = ERROR
            if symbol in "/%":
                kinds[integers & (right.numbers == 0)] = ERROR
        return Vector(kinds, numbers)

    return apply


def _logical(symbol: str, decisive: int) -> Operation:
    def entry(left: int, right: int) -> int:
        return left if left in (decisive, ERROR) else _outcome(BINARY[symbol], left, right)

    table = _tabulate(entry, UNSURE + 1, UNSURE + 1)

    def combine(first: Vector, *rest: Vector) -> Vector:
        kinds = conditions(first)
        for operand in rest:
            kinds = table.take(kinds * (UNSURE + 1) + conditions(operand))
        return Vector(kinds)

    return combine


def _not() -> Operation:
    table = _tabulate(lambda kind: _outcome(UNARY["!"], kind), UNSURE + 1)
    return lambda operand: Vector(table.take(conditions(operand)))


def _negate() -> Operation:
    table = _tabulate(lambda kind: _outcome(UNARY["-"], kind), KINDS)
    return lambda operand: Vector(
        table.take(operand.kinds), np.where(operand.kinds == INTEGER, 0.0 - operand.numbers, -operand.numbers)
    )


def _is_undefined() -> Operation:
    table = _tabulate(lambda kind: _outcome(lambda value: value is values.UNDEFINED, kind), KINDS)
    return lambda operand: Vector(table.take(operand.kinds))


def where(mask: NDArray[np.bool_], chosen: Vector, other: Vector) -> Vector:
    kinds = other.kinds ^ (chosen.kinds ^ other.kinds) * mask  # several times quicker than np.where
    if chosen.payload is None and other.payload is None:
        return Vector(kinds)
    return Vector(kinds, np.where(mask, chosen.numbers, other.numbers))


def _conditional(condition: Vector, then: Vector, otherwise: Vector) -> Vector:
    kinds = conditions(condition)
    return where(kinds == TRUE, then, where(kinds == FALSE, otherwise, Vector(kinds)))


def _first_defined(first: Vector, *rest: Vector) -> Vector:
    for operand in rest:
        first = where(first.kinds == UNDEFINED, operand, first)
    return first


_TESTS: dict[str, np.ufunc] = {
    "==": np.equal,
    "!=": np.not_equal,
    "=?=": np.equal,
    "=!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}
_CALCULATIONS: dict[str, np.ufunc] = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "%": np.fmod}

GIVES_CONDITION = frozenset({*_TESTS, "&&", "||", "!", "isUndefined"})
BINARY_SYMBOLS = frozenset({*_TESTS, *_CALCULATIONS})


@functools.cache
def operation(symbol: str) -> Operation:
    """The operator with this symbol. "negate" is unary minus, and "?" the conditional."""
    if symbol in _TESTS:
        return _comparison(symbol, _TESTS[symbol])
    if symbol in _CALCULATIONS:
        return _arithmetic(symbol, _CALCULATIONS[symbol])
    if symbol in ("&&", "||"):
        return _logical(symbol, TRUE if symbol == "||" else FALSE)
    if symbol in ("?", "?:"):
        return _conditional if symbol == "?" else _first_defined
    return {"!": _not, "negate": _negate, "isUndefined": _is_undefined}[symbol]()
