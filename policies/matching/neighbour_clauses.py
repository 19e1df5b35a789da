"""Rechecks a slot that matched at the start of the cycle and has had new neighbours since, without its full ad."""

import re
from typing import NamedTuple

from matchlog.classad import ParseError, evaluate
from matchlog.classad.analysis import References, clauses
from matchlog.classad.compiler import simple_strings
from matchlog.classad.values import fold, is_true
from matchlog.policies.matching.autoclusters import Autocluster
from matchlog.policies.matching.job_ad import Texts
from matchlog.policies.matching.layout import PoolLayout, safe_references

_MEMBER = re.compile(r'(!?)member\(("[^"\\]*"|(?:my\.)?\w+), (?:target\.)?(\w+)\)', re.IGNORECASE | re.ASCII)


class _Membership(NamedTuple):
    is_negated: bool
    wanted: str
    neighbour_attr: str


class NeighbourClauses:
    """The clauses of a job's Requirements that read neighbour attributes.

    They decide the match alone if they read nothing else of the slot, and no other expression reads the neighbours.
    """

    def __init__(self, layout: PoolLayout, autocluster: Autocluster, now: float) -> None:
        self._job = autocluster.ad
        self._now = now
        self._neighbour_attrs = layout.neighbour_attrs
        self._verdicts: dict[tuple[tuple[str, str], ...], bool] = {}
        try:
            parts = clauses(autocluster.ad["requirements"])
        except ParseError:
            parts = []
        self._clauses = [part for part in parts if self._reads_neighbours(safe_references(part))]
        self._memberships = {part: self._as_membership(part) for part in self._clauses}
        others = " && ".join(["Requirements", *(f"({part})" for part in parts if part not in self._clauses)])
        is_read_elsewhere = layout.may_read(others, autocluster.ad | {"requirements": "true"}, self._reads_neighbours)
        reads_more = not all(self._reads_no_more(safe_references(part)) for part in self._clauses)
        # A slot's Requirements could read the job's, and through them the neighbour attributes.
        is_read_back = layout.may_read("Requirements", {}, lambda found: "requirements" in found.target)
        self._is_exact = bool(parts) and not (is_read_elsewhere or reads_more or is_read_back)

    def _reads_neighbours(self, found: References) -> bool:
        return not self._neighbour_attrs.keys().isdisjoint(found.names)

    def _reads_no_more(self, found: References) -> bool:
        own = found.my | (found.unscoped & self._job.keys())
        are_constants = not any(safe_references(self._job.get(name, "0")).names for name in own)
        is_plain = not (found.computes_names or found.changes_scope or found.is_random)
        return is_plain and are_constants and (found.target | (found.unscoped - own)) <= self._neighbour_attrs.keys()

    def verdict(self, neighbour_ad: Texts) -> bool | None:
        """Whether the slot still matches with those neighbour attributes. None if only its full ad can tell."""
        if not self._is_exact or len(neighbour_ad) < len(self._neighbour_attrs):
            return None
        key = tuple(neighbour_ad.items())
        if key not in self._verdicts:
            self._verdicts[key] = all(self._holds(part, neighbour_ad) for part in self._clauses)
        return self._verdicts[key]

    def _holds(self, clause: str, neighbour_ad: Texts) -> bool:
        """Each placement makes a new list, so the usual `member` clause is answered without compiling the list."""
        if (test := self._memberships[clause]) and (
            items := simple_strings(fold(neighbour_ad.get(test.neighbour_attr, "")))
        ) is not None:
            return (test.wanted in items) != test.is_negated
        return is_true(evaluate(clause, self._job, neighbour_ad, now=self._now))

    def _as_membership(self, clause: str) -> _Membership | None:
        if (found := _MEMBER.fullmatch(clause)) and fold(found[3]) not in self._job:
            wanted = evaluate(found[2], self._job, now=self._now)
            return _Membership(bool(found[1]), fold(wanted), fold(found[3])) if isinstance(wanted, str) else None
        return None
