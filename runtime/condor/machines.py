"""Turns the collector's slot ads into machine events. A machine is logged as empty, since the log tracks its jobs."""

import re
from collections.abc import Iterator, Set
from functools import lru_cache

from msgspec.structs import replace

from matchlog.classad import Ad, ParseError, evaluate
from matchlog.classad.analysis import clauses
from matchlog.classad.values import is_true, literal
from matchlog.events.ads.convert import offer_from_ad
from matchlog.events.ads.slots import amounts, emptied, parent_name
from matchlog.events.model import Job, MachineOffer, tally
from matchlog.events.state import PoolState
from matchlog.events.types import Event, MachineAdvertised, MachineDrained, MachineLeft
from matchlog.policies.matching.backfill_slots import limit_backfill
from matchlog.policies.matching.job_ad import job_ad
from matchlog.policies.matching.layout import safe_references
from matchlog.runtime.condor.bindings import Texts
from matchlog.runtime.condor.collector_poll import CollectorReport
from matchlog.runtime.condor.privacy import public

#: Readings and counters, which change with nearly every update. They are logged only if an expression reads them.
_READING = re.compile(
    r"""(monitorself|recent|updates|updatesequence|daemon|totaltime|last|entered|expectedmachine|clock|authenticat).*
    |.*(loadavg|idle|requests|preemptions|notmatch|address|addressv1|ipaddr|usage)|job(busytime|duration).*
    |mycurrenttime|jobstarts|numpids|numdynamicslotstime|cpuisbusy|cpubusy|timetolive|(total)?virtualmemory
    |(total|totalslot)?disk|totalslots|nextfetchworkdelay|collector_host_string""",
    re.VERBOSE,
)
#: Attributes of a machine's other slots. The plan computes them from the jobs in the log.
_OTHER_SLOT_ATTRIBUTE = re.compile(r"slot\d+_.*")
#: A machine whose readings alone have changed is logged again at most this often.
_READING_SECONDS = 60
_DISK_TOLERANCE = 0.1
_FOR_EVER = str(2**31 - 1)


class MachineTracker:
    def __init__(self, may_evict: bool = True) -> None:
        self._may_evict = may_evict
        #: The slots whose startds have stopped answering.
        self.silent: frozenset[str] = frozenset()
        #: The names that the slots' and the negotiator's expressions read.
        self.reads: frozenset[str] = frozenset()
        self._collected = CollectorReport({}, {}, [])
        self._claimants: set[tuple[str, str]] = set()
        self._offers: dict[str, tuple[object, MachineAdvertised]] = {}
        self._logged_at: dict[str, float] = {}

    def events(
        self, state: PoolState, collected: CollectorReport, covered: Set[str], wanted: Set[str], now: float
    ) -> list[Event]:
        """The events that bring machines up to date. Claims of schedds not in `covered` reduce a machine's size."""
        self._collected, self._claimants = collected, set()
        taken: dict[str, dict[str, int]] = {}
        for claim in map(Ad, collected.claims):
            slot = str(claim["name"])
            name = slot if slot in collected.slots else parent_name(slot)
            schedd = claim.get("remotescheddname", claim.get("globaljobid"))
            if isinstance(schedd, str):
                self._claimants.add((schedd := schedd.partition("#")[0], name))
                if schedd not in covered:
                    taken[name] = tally(taken.get(name, {}), amounts(claim))
        of_knobs = frozenset().union(*(safe_references(text).names for text in state.knobs.values() if text))
        self.reads |= of_knobs
        wanted = of_knobs | wanted
        self._offers = {
            name: self._offer(name, ad, taken.get(name, {}), wanted) for name, ad in collected.slots.items()
        }
        events: list[Event] = []
        for offer in limit_backfill([offer for _, offer in self._offers.values()]):
            name = offer.name
            if (machine := state.machines.get(name)) is None or self._has_changed(machine, offer, now):
                self._logged_at[name] = now
                events.append(offer)
            is_closed = _is_closed(collected.slots[name]) or name in self.silent or (offer.static and name in taken)
            if is_closed != (machine is not None and name in state.drained):
                events.append(MachineDrained(name, is_closed))
        return [*events, *self._departures(state, collected)]

    def has_claim(self, schedd: str, machine: str) -> bool:
        """Whether that schedd may still hold some of the machine."""
        return (schedd, machine) in self._claimants

    def why_rejected(self, name: str, job: Job, now: float) -> str:
        """Why the slot would reject the job, judged by its latest ad in the collector."""
        if (slot := self._collected.slots.get(name)) is None:
            return "the collector no longer lists the slot"
        own, ad = job_ad(job), Ad(slot)
        for resource, amount in {"cpus": job.cpus, **job.resources}.items():
            if isinstance(left := ad.get(resource), int | float) and left < amount:
                return f"the slot had {left:g} of {resource} left, and the job needs {amount}"
        for whose, my, target, rule in (("slot's START", slot, own, "start"), ("job's", own, slot, "requirements")):
            for clause in _clauses(my.get(rule, "true")):
                if not is_true(value := evaluate(clause, my, target, now=now)):
                    return f"the {whose} clause {clause} is {literal(value)} there"
        return f"the slot's state is {ad.get('state')}, and its ad shows nothing against the job"

    def _offer(
        self, name: str, ad: Texts, taken: dict[str, int], wanted: frozenset[str]
    ) -> tuple[object, MachineAdvertised]:
        if (known := self._offers.get(name)) is not None and known[0] == (ad, taken, wanted):
            return known
        empty = emptied(Ad({key: text for key, text in ad.items() if not _OTHER_SLOT_ATTRIBUTE.fullmatch(key)}), [])
        offer = offer_from_ad(empty)
        attrs, reads = public(offer.attrs, _is_steady, wanted)
        if not reads <= self.reads:
            self.reads |= reads
        if not self._may_evict:  # So that the policy plans without evictions.
            attrs["maxjobretirementtime"] = _FOR_EVER
        if taken and not offer.static:
            left = {each: max(0, amount - taken.get(each, 0)) for each, amount in offer.resources.items()}
            offer = replace(offer, cpus=max(0, offer.cpus - taken["cpus"]), resources=left)
        return (ad, taken, wanted), replace(offer, attrs=attrs)

    def _has_changed(self, logged: MachineOffer, offer: MachineOffer, now: float) -> bool:
        if logged.attrs == offer.attrs and (logged.cpus, logged.resources) == (offer.cpus, offer.resources):
            return False
        if _steady_part(logged) != _steady_part(offer):
            return True
        if now < self._logged_at.setdefault(offer.name, now) + _READING_SECONDS:
            return False
        was, disk = logged.resources.get("disk", 0), offer.resources.get("disk", 0)
        readings = (name for name, text in offer.attrs.items() if text != logged.attrs[name])
        return abs(disk - was) > _DISK_TOLERANCE * was or any(not name.endswith("disk") for name in readings)

    def _departures(self, state: PoolState, collected: CollectorReport) -> Iterator[Event]:
        """A collector that restarts forgets slots whose jobs run on, so a machine leaves only after its last job."""
        for name in sorted(state.machines.keys() - collected.slots.keys()):
            if not state.holders[name]:
                self._logged_at.pop(name, None)
                yield MachineLeft(name, "the collector no longer lists it")
            elif name not in state.drained:
                yield MachineDrained(name)


@lru_cache(maxsize=4096)
def _is_steady(name: str) -> bool:
    return not _READING.fullmatch(name)


def _steady_part(offer: MachineOffer) -> object:
    attrs = {name: text if _is_steady(name) else "" for name, text in offer.attrs.items()}
    return offer.cpus, offer.static, offer.resources | {"disk": 0}, attrs


def _is_closed(slot: Texts) -> bool:
    return slot.get("state") in ('"Drained"', '"Owner"') or "true" in (slot.get("draining"), slot.get("offline"))


def _clauses(expression: str) -> list[str]:
    try:
        return clauses(expression)
    except ParseError:
        return []
