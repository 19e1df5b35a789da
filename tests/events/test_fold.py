"""The fold decides: what each event does, and that a refused one does nothing."""

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from matchlog import events as e
from matchlog.events import Match, MemoryLog, Share, Status
from matchlog.events.snapshot import encode_snapshot, read_snapshots
from support.folds import Pool
from support.pools import job, machine


def test_a_match_holds_its_cores_until_the_exit_and_the_job_then_leaves():
    pool = Pool(machine("a", 4), job(1, 3))
    pool.match("1", a=3)
    assert (pool.status("1"), pool.free()) == (Status.MATCHED, {"a": 1})
    pool.add(e.ClaimRequested("1", 1))
    pool.add(e.ClaimGranted("1", 1, "a"))
    assert pool.status("1") is Status.RUNNING
    (done,) = pool.add(e.JobExited("1", 1, "a", exit_code=3)).jobs
    assert (done.status, done.exit_code, pool.free(), pool.state.jobs) == (Status.COMPLETED, 3, {"a": 4}, {})


def test_a_job_starts_on_the_last_grant_and_one_refusal_frees_every_machine():
    pool = Pool(machine("a"), machine("b"), job(1, 2, spread=True), job(2))
    pool.match("1", a=1, b=1)
    pool.add(e.ClaimRequested("1", 1))
    pool.add(e.ClaimGranted("1", 1, "a"))
    assert pool.status("1") is Status.CLAIMING
    pool.add(e.ClaimRefused("1", 1, "b", "no disk"))
    assert pool.free() == {"a": 1, "b": 1}
    assert [each.id for each in pool.state.idle] == ["1", "2"], "it keeps its place"
    assert "stale" in pool.add(e.ClaimGranted("1", 1, "b")).refusal


def test_an_overtaken_match_is_refused_with_a_reason():
    pool = Pool(machine("a"), job(1))
    read = pool.state.position
    pool.add(e.MachineDrained("a"))
    (refused,) = pool.match("1", a=1, read=read).jobs
    assert (refused.status, refused.reason) == (Status.IDLE, "its match was overtaken: a is draining")


def test_a_cycle_that_missed_the_one_before_is_refused_whole():
    pool = Pool(machine("a", 4), job(1), job(2))
    read = pool.state.position
    assert not pool.match("1", a=1, read=read).refusal
    assert "missed the decision" in pool.match("2", a=1, read=read).refusal


def test_a_preempting_match_waits_for_its_victims_exit():
    pool = Pool(machine("a"), job(1), job(2))
    pool.start("1", a=1)
    pool.match("2", ("1",), a=1)
    assert pool.status("1") is Status.STOPPING
    assert "not yet made way" in pool.add(e.ClaimRequested("2", 1)).refusal
    pool.add(e.JobVacated("1", 1, "a"))
    assert not pool.add(e.ClaimRequested("2", 1)).refusal
    assert (pool.status("1"), pool.state.jobs["1"].reason) == (Status.IDLE, "preempted by job 2")


def test_a_lost_machine_stops_the_rest_of_its_job():
    pool = Pool(machine("a"), machine("b"), job(1, 2, spread=True))
    pool.start("1", a=1, b=1)
    pool.add(e.MachineLeft("a"))
    assert (pool.status("1"), pool.free()) == (Status.STOPPING, {"b": 0})
    pool.add(e.JobVacated("1", 1, "b"))
    assert (pool.status("1"), pool.free()) == (Status.IDLE, {"b": 1})


def test_an_observed_start_may_pass_capacity_and_a_shadow_cycle_holds_nothing():
    pool = Pool(machine("a"), job(1, 2), job(2))
    pool.add(e.CycleCompleted(pool.state.position, (Match("2", 1, (Share("a", 1),)),), shadow=True))
    pool.add(e.JobObserved("1", (Share("a", 2),)))
    assert (pool.status("1"), pool.status("2"), pool.free()) == (Status.RUNNING, Status.IDLE, {"a": -1})


FORBIDDEN = {
    "a user submits as another": ("user:bob", job(2, owner="ann")),
    "a user removes another's job": ("user:bob", e.JobRemoved("1")),
    "a user decides a cycle": ("user:ann", e.CycleCompleted(3)),
    "a startd speaks for another machine": ("startd:b", e.MachineLeft("a")),
    "a startd changes the knobs": ("startd:a", e.PoolConfigured({})),
    "a writer of no known kind": ("guest", e.ClockTicked()),
}


@pytest.mark.parametrize(("writer", "event"), FORBIDDEN.values(), ids=list(FORBIDDEN))
def test_an_event_that_is_not_its_writers_is_refused(writer, event):
    assert Pool(machine("a"), job(1)).add(event, writer).refusal.startswith(f"{writer} may ")


ids, names, small = st.sampled_from("123"), st.sampled_from("ab"), st.integers(1, 2)
shares = st.lists(st.builds(Share, names, small), min_size=1, max_size=2).map(tuple)
matches = st.builds(Match, ids, small, shares, st.lists(ids, max_size=1).map(tuple), st.just({"lic": 500}))
EVENTS = st.one_of(
    st.builds(job, ids, st.integers(0, 2), estimate=st.sampled_from([None, 5])),
    st.builds(machine, names, small),
    *(st.builds(kind, ids) for kind in (e.JobHeld, e.JobReleased, e.JobRemoved)),
    *(st.builds(kind, names) for kind in (e.MachineLeft, e.MachineDrained)),
    *(st.builds(kind, ids, small, names) for kind in (e.ClaimGranted, e.JobExited, e.JobVacated)),
    st.builds(e.ClaimRequested, ids, small),
    st.builds(e.ClaimRefused, ids, small, names, st.just("no")),
    st.builds(e.JobObserved, ids, shares),
    st.lists(matches, min_size=1, max_size=2).map(tuple),
)


def restored(state):
    log = MemoryLog()
    log.save_snapshot(0, encode_snapshot(state, {}))
    return next(read_snapshots(log)).restore()


def picture(state):
    cores = state.cores.free, state.cores.times_ms, state.cores._changes
    parts = state.jobs, state.machines, list(state.idle), state.holders, state.vacant, state.limits_used, cores
    return msgspec.json.encode(parts, order="sorted")


@settings(max_examples=120)
@given(st.lists(EVENTS, min_size=10, max_size=40))
def test_any_events_keep_the_indexes_true_and_refusals_change_nothing(events):
    pool = Pool(machine("a", 2), machine("b", 2), job(1), job(2), job(3, 2))
    for event in events:
        before = picture(pool.state)
        fact = pool.add(e.CycleCompleted(pool.state.position, event) if isinstance(event, tuple) else event)
        assert not fact.refusal or picture(pool.state) == before
        assert picture(pool.state) == picture(restored(pool.state)), "a snapshot rebuilds every index from scratch"
