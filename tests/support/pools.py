"""Small pools, built from events: one cycle's history, or a whole run in virtual time."""

from dataclasses import dataclass

from matchlog.classad import parse_ad
from matchlog.events import (
    JobObserved,
    JobSubmitted,
    MachineAdvertised,
    Member,
    MemoryLog,
    PolicyChosen,
    Share,
    Status,
)
from matchlog.events.ads.convert import gang_of
from matchlog.events.model import FOREVER
from matchlog.replay.simulator.arrivals import TraceArrivals
from matchlog.replay.simulator.driver import VirtualPool
from matchlog.replay.simulator.log_writer import SimulatedLogWriter
from matchlog.replay.traces import TraceJob
from matchlog.runtime.loader.policy import load_policy


def machine(name, cpus=1, ad="", static=False, **resources):
    """`ad` is the inside of a new-syntax ClassAd."""
    return MachineAdvertised(name, cpus, resources, static, parse_ad(f"[{ad}]").texts)


def job(name, cpus=1, ad="", estimate=None, owner="ann", group="", priority=0, spread=False, **resources):
    estimate_ms = FOREVER if estimate is None else round(estimate * 1000)
    attrs = parse_ad(f"[{ad}]").texts
    return JobSubmitted(str(name), owner, cpus, estimate_ms, spread, resources, group, priority, attrs)


def gang(name, sizes, **rest):
    members = [size if isinstance(size, Member) else Member(size) for size in sizes]
    return gang_of([job(name, member.cpus, **rest, **member.resources) for member in members])


def running(request, on):
    """The events for a job that already runs on a machine."""
    return [request, JobObserved(request.id, (Share(on, request.cpus, request.resources),))]


def history_of(*events, now=0):
    return runner_of(*events, now=now).history


def runner_of(*events, now=0):
    return writer_of(*events, now=now).runner


def writer_of(*events, now=0):
    """A log writer after those events, or lists of events, none of which may be refused."""
    writer = SimulatedLogWriter(MemoryLog())
    writer.watchers.append(_expect_no_refusal)
    for item in [PolicyChosen("test"), *events]:
        for event in item if isinstance(item, list) else [item]:
            writer.append(event, now * 1000)
    return writer


def _expect_no_refusal(fact):
    assert not fact.refusal, fact


def placements(plan):
    """Job id to machine name, in order of placement."""
    return {job_id: match.machine for job_id, match in plan.matches.items()}


@dataclass
class Run:
    log: MemoryLog
    facts: list
    #: Job id to the time of its last start, and to the machines of that start.
    starts: dict
    machines: dict


def simulate(policy, setup, arrivals, script=(), snapshot_every=None):
    """Run (submit time, run time, request) arrivals and (time, event) steps. Times are seconds."""
    run = Run(MemoryLog(), [], {}, {})
    writer = SimulatedLogWriter(run.log, snapshot_every)
    writer.watchers.append(run.facts.append)
    jobs = [TraceJob(round(submit * 1000), round(length * 1000), request) for submit, length, request in arrivals]
    pool = VirtualPool(writer, load_policy(policy), setup, TraceArrivals(sorted(jobs, key=lambda job: job.submit_ms)))
    for time, event in script:
        pool.schedule(round(time * 1000), event)
    pool.run()
    for changed in (each for fact in run.facts for each in fact.jobs if each.status is Status.RUNNING):
        if changed.shares == changed.match.shares:
            run.starts[changed.id], run.machines[changed.id] = changed.started, changed.machines
    return run
