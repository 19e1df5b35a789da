"""A real PostgreSQL server, which the tests start for themselves on loopback."""

import atexit
import contextlib
import functools
import itertools
import os
import pwd
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from matchlog.events.logs import open_log
from support import unavailable

_SUPERUSER = "postgres"
_OWNER = "pool_owner"


@functools.cache
def server():
    """The server that a test run shares. A test that stops it must start it again."""
    shared = Server()
    atexit.register(shared.remove)
    return shared


def programs():
    """The folder of the newest server that Debian's packages installed, else of the one on PATH."""
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    initdb = found[-1] if found else shutil.which("initdb")
    if not initdb:
        unavailable("needs a PostgreSQL server: apt-get install postgresql")
    return Path(initdb).resolve().parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Server:
    """Every role logs in with `password`. Keyword arguments are server settings."""

    def __init__(self, **settings):
        self._programs = programs()
        self.folder = Path(tempfile.mkdtemp(prefix="matchlog-postgres-"))
        self.port = free_port()
        self.password = secrets.token_hex(8)
        self.settings = {"listen_addresses": "127.0.0.1", "unix_socket_directories": "", "port": self.port} | settings
        self._numbers = itertools.count(1)
        self._process = None
        self._account = {}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            os.chown(self.folder, nobody.pw_uid, nobody.pw_gid)
            self._account = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        (self.folder / "password").write_text(self.password)
        (self.folder / "password").chmod(0o644)
        options = f"-D data -U {_SUPERUSER} --pwfile password --auth scram-sha-256 -E UTF8 --locale C --no-sync"
        if self._spawn("initdb", *options.split()).wait(120):
            raise RuntimeError(self.output())
        self.start()
        self.create_role(_OWNER)

    def _spawn(self, program, *arguments):
        with (self.folder / "output").open("a") as output:
            command = [self._programs / program, *arguments]
            return subprocess.Popen(command, cwd=self.folder, stdout=output, stderr=output, **self._account)

    def output(self):
        return (self.folder / "output").read_text()

    def start(self):
        import psycopg

        if self._process:
            return
        self._process = self._spawn("postgres", "-D", "data", *(f"--{k}={v}" for k, v in self.settings.items()))
        deadline = time.monotonic() + 60
        while True:
            try:
                return self.sql("SELECT")
            except psycopg.OperationalError:
                if self._process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(self.output()) from None
                time.sleep(0.02)

    def stop(self, crash=False):
        """With `crash`, the server writes nothing more, and must recover when it starts."""
        if crash:  # Recovery would flush every file of every test's database, which matters only to a power cut.
            self.settings["fsync"] = "off"
        if self._process:
            self._process.send_signal(signal.SIGQUIT if crash else signal.SIGINT)
            self._process.wait(60)
            self._process = None

    def restart(self, crash=False):
        self.stop(crash)
        self.start()

    def remove(self):
        self.stop(crash=True)
        shutil.rmtree(self.folder)

    def url(self, role=_SUPERUSER, database="postgres"):
        return f"postgresql://{role}:{self.password}@127.0.0.1:{self.port}/{database}"

    def sql(self, query, *parameters, database="postgres"):
        """Run one statement as the superuser."""
        return sql(self.url(database=database), query, *parameters)

    def create_role(self, role):
        if not self.sql("SELECT FROM pg_roles WHERE rolname = %s", role):
            self.sql(f"""CREATE ROLE "{role}" LOGIN PASSWORD '{self.password}'""")

    def new_database(self):
        """An empty database, whose owner is no superuser."""
        name = f"pool{next(self._numbers)}"
        self.sql(f"CREATE DATABASE {name} OWNER {_OWNER}")
        return Database(self, name)

    def new_log(self):
        database = self.new_database()
        open_log(database.url, create=True).close()
        return database


@dataclass
class Database:
    server: Server
    name: str

    @property
    def url(self):
        """The owner's URL."""
        return self.server.url(_OWNER, self.name)

    def add_role(self, kind, name, role=None):
        """The URL of a login that may append as that user or actor. The role is called `name` unless given."""
        role = role or name
        self.server.create_role(role)
        with open_log(self.url) as log:
            log.grant(role, kind, None if kind in ("user", "admin") else name)
        return self.server.url(role, self.name)

    def sql(self, query, *parameters):
        """Run one statement as the superuser."""
        return self.server.sql(query, *parameters, database=self.name)


def sql(url, query, *parameters):
    import psycopg

    with psycopg.connect(url, autocommit=True, connect_timeout=10) as connection:
        cursor = connection.execute(query, parameters or None)
        return None if cursor.description is None else cursor.fetchall()


def readable(url):
    """All that a login can get from the log's tables by SQL, as text."""
    import psycopg

    rows = []
    for (table,) in sql(url, "SELECT tablename FROM pg_tables WHERE schemaname = 'matchlog'"):
        with contextlib.suppress(psycopg.errors.InsufficientPrivilege):
            rows += sql(url, f"SELECT * FROM matchlog.{table}")
    return "".join(map(repr, rows))
