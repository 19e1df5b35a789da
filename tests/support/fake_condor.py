"""A pool in memory that answers the bridge's calls as HTCondor does, quirks included, on a clock that tests move."""

import re
from collections import Counter
from functools import cache
from tempfile import NamedTemporaryFile

from matchlog.classad import Ad, evaluate, read_config
from matchlog.classad.values import literal
from matchlog.events import MemoryLog
from matchlog.events.fold import facts
from matchlog.events.state import PoolState
from matchlog.runtime.condor.bindings import CondorNoAnswer, CondorRefused, Schedd
from matchlog.runtime.condor.bridge import Bridge
from matchlog.runtime.condor.collector_poll import CollectorPoller
from matchlog.runtime.condor.gate import Scope, gate_config
from matchlog.runtime.condor.schedd_poll import ScheddPoller, ScheddReport
from matchlog.runtime.condor.settings import Steering
from matchlog.runtime.loader.policy import load_policy

WRITES = {"edit", "edit_clusters", "act", "submit", "reschedule"}
LEASE, PIN_TIMEOUT = 30, 20
_DYNAMIC = re.compile(r"_\d+@")
_TRIGGER = "matchlogtrigger"


@cache
def _gate():
    """The gate that `setup` prints, with JOB and SLOT as the two sides of a match."""
    with NamedTemporaryFile("w") as file:
        file.write(gate_config(login="matchlog", lease=LEASE))
        file.flush()
        return read_config(file.name)["START_VANILLA_UNIVERSE"].replace("JOB.", "MY.").replace("SLOT.", "TARGET.")


def _texts(values):
    return {name.lower(): literal(value) for name, value in values.items()}


class FakePool:
    def __init__(self, schedds=("a", "b"), machines=2, cpus=2):
        self.now = 1_000_000
        self.queues = {name: {} for name in schedds}
        self.histories = {name: [] for name in schedds}
        self.slots = {}
        self.calls = Counter()
        self.ads_sent = 0
        #: Schedds that do not answer, that ignore edits, and that keep no history.
        self.frozen, self.ignoring_edits, self.without_history = set(), set(), set()
        self.knobs = {}
        self.version = None
        self.users = []
        #: By schedd and number, what edits have set in each cluster's own ad.
        self.clusters = {}
        #: The jobs that started on a claim that another had left.
        self.reused = []
        self._clusters = Counter()
        for number in range(1, machines + 1):
            self.add_slot(f"slot1@n{number}", cpus)

    def add_slot(self, name, cpus, static=False, start="true", **values):
        sizes = {"Cpus": cpus, "TotalSlotCpus": cpus, "Memory": 4096, "TotalSlotMemory": 4096}
        about = {"Name": name, "Machine": name.partition("@")[2], "State": "Unclaimed", "LastHeardFrom": self.now}
        about["MyAddress"] = f"<{name}>"
        ad = _texts(sizes | about | {"PartitionableSlot": not static} | values)
        self.slots[name] = ad | {"start": start, "requirements": "START"}

    def update_slot(self, name, **values):
        self.slots[name] = self.slots[name] | _texts(values | {"LastHeardFrom": self.now})

    def submit(self, schedd="a", count=1, owner="alice", requirements="true", gated=True, seconds=10, **values):
        self._clusters[schedd] += 1
        cluster, ids = self._clusters[schedd], []
        self.clusters[schedd, cluster] = {"clusterid": str(cluster)}
        for proc in range(count):
            about = {"ClusterId": cluster, "ProcId": proc, "GlobalJobId": f"{schedd}#{cluster}.{proc}#{self.now}"}
            about |= {"Owner": owner, "User": f"{owner}@x", "QDate": self.now, "EnteredCurrentStatus": self.now}
            usual = {"JobUniverse": 5, "JobStatus": 1, "NumJobStarts": 0, "RequestCpus": 1, "Args": str(seconds)}
            ad = _texts(about | usual | values) | {"requirements": requirements}
            if gated:
                ad["matchlogpin"] = '""'
            self.queues[schedd][f"{cluster}.{proc}"] = ad
            ids.append(f"{schedd}#{cluster}.{proc}")
        return ids

    def ad(self, job):
        schedd, _, key = job.partition("#")
        ended = (ad for ad in self.histories[schedd] if Ad(ad)["globaljobid"].startswith(f"{job}#"))
        return self.queues[schedd].get(key) or next(ended)

    def value(self, job, name):
        return Ad(self.ad(job)).get(name)

    def qedit(self, job, **values):
        self.ad(job).update(_texts(values))

    def set_status(self, job, status, **values):
        ad = self.ad(job)
        if "remotehost" in ad:
            ad["lastremotehost"] = ad.pop("remotehost")
        self.qedit(job, JobStatus=status, EnteredCurrentStatus=self.now, **values)

    def start(self, job, slot):
        """On a static slot, a claim, or a new dynamic slot."""
        host = slot
        if self.slots.get(slot, {}).get("partitionableslot") != "false" and not _DYNAMIC.search(slot):
            taken = {self.value(each, "RemoteHost") for each in self.jobs(2)}
            host = next(name for n in range(1, 99) if (name := slot.replace("@", f"_{n}@")) not in taken)
        starts = self.value(job, "NumJobStarts") + 1
        self.set_status(job, 2, RemoteHost=host, JobCurrentStartDate=self.now, NumJobStarts=starts)

    def leave(self, job, status=4, **values):
        self.set_status(job, status, CompletionDate=self.now, **values)
        schedd, _, key = job.partition("#")
        ad = self.queues[schedd].pop(key)
        self.histories[schedd] += [] if schedd in self.without_history else [ad]

    def slot_of(self, job):
        return _DYNAMIC.sub("@", self.value(job, "RemoteHost") or self.value(job, "LastRemoteHost") or "")

    def jobs(self, status):
        queues = self.queues.items()
        return [f"{name}#{key}" for name, ads in queues for key, ad in ads.items() if ad["jobstatus"] == str(status)]

    def tick(self, seconds=1, negotiate=True):
        """Time passes, jobs end and pass their claims on, and each idle job gets the last slot that will have it."""
        self.now += seconds
        for job in self.jobs(2):
            is_done = self.now >= self.value(job, "JobCurrentStartDate") + int(self.value(job, "Args"))
            if is_done and job[0] not in self.frozen:
                self.leave(job)
                self._reuse_claim(job)
        for job in self._idle() if negotiate else ():
            ad = self.ad(job)
            for name, slot in reversed(self.slots.items()) if job[0] not in self.frozen else ():
                has_room = self._free(name) >= int(ad["requestcpus"]) and ad["jobuniverse"] == "5"
                if has_room and self._matches(ad, slot):
                    self.start(job, name)
                    break

    def _idle(self):
        return sorted(self.jobs(1), key=lambda job: -(self.value(job, "PreJobPrio1") or 0))

    def _reuse_claim(self, ended):
        claim, slot = self.value(ended, "LastRemoteHost"), self.slots.get(self.slot_of(ended))
        for job in self._idle() if slot else ():
            is_own = job[0] == ended[0] and self.value(job, "Owner") == self.value(ended, "Owner")
            fits = self.value(job, "RequestCpus") <= self.value(ended, "RequestCpus")
            if is_own and fits and self._matches(self.ad(job), slot | {"name": literal(claim)}):
                self.reused.append(job)
                return self.start(job, claim)

    def _matches(self, ad, slot):
        is_open = slot["state"] != '"Drained"' and self._holds(_gate(), ad, slot)
        return is_open and self._holds("Requirements", ad, slot) and self._holds("Requirements", slot, ad)

    def _free(self, slot):
        used = sum(self.value(job, "RequestCpus") for job in self.jobs(2) if self.slot_of(job) == slot)
        return int(self.slots[slot]["totalslotcpus"]) - used

    def _holds(self, constraint, my, target=None):
        return evaluate(constraint, my, target, now=self.now) is True

    # The bindings

    def call(self, operation, *arguments):
        self.calls[operation] += 1
        if operation not in ("collect", "ping"):
            arguments = (arguments[0]["Name"], *arguments[1:])
            if arguments[0] in self.frozen:
                raise CondorNoAnswer("no answer within 1 s")
        return getattr(self, f"on_{operation}")(*arguments)

    def close(self):
        pass

    def _select(self, ads, constraint, projection):
        names = {name.lower() for name in projection}
        return [{n: t for n, t in ad.items() if n in names or not names} for ad in ads if self._holds(constraint, ad)]

    def on_collect(self, pool, kind, constraint, projection):
        if kind != "Startd":
            about = {"CondorVersion": f"$CondorVersion: {self.version} $"} if self.version else {}
            return [_texts({"Name": name} | about) for name in (self.queues if kind == "Schedd" else ["negotiator"])]
        claims = [
            {"name": self.ad(job)["remotehost"], "cpus": self.ad(job)["requestcpus"]}
            | _texts({"State": "Claimed", "DynamicSlot": True, "RemoteScheddName": job[0]})
            for job in self.jobs(2)
            if self.slot_of(job) in self.slots and _DYNAMIC.search(self.ad(job).get("remotehost", ""))
        ]
        return self._select([*self.slots.values(), *claims], constraint, projection)

    def on_query(self, schedd, constraint, projection, limit):
        ads = self._select(self.queues[schedd].values(), constraint, projection)[: None if limit < 0 else limit]
        self.ads_sent += len(ads)
        return [ad | {"servertime": str(self.now)} for ad in ads]

    def on_totals(self, schedd, constraint):
        statuses = Counter(ad["jobstatus"] for ad in self._select(self.queues[schedd].values(), constraint, ()))
        return _texts({"Jobs": statuses.total(), "Idle": statuses["1"], "Held": statuses["5"], "ServerTime": self.now})

    def on_history(self, schedd, until, limit, constraint="true", projection=()):
        newest = []
        for ad in reversed(self.histories[schedd]):
            if self._holds(until, ad):
                break
            newest.append(dict(ad))
        return self._select(newest, constraint, projection)

    def on_knobs(self, daemon, pattern):
        return {name: text for name, text in self.knobs.items() if re.match(pattern, name)}

    def on_priorities(self, daemon):
        return list(map(_texts, self.users))

    def on_edit(self, schedd, jobs, name, text):
        queue = self.queues[schedd]
        keys = jobs if isinstance(jobs, list) else [key for key, ad in queue.items() if self._holds(jobs, ad)]
        if isinstance(jobs, str) and (schedd in self.ignoring_edits or not keys):
            raise CondorRefused("Unable to edit jobs matching constraint")
        if schedd not in self.ignoring_edits and all(
            key in queue for key in keys
        ):  # By id, failure looks like success.
            for key in keys:
                queue[key][name.lower()] = text

    def on_edit_clusters(self, schedd, constraint, name, text):
        """A job's own value hides its cluster's. Here a value that differs from the cluster's counts as its own."""
        name, edited = name.lower(), False
        for (owner, number), cluster in self.clusters.items():
            jobs = [ad for ad in self.queues.get(schedd, {}).values() if ad["clusterid"] == str(number)]
            shared = {key: text for ad in jobs[:1] for key, text in ad.items() if key == _TRIGGER} | cluster
            if owner == schedd and schedd not in self.ignoring_edits and self._holds(constraint, shared):
                for ad in jobs:
                    if ad.get(name) == cluster.get(name):
                        ad[name] = text
                cluster[name], edited = text, True
        if not edited:
            raise CondorRefused("Unable to edit jobs matching constraint")

    def on_submit(self, schedd, description):
        [job] = self.submit(schedd, owner="matchlog", requirements="false", JobStatus=5, MatchlogTrigger=True)
        return self.value(job, "ClusterId")

    def on_act(self, schedd, action, constraint):
        before, after = {"Vacate": ("2", 1), "Release": ("5", 1), "Hold": ("1", 5), "Remove": ("125", 3)}[action]
        ads = self.queues[schedd].items()
        jobs = [f"{schedd}#{key}" for key, ad in ads if ad["jobstatus"] in before and self._holds(constraint, ad)]
        for job in jobs:
            (self.leave if action == "Remove" else self.set_status)(job, after)
        self.calls[action] += len(jobs)
        return len(jobs)

    def on_ping(self, startd):
        if startd["Name"] in self.frozen:
            raise CondorRefused("Unable to connect")


class Run:
    """One run of `record`, `shadow` or `steer`, a round at a time and with no threads."""

    def __init__(self, pool, policy=None, *, steer=False, log=None, schedds=None, lease=LEASE, evictions=10, **scope):
        self.pool = pool
        self.log = log or MemoryLog(lambda: pool.now * 1000)
        self.messages = []
        steering = Steering(Scope.of(**scope), lease, PIN_TIMEOUT, evictions) if steer else None
        self.bridge = Bridge(self.log, policy and load_policy(policy), steering, 0, self.messages.append)
        self._collector = CollectorPoller(pool, None)
        self._pollers = [
            ScheddPoller(Schedd(pool, {"Name": name}), steering, self.bridge.since, lambda: pool.now)
            for name in schedds or pool.queues
        ]
        self.bridge.advance(self._collector.poll(), [], pool.now, may_decide=False)
        self.poll()

    def poll(self):
        reports = []
        for poller in self._pollers:
            name = poller.schedd.name
            try:
                reports.append(poller.poll(self.bridge.commands(name, self.pool.now), self.bridge.machines.reads))
            except CondorNoAnswer as error:
                reports.append(ScheddReport(name, problem=str(error), answered=False))
        self.bridge.advance(self._collector.poll(), reports, self.pool.now)
        assert not [line for line in self.messages if line.startswith("the log refused")]

    def go(self, rounds, seconds=1, negotiate=True):
        for _ in range(rounds):
            self.pool.tick(seconds, negotiate)
            self.poll()

    @property
    def summary(self):
        return self.bridge.summary()

    @property
    def state(self):
        state = PoolState()
        list(facts(self.log.entries(), state))
        return state

    def events(self, kind):
        return [entry.event for entry in self.log.entries() if type(entry.event) is kind]

    def event_tags(self, job):
        """The tags of the events about one job, without their `job.` or `claim.`."""
        events = (entry.event for entry in self.log.entries())
        about = (event for event in events if job in (getattr(event, "job", None), getattr(event, "id", None)))
        return " ".join(event.__struct_config__.tag.partition(".")[2] for event in about)
