"""Finds every attribute that an expression may read, directly or not, when one job is matched with any row."""

from typing import NamedTuple

from matchlog.classad.analysis import References
from matchlog.classad.columns.single_row import Side
from matchlog.classad.columns.store import Store, Texts, attribute_references

_MAX_COLUMNS = 200


class Footprint(NamedTuple):
    columns: tuple[str, ...] | None  # None if only an evaluation can show what it reads
    job: tuple[tuple[str, str], ...]  # the job's attributes that it may read
    reads_time: bool


class _Search:
    def __init__(self, store: Store, job: Texts) -> None:
        self.store = store
        self.job = job
        self.job_texts: dict[str, str | None] = {}
        self.columns: set[str] = set()
        self.pending: list[tuple[References, Side]] = []
        self.complete = True

    def visit_job(self, name: str) -> bool:
        """True if the job has the attribute."""
        if name not in self.job_texts:
            text = self.job_texts[name] = self.job.get(name)
            if text is not None:
                self.pending.append((attribute_references(text), "job"))
        return self.job_texts[name] is not None

    def visit_column(self, name: str) -> None:
        self.complete &= len(self.columns) < _MAX_COLUMNS
        if name not in self.columns and self.complete:
            self.columns.add(name)
            column = self.store.column(name)
            self.complete = not column.overflowed
            self.pending += [(attribute_references(text), "slot") for text in column.expressions.values()]

    def visit(self, found: References, side: Side, either_side: bool) -> None:
        of_slot, of_job = (found.my, found.target) if side == "slot" else (found.target, found.my)
        for name in found.names if either_side else of_slot:
            self.visit_column(name)
        for name in found.names if either_side else of_job:
            self.visit_job(name)
        for name in found.unscoped:
            if not self.visit_job(name) or side == "slot":
                self.visit_column(name)


def footprint(root: References, side: Side, store: Store, job: Texts, either_side: bool = False) -> Footprint | None:
    """The attributes that the expression may read. None if their names are computed, or too many to list."""
    search = _Search(store, job)
    search.pending.append((root, side))
    reads_time = False
    while search.pending and search.complete:
        found, written_in = search.pending.pop()
        if found.computes_names:
            return None
        if found.changes_scope and not either_side:
            return footprint(root, side, store, job, either_side=True)
        reads_time |= found.reads_time
        search.visit(found, written_in, either_side)
    texts = sorted((name, text) for name, text in search.job_texts.items() if text is not None)
    return Footprint(tuple(sorted(search.columns)), tuple(texts), reads_time) if search.complete else None
