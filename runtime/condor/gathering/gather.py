"""Collects what a replay needs from a real pool. It only reads."""

import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import chain
from pathlib import Path
from urllib.parse import quote

from msgspec import Struct

from matchlog.classad import Ad
from matchlog.classad.config.versions import Version, commonest_version
from matchlog.runtime.condor.bindings import (
    Bindings,
    ChildBindings,
    CondorError,
    Schedd,
    Texts,
    chosen,
    initial_query,
    locate,
    location_of,
)
from matchlog.runtime.condor.gathering import knobs
from matchlog.runtime.condor.gathering.ads import NewHistory, long_form
from matchlog.runtime.condor.gathering.dags import dag_files, read_shape
from matchlog.runtime.condor.gathering.event_logs import NewEvents, is_this_host
from matchlog.runtime.condor.gathering.folder import Folder, open_folder
from matchlog.runtime.condor.settings import DEFAULT_GATHER_TIMEOUT
from matchlog.textfile import FilePath
from matchlog.units import Duration, parse_seconds
from matchlog.words import count

_CONFIG = "condor_config"
_OF_FILES = "(EVENT_LOG|EVENT_LOG_FORMAT_OPTIONS|EVENT_LOG_USE_XML|HISTORY|HISTORY_HELPER_MAX_HISTORY)$"


class GatheredSchedd(Struct):
    name: str
    #: The jobs, events and DAGs that this run added, and the jobs that are in the queue now.
    finished: int
    events: int
    dags: int
    queued: int


class Gathered(Struct):
    """What one run of `gather` added."""

    condor_version: str | None
    slots: int
    schedds: list[GatheredSchedd] = []
    #: What a replay will lack, and why.
    notes: list[str] = []
    #: The daemons that did not answer. The next run gets what they still have.
    problems: list[str] = []


def gather(
    folder: FilePath,
    *,
    pool: str | None = None,
    schedds: Sequence[str] = (),
    timeout: Duration = DEFAULT_GATHER_TIMEOUT,
) -> Gathered:
    """Copy the pool's histories, queues, slots, knobs and priorities into a folder, or add what is new to it.

    `pool` is the collector, `schedds` limits it to those, and `timeout` is the longest that one call may take.
    """
    with closing(ChildBindings(parse_seconds("--timeout", timeout, least=0.1, most=1e6))) as bindings:
        return gather_with(bindings, Path(folder), pool, [schedds] if isinstance(schedds, str) else schedds)


def gather_with(bindings: Bindings, path: Path, pool: str | None, names: Sequence[str]) -> Gathered:
    with initial_query(pool):
        schedds = [Schedd(bindings, at) for at in chosen(locate(bindings, pool, "Schedd"), names).values()]
        negotiators = list(locate(bindings, pool, "Negotiator").values())
        slots: list[Texts] = bindings.call("collect", pool, "Startd", "true", [])
    version = commonest_version(each.location["CondorVersion"] for each in schedds)
    with open_folder(path) as folder:
        run = _Run(bindings, folder, Gathered(version and str(version), len(slots)))
        run.add_dump("status", sorted(slots, key=lambda ad: ad.get("name", "").split("@")[::-1]))
        for schedd in schedds:
            with run.asking(f"Schedd {schedd.name}"):
                run.add_schedd(schedd)
        with run.asking("The negotiator"):
            if not negotiators:
                raise CondorError("the collector knows of none")
            run.add_config(negotiators[0], slots, version)
            taken = {"lastupdate": str(int(time.time()))}  # As condor_userprio prints it.
            run.add_dump("userprio", [taken | ad for ad in bindings.call("priorities", negotiators[0])])
        return run.result


class _Run:
    def __init__(self, bindings: Bindings, folder: Folder, result: Gathered) -> None:
        self._bindings = bindings
        self._folder = folder
        self.result = result
        self._schedd_knobs: Texts = {}
        self._event_logs: set[Path] = set()

    @contextmanager
    def asking(self, daemon: str) -> Iterator[None]:
        """One daemon's failure leaves the others' files to be gathered."""
        try:
            yield
        except CondorError as error:
            self.result.problems.append(f"{daemon} could not be read: {error}.")

    def add_dump(self, series: str, ads: list[Texts]) -> None:
        """Add a file to a series, under a name that sorts by time."""
        seconds = time.time()
        while (self._folder.path / (name := f"{series}/{_stamp(seconds)}.long.gz")).exists():
            seconds += 1
        if ads:
            self._folder.replace(name, map(long_form, ads))

    def add_schedd(self, schedd: Schedd) -> None:
        settings: Texts = schedd.call("knobs", _OF_FILES)
        self._schedd_knobs = self._schedd_knobs or schedd.call("knobs", knobs.OF_SCHEDD)
        # The queue comes first, so that a job which leaves it meanwhile is in the history.
        queue = list(schedd.query("true").values())
        ended, dagmen = self._add_history(schedd, settings)
        queued = self._replace_queue(schedd, [ad for ad in queue if ad.get("globaljobid") not in ended])
        events = self._add_events(schedd, settings)
        dags = self._add_dags(schedd, [*dagmen, *filter(dag_files, queue)])
        self.result.schedds.append(GatheredSchedd(schedd.name, len(ended), events, dags, queued))

    def _add_history(self, schedd: Schedd, settings: Texts) -> tuple[set[str], list[Texts]]:
        """Returns the `GlobalJobId`s of the new jobs, and the ads of those that ran DAGMan."""
        if settings.get("HISTORY") == "":
            self._note(schedd, "it keeps no HISTORY")
            return set(), []
        history = NewHistory(schedd, self._folder.cursor(name := f"history-{_file_name(schedd)}.gz"))
        dagmen = []

        def texts() -> Iterator[str]:
            for ad in history:
                if dag_files(ad):
                    dagmen.append(ad)
                yield long_form(ad)

        if history.has_gap() or str(len(history.ids)) == settings.get("HISTORY_HELPER_MAX_HISTORY"):
            newest = count(len(history.ids), "job")
            self._note(schedd, f"it gave only its newest {newest}, so earlier ones may be missing")
        if history.ids:
            self._folder.append(name, texts(), lambda: history.ids[-1])
        return set(history.ids), dagmen

    def _replace_queue(self, schedd: Schedd, ads: list[Texts]) -> int:
        name = f"queue-{_file_name(schedd)}.gz"
        if ads:
            self._folder.replace(name, map(long_form, ads))
        else:
            (self._folder.path / name).unlink(missing_ok=True)
        return len(ads)

    def _add_events(self, schedd: Schedd, settings: Texts) -> int:
        if problem := _why_no_events(schedd, settings):
            self._note(schedd, f"{problem}, so holds and evictions have no times")
            return 0
        if (path := Path(settings["EVENT_LOG"])) in self._event_logs:
            return 0  # Schedds on one host can share a log.
        self._event_logs.add(path)
        name = f"events-{_file_name(schedd)}.gz"
        with ExitStack() as files:
            try:
                events = NewEvents(path, self._folder.cursor(name), files)
            except OSError as error:
                self._note(
                    schedd, f"its event log cannot be read ({error.strerror}), so holds and evictions have no times"
                )
                return 0
            if (first := next(texts := iter(events), None)) is not None:
                self._folder.append(name, chain([first], texts), lambda: events.cursor)
        if events.has_gap and events.count:
            self._note(schedd, "its event log has rotated past the last run, so events may be missing")
        return events.count

    def _add_dags(self, schedd: Schedd, dagmen: Iterable[Texts]) -> int:
        added = unread = 0
        for job in {ad["clusterid"]: ad for ad in dagmen}.values():
            name = f"dags/{_file_name(schedd)}-{quote(job['clusterid'], safe='')}.dag"
            if (self._folder.path / name).exists():
                continue
            if lines := read_shape(dag_files(job), int(job["qdate"])):
                self._folder.replace(name, lines)
            added, unread = added + bool(lines), unread + (not lines)
        if unread:
            self._note(schedd, f"the files of {count(unread, 'DAG')} cannot be read here, or have changed since")
        return added

    def add_config(self, negotiator: Texts, slots: list[Texts], version: Version | None) -> None:
        """Write the configuration. One that differs from the last moves that to `earlier/`."""
        found: Texts = self._bindings.call("knobs", negotiator, knobs.OF_NEGOTIATOR)
        text = "".join(knobs.config_lines(found | self._schedd_knobs | self._startd_knobs(slots), version))
        path = self._folder.path / _CONFIG
        if path.exists() and (before := path.read_text()) != text:
            self._folder.replace(f"earlier/{_CONFIG}-{_stamp(time.time())}", [before])
            self.result.notes.append(
                "The knobs have changed since the last run. A replay uses the new ones throughout."
            )
        self._folder.replace(_CONFIG, [text])

    def _startd_knobs(self, slots: list[Texts]) -> Texts:
        """Those of the first slot's startd, which stands for all."""
        for slot in map(Ad, sorted(slots, key=lambda ad: ad.get("name", ""))[:1]):
            try:
                return dict(self._bindings.call("knobs", location_of(slot), knobs.OF_STARTD))
            except CondorError:
                self.result.notes.append(
                    "A startd did not answer, so CLAIM_WORKLIFE and the like are the negotiator's."
                )
        return {}

    def _note(self, schedd: Schedd, text: str) -> None:
        self.result.notes.append(f"Schedd {schedd.name}: {text}.")


def _why_no_events(schedd: Schedd, settings: Texts) -> str:
    options = settings.get("EVENT_LOG_FORMAT_OPTIONS", "").upper()
    if not settings.get("EVENT_LOG"):
        return "it sets no EVENT_LOG"
    if not is_this_host(schedd.location["MyAddress"]):
        return "its event log is on another host"
    if "XML" in options or "JSON" in options or settings.get("EVENT_LOG_USE_XML", "").lower().startswith("t"):
        return "its event log is not in the text form, which alone can be cleared of secrets"
    return ""


def _file_name(schedd: Schedd) -> str:
    return quote(schedd.name, safe="@")


def _stamp(seconds: float) -> str:
    return time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(seconds))
