"""A submit file, statement by statement: commands accumulate, and each `queue` turns them into jobs."""

import getpass
import os
import re
import time
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, lru_cache
from pathlib import Path

from matchlog.classad.ad import Ad
from matchlog.classad.config.knobs import environment_config
from matchlog.classad.config.lines import Assignment, Line, excerpt
from matchlog.classad.config.macros import Macros
from matchlog.classad.config.statements import Reader
from matchlog.classad.config.versions import VERSION_KNOB, Version, version_of
from matchlog.classad.errors import ParseError
from matchlog.classad.submit.attributes import fill
from matchlog.classad.submit.job_draft import PARALLEL, Draft
from matchlog.classad.submit.queue import MAX_JOBS, Queue, parse_queue
from matchlog.classad.submit.requirements import set_requirements
from matchlog.textfile import FilePath

STEPS_PER_JOB = 200
MAX_AD_CHARS = 2**28

_QUEUE = re.compile(r"queue(?:\s+(.*))?", re.IGNORECASE)
_PARALLEL_NODE = "#pArAlLeLnOdE#"  # HTCondor's mark for where a node's number will go.
_PLATFORM_MACROS = ("ARCH", "OPSYS", "OPSYSANDVER", "OPSYSMAJORVER", "OPSYSVER", "SPOOL", VERSION_KNOB)


def read_submit(
    path: FilePath,
    owner: str | None = None,
    *,
    directory: FilePath | None = None,
    config: Mapping[str, str] | None = None,
    environ: Mapping[str, str] | None = None,
    now: float | None = None,
    seed: int = 0,
    cluster: int = 1,
    warn: Callable[[str], object] | None = None,
) -> list[Ad]:
    """The job ads that `condor_submit` would make, in order. Nothing is run, and no file is written.

    `owner` defaults to the current user. Relative paths start from `directory`, by default the file's own.
    `config` holds knobs that replace the defaults, `CONDOR_VERSION` among them. `environ` serves `getenv` and `$ENV()`,
    `now` serves `$(SUBMIT_TIME)`, and `seed` decides `$RANDOM_*()`. `cluster` is the first cluster's number.
    `warn` is called for each line that had no effect.
    """
    reader = SubmitReader(Path(path), owner, directory, config, environ, now, seed, cluster)
    jobs = reader.read_jobs()
    if warn:
        for warning in reader.warnings:
            warn(warning)
    return jobs


@lru_cache(maxsize=1)
def _default_knobs(variables: tuple[tuple[str, str], ...], version: Version) -> dict[str, str]:
    """The default knobs, cached because expanding them takes longer than reading a short file."""
    return dict(environment_config(dict(variables), version))


def _built_in(path: Path, knobs: Mapping[str, str], now: float) -> dict[str, str]:
    date = time.localtime(now)
    return {
        **{name: knobs.get(name, "") for name in _PLATFORM_MACROS},
        "IsLinux": str(int(knobs.get("OPSYS") == "LINUX")),
        "IsWindows": str(int(knobs.get("OPSYS") == "WINDOWS")),
        "SUBMIT_FILE": str(path),
        "SUBMIT_TIME": str(int(now)),
        "Year": str(date.tm_year),
        "Month": f"{date.tm_mon:02}",
        "Day": f"{date.tm_mday:02}",
        "Cluster": "$(ClusterId)",
        "Process": "$(ProcId)",
        "JobId": "$(ClusterId).$(ProcId)",
    }


class _WatchedMacros(Macros):
    """Records which macros were read. The others are typos, or commands that are not modelled."""

    @cached_property
    def used(self) -> set[tuple[str, str]]:
        return set()

    def find(self, name: str) -> Assignment | None:
        if (source := super().find(name)) and source.path:
            self.used.add((name.lower(), source.text))
        return source


class SubmitReader(Reader):
    """Reads one file. It takes the arguments of `read_submit`, and a subclass may check more."""

    macros: _WatchedMacros
    #: Variables that `getenv` takes only when it names them exactly.
    withheld: frozenset[str] = frozenset()

    def __init__(
        self,
        path: Path,
        owner: str | None,
        directory: FilePath | None = None,
        config: Mapping[str, str] | None = None,
        environ: Mapping[str, str] | None = None,
        now: float | None = None,
        seed: int = 0,
        cluster: int = 1,
    ) -> None:
        environ = dict(os.environ if environ is None else environ)
        given = {name.upper(): text for name, text in (config or {}).items()}
        self._knobs = (
            _default_knobs(tuple(environ.items()), version := version_of(given)) | given | {VERSION_KNOB: str(version)}
        )
        folder = Path(path.parent if directory is None else directory).absolute()
        defaults = _built_in(path, self._knobs, time.time() if now is None else now)
        super().__init__(_WatchedMacros(defaults, directory=folder, environ=environ, seed=seed))
        self._path = path
        self._owner = owner or getpass.getuser()
        self._jobs: list[Ad] = []
        self._has_queue = False
        #: The assignments that were in force at a `queue` statement, or at the end.
        self._in_force: dict[tuple[str, str], Assignment] = {}
        self._spellings: dict[str, str] = {}
        self._cluster_texts: dict[str, str] = {}
        self._executable: str | None = None
        self._cluster_id = cluster - 1
        self.proc_id = self._job_count = self._ad_chars = 0

    def read_jobs(self) -> list[Ad]:
        self.read(self._path)
        if not self._has_queue:
            lines = (each.line or 1 for each in self.assignments if each.path == str(self._path))
            raise ParseError("the file ends without a queue statement", self._path, max(lines, default=1))
        self._note_assignments()
        for key, source in self._in_force.items() if self._jobs else ():
            if source.path and source.text and key not in self.macros.used:
                self.on_unused(source)
        return self._jobs

    def on_unused(self, source: Assignment) -> None:
        self.warnings.append(str(source.error(f"{source.name} has no effect: it is misspelled, or not modelled")))

    def complete(self, job: Draft) -> None:
        """The last step in making a job, which has all of its other attributes."""
        set_requirements(job)

    def statement(self, line: Line, following: Iterator[Line]) -> None:
        if match := _QUEUE.fullmatch(line.text):
            self._queue(line, parse_queue(self.macros.expand(match[1] or ""), following, self))
        else:
            super().statement(line, following)

    def irregular_assignment(self, line: Line, name: str) -> None:
        raise line.error(f"expected NAME = value or queue, found {excerpt(line.text)}")

    def assign(self, line: Line, name: str, text: str) -> None:
        if name.startswith(("+", "-")):
            name, text = f"MY.{name[1:]}", text if name.startswith("+") else ""
        super().assign(line, name, text)

    def _queue(self, line: Line, queue: Queue) -> None:
        if line.path != self.files[0]:
            raise line.error("a queue statement cannot be in an included file")
        self._has_queue = True
        total = self._job_count + queue.count * len(queue.items)
        if total > MAX_JOBS:
            raise line.error(f"this makes {total:,} jobs, and a file may make at most {MAX_JOBS:,}")
        if total == self._job_count:
            self.warnings.append(line.warning("this queue statement makes no jobs"))
            return
        self._choose_cluster()
        self._note_assignments()
        shadowed = [source for name in queue.variables if (source := self.macros.find(name))]
        self.add_jobs(
            {"Step": step, "ItemIndex": index, "Row": index, **bindings}
            for index, bindings in ((index, queue.bindings(item)) for index, item in queue.items)
            for step in range(queue.count)
        )
        for name in queue.variables:
            self.macros.remove(name)
        for source in shadowed:
            self.macros.put(source)

    def _note_assignments(self) -> None:
        self._in_force |= {(name, source.text): source for name, source in self.macros.table.items()}

    def _choose_cluster(self) -> None:
        """A new `executable` line starts a new cluster."""
        source = self.macros.find("executable")
        executable = source.text if source else ""
        if executable != self._executable:
            self._executable, self._cluster_texts = executable, {}
            self._cluster_id, self.proc_id = self._cluster_id + 1, 0
            universe = self.macros.value("universe").strip().lower()
            node = _PARALLEL_NODE if universe in ("parallel", str(PARALLEL)) else ""
            self._bind({"ClusterId": self._cluster_id, "Node": node})

    def add_jobs(self, rows: Iterator[Mapping[str, object]]) -> None:
        """Make a job for each set of values of a `queue` statement's variables."""
        for row in rows:
            job = self.draft({**row, "ProcId": self.proc_id})
            self.complete(job)
            self.macros.spend(len(self.macros.table) // 10)
            self.count_job(sum(map(len, job.texts.values())))
            self._cluster_texts = self._cluster_texts or job.texts
            self._jobs.append(job.ad())

    def draft(self, variables: Mapping[str, object]) -> Draft:
        """The next job, without `complete`."""
        self._bind(variables)
        self.macros.steps_left += STEPS_PER_JOB
        # As in HTCondor, a job has the attributes of its cluster's first job unless a command sets them again.
        job = Draft(self.macros, self._knobs, self._owner, dict(self._cluster_texts), self._spellings, self.withheld)
        fill(job)
        job.set(ClusterId=self._cluster_id, ProcId=self.proc_id)
        return job

    def count_job(self, chars: int) -> None:
        self._ad_chars += chars
        if self._ad_chars > MAX_AD_CHARS:
            raise ParseError(f"the jobs of this file come to more than {MAX_AD_CHARS:,} characters")
        self.proc_id += 1
        self._job_count += 1

    def _bind(self, values: Mapping[str, object]) -> None:
        for name, value in values.items():
            self.macros.put(Assignment(name, str(value)))
