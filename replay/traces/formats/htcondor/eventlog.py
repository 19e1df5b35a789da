"""HTCondor's job logs and global event log, as text, XML or JSON. A job's events may be spread over several files."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from matchlog.classad import ParseError, parse_ad
from matchlog.classad.adfiles import stream_ads
from matchlog.classad.values import literal
from matchlog.errors import InputError
from matchlog.events.ads.convert import GRID_UNIVERSE, is_site, why_no_slot
from matchlog.events.model import HoldCode
from matchlog.replay.traces.formats.htcondor.eventlog_dates import LogClock, needs_year
from matchlog.replay.traces.formats.htcondor.requests import RequestCache, Texts
from matchlog.replay.traces.formats.htcondor.schedds import host_at
from matchlog.replay.traces.formats.htcondor.submission import node_name
from matchlog.replay.traces.reader import ReadContext
from matchlog.replay.traces.record import BY_USER, NO_SLOT, NO_SUBMIT_TIME, JobRecord, Step, StepKind
from matchlog.textfile import FilePath, read_lines

HEADING = re.compile(
    r"^[ \t]*(\d{3}) \((-?\d{1,10})\.(-?\d{1,10})\.-?\d+\) (\d[-\d/]+[ T]\d\d?:\d\d:\d\d\S*)(.*)", re.MULTILINE
)

_SUBMIT, _NODE_EXECUTE, _GRID_SUBMIT, _AD_INFORMATION, _FILE_TRANSFER = 0, 14, 27, 28, 40
#: By event number. A shadow's exception (7) and a failure to reconnect (24) also end a run.
_ACTS = {
    1: StepKind.EXECUTE,
    4: StepKind.EVICT,
    5: StepKind.TERMINATE,
    7: StepKind.EVICT,
    9: StepKind.REMOVE,
    12: StepKind.HOLD,
    13: StepKind.RELEASE,
    24: StepKind.EVICT,
}
_INPUT_STARTED = 2
#: All the daemons of a host can listen here.
_SHARED_PORT = ":9618"
_ADDRESS = re.compile(r"<[^<>\s]+>")
#: The schedd runs a job of the scheduler universe itself, and one of the local universe in a starter with no startd.
_NOT_A_STARTD = re.compile(r"[?&]sock=(schedd|starter)_")
_TOLD = re.compile(
    r"\s*(owner|acctgroup|accountinggroup|jobprio|jobuniverse|concurrencylimits|request\w+"
    r"|dagmanjobid|dag(parent)?nodenames?) = ",
    re.IGNORECASE,
)
_DAG_NODE = re.compile(r"^\s*DAG Node: (\S+)", re.MULTILINE | re.IGNORECASE)
_HELD_BY_USER = re.compile(rf"\s*Code {HoldCode.USER_REQUEST.value} Subcode ", re.IGNORECASE)
_NODE = re.compile(r" Node (\d{1,9}) ")
_AMOUNT = re.compile(r"\d{1,12}(?:\.\d+)?")
_MAX_EVENT_LINES = 100_000


@dataclass
class _Event:
    code: int
    number: tuple[int, int]
    time_ms: int
    machine: str = ""
    #: The job attributes that the event gives.
    texts: Texts = field(default_factory=dict)
    action: StepKind | None = None
    #: The address of the daemon that took the job, or ran it.
    address: str = ""
    names_slot: bool = False
    #: Which node of a parallel job it starts, from 0.
    node: int = 0


@dataclass
class _Job:
    submit_ms: int | None = None
    steps: list[Step] = field(default_factory=list)
    texts: Texts = field(default_factory=dict)
    nodes: int = 1
    schedd_address: str = ""
    #: Where it started, if the log named no slot there.
    start_address: str = ""

    def add(self, step: Step) -> None:
        """Add an event. Repeats are ignored, since a file may join overlapping pieces of a log."""
        if not (self.steps and (step == self.steps[-1] or (step[0] < self.steps[-1][0] and step in self.steps))):
            self.steps.append(step)


def read(path: FilePath, context: ReadContext) -> Iterator[JobRecord]:
    return _records(_text_events(path, LogClock(path, context)), context)


def read_ads(path: FilePath, context: ReadContext) -> Iterator[JobRecord]:
    return _records(_ad_events(path, LogClock(path, context)), context)


def lacks_year(start: str) -> bool:
    """Whether a log that starts with this text needs another file to tell it the year."""
    heading = HEADING.search(start)
    return heading is not None and needs_year(heading[4], start)


def _records(events: Iterator[_Event], context: ReadContext) -> Iterator[JobRecord]:
    context.remedies.setdefault(NO_SUBMIT_TIME, "add the earlier log that has the submit events")
    shapes = RequestCache(context)
    has_site = any(is_site(machine.attrs) for machine in context.machines)
    names_slots = False
    jobs: dict[tuple[int, int], _Job] = {}

    def finish(number: tuple[int, int]) -> JobRecord:
        job = jobs.pop(number)
        request, notes = shapes.of(job.texts | {"maxhosts": str(job.nodes)} if job.nodes > 1 else job.texts)
        request = replace(request, id=f"{number[0]}.{number[1]}")
        record = JobRecord(request, job.submit_ms, notes=notes, steps=tuple(job.steps), number=number, is_logged=True)
        record.schedd_address, record.node = job.schedd_address, node_name(job.texts)
        if why_no_slot(job.texts, has_site) or _ran_beside_schedd(job, names_slots):
            record.drop_reason = NO_SLOT
        return record

    for event in events:
        action = event.action
        names_slots |= event.names_slot
        if event.code == _SUBMIT:
            if event.number in jobs:
                yield finish(event.number)
            jobs[event.number] = _Job(event.time_ms, schedd_address=event.address)
        elif action is not None:
            jobs.setdefault(event.number, _Job()).add((event.time_ms, action, event.machine))
        if job := jobs.get(event.number):
            job.texts |= event.texts
            job.nodes = max(job.nodes, event.node + 1)
            if event.code == _GRID_SUBMIT:
                job.texts["jobuniverse"] = GRID_UNIVERSE
            elif action is StepKind.EXECUTE and not event.names_slot:
                job.start_address = event.address
        if action in (StepKind.TERMINATE, StepKind.REMOVE):
            yield finish(event.number)
    yield from map(finish, list(jobs))


def _ran_beside_schedd(job: _Job, log_names_slots: bool) -> bool:
    """Whether the job ran in the scheduler or local universe, judged by the address at which it started."""
    address, schedd = job.start_address, job.schedd_address
    if not address or "jobuniverse" in job.texts:
        return False
    if "sock=" in address:
        return address == schedd or bool(_NOT_A_STARTD.search(address))
    if log_names_slots:
        return host_at(address) == host_at(schedd)
    return address == schedd and _SHARED_PORT not in address


def _text_events(path: FilePath, clock: LogClock) -> Iterator[_Event]:
    heading: re.Match[str] | None = None
    body: list[str] = []
    first_line = 0
    for number, line in enumerate(read_lines(path), 1):
        if following := HEADING.match(line):
            if heading:  # Two writers of one log can cut each other's events short.
                yield _text_event(heading, body, clock.ms(heading[4], first_line, [heading[5], *body]))
            heading, body, first_line = following, [], number
        elif heading is None:
            if first_line and line.strip(" \t."):
                raise InputError(f"expected an event to start here, but found {line[:40]!r}", path, number)
        elif line.strip() == "...":
            yield _text_event(heading, body, clock.ms(heading[4], first_line, [heading[5], *body]))
            heading = None
        elif len(body) < _MAX_EVENT_LINES:
            body.append(line)
    if heading:
        raise InputError("no ... line follows this event: the log is truncated", path, first_line)


def _text_event(heading: re.Match[str], body: list[str], time_ms: int) -> _Event:
    event = _Event(int(heading[1]), (int(heading[2]), int(heading[3])), time_ms)
    action = event.action = _ACTS.get(event.code)
    if event.code == _SUBMIT:
        event.address, event.texts = _address(heading[5]), _dag_node("\n".join(body))
    elif action is StepKind.HOLD and any(map(_HELD_BY_USER.match, body)):
        event.machine = BY_USER
    elif action is StepKind.EXECUTE:
        slots = [line.partition(":")[2].strip() for line in body if line.strip().lower().startswith("slotname:")]
        event.machine = slots[0] if slots else host_at(heading[5])
        event.address, event.names_slot = _address(heading[5]), bool(slots)
    elif action in (StepKind.EVICT, StepKind.TERMINATE):
        event.texts = _requests(body)
        if action is StepKind.EVICT and any("terminated and was requeued" in line.lower() for line in body):
            event.action = StepKind.RETRY
    elif event.code == _NODE_EXECUTE and (node := _NODE.match(heading[5])):
        event.node = int(node[1])
    elif event.code == _FILE_TRANSFER and "started transferring input" in heading[5].lower():
        event.action = StepKind.TRANSFER
    elif event.code == _AD_INFORMATION:
        try:
            event.texts = parse_ad("\n".join(filter(_TOLD.match, body))).texts
        except ParseError:  # The event only repeats what the job's ad says.
            event.texts = {}
    return event


def _dag_node(notes: str) -> Texts:
    return {"dagnodename": literal(found[1])} if (found := _DAG_NODE.search(notes)) else {}


def _address(text: str) -> str:
    return found[0] if (found := _ADDRESS.search(text)) else ""


def _requests(body: list[str]) -> Texts:
    """The Request column of the table of resources. Cells can be blank, so each goes to the nearest heading."""
    texts: Texts = {}
    ends: dict[str, int] = {}
    for line in body:
        label, _, rest = line.lower().partition(":")
        words = list(re.finditer(r"\S+", rest))
        if label.split() == ["partitionable", "resources"]:
            ends = {word[0]: word.end() for word in words if word[0] != "assigned"}
        elif "request" in ends and (name := label.partition("(")[0].strip()).isidentifier():
            amounts = [word for word in words if _AMOUNT.fullmatch(word[0])]
            if len(amounts) >= len(ends):
                row = dict(zip(ends, amounts, strict=False))
            else:
                row = {min((abs(end - word.end()), title) for title, end in ends.items())[1]: word for word in amounts}
            if "request" in row:
                texts[f"request{name}"] = row["request"][0]
    return texts


def _ad_events(path: FilePath, clock: LogClock) -> Iterator[_Event]:
    for ad, line, _ in stream_ads(path):
        code, cluster, proc, time = map(ad.get, ("EventTypeNumber", "Cluster", "Proc", "EventTime"))
        if not (isinstance(code, int) and isinstance(time, str)):
            raise InputError("an event needs an EventTypeNumber and an EventTime", path, line)
        if isinstance(cluster, int) and isinstance(proc, int):
            event = _Event(code, (cluster, proc), clock.ms(time, line), action=_ACTS.get(code))
            host = str(ad.get("ExecuteHost") or ad.get("SubmitHost", ""))
            event.address, event.names_slot = _address(host), "slotname" in ad.texts
            if event.action is StepKind.EXECUTE:
                event.machine = str(ad.get("SlotName") or host_at(host))
            elif event.action is StepKind.EVICT and ad.get("TerminatedAndRequeued") is True:
                event.action = StepKind.RETRY
            elif event.action is StepKind.HOLD and ad.get("HoldReasonCode") == HoldCode.USER_REQUEST:
                event.machine = BY_USER
            elif code == _FILE_TRANSFER and ad.get("Type") == _INPUT_STARTED:
                event.action = StepKind.TRANSFER
            elif code == _NODE_EXECUTE and isinstance(node := ad.get("Node"), int):
                event.node = node
            event.texts = {name: text for name, text in ad.texts.items() if _TOLD.match(f"{name} = ")}
            if code == _SUBMIT:
                event.texts |= _dag_node(str(ad.get("LogNotes", "")))
            yield event
