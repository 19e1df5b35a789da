"""One fault at a time, on the simulated pool: not only that nothing breaks, but how soon and how well it mends."""

import pytest

from matchlog.events import (
    ClockTicked,
    CycleCompleted,
    JobEdited,
    JobExited,
    JobHeld,
    JobPolicyFired,
    JobReleased,
    JobRemoved,
    JobVacated,
    MachineBackedOff,
    MachineDrained,
    Match,
    Member,
    MemoryLog,
    PolicyChosen,
    PoolConfigured,
    Reservation,
    Share,
    Verdict,
)
from matchlog.events.batch import draft
from matchlog.events.fold import facts
from matchlog.events.model import HELD, IDLE, RUNNING, HoldCode, JobRequest
from matchlog.events.reader import StateReader
from matchlog.events.rules.attempts import MAX_LOSSES
from matchlog.events.snapshot import encode_snapshot, read_snapshots
from matchlog.events.state import PoolState
from matchlog.policies import Plan, conservative
from matchlog.policies.runner import PolicyRunner
from matchlog.replay.testing.faults.executor import Machine
from matchlog.replay.testing.faults.pool import Pool
from matchlog.replay.testing.faults.storm import settle
from matchlog.replay.testing.faults.world import LEASE_MS, TIMEOUT_MS
from matchlog.runtime.actors.backoff import FIRST_BACKOFF_MS, MAX_ONE_JOB_BACKOFF_MS
from matchlog.runtime.actors.elsewhere import MAX_LAUNCHES, MAX_MACHINES
from matchlog.runtime.actors.startd import NOT_STARTED
from support.faults import policy_named
from support.pools import job, machine


class SmallPool(Pool):
    """A negotiator, a schedd and those machines, with no faults but the test's."""

    def __init__(self, *machines, policy="fcfs"):
        super().__init__(seed=1)
        self.negotiator = self.add(policy=policy_named(policy))
        self.add(schedd="s")
        self.startds = {each.name: self.add(machines=[each]) for each in machines}
        self.state = self.store.state
        self.world.run(500)

    def tell(self, event):
        self.store.commit(draft([event], f"test-{self.state.position}", "admin"))

    def finish(self, *works):
        settle(self)
        assert not self.checker.violations
        return [self.checker.outcomes[work.name] for work in works]

    def events(self, kind):
        return [fact.event for fact in facts(self.store.entries) if type(fact.event) is kind and not fact.refusal]


@pytest.mark.parametrize(
    ("is_one_host", "soonest_ms", "latest_ms"), [(False, 2 * LEASE_MS, 3.5 * LEASE_MS), (True, 0, 1000)]
)
def test_a_dead_machines_job_moves_when_its_lease_ends_or_its_host_has_proof(is_one_host, soonest_ms, latest_ms):
    pool = SmallPool(Machine("a", 1), Machine("b", 1))
    pool.is_one_host = is_one_host
    work = pool.users.submit(5_000)
    pool.world.run(500)
    [first] = pool.state.jobs[work.id].machines
    pool.startds[first].process.crash_with_jobs()
    [ended] = pool.finish(work)
    assert ended.attempt == 2 and ended.match.machine != first
    assert soonest_ms <= ended.started_ms - ended.first_started_ms <= latest_ms


def test_a_restarted_startd_adopts_a_running_job_and_one_that_ended_meanwhile():
    pool = SmallPool(Machine("a", 2))
    short, long = pool.users.submit(2_000, exit_code=7), pool.users.submit(3 * LEASE_MS)
    pool.world.run(500)
    pool.startds["a"].process.crash()
    pool.world.run(LEASE_MS // 2)
    pool.startds["a"].start()
    ended = pool.finish(short, long)
    assert [(job.attempt, job.exit_code) for job in ended] == [(1, 7), (1, 0)]
    assert pool.events(JobExited)[0].ended_ms - ended[0].started_ms == pytest.approx(2_000, rel=0.15)


def test_a_silent_machine_gets_no_new_work_long_before_it_loses_its_jobs(monkeypatch):
    monkeypatch.setattr("matchlog.replay.testing.faults.pool.LEASE_MS", 40 * 60_000)
    pool = SmallPool(Machine("a", 2))
    running = pool.users.submit(31 * 60_000)
    pool.world.run(500)
    pool.startds["a"].process.connection.cut_until_ms = pool.world.now_ms + 30 * 60_000
    pool.world.run(2 * TIMEOUT_MS)
    waiting = pool.users.submit(1)
    pool.world.run(29 * 60_000)
    assert [(job.status, job.attempt) for job in pool.state.jobs.values()] == [(RUNNING, 1), (IDLE, 0)]
    assert [job.attempt for job in pool.finish(running, waiting)] == [1, 1]


def test_a_job_that_keeps_bringing_its_machine_down_is_held():
    pool = SmallPool(Machine("a", 1))
    pool.is_one_host = True
    pool.store.watchers.remove(pool.users.release_suspects)
    work = pool.users.submit(5_000)
    for _ in range(MAX_LOSSES + 2):
        pool.world.run(1_000)
        pool.startds["a"].process.crash_with_jobs()
        pool.startds["a"].start()
    held = pool.state.jobs[work.id]
    assert (held.status, held.attempt, held.counters.hold.hold_code) == (HELD, MAX_LOSSES, HoldCode.SYSTEM_POLICY)


def test_a_job_waits_for_a_busy_machine_that_has_its_files_but_not_for_one_that_has_left():
    pool = SmallPool(Machine("sound", 1))
    pool.users.submit(20_000)
    pool.world.run(500)
    pool.add(machines=[Machine("bare", 1, defect="lacks files")])
    [ended] = pool.finish(pool.users.submit(1))
    assert (ended.exit_code, ended.attempt, ended.match.machine) == (0, 2, "sound")
    pool.users.submit(20_000, attrs={"requirements": 'Name == "sound"'})
    pool.world.run(500)
    stranded = pool.users.submit(1)
    pool.world.run(5_000)
    pool.tell(MachineDrained("sound"))
    assert pool.finish(stranded)[0].exit_code == NOT_STARTED


@pytest.mark.parametrize("policy", ["fcfs", "sjf", "easy"])
def test_a_job_that_waits_for_another_machine_neither_holds_up_the_queue_nor_is_starved(policy):
    pool = SmallPool(Machine("busy", 2), policy=policy)
    pool.users.submit(10_000), pool.users.submit(20_000)
    pool.world.run(500)
    pool.add(machines=[Machine("free", 2)])
    typo = pool.users.submit(1, is_misspelt=True, cpus=2)
    pool.world.run(1_000)
    typo, *later = pool.finish(typo, *(pool.users.submit(7_000) for _ in range(12)))
    assert min(each.started_ms - each.submitted_ms for each in later) < 1_000
    assert typo.exit_code == NOT_STARTED and typo.started_ms - typo.submitted_ms < 21_000


@pytest.mark.parametrize("fault", ["it falls silent", "it refuses", "the job passes its deadline"])
def test_conservative_uses_the_room_of_a_match_that_comes_to_nothing(fault):
    pool = SmallPool(slow := Machine("slow", 1), Machine("sound", 1), policy="conservative")
    pool.startds["slow"].process.frozen_until_ms = pool.world.now_ms + (11_000 if "silent" in fault else 3_000)
    slow.defect = "refuses" * ("refuses" in fault)
    deadline = {"deadline_ms": pool.state.now_ms + 1_500} if "deadline" in fault else {}
    pool.users.submit(1, cpus=2, spread=True, estimate_ms=10**7, **deadline)
    pool.world.run(500)
    later = pool.users.submit(1, estimate_ms=10**7, attrs={"requirements": 'Name == "sound"'})
    pool.world.run(2_600)
    slow.defect = ""
    assert pool.finish(later)[0].exit_code == 0


def test_under_conservative_an_older_job_that_joins_the_queue_late_does_not_deadlock_on_a_limit():
    pool = SmallPool(Machine("a", 1), policy="conservative")
    pool.tell(PoolConfigured({"ONE_LIMIT": "1"}))
    limited = {"attrs": {"concurrencylimits": '"one"'}}
    works = []
    for fields in ({"estimate_ms": 9_000}, {"after": ("1.0",), **limited}, limited):
        works.append(pool.users.submit(4_000, **fields))
        pool.world.run(300)
    assert [each.exit_code for each in pool.finish(*works)] == [0, 0, 0]


def test_jobs_run_on_without_a_negotiator_or_a_schedd():
    pool = SmallPool(Machine("a", 1))
    work = pool.users.submit(5 * LEASE_MS)
    pool.world.run(500)
    for service in pool.services[:2]:
        service.process.crash()
    assert pool.finish(work)[0].attempt == 1


def test_a_restarted_schedd_claims_before_its_old_lease_has_ended():
    pool = SmallPool(Machine("a", 1))
    pool.services[1].process.crash()
    pool.services[1].start()
    [ended] = pool.finish(pool.users.submit(1))
    assert ended.started_ms - ended.submitted_ms < LEASE_MS / 3


def test_a_standby_negotiator_takes_over_with_its_own_policy():
    pool = SmallPool(Machine("a", 1))
    pool.add(policy=policy_named("sjf"))
    pool.world.run(3 * LEASE_MS)
    assert pool.state.policy.name == "fcfs"
    pool.negotiator.process.crash()
    [ended] = pool.finish(pool.users.submit(1))
    assert pool.state.policy.name == "sjf" and ended.started_ms - ended.submitted_ms < 1.7 * LEASE_MS


def test_a_job_that_ends_while_the_log_is_down_does_not_run_again():
    pool = SmallPool(Machine("a", 1))
    work = pool.users.submit(2_000)
    pool.world.run(500)
    pool.store.down_until_ms = pool.world.now_ms + 5 * LEASE_MS
    pool.startds["a"].process.connection.cut_until_ms = (
        pool.store.down_until_ms + LEASE_MS // 2
    )  # The schedd is back first.
    assert pool.finish(work)[0].attempt == 1


@pytest.mark.parametrize("defect", ["refuses", "cannot launch"])
def test_a_broken_machine_is_backed_off_longer_each_time_and_every_job_runs_elsewhere(defect):
    pool = SmallPool(Machine("broken", 4, defect=defect), Machine("sound", 1))
    ended = pool.finish(*(pool.users.submit(4_000) for _ in range(20)))
    assert {(each.exit_code, each.match.machine) for each in ended} == {(0, "sound")}
    rests = [(event.machine, event.rest_ms) for event in pool.events(MachineBackedOff)]
    assert rests[:4] == [("broken", FIRST_BACKOFF_MS * 2**times) for times in range(4)]


def test_a_machine_on_which_every_job_fails_does_not_fail_the_queue():
    pool = SmallPool(Machine("broken", 1, defect="fails"), Machine("sound", 8))
    ended = pool.finish(*(pool.users.submit(1_000) for _ in range(200)))
    assert {event.machine for event in pool.events(MachineBackedOff)} == {"broken"}
    assert sum(each.exit_code != 0 for each in ended) <= 40


def test_a_machine_that_lacks_the_files_costs_no_job_and_is_backed_off_before_any_has_succeeded():
    pool = SmallPool(Machine("broken", 1, defect="lacks files"), Machine("sound", 4), policy="fairshare")
    for proc in range(50):
        pool.users.submit(3_600_000, id=f"1.{proc}")
        pool.world.run(500)
    assert {event.machine for event in pool.events(MachineBackedOff)} == {"broken"}
    assert len(pool.state.jobs) == 50


def test_the_bad_half_of_a_cluster_backs_off_no_machine():
    pool = SmallPool(Machine("a", 2), Machine("b", 2))
    for proc in range(100):
        pool.users.submit(3_600_000, is_misspelt=proc > 0, id=f"1.{proc}")
        pool.world.run(100)
    pool.world.run(20_000)
    assert not pool.state.idle and not pool.events(MachineBackedOff)


def test_a_program_that_is_deleted_under_its_running_jobs_backs_off_no_machine():
    pool = SmallPool(emptied := Machine("a", 1), Machine("b", 1), policy="fairshare")
    for proc in range(2):
        pool.users.submit(3_600_000, id=f"1.{proc}")
    pool.world.run(10_000)
    pool.tell(JobRemoved(next(iter(pool.state.holders["a"]))))
    emptied.defect = "lacks files"  # So does the other, but it is given no more jobs.
    for proc in range(2, 30):
        pool.users.submit(1, id=f"1.{proc}")
    pool.world.run(30_000)
    assert len(pool.state.failed_launches) == 28 and not pool.events(MachineBackedOff)


def test_jobs_that_fail_everywhere_back_off_no_machine():
    pool = SmallPool(Machine("a", 2), Machine("b", 2))
    pool.finish(*(pool.users.submit(1, exit_code=1) for _ in range(50)))
    assert not pool.events(MachineBackedOff)


@pytest.mark.parametrize(
    ("shape", "tries"),
    [
        ({}, MAX_MACHINES),
        ({"cpus": 3, "members": (Member(2), Member(1))}, 2),
        ({"attrs": {"requirements": 'Name == "a"'}}, 1),
    ],
    ids=["plain", "gang", "pinned"],
)
def test_misspelt_commands_end_at_once_and_back_off_no_machine(shape, tries):
    pool = SmallPool(Machine("a", 2), Machine("b", 2), Machine("c", 2))
    typos = [pool.users.submit(1, is_misspelt=True, **shape) for _ in range(60)]
    pool.finish(*(pool.users.submit(100) for _ in range(20)))
    assert {(each.exit_code, each.attempt) for each in pool.finish(*typos)} == {(NOT_STARTED, tries)}
    assert not pool.events(MachineBackedOff)


def test_a_failing_cluster_backs_off_no_machine_while_another_succeeds_elsewhere():
    pool = SmallPool(Machine("a", 1), Machine("b", 1), Machine("c", 1))
    for proc in range(40):
        pool.users.submit(50, exit_code=1, id=f"1.{proc}", attrs={"requirements": 'Name == "a"'})
        pool.users.submit(50, id=f"2.{proc}", attrs={"requirements": 'Name != "a"'})
    pool.finish()
    assert not pool.events(MachineBackedOff)


def test_a_job_that_no_machine_can_launch_ends_and_costs_them_little():
    pool = SmallPool(*(Machine(name, 2, defect="cannot launch") for name in "abc"))
    [ended] = pool.finish(pool.users.submit(1))
    assert ended.exit_code == NOT_STARTED and 0 < len(pool.events(JobVacated)) < MAX_LAUNCHES
    assert all(event.rest_ms <= MAX_ONE_JOB_BACKOFF_MS for event in pool.events(MachineBackedOff))
    pool.world.run(500)
    assert not pool.state.backoffs and not pool.state.failed_launches


def test_retries_outlast_a_fault_of_the_only_machine_and_are_not_spent_on_a_misspelt_command():
    pool = SmallPool(only := Machine("a", 2, defect="cannot launch"))
    work = pool.users.submit(1, retries=2, retry_delay_ms=1_000)
    pool.world.run(2_000)
    only.defect = ""
    mended, typo = pool.finish(work, pool.users.submit(1, is_misspelt=True, retries=2))
    assert (mended.exit_code, mended.attempt, mended.counters.starts) == (0, 3, 0)
    assert (typo.exit_code, typo.attempt) == (NOT_STARTED, 1)


def test_earlier_evictions_do_not_count_as_failed_launches():
    pool = SmallPool(flaky := Machine("a", 1), Machine("b", 1))
    work = pool.users.submit(5_000)
    for _ in range(MAX_LAUNCHES + 1):
        pool.world.run(500)
        [executor] = pool.startds["a"].process.executors
        executor.kill_all()
    flaky.defect = "cannot launch"
    [ended] = pool.finish(work)
    assert ended.attempt > MAX_LAUNCHES + 1 and (ended.exit_code, ended.match.machine) == (0, "b")


def test_a_run_that_was_lost_is_not_taken_for_one_past_its_time_limit():
    pool = SmallPool(Machine("a", 1))
    work = pool.users.submit(1_000, time_limit_ms=2_000)
    pool.world.run(500)
    [executor] = pool.startds["a"].process.executors
    report, executor._report = executor._report, lambda ending: pool.world.after(5_000, report, ending)
    executor.kill_all()
    executor._report = report
    [ended] = pool.finish(work)
    assert (ended.attempt, ended.exit_code) == (2, 0)


def test_a_drain_outlasts_a_restart_and_can_be_cancelled_while_the_startd_is_down():
    pool = SmallPool(Machine("a", 1))
    pool.tell(MachineDrained("a"))
    for is_cancelled in (False, True):
        pool.startds["a"].process.crash()
        pool.world.run(4 * LEASE_MS)
        assert not pool.state.machines
        if is_cancelled:
            pool.tell(MachineDrained("a", draining=False))
        pool.startds["a"].start()
        pool.world.run(500)
        assert pool.state.machines["a"].draining is not is_cancelled


def restless(history):
    plan = Plan(history)
    plan.wake_at(history.now + 0.01)
    return plan


def test_a_store_clock_that_steps_back_causes_few_ticks():
    pool = SmallPool(policy=restless)
    pool.users.submit(1)
    pool.world.run(500)
    pool.store.step_clock(-3_600_000)
    ticks, cycles = len(pool.events(ClockTicked)), pool.state.cycles
    pool.world.run(60_000)
    assert 0 < len(pool.events(ClockTicked)) - ticks < 25
    pool.store.step_clock(3_600_000)
    pool.world.run(LEASE_MS)
    assert pool.state.cycles > cycles + 10


@pytest.mark.parametrize(
    ("meanwhile", "is_matched"),
    [([ClockTicked()], True), ([JobEdited("j", JobRequest(cpus=4))], False), ([JobRemoved("j"), job("j", 4)], False)],
    ids=["unchanged", "edited", "replaced"],
)
def test_a_late_match_counts_only_for_the_request_that_it_was_sized_for(meanwhile, is_matched):
    log, state = MemoryLog(), PoolState()
    log.append([PolicyChosen("any"), machine("m", 4), job("j")])
    log.append([*meanwhile, CycleCompleted(3, (Match("j", 1, (Share("m", 1),)),))])
    assert not any(fact.refusal for fact in facts(log.entries(), state))
    assert bool(state.jobs["j"].shares) is is_matched
    assert is_matched or state.changed_position > state.read_position


@pytest.mark.parametrize(("meanwhile", "is_held"), [([], True), ([JobHeld("j"), JobReleased("j")], False)])
def test_a_late_verdict_counts_only_for_the_job_as_it_was_judged(meanwhile, is_held):
    log, state = MemoryLog(), PoolState()
    log.append([job("j"), *meanwhile, JobPolicyFired("j", 0, IDLE, 0, Verdict(HELD))])
    list(facts(log.entries(), state))
    assert (state.jobs["j"].status is HELD) is is_held


def test_reservations_made_while_a_machine_was_away_do_not_stall_an_empty_pool():
    log = MemoryLog(lambda: 0)
    promise = Reservation("endless", 1_000, (Share("a", 2),))
    log.append([PolicyChosen("conservative"), machine("a", 2), job("wide", 3, estimate=16, spread=True)])
    log.append([job("endless", 2), CycleCompleted(4, reserved=(promise,)), machine("b", 2)])
    runner = PolicyRunner(StateReader(log))
    runner.reader.catch_up()
    assert list(conservative(runner.history).matches) == ["wide"]


def test_a_restart_passes_over_snapshots_that_are_damaged_or_ahead_of_the_log():
    pool = SmallPool(Machine("a", 1))
    log, whole = pool.store.log, encode_snapshot(pool.state, {})
    position = pool.state.position
    log.save_snapshot(position, whole)
    pool.tell(MachineDrained("a"))
    log.save_snapshot(position + 1, encode_snapshot(pool.state, {})[:-1])
    log.save_snapshot(position + 99, whole)
    assert [snapshot.fields.position for snapshot in read_snapshots(log)] == [position]
    pool.startds["a"].process.crash()
    pool.startds["a"].start()
    assert pool.startds["a"].process.drivers[0].state.drained == {"a"}
