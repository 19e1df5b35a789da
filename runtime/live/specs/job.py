"""Builds the event that submits a job. Bad input is refused here, before it reaches the log."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypedDict, Unpack

from msgspec.structs import replace

from matchlog.errors import MatchlogError
from matchlog.events.identity import check_group_is_known, check_identity
from matchlog.events.logs import Log
from matchlog.events.model import MAX_GANG_MEMBERS, Call, Command, Member, tally
from matchlog.events.rules import Refused
from matchlog.events.state import PoolState
from matchlog.events.types import JobSubmitted
from matchlog.runtime.executors.accounts import own_account
from matchlog.runtime.live.specs.attributes import amounts, attributes, expressions
from matchlog.runtime.live.specs.gpus import check_gpus_exist
from matchlog.runtime.live.specs.job_policy import with_job_policy
from matchlog.runtime.public_attributes import check_public
from matchlog.runtime.secrets import shareable
from matchlog.textfile import FilePath
from matchlog.units import MAX_AMOUNT, Duration, Size, parse_milliseconds, parse_whole
from matchlog.words import suggestion

_BUILT_IN = ("Owner", "ClusterId", "ProcId", "QDate", "JobPrio", "RequestCpus", "RequestMemory", "RequestDisk")
Argv = Sequence[str | os.PathLike[str]]


class Needs(TypedDict, total=False):
    """What one job, or one member of a gang, needs."""

    cpus: int
    memory: Size | None
    disk: Size | None
    gpus: int | None
    resources: Mapping[str, Size]


class JobOptions(Needs, total=False):
    #: A gang: that many members with the needs above, or the needs of each.
    members: int | Sequence[Needs] | None
    estimate: Duration | None
    time_limit: Duration | None
    priority: int
    group: str
    #: Only the log's owner may name someone else.
    owner: str | None
    speculative: bool
    hold: bool
    schedd: str
    #: ClassAd expressions.
    requirements: str | None
    rank: str | None
    attrs: Mapping[str, str | int | float | bool]
    #: Tags. A job never runs beside one with the same `apart` tag, and prefers one with the same `near` tag.
    apart: str | None
    near: str | None
    #: The machine attribute, such as Rack, that says what counts as beside. By default, the machine.
    by: str | None


class CommandOptions(JobOptions, total=False):
    #: By default, the submitter's. The files are relative to it.
    cwd: FilePath | None
    env: Mapping[str, str]
    #: Start from the submitter's environment, less the log's own password.
    getenv: bool
    stdin: FilePath | None
    stdout: FilePath | None
    stderr: FilePath | None


def user_of(log: Log) -> tuple[str, str]:
    """The writer that a user's appends are stamped with, and the owner of their jobs: their login, if they have one."""
    account = own_account().name
    writer = log.writer("user", account)
    return writer, writer.partition(":")[2] if writer.startswith("user:") else account


def check_requests(state: PoolState, writer: str, requests: Sequence[JobSubmitted]) -> None:
    """Refuse a whole submission before it is appended, where the fold would refuse only some of its jobs."""
    check_public(request.attrs for request in requests)
    check_gpus_exist(requests, state.machines.values())
    try:
        for request in requests:
            check_identity(state, writer, request)
            check_group_is_known(state, request.group)  # Even for an admin, a misspelt group would escape its quota.
    except Refused as refusal:
        raise MatchlogError(str(refusal)) from None


def command_request(argv: Argv, user: str, **options: Unpack[CommandOptions]) -> JobSubmitted:
    _check_names(options, CommandOptions)
    if isinstance(argv, str | bytes | os.PathLike) or not argv:
        raise MatchlogError(f'a command is a list of words, such as ["sleep", "1"], not {type(argv).__name__} {argv!r}')
    env = {name: _text(value) for name, value in options.get("env", {}).items()}
    words = tuple(map(_text, argv))
    stdin, stdout, stderr = (_text(options.get(name) or "") for name in ("stdin", "stdout", "stderr"))
    command = Command(
        words,
        _text(Path(options.get("cwd") or "").absolute()),
        shareable(os.environ) | env if options.get("getenv") else env,
        stdin,
        stdout,
        stderr,
    )
    request = _request(checked(command), user, options, {})
    return replace(request, task=replace(command, enforces_memory=True)) if "memory" in request.resources else request


def call_request(name: str, arguments: Sequence[object], user: str, **options: Unpack[JobOptions]) -> JobSubmitted:
    _check_names(options, JobOptions)
    try:
        text = json.dumps(arguments, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise MatchlogError(f"the arguments of {name} go into the log, so they must be JSON: {error}") from None
    return _request(Call(name, text), user, options, {resource_for(name): 1})


def resource_for(name: str) -> str:
    """The resource that routes a call to the machines that have its coroutine."""
    return f"call_{name.lower()}"


def checked(command: Command) -> Command:
    """Refuse a command that no machine could start."""
    paths = (command.cwd, command.stdin, command.stdout, command.stderr)
    for text in (*command.argv, *paths, *command.env, *command.env.values()):
        if "\0" in text or text.encode(errors="replace").decode() != text:
            raise MatchlogError("a job's command, paths and environment must be UTF-8 text with no NUL in it")
    if not command.argv[0]:
        raise MatchlogError("a job's command needs a program")
    if bad := [name for name in command.env if not name or "=" in name]:
        raise MatchlogError(f"{bad[0]!r} cannot name an environment variable")
    return command


def _request(task: Command | Call, user: str, options: JobOptions, extra: dict[str, int]) -> JobSubmitted:
    members = [Member(member.cpus, member.resources | extra) for member in _members(options)]
    totals: dict[str, int] = {}
    for member in members:
        totals = tally(totals, member.resources)
    named = {"requirements": options.get("requirements"), "rank": options.get("rank")}
    built_in = [*_BUILT_IN, *(f"request{name}" for name in totals)]
    attrs = attributes(options.get("attrs", {}), built_in) | expressions(named) | _affinity(options)
    request = JobSubmitted(
        owner=options.get("owner") or user,
        cpus=sum(member.cpus for member in members),
        estimate_ms=parse_milliseconds("estimate", options.get("estimate")),
        resources=totals,
        group=options.get("group", ""),
        priority=parse_whole("priority", options.get("priority", 0), -MAX_AMOUNT),
        attrs=attrs,
        members=tuple(members) if len(members) > 1 else (),
        speculative=bool(options.get("speculative")),
        schedd=options.get("schedd", ""),
        task=task,
        time_limit_ms=parse_milliseconds("time_limit", options.get("time_limit")),
        held=bool(options.get("hold")),
    )
    return with_job_policy(request)


def _affinity(options: JobOptions) -> dict[str, str]:
    apart, near, by = options.get("apart"), options.get("near"), options.get("by")
    if apart is None and near is None:
        if by is not None:
            raise MatchlogError("by says what apart or near goes by, so it needs one of them")
        return {}
    from matchlog.policies import affinity

    return ({} if apart is None else affinity.apart(apart, by)) | ({} if near is None else affinity.near(near, by))


def _members(options: JobOptions) -> list[Member]:
    members = options.get("members")
    count = (
        len(members) if isinstance(members, Sequence) else 1 if members is None else parse_whole("members", members, 1)
    )
    if not 1 <= count <= MAX_GANG_MEMBERS:
        raise MatchlogError(f"a gang has 1 to {MAX_GANG_MEMBERS:,} members, not {count:,}")
    if not isinstance(members, Sequence):
        return [_member(options)] * count
    for needs in members:
        _check_names(needs, Needs)
    common: Needs = options
    return [_member(common | needs) for needs in members]


def _member(needs: Needs) -> Member:
    standard = {"memory": needs.get("memory"), "disk": needs.get("disk"), "gpus": needs.get("gpus")}
    resources = amounts(needs.get("resources", {})) | amounts(standard)
    return Member(parse_whole("cpus", needs.get("cpus", 1), 1), tally({}, resources))


def _check_names(options: Mapping[str, object], kind: type) -> None:
    for name in options:
        if name not in kind.__annotations__:
            raise TypeError(f"a job has no option {name!r}{suggestion(name, kind.__annotations__)}")


def _text(value: object) -> str:
    return os.fsdecode(value) if isinstance(value, bytes | os.PathLike) else str(value)
