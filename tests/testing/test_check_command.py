import shlex
import subprocess
import sys

import pytest

from support.commands import matchlog


def test_a_pass_lists_what_was_checked():
    result = matchlog("check", "easy", "--property", "No-Idle-Capacity", "--examples", 3, "--json")
    assert result.status == 0
    assert result.json["properties"][-2:] == ["machine_order", "no_idle_capacity"]
    assert (result.json["ok"], result.json["examples"], result.json["failure"]) == (True, 3, None)


def test_a_failure_prints_a_timeline_and_a_command_that_works(tmp_path):
    log = tmp_path / "a failure.db"
    result = matchlog("check", "fcfs", "--property", "no_idle_capacity", "--log", log)
    assert result.status == 1
    assert "Shrunk to 1 machine and 2 jobs:" in result.out
    assert "left it waiting" in matchlog(*shlex.split(result.out.splitlines()[-1])[1:]).out
    assert matchlog("verify", log).status == 0
    assert matchlog("check", "fcfs", "--log", log).is_refusal(log, "exists already")


@pytest.mark.slow
def test_the_seed_decides_the_scenarios():
    def found(seed):
        result = matchlog("check", "fcfs", "--property", "priority_order", "--seed", seed, "--json").json
        return result["examples"], result["failure"]["timeline"]

    first = found(1)
    assert found(1) == first
    assert any(found(seed) != first for seed in range(2, 6))


def test_what_a_policy_prints_stays_out_of_the_json(tmp_path):
    (tmp_path / "loud.py").write_text(
        "import matchlog\ndef loud(h):\n    print('hello')\n    return matchlog.policies.fcfs(h)\n"
    )
    result = matchlog("check", f"{tmp_path}/loud.py:loud", "--examples", 1, "--json")
    assert result.json["ok"]
    assert "hello" in result.err


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["esay"], "did you mean easy?"),
        (["easy", "--property", "no_starvaton"], "did you mean no_starvation?"),
        (["easy", "--property", "pure"], "always checked"),
        (["easy", "--property", "share_bounds,max=1"], "property share_bounds has no option 'max'"),
        (["easy", "--property", "share_bounds,most=50"], "up to 1"),
        (["easy", "--property", "share_bounds,of=gpu"], "not 'gpu'"),
        (["easy", "--property", "priority_order,by=size"], "not 'size'"),
        (["easy", "--property", "missing.py:rule"], "missing.py"),
        (["easy", "--without", "gang"], "did you mean gangs?"),
        (["easy", "--without", "max_jobs"], "no feature"),
        (["easy", "--examples", 0], "--examples"),
        (["easy", "--log", "nowhere/failure.db"], "folder does not exist"),
        (["drf,reservations=-1"], "must be 0 or more"),
    ],
)
def test_bad_input_is_one_line(arguments, words):
    assert matchlog("check", *arguments).is_refusal(words)


def test_without_hypothesis_it_gives_the_install_command():
    program = "import sys; sys.modules['hypothesis'] = None; from matchlog.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", program, "check", "easy"], capture_output=True, text=True)
    assert done.returncode == 2
    assert 'needs the "testing" extra' in done.stderr
