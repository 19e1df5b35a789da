"""Predict what PREEMPT, defragmentation and backfill slots do to a real pool, from a recording without them.

    python benchmarks/startd_policies.py FOLDER

It runs one workload on a private HTCondor pool under each set-up, side by side, unless FOLDER has that recording.
That takes about five minutes, and needs what tests/tools/with-condor needs. With CONDOR_SUITE=forky it runs 25.14.
Under 23.9, a backfill slot took no more jobs after its first conflict, so that set-up does not finish.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

WITH_CONDOR = Path(__file__).resolve().parents[1] / "tests/tools/with-condor"
HOSTS = ("a", "b", "c")
DAEMONS = """
DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR SCHEDD
SEC_DEFAULT_AUTHENTICATION = REQUIRED
SEC_USE_FAMILY_SESSION = false
JAVA =
ENABLE_URL_TRANSFERS = false
NUM_CPUS = 4
MEMORY = 8192
NUM_SLOTS_TYPE_1 = 1
SLOT_TYPE_1 = 100%
SLOT_TYPE_1_PARTITIONABLE = true
"""
BASE = """
UID_DOMAIN = pool.example
NEGOTIATOR_INTERVAL = 3
NEGOTIATOR_CYCLE_DELAY = 2
NEGOTIATOR_MIN_INTERVAL = 2
SCHEDD_INTERVAL = 5
MAXJOBRETIREMENTTIME = 25
MachineMaxVacateTime = 5
"""
DEFRAG = """
DAEMON_LIST = $(DAEMON_LIST) DEFRAG
DEFRAG_INTERVAL = 40
DEFRAG_DRAINING_MACHINES_PER_HOUR = 90
DEFRAG_MAX_CONCURRENT_DRAINING = 1
"""
SETUPS = {
    "base": "",
    "preempt": 'PREEMPT = Owner == "alice" && time() - JobStart > 8 && time() - QDate < 90\n',
    "defrag": DEFRAG,
    "defrag-quick": DEFRAG + "DEFRAG_DRAINING_SCHEDULE = quick\n",
    "backfill": """
NUM_SLOTS_TYPE_2 = 1
SLOT_TYPE_2 = 100%
SLOT_TYPE_2_PARTITIONABLE = true
SLOT_TYPE_2_BACKFILL = true
SLOT_TYPE_1_START = TARGET.Owner != "alice"
SLOT_TYPE_2_START = TARGET.Owner == "alice"
SLOT_TYPE_2_PREEMPT = size(ResourceConflict ?: "") > 0
SLOT_TYPE_2_MAXJOBRETIREMENTTIME = 0
""",
}


def tool(*command, given="", **knobs):
    environment = os.environ | {f"_CONDOR_{name}": value for name, value in knobs.items()}
    return subprocess.run(command, input=given, env=environment, check=True, capture_output=True, text=True).stdout


def start_startd(host):
    log = tool("condor_config_val", "LOG").strip()
    knobs = {name: f"{log}/{name}.{host}" for name in ("STARTD_LOG", "STARTER_LOG", "STARTD_ADDRESS_FILE", "EXECUTE")}
    knobs |= {name: f"{log}/{name}.{host}" for name in ("PROCD_ADDRESS", "PROCD_LOG")}
    knobs["NETWORK_HOSTNAME"] = f"{host}.pool.example"
    tool("install", "-d", "-o", "batch", knobs["EXECUTE"])
    environment = os.environ | {f"_CONDOR_{name}": value for name, value in knobs.items()}
    subprocess.Popen(["condor_startd", "-f", "-local-name", host], env=environment)


def record(out):
    """Inside the pool: alice fills it with small jobs, and bob's wide ones and carol's arrive later."""
    for host in HOSTS:
        start_startd(host)
    while len(set(tool("condor_status", "-af", "Machine").split())) < len(HOSTS):
        time.sleep(0.5)
    time.sleep(25)  # A pool with a defrag daemon can stall for 20 s as it starts.
    (out / "status.long").write_text(tool("condor_status", "-long"))
    rng, began = random.Random(1), time.monotonic()
    for at, user, cpus, jobs in (0, "alice", 1, 60), (10, "bob", 4, 3), (40, "carol", 1, 12), (70, "bob", 4, 2):
        time.sleep(max(began + at - time.monotonic(), 0))
        lengths = ", ".join(str(rng.randint(8, 30)) for _ in range(jobs))
        text = f"executable = /bin/sleep\narguments = $(s)\ntransfer_executable = false\nrequest_cpus = {cpus}\n"
        text += f"request_memory = 512\nrequest_disk = 1024\nqueue s in ({lengths})\n"
        tool("condor_submit", "-", given=text, SEC_CLAIMTOBE_USER=user)
    while tool("condor_q", "-allusers", "-af", "ClusterId").strip() and time.monotonic() < began + 400:
        time.sleep(3)
    (out / "events").write_text(Path("pool/log/EventLog").read_text())
    (out / "history").write_text(tool("condor_history", "-long"))


def start_recording(out, knobs, work):
    out.mkdir(parents=True, exist_ok=True)
    (out / "condor_config").write_text(BASE + knobs)
    work.mkdir()
    (work / "extra").write_text(DAEMONS + BASE + knobs)
    command = [WITH_CONDOR, "-c", work / "extra", work, sys.executable, Path(__file__).resolve(), "--inside", out]
    return subprocess.Popen(command)


def compare(folder):
    from matchlog.replay import replay

    print(f"{'set-up':14}{'':10}{'alice':>7}{'bob':>7}{'carol':>7}{'evictions':>11}")
    for name in SETUPS:
        out, options = folder / name, {"by": "user"}
        options |= {"machines": out / "status.long", "config": out / "condor_config"}
        real = replay([out / "history", out / "events"], "fcfs", **options).recorded
        predicted = replay([folder / "base/history", folder / "base/events"], "htcondor", repeats=10, **options).runs[0]
        for kind, run in ("real", real), ("predicted", predicted):
            users = (run.by["user"].get(user) for user in ("alice", "bob", "carol"))
            waits = "".join(f"{user.mean_wait:7.0f}" if user else f"{'-':>7}" for user in users)
            print(f"{name:14}{kind:10}{waits}{run.preemptions:11.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.inside:
        record(args.folder)
        return
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as work:
        Path(work).chmod(0o777)
        missing = [name for name in SETUPS if not (args.folder / name / "history").exists()]
        for pool in [start_recording(args.folder / name, SETUPS[name], Path(work, name)) for name in missing]:
            pool.wait()
    compare(args.folder)


if __name__ == "__main__":
    main()
