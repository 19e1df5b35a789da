"""The XML form: `<c><a n="Cpus"><i>4</i></a></c>` inside `<classads>`.

Each ad goes to the XML parser on its own. The parser never sees a DOCTYPE, so no entity can be declared or fetched.
"""

import re
from collections.abc import Iterator
from functools import partial
from itertools import islice
from xml.etree import ElementTree
from xml.etree.ElementTree import Element
from xml.parsers.expat import ErrorString

from matchlog.classad.adfiles.attributes import (
    Attribute,
    Memo,
    Names,
    brief,
    check_nesting,
    checked,
    list_text,
    offset_of,
    record_text,
    skip_characters,
)
from matchlog.classad.adfiles.buffer import BadText, PlacedAd, Source, Unfinished
from matchlog.classad.errors import ParseError
from matchlog.classad.values import literal

PROLOGUE = r"<\?[^>]*+>|<!DOCTYPE[^>\[]*+>|<!--(?s:.*?)-->"

_BETWEEN_ADS = re.compile(rf"\s+|{PROLOGUE}|</?classads\b[^>]*>|<(?:/\w*)?\Z|(?:#|-- ).*")
_AD_TAG = re.compile(r"<(?:(/?)c\s*(/?)>|!--.*?(?:-->|\Z)|!\[CDATA\[.*?(?:]]>|\Z))", re.DOTALL)
_ATTRIBUTE_TAG = re.compile(r"<a\s[^>]*>\s*(<e>)?")
_INTEGER = re.compile(r"[+-]?[0-9]+")
_REAL = re.compile(r"[+-]?(?:(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[+-]?[0-9]+)?|inf|nan)", re.IGNORECASE | re.ASCII)
_BOOLEANS = {"t": "true", "true": "true", "f": "false", "false": "false"}

_Leaf = tuple[str, str, str]  # Attribute name, tag, content.


def read_xml(source: Source) -> Iterator[PlacedAd]:
    names = Names()

    def convert(leaf: _Leaf) -> Attribute:
        return names[leaf[0]], _leaf_text(*leaf)

    for texts, line in source.items(_BETWEEN_ADS, partial(_read_ad, names, Memo(convert))):
        yield PlacedAd(names.ad(texts), line)


def _read_ad(names: Names, memo: Memo[_Leaf], text: str, start: int) -> tuple[dict[str, str], int]:
    end = _end_of_ad(text, start)
    markup = text[start:end]
    try:
        ad = ElementTree.fromstring(markup)
    except ElementTree.ParseError as error:
        line, column = error.position
        offset = offset_of(ParseError("", None, line, column + 1), markup)
        raise BadText(f"bad XML: {ErrorString(error.code)}", start + offset) from None
    texts = {}
    for element in ad:
        try:
            name, value = _name_and_value(element)
            if value.tag in ("l", "c"):
                texts[names[name]] = _expression(name, value, depth=0)
            else:
                key, texts[key] = memo[name, value.tag, _content(value)]
        except BadText as fault:
            raise BadText(fault.cause, start + _locate(markup, ad, element, fault.offset)) from None
    return texts, end


def _end_of_ad(text: str, start: int) -> int:
    if text.startswith("<!DOCTYPE", start):
        raise BadText("a DOCTYPE with declarations of its own is not supported: entities are never expanded", start)
    if not _AD_TAG.match(text, start) and text.find(">", start) >= 0:
        raise BadText("expected <c> to open an ad", start)
    depth = 0
    for tag in _AD_TAG.finditer(text, start):
        closes, is_empty = tag.groups()
        if closes is not None:
            depth += -1 if closes else 0 if is_empty else 1
            if depth <= 0:
                return tag.end()
    raise Unfinished


def _locate(markup: str, ad: Element, attribute: Element, offset: int) -> int:
    """Where in an ad's markup a fault is, given its offset in an attribute's expression."""
    index = next((index for index, each in enumerate(ad.iter("a")) if each is attribute), None)
    tag = None if index is None else next(islice(_ATTRIBUTE_TAG.finditer(markup), index, None), None)
    return skip_characters(markup, tag.end(), offset if tag[1] else 0, r"&#?\w+;") if tag else 0


def _name_and_value(element: Element) -> tuple[str, Element]:
    name = element.get("n")
    if element.tag != "a" or not name or len(element) != 1:
        raise BadText('expected <a n="Name"> around one value')
    return name, element[0]


def _content(value: Element) -> str:
    if len(value):
        raise BadText(f"<{value.tag}> cannot contain other elements")
    return value.get("v") or value.text or ""


def _expression(name: str, value: Element, depth: int) -> str:
    check_nesting(depth)
    if value.tag == "l":
        return checked(name, list_text(_expression(name, item, depth + 1) for item in value))
    if value.tag == "c":
        members = map(_name_and_value, value)
        return checked(name, record_text((key, _expression(name, item, depth + 1)) for key, item in members))
    return _leaf_text(name, value.tag, _content(value))


def _leaf_text(name: str, tag: str, content: str) -> str:
    word = content.strip()
    match tag:
        case "e":
            text = content
        case "s":
            # The content has ClassAd escapes already, except that a quote may be bare.
            text = '"' + re.sub(r'(?s)\\.|"|\\\Z', lambda found: "\\" + found[0][-1], content) + '"'
        case "i" if _INTEGER.fullmatch(word):
            text = word.removeprefix("+")
        case "r" if _REAL.fullmatch(word):
            text = literal(float(word))
        case "b" if word.lower() in _BOOLEANS:
            text = _BOOLEANS[word.lower()]
        case "un" | "er":
            text = "undefined" if tag == "un" else "error"
        case "at" | "rt":
            text = f"{'absTime' if tag == 'at' else 'relTime'}({literal(word)})"
        case _:
            raise BadText(f"in {brief(name)}: <{tag}> with {word[:60]!r} is not a ClassAd value")
    return checked(name, text)
