"""Machines join, leave and drain in a replay when they did."""

import pytest

from matchlog.events.model import FOREVER
from matchlog.events.types import MachineAdvertised, MachineDrained, MachineLeft
from matchlog.replay import replay
from matchlog.replay.traces import ReadOptions, read_trace
from matchlog.replay.traces.machines.timeline import MachineTimeline, Period
from support import shared
from support.small_pools import T0, job, outcomes, slot, write

A, B = MachineAdvertised("a", 4), MachineAdvertised("b", 2)


def periods(jobs, *dumps):
    """Each changing machine's times in the pool, in seconds from T0."""
    paths = [write(f"status-{number}", dump) for number, dump in enumerate(dumps)]
    with read_trace(write("history", jobs), ReadOptions(machines=paths)) as trace:
        return {
            name.partition("@")[2]: [(_seconds(each.from_ms), _seconds(each.until_ms)) for each in spans]
            for name, spans in trace.periods.items()
        }


def _seconds(time_ms):
    return None if time_ms in (0, FOREVER) else time_ms / 1000 - T0


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_timeline_gives_its_events_from_any_moment():
    spans = (Period(10, 20), Period(20, 30, is_draining=True), Period(50, cpus=1))
    timeline = MachineTimeline([A, B], {"b": spans})
    later = [(30, MachineLeft("b")), (50, MachineAdvertised("b", 1))]
    assert timeline.events(0) == ([A], [(10, B), (20, MachineDrained("b")), *later])
    assert timeline.events(25) == ([A, B, MachineDrained("b")], later)
    assert (timeline.capacity_ms(0, 60), timeline.peak_cpus()) == (4 * 60 + 2 * 20 + 10, 6)


def test_a_timeline_is_edited_by_time():
    timeline = MachineTimeline([A]).adding([B], 10, 40).without(["a", "b"], 20, 30)
    assert timeline.periods == {"a": (Period(0, 20), Period(30)), "b": (Period(10, 20), Period(30, 40))}
    assert timeline.without(["a"]).machines == [B]


def test_one_dump_is_a_fixed_pool_even_with_a_repeated_ad():
    dump = [slot(f"n{number:02}", number, started=number) for number in range(20)]
    assert periods([job(1, 0, 0, 10)], [*dump[:10], slot("n03", 30, started=3), *dump[10:]]) == {}


@pytest.mark.parametrize("files", ["appended", "several", "out of order"])
def test_a_machine_joins_when_its_startd_started_and_leaves_between_two_dumps(files):
    dumps = [[slot("n", 0)], [slot("g", 100, started=70), slot("n", 100)], [slot("n", 200)]]
    given = {"appended": [[ad for dump in dumps for ad in dump]], "several": dumps, "out of order": dumps[::-1]}
    assert periods([job(1, 0, 0, 10)], *given[files]) == {"g": [(71.5, 150)]}


def test_the_jobs_place_a_join_and_a_leave_that_the_ads_do_not():
    dumps = [slot("n", 0)], [slot("g", 100, started=None), slot("n", 100)], [slot("n", 200)]
    assert periods([job(1, 0, 20, 160, host="g")], *dumps) == {"g": [(10, 190)]}
    evicted = job(1, 0, 130, 60, JobStartDate=T0 + 20, NumJobStarts=2, LastVacateTime=T0 + 120, CommittedTime=60)
    assert periods([evicted], *dumps)["g"][0][1] == 120


def test_a_machine_that_lived_between_two_dumps_is_known_by_its_jobs():
    write("status", [slot("n", 0, Site="here"), slot("n", 1000, Site="here")])
    brief = [job(number, 0, 300, 100, host="glidein_1@g", Requirements=b'TARGET.Site == "here"') for number in (2, 3)]
    found = outcomes([job(1, 0, 0, 900), *brief, job(4, 500, 900, 10)], machines="status")
    assert [found[name][0] for name in ("2.0", "3.0", "4.0")] == [300, 300, 900]


@pytest.mark.parametrize(("start", "run"), [(50, 100), (250, 10)])
def test_a_machine_that_a_dump_lacked_while_it_worked_or_that_came_after_the_dumps_stays_out(start, run):
    assert periods([job(1, 0, start, run, host="g")], [slot("n", 0)], [slot("n", 100)], [slot("n", 200)]) == {}


def test_a_lost_ad_is_no_absence_but_a_restart_is():
    first, middle = [slot("g", 0), slot("n", 0)], [slot("n", 100)]
    assert periods([job(1, 0, 0, 10)], first, middle, [slot("g", 200), slot("n", 200)]) == {}
    restarted = [slot("g", 200, started=180), slot("n", 200)]
    assert periods([job(1, 0, 0, 10)], first, middle, restarted) == {"g": [(None, 50), (181.5, None)]}


def test_a_machine_that_leaves_evicts_and_utilization_counts_only_the_cores_that_were_there():
    write("status", [slot("g", 0), slot("n", 0), slot("n", 100)])
    write("history", [job(1, 0, 0, 100), job(2, 0, 0, 100)])
    run = replay("history", "fcfs", machines="status", interval=0).runs[0]
    assert (run.preemptions, run.lost_work, run.makespan, run.utilization) == (1, 50, 200, 1)


def test_a_job_whose_machines_have_left_is_starved_and_not_exempt():
    write("status", [slot("g", 0, cpus=4), slot("n", 0), slot("n", 100)])
    write("history", [job(1, 0, 0, 10), job(2, 90, 90, 10, cpus=4)])
    run = replay("history", "fcfs", machines="status", interval=0).runs[0]
    assert (run.starved, [each.cause for each in run.why_unstarted]) == (1, ["machines_left"])


def test_a_recorded_drain_evicts_after_retirement_and_takes_no_jobs_until_it_ends():
    terms = {"MaxJobRetirementTime": 80, "MachineMaxVacateTime": 10}
    draining = slot("n", 100, Draining=True, LastDrainStartTime=T0 + 40, **terms)
    write("status", [slot("n", 0, **terms), draining, slot("n", 200, LastDrainStopTime=T0 + 150, **terms)])
    assert outcomes([job(1, 0, 0, 100)], machines="status") == {"1.0": (0, 250)}


def test_a_folder_of_dumps_is_a_series(tmp_path):
    (tmp_path / "dumps").mkdir()
    write("dumps/1", [slot("n", 0)])
    write("dumps/2", [slot("g", 100, started=30), slot("n", 100)])
    assert outcomes([job(1, 0, 0, 100), job(2, 0, 30, 10)], machines="dumps")["2.0"] == (31.5, 41.5)
    as_a_shell_gives_it = replay(["history", "dumps/2"], "fcfs", machines="dumps/1", interval=0)
    assert as_a_shell_gives_it.runs[0].mean_wait == 15.75


def test_a_poor_replay_names_the_hosts_that_the_dump_lacks_and_the_idle_cores():
    write("history", [job(1, 0, 5000, 10, host="elsewhere")])
    causes = replay("history", "htcondor", machines=write("status", [slot("n")])).accuracy.causes
    assert "100% of the jobs ran on hosts that --machines lacks" in causes[0]
    assert "For 94% of the recorded waiting the pool had free cores" in causes[1]


@pytest.mark.parametrize(("heard", "user", "is_blamed"), [(50, "bo", True), (50, "ann", False), (9000, "bo", False)])
def test_a_poor_replay_names_the_users_who_held_the_machines_and_are_not_in_the_trace(heard, user, is_blamed):
    write("status", [slot("n", heard, RemoteUser=f"{user}@example")])
    causes = replay(write("history", [job(1, 0, 200, 10)]), "htcondor", machines="status").accuracy.causes
    assert causes[0].startswith(f"The trace has no jobs of {user}, who held 100%") == is_blamed


def test_a_log_gives_its_machines_their_times():
    write("status", [slot("n", 0), slot("g", 100, started=30), slot("n", 100), slot("n", 200)])
    write("history", [job(1, 0, 0, 400), job(2, 0, 30, 10), job(3, 160, 400, 10)])
    first = replay("history", "fcfs", machines="status", interval=0, log="run.db").runs[0]
    again = replay("run.db", "fcfs", interval=0).runs[0]
    assert (again.mean_wait, again.utilization) == (first.mean_wait, first.utilization)
    assert again.mean_wait == (31.5 + 240) / 3
    assert replay("history", "fcfs", machines="run.db", interval=0).runs[0].mean_wait == again.mean_wait


def test_without_dumps_a_host_is_away_while_it_leaves_its_kind_of_job_waiting():
    jobs = [job(1, 0, 0, 5000, owner="bo"), job(2, 0, 1000, 100, host="g"), job(3, 0, 1100, 100, host="g")]
    jobs += [job(4, 2000, 5000, 10)]
    found = outcomes(jobs)
    assert [found[name][0] for name in ("2.0", "3.0", "4.0")] == [970, 1070, 5000]


def test_a_host_that_is_idle_with_nothing_waiting_stays():
    jobs = [job(1, 0, 0, 5000, owner="bo"), job(2, 1000, 1000, 100, host="g")]
    with read_trace(write("history", jobs)) as trace:
        assert (len(trace.machines), trace.periods) == (2, {})


def test_one_users_jobs_get_the_cores_that_they_had_and_the_policy_still_chooses():
    jobs = [job(1, 0, 1000, 600), job(2, 0, 1600, 10), *(job(3 + n, 9000, 9000, 10) for n in range(2))]
    result = replay(write("history", jobs), "htcondor", "sjf", estimates="exact")
    assert [run.mean_wait for run in result.runs] == [2600 / 4, 2010 / 4]
    assert "cannot answer" in " ".join(result.trace.assumptions)


def test_a_job_that_waits_behind_a_wider_one_is_no_sign_of_a_share():
    jobs = [job(1, 0, 0, 1000), job(2, 0, 1000, 10, cpus=2), job(3, 0, 1010, 10)]
    with read_trace(write("history", jobs)) as trace:
        assert (trace.is_share, trace.periods) == (False, {})


def test_the_glideins_of_a_real_pool_leave_when_they_evicted_their_jobs():
    folder = shared("data/what-if/base-1")
    with read_trace(sorted(folder.glob("history-*")), ReadOptions(machines=folder / "status-series.long.gz")) as trace:
        lives = {name[6:8]: (each.from_ms // 1000, each.until_ms // 1000) for name, (each,) in trace.periods.items()}
    assert lives == {"g1": (1798591228, 1798591326), "g2": (1798591334, 1798591430), "g3": (1798591380, 1798591458)}
