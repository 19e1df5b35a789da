"""A DAGMan file: its nodes, and what `PARENT`, `VARS`, `RETRY` and `PRIORITY` say of each. All else is refused."""

import re
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

from matchlog.classad.config.lines import Assignment, Line, excerpt, join_lines
from matchlog.errors import InputError
from matchlog.textfile import FilePath, read_lines
from matchlog.words import suggestion

MAX_NODES, MAX_EDGES = 100_000, 1_000_000

_ALL_NODES = "ALL_NODES"
_VARIABLE = re.compile(r'\s*(\+?[\w.]+)\s*=\s*"((?:[^"\\]|\\.)*)"', re.ASCII)


@dataclass
class Node:
    name: str
    line: Line
    submit_file: str
    directory: str = ""
    parents: dict[str, None] = field(default_factory=dict)
    #: Macros that are set before the submit file's lines, and those that are set after them.
    prepended: dict[str, Assignment] = field(default_factory=dict)
    appended: dict[str, Assignment] = field(default_factory=dict)
    retries: int = 0
    priority: int = 0


def read_dag(path: FilePath) -> list[Node]:
    """The nodes, each after its parents, and otherwise in the file's order."""
    lines = list(join_lines(read_lines(path, "surrogateescape"), str(path)))
    for line in lines:
        if (keyword := line.text.split()[0].upper()) not in ("JOB", *_COMMANDS):
            taken = "only JOB, PARENT, VARS, RETRY and PRIORITY"
            raise line.error(f"a matchlog pool does not take {excerpt(keyword)} in a DAG: it takes {taken}")
    dag = _Dag()
    for line in sorted(lines, key=lambda line: line.text.split()[0].upper() != "JOB"):  # As DAGMan, nodes first.
        keyword, *words = line.text.split()
        _COMMANDS.get(keyword.upper(), _Dag.job)(dag, line, words)
    if not dag.nodes:
        raise InputError("the DAG has no JOB", path)
    return dag.in_order()


class _Dag:
    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self._edges = 0

    def job(self, line: Line, words: list[str]) -> None:
        if len(words) < 2:
            raise line.error("expected JOB NAME SUBMIT_FILE")
        name, submit_file, *options = words
        if name in self.nodes or name.upper() in ("PARENT", "CHILD", _ALL_NODES):
            raise line.error(f"the name {excerpt(name)} is taken")
        if submit_file.startswith(("{", "@=")):
            raise line.error("a matchlog pool does not take a submit description inside a DAG: put it in a file")
        has_directory = len(options) >= 2 and options[0].upper() == "DIR"
        if rest := options[2 * has_directory :]:
            raise line.error(f"a matchlog pool does not take {excerpt(rest[0])} after a JOB's file, only DIR FOLDER")
        if len(self.nodes) == MAX_NODES:
            raise line.error(f"a DAG may have at most {MAX_NODES:,} nodes")
        self.nodes[name] = Node(name, line, submit_file, options[1] if has_directory else "")

    def parent(self, line: Line, words: list[str]) -> None:
        split = next((index for index, word in enumerate(words) if word.upper() == "CHILD"), 0)
        if not 0 < split < len(words) - 1:
            raise line.error("expected PARENT NAMES CHILD NAMES")
        self._edges += split * (len(words) - split - 1)
        if self._edges > MAX_EDGES:
            raise line.error(f"a DAG may have at most {MAX_EDGES:,} dependencies")
        parents = dict.fromkeys(self._node(line, name).name for name in words[:split])
        for name in words[split + 1 :]:
            self._node(line, name).parents |= parents

    def variables(self, line: Line, words: list[str]) -> None:
        place = words[1].upper() if len(words) > 2 and words[1].upper() in ("PREPEND", "APPEND") else ""
        text = "".join(line.text.split(maxsplit=3 if place else 2)[3 if place else 2 :])
        if not text or _VARIABLE.sub("", text).strip():
            raise line.error('expected VARS NAME MACRO="VALUE" ..., with each value in double quotes')
        for name, quoted in _VARIABLE.findall(text):
            name = f"MY.{name[1:]}" if name.startswith("+") else name
            assignment = Assignment(name, re.sub(r'\\(["\\])', r"\1", quoted), line.path, line.number)
            for node in self._named(line, words[0]):
                (node.appended if place == "APPEND" else node.prepended)[name.lower()] = assignment

    def retry(self, line: Line, words: list[str]) -> None:
        if len(words) > 2:
            raise line.error(f"a matchlog pool does not take {excerpt(words[2])} after RETRY's count")
        if len(words) < 2 or not re.fullmatch(r"\d{1,9}", words[1], re.ASCII):
            raise line.error("expected RETRY NAME COUNT")
        for node in self._named(line, words[0]):
            node.retries = int(words[1])

    def priority(self, line: Line, words: list[str]) -> None:
        if len(words) != 2 or not re.fullmatch(r"[-+]?\d{1,9}", words[1], re.ASCII):
            raise line.error("expected PRIORITY NAME NUMBER")
        for node in self._named(line, words[0]):
            node.priority = int(words[1])

    def _named(self, line: Line, name: str) -> list[Node]:
        return list(self.nodes.values()) if name.upper() == _ALL_NODES else [self._node(line, name)]

    def _node(self, line: Line, name: str) -> Node:
        if name not in self.nodes:
            raise line.error(f"no JOB is named {excerpt(name)}{suggestion(name, self.nodes)}")
        return self.nodes[name]

    def in_order(self) -> list[Node]:
        sorter: TopologicalSorter[str] = TopologicalSorter(dict.fromkeys(self.nodes, ()))
        for node in self.nodes.values():
            sorter.add(node.name, *node.parents)
        try:
            return [self.nodes[name] for name in sorter.static_order()]
        except CycleError as error:
            cycle = error.args[1]
            raise self.nodes[cycle[0]].line.error(f"the DAG has a cycle: {excerpt(' -> '.join(cycle))}") from None


_COMMANDS = {"PARENT": _Dag.parent, "VARS": _Dag.variables, "RETRY": _Dag.retry, "PRIORITY": _Dag.priority}
