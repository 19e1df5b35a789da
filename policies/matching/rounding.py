"""A startd rounds a request up before it makes a dynamic slot, as its `MODIFY_REQUEST_EXPR_*` knobs say."""

from collections.abc import Callable, Hashable, Mapping
from functools import lru_cache

from matchlog.classad import ParseError
from matchlog.classad.config.defaults import DEFAULTS
from matchlog.classad.values import is_true
from matchlog.events.ads.convert import has_consumption_policy
from matchlog.events.model import FOREVER, Machine
from matchlog.policies.matching.layout import safe_references
from matchlog.policies.matching.pair import Amounts, Pair

_KNOBS = {name: f"MODIFY_REQUEST_EXPR_REQUEST{name.upper()}" for name in ("cpus", "memory", "disk")}
_REQUESTS = frozenset(f"request{name}" for name in _KNOBS)
_REMEMBERED = 20_000

#: Each resource, with the expression that rounds it.
_Rules = tuple[tuple[str, str], ...]


class RequestRounding:
    """Slots from HTCondor's ads round by default. Other machines round only if the knobs are set."""

    def __init__(self, knobs: Mapping[str, str]) -> None:
        self._knobs = knobs
        self._rules: dict[tuple[bool, str], _Rules] = {}
        self._known: dict[Hashable, tuple[Amounts, dict[str, int]]] = {}

    def applied(self, asked: Amounts, machine: Machine, pair: Callable[[], Pair]) -> Amounts | None:
        """The rounded request or, if the slot cannot take that, the original one.

        Under `MUST_MODIFY_REQUEST_EXPRS` there is no such fallback, and the result is None. `pair` builds the two ads,
        which few rules need.
        """
        if machine.static or has_consumption_policy(machine) or not (rules := self._rules_of(machine)):
            return asked
        key = rules, asked.cpus, *asked.resources.items(), "memory" in machine.resources, "disk" in machine.resources
        if not (known := self._known.get(key)):
            known = _rounded(rules, asked, machine, pair)
            if len(self._known) == _REMEMBERED:
                self._known.clear()
            if _reads_only_requests(rules):
                self._known[key] = known
        given, rounded = known
        if given == asked or (machine.has_room(*given) and _still_starts(machine, rounded, pair)):
            return given
        return None if is_true(pair().of_job(self._knobs.get("MUST_MODIFY_REQUEST_EXPRS") or "false")) else asked

    def _rules_of(self, machine: Machine) -> _Rules:
        attrs = machine.attrs
        has_defaults, slot_type = key = "partitionableslot" in attrs or "slottype" in attrs, attrs.get("slottypeid", "")
        if key not in self._rules:
            texts = {
                name: self._knobs.get(
                    f"SLOT_TYPE_{slot_type}_{knob}", self._knobs.get(knob, DEFAULTS[knob] if has_defaults else "")
                )
                for name, knob in _KNOBS.items()
            }
            self._rules[key] = tuple((name, text) for name, text in texts.items() if text)
        return self._rules[key]


def _rounded(
    rules: _Rules, asked: Amounts, machine: Machine, pair: Callable[[], Pair]
) -> tuple[Amounts, dict[str, int]]:
    """What the machine would give, and every amount that a rule gives, whether or not the machine meters it."""
    ads = Pair({}, {}, 0, 0) if _reads_only_requests(rules) else pair()
    amounts = {name: asked.resources.get(name, 0) for name in _KNOBS} | {"cpus": asked.cpus}
    rounded = _evaluated(rules, _asking(ads, amounts))
    metered = {name: amount for name, amount in rounded.items() if name in machine.resources}
    return Amounts(rounded.get("cpus", asked.cpus), asked.resources | metered), rounded


@lru_cache(maxsize=64)
def _reads_only_requests(rules: _Rules) -> bool:
    return not any(
        found.target or not found.names <= _REQUESTS or found.computes_names or found.reads_time or found.is_random
        for found in (safe_references(text) for _, text in rules)
    )


def _evaluated(rules: _Rules, pair: Pair) -> dict[str, int]:
    """As in the startd, each rule sees the results of those before it, and only an integer counts."""
    rounded = {}
    for name, text in rules:
        try:
            value = pair.of_job(text)
        except ParseError:
            continue
        if type(value) is int and 0 < value < FOREVER:
            rounded[name] = value
            pair = _asking(pair, rounded)
    return rounded


def _still_starts(machine: Machine, rounded: dict[str, int], pair: Callable[[], Pair]) -> bool:
    if not _reads_requests(machine.attrs.get("start", "1")):
        return True
    return is_true(_asking(pair(), rounded).of_slot("MY.Requirements"))


@lru_cache(maxsize=1024)
def _reads_requests(expression: str) -> bool:
    return not safe_references(expression).names.isdisjoint(_REQUESTS)


def _asking(pair: Pair, amounts: dict[str, int]) -> Pair:
    requests = {f"request{name}": str(amount) for name, amount in amounts.items()}
    return Pair(pair.job | requests, pair.slot, pair.now, pair.seed)
