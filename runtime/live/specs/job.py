"""Builds the event that submits a job. Bad input is refused here, before it reaches the log."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypedDict, TypeVar, Unpack, cast

from msgspec.structs import replace

from matchlog.errors import MatchlogError
from matchlog.events.identity import check_group_is_known, check_identity
from matchlog.events.logs import Log
from matchlog.events.model import MAX_GANG_MEMBERS, Call, Command, Member, tally
from matchlog.events.rules import Refused
from matchlog.events.state import PoolState
from matchlog.events.types import JobSubmitted
from matchlog.expression import Expression
from matchlog.runtime.calls.values import JobReference
from matchlog.runtime.executors.accounts import own_account
from matchlog.runtime.live.selection import cluster_of
from matchlog.runtime.live.specs.attributes import amounts, attributes, expressions
from matchlog.runtime.live.specs.gpus import check_gpus_exist
from matchlog.runtime.live.specs.job_policy import with_job_policy
from matchlog.runtime.live.specs.option_types import DICTIONARY, FLAG, PATH, TEXT, check_types
from matchlog.runtime.live.specs.times import log_time_ms
from matchlog.runtime.public_attributes import check_public
from matchlog.runtime.secrets import shareable
from matchlog.textfile import FilePath
from matchlog.units import MAX_AMOUNT, Duration, Size, Time, parse_milliseconds, parse_whole
from matchlog.words import suggestion

Options = TypeVar("Options", bound=Mapping[str, object])

_MAX_KEY_CHARS = 500
_JOB_TYPES = {
    **dict.fromkeys(("group", "owner", "schedd", "key", "apart", "near", "by"), TEXT),
    **dict.fromkeys(("attrs", "resources"), DICTIONARY),
    **dict.fromkeys(("hold", "speculative"), FLAG),
}
_COMMAND_TYPES = {"env": DICTIONARY, "getenv": FLAG, **dict.fromkeys(("cwd", "stdin", "stdout", "stderr"), PATH)}
After = Iterable[JobReference | str] | JobReference | str | None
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
    requirements: str | Expression | None
    rank: str | Expression | None
    attrs: Mapping[str, str | int | float | bool | Expression]
    #: Tags. A job never runs beside one with the same `apart` tag, and prefers one with the same `near` tag.
    apart: str | None
    near: str | None
    #: The machine attribute, such as Rack, that says what counts as beside. By default, the machine.
    by: str | None
    #: The jobs that must succeed first: handles, ids or cluster numbers.
    after: After
    #: Submitting the same owner's same key again gives the same job.
    key: str | None
    #: How many times it runs again after a failure. The delay starts at a second, by default, and doubles.
    retries: int
    retry_delay: Duration | None
    #: A date, or a duration from now. It starts no earlier than the first, and is removed at the second.
    not_before: Time | None
    deadline: Time | None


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


def command_request(
    argv: Argv, user: str, now_ms: int | None = None, /, **options: Unpack[CommandOptions]
) -> JobSubmitted:
    """`now_ms` is the log time, if that is not this host's."""
    _check_names(options, CommandOptions)
    if isinstance(argv, str | bytes) or not isinstance(argv, Iterable) or not argv:
        raise MatchlogError(f'a command is a list of words, such as ["sleep", "1"], not {type(argv).__name__} {argv!r}')
    check_types(options, _COMMAND_TYPES)
    env = {name: _text(value) for name, value in (options.get("env") or {}).items()}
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
    request = job_request(checked(command), user, now_ms, options, {})
    return replace(request, task=replace(command, enforces_memory=True)) if "memory" in request.resources else request


def reusable(options: Options) -> Options:
    """Options for several jobs. An iterator of parents would be used up by the first."""
    after = options.get("after")
    return cast(Options, {**options, "after": list(after)}) if isinstance(after, Iterator) else options


def numbered(requests: Sequence[JobSubmitted]) -> list[JobSubmitted]:
    """Requests that were made with one key, each with a key of its own: `KEY/0`, `KEY/1` and so on."""
    return [replace(each, key=f"{each.key}/{index}") if each.key else each for index, each in enumerate(requests)]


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


def job_request(
    task: Command | Call, user: str, now_ms: int | None, options: JobOptions, extra: dict[str, int]
) -> JobSubmitted:
    """`extra` are resources that each member needs besides those in the options."""
    check_types(options, _JOB_TYPES)
    members = [Member(member.cpus, member.resources | extra) for member in _members(options)]
    totals: dict[str, int] = {}
    for member in members:
        totals = tally(totals, member.resources)
    named = {"requirements": options.get("requirements"), "rank": options.get("rank")}
    attrs = attributes(options.get("attrs") or {}) | expressions(named) | _affinity(options)
    request = JobSubmitted(
        owner=options.get("owner") or user,
        cpus=sum(member.cpus for member in members),
        estimate_ms=parse_milliseconds("estimate", options.get("estimate")),
        resources=totals,
        group=options.get("group") or "",
        priority=parse_whole("priority", options.get("priority", 0), -MAX_AMOUNT),
        attrs=attrs,
        members=tuple(members) if len(members) > 1 else (),
        speculative=bool(options.get("speculative")),
        schedd=options.get("schedd") or "",
        task=task,
        time_limit_ms=parse_milliseconds("time_limit", options.get("time_limit")),
        held=bool(options.get("hold")),
    )
    return with_job_policy(_with_conditions(request, options, now_ms))


def _with_conditions(request: JobSubmitted, options: JobOptions, now_ms: int | None) -> JobSubmitted:
    if (after := options.get("after")) is not None:
        request = replace(request, after=parents_in(after))
    if (key := options.get("key")) is not None:
        if not 0 < len(key) <= _MAX_KEY_CHARS or not key.isprintable():
            raise MatchlogError(f"key must be printable text of 1 to {_MAX_KEY_CHARS} characters, not {key!r:.60}")
        request = replace(request, key=key)
    if retries := parse_whole("retries", options.get("retries", 0)):
        delay = options.get("retry_delay")
        delay_ms = parse_milliseconds("retry_delay", 1 if delay is None else delay, may_be_zero=True)
        request = replace(request, retries=retries, retry_delay_ms=delay_ms)
    if (not_before := options.get("not_before")) is not None:
        request = replace(request, not_before_ms=log_time_ms("not_before", not_before, now_ms))
    if (deadline := options.get("deadline")) is not None:
        request = replace(request, deadline_ms=log_time_ms("deadline", deadline, now_ms))
        if not_before is not None and request.deadline_ms <= request.not_before_ms:
            raise MatchlogError(f"deadline must be later than not_before, and {deadline!r} is not")
    return request


def parents_in(after: After) -> tuple[str, ...]:
    if after is None:
        return ()
    return tuple(map(_parent_id, after if isinstance(after, Iterable) and not isinstance(after, str) else [after]))


def _parent_id(parent: object) -> str:
    word = parent.id if isinstance(parent, JobReference) else parent
    if not isinstance(word, str) or cluster_of(word) is None:
        raise MatchlogError(f'after takes handles, ids such as "12.3" and clusters such as "12", not {parent!r:.60}')
    return word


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
    if isinstance(members, Sequence) and not all(isinstance(needs, Mapping) for needs in members):
        raise MatchlogError(
            f"members must be a number, or a list with a dictionary of needs for each, not {members!r:.60}"
        )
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
    resources = amounts(needs.get("resources") or {}) | amounts(standard)
    return Member(parse_whole("cpus", needs.get("cpus", 1), 1), tally({}, resources))


def _check_names(options: Mapping[str, object], kind: type) -> None:
    for name in options:
        if name not in kind.__annotations__:
            raise TypeError(f"a job has no option {name!r}{suggestion(name, kind.__annotations__)}")


def _text(value: object) -> str:
    return os.fsdecode(value) if isinstance(value, bytes | os.PathLike) else str(value)
