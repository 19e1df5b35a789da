"""Converts a DAGMan file to job events: a cluster for each node, whose jobs come after those of its parents."""

from collections.abc import Callable, Iterator
from pathlib import Path

from msgspec.structs import replace

from matchlog.classad import literal
from matchlog.classad.config.lines import Assignment, Line
from matchlog.classad.submit.dag import MAX_EDGES, Node, read_dag
from matchlog.classad.submit.queue import MAX_JOBS
from matchlog.events.types import JobSubmitted
from matchlog.runtime.live.specs.submit_file import LiveReader
from matchlog.textfile import FilePath

#: DAGMan sets these as it submits each attempt. Here every node is queued at the start.
_LATE_MACROS = frozenset({"retry", "dag_status", "failed_count", "dagmanjobid"})


def read_dag_requests(
    path: FilePath, owner: str, cluster: int = 1, warn: Callable[[str], object] | None = None, *, version: str = ""
) -> list[JobSubmitted]:
    """As `read_requests`, for a DAG. Its paths start from the current folder, as `condor_submit_dag`'s do."""
    requests: list[JobSubmitted] = []
    ids: dict[str, list[str]] = {}
    warnings: dict[str, None] = {}
    edges = 0
    for node in read_dag(path):
        reader = _NodeReader(node, owner, cluster, version)
        jobs, after = reader.read_requests(), tuple(job_id for parent in node.parents for job_id in ids[parent])
        edges += len(jobs) * len(after)
        if len(requests) + len(jobs) > MAX_JOBS or edges > MAX_EDGES:
            raise node.line.error(f"a DAG may make at most {MAX_JOBS:,} jobs, with {MAX_EDGES:,} dependencies")
        if after and any(job.noop for job in jobs):
            raise node.line.error("a noop_job ends as it is submitted, so it cannot have parents")
        if late := sorted(_LATE_MACROS & {name for name, text in reader.macros.used if not text}):
            raise node.line.error(f"a matchlog pool cannot fill in $({late[0].upper()}): it queues all nodes at once")
        requests += (replace(job, after=after, retries=node.retries) for job in jobs)
        ids[node.name] = [job.id for job in jobs]
        cluster = int(jobs[-1].id.partition(".")[0]) + 1
        warnings |= dict.fromkeys(reader.warnings)
    if warn:
        for warning in warnings:
            warn(warning)
    return requests


class _NodeReader(LiveReader):
    def __init__(self, node: Node, owner: str, cluster: int, version: str) -> None:
        if not (path := Path(node.directory, node.submit_file)).is_file():
            raise node.line.error(f"there is no submit file {path}")
        super().__init__(path, owner, cluster, version, Path(node.directory).absolute())
        self._node = node
        given = {"JOB": node.name, "DAG_PARENT_NAMES": ",".join(node.parents)}
        given |= {"MY.DAGNodeName": literal(node.name)} | ({"priority": str(node.priority)} if node.priority else {})
        given |= dict.fromkeys(_LATE_MACROS, "")
        for name, text in given.items():
            self.macros.put(Assignment(name, text, node.line.path, node.line.number))
        for assignment in node.prepended.values():
            self.macros.assign(assignment)

    def statement(self, line: Line, following: Iterator[Line]) -> None:
        if line.text.split()[0].lower() == "queue":
            for assignment in self._node.appended.values():
                self.macros.assign(assignment)
        super().statement(line, following)

    def on_unused(self, source: Assignment) -> None:
        if source.path != self._node.line.path:  # A DAG often gives a macro to nodes that have no use for it.
            super().on_unused(source)
