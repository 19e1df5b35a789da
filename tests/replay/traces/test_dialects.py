"""What each format's own tools can write, beyond the samples."""

import json

import pytest

from matchlog.errors import InputError
from support.samples import BEGINNING, event_log, job_ad, read, sample

SUBMITTED = "2026-03-17T09:00:00"


@pytest.mark.parametrize("delimiter", ["@", "^|^", "\x1f", "§", ":::", "||"])
def test_sacct_with_any_delimiter(delimiter, save):
    rows = [("JobID", "JobName", "Submit", "Elapsed", "NCPUS"), ("1", 'a "b, c', SUBMITTED, "01:00", "4")]
    trace = read(save("\n".join(map(delimiter.join, rows))))
    assert [(trace.format, job.request.cpus, job.run_ms) for job in trace.jobs] == [("sacct", 4, 60_000)]


def test_sacct_with_cores_and_nodes_only_in_tres(save):
    rows = (f"{nodes}|{SUBMITTED}|01:00|billing=9,cpu=8,mem=1.50G,node={nodes}\n" for nodes in (1, 2))
    trace = read(save("JobID|Submit|Elapsed|AllocTRES\n" + "".join(rows)))
    requests = [(job.request.cpus, job.request.spread, job.request.resources) for job in trace.jobs]
    assert requests == [(8, False, {"memory": 1536}), (8, True, {"memory": 1536})]
    assert not trace.assumes("No core count")


def test_aligned_sacct_cuts_long_cells_short(save):
    text = f"""\
JobID             User              Submit    Elapsed  Timelimit
------------ --------- ------------------- ---------- ----------
12345678_100       ann {SUBMITTED} 10-01:02:+ 14-00:00:+
12345678_10+           {SUBMITTED} 10-01:02:+
12345678_10+       bob {SUBMITTED} 1-00:00:00 Partition+
"""
    first, second = read(save(text)).jobs
    assert (first.run_ms, first.request.estimate_ms, second.request.owner) == (867_720_000, 14 * 86_400_000, "bob")


def test_sacct_without_a_header_still_has_steps(save):
    rows = (f"{job}|{SUBMITTED}|01:00\n" for job in ("7", "7.batch", "7.0", "8"))
    assert list(read(save("".join(rows)), columns="id,submit,run").by_id) == ["7", "8"]


@pytest.mark.parametrize("order", [1, -1])
def test_a_requeued_slurm_job_is_one_job_whose_preempted_runs_are_lost(order, save):
    rows = [
        f"7|{SUBMITTED}|2026-03-17T09:00:10|01:00|REQUEUED\n",
        "7|2026-03-17T09:01:10|2026-03-17T09:03:00|00:30|PREEMPTED\n",
        "7|2026-03-17T09:03:30|2026-03-17T09:05:00|02:00|COMPLETED\n",
        "8|2026-03-17T09:02:00|2026-03-17T09:02:00|00:05|NODE_FAIL\n",
    ]
    job, other = read(save("JobID|Submit|Start|Elapsed|State\n" + "".join(rows[::order]))).jobs
    assert [run.run_ms for run in job.earlier_runs] == [60_000]
    assert (job.recorded_wait_ms, job.run_ms, other.run_ms) == (10_000, 120_000, 5000)


def test_sacct_without_times_is_told_what_to_run(save):
    assert read(save("JobID|JobName|AllocCPUS|State\n1|a|1|COMPLETED\n")).assumes("--format JobID,User")


def test_lapis_quotes_with_apostrophes(save):
    trace = read(save("QDate Owner RequestWalltime RemoteWallClockTime\n10 'ann lee' 60 100.0\n"))
    assert [(trace.format, job.request.owner) for job in trace.jobs] == [("lapis", "ann lee")]


def workload(**profiles):
    jobs = [{"id": name, "subtime": 0, "res": 1, "profile": name} for name in profiles]
    return json.dumps({"nb_res": 1, "jobs": jobs, "profiles": profiles})


def test_a_batsim_sequence_of_delays_has_a_run_time(save):
    text = workload(
        outer={"type": "SequentialCompositionProfile", "seq": ["inner", "nap"], "repeat": 2},
        inner={"type": "composed", "seq": ["nap", "nap"]},
        nap={"type": "delay", "delay": 1.5},
        mixed={"type": "composed", "seq": ["nap", "work"]},
        work={"type": "parallel_homogeneous", "cpu": 1, "com": 0},
    )
    trace = read(save(text))
    assert {name: job.run_ms for name, job in trace.by_id.items()} == {"outer": 9000, "inner": 3000, "nap": 1500}
    assert trace.dropped == {"its profile is not a delay": 2}


UNREADABLE = {
    "a sequence that holds itself": (workload(a={"type": "composed", "seq": ["a"]}), "holds itself"),
    "fenced JSON": (f"\n```json\n{sample('history.json')}```\n", "line 2: .*code fence"),
    "fenced ads": (f"```\n{sample('history.long')}```\n", "line 1: .*code fence"),
    "fenced SWF": (f"```\n{sample('jobs.swf')}```\n", "line 1: .*code fence"),
    "a comment above Batsim": (f"// By hand\n{sample('batsim.json')}", "line 1: .*comments"),
    "a comment in Batsim": (sample("batsim.json").replace("\n", "\n  # By hand\n", 1), "line 2: .*comments"),
    "squeue --json": ('{"jobs": [{"derived_exit_code": 0, "job_id": 7}]}', "not a job as sacct --json prints it"),
}


@pytest.mark.parametrize(("text", "message"), UNREADABLE.values(), ids=UNREADABLE)
def test_what_cannot_be_read_says_what_to_do(text, message, save):
    with pytest.raises(InputError, match=message):
        read(save(text))


@pytest.mark.parametrize("hour", ["09:20", "13:00"])
def test_a_job_that_was_materialized_late_is_the_same_job_in_the_event_log(hour, save):
    made = BEGINNING + (int(hour[:2]) - 9) * 3600 + int(hour[3:]) * 60
    ad = job_ad(GlobalJobId=f'"ap#1.0#{made}"', JobStartDate=made + 10, CompletionDate=made + 50)
    events = event_log(*((code, "1.0", f"2026-03-17 {hour}:{at:02}") for code, at in ((0, 0), (12, 2), (13, 4))))
    trace = read(save(ad), save(events))
    assert [(trace.records, job.submit_ms) for job in trace.jobs] == [(1, BEGINNING * 1000)]
    assert [time_ms // 1000 - made for time_ms, _ in trace.jobs[0].actions] == [2, 4]


def test_an_epoch_file_gives_a_restarted_jobs_last_run(save):
    """While a job runs, its wall clock times tell only of the runs before."""
    running = {"JobStatus": 2, "CompletionDate": None, "RemoteWallClockTime": 4.0, "LastRemoteWallClockTime": 4.0}
    transfer = f'ClusterId = 1\nProcId = 0\nEpochAdType = "INPUT"\nEpochWriteDate = {BEGINNING + 20}\n*** INPUT\n'
    text = transfer + job_ad(**running, JobCurrentStartDate=BEGINNING + 20, EpochWriteDate=BEGINNING + 28) + transfer
    assert [job.run_ms for job in read(save(text), columns="end=EpochWriteDate").jobs] == [8000]


def test_a_parallel_job_in_an_event_log_is_a_gang(save):
    nodes = (f"014 (1.0.000) 2026-03-17 09:00:05 Node {node} executing on host: <a:1>\n...\n" for node in (2, 0, 1))
    run = event_log((1, "1.0", "2026-03-17 09:00:05"), (5, "1.0", "2026-03-17 09:01:05"))
    [job] = read(save(event_log((0, "1.0", "2026-03-17 09:00:00")) + "".join(nodes) + run)).jobs
    assert (len(job.request.members), job.request.cpus, job.run_ms) == (3, 3, 60_000)


@pytest.mark.parametrize("note", ["", "\tJob terminated of its own accord at 2027-01-01T00:01:00Z with exit-code 0.\n"])
def test_rotated_logs_without_years_share_one(note, save):
    old = save(event_log((0, "1.0", "12/31 23:58:00"), (1, "1.0", "12/31 23:59:00")))
    new = save(event_log((5, "1.0", "01/01 00:01:00")).replace("...", f"{note}..."))
    assert [job.run_ms for job in read(new, old).jobs] == [120_000]
