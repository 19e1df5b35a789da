"""Plain functions, keys and a fan-in. Kill it at any point and run it again: it repeats only what was running."""

import time

import trio

import matchlog


def cube(number: int) -> int:
    time.sleep(0.02)
    return number**3


def add(numbers: list[int]) -> int:
    return sum(numbers)


async def main() -> None:
    async with matchlog.open_pool("pool.db") as pool:
        pool.register(cube), pool.register(add)
        await pool.add_machine("local", cpus=2)
        parts = [await pool.call(cube, n, key=f"cube-{n}", retries=2) for n in range(60)]
        total = await pool.call(add, parts, key="total")  # It waits for the parts, and gets their results.
        print(await total.result())


if __name__ == "__main__":
    trio.run(main)
