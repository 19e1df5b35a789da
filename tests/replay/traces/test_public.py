"""Other people's files give the counts that were taken from them with other tools."""

import json

import pytest

from matchlog.replay import inspect
from support import SHARED, shared
from support.commands import matchlog
from support.samples import read

FACTS_FILE = SHARED / "data/public/facts.json"
FACTS = json.loads(FACTS_FILE.read_text())["files"] if FACTS_FILE.exists() else {}
COLUMNS = {"history/cms-tier0-replay-kit.txt.gz": "submit=1,start=2,run=3"}
#: The facts count by RemoteWallClockTime, which an epoch's ad has yet to be given.
EPOCHS = "history/chtc-2025-epoch.history"
LARGE_BYTES = 1_400_000


def having(wanted):
    return [
        pytest.param(name, marks=[pytest.mark.slow] * (facts["bytes"] > LARGE_BYTES))
        for name, facts in FACTS.items()
        if wanted(name, facts)
    ]


def public(name):
    return shared(f"data/public/{name}")


def test_the_facts_are_there():
    assert public("facts.json").exists()
    assert len(FACTS) > 50


@pytest.mark.parametrize("name", having(lambda name, facts: "replayable" in facts and name != EPOCHS))
def test_inspect_summarises_a_trace(name):
    facts, trace = FACTS[name], read(public(name), columns=COLUMNS.get(name))
    jobs = trace.jobs
    assert (trace.records, len(jobs)) == (facts.get("records", facts.get("jobs")), facts["replayable"])
    assert trace.dropped.total() == trace.records - len(jobs)
    assert len(({job.request.owner for job in jobs} | trace.dropped_owners) - {""}) == (facts["users"] or 0)
    if not jobs:
        return
    waits = [job.recorded_wait_ms / 1000 for job in jobs if job.recorded_wait_ms is not None]
    assert (round(sum(waits) / len(waits), 2) if waits else None) == facts["mean_wait"]
    assert round((jobs[-1].submit_ms - jobs[0].submit_ms) / 1000) == facts["submit_span_seconds"]
    assert max(job.request.cpus for job in jobs) == facts["max_cpus"]
    # The facts count SWF's allocated processors where a replay uses the requested, and only a log's last runs.
    if not facts.get("allocated_differs_from_requested"):
        walls_ms = [job.run_ms if name.startswith("userlog") else job.recorded_run_ms for job in jobs]
        work_ms = sum(job.request.cpus * wall_ms for job, wall_ms in zip(jobs, walls_ms, strict=True))
        assert round(work_ms / 1000) == facts["cpu_wall_seconds"]


@pytest.mark.parametrize("name", having(lambda name, facts: "slots" in facts))
def test_inspect_summarises_a_status_dump(name):
    facts, found = FACTS[name], inspect(public(name))
    assert (found["slots"], found["cpus"]) == (facts["slots"], facts["total_cpus"])
    assert found["records"] == facts.get("ads", facts.get("records", facts["slots"]))
    if "configured_cpus" in facts:
        repeated = 1 if "glideins" in name else 0  # It lists one of its 1-core slots twice.
        assert found["in_replay"]["cpus"] == facts["configured_cpus"] - repeated


@pytest.mark.parametrize("name", having(lambda name, facts: name.startswith(("config", "submit", "userprio"))))
def test_inspect_summarises_files_that_are_not_traces(name):
    facts, found = FACTS[name], inspect(public(name))
    assert found["format"] == f"htcondor-{name.partition('/')[0]}"
    expected = facts.get("distinct_macros") or facts.get("records") or facts["jobs"]
    if facts.get("other_statements"):  # A template sets knobs of its own.
        assert found["records"] > expected
    elif expected:
        assert found["records"] == expected


def test_sacct_with_pipes_inside_fields_loses_only_the_broken_row():
    trace = read(public("sacct/ubccr-dump2101.log"))
    assert [job.request.id for job in trace.jobs if job.request.cpus == 40] == list(map(str, range(4830973, 4830978)))
    assert trace.dropped == {"no run time": 6, "a row that is broken or ambiguous": 1}
    assert trace.assumes("--delimiter")


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("batsim/scheduling-comparison-300.json", ["not a delay", "--columns"]),
        pytest.param("history/cms-tier0-replay-kit.txt.gz", ["no header", "--columns"], marks=pytest.mark.slow),
        pytest.param("sacct/kabre-2024.csv.gz", ["no run time", "--columns cpu_time="], marks=pytest.mark.slow),
        ("swf/wagap-2013.swf.gz", ["--machines 1x1531"]),
    ],
)
def test_a_trace_that_lacks_something_names_the_option(name, words):
    assert matchlog("replay", public(name), "--policy", "fcfs").is_refusal(*words)


def test_an_epoch_file_shows_which_jobs_ended():
    trace = read(public(EPOCHS))
    assert (trace.records, len(trace.jobs)) == (FACTS[EPOCHS]["records"], 5)
