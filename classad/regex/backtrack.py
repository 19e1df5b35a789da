"""Run a program by backtracking. Open choices are kept in a list, so a long subject cannot overflow the stack."""

from collections.abc import Callable, Iterator
from typing import Any

from matchlog.classad.regex import program as op
from matchlog.classad.regex.bytesets import at_start
from matchlog.classad.regex.program import RegexProgram

Spans = tuple[tuple[int, int] | None, ...]

_STEPS_PER_REPORT = 256
_BYTES_PER_STEP = 32  # Scanning and comparing run in C, so they cost far less than an instruction.


class Pattern:
    """A compiled regular expression."""

    def __init__(self, program: RegexProgram) -> None:
        self._program = program

    def search(
        self, subject: bytes, start: int = 0, *, anchored_whole: bool = False, spend: Callable[[int], None]
    ) -> Spans | None:
        """The spans of the first match at or after `start` and of its groups, or None.

        With `anchored_whole`, the match must run from `start` to the end of the subject.
        `spend` is told of the steps as they are taken, and stops the search by raising.
        """
        search = _Search(self._program, subject, start, anchored_whole, spend)
        spans = next(filter(None, map(search.match_at, search.candidates())), None)
        spend(search.unreported_steps)
        return spans


class _Search:
    def __init__(
        self, program: RegexProgram, subject: bytes, start: int, anchored_whole: bool, spend: Callable[[int], None]
    ) -> None:
        self.program = program
        self.subject = subject
        self.start = start
        self.anchored_whole = anchored_whole
        self.spend = spend
        self.registers: list[Any] = [None] * program.registers
        self.registers[op.SEARCH_START] = start
        self.unreported_steps = 1 + program.registers // _BYTES_PER_STEP

    def candidates(self) -> Iterator[int]:
        """The positions at which a match could start."""
        opcode, operand, _ = self.program.code[0]
        last = self.start if self.anchored_whole or operand is at_start else len(self.subject)
        at = self.start
        while at <= min(last, len(self.subject)):
            if opcode == op.TEXT and not self.anchored_whole:
                found = self.subject.find(operand[:_BYTES_PER_STEP], at)
                self.unreported_steps += ((last if found < 0 else found) - at) // _BYTES_PER_STEP
                if found < 0:
                    return
                at = found
            yield at
            at += 1

    def match_at(self, at: int) -> Spans | None:
        # This is one long loop because a call per instruction would double the cost of every match.
        code, subject, registers, steps = self.program.code, self.subject, self.registers, self.unreported_steps
        registers[op.MATCH_START] = at
        # A choice resumes at one instruction, from each position of a range in turn, highest first.
        choices: list[tuple[int, int, int, int]] = []  # Instruction, lowest, highest, length of `undo`.
        undo: list[tuple[int, Any]] = []  # Register, earlier value.
        here = 0
        while True:
            steps += 1
            if steps >= _STEPS_PER_REPORT:
                self.spend(steps)
                steps = 0
            opcode, a, b = code[here]
            passed, jump = True, 1
            if opcode == op.TEXT:
                passed = subject.startswith(a, at)
                at += len(a)
                steps += len(a) // _BYTES_PER_STEP
            elif opcode == op.ONE_OF:
                passed = at < len(subject) and subject[at] in a
                at += 1
            elif opcode == op.RUN:
                lowest, end = at + b[0], a(subject, at, min(len(subject), at + b[1])).end()
                steps += (end - at) // _BYTES_PER_STEP
                passed, at = end >= lowest, end
                if end > lowest:
                    choices.append((here + 1, lowest, end - 1, len(undo)))
            elif opcode == op.FORK:
                choices.append((here + b, at, at, len(undo)))
                jump = a
            elif opcode == op.JUMP:
                jump = a
            elif opcode == op.CHECK:
                passed = a(subject, at)
            elif opcode in (op.MARK, op.CAPTURE, op.GUARD):
                undo.append((a, registers[a]))
                registers[a] = at if opcode == op.MARK else len(choices) if opcode == op.GUARD else (registers[b], at)
            elif opcode == op.AGAIN:
                jump = 1 if at == registers[a] else b
            elif opcode == op.COMMIT:
                del choices[registers[a] :]
            elif opcode == op.RETURN:
                at = registers[a]
            elif opcode == op.BEHIND:
                at -= a
                passed = at >= 0
            elif opcode == op.ARRIVE:
                passed = at == registers[a]
            elif opcode == op.SAME_AS:
                passed, size = self._repeats(registers[a], at, ignore_case=b)
                at += size
                steps += size // _BYTES_PER_STEP
            elif opcode == op.UNLESS_SET:
                jump = 1 if registers[a] else b
            elif opcode == op.MATCH and (at == len(subject) or not self.anchored_whole):
                self.unreported_steps = steps
                return (min(registers[op.MATCH_START], at), at), *registers[1 : self.program.groups + 1]
            else:
                passed = False

            if passed:
                here += jump
                continue
            exhausted = not choices
            here, lowest, at, kept = (0, 0, 0, 0) if exhausted else choices.pop()
            if at > lowest:
                choices.append((here, lowest, at - 1, kept))
            while len(undo) > kept:
                register, registers[register] = undo.pop()
            if exhausted:
                self.unreported_steps = steps
                return None

    def _repeats(self, span: tuple[int, int] | None, at: int, *, ignore_case: bool) -> tuple[bool, int]:
        """Whether the captured text comes again at this position, and its length."""
        if span is None:
            return False, 0
        captured = self.subject[span[0] : span[1]]
        ahead = self.subject[at : at + len(captured)]
        return (captured.lower() == ahead.lower() if ignore_case else captured == ahead), len(captured)
