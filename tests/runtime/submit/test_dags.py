"""DAGMan files, and `submit`'s options for dependencies and keys."""

from pathlib import Path

import pytest

from matchlog import MatchlogError
from matchlog.events import open_log
from matchlog.runtime.live.specs.dag_file import read_dag_requests
from support.commands import MATCHLOG, matchlog
from support.live import ME, daemon, lines

ECHO = "executable = /bin/echo\nx = own\narguments = $(JOB) x=$(x) y=$(y) $(DAG_PARENT_NAMES)\nqueue $(n:1)\n"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MATCHLOG_LOG", str(tmp_path / "pool.db"))
    Path("a.sub").write_text(ECHO)


def read(text):
    Path("a.dag").write_text(text)
    return read_dag_requests("a.dag", "ann", 5)


def test_nodes_get_their_parents_and_macros_as_under_dagman():
    """The arguments are those that HTCondor 23.9 gave these nodes."""
    Path("sub").mkdir()
    Path("sub/b.sub").write_text("priority = 3\n" + ECHO)
    jobs = read(
        "# A comment\nparent A Child B C\nJOB C a.sub\nJob B b.sub DIR sub\nJOB A a.sub\n"
        'VARS ALL_NODES y="all" unused="1"\nVARS A x="lost" \\\n y="a\\\\b-$(JOB)" n="2"\n'
        'VARS B APPEND x="won" +Team="\\"t\\""\n'
        "PRIORITY A 10\nPRIORITY B -2\nRETRY A 2\n"
    )
    assert [(job.id, " ".join(job.task.argv[1:]), job.after, job.priority, job.retries) for job in jobs] == [
        ("5.0", r"A x=own y=a\b-A", (), 10, 2),
        ("5.1", r"A x=own y=a\b-A", (), 10, 2),
        ("6.0", "C x=own y=all A", ("5.0", "5.1"), 0, 0),
        ("7.0", "B x=won y=all A", ("5.0", "5.1"), 3, 0),
    ]
    assert (jobs[3].task.cwd, jobs[3].ad["Team"], jobs[3].ad["DAGNodeName"]) == (str(Path("sub").absolute()), "t", "B")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("SCRIPT POST A check.sh", "does not take 'SCRIPT'"),
        ("SUBDAG EXTERNAL B b.dag", "does not take 'SUBDAG'"),
        ("JOB B a.sub DONE", "does not take 'DONE'"),
        ("JOB B {", "put it in a file"),
        ("JOB A a.sub", "'A' is taken"),
        ("JOB B b.sub", "there is no submit file b.sub"),
        ("JOB B retry.sub", r"cannot fill in \$\(RETRY\)"),
        ("RETRY A 2 UNLESS-EXIT 3", "does not take 'UNLESS-EXIT'"),
        ("RETRY A", "expected RETRY NAME COUNT"),
        ("PRIORITY A high", "expected PRIORITY"),
        ("PARENT A CHILD Z", "no JOB is named 'Z'"),
        ("PARENT A", "expected PARENT"),
        ("VARS A x=1", "in double quotes"),
        ("VARS", "in double quotes"),
        ('VARS A docker_image="x"', "does not take docker_image"),
    ],
)
def test_what_else_a_dag_holds_is_refused_with_its_line(line, cause):
    Path("retry.sub").write_text(ECHO.replace("$(y)", "$(RETRY)"))
    with pytest.raises(MatchlogError, match=f"a.dag, line 2: .*{cause}"):
        read(f"JOB A a.sub\n{line}\n")


def test_a_cycle_is_named():
    with pytest.raises(MatchlogError, match="has a cycle: 'A -> B -> A'"):
        read("JOB A a.sub\nJOB B a.sub\nPARENT A CHILD B\nPARENT B CHILD A\n")


def test_q_and_why_say_what_a_job_waits_for_and_a_key_gives_the_same_job():
    open_log("pool.db", create=True).close()
    first = matchlog("submit", "--json", "--key", "k", "-n", 2, "true").json
    assert matchlog("submit", "--json", "--key", "k", "-n", 2, "true").json == first
    assert matchlog("submit", "--key", "k/0", "false").is_refusal("belongs to job 1.0")
    assert matchlog("submit", "--after", 7, "true").is_refusal("no job 7")
    matchlog("submit", "--after", 1, "--not-before", "1h", "true")
    matchlog("submit", "--after", "1.1,2", "a.sub")
    assert "waits for jobs 1.0 and 1.1; not before" in matchlog("q", "2.0").out
    assert "It waits for jobs 1.1 and 2.0 to succeed." in matchlog("why", "3.0").out
    matchlog("rm", "1.0")
    assert "job 1.0, which it depends on, did not succeed" in matchlog("why", "3.0").out


def test_a_dag_runs_in_order_with_its_retry_and_a_command_may_wait_for_its_child():
    Path("step.sh").write_text("#!/bin/sh\necho $1 >> order\n[ $(wc -l < order) != 1 ]\n")
    Path("step.sh").chmod(0o755)
    Path("step.sub").write_text("executable = step.sh\narguments = $(JOB)\nshould_transfer_files = no\nqueue\n")
    Path("flow").write_text("JOB B step.sub\nJOB A step.sub\nPARENT A CHILD B\nRETRY A 1\n")
    with daemon("up", "--cpus", 1, "--run-as", ME):
        assert matchlog("submit", "--wait", "--getenv", *MATCHLOG, "submit", "--wait", "flow").status == 0
    assert lines("order") == ["A", "A", "B"]
