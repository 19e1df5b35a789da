"""The statements that configuration and submit files share: assignments, `include`, `use`, `error`, `warning`."""

import re
from collections.abc import Iterator
from pathlib import Path

from matchlog.classad.config.conditions import Conditions
from matchlog.classad.config.lines import Assignment, Line, blame, excerpt, join_lines
from matchlog.classad.config.macros import Macros
from matchlog.classad.config.templates import split_templates, template_lines
from matchlog.classad.errors import ParseError
from matchlog.errors import InputError
from matchlog.textfile import Errors, read_lines

MAX_INCLUDE_DEPTH = 20
_STEPS_PER_FILE = 100

_DIRECTIVE = re.compile(r"@?(include|use|error|warning)(\s[^:=]*+)?:\s*(.*)", re.IGNORECASE)
_ASSIGNMENT = re.compile(r"((?:\$\([^()\s]*+\)|@(?!=)|[^\s=:@])++)\s*+([^=:@]*+)(@=|=|:)\s*(.*)")
_NAME = re.compile(r"[\w./*]+", re.ASCII)


def refuse_command(command: str) -> ParseError:
    return ParseError(f"this would run the command {excerpt(command)}, and matchlog runs nothing that a file names")


class Reader:
    """Applies files to a table of macros, one statement at a time."""

    decoding_errors: Errors = "backslashreplace"

    def __init__(self, macros: Macros) -> None:
        self.macros = macros
        self.assignments: list[Assignment] = []
        self.files: list[str] = []
        self.warnings: list[str] = []
        self._depth = 0
        self._template: str | None = None

    def read(self, path: Path) -> None:
        self.macros.spend(_STEPS_PER_FILE)
        self.files.append(str(path))
        try:
            self._run(join_lines(self._metered(path), str(path)))
        except InputError as error:
            raise ParseError(error.cause, error.path or path, error.line, error.column) from None

    def locate(self, name: str) -> Path | None:
        """Find a file or folder. For another host's absolute path, use the file of that name beside the first file."""
        path = self.macros.directory / name
        try:
            if path.exists():
                return path
            copy = self.macros.directory / path.name
            return copy if Path(name).is_absolute() and copy.exists() and str(copy) not in self.files else None
        except OSError as error:
            raise ParseError(f"cannot open {excerpt(name)}: {error.strerror}") from None

    def read_named(self, path: Path) -> None:
        """Read a file that another names. A pipe or a device there could block for ever."""
        if path.is_file():
            self.read(path)
        elif path != Path("/dev/null"):
            raise ParseError(f"{path} is not a plain file")

    def statement(self, line: Line, following: Iterator[Line]) -> None:
        """Apply one statement, which may take more lines from `following`."""
        if directive := _DIRECTIVE.fullmatch(line.text):
            self._directive(line, directive[1].lower(), (directive[2] or "").strip(), directive[3].strip())
        elif assignment := _ASSIGNMENT.fullmatch(line.text):
            name, stray, operator, text = assignment.groups()
            if stray or operator == ":":
                self.irregular_assignment(line, name)
            self.assign(line, self.macros.expand(name), _block(line, text, following) if operator == "@=" else text)
        elif not re.fullmatch(r"\[\S*", line.text):  # HTCondor skips [section] headings.
            raise line.error(f"expected NAME = value, found {excerpt(line.text)}")

    def irregular_assignment(self, line: Line, name: str) -> None:
        """`NAME : value` and `NAME more words = value`, which HTCondor lets pass in a configuration."""
        self.warnings.append(line.warning(f"{excerpt(line.text)} is not NAME = value; like HTCondor, this sets {name}"))

    def assign(self, line: Line, name: str, text: str) -> None:
        if not _NAME.fullmatch(name):
            raise line.error(f"{excerpt(name)} is not a valid name: use letters, digits, underscores and dots")
        is_in_line = line.indent is not None and line.text.endswith(text)
        column = (line.indent or 0) + len(line.text) - len(text) + 1 if is_in_line else None
        assignment = Assignment(name, text, line.path, line.number, column, self._template)
        self.macros.assign(assignment)
        self.assignments.append(assignment)

    def _metered(self, path: Path) -> Iterator[str]:
        for number, text in enumerate(read_lines(path, self.decoding_errors), 1):
            with blame(str(path), number):
                self.macros.spend(1 + len(text) // 1000)
            yield text

    def _run(self, lines: Iterator[Line]) -> None:
        conditions = Conditions(self.macros)
        for line in lines:
            with blame(line.path, line.number):
                if conditions.consume(line):
                    continue
                if conditions.is_active:
                    self.statement(line, lines)
                elif (skipped := _ASSIGNMENT.fullmatch(line.text)) and skipped[3] == "@=":
                    _block(line, skipped[4], lines)
        conditions.close()

    def _directive(self, line: Line, keyword: str, options: str, rest: str) -> None:
        if keyword == "error":
            raise line.error(f"the file stops with an error: {self.macros.expand(rest)}")
        if keyword == "warning":
            self.warnings.append(line.warning(self.macros.expand(rest)))
            return
        if self._depth >= MAX_INCLUDE_DEPTH:
            raise line.error(f"includes are nested more than {MAX_INCLUDE_DEPTH} deep: does a file include itself?")
        self._depth += 1
        if keyword == "include":
            self._include(options.split(), self.macros.expand(rest).strip())
        else:
            self._use(line, self.macros.expand(options), rest)
        self._depth -= 1

    def _include(self, options: list[str], name: str) -> None:
        words = [option.lower() for option in options]
        if "command" in words or "output" in words or name.endswith("|"):
            raise refuse_command(name.rstrip("| "))
        if words not in ([], ["ifexist"], ["ifexists"]):
            raise ParseError(f"expected 'include : FILE' or 'include ifexist : FILE', found {excerpt(options[0])}")
        if name and (path := self.locate(name)):
            self.read_named(path)
        elif not words:
            raise ParseError(f"the included file {name!r} does not exist")

    def _use(self, line: Line, category: str, templates: str) -> None:
        outer = self._template
        for name, arguments in split_templates(templates):
            template = f"{category}:{self.macros.expand(name)}"
            texts = template_lines(template, arguments, self.macros)
            if texts is None:
                self.warnings.append(line.warning(f"the knobs of 'use {template}' are not modelled, and stay unset"))
                continue
            self.macros.spend(len(texts))
            self._template = outer or template
            self._run(Line(text, line.path, line.number) for text in texts)
        self._template = outer


def _block(opening: Line, tag: str, following: Iterator[Line]) -> str:
    texts: list[str] = []
    for line in following:
        if line.text == f"@{tag}":
            return "\n".join(texts)
        texts.append(line.text)
    raise opening.error(f"this block has no closing {excerpt(f'@{tag}')}")
