"""What the scenarios break: a small disk, a network of three namespaces, and database servers. All are made afresh."""

import copy
import os
import secrets
import subprocess
from contextlib import ExitStack, closing, contextmanager, suppress

from support import unavailable
from support.postgres import Server, free_port

#: From the range that is set aside for documentation. The namespaces have no route to anywhere else.
_NET = "192.0.2"


def _run(*command):
    subprocess.run(list(map(str, command)), check=True, capture_output=True, timeout=60)


def _privileged(what, *command):
    try:
        _run(*command)
    except (OSError, subprocess.CalledProcessError):
        unavailable(f"needs Linux, and root's right to {what}")


class SmallDisk:
    def __init__(self, folder, megabytes):
        self.folder = folder
        folder.mkdir()
        _privileged("mount a tmpfs", "mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder)

    def fill(self):
        with (self.folder / "ballast").open("ab", buffering=0) as ballast, suppress(OSError):
            while True:
                ballast.write(bytes(2**16))

    def free(self):
        (self.folder / "ballast").unlink()

    def close(self):
        _run("umount", "--lazy", self.folder)


class Network:
    """A `hub` with a bridge, and two sides that are plugged into it."""

    SIDES = ("east", "west")
    HUB_ADDRESS = f"{_NET}.1"

    def __init__(self):
        self._prefix = f"matchlog-{secrets.token_hex(4)}"
        with ExitStack() as undo:
            for place in ("hub", *self.SIDES):
                _privileged("make network namespaces", "ip", "netns", "add", self._name(place))
                undo.callback(_run, "ip", "netns", "delete", self._name(place))
            self._ip("hub", "link add name bridge type bridge")
            self._raise("hub", "bridge", self.HUB_ADDRESS)
            for number, side in enumerate(self.SIDES, 2):
                self._ip("hub", f"link add name {side} up type veth peer name uplink netns {self._name(side)}")
                self._raise(side, "uplink", f"{_NET}.{number}")
                self.heal(side)
            self.close = undo.pop_all().close

    def _name(self, place):
        return f"{self._prefix}-{place}"

    def _ip(self, place, command):
        _run("ip", "-n", self._name(place), *command.split())

    def _raise(self, place, device, address):
        self._ip(place, f"address add {address}/24 dev {device}")
        self._ip(place, f"link set dev {device} up")

    def inside(self, place):
        return ["nsenter", f"--net=/run/netns/{self._name(place)}"]

    def cut(self, side):
        """Drop a side's packets. The link stays up, so neither end is told."""
        self._ip("hub", f"link set dev {side} nomaster")

    def heal(self, side):
        self._ip("hub", f"link set dev {side} master bridge")


class HubServer(Server):
    """A server in a network's hub. This process reaches it through a socket file, which no partition affects."""

    def __init__(self, network):
        self._network = network
        super().__init__(listen_addresses=network.HUB_ADDRESS)

    def start(self):
        self.settings["unix_socket_directories"] = self.folder
        (self.folder / "data/pg_hba.conf").write_text(
            f"local all all scram-sha-256\nhost all all {_NET}.0/24 scram-sha-256\n"
        )
        super().start()

    def _spawn(self, program, *arguments):
        account = ["--setuid", str(self._account["user"]), "--setgid", str(self._account["group"])]
        with (self.folder / "output").open("a") as output:
            command = [*self._network.inside("hub"), *account, self._programs / program, *arguments]
            return subprocess.Popen(command, cwd=self.folder, stdout=output, stderr=output)

    def url(self, role="postgres", database="postgres"):
        return super().url(role, database).replace("127.0.0.1", str(self.folder).replace("/", "%2F"))

    def from_the_sides(self, url):
        return url.replace(str(self.folder).replace("/", "%2F"), self._network.HUB_ADDRESS)


@contextmanager
def running(server):
    try:
        yield server
    finally:
        server.remove()


@contextmanager
def standby_of(primary):
    """Start a synchronous replica. Until it is promoted, the primary acknowledges only what the replica has."""
    primary.stop()
    standby = copy.copy(primary)
    standby.folder, standby.port = primary.folder.with_suffix(".standby"), free_port()
    standby.settings = primary.settings | {"port": standby.port, "primary_conninfo": primary.url()}
    _run("cp", "-a", primary.folder, standby.folder)
    with running(standby):
        (standby.folder / "data/standby.signal").touch()
        primary.settings["synchronous_standby_names"] = "*"
        primary.start()
        standby.start()
        yield standby


@contextmanager
def log_on_small_disk(server):
    """A database whose tables lie on a disk of their own. Gives that disk and the log's URL."""
    with closing(SmallDisk(server.folder / "disk", 32)) as disk:
        (space := disk.folder / "space").mkdir()
        os.chown(space, server.folder.stat().st_uid, -1)
        server.sql(f"CREATE TABLESPACE small LOCATION '{space}'")
        database = server.new_log()
        server.sql(f"ALTER DATABASE {database.name} SET TABLESPACE small")
        try:
            yield disk, database.url
        finally:
            server.sql(f"DROP DATABASE {database.name} WITH (FORCE)")
            server.sql("DROP TABLESPACE small")
