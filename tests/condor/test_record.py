"""Recording and shadowing, against a pool in memory."""

from random import Random

import msgspec
import pytest

from matchlog import MatchlogError, Plan
from matchlog.events import (
    JobExited,
    JobObserved,
    JobSubmitted,
    MachineAdvertised,
    MemoryLog,
    PoolConfigured,
    Status,
    UserAdjusted,
)
from matchlog.events.reader import ListReader
from matchlog.policies.runner import PolicyRunner
from matchlog.replay import verify, why
from matchlog.runtime.condor import queue_poll
from support.fake_condor import WRITES, FakePool, Run

N1, N2 = "slot1@n1", "slot1@n2"


def on_n1(history):
    plan = Plan(history)
    for job in history.idle:
        plan.place(job, on=N1)
    return plan


@pytest.fixture
def pool():
    return FakePool()


def later(run, action, *arguments, **values):
    run.pool.now += 5
    action(*arguments, **values)
    run.poll()


def test_a_jobs_life_is_recorded_step_by_step(pool):
    run = Run(pool)
    [job] = pool.submit(RequestCpus=2, EstimatedRuntime=60)
    run.poll()
    later(run, pool.set_status, job, 5, HoldReason="no quota")
    assert run.state.jobs[job].reason == "no quota"
    later(run, pool.set_status, job, 1)
    later(run, pool.start, job, N1)
    assert run.state.machines[N1].free_cpus == 0
    later(run, pool.set_status, job, 1)
    later(run, pool.start, job, N2)
    later(run, pool.leave, job, ExitCode=3)
    assert run.event_tags(job) == "submitted held released observed vacated observed exited"
    assert run.events(JobExited) == [JobExited(job, 2, N2, 3, ended_ms=pool.now * 1000)]
    assert run.events(JobSubmitted)[0].estimate == 60


def test_a_job_that_comes_and_goes_between_polls_is_recorded_once_with_its_true_times(pool):
    run = Run(pool)
    pool.now += 1
    [job] = pool.submit()
    pool.start(job, N1)
    pool.now += 3
    pool.leave(job, ExitBySignal=True, ExitSignal=9)
    run.go(3, seconds=10)
    assert run.event_tags(job) == "submitted observed exited"
    [start], [end] = run.events(JobObserved), run.events(JobExited)
    assert (end.ended_ms - start.started_ms, end.signal) == (3000, 9)


def test_a_second_run_on_the_same_slot_between_polls_is_a_new_attempt(pool):
    [job] = pool.submit()
    pool.start(job, N1)
    run = Run(pool)
    run.poll()
    later(run, pool.start, job, N1)
    assert run.event_tags(job) == "submitted observed vacated observed"


def test_a_job_marked_running_before_its_slot_is_written_down_is_asked_about_again(pool):
    [job] = pool.submit()
    run = Run(pool)
    pool.set_status(job, 2)
    for _ in range(3):
        later(run, lambda: None)
    later(run, pool.qedit, job, RemoteHost=N1)
    assert run.event_tags(job) == "submitted observed"


def test_a_finished_job_that_stays_in_the_queue_ends_once(pool):
    run = Run(pool)
    pool.now += 1
    [job] = pool.submit()
    later(run, pool.start, job, N1)
    later(run, pool.set_status, job, 4)
    run.go(5)
    later(run, pool.leave, job)
    assert run.event_tags(job) == "submitted observed exited"


def test_jobs_that_leave_no_history_still_end(pool):
    pool.without_history.add("a")
    running, waiting = pool.submit(count=2)
    pool.start(running, N1)
    run = Run(pool)
    pool.leave(running)
    later(run, pool.leave, waiting, 3)
    assert (run.event_tags(running), run.event_tags(waiting)) == ("submitted observed exited", "submitted removed")


def test_an_arrival_with_an_old_date_is_found_even_when_a_departure_hides_it(pool):
    jobs = pool.submit(count=40)
    run = Run(pool)
    [slow] = pool.submit(EnteredCurrentStatus=5)
    later(run, pool.leave, jobs[0], 3)
    assert run.state.jobs.keys() == {*jobs[1:], slow}


def test_edits_are_picked_up_as_the_queue_is_read_in_turn(pool):
    [job] = pool.submit(requirements="false")
    run = Run(pool)
    run.go(3)
    pool.qedit(job, RequestCpus=2, JobPrio=7)
    run.go(4)
    assert (run.state.jobs[job].cpus, run.state.jobs[job].priority) == (2, 7)
    assert run.event_tags(job) == "submitted reprioritised edited"


def test_in_a_long_queue_the_usual_edits_do_not_wait_for_the_whole_turn(pool, monkeypatch):
    monkeypatch.setattr(queue_poll, "_SLICE_JOBS", 1)  # So that 64 jobs are a long queue, read in 128 slices.
    jobs = pool.submit(count=64, requirements="false")
    run = Run(pool)
    run.go(3)
    pool.qedit(jobs[50], RequestMemory=99)
    for job in (jobs[40], jobs[48]):  # The second gets a value that the queue already has.
        pool.qedit(job, JobPrio=7)
        run.go(8)
        assert run.state.jobs[job].priority == 7
    assert run.state.jobs[jobs[50]].resources == {"memory": 99}
    pool.ads_sent = 0
    run.go(8)
    assert pool.ads_sent <= 8


def test_a_poll_reads_only_what_changed_and_a_quiet_pool_adds_nothing_to_the_log(pool):
    jobs = pool.submit(count=400)
    run = Run(pool)
    position = run.log.head().position
    for _ in range(2):
        later(run, pool.update_slot, N1, LoadAvg=pool.now / 7, UpdateSequenceNumber=pool.now)
    assert run.log.head().position == position
    pool.ads_sent = 0
    later(run, lambda: [pool.set_status(jobs[1], 5), pool.leave(jobs[2], 3), pool.submit(count=2)])
    assert run.log.head().position == position + 4
    assert pool.ads_sent < 40


def test_a_restart_makes_up_what_it_missed(pool):
    done, removed, stays = pool.submit(count=3)
    pool.start(done, N1)
    first = Run(pool)
    pool.now += 100
    pool.leave(done)
    pool.leave(removed, 3)
    [missed] = pool.submit("b")
    pool.start(missed, N2)
    pool.leave(missed)
    pool.now += 100
    Run(pool, log=first.log)
    third = Run(pool, log=first.log)
    stories = [third.event_tags(job) for job in (done, removed, stays, missed)]
    assert stories == ["submitted observed exited", "submitted removed", "submitted", "submitted observed exited"]
    with pytest.raises(MatchlogError, match="another process has taken over"):
        first.poll()


def test_an_id_that_a_wiped_schedd_uses_again_is_a_new_job(pool):
    [job] = pool.submit(owner="alice")
    run = Run(pool)
    later(run, pool.set_status, job, 1, Owner="bob", QDate=pool.now + 5)
    assert (run.event_tags(job), run.state.jobs[job].owner) == ("submitted removed submitted", "bob")


def test_the_log_of_another_kind_of_pool_is_left_alone(pool):
    log = MemoryLog()
    log.append([JobSubmitted()])
    with pytest.raises(MatchlogError, match="not the log of an HTCondor pool"):
        Run(pool, log=log)
    assert log.head().position == 1


def test_jobs_that_take_no_slot_here_hold_none(pool):
    [manager] = pool.submit(JobUniverse=7)
    [flocked] = pool.submit()
    pool.start(flocked, "slot1@far")
    run = Run(pool)
    assert "which the collector does not list" in run.state.jobs[flocked].reason
    later(run, pool.leave, flocked)
    assert (run.event_tags(manager), run.event_tags(flocked)) == ("", "submitted held removed")


def test_a_parallel_job_holds_all_its_slots(pool):
    [gang] = pool.submit(JobUniverse=11, MaxHosts=3)
    pool.set_status(gang, 2, RemoteHosts="slot1_1@n1,slot1_2@n1,slot1_1@n2")
    assert [machine.free_cpus for machine in Run(pool).state.machines.values()] == [0, 1]


def test_a_parallel_jobs_procs_are_one_job(pool):
    first, second = pool.submit(count=2, JobUniverse=11)
    pool.qedit(second, RequestCpus=2)
    run = Run(pool)
    assert {job.id: [member.cpus for member in job.members] for job in run.state.jobs.values()} == {first: [1, 2]}
    later(run, lambda: [pool.set_status(job, 2, RemoteHosts=f"slot1_1@n{n}") for n, job in ((1, first), (2, second))])
    assert [machine.free_cpus for machine in run.state.machines.values()] == [1, 0]
    later(run, lambda: [pool.leave(first), pool.queues["a"].clear()])
    assert not run.state.jobs


def test_a_job_that_a_router_has_taken_is_not_recorded(pool):
    pool.submit(Managed="External", RoutedToJobId="2.0")
    assert not Run(pool).state.jobs


def test_a_busy_gpu_is_logged_with_its_machine(pool):
    pool.update_slot(N1, GPUs=0, TotalSlotGPUs=1, AssignedGPUs="GPU-a", AvailableGPUs=[])
    assert Run(pool).state.machines[N1].attrs["availablegpus"] == "{GPUs_GPU_a}"


def test_a_backfill_slot_is_logged_with_what_its_primary_slot_takes_from_it(pool):
    pool.add_slot("slot2@n1", 2, BackfillSlot=True)
    pool.start(*pool.submit(RequestCpus=2), N1)
    pool.submit()
    history = PolicyRunner(ListReader(Run(pool).log.entries())).history
    plan, [job] = Plan(history), history.idle
    assert plan.place(job, "slot2@n1") is None
    assert plan.place(job, "slot1@n2")


def test_what_other_schedds_hold_comes_off_a_machine(pool):
    [foreign] = pool.submit("b")
    pool.start(foreign, N1)
    run = Run(pool, schedds=["a"])
    assert run.state.machines[N1].cpus == 1
    later(run, pool.leave, foreign)
    assert run.state.machines[N1].cpus == 2


def test_machines_drain_return_and_leave_only_after_their_last_job(pool):
    [job] = pool.submit()
    pool.start(job, N1)
    run = Run(pool)
    later(run, pool.update_slot, N2, State="Drained")
    assert run.state.machines[N2].draining
    forgotten = dict(pool.slots)
    later(run, pool.slots.clear)
    assert (list(run.state.machines), run.state.jobs[job].status) == ([N1], Status.RUNNING)
    later(run, pool.slots.update, forgotten)
    later(run, pool.update_slot, N2, State="Unclaimed")
    assert [machine.draining for machine in run.state.machines.values()] == [False, False]


def test_a_reading_is_logged_only_if_an_expression_reads_it_and_then_once_a_minute():
    pool = FakePool(machines=0)
    pool.add_slot(N1, 1, start="KeyboardIdle > 600", KeyboardIdle=0, LoadAvg=1.0)
    run = Run(pool)
    for second in range(5, 125, 5):
        later(run, pool.update_slot, N1, KeyboardIdle=second)
    assert [offer.attrs["keyboardidle"] for offer in run.events(MachineAdvertised)] == ["0", "60", "120"]
    assert "loadavg" not in run.state.machines[N1].attrs
    later(run, pool.submit, requirements="TARGET.LoadAvg < 0.3")
    assert run.state.machines[N1].attrs["loadavg"] == "1.0"


def test_the_negotiators_knobs_and_priorities_are_recorded(pool):
    pool.knobs = {"DB_LIMIT": "3", "PRIORITY_HALFLIFE": "86400", "NEGOTIATOR_LOG": "/x", "SEC_PASSWORD_FILE": "/y"}
    pool.knobs["NEGOTIATOR_SUBMITTER_CONSTRAINT"] = "time() - LastHeardFrom < 45"  # It would have slots log that time.
    pool.users = [{"Name": "alice@x", "Priority": 4000.0, "PriorityFactor": 1000.0}]
    run = Run(pool)
    assert run.events(PoolConfigured) == [PoolConfigured({"DB_LIMIT": "3"})]
    pool.users[0]["Priority"] = 9000.0
    assert Run(pool, log=run.log).events(UserAdjusted) == [UserAdjusted("alice@x", 1000.0, 4.0)]


SECRETS = {
    "Environment": "KEY=hunter2",
    "Env": "KEY=hunter2",
    "ClaimId": "<10.0.0.1:9618>#17#3#hunter2",
    "ChildClaimIds": ["hunter2"],
    "Capability": "hunter2",
    "ApiToken": "hunter2",
    "AwsSecretAccessKey": "hunter2",
    "Note": "<10.0.0.1:9618?a=b>#17#3#[Crypto=AES;]hunter2",
    "Pass": "eyJhbGciOiJIUzI1NiJ9.hunter2.c2ln",
    "Source": "https://s3.example/data?Signature=hunter2",
    "Database": "postgresql://me:hunter2@db/x",
    "PreArguments": "--key hunter2",
    "JavaVMArgs": "-Dkey=hunter2",
    "PostEnvironment": "KEY=hunter2",
    "HoldReason": "cannot fetch https://s3.example/data?Signature=hunter2",
}


@pytest.mark.parametrize("name", SECRETS)
def test_secrets_stay_out_of_the_log_even_when_expressions_read_them(pool, name):
    secret = {name: SECRETS[name]}
    pool.add_slot("slot1@n3", 1, start=f"TARGET.{name} =!= MY.{name}", **secret)
    [job] = pool.submit(requirements=f"MY.{name} =!= 1", JobStatus=5, RequestTokens=2, **secret)
    run = Run(pool)
    assert b"hunter2" not in msgspec.json.encode([entry.event for entry in run.log.entries()])
    assert run.state.jobs[job].resources == {"tokens": 2}


@pytest.mark.parametrize("ending", [": (errno=2: 'No such file or directory')", ""])
def test_a_hold_reason_loses_the_arguments_that_it_quotes(pool, ending):
    messages = "Error from slot1@n1: Failed to execute '/x' with arguments "
    [job] = pool.submit(JobStatus=5, HoldReason=f"{messages}-k: hunter2{ending}")
    assert Run(pool).state.jobs[job].reason == f"{messages}***{ending}"


@pytest.mark.parametrize("name", ["RequestCpus", "JobPrio", "MaxHosts", "NumJobStarts", "ExitCode", "MatchlogPin"])
@pytest.mark.parametrize("value", [-1, 2**62, "text", None, [1], 1e308])
def test_one_odd_ad_stops_nothing(pool, name, value):
    pool.submit(**{name: value})
    [sound] = pool.submit()
    assert sound in Run(pool, "fcfs").state.jobs


def test_shadow_says_where_the_policy_disagrees_and_writes_nothing(pool):
    [earlier] = pool.submit()
    pool.start(earlier, N1)
    run = Run(pool, on_n1)
    [same] = pool.submit()
    later(run, pool.start, same, N1)
    later(run, pool.leave, same)
    [moved] = pool.submit()
    later(run, pool.start, moved, N2)
    skipped, jumper = pool.submit(count=2)
    later(run, pool.start, jumper, N1)
    summary = run.summary
    assert (summary.as_planned, summary.elsewhere, summary.unplanned, summary.passed_over) == (1, 1, 1, 1)
    differences = [(each.job, each.policy, each.htcondor) for each in summary.differences]
    assert differences == [(moved, N1, N2), (jumper, None, N1), (skipped, N1, None)]
    assert not WRITES & pool.calls.keys()
    assert verify(run.log, on_n1).ok
    assert why(moved, run.log, on_n1).cycles[-1].placed


def test_shadow_gives_htcondor_time_before_calling_a_job_passed_over(pool):
    pool.submit()
    run = Run(pool, on_n1)
    assert run.summary.would_start == {"a#1.0": N1}
    for passed_over in (0, 1, 1):
        pool.now += 100
        run.poll()
        assert run.summary.passed_over == passed_over


@pytest.mark.parametrize("seed", range(5))
def test_the_log_ends_up_as_the_pool_is_whatever_happens_between_polls(pool, seed):
    random, run = Random(seed), Run(pool)
    for _ in range(150):
        pool.now += random.choice([0, 1, 3])
        job = random.choice([*pool.jobs(1), *pool.jobs(2), *pool.jobs(5)] or pool.submit())
        match random.randrange(9):
            case 0 | 1:
                pool.submit(random.choice("ab"))
            case 2 | 3:
                pool.start(job, random.choice([N1, N2]))
            case 4:
                pool.set_status(job, random.choice([1, 5]))
            case 5:
                pool.leave(job, 4 if job in pool.jobs(2) else 3)
            case 6:
                pool.frozen = random.choice([set(), {"b"}])
            case 7:
                run = Run(pool, log=run.log) if random.random() < 0.3 else run
        if random.random() < 0.4:
            run.poll()
    pool.frozen = set()
    run.poll()
    statuses = {1: Status.IDLE, 2: Status.RUNNING, 5: Status.HELD}
    assert {job.id: (job.status, job.machines) for job in run.state.jobs.values()} == {
        job: (status, (pool.slot_of(job),) if code == 2 else ())
        for code, status in statuses.items()
        for job in pool.jobs(code)
    }
    submitted = [event.id for event in run.events(JobSubmitted)]
    assert len(submitted) == len(set(submitted))
