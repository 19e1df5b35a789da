"""The archive's traces give an independent simulator's figures, to every digit that it printed."""

import re

import pytest

from support import ROOT, shared
from support.commands import matchlog

POLICIES = ("fcfs", "sjf", "easy", "conservative")
#: Kept and dropped jobs, then for each policy: mean wait / mean bounded slowdown / makespan.
FIGURES = {
    "NASA-iPSC-1993-3.1-cln": (
        (18066, 173),
        "8.081/1.0262/7949022 0.532/1.0006/7949022 4.067/1.0119/7949022 4.067/1.0119/7949022",
    ),
    "KTH-SP2-1996-2.1-cln": (
        (28467, 9),
        "353949.932/6818.3216/28779758 13339.322/135.3591/28763776 6837.485/92.7299/28763776 7319.374/89.0070/28763776",
    ),
    "SDSC-SP2-1998-4.2-cln": (
        (54034, 5681),
        "1536403.104/13860.6142/68412579 177023.263/400.3238/65689558 20576.237/88.5411/63025323 "
        "21757.698/89.4682/63033953",
    ),
    "CTC-SP2-1996-3.1-cln": (
        (77205, 17),
        "655548.457/3652.0018/30725461 322719.074/928.1267/30920388 13941.965/48.8338/29306682",
    ),
    "SDSC-BLUE-2000-4.2-cln": (
        (232536, 10770),
        "360216.679/3280.4405/86617763 18580.279/90.3107/84893266 7870.272/37.4134/84289577",
    ),
}
CASES = [
    pytest.param(
        name,
        policy,
        counts,
        expected,
        id=f"{name.rsplit('-', 3)[0]}-{policy}",
        marks=[] if (name[:3], policy) == ("KTH", "easy") else [pytest.mark.slow],
    )
    for name, (counts, figures) in FIGURES.items()
    for policy, expected in zip(POLICIES, figures.split(), strict=False)
]


def trace(name):
    return shared(f"data/public/swf/{name}.swf.gz")


@pytest.mark.parametrize(("name", "policy", "counts", "expected"), CASES)
def test_figures(name, policy, counts, expected):
    result = matchlog("replay", trace(name), "--policy", policy, "--estimates", "filled", "--json").json
    (run,) = result["runs"]
    assert (result["trace"]["jobs"], sum(result["trace"]["dropped"].values())) == counts
    assert f"{run['mean_wait']:.3f}/{run['mean_bounded_slowdown']:.4f}/{run['makespan']:.0f}" == expected


@pytest.mark.slow
def test_easy_plus_plus_gives_the_published_slowdown():
    """63.5 is from Gaussier, Glesser, Reis and Trystram, SC'15."""
    policy = f"{ROOT}/examples/easy_plus_plus.py:easy_plus_plus"
    (run,) = matchlog("replay", trace("KTH-SP2-1996-2.1-cln"), "--policy", policy, "--json").json["runs"]
    assert run["mean_bounded_slowdown"] == pytest.approx(63.5, rel=0.02)


@pytest.mark.slow
def test_wagap_replays_on_the_machine_that_it_asks_for():
    refusal = matchlog("replay", trace("wagap-2013"), "--policy", "easy")
    assert refusal.is_refusal("--machines")
    size = re.search(r"--machines (\d+x\d+)", refusal.err)[1]
    (run,) = matchlog("replay", trace("wagap-2013"), "--policy", "easy", "--machines", size, "--json").json["runs"]
    assert run["jobs"] > 17_000
    assert run["unstarted"] == 0
