"""Where a pool's version of HTCondor comes from, and what follows it."""

import pytest

import matchlog
from matchlog.classad import read_config, read_submit
from matchlog.errors import InputError
from matchlog.events import JobSubmitted, PoolConfigured
from matchlog.replay import negotiate, read_events, replay, verify
from matchlog.replay.traces import ReadOptions, read_trace

CONFIG = "if version >= 25.0\n  CLAIM_WORKLIFE = 25\nelse\n  CLAIM_WORKLIFE = 23\nendif\n"


def stamp(version):
    return f'CondorVersion = "$CondorVersion: {version} 2026-01-01 BuildID: 1 $"\n' if version else ""


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (tmp_path / name).write_text(text)
        return tmp_path / name

    return write


def status(*versions):
    slot = 'MyType = "Machine"\nName = "slot{}@n"\nCpus = 1\nState = "Unclaimed"\n{}\n'
    return "".join(slot.format(number, stamp(version)) for number, version in enumerate(versions))


def history(version=None, jobs=1):
    ad = 'ClusterId = 1\nProcId = {}\nOwner = "ann"\nJobStatus = 4\nQDate = 1000\nRequestCpus = 1\n{}{}\n'
    times = "JobStartDate = 1001\nJobCurrentStartDate = 1001\nCompletionDate = 1501\nRemoteWallClockTime = 500\n"
    return "".join(ad.format(proc, times, stamp(version)) for proc in range(jobs))


def knobs_of(path, **options):
    with read_trace(path, ReadOptions(**options)) as trace:
        return [{}, *(event.knobs for event in trace.settings if isinstance(event, PoolConfigured))][-1]


@pytest.mark.parametrize(
    ("option", "stated", "slots", "jobs", "found"),
    [
        (None, None, [None], None, None),
        (None, None, [None], "25.14.1", "25.14.1"),
        (None, None, ["23.9.6", "25.14.1", "23.9.6"], "25.14.1", "23.9.6"),
        (None, "25.0.3", ["23.9.6"], None, "25.0.3"),
        ("25.14", "23.0.1", ["23.9.6"], "23.9.6", "25.14.1"),
    ],
)
def test_the_option_wins_then_the_configuration_the_slots_and_the_jobs(write, option, stated, slots, jobs, found):
    config = write("config", (f"CONDOR_VERSION = {stated}\n" if stated else "") + CONFIG)
    machines = write("status", status(*slots))
    knobs = knobs_of(write("history", history(jobs)), machines=machines, config=config, condor_version=option)
    assert knobs.get("CONDOR_VERSION") == found
    assert knobs["CLAIM_WORKLIFE"] == (found or "23")[:2]


def test_the_log_holds_the_version_so_it_verifies_and_replays_alike(write, tmp_path):
    files = {"machines": write("status", status(*["25.14.1"] * 30)), "log": tmp_path / "run.db"}
    result = replay(write("history", history(jobs=30)), "htcondor", startup=0, **files)
    assert result.runs[0].mean_wait == pytest.approx(10 * 60 / 30)  # Ten jobs are past the cap, and wait a cycle.
    assert verify(files["log"]).ok
    assert knobs_of(files["log"])["CONDOR_VERSION"] == "25.14.1"
    assert knobs_of(files["log"], config=write("config", "CLAIM_WORKLIFE = 1\n"))["CONDOR_VERSION"] == "25.14.1"
    assert knobs_of(files["log"], condor_version="23.9")["CONDOR_VERSION"] == "23.9.6"


@pytest.mark.parametrize(
    ("policy", "version", "note"),
    [
        ("htcondor", None, "taken to be 23.9"),
        ("htcondor", "24.0", "are tested"),
        ("htcondor", "25.14", None),
        ("fcfs", None, None),
    ],
)
def test_a_version_that_is_assumed_or_untested_gets_a_note(write, policy, version, note):
    notes = replay(write("history", history()), policy, machines="1x1", condor_version=version).trace.assumptions
    assert [note in each for each in notes if "HTCondor's version" in each or "tested" in each] == [True] * bool(note)


def test_a_bad_version_is_refused_where_it_stands(write):
    with pytest.raises(InputError, match="--condor-version must be a version"):
        knobs_of(write("history", history()), condor_version="new")
    with pytest.raises(InputError, match=r"config.*2.*CONDOR_VERSION must be a version"):
        read_config(write("config", "A = 1\nCONDOR_VERSION = new\n"), environ={})


def test_defaults_follow_the_version(write):
    assert read_config(write("empty", ""), environ={}, version="25.14")["JOB_DEFAULT_REQUESTMEMORY"] == "128"
    assert read_config(write("dump", "CONDOR_VERSION = 25.14.1\n"), environ={})["JOB_DEFAULT_REQUESTMEMORY"] == "128"
    path = write("job.sub", "executable = /bin/true\nif version >= 25.0\n+New = true\nendif\nqueue\n")
    old, new = (read_submit(path, "ann", config={"CONDOR_VERSION": each}, environ={})[0] for each in ("23.9", "25.14"))
    assert ("New" in old, "New" in new, new["RequestMemory"], new["RequestDisk"]) == (False, True, 128, 1024 * 1024)
    matched = [len(negotiate("1x1:mem=100MB", path, condor_version=each).matches) for each in ("23.9", "25.14")]
    assert matched == [1, 0]


async def test_a_live_pool_logs_its_version_and_submit_files_follow_it(write, tmp_path):
    log, config = tmp_path / "pool.db", write("config", CONFIG)
    async with matchlog.open_pool(log, policy="htcondor", config=config, condor_version="25.14"):
        pass
    with matchlog.connect(log) as client:
        client.submit_file(write("job.sub", "executable = /bin/true\nqueue\n"))
    knobs, *_, job = (each.event for each in read_events(log) if each.event.__class__ in (PoolConfigured, JobSubmitted))
    assert knobs.knobs == {"CLAIM_WORKLIFE": "25", "CONDOR_VERSION": "25.14.1"}
    assert job.resources["memory"] == 128
