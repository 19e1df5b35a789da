"""Following the collector: where the schedds are, what the slots offer, and the negotiator's terms."""

from contextlib import suppress

from msgspec import Struct

from matchlog.classad import Ad
from matchlog.classad.config.knobs import default_config, environment_config
from matchlog.errors import InputError
from matchlog.events.ads.convert import SCHEDULING_KNOB, adjustments, configured
from matchlog.events.types import PoolConfigured, UserAdjusted
from matchlog.runtime.condor.bindings import Bindings, CondorError, Texts, locate

_IS_PARENT = "DynamicSlot =!= true"
_OF_ANY_SLOT = ("Name", "State", "DynamicSlot", "RemoteScheddName", "GlobalJobId", "LastHeardFrom")
_VISITS_PER_TERMS = 30
#: A daemon lists its built-in defaults too, among them these about its own plumbing.
_PLUMBING = (
    ".*(DEBUG|_LOG$|_FILE$|_TIMEOUT$|THREADS|PREFETCH|SOCKET|SHUTDOWN|NONBLOCKING|GAHP|DETECTED_|RECYCLING"
    "|SUBMITTER_CONSTRAINT)"
)
_KNOBS = f"(?!{_PLUMBING})({SCHEDULING_KNOB.pattern})"


class Survey(Struct, frozen=True):
    """The pool as the collector has it."""

    schedds: dict[str, Texts]
    #: The whole ad of each static or partitionable slot, by name. One that has not changed is the same object.
    slots: dict[str, Texts]
    #: A few attributes of each slot that is claimed, dynamic ones included.
    claims: list[Texts]
    #: The negotiator's, on the visits that asked for them.
    knobs: PoolConfigured | None = None
    users: list[UserAdjusted] = []


class CollectorWatch:
    def __init__(self, bindings: Bindings, pool: str | None) -> None:
        self._bindings = bindings
        self._pool = pool
        self._slots: dict[str, Texts] = {}
        self._heard_until = 0
        self._visits = 0

    def visit(self) -> Survey:
        """Whole ads are fetched only for the slots that have sent the collector a new one."""
        schedds = locate(self._bindings, self._pool, "Schedd")
        slots = self._slots | self._by_name(f"{_IS_PARENT} && LastHeardFrom >= {self._heard_until}")
        stated = {text for ad in slots.values() for text in [ad.get("machineresources", '"Cpus Memory Disk"')]}
        resources = sorted({name for text in stated for name in text.strip('"').replace(",", " ").split()})
        census = self._by_name("true", "MachineResources", *_OF_ANY_SLOT, *resources)
        parents = [name for name, ad in census.items() if ad.get("dynamicslot") != "true"]
        if any(name not in slots for name in parents):  # The clock went back, or another collector has taken over.
            slots = self._by_name(_IS_PARENT)
        self._slots = {name: slots[name] for name in sorted(parents) if name in slots}
        self._heard_until = max((int(ad.get("lastheardfrom", 0)) for ad in self._slots.values()), default=0)
        claims = [ad for ad in census.values() if ad.get("state") in ('"Claimed"', '"Preempting"')]
        knobs, users = (None, []) if self._visits % _VISITS_PER_TERMS else self._terms()
        self._visits += 1
        return Survey(schedds, self._slots, claims, knobs, users)

    def _by_name(self, constraint: str, *projection: str) -> dict[str, Texts]:
        ads = self._bindings.call("collect", self._pool, "Startd", constraint, projection)
        return {str(Ad(ad)["name"]): ad for ad in ads if "name" in ad}

    def _terms(self) -> tuple[PoolConfigured | None, list[UserAdjusted]]:
        """A pool can be followed without these, so a negotiator that is away or says no is not an error."""
        knobs, users = None, []
        with suppress(CondorError, InputError):
            for location in list(locate(self._bindings, self._pool, "Negotiator").values())[:1]:
                users = adjustments(map(Ad, self._bindings.call("priorities", location)))
                knobs = _unlike_defaults(self._bindings.call("knobs", location, _KNOBS))
        return knobs, users


def _unlike_defaults(knobs: Texts) -> PoolConfigured:
    defaults = default_config()
    changed = {name: text for name, text in knobs.items() if text != defaults.get(name, "")}
    return configured(environment_config({f"_CONDOR_{name}": text for name, text in changed.items()}))
