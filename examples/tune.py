"""Tune a policy with Optuna on a trace's first weeks, and judge it on the later weeks, which the search never sees.

python examples/tune.py KTH-SP2.swf --split 24w --trials 40
"""

import argparse
from functools import partial
from math import log1p
from statistics import fmean

import optuna

from matchlog import History, Job, Plan
from matchlog.replay import Comparison, Workload, replay


def weighted(history: History, length: float, width: float, age: float) -> Plan:
    """EASY backfilling, with the queue in order of a weighted score."""

    def score(job: Job) -> float:
        waited = history.now - job.submitted
        return length * log1p(min(job.estimate, 1e6)) + width * log1p(job.cpus) - age * log1p(waited)

    plan, reservation = Plan(history), None
    for job in sorted(history.idle, key=score):
        if not plan.place(job) and not reservation:
            reservation = plan.reserve(job)
    return plan


def tune(workload: Workload, split: str, trials: int) -> Comparison:
    # Several draws of the first weeks keep the search from fitting one order of them.
    seen = workload.window(until=split)
    samples = [seen.resampled(seed, weeks=8).warmed_up("2d") for seed in range(3)]

    def objective(trial: optuna.Trial) -> float:
        weights = {name: trial.suggest_float(name, -1, 1) for name in ("length", "width", "age")}
        return fmean(replay(each, partial(weighted, **weights)).runs[0].mean_bounded_slowdown for each in samples)

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(objective, n_trials=trials)
    return replay(workload.window(since=split), "easy", {"tuned": partial(weighted, **study.best_params)})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("trace")
    parser.add_argument("--split", default="24w", help="the search sees only the jobs submitted before this")
    parser.add_argument("--trials", type=int, default=40)
    arguments = parser.parse_args()
    for run in tune(Workload(arguments.trace), arguments.split, arguments.trials).runs:
        print(f"{run.label}: slowdown {run.mean_bounded_slowdown:.1f}, longest wait {run.max_wait / 3600:.0f} h")
