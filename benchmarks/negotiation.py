"""One negotiation cycle beside HTCondor's own, on the same generated pool. All figures are CPU time.

python benchmarks/negotiation.py [--slots N] [--no-condor] [--tenfold]
"""

import argparse
import gc
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from msgspec.structs import replace

from matchlog.events import CycleCompleted, Event, JobEdited, JobSubmitted, MachineAdvertised, PolicyChosen
from matchlog.events.batch import Entry
from matchlog.events.permissions import REPLAY
from matchlog.events.reader import ListReader
from matchlog.policies import Plan, htcondor
from matchlog.policies.runner import PolicyRunner
from matchlog.replay.dumps.read import Dumps

TOOLS = Path(__file__).parents[1] / "tests/tools"
KINDS = ("next", "anew", "affinity")
FILES = {"machines": "machines.ads", "jobs": "jobs.ads", "config": "condor_config", "userprio": "userprio.ads"}


def make_pool(folder: Path, slots: int) -> Path:
    sizes = [f"--slots={slots}", f"--jobs={2 * slots}", "--shapes=200", "--users=50"]
    subprocess.run([sys.executable, TOOLS / "make-pool", folder, *sizes], check=True)
    return folder


def child(*command: str | Path) -> tuple[dict, float]:
    """A program's JSON, and the CPU time that it took."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.run([sys.executable, *command], check=True, stdout=subprocess.PIPE).stdout
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return json.loads(output), after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def command(folder: Path, policy: str = "htcondor") -> tuple[dict, float]:
    options = [f"--{option}={folder / name}" for option, name in FILES.items()]
    return child("-m", "matchlog", "negotiate", "--json", f"--policy={policy}", *options)


def pairs(result: dict) -> list[tuple[str, str]]:
    return [(match["job"], match["slot"]) for match in result["matches"]]


class Pool:
    """Events folded at one instant and written to no log, as in `negotiate`."""

    def __init__(self, now: float) -> None:
        self.now_ms = round(now * 1000)
        self.reader = ListReader([])
        self.runner = PolicyRunner(self.reader)

    def extend(self, events: Iterable[Event]) -> None:
        for event in events:
            fact = self.reader.apply(Entry(self.reader.state.position + 1, self.now_ms, REPLAY, event, 1))
            assert not fact.refusal, fact.refusal


def timed_cycle(pool: Pool) -> tuple[Plan, float]:
    started = time.process_time()
    plan = htcondor(pool.runner.history)
    return plan, time.process_time() - started


def pool_of(folder: Path, change: Callable[[Event], Event] = lambda event: event) -> Pool:
    dumps = Dumps(*(folder / name for name in FILES.values()))
    pool = Pool(dumps.now)
    pool.extend(map(change, dumps.events()))
    return pool


def one_in_a_hundred_changed(pool: Pool) -> list[Event]:
    """New values for attributes that Requirements and ranks read, in slots' ads and in jobs'."""
    rng, events = random.Random(1), [fact.event for fact in pool.reader.past()]
    slots = [event for event in events if isinstance(event, MachineAdvertised)]
    idle = {job.id for job in pool.runner.history.idle}
    jobs = [event for event in events if isinstance(event, JobSubmitted) and event.id in idle]
    changes: list[Event] = []
    for slot in rng.sample(slots, len(slots) // 100):
        attrs = {"kflops": str(rng.randrange(900_000, 2_400_000)), "keyboardidle": str(rng.randrange(5000))}
        changes.append(replace(slot, attrs=slot.attrs | attrs))
    return changes + [JobEdited(job.id, replace(job, priority=1)) for job in rng.sample(jobs, len(jobs) // 100)]


def kept_apart(event: Event) -> Event:
    """No two jobs of one shape on one computer."""
    if not isinstance(event, JobSubmitted):
        return event
    requirements = f"{event.attrs['requirements']} && !member(MY.Tag, TARGET.ChildTag)"
    return replace(event, attrs=event.attrs | {"tag": event.attrs["cmd"], "requirements": requirements})


def show(what: str, seconds: float, ratio: str = "") -> None:
    print(f"{what:<46}{seconds:7.2f} s  {ratio}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--slots", type=int, default=10_000)
    parser.add_argument("--no-condor", action="store_true", help="leave out the real negotiator")
    parser.add_argument("--tenfold", action="store_true", help="also run ten times the slots and jobs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = make_pool(Path(scratch, "pool"), arguments.slots)
        ours, whole = command(folder)
        cycle = ours["cycle_seconds"]
        fair = command(folder, "fairshare")[0]["cycle_seconds"]
        if arguments.no_condor:
            show("one cycle", cycle)
            show("the whole command", whole)
            show("one cycle of fairshare", fair)
        else:
            real = child(TOOLS / "condor-negotiate", folder)[0]
            if pairs(ours) != pairs(real):
                sys.exit("the matches differ from HTCondor's")
            peer = real["negotiator_cpu_seconds"]
            show(f"HTCondor, with the same {len(pairs(real)):,} matches", peer)
            show("one cycle", cycle, f"{cycle / peer:.3f} of HTCondor's (at most 0.1)")
            show("the whole command", whole, f"{whole / peer:.3f} of HTCondor's (at most 0.25)")
            show("one cycle of fairshare", fair, f"{fair / peer:.3f} of HTCondor's (at most 0.2)")
        if arguments.tenfold:
            large, large_whole = command(make_pool(Path(scratch, "large"), 10 * arguments.slots))
            peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 2**20
            show("tenfold: one cycle", large["cycle_seconds"], f"{large['cycle_seconds'] / cycle:.1f} x (at most 15)")
            show("tenfold: the whole command", large_whole, f"{large_whole / whole:.1f} x, {peak:.1f} GB (at most 4)")
        # Each runs in a new process, so that none finds expressions already compiled.
        following, anew, affinity = (child(__file__, kind, folder)[0] for kind in KINDS)
    first = anew["first"]
    show("a first cycle", first)
    for what, run in (
        ("the next, after 1% of the ads changed", following),
        ("the same, with every match to make anew", anew),
    ):
        show(what, run["second"], f"{run['second'] / run['first']:.2f} of the first (at most 0.2)")
    show("affinity on every job", affinity["first"], f"{affinity['first'] / first:.2f} x the first (at most 2)")


def cycles_in(kind: str, folder: Path) -> None:
    gc.set_threshold(50_000)  # As the command does.
    pool = pool_of(folder, kept_apart) if kind == "affinity" else pool_of(folder)
    pool.extend([PolicyChosen("htcondor")])
    plan, first = timed_cycle(pool)
    if kind == "next":
        pool.extend([CycleCompleted(pool.runner.history.position, tuple(plan.matches.values()))])
        pool.now_ms += 60_000
    pool.extend(one_in_a_hundred_changed(pool))
    print(json.dumps({"first": first, "second": timed_cycle(pool)[1]}))


if __name__ == "__main__":
    cycles_in(sys.argv[1], Path(sys.argv[2])) if set(sys.argv[1:2]) & set(KINDS) else main()
