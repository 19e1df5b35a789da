"""Gangs, affinity, wildcards, substitution and knobs in a live pool, whose decisions are those of virtual time."""

import random
import threading
from collections import Counter, defaultdict
from pathlib import Path

import pytest
import trio
from msgspec.structs import replace

import matchlog
from matchlog import Plan
from matchlog.events import CycleCompleted, JobExited, JobSubmitted, MachineAdvertised, MemoryLog, Status
from matchlog.policies import fcfs
from matchlog.replay import verify
from matchlog.runtime.live import current_run
from support.live import ME, PATIENCE, eventually, history, lines, local_pool, run
from support.pools import simulate


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def most_at_once(log, key, counts=lambda job: True):
    """The most jobs that the log ever had holding one `key(machine)`."""
    holding, most = {}, 0
    for fact in history(log):
        holding |= {job.id: {key(name) for name in job.machines} for job in fact.jobs if counts(job)}
        most = max(most, *Counter(place for places in holding.values() for place in places).values(), 0)
    return most


async def nap():
    await trio.sleep(0.01)


async def run_all(pool, count, **options):
    for job in [await pool.call("nap", **options) for _ in range(count)]:
        assert (await job.wait()).ok


async def test_a_gang_starts_whole_across_machines_and_each_member_knows_its_place():
    script = (
        "echo $MATCHLOG_RANK/$MATCHLOG_SIZE $MATCHLOG_CPUS $MATCHLOG_MACHINE; until [ $(wc -l < out) = 2 ]; do :; done"
    )
    async with local_pool(policy="fairshare") as pool:
        gang = await pool.submit(["sh", "-c", script], members=[{"cpus": 2}, {"cpus": 1}], stdout="out")
        assert (await run(pool, "true")).ok and gang.status is Status.IDLE
        await pool.add_machine("small", cpus=1, run_as=ME)
        assert (await gang.wait()).ok
        assert sorted(lines("out")) == ["0/2 2 local", "1/2 1 small"]
        failed = await run(pool, "[ $MATCHLOG_RANK = 2 ] && exit 3; exec sleep 600", members=3)
        assert failed.exit_code == 3


@pytest.mark.parametrize(
    "options",
    [
        {"apart": "db"},
        {"attrs": matchlog.apart("db")},
        {"attrs": {"Tag": '"MyTag"'}, "requirements": '!member("MyTag", ChildTag)'},
    ],
)
async def test_tagged_jobs_never_share_a_machine(options):
    async with local_pool(policy="fairshare", machine={"cpus": 8}) as pool:
        pool.register(nap)
        for name in "abc":
            await pool.add_machine(name, cpus=8)
        await run_all(pool, 12, **options)
        assert (most_at_once(pool.log, str), most_at_once(pool.log, lambda _: "pool") > 1) == (1, True)


async def test_apart_and_near_by_rack():
    async with local_pool(machine={"start": "false"}) as pool:
        for name in ("a1", "a2", "b1", "b2"):
            await pool.add_machine(name, cpus=1, attrs={"Rack": name[0]})
        pool.register("stay", trio.sleep_forever)
        for options, racks in (({"apart": "x"}, 2), ({"near": "x"}, 1)):
            jobs = [await pool.call("stay", by="Rack", **options) for _ in range(2)]
            for job in jobs:
                await job.started()
            assert len({job.job.machines[0][0] for job in jobs}) == racks
            for job in jobs:
                await job.cancel()
                await job.wait()


async def test_heavy_jobs_on_static_slots_start_at_once_and_apart():
    clauses = " && ".join(f"(SlotID == {n} || slot{n}_Heavy =!= true)" for n in range(1, 5))
    Path("config").write_text(f"NUM_CPUS = 4\nNUM_SLOTS = 4\nSTART = TARGET.Heavy =!= true || ({clauses})\n")
    async with local_pool(policy=lambda history: Plan(history), machine={"start": "false"}) as pool:
        pool.register("stay", trio.sleep_forever)
        for name in "abcd":
            await pool.add_machine(name, config="config")
        for _ in range(16):
            await pool.call("stay")
        heavy = [await pool.call("stay", priority=10, attrs={"Heavy": True}) for _ in range(4)]
        await pool.set_policy("fairshare")
        await eventually(lambda: pool.status().jobs == {"idle": 4, "running": 16})
        assert sorted((job.job.machines[0][-1], job.job.attempt) for job in heavy) == [(name, 1) for name in "abcd"]


async def test_one_configuration_gives_wildcard_resources_and_limits():
    Path("config").write_text("NUM_CPUS = 8\r\nMACHINE_RESOURCE_lane_* = 2\r\nLICENCE_LIMIT = 3\r\n")
    async with local_pool(policy="fairshare", config="config", machine={"config": "config", "cpus": None}) as pool:
        pool.register("stay", trio.sleep_forever)
        for options in [{"resources": {"lane_7": 1}}] * 3 + [{"attrs": {"ConcurrencyLimits": '"licence"'}}] * 4:
            await pool.call("stay", **options)
        await (await pool.call("stay", resources={"Lane_8": 2})).started()
        assert [view.id for view in pool.queue() if view.status == "idle"] == ["3.0", "7.0"]


async def test_references_to_the_machine_are_filled_in_everywhere():
    async with local_pool(machine={"attrs": {"Site": '"far away"', "Port": 7}}) as pool:
        command = ["sh", "-c", 'echo "$1|$2|$WHERE"', "sh", "$$(Site)", "$$([TARGET.Port + 1])$$(None:!)"]
        assert (await (await pool.submit(command, env={"WHERE": "at $$(Name)"}, stdout="out$$(Port)")).wait()).ok
        await run(pool, "echo $A", env={"A": "$$(Site)"}, stdout="only-env")
    assert (lines("out7"), lines("only-env")) == (["far away|8!|at local"], ["far away"])


async def test_a_speculative_job_waits_for_needed_ones_until_it_is_needed():
    async with local_pool(policy=lambda history: Plan(history), machine={"cpus": 1}) as pool:
        maybe = await pool.submit_all([["sh", "-c", f"echo {name} >> order"] for name in "ab"], speculative=True)
        await maybe[1].need()
        await pool.set_policy("speculative")
        await maybe[0].wait()
    assert lines("order") == ["b", "a"]


async def test_two_negotiators_cannot_both_match_from_one_state():
    """The old one is still inside its policy when the new one takes over, and its cycle lands afterwards."""
    log, thinking, done = MemoryLog(), threading.Event(), threading.Event()

    def old_policy(history):
        plan, position = Plan(history), history.position
        plan.place(history.idle[-1])
        thinking.set()
        try:
            done.wait(PATIENCE)
        finally:  # Closing its pool interrupts the policy.
            log.append([CycleCompleted(position, tuple(plan.matches.values()))], writer="negotiator:old")
        return plan

    async with local_pool(log, negotiator=False, machine={"cpus": 4}) as pool:
        jobs = await pool.submit_all([["sleep", "600"]] * 2, apart="db")
        async with matchlog.open_pool(log, policy=old_policy, schedd=False):
            await eventually(thinking.is_set)
        async with matchlog.open_pool(log, policy=fcfs, schedd=False):
            await jobs[0].started()
            done.set()
            await eventually(lambda: any(isinstance(f.event, CycleCompleted) and f.refusal for f in history(log)))
            assert [job.status for job in jobs] == [Status.RUNNING, Status.IDLE]


def decisions(facts):
    cycles = ((fact.time_ms, fact.event) for fact in facts if isinstance(fact.event, CycleCompleted))
    return [(time, cycle.matches, cycle.reserved) for time, cycle in cycles if cycle.matches or cycle.reserved]


@pytest.mark.parametrize("policy", ["fcfs", "sjf", "easy", "conservative", "drf", "fairshare"])
async def test_both_drivers_decide_alike(policy):
    """The live pool's log reads the virtual clock, and its jobs arrive and end when they did in virtual time."""
    dice, gates, now_ms = random.Random(policy), defaultdict(trio.Event), 0

    async def gated():
        await gates[current_run().job.id].wait()

    def is_settled():
        state = node.state
        is_seen = state.changed_position <= state.read_position or not state.idle
        return is_seen and set(pool.status().jobs) <= {"idle", "running"}

    def needs():
        sizes = {"cpus": dice.choice([1, 1, 2, 4]), "memory": dice.choice([1, 5])}
        return sizes | {"estimate": dice.randrange(600, 6000), "owner": dice.choice(["ann", "bob"])}

    async with local_pool(MemoryLog(lambda: now_ms), policy=policy, machine={"cpus": 4, "memory": 8}) as pool:
        node = pool._host.node  # noqa: SLF001 (no public view says whether a cycle is still due)
        pool.register(gated)
        await pool.add_machine("other", cpus=3, memory=6)
        handles = {}
        for second in range(10):
            now_ms = second * 1000
            handle = await pool.call("gated", **needs())
            handles[handle.id] = handle
            await node.until(is_settled)
        given = history(pool.log)
        machines = {fact.event.name: fact.event for fact in given if isinstance(fact.event, MachineAdvertised)}
        submitted = (fact for fact in given if isinstance(fact.event, JobSubmitted))
        arrivals = [(fact.time, dice.uniform(20, 60), replace(fact.event, id=fact.jobs[0].id)) for fact in submitted]
        virtual = simulate(policy, machines.values(), arrivals)
        for fact in (fact for fact in virtual.facts if isinstance(fact.event, JobExited)):
            now_ms = fact.time_ms
            gates[fact.event.job].set()
            await handles[fact.event.job].wait()
            await node.until(is_settled)
        assert decisions(history(pool.log)) == decisions(virtual.facts)
        assert not pool.queue() and verify(pool.log).ok


@pytest.mark.parametrize("policy", ["fcfs", "fairshare"])
async def test_a_ceiling_follows_its_user_across_groups_and_holds_up_no_other_user(policy):
    Path("config").write_text("GROUP_NAMES = a, b\nGROUP_QUOTA_A = 4\nGROUP_QUOTA_B = 4\nGROUP_ACCEPT_SURPLUS = true\n")
    async with local_pool("pool.db", policy=policy, config="config", machine={"cpus": 8}) as pool:
        pool.register("stay", trio.sleep_forever)
        with matchlog.connect("pool.db") as admin:
            admin.adjust_user("ann", ceiling=2)
        for group in "a", "b", "", "a":
            await pool.call("stay", owner="ann", group=group)
        await (await pool.call("stay", owner="bob", group="b")).started()
        assert [view.owner for view in pool.queue() if view.status == "idle"] == ["ann", "ann"]
