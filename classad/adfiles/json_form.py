"""Ads as JSON objects, in an array or one after another, and as a JSONP table whose first row holds the names."""

import json
import re
from collections.abc import Iterator
from typing import Any

from matchlog.classad.adfiles.attributes import (
    Attribute,
    Memo,
    Names,
    brief,
    check_nesting,
    checked,
    list_text,
    record_text,
    skip_characters,
)
from matchlog.classad.adfiles.buffer import BadText, PlacedAd, Source, Unfinished
from matchlog.classad.values import literal

_BETWEEN_ADS = re.compile(r"[\s\[\],]+|(?:#|-- ).*")
_TABLE_OPENING = re.compile(r"[^\[]*\[")
_UNTERMINATED_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+\\?\Z', re.DOTALL)
_BETWEEN_ROWS = re.compile(r"[\s\],);]+")
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,17})(?:\.[0-9]+)?")

# Only its escaped slash tells an expression from a string, and decoding loses that. So the opening is first
# replaced by a mark of the same length, which no ClassAd string can contain.
_OPENING, _MARK, _CLOSING = r"\/Expr(", "\0\0Expr(", ")/"
# A tool that rewrites JSON, such as jq, drops the backslashes. These attributes reveal that: they are never strings.
_UNESCAPED = re.compile(r'"(?:requirements|rank|start|request\w+)"\s*:\s*"/Expr\(', re.IGNORECASE)

# Numbers become bytes: their digits are kept, and 1, 1.0, true and "1" stay different keys in the memo.
_DECODER = json.JSONDecoder(parse_int=str.encode, parse_float=str.encode, strict=False)


def read_json(source: Source) -> Iterator[PlacedAd]:
    reader = _Reader()
    for texts, line in source.items(_BETWEEN_ADS, reader.read_object):
        yield PlacedAd(reader.names.ad(texts), line)


def read_json_table(source: Source) -> Iterator[PlacedAd]:
    reader = _Reader()
    source.skip(_TABLE_OPENING)
    source.skip(_BETWEEN_ROWS)
    reader.columns = source.take(reader.read_heading)
    for texts, line in source.items(_BETWEEN_ROWS, reader.read_row):
        yield PlacedAd(reader.names.ad(texts), line)


class _Reader:
    def __init__(self) -> None:
        self.names = Names()
        self.columns: list[str] = []
        self._memo = Memo(self._attribute)
        self._text = self._marked_text = ""

    def read_object(self, text: str, start: int) -> tuple[dict[str, str], int]:
        if text[start] != "{":
            raise BadText(f"expected {{ to open an ad, but found {brief(text[start])}", start)
        members, end = self._decode(text, start)
        if text.find('"/Expr(', start, end) >= 0 and _UNESCAPED.search(text, start, end):
            members = _DECODER.decode(re.sub(r'(?<!\\)"/Expr\(', f'"{_MARK}', self._marked_text[start:end]))
        return self._texts(members, start, end), end

    def read_heading(self, text: str, start: int) -> tuple[list[str], int]:
        cells, end = self._decode(text, start)
        if not all(isinstance(cell, str) for cell in cells):
            raise BadText("the table's first row must hold attribute names", start)
        return cells, end

    def read_row(self, text: str, start: int) -> tuple[dict[str, str], int]:
        cells, end = self._decode(text, start)
        if not isinstance(cells, list) or len(cells) != len(self.columns):
            raise BadText(f"expected a row of {len(self.columns)} values, one for each name in the first row", start)
        # These tables put numbers in quotes.
        values = [cell.encode() if isinstance(cell, str) and _NUMBER.fullmatch(cell) else cell for cell in cells]
        return self._texts(dict(zip(self.columns, values, strict=True)), start, end), end

    def _decode(self, text: str, start: int) -> tuple[Any, int]:
        if text is not self._text:
            self._text, self._marked_text = text, text.replace(f'"{_OPENING}', f'"{_MARK}')
        try:
            return _DECODER.raw_decode(self._marked_text, start)
        except RecursionError:
            raise BadText("lists and ads are nested too deeply", start) from None
        except json.JSONDecodeError as error:
            if _UNTERMINATED_STRING.match(text, error.pos) or not re.search(r"[]}]", text[error.pos :]):
                raise Unfinished from None
            raise BadText(f"bad JSON: {error.msg.removesuffix(' at').lower()}", error.pos) from None

    def _texts(self, members: dict[str, Any], start: int, end: int) -> dict[str, str]:
        texts = {}
        for member in members.items():
            try:
                key, text = self._attribute(member) if isinstance(member[1], (list, dict)) else self._memo[member]
            except BadText as fault:
                raise BadText(fault.cause, self._locate(member[0], fault.offset, start, end)) from None
            texts[key] = text
        return texts

    def _attribute(self, member: tuple[str, Any]) -> Attribute:
        name, value = member
        return self.names[_well_formed(name)], _expression(name, value, depth=0)

    def _locate(self, name: str, offset: int, start: int, end: int) -> int:
        """Where in the text a fault is, given its offset in an attribute's expression."""
        value = re.compile(rf'"{re.escape(name)}"\s*:\s*("{re.escape(_OPENING)})?').search(self._text, start, end)
        if not value:
            return start
        return skip_characters(self._text, value.end(), offset if value[1] else 0, r"\\u....|\\.")


def _expression(name: str, value: Any, depth: int) -> str:
    check_nesting(depth)
    match value:
        case None:
            text = "undefined"
        case bytes():
            text = value.decode()
        case str() if value.startswith(_MARK) and value.endswith(_CLOSING):
            text = value[len(_MARK) : -len(_CLOSING)].replace(_MARK, "/Expr(")
        case str():
            text = literal(value.replace(_MARK, "/Expr("))
        case list():
            text = list_text(_expression(name, item, depth + 1) for item in value)
        case dict():
            text = record_text((key, _expression(name, item, depth + 1)) for key, item in value.items())
        case _:
            text = literal(value)
    return checked(name, _well_formed(text))


def _well_formed(text: str) -> str:
    """JSON can spell half of a surrogate pair, which has no bytes."""
    return text if text.isascii() else re.sub("[\ud800-\udfff]", "\ufffd", text)
