"""Steering on HTCondor's stock timers, on private pools of both versions side by side. Needs root: see with-condor.

python benchmarks/stock_steering.py [RUN ...] [--version 25.14]

Each run takes two to four minutes, mostly asleep. Each is printed as it ends, and the exit status is 1 if any missed
its target. Every unsteered pool is shadowed by `htcondor`.
"""

import argparse
import os
import shutil
import signal
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from random import Random
from typing import NamedTuple

from matchlog.events import ClaimRequested, ClaimWithdrawn, JobExited, JobReleased, JobSubmitted
from matchlog.replay import replay, verify
from matchlog.runtime.condor import gate_config

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "tests"))

from support.condor import SCHEDDS, STOCK_TIMERS, VERSIONS, chosen_slots, real_pool, real_slot, wait_until  # noqa: E402

A, B = SCHEDDS
BY_NAME = f"{ROOT}/examples/by_name.py:by_name"
#: So that a workload does not begin within NEGOTIATOR_CYCLE_DELAY of the negotiator's first cycle.
SETTLE_SECONDS = 20
NO_RESTARTS = "MASTER_BACKOFF_CONSTANT = 3600\nMASTER_BACKOFF_CEILING = 3600\n"


class Outcome(NamedTuple):
    ads: dict
    summary: dict
    log: Path
    #: Whether every job started where the log said, and the log verifies.
    is_sound: bool

    @property
    def makespan(self):
        return max(ad["CompletionDate"] for ad in self.ads.values()) - min(ad["QDate"] for ad in self.ads.values())

    @property
    def waits(self):
        users = sorted({ad["Owner"] for ad in self.ads.values()})
        return {
            user: statistics.mean(ad["JobStartDate"] - ad["QDate"] for ad in self.ads.values() if ad["Owner"] == user)
            for user in users
        }

    @property
    def agreement(self):
        return self.summary["as_planned"] / self.summary["started"]


@contextmanager
def stock_pool(version, config="", *, gated=True, schedds=(A,), machines=1, **scope):
    config = STOCK_TIMERS + (gate_config(login="matchlog", **scope) if gated else "") + config
    with real_pool(config, version=version, schedds=schedds, machines=machines, static_slots=False) as pool:
        yield pool


def events(following, kind):
    return [fact for fact in following.facts() if type(fact.event) is kind]


def play(folder, pool, workload, policy):
    """Run a workload, steered by the policy or else left to HTCondor, and judge it by HTCondor's own history."""
    log = Path(tempfile.mkdtemp(prefix=f"{workload.__name__}-", dir=folder)) / "pool.db"
    following = pool.follow("steer" if policy else "shadow", log, "--policy", policy or "htcondor")
    # Without a release, 25.14 can take 300 s to tell the negotiator of a new user, which would flatter steering.
    helped = () if policy else pool.schedds
    for schedd in helped:
        pool.submit("batch", schedd, "requirements = false\nhold = true\nqueue")
    time.sleep(SETTLE_SECONDS)
    jobs = workload(pool, following)
    for schedd in helped:
        pool.tool("condor_release", "-name", schedd, "batch")
    wait_until(lambda: len(events(following, JobReleased)) >= len(helped), "the shadow to see the releases")
    for schedd in helped:
        pool.tool("condor_rm", "-name", schedd, "batch")
    ads = pool.wait_for(jobs, seconds=600)
    wait_until(lambda: {fact.event.job for fact in events(following, JobExited)} >= set(jobs), "the log")
    summary, chosen = following.stop(), chosen_slots(following.facts())
    (log.parent / "said").write_text(following.said)
    shutil.copytree(pool.folder / "pool/log", log.parent / "daemons", ignore=shutil.ignore_patterns(".*", "procd*"))
    is_as_chosen = not policy or all(real_slot(ad) in chosen[job] for job, ad in ads.items())
    return Outcome(ads, summary, log, is_as_chosen and verify(log, policy or "htcondor").ok)


def side_by_side(folder, version, workload, policies, unsteered_config="", **layout):
    def run(policy):
        with stock_pool(version, "" if policy else unsteered_config, gated=bool(policy), **layout) as pool:
            return play(folder, pool, workload, policy)

    with ThreadPoolExecutor() as threads:
        return list(threads.map(run, policies))


# Workloads


def behind_unmatchable(pool, following):
    pool.submit("alice", A, "requirements = TARGET.Cpus > 1000\nqueue 25")
    return pool.submit("alice", A, "queue 12", seconds=15) + pool.submit("bob", A, "queue 12", seconds=15)


def alternating(pool, following):
    return [job for user in ("alice", "bob") * 3 for job in pool.submit(user, A, "queue 4", seconds=15)]


def four_machines(pool, following):
    users = (("alice", A), ("bob", B), ("carol", A))
    return [job for user, schedd in users for job in pool.submit(user, schedd, "queue 32", seconds=15)]


def mixed_lengths(pool, following):
    random, jobs = Random(0), []
    for user, schedd in (("alice", A), ("bob", B), ("carol", A)):
        lengths = " ".join(str(random.randint(8, 24)) for _ in range(16))
        jobs += pool.submit(user, schedd, f"queue length in ({lengths})", seconds="$(length)")
    return jobs


# Runs. Each keeps its logs in `folder`, and returns its figures and whether they meet their targets.


def throughput(workload, folder, version, **layout):
    # Without this knob, unmatchable jobs keep their owner's later ones from starting even when nothing steers.
    config = "SCHEDD_ENABLE_PER_USER_MATCH_LIMITS = false\n" if workload is behind_unmatchable else ""
    alone, steered = side_by_side(folder, version, workload, [None, "fairshare"], config, **layout)
    ratio = steered.makespan / alone.makespan
    figures = (
        f"unsteered {alone.makespan} s, steered {steered.makespan} s, ratio {ratio:.2f}; "
        f"{steered.summary['successors']} of {len(steered.ads)} on a reused claim; all as logged: {steered.is_sound}; "
        f"shadow agrees on {alone.agreement:.0%}"
    )
    return figures, ratio <= 1.15 and steered.is_sound and alone.is_sound and alone.agreement >= 0.9


def prediction(folder, version):
    policies = [BY_NAME, f"{BY_NAME},backwards=True"]
    recorded, *steered = side_by_side(folder, version, mixed_lengths, [None, *policies], schedds=SCHEDDS, machines=2)
    lines, is_met = [f"shadow agrees on {recorded.agreement:.0%}"], recorded.agreement >= 0.9
    for policy, real in zip(policies, steered, strict=True):
        predicted, lifted = (predicted_waits(recorded.log, policy, interval) for interval in (None, 0))
        error, naive = (distance(waits, real.waits) for waits in (predicted, lifted))
        waits = ", ".join(f"{user} {predicted[user]:.0f} / {wait:.0f}" for user, wait in real.waits.items())
        lines.append(
            f"{policy.rpartition(':')[2]}: predicted / steered {waits}; distance {error:.2f}, "
            f"and {naive:.2f} with --interval 0; all as logged: {real.is_sound}"
        )
        is_met &= error <= 0.25 and real.is_sound
    return "\n    ".join(lines), is_met


def predicted_waits(log, policy, interval):
    [run] = replay(log, policy, by="user", interval=interval).runs
    return {user: figures.mean_wait for user, figures in run.by["user"].items()}


def distance(predicted, real):
    return sum(abs(predicted[user] - wait) for user, wait in real.items()) / sum(real.values())


def queue_log(folder, version):
    """The pool is full, so all that the schedd writes is steering's."""
    with stock_pool(version, lease=600) as pool:
        for cluster in range(200):
            pool.submit(("alice", "bob")[cluster % 2], A, "queue 100", seconds=3600)
        following = pool.follow("steer", Path(folder, f"queue-log-{version}.db"))
        path = pool.spool(A) / "job_queue.log"
        wait_until(
            lambda: len(pool.tool("condor_q", "-name", A, "-all", "-run", "-af", "Owner").split()) == 4, "4", 600
        )
        time.sleep(10)
        before = path.stat().st_size
        time.sleep(60)
        written = (path.stat().st_size - before) / 1000
        summary = following.stop()
    is_steered = summary["as_planned"] == summary["started"] == 4
    figures = f"{written:.0f} kB a minute for {summary['submitted']:,} jobs; all starts as planned: {is_steered}"
    return figures, 0 < written < 100 and is_steered


def tokens_and_quotas(folder, version):
    """The steering login can authenticate only by its token. Neither group takes surplus."""
    config = """
SEC_DEFAULT_AUTHENTICATION_METHODS = CLAIMTOBE, IDTOKENS
SEC_PASSWORD_DIRECTORY = $(LOCAL_DIR)/spool
SEC_TOKEN_POOL_SIGNING_KEY_FILE = $(SEC_PASSWORD_DIRECTORY)/POOL
TRUST_DOMAIN = pool.example
GROUP_NAMES = physics, biology
GROUP_QUOTA_physics = 6
GROUP_QUOTA_biology = 2
"""

    def groups(pool, following):
        work = (("alice", "physics", 18), ("bob", "biology", 6))
        return [
            job
            for user, group, count in work
            for job in pool.submit(user, A, f"accounting_group = {group}\nqueue {count}", seconds=10)
        ]

    with stock_pool(version, config, machines=2) as pool:
        (tokens := pool.folder / "tokens").mkdir()
        (tokens / "matchlog").write_text(pool.tool("condor_token_create", "-identity", "matchlog@pool.example"))
        (tokens / "matchlog").chmod(0o600)
        pool.environments["matchlog"] = {
            "_CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS": "IDTOKENS",
            "_CONDOR_SEC_TOKEN_DIRECTORY": str(tokens),
            "_CONDOR_SEC_TOKEN_SYSTEM_DIRECTORY": str(tokens),
            "_CONDOR_SEC_PASSWORD_DIRECTORY": str(tokens / "none"),
        }
        setup = pool.condor("setup")
        outcome = play(folder, pool, groups, "fairshare")
    is_ready = setup.status == 0 and "matchlog@pool.example may edit" in setup.out
    peaks = {user: _peak([ad for ad in outcome.ads.values() if ad["Owner"] == user]) for user in ("alice", "bob")}
    figures = (
        f"setup ready: {is_ready}; {outcome.makespan} s; most cores at once {peaks}; all as logged: {outcome.is_sound}"
    )
    return figures if is_ready else setup.out, is_ready and outcome.is_sound and peaks == {"alice": 6, "bob": 2}


def _peak(ads):
    starts = [ad["JobStartDate"] for ad in ads]
    return max(sum(ad["JobStartDate"] <= at < ad["CompletionDate"] - 1 for ad in ads) for at in starts)


def lost_machine(how, folder, version):
    """The second machine is killed or drained while four jobs are pinned to it."""
    lost_at = []

    def loss(pool, following):
        jobs = pool.submit("alice", A, "queue 8", seconds=5)
        wait_until(lambda: len(events(following, ClaimRequested)) == 8, "the pins")
        lost_at.append(time.time())
        if how == "killed":
            os.kill(pool.pid("STARTD_2"), signal.SIGKILL)
        else:
            pool.tool("condor_drain", "slot1@n2.example")
        wait_until(lambda: len(events(following, ClaimWithdrawn)) == 4, "the pins to be withdrawn", 200)
        lost_at.append(events(following, ClaimWithdrawn)[-1].time)
        return jobs

    with stock_pool(version, NO_RESTARTS, machines=2) as pool:
        outcome = play(folder, pool, loss, "fairshare")
    delay = lost_at[1] - lost_at[0]
    figures = (
        f"4 pins withdrawn after {delay:.0f} s; 8 jobs ended in {outcome.makespan} s; as logged: {outcome.is_sound}"
    )
    return figures, delay < 30 and outcome.is_sound


def fail_open(folder, version):
    """Only alice is steered, by a policy that starts nothing. Then steering is killed."""
    with stock_pool(version, users=["alice"]) as pool:
        (pool.folder / "nothing.py").write_text("from matchlog import Plan\ndef nothing(history): return Plan(history)")
        following = pool.follow(
            "steer", Path(folder, f"fail-open-{version}.db"), "-p", "nothing.py:nothing", "--user", "alice"
        )
        gated, other = pool.submit("alice", A, "queue 2"), pool.submit("bob", A, "queue 2")
        pool.wait_for(other, 150)
        wait_until(lambda: len(events(following, JobSubmitted)) == 4, "the log")
        time.sleep(65)  # Longer than the first lease, and than NEGOTIATOR_INTERVAL.
        following.process.kill()
        killed = time.time()
        delay = min(ad["JobStartDate"] for ad in pool.wait_for(gated, 150).values()) - killed
    return f"bob's jobs ran, and alice's started {delay:.0f} s after the kill", 0 < delay <= 95


RUNS = {
    "unmatchable": partial(throughput, behind_unmatchable),
    "alternating": partial(throughput, alternating),
    "four-machines": partial(throughput, four_machines, schedds=SCHEDDS, machines=4),
    "prediction": prediction,
    "queue-log": queue_log,
    "tokens-and-quotas": tokens_and_quotas,
    "killed": partial(lost_machine, "killed"),
    "drained": partial(lost_machine, "drained"),
    "fail-open": fail_open,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs", nargs="*", metavar="RUN", help=f"any of {', '.join(RUNS)}; by default all")
    parser.add_argument("--version", action="append", choices=VERSIONS)
    parser.add_argument("--at-once", type=int, default=4, help="how many runs go side by side")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the logs")
    options = parser.parse_args()
    if unknown := set(options.runs) - RUNS.keys():
        parser.error(f"no run is named {min(unknown)}")
    missed = 0
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(options.at_once) as threads:
        runs = {
            threads.submit(RUNS[name], options.keep or scratch, version): f"{name} on {version}"
            for name in options.runs or RUNS
            for version in options.version or VERSIONS
        }
        for run in as_completed(runs):
            figures, is_met = (repr(run.exception()), False) if run.exception() else run.result()
            print(f"{'met   ' if is_met else 'MISSED'} {runs[run]}: {figures}", flush=True)
            missed += not is_met
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
