"""HTCondor's job ads: a history in any form, an epoch file, or a table with attributes for columns, as LAPIS has."""

from collections.abc import Callable, Iterator, Mapping

from msgspec.structs import replace

from matchlog.classad import Ad
from matchlog.classad.adfiles import stream_ads
from matchlog.errors import InputError
from matchlog.events.ads.convert import GLOBAL_JOB_ID, PARALLEL_UNIVERSE, is_site, why_no_slot
from matchlog.replay.traces.assembly.sorted_jobs import EarlierRun, RecordedRun
from matchlog.replay.traces.formats.htcondor.exports import COUNTS, renamed, typed
from matchlog.replay.traces.formats.htcondor.requests import RequestCache, Texts, periodic_policy
from matchlog.replay.traces.formats.htcondor.submission import factory, node_name
from matchlog.replay.traces.reader import ReadContext
from matchlog.replay.traces.record import (
    NEVER_STARTED,
    NO_RUN_TIME,
    NO_SLOT,
    NO_SUBMIT_TIME,
    UNFINISHED,
    Epoch,
    JobRecord,
    Note,
    StepKind,
)
from matchlog.replay.traces.tables import cells
from matchlog.replay.traces.tables.columns import parse_columns, with_cells
from matchlog.replay.traces.tables.dates import Dates
from matchlog.replay.traces.tables.layout import Table
from matchlog.replay.traces.tables.numerals import NumberFormat
from matchlog.replay.traces.tables.repeated_hour import RepeatedHour
from matchlog.textfile import FilePath

#: Any one of these shows that an ad, or a table's row, is a job.
MARKS = frozenset({"qdate", "globaljobid", "clusterid", "jobstatus", "remotewallclocktime", "jobstartdate"})

_REMOVED, _COMPLETED, _HELD = "3", "4", "5"
_DATES = {"submit": "qdate", "start": "jobstartdate", "end": "completiondate"}
_MAX_CYCLES = 100_000
#: More runs of one kind than this are replayed as this many longer ones.
_MAX_EVEN_RUNS = 100


def read(path: FilePath, context: ReadContext) -> Iterator[JobRecord]:
    columns = parse_columns(context.options.columns)
    columns.names = {field: name.lower() for field, name in columns.names.items()}
    if ends_with_epoch := columns.names.get("end") == "epochwritedate":
        del columns.names["end"]
    jobs = _Jobs(path, context, ends_with_epoch)
    shown = {field: name.lower() for field, name in columns.for_policies.items()}
    unseen = columns.names | shown
    for ad, line, _ in stream_ads(path):
        texts = ad.texts
        if columns.names or shown:
            unseen = {field: name for field, name in unseen.items() if name not in texts}
            texts = renamed(texts, columns)
        # Some exporters put every value in quotes, and some give every number a point.
        is_untyped = columns.scales or '"' in texts.get("qdate", "") or '"' in texts.get("requestcpus", "")
        is_untyped = is_untyped or ".0 " in " ".join(filter(None, map(texts.get, COUNTS))) + " "
        record = jobs.record(typed(texts, str, columns, path, line) if is_untyped else texts, line)
        yield jobs.showing(record, ad.texts, shown, str, line) if shown else record
    for field, name in unseen.items():
        context.assume(f"No ad in {path} has {name}, which --columns gives for {field}.")


def read_table(table: Table, context: ReadContext) -> Iterator[JobRecord]:
    jobs = _Jobs(table.path, context)
    columns = parse_columns(context.options.columns)
    columns.names = {field: table.attributes[table.index(name, field)] for field, name in columns.names.items()}
    shown = {field: table.attributes[table.index(name, field)] for field, name in columns.for_policies.items()}
    numerals = NumberFormat(table, columns.decimal_mark)
    if "requirements" in table.attributes:
        context.assume("A table holds what Requirements and Rank came to, not the expressions, so they are ignored.")
    for line, texts in table.ads():
        record = jobs.record(typed(renamed(texts, columns), numerals.plain, columns, table.path, line), line)
        yield jobs.showing(record, texts, shown, numerals.plain, line) if shown else record


class _Jobs:
    """Turns the ads of one file into records."""

    def __init__(self, path: FilePath, context: ReadContext, ends_with_epoch: bool = False) -> None:
        self._path = path
        self._context = context
        self._shapes = RequestCache(context)
        self._has_site = any(is_site(machine.attrs) for machine in context.machines)
        #: Whether each job's last epoch is its end, even if the job did not exit then.
        self._ends_with_epoch = ends_with_epoch
        self._dates = Dates(path, context)
        self._repeated_hour = RepeatedHour(path, context) if context.options.timezone else None
        context.remedies.setdefault(NO_SUBMIT_TIME, "include QDate in the dump, or give --columns submit=NAME")

    def record(self, texts: Texts, line: int) -> JobRecord:
        try:
            return self._record(self._with_settled_dates(texts, line))
        except ValueError as error:
            raise InputError(str(error), self._path, line) from None
        except InputError as error:
            raise InputError(error.cause, self._path, line) from None

    def showing(
        self, record: JobRecord, texts: Texts, names: Mapping[str, str], respell: Callable[[str], str], line: int
    ) -> JobRecord:
        """The record, with the attributes that `--columns` gives to policies."""
        values = {field: Ad(texts)[name] for field, name in names.items() if name in texts}
        cells = {field: str(value) for field, value in values.items() if isinstance(value, str | int | float)}
        try:
            record.request = with_cells(record.request, cells, respell)
        except ValueError as error:
            raise InputError(str(error), self._path, line) from None
        return record

    def _with_settled_dates(self, texts: Texts, line: int) -> Texts:
        """The ad with its dates resolved. An export may use local time, in which an hour repeats in autumn."""
        if self._repeated_hour is None:
            return texts
        spelled = (
            field for field, name in _DATES.items() if '"' in texts.get(name, "") and self._ms(texts, name, True)
        )
        if not (candidates := {field: self._dates.candidates_ms(str(Ad(texts)[_DATES[field]])) for field in spelled}):
            return texts
        times = self._repeated_hour.settle(candidates, None, self._ms(texts, "remotewallclocktime"), line)
        return texts | {_DATES[field]: str(times[field] / 1000) for field in times if len(candidates[field]) > 1}

    def _record(self, texts: Texts) -> JobRecord:
        request, notes = self._shapes.of(texts)
        record = JobRecord(request, self._ms(texts, "qdate", is_date=True), notes=notes)
        record.node, record.factory, record.periodic = node_name(texts), factory(texts), periodic_policy(texts)
        self._identify(record, texts)
        if texts.get("jobuniverse") == PARALLEL_UNIVERSE:
            record.nodes = texts.get("allremotehosts", "").count(",") + 1
        status = texts.get("jobstatus", "")
        if why_no_slot(texts, self._has_site):
            record.drop_reason = NO_SLOT
        elif status in (_REMOVED, _COMPLETED):
            self._add_run(record, texts)
        elif "epochwritedate" in texts:
            self._add_epoch(record, texts)
        elif status.isdecimal():
            record.drop_reason = UNFINISHED
        else:
            self._add_run(record, texts)
        return record

    def _identify(self, record: JobRecord, texts: Texts) -> None:
        global_id = texts.get("globaljobid", "")
        cluster, proc = texts.get("clusterid", ""), texts.get("procid", "")
        if parts := GLOBAL_JOB_ID.fullmatch(global_id):
            record.schedd, cluster, proc = parts[1], parts[2], parts[3]
            if record.submit_ms is None and parts[4]:
                record.submit_ms = int(parts[4]) * 1000
                record.notes += (Note.SUBMIT_FROM_ID,)
            if record.submit_ms is not None and parts[4]:
                record.late_ms = max(int(parts[4]) * 1000 - record.submit_ms, 0)
        if cluster.isdecimal() and proc.isdecimal() and len(cluster) + len(proc) < 19:
            record.number = int(cluster), int(proc)
        name = f"{cluster}.{proc}" if record.number else global_id.strip('"')
        record.request = replace(record.request, id=name)

    def _add_run(self, record: JobRecord, texts: Texts) -> None:
        last_start_ms = self._ms(texts, "jobcurrentstartdate", is_date=True)
        record.start_ms = self._ms(texts, "jobstartdate", is_date=True) or last_start_ms
        if record.start_ms is None and record.submit_ms is not None and "initialwaitduration" in texts:
            record.start_ms = record.submit_ms + (self._ms(texts, "initialwaitduration") or 0)
        record.end_ms = self._ms(texts, "completiondate", is_date=True)
        record.run_ms = record.wall_ms = self._wall_ms(record, texts, last_start_ms or record.start_ms)
        record.is_removed = texts.get("jobstatus") == _REMOVED
        if record.is_removed and record.start_ms is None and not record.run_ms:
            record.drop_reason = NEVER_STARTED
        if last_start_ms is not None and last_start_ms != record.start_ms:
            record.run_ms = self._last_run_ms(record, texts, last_start_ms) or record.run_ms
            record.wall_ms = max(record.wall_ms, record.run_ms)
        if record.end_ms is None and last_start_ms is not None:
            record.end_ms = last_start_ms + record.run_ms
        _add_earlier_runs(record, texts)
        if record.evictions and last_start_ms and (vacated_ms := self._ms(texts, "lastvacatetime", is_date=True)):
            began_ms = self._ms(texts, "joblaststartdate", is_date=True) or record.start_ms
            if began_ms and began_ms <= vacated_ms <= last_start_ms:
                record.recorded_earlier = (RecordedRun(began_ms, vacated_ms, is_evicted=True),)
        record.machine = texts.get("lastremotehost", "").strip('"')
        matched_ms = self._ms(texts, "lastmatchtime", is_date=True)
        if matched_ms and last_start_ms and matched_ms <= last_start_ms:
            record.startup_ms = last_start_ms - matched_ms
        executing_ms = self._ms(texts, "jobcurrentstartexecutingdate", is_date=True)
        if executing_ms and last_start_ms and 0 <= executing_ms - last_start_ms <= record.run_ms:
            record.setup_ms = executing_ms - last_start_ms
        is_wanted = len(self._context.cycles) < _MAX_CYCLES and record.left_ms <= self._context.options.ended_by_ms
        if is_wanted and (rejected_ms := self._ms(texts, "lastrejmatchtime", True)):
            self._context.cycles.add(rejected_ms // 1000)
        if "releasereason" in texts:
            record.notes += (Note.UNDATED_HOLD,)

    def _wall_ms(self, record: JobRecord, texts: Texts, started_ms: int | None) -> int:
        if (wall_ms := self._ms(texts, "remotewallclocktime")) is not None:
            return wall_ms
        if record.end_ms is not None and started_ms is not None:
            return record.end_ms - started_ms
        wall_ms = (
            self._ms(texts, "committedtime") or (self._ms(texts, "cumulativeslottime") or 0) // record.request.cpus
        )
        if not wall_ms and record.submit_ms is not None and "jobstatus" not in texts and "completiondate" not in texts:
            self._context.remedies[NO_RUN_TIME] = "include RemoteWallClockTime in the dump, or give --columns run=NAME"
        return wall_ms

    def _last_run_ms(self, record: JobRecord, texts: Texts, started_ms: int) -> int | None:
        """`CommittedTime` comes first, since it includes the work that a checkpoint saved from earlier runs."""
        if stated_ms := self._ms(texts, "committedtime") or self._ms(texts, "lastremotewallclocktime"):
            return stated_ms
        end_ms = record.end_ms or (record.is_removed and self._ms(texts, "enteredcurrentstatus", is_date=True))
        return end_ms - started_ms if end_ms and 0 < end_ms - started_ms <= record.wall_ms else None

    def _add_epoch(self, record: JobRecord, texts: Texts) -> None:
        """One run, as the shadow saw it end. The ad still says that the job is running."""
        start_ms, end_ms = (self._ms(texts, name, is_date=True) for name in ("jobcurrentstartdate", "epochwritedate"))
        record.drop_reason = UNFINISHED
        self._context.remedies[UNFINISHED] = (
            "the epoch file does not show their end; "
            "add the history, or give --columns end=EpochWriteDate to take each job's last epoch as its end"
        )
        record.start_ms = self._ms(texts, "jobstartdate", is_date=True)
        if (start_ms := start_ms or record.start_ms) is None or end_ms is None:
            return  # This ad records a file transfer or the shadow's start, and not a run.
        has_exited = "exitcode" in texts or "exitsignal" in texts or _count(texts, "numjobcompletions") > 0
        was_vacated = (self._ms(texts, "lastvacatetime", is_date=True) or 0) > start_ms
        completions = _count(texts, "numjobcompletions") if "numjobcompletions" in texts else None
        record.epoch = Epoch(completions, _count(texts, "numholds"))
        action = StepKind.RETRY if has_exited and not was_vacated else StepKind.EVICT
        record.steps = (start_ms, StepKind.EXECUTE, texts.get("remotehost", "").strip('"')), (end_ms, action, "")
        ad = Ad(texts)
        stays = ad.get("onexitremove") is False or ad.get("onexithold") is True
        if self._ends_with_epoch or (action is StepKind.RETRY and not stays):
            record.drop_reason = ""

    def _ms(self, texts: Texts, name: str, is_date: bool = False) -> int | None:
        """A date or a duration in milliseconds. HTCondor writes zero for a date that is not set."""
        text = texts.get(name)
        if text is None:
            return None
        if (whole := text.removesuffix(".0")).isdecimal() and len(whole) < 12:
            return int(whole) * 1000 if whole != "0" or not is_date or name == "qdate" else None
        value = Ad(texts)[name]
        if isinstance(value, bool) or not isinstance(value, int | float | str) or cells.is_missing(str(value)):
            return None
        try:
            time_ms = self._dates.ms(str(value)) if is_date else cells.duration_ms(str(value))
        except ValueError as error:
            raise ValueError(f"{name} {text[:40]} {error}") from None
        return None if time_ms is None or time_ms < is_date else time_ms


def _add_earlier_runs(record: JobRecord, texts: Texts) -> None:
    """Tell the runs before the last apart by the ad's counts: retried, held, or else evicted."""
    earlier_ms = record.lost_ms = record.wall_ms - record.run_ms
    if texts.get("numjobstarts", "").isdecimal():
        record.evictions = 0
    if (runs := _count(texts, "numjobstarts") - 1) > 0:
        retries = min(max(_count(texts, "numjobcompletions") - (not record.is_removed), 0), runs)
        # The ad does not say whether each hold found the job running.
        last_hold = record.is_removed and texts.get("lastjobstatus") == _HELD
        holds = min(max(_count(texts, "numholds") - last_hold, 0), runs - retries)
        record.evictions = runs - retries - holds
        retried = _even_runs(earlier_ms * retries // runs, retries, None)
        record.earlier_runs = _even_runs(earlier_ms * holds // runs, holds, 0) + retried
        record.lost_ms -= sum(run.run_ms for run in retried)
        if runs > 1 and record.earlier_runs:
            record.notes += (Note.EVEN_RUNS,)
    if record.lost_ms and record.lost_ms > sum(run.run_ms for run in record.earlier_runs if run.held_ms is not None):
        record.notes += (Note.RESTARTED,)


def _even_runs(total_ms: int, number: int, held_ms: int | None) -> tuple[EarlierRun, ...]:
    number = min(number, _MAX_EVEN_RUNS, total_ms)
    return tuple(EarlierRun((total_ms + index) // number, held_ms) for index in range(number))


def _count(texts: Texts, name: str) -> int:
    text = texts.get(name, "")
    return int(text[:9]) if text.isdecimal() else 0
