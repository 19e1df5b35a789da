"""Sweep simulated users, and print the tables of docs/figures.md. No figure depends on the machine."""

import argparse
from itertools import product
from statistics import geometric_mean, mean, median

from matchlog.replay import speculate

RUN_SECONDS = 60
GRID = {
    "cpus": (1, 4),
    "users": (2, 4, 8, 16),
    "think": (60, 240, 960),
    "batch": (5, 20),
    "change": (0.1, 0.6),
}
POLICIES = ("speculative", "speculative,preempt=false")
BASELINES = ("one at a time", "unlabelled batches")
#: Seconds. A response can be exactly 0, and a ratio needs a divisor.
FLOOR = 0.001


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--results", type=int, default=40, help="how many results each user needs")
    results = parser.parse_args().results
    settings = [dict(zip(GRID, values, strict=True)) for values in product(*GRID.values())]
    sweep = [
        speculate(*POLICIES, results=results, run=RUN_SECONDS, seed=seed, **setting).runs
        for seed, setting in enumerate(settings)
    ]
    print(f"{len(settings)} settings\n")
    names = [*(f"`fcfs`, {style}" for style in BASELINES), *(f"`{policy}`" for policy in POLICIES)]
    table(
        ["Policy and users", "Visible response", "Wasted work"],
        [
            [
                name,
                f"{mean(runs[index].mean_visible_response for runs in sweep):.0f} s",
                f"{mean(runs[index].wasted_fraction for runs in sweep):.1%}",
            ]
            for index, name in enumerate(names)
        ],
    )
    table(
        ["Policy", "Against `fcfs` with", "Geometric mean", "Median", "At least twice as good", "Worse", "Worst"],
        [
            [names[ours], style, *summary([gain(runs, ours, theirs) for runs in sweep])]
            for ours in (2, 3)
            for theirs, style in enumerate(BASELINES)
        ],
    )
    bands = {"under 0.5": (0, 0.5), "0.5 to 1.5": (0.5, 1.5), "over 1.5": (1.5, float("inf"))}
    rows = []
    for band, (least, most) in bands.items():
        part = [runs for runs, setting in zip(sweep, settings, strict=True) if least <= load(setting) < most]
        gains = [geometric_mean(gain(runs, 2, theirs) for runs in part) for theirs in range(len(BASELINES))]
        rows.append([band, str(len(part)), *(f"{each:.2f}" for each in gains)])
    table(["Load", "Settings", *(f"Against {style}" for style in BASELINES)], rows)


def gain(runs, ours, theirs):
    return max(FLOOR, runs[theirs].mean_visible_response) / max(FLOOR, runs[ours].mean_visible_response)


def load(setting):
    """The part of the pool that needed work would take if nobody ever queued."""
    return setting["users"] * RUN_SECONDS / (RUN_SECONDS + setting["think"]) / setting["cpus"]


def summary(gains):
    return [
        f"{geometric_mean(gains):.2f}",
        f"{median(gains):.2f}",
        f"{mean(each >= 2 for each in gains):.0%}",
        f"{mean(each < 1 for each in gains):.0%}",
        f"{min(gains):.2f}",
    ]


def table(headings, rows):
    for row in [headings, ["---"] * len(headings), *rows]:
        print(f"| {' | '.join(row)} |")
    print()


if __name__ == "__main__":
    main()
