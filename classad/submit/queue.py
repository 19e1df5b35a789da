"""The `queue` statement: a count, and perhaps variables that range over a list, a file's lines or file names."""

import glob
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from matchlog.classad.config.functions import split_list, to_integer
from matchlog.classad.config.lines import Line, excerpt
from matchlog.classad.config.statements import Reader, refuse_command
from matchlog.classad.errors import ParseError
from matchlog.textfile import read_lines

MAX_JOBS = 100_000
MAX_ITEM_LINES = 1_000_000

_KEYWORD = re.compile(r"(?<![^\s,])(in|from|matching)(?![^\s(\[])", re.IGNORECASE)
_KIND = re.compile(r"\s*(files|dirs|any)(?![^\s(\[])", re.IGNORECASE)
_SLICE = re.compile(r"\s*\[((?:\s*+(?:-?\d{1,9})?\s*+:){0,2}\s*+(?:-?\d{1,9})?\s*+)\]")
_VARIABLE = re.compile(r"[A-Za-z_][\w.]*", re.ASCII)
_UNIT_SEPARATOR = "\x1f"


@dataclass(frozen=True)
class Queue:
    """`count` jobs for each item. An item keeps its index in the list before any slice."""

    count: int
    variables: list[str]
    items: list[tuple[int, str]]

    def bindings(self, item: str) -> dict[str, str]:
        """Each variable takes one field, and the last takes the rest."""
        if _UNIT_SEPARATOR in item:
            fields = [field.strip() for field in item.split(_UNIT_SEPARATOR)]
        elif len(self.variables) > 1:
            fields = re.split(r"[, \t][ \t]*", item, maxsplit=len(self.variables) - 1)
        else:
            fields = [item]
        return dict(zip(self.variables, fields + [""] * len(self.variables), strict=False))


def parse_queue(arguments: str, following: Iterator[Line], reader: Reader) -> Queue:
    """Parse the expanded text after `queue`. A list in parentheses may go on in `following`."""
    keyword = _KEYWORD.search(arguments)
    if not keyword:
        return Queue(_count(arguments, reader), [], [(0, "")])
    head, mode, rest = arguments[: keyword.start()], keyword[1].lower(), arguments[keyword.end() :]
    count_text, variables = _split_head(head)
    kind, rest = _take(_KIND, rest) if mode == "matching" else ("", rest)
    bounds, rest = _take(_SLICE, rest)
    if mode == "matching" and not kind:
        kind, rest = _take(_KIND, rest)
    items = _items(mode, rest.strip(), following, reader)
    if mode == "matching":
        items = _matching(items, kind.lower(), reader)
    return Queue(_count(count_text, reader), variables or ["Item"], list(enumerate(items))[_slice(bounds)])


def _split_head(head: str) -> tuple[str, list[str]]:
    """The names at the end are variables. What comes before them is the count."""
    variables, end = [], len(head)
    for word in reversed(list(re.finditer(r"[^\s,]+", head))):
        if not _VARIABLE.fullmatch(word[0]):
            break
        variables.append(word[0])
        end = word.start()
    return head[:end], variables[::-1]


def _take(pattern: re.Pattern[str], text: str) -> tuple[str, str]:
    match = pattern.match(text)
    return (match[1], text[match.end() :]) if match else ("", text)


def _count(text: str, reader: Reader) -> int:
    try:
        count = to_integer(text, reader.macros) if text.strip() else 1
    except ValueError as error:
        raise ParseError(f"expected a count, or 'in', 'from' or 'matching', after queue: {error}") from None
    if count < 0:
        raise ParseError(f"the queue count is negative: {count}")
    return count


def _slice(bounds: str) -> slice:
    start, stop, step = [*(int(bound) if bound.strip() else None for bound in bounds.split(":")), None, None][:3]
    if step is not None and step < 1:
        raise ParseError("the step of a slice must be at least 1")
    return slice(start, stop, step)


def _items(mode: str, text: str, following: Iterator[Line], reader: Reader) -> list[str]:
    if text.startswith("("):
        lines = [text[1:-1]] if text.endswith(")") else [text[1:], *_until_closed(following)]
    elif mode == "from":
        lines = _item_file(text, reader)
    else:
        lines = [text]
    if mode == "from":
        return [line.strip(" \t") for line in lines if line.strip()]
    return [item for line in lines for item in split_list(line)]


def _until_closed(following: Iterator[Line]) -> Iterator[str]:
    for line in following:
        if line.text.startswith(")"):
            return
        yield line.text
    raise ParseError("this list needs a closing ')' at the start of a line")


def _item_file(name: str, reader: Reader) -> list[str]:
    if name.endswith("|"):
        raise refuse_command(name.rstrip("| "))
    if name == "-":
        raise ParseError("items cannot come from standard input: put them in a file")
    path = reader.locate(name)
    if not path or not path.is_file():
        raise ParseError(f"the item file {excerpt(name)} does not exist, or is not a plain file")
    lines = list(islice(read_lines(path, reader.decoding_errors), MAX_ITEM_LINES + 1))
    if len(lines) > MAX_ITEM_LINES:
        raise ParseError(f"{path} has more than {MAX_ITEM_LINES:,} lines")
    reader.macros.spend(len(lines) // 10)
    return lines


def _matching(patterns: list[str], kind: str, reader: Reader) -> list[str]:
    """Each pattern's matches in order, without repeats. A folder's name ends in a slash."""
    folder = reader.macros.directory
    matches: dict[str, None] = {}
    for pattern in patterns:
        found = []
        for name in glob.iglob(pattern, root_dir=folder):  # noqa: PTH207  (Path.glob takes no absolute pattern)
            reader.macros.spend(1)
            is_folder = Path(folder, name).is_dir()
            if kind != ("files" if is_folder else "dirs"):
                found.append(f"{name.rstrip('/')}/" if is_folder else name)
        matches |= dict.fromkeys(sorted(found))
    return list(matches)
