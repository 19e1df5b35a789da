"""What stepping and forking cost: python benchmarks/stepping.py [TRACE]

Each figure is a ratio of CPU times in this run, and each time is the least of several.
"""

import argparse
import time
from collections.abc import Callable, Iterator

from matchlog.policies import easy, fairshare
from matchlog.replay import Run, Simulation, Workload, replay


def least_seconds(*calls: Callable[[], object], rounds: int) -> list[float]:
    """The calls take turns, so that a busy spell slows them alike."""

    def seconds(call: Callable[[], object]) -> float:
        began = time.process_time()
        call()
        return time.process_time() - began

    return list(map(min, zip(*([seconds(call) for call in calls] for _ in range(rounds)), strict=True)))


def stepped(workload: Workload) -> Run:
    simulation = Simulation(workload, easy)
    while (history := simulation.next_cycle()) is not None:
        simulation.apply(easy(history))
    return simulation.result()


def compare_stepping(workload: Workload) -> None:
    digests = set()
    replaying, stepping = least_seconds(
        lambda: digests.add(replay(workload, easy).runs[0].digest),
        lambda: digests.add(stepped(workload).digest),
        rounds=3,
    )
    assert len(digests) == 1, "stepping gave another digest"
    print(
        f"{len(workload):,} jobs: replay {replaying:.2f} s, stepping {stepping:.2f} s, {stepping / replaying:.2f} times"
    )


def rows(past: int, waiting: int) -> Iterator[dict[str, object]]:
    """Jobs that run one after another, then `waiting` at once, then as many as at first."""
    submits = [*range(past), *[past] * waiting, *range(past + 1, 2 * past)]
    return ({"submit": submit, "run": 1, "owner": f"user{n % 8}"} for n, submit in enumerate(submits))


def stopped_at(past: int, waiting: int) -> Simulation:
    simulation = Simulation(list(rows(past, waiting)), fairshare, machines="8x8")
    simulation.run(until=past)
    return simulation


def compare_forks() -> None:
    sizes = [(100, 100), (30_000, 100), (100, 1000), (100, 10_000)]
    simulations = [stopped_at(*size) for size in sizes]
    times = least_seconds(*(simulation.fork for simulation in simulations), rounds=30)
    for simulation, seconds in zip(simulations, times, strict=True):
        history = simulation.next_cycle()
        assert history is not None
        size = f"{history.position:,} events and {len(history.idle):,} jobs"
        print(f"A fork at {size}: {seconds * 1000:.2f} ms, {seconds / times[0]:.2f} times the first")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace", nargs="?", help="a trace that states its machines, to compare stepping with replay")
    if trace := parser.parse_args().trace:
        compare_stepping(Workload(trace))
    compare_forks()
