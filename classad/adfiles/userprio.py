"""What `condor_userprio` prints, as one ad for each submitter and each group."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from matchlog.classad.ad import Ad
from matchlog.classad.adfiles.attributes import Names
from matchlog.classad.adfiles.buffer import PlacedAd, Source
from matchlog.classad.adfiles.detect import ads_in
from matchlog.classad.errors import ParseError
from matchlog.classad.values import fold, literal
from matchlog.textfile import FilePath, open_text

_TABLE_HEADING = re.compile(r"^[ \t]*(?:User |Group )?Name\b.*\n\s*---[- ]*$", re.MULTILINE | re.IGNORECASE)
_NUMBERED = re.compile(r"([A-Za-z]+)([0-9]+)")
_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]*)?(?:e[+-]?[0-9]+)?", re.IGNORECASE)
_NO_DATA = ("", "n/a", "n/d")
_NO_GROUP = "<none>"
_SECONDS_PER_HOUR = 3600

# A column's two-line heading, and the attribute that `-long` has for it.
_COLUMNS = {
    "effective priority": "Priority",
    "real priority": "RealPriority",
    "priority factor": "PriorityFactor",
    "res in use": "WeightedResourcesUsed",
    "wghted in use": "WeightedResourcesUsed",
    "total usage (wghted-hrs)": "WeightedAccumulatedUsage",
    "submitter floor": "Floor",
    "submitter ceiling": "Ceiling",
    "effective quota": "EffectiveQuota",
    "config quota": "ConfigQuota",
    "subtree quota": "SubtreeQuota",
    "use surplus": "SurplusPolicy",
    "requested resources": "Requested",
    "weighted requested": "Requested",
}


def is_userprio_table(start_text: str) -> bool:
    """Whether a file that starts with this text is one of `condor_userprio`'s plain tables."""
    return _TABLE_HEADING.search(start_text) is not None and bool(re.search(r"(?i)priority|quota|usage", start_text))


def read_userprio(path: FilePath) -> list[Ad]:
    """Read a plain table, `-long` or `-long -modular`. Every ad has `Name` and `IsAccountingGroup`."""
    names = Names()
    with open_text(path) as file:
        source = Source(file, path)
        if is_userprio_table(source.text):
            records = list(_table_records(source))
        else:
            records = [record for placed in ads_in(source) for record in _ad_records(placed, path)]
    ads = [names.ad({names[name]: text for name, text in record.items()}) for record in records]
    for ad in ads:
        ad.texts.setdefault(names["IsAccountingGroup"], literal(ad["Name"] == _NO_GROUP))
    return ads


def _ad_records(placed: PlacedAd, path: FilePath) -> list[dict[str, str]]:
    texts = {name: placed.ad.texts[fold(name)] for name in placed.ad}
    is_numbered = "name" not in placed.ad.texts and not placed.ad.texts.keys().isdisjoint(("name1", "numsubmittors"))
    records = _split_by_number(texts) if is_numbered else [texts]
    for record in records:
        ad = Ad({fold(name): text for name, text in record.items()})
        if not isinstance(ad.get("Name"), str):
            raise ParseError("expected condor_userprio's output, but a record here has no Name", path, placed.line)
        if type(ad.get("Priority")) not in (int, float) and ad.get("IsAccountingGroup") is not True:
            raise ParseError(f"the record of {ad['Name']!r} has no number for Priority", path, placed.line)
        for name in ("Priority", "PriorityFactor"):
            if isinstance(value := ad.get(name), int | float) and value < 0:
                raise ParseError(f"the record of {ad['Name']!r} has a {name} below 0", path, placed.line)
    return records


def _split_by_number(texts: dict[str, str]) -> list[dict[str, str]]:
    """`-long` prints a single ad, in which `Name2` and `Priority2` belong to the second record."""
    common = {name: text for name, text in texts.items() if fold(name) == "lastupdate"}
    records: defaultdict[str, dict[str, str]] = defaultdict(common.copy)
    for name, text in texts.items():
        if numbered := _NUMBERED.fullmatch(name):
            records[numbered[2]][numbered[1]] = text
    return [records[number] for number in sorted(records, key=float)]


def _table_records(source: Source) -> Iterator[dict[str, str]]:
    # The tool pads its columns in bytes, not characters.
    lines = [
        (number, line.encode())
        for batch, first in source.line_batches()
        for number, line in enumerate(batch, first)
        if line.strip()
    ]
    rules = [index for index, (_, line) in enumerate(lines) if re.fullmatch(rb"\s*---[-\s]*", line)]
    if len(rules) % 2:
        raise ParseError("the table has no closing line of dashes: the file is truncated", source.path, lines[-1][0])
    for opening, closing in zip(rules[::2], rules[1::2], strict=True):
        table = _Table(source.path, [line for _, line in lines[max(0, opening - 2) : opening]], lines[opening][1])
        yield from (table.record(line, number) for number, line in lines[opening + 1 : closing])


class _Table:
    """Cells may be blank, so a row is cut where the line of dashes says that the columns are."""

    def __init__(self, path: FilePath, headings: list[bytes], rule: bytes) -> None:
        self._path = path
        self._starts = [dashes.start() for dashes in re.finditer(rb"-+", rule)]
        titles = [" ".join(" ".join(words).lower().split()) for words in zip(*map(self._cells, headings), strict=True)]
        self._attributes = [_COLUMNS.get(title) for title in titles[1:]]
        self._group = _NO_GROUP

    def record(self, line: bytes, number: int) -> dict[str, str]:
        for start in self._starts[1:]:
            if line[start - 1 : start].strip():
                raise ParseError("this row does not line up with the table's columns", self._path, number, start)
        name, *cells = self._cells(line)
        if not name.strip():
            raise ParseError("this row has no name", self._path, number, 1)
        record = self._identity(name)
        for attribute, cell, start in zip(self._attributes, map(str.strip, cells), self._starts[1:], strict=False):
            if attribute is None or cell in _NO_DATA:
                continue
            if attribute == "SurplusPolicy":
                record[attribute] = literal(cell.lower())
            elif _NUMBER.fullmatch(cell):
                scale = _SECONDS_PER_HOUR if attribute == "WeightedAccumulatedUsage" else 1
                value = float(cell) * scale
                record[attribute] = literal(
                    int(value) if attribute in ("Floor", "Ceiling") and value.is_integer() else value
                )
            else:
                raise ParseError(
                    f"expected a number for {attribute}, but found {cell!r}", self._path, number, start + 1
                )
        return record

    def _cells(self, line: bytes) -> list[str]:
        return [line[start:end].decode(errors="replace") for start, end in pairwise([*self._starts, None])]

    def _identity(self, cell: str) -> dict[str, str]:
        name = cell.strip()
        if cell.startswith(" "):
            # A submitter is indented under its group, and printed without the group's name.
            name = name if self._group == _NO_GROUP else f"{self._group}.{name}"
            return {"Name": literal(name), "IsAccountingGroup": "false", "AccountingGroup": literal(self._group)}
        is_group = "@" not in name
        self._group = name if is_group else _NO_GROUP
        return {"Name": literal(name), "IsAccountingGroup": literal(is_group)}
