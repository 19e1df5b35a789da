"""The new form: `[ a = 1; b = 2 ]`, one after another or in a `{ ..., ... }` list."""

import re
from collections.abc import Iterator
from functools import partial

from matchlog.classad.adfiles.attributes import PLAIN, Attribute, Memo, Names, brief, offset_of
from matchlog.classad.adfiles.buffer import BadText, PlacedAd, Source, Unfinished
from matchlog.classad.errors import ParseError
from matchlog.classad.syntax import parse_record

COMMENT = r"//.*+|/\*(?s:.*?)\*/"

_BETWEEN_ADS = re.compile(rf"[\s{{}},]+|{COMMENT}|#.*")
_BLANK = re.compile(rf"(?:\s|{COMMENT})*+")
_QUOTED = r"""(?s:"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+')"""
_TO_DELIMITER = re.compile(rf"""(?:[^][;"'/]++|{_QUOTED}|{COMMENT}|/(?!\*))*+([][;])""")
_PLAIN_ATTRIBUTE = re.compile(rf"\s*+([A-Za-z_]\w*+) = ({PLAIN})\s*+", re.ASCII)


def read_new(source: Source) -> Iterator[PlacedAd]:
    names = Names()

    def convert(piece: str) -> Attribute:
        plain = _PLAIN_ATTRIBUTE.fullmatch(piece)
        name, text = plain.groups() if plain and plain[1] in names else parse_attribute(piece)
        return names[name], text

    for texts, line in source.items(_BETWEEN_ADS, partial(_read_ad, Memo(convert))):
        yield PlacedAd(names.ad(texts), line)


def parse_attribute(piece: str) -> tuple[str, str]:
    """The name, as spelled, and the expression of one `name = expression`."""
    record = f"[{piece}]"
    try:
        [attribute] = parse_record(record)[0].items()
    except ParseError as error:
        raise BadText(error.cause, offset_of(error, record) - 1) from None
    return attribute


def _read_ad(memo: Memo[str], text: str, start: int) -> tuple[dict[str, str], int]:
    """Split an ad at its own semicolons, so that an attribute seen before is not parsed again."""
    if text[start] != "[":
        raise BadText(f"expected [ to open an ad, but found {brief(text[start])}", start)
    texts: dict[str, str] = {}
    at = piece_start = start + 1
    depth = 1
    while depth:
        found = _TO_DELIMITER.match(text, at)
        if not found:
            raise Unfinished
        at, delimiter = found.end(), found[1]
        depth += (delimiter == "[") - (delimiter == "]")
        if depth == 0 or (depth == 1 and delimiter == ";"):
            piece = text[piece_start : at - 1]
            try:
                if piece in memo or not _BLANK.fullmatch(piece):
                    key, texts[key] = memo[piece]
            except BadText as fault:
                raise BadText(fault.cause, piece_start + fault.offset) from None
            piece_start = at
    return texts, at
