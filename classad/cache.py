"""A bounded cache of values computed from text."""

from collections.abc import Callable
from typing import TypeVar

Item = TypeVar("Item")

_CAPACITY = 2_000_000  # characters
_OVERHEAD = 40  # what an entry counts for besides its text


class TextCache(dict[str, Item]):
    """`cache[text]` builds the item at first use. A hit costs one dict look-up, and a full cache starts afresh.

    The bound is on the texts' total length, since what is built from a text grows with it.
    """

    def __init__(self, build: Callable[[str], Item]) -> None:
        self._build = build
        self._used = 0

    def __missing__(self, text: str) -> Item:
        item = self._build(text)
        if self._used > _CAPACITY:
            self.clear()
            self._used = 0
        self._used += len(text) + _OVERHEAD
        self[text] = item
        return item
