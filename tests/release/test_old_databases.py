"""A PostgreSQL log of any format opens whole, keeps its users apart once it is upgraded, and runs its queued jobs."""

import json

import psycopg
import pytest
import trio
from release.postgres_sample import FOLDER, ROLES, SECRETS

from matchlog import connect, open_pool
from matchlog.events import open_log
from matchlog.replay import Simulation, history_at, verify
from support.commands import matchlog
from support.live import ME, PATIENCE
from support.postgres import readable, server, sql

SAMPLES = sorted(path.stem for path in FOLDER.glob("*.sql"))


def restored(name):
    """A new database with that sample in it, as a function from a role to its URL."""
    database = server().new_database()
    for role in (*ROLES, "guest"):
        server().create_role(role)
    sql(database.url, (FOLDER / f"{name}.sql").read_text())
    return lambda role="pool_owner": server().url(role, database.name)


def secrets_in(text):
    return {secret for secret in SECRETS if secret in text}


@pytest.fixture(scope="module", params=SAMPLES)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def url(name):
    url = restored(name)
    assert matchlog("postgres", "init", "--log", url()).status == 0
    return url


@pytest.mark.parametrize("role", ["pool_owner", *ROLES])
def test_it_keeps_its_digest_and_verifies_for_everyone(name, url, role):
    result = verify(url(role))
    assert result.ok and result.cycles
    assert {"digest": result.digest, "events": result.events} == json.loads((FOLDER / f"{name}.json").read_text())
    has_copies = name.startswith("v1") and role != "pool_owner"
    assert ("could not check" in matchlog("verify", url(role)).out) == bool(result.unchecked_events) == has_copies


def test_only_the_owner_the_startds_and_admins_see_what_is_private(url):
    for role in ("ann", "node1", "pool_owner"):
        assert secrets_in(matchlog("events", "--log", url(role)).out) == set(SECRETS)
    commands = [["events"], ["events", "--json"], ["q", "--all", "--json"], *(["why", f"{n}.0"] for n in range(1, 5))]
    answers = [matchlog(*command, "--log", url("bob")) for command in commands]
    assert all(answer.status == 0 and answer.out for answer in answers)
    assert not secrets_in(repr(answers) + readable(url("bob")))
    assert "ann-exception" in matchlog("why", "3.0", "--log", url("ann")).out


def test_a_login_without_a_grant_reads_nothing(url):
    assert matchlog("events", "--log", url("guest")).is_refusal("has no grant")
    assert not readable(url("guest"))


async def test_its_queued_jobs_run(name):
    url = restored(name)
    with trio.fail_after(PATIENCE):
        async with open_pool(url(), policy="fcfs"), open_pool(url("node1"), negotiator=False, schedd=False) as node:
            jobs = [node.job("4.0"), node.job("5.0")]
            await node.add_machine("node1", cpus=1, run_as=ME)
            assert [(await job.wait()).ok for job in jobs] == [True, True]
    assert verify(url("bob")).ok and not secrets_in(readable(url("bob")))


def test_format_1_can_only_be_read_until_its_owner_upgrades_it():
    url = restored("v1-postgres")
    assert verify(url("ann")).ok
    assert matchlog("submit", "--log", url("ann"), "true").is_refusal("matchlog postgres init")
    assert matchlog("postgres", "init", "--log", url("ann")).is_refusal("its owner must upgrade it")
    open_log(url(), create=True).close()
    with connect(url("ann")) as client:
        assert client.submit(["true"]) == ["7.0"]
    # What a daemon of format 1 would call, if it were left running.
    for call in ("append('a', 'admin', 1, 'x', NULL)", "save_snapshot(1, 'x')"):
        with pytest.raises(psycopg.errors.UndefinedFunction):
            sql(url(), f"SELECT matchlog.{call}")


@pytest.mark.parametrize("name", SAMPLES)
def test_a_simulation_takes_up_the_pool_at_a_past_cycle(name):
    url = restored(name)()
    history = history_at(url, cycle=1)
    run = Simulation.from_log(url, "fcfs", at=history.now).result()
    assert {each.job for each in run.outcomes if each.start_ms} >= {job.id for job in history.idle} != set()
