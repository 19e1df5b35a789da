"""The report: the numbers behind its charts, and the page in a real browser."""

import csv
import random
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from msgspec.structs import replace

from matchlog import Plan
from matchlog.events import Share
from matchlog.replay import replay
from matchlog.replay.report.arrays import RunArrays
from matchlog.replay.report.gains import Gains
from matchlog.replay.report.timeline import IDLE, Rows, paint
from matchlog.replay.results.metrics import MetricsCollector
from matchlog.replay.results.outcomes import Outcome, Outcomes, RunSpan
from matchlog.replay.results.spill import Scratch
from matchlog.replay.traces.machines.timeline import MachineTimeline
from support.browser import chromium
from support.pools import machine
from support.traces import write_generated, write_swf

MACHINES = [machine("slot1@a", 2), machine("b", 1)]
NAMES = ["<script>alert(1)</script>", "=1+1", '"><img src=x>', "</svg>$\\frac$", "{{ 6 * 7 }}", "李雷"]


@pytest.fixture
def measured():
    def measure(*outcomes, machines=MACHINES):
        kept, collector = Outcomes(scratch), MetricsCollector(scratch)
        kept.extend(outcomes)
        collector.extend(outcomes)
        return RunArrays.of("run", kept, ["ann"], MachineTimeline(machines), 0), collector.metrics(
            MachineTimeline(MACHINES)
        )

    with closing(Scratch()) as scratch:
        yield measure


def outcome(number, owner, start, end, host="b", cpus=1, lost=()):
    """Submitted at zero. `lost` are the starts and ends of earlier runs."""
    shares = (Share(host, cpus),)
    spans = tuple(RunSpan(1000 * began, 1000 * ended, shares) for began, ended in lost)
    first_ms = spans[0].start_ms if lost else 1000 * start
    run_ms = 1000 * (end - start)
    return Outcome(number, f"j{number}", owner, "", cpus, 0, first_ms, 1000 * end, run_ms, shares, "", 0, 0, spans)


def test_curves_are_means_over_each_stretch(measured):
    run, _ = measured(outcome(0, "ann", 5, 20, "slot1@a", 2), outcome(1, "bob", 20, 30, lost=[(0, 4)]))
    edges_ms = np.linspace(0, 30_000, 4)
    assert run.cores(edges_ms) == pytest.approx([1.4, 2, 1])
    assert run.cores(edges_ms, user=0) == pytest.approx([1, 2, 0])
    assert run.queue(edges_ms) == pytest.approx([1.1, 1, 0])


def test_a_job_in_a_larger_slot_uses_only_the_cores_that_it_asked_for(measured):
    run, schedule = measured(replace(outcome(0, "ann", 0, 10, "slot1@a", 2), cpus=1))
    assert run.cores(np.array([0.0, 10_000])) / 3 == pytest.approx([schedule.utilization]) == [1 / 3]


def test_the_timeline_folds_dynamic_slots_into_their_machine(measured):
    run, _ = measured(
        outcome(0, "ann", 0, 2, "slot1_7@a"), outcome(1, "bob", 1, 3, "slot1@a"), outcome(2, "ann", 2, 3, "slot2@b")
    )
    grid = paint(run.holdings, MACHINES, Rows.of(MACHINES), np.array([500, 1500, 2500]))
    assert (grid // 2).tolist() == [[0, 0, IDLE], [IDLE, 1, 1], [IDLE, IDLE, 0]]


@pytest.mark.parametrize(("count", "cpus"), [(320, 8), (1, 100_000)])
def test_the_timeline_of_a_large_pool_is_as_full_as_the_pool(measured, count, cpus):
    machines = [machine(f"m{number}", cpus) for number in range(count)]
    run, _ = measured(*(outcome(n, "ann", 0, 1, f"m{n}", cpus // 4) for n in range(count)), machines=machines)
    grid = paint(run.holdings, machines, Rows.of(machines), np.array([500]))
    assert (grid != IDLE).mean() == pytest.approx(0.25, abs=0.02)


def gains_of(run, baseline):
    with closing(Scratch()) as scratch:
        ours, theirs = Outcomes(scratch), Outcomes(scratch)
        ours.extend(run)
        theirs.extend(baseline)
        gains = Gains.of(ours, theirs)
    rows = {key: [(c.name, c.before, c.after, c.lost, c.won) for c in each] for key, each in gains.changes.items()}
    return (gains.won, gains.sooner, gains.same, gains.later, gains.lost), rows


def never(number, owner):
    return Outcome(number, f"j{number}", owner, "", 1, 0, None, 5000, 0, (), "idle")


def test_who_gains_and_who_loses():
    before = [outcome(0, "ann", 0, 9), outcome(1, "bob", 9, 12), outcome(2, "ann", 12, 13)]
    after = [outcome(1, "bob", 0, 3), outcome(0, "ann", 3, 12), outcome(2, "ann", 12, 13)]
    assert gains_of(after, before) == (
        (0, 1, 1, 1, 0),
        {
            "user": [("bob", 9, 0, 0, 0), ("ann", 6, 7.5, 0, 0)],
            "job": [("j1 (bob)", 9, 0, 0, 0), ("j0 (ann)", 0, 3, 0, 0)],
        },
    )


def test_a_job_that_never_starts_loses_most_and_is_in_neither_mean():
    before = [outcome(0, "bob", 2, 3), outcome(1, "bob", 90, 91), outcome(2, "ann", 0, 1), never(3, "eve")]
    after = [outcome(0, "bob", 1, 2), never(1, "bob"), outcome(2, "ann", 50, 51), outcome(3, "eve", 7, 8)]
    counts, rows = gains_of([*after, outcome(4, "unrecorded", 0, 1)], before)
    assert counts == (1, 1, 0, 1, 1)
    assert rows["user"] == [("eve", None, None, 0, 1), ("ann", 0, 50, 0, 0), ("bob", 2, 1, 1, 0)]
    assert [row[0] for row in rows["job"]] == ["j3 (eve)", "j0 (bob)", "j2 (ann)", "j1 (bob)"]


def test_a_job_that_never_starts_stays_in_the_queue_after_its_run_ends(measured):
    run, _ = measured(never(0, "ann"))
    assert run.queue(np.linspace(0, 30_000, 4)) == pytest.approx([1, 1, 1])


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as opened:
        yield opened


@pytest.mark.slow
def test_the_browser_would_notice_an_error_and_a_request(browser, tmp_path):
    (tmp_path / "bad.html").write_text("<script>console.error('oh')</script><img src=absent.png>")
    console, requests = browser.open(tmp_path / "bad.html")
    assert any('"oh"' in message for message in console)
    assert requests == [(tmp_path / "absent.png").as_uri()]


@pytest.mark.slow
def test_the_page_works_offline_and_names_stay_text(browser, tmp_path):
    with (tmp_path / "<b>.csv").open("w", newline="", encoding="utf-8") as file:
        jobs = [(name, name, name, name, 0, number, 10 + number) for number, name in enumerate(NAMES)]
        csv.writer(file).writerows([("id", "owner", "group", "machine", "submit", "wait", "run"), *jobs])
    replay(tmp_path / "<b>.csv", "fcfs", "sjf", report=tmp_path / "report.html")
    assert browser.open(tmp_path / "report.html") == ([], [])
    assert browser.evaluate("document.querySelectorAll('script, img, b').length") == 0
    for part in ("#gains", "#shares .legend", "#timeline svg", "#breakdowns"):
        text = browser.evaluate(f"document.querySelector('{part}').textContent")
        assert [name for name in NAMES if name not in text] == [], part
    drawn = (
        "[...document.querySelectorAll('svg')].filter(s => s.getBBox().height > 50).map(s => s.closest('section').id)"
    )
    assert browser.evaluate(drawn) == ["load"] * 2 + ["waits"] + ["shares"] * 3 + ["timeline"] * 3
    assert browser.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_a_run_in_which_nothing_starts_still_has_a_report(tmp_path):
    replay(
        write_swf(tmp_path / "one.swf", 1, [(0, 1, 1, 1)]), lambda history: Plan(history), report=tmp_path / "r.html"
    )
    page = (tmp_path / "r.html").read_text()
    assert "nothing to compare with" in page
    assert "No job here is known to have run" in page


@pytest.mark.slow
def test_many_jobs_users_and_machines_make_a_small_file(tmp_path):
    rng = random.Random(1)
    lines = [
        f"{n // 20},{rng.randrange(9)},{rng.randint(1, 40)},u{min(rng.randrange(16), 8) % 8 or n}"
        for n in range(20_000)
    ]
    (tmp_path / "jobs.csv").write_text("\n".join(["submit,wait,run,owner", *lines]))
    replay(tmp_path / "jobs.csv", "fcfs", machines="100x4", report=tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size < 1_000_000


def test_without_the_extra_it_says_what_to_install_before_it_runs(tmp_path):
    script = "import sys; sys.modules['matplotlib'] = None; from matchlog.cli import main; main()"
    arguments = [
        "replay",
        write_generated(tmp_path / "t.swf", 5),
        "-p",
        "easy",
        "--report",
        "r.html",
        "--log",
        "run.db",
    ]
    done = subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, 'needs the "report" extra' in done.stderr) == (2, True)
    assert [path.name for path in tmp_path.iterdir()] == ["t.swf"]
