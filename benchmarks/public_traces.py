"""How close a replay comes to each public trace that records its jobs' starts, with default options.

    python benchmarks/public_traces.py ../shared/data/public [PART_OF_A_NAME ...]

Each runs under the nearest model of its scheduler: `htcondor`, `fairshare` for Slurm, and `easy` for SWF.
"""

import argparse
import json
from pathlib import Path

from matchlog.replay import replay

POLICIES = {"sacct": "fairshare", "swf": "easy"}
#: What these files do not say themselves.
OPTIONS = {
    "history/cms-tier0-replay-kit.txt.gz": {"columns": "submit=1,start=2,run=3"},
    "swf/wagap-2013.swf.gz": {"machines": "1x1531"},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=[""])
    args = parser.parse_args()
    facts = json.loads((args.folder / "facts.json").read_text())["files"]
    names = [name for name in facts if facts[name].get("mean_wait") is not None]
    errors = []
    print("| Trace | Jobs | Policy | Recorded | Replayed | Error | Trust |\n|---|--:|---|--:|--:|--:|---|")
    for name in (name for name in names if any(part in name for part in args.parts)):
        policy = POLICIES.get(name.partition("/")[0], "htcondor")
        result = replay(args.folder / name, policy, **OPTIONS.get(name, {}))
        recorded, replayed = result.recorded.mean_wait, result.runs[0].mean_wait
        errors.append(replayed / recorded - 1 if recorded else replayed)
        figures = f"{recorded:,.0f} | {replayed:,.0f} | {errors[-1]:+.0%} | {result.trust}"
        print(f"| `{name}` | {result.trace.jobs:,} | `{policy}` | {figures} |", flush=True)
    print(f"\n{sum(abs(error) <= 0.25 for error in errors)} of {len(errors)} are within 25%.")


if __name__ == "__main__":
    main()
