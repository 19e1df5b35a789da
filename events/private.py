"""Splits an event into its public copy and its private part, and joins them again.

A private part is seen only by its job's owner, the startds and admins. No rule of the fold and no policy depends on
one, so every reader reaches the same state and the same decisions.
"""

from collections.abc import Mapping
from typing import Final, TypeVar

from msgspec.structs import replace

from matchlog.events.model import Call, Command, Job, JobRequest, Match, PrivateRef, Result, Value
from matchlog.events.substitutions import references
from matchlog.events.types import (
    CycleCompleted,
    Event,
    JobEdited,
    JobExited,
    JobHeld,
    JobRemoved,
    JobSubmitted,
    JobVacated,
    MachineBackedOff,
)

R = TypeVar("R", bound=JobRequest)

#: The attributes that repeat a job's command. `Cmd` stays public, like a call's name, since START may read it.
COMMAND_ATTRIBUTES: Final = frozenset(
    "args arguments env environment iwd in out err transferinput transferoutput transferoutputremaps".split()  # noqa: SIM905
)
#: What a stored event has in place of a private reason.
_PRIVATE: Final = "private"

#: When a daemon appends one of these, its reason may quote a command, a path or an exception.
WithReason = JobExited | JobVacated | JobHeld | JobRemoved
_DAEMONS = ("startd:", "schedd:")


class PrivatePart(Value, frozen=True):
    """What was taken out of one event. A new field needs a default, as in an event."""

    task: Command | Call | None = None
    attrs: dict[str, str] = {}
    reason: str = ""
    #: Only in format 1, whose matches repeat the commands that they fill in.
    matches: tuple[Match, ...] = ()
    result: Result | None = None


def split(event: Event, writer: str) -> tuple[Event, PrivatePart] | None:
    """An event's public copy and its private part, or None if it is all public."""
    if type(event) is JobSubmitted:
        return _split_request(event)
    if type(event) is JobEdited and (halves := _split_request(event.request)):
        return replace(event, request=halves[0]), halves[1]
    if type(event) is JobExited and event.result is not None:
        public = replace(event, reason=event.reason and _PRIVATE, result=Result())
        return public, PrivatePart(reason=event.reason, result=event.result)
    if isinstance(event, WithReason) and event.reason and writer.startswith(_DAEMONS):
        return replace(event, reason=_PRIVATE), PrivatePart(reason=event.reason)
    return None


def _split_request(request: R) -> tuple[R, PrivatePart] | None:
    if (task := request.task) is None:
        return None
    public_task = Command(("", *references(task))) if isinstance(task, Command) else Call(task.name, "")
    public, private = request.attrs, {}
    if not COMMAND_ATTRIBUTES.isdisjoint(public):
        public = dict(public)
        private = {name: public.pop(name) for name in sorted(COMMAND_ATTRIBUTES & public.keys())}
    return replace(request, task=public_task, attrs=public), PrivatePart(task, private)


def is_whole(task: Command | Call) -> bool:
    """False for a public copy: a command with an empty program, or a call with no text for its arguments."""
    return bool(task.arguments_json if isinstance(task, Call) else task.argv and task.argv[0])


def split_format_1(event: Event, writer: str) -> tuple[Event, PrivatePart] | None:
    """`split` for an event of format 1, which also repeats commands in matches, attributes and machines' faults."""
    if type(event) is CycleCompleted:
        return None if (cycle := public_cycle(event)) == event else (cycle, PrivatePart(matches=event.matches))
    if type(event) is MachineBackedOff:
        return replace(event, reason=_PRIVATE), PrivatePart(reason=event.reason)
    if (halves := split(event, writer)) and type(public := halves[0]) is JobSubmitted:
        attrs = _without_commands(public.attrs)
        repeated = {name: text for name, text in public.attrs.items() if name not in attrs}
        return replace(public, attrs=attrs), replace(halves[1], attrs=halves[1].attrs | repeated)
    return halves


def public_cycle(cycle: CycleCompleted) -> CycleCompleted:
    """A cycle of format 1, without the commands that its matches filled in."""
    return replace(cycle, matches=tuple(replace(each, attrs=_without_commands(each.attrs)) for each in cycle.matches))


def _without_commands(attrs: dict[str, str]) -> dict[str, str]:
    return {name: text for name, text in attrs.items() if not _repeats_command(name)}


def _repeats_command(name: str) -> bool:
    # The fold refuses upper-case names. If one were private, readers would disagree on whether to refuse.
    return name in COMMAND_ATTRIBUTES or name == "matchedargv" or (name.startswith("command_") and name.islower())


def owner_of(event: Event, writer: str, jobs: Mapping[str, Job]) -> str:
    """Who may read an event's private part, besides startds and admins. Empty for nobody."""
    if writer.startswith("user:"):
        return writer.removeprefix("user:")
    if type(event) is JobSubmitted:
        return event.owner
    return job.owner if (job := jobs.get(getattr(event, "job", ""))) else ""


def placeholder(position: int) -> str:
    """The text shown in place of the private reason of the event at that position."""
    return f"(private: see event {position})"


def with_placeholder(event: Event, position: int) -> Event:
    """The event with its private reason replaced by a placeholder that names its position."""
    if isinstance(event, WithReason | MachineBackedOff) and event.reason == _PRIVATE:
        return replace(event, reason=placeholder(position))
    return event


def join(event: Event, part: PrivatePart) -> Event:
    """The whole event. The writer controls the part's content, so only fields that `split` removes are restored."""
    if type(event) is JobSubmitted:
        return _join_request(event, part)
    if type(event) is JobEdited:
        return replace(event, request=_join_request(event.request, part))
    if type(event) is JobExited and event.result is not None and part.result is not None:
        event = replace(event, result=part.result)
    if isinstance(event, WithReason | MachineBackedOff) and event.reason and part.reason:
        return replace(event, reason=part.reason)
    return event


def join_format_1(event: Event, part: PrivatePart) -> Event:
    return replace(event, matches=part.matches) if type(event) is CycleCompleted else join(event, part)


def join_job(job: Job, parts: Mapping[PrivateRef, PrivatePart]) -> Job:
    """A job's record, with whichever of its command, its reason and its result are among those parts."""
    if job.private_request and (part := parts.get(job.private_request)):
        job = _join_request(job, part)
    if job.private_reason and (part := parts.get(job.private_reason)):
        job = replace(job, reason=job.reason.replace(placeholder(job.private_reason.position), part.reason))
    if job.private_result and (part := parts.get(job.private_result)):
        job = replace(job, result=part.result)
    return job


def _join_request(request: R, part: PrivatePart) -> R:
    if type(part.task) is not type(request.task):
        return request
    attrs = {name: text for name, text in part.attrs.items() if _repeats_command(name)}
    return replace(request, task=part.task, attrs=request.attrs | attrs if attrs else request.attrs)
