"""Two cases in which HTCondor matches from stale ads: it breaks the first's rule, and delays the second's top jobs."""

from collections import Counter

import pytest
import trio

import matchlog
from matchlog.events import PoolConfigured, Status
from matchlog.events.fold import facts
from matchlog.policies import drf, fairshare, speculative
from support.pools import history_of, job, machine, placements, running

POLICIES = pytest.mark.parametrize("policy", [fairshare, drf, speculative])
SLOTS = range(1, 5)
APART = {
    "ChildTag": '!member("MyTag", ChildTag)',
    "slot1_N_Tag": " && ".join(f'slot1_{n}_Tag =!= "MyTag"' for n in range(1, 9)),
}
BUSY = " + ".join(f'(slot{n}_State =?= "Claimed")' for n in SLOTS)
KNOBS = {"NEGOTIATOR_PRE_JOB_RANK": "0", "NEGOTIATOR_POST_JOB_RANK": f"-1000 * ({BUSY}) + TotalMemory / 1024"}
ONE_HEAVY = "TARGET.Heavy =!= true || ({})".format(
    " && ".join(f"(SlotID == {n} || slot{n}_Heavy =!= true)" for n in SLOTS)
)


def static_slots(start="true"):
    ad = "Start = {}; TotalMemory = {}"
    return [machine(f"slot{n}@m{m}", 1, ad.format(start, m * 4096), static=True) for m in SLOTS for n in SLOTS]


def per_host(names):
    hosts = Counter(name.rpartition("@")[2] for name in names)
    return [hosts[f"m{m}"] for m in SLOTS]


@POLICIES
@pytest.mark.parametrize("rule", APART.values(), ids=list(APART))
def test_one_tagged_job_a_machine_in_one_cycle(policy, rule):
    jobs = [job(n, ad=f'Tag = "MyTag"; Requirements = {rule}') for n in range(12)]
    placed = placements(policy(history_of([machine(f"slot1@m{m}", 8) for m in SLOTS], jobs)))
    assert list(placed) == ["0", "1", "2", "3"]
    assert per_host(placed.values()) == [1, 1, 1, 1]


def test_a_rank_by_load_sees_each_placement():
    history = history_of(PoolConfigured(KNOBS), static_slots(), [job(n) for n in range(8)])
    assert per_host(placements(fairshare(history)).values()) == [2, 2, 2, 2]
    busy = [running(job(f"old{n}{m}"), f"slot{n}@m{m}") for n in (3, 4) for m in (3, 4)]
    history = history_of(PoolConfigured(KNOBS), static_slots(), *busy, [job(n) for n in range(4)])
    assert per_host(placements(fairshare(history)).values()) == [2, 2, 0, 0]


@pytest.mark.parametrize("policy", [fairshare, drf])
def test_every_top_job_starts_in_one_cycle(policy):
    light = [job(f"light{n}") for n in range(16)]
    heavy = [job(f"heavy{n}", ad="Heavy = true", priority=10) for n in range(4)]
    placed = placements(policy(history_of(PoolConfigured(KNOBS), static_slots(ONE_HEAVY), light, heavy)))
    assert list(placed) == [each.id for each in heavy + light[:12]]
    assert per_host(placed[each.id] for each in heavy) == [1, 1, 1, 1]


def starts_in(log):
    """Each job as it started, with the others that were then running."""
    now_running = {}
    for fact in facts(log.entries()):
        assert not fact.refusal
        for changed in fact.jobs:
            was_running = now_running.pop(changed.id, None)
            if changed.status is Status.RUNNING:
                if not was_running:
                    yield changed, list(now_running.values())
                now_running[changed.id] = changed


@pytest.mark.parametrize("rule", APART.values(), ids=list(APART))
async def test_one_tagged_job_a_machine_in_a_live_pool(rule):
    present, full = [], [trio.Event() for _ in range(3)]

    async def meet():
        """Ends only when four run at once, so a machine left idle would hang the test."""
        wave = full[len(present) // 4]
        present.append(None)
        if len(present) % 4 == 0:
            wave.set()
        await wave.wait()

    with trio.fail_after(60):
        async with matchlog.open_pool() as pool:
            pool.register(meet)
            for m in SLOTS:
                await pool.add_machine(f"m{m}", cpus=8)
            jobs = [await pool.call("meet", requirements=rule, attrs={"Tag": '"MyTag"'}) for _ in range(12)]
            for each in jobs:
                await each.wait()
            starts = list(starts_in(pool.log))
    assert len(starts) == 12
    assert not [(one.id, other.id) for one, others in starts for other in others if one.machines == other.machines]


async def test_no_top_job_is_delayed_in_a_live_pool(tmp_path):
    config = tmp_path / "pool.config"
    config.write_text("".join(f"{name} = {text}\n" for name, text in KNOBS.items()))
    present, full = [], trio.Event()

    async def meet():
        present.append(None)
        if len(present) == 16:
            full.set()
        await full.wait()

    with trio.fail_after(60):
        async with matchlog.open_pool(":memory:", negotiator=False) as pool:
            pool.register(meet)
            for m in SLOTS:
                await pool.add_machine(f"m{m}", cpus=4, slots=4, memory=m * 4096, start=ONE_HEAVY)
            light = [await pool.call("meet") for _ in range(16)]
            heavy = [await pool.call("meet", priority=10, attrs={"Heavy": True}) for _ in range(4)]
            async with matchlog.open_pool(pool.log, schedd=False, config=config):  # It finds all the jobs at once.
                for each in heavy + light:
                    await each.wait()
            starts = [started for started, _ in starts_in(pool.log)]
    assert [started.attempt for started in starts] == [1] * 20
    first_wave = {started.id: started.machines[0] for started in starts[:16]}
    assert per_host(first_wave[each.id] for each in heavy) == [1, 1, 1, 1]
