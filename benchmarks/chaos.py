"""Put real pools through kill -9, database restarts, a failover, full disks and partitions. Needs root, on Linux.

python benchmarks/chaos.py                      # every scenario, in about ten minutes
python benchmarks/chaos.py partition --rounds 2
"""

import argparse
import shutil
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.chaos import SCENARIOS


def main() -> None:
    by_name = {scenario.__name__: scenario for scenario in SCENARIOS}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=", ".join(by_name))
    parser.add_argument("--rounds", type=int)
    options = parser.parse_args()
    if unknown := set(options.scenarios) - by_name.keys():
        parser.error(f"there is no scenario named {unknown.pop()}")
    for name in options.scenarios or by_name:
        rounds = options.rounds or SCENARIOS[by_name[name]]
        folder, began = Path(tempfile.mkdtemp(prefix="matchlog-chaos-")), time.monotonic()
        try:
            counts = by_name[name](folder, rounds)
        except Exception as error:
            error.add_note(f"The jobs' testimony and the actors' output are in {folder}")
            raise
        shutil.rmtree(folder)
        figures = "; ".join(f"{key} {value:,}" for key, value in counts.items())
        print(f"{name}: {rounds} rounds passed in {time.monotonic() - began:.0f} s; {figures}", flush=True)


if __name__ == "__main__":
    main()
