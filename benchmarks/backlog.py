"""Replay a backlog, in which every job arrives at once: beside the release's `htcondor`, and at four times the size.

    python benchmarks/backlog.py [release] [fourfold] [quotas] [preemption] [live] [--slots N] [--pool P] [--policy P]

There are 15 jobs for each slot, of 50 users and 200 shapes, and a third of the shapes have a Rank. Each job runs for
between a minute and two hours, and half declare an estimate. The `uniform` pool has partitionable slots of 4 or 8
cores. The `mixed` pool and its jobs are those of `tests/tools/make-pool`: static and partitionable slots, GPUs, START
expressions, machines with a Rank, and many different Requirements. The `varied` pool is the `uniform` one, but each job
has its own memory and disk request, and one slot in 200 stays idle since it takes no job. The `plain` pool is one
machine with as many cores as the `uniform` one, and its jobs are an SWF trace's, which all have estimates.
Times are whole processes' CPU time.

`quotas` replays again with the users in four groups, whose quotas leave a fifth of the pool idle. `preemption` replays
`htcondor` and `fairshare` again with PREEMPTION_REQUIREMENTS. It takes many minutes, and runs only if it is named.

`live` gives the CPU time of `matchlog up` for each job, with 100 and with 10,000 queued. Each job has its own memory
and disk request, memory runs out before cores do, and the queue is topped up as jobs end.
"""

import argparse
import getpass
import os
import random
import runpy
import subprocess
import sys
import tempfile
import time
from itertools import chain, count, islice
from pathlib import Path
from types import SimpleNamespace

from live_pool import cpu_seconds
from measuring import RELEASE, ROOT, at_commit, measure

import matchlog

tool = SimpleNamespace(**runpy.run_path(str(ROOT / "tests/tools/make-pool")))

JOBS_A_SLOT, USERS, GROUPS, SHAPES, LARGEST_CLUSTER = 15, 50, 4, 200, 19
MOST_ADDED = {"RequestMemory": 100, "RequestDisk": 10**6}
RANKS = ("TARGET.KFlops", "TARGET.Memory", "TARGET.Mips + TARGET.Memory / 1024", 'TARGET.Site == "north"')
REQUIREMENTS = (
    '(TARGET.Arch == "X86_64") && (TARGET.OpSys == "LINUX") && (TARGET.Disk >= RequestDisk) && '
    "(TARGET.Memory >= RequestMemory) && (TARGET.Cpus >= RequestCpus)"
)
POLICIES = {name: name for name in ("htcondor", "fairshare", "drf", "easy")} | {
    "shortest_first": f"{ROOT}/examples/mine.py:shortest_first",
    "shortest_startable": f"{ROOT}/examples/deep_queue.py:shortest_first",
}
KNOBS = {
    "quotas": "GROUP_NAMES = 1, 2, 3, 4\n"
    + "".join(f"GROUP_QUOTA_DYNAMIC_{group} = {group * 0.08:.2f}\n" for group in range(1, GROUPS + 1)),
    "preemption": "PREEMPTION_REQUIREMENTS = RemoteUserPrio > 1.2 * SubmitterUserPrio && TotalJobRunTime > 3600\n",
}


def uniform_slots(rng):
    for number in count():
        cpus = (4, 8)[number % 2]
        strings = {
            "MyType": "Machine", "Name": f"slot1@node{number}", "Machine": f"node{number}", "Arch": "X86_64",
            "OpSys": "LINUX", "State": "Unclaimed", "Activity": "Idle", "SlotType": "Partitionable",
            "Site": rng.choice(tool.SITES),
        }  # fmt: skip
        yield {name: tool.quoted(text) for name, text in strings.items()} | {
            "PartitionableSlot": True, "Cpus": cpus, "Memory": cpus * rng.choice([2048, 4096]),
            "Disk": cpus * 20 * 2**20, "KFlops": rng.randrange(900_000, 2_400_000),
            "Mips": rng.randrange(15_000, 45_000), "Start": True, "Requirements": "START", "Rank": 0.0,
        }  # fmt: skip


def mixed_slots(rng):
    return chain.from_iterable(tool.make_slots(rng, tool.make_node(rng, number), busy=0) for number in count())


def shape(rng, number, pool, has_groups):
    ad = tool.make_shape(rng, number, number % USERS)
    ad["Rank"] = rng.choice(RANKS) if number % 3 == 0 else "0.0"
    if has_groups:
        group, owner = number % USERS % GROUPS + 1, ad["Owner"].strip('"')
        ad |= {"AcctGroup": f'"{group}"', "AccountingGroup": f'"{group}.{owner}"'}
    if pool != "mixed":
        cpus = (1, 1, 1, 2, 4)[number % 5]
        ad |= {"RequestCpus": cpus, "RequestMemory": cpus * (512 + 16 * number), "Requirements": REQUIREMENTS}
        ad = {name: value for name, value in ad.items() if name not in ("RequestGPUs", "ConcurrencyLimits")}
    return {name: value for name, value in ad.items() if name not in tool.JOB_ZEROS}


def jobs(rng, pool, has_groups):
    shapes = [shape(rng, number, pool, has_groups) for number in range(SHAPES)]
    for cluster in count(1):
        ad = dict(rng.choice(shapes))
        longest = min(7200, ad.pop("ExpectedRuntime"))
        if cluster % 2:
            ad["ExpectedRuntime"] = longest
        for proc in range(rng.randint(1, LARGEST_CLUSTER)):
            start, run = tool.NOW + rng.randint(1, 60), rng.randint(60, longest)
            own = {name: ad[name] + rng.randrange(most) for name, most in MOST_ADDED.items() if pool == "varied"}
            yield ad | own | {
                "ClusterId": cluster, "ProcId": proc, "JobStatus": 4, "JobPrio": 0, "ExitCode": 0, "QDate": tool.NOW,
                "GlobalJobId": tool.quoted(f"submit#{cluster}.{proc}#{tool.NOW}"), "JobStartDate": start,
                "JobCurrentStartDate": start, "CompletionDate": start + run, "RemoteWallClockTime": float(run),
            }  # fmt: skip


def swf_lines(rng, cpus, total):
    yield f"; MaxProcs: {cpus}\n"
    for number in range(1, total + 1):
        user, width, longest = rng.randrange(USERS), rng.choice([1, 1, 1, 2, 4]), rng.choice([900, 1800, 3600, 7200])
        run, group = rng.randint(60, longest), user % GROUPS + 1
        yield f"{number} 0 -1 {run} {width} -1 -1 {width} {longest} -1 1 {user + 1} {group} -1 1 -1 -1 -1\n"


def replay(pool, slots, policy, knobs=None):
    """Write the backlog, the pool and the knobs, and return the command that replays them."""
    has_groups = knobs == "quotas"
    name = f"{pool}-{slots}{'-groups' * has_groups}"
    if pool == "plain":
        words = [trace := Path(f"{name}.swf")]
        trace.write_text("".join(swf_lines(random.Random(2), 6 * slots, JOBS_A_SLOT * slots)))
    else:
        words = [history := Path(f"{name}.history"), "--machines", status := Path(f"{name}.status")]
        if not history.exists():
            machines = (mixed_slots if pool == "mixed" else uniform_slots)(random.Random(1))
            if pool == "varied":
                machines = (ad | {"Start": number % 200 > 0} for number, ad in enumerate(machines))
            tool.write_ads(status, islice(machines, slots))
            tool.write_ads(history, islice(jobs(random.Random(2), pool, has_groups), JOBS_A_SLOT * slots))
    if knobs:
        words += ["--config", config := Path(f"{knobs}.config")]
        config.write_text(KNOBS[knobs])
    interval = [] if policy == "htcondor" else ["--interval", "0"]
    return [sys.executable, "-m", "matchlog", "replay", *words, "--policy", POLICIES.get(policy, policy), *interval]


def live_cost(depth, jobs=400, step=20):
    """CPU milliseconds for each job that runs while about that many are queued."""
    rng, log = random.Random(1), f"live{depth}.db"

    def submit(client, count):
        sizes = "".join(f"{rng.randrange(500, 4000)} {rng.randrange(10**5, 10**7)}\n" for _ in range(count))
        requests = "request_memory = $(memory)\nrequest_disk = $(disk)\nshould_transfer_files = no\n"
        program = "executable = /bin/sleep\narguments = 0.1\ntransfer_executable = false\n"
        Path("live.sub").write_text(f"{program}{requests}queue memory, disk from (\n{sizes})\n")
        client.submit_file("live.sub")

    def run(client, total):
        """Keep the queue at its depth until that many more jobs have ended."""
        for _ in range(total // step):
            submit(client, step)
            while sum(client.status().jobs.get(status, 0) for status in ("idle", "running")) > depth:
                time.sleep(0.2)

    sizes = ["--cpus", "8", "--memory", "9GB", "--disk", "100GB", "--run-as", getpass.getuser()]
    command = [sys.executable, "-m", "matchlog", "up", "--log", log, *sizes]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as up:
        try:
            up.stdout.readline()
            with matchlog.connect(log) as client:
                submit(client, depth)
                run(client, 100)
                before = cpu_seconds(up.pid)
                run(client, jobs)
                return 1000 * (cpu_seconds(up.pid) - before) / jobs
        finally:
            up.terminate()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", help="which to run; all but `preemption` by default")
    parser.add_argument("--slots", type=int, default=1000)
    parser.add_argument("--pool", choices=("uniform", "mixed", "varied", "plain"), default="uniform")
    parser.add_argument("--policy", action="append", help=f"by default {', '.join(POLICIES)}")
    parser.add_argument("--against", default=RELEASE, help="the commit that `release` compares with")
    options = parser.parse_args()
    pool, slots, parts = options.pool, options.slots, options.parts or ("release", "fourfold", "quotas", "live")
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        if "live" in parts:
            shallow, deep = live_cost(100), live_cost(10_000)
            print(f"A live job: {shallow:.1f} ms and {deep:.1f} ms, {deep / shallow:.2f} times (at most 2)", flush=True)
        if parts == ["live"]:
            return
        measure(replay(pool, 2, "htcondor"))  # Compiles the bytecode.
        if "release" in parts:
            measure(at_commit(options.against, replay(pool, 2, "htcondor")))
            release, _ = measure(at_commit(options.against, replay(pool, slots, "htcondor")))
            print(f"{JOBS_A_SLOT * slots:,} jobs on {slots:,} slots, htcondor at {options.against}: {release:.1f} s")
        for policy in options.policy or POLICIES:
            seconds, _ = measure(replay(pool, slots, policy))
            line = f"{policy}: {seconds:.1f} s"
            if "release" in parts:
                line += f", {seconds / release:.2f} times that (at most 2)"
            if "fourfold" in parts and policy != "shortest_first":  # It sorts every job in every cycle.
                larger, _ = measure(replay(pool, 4 * slots, policy))
                line += f"; fourfold {larger:.1f} s, {larger / seconds:.1f} times as long (at most 7)"
            for knobs in filter(KNOBS.__contains__, parts):
                if knobs == "quotas" or policy in ("htcondor", "fairshare"):
                    bound, _ = measure(replay(pool, slots, policy, knobs))
                    line += f"; with {knobs} {bound:.1f} s, {bound / seconds:.1f} times as long"
            print(line, flush=True)


if __name__ == "__main__":
    main()
