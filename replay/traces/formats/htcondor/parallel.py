"""Joins a parallel job's ads, one for each `queue` statement, into a gang. Only the first records the run."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby

from msgspec.structs import replace

from matchlog.events.ads.convert import gang_of
from matchlog.replay.traces.assembly.merge import Merged


def join_procs(jobs: Iterable[Merged]) -> Iterator[Merged]:
    """`jobs` come in order of cluster and proc."""
    for _, cluster in groupby(jobs, lambda job: job.record.number and job.record.number[0]):
        gangs = defaultdict[object, list[Merged]](list)
        for job in cluster:
            if job.record.nodes and job.record.number:
                gangs[job.record.schedd, job.record.submit_ms].append(job)
            else:
                yield job
        yield from map(_joined, gangs.values())


def _joined(procs: list[Merged]) -> Merged:
    """One gang from a cluster's ads. Nodes whose ads are missing get the first ad's request."""
    record, requests = procs[0].record, [proc.record.request for proc in procs]
    first = record.request
    one_node = replace(first, members=first.members[:1])
    requests += [one_node] * (record.nodes - sum(len(request.members) or 1 for request in requests))
    if len(requests) > 1:
        record = replace(record, request=gang_of(requests))
    return Merged(record, sum(1 + proc.duplicates for proc in procs) - 1)
