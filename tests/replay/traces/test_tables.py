"""CSV, sacct, SWF and Batsim."""

import re

import pytest

from matchlog.errors import MatchlogError
from matchlog.replay.traces import ReadOptions, read_trace
from support.samples import BEGINNING, CSV_COLUMNS, SAMPLES, read, sample

DATE = r"2026-03-17 (\d\d:\d\d:\d\d)"
SAME_TABLE = {
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "spaces after commas": lambda text: text.replace(",", ", "),
    "quotes": lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
    "a title": lambda text: f"Jobs in March\n\n{text}",
    "Excel's separator line": lambda text: f"sep=,\n{text}",
    "a total": lambda text: f"{text}Total,,,,2145,16,24576\n",
    "a row of units": lambda text: text.replace("Memory\n", "Memory\n,,,,s,-,MB\n"),
    "an unnamed first column": lambda text: re.sub(r"(?m)^T\d", r"0;\g<0>", f";{text}").replace(",", ";"),
    "day first": lambda text: re.sub(DATE, r"17/03/2026 \1", text),
    "month first": lambda text: re.sub(DATE, r"03/17/2026 \1 AM", text),
    "dots": lambda text: re.sub(DATE, r"17.03.2026 \1", text),
    "month names": lambda text: re.sub(DATE, r"17 Mar 2026 \1", text),
    "zones": lambda text: re.sub(DATE, r"2026-03-17T\1+00:00", text),
    "thousands that a decimal comma settles": lambda text: (
        text.replace(",", ";").replace("1200", "1.200").replace(";45;", ";45,0;")
    ),
}


@pytest.mark.parametrize("change", SAME_TABLE.values(), ids=SAME_TABLE)
def test_the_same_table_saved_another_way(change, save):
    trace = read(save(change(sample("jobs.csv"))), columns=CSV_COLUMNS)
    assert (trace.records, trace.jobs) == (5, read(SAMPLES / "jobs.csv", columns=CSV_COLUMNS).jobs)


AMBIGUOUS = {
    "day or month": (
        "submit,run\n03/04/2026 00:00,1",
        "--date-format",
        {"date_format": "%d/%m/%Y %H:%M"},
        1775174400,
        1,
    ),
    "spreadsheet date": ("submit,run\n46098.375,1", "spreadsheet", {"date_format": "spreadsheet"}, BEGINNING, 1),
    "or seconds": ("submit,run\n46098.375,1", "--date-format seconds", {"date_format": "seconds"}, 46098.375, 1),
    "thousands comma": ('submit,run\n0,"1,200"', "decimal=point", {"columns": "decimal=point"}, 0, 1200),
    "decimal comma": ("submit;run\n0;1,200", "decimal=comma", {"columns": "decimal=comma"}, 0, 1.2),
    "thousands point": ("submit;run\n0;1.200", "decimal=comma", {"columns": "decimal=comma"}, 0, 1200),
    "HTCondor's names": ("QDate;RemoteWallClockTime\n0;1.200", "decimal=", {"columns": "decimal=comma"}, 0, 1200),
}


@pytest.mark.parametrize(("text", "words", "options", "submit", "run"), AMBIGUOUS.values(), ids=AMBIGUOUS)
def test_an_ambiguous_cell_names_the_option_that_settles_it(text, words, options, submit, run, save):
    with pytest.raises(MatchlogError, match=f"line 2: .*{words}"):
        read(save(text))
    [job] = read(save(text), **options).jobs
    assert (job.submit_ms / 1000, job.run_ms / 1000) == (submit, run)


def test_columns_can_be_given_by_position_and_with_units(save):
    [job] = read(save("2 1.5 4 8 ann\n"), columns="submit=1:h,run=2:min,cpus=3,memory=4:GB,owner=5").jobs
    assert (job.submit_ms, job.run_ms, job.request.resources, job.request.owner) == (
        7_200_000, 90_000, {"memory": 8192}, "ann",
    )  # fmt: skip


def test_dates_are_read_in_the_given_timezone():
    trace = read(SAMPLES / "jobs.sacct", timezone="America/Chicago")
    assert (trace.jobs[0].submit_ms / 1000 - BEGINNING, trace.assumes("UTC")) == (5 * 3600, False)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("submit,run\n0,soon", {}, "line 2: run 'soon' is not a number"),
        ("submit,run\n0,1e99", {}, "line 2: run '1e99' is past the limit"),
        ("submit,run,cpus\n0,1,1\n0,1", {}, "line 3: this row has 2 cells, not 3"),
        ("submit,run\n0,1", {"columns": "run=Secs"}, "no such column; the columns are submit, run"),
        ("submit,run\n0,1", {"columns": "rum=2"}, "did you mean run"),
        ("submit,run\n2026-01-01,1", {"timezone": "Mars"}, "--timezone 'Mars'"),
        ("submit,run\n", {}, "a header but no jobs"),
        ("\n", {}, "the file is empty"),
        ("Some words.\n", {}, "not in a known format"),
        (sample("batsim.json").replace('"profile": "p2"', '"profile": "q"'), {}, "line 5: job 2: there is no profile"),
        (sample("batsim.json").replace('"res": 2', '"res": "two"'), {}, "line 5: this job: Expected `int`"),
    ],
)
def test_bad_input_is_refused_with_its_cause(text, options, message, save):
    with pytest.raises(MatchlogError, match=message):
        read(save(text), **options)


def test_like_rows_are_two_jobs_and_like_files_are_one_trace(save):
    first, second = save("submit,run\n0,1\n0,1\n"), save("submit,run\n0,1\n5,1\n")
    assert read(first, second).jobs == read(second, first).jobs
    assert [job.submit_ms for job in read(first, second).jobs] == [0, 0, 5000]


@pytest.mark.parametrize("name", ["a|b|c", "|", '"half', "two\nlines", "1|2026-03-17T09:00:00"])
@pytest.mark.parametrize("ending", ["", "|"], ids=["-P", "-p"])
def test_sacct_with_anything_in_a_job_name(name, ending, save):
    text = sample("jobs.sacct").replace("\n", f"{ending}\n").replace("sort|uniq", name)
    assert read(save(text)).jobs == read(SAMPLES / "jobs.sacct").jobs


def test_sacct_with_a_pipe_in_a_name_and_an_empty_last_cell(save):
    [job] = read(save("JobID|Submit|Elapsed|JobName|User|Account\n1|2026-03-17T09:00:00|00:01|a|b|ann|\n")).jobs
    assert (job.request.owner, job.request.group) == ("ann", "")


def test_sacct_sizes_and_waits(save):
    text = (
        "JobID|Submit|Eligible|Start|Elapsed|NCPUS|NNodes|ReqMem|AllocTRES|State\n"
        "1|2026-03-17T09:00:00|2026-03-17T09:01:00|2026-03-17T09:02:00|1-00:00:00|2K|4|1Gc||TIMEOUT\n"
        "2|2026-03-17T09:00:00|Unknown|2026-03-17T09:02:00|01:00|4|1||gres/gpu:a100=2,gres/gpu=2,mem=1G|FAILED\n"
        "3|2026-03-17T09:00:00|Unknown|2026-03-17T09:02:00|01:00|4|1|||RUNNING\n"
    )
    trace = read(save(text))
    wide, small = trace.jobs
    assert (wide.request.cpus, wide.request.spread, wide.request.resources) == (2048, True, {"memory": 2**21})
    assert (wide.run_ms, [time_ms - wide.submit_ms for time_ms, _ in wide.actions]) == (86_400_000, [0, 60_000])
    assert (small.request.spread, small.request.resources) == (False, {"gpus": 2, "memory": 1024})
    assert trace.dropped == {"had not finished": 1}


def test_sacct_in_aligned_columns(save):
    text = (
        "JobID           JobName              Submit    Elapsed      NCPUS \n"
        "------------ ---------- ------------------- ---------- ---------- \n"
        "7             two words 2026-03-17T09:00:00   00:01:00          4 \n"
        "7.batch           batch 2026-03-17T09:00:00   00:01:00          4 \n"
    )
    assert [(job.request.id, job.run_ms, job.request.cpus) for job in read(save(text)).jobs] == [("7", 60_000, 4)]


def test_swf_files_merge_by_their_start_times(save):
    later = save(sample("jobs.swf").replace(str(BEGINNING), str(BEGINNING + 30)))
    trace = read(later, SAMPLES / "jobs.swf")
    assert [job.submit_ms / 1000 - BEGINNING for job in trace.jobs] == [0, 0, 30, 30, 60, 90, 120, 150]


def test_swf_minus_one_is_no_quantity(save):
    [job] = read(save("1 0 5 100 4 -1 -1 -1 -1 -1 1 1 1 -1 1 -1 -1 -1\n")).jobs
    assert (job.request.cpus, job.request.resources, job.request.estimate) == (4, {}, float("inf"))


def test_batsim_ends_a_job_at_its_walltime(save):
    trace = read(save(sample("batsim.json").replace('"walltime": 3600', '"walltime": 1000')))
    assert (trace.by_id["3"].run_ms, trace.assumes("walltime")) == (1_000_000, True)


def test_batsim_longer_than_a_block(save):
    jobs = ",".join(f'{{"id": "w!{n}", "subtime": {n}.5, "res": 1, "profile": 1}}' for n in range(3000))
    trace = read(save(f'{{"profiles": {{"1": {{"type": "delay", "delay": 2}}}}, "jobs": [{jobs}], "nb_res": 1234}}'))
    assert (len(trace.jobs), trace.jobs[-1].submit_ms, trace.machines[0].cpus) == (3000, 2_999_500, 1234)


WITH_LABELS = {
    "csv": "submit,run,Application,Queue,Model,Batch,Code,Loss\n0,5,blast,long,vgg,64,007,0.25\n1,5,,,,,,\n",
    "json": '[{"submit": 0, "run": 5, "Application": "blast", "Queue": "long", "Model": "vgg", "Batch": 64, '
    '"Code": "007", "Loss": 0.25}, {"submit": 1, "run": 5}]',
    "ads": 'QDate = 1\nClusterId = 1\nProcId = 0\nRemoteWallClockTime = 5\nApplication = "blast"\nQueue = "long"\n'
    'Model = "vgg"\nBatch = 64\nCode = "007"\nLoss = 0.25\n\n'
    "QDate = 2\nClusterId = 2\nProcId = 0\nRemoteWallClockTime = 5\n",
    "a table of ads": "QDate,ClusterId,ProcId,RemoteWallClockTime,Application,Queue,Model,Batch,Code,Loss\n"
    "1,1,0,5,blast,long,vgg,64,007,0.25\n2,2,0,5,,,,,,\n",
}


def seen_by_policies(path, **options):
    with read_trace(path, ReadOptions(machines="1x4", **options)) as trace:
        return [(job.request.application, job.request.queue, job.request.extra) for job in trace]


@pytest.mark.parametrize("text", WITH_LABELS.values(), ids=WITH_LABELS)
def test_other_columns_reach_policies_only_when_they_are_named(text, save):
    path, nothing = save(text), ("", "", {})
    assert seen_by_policies(path) == [nothing, nothing]
    named = "application=Application,queue=queue,extra.model=Model,extra.batch=Batch,extra.code=Code,extra.Loss=Loss"
    extra = {"model": "vgg", "batch": 64, "code": "007", "Loss": 0.25}
    assert seen_by_policies(path, columns=named) == [("blast", "long", extra), nothing]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ("model=Model", "extra.NAME=COLUMN"),
        ("extra.model=Modle", "no such column"),
        ("queue=Queue,queue=Model", "one column for queue"),
        ("extra.size=Size", "line 2: '1,024' may be a fraction"),
    ],
)
def test_a_column_for_policies_that_cannot_be_read(columns, message, save):
    with pytest.raises(MatchlogError, match=message):
        seen_by_policies(save('submit,run,Queue,Model,Size\n0,5,a,b,"1,024"\n'), columns=columns)


def test_the_application_and_queue_of_swf_reach_policies(save):
    lines = "1 0 -1 5 1 -1 -1 1 9 -1 1 1 1 37 0 -1 -1 -1\n2 1 -1 5 1 -1 -1 1 9 -1 1 1 1 -1 -1 -1 -1 -1\n"
    assert seen_by_policies(save(lines)) == [("37", "0", {}), ("", "", {})]
