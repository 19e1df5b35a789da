"""A replay as a Gymnasium environment, in which the agent picks the next job to start. It needs the `gym` extra."""

from collections.abc import Callable, Hashable
from itertools import islice
from typing import Any, Literal, cast

import numpy as np
from numpy.typing import NDArray

from matchlog.errors import MatchlogError, MissingExtra
from matchlog.events import Fact, Job, Match, Status
from matchlog.policies import History, Plan
from matchlog.replay.experiments.simulation import Simulation
from matchlog.replay.experiments.workload import TraceSource, Workload
from matchlog.replay.results.outcomes import SLOWDOWN_BOUND_MS
from matchlog.replay.traces import ReadOptions
from matchlog.units import parse_whole

try:
    import gymnasium
except ModuleNotFoundError:
    raise MissingExtra("matchlog.replay.gym", "gym") from None

__all__ = ["PoolEnv"]

Observation = dict[str, NDArray[np.float32]]
Reward = Literal["wait", "slowdown"]

_RESOURCES = ("cpus", "memory", "gpus")
_WAITING = (Status.IDLE, Status.MATCHED, Status.CLAIMING)
_HOUR_MS = 3_600_000


class PoolEnv(gymnasium.Env[Observation, np.int64]):
    """An episode is one replay. There is a step whenever one of the first `window` waiting jobs could start.

    Action `i` starts job `i` of the window. If that job does not fit, or the action is `window`, the cycle ends. With
    `backfill`, a job that does not fit is first given a reservation, and others start around it.
    `trace` may be a function of the environment's random generator, which draws each episode's workload.
    `options` are `Simulation`'s.
    """

    #: The cycle that the agent is in, its plan so far, and the jobs in the window, for an observation of your own.
    history: History
    plan: Plan
    jobs: list[Job]

    def __init__(
        self,
        trace: TraceSource | Callable[[np.random.Generator], TraceSource],
        *,
        window: int = 32,
        backfill: bool = False,
        reward: Reward = "wait",
        **options: Any,
    ) -> None:
        if reward not in ("wait", "slowdown"):
            raise MatchlogError(f'reward is "wait" or "slowdown", not {reward!r:.60}')
        self._window, self._backfills, self._reward = parse_whole("window", window, 1), backfill, reward
        if not callable(trace):  # It is read once, and not for each episode.
            trace = Workload(
                trace, **{name: options.pop(name) for name in ReadOptions.__struct_fields__ & options.keys()}
            )
        self._trace, self._options = trace, options
        self._simulation: Simulation | None = None
        self._fits: list[bool] = []
        self.action_space = gymnasium.spaces.Discrete(self._window + 1)
        boxes = {name: gymnasium.spaces.Box(0, 1, values.shape) for name, values in self._blank().items()}
        self.observation_space = cast("gymnasium.Space[Observation]", gymnasium.spaces.Dict(dict(boxes)))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """`options` are more of `Simulation`'s, for this episode alone, such as `log`."""
        super().reset(seed=seed)
        trace = self._trace(self.np_random) if callable(self._trace) else self._trace
        simulation = self._simulation = Simulation(trace, **self._options | (options or {}))
        self._cost = _Cost(self._reward)
        simulation.watch(self._cost.update)
        if not self._next_choice(simulation):
            raise MatchlogError("no job of this trace can start, so an agent has nothing to choose")
        return self._observe(), {"action_mask": self.action_masks()}

    def step(self, action: np.int64) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        """The last step's info has the episode's `run`, with the figures that `replay` gives."""
        if (simulation := self._simulation) is None:
            raise gymnasium.error.ResetNeeded("the episode is over, or has not begun: call reset()")
        if not self.action_space.contains(action):
            raise gymnasium.error.InvalidAction(f"an action is a whole number from 0 to {self._window}, not {action!r}")
        job = self.jobs[action] if action < len(self.jobs) else None
        if job is not None and self.plan.place(job):
            if self._fill_window():
                return self._observe(), 0.0, False, False, {"action_mask": self.action_masks()}
        elif job is not None and self._backfills and self.plan.reserve(job):
            for other in self.plan.startable():
                self.plan.place(other)
        self._end_cycle(simulation)
        if self._next_choice(simulation):
            return self._observe(), -self._cost.take(), False, False, {"action_mask": self.action_masks()}
        self._simulation, self.jobs, self._fits = None, [], []
        info = {"action_mask": self.action_masks(), "run": simulation.result()}
        return self._blank(), -self._cost.take(), True, False, info

    def action_masks(self) -> NDArray[np.int8]:
        """1 for each action that is not just another way to end the cycle."""
        mask = np.zeros(self._window + 1, np.int8)
        mask[: len(self._fits)] = self._backfills or self._fits
        mask[-1] = 1
        return mask

    def close(self) -> None:
        self._simulation = None

    def _next_choice(self, simulation: Simulation) -> bool:
        """Go on to the next cycle in which a job of the window fits. False if there is none."""
        while (history := simulation.next_cycle()) is not None:
            self.history, self.plan = history, Plan(history)
            if self._fill_window():
                return True
            self._end_cycle(simulation)
        return False

    def _end_cycle(self, simulation: Simulation) -> None:
        """An empty pool starts its oldest job that fits, or else an agent could gain by never starting any."""
        if not (self.plan.matches or self.history.running):
            any(map(self.plan.place, self.plan.startable()))
        simulation.apply(self.plan)

    def _fill_window(self) -> bool:
        """Returns whether any job in it fits."""
        plan, fits = self.plan, dict[Hashable, bool]()
        self.jobs = list(islice((job for job in self.history.idle if job.id not in plan.matches), self._window))
        shapes = list(map(plan.shape, self.jobs))
        for shape, job in dict(zip(shapes, self.jobs, strict=True)).items():
            offered: list[Match] = []
            if job.cpus <= plan.free_cpus:
                plan.place(job, accept=offered.append)  # That returns None, which refuses the match.
            fits[shape] = bool(offered)
        self._fits = [fits[shape] for shape in shapes]
        return any(self._fits)

    def _blank(self) -> Observation:
        shapes = {"jobs": (self._window, len(_RESOURCES) + 5), "pool": (len(_RESOURCES) + 1,)}
        return {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}

    def _observe(self) -> Observation:
        """A job's row is 1, whether it fits, its part of each resource, and its estimate, wait and attained time."""
        observation, now, machines = self._blank(), self.history.now, self.plan.machines
        totals = np.array([_amounts(machine.cpus, machine.resources) for machine in machines]).sum(0)
        used = np.array([_amounts(machine.cpus - machine.free_cpus, machine.used) for machine in machines]).sum(0)
        per_unit = np.divide(1, totals, out=np.zeros(len(totals)), where=totals > 0)
        rows = observation["jobs"][: len(self.jobs)]
        rows[:, 0], rows[:, 1] = 1, self._fits
        rows[:, 2:-3] = per_unit * [_amounts(job.cpus, job.resources) for job in self.jobs]
        hours = np.array([(job.estimate, now - job.submitted, job.attained) for job in self.jobs]) / 3600
        rows[:, -3:] = 1 - 1 / (1 + hours)
        waiting = len(self.history.idle) - len(self.plan.matches)
        observation["pool"][:] = *(per_unit * (totals - used)), waiting / (waiting + self._window)
        return {name: values.clip(0, 1) for name, values in observation.items()}


def _amounts(cpus: int, resources: dict[str, int]) -> list[float]:
    return [float(cpus), *(float(resources.get(name, 0)) for name in _RESOURCES[1:])]


class _Cost:
    """Adds up the hours that jobs wait for a machine, or the bounded slowdown of each job as it completes."""

    def __init__(self, reward: Reward) -> None:
        self._reward = reward
        self._waiting: set[str] = set()
        self._time_ms = 0
        self._total = 0.0

    def update(self, fact: Fact) -> None:
        if self._reward == "wait":
            self._total += len(self._waiting) * (fact.time_ms - self._time_ms) / _HOUR_MS
        self._time_ms = fact.time_ms
        for job in fact.jobs:
            (self._waiting.add if job.status in _WAITING else self._waiting.discard)(job.id)
            if self._reward == "slowdown" and job.status is Status.COMPLETED:
                run_ms = max(fact.time_ms - job.started_ms, SLOWDOWN_BOUND_MS)
                self._total += max(1, (fact.time_ms - job.submitted_ms) / run_ms)

    def take(self) -> float:
        total, self._total = self._total, 0.0
        return total


gymnasium.register("matchlog/Pool-v0", entry_point="matchlog.replay.gym:PoolEnv")
