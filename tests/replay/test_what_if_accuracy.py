"""What-ifs against real runs of the same workload. `benchmarks/what_if_accuracy.py` prints the full figures."""

from runpy import run_path
from statistics import fmean

from support import ROOT, shared


def test_one_recording_predicts_the_real_changes():
    folder, benchmark = shared("data/what-if"), run_path(ROOT / "benchmarks/what_if_accuracy.py")
    results = list(benchmark["measure"](folder, folder / "what-ifs.toml", repeats=3))
    assert [each.name for each in results] == ["base", "quotas", "no-surplus", "grow"]
    # So few repeats leave any one distance to chance, as one real run's is.
    assert fmean(each.distance for each in results) < 0.25
    assert benchmark["coverage"](results) >= 0.75
