"""Each line of a submit file is carried out, or the file is refused at that line."""

from pathlib import Path

import pytest

from matchlog import MatchlogError
from matchlog.events.model import FOREVER, Exit, Member, Transfer
from matchlog.runtime.live.specs.submit_commands import RULES
from matchlog.runtime.live.specs.submit_file import read_requests


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read(lines, warn=pytest.fail):
    queue = "" if "queue" in lines else "queue\n"
    Path("job.sub").write_text(f"executable = /bin/true\n{lines}\n{queue}", errors="surrogateescape")
    return read_requests("job.sub", "ann", warn=warn)


def refusal(lines):
    with pytest.raises(MatchlogError) as caught:
        read(lines)
    return str(caught.value)


GANG = "universe = parallel\nmachine_count = 2\n"


@pytest.mark.parametrize(
    ("lines", "number", "words"),
    [
        ("universe = local", 2, "only the vanilla"),
        ("container_image = a.sif", 2, "no containers"),
        ('+SingularityImage = "a.sif"', 2, "no containers"),
        ("checkpoint_exit_code = 85", 2, "no checkpoints"),
        ("+WantFTOnCheckpoint = true", 2, "no checkpoints"),
        ("notification = Error", 2, "no mail"),
        ("gpus_minimum_memory = 8GB", 2, "no job with request_gpus"),
        ("request_gpus = 1\ncuda_version = 11", 3, "AvailableGPUs"),
        ("box_oauth_permissions = read", 2, "no credentials"),
        ("request_walltime = 3600", 2, "allowed_execute_duration"),
        ("requst_memory = 2GB", 2, "did you mean request_memory?"),
        ("Memory = 4GB", 2, "did you mean request_memory?"),
        ("walltime = 3600", 2, "did you mean allowed_execute_duration?"),
        ("request_gpu = 1", 2, "did you mean request_gpus?"),
        ("queue\noutput = out", 3, "no job follows"),
        ("request_cpus = 2\nRequestCpus = 4", 3, "another line overrides it"),
        ("shell = echo hi", 1, "cannot be used with shell"),
        ("machine_count = 2", 2, "universe = parallel"),
        ('request_memory = "lots"', 2, "an amount"),
        ("request_memory = MemoryUsage * 2", 2, "an amount"),
        ("request_cpus = two", 2, "an amount"),
        ("request_cpus = -1", 2, "an amount"),
        ("request_lanes = -1", 2, "an amount"),
        ("transfer_input_files = https://example.org/a", 2, "no https:// URLs"),
        ('transfer_output_remaps = "a"', 2, "name = new name"),
        ('should_transfer_files = NO\ntransfer_output_remaps = "a = b"', 3, "should_transfer_files = NO"),
        ("periodic_hold = MemoryUsage > 100", 2, "never sets or measures"),
        ("allowed_execute_duration = soon", 2, "allowed_execute_duration"),
        ("allowed_job_duration = -1", 2, "allowed_job_duration"),
        ("retry_until = Typo == 1", 2, "never sets or measures"),
        ("noop_job = true\nnoop_job_exit_code = 300", 3, "from 0 to 255"),
        ("log = missing/job.log", 2, "there is no folder"),
        ("kill_sig = SIGNOPE", 2, "signal's name"),
        ("job_max_vacate_time = soon", 2, "a number"),
        ("arguments = caf\udce9", 3, "UTF-8"),
        ('+Place = "caf\udce9"', 2, "UTF-8"),
        ('+JobPrio = "high"', 2, "a number"),
        ("transfer_files = ALWAYS", 2, "obsolete"),
        ("+WantParallelScheduling = true\nmachine_count = 2", 2, "universe = parallel"),
        (GANG + '+ParallelShutdownPolicy = "WAIT_FOR_AL"', 4, "WAIT_FOR_ALL"),
        (GANG + "log = log.$(Node)", 4, "one log"),
        (GANG + "request_memory = TARGET.Memory / 2", 4, "the same on every machine"),
        (GANG + 'queue\nrequirements = Rack == "b"\nqueue', 5, "may differ only"),
    ],
)
def test_a_refusal_names_the_line_and_the_cause(lines, number, words):
    message = refusal(lines)
    assert message.startswith(f"job.sub, line {number}:") and words in message


def test_a_file_with_no_jobs_is_refused():
    assert "no jobs" in refusal("queue 0")


def test_every_command_that_is_not_built_is_refused_under_each_of_its_names():
    for name, rule in RULES.items():
        if rule.refusal:
            assert refusal(f"{name.replace('*', 'x')} = 7").startswith("job.sub, line 2:"), name


@pytest.mark.parametrize(
    "line", ["notification = Never", "run_as_owner = True", "copy_to_spool = false", "log_xml = false", "max_idle ="]
)
def test_a_value_that_asks_for_what_the_pool_does_anyway_is_taken(line):
    assert read(line)[0].task == read("")[0].task


def test_a_macro_is_the_users_own_and_one_that_nothing_uses_gets_a_warning():
    warnings = []
    (job,) = read("remote_host = far\ncolour = red\narguments = $(remote_host)", warnings.append)
    assert job.task.argv == ("/bin/true", "far")
    assert warnings == ["job.sub, line 3: colour is not a submit command, and no line uses it"]


def test_a_macro_that_is_used_may_have_a_resources_name():
    assert read("memory = 4GB\nrequest_memory = $(memory)")[0].resources["memory"] == 4096


def test_job_policy_is_handed_to_the_pool():
    (job,) = read("noop_job = true\nnoop_job_exit_code = 3\nlog = job.log\nallowed_job_duration = 5")
    assert (job.noop, job.user_log) == (Exit(3), str(Path.cwd() / "job.log"))
    assert (job.attrs["allowedjobduration"], job.time_limit_ms) == ("5", FOREVER)


def test_requests_may_be_in_quotes():
    (job,) = read('request_cpus = "2"\nrequest_memory = "2GB"\nrequest_gpus = "1"\nrequest_lanes = "3"')
    assert job.cpus == 2 and job.resources.items() >= {"memory": 2048, "gpus": 1, "lanes": 3}.items()


def test_a_variable_that_is_asked_for_by_name_is_passed(monkeypatch):
    for name, value in {"MAX_TOKENS": "512", "SORT_KEY": "date", "PASS_DIR": "/data"}.items():
        monkeypatch.setenv(name, value)
    (job,) = read("getenv = MAX_TOKENS, SORT_KEY\narguments = $ENV(PASS_DIR)")
    assert (job.task.env, job.task.argv[1:]) == ({"MAX_TOKENS": "512", "SORT_KEY": "date"}, ("/data",))


@pytest.mark.parametrize(
    ("lines", "transfer"),
    [
        ("", None),
        ("should_transfer_files = NO", None),
        ("should_transfer_files = IF_NEEDED\nwhen_to_transfer_output = ON_EXIT", None),
        ("should_transfer_files = YES\ninput = in", Transfer(inputs=("in",))),
        ("transfer_input_files = a, b c", Transfer(inputs=("a", "b c"))),
        ('transfer_output_files = ""', Transfer(outputs=())),
        (r'transfer_output_remaps = "a\=1 = b; c/ = /d"', Transfer(remaps={"a=1": "b", "c": "/d"})),
        ("when_to_transfer_output = ON_EXIT_OR_EVICT", Transfer(on_evict=True)),
        ("when_to_transfer_output = ON_SUCCESS\nsuccess_exit_code = 3", Transfer(success_exit_code=3)),
    ],
)
def test_a_job_gets_file_transfer_if_it_says_what_or_when_to_transfer(lines, transfer):
    assert read(lines)[0].task.transfer == transfer


def test_a_parallel_cluster_is_one_gang_whose_members_keep_their_own_requests_and_commands():
    sizes = "request_memory = 8\nrequest_disk = 1\n"
    (gang,) = read(f"{GANG}{sizes}arguments = a\nqueue\nmachine_count = 1\nrequest_cpus = 4\narguments = b\nqueue")
    assert gang.members == tuple(Member(cpus, {"memory": 8, "disk": 1}) for cpus in (1, 1, 4))
    assert gang.task.argv[1:] == ("a",)
    assert {rank: command.argv[1:] for rank, command in gang.task.from_rank.items()} == {2: ("b",)}
