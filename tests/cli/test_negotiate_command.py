"""`matchlog negotiate`, as an admin would run it."""

import gzip
import shutil
from pathlib import Path

import pytest

from support import shared
from support.commands import matchlog
from support.negotiation import SCENARIOS

LIMITS = SCENARIOS / "limits-basic"
SLOT = '[Name = "s"; Cpus = 1; State = "Unclaimed"; {}]\n'
JOB = '[ClusterId = 1; ProcId = 0; Owner = "ann"; JobStatus = 1; {}]\n'


@pytest.fixture(autouse=True)
def in_a_scenario(tmp_path, monkeypatch):
    shutil.copytree(LIMITS, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def negotiate(*options, machines="machines.ads", jobs="jobs.ads"):
    return matchlog("negotiate", "--machines", machines, "--jobs", jobs, "--condor-version", "23.9", *options)


def over(machines, jobs, *options):
    Path("machines.ads").write_text(machines)
    Path("jobs.ads").write_text(jobs)
    return negotiate("--json", *options)


def test_json_has_the_matches_in_order_and_a_reason_for_each_other_job():
    result = negotiate("--config", "condor_config", "--json").json
    assert (len(result["matches"]), len(result["unmatched"])) == (6, 5)
    assert {"job", "slot"} <= result["matches"][0].keys()
    assert result["cycle_seconds"] > 0
    assert all("concurrency limit matlab" in each["reason"] and each["waiting_helps"] for each in result["unmatched"])


def test_text_groups_the_jobs_that_share_a_reason():
    lines = negotiate("--config", "condor_config").out.splitlines()
    assert lines[0] == "htcondor matched 6 of 11 idle jobs."
    assert lines[-1].startswith("Unmatched 2.1, 2.2, 2.3 and 2 more: It needs 1 of the concurrency limit")


def test_ads_that_state_no_version_get_a_note():
    [note] = matchlog("negotiate", "--machines", "machines.ads", "--jobs", "jobs.ads", "--json").json["notes"]
    assert "taken to be 23.9" in note


def test_files_as_people_save_them_give_the_same_matches():
    expected = negotiate("--config", "condor_config", "--json").json["matches"]
    for name in ("machines.ads", "jobs.ads", "condor_config"):
        Path(name).write_bytes(gzip.compress(b"\xef\xbb\xbf" + Path(name).read_bytes().replace(b"\n", b"\r\n")))
    assert negotiate("--config", "condor_config", "--json").json["matches"] == expected


@pytest.mark.parametrize("policy", ["htcondor", "fairshare", "easy"])
def test_the_log_of_any_policy_opens_in_why_and_verifies(policy):
    result = negotiate("--config", "condor_config", "--policy", policy, "--log", "cycle.db", "--json").json
    assert "limit matlab" in matchlog("why", result["unmatched"][0]["job"], "--log", "cycle.db").out
    assert matchlog("verify", "cycle.db").status == 0
    assert negotiate("--log", "cycle.db").is_refusal("cycle.db")


def test_a_failing_clause_is_named_with_the_values_that_it_read():
    slot = SLOT.format('Requirements = START; Start = Cpus > 0 && TARGET.Site == Site; Site = "east"')
    [left] = over(slot, JOB.format('Site = "west"')).json["unmatched"]
    assert all(part in left["reason"] for part in ("TARGET.Site == Site", '"east"', '"west"', "will not help"))


def test_waiting_can_help_a_job_that_a_busy_keyboard_keeps_off():
    [left] = over(SLOT.format("KeyboardIdle = 5; Requirements = KeyboardIdle > 900"), JOB.format("")).json["unmatched"]
    assert left["waiting_helps"]


@pytest.mark.parametrize(("cpus", "helps"), [(8, True), (9, False)])
def test_waiting_can_help_a_job_that_fits_a_partitionable_slot_once_it_is_whole(cpus, helps):
    pool = """[Name = "slot1@a"; Cpus = 2; PartitionableSlot = true]
        [Name = "slot1_1@a"; Cpus = 6; DynamicSlot = true; State = "Claimed"; RemoteUser = "bob@x"]"""
    [left] = over(pool, JOB.format(f"RequestCpus = {cpus}; Requirements = Cpus >= RequestCpus")).json["unmatched"]
    assert left["waiting_helps"] is helps


def test_a_claim_whose_job_is_not_in_the_queue_counts_as_usage_and_can_be_preempted():
    slot = '[Name = "s"; Cpus = 1; State = "Claimed"; RemoteUser = "bob@x"; Rank = 1; CurrentRank = 0]'
    assert over(slot, JOB.format("")).json["matches"][0]["preempts"] == ["claim-1"]


def test_time_is_that_of_the_dump_unless_given():
    slot = SLOT.format("MyCurrentTime = 1000; Requirements = time() < 2000")
    assert over(slot, JOB.format("")).json["matches"]
    assert not over(slot, JOB.format(""), "--now", "2030-01-01").json["matches"]


def test_held_jobs_and_an_empty_queue_are_no_fault():
    assert over(SLOT.format(""), "[ClusterId = 1; ProcId = 0; JobStatus = 5]").json["held"] == ["1.0"]
    assert over(SLOT.format(""), "\n").json["unmatched"] == []


def test_a_submit_file_on_described_machines_with_a_wildcard_resource():
    Path("lanes.sub").write_text("executable = /bin/true\nrequest_lane_7 = 1\nqueue 3\n")
    Path("lanes.conf").write_text("MACHINE_RESOURCE_lane_* = 2\n")
    result = negotiate("--config", "lanes.conf", "-p", "fairshare", "--json", machines="1x8", jobs="lanes.sub").json
    assert len(result["matches"]) == 2
    assert "lane_7" in result["unmatched"][0]["reason"]


def test_a_grid_site_takes_matches_until_its_requirements_say_no():
    site = '[Name = "site"; Gate = "ce"; WantAdRevaluate = true; CurMatches = 0; Requirements = CurMatches < 2]'
    jobs = "".join(f'[ClusterId = {number}; Owner = "ann"; GridResource = "$$(Gate)"]' for number in (1, 2, 3))
    assert [match["attrs"]["gridresource"] for match in over(site, jobs).json["matches"]] == ['"ce"'] * 2


def test_unmodelled_knobs_are_reported():
    Path("condor_config").write_text("NEGOTIATOR_DEPTH_FIRST = true\n")
    assert "not modelled: NEGOTIATOR_DEPTH_FIRST" in negotiate("--config", "condor_config").out


@pytest.mark.parametrize("line", ["GROUP_QUOTA_a = lots", "NEGOTIATOR_PRE_JOB_RANK = (1 +", "NEGOTIATOR_INTERVAL = -1"])
def test_a_bad_knob_is_refused_with_its_line(line):
    Path("condor_config").write_text(f"GROUP_NAMES = a\n{line}\n")
    assert negotiate("--config", "condor_config").is_refusal("condor_config, line 2")


def test_bad_files_and_options_are_refused():
    assert negotiate(machines="jobs.ads").is_refusal("jobs.ads", "no ad here is a slot's")
    assert negotiate(jobs="machines.ads").is_refusal("machines.ads, line 1", "no job's ad")
    assert negotiate(jobs="missing").is_refusal("missing")
    assert negotiate(machines="missing.ads").is_refusal("missing.ads")
    assert negotiate("--now", "-5").is_refusal("--now")
    assert over(SLOT.format(""), JOB.format("") * 2).is_refusal("line 2", "job 1.0 comes twice")
    assert over(SLOT.format(""), JOB.format("Requirements = (")).is_refusal("jobs.ads, line 1, column")


def test_gangs_past_the_limits_are_refused():
    parallel = "[ClusterId = 1; ProcId = {}; JobUniverse = 11; MaxHosts = 60000]"
    assert over(SLOT.format(""), parallel.format(0) + parallel.format(1)).is_refusal("jobs.ads", "100,000 members")
    requests = "".join(f"RequestR{number} = 1; " for number in range(11))
    assert over(SLOT.format(""), JOB.format(f"{requests} MaxHosts = 100000")).is_refusal("1,000,000 amounts")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("folder", "option"), [("status", "machines"), ("queue", "jobs"), ("config", "config"), ("userprio", "userprio")]
)
def test_every_public_file_is_understood(folder, option):
    for path in shared(f"data/public/{folder}").iterdir():
        is_dump = option in ("machines", "jobs")
        result = negotiate("--json", **{option: path}) if is_dump else negotiate("--json", f"--{option}", path)
        assert result.status == 0, result.err
        assert result.json["matches"] or result.json["unmatched"]
        assert all(each["kinds"] != ["policy"] for each in result.json["unmatched"])


@pytest.mark.parametrize(
    ("attrs", "matches"),
    [
        ('JobUniverse = 9; GridResource = "batch slurm"', 0),
        ('JobUniverse = 9; GridResource = "$$(Name)"', 1),
        ('JobUniverse = 5; Managed = "External"', 0),
        ('JobUniverse = 5; Managed = "Schedd"', 1),
        ("JobUniverse = 7", 0),
        ("JobUniverse = 12", 0),
    ],
)
def test_a_job_that_asks_the_negotiator_for_nothing_is_left_out_with_a_note(attrs, matches):
    result = over(SLOT.format(""), JOB.format(attrs)).json
    assert (len(result["matches"]), len(result["notes"])) == (matches, 1 - matches)


@pytest.mark.parametrize(
    ("knobs", "note"),
    [
        ("MATLAB_LIMIT = three", "line 1: MATLAB_LIMIT is no number"),
        ("CONCURRENCY_LIMIT_DEFAULT_db = -1", "line 1: CONCURRENCY_LIMIT_DEFAULT_DB is no number"),
        ("GROUP_NAMES = a\nGROUP_QUOTA_DYNAMIC_b = 0.5", "line 2: GROUP_QUOTA_DYNAMIC_B is ignored"),
        ("GROUP_ACCEPT_SURPLUS_b = true", "line 1: GROUP_ACCEPT_SURPLUS_B is ignored"),
        ("GROUP_NAMES = a.b", "line 1: GROUP_NAMES has a.b without a"),
    ],
)
def test_a_knob_that_can_have_no_effect_gets_a_note(knobs, note):
    Path("knobs").write_text(f"{knobs}\nGROUP_QUOTA_MAX_ALLOCATION_ROUNDS = 2\nDB_LIMIT = 2 * 3\n")
    [found] = negotiate("--config", "knobs", "--json").json["notes"]
    assert found.startswith(f"knobs, {note}")


def test_negotiator_knobs_under_other_prefixes_are_reported_too():
    names = ["FORCE_NEGOTIATOR_SLOT_WEIGHT", "HFS_ROUND_ROBIN_RATE", "MATCH_WORKING_CM_SLOTS", "STARTD_AD_REEVAL_EXPR"]
    Path("knobs").write_text("".join(f"{name} = 1\n" for name in names))
    assert negotiate("--config", "knobs", "--json").json["unmodelled"] == names


def test_priorities_for_the_wrong_domain_get_a_note_and_negative_ones_are_refused():
    Path("prio").write_text('Name = "alice@pool.example"\nPriority = 900.0\n\nName = "bob@other"\nPriority = 600.0\n')
    [note] = negotiate("--userprio", "prio", "--json").json["notes"]
    assert note.startswith("prio has no priority for bob@pool.example and carol@pool.example")
    Path("prio").write_text('Name = "alice@pool.example"\nPriority = -1.0\n')
    assert negotiate("--userprio", "prio").is_refusal("prio, line 1")


def test_a_summary_table_is_refused_with_the_command_to_run():
    assert over("Name OpSys State\nslot1@a LINUX Unclaimed\n", "").is_refusal("condor_status -long")
    assert over(SLOT.format(""), "\n-- Schedd: a\nOWNER BATCH_NAME DONE\n").is_refusal("condor_q -long")


def test_like_requests_that_read_other_attributes_are_each_worked_out():
    jobs = "".join(f'[ClusterId = {n}; Owner = "ann"; RequestCpus = Size; Size = {3 - n}]' for n in (1, 2))
    assert [match["job"] for match in over(SLOT.format(""), jobs).json["matches"]] == ["2.0"]


def test_a_slot_that_lacks_a_custom_resource_is_not_said_to_have_room():
    has = 'MachineResources = "Cpus Fpga"; Fpga = {}; Name = "{}"'
    jobs = "".join(f'[ClusterId = {number}; Owner = "ann"; RequestFpga = 1]' for number in (1, 2))
    [left] = over(SLOT.format(has.format(1, "a")) + SLOT.format(has.format(0, "b")), jobs).json["unmatched"]
    assert left["kinds"] == ["resources"]


def test_a_user_below_their_share_is_told_that_another_came_first():
    jobs = "".join(f'[ClusterId = {number}; Owner = "{owner}"]' for number, owner in enumerate(["ann", "bob"], 1))
    [left] = over(SLOT.format(""), jobs).json["unmatched"]
    assert "went to another user" in left["reason"]
