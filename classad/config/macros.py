"""The table of macros, and the expansion of `$(NAME)` and `$FUNCTION(...)` against it."""

import random
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from matchlog.classad.config.functions import FUNCTION_NAMES, call
from matchlog.classad.config.lines import Assignment, blame, excerpt
from matchlog.classad.errors import ParseError

MAX_MACRO_DEPTH = 100
MAX_VALUE_CHARS = 2**20
MAX_STEPS = 500_000
_CHARS_PER_STEP = 1000

# `$$(` is matched only so that it can be stepped over: it belongs to match time.
_OPENING = re.compile(rf"\$(\$|{FUNCTION_NAMES}|)\(")
_PARENTHESIS = re.compile(r"[()]")
_NAME = re.compile(r"[\w./]*", re.ASCII)
# Outside parentheses HTCondor allows only these in a default. With others, the text is not a reference at all.
_DEFAULT = re.compile(r"(?:[\w./$ ,\\:)]|\([^)]*+\))*+", re.ASCII)

# From a function's name ("" for a plain reference) and its body, to the replacement, or None to leave it in place.
Rewrite = Callable[[str, str], str | None]


class Macros:
    """Case-insensitive macros over defaults. A name is tried under each of `prefixes` before it is tried bare."""

    def __init__(
        self,
        defaults: Mapping[str, str],
        *,
        directory: Path,
        environ: Mapping[str, str],
        prefixes: tuple[str, ...] = (),
        seed: int = 0,
    ) -> None:
        self.table = {name.lower(): Assignment(name, text) for name, text in defaults.items()}
        self.directory = directory
        self.environ = environ
        self.prefixes = tuple(f"{prefix.lower()}." for prefix in prefixes)
        self.steps_left = MAX_STEPS
        self._seed = seed
        self._changes = 0
        self._draws = 0
        self._expanded: dict[str, str] = {}
        self._expanding: list[str] = []
        self._depth = 0

    def find(self, name: str) -> Assignment | None:
        """The assignment in force for a name."""
        key = name.lower()
        for prefix in self.prefixes:
            if found := self.table.get(prefix + key):
                return found
        return self.table.get(key)

    def unprefixed(self, name: str) -> str:
        """`X` for `NEGOTIATOR.X`, when reading as the negotiator."""
        return next((name[len(prefix) :] for prefix in self.prefixes if name.lower().startswith(prefix)), name)

    def put(self, assignment: Assignment) -> None:
        self.table[assignment.name.lower()] = assignment
        self._changes += 1
        self._expanded.clear()

    def remove(self, name: str) -> None:
        self.table.pop(name.lower(), None)
        self._expanded.clear()

    def assign(self, assignment: Assignment) -> None:
        """Set a macro. Its references to itself mean its old text; all others are expanded on use."""
        own_names = {assignment.name.lower(), self.unprefixed(assignment.name).lower()}

        def old_text(function: str, body: str) -> str | None:
            name, _, default = body.partition(":")
            if name.lower() not in own_names:
                return None
            if function:
                return call(function, body, self) if function.startswith("F") else None
            old = self.find(name)
            return old.text if old and old.text else default

        text = self.rewrite(assignment.text, old_text)
        self.put(assignment if text == assignment.text else replace(assignment, text=text, column=None))

    def value(self, name: str) -> str:
        """A macro's expanded text, which is empty if it is not set."""
        found = self.find(name)
        if found is None:
            return ""
        if "$" not in found.text:
            return found.text
        if found.name not in self._expanded:
            with blame(found.path, found.line):
                self._expanded[found.name] = self._expand_assignment(found)
        return self._expanded[found.name]

    def expand(self, text: str) -> str:
        if "$" not in text:
            return text
        if self._depth >= MAX_MACRO_DEPTH:
            raise ParseError(f"macros are nested more than {MAX_MACRO_DEPTH} deep")
        self._depth += 1
        try:
            return self.rewrite(text, self._resolve)
        finally:
            self._depth -= 1

    def rewrite(self, text: str, replacement: Rewrite) -> str:
        """Replace references from left to right. One that is left in place is searched for inner ones."""
        pieces, size = [], 0
        for piece in self._pieces(text, replacement):
            size += len(piece)
            if size > MAX_VALUE_CHARS:
                raise ParseError(f"a value grows past {MAX_VALUE_CHARS:,} characters")
            pieces.append(piece)
        self.spend(size // _CHARS_PER_STEP)
        return "".join(pieces)

    def spend(self, steps: int) -> None:
        self.steps_left -= steps
        if self.steps_left < 0:
            raise ParseError(f"reading this takes more than the {MAX_STEPS:,} steps allowed")

    def random(self) -> random.Random:
        """A random generator seeded by the call's place in the file, so that the order of lookups cannot change it."""
        self._draws += 1
        return random.Random(f"{self._seed} {self._changes} {self._expanding[-1:]} {self._draws}")

    def _expand_assignment(self, assignment: Assignment) -> str:
        if assignment.name in self._expanding:
            loop = [*self._expanding[self._expanding.index(assignment.name) :], assignment.name]
            raise ParseError(f"macros refer to each other in a loop: {' -> '.join(loop)}")
        self._expanding.append(assignment.name)
        outer_draws, self._draws = self._draws, 0
        try:
            return self.expand(assignment.text)
        finally:
            self._expanding.pop()
            self._draws = outer_draws

    def _pieces(self, text: str, replacement: Rewrite) -> Iterator[str]:
        copied = position = 0
        while opening := _OPENING.search(text, position):
            position = opening.end()
            if opening[1] == "$" or (end := self._closing(text, position)) is None:
                continue
            if (new := replacement(opening[1], text[position:end])) is not None:
                yield text[copied : opening.start()]
                yield new
                copied = position = end + 1
        yield text[copied:]

    def _closing(self, text: str, start: int) -> int | None:
        depth = 1
        for parenthesis in _PARENTHESIS.finditer(text, start):
            self.spend(1)
            depth += 1 if parenthesis[0] == "(" else -1
            if depth == 0:
                self.spend((parenthesis.start() - start) // _CHARS_PER_STEP)
                return parenthesis.start()
        self.spend((len(text) - start) // _CHARS_PER_STEP)
        return None

    def _call(self, function: str, body: str) -> str:
        self._depth += 1  # A call takes twice as much of Python's stack as a reference.
        try:
            return call(function, self.expand(body), self)
        except ValueError as error:
            raise ParseError(f"cannot expand {excerpt(f'${function}({body})')}: {error}") from None
        finally:
            self._depth -= 1

    def _resolve(self, function: str, body: str) -> str | None:
        if function not in ("", "ENV"):
            return self._call(function, body)
        if "$" in body.partition(":")[0]:
            body = self.expand(body)
        name, colon, default = body.partition(":")
        if not _NAME.fullmatch(name) or not _DEFAULT.fullmatch(default):
            return None
        if function:
            return self.environ[name] if name in self.environ else self.expand(default) if colon else "UNDEFINED"
        if name.upper() == "DOLLAR":
            return "$"
        found = self.find(name)
        return self.value(name) if found and found.text else self.expand(default)
