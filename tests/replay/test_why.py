"""`why` and `events`, on a run small enough to follow by hand."""

import json

import pytest
from msgspec.structs import replace

from matchlog import MatchlogError
from matchlog import replay as api
from matchlog.events import JobExited, JobObserved, MemoryLog, Share
from matchlog.runtime.condor.log_writer import LogWriter
from matchlog.units import parse_time
from support.commands import matchlog
from support.pools import job, machine, running, simulate
from support.traces import write_swf

#: On 4 cores: 1 runs until 20 and 2 until 100. 3 needs all four, 4 is long, and 5 is short enough to backfill.
JOBS = [(0, 20, 1, 20), (0, 100, 3, 100), (1, 10, 4, 10), (2, 200, 1, 200), (3, 50, 1, 50)]


@pytest.fixture
def why(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    matchlog("replay", write_swf(tmp_path / "t.swf", 4, JOBS), "-p", "easy", "-p", "fcfs", "--log", "run.db")
    return lambda *arguments, policy="easy": matchlog("why", *arguments, "--log", f"run-{policy}.db")


def test_a_backfilled_job_names_the_reservation_that_it_did_not_delay(why):
    assert "would run until t=70, so it did not delay job 3's reservation of 4 cores at t=100" in why(5).out
    placed = why(5, "--json").json["cycles"][-1]
    assert (placed["placed"], placed["time"], placed["reasons"][0]["jobs"]) == (True, 20, ["3"])


def test_a_waiting_job_says_what_it_lacked_then_and_who_held_it(why):
    early, later = why(3, "--at", 10).out, why(3, "--at", "t=80")
    assert "Job 3 is idle, as of t=10" in early
    assert "needed 4 cores, with 0 free in the pool. The rest was held by job 2 (" in early
    assert "and job 1 (" in early
    assert "with 1 free" in later.out
    assert "job 1" not in later.out
    assert why(3, "--at", 80, "--json").json["expected_start"] == 100


def test_a_job_that_fits_names_the_reservation_that_it_would_delay(why):
    assert "until t=270, and would have delayed job 3's reservation" in why(4, "--at", 80).out


def test_a_job_behind_the_head_says_so_and_what_the_head_lacks(why):
    out = why(5, "--at", 30, policy="fcfs").out
    assert "stopped at job 3" in out
    assert "Job 3: It needed 4 cores, with 1 free" in out


@pytest.mark.parametrize(("policy", "at"), [("easy", 20), ("conservative", 3)])
def test_a_policy_that_passed_over_a_job_is_not_said_to_have_stopped(tmp_path, policy, at):
    api.replay(write_swf(tmp_path / "t.swf", 4, JOBS), policy, log=tmp_path / "run.db")
    kinds = [reason.kind for reason in api.why(4, tmp_path / "run.db", at=at).cycles[-1].reasons]
    assert kinds == {"easy": ["reservation"], "conservative": ["resources", "reserved"]}[policy]


def test_questions_with_no_answer(why):
    assert why(99).is_refusal("no job 99")
    assert why(5, "--at", 1).is_refusal("not submitted until t=3")
    assert why(5, "--at", "noon").is_refusal("noon")
    assert why(5, "--at", "1e308").is_refusal("must be a time")


def test_another_policy_gives_no_reasons_for_what_it_did_not_decide(why):
    result = why(5, "--policy", "fcfs")
    assert result.out.endswith("as logged: run verify.\nSource: The log was made by easy, not fcfs.\n")


@pytest.mark.usefixtures("why")
def test_events_are_filtered_and_printed_one_to_a_line(monkeypatch):
    monkeypatch.setenv("MATCHLOG_LOG", "run-easy.db")

    def events(*filters):
        return [json.loads(line) for line in matchlog("events", "--json", *filters).out.splitlines()]

    assert [(event["time"], event["type"]) for event in events("--job", 5)] == [
        (3, "job.submitted"),
        (20, "cycle.completed"),
        (20, "claim.requested"),
        (20, "claim.granted"),
        (70, "job.exited"),
    ]
    assert [event["estimate"] for event in events("--type", "job.submitted", "--since", 2, "--until", 2)] == [200]
    assert len(matchlog("events").out.splitlines()) == len(events()) == events()[-1]["position"]
    assert matchlog("events", "--type", "job.exit").is_refusal("did you mean job.exited")


def test_a_schedds_name_may_be_left_out_unless_two_have_the_job():
    jobs = [("a", "1.0"), ("b", "1.0"), ("b", "2.0")]
    arrivals = [(0, 1, replace(job(f"{schedd}#{number}"), schedd=schedd)) for schedd, number in jobs]
    log = simulate("fcfs", [machine("m")], arrivals).log
    assert [api.why(name, log).job for name in ("2", "2.0", "a#1.0", "b#1")] == ["b#2.0", "b#2.0", "a#1.0", "b#1.0"]
    assert list(api.read_events(log, job=2)) == list(api.read_events(log, job="b#2.0")) != []
    with pytest.raises(MatchlogError, match=r"could mean job a#1\.0 or job b#1\.0"):
        api.why("1.0", log)


def test_a_time_that_is_a_date_is_shown_as_one_and_can_be_asked_about():
    log = simulate("fcfs", [machine("m")], [(1_700_000_000, 5.25, job(1))]).log
    story = api.why(1, log).story
    assert [line.partition(": ")[0] for line in story[1:]] == ["2023-11-14T22:13:20Z", "2023-11-14T22:13:25.250Z"]
    assert parse_time("at", "2023-11-14T22:13:25.250Z") == 1_700_000_005.25


def test_a_job_that_no_cycle_has_seen_is_told_what_it_would_run_into():
    log = MemoryLog()
    log.append([machine("m", 2), *running(job("busy", 2), "m"), job("late")])
    [reason] = api.why("late", log).obstacles
    assert (reason.kind, reason.jobs) == ("resources", ("busy",))
    log.append([JobExited("busy", 1, "m")])
    assert api.why("late", log).obstacles == []


def test_a_replay_is_called_a_simulation_and_a_live_pool_is_not(why):
    assert "This log is a simulation" in why(5).out
    log = MemoryLog()
    log.append([machine("m"), job("1")])
    live = api.why("1", log)
    assert (why(5, "--json").json["origin"], live.origin, live.notes) == ("simulation", "live", [])


def test_a_time_past_the_end_of_the_log_is_not_spoken_for(why):
    assert why(5, "--at", 9999).out.startswith("Job 5 is completed, as of t=310.")
    assert "The log ends at t=310, and says nothing of t=9999." in why(5, "--at", 9999).out
    assert "log ends" not in why(5, "--at", 310).out + why(5, "--at", 309).out


DUMPED = {
    "QDate = 1000; JobCurrentStartDate = 1040": ["t=1000: submitted by", "t=1040: started on s (1 core), after 40 s"],
    "QDate = 1000": ["t=1000: submitted by", "t=1600: seen already running on s"],
    "JobCurrentStartDate = 1040": ["t=1600: first seen, submitted earlier", "t=1040: started on s (1 core)"],
}


@pytest.mark.parametrize(("times", "story"), DUMPED.items())
def test_the_time_of_a_dump_is_only_when_its_jobs_were_seen(tmp_path, times, story):
    slots, jobs, log = tmp_path / "status", tmp_path / "queue", tmp_path / "cycle.db"
    slots.write_text('[Name = "s"; Cpus = 1; State = "Claimed"]')
    jobs.write_text(f'[ClusterId = 1; ProcId = 0; Owner = "ann"; JobStatus = 2; RemoteHost = "s"; {times}]')
    api.negotiate(slots, jobs, now=1600, log=log)
    told = api.why("1.0", log)
    assert told.origin == "dumps"
    assert [line[: len(start)] for line, start in zip(told.story, story, strict=True)] == story
    with pytest.raises(MatchlogError, match="was not seen until t=1600"):
        api.why("1.0", log, at=1200)


@pytest.mark.parametrize(
    ("exited", "ending"),
    [({"ended_ms": 1_100_000}, "t=1100: exited with code 0, after 60 s"), ({"reason": "gone"}, "to have ended: gone")],
)
def test_a_recorded_pools_job_has_htcondors_own_times(exited, ending):
    log = MemoryLog()
    seen = [machine("m"), replace(job("1.0"), attrs={"qdate": "1000"})]
    seen += [JobObserved("1.0", (Share("m", 1),), started_ms=1_040_000), JobExited("1.0", 1, "m", **exited)]
    LogWriter(log).append(seen)
    submitted, started, ended = api.why("1.0", log).story
    assert submitted.startswith("t=1000: submitted") and "first seen at" in submitted
    assert started == "t=1040: started on m (1 core), after 40 s"
    assert ended.endswith(ending)
