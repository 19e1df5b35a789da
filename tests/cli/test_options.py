"""No option is dropped, and no output replaces a file of another kind."""

import pytest
import typer

from matchlog.cli.app import build
from matchlog.errors import InputError
from matchlog.replay import replay
from support.commands import matchlog
from support.samples import SAMPLES, sample

SWF = SAMPLES / "jobs.swf"


def single_options(command, words=()):
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from single_options(subcommand, (*words, name))
    for option in command.params:
        if option.param_type_name == "option" and not (option.multiple or option.is_flag):
            yield words, option


def test_every_command_refuses_a_second_value():
    for words, option in dict(single_options(typer.main.get_group(build()))).items():
        values = ["1"] * option.nargs
        result = matchlog(*words, option.opts[0], *values, option.opts[-1], *values)
        assert result.is_refusal(option.opts[0], "given 2 times")


def test_what_can_be_used_twice_is():
    result = matchlog("replay", SWF, "-p", "fcfs", "--policy", "easy", "--json", "--json").json
    assert [run["policy"] for run in result["runs"]] == ["fcfs", "easy"]


def test_a_resource_or_a_policys_option_given_twice_is_refused():
    assert matchlog("replay", SWF, "-p", "fairshare,preempt=true,preempt=false").is_refusal("twice")
    assert matchlog("inspect", SWF, "--machines", "1x8:gpu=1:gpus=2").is_refusal("twice")


@pytest.mark.parametrize(("option", "other"), [("csv", "report"), ("report", "csv")])
def test_an_output_replaces_only_an_empty_file_or_its_own_kind(option, other, tmp_path):
    (path := tmp_path / "out").touch()
    replay(SWF, "fcfs", **{option: path})
    replay(SWF, "sjf", **{option: path})
    assert "sjf" in path.read_text()
    for text in path.read_text(), sample("jobs.swf"), "<!doctype html>\n<title>Mine</title>", "policy,job\n":
        path.write_text(text)
        with pytest.raises(InputError, match="choose another name"):
            replay(SWF, "fcfs", **{other: path})
        assert path.read_text() == text
