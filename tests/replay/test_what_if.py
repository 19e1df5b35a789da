"""What-ifs: each change does what it says, and each mistake is refused with its line."""

import csv
import json
import re
from collections import Counter
from pathlib import Path

import pytest

from matchlog.events import JobSubmitted
from matchlog.replay import read_events, replay, verify
from matchlog.replay.traces import Trace, TraceJob, read_trace
from matchlog.replay.traces.assembly.sorted_jobs import DagNode, Factory, HoldCommand
from matchlog.replay.what_if.apply import changed
from matchlog.replay.what_if.changes import read_what_ifs
from support import ROOT
from support.commands import matchlog
from support.small_pools import job, write
from support.traces import write_generated

START = 1_772_352_000  # 2026-03-01T08:00:00Z
SLOT = (
    'Start = true\nName = "slot1@{0}.example"\nMachine = "{0}.example"\nCpus = 1\nRack = "{1}"\nRequirements = START\n'
)
MINE = """
from matchlog import Plan

def last_first(history):
    plan = Plan(history)
    for job in reversed(list(history.idle)):
        plan.place(job)
    return plan
"""
POOL = {"machines": "status", "repeats": 1}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Two slots, and three jobs of ann's and then three of bob's, of 100 s each."""
    monkeypatch.chdir(tmp_path)
    rows = [f"{number},{user},{START},100" for number, user in enumerate(["ann"] * 3 + ["bob"] * 3, 1)]
    Path("jobs.csv").write_text("\n".join(["id,owner,submit,run", *rows]))
    Path("status").write_text("\n".join([SLOT.format("n1", "r1"), SLOT.format("n2", "r2")]))
    Path("mine.py").write_text(MINE)


def run_of(toml, policy="fcfs", **options):
    Path("w.toml").write_text(f"[it]\n{toml}")
    return replay("jobs.csv", policy, what_if="w.toml", by="user", **POOL | options).runs[-1]


MEAN_WAITS = {
    "": 100,
    'add_machines = [{ like = "n1.example", count = 4 }]': 0,
    'add_machines = { like = "slot1@N1.example" }': 50,
    'add_machines = [{ like = "n1.example", count = 4, from = 2026-03-01T08:00:30Z }]': 20,
    'add_machines = [{ like = "n1.example", count = 4, from = 2026-03-01T09:00:30+01:00 }]': 20,
    "remove_machines = [{ where = 'Rack == \"r1\"' }]": 250,
    'remove_machines = [{ where = "Cpus > 0", count = 1 }]': 250,
    'remove_machines = [{ name = "n2.example", until = "2026-03-01 08:01:00" }]': 130,
    'remove_machines = [{ name = "n1.example" }]\nadd_machines = [{ like = "n1.example" }]': 100,
    "load = 2": 250,
    "set.START = 'Rack == \"r1\"'": 250,
}


@pytest.mark.parametrize(("toml", "wait"), MEAN_WAITS.items())
def test_machines_and_load_change_the_wait(toml, wait):
    run = run_of(toml)
    assert (run.mean_wait, run.changes["mean_wait"].mean) == (wait, wait - 100)


def test_a_rack_that_goes_down_evicts_its_jobs_and_comes_back():
    down = "where = 'Rack == \"r1\"', from = 2026-03-01T08:00:40Z, until = 2026-03-01T08:01:00Z"
    run = run_of(f"remove_machines = [{{ {down} }}]")
    assert (run.preemptions, run.lost_work, run.makespan) == (1, 40, 360)


def test_a_date_without_a_zone_is_in_that_of_the_trace():
    toml = 'add_machines = [{ like = "n1.example", count = 4, from = 2026-03-01T02:00:30 }]'
    assert run_of(toml, timezone="America/Chicago").mean_wait == 20


def test_jobs_that_lose_their_only_machine_count_against_the_change():
    Path("jobs.csv").write_text(f"owner,submit,run,cpus\nann,{START},10,1\nbob,{START},10,2")
    run = run_of('remove_machines = [{ where = "Cpus == 2" }]', "sjf", machines="1x1,1x2")
    assert (run.starved, run.changes["mean_wait"].verdict) == (1, "higher")
    assert "Never started: 1 more job." in run.finding


@pytest.mark.parametrize("user", ["ann", "bob"])
def test_a_users_factor_decides_who_waits(user):
    waits = {
        name: each.mean_wait for name, each in run_of(f"factors = {{ {user} = 1e6 }}", "fairshare").by["user"].items()
    }
    assert max(waits, key=waits.get) == user


QUOTAS = "GROUP_NAMES = a, b\nSHARE = {}\nGROUP_QUOTA_a = $(SHARE)\nGROUP_QUOTA_b = 1\nGROUP_ACCEPT_SURPLUS = false\n"


@pytest.mark.parametrize("toml", ["set = { SHARE = 2 }", "set.group_quota_A = 2", 'config = "other"'])
def test_knobs_act_as_the_same_lines_in_the_configuration_do(toml):
    Path("jobs.csv").write_text("owner,group,submit,run\n" + f"ann,a,{START},100\n" * 4)
    Path("config").write_text(QUOTAS.format(1)), Path("other").write_text(QUOTAS.format(2))
    run = run_of(toml, "htcondor", config="config")
    assert run.digest == replay("jobs.csv", "htcondor", config="other", **POOL).runs[0].digest
    assert run.changes["mean_wait"].verdict == "lower"


def test_another_configuration_says_what_of_it_is_not_modelled():
    Path("other").write_text("NEGOTIATOR_DEPTH_FIRST = true")
    notes = replay("jobs.csv", what_if={"new": {"config": "other"}}, **POOL).trace.assumptions
    assert "In new: These knobs are set but not modelled: NEGOTIATOR_DEPTH_FIRST." in notes


def test_a_new_interval_keeps_the_other_timers_that_the_trace_shows():
    history = ROOT / "examples/recorded-pool/history.gz"
    replay(history, set="NEGOTIATOR_INTERVAL=30", repeats=1, log="run.db")
    before, after = (
        [fact.event.knobs for fact in read_events(log, types=["pool.configured"])][-1]
        for log in ("run-htcondor.db", "run-NEGOTIATOR_INTERVAL-30-htcondor.db")
    )
    assert after == before | {"NEGOTIATOR_INTERVAL": "30"} != before


def test_a_factor_outlasts_a_dump_of_priorities_from_within_the_trace():
    dump = f'LastUpdate = {START + 1}\nName = "ann"\nPriorityFactor = 1.0\nPriority = 0.5\n'
    Path("userprio").write_text(dump)
    Path("jobs.csv").write_text(
        f"owner,submit,run\nzoe,{START},1\n" + f"ann,{START + 9},100\nbob,{START + 9},100\n" * 3
    )
    run = run_of("factors = { ann = 1e6 }", "fairshare", userprio="userprio", since=START + 5)
    assert run.by["user"]["ann"].mean_wait > run.by["user"]["bob"].mean_wait


def test_set_is_one_what_if_and_needs_no_configuration():
    knobs = "--set", "NEGOTIATOR_INTERVAL=300", "--set", "CLAIM_WORKLIFE = 0"
    result = matchlog("replay", "jobs.csv", "--machines", "status", *knobs, "--repeats", 1, "--json").json
    baseline, run = result["runs"]
    assert (baseline["what_if"], run["what_if"]) == (None, "NEGOTIATOR_INTERVAL=300,CLAIM_WORKLIFE=0")
    Path("config").write_text("NEGOTIATOR_INTERVAL = 300\nCLAIM_WORKLIFE = 0")
    assert run["digest"] == replay("jobs.csv", "htcondor", config="config", **POOL).runs[0].digest != baseline["digest"]


def test_each_what_if_runs_under_each_policy_or_under_its_own(tmp_path):
    (tmp_path / "plans").mkdir()
    Path("mine.py").rename("plans/mine.py")
    Path("plans/w.toml").write_text('[busy]\nload = 2\n[mine]\npolicy = "mine.py:last_first"')
    result = replay("jobs.csv", "fcfs", "sjf", what_if="plans/w.toml", log="run.db", csv="out.csv", **POOL)
    assert [(run.what_if, run.policy, run.against, run.log) for run in result.runs] == [
        (None, "fcfs", None, "run-fcfs.db"),
        (None, "sjf", "fcfs", "run-sjf.db"),
        ("busy", "fcfs", "fcfs", "run-busy-fcfs.db"),
        ("busy", "sjf", "sjf", "run-busy-sjf.db"),
        ("mine", "plans/mine.py:last_first", "fcfs", "run-mine-last_first.db"),
    ]
    assert verify("run-busy-sjf.db").digest == result.runs[3].digest
    with Path("out.csv").open() as file:
        assert Counter(row["what_if"] for row in csv.DictReader(file)) == {"": 12, "busy": 24, "mine": 6}


def test_python_can_give_the_same_as_a_dict():
    grow = {"grow": {"add_machines": [{"like": "n1.example", "count": 4}]}}
    result = replay("jobs.csv", "fcfs", what_if=grow, set={"CLAIM_WORKLIFE": 5}, **POOL)
    assert [run.mean_wait for run in result.runs] == [100, 0, 100]
    assert result.what_ifs == {"grow": "4 more machines like n1.example", "CLAIM_WORKLIFE=5": "CLAIM_WORKLIFE = 5"}


def test_a_file_saved_on_windows_reads_the_same():
    Path("w.toml").write_text("# Twice as busy\r\n[it]\r\nload = 2\r\n", encoding="utf-8-sig", newline="")
    assert replay("jobs.csv", "fcfs", what_if="w.toml", **POOL).runs[1].jobs == 12


#: Each file, the line that is wrong, and words from its message.
MISTAKES = [
    ("[a]\nload = 2\n\n[b]\nlaod = 2", 5, "did you mean load"),
    ("[a]\nload = 2\n[a]\nload = 3", 3, "not TOML"),
    ("[a]\nset = { A = 1,", 2, "not TOML"),
    ("# none\nload = 2", 2, "in no what-if"),
    ("[a]\nload = 0", 2, "above 0"),
    ("[a]\nload = nan", 2, "above 0"),
    ("[a]\nload = 1e9", 2, "up to 100"),
    ("[a]\nload = 0.0001", 2, "leaves none"),
    ('[a]\nload = "twice"', 2, "not 'twice'"),
    ('[a]\nadd_machines = [\n  { like = "n1.example" },\n  { like = "n3.example" },\n]', 4, "no machine 'n3.example'"),
    ('[a]\nadd_machines = [\n  { like = "n1.example", cuont = 2 },\n]', 3, "did you mean count"),
    ('[[a.add_machines]]\nlike = "n1.example"\n[[a.add_machines]]\nlike = "n1.example"\ncount = 0', 5, "from 1 up"),
    ('[a]\nadd_machines = [{ like = "n1.example", count = 10_000_000 }]', 2, "at most 1,000,000"),
    ("[a]\nadd_machines = [{ count = 2 }]", 2, "needs like"),
    ("[a]\nremove_machines = [{ where = '''\nRack ==\n\"r9\"''' }]", 2, "no machine of the pool"),
    ("[a]\nremove_machines = [{ where = 'Rack ==' }]", 2, "not a ClassAd expression"),
    ("[a]\nremove_machines = [{ where = 'true' }]", 2, "no machines"),
    ("[a]\nremove_machines = [{ where = 'true', count = 3 }]", 2, "only 2"),
    ("[a]\nremove_machines = [{ where = 'true', from = 2025-03-01 }]\n[b]\nlaod = 1", 4, "laod"),
    ("[a]\nremove_machines = [{ where = 'true', from = 2027-03-01 }]", 2, "outside the trace"),
    ("[a]\nremove_machines = [{ where = 'true', from = 2026-03-02, until = 2026-03-01 }]", 2, "later than from"),
    ("[a]\nremove_machines = [{ where = 'true', from = 'noon' }]", 2, "must be a time"),
    ("[a.factors]\nann = 2\nbobb = 2", 3, "did you mean bob"),
    ("[a]\nfactors = { ann = -1 }", 2, "above 0"),
    ("[a.set]\nCLAIM_WORKLIFE = 1\nCLAIM_WORKLIEF = 1", 3, "did you mean CLAIM_WORKLIFE"),
    ("[a.set]\nMAX_JOBS_RUNNING = 1", 2, "not a knob that replay models"),
    ("[a]\nset = { GROUP_QUOTA_nobody = 1 }", 2, "no such group"),
    ("[a]\nset = { GROUP_ACCEPT_SURPLUS = false }", 2, "needs accounting groups"),
    ("[a]\nset = { CLAIM_WORKLIFE = [1] }", 2, "must be a number"),
    ("[a]\nset = 'CLAIM_WORKLIFE=1'", 2, "must be a table"),
    ("[a]\n\nset = { PREEMPTION_RANK = '1 +' }", 3, "not an expression"),
    ("[a]\n\nset = { DEFAULT_PRIO_FACTOR = 'high' }", 3, "must be a number"),
    ("[a]\n\nset = { PRIORITY_HALFLIFE = 'long' }", 3, "must be a number"),
    ('[a]\nconfig = "absent"', 2, "no file absent"),
    ('[a]\npolicy = "mine.py:last_frist"', 2, "did you mean last_first"),
]


@pytest.mark.parametrize(("toml", "line", "words"), MISTAKES)
def test_a_mistake_is_refused_with_its_line(toml, line, words):
    Path("w.toml").write_text(toml)
    result = matchlog("replay", "jobs.csv", "--machines", "status", "--what-if", "w.toml", "--repeats", 1)
    assert result.is_refusal(f"w.toml, line {line}: ", words)


def test_a_change_that_the_policy_never_reads_is_told_from_one_that_is_too_small_to_see():
    out = matchlog("replay", "jobs.csv", "--machines", "status", "-p", "fcfs", "--set", "PRIORITY_HALFLIFE=60").out
    assert ("exactly the baseline's" in out, "0.000 to" in out) == (True, False)


def test_owners_who_share_a_submitter_cannot_have_different_factors():
    write("history", [job(1, 0, 0, 9, owner=owner, ProcId=n, AccountingGroup="prod") for n, owner in enumerate("ab")])
    result = replay("history", what_if={"it": {"factors": {"a": 1}}}, repeats=1)
    assert "In it: a and b share the submitter prod" in result.trace.assumptions[-1]
    Path("w.toml").write_text("[it.factors]\na = 1\nb = 2")
    assert matchlog("replay", "history", "--what-if", "w.toml").is_refusal("line 3: a and b share the submitter")


BAD_USAGE = {
    "--set CLAIM_WORKLIFE": "KNOB=VALUE",
    "--set CLAIM_WORKLIFE=1 --set CLAIM_WORKLIFE=2": "twice",
    "--set NO_SUCH_THING=1": "--set: NO_SUCH_THING is not a knob",
    "--what-if absent.toml": "absent.toml",
    "--what-if /dev/null": "no what-if here",
    "-p easy --repeats 0": "--repeats",
    "-p easy --repeats 1000000": "limit",
    "": "at least one policy",
}


@pytest.mark.parametrize(("arguments", "words"), BAD_USAGE.items())
def test_bad_usage_gets_one_line(arguments, words):
    assert matchlog("replay", "jobs.csv", "--machines", "status", *arguments.split()).is_refusal(words)


def at_load(trace, load):
    other = changed(trace, read_what_ifs({"it": {"load": load}})[0])
    return list(other), other.hold_commands


@pytest.mark.parametrize("load", [0.3, 1.5, 12])
def test_load_gives_that_multiple_of_the_jobs_and_the_cores_over_the_same_time(load):
    with read_trace(write_generated(Path("t.swf"), 2000)) as trace:
        before, (after, _) = list(trace), at_load(trace, load)
    assert len({job.request.id for job in after}) == len(after) == pytest.approx(load * len(before), rel=0.03)
    cores = [sum(job.request.cpus for job in jobs) for jobs in (before, after)]
    assert cores[1] == pytest.approx(load * cores[0], rel=0.05)
    assert {job.submit_ms for job in after} <= {job.submit_ms for job in before}


def test_a_copied_dag_or_factory_is_one_of_its_own():
    with Trace() as trace:
        for name, node, factory in [
            ("s#1.0", DagNode("d", children=1), None),
            ("s#2.0", DagNode("d", ("s#1.0",), 5), None),
            ("s#3.0", None, Factory(max_idle=1)),
            ("s#3.1", None, Factory(max_idle=1)),
        ]:
            trace.jobs.add(TraceJob(0, 10, JobSubmitted(name, "ann"), node=node, factory=factory))
        trace.hold_commands = [HoldCommand(0, 9, "s", "ann", "s#3"), HoldCommand(0, 9, "s", "ann")]
        jobs, commands = at_load(trace, 2)
        assert [(job.request.id, job.node and job.node.parents) for job in jobs] == [
            *(("s#10.0", ()), ("s#11.0", ()), ("s#20.0", ("s#10.0",)), ("s#21.0", ("s#11.0",))),
            *(("s#30.0", None), ("s#30.1", None), ("s#31.0", None), ("s#31.1", None)),
        ]
        assert [command.cluster for command in commands] == ["s#30", "s#31", ""]
        for load in (0.6, 1.4, 1.6):
            assert set(Counter(job.node.dag for job in at_load(trace, load)[0] if job.node).values()) <= {2}


@pytest.mark.slow
def test_every_job_of_a_busier_recording_starts():
    result = replay(ROOT / "examples/what-if/pool", what_if={"busy": {"load": 2}, "quiet": {"load": 0.5}}, repeats=1)
    baseline, busy, quiet = result.runs
    assert (busy.jobs, busy.unstarted, quiet.unstarted) == (2 * baseline.jobs, 0, 0)
    assert quiet.mean_wait < baseline.mean_wait / 2 < busy.mean_wait / 4
    assert (busy.model_error, busy.same_jobs) == (None, None)


@pytest.mark.slow
def test_the_readme_sets_the_prediction_beside_what_the_real_pool_did():
    files = ROOT / "examples/what-if"
    truth = json.loads((files / "truth.json").read_text())
    runs = replay(files / "pool", what_if=files / "what-ifs.toml", by="user").runs
    for run in runs:
        (row,) = re.findall(rf"^\| {run.what_if or 'baseline'} \|.*", (ROOT / "README.md").read_text(), re.MULTILINE)
        shown = [tuple(map(int, pair)) for pair in re.findall(r"(\d+) / \*\*(\d+)\*\*", row)]
        real = sorted(truth[run.what_if or "base"].items())
        assert shown == [(round(run.by["user"][user].mean_wait), round(wait)) for user, wait in real]
