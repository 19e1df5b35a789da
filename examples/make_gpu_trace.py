"""Write a made-up table of training jobs for `--machines 4x32:gpus=8`. Most are short, and a few run for days.

python examples/make_gpu_trace.py gpus.csv
"""

import random
import sys
from pathlib import Path


def lines(jobs=400, seed=1):
    rng, submit = random.Random(seed), 0
    yield "submit,run,cpus,gpus"
    for _ in range(jobs):
        submit += round(rng.expovariate(1 / 1000))
        gpus = rng.choice([1, 1, 1, 1, 2, 2, 4, 8, 16])
        yield f"{submit},{min(round(rng.lognormvariate(7.5, 1.8)) + 1, 3 * 86400)},{4 * gpus},{gpus}"


if __name__ == "__main__":
    Path(sys.argv[1]).write_text("\n".join(lines()) + "\n")
