"""Job ads, event logs, and how they merge."""

import json

import pytest

from matchlog.errors import InputError
from matchlog.replay.traces.assembly.sorted_jobs import EarlierRun
from support.commands import matchlog
from support.samples import BEGINNING, SAMPLES, event_log, job_ad, read, sample

STATUS = SAMPLES / "status.long"
SUBMIT, EXECUTE, EVICT, TERMINATE, ABORT, HOLD, RELEASE = 0, 1, 4, 5, 9, 12, 13


def test_what_was_known_only_afterwards_is_hidden(save):
    afterwards = {
        "ExitCode": 1, "CommittedTime": 100, "MemoryUsage": 900, "LastRemoteHost": '"slot1@a"', "NumJobStarts": 1,
        "RemoteUserCpu": 99.0, "MATCH_EXP_Site": '"x"', "Args": '"100"', "Environment": '"TOKEN=1"', "ToE": "[When=1]",
    }  # fmt: skip
    [job] = read(save(job_ad(Project='"p"', EstimatedRuntime=500, **afterwards)), machines=STATUS).jobs
    assert set(job.request.attrs) == {
        "owner", "project", "estimatedruntime", "requestcpus", "requestmemory", "requestdisk",
    }  # fmt: skip
    assert (job.request.estimate, job.run_ms) == (500, 100_000)


def test_an_expression_cannot_read_the_future(save):
    memory = "ifThenElse(MemoryUsage isnt undefined, MemoryUsage, 64)"
    ad = job_ad(RequestMemory=memory, MemoryUsage=900, Rank="RemoteWallClockTime + NumJobStarts", NumJobStarts=1)
    [job] = read(save(ad), machines=STATUS).jobs
    assert (job.request.resources, job.request.ad["Rank"]) == ({"memory": 64}, 0)


def test_jobs_that_differ_only_in_what_an_expression_reads_stay_different(save):
    ads = [job_ad(ProcId=n, Requirements='Cmd == "a"', Cmd=f'"{name}"') for n, name in enumerate("ab")]
    jobs = read(save("".join(ads)), machines=STATUS).jobs
    assert [job.request.ad["Requirements"] for job in jobs] == [True, False]


def test_requirements_apply_only_to_machines_with_ads():
    with_ads, without = (read(SAMPLES / "history.raw", machines=pool) for pool in (STATUS, "1x8"))
    assert "OpSys" in with_ads.jobs[0].request.attrs["requirements"]
    assert "requirements" not in without.jobs[0].request.attrs
    assert without.assumes("Requirements of 4 jobs are ignored")


def test_a_restarted_job_replays_its_last_run(save):
    ad = job_ad(JobCurrentStartDate=BEGINNING + 80, CommittedTime=30, RemoteWallClockTime=70.0, NumJobStarts=2)
    [job] = read(save(ad)).jobs
    assert (job.run_ms, job.recorded_wait_ms, job.recorded_lost_ms, job.recorded_evictions) == (
        30_000,
        10_000,
        40_000,
        1,
    )


def test_a_job_that_was_held_and_then_removed(save):
    stopped = {"JobCurrentStartDate": BEGINNING + 10, "CompletionDate": 0, "EnteredCurrentStatus": BEGINNING + 500}
    [job] = read(save(job_ad(JobStatus=3, LastJobStatus=5, **stopped))).jobs
    assert (job.run_ms, job.is_removed, job.actions) == (100_000, True, ())


def test_each_dropped_job_has_a_reason(save):
    flaws = [{"JobUniverse": 7}, {"JobStatus": 2}, {"QDate": None}, {"RemoteWallClockTime": 0.0}, {}]
    trace = read(save("".join(job_ad(ProcId=n, **drop_reason) for n, drop_reason in enumerate(flaws))))
    assert trace.dropped == dict.fromkeys(
        ["ran outside the pool's slots", "had not finished", "no submit time", "no run time"], 1
    )
    assert list(trace.by_id) == ["1.4"]


def test_two_schedds_can_use_one_number(save):
    ads = [save(job_ad(GlobalJobId=f'"{name}#1.0#{BEGINNING}"', Owner=f'"{name}"')) for name in "ba"]
    assert [(job.request.id, job.request.owner) for job in read(*ads).jobs] == [("a#1.0", "a"), ("b#1.0", "b")]


def logged(address, hour, minutes):
    """Job 1.0's events, with a hold of that many minutes."""
    times = {SUBMIT: "00:00", HOLD: "00:01", RELEASE: f"{minutes:02}:01", EXECUTE: "30:00", TERMINATE: "31:40"}
    log = event_log(*((code, "1.0", f"2026-03-17 {hour:02}:{time}") for code, time in times.items()))
    return log.replace("Text", f"Job submitted from host: <{address}>", 1)


def test_two_schedds_logs_stay_apart_even_in_one_second(save):
    logs = [save(logged(f"10.0.0.{n}:9618?alias={name}", 9, n)) for n, name in ((1, "ap1"), (2, "ap2"))]
    assert list(read(*logs).by_id) == ["ap1#1.0", "ap2#1.0"]
    ads = [save(job_ad(GlobalJobId=f'"S@{name}#1.0#{BEGINNING}"')) for name in ("ap1", "ap2")]
    held = {name: job.actions[1][0] - job.actions[0][0] for name, job in read(*logs, *ads).by_id.items()}
    assert held == {"S@ap1#1.0": 60_000, "S@ap2#1.0": 120_000}


def test_a_log_is_of_the_schedd_whose_jobs_it_has_whatever_its_host_is_called(save):
    ad = save(job_ad(GlobalJobId=f'"ap1#1.0#{BEGINNING}"'))
    assert list(read(ad, save(logged("10.0.0.1:9618?alias=inside", 9, 1))).by_id) == ["1.0"]
    other = logged("10.0.0.2:9618?alias=ap2", 9, 1).replace("09:00:00", "08:55:00")
    assert list(read(ad, save(other)).by_id) == ["ap2#1.0", "ap1#1.0"]


def test_an_exports_local_dates_are_settled_by_its_run_time(save):
    dates = {"QDate": '"2026-11-01 00:50:00"', "JobStartDate": '"2026-11-01 01:30:00"'}
    ad = job_ad(**dates, CompletionDate='"2026-11-01 02:10:00"', RemoteWallClockTime=2400)
    assert read(save(ad), timezone="America/Chicago").jobs[0].recorded_wait_ms == 6_000_000


def test_json_that_another_tool_rewrote_keeps_its_expressions(save):
    rewritten = save(json.dumps(json.loads(sample("history.json"))))
    assert read(rewritten, machines=STATUS).jobs == read(SAMPLES / "history.json", machines=STATUS).jobs


def test_codes_and_counts_mean_the_same_with_a_point(save):
    trace = read(
        save(job_ad(ClusterId=2.0, JobStatus=3.0) + job_ad(JobUniverse=7.0) + job_ad(ProcId=1.0, JobStatus=2.0))
    )
    assert {name: job.is_removed for name, job in trace.by_id.items()} == {"2.0": True}


def test_two_short_ads_that_have_lost_their_blank_line_are_refused(save):
    with pytest.raises(InputError, match="a blank line must end each ad"):
        read(save(job_ad()), machines=save('Name = "a"\nCpus = 1\nName = "b"\nCpus = 2\n'))


def test_a_job_that_one_file_has_twice_counts_once(save):
    assert list(read(save(job_ad() * 2)).by_id) == ["1.0"]
    assert list(read(save(logged("10.0.0.1:9618", 9, 1) * 2)).by_id) == ["1.0"]


def test_a_job_in_several_files_counts_once():
    trace = read(*(SAMPLES / name for name in ("history.xml", "events.log", "history.json", "history.epochs")))
    assert (trace.records, len(trace.jobs)) == (5, 4)
    assert trace.assumes("each counts once")


def test_json_with_every_value_in_quotes(save):
    ads = [{name: str(value) for name, value in ad.items()} for ad in json.loads(sample("lapis-jobs.json"))]
    assert [(job.request.cpus, job.run_ms) for job in read(save(json.dumps(ads))).jobs][:2] == [
        (4, 600_000),
        (2, 300_000),
    ]


def test_a_tables_id_column_holds_cluster_and_proc(save):
    table = " ID   , QDate, RemoteWallClockTime\n 2.0 , 5, 1.0\n 1.10 , 5, 1.0\n 1.1 , 5, 1.0\n"
    assert list(read(save(table)).by_id) == ["1.1", "1.10", "2.0"]


def test_columns_name_the_attributes_of_ads(save):
    path = save(json.dumps([{"made": "2026-03-17T09:00:00Z", "took": 1.5, "n": 2}]))
    [job] = read(path, columns="submit=made,run=took:min,cpus=n").jobs
    assert (job.submit_ms, job.run_ms, job.request.cpus) == (BEGINNING * 1000, 90_000, 2)


def test_a_log_in_local_time_is_aligned_with_the_history(save):
    log = event_log(
        *[(SUBMIT, "1.0", "03/17 04:00:00"), (HOLD, "1.0", "03/17 04:00:02"), (RELEASE, "1.0", "03/17 04:00:05")],
        *[(EXECUTE, "1.0", "03/17 04:00:10"), (TERMINATE, "1.0", "03/17 04:01:50")],
    )
    trace = read(save(log), save(job_ad()))
    assert [time_ms / 1000 - BEGINNING for time_ms, _ in trace.jobs[0].actions] == [2, 5]
    assert trace.assumes("moved by +5 h")


def test_a_rotated_log_joins_up_across_the_new_year(save):
    old = save(event_log((SUBMIT, "1.0", "12/31 23:59:00"), (EXECUTE, "1.0", "12/31 23:59:30")))
    new = save(event_log((TERMINATE, "1.0", "01/01 00:00:30")))
    for files in (old, new), (new, old):
        assert [(job.recorded_wait_ms, job.run_ms) for job in read(*files).jobs] == [(30_000, 60_000)]
    assert read(new).assumes("add the earlier log")


def test_only_an_eviction_back_to_the_queue_counts(save):
    codes = [SUBMIT, EXECUTE, EVICT, EXECUTE, EVICT, HOLD, RELEASE, EXECUTE, TERMINATE]
    seconds = [0, 1, 11, 20, 25, 25, 30, 40, 47]
    log = event_log(*((code, "1.0", f"2026-03-17 09:00:{at:02}") for code, at in zip(codes, seconds, strict=True)))
    [job] = read(save(log)).jobs
    assert (job.run_ms, job.recorded_lost_ms, job.recorded_evictions) == (7000, 15_000, 1)
    assert job.earlier_runs == (EarlierRun(5000, held_ms=5000),)


def test_an_event_log_in_json(save):
    events = [
        {"EventTypeNumber": code, "Cluster": 1, "Proc": 0, "EventTime": f"2026-03-17T09:00:0{code}", "RequestCpus": 2}
        for code in (SUBMIT, EXECUTE, TERMINATE)
    ]
    [job] = read(save("\n".join(map(json.dumps, events))), timezone="+01:00").jobs
    assert (job.submit_ms / 1000, job.run_ms, job.request.cpus) == (BEGINNING - 3600, 4000, 2)


@pytest.mark.parametrize("name", ["history.raw", "history.json", "history.xml", "events.log", "batsim.json"])
def test_a_truncated_file_is_refused(name, save):
    text = sample(name)
    with pytest.raises(InputError, match=r"line \d+.*(truncated|cut off|expected)"):
        read(save(text[: len(text) * 7 // 8]))


def test_a_default_listing_names_the_right_command(save):
    listing = (
        " ID     OWNER    SUBMITTED   RUN_TIME     ST COMPLETED   CMD\n 1.0 ann 3/17 09:00 0+00:10:00 C 3/17 09:10 a\n"
    )
    assert matchlog("replay", save(listing), "--policy", "fcfs").is_refusal("condor_history -long")


def test_a_status_dump_is_no_trace():
    assert matchlog("replay", STATUS, "--policy", "fcfs").is_refusal("--machines")
