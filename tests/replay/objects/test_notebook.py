"""Labels, the drawing of results, functions from a notebook's cells, and the example of a search."""

import base64
import csv
import re
import runpy
import sys
from xml.etree import ElementTree

import pytest

from matchlog import MatchlogError
from matchlog.policies import easy, fcfs
from matchlog.replay import Workload, replay
from support import ROOT
from support.commands import matchlog
from support.traces import write_generated

CELLS = [
    """
from functools import partial
from matchlog import Fold, Plan
from matchlog.replay import Workload, replay, sweep

class Facts(Fold):
    seen: int = 0

    def update(self, fact):
        self.seen += 1

POWER = 2

def sized(history, sign=1):
    plan = Plan(history)
    for job in sorted(history.idle, key=lambda job: (sign * job.cpus**POWER, history.fold(Facts).seen % job.cpus)):
        plan.place(job)
    return plan
""",
    """
workload, metrics = Workload("a.swf").scaled(0.5), {"count": lambda jobs: len(jobs)}
swept = sweep(workload, sized, vary={"sign": [1, -1]}, metrics=metrics, workers=1)
runs = replay(workload, partial(sized, sign=1), partial(sized, sign=-1), metrics=metrics).runs
assert [trial.run for trial in swept.trials] == runs, swept.trials[0].error
swept
""",
]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_generated(tmp_path / "a.swf", 40)


def test_a_label_names_a_run_everywhere(tmp_path):
    options = ["--csv", "jobs.csv", "--log", "run.db", "--repeats", "2"]
    runs = matchlog("replay", "a.swf", "-p", "old=fcfs", "-p", "new=fairshare,reservations=1", *options, "--json").json[
        "runs"
    ]
    assert [(run["label"], run["policy"], run["against"], run["log"]) for run in runs] == [
        ("old", "fcfs", None, "run-old.db"),
        ("new", "fairshare,reservations=1", "old", "run-new.db"),
    ]
    with (tmp_path / "jobs.csv").open() as file:
        assert {row["policy"] for row in csv.DictReader(file)} == {"old", "new"}
    assert re.search(r"(?m)^old +\d", matchlog("replay", "a.swf", "-p", "old=fcfs").out)


def test_a_path_with_an_equals_sign_is_no_label(tmp_path):
    (tmp_path / "rate=2").mkdir()
    (tmp_path / "rate=2/mine.py").write_text("from matchlog.policies import easy")
    assert replay("a.swf", "rate=2/mine.py:easy").runs[0].label == "rate=2/mine.py:easy"


def test_policies_of_one_name_are_told_apart():
    first, second = replay("a.swf", *(lambda history, each=each: each(history) for each in (fcfs, easy))).runs
    assert second.label == f"{first.label} (2)"


@pytest.mark.parametrize("policies", [["a=fcfs", "a=easy"], ["recorded=fcfs"], [{"": "fcfs"}], [{1: "fcfs"}]])
def test_a_label_that_would_mislead_is_refused(policies):
    with pytest.raises(MatchlogError, match="label"):
        replay("a.swf", *policies)


def test_a_comparison_draws_a_table_and_charts_and_keeps_names_as_text():
    result = replay("a.swf", "fcfs", {"<script>": "easy"})
    html = result._repr_html_()
    assert "&lt;script&gt;" in html and "<script>" not in html and f"{result.runs[1].mean_wait:.3f}" in html
    images = [base64.b64decode(text) for text in re.findall(r'base64,([^"]*)', html)]
    assert [ElementTree.fromstring(image).tag for image in images] == ["{http://www.w3.org/2000/svg}svg"] * 3
    for color in re.findall(r"background-color:(#\w+)", html):  # The table's bars are the charts' key.
        assert all(color.encode() in image for image in images)


def test_without_the_extra_it_draws_the_table_and_names_the_extra(monkeypatch):
    for name in [name for name in sys.modules if name.startswith("matchlog.replay.report")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "markupsafe", None)
    html = replay("a.swf", "fcfs").runs[0]._repr_html_()
    assert "<table" in html and "<img" not in html and "&quot;report&quot; extra" in html


@pytest.mark.slow
def test_a_real_kernel_sweeps_a_cells_function_and_draws_the_result(tmp_path, monkeypatch):
    from jupyter_client.manager import run_kernel

    for variable in "IPYTHONDIR", "JUPYTER_DATA_DIR":
        monkeypatch.setenv(variable, str(tmp_path))
    messages = []
    with run_kernel(kernel_name="python3") as kernel:
        for cell in CELLS:
            reply = kernel.execute_interactive(cell, timeout=120, output_hook=messages.append)["content"]
            assert reply["status"] == "ok", reply["evalue"]
    (shown,) = [message["content"]["data"] for message in messages if message["msg_type"] == "execute_result"]
    assert "sized,sign=-1" in shown["text/html"]


@pytest.mark.slow
def test_the_search_is_judged_on_weeks_that_it_did_not_see():
    def workload(later_run):
        """Twice a day, long jobs and then short ones queue for one core. The third week's short ones can differ."""
        rows = [
            {"submit": half_day * 43_200, "run": run, "estimate": run}
            for half_day in range(42)
            for run in (3000, 2000, 10 if half_day < 28 else later_run)
        ]
        return Workload(rows, machines="1x1")

    tune = runpy.run_path(str(ROOT / "examples/tune.py"))["tune"]
    (baseline, tuned), (_, other) = (tune(workload(later_run), "2w", trials=6).runs for later_run in (10, 500))
    assert tuned.jobs == 14 * 3 and tuned.mean_bounded_slowdown < baseline.mean_bounded_slowdown / 10
    assert other.policy == tuned.policy and other.mean_wait != tuned.mean_wait
