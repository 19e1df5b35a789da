"""Replay a generated HTCondor history on a large pool: beside the release, its own first tenth, and LAPIS.

    python benchmarks/million_jobs.py [length] [lapis] [report] [--static] [--jobs N] [--policy P]

The pool has 10,000 slots, and 50 users whose jobs have 200 shapes. A million jobs keep it 90% busy from the first
submission to the last end. It starts and ends empty, so in between it is offered 95.7% of its cores' time.
As in a real history, jobs are written in the order in which they ended. LAPIS is installed into a scratch environment.
Times are whole processes' CPU time.
"""

import argparse
import heapq
import os
import random
import subprocess
import sys
import tempfile
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from measuring import RELEASE, at_commit, best, measure

SLOTS, USERS, SHAPES, LOAD = 10_000, 50, 200, 0.957
PEER_JOBS = 20_000
BEGINNING = 1_700_000_000
CORE_MIB, CORE_DISK_KIB = 4096, 20 * 2**20
MEAN_RUN_SECONDS, LARGEST_CLUSTER = 3600, 19

SLOT_AD = """MyType = "Machine"
Name = "slot1@node{number}.example"
Machine = "node{number}.example"
Arch = "X86_64"
OpSys = "LINUX"
State = "Unclaimed"
Activity = "Idle"
SlotType = "{kind}"
PartitionableSlot = {is_partitionable}
Cpus = {cpus}
Memory = {memory}
Disk = {disk}
Start = true
Requirements = START
Rank = 0.0

"""
JOB_AD = """MyType = "Job"
ClusterId = {job.cluster}
ProcId = {job.proc}
GlobalJobId = "submit.example#{job.cluster}.{job.proc}#{job.submit}"
Owner = "{job.owner}"
JobUniverse = 5
JobStatus = 4
JobPrio = 0
QDate = {job.submit}
JobStartDate = {job.start}
JobCurrentStartDate = {job.start}
CompletionDate = {job.end}
RemoteWallClockTime = {job.run}.0
ExitCode = 0
RequestCpus = {job.cpus}
RequestMemory = {job.memory}
RequestDisk = {job.disk}
Rank = 0.0
Requirements = (TARGET.Arch == "X86_64") && (TARGET.OpSys == "LINUX") && (TARGET.Disk >= RequestDisk) && \
(TARGET.Memory >= RequestMemory) && (TARGET.Cpus >= RequestCpus)
*** ClusterId = {job.cluster} ProcId = {job.proc} Owner = "{job.owner}" CompletionDate = {job.end}
"""


class Job(NamedTuple):
    end: int
    cluster: int
    proc: int
    owner: str
    submit: int
    start: int
    run: int
    cpus: int
    memory: int
    disk: int


def slot_cores(is_static):
    return [1 if is_static else (4, 8)[number % 2] for number in range(SLOTS)]


def submissions(is_static):
    """Jobs without end, in order of submission. They come in clusters of one owner and one shape."""
    rng = random.Random(1)
    widths = [1 if is_static else (1, 1, 1, 2, 4)[number % 5] for number in range(SHAPES)]
    shapes = [(cpus, cpus * (512 + 16 * number), 2**20) for number, cpus in enumerate(widths)]
    jobs_a_second = LOAD * sum(slot_cores(is_static)) / (MEAN_RUN_SECONDS * sum(widths) / SHAPES)
    clock, cluster = float(BEGINNING), 0
    while True:
        clock += rng.expovariate(jobs_a_second / ((1 + LARGEST_CLUSTER) / 2))
        cluster, owner, shape = cluster + 1, f"user{rng.randrange(USERS)}", rng.choice(shapes)
        start = int(clock) + rng.randint(1, 60)
        for proc in range(rng.randint(1, LARGEST_CLUSTER)):
            run = rng.randint(60, 2 * MEAN_RUN_SECONDS - 60)
            yield Job(start + run, cluster, proc, owner, int(clock), start, run, *shape)


def by_completion(jobs):
    running = []
    for job in jobs:
        while running and running[0].end < job.submit:
            yield heapq.heappop(running)
        heapq.heappush(running, job)
    yield from sorted(running)


def matchlog(jobs, options):
    """Write the first of the jobs and the pool, and return the command that replays them."""
    history, status = Path(f"history-{jobs}"), Path("status.long")
    if not history.exists():
        with history.open("w") as file:
            file.writelines(JOB_AD.format(job=job) for job in by_completion(islice(submissions(options.static), jobs)))
    kind = {"kind": "Static" if options.static else "Partitionable", "is_partitionable": not options.static}
    with status.open("w") as file:
        for number, cpus in enumerate(slot_cores(options.static)):
            file.write(
                SLOT_AD.format(number=number, cpus=cpus, memory=cpus * CORE_MIB, disk=cpus * CORE_DISK_KIB, **kind)
            )
    return [sys.executable, "-m", "matchlog", "replay", history, "--machines", status, "--policy", options.policy]


def lapis_command(is_static):
    """The same jobs and slots in LAPIS's own files, which must be in order of submission."""
    with Path("jobs.csv").open("w") as file:
        file.write("QDate RequestCpus RequestWalltime RequestMemory RequestDisk RemoteWallClockTime ")
        file.write("MemoryUsage DiskUsage_RAW RemoteSysCpu RemoteUserCpu\n")
        for job in islice(submissions(is_static), PEER_JOBS):
            request = f"{job.cpus} {2 * MEAN_RUN_SECONDS} {job.memory} {job.disk}"
            print(job.submit - BEGINNING, request, job.run, job.memory // 2, job.disk // 2, 0, job.run, file=file)
    cores = slot_cores(is_static)
    pools = [
        f"{cpus} {cpus * CORE_DISK_KIB // 1024} {cpus * CORE_MIB} {cores.count(cpus)}\n" for cpus in sorted({*cores})
    ]
    Path("pool.csv").write_text("".join(["TotalSlotCPUs TotalSlotDisk TotalSlotMemory Count\n", *pools]))
    files = ["--job-file", "jobs.csv", "htcondor", "--pool-file", "pool.csv", "htcondor"]
    return ["peer/bin/python", "-m", "lapis.cli.simulate", "static", *files]


def busy_part(jobs, is_static):
    """The part of the pool's core time that those jobs use, from the first submission to the last end."""
    core_seconds = last_end = 0
    for job in islice(submissions(is_static), jobs):
        core_seconds, last_end = core_seconds + job.cpus * job.run, max(last_end, job.end)
    return core_seconds / sum(slot_cores(is_static)) / (last_end - BEGINNING)


def length(options):
    whole = matchlog(options.jobs, options)
    commands = matchlog(options.jobs // 10, options), whole, at_commit(options.against, whole)
    (tenth, _), (seconds, megabytes), (earlier, _) = best(options.rounds, *commands)
    print(f"{options.jobs:,} jobs, which keep the pool {busy_part(options.jobs, options.static):.1%} busy:")
    print(f"{seconds:.1f} s and {megabytes:.0f} MB (target 1,000)")
    print(f"{options.against}: {earlier:.1f} s, of which that is {seconds / earlier:.2f} (target 0.5)")
    print(f"The first tenth: {tenth:.1f} s, of which that is {seconds / tenth:.1f} times (target 12)")


def lapis(options):
    subprocess.run([sys.executable, "-m", "venv", "peer"], check=True)
    subprocess.run(["peer/bin/pip", "-q", "install", "lapis-sim==0.4.2"], check=True)
    (ours, _), (theirs, _) = best(options.rounds, matchlog(PEER_JOBS, options), lapis_command(options.static))
    print(
        f"{PEER_JOBS:,} jobs: matchlog {ours:.2f} s, LAPIS {theirs:.1f} s: {theirs / ours:.1f} times faster (target 20)"
    )


def report(options):
    seconds, megabytes = measure([*matchlog(options.jobs, options), "--report", "report.html"])
    size = Path("report.html").stat().st_size / 1e6
    print(f"The report of {options.jobs:,} jobs: {size:.2f} MB (target 5), in {seconds:.1f} s and {megabytes:.0f} MB")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (lapis, length, report)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help="which to run; all by default")
    parser.add_argument("--jobs", type=int, default=1_000_000)
    parser.add_argument("--policy", default="htcondor")
    parser.add_argument(
        "--static", action="store_true", help="static slots of one core, not partitionable ones of 4 or 8"
    )
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--against", default=RELEASE, help="the commit that `length` compares with")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        measure(matchlog(100, arguments))  # Compiles the bytecode.
        for name in arguments.parts or parts:
            parts[name](arguments)
