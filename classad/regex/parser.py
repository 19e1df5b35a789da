"""Turn a pattern into a program, in one pass."""

from math import inf

from matchlog.classad.regex import bytesets, program
from matchlog.classad.regex.program import Fragment, Instruction, RegexError, RegexProgram, one_of, step
from matchlog.classad.regex.scanner import Scanner

MAX_PATTERN_BYTES = 32_768
MAX_NESTING = 50
MAX_REPEAT = 65_535

_NAME = rb"[A-Za-z_]\w*"
_GROUP = rb"[+-]?\d{1,5}|" + _NAME
_QUANTIFIER = rb"[*+?]|\{(\d+)(?:(,)(\d*))?\}"
_SHORT_QUANTIFIERS = {b"*": (0, inf), b"+": (1, inf), b"?": (0, 1)}
_REFERENCE = rb"k<(%s)>|k'(%s)'|k\{(%s)\}|g\{(%s)\}|g([+-]?\d{1,5})" % (_NAME, _NAME, _NAME, _GROUP)


def parse(pattern: bytes, options: frozenset[str]) -> RegexProgram:
    if len(pattern) > MAX_PATTERN_BYTES:
        raise RegexError(f"the pattern is longer than {MAX_PATTERN_BYTES:,} bytes")
    return _Parser(pattern, options).whole()


class _Parser(Scanner):
    def __init__(self, pattern: bytes, options: frozenset[str]) -> None:
        super().__init__(pattern, options)
        self.depth = 0
        self.size = 0  # Instructions in the finished parts of all open groups.
        self.groups = 0
        self.names: dict[bytes, int] = {}
        self.last_register = program.SEARCH_START

    def whole(self) -> RegexProgram:
        body = program.either(self._branches())
        if self.take(rb"\)"):
            raise self.error("this ) closes nothing")
        code = (*map(self._resolve, body.code), (program.MATCH, None, None))
        return RegexProgram(code, self.groups, 1 + self.groups - self.last_register)

    def _resolve(self, instruction: Instruction) -> Instruction:
        """References may point forwards, so they are checked last."""
        opcode, group, b = instruction
        if opcode not in (program.SAME_AS, program.UNLESS_SET):
            return instruction
        number = self.names.get(group, 0) if isinstance(group, bytes) else group
        if not 1 <= number <= self.groups:
            raise RegexError("the pattern refers to a group that it does not have")
        return opcode, number, b

    def _register(self) -> int:
        self.last_register -= 1
        return self.last_register

    def _branches(self, *, share_numbers: bool = False) -> list[Fragment]:
        size_before, first_group, last_group = self.size, self.groups, self.groups
        branches = [self._sequence()]
        while self.take(rb"\|"):
            if share_numbers:
                last_group, self.groups = max(last_group, self.groups), first_group
            branches.append(self._sequence())
        self.size, self.groups = size_before, max(last_group, self.groups)
        return branches

    def _sequence(self) -> Fragment:
        parts = []
        self._skip_ignored()
        while self.at < len(self.pattern) and not self.sees(rb"[|)]"):
            parts.append(self._bare_item() or self._quantified(self._atom()))
            self.size += len(parts[-1].code)
            program.check_size(self.size)
            self._skip_ignored()
        return program.sequence(parts)

    def _skip_ignored(self) -> None:
        self.skip_quote_marks()
        while not self.quoting and self.take(rb"\(\?#[^)]*\)" + (rb"|[\s\x85]+|#.*" if "x" in self.options else b"")):
            self.skip_quote_marks()

    def _bare_item(self) -> Fragment | None:
        """Read something that cannot be repeated: an anchor, or a change of options."""
        if self.quoting:
            return None
        if self.take(rb"\^"):
            return step(program.CHECK, bytesets.at_line_start if "m" in self.options else bytesets.at_start)
        if self.take(rb"\$"):
            return step(program.CHECK, bytesets.at_line_end if "m" in self.options else bytesets.at_last_line_end)
        if anchor := self.take(rb"\\([AzZbB])"):
            return step(program.CHECK, bytesets.ANCHORS[anchor[1]])
        if self.take(rb"\\G"):
            return step(program.ARRIVE, program.SEARCH_START)
        if self.take(rb"\\K"):
            return step(program.MARK, program.MATCH_START)
        return Fragment() if self._change_options(rb"\(\?%s\)") else None

    def _change_options(self, syntax: bytes) -> bool:
        if change := self.take(syntax % rb"(?!\^\w*-)(\^?)([imnsxU]*)(?:-([imnsxU]*))?"):
            kept = self.options - set("imnsx") if change[1] else self.options
            self.options = (kept | set(change[2].decode())) - set((change[3] or b"").decode())
        return change is not None

    def _quantified(self, body: Fragment) -> Fragment:
        self._skip_ignored()
        if self.quoting or not (found := self.take(_QUANTIFIER)):
            return body
        if found[0] in _SHORT_QUANTIFIERS:
            least, most = _SHORT_QUANTIFIERS[found[0]]
        else:
            least = self._count(found[1])
            most = self._count(found[3]) if found[3] else inf if found[2] else least
        if least > most:
            raise self.error("the numbers in {} are out of order")
        self._skip_ignored()
        if not self.quoting and self.take(rb"\+"):
            greedy = program.repeat(body, least, most, lazy=False, register=self._register())
            return program.atomic(greedy, self._register())
        lazy = bool(not self.quoting and self.take(rb"\?")) != ("U" in self.options)
        return program.repeat(body, least, most, lazy=lazy, register=self._register())

    def _count(self, digits: bytes) -> int:
        if float(digits) > MAX_REPEAT:
            raise self.error(f"a number in {{}} is greater than {MAX_REPEAT:,}")
        return int(float(digits))

    def _atom(self) -> Fragment:
        if self.sees(_QUANTIFIER):
            raise self.error("there is nothing here to repeat")
        byte = self.next_byte("a character")
        match None if self.quoting else byte:
            case b"(":
                return self._group()
            case b"[":
                return one_of(self.bracketed_class())
            case b".":
                return one_of(bytesets.ANY if "s" in self.options else bytesets.NOT_NEWLINE)
            case b"\\":
                return self._escaped_atom()
        return one_of(self.cased(ord(byte)))

    def _escaped_atom(self) -> Fragment:
        if self.take(b"N"):
            return one_of(bytesets.NOT_NEWLINE)
        if self.take(b"R"):
            crlf = Fragment(((program.TEXT, b"\r\n", None),), 2, 2)
            return program.atomic(program.either([crlf, one_of(bytesets.ESCAPED[b"v"])]), self._register())
        if reference := self.take(_REFERENCE):
            return self._back_reference(b"".join(reference.groups(b"")))
        # \12 is an octal code unless the pattern has had twelve groups.
        number = self.peek(rb"[1-9]\d{0,5}")
        if number and (int(number[0]) <= max(9, self.groups) or number[0].startswith((b"8", b"9"))):
            self.at = number.end()
            return self._back_reference(number[0])
        return one_of(self.cased(self.escape()))

    def _back_reference(self, label: bytes) -> Fragment:
        return step(program.SAME_AS, self._referent(label), "i" in self.options, longest=inf)

    def _referent(self, label: bytes) -> int | bytes:
        if label.startswith((b"+", b"-")):
            return int(label) and self.groups + int(label) + (int(label) < 0)
        return int(label) if label.isdigit() else label

    def _group(self) -> Fragment:
        if self.depth == MAX_NESTING:
            raise self.error(f"groups are nested more than {MAX_NESTING} deep")
        outer_options = self.options
        self.depth += 1
        group = self._group_contents()
        self.next_byte(")")
        self.depth -= 1
        self.options = outer_options
        return group

    def _group_contents(self) -> Fragment:
        if named := self.take(rb"\?(?:P?<(%s)>|'(%s)')" % (_NAME, _NAME)):
            if self.names.setdefault(named[1] or named[2], self.groups + 1) != self.groups + 1:
                raise self.error("two groups have the same name")
            return self._capture()
        if look := self.take(rb"\?(<?)([=!])"):
            branches = self._branches()
            body = program.behind(branches) if look[1] else program.either(branches)
            return program.look(body, negated=look[2] == b"!", guard=self._register(), origin=self._register())
        if self.take(rb"\?>"):
            return program.atomic(program.either(self._branches()), self._register())
        if self.take(rb"\?\|"):
            return program.either(self._branches(share_numbers=True))
        if reference := self.take(rb"\?P=(%s)(?=\))" % _NAME):
            return self._back_reference(reference[1])
        if condition := self.take(rb"\?\((?:(%s)|<(%s)>|'(%s)')\)" % (_GROUP, _NAME, _NAME)):
            return self._conditional(self._referent(b"".join(condition.groups(b""))))
        if self._change_options(rb"\?%s:"):
            return program.either(self._branches())
        if self.take(rb"[?*]"):
            raise self.error("this kind of group is not supported")
        return program.either(self._branches()) if "n" in self.options else self._capture()

    def _capture(self) -> Fragment:
        self.groups += 1
        group, start = self.groups, self._register()
        body = program.either(self._branches())
        return body.within([(program.MARK, start, None)], [(program.CAPTURE, group, start)])

    def _conditional(self, group: int | bytes) -> Fragment:
        then, *others = self._branches()
        if len(others) > 1:
            raise self.error("a conditional group has more than two branches")
        return program.if_captured(group, then, others[0] if others else Fragment())
