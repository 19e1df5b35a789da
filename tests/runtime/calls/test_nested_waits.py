"""Random trees of jobs that wait for their children, while jobs are held and machines come and go."""

from contextlib import suppress
from random import Random

import pytest
import trio

from matchlog import MatchlogError
from matchlog.replay import verify
from matchlog.runtime.live import current_run

NEEDS = [{}, {"cpus": 2}, {"memory": "600MB"}, {"gpus": 1}, {"gpus": 2, "memory": "300MB"}]
MACHINE = {"cpus": 2, "memory": "1GB", "gpus": ["GPU-a", "GPU-b"]}


def tree(random, depth):
    """A job's needs, its run time, and its children."""
    children = [tree(random, depth - 1) for _ in range(random.randrange(3) if depth else 0)]
    return [random.choice(NEEDS), random.randrange(20), children]


def size(node):
    return 1 + sum(map(size, node[2]))


async def disturb(pool, random):
    for _ in range(12):
        await trio.sleep(random.randrange(15))
        name, jobs = random.choice(("m1", "m2")), pool.queue()
        if random.random() < 0.3:
            await pool.remove_machine(name)
            await trio.sleep(random.randrange(10))
            await pool.add_machine(name, **MACHINE)
        elif jobs:
            with suppress(MatchlogError):  # It has just ended.
                await (job := pool.job(random.choice(jobs).id)).hold()
                await trio.sleep(random.randrange(10))
                await job.release()


@pytest.mark.parametrize("seed", range(8))
async def test_every_tree_ends_and_no_two_jobs_start_work_on_one_gpu(virtual_pool, seed):
    pool, random, in_use, shared = virtual_pool, Random(seed), set(), []

    @pool.register
    async def count(path, node):
        run = current_run()
        gpus = {(run.machine, gpu) for gpu in run.devices["gpus"]}
        assert len(gpus) == node[0].get("gpus", 0)
        shared.extend(gpus & in_use)
        in_use.update(gpus)
        try:
            await trio.sleep(node[1])
        finally:
            in_use.difference_update(gpus)
        # The keys give a parent that runs again the children that it already has.
        children = [await start(f"{path}/{index}", child) for index, child in enumerate(node[2])]
        return 1 + sum([await child.result() for child in children])

    async def start(path, node):
        return await pool.call(count, path, node, key=path, **node[0])

    for name in ("m1", "m2"):
        await pool.add_machine(name, **MACHINE)
    trees = [tree(random, 3) for _ in range(4)]
    roots = [await start(str(index), each) for index, each in enumerate(trees)]
    await disturb(pool, random)
    with trio.fail_after(86_400):
        assert [await root.result() for root in roots] == list(map(size, trees))
    assert not shared and verify(pool.log).ok
    assert all(machine.free_cpus == 2 and not any(machine.used.values()) for machine in pool.status().machines)
