"""A user's job is that user's, in a group that they were granted."""

from pathlib import Path

import pytest

from matchlog.events import GroupGranted, JobEdited, JobRequest, JobSubmitted, MemoryLog, PoolConfigured, open_log
from matchlog.events.fold import facts
from support.commands import matchlog
from support.postgres import server

KNOBS = {"GROUP_NAMES": "physics, chemistry", "UID_DOMAIN": "example.org"}


def refusal(*events, writer="user:bob", before=()):
    log = MemoryLog()
    log.append([PoolConfigured(KNOBS), GroupGranted("bob", "physics"), GroupGranted("bob", "gone"), *before])
    log.append(events, writer=writer)
    return list(facts(log.entries()))[-1].refusal


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ({"attrs": {"owner": '"ann"'}}, "may give owner only"),
        ({"attrs": {"Owner": '"ann"'}}, "lower case"),
        ({"attrs": {"owner": 'ifThenElse(Name =?= undefined, "bob", "ann")'}}, "may give owner only"),
        ({"attrs": {"user": '"ann@example.org"'}}, "may give user only"),
        ({"attrs": {"user": '"bob@elsewhere"'}}, "may give user only"),
        ({"attrs": {"user": '"bob"'}}, "may give user only"),
        ({"attrs": {"acctgroupuser": '"ann"'}}, "may give acctgroupuser only"),
        ({"attrs": {"accountinggroup": '"physics.bob"'}}, "may give accountinggroup only"),
        ({"group": "physics", "attrs": {"accountinggroup": '"physics.ann"'}}, "may give accountinggroup only"),
        ({"group": "physics", "attrs": {"acctgroup": '"chemistry"'}}, "may give acctgroup only"),
        ({"group": "chemistry"}, "not been granted"),
        ({"group": "Physics"}, "not been granted"),
        ({"group": "gone"}, "no accounting group gone"),
    ],
)
def test_the_fold_refuses_another_identity_in_a_submission_or_an_edit(terms, cause):
    assert cause in refusal(JobSubmitted(owner="bob", **terms))
    assert cause in refusal(JobSubmitted(owner="bob"), JobEdited("1.0", JobRequest(**terms)))
    assert not refusal(JobSubmitted(owner="bob", **terms), writer="admin")


def test_a_users_own_names_are_accepted_until_the_group_is_taken_back():
    attrs = {"owner": '"bob"', "user": '"bob@example.org"', "accountinggroup": '"physics.bob"'}
    job = JobSubmitted(owner="bob", group="physics", attrs=attrs)
    assert not refusal(job) and not refusal(JobSubmitted(owner="bob", group="nice-user"))
    assert "not been granted" in refusal(job, before=[GroupGranted("bob", "physics", granted=False)])


def test_groups_from_the_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    database = server().new_log()
    bob = database.add_role("user", "bob")

    def postgres(*arguments, url=database.url):
        return matchlog("postgres", *arguments, "--log", url)

    def submit(line):
        Path("job.sub").write_text(f"executable = /bin/true\nqueue\n{line}\nqueue\n")
        return matchlog("submit", "--log", bob, "job.sub")

    with open_log(database.url) as log:
        log.append([PoolConfigured(KNOBS)])
    assert submit("accounting_group = physics").is_refusal("not been granted")
    assert postgres("grant", "bob", "group", "--name", "fysics").is_refusal("no accounting group fysics")
    assert postgres("grant", "bob", "group", "--name", "physics", url=bob).is_refusal("only an admin")
    assert postgres("grant", "bob", "group", "--name", "physics").status == 0
    assert {"role": "bob", "kind": "group", "name": "physics"} in postgres("grants", "--json").json["grants"]
    for line in ('+Owner = "ann"', '+User = "ann@example.org"', "accounting_group_user = ann"):
        assert submit(line).is_refusal("ann")
    assert not matchlog("q", "--json", "--log", bob).json["jobs"]
    assert submit("accounting_group = physics").status == submit("nice_user = true").status == 0
    assert postgres("revoke", "bob", "--group", "physics").status == 0
    assert submit("accounting_group = physics").is_refusal("not been granted")
    assert matchlog("submit", "--log", database.url, "--group", "fysics", "true").is_refusal("no accounting group")
