"""What the accounting records of Slurm, PBS and Grid Engine mean."""

import csv
import io
import json

import pytest

from matchlog.errors import InputError
from matchlog.replay import replay
from support.samples import ACCOUNTING, BEGINNING, SAMPLES, read

SUBMITTED = "2026-03-17T09:00:00"


def figures(job):
    request = job.request
    return request.owner, request.group, request.cpus, request.resources, job.recorded_wait_ms / 1000, job.run_ms / 1000


def pbs(kind="E", job="1.head", start=10, end=110, text=""):
    times = f"ctime={BEGINNING} start={BEGINNING + start} end={BEGINNING + end}"
    return f"03/17/2026 09:00:00;{kind};{job};user=ann {times} {text}\n"


def test_a_pbs_log_is_read():
    trace = read(ACCOUNTING / "jobs.pbs")
    assert (trace.format, trace.dropped) == ("pbs", {"removed before it started": 1})
    assert list(map(figures, trace.jobs)) == [
        ("ann", "staff", 4, {"memory": 2048}, 10, 300),
        ("bob", "wind tunnel", 8, {"gpus": 2}, 290, 600),
    ]
    wide = trace.by_id["62.head"]
    assert (wide.request.spread, wide.request.estimate_ms, len(wide.actions)) == (True, 48 * 3_600_000, 2)
    assert trace.assumes("not replayed: place")


@pytest.mark.parametrize(
    ("text", "cpus", "resources"),
    [
        ("exec_host=a/1+a/0+b/0 Resource_List.ncpus=1", 3, {}),
        ("exec_host=a/0-3,8+b/0-1 Resource_List.pmem=1gb", 7, {"memory": 7168}),
        ("Resource_List.nodes=2:ppn=4:gpus=1:fast", 8, {"gpus": 2}),
        ("Resource_List.nodect=1:ppn=4:gpu=4:gpu", 4, {"gpus": 4}),
        ("Resource_List.nodes=1:ppn=2 Resource_List.gpu=2", 2, {"gpus": 2}),
        ("Resource_List.select=2:ncpus=4:mem=1gb+1:ncpus=1:ngpus=1", 9, {"memory": 2048, "gpus": 1}),
        ("Resource_List.mem=1mw", 1, {"memory": 8}),
    ],
)
def test_each_way_that_pbs_states_a_size(text, cpus, resources, save):
    [job] = read(save(pbs(text=text))).jobs
    assert (job.request.cpus, job.request.resources) == (cpus, resources)


def test_a_pbs_array_is_its_subjobs(save):
    assert list(read(save(pbs(job="1[1].head") + pbs(job="1[2].head") + pbs(job="1[].head"))).by_id) == [
        "1[1].head", "1[2].head",
    ]  # fmt: skip


def test_a_rerun_pbs_job_counts_once_in_one_log_or_two(save):
    first, second = pbs("R", start=10, end=40) + pbs("S", start=50), pbs(start=50, end=150)
    for paths in [save(first + second)], [save(first), save(second)]:
        [job] = read(*paths).jobs
        assert (job.recorded_wait_ms, job.run_ms, job.recorded_lost_ms) == (10_000, 100_000, 30_000)


def test_a_grid_engine_file_is_read():
    trace = read(ACCOUNTING / "jobs.sge")
    assert (trace.format, trace.jobs[0].request.estimate_ms) == ("grid-engine", 3_600_000)
    assert {name: figures(job) for name, job in trace.by_id.items()} == {
        "51": ("ann", "staff", 4, {"memory": 8192}, 10, 300),
        "52.1": ("bob", "wind", 1, {"gpus": 1}, 290, 600),
        "52.2": ("bob", "wind", 1, {"gpus": 1}, 290, 300),
    }
    assert trace.assumes("not replayed: arch")


@pytest.mark.parametrize("per_second", [1, 10**3, 10**6])
def test_grid_engine_as_json_in_each_versions_unit(per_second, save):
    times = {"submission_time": 0, "start_time": 10, "end_time": 310}
    run = {"job_number": 1, "owner": "ann", "group": "staff", "slots": 2, "category": "-l mem_free=1G"}
    [job] = read(save(json.dumps(run | {name: (BEGINNING + t) * per_second for name, t in times.items()}))).jobs
    assert figures(job) == ("ann", "staff", 2, {"memory": 2048}, 10, 300)


@pytest.mark.parametrize(("name", "line"), [("jobs.pbs", 7), ("jobs.sge", 5), ("sacct.json", 5)])
def test_a_file_that_is_cut_off_is_refused(name, line, save):
    with pytest.raises(InputError, match=f"line {line}: .*cut off"):
        read(save((ACCOUNTING / name).read_text()[:-100]))


def test_sacct_json_is_read():
    trace = read(ACCOUNTING / "sacct.json")
    assert (trace.format, trace.dropped) == ("sacct-json", {"had not finished": 1})
    assert {name: figures(job) for name, job in trace.by_id.items()} == {
        "7": ("ann", "wind", 4, {"gpus": 2, "memory": 2048}, 10, 300),
        "8_0": ("bob", "wind", 1, {}, 290, 600),
    }
    assert trace.jobs[0].request.estimate_ms == 3_600_000


def test_sacct_json_of_early_versions(save):
    time = {"submission": BEGINNING, "start": BEGINNING + 1, "end": BEGINNING + 61, "limit": None}
    required = {"CPUs": 2, "memory": 2**63 + 1000}
    job = {"job_id": 1, "user": "ann", "time": time, "required": required, "state": {"current": "FAILED"}}
    [job] = read(save(json.dumps({"meta": {}, "jobs": [job]}))).jobs
    assert figures(job) == ("ann", "", 2, {"memory": 2000}, 1, 60)


@pytest.mark.parametrize(
    ("column", "cell"),
    [
        ("AllocTRES", "cpu=8,gres/gpu=4"),
        ("AllocTRES", "gres/gpu:a100=3,gres/gpu:v100=1"),
        ("AllocTRES", "gres/gpu:a100=4,gres/gpu=4,gres/gpumem=0,gres/gpuutil=90"),
        ("ReqTRES", "gres/gpu:1g.5gb=4"),
        ("AllocGRES", "gpu:4"),
        ("AllocGRES", "7696487:4"),
        ("AllocGRES", "gpu:a100:4(IDX:0-3)"),
        ("ReqGRES", "gpu:2"),
        ("ReqGRES", "PER_NODE:gpu:v100:2"),
        ("ReqGRES", "PER_JOB:gpu:4"),
    ],
)
def test_each_way_that_sacct_spells_four_gpus(column, cell, save):
    [job] = read(save(f"JobID|Submit|Elapsed|NCPUS|NNodes|{column}\n1|{SUBMITTED}|01:00|8|2|{cell}\n")).jobs
    assert job.request.resources == {"gpus": 4}


def test_a_heterogeneous_job_starts_as_one(save):
    path = save(
        "JobID|Submit|Elapsed|NCPUS|NNodes|AllocTRES\n"
        f"10|{SUBMITTED}|01:00|4|1|\n11+0|{SUBMITTED}|00:30|4|1|gres/gpu=1\n11+0.0|{SUBMITTED}|00:30|4|1|\n"
        f"11+1|{SUBMITTED}|00:40|4|2|\n"
    )
    gang = read(path).by_id["11"]
    assert ([member.cpus for member in gang.request.members], gang.run_ms) == ([4, 2, 2], 40_000)
    assert replay(path, "easy", machines="2x4").runs[0].makespan == 100


@pytest.mark.parametrize(
    "path", [SAMPLES / "jobs.sacct", *sorted(ACCOUNTING.glob("[js]*"))], ids=lambda path: path.name
)
def test_exports_that_overlap_count_each_job_once(path, save):
    once, text = read(path).jobs, path.read_text()
    assert read(save(text + text)).jobs == once
    assert read(save(text + text), save(text)).jobs == once


def test_the_later_export_ends_a_job_that_was_running(save):
    text = f"JobID|Submit|End|Elapsed\n1|{SUBMITTED}|Unknown|00:10\n"
    assert read(save(text)).dropped == {"had not finished": 1}
    assert [job.run_ms for job in read(save(f"{text}1|{SUBMITTED}|2026-03-17T09:01:00|01:00\n")).jobs] == [60_000]


def test_ids_that_sacct_cut_short_are_different_jobs(save):
    head = (
        "JobID             User              Submit    Elapsed\n------------ --------- ------------------- ----------\n"
    )
    assert len(read(save(head + f"12345678_10+       ann {SUBMITTED}   00:01:00\n" * 2)).jobs) == 2


def test_steps_show_that_a_table_with_added_columns_is_sacct(save):
    trace = read(save(f"JobID,Submit,Elapsed,Note\n7,{SUBMITTED},01:00,a\n7.batch,{SUBMITTED},01:00,b\n"))
    assert (trace.format, list(trace.by_id), trace.assumes("not used: Note")) == ("sacct", ["7"], True)


def test_a_pipe_in_a_submit_line_shifts_no_column(save):
    header = "JobID|Submit|Elapsed|SubmitLine|Suspended|SystemCPU|SystemComment|User|WorkDir"
    [job] = read(save(f"{header}\n1|{SUBMITTED}|01:00|a | b | c|00:00:00|00:00.340||bob|/home/bob\n")).jobs
    assert job.request.owner == "bob"


def test_the_suggested_command_asks_for_more_than_today(save):
    assert read(save("JobID|AllocCPUS\n1|1\n")).assumes("--starttime")


def test_sacct_json_that_gives_the_eligible_time_as_the_start(save):
    time = dict.fromkeys(("submission", "eligible", "start"), BEGINNING)
    job = {"job_id": 1, "time": time | {"end": BEGINNING + 500, "elapsed": 60, "suspended": 40}}
    [job] = read(save(json.dumps({"jobs": [job]}))).jobs
    assert (job.recorded_wait_ms, job.run_ms) == (400_000, 60_000)


def test_half_a_character_in_json_is_refused(save):
    with pytest.raises(InputError, match="line 3: the JSON is malformed"):
        read(save((ACCOUNTING / "sacct.json").read_text().replace("ann", r"\ud800")))


@pytest.mark.parametrize("options", [{"delimiter": "\t"}, {"delimiter": ","}, {"quoting": csv.QUOTE_ALL}])
def test_a_pbs_log_that_a_spreadsheet_saved(options, save):
    rows = [[*line.split(";"), ""] for line in (ACCOUNTING / "jobs.pbs").read_text().splitlines()]
    csv.writer(text := io.StringIO(), **{"delimiter": ";"} | options).writerows(rows)
    assert read(save(f"March\n{text.getvalue()}")).jobs == read(ACCOUNTING / "jobs.pbs").jobs


def test_cores_that_sacct_cut_off_are_not_taken_for_one(save):
    with pytest.raises(InputError, match=r"line 2: AllocTRES .* --parsable2"):
        read(save(f"JobID|Submit|Elapsed|AllocTRES\n1|{SUBMITTED}|01:00|billing=8+\n"))


def test_an_id_with_a_host_is_no_step(save):
    assert list(read(save(f"jobid,submit,elapsed\n61.head,{SUBMITTED},5\n")).by_id) == ["61.head"]


@pytest.mark.parametrize(("asked", "slots", "gpus"), [("0.25", 8, 2), ("0.166667", 6, 1), ("2", 8, 2)])
def test_grid_engines_fraction_of_a_gpu_is_for_each_slot(asked, slots, gpus, save):
    times = {"submission_time": 1773738000, "start_time": 1773738010, "end_time": 1773738310}
    run = {"job_number": 1, **times, "slots": slots, "category": f"-l gpus={asked},h_vmem=1G"}
    assert read(save(json.dumps(run))).jobs[0].request.resources == {"gpus": gpus, "memory": 1024 * slots}
