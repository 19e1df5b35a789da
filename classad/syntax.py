"""Parses expressions into trees, prints them, and converts old syntax to new."""

import re

from matchlog.classad.cache import TextCache
from matchlog.classad.errors import ParseError
from matchlog.classad.limits import with_stack
from matchlog.classad.nodes import Literal, Node
from matchlog.classad.parser import Parser
from matchlog.classad.printer import Printer
from matchlog.classad.values import ERROR

__all__ = ["Node", "attribute_tree", "from_old_syntax", "parse_expression", "parse_record", "unparse"]

# In old syntax a backslash escapes only a quote, and not the quote that ends the line.
_LITERAL_BACKSLASH = re.compile(r'\\(?!"(?!\s*\Z))')

_TREES = TextCache(lambda text: with_stack(lambda: Parser(text).whole_expression()))


def parse_expression(text: str) -> Node:
    """The tree of one new-syntax expression. Raises ParseError with the line and column."""
    return _TREES[text]


def attribute_tree(text: str) -> Node:
    """The tree of an attribute's text. Bad text is `error`, so that one bad attribute cannot stop all matching."""
    try:
        return _TREES[text]
    except ParseError:
        return Literal(ERROR)


def parse_record(text: str, start: int = 0) -> tuple[dict[str, str], int]:
    """One `[a = 1; b = 2]` at an offset: each name as spelled with its expression's text, and the offset after it."""
    return with_stack(lambda: Parser(text, start).record_texts())


def unparse(node: Node) -> str:
    """New-syntax text that means what the tree means."""
    return with_stack(Printer().text, node)


def from_old_syntax(text: str) -> str:
    """An expression from a submit file, a config file or `-long` output, in new syntax."""
    return _LITERAL_BACKSLASH.sub(r"\\\\", text) if "\\" in text else text
