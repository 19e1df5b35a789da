"""Make a pair of sample logs, and record what they hold: PYTHONPATH=tests python -m release.samples PREFIX"""

import json
import sys
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import msgspec
import trio

from matchlog import events, open_pool
from matchlog.events import types
from matchlog.events.batch import Draft
from matchlog.events.fold import facts
from matchlog.events.model import HELD, REMOVED, Verdict
from matchlog.events.state import PoolState
from matchlog.replay import replay
from support import ROOT
from support.live import ME

FOLDER = ROOT / "tests/data/logs"
POLICY = "policy.py:in_order"


def contents(log):
    """What the fold makes of a log, in terms that no release should need to change."""
    state = PoolState()
    folded = list(facts(log.entries(), state))
    jobs = {job.id: job for fact in folded for job in fact.jobs}
    return {
        "digest": log.head().digest,
        "events": len(folded),
        "refused": [fact.position for fact in folded if fact.refusal],
        "cycles": state.cycles,
        "time_ms": state.now_ms,
        "jobs": {
            job.id: f"{job.owner}: {job.status.value} at attempt {job.attempt} on {list(job.machines)}, "
            f"{job.cpus} cores, priority {job.priority}, exit code {job.exit_code}, signal {job.signal}"
            for job in jobs.values()
        },
        "queue": sorted(state.jobs),
        "machines": {
            name: f"{machine.free_cpus} of {machine.cpus} cores free{', draining' * machine.draining}"
            for name, machine in state.machines.items()
        },
        "reservations": {job: reservation.start_ms for job, reservation in state.reservations.items()},
        "knobs": state.knobs,
        "factors": {user: terms.factor for user, terms in state.users.items()},
    }


async def run_jobs(path):
    async with open_pool(path, policy=POLICY, seed=7) as pool:
        pool.register("nap", trio.sleep)
        await pool.add_machine("node1", cpus=2, memory="4GB", disk="1GB", gpus=["GPU-a"], run_as=ME)
        usual = {"owner": "ann", "cwd": "/"}
        await (await pool.submit(["sh", "-c", "exit 3"], env={"MODE": "é"}, gpus=1, group="physics", **usual)).wait()
        await (await pool.submit(["sh", "-c", "kill -9 $$"], requirements="Memory > 1", **usual)).wait()
        await (await pool.submit(["true"], members=2, memory="1GB", time_limit="1h", **usual)).wait()
        victim = await pool.call("nap", 3600, owner="bob", cpus=2, estimate="1h", speculative=True)
        await victim.started()
        await (await pool.submit(["true"], priority=5, **usual)).wait()
        await victim.need()
        await victim.hold("wrong input")
        await victim.set_priority(-1)
        await victim.release()
        await victim.cancel("no longer wanted")
        await victim.wait()
        await pool.drain("node1")


async def meet_faults(path):
    """Play the schedd and the startd of a machine that gives trouble, beside a real negotiator."""
    async with open_pool(path, policy=POLICY, schedd=False, seed=7) as pool:

        async def append(writer, *batch, then=None):
            landed = await trio.to_thread.run_sync(lambda: pool.log.append(batch, writer=writer))
            if then:
                async for fact in pool.events(landed.position):
                    if isinstance(fact.event, events.CycleCompleted) and not fact.refusal and getattr(fact.event, then):
                        break

        schedd, startd = "schedd:head", "startd:node2"
        await append(
            "admin", events.PoolConfigured({"MATLAB_LIMIT": "2"}), events.UserAdjusted("ann", 500.0, 2.0, 1, 8)
        )
        await append(startd, events.MachineAdvertised("node2", 4))
        job = events.JobSubmitted("6.0", "ann", 4, 60_000, attrs={"concurrencylimits": '"matlab"'})
        await append("user:ann", events.ClusterReserved(), job, then="matches")
        await append(schedd, events.ClaimRequested("6.0", 1))
        await append(startd, events.ClaimRefused("6.0", 1, "node2", "the disk is full"), then="matches")
        withdrawn = events.ClaimWithdrawn("6.0", 2, "no answer")
        await append(schedd, withdrawn, events.MachineBackedOff("node2", "it refuses jobs", 1000))
        await append("user:ann", events.JobEdited("6.0", events.JobRequest(cpus=3, estimate_ms=60_000)))
        await append("user:bob", events.JobRemoved("6.0", "it is in my way"))
        await append("admin", events.JobObserved("6.0", (events.Share("node2", 3),)))
        await append(schedd, events.MachineRestored("node2"), events.ClockTicked())
        renewal = pool.log.append([events.LeaseRenewed("startd:node3", "holder", 1000)], writer="startd:node3").position
        await append(schedd, events.LeaseLapsed("startd:node3", renewal), events.LeaseEnded("startd:node3", renewal))
        await append("admin", types.PolicyStopped("mine.py:rule", pool.status().position, "it took too long"))
        await append(schedd, types.FailedMachinesCleared("6.0"))
        await append(startd, types.CoresLent("6.0", 1, "node2"))
        await append(schedd, types.ClaimReused("6.0", 2, "node2"))
        await append("admin", types.SuccessorsChosen(0), types.LogRepaired(pool.log.head().position))
        await append("admin", events.GroupGranted("ann", "physics"))
        logged = events.JobSubmitted("9.0", "ann", group="physics", held=True, user_log="/home/ann/jobs.log")
        await append("user:ann", logged, events.JobSubmitted("9.1", "ann", attrs={"owner": '"bob"'}))
        await append(startd, events.UserLogWritten("ann", logged.user_log, 1))
        await append(schedd, events.JobPolicyFired("9.0", 0, HELD, 1, Verdict(REMOVED, "it was held for too long")))
        body = b"\x93\xc6" + bytes(4) + msgspec.msgpack.encode([[{"type": "no.such.event"}], []])[1:]
        unknown = Draft("unknown", "admin", 1, body)
        await trio.to_thread.run_sync(pool.log.commit, unknown)
        waiting = events.JobSubmitted(owner="bob", cpus=2), events.JobSubmitted(owner="bob", held=True)
        await append("user:bob", *waiting, then="reserved")


def main(prefix):
    replayed, live = Path(f"{prefix}-replay.db"), Path(f"{prefix}-live.db")
    with chdir(FOLDER), patch("socket.gethostname", return_value="head"):
        if replayed.exists() or live.exists():
            sys.exit(f"there are samples called {prefix} already, and they must stay as they are")
        replay("../traces/jobs.swf", POLICY, log=replayed)
        trio.run(run_jobs, live)
        trio.run(meet_faults, live)
        for path in (replayed, live):
            with events.open_log(path) as log:
                path.with_suffix(".json").write_text(json.dumps(contents(log), indent=2) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:] or sys.exit(__doc__))
