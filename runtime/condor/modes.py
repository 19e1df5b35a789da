"""`record`, `shadow` and `steer`: the three ways to run the bridge on an HTCondor pool."""

import math
import os
import threading
from collections.abc import Callable, Iterable
from contextlib import closing, nullcontext
from functools import partial
from typing import TypedDict, Unpack

from matchlog.diagnostics import logger
from matchlog.errors import MatchlogError
from matchlog.events.logs import Log, LogSource, open_log
from matchlog.runtime.condor import bindings, settings
from matchlog.runtime.condor.bridge import Bridge
from matchlog.runtime.condor.collector_poll import CollectorPoller
from matchlog.runtime.condor.gate import Scope
from matchlog.runtime.condor.poll_loop import PollLoop
from matchlog.runtime.condor.settings import Polling, Steering
from matchlog.runtime.condor.summary import Summary, Tell
from matchlog.runtime.loader.options import plain
from matchlog.runtime.loader.policy import NamedPolicy, PolicySource, load_policy
from matchlog.units import Duration, parse_seconds, parse_whole


class Options(TypedDict, total=False):
    """The options that all three modes take."""

    #: The collector's `host:port`, if not the one in HTCondor's configuration.
    pool: str | None
    #: The names of the schedds to follow, if not all of them.
    schedds: Iterable[str]
    #: Between polls.
    interval: Duration
    #: For each call to a daemon.
    timeout: Duration
    #: How long to run, if not until `stop` is set. Zero is one poll.
    duration: Duration | None
    stop: threading.Event
    #: Called with each message for the admin. By default they are logged.
    tell: Tell
    #: Called with a schedd's name after each poll, and with whether it answered.
    on_poll: Callable[[str, bool], object] | None


def record(log: LogSource, **options: Unpack[Options]) -> Summary:
    """Write what happens in a pool to a log, or carry on with one. This only reads the pool."""
    return _follow(log, None, None, 0, options)


def shadow(log: LogSource, policy: PolicySource, *, seed: int = 0, **options: Unpack[Options]) -> Summary:
    """Record, and say where a policy would have decided otherwise. This only reads the pool."""
    return _follow(log, load_policy(policy), None, seed, options)


def steer(
    log: LogSource,
    policy: PolicySource,
    *,
    users: Iterable[str] = (),
    constraint: str | None = None,
    lease: Duration = settings.DEFAULT_LEASE,
    pin_timeout: Duration = settings.DEFAULT_PIN_TIMEOUT,
    max_evictions: int = settings.DEFAULT_MAX_EVICTIONS,
    seed: int = 0,
    **options: Unpack[Options],
) -> Summary:
    """Record, and carry out a policy's plans for the gated jobs of those `users` that meet the `constraint`.

    If this stops for any reason, HTCondor schedules those jobs itself after `lease` seconds.
    It evicts at most `max_evictions` jobs a minute. With 0, the policy plans without evictions.
    """
    pin_timeout = settings.check_seconds("the pin timeout", pin_timeout)
    max_evictions = parse_whole("the most evictions a minute", max_evictions, least=0)
    steering = Steering(Scope.of(users, constraint), settings.check_lease(lease), pin_timeout, max_evictions)
    interval = settings.check_seconds("the interval", options.get("interval", settings.DEFAULT_INTERVAL))
    if interval > steering.lease / 3:
        raise MatchlogError(
            f"a lease of {steering.lease} s is too short: it must last three intervals of {interval:g} s"
        )
    return _follow(log, load_policy(policy), steering, seed, options)


def _follow(
    source: LogSource, policy: NamedPolicy | None, steering: Steering | None, seed: int, options: Options
) -> Summary:
    if unknown := options.keys() - Options.__annotations__:
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    polling = Polling(
        options.get("pool"),
        settings.names(options.get("schedds", ())),
        settings.check_seconds("the interval", options.get("interval", settings.DEFAULT_INTERVAL)),
        settings.check_seconds("the timeout", options.get("timeout", settings.DEFAULT_TIMEOUT)),
        math.inf if (duration := options.get("duration")) is None else parse_seconds("the duration", duration),
        options.get("on_poll"),
    )
    tell = options.get("tell") or logger().warning
    with closing(bindings.ChildBindings(polling.timeout)) as to_collector:
        collector = CollectorPoller(to_collector, polling.pool)
        with bindings.initial_query(polling.pool):
            collected = collector.poll()
        bindings.chosen(collected.schedds, polling.schedds)
        with nullcontext(source) if isinstance(source, Log) else open_log(os.fspath(source), create=True) as log:
            bridge = Bridge(log, policy, steering, plain(seed), tell)
            connect = partial(bindings.ChildBindings, may_write=steering is not None)
            loop = PollLoop(bridge, collector, connect, polling, steering, tell)
            loop.run(collected, options.get("stop") or threading.Event(), to_collector.close)
            return bridge.summary()
