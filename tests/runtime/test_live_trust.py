"""Who can read what, whose account a job runs under, and where passwords may not go."""

import os
import stat
from pathlib import Path

import pytest
import trio

import matchlog
from matchlog import MatchlogError
from matchlog.runtime.executors import accounts
from matchlog.runtime.live.specs.job import command_request
from matchlog.runtime.live.specs.submit_file import read_requests
from matchlog.runtime.public_attributes import check_public
from support import postgres
from support.commands import matchlog as command
from support.live import daemon, lines, local_pool, run

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can run jobs as someone else")


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


async def test_a_sqlite_pools_files_are_private_whatever_the_umask():
    earlier = os.umask(0)
    try:
        async with local_pool("pool.db") as pool:
            await run(pool, "true")
            modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in Path().iterdir()}
    finally:
        os.umask(earlier)
    assert modes == dict.fromkeys(["pool.db", "pool.db-wal", "pool.db-shm"], 0o600)


@as_root
async def test_a_job_is_root_only_when_asked_and_a_failure_says_how_to_ask():
    Path().chmod(0o755)
    async with local_pool("pool.db", machine={"run_as": None}) as pool:
        assert (await run(pool, "[ $(id -un) = nobody ] && ! id -G | grep -qw 0", cwd="/")).ok
        denied = await run(pool, "id -un; head -c1 pool.db", stdout="out")
        assert lines("out") == ["nobody"] and not denied.ok and "--run-as" in denied.reason
        await pool.remove_machine("local")
        assert not (await pool.add_machine("local", run_as="root")).caveat
        assert (await run(pool, "[ $(id -u) = 0 ]")).ok


@as_root
async def test_two_users_share_nobody_only_when_run_as_says_so():
    owners = ("daemon", "nobody", "no-such-account")
    async with local_pool(machine={"run_as": None}) as pool:
        for owner in owners:
            outcome = await run(pool, "true", owner=owner, cwd="/")
            assert outcome.exit_code == 127 and f"no user account for {owner}" in outcome.reason
        assert (await run(pool, "true", cwd="/")).ok
    async with local_pool(machine={"run_as": "nobody"}) as pool:
        for owner in owners:
            assert (await run(pool, "[ $(id -un) = nobody ]", owner=owner, cwd="/")).ok


@as_root
async def test_root_opens_a_jobs_files_through_no_link_but_its_own_to_a_folder():
    Path("vault").mkdir()
    Path("vault/precious").write_text("kept\n")
    for link, target in {"file": "vault/precious", "planted": "vault", "via": "planted", "loop": "loop"}.items():
        Path(link).symlink_to(target)
    os.lchown("planted", 65534, 65534)
    Path("roots").symlink_to(Path("vault").resolve())
    async with local_pool(machine={"run_as": None}) as pool:
        for files in (
            *({"stdout": path} for path in ("file", "planted/precious", "via/precious", "loop/precious")),
            {"stdin": "planted/precious"},
            {"cwd": "planted", "stderr": "precious"},
        ):
            outcome = await run(pool, "echo lost", **files)
            assert outcome.exit_code == 127 and "through a link" in outcome.reason
        assert (await run(pool, "echo new", cwd="roots", stdout="../roots/out")).ok
    assert (lines("vault/precious"), lines("vault/out")) == (["kept"], ["new"])


@as_root
@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="needs /proc")
async def test_a_job_keeps_nothing_of_root_and_its_parent_nothing_of_the_job():
    async with local_pool(machine={"run_as": None}) as pool:
        for out in ("first", "second"):
            await (await pool.submit(["cat", "/proc/self/status"], stdout=out)).wait()
            status = {name: value.split() for name, _, value in (line.partition(":") for line in lines(out))}
            assert "0" not in status["Uid"] + status["Gid"] + status["Groups"]
            assert {int(status[name][0], 16) for name in ("CapPrm", "CapEff", "CapAmb")} == {0}
            assert (Path(out).stat().st_uid, Path(out).stat().st_gid) == (0, os.getegid())
        assert (await run(pool, "while kill -0 $PPID; do sleep 0.01; done")).ok  # It is soon root's alone again.


def test_on_a_shared_log_an_ordinary_startd_takes_only_its_own_users_jobs(monkeypatch):
    monkeypatch.setattr(accounts, "own_account", lambda: accounts.Account("ann", 1000, 1000, [], "/"))
    assert accounts.Accounts(None, is_private=False).only_owners == ["ann"]
    assert accounts.Accounts("ann", is_private=False).only_owners is None
    with pytest.raises(MatchlogError, match="only root can"):
        accounts.Accounts("root", is_private=False)


def test_a_password_may_go_in_a_jobs_command_but_not_in_its_public_attributes():
    url = "postgresql://ann:hunter22@db/pool"
    task = command_request(["psql", url], "ann", env={"PGPASSWORD": "hunter22"}).task
    assert (task.argv, task.env) == (("psql", url), {"PGPASSWORD": "hunter22"})
    with pytest.raises(MatchlogError, match="other users can read them") as caught:
        check_public([command_request(["true"], "ann", attrs={"Db": f'"{url}"'}).attrs])
    assert "hunter22" not in str(caught.value)


def test_getenv_passes_everything_but_the_logs_own_password(monkeypatch):
    passed = {"API_TOKEN": "token", "DB_PASSWORD": "other", "DB": "mysql://ann:other@db"}
    for name, value in (passed | {"PGPASSWORD": "hunter22", "MATCHLOG_LOG": "postgresql://ann:hunter22@db/"}).items():
        monkeypatch.setenv(name, value)
    Path("job.sub").write_text("executable = /bin/true\ngetenv = true\nqueue\n")
    for request in (command_request(["true"], "ann", getenv=True), *read_requests("job.sub", "ann")):
        assert request.task.env.items() >= passed.items() and "hunter22" not in repr(request)


async def _add_machine(log):
    async with matchlog.open_pool(log, negotiator=False, schedd=False) as pool:
        await pool.add_machine("not-granted")


@as_root
@pytest.mark.slow
def test_on_postgresql_users_are_themselves_and_the_startds_password_stays_hidden():
    database = postgres.server().new_log()
    password, node = database.server.password, database.add_role("startd", "node01")
    ann, bob = database.add_role("user", "ann"), database.add_role("user", "bob")
    with (
        daemon("up", "--log", database.url, "--start", "false") as central,
        daemon("startd", f"--log={node}", "--name", "node01", "--run-as", "nobody", PGPASSWORD=password) as startd,
        matchlog.connect(ann) as as_ann,
        matchlog.connect(bob) as as_bob,
    ):
        assert password not in central.first_line + startd.first_line
        for process in (central, startd):
            assert password not in Path(f"/proc/{process.pid}/cmdline").read_text()
        is_clean = (
            f"! env | grep -q -e PGPASS -e postgresql && [ ! -r /proc/{startd.pid}/environ ] && [ $USER = nobody ]"
        )
        assert as_ann.wait(*as_ann.submit(["sh", "-c", is_clean], cwd="/"), timeout=60)[0].ok
        (held,) = as_ann.submit(["true"], hold=True)
        assert "only for what is its own" in as_bob.remove(held)[0].refusal
        assert (as_bob.queue(own=True), [job.owner for job in as_bob.queue()]) == ([], ["ann"])
        for overreach in (
            lambda: as_bob.submit(["true"], owner="ann"),
            lambda: as_bob.adjust_user("bob", factor=1),
            lambda: as_bob.drain("node01"),
        ):
            with pytest.raises(MatchlogError, match="user:bob may"):
                overreach()
        with pytest.raises(MatchlogError, match="give that with --name"):
            trio.run(_add_machine, node)
        refused = command("startd", "--log", bob.replace(f":{password}", ":wrong-one"))
        assert refused.is_refusal("bob") and "wrong-one" not in refused.err
        assert not any(password.encode() in batch.body for batch in as_ann.log.batches())
