"""Ads as Python mappings, and evaluation as Python callers see it."""

import re
from collections.abc import Iterator, Mapping
from typing import TypeAlias

from matchlog.classad.compiler import ATTRIBUTES, EXPRESSIONS
from matchlog.classad.errors import ParseError
from matchlog.classad.evaluation import Evaluation, Sides, sides
from matchlog.classad.limits import MAX_NESTING, LimitReached, with_stack
from matchlog.classad.parser import Parser
from matchlog.classad.scope import MY, Datum, LazyList, Program, Scope
from matchlog.classad.syntax import from_old_syntax, parse_expression
from matchlog.classad.values import ERROR, Value, fold, quoted_name

__all__ = ["Ad", "evaluate", "parse_ad"]

_NEW_FORM = re.compile(r"\s*(?:\[|//|/\*)")
_OLD_LINE = re.compile(r"\s*([A-Za-z_][\w.]*)\s*=\s*", re.ASCII)


class Ad(Mapping[str, Value]):
    """A read-only, case-insensitive mapping from attribute names to their values.

    `texts` maps lower-case names to new-syntax expressions, and is neither copied nor parsed until an item is read.
    `spellings` maps lower-case names to the way they are shown.
    """

    __slots__ = ("_origin", "spellings", "texts")

    def __init__(self, texts: dict[str, str], spellings: Mapping[str, str] | None = None) -> None:
        self.texts = texts
        self.spellings = {} if spellings is None else spellings
        # An ad that came out of an evaluation still sees the ads around it.
        self._origin: tuple[Scope, Sides, int, int] | None = None

    @classmethod
    def from_scope(cls, scope: Scope, run: Evaluation) -> "Ad":
        """The ad that an evaluation gave as its result."""
        ad = cls(scope.texts if isinstance(scope.texts, dict) else dict(scope.texts), scope.spellings)
        ad._origin = (scope, run.ads, run.now, run.seed)
        return ad

    def __getitem__(self, name: str) -> Value:
        program = ATTRIBUTES[self.texts[fold(name)]]
        if isinstance(program.constant, (int, str, float)):
            return program.constant
        if self._origin is None:
            ads = sides_of(self, None)
            return with_stack(_value, program, ads[MY], ads, 0, 0)
        return with_stack(_value, program, *self._origin)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and fold(name) in self.texts

    def __iter__(self) -> Iterator[str]:
        return (self.spellings.get(name, name) for name in self.texts)

    def __len__(self) -> int:
        return len(self.texts)

    def __eq__(self, other: object) -> bool:
        """Two ads are equal when their expressions are written alike. Any other mapping is compared by value."""
        return self.texts == other.texts if isinstance(other, Ad) else super().__eq__(other)

    def __str__(self) -> str:
        pairs = (f"{quoted_name(self.spellings.get(name, name))} = {text}" for name, text in self.texts.items())
        return f"[{'; '.join(pairs)}]"

    def __repr__(self) -> str:
        return f"parse_ad({str(self)!r})"


AdLike: TypeAlias = Ad | Mapping[str, str] | None


def parse_ad(text: str) -> Ad:
    """One ad, as `[a = 1; b = 2]` or as lines of `a = 1` in old syntax. Raises ParseError with the line and column."""
    text = text.removeprefix("\ufeff")
    pairs = with_stack(lambda: Parser(text).whole_record()).items() if _NEW_FORM.match(text) else _old_pairs(text)
    ad = Ad({}, spellings := dict[str, str]())
    for name, expression in pairs:
        ad.texts[fold(name)] = expression
        spellings.setdefault(fold(name), name)
    return ad


def _old_pairs(text: str) -> Iterator[tuple[str, str]]:
    for number, line in enumerate(text.split("\n"), 1):
        if line.lstrip()[:1] in ("", "#"):
            continue
        if not (match := _OLD_LINE.match(line)):
            raise ParseError("expected a line like 'Name = expression'", line=number, column=1)
        expression = from_old_syntax(line[match.end() :].rstrip())
        try:
            parse_expression(expression)
        except ParseError as error:
            before = expression[: (error.column or 1) - 1].replace("\\\\", "\\")
            raise ParseError(error.cause, line=number, column=match.end() + len(before) + 1) from None
        yield match[1], expression


def evaluate(expression: str, my: AdLike = None, target: AdLike = None, *, now: float = 0, seed: int = 0) -> Value:
    """The value of a new-syntax expression inside `my`, matched with `target`. Raises ParseError for bad text.

    Either ad may be an `Ad` or its `texts`. `now` is in seconds since 1970, and `seed` decides what `random` returns.
    """
    ads = sides_of(my, target)
    return with_stack(_value, EXPRESSIONS[expression], ads[MY], ads, int(now), seed)


def sides_of(my: AdLike, target: AdLike) -> Sides:
    if type(my) is dict and type(target) is dict:  # To test for `Ad`, an abstract class's child, is slow.
        return sides(my, target)
    ads = sides(my.texts if isinstance(my, Ad) else my or {}, target.texts if isinstance(target, Ad) else target)
    if isinstance(my, Ad):
        ads[0].spellings = my.spellings
    if isinstance(target, Ad) and ads[1]:
        ads[1].spellings = target.spellings
    return ads


def _value(program: Program, scope: Scope, ads: Sides, now: int, seed: int) -> Value:
    run = Evaluation(ads, now, seed)
    try:
        return exported(run.start(program, scope), run)
    except LimitReached:
        return ERROR


def exported(datum: Datum, run: Evaluation, nesting: int = 0) -> Value:
    """A result in the caller's terms: lists evaluated, and ads as `Ad`."""
    if isinstance(datum, (list, LazyList)):
        if nesting >= MAX_NESTING:
            raise LimitReached
        run.depth_left -= 2
        values = [exported(item, run, nesting + 1) for item in run.items(datum)]
        run.depth_left += 2
        return values
    if isinstance(datum, Scope):
        return Ad.from_scope(datum, run)
    return datum
