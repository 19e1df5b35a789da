"""Caches results by the texts of the attributes that were read to compute them."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any, Generic, TypeVar

Result = TypeVar("Result")

EVERY_NAME = "\0"  # the key for a read of the whole ad; no attribute can have this name

_CAPACITY = 300_000  # branches


class RecordingTexts(Mapping[str, str]):
    """An ad's texts, recording in order each name that is read."""

    def __init__(self, texts: Mapping[str, str]) -> None:
        self.texts = texts
        self.names: list[str] = []

    def get(self, name: str, default: Any = None) -> Any:
        self.names.append(name)
        return self.texts.get(name, default)

    def __getitem__(self, name: str) -> str:
        self.names.append(name)
        return self.texts[name]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self.get(name) is not None

    def __iter__(self) -> Iterator[str]:
        self.names.append(EVERY_NAME)
        return iter(self.texts)

    def __len__(self) -> int:
        self.names.append(EVERY_NAME)
        return len(self.texts)


class _Branch(dict[Hashable, Any]):
    """Maps the text of the attribute `name` to the next branch, or to the result."""

    __slots__ = ("name",)
    name: str


class ReadMemo(Generic[Result]):
    """A decision tree for each computation, which reads a new ad's attributes in the order that the computation did."""

    def __init__(self) -> None:
        self._trees: dict[Hashable, Any] = {}
        self._branches = 0

    def get(self, computation: Hashable, text_of: Callable[[str], str | None]) -> Result | None:
        node = self._trees.get(computation)
        while type(node) is _Branch:
            node = node.get(text_of(node.name))
        return node

    def put(self, computation: Hashable, names: Iterable[str], texts: Mapping[str, str], result: Result) -> None:
        if EVERY_NAME in (distinct := dict.fromkeys(names)):
            return
        if self._branches > _CAPACITY:
            self._trees, self._branches = {}, 0
        branches, key = self._trees, computation
        for name in distinct:
            branch = branches.get(key)
            if type(branch) is not _Branch or branch.name != name:
                branch = branches[key] = _Branch()
                branch.name = name
                self._branches += 1
            branches, key = branch, texts.get(name)
        branches[key] = result
        self._branches += 1
