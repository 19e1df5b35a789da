"""Steering and polling at full size, on a private pool of real HTCondor daemons. Needs root: see with-condor.

python benchmarks/steering.py steer    100 jobs of three users over four startds and two schedds
python benchmarks/steering.py tagged   12 jobs that must each have a machine to themselves, under fairshare
python benchmarks/steering.py poll     a poll of 10,000 jobs of which 1% changed, against one full query
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from contextlib import closing
from functools import partial
from itertools import combinations
from pathlib import Path
from random import Random

from matchlog.events import open_log
from matchlog.replay import verify
from matchlog.runtime.condor import gate_config
from matchlog.runtime.condor.bindings import ChildBindings, Schedd
from matchlog.runtime.condor.bridge import Bridge
from matchlog.runtime.condor.collector_poll import CollectorPoller
from matchlog.runtime.condor.schedd_poll import ScheddCommands, ScheddPoller

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests"))

from support.condor import SCHEDDS, chosen_slots, real_pool, real_slot  # noqa: E402


def steered(policy, submit):
    """Steer whatever `submit` queues, and judge the result by HTCondor's own history."""
    with real_pool(gate_config(login="matchlog")) as pool:
        log = pool.folder / "pool.db"
        steering = pool.follow("steer", log, "--policy", policy)
        ads = pool.wait_for(submit(pool), seconds=600)
        summary, chosen = steering.stop(), chosen_slots(steering.facts())
        verified = verify(log, policy)
    on_chosen_slot = sum(real_slot(ad) in chosen[job] for job, ad in ads.items())
    print(f"{on_chosen_slot} of {len(ads)} jobs started on the chosen slot; {summary['withdrawn']} pins were withdrawn")
    print(f"verify: {verified.cycles} cycles, {verified.diverged} diverged")
    print(f"{summary['successors']} started on a reused claim")
    print(f"the others, from match to start: median {summary['median_delay']:.1f} s, p95 {summary['p95_delay']:.1f} s")
    return ads, on_chosen_slot == len(ads) and verified.ok


def steer(options):
    def submit(pool):
        random, jobs, total = Random(0), [], options.jobs or 100
        for index, (user, schedd) in enumerate((u, s) for u in ("alice", "bob", "carol") for s in SCHEDDS):
            rows = [f"{random.randint(1, 3)} {random.randint(1, 4)}" for _ in range(index, total, 6)]
            text = "request_cpus = $(cores)\n+EstimatedRuntime = $(length)\nqueue cores, length from (\n{}\n)"
            jobs += pool.submit(user, schedd, text.format("\n".join(rows)), seconds="$(length)")
        return jobs

    return steered(f"{ROOT}/examples/mine.py:shortest_first", submit)[1]


def tagged(options):
    text = f'+Tag = "MyTag"\nrequirements = !member("MyTag", ChildTag)\nqueue {options.jobs or 12}'
    ads, is_sound = steered("fairshare", lambda pool: pool.submit("alice", SCHEDDS[0], text, seconds=5))
    violations = sum(
        real_slot(one) == real_slot(other) and other["JobCurrentStartDate"] < one["CompletionDate"]
        for one, other in combinations(sorted(ads.values(), key=lambda ad: ad["JobCurrentStartDate"]), 2)
    )
    print(f"{violations} starts beside another tagged job")
    return is_sound and not violations


def poll(options):
    with real_pool() as pool:
        sizes = ["--jobs", options.jobs or 10_000, "--rounds", options.rounds, "--schedd-pid", pool.pid(SCHEDDS[0])]
        figures = json.loads(pool.tool(sys.executable, Path(__file__).resolve(), "poll-here", *sizes))
    for clock in ("cpu", "wall"):
        full, each, first = (figures[name][clock] for name in ("full", "poll", "first"))
        print(f"{clock}: full query {full:.2f} s, poll {each:.3f} s, ratio {each / full:.2f}; first poll {first:.1f} s")
    print(f"{figures['changes_seen']} of {figures['changes_made']} changes seen; {figures['part_read']:.1%} read")
    return figures["changes_seen"] == figures["changes_made"]


class Counting(ChildBindings):
    attributes = 0

    def call(self, operation, *arguments):
        result = super().call(operation, *arguments)
        self.attributes += sum(map(len, result)) if isinstance(result, list) else len(result)
        return result


def cost_of(pids, work):
    """The seconds that some work takes, and its result. CPU time is of those processes and the children they reap."""

    def cpu():
        fields = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids)
        return sum(int(ticks) for each in fields for ticks in each[11:15]) / os.sysconf("SC_CLK_TCK")

    cpu_before, began = cpu(), time.perf_counter()
    result = work()
    wall = time.perf_counter() - began
    time.sleep(0.2)  # For the schedd to reap the child that answered.
    return {"cpu": cpu() - cpu_before, "wall": wall}, result


def poll_here(options):
    """Inside a pool's namespace. Of each round's changes, a third are holds, a third removals and the rest arrivals."""
    import htcondor2

    description = htcondor2.Submit({"executable": "/bin/true", "requirements": "TARGET.Cpus > 1000"})
    with (
        closing(Counting(timeout=120)) as bindings,
        tempfile.TemporaryDirectory() as folder,
        open_log(Path(folder, "pool.db"), create=True) as log,
    ):
        real = htcondor2.Schedd(htcondor2.Collector().locate(htcondor2.DaemonType.Schedd, SCHEDDS[0]))
        clusters = [real.submit(description, count=100).cluster() for _ in range(options.jobs // 100)]
        untouched = [f"{cluster}.{proc}" for cluster in clusters for proc in range(100)]
        Random(0).shuffle(untouched)
        collected, bridge = CollectorPoller(bindings, None).poll(), Bridge(log, None, None, 0, print)
        poller = ScheddPoller(Schedd(bindings, collected.schedds[SCHEDDS[0]]), None, bridge.since, time.monotonic)
        bridge.advance(collected, [], 0)

        def poll_once():
            bindings.attributes, position = 0, log.head().position
            bridge.advance(None, [poller.poll(ScheddCommands(), bridge.machines.reads)], 0)
            return bindings.attributes, log.head().position - position

        cost = partial(cost_of, [os.getpid(), bindings.pid, options.schedd_pid])
        first, (whole, _) = cost(poll_once)
        changes, polls, fulls = options.jobs // 100, [], []
        for _ in range(options.rounds):
            time.sleep(2)  # A poll reads again whatever changed in the second before the last.
            poll_once()
            real.act(htcondor2.JobAction.Hold, [untouched.pop() for _ in range(changes // 3)])
            real.act(htcondor2.JobAction.Remove, [untouched.pop() for _ in range(changes // 3)])
            real.submit(description, count=changes - 2 * (changes // 3))
            time.sleep(1)  # The schedd's own work on those changes is no part of the poll.
            polls.append(cost(poll_once))
            fulls.append(cost(lambda: len(real.query())))
        real.edit([untouched.pop()], "JobPrio", "7")
        edits_seen = sum(poll_once()[1] for _ in range(8))
    figures = {
        name: {clock: statistics.median(each[clock] for each, _ in runs) for clock in first}
        for name, runs in (("poll", polls), ("full", fulls))
    }
    read, events = zip(*(result for _, result in polls), strict=True)
    counts = {"part_read": max(read) / whole, "changes_seen": sum(events), "changes_made": changes * options.rounds}
    print(json.dumps(figures | counts | {"first": first, "edits_seen": edits_seen}))
    return True


if __name__ == "__main__":
    runs = {"steer": steer, "tagged": tagged, "poll": poll, "poll-here": poll_here}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", choices=runs)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--schedd-pid", type=int, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    sys.exit(0 if runs[arguments.run](arguments) else 1)
