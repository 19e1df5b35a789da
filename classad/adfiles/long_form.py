"""The long form: one `Name = expression` a line in old syntax, with a blank line or a banner after each ad."""

import re
from collections.abc import Iterator

from matchlog.classad.adfiles.attributes import (
    MEMO_ENTRIES,
    MEMO_LONGEST_CHARS,
    NAME,
    Attribute,
    Names,
    brief,
    checked,
    is_plain,
)
from matchlog.classad.adfiles.buffer import BadText, PlacedAd, Source
from matchlog.classad.adfiles.long_form_fast import Layouts
from matchlog.classad.adfiles.new_form import parse_attribute
from matchlog.classad.errors import ParseError
from matchlog.classad.syntax import from_old_syntax

_ASSIGNMENT = re.compile(rf"\s*+({NAME})\s*+=\s*+")
_ENDS_AD = ("***", "-- ")
_NO_ATTRIBUTE = ("", "")
_MANY_NAMES = 5


def read_long(source: Source) -> Iterator[PlacedAd]:
    # Python code runs once for each ad and once for each line not seen before. The rest is loops in C.
    names = Names()
    memo = _Lines(names)
    layouts = Layouts(memo.__getitem__)
    texts: dict[str, str] = {}
    first_line = assignments = 0
    previous: PlacedAd | None = None
    for lines, number in source.line_batches():
        attributes = [*map(memo.__getitem__, lines), _NO_ATTRIBUTE]
        start = 0
        while start < len(lines):
            end = attributes.index(_NO_ATTRIBUTE, start)
            if not texts:
                first_line, assignments = number + start, 0
            texts.update(attributes[start:end])
            assignments += end - start
            start = end + 1
            if end == len(lines) or (line := lines[end].strip()).startswith("#"):
                continue
            if line and not line.startswith(_ENDS_AD):
                raise _bad_line(source, lines[end], number + end, names)
            if texts:
                _check_repeats(texts, assignments, source, first_line)
                if first_line == number and end == assignments == len(texts):
                    layouts.learn(lines[:end], texts)
                previous = PlacedAd(names.ad(texts), first_line, line if line.startswith("***") else None)
                yield previous
                texts = {}
        while not texts and (found := layouts.read(source.text, source.at)):
            whole, banner, source.at = found
            previous = PlacedAd(names.ad(whole), source.line, banner and banner.strip())
            source.line += len(whole) + 1
            yield previous
    if texts:
        _check_repeats(texts, assignments, source, first_line)
        if previous and (cause := _sign_of_truncation(texts, previous, source)):
            raise ParseError(cause, source.path, first_line, 1)
        yield PlacedAd(names.ad(texts), first_line)


def _check_repeats(texts: dict[str, str], assignments: int, source: Source, line: int) -> None:
    """Refuse an ad that repeats many names. A dump without its blank lines would read as its last ad alone."""
    if len(texts) > 1 and assignments - len(texts) >= max(min(_MANY_NAMES, len(texts)), len(texts) / 2):
        cause = f"this ad sets {len(texts):,} names in {assignments:,} lines: a blank line must end each ad"
        raise ParseError(cause, source.path, line, 1)


def _sign_of_truncation(last: dict[str, str], previous: PlacedAd, source: Source) -> str | None:
    """Why the last ad looks truncated, judged against the ad before it, or None."""
    if previous.banner:
        return "no *** line follows this ad: the history file is truncated"
    # HTCondor's tools print names in alphabetical order, and end every line.
    before, reached = list(previous.ad.texts), max(last)
    never_reached = sum(name > reached for name in before)
    if source.ends_within(source.line) and before == sorted(before) and never_reached >= _MANY_NAMES:
        return "this ad stops early, in mid-line: the file is truncated (if it is whole, end its last line)"
    return None


class _Lines(dict[str, Attribute]):
    """A `Memo` of whole lines, with a short cut for plain values. Other lines, good or bad, give `_NO_ATTRIBUTE`."""

    __slots__ = ("_keys", "_names")

    def __init__(self, names: Names) -> None:
        self._names = names
        self._keys: dict[str, str] = {}  # Of the names that are known to be valid.

    def __missing__(self, line: str) -> Attribute:
        name, _, text = line.partition(" = ")
        if (key := self._keys.get(name)) and is_plain(text):
            attribute = key, text
        elif not line:
            attribute = _NO_ATTRIBUTE
        elif line.startswith(_ENDS_AD):
            return _NO_ATTRIBUTE
        else:
            try:
                attribute = _attribute(line, self._names)
            except BadText:
                return _NO_ATTRIBUTE
            if name.isidentifier():
                self._keys[name] = attribute[0]
        if len(self) >= MEMO_ENTRIES:
            self.clear()
        if len(line) <= MEMO_LONGEST_CHARS:
            self[line] = attribute
        return attribute


def _attribute(line: str, names: Names) -> Attribute:
    assignment = _ASSIGNMENT.match(line)
    if not assignment:
        raise BadText(f"expected an ad's Name = expression, but found {brief(line.strip())}")
    name = parse_attribute(f"{assignment[1]} = 0")[0] if assignment[1].startswith("'") else assignment[1]
    old = line[assignment.end() :].rstrip()
    new = from_old_syntax(old)
    try:
        checked(name, new)
    except BadText as fault:
        raise BadText(fault.cause, assignment.end() + _offset_in_old(old, new[: fault.offset])) from None
    return names[name], new


def _offset_in_old(old: str, new_prefix: str) -> int:
    """Map an offset in new syntax back to the old text, which lacks some of the backslashes."""
    offset = 0
    for character in new_prefix:
        offset += old.startswith(character, offset)
    return offset


def _bad_line(source: Source, line: str, number: int, names: Names) -> ParseError:
    try:
        _attribute(line, names)
    except BadText as fault:
        hint = " (the file ends in mid-line, so it may be truncated)" if source.ends_within(number) else ""
        return ParseError(fault.cause + hint, source.path, number, fault.offset + 1)
    raise AssertionError(f"line {number} was refused once and accepted once")
