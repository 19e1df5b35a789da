"""An event's private part reaches its owner, the startds and admins, and leaves no trace anywhere else."""

import sqlite3
from contextlib import closing
from hashlib import sha256
from pathlib import Path

import msgspec
import pytest
from msgspec.structs import replace

from matchlog import Plan, connect
from matchlog.errors import MatchlogError
from matchlog.events import JobSubmitted, MemoryLog, open_log
from matchlog.events.batch import draft
from matchlog.events.fold import facts
from matchlog.events.logs import LogError
from matchlog.events.model import Command
from matchlog.events.private import PrivatePart
from matchlog.events.read_private import revealed_entries
from matchlog.events.reader import StateReader
from matchlog.replay import negotiate, replay, verify
from support.commands import matchlog
from support.live import local_pool, run
from support.postgres import readable, server

SECRET = "sesame"
JOB = JobSubmitted(owner="ann", task=Command(("echo", SECRET), env={"WORD": SECRET}), attrs={"args": f'"{SECRET}"'})


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def urls():
    database = server().new_log()
    roles = {"ann": "user", "bob": "user", "former": "user", "n1": "startd", "s1": "schedd", "central": "negotiator"}
    found = {role: database.add_role(kind, role) for role, kind in (roles | {"boss": "admin"}).items()}
    with open_log(found["ann"]) as ann, open_log(database.url) as owner:
        ann.append([JOB])
        reader = StateReader(owner)
        assert list(reader.advance())
        reader.save_snapshot({})
    return found | {"owner": database.url}


@pytest.mark.parametrize("role", ["ann", "n1", "boss", "owner"])
def test_permitted_logins_get_the_whole_event(urls, role):
    with open_log(urls[role]) as log:
        assert next(revealed_entries(log)).event == JOB
    assert verify(urls[role]).unchecked_private == 0


@pytest.mark.parametrize("role", ["bob", "s1", "central"])
def test_others_verify_the_same_chain_and_find_no_secret(urls, role):
    result = verify(urls[role])
    assert (result.ok, result.digest, result.unchecked_private) == (True, verify(urls["owner"]).digest, 1)
    assert "ann" in (found := readable(urls[role])) and SECRET not in found
    with connect(urls[role]) as client:
        assert [job.command for job in client.queue()] == ["(private)"]
        assert not client.queue(constraint=f'Args == "{SECRET}"')


def test_a_revoked_login_reads_nothing_from_its_next_call_on(urls):
    with open_log(urls["former"]) as log:
        assert list(log.entries())
        with open_log(urls["owner"]) as owner:
            owner.revoke("former")
        with pytest.raises(LogError, match="has no grant"):
            list(log.entries())
    assert not readable(urls["former"])


def test_the_server_takes_no_private_part_that_would_look_like_damage(urls):
    new = draft([JOB], "id", "user:ann")
    with open_log(urls["ann"]) as log:
        for rows in ([], [replace(new.private[0], data=b"other")]):
            with pytest.raises(LogError, match="hashes of its private parts"):
                log.commit(replace(new, private=rows))


def test_the_same_secret_never_has_the_same_hash():
    assert draft([JOB], "id", "admin").body != draft([JOB], "id", "admin").body


def test_no_private_part_changes_what_the_fold_accepts():
    log, new = MemoryLog(), draft([JOB], "id", "user:ann")
    part = PrivatePart(JOB.task, {"owner": '"bob"', "command_Upper": "1"})
    row = replace(new.private[0], data=bytes(16) + msgspec.msgpack.encode(part))
    body = new.body.replace(sha256(new.private[0].data).digest(), sha256(row.data).digest())
    log.commit(replace(new, body=body, private=[row]))
    (fact,) = facts(revealed_entries(log))
    assert (fact.refusal, fact.jobs[0].task, fact.jobs[0].attrs) == ("", JOB.task, {})


@pytest.mark.parametrize(
    ("harm", "cause"), [("UPDATE private SET data = x'00'", "does not match"), ("DELETE FROM private", "is missing")]
)
def test_verify_finds_a_changed_or_lost_private_part(harm, cause):
    with open_log("pool.db", create=True) as log:
        log.append([JobSubmitted(), JOB])
    with closing(sqlite3.connect("pool.db")) as db, db:
        db.execute(harm)
    damage = verify("pool.db").damage
    assert damage.position == 2 and cause in damage.cause


async def test_a_policy_and_the_chain_see_no_command_or_error():
    seen = []

    def curious(history):
        seen.append(repr([*history.idle, *history.events]))
        plan = Plan(history)
        for job in history.idle:
            plan.place(job)
        return plan

    async def fail(word):
        raise RuntimeError(word)

    async with local_pool("pool.db", policy=curious) as pool:
        pool.register(fail)
        assert (await run(pool, f'test "$WORD" = local-{SECRET}', env={"WORD": f"$$(Name)-$$(Absent:{SECRET})"})).ok
        assert SECRET in (await (await pool.call("fail", SECRET)).wait()).reason
        assert SECRET in (await (await pool.submit([f"/no/{SECRET}"])).wait()).reason
        await run(pool, "true")
        assert SECRET not in repr([*pool.log.batches(), *pool.log.snapshots()])
    assert "fail" in seen[-1] and SECRET not in "".join(seen)
    with connect("pool.db") as client:
        assert SECRET in client.wait("2.0")[0].reason
    replay("pool.db", "fcfs", log="again.db")
    assert SECRET.encode() not in Path("again.db").read_bytes()


async def test_an_expression_that_reads_what_is_private_is_refused():
    async with local_pool() as pool:
        with pytest.raises(MatchlogError, match="requirements reads the job's args, which is private"):
            await pool.submit(["true"], requirements='Args =!= "x"')
        with pytest.raises(MatchlogError, match="start reads the job's iwd, which is private"):
            await pool.add_machine("picky", cpus=1, start='TARGET.Iwd =!= "/"')
        assert (await run(pool, "true", attrs={"Note": '"args in a string"'})).ok


@pytest.mark.parametrize(("requirements", "is_noted"), [("true", False), ('substr(Arguments, 0, 1) == "s"', True)])
def test_negotiate_keeps_no_arguments(requirements, is_noted):
    ads = [
        f'ClusterId = {cluster}\nProcId = 0\nOwner = "ann"\nRequirements = {requirements}\nMyToken = "{SECRET}"\n'
        f'Arguments = "{SECRET} $$({name})"\nEnvironment = "WORD={SECRET}"\n'
        for cluster, name in enumerate(["Name", f"Absent:{SECRET}", "Absent"], 1)
    ]
    Path("jobs.ads").write_text("\n".join(ads))
    result = negotiate("4x1", "jobs.ads", log="cycle.db")
    assert [match.job for match in result.matches] == ["1.0", "2.0"]
    assert any("other matches" in note for note in result.notes) == is_noted
    assert SECRET.encode() not in Path("cycle.db").read_bytes()
    assert matchlog("verify", "cycle.db").status == 0
