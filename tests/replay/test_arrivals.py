"""Arrivals, holds and removals that answer to the schedule, read from HTCondor's own files."""

import csv
from datetime import UTC, datetime

import pytest

from matchlog.events.logs import MemoryLog
from matchlog.replay import replay
from matchlog.replay.simulator.conditions import Conditions
from matchlog.replay.simulator.log_writer import SimulatedLogWriter
from matchlog.replay.simulator.runner import build_pool
from matchlog.replay.traces import ReadOptions, read_trace
from matchlog.runtime.loader.policy import load_policy

T0 = 1_800_000_000


def ad(job, submit, start, run, owner="ann", schedd="ap", **more):
    attributes = {
        "GlobalJobId": f'"{schedd}#{job}#{T0 + submit}"', "Owner": f'"{owner}"', "JobStatus": 4, "RequestCpus": 1,
        "QDate": T0 + submit, "JobStartDate": T0 + start, "JobCurrentStartDate": T0 + start,
        "CompletionDate": T0 + start + run, "RemoteWallClockTime": run,
    }  # fmt: skip
    return "".join(f"{name} = {value}\n" for name, value in (attributes | more).items()) + "\n"


def node(job, name, parents, submit, start, run, **more):
    named = {} if parents is None else {"DAGParentNodeNames": f'"{parents}"'}
    return ad(job, submit, start, run, **{"DAGManJobId": 1, "DAGNodeName": f'"{name}"'} | named | more)


def diamond(has_parents=True, **more):
    """Recorded on two cores. B and C are submitted 3 s after A ends, and D 2 s after C."""
    nodes = [("A", "", 0, 0, 10), ("B", "A", 13, 13, 20), ("C", "A", 13, 13, 30), ("D", "B,C", 45, 45, 5)]
    return [
        node(f"{cluster}.0", name, parents if has_parents else None, *times, **more)
        for cluster, (name, parents, *times) in enumerate(nodes, 2)
    ]


def event(code, job, time, text, *body):
    cluster, proc = job.split(".")
    date = datetime.fromtimestamp(T0 + time, UTC).strftime("%Y-%m-%d %H:%M:%S")
    return time, "\n".join([f"{code:03} ({cluster:0>3}.{proc:0>3}.000) {date} {text}", *body, "...\n"])


def life(job, submit, start, run, held=None, code=1, note=()):
    events = [
        event(0, job, submit, "Job submitted from host: <10.0.0.1:9618?alias=ap>", *note),
        event(1, job, start, "Job executing on host: <10.0.0.2:9618>"),
        event(5, job, start + run, "Job terminated."),
    ]
    if held:
        events += [event(12, job, held[0], "Job was held.", f"\tCode {code} Subcode 0")]
        events += [event(13, job, held[1], "Job was released.")]
    return events


@pytest.fixture
def files(tmp_path):
    def write(ads, events=()):
        texts = {"history": "".join(ads), "events": "".join(text for _, text in sorted(events))}
        return [tmp_path / name for name, text in texts.items() if text and (tmp_path / name).write_text(text)]

    return write


@pytest.fixture
def run(files, tmp_path):
    """Each job's submit time, start and fate under `fcfs`. The comparison is kept as `run.result`."""

    def run(ads, cores, events=(), config=None):
        if config:
            (config_path := tmp_path / "config").write_text(config)
        run.result = replay(
            files(ads, events), "fcfs", machines=f"1x{cores}", interval=0, csv=tmp_path / "out.csv",
            config=config and config_path,
        )  # fmt: skip
        with (tmp_path / "out.csv").open() as file:
            rows = [row for row in csv.DictReader(file) if row["policy"] == "fcfs"]
        return {
            row["job"]: (float(row["submit"]) - T0, float(row["start"]) - T0 if row["start"] else None, row["fate"])
            for row in rows
        }

    return run


def submits(jobs):
    return [submit for submit, _, _ in jobs.values()]


def starts(jobs):
    return [start for _, start, _ in jobs.values()]


@pytest.mark.parametrize("has_parents", [True, False])
def test_a_node_is_submitted_its_recorded_delay_after_its_last_parent(run, has_parents):
    assert submits(run(diamond(has_parents), 2)) == [0, 13, 13, 45]
    assert submits(run(diamond(has_parents), 1)) == [0, 13, 13, 65]
    assert any("DAG parents of 3 jobs" in each for each in run.result.trace.assumptions) != has_parents


def test_an_event_log_alone_gives_a_dag(run):
    times = {"A": (0, 0, 10), "B": (13, 13, 20), "C": (13, 13, 30), "D": (45, 45, 5)}
    lives = (life(f"{n}.0", *times[name], note=[f"    DAG Node: {name}"]) for n, name in enumerate(times, 2))
    assert submits(run([], 1, [each for events in lives for each in events])) == [0, 13, 13, 65]


def test_a_dag_can_get_ahead_of_the_recording_and_of_other_jobs(run):
    ads = [node("2.0", "A", "", 0, 500, 10), ad("3.0", 100, 100, 1), node("4.0", "B", "A", 511, 511, 10)]
    assert run(ads, 1) == {"2.0": (0, 0, "completed"), "3.0": (100, 100, "completed"), "4.0": (11, 11, "completed")}


def test_dags_with_the_same_node_names_stay_apart(run):
    other = [node("8.0", "A", "", 1, 1, 1, DAGManJobId=7), node("9.0", "B", "A", 14, 14, 1, DAGManJobId=7)]
    elsewhere = [node("2.0", "A", "", 2, 5, 1, schedd="b"), node("3.0", "B", "A", 20, 20, 1, schedd="b")]
    jobs = run([*diamond(), *other, *elsewhere], 8)
    assert [jobs[name][0] for name in ("ap#3.0", "ap#9.0", "b#3.0")] == [13, 14, 17]


def test_a_child_waits_for_every_proc_of_its_parent_and_for_its_retry(run):
    procs = [node("2.0", "A", "", 0, 0, 10), node("2.1", "A", "", 0, 0, 10)]
    ads = [*procs, node("3.0", "A", "", 11, 11, 10), node("4.0", "B", "A", 22, 22, 1)]
    assert submits(run(ads, 1)) == [0, 0, 21, 32]


def test_the_children_of_a_node_that_never_runs_are_counted_but_not_starved(run):
    jobs = run([node("2.0", "A", "", 0, 0, 10, RequestCpus=4), *diamond()[1:], ad("9.0", -1, 0, 1)], 2)
    assert [fate for _, _, fate in jobs.values()] == ["completed", "idle", *["unsubmitted"] * 3]
    figures = run.result.runs[0]
    assert [(each.cause, each.jobs) for each in figures.why_unstarted] == [("unmatchable", 1), ("unsubmitted", 3)]
    assert figures.starved == 0


def test_a_factory_keeps_to_max_materialize_and_its_jobs_wait_from_the_clusters_qdate(run):
    jobs = run([ad(f"1.{proc}", 0, 0, 10, JobMaterializeLimit=2) for proc in range(5)], 8)
    assert (submits(jobs), starts(jobs)) == ([0] * 5, [0, 0, 10, 10, 20])


def test_a_factory_keeps_to_max_idle_so_that_a_later_job_overtakes_it(run):
    ads = [*(ad(f"1.{proc}", 0, 0, 10, JobMaterializeMaxIdle=2) for proc in range(6)), ad("2.0", 5, 5, 10)]
    assert starts(run(ads, 1)) == [0, 10, 20, 40, 50, 60, 30]


def held_workload(code=1, spared=False):
    """Ann's 2.0 and 3.0 are held from 20 to 50. Her 1.0 has ended by then, unless it is `spared`."""
    times = {"1.0": (0, 0, 30 if spared else 15), "2.0": (1, 50, 5), "2.1": (1, 50, 5), "3.0": (2, 50, 5)}
    ads = [ad(job, *each) for job, each in times.items()] + [ad("0.0", -1, -1, 11, owner="bob")]
    lives = (life(job, *each, held=job != "1.0" and (20, 50), code=code) for job, each in times.items())
    return ads, [each for events in lives for each in events]


def test_a_hold_of_all_a_users_jobs_takes_whichever_are_then_in_the_queue(run):
    ads, events = held_workload()
    assert starts(run(ads, 1, events)) == [-1, 10, 65, 70, 75]
    assert starts(run(ads, 8, events)) == [-1, 0, 1, 1, 2]


@pytest.mark.parametrize("options", [{"code": 13}, {"spared": True}])
def test_other_holds_take_only_the_jobs_that_they_named(run, options):
    ads, events = held_workload(**options)
    assert starts(run(ads, 1, events)) == [-1, 10, 50, 55, 60]


def test_periodic_remove_takes_a_job_that_now_waits_too_long(run):
    patient = {"PeriodicRemove": "JobStatus == 1 && time() - QDate > Patience", "Patience": 1000}
    ads = [ad("1.0", 0, 0, 5000), ad("2.0", 0, 0, 2000, **patient)]
    assert run(ads, 2)["2.0"] == (0, 0, "completed")
    assert run(ads, 1)["2.0"] == (0, None, "removed")
    assert [each.cause for each in run.result.runs[0].why_unstarted] == ["removed"]


def test_periodic_hold_and_release_come_at_the_first_evaluation_that_finds_them_true(run):
    policy = {
        "PeriodicHold": "JobStatus == 1 && NumHolds =?= undefined && time() - QDate > 700",
        "PeriodicRelease": "time() - EnteredCurrentStatus > 3000",
    }
    assert starts(run([ad("1.0", 0, 0, 1000), ad("2.0", 0, 0, 10, **policy)], 1)) == [0, 720 + 3060]


def test_a_removal_that_the_trace_records_is_not_made_twice(run):
    limited = {"PeriodicRemove": "JobStatus == 2 && time() - JobCurrentStartDate > 100", "JobStatus": 3}
    assert starts(run([ad("1.0", 0, 0, 150, **limited), ad("2.0", 0, 0, 10)], 1)) == [0, 150]


def test_a_failed_nodes_children_are_never_submitted(run):
    late = {"PeriodicRemove": "JobStatus == 1 && time() - QDate > 100"}
    jobs = run([ad("1.0", 0, 0, 500), *diamond(**late)], 1)
    assert [fate for _, _, fate in jobs.values()] == ["completed", "removed", *["unsubmitted"] * 3]


def test_the_systems_periodic_expressions_apply_to_every_job(run):
    config = "SYSTEM_PERIODIC_REMOVE_NAMES = Long\nSYSTEM_PERIODIC_REMOVE_Long = RemoteWallClockTime > 100\n"
    jobs = run([ad("1.0", 0, 0, 500), ad("2.0", 0, 0, 10)], 1, config=config + "PERIODIC_EXPR_INTERVAL = 50\n")
    assert jobs == {"1.0": (0, 0, "removed"), "2.0": (0, 150, "completed")}
    assert not any("not modelled" in each for each in run.result.trace.assumptions)


def mixed_pool(files, noise_seed):
    factory = [ad(f"7.{proc}", 0, proc, 9, JobMaterializeMaxIdle=2, LastMatchTime=T0) for proc in range(8)]
    with read_trace(files([*diamond(), *factory]), ReadOptions(machines="1x2")) as trace:
        conditions = Conditions(noise_seed=noise_seed, interval_ms=0)
        return build_pool(SimulatedLogWriter(MemoryLog()), trace, list(trace), load_policy("fcfs"), conditions)


def finished(pool):
    pool.run()
    return sorted(pool.outcomes, key=lambda outcome: outcome.number)


@pytest.mark.parametrize("noise_seed", [None, 1])
def test_a_copy_made_at_any_cycle_ends_as_the_original_does(files, noise_seed):
    expected, pool, copies = finished(mixed_pool(files, noise_seed)), mixed_pool(files, noise_seed), []
    while pool.next_cycle() is not None:
        copies.append(pool.copy())
        pool.negotiate()
    assert len(copies) > 10
    assert all(finished(each) == expected for each in (pool, *copies))


def test_repeats_vary_the_negotiators_phase_and_its_ties_and_one_repeat_does_not(files, tmp_path):
    (config := tmp_path / "config").write_text("NEGOTIATOR_INTERVAL = 60\n")

    def first_start(**seeds):
        with read_trace(files([ad("1.0", 0, 0, 10)]), ReadOptions(machines="4x1", config=config)) as trace:
            writer = SimulatedLogWriter(MemoryLog())
            (job,) = finished(build_pool(writer, trace, trace, load_policy("htcondor"), Conditions(**seeds)))
        return job.wait_ms, job.shares[0].machine

    waits_ms, machines = zip(*(first_start(noise_seed=seed) for seed in range(12)), strict=True)
    assert (min(waits_ms), len(set(machines)) > 2) == (0, True)
    assert 0 < max(waits_ms) <= 20_000
    assert first_start(seed=1) == first_start(seed=2)


def test_noise_varies_only_what_whole_seconds_hide(files):
    plain, one, other = (finished(mixed_pool(files, seed)) for seed in (None, 1, 2))
    assert [each.run_ms for each in one] != [each.run_ms for each in other]
    for exact, varied in zip(plain, one, strict=True):
        assert exact.job == varied.job
        assert exact.run_ms % 1000 == 0
        assert abs(exact.run_ms - varied.run_ms) < 1000
    assert all(0 <= each.submit_ms - T0 * 1000 < 1000 for each in one if each.job.startswith("7."))


def test_a_repeat_sets_jobs_up_as_slowly_as_in_one_stretch_of_the_recording(files):
    setups = [2] * 30 + [6] * 30
    ads = [
        ad(f"{n}.0", 99 * n, 99 * n, 50 + s, JobCurrentStartExecutingDate=T0 + 99 * n + s) for n, s in enumerate(setups)
    ]
    with read_trace(files(ads), ReadOptions(machines="1x2")) as trace:
        pools = (
            build_pool(SimulatedLogWriter(MemoryLog()), trace, trace, load_policy("fcfs"), Conditions(noise_seed=seed))
            for seed in range(6)
        )
        assert {round(sum(each.run_ms for each in finished(pool)) / 60_000) for pool in pools} == {52, 56}


def model_starts(files, tmp_path, ads, machines, config=""):
    (path := tmp_path / "config").write_text("NEGOTIATOR_INTERVAL = 60\n" + config)
    with read_trace(files(ads), ReadOptions(machines=machines, config=path)) as trace:
        pool = build_pool(SimulatedLogWriter(MemoryLog()), trace, trace, load_policy("htcondor"), Conditions())
        return [each.start_ms / 1000 - T0 for each in finished(pool)]


@pytest.mark.parametrize(
    ("more", "config", "is_kept"),
    [({}, "", True), ({"KeepClaimIdle": 2}, "", False), ({}, "DAGMAN_HOLD_CLAIM_TIME = 0", False)],
)
def test_dagman_keeps_a_nodes_claim_for_its_child(files, tmp_path, more, config, is_kept):
    ads = [node("2.0", "A", "", 0, 0, 10, **more), ad("3.0", 1, 1, 5, owner="bob"), node("4.0", "B", "A", 13, 13, 5)]
    _, _, child = model_starts(files, tmp_path, ads, "1x1", config)
    assert child == (13 if is_kept else 20)


def test_an_idle_claim_is_kept_from_others_until_it_expires(files, tmp_path):
    def other_start(seconds):
        ads = [ad("1.0", 0, 0, 10, KeepClaimIdle=seconds), ad("2.0", 1, 1, 5, owner="bob")]
        return model_starts(files, tmp_path, ads, "1x1")[1]

    assert [other_start(seconds) for seconds in (0, 30, 100)] == [20, 80, 140]


def test_a_schedd_offers_its_jobs_in_order_of_cluster_and_not_of_arrival(files, tmp_path):
    factory = [ad(f"1.{proc}", 0, 0, 100, JobMaterializeMaxIdle=1) for proc in range(3)]
    ads = [*factory, ad("2.0", 1, 1, 100), ad("1.0", 999, 999, 1, schedd="b")]
    assert model_starts(files, tmp_path, ads, "1x1")[:4] == [0, 100, 200, 300]
