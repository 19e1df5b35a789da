"""Polls the collector for schedds and slots, and the negotiator for its knobs and user priorities."""

from contextlib import suppress

from msgspec import Struct

from matchlog.classad import Ad
from matchlog.classad.config.knobs import environment_config
from matchlog.classad.config.versions import DEFAULT_VERSION, VERSION_KNOB, Version, commonest_version
from matchlog.errors import InputError
from matchlog.events.ads.convert import SCHEDD_KNOB, SCHEDULING_KNOB, adjustments, configured
from matchlog.events.types import PoolConfigured, UserAdjusted
from matchlog.runtime.condor.bindings import Bindings, CondorError, Texts, locate

_IS_PARENT = "DynamicSlot =!= true"
_SUMMARY_ATTRIBUTES = ("Name", "State", "DynamicSlot", "RemoteScheddName", "GlobalJobId", "LastHeardFrom")
_POLLS_PER_NEGOTIATOR_QUERY = 30
#: A daemon also lists its built-in defaults. These ones do not affect scheduling.
_INTERNAL_KNOBS = (
    ".*(DEBUG|_LOG$|_FILE$|_TIMEOUT$|THREADS|PREFETCH|SOCKET|SHUTDOWN|NONBLOCKING|GAHP|DETECTED_|RECYCLING"
    "|SUBMITTER_CONSTRAINT)"
)
NEGOTIATOR_KNOBS = f"(?!{_INTERNAL_KNOBS})({SCHEDULING_KNOB.pattern})"


class CollectorReport(Struct, frozen=True):
    """The result of one poll of the collector."""

    schedds: dict[str, Texts]
    #: The whole ad of each static or partitionable slot, by name. One that has not changed is the same object.
    slots: dict[str, Texts]
    #: A few attributes of each slot that is claimed, dynamic ones included.
    claims: list[Texts]
    #: From the negotiator. Set only by the polls that query it.
    knobs: PoolConfigured | None = None
    users: list[UserAdjusted] = []

    def pool_knobs(self, logged: Texts) -> Texts:
        """The knobs to log. The version is the schedds', so it is known even if the negotiator refuses."""
        version = _version_of(self.schedds)
        stated = str(version) if version else logged.get(VERSION_KNOB)
        return (self.knobs.knobs if self.knobs else logged) | ({VERSION_KNOB: stated} if stated else {})


class CollectorPoller:
    def __init__(self, bindings: Bindings, pool: str | None) -> None:
        self._bindings = bindings
        self._pool = pool
        self._slots: dict[str, Texts] = {}
        self._last_heard_from = 0
        self._polls = 0

    def poll(self) -> CollectorReport:
        """Whole ads are fetched only for the slots that have sent the collector a new one."""
        schedds = locate(self._bindings, self._pool, "Schedd")
        slots = self._slots | self._by_name(f"{_IS_PARENT} && LastHeardFrom >= {self._last_heard_from}")
        stated = {text for ad in slots.values() for text in [ad.get("machineresources", '"Cpus Memory Disk"')]}
        resources = sorted({name for text in stated for name in text.strip('"').replace(",", " ").split()})
        summaries = self._by_name("true", "MachineResources", *_SUMMARY_ATTRIBUTES, *resources)
        parents = [name for name, ad in summaries.items() if ad.get("dynamicslot") != "true"]
        if any(name not in slots for name in parents):  # The clock went back, or another collector has taken over.
            slots = self._by_name(_IS_PARENT)
        self._slots = {name: slots[name] for name in sorted(parents) if name in slots}
        self._last_heard_from = max((int(ad.get("lastheardfrom", 0)) for ad in self._slots.values()), default=0)
        claims = [ad for ad in summaries.values() if ad.get("state") in ('"Claimed"', '"Preempting"')]
        knobs, users = (None, []) if self._polls % _POLLS_PER_NEGOTIATOR_QUERY else self._query_negotiator(schedds)
        self._polls += 1
        return CollectorReport(schedds, self._slots, claims, knobs, users)

    def _by_name(self, constraint: str, *projection: str) -> dict[str, Texts]:
        ads = self._bindings.call("collect", self._pool, "Startd", constraint, projection)
        return {str(Ad(ad)["name"]): ad for ad in ads if "name" in ad}

    def _query_negotiator(self, schedds: dict[str, Texts]) -> tuple[PoolConfigured | None, list[UserAdjusted]]:
        """Its knobs and users. They are optional, so a negotiator that is down or refuses is not an error."""
        knobs, users = None, []
        with suppress(CondorError, InputError):
            for location in list(locate(self._bindings, self._pool, "Negotiator").values())[:1]:
                users = adjustments(map(Ad, self._bindings.call("priorities", location)))
                texts = self._bindings.call("knobs", location, NEGOTIATOR_KNOBS) | self._schedd_knobs(schedds)
                knobs = _non_default(texts, _version_of(schedds) or DEFAULT_VERSION)
        return knobs, users

    def _schedd_knobs(self, schedds: dict[str, Texts]) -> Texts:
        """The model has one value of each for the whole pool, so the first schedd that answers stands for all."""
        for location in schedds.values():
            with suppress(CondorError):
                return dict(self._bindings.call("knobs", location, f"({SCHEDD_KNOB.pattern})$"))
        return {}


def _version_of(schedds: dict[str, Texts]) -> Version | None:
    return commonest_version(location["CondorVersion"] for location in schedds.values())


def changed_knobs(knobs: Texts, version: Version) -> Texts:
    """Those of a daemon's knobs that are not at that version's defaults, spaces aside."""
    memory = {"_CONDOR_DETECTED_MEMORY": knobs["DETECTED_MEMORY"]} if "DETECTED_MEMORY" in knobs else {}
    defaults = environment_config(memory, version)
    return {
        name: text for name, text in knobs.items() if "".join(text.split()) != "".join(defaults.get(name, "").split())
    }


def _non_default(knobs: Texts, version: Version) -> PoolConfigured:
    changed = changed_knobs(knobs, version)
    return configured(environment_config({f"_CONDOR_{name}": text for name, text in changed.items()}, version))
