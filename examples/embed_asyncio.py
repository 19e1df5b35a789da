"""A pool inside an asyncio program."""

import asyncio

import matchlog.aio


async def double(number: int) -> int:
    await asyncio.sleep(number / 100)
    return 2 * number


async def main() -> None:
    async with matchlog.aio.open_pool() as pool:
        pool.register(double)
        await pool.add_machine("local", cpus=2)
        jobs = await pool.map(double, range(3))
        print(await asyncio.gather(*(job.result() for job in jobs)))


asyncio.run(main())
