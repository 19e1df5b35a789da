"""The backtracking machine's instructions, and how pieces of a pattern combine into them.

Jumps are relative, so a fragment can be joined or repeated without being rewritten.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from math import inf
from typing import Any

from matchlog.errors import InputError

MAX_INSTRUCTIONS = 50_000

# An instruction is (opcode, a, b).
TEXT = 0  # Consume the bytes a.
ONE_OF = 1  # Consume one byte of the set a.
RUN = 2  # Consume between b[0] and b[1] bytes with the scanner a, most first.
FORK = 3  # Jump by a; on failure come back and jump by b.
JUMP = 4  # Jump by a.
CHECK = 5  # Fail unless a(subject, position).
MARK = 6  # Keep the position in register a.
CAPTURE = 7  # Group a runs from register b to the position.
AGAIN = 8  # Jump by b if the position has moved since register a was marked.
GUARD = 9  # Keep the number of open choices in register a.
COMMIT = 10  # Forget the choices opened since the guard in register a.
RETURN = 11  # Go back to the position in register a.
BEHIND = 12  # Step back a bytes.
ARRIVE = 13  # Fail unless the position is the one in register a.
SAME_AS = 14  # Consume what group a captured, ignoring case if b.
UNLESS_SET = 15  # Jump by b unless group a has captured.
FAIL = 16
MATCH = 17

# Registers 1 and up are the groups; the ones that the machine needs for itself count down from the end.
MATCH_START = 0
SEARCH_START = -1

Instruction = tuple[int, Any, Any]


class RegexError(InputError):
    """A pattern is malformed, too large, or uses a feature that is not supported."""


@dataclass(frozen=True)
class RegexProgram:
    code: tuple[Instruction, ...]
    groups: int
    registers: int


@dataclass(frozen=True)
class Fragment:
    """Code, with the fewest and most bytes that it can consume."""

    code: tuple[Instruction, ...] = ()
    shortest: int = 0
    longest: float = 0

    def within(self, before: Iterable[Instruction], after: Iterable[Instruction]) -> "Fragment":
        return Fragment((*before, *self.code, *after), self.shortest, self.longest)


def step(opcode: int, a: object = None, b: object = None, *, longest: float = 0) -> Fragment:
    return Fragment(((opcode, a, b),), 0, longest)


def one_of(members: frozenset[int]) -> Fragment:
    return Fragment(((TEXT, bytes(members), None) if len(members) == 1 else (ONE_OF, members, None),), 1, 1)


def sequence(parts: Sequence[Fragment]) -> Fragment:
    code: list[Instruction] = []
    for is_text, run in groupby(parts, lambda part: len(part.code) == 1 and part.code[0][0] == TEXT):
        instructions = (instruction for part in run for instruction in part.code)
        code += [(TEXT, b"".join(text for _, text, _ in instructions), None)] if is_text else instructions
    return Fragment(tuple(code), sum(part.shortest for part in parts), sum(part.longest for part in parts))


def either(branches: Sequence[Fragment]) -> Fragment:
    size = sum(len(branch.code) + 2 for branch in branches) - 2
    code: list[Instruction] = []
    for branch in branches[:-1]:
        code += [(FORK, 1, len(branch.code) + 2), *branch.code]
        code.append((JUMP, size - len(code), None))
    code += branches[-1].code
    return Fragment(tuple(code), min(each.shortest for each in branches), max(each.longest for each in branches))


def repeat(body: Fragment, least: int, most: float, *, lazy: bool, register: int) -> Fragment:
    longest = body.longest * most if body.longest and most else 0
    if not lazy and body.shortest == body.longest == len(body.code) == 1:
        return Fragment(((RUN, _scanner(frozenset(body.code[0][1])), (least, most)),), least, longest)

    def optional(size: int) -> Instruction:
        return (FORK, size + 1, 1) if lazy else (FORK, 1, size + 1)

    size = len(body.code)
    check_size(size * least + (size + 1) * (1 if most == inf else most - least))
    code: list[Instruction]
    if most == inf:
        # A round that consumes nothing is the last one, or the loop would never end.
        loop = [(MARK, register, None), *body.code, (AGAIN, register, 2), (JUMP, 2, None)]
        loop.append((FORK, 1, -len(loop)) if lazy else (FORK, -len(loop), 1))
        code = [*body.code * (least - 1), *loop] if least else [optional(len(loop)), *loop]
    else:
        code = list(body.code * least)
        for rounds_left in range(int(most) - least, 0, -1):
            code += [optional(rounds_left * (size + 1) - 1), *body.code]
    return Fragment(tuple(code), body.shortest * least, longest)


def atomic(body: Fragment, register: int) -> Fragment:
    return body.within([(GUARD, register, None)], [(COMMIT, register, None)])


def behind(branches: Sequence[Fragment]) -> Fragment:
    """Match one of the branches so that it ends where the machine is now."""
    if any(branch.longest != branch.shortest for branch in branches):
        raise RegexError("each branch of a look-behind must have a fixed length")
    return either([branch.within([(BEHIND, branch.shortest, None)], []) for branch in branches])


def look(body: Fragment, *, negated: bool, guard: int, origin: int) -> Fragment:
    """Test for the body without consuming it."""
    if negated:
        body = body.within([(FORK, 1, len(body.code) + 3)], [(COMMIT, guard, None), (FAIL, None, None)])
        return Fragment(((GUARD, guard, None), *body.code))
    return Fragment(((MARK, origin, None), *atomic(body, guard).code, (RETURN, origin, None)))


def if_captured(group: int | bytes, then: Fragment, otherwise: Fragment) -> Fragment:
    both = either([then, otherwise])
    return Fragment(((UNLESS_SET, group, len(then.code) + 2), *both.code[1:]), both.shortest, both.longest)


def check_size(instructions: float) -> None:
    if instructions > MAX_INSTRUCTIONS:
        raise RegexError(f"the pattern expands to more than {MAX_INSTRUCTIONS:,} instructions")


@lru_cache(maxsize=256)
def _scanner(members: frozenset[int]) -> Callable[..., re.Match[bytes] | None]:
    """Find where a run of these bytes ends. One class cannot backtrack, so `re` is safe for this."""
    return re.compile(b"[%s]*" % re.escape(bytes(sorted(members))) if members else b"").match
