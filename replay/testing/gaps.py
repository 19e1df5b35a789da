"""Measures how much worse one policy is than another on a scenario, by one of `replay`'s figures or a user's metric."""

import math
from contextlib import closing
from typing import NamedTuple

from matchlog.errors import MatchlogError
from matchlog.replay.results.custom import MetricSource, load_metrics
from matchlog.replay.results.metrics import PLAIN_FIGURES, MetricsCollector
from matchlog.replay.results.spill import MemoryScratch
from matchlog.replay.testing.loops import with_loop_limit
from matchlog.replay.testing.player import Player
from matchlog.replay.testing.run import Run
from matchlog.replay.testing.scenario import Scenario
from matchlog.replay.traces.machines.timeline import MachineTimeline
from matchlog.runtime.loader.policy import PolicySource, load_policy
from matchlog.words import suggestion

_FIGURES = [name for name in PLAIN_FIGURES if name not in ("jobs", "starved")]


class Gap(NamedTuple):
    #: How many times worse the first figure is. It is infinite if the lower of the two should be, and is 0.
    ratio: float
    value: float
    other_value: float
    run: Run
    other_run: Run

    @property
    def scenario(self) -> Scenario:
        return self.run.scenario


class GapMeter:
    def __init__(self, policy: PolicySource, other: PolicySource, metric: MetricSource, higher_is_better: bool) -> None:
        if isinstance(metric, str) and ":" not in metric:
            self.metric = self._figure = metric.strip().lower().replace("-", "_")
            self._custom = {}
            if self.metric not in _FIGURES:
                choices = f"use {', '.join(_FIGURES)} or file.py:function"
                raise MatchlogError(f"metric {metric!r} is unknown{suggestion(metric, _FIGURES)}: {choices}")
        else:
            self._custom = load_metrics(metric)
            [self.metric] = self._custom
            self._figure = f"metrics.{self.metric}"
        self._higher_is_better = higher_is_better or self._figure == "utilization"
        self.policy, self.other = (with_loop_limit(load_policy(each)) for each in (policy, other))

    def measure(self, scenario: Scenario) -> Gap | None:
        """None if the runs cannot be compared. Raises `Breach` if a policy raises or loops."""
        players = Player(self.policy, scenario), Player(self.other, scenario)
        run, other_run = (player.play() for player in players)
        # A job that never starts has no wait, so leaving one out could only flatter a policy.
        have_same_jobs = run.starts.keys() == other_run.starts.keys() or self._figure == "unstarted"
        if not (run.finished and other_run.finished and have_same_jobs):
            return None
        value, other_value = map(self._value, players)
        if value is None or other_value is None:
            return None
        over, under = (other_value, value) if self._higher_is_better else (value, other_value)
        return Gap(over / under if under else math.inf if over else 1, value, other_value, run, other_run)

    def _value(self, player: Player) -> float | None:
        outcomes = sorted(player.outcomes, key=lambda outcome: outcome.number)
        with closing(MemoryScratch()) as scratch:
            collector = MetricsCollector(scratch, custom=self._custom)
            collector.extend(outcomes)
            machines = MachineTimeline([host.offer() for host in player.run.scenario.machines])
            value = collector.metrics(machines, exempt={each.number for each in outcomes}).figure(self._figure)
        if value is not None and value < 0:
            raise MatchlogError(f"metric {self.metric} gave {value:g}, but a ratio needs figures of 0 or more")
        return value
