"""Run the seeded fault simulation, and count what it put the pool through.

python benchmarks/fault_seeds.py                          # seeds 0 to 29,999
python benchmarks/fault_seeds.py --first 417 --seeds 1 --events
"""

import argparse
import os
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from matchlog.events.fold import facts
from support.faults import simulate


def run(seed: int) -> tuple[dict[str, str], Counter[str]]:
    outcome = simulate(seed, verify=not seed % 5)
    return outcome.violations, outcome.counts


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=30_000)
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    parser.add_argument("--events", action="store_true", help="print the first seed's log")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.seeds)
    for fact in facts(simulate(options.first).log.entries()) if options.events else ():
        print(fact.position, fact.time_ms, fact.event, fact.refusal and f"REFUSED: {fact.refusal}")
    totals: Counter[str] = Counter()
    failed, began = 0, time.monotonic()
    with ProcessPoolExecutor(options.processes) as workers:
        for seed, (violations, counts) in zip(seeds, workers.map(run, seeds, chunksize=25), strict=True):
            totals.update(counts)
            failed += bool(violations)
            for invariant, evidence in violations.items():
                print(f"seed {seed}: {invariant}, {evidence}", flush=True)
    for name, count in sorted(totals.items()):
        print(f"{count:12,}  {name}")
    cost = f"{time.monotonic() - began:.0f} s, with {os.times().children_user:.0f} s of CPU"
    print(f"{len(seeds) - failed:,} of {len(seeds):,} seeds passed in {cost}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
