"""Recognises the format of a file of ads, and calls that format's reader."""

import re
from collections.abc import Callable, Iterator
from typing import Literal

from matchlog.classad.ad import Ad
from matchlog.classad.adfiles.attributes import NAME
from matchlog.classad.adfiles.buffer import PlacedAd, Source
from matchlog.classad.adfiles.json_form import read_json, read_json_table
from matchlog.classad.adfiles.long_form import read_long
from matchlog.classad.adfiles.new_form import COMMENT, read_new
from matchlog.classad.adfiles.xml_form import PROLOGUE, read_xml
from matchlog.textfile import FilePath, open_text

Form = Literal["long", "history", "new", "json", "jsonp", "xml"]

# Blank lines, comments, and the "-- Schedd: ..." heading of condor_q.
_PREAMBLE = re.compile(r"(?:\s*+(?:#|//|-- ).*+)*+")
_GAP = rf"(?:\s|{COMMENT})*+"
_OPENINGS: dict[Form, str] = {
    "xml": rf"(?:\s|{PROLOGUE})*+<(?:classads\b|c>|!DOCTYPE classads\b)",
    "json": r'\s*+(?:\[\s*+[{\]]|\{\s*+")',
    "jsonp": r'\s*+(?:[\w.$]++\()?\s*+\[\s*+\[\s*+"',
    "new": rf"{_GAP}(?:\{{{_GAP}[\[}}]|\[{_GAP}(?:{NAME}){_GAP}=)",
    "history": rf"\s*+(?:{NAME})[ \t]*+=(?s:.*?)\n\*\*\*",
    "long": rf"\s*+(?:{NAME})[ \t]*+=",
}
_READERS: dict[Form, Callable[[Source], Iterator[PlacedAd]]] = {
    "xml": read_xml,
    "json": read_json,
    "jsonp": read_json_table,
    "new": read_new,
    "history": read_long,
    "long": read_long,
}


def recognise(start_text: str) -> Form | None:
    """Name the form of a file that starts with this text, or give None if it does not start like ads."""
    body = _PREAMBLE.sub("", start_text, count=1)
    return next((form for form, opening in _OPENINGS.items() if re.match(opening, body)), None)


def stream_ads(path: FilePath) -> Iterator[PlacedAd]:
    """Read a file's ads one at a time, each with its place. Every expression is checked."""
    with open_text(path) as file:
        yield from ads_in(Source(file, path))


def read_ads(path: FilePath) -> list[Ad]:
    """Read all of a file's ads."""
    return [placed.ad for placed in stream_ads(path)]


def ads_in(source: Source) -> Iterator[PlacedAd]:
    # A file of no known form goes to the long reader, which accepts an empty one and names the first bad line.
    form = recognise(source.text) or "long"
    source.skip(_PREAMBLE)
    return _READERS[form](source)
