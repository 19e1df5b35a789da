"""A bad option is refused when the policy is loaded, and not in every cycle."""

import sys
from functools import partial

import pytest

from matchlog import MatchlogError
from matchlog.runtime.loader.policy import load_policy


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("fairshare,fill=wide", "option fill must be breadth or depth, not 'wide'"),
        ("fairshare,job_order=3", "option job_order must be a function"),
        ("fairshare,fil=depth", "did you mean fill"),
        ("mine.py", "as in mine.py:function"),
        ("builtins:dict", "policy builtins:dict "),
        (["easy"], "a name or a function"),
        (partial(lambda weight, history: None, 3), "bind options by keyword"),
    ],
)
def test_a_bad_option_is_refused(source, complaint):
    with pytest.raises(MatchlogError, match=complaint):
        load_policy(source)


@pytest.mark.parametrize("option", ["fill=depth", "fill=none", "job_order=none"])
def test_a_good_option_is_recorded(option):
    assert str(load_policy(f"fairshare,{option}")) == f"fairshare,{option}"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "typed.py").write_text(
        "def policy(history, user: str = '', group='', limit: float | None = None, depth: int | None = 1):\n"
        "    return locals()"
    )
    return tmp_path


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("user", "12", "12"),
        ("user", "'12'", "12"),
        ("user", "cms:prod", "cms:prod"),
        ("group", "1.10", "1.10"),
        ("limit", "1e3", 1000),
        ("depth", "none", None),
    ],
)
def test_an_option_is_read_as_the_type_that_it_declares(key, text, value):
    assert load_policy(f"typed.py:policy,{key}={text}").function(None)[key] == value


@pytest.mark.usefixtures("folder")
def test_a_number_that_may_be_left_out_is_still_a_number():
    with pytest.raises(MatchlogError, match="limit must be a number, not '1h'"):
        load_policy("typed.py:policy,limit=1h")


@pytest.mark.parametrize("made", ["partial(fairshare, fill={!r})", "fairshare if {!r} else None"])
def test_the_source_hash_covers_a_file_that_only_builds_the_policy(folder, made):
    def hash_with(fill):
        imports = "from functools import partial\nfrom matchlog.policies import fairshare\n"
        (folder / "built.py").write_text(f"{imports}policy = {made.format(fill)}")
        return load_policy("built.py:policy").source_hash

    assert hash_with("depth") == hash_with("depth") != hash_with("breadth")


@pytest.mark.parametrize(("name", "file"), [("weights", "weights.py"), ("tuning", "tuning/__init__.py")])
def test_policies_in_two_folders_each_import_their_own_neighbour(folder, name, file):
    for version in "12":
        (folder / version / file).parent.mkdir(parents=True)
        (folder / version / file).write_text(f"VERSION = {version}")
        (folder / version / "mine.py").write_text(f"import {name}\ndef policy(history): return {name}.VERSION")
    loaded = [load_policy(f"{version}/mine.py:policy") for version in "121"]
    assert [policy.function(None) for policy in loaded] == [1, 2, 1]


@pytest.mark.parametrize(
    ("text", "value"), [("[1, 2, 3]", [1, 2, 3]), ("'a,b=c'", "a,b=c"), ("(Memory > 3)", "(Memory > 3)")]
)
def test_a_comma_inside_a_literal_starts_no_option(folder, text, value):
    (folder / "any.py").write_text("def policy(history, first, second):\n    return first, second")
    assert load_policy(f"any.py:policy,first={text},second=2").function(None) == (value, 2)
