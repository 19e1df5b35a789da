"""Hypothesis strategies for pools and timelines.

Each scenario switches on only some features (swarm testing), since a fault that needs a plain pool hides in a busy one.
Amounts come from short lists, so that ties and exact fits are common. The simplest value leads each list.
"""

from collections.abc import Callable, Iterable
from random import Random
from typing import TYPE_CHECKING, Any, get_args

import hypothesis
from hypothesis import strategies as st

from matchlog.errors import MatchlogError
from matchlog.replay.testing.scenario import Arrival, Host, Incident, JobAction, MachineAction, Scenario
from matchlog.words import suggestion

if TYPE_CHECKING:
    from matchlog.replay.experiments.workload import TraceSource

Progress = Callable[[str, int, int], None]

#: How many scenarios in six have each feature.
FEATURES = {
    "users": 4,
    "priorities": 3,
    "early_ends": 4,
    "overruns": 2,
    "no_estimates": 2,
    "memory": 2,
    "gpus": 2,
    "gangs": 2,
    "spread": 2,
    "affinity": 2,
    "limits": 1,
    "static": 1,
    "groups": 1,
    "speculation": 1,
    "oversized": 1,
    "failures": 2,
    "holds": 2,
    "bursts": 1,
    "quotas": 1,
    "ceilings": 1,
    "retirement": 1,
    "dependencies": 2,
}

_ACTIONS = {
    "failures": ("leave", "vacate", "fail", "drain"),
    "holds": ("hold", "remove"),
    "priorities": ("boost",),
    "speculation": ("need",),
}
_UNDOING: dict[str, JobAction | MachineAction] = {"leave": "return", "drain": "resume", "hold": "release"}
_AFFINITIES: tuple[dict[str, str], ...] = (
    {},
    {"Tag": '"a"', "Requirements": '!member("a", ChildTag)'},
    {"Tag": '"a"'},
    {},
    {"Tag": '"b"', "Rank": 'member("b", ChildTag)'},
    {"Tag": '"c"', "Requirements": '!member("c", ChildTag_by_Rack)'},
    {"Requirements": 'TARGET.Rack == "r1"'},
)

#: Hypothesis mixes in any constant of an imported module that fits a draw, so a seed's draws would vary with the
#: imports. No constant is made of these characters, which are for private use.
_ALPHABET = "".join(map(chr, range(0xF4000, 0xF4100)))


def _rows(**columns: tuple[Any, ...]) -> st.SearchStrategy[dict[str, Any]]:
    """Draw one value from each column. All come from one draw of text, which is several times quicker than many."""

    def pick(row: str) -> dict[str, Any]:
        pairs = zip(columns.items(), map(_ALPHABET.index, row), strict=True)
        return {name: values[byte * len(values) // 256] for (name, values), byte in pairs}

    return st.text(_ALPHABET, min_size=len(columns), max_size=len(columns)).map(pick)


# Every column is drawn whether or not its feature is on, so that Hypothesis can shrink each without moving the rest.
_POOL = _rows(
    unit=(1, 1, 10, 60, 3600),
    seed=(0, 1, 2, 3),
    burst=(4, 8, 12, 24),
    cap=(1, 2, 3, 4, 8),
    retires=(1, 2, 5, 20),
    **{name: (False,) * (6 - often) + (True,) * often for name, often in FEATURES.items()},
)
_HOST = _rows(
    cpus=(1, 2, 4, 2, 4, 3, 8, 8, 16, 64),
    memory=(4096, 1024, 16384, None),
    gpus=(0, 1, 2, 4),
    rack=("r1", "r2"),
    static=(False, True),
    at=(0, 0, 0, 0, 3),
)
_JOB = _rows(
    at=(0, 0, 0, 1, 1, 2, 3, 5, 10),
    runs=(1, 2, 3, 5, 10, 30),
    size=(1, 1, 2, 3, "half", "half", "whole", "whole", "over"),
    estimate=("exact", "early_ends", "early_ends", "overruns", "no_estimates"),
    owner=("u1", "u2", "u1", "u2", "u3", ""),
    priority=(0, 1, 0, 5, -1),
    memory=(0, 1024, 512, 4096, 8192),
    gpus=(0, 1, 0, 2),
    shape=("", "gangs", "spread", ""),
    peers=((1,), (2,), (1, 1), (2, 1, 1)),
    affinity=_AFFINITIES,
    extra=("", "limits", "speculation"),
    parents=((), (), (1,), (1,), (2,), (1, 2), (1, 3), (1, 2, 3)),  # By how many places they arrive before it.
)
_INCIDENT = _rows(at=(1, 0, 2, 3, 4, 6, 11), action=tuple(range(8)), target=tuple(range(12)), lasts=(None, 1, 2, 10))
_SHAPES_SEED = _rows(high=tuple(range(256)), low=tuple(range(256)))
#: These name machines, users or groups that a trace does not have.
_NOT_WITH_A_TRACE = dict.fromkeys(("affinity", "limits", "quotas", "ceilings"), False)


def expect_features(names: Iterable[str]) -> None:
    for name in names:
        if name not in FEATURES:
            known = ", ".join(FEATURES)
            raise MatchlogError(f"scenarios have no feature {name!r}{suggestion(name, FEATURES)}: they have {known}")


def scenarios(
    *, max_machines: int = 4, max_jobs: int = 12, like: "TraceSource | None" = None, **features: bool
) -> st.SearchStrategy[Scenario]:
    """Pools and timelines. Name one of `FEATURES` as False to leave it out, or as True to allow it in every scenario.

    A burst adds up to 24 copies of one job to the `max_jobs`. With `like`, machines and jobs have the shapes of
    those in that trace.
    """
    expect_features(features)
    if max_machines < 1 or max_jobs < 1:
        raise MatchlogError("a scenario needs at least one machine and one job")
    fixed: dict[str, Any] = features
    shapes = None
    if like is not None:
        from matchlog.replay.testing.shapes import Shapes  # It loads every trace reader.

        shapes = Shapes(like, {name for name, is_on in features.items() if not is_on})
        fixed, max_machines = (
            {**features, **_NOT_WITH_A_TRACE, "unit": shapes.unit},
            min(max_machines, len(shapes.hosts)),
        )
    hosts, incidents = st.lists(_HOST, min_size=1, max_size=max_machines), st.lists(_INCIDENT, max_size=4)
    # One list is too often short, and a short queue has no contention.
    jobs, more_jobs = st.lists(_JOB, min_size=1, max_size=max_jobs), st.lists(_JOB, max_size=max_jobs // 2)
    # Hypothesis spends five examples in six on near copies of the last, except within a list of unique items.
    parts = st.lists(
        st.tuples(_POOL, hosts, jobs, more_jobs, incidents, _SHAPES_SEED if shapes else st.none()),
        min_size=1,
        max_size=1,
        unique_by=id,
    )

    @st.composite
    def scenario(draw: st.DrawFn) -> Scenario:
        [(pool, hosts, jobs, more_jobs, incidents, seed)] = draw(parts)
        drawn = _scenario(pool | fixed, hosts, (jobs + more_jobs)[:max_jobs], incidents)
        return shapes.given_to(drawn, Random(repr(seed))) if shapes else drawn

    return scenario()


def draw_until(
    is_last: Callable[[Scenario, int], bool],
    among: st.SearchStrategy[Scenario] | None,
    examples: int,
    seed: int,
    progress: Progress | None,
) -> int:
    """Call `is_last` with each drawn scenario and its number, until it says so. Returns how many were drawn."""
    if examples < 1:
        raise MatchlogError(f"a search needs at least one example, not {examples}")
    tried = 0

    @hypothesis.seed(seed)
    @hypothesis.settings(
        max_examples=examples,
        phases=[hypothesis.Phase.generate],
        database=None,
        deadline=None,
        suppress_health_check=list(hypothesis.HealthCheck),
        verbosity=hypothesis.Verbosity.quiet,
    )
    @hypothesis.given(scenarios() if among is None else among)
    def attempt(scenario: Scenario) -> None:
        nonlocal tried
        tried += 1
        if progress:
            progress("check", tried, examples)
        try:
            if is_last(scenario, tried):
                raise _Stop
        except MatchlogError as error:
            raise _Stop(error) from None

    try:
        attempt()
    except _Stop as stop:
        for error in stop.args:
            raise error from error.__cause__
    return tried


class _Stop(BaseException):
    """Ends a search, with any error. Hypothesis would replay an `Exception`, and might report a flaky test."""


def _scenario(
    pool: dict[str, Any], hosts: list[dict[str, Any]], jobs: list[dict[str, Any]], incidents: list[dict[str, Any]]
) -> Scenario:
    machines = [_host(f"m{number}", row, pool) for number, row in enumerate(hosts, 1)]
    rows = sorted(jobs + jobs[-1:] * (pool["burst"] if pool["bursts"] else 0), key=lambda row: row["at"])
    arrivals = [_arrival(number, row, pool, machines) for number, row in enumerate(rows, 1)]
    script = [incident for row in incidents for incident in _incidents(row, pool, machines, arrivals)]
    config = {"LICENCE_LIMIT": "2"} if pool["limits"] else {}
    if pool["quotas"]:
        config |= {"GROUP_NAMES": "physics, biology, biology.lab", "GROUP_ACCEPT_SURPLUS_BIOLOGY.LAB": "true"}
        config |= {"GROUP_QUOTA_PHYSICS": _cap(pool, arrivals, "u1"), "GROUP_QUOTA_BIOLOGY": _cap(pool, arrivals, "u2")}
    ceilings = {"u1": int(_cap(pool, arrivals, "u1"))} if pool["ceilings"] else {}
    return Scenario(
        machines, arrivals, sorted(script, key=lambda incident: incident.at), config, pool["seed"], ceilings
    )


def _cap(pool: dict[str, Any], jobs: list[Arrival], owner: str) -> str:
    """A user's ceiling. Unless jobs may be oversized, it allows that user's largest job."""
    sizes = [job.cpus + sum(job.peers) for job in jobs if job.owner == owner and not pool["oversized"]]
    return str(max([pool["cap"], *sizes]))


def _host(name: str, row: dict[str, Any], pool: dict[str, Any]) -> Host:
    return Host(
        name,
        row["cpus"],
        {resource: row[resource] for resource in ("memory", "gpus") if pool[resource] and row[resource]},
        ({"Rack": f'"{row["rack"]}"'} if pool["affinity"] else {})
        | ({"MaxJobRetirementTime": str(pool["retires"] * pool["unit"])} if pool["retirement"] else {}),
        pool["static"] and row["static"],
        row["at"] * pool["unit"] if pool["failures"] else 0,
    )


def _arrival(number: int, row: dict[str, Any], pool: dict[str, Any], machines: list[Host]) -> Arrival:
    def has(column: str, feature: str) -> bool:
        return bool(row[column] == feature and pool[feature])

    runs = row["runs"] * pool["unit"]
    estimates = {"early_ends": runs * 3, "overruns": runs / 2, "no_estimates": None}
    is_spread = has("shape", "spread")
    most = (sum if is_spread else max)(host.cpus for host in machines)
    cpus = {"half": (most + 1) // 2, "whole": most, "over": most + 1}.get(row["size"], row["size"])
    resources = {name: row[name] for name in ("memory", "gpus") if pool[name]}
    if not pool["oversized"]:
        cpus = min(cpus, most)
        resources = {
            name: min(n, max(host.resources.get(name, 0) for host in machines)) for name, n in resources.items()
        }
    peers = row["peers"] if has("shape", "gangs") else ()
    while peers and not pool["oversized"] and cpus + sum(peers) > sum(host.cpus for host in machines):
        cpus, peers = (cpus - 1, peers) if cpus > 1 else (cpus, peers[1:])
    owner = row["owner"] if pool["users"] else "u1"
    return Arrival(
        id=str(number),
        at=row["at"] * pool["unit"],
        runs=runs,
        cpus=cpus,
        estimate=estimates[row["estimate"]] if pool.get(row["estimate"]) else runs,
        owner=owner,
        group={"u1": "physics", "u2": "biology.lab"}.get(owner, "") if pool["groups"] or pool["quotas"] else "",
        priority=row["priority"] if pool["priorities"] else 0,
        resources={name: amount for name, amount in resources.items() if amount},
        attrs=(row["affinity"] if pool["affinity"] else {})
        | ({"ConcurrencyLimits": '"licence"'} if has("extra", "limits") else {}),
        peers=peers,
        spread=is_spread,
        speculative=has("extra", "speculation"),
        after=tuple(str(number - back) for back in row["parents"] if back < number and pool["dependencies"]),
    )


def _incidents(row: dict[str, Any], pool: dict[str, Any], hosts: list[Host], jobs: list[Arrival]) -> list[Incident]:
    actions: list[Any] = [action for feature, actions in _ACTIONS.items() if pool[feature] for action in actions]
    if not actions:
        return []
    action = actions[row["action"] % len(actions)]
    job, host = jobs[row["target"] % len(jobs)], hosts[row["target"] % len(hosts)]
    since, target = (job.at, job.id) if action in get_args(JobAction) else (host.at, host.name)
    first = Incident(since + row["at"] * pool["unit"], action, target)
    if row["lasts"] is None or action not in _UNDOING:
        return [first]
    return [first, Incident(first.at + row["lasts"] * pool["unit"], _UNDOING[action], target)]
