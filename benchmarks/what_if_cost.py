"""The CPU time of a what-if with ten repeats, beside that of one replay: python benchmarks/what_if_cost.py"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

EXAMPLES = Path(__file__).parent.parent / "examples"
TARGET = 12
SWF_JOBS = 10_000


def cpu_seconds(*arguments: object) -> float:
    """The CPU time of the command and its workers."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def compare(name: str, what_ifs: Path, changes: int, *arguments: object) -> None:
    replay = "-m", "matchlog", "replay", *arguments
    one = min(cpu_seconds(*replay) for _ in range(3))
    many = cpu_seconds(*replay, "--what-if", what_ifs)
    print(f"{name}: one replay {one:.1f} s, and {changes} changed and the baseline, ten times each, {many:.1f} s")
    print(f"  {many / one / changes:.1f} replays for each change (target: at most {TARGET})")
    print(f"  {many / one / (changes + 1):.1f} if the baseline counts as one too")


def main() -> None:
    compare(
        "The README's recording", EXAMPLES / "what-if/what-ifs.toml", 3, EXAMPLES / "what-if/pool", "-p", "htcondor"
    )
    with tempfile.TemporaryDirectory() as folder:
        trace, what_ifs = Path(folder, "trace.swf"), Path(folder, "grow.toml")
        cpu_seconds(EXAMPLES / "make_trace.py", trace, "--jobs", SWF_JOBS)
        what_ifs.write_text('[grow]\nadd_machines = [{ like = "m1" }]')
        compare(f"{SWF_JOBS:,} SWF jobs", what_ifs, 1, trace, "-p", "easy", "--machines", "8x8")


if __name__ == "__main__":
    main()
