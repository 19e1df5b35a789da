"""The files of one real pool's run tell the same story."""

from itertools import permutations

import pytest

from matchlog.events.types import JobHeld, JobReleased, UserAdjusted
from matchlog.replay.traces.assembly.sorted_jobs import EarlierRun
from support import ROOT, shared
from support.samples import job_ad, read

EXAMPLE = ROOT / "examples/recorded-pool"


def recorded(name):
    return shared(f"data/recorded-pool/{name}")


@pytest.fixture(scope="module")
def history():
    return read(EXAMPLE / "history.gz")


def test_history_and_json_history_agree(history):
    assert read(recorded("history.json.gz")).jobs == history.jobs
    assert (history.records, history.dropped) == (205, {"removed before it started": 8, "no run time": 3})


def test_history_and_event_log_agree(history):
    log = read(recorded("EventLog.gz"))
    assert log.records == history.records
    # This one failed at once: within one second by the log, and across two by the history.
    assert history.by_id.keys() ^ log.by_id.keys() == {"20.0"}
    for job in log.jobs:
        ad = history.by_id[job.request.id]
        assert (job.request.cpus, job.recorded_evictions) == (ad.request.cpus, ad.recorded_evictions)
        assert job.request.resources == ad.request.resources
        assert abs(job.submit_ms - ad.submit_ms) <= 1000
        assert abs(job.recorded_wait_ms - ad.recorded_wait_ms) <= 2000
        assert abs(job.run_ms - ad.run_ms) <= 2000
    assert sum(job.recorded_evictions for job in log.jobs) == 6  # Each condor_vacate_job, and no hold or removal.


def test_files_merge_in_any_order_and_the_log_adds_the_holds(history):
    paths = map(recorded, ["history.gz", "EventLog.gz", "alice.log.gz"])
    first, *others = (read(*order) for order in permutations(paths))
    assert all((other.jobs, other.assumptions) == (first.jobs, first.assumptions) for other in others)
    assert [(job.request, job.run_ms) for job in first.jobs] == [(job.request, job.run_ms) for job in history.jobs]
    assert [type(action) for _, action in first.by_id["14.3"].actions] == [JobHeld, JobReleased]
    assert first.by_id["15.2"].earlier_runs == (EarlierRun(5000, held_ms=58_000),)
    assert first.by_id["15.9"].is_removed
    assert history.by_id["15.9"].is_removed


@pytest.mark.parametrize("dump", ["status-before.json.gz", "status-mid.long.gz", "status-mid.json.gz"])
def test_a_busy_dump_folds_back_into_the_empty_pool(dump):
    def sizes(path):
        machines = read(EXAMPLE / "history.gz", machines=path).machines
        return [(each.name, each.cpus, each.resources, each.static, each.ad["State"]) for each in machines]

    assert sizes(recorded(dump)) == sizes(EXAMPLE / "status-before.long.gz")


def test_the_inferred_machines_are_the_real_ones(history):
    assert [machine.cpus for machine in history.machines] == [4, 8, 16, 6, 2]
    assert history.assumes("The machines are inferred from the trace")


def test_a_later_userprio_dump_gives_factors_and_no_usage():
    trace = read(EXAMPLE / "history.gz", userprio=EXAMPLE / "userprio-end.long", config=EXAMPLE / "condor_config")
    users = [each for each in trace.settings if isinstance(each, UserAdjusted)]
    assert [(user.factor, user.real_priority) for user in users] == [
        (1000, None),
        (1000, None),
        (2000, None),
        (500, None),
    ]
    assert trace.assumes("usage starts at zero")
    assert (trace.settings[0].knobs["LICENSE_LIMIT"], trace.interval_ms) == ("3", 2000)


def test_an_earlier_userprio_dump_gives_usage_too(save):
    later = save(job_ad(QDate=1_800_000_000, JobStartDate=1_800_000_001, CompletionDate=None))
    trace = read(later, userprio=EXAMPLE / "userprio-end.long")
    assert trace.settings[0].real_priority == pytest.approx(0.53215, abs=1e-5)
    assert not trace.assumes("usage starts at zero")
