"""Reasons about ClassAd expressions: the job's or the slot's clause that fails, and the values that it read."""

from collections.abc import Callable, Sequence

import numpy as np
from msgspec.structs import replace

from matchlog.classad import ERROR, UNDEFINED, ParseError, evaluate
from matchlog.classad.analysis import Read, clauses, trace
from matchlog.classad.values import is_true, literal
from matchlog.events.model import FOREVER, Job, Machine
from matchlog.policies.matching.candidates import Candidates
from matchlog.policies.matching.columns.slots import SlotColumns
from matchlog.policies.matching.concurrency_limits import exceeded, limit_of
from matchlog.policies.matching.future_fit import FutureFit
from matchlog.policies.matching.gangs import largest_first
from matchlog.policies.matching.job_ad import Texts, member_of
from matchlog.policies.matching.layout import safe_references
from matchlog.policies.matching.matcher import Matcher
from matchlog.policies.matching.neighbours import NeighbourAttribute
from matchlog.policies.placement.fit import PlacementOptions
from matchlog.policies.reasons.amounts import lacks, shortage, too_large
from matchlog.policies.reasons.reason import Reason
from matchlog.words import count, listed

_MAX_SLOT_EXAMPLES = 3
_MAX_CHARACTERS = 200
#: Attributes that a startd measures again for each ad, so a clause that reads them may come to hold.
_TRANSIENT = frozenset(
    {"activity", "clockday", "clockmin", "consoleidle", "keyboardidle", "loadavg", "state", "totalloadavg"}
)


def mismatches(matcher: Matcher, job: Job, machines: Sequence[Machine], options: PlacementOptions) -> list[Reason]:
    """Why no machine takes the job, ignoring reservations. Empty if one does."""
    if matcher.match(job, options, None):
        return []
    if not (job.members or job.spread):
        return _single(matcher, job, machines)
    if names := matcher.offers.blocking_limits(job):
        return [_over_limit(matcher, job, machines[0].name, name) for name in names]
    parts = [member_of(job, 1, {})] if job.spread else list({id(m): m for _, m in largest_first(job)}.values())
    for part in parts:
        reasons = [] if matcher.match(part, options, None) else _single(matcher, part, machines)
        if any(reason.kind != "resources" for reason in reasons):
            return reasons
    emptied = [matcher.ads.columns.empty.machine(machine.name) for machine in machines]
    future = FutureFit(matcher)
    if future.fit(job, emptied, 2 * FOREVER) is None and not future.reached_search_limit:
        return [_never_together(matcher, job, emptied)]
    if job.id in matcher.gangs_at_search_limit:
        text = (
            f"The search for a way to fit its {count(len(job.members), 'member')} reached its limit. There may be one."
        )
        return [Reason("gang", text)]
    together = [Reason("gang", f"Its {count(len(job.members), 'member')} must all start together, and do not all fit.")]
    is_short = sum(max(0, machine.free_cpus) for machine in machines) < job.cpus
    return together * bool(job.members) + (shortage(matcher.overlay, job, machines) if is_short or job.spread else [])


def _never_together(matcher: Matcher, job: Job, emptied: list[Machine]) -> Reason:
    if not job.members or lacks(job, emptied):
        return too_large(job, emptied)
    cause = "the machines' sizes"
    if matcher.ads.depends_on_neighbours(job):
        cause += ", and that affinity also holds between its own members"
    text = f"Its {count(len(job.members), 'member')} cannot all be placed even in an empty pool, given {cause}."
    return Reason("gang", text, waiting_helps=False)


def _single(matcher: Matcher, job: Job, machines: Sequence[Machine]) -> list[Reason]:
    """The reasons for a job that runs on one machine, or for one member of a gang."""
    columns = matcher.ads.columns
    if isinstance(machines, Candidates):
        rows = machines.rows
    else:
        rows = np.array([columns.layout.rows[machine.name] for machine in machines], np.intp)
    ever = Candidates._among(matcher.ads, job, columns.empty, rows)._agreeing()
    large = ever.roomy()
    if not large and (wholes := matcher.ads.divided.suiting(job, matcher.ads.autocluster(job).ad, matcher.ads.now)):
        return [_divided(matcher, wholes)]
    if not large:
        reasons = _failing_clauses(Candidates._among(matcher.ads, job, columns.empty, rows), columns.empty)
        reasons += [too_large(job, list(ever))] if ever else []
        helps = any(reason.waiting_helps for reason in reasons)
        return [Reason(reason.kind, reason.text, reason.jobs, helps) for reason in reasons]
    if names := matcher.offers.blocking_limits(job):
        return [_over_limit(matcher, job, large[0].name, name) for name in names]
    view = matcher.ads.current()
    now = Candidates._among(matcher.ads, job, view, large.rows)
    among = now.roomy()
    if not among:
        return shortage(matcher.overlay, job, now.nearest_misses(), len(now))
    reasons = [Reason(reason.kind, reason.text, reason.jobs) for reason in _failing_clauses(among, view)]
    agreed = among._agreeing()
    remaining = _remaining_obstacles(matcher, job, agreed[0], len(agreed)) if agreed else []
    # These reasons cover only the machines that are free now. A busy one may still take the job later.
    return reasons + [
        replace(reason, waiting_helps=reason.waiting_helps or len(agreed) < len(large)) for reason in remaining
    ]


def _divided(matcher: Matcher, wholes: list[Machine]) -> Reason:
    name = wholes[0].name
    holders = [job.id for child in matcher.ads.divided.children[name] for job, _ in matcher.overlay.holders(child.name)]
    where = name + (f", and {len(wholes) - 1:,} more like it" if len(wholes) > 1 else "")
    held = f", where job {listed(holders)} must first end" if holders else ""
    return Reason("resources", f"It needs more than dynamic slots have left over of {where}{held}.", tuple(holders))


def _failing_clauses(among: Candidates, view: SlotColumns) -> list[Reason]:
    """Group the machines by the first clause that fails on each. The job's clauses go before the machine's."""
    job, reasons = among._job, []
    for clause in _clauses(job["requirements"]):
        holds = among.truth(clause, "job")
        if not holds.all():
            failed = among[~holds]
            reasons.append(_clause_reason(view, "Its Requirements", clause, failed, "job"))
            among = among[holds]
    failed = among[~among.truth("MY.Requirements", "slot")]
    for _ in range(_MAX_SLOT_EXAMPLES):
        if failed:
            clause = _first_failing_clause(view.ad(failed[0].name), job, among._now)
            same = ~failed.truth(clause, "slot")
            same[0] = True
            reasons.append(_clause_reason(view, "The machine's Requirements", clause, failed[same], "slot"))
            failed = failed[~same]
    return reasons


def _clauses(text: str) -> list[str]:
    try:
        return clauses(text)
    except ParseError:
        return ["MY.Requirements"]


def _first_failing_clause(slot: Texts, job: Texts, now: float) -> str:
    """The slot's first failing clause. A name such as START is expanded into its own clauses."""
    clause, seen = "requirements", set[str]()
    while (name := clause.lower().removeprefix("my.")) in slot and name not in seen:
        seen.add(name)
        inner = next(
            (part for part in _clauses(slot[name]) if not is_true(trace(part, slot, job, now=now).value)), None
        )
        if inner is None or not safe_references(inner).names:
            break
        clause = inner
    return clause


def _clause_reason(view: SlotColumns, whose: str, clause: str, failed: Candidates, side: str) -> Reason:
    name, job = failed[0].name, failed._job
    slot = view.ad(name)
    found = trace(clause, *((job, slot) if side == "job" else (slot, job)), now=failed._now)
    values = [_shown(read, clause, (read.side == "my") == (side == "job")) for read in found.reads]
    where = name if len(failed) == 1 else f"{count(len(failed), 'machine')}, such as {name}"
    read = f", with {listed(values, 6)}" if values else ""
    text = f"{whose} fail on {where}: {_cut(clause)} is {_cut(literal(found.value))}{read}."
    neighbour_attrs = [
        view.layout.neighbour_attrs[read.name] for read in found.reads if read.name in view.layout.neighbour_attrs
    ]

    def holds_with(neighbour_ad: Texts) -> bool:
        ads = (job, slot | neighbour_ad) if side == "job" else (slot | neighbour_ad, job)
        return is_true(evaluate(clause, *ads, now=failed._now))

    if neighbours := _neighbours(view, name, neighbour_attrs, holds_with):
        text += f" That comes from job{'s' * (len(neighbours) > 1)} {listed(neighbours)}."
    is_unset = any(read.value is UNDEFINED for read in found.reads if read.name in view.layout.neighbour_attrs)
    is_broken = (found.value is ERROR or found.value is UNDEFINED) and not is_unset
    reads_time = any(safe_references(each).reads_time for each in [clause, *(r.text for r in found.reads if r.text)])
    is_transient = any(read.name in _TRANSIENT for read in found.reads if read.side is not None)
    helps = (bool(neighbour_attrs) and not is_broken) or reads_time or is_transient
    return Reason("requirements", text, tuple(neighbours), waiting_helps=helps)


def _neighbours(
    view: SlotColumns, name: str, neighbour_attrs: list[NeighbourAttribute], holds_with: Callable[[Texts], bool]
) -> list[str]:
    """The jobs that each make a clause fail by themselves or, if none does, all whose attributes it reads."""
    brought: dict[str, Texts] = {}
    for neighbour_attr in neighbour_attrs:
        for machine, holders in map(view.lookup, view.layout.scope(neighbour_attr, name)):
            for holder in holders:
                if any(items := neighbour_attr.items(machine, [holder])):
                    brought.setdefault(holder[0].id, {})[neighbour_attr.name] = (
                        neighbour_attr.combine(items) or "undefined"
                    )
    nobody = {neighbour_attr.name: neighbour_attr.combine(()) or "undefined" for neighbour_attr in neighbour_attrs}
    are_lists = all(text == "{}" for text in nobody.values())  # Only lists can be tested one job at a time.
    return [
        job for job, neighbour_ad in brought.items() if are_lists and not holds_with(nobody | neighbour_ad)
    ] or list(brought)


def _shown(read: Read, clause: str, is_the_jobs: bool) -> str:
    at = clause.lower().find(read.name)
    name = clause[at : at + len(read.name)] if at >= 0 else read.name
    owner = "" if read.side is None else "the job's " if is_the_jobs else "the machine's "
    return f"{owner}{name} = {_cut(literal(read.value))}"


def _cut(text: str) -> str:
    return text if len(text) <= _MAX_CHARACTERS else f"{text[:_MAX_CHARACTERS]}..."


def _remaining_obstacles(matcher: Matcher, job: Job, machine: Machine, alike: int) -> list[Reason]:
    """Why a machine refuses the job although Requirements agree and it has room."""
    pair = matcher.ads.pair(job, machine.name)
    where = machine.name + (f", the first of {alike:,} that it fits" if alike > 1 else "")
    if names := exceeded(pair.limits(), matcher.offers.limits_used, matcher.overlay.state.knobs):
        return [_over_limit(matcher, job, machine.name, name, f" on {where}") for name in names]
    if pair.substitutions(job) is None:
        return [Reason("requirements", f"A name in its $$() is not defined on {where}.", waiting_helps=False)]
    return [Reason("resources", f"What it would consume on {where} is more than is free there.")]


def _over_limit(matcher: Matcher, job: Job, machine: str, name: str, where: str = "") -> Reason:
    overlay = matcher.overlay
    wanted = matcher.ads.pair(job, machine).limits()[name] * (len(job.members) or 1)
    bound = limit_of(name, overlay.state.knobs)
    matches = [*(each.match for each in overlay.state.jobs.values() if each.match), *overlay.matches.values()]
    holders = [match.job for match in matches if name in match.limits]
    held = f", by job {listed(holders)}" if holders else ""
    used = matcher.offers.limits_used.get(name, 0)
    text = f"It needs {wanted / 1000:g} of the concurrency limit {name}{where}, and {used / 1000:g} of {bound / 1000:g}"
    return Reason("limit", f"{text} are in use{held}.", tuple(holders), waiting_helps=wanted <= bound)
