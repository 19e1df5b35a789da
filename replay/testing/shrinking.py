"""Shrinks a failing scenario until no single simplification still fails.

Knowing what a scenario means, this needs far fewer runs than Hypothesis's shrinker, and works on one written by hand.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, product
from typing import Any, TypeVar, get_args

from msgspec.structs import fields, replace

from matchlog.replay.testing.scenario import Arrival, Host, Incident, JobAction, Scenario

T = TypeVar("T")
Part = TypeVar("Part", Host, Arrival, Incident)
Sized = TypeVar("Sized", Host, Arrival)

Cuts = Callable[[Scenario], Iterator[Scenario]]


def shrink(
    scenario: Scenario,
    fails: Callable[[Scenario], bool],
    is_late: Callable[[], bool],
    tidy: Callable[[Scenario], Scenario] = lambda scenario: scenario,
) -> bool:
    """Call `fails` on ever simpler scenarios, each after `tidy`. The last that fails is the simplest.

    Returns False if time ran out.
    """
    tried = {repr(scenario)}
    kinds: list[Cuts] = [_parts_removed, _scaled_down, _details_removed, _removed_and_resized]
    cuts = kinds[0]
    while True:
        # The kind of simplification that worked last is the likeliest to work again.
        ordered = sorted(kinds, key=lambda kind: kind is not cuts or kind is _removed_and_resized)
        for kind, candidate in ((each, tidy(simpler)) for each in ordered for simpler in each(scenario)):
            if (key := repr(candidate)) not in tried:
                if is_late():
                    return False
                tried.add(key)
                if fails(candidate):
                    scenario, cuts = candidate, kind
                    break
        else:
            return True


def _parts_removed(scenario: Scenario) -> Iterator[Scenario]:
    hosts, jobs, incidents = scenario.machines, scenario.jobs, scenario.incidents
    # Plain jobs need no ClassAds, which makes every later try several times quicker.
    yield with_parts(scenario, [replace(host, attrs={}) for host in hosts], [replace(job, attrs={}) for job in jobs])
    yield from (with_parts(scenario, hosts, fewer) for fewer in _fewer(jobs) if fewer)
    yield from (with_parts(scenario, fewer, jobs) for fewer in _fewer(hosts) if fewer)
    yield from (replace(scenario, incidents=fewer) for fewer in _fewer(incidents))
    yield from (replace(scenario, config=dict(fewer)) for fewer in _fewer(list(scenario.config.items())))
    yield from (replace(scenario, ceilings=dict(fewer)) for fewer in _fewer(list(scenario.ceilings.items())))
    yield replace(scenario, seed=0)


def _details_removed(scenario: Scenario) -> Iterator[Scenario]:
    hosts, jobs, incidents = scenario.machines, scenario.jobs, scenario.incidents
    yield from (with_parts(scenario, hosts, plainer) for plainer in _simplified(jobs))
    yield from (replace(scenario, machines=plainer) for plainer in _simplified(hosts))
    yield from (replace(scenario, incidents=plainer) for plainer in _simplified(incidents))
    yield _renumbered(scenario)


def _removed_and_resized(scenario: Scenario) -> Iterator[Scenario]:
    """Remove a machine or a job, and resize another part to make up for it."""
    hosts, jobs = scenario.machines, scenario.jobs
    for fewer_hosts in filter(None, _fewer(hosts)):
        lost = sum(host.cpus for host in hosts) - sum(host.cpus for host in fewer_hosts)
        yield from (with_parts(scenario, wider, jobs) for wider in _resized(fewer_hosts, [lost]))
        yield from (with_parts(scenario, fewer_hosts, other) for other in _resized(jobs, [-lost, -1]))
        yield with_parts(scenario, fewer_hosts, [replace(job, cpus=max(1, job.cpus - lost)) for job in jobs])
        yield from (with_parts(scenario, fewer_hosts, fewer) for fewer in _fewer(jobs) if fewer)
    for fewer_jobs in filter(None, _fewer(jobs)):
        lost = sum(job.cpus for job in jobs) - sum(job.cpus for job in fewer_jobs)
        yield from (with_parts(scenario, narrower, fewer_jobs) for narrower in _resized(hosts, [-lost, -1]))
        yield from (with_parts(scenario, hosts, wider) for wider in _resized(fewer_jobs, [lost, 1]))


def _renumbered(scenario: Scenario) -> Scenario:
    """Close the gaps in drawn names. Names that a user chose stay."""
    ids = {job.id: str(number) for number, job in enumerate(scenario.jobs, 1) if job.id.isdigit()}
    names = {host.name: f"m{n}" for n, host in enumerate(scenario.machines, 1) if re.fullmatch(r"m\d+", host.name)}
    if len(ids) < len(scenario.jobs) or len(names) < len(scenario.machines):
        return scenario
    return replace(
        scenario,
        machines=[replace(host, name=names[host.name]) for host in scenario.machines],
        jobs=[replace(job, id=ids[job.id], after=tuple(ids[each] for each in job.after)) for job in scenario.jobs],
        incidents=[replace(each, target=(ids | names)[each.target]) for each in scenario.incidents],
    )


def _resized(parts: Sequence[Sized], changes: Sequence[int]) -> Iterator[list[Sized]]:
    for index, change in product(range(len(parts)), changes):
        if (cpus := parts[index].cpus + change) > 0:
            yield _changed(parts, index, cpus=cpus)


def _changed(parts: Sequence[Any], index: int, **values: object) -> list[Any]:
    return [replace(part, **values) if place == index else part for place, part in enumerate(parts)]


def with_parts(scenario: Scenario, hosts: Sequence[Host], jobs: Sequence[Arrival]) -> Scenario:
    """The scenario with those machines and jobs, and without what refers to any others."""
    names, ids = {host.name for host in hosts}, {job.id for job in jobs}
    kept = [
        each for each in scenario.incidents if each.target in (ids if each.action in get_args(JobAction) else names)
    ]
    return replace(scenario, machines=hosts, jobs=_without_absent_parents(jobs), incidents=kept)


def _without_absent_parents(jobs: Sequence[Arrival]) -> list[Arrival]:
    """A simplification may have removed a job's parent, or moved the job ahead of it."""
    order = {job.id: (job.at, index) for index, job in enumerate(jobs)}
    return [
        replace(job, after=tuple(each for each in job.after if each in order and order[each] < order[job.id]))
        for job in jobs
    ]


def _fewer(items: Sequence[T]) -> Iterator[list[T]]:
    size = len(items)
    while size:
        for start in reversed(range(0, len(items), size)):
            yield [*items[:start], *items[start + size :]]
        size //= 2


def _scaled_down(scenario: Scenario) -> Iterator[Scenario]:
    """Changes to everything at once, which keep the order of events and what fits where."""
    for factor in (3600, 60, 10, 2):

        def less(time: float, factor: int = factor) -> float:
            return time if time <= 1 else time // factor or 1

        jobs = [
            replace(job, at=less(job.at), runs=less(job.runs), estimate=job.estimate and less(job.estimate))
            for job in scenario.jobs
        ]
        hosts = [replace(host, at=less(host.at)) for host in scenario.machines]
        incidents = [replace(incident, at=less(incident.at)) for incident in scenario.incidents]
        yield replace(scenario, machines=hosts, jobs=_without_absent_parents(jobs), incidents=incidents)
    largest = max((host.cpus for host in scenario.machines), default=1)
    ways: list[Callable[[int], int]] = [lambda cpus: (cpus + 1) // 2, lambda cpus: cpus - (cpus >= largest > 1)]
    for narrower in ways:
        hosts = [replace(host, cpus=narrower(host.cpus)) for host in scenario.machines]
        yield with_parts(scenario, hosts, [replace(job, cpus=narrower(job.cpus)) for job in scenario.jobs])


def _simplified(parts: Sequence[Part]) -> Iterator[list[Part]]:
    """One field at its default in every part, and then one field of one part made simpler."""
    defaults = {
        field.name: field.default_factory() if callable(field.default_factory) else field.default
        for part in parts[:1]
        for field in fields(part)
        if not field.required
    }
    for name, default in defaults.items():
        yield [replace(part, **{name: default}) for part in parts]
    for index in range(len(parts)):
        for name, default in ({"at": 0} | defaults).items():
            for value in chain([default], _lesser(getattr(parts[index], name), default)):
                yield _changed(parts, index, **{name: value})


def _lesser(value: Any, default: object) -> Iterator[object]:
    if isinstance(value, dict):
        yield from map(dict, _fewer(list(value.items())))
    elif isinstance(value, tuple):
        yield from map(tuple, _fewer(value))
    elif type(value) in (int, float) and value != default:
        steps = (int(value) - int(value) // part for part in (2, 4, 16, 128))
        yield from (less for less in (1, 2, *steps, int(value) - 1) if 0 < less < value)
