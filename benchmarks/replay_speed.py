"""Replay's speed and memory, each as a ratio to a peer in the same run, by whole processes' CPU time.

    python benchmarks/replay_speed.py ../shared/data/public/swf [accasim] [bare] [length] [depth] [conservative]

AccaSim is installed into a scratch environment. Each figure is the best of `--rounds`, taken in turn with its peer.
"""

import argparse
import gzip
import os
import random
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import RELEASE, at_commit, best, measure

HERE = Path(__file__).parent
ACCASIM = """
import collections, collections.abc
collections.Mapping = collections.abc.Mapping
from accasim.base import allocator_class, scheduler_class, simulator_class
easy = scheduler_class.EASYBackfilling(allocator_class.FirstFit())
simulator_class.Simulator(
    "clean.swf", "system.json", easy, scheduling_output=False, RESULTS_FOLDER_PATH="out"
).start_simulation()
"""


def matchlog(trace, policy="easy"):
    return [sys.executable, "-m", "matchlog", "replay", trace, "-p", policy, "--estimates", "filled", "--log", "run.db"]


def unpack(folder, name):
    """Write the trace here as plain text. Returns its path, its processors and its jobs' fields."""
    text = gzip.decompress(next(folder.glob(f"{name}*")).read_bytes()).decode(errors="replace")
    Path(f"{name}.swf").write_text(text)
    jobs = [line.split() for line in text.splitlines() if line.strip() and not line.startswith(";")]
    return f"{name}.swf", int(re.search(r"MaxProcs: (\d+)", text)[1]), jobs


def write(path, processors, jobs):
    Path(path).write_text(f"; MaxProcs: {processors}\n" + "".join(" ".join(map(str, job)) + "\n" for job in jobs))
    return path


def accasim(folder, rounds):
    subprocess.run([sys.executable, "-m", "venv", "peer"], check=True)
    subprocess.run(["peer/bin/pip", "-q", "install", "accasim==1.1.3"], check=True)
    trace, processors, jobs = unpack(folder, "KTH")
    # AccaSim neither drops unusable jobs nor ends a job at its estimate, so its copy has that done for it.
    clean = [[*job[:3], min(job[3], job[8], key=int), *job[4:]] for job in jobs if min(int(job[3]), int(job[7])) > 0]
    write("clean.swf", processors, clean)
    Path("system.json").write_text(f'{{"groups": {{"g": {{"core": {processors}}}}}, "resources": {{"g": 1}}}}')
    (ours, _), (theirs, _) = best(rounds, matchlog(trace), ["peer/bin/python", "-c", ACCASIM])
    print(f"KTH, easy: matchlog {ours:.2f} s, AccaSim {theirs:.2f} s: {theirs / ours:.2f} times faster (target 4)")


def bare(folder, rounds):
    for name in ("CTC-SP2", "SDSC-SP2", "SDSC-BLUE"):
        trace, processors, _ = unpack(folder, name)
        loop = [sys.executable, HERE / "bare_easy.py", trace, processors]
        (ours, _), (floor, _) = best(rounds, matchlog(trace), loop)
        print(f"{name}, easy: matchlog {ours:.2f} s, bare loop {floor:.2f} s: {ours / floor:.2f} times (target 5)")


def length(folder, rounds):
    trace, processors, jobs = unpack(folder, "KTH")
    span = int(jobs[-1][1]) + 1
    tenfold = ([n * 10**6 + int(job[0]), n * span + int(job[1]), *job[2:]] for n in range(10) for job in jobs)
    once, ten = best(rounds, matchlog(trace), matchlog(write("tenfold.swf", processors, tenfold)))
    print(f"KTH ten times over: {ten[0] / once[0]:.1f} times the time (target 12), ", end="")
    print(f"{ten[1] / once[1]:.2f} times the memory (target 1.5; {once[1]:.0f} MB to {ten[1]:.0f} MB)")


def conservative(folder, rounds):
    command = matchlog(unpack(folder, "CTC")[0], "conservative")
    then = [word for word in command if word not in ("--estimates", "filled")]  # The release always filled them.
    (ours, _), (theirs, _) = best(rounds, command, at_commit(RELEASE, then))
    print(f"conservative on CTC-SP2: {ours:.1f} s, and {theirs:.1f} s at {RELEASE}: {ours / theirs:.2f} (target 0.5)")


def queue_of(depth, total=60_000, processors=128):
    """A trace of the same jobs at any queue depth. They arrive in waves of that size, each after the last has ended."""
    rng, submit, work = random.Random(1), 0, 0
    for number in range(total):
        if not number % depth:
            submit, work = submit + 2 * work // processors + 7200, 0
        width, run = rng.choice([1, 1, 2, 4, 8, 16, 32, 64, 100]), rng.randint(10, 3600)
        work += width * run
        estimate = run + rng.randint(0, 3600)
        yield [number, submit + number % depth, -1, run, width, -1, -1, width, estimate, -1, 1, 1, 1, -1, 1, -1, -1, -1]


def depth(_, rounds):
    traces = [write(f"depth{jobs}.swf", 128, queue_of(jobs)) for jobs in (10, 10_000)]
    for policy, target in (("fcfs", 1.5), ("easy", 3)):
        (shallow, _), (deep, _) = best(rounds, *(matchlog(trace, policy) for trace in traces))
        print(f"{policy}: a queue of 10,000 costs {deep / shallow:.2f} times one of 10, per job (target {target})")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (accasim, bare, length, depth, conservative)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the Parallel Workloads Archive's gzipped traces")
    parser.add_argument("parts", nargs="*", help="which to run; all by default")
    parser.add_argument("--rounds", type=int, default=3)
    arguments = parser.parse_args()
    archive, HERE = arguments.folder.resolve(), HERE.resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        measure(matchlog(write("small.swf", 128, queue_of(10, 100))))  # Compiles the bytecode.
        for name in arguments.parts or parts:
            parts[name](archive, arguments.rounds)
