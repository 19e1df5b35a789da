"""Helpers for every ad format: validating attributes, and interning the strings that a file repeats."""

import re
import sys
from collections.abc import Callable, Iterable
from typing import TypeVar

from matchlog.classad.ad import Ad
from matchlog.classad.adfiles.buffer import BadText
from matchlog.classad.errors import ParseError
from matchlog.classad.syntax import parse_expression
from matchlog.classad.values import fold, quoted_name

MAX_NAMES = 1_000_000
MAX_NESTING = 50
MEMO_ENTRIES = 2**15
MEMO_LONGEST_CHARS = 2**10

NAME = r"[A-Za-z_][A-Za-z0-9_]*+|'(?:[^'\\\n]|\\.)++'"
# Values that are valid and mean the same in old and new syntax. Most are, and they need no parser.
PLAIN = r'-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]+(?:E[+-][0-9]{2})?)?|"[^"\\\0]*+"|true|false'
is_plain = re.compile(PLAIN).fullmatch

Attribute = tuple[str, str]  # Lower-case name, and expression in new syntax.
Raw = TypeVar("Raw")


class Names(dict[str, str]):
    """One file's attribute names, from each spelling to the lower-case key."""

    def __init__(self) -> None:
        self._spellings: dict[str, str] = {}

    def __missing__(self, name: str) -> str:
        if len(self) >= MAX_NAMES:
            raise BadText(f"the file has more than {MAX_NAMES:,} different attribute names")
        self[name] = key = sys.intern(fold(name))
        self._spellings.setdefault(key, name)
        return key

    def ad(self, texts: dict[str, str]) -> Ad:
        return Ad(texts, self._spellings)


class Memo(dict[Raw, Attribute]):
    """Attributes by the raw form in which they were read. Ads repeat each other, so most are converted once."""

    def __init__(self, convert: Callable[[Raw], Attribute]) -> None:
        self._convert = convert

    def __missing__(self, raw: Raw) -> Attribute:
        attribute = self._convert(raw)
        if len(self) >= MEMO_ENTRIES:
            self.clear()
        if len(attribute[1]) <= MEMO_LONGEST_CHARS:
            self[raw] = attribute
        return attribute


def checked(name: str, expression: str) -> str:
    """The expression, if it is valid. Otherwise a `BadText` at the offset where it goes wrong."""
    if not is_plain(expression):
        try:
            parse_expression(expression)
        except ParseError as error:
            raise BadText(f"in {brief(name)}: {error.cause}", offset_of(error, expression)) from None
    return expression


def offset_of(error: ParseError, text: str) -> int:
    earlier_lines = text.split("\n")[: (error.line or 1) - 1]
    return sum(len(line) + 1 for line in earlier_lines) + (error.column or 1) - 1


def skip_characters(text: str, start: int, count: int, escape: str) -> int:
    """The offset that is `count` characters on from `start`, where each `escape` is one character."""
    found = re.compile(f"(?:{escape}|.){{0,{count}}}+", re.DOTALL).match(text, start)
    return found.end() if found else start


def brief(text: str) -> str:
    """A user's text, shortened for a one-line message."""
    return text if text.isascii() and text.isidentifier() and len(text) <= 60 else repr(text[:60])


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise BadText(f"lists and ads are nested more than {MAX_NESTING} deep")


def list_text(items: Iterable[str]) -> str:
    return "{" + ", ".join(items) + "}"


def record_text(attributes: Iterable[tuple[str, str]]) -> str:
    return "[" + "; ".join(f"{quoted_name(name)} = {text}" for name, text in attributes) + "]"
