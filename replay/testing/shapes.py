"""The machines and jobs of a real trace, from which scenarios can take their shapes."""

from collections.abc import Container
from random import Random
from statistics import median

from msgspec.structs import replace

from matchlog.errors import InputError
from matchlog.events.model import FOREVER, UNMETERED
from matchlog.replay.experiments.workload import TraceSource, Workload
from matchlog.replay.testing.scenario import Arrival, Host, Scenario
from matchlog.replay.traces import TraceJob

_MOST_JOBS = 2000
#: A drawn machine has at most this many times the cores of the widest job. In a few whole machines no job would wait.
_ROOM = (1, 2, 3, 4)


class Shapes:
    """A sample of a trace, without the features that are `left_out`."""

    def __init__(self, source: TraceSource, left_out: Container[str]) -> None:
        workload = Workload(source)
        trace = workload.trace
        if not trace.machines:
            raise InputError(f"it names no machines: give --machines, {trace.machines_hint}", workload.origin)
        self.hosts = [
            Host("", each.cpus, _kept(each.resources, left_out), static=each.static and "static" not in left_out)
            for each in trace.machines
        ]
        taken = set(Random(0).sample(range(len(trace)), min(len(trace), _MOST_JOBS)))
        self._jobs = [_shape(job, left_out) for number, job in enumerate(trace) if number in taken]
        #: The step between arrivals and incidents, in seconds. Several fall within a typical run.
        self.unit = max(1, round(median(job.runs for job in self._jobs) / 5))

    def given_to(self, scenario: Scenario, random: Random) -> Scenario:
        """The same names, times and incidents, with machines from the trace, and jobs from it that fit them."""
        drawn = random.sample(self.hosts, len(scenario.machines))
        fitting = [job for job in self._jobs if _fits(job, drawn)] or self._jobs
        jobs = [
            replace(random.choice(fitting), id=job.id, at=job.at, speculative=job.speculative, after=job.after)
            for job in scenario.jobs
        ]
        most = random.choice(_ROOM) * max(job.cpus + sum(job.peers) for job in jobs)
        hosts = [
            replace(shape, name=host.name, at=host.at, attrs=host.attrs, cpus=min(shape.cpus, most))
            for shape, host in zip(drawn, scenario.machines, strict=True)
        ]
        return replace(scenario, machines=hosts, jobs=jobs)


def _shape(job: TraceJob, left_out: Container[str]) -> Arrival:
    request = job.request
    first, *others = request.members or [request]
    shape = Arrival(
        "",
        runs=_whole_seconds(job.run_ms),
        cpus=first.cpus,
        estimate=None if request.estimate_ms >= FOREVER else _whole_seconds(request.estimate_ms),
        owner="u1" if "users" in left_out else request.owner,
        group="" if "groups" in left_out else request.group,
        priority=0 if "priorities" in left_out else request.priority,
        resources=_kept(first.resources, left_out),
        peers=() if "gangs" in left_out else tuple(member.cpus for member in others),
        spread=request.spread and "spread" not in left_out,
    )
    return replace(shape, estimate=shape.runs) if shape.estimate_feature in left_out else shape


def _whole_seconds(time_ms: int) -> int:
    return max(1, round(time_ms / 1000))


def _kept(resources: dict[str, int], left_out: Container[str]) -> dict[str, int]:
    return {name: amount for name, amount in resources.items() if amount and name not in left_out}


def _fits(job: Arrival, hosts: list[Host]) -> bool:
    def has_resources(host: Host) -> bool:
        return all(host.resources.get(name, FOREVER * (name in UNMETERED)) >= n for name, n in job.resources.items())

    cores = [host.cpus for host in hosts if has_resources(host)]
    return sum(cores) >= job.cpus + sum(job.peers) and (job.spread or max(cores) >= job.cpus)
