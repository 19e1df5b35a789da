"""How near what-ifs come to what a real pool did, from one recording of its baseline.

FOLDER has `base-1`, `base-2` and so on, and as many runs of each what-if under its name, as `record-pool` writes them.
The distance is the sum over users of the error in mean wait, over the sum of their true mean waits. `real` is that
distance from one real run to the mean of the others. `held` counts the real runs' per-user waits inside the 90% ranges.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from matchlog.classad.adfiles import stream_ads
from matchlog.replay import replay

Waits = dict[str, float]
_SCHEDULER_UNIVERSE = 7


class Accuracy(NamedTuple):
    name: str
    distance: float
    #: How many of the real runs' per-user waits the ranges hold, and how many there are.
    held: int
    waits: int
    predicted: Waits
    real: list[Waits]


def real_waits(run: Path) -> Waits:
    """Each user's mean time from QDate to JobStartDate, taken straight from the histories."""
    waits = defaultdict[str, list[float]](list)
    for history in run.glob("history*"):
        for ad, _, _ in stream_ads(history):
            if "jobstartdate" in ad.texts and ad["jobuniverse"] != _SCHEDULER_UNIVERSE:
                waits[str(ad["owner"])].append(int(ad.texts["jobstartdate"]) - int(ad.texts["qdate"]))
    return {user: fmean(each) for user, each in sorted(waits.items())}


def mean(runs: list[Waits]) -> Waits:
    return {user: fmean(run[user] for run in runs) for user in runs[0]}


def distance(predicted: Waits, true: Waits) -> float:
    return sum(abs(predicted[user] - wait) for user, wait in true.items()) / sum(true.values())


def measure(
    folder: Path, what_ifs: Path, base: str = "base-1", *, events: bool = True, repeats: int = 10, seed: int = 0
) -> Iterator[Accuracy]:
    files = folder / base
    comparison = replay(
        [*sorted(files.glob("history*")), *sorted(files.glob("events*") if events else ())],
        "htcondor",
        machines=files / "status-series.long.gz",
        config=files / "condor_config",
        userprio=files / "userprio.long",
        what_if=what_ifs,
        repeats=repeats,
        seed=seed,
        workers=1,
        by="user",
    )
    for run in comparison.runs:
        name, users = run.what_if or "base", run.by["user"]
        real = [real_waits(each) for each in sorted(folder.glob(f"{name}-[0-9]*"))]
        predicted = {user: figures.mean_wait for user, figures in users.items()}
        ranges = {user: figures.ranges["mean_wait"] for user, figures in users.items()}
        held = [ranges[user][0] <= wait <= ranges[user][1] for each in real for user, wait in each.items()]
        yield Accuracy(name, distance(predicted, mean(real)), sum(held), len(held), predicted, real)


def coverage(results: Iterable[Accuracy]) -> float:
    held, waits = map(sum, zip(*((each.held, each.waits) for each in results), strict=True))
    return float(held / waits)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    parser.add_argument("--what-if", type=Path, help="by default FOLDER/what-ifs.toml")
    parser.add_argument("--base", default="base-1", help="the one recording to replay")
    parser.add_argument("--no-events", action="store_true", help="read the histories alone")
    parser.add_argument("--repeats", type=int, default=10)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    what_ifs = args.what_if or args.folder / "what-ifs.toml"
    options = {"events": not args.no_events, "repeats": args.repeats, "seed": args.seed}
    results = list(measure(args.folder, what_ifs, args.base, **options))
    print(f"{'set-up':12}distance  real   held  each user's mean wait: predicted (real runs)")
    for name, error, held, waits, predicted, real in results:
        apart = [distance(run, mean([each for each in real if each is not run])) for run in real if len(real) > 1]
        users = (f"{user} {predicted[user]:.0f} ({' '.join(f'{run[user]:.0f}' for run in real)})" for user in real[0])
        print(f"{name:12}{error:8.2f}  {fmean(apart or [0]):.2f}  {held:2}/{waits}  {', '.join(users)}")
    print(f"The ranges hold {coverage(results):.0%} of the real runs' per-user waits.")


if __name__ == "__main__":
    main()
