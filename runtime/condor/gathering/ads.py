"""A schedd's history since the last run, and ads as `-long` prints them, without secrets."""

import re
from collections.abc import Iterator

from matchlog.classad.syntax import from_old_syntax
from matchlog.runtime.condor.bindings import Schedd, Texts, among, key_of
from matchlog.runtime.condor.privacy import without_secrets

#: The bindings return a whole answer at once, so a long history is fetched in parts.
_ADS_PER_CALL = 20_000
_IDENTITY = ["GlobalJobId", "ClusterId", "ProcId"]
_ESCAPE = re.compile(r"\\(.)")


class NewHistory:
    """The jobs that have left a schedd since the one whose `GlobalJobId` is `cursor`, as expression text."""

    def __init__(self, schedd: Schedd, cursor: str) -> None:
        self._schedd = schedd
        self._cursor = cursor
        listed = schedd.call("history", _is(cursor), -1, "true", _IDENTITY)
        self._jobs: list[Texts] = [ad for ad in reversed(listed) if ad.keys() >= {"globaljobid", "clusterid", "procid"}]
        #: Their `GlobalJobId`s, oldest first.
        self.ids = [ad["globaljobid"] for ad in self._jobs]

    def has_gap(self) -> bool:
        """Whether the schedd no longer has the job at which the last run stopped."""
        return bool(self._cursor and self.ids) and not self._schedd.call(
            "history", _is(""), 1, _is(self._cursor), _IDENTITY
        )

    def __iter__(self) -> Iterator[Texts]:
        """Their whole ads, oldest first."""
        for start in range(0, len(self.ids), _ADS_PER_CALL):
            jobs = self._jobs[start : start + _ADS_PER_CALL]
            wanted, until = {ad["globaljobid"] for ad in jobs}, self.ids[start - 1] if start else self._cursor
            found = self._schedd.call("history", _is(until), -1, among(set(map(key_of, jobs))), [])
            yield from (ad for ad in reversed(found) if ad.get("globaljobid") in wanted)


def _is(global_id: str) -> str:
    """With no id, it is true of no job. A schedd refuses a plain `false`."""
    return "GlobalJobId =?= " + (global_id or '""')


def long_form(ad: Texts) -> str:
    lines = (f"{name} = {old}\n" for name, text in sorted(without_secrets(ad).items()) if (old := _old_syntax(text)))
    return "".join(lines) + "\n"


def _old_syntax(text: str) -> str:
    """An empty string for the rare text that the old syntax cannot hold: a backslash that ends an inner string."""
    if "\\" not in text:
        return text
    old = _ESCAPE.sub(lambda escape: "\\" if escape[1] == "\\" else escape[0], text)
    return old if _ESCAPE.sub("", from_old_syntax(old)).count('"') == _ESCAPE.sub("", text).count('"') else ""
