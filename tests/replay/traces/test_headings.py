"""How a table is recognised, and what its headings, units and dates are taken to mean."""

import pytest

from matchlog.errors import InputError, MatchlogError
from matchlog.replay import inspect, replay
from matchlog.replay.traces.tables.columns import field_headed
from support.samples import ACCOUNTING, BEGINNING, SAMPLES, read

HEADINGS = {
    "num_gpu": "gpus", "CPU count": "cpus", "Runtime (h)": "run", "requested_runtime": "estimate", "mem_gb": "memory",
    "Submitted at (UTC)": "submit", "run_count": None, "submit_hour": None, "gpu_hours": None, "requested_host": None,
}  # fmt: skip


def test_what_headings_mean():
    assert {heading: field_headed(heading) for heading in HEADINGS} == HEADINGS


@pytest.mark.parametrize(
    "text",
    [
        "submit,Runtime (h),Memory [GB]\n0,1.5,2",
        "submit,runtime_minutes,mem_kb\n0,90,2097152",
        "submit,run,memory\n-,h,GiB\n0,1.5,2",
        "submit,Duration (hh:mm),memory\n0,1:30,2G",
        "submit,run,memory\n0,1h 30m,2048",
    ],
)
def test_a_stated_unit_is_used(text, save):
    [job] = read(save(text)).jobs
    assert (job.run_ms, job.request.resources) == (5_400_000, {"memory": 2048})


def test_what_is_inferred_or_unused_is_named(save):
    path = save("submit,run,time_limit,accelerators,state\n0,1,60,2,done\n")
    trace = read(path)
    assert trace.format == "table"
    assert trace.assumes("time_limit as estimate in seconds")
    assert trace.assumes("not used: accelerators and state")
    assert read(path, columns="estimate=").assumes("not used: time_limit")


@pytest.mark.parametrize("date", ["20260317090000", "202603170900", f"{BEGINNING}000", f"{BEGINNING}000000000"])
def test_dates_that_are_all_digits(date, save):
    assert read(save(f"submit,run\n{date},1")).jobs[0].submit_ms == BEGINNING * 1000


def test_eight_digits_may_be_a_date(save):
    with pytest.raises(MatchlogError, match="--date-format %Y%m%d"):
        read(save("submit,run\n20260317,1"))


def test_the_rest_of_a_row_settles_the_repeated_hour(save):
    text = "submit,start,end,run\n2026-11-01 00:30,2026-11-01 01:10,2026-11-01 02:10,3600\n"
    assert read(save(text), timezone="America/Chicago").jobs[0].recorded_wait_ms == 100 * 60_000
    text = "submit,start,end\n2026-11-01 01:45,2026-11-01 01:50,2026-11-01 01:10\n"
    assert read(save(text), timezone="America/Chicago").jobs[0].run_ms == 20 * 60_000


def test_the_order_of_the_rows_settles_the_repeated_hour(save):
    rows = "".join(f"2026-11-01 {time},1\n" for time in ("00:50", "01:40", "01:10", "01:50", "02:00"))
    trace = read(save(f"submit,run\n{rows}"), timezone="America/Chicago")
    assert [(job.submit_ms - trace.jobs[0].submit_ms) / 60_000 for job in trace.jobs] == [0, 50, 80, 120, 130]


@pytest.mark.parametrize("later", ["", "2026-11-01 01:40,1\n2026-11-01 01:10,1\n"])
def test_a_repeated_hour_that_nothing_settles_is_refused_although_another_autumn_is_settled(later, save):
    with pytest.raises(InputError, match=r"line 3.*hour that repeats"):
        read(save(f"submit,run\n2025-11-02 00:50,1\n2025-11-02 01:30,1\n{later}"), timezone="America/Chicago")


def test_a_row_that_repeats_whole_with_its_id_is_one_job(save):
    trace = read(save("id,task,submit,run\n1,a,0,5\n1,b,0,5\n1,a,0,5\n"))
    assert (len(trace.jobs), trace.dropped) == (2, {"another record of the same job": 1})


@pytest.mark.parametrize(("cpus", "gpus"), [(16, 16), (1, 16), (5, 16), (64, 2)])
def test_a_job_that_no_machine_holds_uses_several(cpus, gpus, save):
    path = save(f"submit,run,cpus,gpus\n0,100,{cpus},{gpus}\n")
    [run] = replay(path, "fcfs", machines="2x32:gpus=8").runs
    assert (run.unstarted, run.makespan) == (0, 100)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("use ROLE : Execute\nNAMES = Submit, \\\n  Owner, RequestCpus\n", "htcondor-config"),
        ("JOB_TRANSFORM_A @=end\n EVALSET A join(Owner, AcctGroup, Name)\n@end\n", "htcondor-config"),
        ("+Tag = 1\nexecutable = a\nqueue name, memory, cpus from (\n a, 1, 1\n)\n", "htcondor-submit"),
        ("id,submit,start,end,partition\n1,0,0,100,short\n", "table"),
    ],
)
def test_a_reader_is_chosen_on_sure_signs(text, name, save):
    assert inspect(save(text))["format"] == name


def test_format_and_separator_settle_the_rest(save):
    assert read(save("0:5\n"), separator=":", columns="submit,run").jobs[0].run_ms == 5000
    assert read(SAMPLES / "jobs.sacct", format="sacct").jobs == read(SAMPLES / "jobs.sacct").jobs
    assert list(read(save("JobID|Submit|Elapsed\n61.0|0|5\n"), format="table").by_id) == ["61.0"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "pbz"}, "did you mean pbs"),
        ({"separator": "\n"}, "line break"),
        ({"columns": "run=1"}, "--columns does not apply to pbs"),
    ],
)
def test_an_option_that_cannot_be_used_is_refused(options, message):
    with pytest.raises(MatchlogError, match=message):
        read(ACCOUNTING / "jobs.pbs", **options)


def test_an_accent_stored_in_two_ways_is_one_user(save):
    trace = read(save("owner,submit,run\nzo\u00eb,0,1\nzoe\u0308,0,1\nzoe,0,1\n"))
    assert [job.request.owner for job in trace.jobs] == ["zo\u00eb", "zo\u00eb", "zoe"]


def test_the_keys_of_json_objects_are_headings(save):
    trace = read(save('[{"queued": 5, "runtime_h": 2, "num_gpu": 2, "cpus": 4, "tpus": 1}]'), columns="submit=queued")
    [job] = trace.jobs
    assert (job.submit_ms, job.run_ms, job.request.cpus, job.request.resources["gpus"]) == (5000, 7_200_000, 4, 2)
    assert trace.assumes("not used: tpus.")
