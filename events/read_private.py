"""Reads entries and jobs with their private parts restored, where this login may read them."""

from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec.structs import replace

from matchlog.events.batch import Entry
from matchlog.events.logs import Log, LogDamaged
from matchlog.events.model import Job, PrivateRef
from matchlog.events.private import PrivatePart, join, join_format_1, join_job, placeholder
from matchlog.events.state import PoolState

#: Parts are fetched for this many entries at a time.
_PAGE_ENTRIES = 5_000


def revealed_entries(log: Log, after: int = 0) -> Iterator[Entry]:
    """`log.entries` with private parts, for people and startds. A policy must get only the public entries."""
    for page in pages(log.entries(after)):
        yield from revealed_page(log, page)


def revealed_page(log: Log, page: list[Entry]) -> list[Entry]:
    parts = log.private_parts(entry.private for entry in page)
    return [revealed(entry, parts.get(entry.private)) if entry.private else entry for entry in page]


def pages(entries: Iterator[Entry]) -> Iterator[list[Entry]]:
    """Entries in lists. If the log is damaged, the intact entries are yielded before the error is raised."""
    while True:
        page: list[Entry] = []
        try:
            page.extend(islice(entries, _PAGE_ENTRIES))
        except LogDamaged:
            yield page
            raise
        if not page:
            return
        yield page


def revealed(entry: Entry, part: PrivatePart | None) -> Entry:
    if part is None:
        return entry
    return replace(entry, event=(join if entry.format_version > 1 else join_format_1)(entry.event, part))


def revealed_jobs(log: Log, jobs: Iterable[Job]) -> list[Job]:
    jobs = list(jobs)
    parts = log.private_parts(
        ref for job in jobs for ref in (job.private_request, job.private_reason, job.private_result)
    )
    return [join_job(job, parts) for job in jobs]


def revealed_texts(log: Log, texts: Iterable[str], reasons: Iterable[PrivateRef | None]) -> list[str]:
    """The texts, with those private reasons in place of their placeholders."""
    texts = list(texts)
    for ref, part in log.private_parts(reasons).items():
        texts = [text.replace(placeholder(ref.position), part.reason) for text in texts]
    return texts


def reveal_state(log: Log, state: PoolState) -> PoolState:
    """Restore the private parts of every job in the state, in place."""
    for job in revealed_jobs(log, state.jobs.values()):
        state.replace_job(job)
    return state
