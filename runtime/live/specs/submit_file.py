"""Converts an HTCondor submit file to job events. Each line works as in HTCondor, or is refused."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches
from itertools import chain, islice
from pathlib import Path

from msgspec.structs import replace

from matchlog.classad import evaluate
from matchlog.classad.analysis import references
from matchlog.classad.config.lines import Assignment
from matchlog.classad.config.versions import VERSION_KNOB
from matchlog.classad.errors import ParseError
from matchlog.classad.submit.job_draft import PARALLEL, VANILLA, Draft
from matchlog.classad.submit.reader import SubmitReader
from matchlog.errors import InputError, MatchlogError
from matchlog.events.ads.convert import gang_of, request_from_ad
from matchlog.events.model import MAX_GANG_MEMBERS, Command
from matchlog.events.types import JobSubmitted
from matchlog.runtime.executors.launch import RANK_MARK
from matchlog.runtime.live.specs.gpus import with_gpu_requirement
from matchlog.runtime.live.specs.job import checked
from matchlog.runtime.live.specs.job_policy import AttributeRefused, with_job_policy
from matchlog.runtime.live.specs.machine import platform_knobs
from matchlog.runtime.live.specs.submit_commands import RULES, Rule, rule_for
from matchlog.runtime.live.specs.submit_task import error_at, task_of
from matchlog.runtime.live.specs.submit_template import JobTemplate, marks, may_be_marked, only_pastes
from matchlog.runtime.secrets import shareable
from matchlog.textfile import FilePath
from matchlog.units import MAX_AMOUNT

_STANDARD = ("cpus", "memory", "disk", "gpus")
#: A sample machine, to test whether a request's expression can give a number.
_A_MACHINE = {f"{prefix}{name}": "1024" for name in _STANDARD for prefix in ("", "total", "totalslot")}
#: `RequestWallTime` and the like are no resources, though `condor_submit` would require a machine to have them.
_NOT_RESOURCES = frozenset({"walltime", "runtime", "virtualmemory", "swap"})
#: What a gang's `queue` statements may differ in, besides their requests: the attributes behind a `Command`, and sizes.
_OF_ONE_MEMBER = frozenset(
    "procid minhosts maxhosts imagesize diskusage executablesize cmd args arguments env envdelim environment iwd in "  # noqa: SIM905
    "out err streamin streamout streamerr shouldtransferfiles whentotransferoutput transferinput transferoutput "
    "transferoutputremaps transferexecutable preserverelativepaths filesystemdomain killsig removekillsig holdkillsig "
    "killsigtimeout jobmaxvacatetime wantgracefulremoval requirements".split()
)
#: A `queue` statement with more jobs than this makes the rest from a template, if it can.
_JOBS_BEFORE_TEMPLATE = 3
#: How similar to a command an unused name must be to count as a typo.
_SLIP_RATIO = 0.85
#: Names that people write for a command, often from another scheduler, and that are not spelt like it.
_MISTAKEN_FOR = {
    "request_cpus": ("cpu", "cpus", "ncpus", "cores", "cpus_per_task"),
    "request_memory": ("mem", "memory", "ram"),
    "request_disk": ("disk",),
    "request_gpus": ("gpu", "gpus", "ngpus"),
    "allowed_execute_duration": ("time", "walltime", "time_limit", "timeout", "max_runtime"),
    "machine_count": ("nodes",),
    "max_retries": ("retry", "retries"),
    "initialdir": ("cwd", "workdir", "chdir"),
}


def read_requests(
    path: FilePath, owner: str, cluster: int = 1, warn: Callable[[str], object] | None = None, *, version: str = ""
) -> list[JobSubmitted]:
    """The file's jobs, numbered from that cluster. `warn` is called for macros that no line uses.

    `version` is the pool's `CONDOR_VERSION`, if it has one.
    """
    reader = LiveReader(Path(path), owner, cluster, version, Path.cwd())
    requests = reader.read_requests()
    if warn:
        for warning in reader.warnings:
            warn(warning)
    return requests


class LiveReader(SubmitReader):
    decoding_errors = "surrogateescape"  # So that bytes that are not UTF-8 are refused, and not changed.

    def __init__(self, path: Path, owner: str, cluster: int, version: str, folder: Path) -> None:
        super().__init__(path, owner, folder, platform_knobs() | {VERSION_KNOB: version}, cluster=cluster)
        self.withheld = frozenset(os.environ.keys() - shareable(os.environ).keys())
        #: For each job, the requests that make it up: one, or one for each job of a gang's cluster.
        self.requests: list[list[JobSubmitted]] = []
        self._gang_terms: dict[str, str] = {}
        self._gang_size = 0

    def read_requests(self) -> list[JobSubmitted]:
        if not self.read_jobs():
            raise InputError("the file queues no jobs", self._path)
        return [replace(with_gpu_requirement(_joined(parts)), owner=self._owner) for parts in self.requests]

    def add_jobs(self, rows: Iterator[Mapping[str, object]]) -> None:
        super().add_jobs(islice(rows, _JOBS_BEFORE_TEMPLATE))
        if (first := next(rows, None)) is None:
            return
        template, chars = self._job_template([*first, "ProcId"]), sum(map(len, self.requests[-1][-1].attrs.values()))
        last: Mapping[str, object] = {}
        for row in chain([first], rows):
            if template and (request := template.job(self.proc_id, last := {**row, "ProcId": self.proc_id})):
                self.requests.append([request])
                self.count_job(chars)
            else:
                super().add_jobs(iter([row]))
        self._bind(last)  # Later lines see the last job's variables, and not the marks.

    def _job_template(self, variables: list[str]) -> JobTemplate | None:
        if not may_be_marked(self.macros, variables):
            return None
        with suppress(ParseError):  # A mark is not a number, for one.
            job = self.draft(marks(variables))
            if only_pastes(self.macros) and not _is_gang(job):
                self.complete(job)
                return JobTemplate.of(self.requests.pop()[0])
        return None

    def complete(self, job: Draft) -> None:
        for name, source in job.macros.table.items():
            if (rule := RULES.get(name)) and rule.refusal:
                _refuse(source, job.macros.value(name), rule)
        if job.command("shell") and (program := job.command("executable")):
            raise program.source.error("executable cannot be used with shell")
        is_gang = _is_gang(job)
        job.assumed = _unrequired(job, is_gang)
        super().complete(job)
        if is_gang:
            job.set(ParallelShutdownPolicy=_shutdown_policy(job))
        request = _request(job, is_gang)
        if request.user_log and not Path(request.user_log).parent.is_dir():  # A short job would end before its hold.
            raise error_at(job, "UserLog", f"there is no folder {Path(request.user_log).parent}")
        if is_gang:
            self._check_member(job, request)
        if is_gang and job.constant("ProcId"):
            self.requests[-1].append(request)
        else:
            self.requests.append([request])

    def on_unused(self, source: Assignment) -> None:
        name = source.name.lower()
        rule = rule_for(name)
        if rule and rule.refusal:
            _refuse(source, source.text, rule)
        elif name not in RULES and not name.startswith("my.") and (meant := _intended_command(name)):
            raise source.error(f"{source.name} is not a submit command (did you mean {meant}?)")
        elif name.startswith(("require_gpus", "gpus_m")):
            raise source.error(f"{source.name} would have no effect: no job with request_gpus follows")
        elif rule or name.startswith("my."):
            raise source.error(f"{source.name} would have no effect: another line overrides it, or no job follows")
        else:
            self.warnings.append(str(source.error(f"{source.name} is not a submit command, and no line uses it")))

    def _check_member(self, job: Draft, request: JobSubmitted) -> None:
        """Refuse members that differ in what matching or job policy reads, since a gang is one job to both."""
        terms = {name: text for name, text in job.texts.items() if name not in _OF_ONE_MEMBER}
        terms = {name: text for name, text in terms.items() if not _is_request(name)}
        if written := job.command("MY.Requirements", "requirements"):
            terms["requirements"] = written.text
        if RANK_MARK in request.user_log:
            raise error_at(job, "UserLog", "a gang has one log, so its name cannot hold $(Node)")
        if not job.constant("ProcId"):
            self._gang_terms, self._gang_size = terms, 0
        if differing := sorted(name for name, _ in terms.items() ^ self._gang_terms.items()):
            cause = "a gang's queue statements may differ only in their requests, arguments, environment and files"
            raise error_at(job, differing[0], cause)
        self._gang_size += len(request.members) or 1
        if self._gang_size > MAX_GANG_MEMBERS:
            raise ParseError(f"a gang has at most {MAX_GANG_MEMBERS:,} members")


def _intended_command(name: str) -> str:
    if meant := next((command for command, names in _MISTAKEN_FOR.items() if name in names), None):
        return meant
    commands = [each for each in RULES if not each.startswith("my.") and "*" not in each]
    return "".join(get_close_matches(name, commands, 1, _SLIP_RATIO))


def _refuse(source: Assignment, value: str, rule: Rule) -> None:
    if value.strip().lower() not in ("", "undefined", *rule.harmless):
        raise source.error(f"a matchlog pool does not take {source.name}: {rule.refusal}")


def _is_gang(job: Draft) -> bool:
    if (universe := job.constant("JobUniverse")) not in (VANILLA, PARALLEL):
        raise error_at(job, "JobUniverse", "a matchlog pool runs only the vanilla and parallel universes")
    if universe == PARALLEL or job.constant("WantParallelScheduling"):
        return True
    if (count := job.command("machine_count")) and count.integer() != 1:
        raise count.source.error("machine_count needs universe = parallel")
    return False


def _shutdown_policy(job: Draft) -> str:
    policy = str(job.constant("ParallelShutdownPolicy") if job.has("ParallelShutdownPolicy") else "WAIT_FOR_NODE0")
    if policy.upper() not in ("WAIT_FOR_NODE0", "WAIT_FOR_ALL"):
        raise error_at(job, "ParallelShutdownPolicy", 'it must be "WAIT_FOR_NODE0" or "WAIT_FOR_ALL"')
    return policy.upper()


def _is_request(name: str) -> bool:
    return name.startswith("request") and not name.startswith("requested") and name[7:] not in _NOT_RESOURCES


def _unrequired(job: Draft, is_gang: bool) -> frozenset[str]:
    """The machine attributes that `Requirements` must not test. A gang's members are each placed by their amounts."""
    requests = [name for name in job.texts if name.startswith("request") and (is_gang or not _is_request(name))]
    return frozenset(["condorversion", *(name.removeprefix("request") for name in requests), *_STANDARD * is_gang])


def _request(job: Draft, is_gang: bool) -> JobSubmitted:
    for name, text in job.texts.items():
        if not text.isascii() and text.encode(errors="replace").decode() != text:
            raise error_at(job, name, "it is not UTF-8 text")
        if _is_request(name) and not (text.isdecimal() and int(text) <= MAX_AMOUNT):
            _check_amount(job, name, text, is_gang)
    try:
        command = checked(task_of(job))
        return with_job_policy(replace(request_from_ad(job.ad()), task=command))
    except AttributeRefused as error:
        raise error_at(job, error.attribute, f"it {error.cause}") from None
    except ParseError:
        raise
    except MatchlogError as error:
        raise ParseError(str(error)) from None


def _check_amount(job: Draft, name: str, text: str, is_gang: bool) -> None:
    """Refuse a request that is not a number on any machine, since its job would stay idle for ever."""
    value = evaluate(f"MY.{job.spellings[name]}", job.texts, {} if is_gang else _A_MACHINE)
    if text == "undefined" or (isinstance(value, int | float) and 0 <= value <= MAX_AMOUNT):
        return
    if is_gang:
        raise error_at(job, name, f"in a gang it must be an amount that is the same on every machine, not {text}")
    is_pattern = isinstance(value, str) and name.removeprefix("request") not in _STANDARD
    if not (is_pattern or references(text).target):
        raise error_at(job, name, f"it must be an amount from 0 up, not {text}")


def _joined(parts: list[JobSubmitted]) -> JobSubmitted:
    """One gang from the jobs of a cluster, in which each member runs the command of its own `queue` statement."""
    if len(parts) == 1:
        return parts[0]
    commands: dict[int, Command] = {}
    rank, previous = 0, None
    for part in parts:
        if isinstance(part.task, Command) and part.task != previous:
            commands[rank] = previous = part.task
        rank += len(part.members) or 1
    return replace(gang_of(parts), task=replace(commands.pop(0), from_rank=commands))
