"""Forecast a pool from its dumps or its log, as it is and under each what-if."""

from collections.abc import Sequence
from contextlib import ExitStack
from datetime import UTC

from matchlog.errors import MatchlogError
from matchlog.events.logs import LogSource, using
from matchlog.events.model import FOREVER
from matchlog.replay.dumps.read import Dumps
from matchlog.replay.forecasting.draws import Draws, Limits
from matchlog.replay.forecasting.from_dumps import moment_of_dumps
from matchlog.replay.forecasting.from_log import moment_of_log
from matchlog.replay.forecasting.obstacles import find_obstacles
from matchlog.replay.forecasting.percentiles import Tally
from matchlog.replay.forecasting.results import Forecast, WhatIfForecast
from matchlog.replay.forecasting.selection import Selection
from matchlog.replay.simulator.conditions import parse_conditions, parse_delay
from matchlog.replay.simulator.runner import Progress
from matchlog.replay.traces import Trace
from matchlog.replay.traces.options import as_paths
from matchlog.replay.traces.reader import parse_zone
from matchlog.replay.what_if.apply import changed
from matchlog.replay.what_if.changes import KnobSource, TimeRange, WhatIfSource, read_what_ifs
from matchlog.runtime.loader.options import plain
from matchlog.runtime.loader.policy import NamedPolicy, PolicySource, load_policy
from matchlog.textfile import FilePath
from matchlog.units import Duration, Time, parse_time, parse_whole
from matchlog.words import count, seconds

_HORIZON = "30d"
_MAX_DRAWS = 10_000
#: By default there are this many futures, or as few as the least once they have taken that many events.
_DRAWS, _LEAST_DRAWS, _MOST_EVENTS = 100, 19, 100_000
#: Without `horizon`, a future is given up after this many arrivals, and two more for each job in the pool.
_MOST_ARRIVALS = 20_000


def forecast(
    log: LogSource | None = None,
    policy: PolicySource | None = None,
    *,
    at: Time | None = None,
    machines: FilePath | None = None,
    jobs: FilePath | None = None,
    history: FilePath | Sequence[FilePath] = (),
    config: FilePath | None = None,
    userprio: FilePath | None = None,
    condor_version: str | None = None,
    job: str | int | Sequence[str | int] = (),
    user: str | Sequence[str] = (),
    what_if: WhatIfSource | None = None,
    set: KnobSource = (),
    horizon: Duration | None = None,
    draws: int | None = None,
    interval: Duration | None = None,
    startup: Duration | None = None,
    seed: int = 0,
    timezone: str | None = None,
    progress: Progress | None = None,
) -> Forecast:
    """Say when each waiting job will start and each cluster will finish, in a log or in a pool's dumps.

    `at` is the moment: by default now, the end of a log that nothing writes to, or the time of the dumps. Run times
    and later arrivals are drawn from what was known by then. `policy` is by default the log's, or `htcondor`.
    `job` and `user` pick jobs or clusters. `what_if`, `set`, `interval` and `startup` are `replay`'s.
    """
    dumped = {"machines": machines, "jobs": jobs, "history": history, "config": config, "userprio": userprio}
    _check_source(log, dumped | {"condor-version": condor_version})
    at_seconds = None if at is None else parse_time("--at", at, lambda: parse_zone(timezone) if timezone else UTC)
    if at_seconds is not None and at_seconds < 0:
        raise MatchlogError(f"--at must be a time from 0 up, not {at!r}")
    horizon_ms = round(1000 * parse_delay("--horizon", _HORIZON if horizon is None else horizon))
    if draws is not None and (draws := parse_whole("--draws", plain(draws), 1)) > _MAX_DRAWS:
        raise MatchlogError(f"--draws is {draws:,}, and the limit is {_MAX_DRAWS:,}")
    what_ifs = read_what_ifs(what_if, set, timezone)
    conditions = parse_conditions(seed, interval, startup, "declared", checkpoint=False, restart_cost=0, speed=None)
    with ExitStack() as stack:
        if log is not None:
            moment = moment_of_log(stack.enter_context(using(log)), at_seconds, stack)
        else:
            assert machines is not None and jobs is not None
            dumps = Dumps(machines, jobs, config, userprio, at_seconds, condor_version)
            moment = moment_of_dumps(dumps, as_paths(history), timezone, stack)
        named = moment.own_policy() if policy is None else load_policy(policy)
        selection = Selection(moment, _as_list(job), _as_list(user))
        arrivals = _MOST_ARRIVALS + 2 * len(moment.state.jobs) if horizon is None else FOREVER
        limits, notes = Limits(moment.now_ms + horizon_ms, arrivals), moment.notes()
        span = TimeRange(moment.now_ms, limits.until_ms)
        traces = [changed(moment.trace, each, span) for each in what_ifs]

        def follow(name: str, trace: Trace, policy: NamedPolicy, draws: int | None) -> Tally:
            futures = Draws(moment, trace, policy, conditions, limits)
            tally = Tally(selection, find_obstacles(moment, trace), limits.until_ms)
            while tally.draws < (draws or (_DRAWS if tally.events < _MOST_EVENTS else _LEAST_DRAWS)):
                if progress:
                    progress(name, tally.draws, draws or _DRAWS)
                tally.add(futures.draw(tally.draws, tally.watched))
            if tally.cut_off:
                notes.append(
                    f"In {name}, {count(tally.cut_off, 'future')} had jobs still waiting after {arrivals:,} arrivals. "
                    "Those count as past the horizon: --horizon follows them further."
                )
            return tally

        baseline, others = follow("the baseline", moment.trace, named, draws), []
        for each, trace in zip(what_ifs, traces, strict=True):
            own = load_policy(each.policy) if each.policy else named
            notes += [f"In {each.name}: {note}" for note in trace.assumptions if note not in moment.trace.assumptions]
            tally = follow(each.name, trace, own, baseline.draws)
            others.append(WhatIfForecast(each.name, str(each), str(own), *tally.results()))
    times = seconds(moment.now_ms), seconds(limits.until_ms)
    return Forecast(*times, str(named), baseline.draws, len(moment.ended), *baseline.results(), others, notes)


def _check_source(log: LogSource | None, of_dumps: dict[str, object]) -> None:
    given = [name for name, value in of_dumps.items() if value]
    if log is not None and given:
        raise MatchlogError(f"--{given[0]} is for a forecast from dumps, and does not go with a log")
    if log is None and not ("machines" in given and "jobs" in given):
        raise MatchlogError("a forecast starts from a log, or from both --machines and --jobs")


def _as_list(names: str | int | Sequence[str | int]) -> list[str]:
    return [str(names)] if isinstance(names, str | int) else list(map(str, names))
