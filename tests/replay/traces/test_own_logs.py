"""A matchlog log is a trace too."""

import pytest

from matchlog.events.batch import Draft
from matchlog.events.logs import SqliteLog
from matchlog.events.model import Share
from matchlog.events.types import JobExited, JobObserved, JobSubmitted, JobVacated, MachineAdvertised, MachineDrained
from matchlog.replay import replay
from matchlog.replay.simulator.log_writer import SimulatedLogWriter
from matchlog.replay.traces.assembly.sorted_jobs import EarlierRun
from support.fake_condor import FakePool, Run
from support.live import local_pool
from support.samples import BEGINNING, SAMPLES, job_ad, read


def test_a_replays_log_records_that_replay(tmp_path):
    first = replay(
        SAMPLES / "history.raw", "fcfs", machines=SAMPLES / "status.long", interval=0, log=tmp_path / "run.db"
    )
    again = replay(tmp_path / "run.db", "fcfs")
    figures = {(run.mean_wait, run.makespan) for run in (*first.runs, again.recorded, *again.runs)}
    assert (len(figures), again.trace.jobs, again.trace.cpus) == (1, 4, 9)


def test_retries_holds_and_removals_survive(save, tmp_path):
    counts = {"NumJobStarts": 3, "NumJobCompletions": 1, "NumHolds": 1, "LastRemoteWallClockTime": 40}
    history = save(job_ad(JobStatus=3, JobCurrentStartDate=BEGINNING + 90, CompletionDate=0, **counts))
    replay(history, "fcfs", log=tmp_path / "run.db")
    [job] = read(tmp_path / "run.db").jobs
    assert job.earlier_runs == (EarlierRun(30_000, held_ms=0), EarlierRun(30_000))
    assert (job.run_ms, job.is_removed, job.recorded_evictions) == (40_000, True, 0)


def test_a_real_pools_log_gives_the_pools_own_times(tmp_path):
    seen = [
        (1000, MachineAdvertised("m", 4)),
        (1000, JobSubmitted("ap#1.0", "ann", schedd="ap", attrs={"qdate": "900"})),
        (1000, JobObserved("ap#1.0", (Share("m", 1),), started_ms=950_000)),
        (1030, JobExited("ap#1.0", 1, "m", ended_ms=1_020_000)),
        (1030, JobSubmitted("ap#2.0", "ann", schedd="ap")),
    ]
    with SqliteLog.create(tmp_path / "pool.db") as log:
        writer = SimulatedLogWriter(log, None)
        for time, event in seen:
            writer.append(event, time * 1000)
        writer.flush()
    trace = read(tmp_path / "pool.db")
    assert [(job.submit_ms, job.recorded_wait_ms, job.run_ms) for job in trace.jobs] == [(900_000, 50_000, 70_000)]
    assert trace.dropped == {"had not finished": 1}


@pytest.mark.parametrize("has_evicted", [True, False])
def test_a_real_pools_drain_evicts_in_a_replay_only_if_it_really_did(tmp_path, has_evicted):
    def start(seconds):
        return seconds, JobObserved("ap#1.0", (Share("m", 1),), started_ms=seconds * 1000)

    eviction = [(1040, JobVacated("ap#1.0", 1, "m"))] * has_evicted
    seen = [(1000, MachineAdvertised("m", 1)), (1000, JobSubmitted("ap#1.0", "ann", schedd="ap")), start(1000)]
    seen += [*eviction, (1045, MachineDrained("m")), (1080, MachineDrained("m", False)), *[start(1090)] * has_evicted]
    with SqliteLog.create(tmp_path / "pool.db") as log:
        writer = SimulatedLogWriter(log, None)
        for time, event in [*seen, (1200, JobExited("ap#1.0", 1 + has_evicted, "m"))]:
            writer.append(event, time * 1000)
        writer.flush()
    assert replay(tmp_path / "pool.db", "fcfs", interval=0).runs[0].preemptions == has_evicted


def test_what_condor_record_wrote_is_a_trace_that_merges_with_the_history(save, tmp_path):
    pool = FakePool()
    with SqliteLog.create(tmp_path / "pool.db") as log:
        run = Run(pool)
        [job], submitted = pool.submit(RequestCpus=2), pool.now
        for step in (lambda: None, lambda: pool.start(job, "slot1@n1"), lambda: pool.leave(job)):
            step()
            run.poll()
            pool.now += 30
        for batch in run.log.batches():
            log.commit(Draft(batch.id, batch.writer, batch.count, batch.body, batch.time_ms))
    [recorded] = read(tmp_path / "pool.db").jobs
    assert (recorded.request.cpus, recorded.recorded_wait_ms, recorded.run_ms) == (2, 30_000, 30_000)
    assert replay(tmp_path / "pool.db", "htcondor").runs[0].unstarted == 0
    times = {"QDate": submitted, "JobStartDate": submitted + 30, "CompletionDate": submitted + 60}
    both = read(tmp_path / "pool.db", save(job_ad(GlobalJobId=f'"{job}#{submitted}"', **times)))
    assert (both.records, len(both.jobs)) == (1, 1)


def test_a_job_that_steering_set_aside_is_not_held_in_replay_but_a_held_one_is(tmp_path):
    pool = FakePool()
    run = Run(pool, "fcfs", steer=True)
    pool.submit(gated=False)
    [held] = pool.submit(gated=False, JobStatus=5)
    run.poll()
    pool.now += 100
    pool.set_status(held, 1)
    run.poll()
    run.go(3, seconds=10)
    with SqliteLog.create(tmp_path / "pool.db") as log:
        for batch in run.log.batches():
            log.commit(Draft(batch.id, batch.writer, batch.count, batch.body, batch.time_ms))
    [replayed] = replay(tmp_path / "pool.db", "fcfs", interval=0).runs
    assert (replayed.wait_p50, replayed.max_wait) == (0, 100)


async def test_a_live_pools_log_is_a_trace(tmp_path):
    async with local_pool(tmp_path / "pool.db") as pool:
        outcome = await (await pool.submit(["sleep", "0.05"], cpus=2)).wait()
        await pool.submit(["true"], hold=True)
    trace = read(tmp_path / "pool.db")
    [job] = trace.jobs
    assert (job.request.cpus, job.request.task, trace.dropped) == (2, None, {"had not finished": 1})
    assert job.run_ms == round((outcome.ended - outcome.started) * 1000)
    assert replay(tmp_path / "pool.db", "easy").runs[0].makespan >= 0.05
