"""What HTCondor's slots, queues and knobs mean, in a replay and in one negotiation."""

import csv
from pathlib import Path

import pytest

from support.commands import matchlog
from support.samples import BEGINNING, job_ad

SMALL, LARGE = "[GlobalMemoryMb = 4000]", "[GlobalMemoryMb = 40000]"
NEEDS_LARGE_GPU = {
    "RequestGPUs": 1,
    "RequireGPUs": "GlobalMemoryMb >= 8000",
    "Requirements": "countMatches(MY.RequireGPUs, TARGET.AvailableGPUs) >= RequestGPUs",
}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, text):
    Path(name).write_text(text)
    return name


def ad(**attrs):
    return "".join(f"{name} = {text}\n" for name, text in attrs.items() if text is not None) + "\n"


def slot(name="slot1@n1", **attrs):
    kind = {"DynamicSlot": "true", "State": '"Claimed"'} if "_" in name else {"PartitionableSlot": "true"}
    return ad(
        **{"MyType": '"Machine"', "Name": f'"{name}"', "Cpus": 8, "Memory": 1024, "Requirements": "true"} | kind | attrs
    )


def queued(cluster=1, proc=0, schedd="ap1", **attrs):
    named = {"ClusterId": cluster, "ProcId": proc, "GlobalJobId": schedd and f'"{schedd}#{cluster}.{proc}#{BEGINNING}"'}
    return ad(**named | {"Owner": '"ann"', "JobStatus": 1, "QDate": BEGINNING, "RequestCpus": 1} | attrs)


def history(number, **attrs):
    return "".join(job_ad(ProcId=proc, **attrs) for proc in range(number))


def replay(jobs, machines, config="", policy="fcfs"):
    """The JSON, and how many jobs started before the first ended."""
    machines = write("status", machines) if "\n" in machines else machines
    options = (
        "--machines",
        machines,
        "--config",
        write("config", config or "#"),
        "--policy",
        policy,
        "--csv",
        "out.csv",
    )
    result = matchlog("replay", write("history", jobs), *options, "--json").json
    with Path("out.csv").open() as file:
        waits = [float(row["wait"]) for row in csv.DictReader(file) if row["policy"] == policy and row["wait"]]
    return result, sum(wait < 100 for wait in waits)


def negotiate(jobs, machines, config="", policy="fcfs"):
    machines = write("status", machines) if "\n" in machines else machines
    options = ("--machines", machines, "--config", write("config", config or "#"), "--policy", policy)
    return matchlog("negotiate", "--jobs", write("queue", jobs), *options, "--json")


def matches(*arguments, **options):
    return [(match["job"], match["slots"]) for match in negotiate(*arguments, **options).json["matches"]]


@pytest.mark.parametrize("policy", ["fcfs", "easy", "fairshare", "htcondor"])
def test_a_slot_rounds_memory_up_under_every_policy(policy):
    result, at_once = replay(history(7, RequestMemory=130), slot(), policy=policy)
    assert (at_once, result["runs"][0]["unstarted"]) == (4, 0)


@pytest.mark.parametrize(
    ("config", "at_once"),
    [
        ("", 4),
        ("MODIFY_REQUEST_EXPR_REQUESTMEMORY =", 7),
        ("MODIFY_REQUEST_EXPR_REQUESTMEMORY = quantize(RequestMemory, {512})", 2),
        ("STARTD.MODIFY_REQUEST_EXPR_REQUESTCPUS = quantize(RequestCpus, {4})", 2),
        ("if $(IsStartd)\nMODIFY_REQUEST_EXPR_REQUESTMEMORY = TARGET.Quantum\nendif", 2),
        ("SLOT_TYPE_1_MODIFY_REQUEST_EXPR_REQUESTMEMORY = 1024", 1),
        ("SLOT_TYPE_2_MODIFY_REQUEST_EXPR_REQUESTMEMORY = 1024", 4),
        ("MODIFY_REQUEST_EXPR_REQUESTMEMORY = 700", 3),  # The next two take what they asked for.
        ("MODIFY_REQUEST_EXPR_REQUESTMEMORY = 700\nMUST_MODIFY_REQUEST_EXPRS = true", 1),
    ],
)
def test_the_startds_knobs_say_how_requests_are_rounded(config, at_once):
    machines = slot(SlotTypeID=1, Quantum=512)
    assert replay(history(7, RequestMemory=130), machines, config)[1] == at_once
    jobs = "".join(queued(proc=proc, RequestMemory=130) for proc in range(7))
    assert len(matches(jobs, machines, config)) == at_once


def test_a_request_stays_as_it_is_if_start_would_refuse_the_rounded_one():
    machines = slot(Requirements="START", Start="TARGET.RequestMemory <= 200")
    assert replay(history(7, RequestMemory=130), machines)[1] == 7


def test_machines_without_ads_round_only_if_the_knob_is_set():
    knob = "MODIFY_REQUEST_EXPR_REQUESTMEMORY = quantize(RequestMemory, {128})"
    assert [replay(history(7, RequestMemory=130), "1x8:mem=1024", config)[1] for config in ("", knob)] == [7, 4]


def test_a_slots_clock_follows_the_replay():
    """The dump is from 03:00 on a Tuesday, six hours west of Greenwich, and the job comes 20 hours later."""
    clock = {
        "ClockMin": 180,
        "ClockDay": 2,
        "MyCurrentTime": BEGINNING,
        "Requirements": "ClockMin / 60 == 23 && ClockDay == 2",
    }
    assert replay(history(1, QDate=BEGINNING + 20 * 3600), slot(**clock))[1] == 1


def busy_gpus(**attrs):
    common = {"GPUs_GPU_a": LARGE, "GPUs_GPU_b": SMALL, "GPUs_GPU_c": LARGE, "OfflineGPUs": '"GPU-c"'}
    parent = {"Cpus": 7, "GPUs": 1, "AssignedGPUs": '"GPU-b,GPU-a,GPU-c"', "AvailableGPUs": "{ GPUs_GPU_b }"}
    child = {"Cpus": 1, "GPUs": 1, "AssignedGPUs": '"GPU-a"', "AvailableGPUs": "{ GPUs_GPU_a }"}
    return slot(**common | parent | attrs) + slot("slot1_1@n1", **common | child)


@pytest.mark.parametrize("parent", [{}, {"AssignedGPUs": '"GPU-b"', "GPUs_GPU_a": None}])
def test_a_gpu_that_was_busy_in_the_dump_serves_one_job_at_a_time(parent):
    result, at_once = replay(history(2, **NEEDS_LARGE_GPU), busy_gpus(**parent))
    assert (at_once, result["runs"][0]["unstarted"]) == (1, 0)


def test_waiting_helps_a_job_whose_gpu_is_busy():
    [unmatched] = negotiate(queued(**NEEDS_LARGE_GPU), busy_gpus()).json["unmatched"]
    assert unmatched["waiting_helps"]


def with_backfill():
    primary = slot(Cpus=2, Requirements="START", Start="TARGET.Guest =!= true")
    return primary + slot("slot2@n1", Cpus=2, BackfillSlot="true", Requirements="START", Start="TARGET.Guest")


@pytest.mark.parametrize("guest", [{}, {"Guest": "true"}, {"Guest": "true", "Requirements": "TARGET.BackfillSlot"}])
def test_a_backfill_slots_cores_count_once_and_its_jobs_still_run(guest):
    result, at_once = replay(history(4, **guest), with_backfill())
    assert (result["trace"]["cpus"], at_once, result["runs"][0]["unstarted"]) == (2, 2, 0)


def test_a_backfill_slot_offers_only_what_its_primary_slot_leaves():
    jobs = queued() + queued(2, Guest="true") + queued(3, Guest="true")
    assert matches(jobs, with_backfill()) == [("1.0", ["slot1@n1"]), ("2.0", ["slot2@n1"])]


def test_the_jobs_of_several_schedds_carry_their_names_and_count_once():
    jobs = queued(schedd="ap2") + queued(QDate=BEGINNING - 1) + queued(schedd="ap2")
    assert [job for job, _ in matches(jobs, "3x1")] == ["ap1#1.0", "ap2#1.0"]
    assert [job for job, _ in matches(queued() + queued(), "3x1")] == ["1.0"]
    assert negotiate(queued(schedd=None) * 2, "3x1").is_refusal("job 1.0 comes twice")


def test_a_parallel_jobs_procs_are_one_gang_wherever_the_dump_has_them():
    jobs = queued(proc=1, JobUniverse=11, MaxHosts=2) + queued(schedd="ap2", JobUniverse=11) + queued(JobUniverse=11)
    assert {job: len(slots) for job, slots in matches(jobs, "4x1")} == {"ap1#1.0": 3, "ap2#1.0": 1}


@pytest.mark.parametrize("attrs", [{"JobUniverse": 7}, {"JobUniverse": 12}, {"RoutedToJobId": '"2.0"'}])
def test_a_job_that_takes_no_slot_is_not_matched(attrs):
    assert matches(queued(**attrs), "1x1") == []


@pytest.mark.parametrize(
    "line",
    [
        "MAX_JOBS_RUNNING = 1",
        "SCHEDD.JOB_START_DELAY = 10",
        "SYSTEM_MAX_RELEASES = 1",
        "JOB_TRANSFORM_NAMES = Bigger",
        "PREEMPT = true",
        "N1.CLAIM_WORKLIFE = 0",
        "START = false",
        "NUM_CPUS = 2",
        "DEFRAG_DRAINING_MACHINES_PER_HOUR = 60",
        "GROUP_QUOTA_NOSUCH = 3",
        "UID_DOMAIN = pool.example  # ours",
    ],
)
def test_a_knob_without_effect_is_named(line):
    name = line.split()[0].removeprefix("SCHEDD.")
    assert name in " ".join(replay(history(1), slot(), line)[0]["trace"]["assumptions"])
    result = negotiate(queued(), slot(), line).json
    assert name in " ".join(result["unmodelled"] + result["notes"])


def test_a_default_and_what_the_ads_already_show_are_not_named():
    result = negotiate(queued(), slot(Start="Cpus > 0"), "PREEMPT = FALSE\nSTART = Cpus>0\nSCHEDD_DEBUG = D_ALL").json
    assert result["unmodelled"] + result["notes"] == []
