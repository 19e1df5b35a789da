"""Which of a job's runs are replayed, and which jobs take no slot, from each kind of HTCondor's files."""

import json

import pytest

from matchlog.errors import InputError
from matchlog.replay import replay
from matchlog.replay.traces.assembly.sorted_jobs import EarlierRun
from support.samples import BEGINNING, event_log, job_ad, read

SUBMIT, EXECUTE, EVICT, TERMINATE, ABORT, HOLD, RELEASE = 0, 1, 4, 5, 9, 12, 13
NO_SLOT = "ran outside the pool's slots"
SCHEDD = "<10.0.0.1:9618?alias=ap&noUDP&sock=schedd_1_2>"


def event(code, second, text="Text", job="1.0"):
    return f"{code:03} ({job}.000) 2026-03-17 09:{second // 60:02}:{second % 60:02} {text}\n...\n"


def epoch(start, end, completions, **more):
    counts = {"NumJobCompletions": completions, "OnExitRemove": "NumJobCompletions > 2"}
    running = {"JobStatus": 2, "CompletionDate": None, "RemoteWallClockTime": 0.0}
    return job_ad(JobCurrentStartDate=BEGINNING + start, EpochWriteDate=BEGINNING + end, **running, **counts, **more)


REQUEUED = "Job was evicted.\n\t(0) Job terminated and was requeued"
STEPS = [(SUBMIT, 0), (EXECUTE, 10), (EVICT, 30), (EXECUTE, 30), (EVICT, 70), (EXECUTE, 80), (TERMINATE, 110)]
THREE_RUNS = {
    "history": job_ad(
        JobCurrentStartDate=BEGINNING + 80,
        CommittedTime=30,
        RemoteWallClockTime=90.0,
        NumJobStarts=3,
        NumJobCompletions=3,
    ),
    "log": "".join(event(code, at, REQUEUED if code == EVICT else "Text") for code, at in STEPS),
    "log of three exits": "".join(event(TERMINATE if code == EVICT else code, at) for code, at in STEPS),
    "log in JSON": "\n".join(
        json.dumps(
            {"EventTypeNumber": code, "Cluster": 1, "Proc": 0, "TerminatedAndRequeued": True}
            | {"EventTime": f"2026-03-17T09:{at // 60:02}:{at % 60:02}"}
        )
        for code, at in STEPS
    ),
    "epochs": epoch(10, 30, 1) + epoch(30, 70, 2) + epoch(80, 110, 3),
}


@pytest.mark.parametrize("names", [*THREE_RUNS, "history+log", "history+epochs", "epochs+log", "log+log in JSON"])
def test_every_run_of_a_retried_job_counts_and_none_is_a_preemption(names, save):
    files = [save(THREE_RUNS[name]) for name in names.split("+")]
    [job] = read(*files).jobs
    assert [run.run_ms for run in job.earlier_runs] == ([30_000] * 2 if names == "history" else [20_000, 40_000])
    result = replay(files, "fcfs", machines="1x1", interval=0)
    for run in result.recorded, *result.runs:
        assert (round(run.utilization * run.makespan), run.preemptions, run.lost_work) == (90, 0, 0)


@pytest.mark.parametrize("name", ["history", "log", "epochs"])
def test_a_file_that_has_everything_twice_has_each_run_once(name, save):
    assert read(save(THREE_RUNS[name] * 2)).jobs == read(save(THREE_RUNS[name])).jobs


def test_overlapping_pieces_of_a_log_in_one_file(save):
    events = THREE_RUNS["log"].split("...\n")
    assert read(save("...\n".join(events[:5] + events[1:]))).jobs == read(save(THREE_RUNS["log"])).jobs


def test_epochs_tell_a_retry_from_an_eviction_and_a_hold(save):
    runs = epoch(10, 20, 1), epoch(20, 40, 1), epoch(40, 70, 1), epoch(80, 120, 2, NumHolds=1)
    assert read(save("".join(runs))).dropped["had not finished"] == 1
    [job] = read(save("".join(runs)), columns="end=EpochWriteDate").jobs
    assert job.earlier_runs == (EarlierRun(10_000), EarlierRun(30_000, held_ms=0))
    assert (job.run_ms, job.recorded_evictions, job.recorded_lost_ms) == (40_000, 1, 50_000)


REMOVED = {
    "history": job_ad(JobStatus=3, CompletionDate=0, EnteredCurrentStatus=BEGINNING + 110),
    "log": event(SUBMIT, 0) + event(EXECUTE, 10) + event(EVICT, 110) + event(ABORT, 111),
    "log, held first": event(SUBMIT, 0) + event(EXECUTE, 10) + event(HOLD, 110) + event(ABORT, 500),
    "log, evicted first": event(SUBMIT, 0)
    + event(EXECUTE, 10)
    + event(EVICT, 110)
    + event(HOLD, 150)
    + event(ABORT, 160),
}


@pytest.mark.parametrize("text", REMOVED.values(), ids=list(REMOVED))
def test_a_removed_job_runs_as_long_as_it_did_however_late_it_starts(text, save):
    ahead = job_ad(ClusterId=2, QDate=BEGINNING - 1, RemoteWallClockTime=1000.0)
    [run] = replay([save(ahead), save(text)], "fcfs", machines="1x1", interval=0).runs
    assert (run.unstarted, run.makespan, run.utilization) == (0, 1100, 1)


WITHOUT_A_SLOT = {
    "scheduler": ("<10.0.0.1:4001>", "<10.0.0.1:4001>"),
    "local": (SCHEDD, SCHEDD.replace("schedd", "starter")),
    "local, with no shared port": ("<10.0.0.1:4001?alias=ap>", "<10.0.0.1:4002?alias=ap>"),
    "grid": (SCHEDD, "batch slurm\n...\n" + event(27, 11).removesuffix("\n...\n")),
    "told": (
        SCHEDD,
        "<10.0.0.2:1>\n...\n" + event(28, 11, "Job ad information\nJobUniverse = 12").removesuffix("\n...\n"),
    ),
}


@pytest.mark.parametrize(("submit", "execute"), WITHOUT_A_SLOT.values(), ids=list(WITHOUT_A_SLOT))
def test_an_event_log_shows_which_jobs_took_no_slot(submit, execute, save):
    def life(job, host):
        return (
            event(SUBMIT, 0, f"from host: {submit}", job)
            + event(EXECUTE, 10, host, job)
            + event(TERMINATE, 20, job=job)
        )

    trace = read(save(life("2.0", "<10.0.0.1:4003?alias=ap>\n\tSlotName: slot1@ap") + life("1.0", execute)))
    assert (list(trace.by_id), trace.dropped) == (["2.0"], {NO_SLOT: 1})


@pytest.mark.parametrize(
    "sign", [{"JobUniverse": 7}, {"JobUniverse": 9}, {"JobUniverse": 12}, {"RoutedToJobId": '"2.0"'}]
)
def test_an_event_log_does_not_bring_back_a_job_that_took_no_slot(sign, save):
    assert read(save(job_ad(**sign)), save(THREE_RUNS["log"])).dropped == {NO_SLOT: 1}


def test_the_procs_of_a_parallel_job_are_one_gang(save):
    first = job_ad(JobUniverse=11, MaxHosts=1, RequestCpus=4, AllRemoteHosts='"slot1@a,slot1@b,slot1@c"')
    second = job_ad(JobUniverse=11, ProcId=1, MaxHosts=2, JobStartDate=None, RemoteWallClockTime=0.0)
    for text, sizes in (second + first, [4, 1, 1]), (first, [4, 4, 4]):
        [job] = read(save(text)).jobs
        assert (job.request.id, [member.cpus for member in job.request.members], job.run_ms) == ("1.0", sizes, 100_000)


def autumn(*events):
    return event_log(*((code, job, f"2026-11-01 {time}") for code, job, time in events))


AUTUMN = autumn(
    *[(SUBMIT, "1.0", "00:00:00"), (EXECUTE, "1.0", "00:30:00"), (SUBMIT, "2.0", "01:45:03")],
    *[(EXECUTE, "2.0", "01:45:00"), (TERMINATE, "2.0", "01:10:00"), (TERMINATE, "1.0", "01:50:00")],
)


def test_the_order_of_a_log_settles_the_hour_that_repeats(save):
    trace = read(save(AUTUMN), timezone="America/Chicago")
    assert [job.run_ms / 60_000 for job in trace.jobs] == [140, 25]


def test_without_a_zone_a_clock_that_goes_back_in_autumn_is_refused(save):
    with pytest.raises(InputError, match=r"line 9.*--timezone"):
        read(save(AUTUMN))


@pytest.mark.parametrize(("utc", "minutes"), [("06:30", 60), ("07:30", 120)])
def test_an_events_own_utc_time_settles_the_hour_that_repeats(utc, minutes, save):
    told = f"\tJob terminated of its own accord at 2026-11-01T{utc}:00Z.\n"
    end = autumn((TERMINATE, "1.0", "01:30:00")).replace("...", f"{told}...")
    trace = read(
        save(autumn((SUBMIT, "1.0", "00:00:00"), (EXECUTE, "1.0", "00:30:00")) + end), timezone="America/Chicago"
    )
    assert trace.jobs[0].run_ms / 60_000 == minutes


def test_a_log_that_does_not_settle_the_hour_that_repeats_is_refused(save):
    path = save(autumn((SUBMIT, "1.0", "00:00:00"), (EXECUTE, "1.0", "00:30:00"), (TERMINATE, "1.0", "01:30:00")))
    with pytest.raises(InputError, match=r"line 5.*hour that repeats"):
        read(path, timezone="America/Chicago")
    assert read(path, timezone="-05:00").jobs[0].run_ms == 3_600_000
