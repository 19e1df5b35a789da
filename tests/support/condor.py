"""A real, private HTCondor pool, and commands that run in its network namespace."""

import json
import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from matchlog.events import CycleCompleted, JobObserved, SuccessorsChosen
from matchlog.events.fold import facts
from matchlog.events.logs import open_log
from support import ROOT
from support.commands import MATCHLOG, Result

SCHEDDS = ("a@pool.example", "b@pool.example")
#: For each version, the Debian suite that has it and where with-condor unpacks that.
VERSIONS = {"23.9": ("trixie", "/opt/condor-debian13"), "25.14": ("forky", "/opt/condor-forky")}
#: HTCondor's defaults for the timers that with-condor shortens.
STOCK_TIMERS = """
NEGOTIATOR_INTERVAL = 60
NEGOTIATOR_CYCLE_DELAY = 20
NEGOTIATOR_MIN_INTERVAL = 5
SCHEDD_MIN_INTERVAL = 5
UPDATE_INTERVAL = 300
"""
PATIENCE_SECONDS = 90

_COMMON = """
DAEMON_LIST = MASTER COLLECTOR NEGOTIATOR {daemons}
DC_DAEMON_LIST = + {daemons}
MASTER_BACKOFF_CONSTANT = 0
MASTER_BACKOFF_CEILING = 1
SEC_DEFAULT_AUTHENTICATION = REQUIRED
DENY_WRITE = reader@*
DENY_DAEMON = reader@*
DENY_NEGOTIATOR = reader@*
DENY_ADMINISTRATOR = reader@*
NUM_CPUS = 4
MEMORY = 4096
STARTD_JOB_ATTRS = Tag
STARTD_PARTITIONABLE_SLOT_ATTRS = Tag
"""
_STATIC_SLOTS = """
STARTD_4.SLOT_TYPE_1 = cpus=2, mem=2048, disk=50%, swap=50%
SLOT_TYPE_1_PARTITIONABLE = true
STARTD_4.NUM_SLOTS_TYPE_1 = 1
STARTD_4.SLOT_TYPE_2 = cpus=1, mem=1024, disk=25%, swap=25%
STARTD_4.NUM_SLOTS_TYPE_2 = 2
SLOT_TYPE_2_START = TARGET.Tag =?= undefined
"""
_SCHEDD = """
SCHEDD_{upper} = $(SCHEDD)
SCHEDD_{upper}_ARGS = -local-name SCHEDD_{upper}
SCHEDD_{upper}.SCHEDD_NAME = {letter}@pool.example
SCHEDD_{upper}.SCHEDD_LOG = $(LOG)/SchedLog.{letter}
SCHEDD_{upper}.SPOOL = $(LOCAL_DIR)/spool/{letter}
SCHEDD_{upper}_ENVIRONMENT = "_CONDOR_SPOOL=$(LOCAL_DIR)/spool/{letter}"
"""
_STARTD = """
STARTD_{n} = $(STARTD)
STARTD_{n}_ARGS = -local-name STARTD_{n}
STARTD_{n}.NETWORK_HOSTNAME = n{n}.example
STARTD_{n}.STARTD_NAME = n{n}.example
STARTD_{n}.STARTD_LOG = $(LOG)/StartLog.{n}
"""


def is_available(version="23.9"):
    return os.geteuid() == 0 and Path(VERSIONS[version][1], ".ready").exists()


def wait_until(condition, what, seconds=PATIENCE_SECONDS):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.25)
    return result


@contextmanager
def real_pool(config="", *, version="23.9", schedds=SCHEDDS, machines=4, static_slots=True):
    """Each machine has a partitionable slot of four cores. With `static_slots`, the fourth gives up two for those."""
    folder = Path(tempfile.mkdtemp(prefix="matchlog-condor-"))
    folder.chmod(0o755)
    daemons = [_SCHEDD.format(letter=name[0], upper=name[0].upper()) for name in schedds]
    daemons += [_STARTD.format(n=n) for n in range(1, machines + 1)]
    names = [*(f"SCHEDD_{name[0].upper()}" for name in schedds), *(f"STARTD_{n}" for n in range(1, machines + 1))]
    common, slots = _COMMON.format(daemons=" ".join(names)), machines + 2 * static_slots
    environment = os.environ | {"CONDOR_SUITE": VERSIONS[version][0]}
    (folder / "extra").write_text("".join([common, _STATIC_SLOTS * static_slots, *daemons, config]))
    command = [ROOT / "tests/tools/with-condor", "-c", folder / "extra", folder, "sh", "-c", "echo up; read line"]
    try:  # The pool ends with its standard input, so it cannot outlive this process.
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
        ) as process:
            assert process.stdout.readline() == "up\n", "the pool did not start"
            pool = RealPool(folder, process.pid, schedds)
            try:
                wait_until(lambda: len(pool.tool("condor_status", "-af", "Name").split()) == slots, "the startds")
                wait_until(
                    lambda: len(pool.tool("condor_status", "-schedd", "-af", "Name").split()) == len(schedds), "schedds"
                )
                yield pool
            finally:
                pool.end_commands()
                process.stdin.close()
    finally:
        shutil.rmtree(folder, ignore_errors=True)


class RealPool:
    def __init__(self, folder, pid, schedds):
        self.folder = folder
        self.schedds = schedds
        #: By user, what to add to the environment of their commands.
        self.environments = {}
        self._pid = pid
        self._commands = []

    def start(self, *command, user, **options):
        environment = os.environ | {
            "CONDOR_CONFIG": str(self.folder / "pool/condor_config"),
            "PATH": f"{self.folder}/pool/bin:{os.environ['PATH']}",
            "_CONDOR_SEC_CLAIMTOBE_USER": user,
            **self.environments.get(user, {}),
        }
        inside = ["nsenter", f"--net=/proc/{self._pid}/ns/net", *map(str, command)]
        process = subprocess.Popen(inside, cwd=self.folder, env=environment, text=True, **options)
        self._commands = [*(each for each in self._commands if each.poll() is None), process]
        return process

    def run(self, *command, user, given=""):
        pipe = subprocess.PIPE
        process = self.start(*command, user=user, stdin=pipe, stdout=pipe, stderr=pipe)
        out, err = process.communicate(given, timeout=2 * PATIENCE_SECONDS)
        return Result(process.returncode, out, err)

    def end_commands(self):
        for process in self._commands:
            process.kill()
            process.wait()

    def tool(self, *command, user="batch", given=""):
        done = self.run(*command, user=user, given=given)
        assert done.status == 0, done
        return done.out

    def condor(self, *arguments, user="matchlog"):
        return self.run(*MATCHLOG, "condor", *arguments, user=user)

    def follow(self, mode, log, *arguments, user="matchlog"):
        return BridgeProcess(self, [mode, "--log", log, "--json", *arguments], user)

    def submit(self, user, schedd, description, seconds=1):
        """The new jobs' ids, as the log spells them."""
        text = f"executable = /bin/sleep\narguments = {seconds}\nrequest_memory = 128\nrequest_disk = 1024\n"
        out = self.tool("condor_submit", "-terse", "-name", schedd, "-", user=user, given=f"{text}{description}\n")
        (cluster, first), (_, last) = (each.split(".") for each in (out.split()[0], out.split()[-1]))
        return [f"{schedd}#{cluster}.{proc}" for proc in range(int(first), int(last) + 1)]

    def queue(self, schedd, *attributes):
        names = ",".join(["ClusterId", "ProcId", *attributes])
        ads = json.loads(self.tool("condor_q", "-allusers", "-name", schedd, "-json", "-attributes", names) or "[]")
        return {f"{schedd}#{ad['ClusterId']}.{ad['ProcId']}": ad for ad in ads}

    def history(self):
        """The ad of every job that has left, from the schedds' own files."""
        from matchlog.classad import parse_ad

        ads = {}
        for schedd in self.schedds:
            path = self.spool(schedd) / "history"
            for record in (path.read_text() if path.exists() else "").split("\n*** ")[:-1]:
                ad = parse_ad(record.partition("\n")[2] if record.startswith("Offset") else record)
                ads[f"{schedd}#{ad['ClusterId']}.{ad['ProcId']}"] = ad
        return ads

    def wait_for(self, jobs, seconds=PATIENCE_SECONDS):
        """Those jobs' ads, once all have left."""
        wait_until(lambda: self.history().keys() >= set(jobs), f"{len(jobs)} jobs to end", seconds)
        return {job: ad for job, ad in self.history().items() if job in jobs}

    def spool(self, schedd):
        return self.folder / "pool/spool" / schedd[0]

    def pid(self, daemon):
        """One of this pool's own schedds, or a startd such as `STARTD_2`, found among the pool's descendants."""
        pending, name = [self._pid], f"SCHEDD_{daemon[0].upper()}" if daemon in self.schedds else daemon
        while pending:
            process = Path(f"/proc/{pending.pop()}")
            words = (process / "cmdline").read_text().split("\0")
            if name in words:
                return int(process.name)
            if not words[0].endswith(("condor_schedd", "condor_startd", "condor_collector")):
                pending += (process / "task" / process.name / "children").read_text().split()
        raise AssertionError(f"{daemon} is not running")


class BridgeProcess:
    """`matchlog condor record`, `shadow` or `steer`, in the background."""

    def __init__(self, pool, arguments, user):
        self._log = arguments[2]
        handle, name = tempfile.mkstemp(dir=pool.folder)
        self._notices = Path(name)
        self.process = pool.start(*MATCHLOG, "condor", *arguments, user=user, stdout=subprocess.PIPE, stderr=handle)
        os.close(handle)
        self.wait_to_say("following")

    @property
    def said(self):
        return self._notices.read_text()

    def wait_to_say(self, words):
        def has_said():
            assert self.process.poll() is None, self.said
            return words in self.said

        wait_until(has_said, f"the words {words!r}")

    def facts(self):
        with open_log(self._log) as log:
            return list(facts(log.entries()))

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        out, _ = self.process.communicate(timeout=PATIENCE_SECONDS)
        assert self.process.returncode == 0, self.said
        return json.loads(out)


def chosen_slots(found):
    """For each job that started, the slots that the log gave it beforehand: by its last match, or as a successor."""
    matched, offered, chosen = {}, {}, {}
    for event in (fact.event for fact in found if not fact.refusal):
        if type(event) is CycleCompleted:
            matched |= {match.job: {match.machine} for match in event.matches}
        elif type(event) is SuccessorsChosen:
            for succession in event.successions:
                for job in succession.jobs:
                    offered.setdefault(job, set()).add(succession.machine)
        elif type(event) is JobObserved:
            chosen[event.job] = matched.pop(event.job, set()) | offered.pop(event.job, set())
    return chosen


def real_slot(ad):
    """Where HTCondor's own history says that a job ran, with a dynamic slot named by its parent."""
    slot, _, host = ad["LastRemoteHost"].partition("@")
    return f"{slot.partition('_')[0]}@{host}"
