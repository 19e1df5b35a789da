"""Compiles an expression and a job into a graph of terms."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from matchlog.classad import nodes
from matchlog.classad.analysis import References, alias_of, references, references_of
from matchlog.classad.columns import vectors
from matchlog.classad.columns.attributes_read import Footprint, footprint
from matchlog.classad.columns.membership import ListIndex, Membership
from matchlog.classad.columns.memo import EVERY_NAME, ReadMemo, RecordingTexts
from matchlog.classad.columns.query_result import Query, QueryResult
from matchlog.classad.columns.rowwise import Context, RowEvaluator
from matchlog.classad.columns.single_row import OTHER_SIDE, Budget, Side, evaluate_part
from matchlog.classad.columns.store import ALL_ROWS, CONSTANT_BUDGET, MISSING, SIDE_NAMES, Texts
from matchlog.classad.columns.terms import Constant, Mixed, Operator, Plain, Stored, Term
from matchlog.classad.columns.vectors import Cell
from matchlog.classad.compiler import ENTRY_DEPTH, ENTRY_STEPS, compile_node, simple_literal, simple_strings
from matchlog.classad.functions.registry import most_call_steps
from matchlog.classad.limits import MAX_DEPTH, MAX_STEPS
from matchlog.classad.nodes import Node, ungrouped
from matchlog.classad.scope import ALIASES, CURRENT_TIME, OWN_ALIASES
from matchlog.classad.syntax import attribute_tree, unparse
from matchlog.classad.values import fold

Cached = TypeVar("Cached", Term, QueryResult, ListIndex)

CACHE_BYTES = 512 << 20  # a table's cache is cleared past this
_TERM_BYTES = 2000  # besides its arrays
_MAX_HEIGHT = 120  # of the graph of terms, so that planning and computing fit on the stack
_PART_BUDGET = Budget(steps=5000, depth=300)
_SPECIAL_NAMES = ALIASES | {CURRENT_TIME}


class _Plan(NamedTuple):
    """A term, with the most that the plain evaluator could spend on a row where the term is not UNSURE."""

    term: Term
    steps: int
    depth: int


class TermCache:
    """All of one table's terms and results. Expressions that need the same term share it."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.bytes = 0
        self.plans: ReadMemo[Any] = ReadMemo()  # by the texts of the job that they were made from
        self._cached: dict[Hashable, Any] = {}

    def get_or_build(self, key: Hashable, build: Callable[[], Cached]) -> Cached:
        cached: Cached | None = self._cached.get(key)
        if cached is None:
            cached = self._cached[key] = build()
            self.bytes += _TERM_BYTES + cached.bytes_per_row * len(self.context.store.rows)
        return cached

    def query_result(self, query: Query, job: Texts) -> QueryResult:
        query_result: QueryResult | None = self.plans.get(query, job.get)
        if query_result is None:
            watched = RecordingTexts(job)
            with np.errstate(all="ignore"):
                query_result = _Planner(self, watched).query_result(query)
            self.plans.put(query, watched.names, job, query_result)
        return query_result


class _Planner:
    def __init__(self, cache: TermCache, job: RecordingTexts) -> None:
        self._cache = cache
        self._context = cache.context
        self._store = cache.context.store
        self._job = job
        self._last_byte = cache.bytes + CACHE_BYTES // 2
        self._open: set[tuple[str, Side]] = set()
        self._level = 0
        self._steps = self._depth = 0  # of the attributes and plain parts in the text that is being planned
        self._unsure = self._constant((vectors.UNSURE, 0.0))
        self._undefined = self._constant((vectors.UNDEFINED, 0.0))

    def query_result(self, query: Query) -> QueryResult:
        found = references(query.expression)
        term = self._unsure
        if self._store.shadows_scope_name or any(name in self._job for name in SIDE_NAMES):
            reads = self._watched_footprint()
        else:
            reads = self._footprint(found, query.side)
            planned = self._text(query.expression, query.side)
            # Within the limits no row can be abandoned half way, so its parts can be evaluated apart.
            if self._steps <= MAX_STEPS and self._depth + CONSTANT_BUDGET.depth <= MAX_DEPTH:
                term = planned
        job = self._job.texts
        return self._cache.get_or_build(
            (query, reads, term), lambda: QueryResult(self._context, query, reads, job, term)
        )

    def _footprint(self, found: References, side: Side) -> Footprint:
        return footprint(found, side, self._store, self._job) or self._watched_footprint()

    def _watched_footprint(self) -> Footprint:
        """The attributes seen to be read so far. The cache is cleared when an evaluation reads another."""
        watched = self._context.watched_job_names
        names = self._job if EVERY_NAME in watched else watched
        return Footprint(None, tuple((name, self._job[name]) for name in names if name in self._job), reads_time=True)

    def _constant(self, cell: Cell) -> Term:
        return self._cache.get_or_build((cell[0], cell[1].hex()), lambda: Constant(cell))

    def _charge(self, steps: int, depth: int) -> None:
        self._steps += steps
        self._depth = max(self._depth, depth)

    def _text(self, text: str, side: Side) -> Term:
        if (literal := simple_literal(text)) is not None:
            self._charge(*CONSTANT_BUDGET)
            return self._constant(self._store.encoder.cell(literal))
        if (key := (text, side)) in self._open:
            return self._unsure
        first_read = len(self._job.names)
        if (plan := self._cache.plans.get(key, self._job.get)) is None:
            outer, self._steps, self._depth = (self._steps, self._depth), 0, 0
            self._open.add(key)
            term = self._node(tree := attribute_tree(text), side)
            self._open.remove(key)
            plan = _Plan(term, ENTRY_STEPS + tree.steps + self._steps, ENTRY_DEPTH + tree.height + self._depth)
            self._steps, self._depth = outer
            self._cache.plans.put(key, self._job.names[first_read:], self._job.texts, plan)
        self._job.names[first_read:] = dict.fromkeys(self._job.names[first_read:])
        self._charge(plan.steps, plan.depth)
        planned: Term = plan.term
        return planned

    def _node(self, node: Node, side: Side) -> Term:
        if self._level >= _MAX_HEIGHT or self._cache.bytes > self._last_byte:
            return self._unsure
        self._level += 1
        term = self._translate(ungrouped(node), side)
        self._level -= 1
        return term if term.height <= _MAX_HEIGHT else self._unsure

    def _translate(self, node: Node, side: Side) -> Term:
        match node:
            case nodes.Literal(value):
                return self._constant(self._store.encoder.cell(value))
            case nodes.Name(name, False) if fold(name) not in _SPECIAL_NAMES:
                return self._attribute(fold(name), side, bare=True)
            case nodes.Select(_, name) if (alias := alias_of(node)) and fold(name) not in _SPECIAL_NAMES:
                return self._attribute(fold(name), side if alias in OWN_ALIASES else OTHER_SIDE[side], bare=False)
            case nodes.Chain(("&&" | "||" | "?:" as symbol, *_), operands):
                return self._short_circuit(symbol, operands, side)
            case nodes.Chain(symbols, operands) if vectors.BINARY_SYMBOLS.issuperset(symbols):
                term = self._node(operands[0], side)
                for binary, operand in zip(symbols, operands[1:], strict=True):
                    if term.height >= _MAX_HEIGHT:
                        return self._unsure
                    term = self._operator(binary, term, self._node(operand, side))
                return term
            case nodes.Unary("!" | "-" as symbol, operand):
                return self._operator("negate" if symbol == "-" else symbol, self._node(operand, side))
            case nodes.Conditional():
                return self._conditional(side, *node.children())
            case nodes.Call(name, (condition, then, otherwise)) if fold(name) == "ifthenelse":
                return self._conditional(side, condition, then, otherwise)
            case nodes.Call(name, (argument,)) if fold(name) == "isundefined":
                before = self._steps
                term = self._node(argument, side)
                self._charge(most_call_steps(argument.steps + self._steps - before), 0)
                return self._operator("isUndefined", term)
            case nodes.Call(name, (wanted, values)) if fold(name) == "member":
                return self._membership(ungrouped(wanted), ungrouped(values), side) or self._plain(node, side)
        return self._plain(node, side)

    def _membership(self, wanted: Node, values: Node, side: Side) -> Term | None:
        """Plan a `member` call with an index, if it seeks a constant string in a column of lists of strings."""
        string = wanted.value if isinstance(wanted, nodes.Literal) else None
        if (place := self._place_of(wanted, side)) and place[0] == "job":
            string = simple_literal(self._job.get(place[1]) or "")
        place = self._place_of(values, side)
        if not isinstance(string, str) or len(string) > 200 or place is None or place[0] != "slot":
            return None
        column = self._store.column(place[1])
        if simple_strings(column.texts[-1]) is None:
            return None
        self._charge(*_PART_BUDGET)
        index = self._cache.get_or_build((ListIndex, column), lambda: ListIndex(column))
        return self._cache.get_or_build((index, string), lambda: Membership(self._context, index, string))

    def _place_of(self, node: Node, side: Side) -> tuple[Side, str] | None:
        """The one ad in which a reference can find its attribute."""
        match node:
            case nodes.Select(_, name) if (alias := alias_of(node)) and fold(name) not in _SPECIAL_NAMES:
                return side if alias in OWN_ALIASES else OTHER_SIDE[side], fold(name)
            case nodes.Name(name, False) if fold(name) not in _SPECIAL_NAMES:
                if self._job.get(fold(name)) is None:
                    return "slot", fold(name)
                return ("job", fold(name)) if side == "job" else None
        return None

    def _attribute(self, name: str, side: Side, bare: bool) -> Term:
        self._charge(1, 0)  # for a search that fails
        if side == "job":
            if (text := self._job.get(name)) is not None:
                return self._text(text, side)
            return self._attribute(name, "slot", bare=False) if bare else self._undefined
        column = self._store.column(name)
        if column.shared_expression is not None:
            return self._text(column.shared_expression, side)
        self._charge(*CONSTANT_BUDGET)
        before, costliest = self._steps, 0
        choices = []
        for code, expression in column.expressions.items():
            choices.append((code, self._text(expression, side)))
            costliest, self._steps = max(costliest, self._steps - before), before  # a row has only one of them
        self._steps += costliest
        if bare and (fallback := self._attribute(name, "job", bare=False)) is not self._undefined:
            choices.append((MISSING, fallback))
        if not choices:
            return self._cache.get_or_build(column, lambda: Stored(column))
        return self._cache.get_or_build((column, *choices), lambda: Mixed(self._context, column, choices))

    def _operator(self, symbol: str, *operands: Term) -> Term:
        def build() -> Term:
            if not all(isinstance(operand, Constant) for operand in operands):
                return Operator(self._context, symbol, operands)
            vector = vectors.operation(symbol)(*[operand.at(ALL_ROWS) for operand in operands])
            kind = int(vector.kinds[0])
            return self._constant((kind, 0.0 if vectors.TRUE < kind <= vectors.UNSURE else float(vector.numbers[0])))

        return self._cache.get_or_build((symbol, *operands), build)

    def _short_circuit(self, symbol: str, operands: tuple[Node, ...], side: Side) -> Term:
        """Drop the operands that the job alone decides, which in a slot's policy is often most of them."""
        neutral = {"&&": vectors.TRUE, "||": vectors.FALSE, "?:": vectors.UNDEFINED}[symbol]
        terms = []
        for operand in operands:
            term = self._node(operand, side)
            if not isinstance(term, Constant) or term.kind != neutral:
                terms.append(term)
                if isinstance(term, Constant) and (symbol == "?:" or term.kind <= vectors.TRUE):
                    break
        return self._operator(symbol, *terms) if terms else term

    def _conditional(self, side: Side, condition: Node, then: Node, otherwise: Node) -> Term:
        choice = self._node(condition, side)
        if isinstance(choice, Constant) and choice.kind <= vectors.TRUE:
            return self._node(then if choice.kind == vectors.TRUE else otherwise, side)
        return self._operator("?", choice, self._node(then, side), self._node(otherwise, side))

    def _plain(self, node: Node, side: Side) -> Term:
        self._charge(*_PART_BUDGET)
        reads = self._footprint(references_of(node), side)

        def build() -> Term:
            program, encoder = compile_node(node), self._store.encoder

            def evaluate(slot: Texts, job: Texts, now: int) -> Cell:
                my, target = (slot, job) if side == "slot" else (job, slot)
                value = evaluate_part(program, my, target, now, _PART_BUDGET)
                return (vectors.UNSURE, 0.0) if value is None else encoder.cell(value)

            if reads.columns == () and not reads.reads_time:
                return self._constant(evaluate({}, dict(reads.job), 0))
            return Plain(self._context, RowEvaluator(self._context, reads, self._job.texts, evaluate))

        return self._cache.get_or_build((unparse(node), side, reads), build)
