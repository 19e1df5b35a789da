"""The sample traces, and ways to read and vary them."""

from matchlog.replay.traces import ReadOptions, read_trace_or_empty
from support import ROOT

SAMPLES = ROOT / "tests/data/traces"
ACCOUNTING = ROOT / "tests/data/accounting"
CSV_COLUMNS = "id=Ticket,owner=Who,submit=Queued,start=Began,run=Seconds"
#: 2026-03-17 09:00 UTC, when the samples' first job is submitted.
BEGINNING = 1_773_738_000


def sample(name):
    return (SAMPLES / name).read_text()


def read(*paths, **options):
    """The trace, closed, with its jobs as a list in `jobs`."""
    with read_trace_or_empty(paths, ReadOptions(**options)) as trace:
        jobs = list(trace)
        return Read(trace, jobs)


class Read:
    def __init__(self, trace, jobs):
        self._trace = trace
        self.jobs = jobs
        self.by_id = {job.request.id: job for job in jobs}

    def __getattr__(self, name):
        return getattr(self._trace, name)

    def assumes(self, words):
        return any(words in sentence for sentence in self.assumptions)


def job_ad(**attributes):
    """A completed job's ad in a history file. Values are ClassAd text, and None leaves an attribute out."""
    usual = {
        "ClusterId": 1, "ProcId": 0, "Owner": '"ann"', "JobStatus": 4, "QDate": BEGINNING, "RequestCpus": 1,
        "JobStartDate": BEGINNING + 10, "CompletionDate": BEGINNING + 110, "RemoteWallClockTime": 100.0,
    }  # fmt: skip
    return "".join(f"{name} = {text}\n" for name, text in (usual | attributes).items() if text is not None) + "***\n"


def event_log(*events):
    """Each event is its number, its job and its date."""
    return "".join(f"{code:03} ({job}.000) {date} Text\n...\n" for code, job, date in events)
