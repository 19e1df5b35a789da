"""A program written against a release keeps working in every later one. See docs/compatibility.md."""

import re
import subprocess
import sys
from importlib import import_module

import pytest
from release import command_surface, python_surface, surface

import matchlog.replay
from matchlog.cli import job_actions, q
from matchlog.events import Job, JobRequest, Status
from matchlog.policies import History
from support import ROOT


@pytest.fixture(scope="module")
def current():
    return surface.current()


def unshown(listed, shown):
    """The Python names and keyword arguments of these lines that are not among the docs' words."""
    facts = surface.facts(line for line in listed if line.startswith("python "))
    names = {(subject, re.findall(r"\w+", subject)[-1]) for subject, _ in facts if not re.search("=| extends", subject)}
    positional = {(subject, fact.split()[1]) for subject, fact in facts if " as argument " in fact}
    keywords = {(subject, fact.split()[1]) for subject, fact in facts if re.fullmatch(r"takes \w+", fact)}
    return sorted(item for item in names | (keywords - positional) if item[1] not in shown)


def test_nothing_that_was_promised_has_gone(current):
    assert surface.broken(surface.promised(), current) == []


def test_the_list_is_up_to_date(current):
    assert sorted(surface.facts(current) - surface.facts(surface.promised())) == [], surface.__doc__


def test_a_user_doc_shows_every_promised_and_every_exported_name():
    assert unshown(surface.promised(), python_surface.shown_words()) == []
    assert python_surface.undocumented_exports() == []


def test_a_name_that_the_docs_stop_showing_is_noticed():
    assert set(unshown(surface.promised(), python_surface.shown_words() - {"wake_at", "userprio"})) >= {
        ("python matchlog.policies.Plan.wake_at", "wake_at"),
        ("python matchlog.replay.negotiate", "userprio"),
    }


def test_every_field_of_a_job_is_promised():
    subjects = {subject for subject, _ in surface.facts(surface.promised())}
    of_the_fold = {"awaited", "fate", "failed_ancestor", "private_result"}
    own = set(Job.__struct_fields__) - set(JobRequest.__struct_fields__) - of_the_fold
    assert {f"python matchlog.events.Job.{name}" for name in own} <= subjects
    assert "python matchlog.events.Job extends.JobRequest" in subjects


def test_a_lost_name_or_member_and_a_changed_argument_are_noticed(monkeypatch):
    def why(log, job, *policies, at):
        pass

    before = surface.lines(python_surface.items())
    monkeypatch.setattr(matchlog.replay, "why", why)
    monkeypatch.setattr(matchlog.replay, "__all__", [name for name in matchlog.replay.__all__ if name != "sweep"])
    monkeypatch.delattr(History, "running")
    assert set(surface.broken(before, surface.lines(python_surface.items()))) >= {
        "gone: python matchlog.replay.sweep",
        "gone: python matchlog.policies.History.running",
        "gone: python matchlog.replay.why takes job as argument 1",
        "new: python matchlog.replay.why requires at",
    }


@pytest.mark.parametrize(
    ("before", "after", "breaks"),
    [
        ("python m.f(a, b)", "python m.f(a, b=1, *, c=...)", []),
        ("python m.f(a=1)", "python m.f(a=2)", ["gone: python m.f defaults a to 1"]),
        ("python m.f() async", "python m.f()", ["gone: python m.f is async"]),
        ("python m: f", "python m.f | m.g(a=())", []),
        ("event e(*, a='')", "event e(*, a='', b)", ["new: event e requires b"]),
        ("command c: [--a=]", "command c: --a= [--b]", ["new: command c requires --a="]),
        ("command c: [--a=]", "command c: [--a]", ["gone: command c takes --a="]),
        ("json c | d .x[]: a b", "json c | d .x[]: a", ["gone: json c.b", "gone: json d .x[].b"]),
    ],
)
def test_only_a_change_that_stops_a_program_breaks_the_promise(before, after, breaks):
    assert surface.broken([before], [after]) == breaks


@pytest.mark.slow
def test_a_lost_flag_or_key_is_noticed(current, monkeypatch):
    monkeypatch.setitem(q.q.__annotations__, "idle", job_actions.Reason)
    monkeypatch.setattr("matchlog.cli.drain.print_json", lambda result: print("{}"))
    assert set(surface.broken(current, surface.lines(command_surface.items()))) >= {
        "gone: command matchlog q takes --idle",
        "gone: json drain.draining",
    }


def test_a_bare_import_reaches_the_subpackages():
    script = "import matchlog as m; m.replay.verify, m.events.Status, m.policies.easy, m.classad.evaluate"
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)


def test_a_status_equals_its_word():
    assert Status.HELD == "held"  # Outcomes hold the one, and views and JSON the other.


def test_the_examples_and_the_classic_policies_import_only_what_is_public():
    classics = [ROOT / f"policies/builtin/{name}.py" for name in ("fcfs", "sjf", "easy", "conservative")]
    for path in [*classics, *ROOT.glob("examples/*.py"), ROOT / "README.md"]:
        for package, names in re.findall(r"^ *from matchlog(\S*) import (.+)", path.read_text(), re.MULTILINE):
            assert package in python_surface.PACKAGES, path
            public = import_module(f"matchlog{package}").__all__
            for name in names.split(", "):
                assert name in public or f"{package}.{name}" in python_surface.PACKAGES, path
