"""Machines from a file: `condor_status` dumps, made empty and unclaimed, or a table of sizes as LAPIS has."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from matchlog.classad import Ad
from matchlog.classad.adfiles import stream_ads
from matchlog.classad.values import literal
from matchlog.errors import InputError
from matchlog.events.ads.convert import is_site, offer_from_ad
from matchlog.events.ads.slots import amounts, emptied, is_a, parent_name
from matchlog.events.types import MachineAdvertised
from matchlog.policies.matching.backfill_slots import merge_backfill
from matchlog.replay.traces.machines.series import LEAST_OVERLAP, DumpSeries, Sighting, heard_ms, split_dumps
from matchlog.replay.traces.machines.sizes import Kind, machines_of
from matchlog.replay.traces.tables import cells
from matchlog.replay.traces.tables.layout import Table
from matchlog.replay.traces.tables.numerals import NumberFormat
from matchlog.textfile import FilePath
from matchlog.words import count

_WEEK, _ZONE_STEP = 7 * 86_400, 900
_TABLE_COLUMNS = {name: f"totalslot{name}" for name in ("cpus", "memory", "disk", "gpus")}

#: An ad, with its file and line.
SlotAd = tuple[Ad, FilePath, int]


@dataclass
class MachineFile:
    machines: list[MachineAdvertised] = field(default_factory=list)
    #: The ads or rows in the file, those that are slots, and the cores that those state.
    records: int = 0
    slots: int = 0
    advertised_cpus: int = 0
    assumptions: list[str] = field(default_factory=list)
    #: None for a fixed pool.
    series: DumpSeries | None = None
    #: How many slots each user had claimed, by the time of the dump and the user.
    claims: Counter[tuple[int, str]] = field(default_factory=Counter)


def is_slot(ad: Ad) -> bool:
    if is_site(ad.texts):
        return True
    if "mytype" in ad.texts:
        return str(ad["mytype"]).lower() in ("machine", "slot")
    return not ad.texts.keys().isdisjoint(("name", "machine")) and "cpus" in ad.texts


def ads_of_dump(path: FilePath) -> Iterator[SlotAd]:
    return ((ad, path, line) for ad, line, _ in stream_ads(path))


def ads_of_table(table: Table) -> Iterator[SlotAd]:
    """What `condor_status -af:h Name SlotType Cpus Memory` prints."""
    return ((Ad(texts), table.path, line) for line, texts in table.ads())


def read_dumps(ads: Iterable[SlotAd], path: FilePath) -> MachineFile:
    """One dump, or a series of them in any order. `path` is for the error if there is no slot."""
    pool, names = MachineFile(), set[str]()
    offers, latest = dict[object, MachineAdvertised](), dict[str, MachineAdvertised]()
    seen = defaultdict[int, dict[str, tuple[MachineAdvertised, Sighting]]](dict)
    for slots in split_dumps(_slots(ads, pool)):
        dump = with_dynamic_slots_merged(slots)
        if busy := sum(str(ad.get("state", "unclaimed")).lower() != "unclaimed" for ad in slots.values()):
            dump.assumptions.append(
                f"The dump shows {count(busy, 'slot')} in use. "
                "Here all start empty, with the load and idle times shown."
            )
        pool.assumptions = pool.assumptions if seen else dump.assumptions
        names.update(slots)
        latest |= {offer.name: offer for offer in dump.machines}
        time_ms = max(heard_ms(ad) or 0 for ad in slots.values())
        users = (str(ad["remoteuser"]) for ad in slots.values() if "remoteuser" in ad.texts)
        pool.claims.update((time_ms, user.partition("@")[0]) for user in users)
        for offer in dump.machines:
            sighting = Sighting.of(slots.get(offer.name) or Ad(offer.attrs), time_ms)
            first = offers.setdefault((offer.name, offer.cpus, sighting.started_ms), offer)  # It saves memory.
            seen[time_ms][offer.name] = first, sighting
    if not pool.slots:
        raise InputError("no ad here is a slot's: --machines takes what condor_status -long prints", path)
    if len(seen) > 1 and sum(map(len, seen.values())) - len(latest) >= LEAST_OVERLAP * len(latest):
        pool.series = DumpSeries()
        for time_ms in sorted(seen):
            pool.series.add(time_ms, seen[time_ms].values())
        pool.machines = pool.series.machines()
    else:
        pool.machines = [latest[name] for name in sorted(latest)]
        if repeated := pool.slots - len(names):
            pool.assumptions.insert(0, f"{count(repeated, 'slot')} came twice in the dump: the last ad counts.")
    return pool


def _slots(ads: Iterable[SlotAd], pool: MachineFile) -> Iterator[tuple[str, Ad]]:
    """Each slot's name and ad. They are counted in `pool`."""
    for ad, path, line in ads:
        pool.records += 1
        if is_slot(ad):
            try:
                offer = offer_from_ad(ad)
            except InputError as error:
                raise InputError(error.cause, path, line) from None
            pool.slots += 1
            pool.advertised_cpus += offer.cpus
            yield offer.name, ad


def with_dynamic_slots_merged(slots: dict[str, Ad]) -> MachineFile:
    """The machines of one dump, each whole and unclaimed."""
    pool, children = MachineFile(), defaultdict[str, list[Ad]](list)
    parents = {name: ad for name, ad in slots.items() if not is_a(ad, "dynamic")}
    for name in sorted(slots.keys() - parents.keys()):
        children[parent_name(name)].append(slots[name])
    orphaned = sorted(children.keys() - parents.keys())
    orphans = count(sum(len(children[name]) for name in orphaned), "dynamic slot")
    if any(is_a(ad, "partitionable") and "totalslotcpus" in ad.texts for ad in parents.values()):
        fate = "their machines' sizes are unknown, so they are left out"
    else:
        parents |= {name: _inferred_parent(name, children[name][0]) for name in orphaned}
        fate = "each parent is taken to be the sum of its children"
    if orphaned:
        pool.assumptions.append(f"The dump lacks the parent of {orphans}: {fate}.")
    offers = (offer_from_ad(_with_clock(emptied(ad, children.get(name, [])))) for name, ad in sorted(parents.items()))
    pool.machines = [offer for offer in offers if offer.cpus > 0]
    if any("usermap(" in ad.texts.get(name, "").lower() for ad in parents.values() for name in ("start", "rank")):
        pool.assumptions.append("A slot's START or RANK calls userMap, which has no maps here and gives its default.")
    return pool


def _with_clock(ad: Ad) -> Ad:
    """ClockMin and ClockDay follow the replay's time, in the zone that the dump shows."""
    minute, day, stamp = ad.get("clockmin"), ad.get("clockday"), ad.get("mycurrenttime", ad.get("lastheardfrom"))
    if not (isinstance(minute, int) and isinstance(day, int) and isinstance(stamp, int)):
        return ad
    offset = ((day * 1440 + minute) * 60 - stamp) % _WEEK
    local = f"(time() + {round(offset / _ZONE_STEP) * _ZONE_STEP})"
    return Ad(ad.texts | {"clockmin": f"{local} / 60 % 1440", "clockday": f"{local} / 86400 % 7"})


def without_backfill(offers: list[MachineAdvertised], assumptions: list[str]) -> list[MachineAdvertised]:
    """The machines for a replay, in which each core counts once."""
    merged = merge_backfill(offers)
    if number := len(offers) - len(merged):
        assumptions.append(
            f"The cores of {count(number, 'backfill slot')} count once: the primary slots take the jobs of both kinds, "
            "and neither kind evicts the other. A --config whose PREEMPT reads ResourceConflict keeps them apart."
        )
    return merged


def _inferred_parent(name: str, child: Ad) -> Ad:
    """A partitionable slot with no free resources, for dynamic slots whose parent the dump lacks."""
    texts = {name: text for name, text in child.texts.items() if not name.startswith("totalslot")}
    texts |= dict.fromkeys(amounts(child), "0")
    return Ad(texts | {"name": literal(name), "slottype": '"Partitionable"', "partitionableslot": "true"})


def read_sizes(table: Table) -> MachineFile:
    """LAPIS's pool file: a row for each size of machine, with a Count."""
    pool, kinds, numerals = MachineFile(), list[Kind](), NumberFormat(table, None)
    for line, row in table.rows():
        named = dict(zip(table.names, row, strict=False))
        given = {name: named[column] for name, column in _TABLE_COLUMNS.items() if column in named}
        if cells.is_missing(named.get("count", "1")):
            raise InputError("a pool without a Count has no limit, which cannot be replayed", table.path, line)
        try:
            number = cells.whole(numerals.plain(named.get("count", "1")))
            sizes = {
                name: int(cells.number(numerals.plain(text)))
                for name, text in given.items()
                if not cells.is_missing(text)
            }
        except ValueError as error:
            raise InputError(f"a count or a size {error}", table.path, line) from None
        if sizes.get("cpus", 0) < 1 or min(number, *sizes.values()) < 0:
            raise InputError("a machine needs a core, and no count or size can be below zero", table.path, line)
        cpus = sizes.pop("cpus")
        if sizes.pop("disk", None) is not None and not pool.assumptions:
            pool.assumptions.append("The pool's disk sizes are ignored, as they are in LAPIS.")
        kinds.append((number, cpus, sizes))
    pool.machines = machines_of(kinds)
    pool.records, pool.slots = len(kinds), len(pool.machines)
    pool.advertised_cpus = sum(machine.cpus for machine in pool.machines)
    return pool
