"""Finds what installed packages register under matchlog's entry-point groups. Listing them imports none of them."""

from typing import TYPE_CHECKING

from matchlog.errors import MatchlogError

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

POLICIES = "matchlog.policies"
READERS = "matchlog.readers"


def registered_names(group: str) -> list[str]:
    return sorted({entry.name.lower() for entry in _entry_points(group)})


def registered(group: str, name: str) -> "EntryPoint | None":
    """The entry point of that name, in any letter case. A name that two packages register differently is refused."""
    entries = {entry.value: entry for entry in _entry_points(group) if entry.name.lower() == name.lower()}
    if len(entries) > 1:
        raise MatchlogError(f"{name} is registered more than once: write {' or '.join(sorted(entries))} in its place")
    return next(iter(entries.values()), None)


def _entry_points(group: str) -> "tuple[EntryPoint, ...]":
    from importlib.metadata import entry_points  # Slow to import, and most commands never need it.

    return tuple(entry_points(group=group))
