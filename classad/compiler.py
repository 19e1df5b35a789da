"""Compiles a syntax tree into nested closures, once for each text.

The closures count nothing: a whole program's steps and depth are charged when it starts. Each level of the tree takes
one Python frame, so the limit on depth also bounds the stack.
"""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from matchlog.classad import nodes
from matchlog.classad.cache import TextCache
from matchlog.classad.functions import compile_call
from matchlog.classad.lexer import KEYWORDS
from matchlog.classad.limits import CHARACTERS_PER_STEP, with_stack
from matchlog.classad.nodes import Node, ungrouped
from matchlog.classad.operators import BINARY, UNARY, truth
from matchlog.classad.scope import OTHER_ALIASES, OWN_ALIASES, Code, Datum, LazyList, Program, Scope
from matchlog.classad.syntax import attribute_tree, parse_expression, unparse
from matchlog.classad.values import ERROR, UNDEFINED, Scalar, fold

if TYPE_CHECKING:
    from matchlog.classad.evaluation import Evaluation

# Starting a program costs about as much as this many operators, and takes up to this many frames.
ENTRY_STEPS = 4
ENTRY_DEPTH = 2

_SIMPLE_LITERAL = re.compile(
    r'(-?(?:0|[1-9][0-9]{0,17}))|(-?[0-9]{1,30}\.[0-9]{1,30})|"([ !#-\[\]-~]{0,4096})"|(true|false|undefined)'
)
_PLAIN_STRING = r'"[ !#-\[\]-~]{0,200}+"'
_SIMPLE_STRINGS = re.compile(rf"\{{(?:{_PLAIN_STRING}(?:, {_PLAIN_STRING}){{0,255}}+)?\}}")


def simple_literal(text: str) -> Scalar | None:
    """The value of the commonest literals, without parsing. None for any other text."""
    if not (match := _SIMPLE_LITERAL.fullmatch(text)):
        return None
    if match.lastindex == 1:
        return int(text)
    return float(text) if match.lastindex == 2 else match[3] if match.lastindex == 3 else KEYWORDS[text]


def simple_strings(text: str) -> list[str] | None:
    """The items of a short list of plain strings, as `Child*` attributes are spelled. None for any other text."""
    return text.split('"')[1::2] if _SIMPLE_STRINGS.fullmatch(text) else None


def compile_node(node: Node) -> Program:
    constant = _constant(node)
    code = _code(node) if constant is None else _returning(constant)
    return Program(code, node.steps + ENTRY_STEPS, node.height + ENTRY_DEPTH, constant)


def _compile_text(text: str, parse: Callable[[str], Node]) -> Program:
    if (value := simple_literal(text)) is not None:
        return Program(_returning(value), 1 + ENTRY_STEPS + len(text) // CHARACTERS_PER_STEP, 1 + ENTRY_DEPTH, value)
    if (strings := simple_strings(text)) is not None:
        return compile_node(nodes.ListOf(tuple(map(nodes.Literal, strings))))
    return with_stack(compile_node, parse(text))


EXPRESSIONS = TextCache(lambda text: _compile_text(text, parse_expression))
ATTRIBUTES = TextCache(lambda text: _compile_text(text, attribute_tree))


def _returning(value: Datum) -> Code:
    return lambda scope, run: value


def _constant(node: Node) -> "Datum | None":
    match ungrouped(node):
        case nodes.Literal(value):
            return value
        case nodes.ListOf(items) if all(isinstance(item, nodes.Literal) for item in items):
            return [item.value for item in items if isinstance(item, nodes.Literal)]
    return None


def _code(node: Node) -> Code:
    match node := ungrouped(node):
        case nodes.Literal(value):
            return _returning(value)
        case nodes.Name():
            return _name(fold(node.name), node.absolute)
        case nodes.Select():
            return _select(node, _code(node.base))
        case nodes.Subscript():
            base, index = _code(node.base), _code(node.index)
            return lambda scope, run: run.subscript(base(scope, run), index(scope, run))
        case nodes.Unary():
            apply, operand = UNARY[node.operator], _code(node.operand)
            return lambda scope, run: apply(operand(scope, run))
        case nodes.Chain():
            return _chain(node, [_code(operand) for operand in node.operands])
        case nodes.Call() if fold(node.name) != "ifthenelse" or len(node.arguments) != 3:
            return compile_call(node, [compile_node(argument) for argument in node.arguments])
        case nodes.Conditional() | nodes.Call():
            return _conditional(*[_code(child) for child in node.children()])
        case nodes.ListOf():
            programs, written = [compile_node(item) for item in node.items], node
            return lambda scope, run: LazyList(written, programs, scope)
    assert isinstance(node, nodes.Record)
    return _record(node)


def _name(name: str, absolute: bool) -> Code:
    if absolute:
        return lambda scope, run: run.select(run.root(), name)

    def code(scope: Scope, run: "Evaluation") -> Datum:
        text = scope.texts.get(name)
        return run.select(scope, name, bare=True) if text is None else run.read(scope, name, text)

    return code


def _select(node: nodes.Select, base: Code) -> Code:
    name = fold(node.name)
    alias = fold(node.base.name) if isinstance(node.base, nodes.Name) and not node.base.absolute else ""
    if alias not in OWN_ALIASES | OTHER_ALIASES:
        return lambda scope, run: run.select(base(scope, run), name)
    crosses = alias in OTHER_ALIASES

    def code(scope: Scope, run: "Evaluation") -> Datum:
        """`MY.name` and `TARGET.name` are most of what matching does, so they skip the general search."""
        ad = run.ads[scope.side ^ crosses]
        if ad is None or scope.parent is not None or alias in scope.texts:
            return run.select(base(scope, run), name)
        text = ad.texts.get(name)
        return run.select(ad, name) if text is None else run.read(ad, name, text)

    return code


def _chain(node: nodes.Chain, operands: list[Code]) -> Code:
    if node.operators[0] in ("&&", "||"):
        return _logical(operands, decisive=node.operators[0] == "||")
    if node.operators[0] == "?:":
        return _first_defined(operands)
    first = operands[0]
    rest = [(BINARY[symbol], operand) for symbol, operand in zip(node.operators, operands[1:], strict=True)]
    if len(rest) == 1:
        [(apply, second)] = rest
        return lambda scope, run: apply(first(scope, run), second(scope, run))

    def code(scope: Scope, run: "Evaluation") -> Datum:
        value = first(scope, run)
        for combine, operand in rest:
            value = combine(value, operand(scope, run))
        return value

    return code


def _logical(operands: list[Code], decisive: bool) -> Code:
    neutral = not decisive

    def code(scope: Scope, run: "Evaluation") -> Datum:
        result: Datum = neutral
        for operand in operands:
            value = operand(scope, run)
            if value is neutral:
                continue
            if value is decisive or (value := truth(value)) is decisive or value is ERROR:
                return value
            if value is UNDEFINED:
                result = value
        return result

    return code


def _first_defined(operands: list[Code]) -> Code:
    def code(scope: Scope, run: "Evaluation") -> Datum:
        for operand in operands:
            if (value := operand(scope, run)) is not UNDEFINED:
                return value
        return UNDEFINED

    return code


def _conditional(condition: Code, then: Code, otherwise: Code) -> Code:
    def code(scope: Scope, run: "Evaluation") -> Datum:
        choice = truth(condition(scope, run))
        if choice is True:
            return then(scope, run)
        return otherwise(scope, run) if choice is False else choice

    return code


def _record(node: nodes.Record) -> Code:
    texts = {fold(name): unparse(value) for name, value in node.attributes.items()}
    spellings = {fold(name): name for name in node.attributes}
    content = frozenset(texts.items())
    return lambda scope, run: Scope(texts, spellings, scope.side, (scope.identity, content), scope, False)
