"""Converts job ads to requests, with a cache for jobs that ask for the same things."""

from collections.abc import Iterable
from functools import lru_cache
from itertools import filterfalse

from matchlog.classad import Ad, ParseError
from matchlog.classad.analysis import clauses, references
from matchlog.errors import InputError
from matchlog.events.ads.convert import request_from_ad
from matchlog.events.ads.hidden import AT_SUBMISSION, is_hidden, is_kept
from matchlog.events.model import FOREVER
from matchlog.events.types import JobSubmitted, PoolConfigured
from matchlog.policies.matching.neighbours import is_neighbour_attribute
from matchlog.replay.traces.reader import ReadContext
from matchlog.replay.traces.record import Note

#: A gang costs a few bytes in a file, but each of its members costs more in a trace.
MAX_MEAN_MEMBERS, _SPARE_MEMBERS = 1000, 500_000
_REMEMBERED, _REMEMBERED_SHAPES = 2**12, 2**14
#: A slot's Requirements compare these with its own amounts, and match nothing if one is undefined.
_DEFAULT_REQUESTS = {"requestcpus": "1", "requestmemory": "0", "requestdisk": "0"}
_PERIODIC = ("periodichold", "periodicrelease", "periodicremove", "periodicvacate")

Texts = dict[str, str]
Shape = tuple[JobSubmitted, tuple[Note, ...]]


class RequestCache:
    def __init__(self, context: ReadContext) -> None:
        ads = [machine.attrs for machine in context.machines if machine.attrs]
        self._machine_names = frozenset[str]().union(*ads)
        #: A dump made with `-attributes` or `-af` cannot show that a slot lacks something.
        self._has_whole_ads = not self._machine_names.isdisjoint(("requirements", "start"))
        knobs = [text for each in context.settings if isinstance(each, PoolConfigured) for text in each.knobs.values()]
        read_by_pool = _names_in({text for ad in ads for text in ad.values()}.union(knobs))
        self._read_by_pool = frozenset(filterfalse(_is_kept, read_by_pool))
        self._shapes: dict[tuple[object, ...], Shape] = {}
        self._spare_members = _SPARE_MEMBERS
        #: For each set of values of the attributes that are always kept, what else their expressions read.
        self._wanted: dict[tuple[object, ...], tuple[str, ...]] = {}

    def of(self, texts: Texts) -> Shape:
        """The job's request, without an id."""
        names = _kept(tuple(texts))
        key: tuple[object, ...] = (names, *map(texts.__getitem__, names))
        if len(self._shapes) >= _REMEMBERED_SHAPES:
            self._shapes.clear()
            self._wanted.clear()
        if (wanted := self._wanted.get(key)) is None:
            wanted = self._wanted[key] = self._also_read(names, texts)
        key += tuple(map(texts.get, _shown(wanted)))
        if (shape := self._shapes.get(key)) is None:
            visible = {name: text for name in sorted((*names, *wanted)) if (text := _visible(name, texts))}
            shape = self._shapes[key] = self._shape(visible)
        self._spare_members += MAX_MEAN_MEMBERS - len(shape[0].members)
        if self._spare_members < 0:
            raise InputError(f"the file's jobs are gangs of over {MAX_MEAN_MEMBERS:,} members on average")
        return shape

    def _also_read(self, names: tuple[str, ...], texts: Texts) -> tuple[str, ...]:
        """The other attributes that the job's, the slots' or the negotiator's expressions may read."""
        own = [texts[name] for name in names if name != "requirements" or self._machine_names]
        seen = _reachable(_names_in(own) | self._read_by_pool, texts, known=names)
        return tuple(sorted(filterfalse(_is_kept, seen)))

    def _shape(self, texts: Texts) -> Shape:
        notes = [] if "requestcpus" in texts else [Note.ONE_CORE]
        if self._machine_names:
            texts = _DEFAULT_REQUESTS | texts
        for name in _DEFAULT_REQUESTS.keys() & texts.keys():
            if not texts[name].isdecimal() and not isinstance(Ad(texts)[name], int | float):
                texts[name] = _DEFAULT_REQUESTS[name]
                notes.append(Note.UNKNOWN_REQUEST)
        if "requirements" in texts and not self._has_whole_ads:
            notes += self._trim_requirements(texts)
        request = request_from_ad(Ad(texts))
        if max(request.cpus, 0, *request.resources.values()) >= FOREVER:
            raise InputError(f"what the gang asks for in all is past the limit of {FOREVER:.0e}")
        return request, tuple(dict.fromkeys(notes))

    def _trim_requirements(self, texts: Texts) -> list[Note]:
        parts = clauses(texts.pop("requirements"))
        kept = [part for part in parts if self._can_evaluate(references(part).names, texts)]
        if not (kept or self._machine_names):
            return [Note.REQUIREMENTS_IGNORED]
        if kept:
            texts["requirements"] = " && ".join(f"({part})" for part in kept)
        return [Note.REQUIREMENTS_TRIMMED] if len(kept) < len(parts) else []

    def _can_evaluate(self, names: frozenset[str], texts: Texts) -> bool:
        """Whether the machines have the attributes that it reads. All have `Child*` ones, even without an ad."""
        of_neighbours = set(filter(is_neighbour_attribute, names))
        known = self._machine_names | texts.keys() | of_neighbours
        return bool(self._machine_names or of_neighbours) and names <= known


def periodic_policy(texts: Texts) -> Texts | None:
    """The job's periodic expressions and the attributes that they read, as they were at submission."""
    if not (names := [name for name in _PERIODIC if name in texts and texts[name].lower() != "false"]):
        return None
    return {name: text for name in sorted(_reachable(frozenset(names), texts)) if (text := _visible(name, texts))}


def _reachable(pending: frozenset[str], texts: Texts, known: Iterable[str] = ()) -> set[str]:
    """Those names, and every attribute that their expressions may read. Names in `known` are not followed."""
    seen = set(known)
    while pending := pending - seen:
        seen |= pending
        pending = _names_in(_visible(name, texts) for name in pending)
    return seen


_is_hidden = lru_cache(_REMEMBERED)(is_hidden)
_is_kept = lru_cache(_REMEMBERED)(is_kept)


@lru_cache(_REMEMBERED)
def _kept(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(sorted(filter(_is_kept, names)))


@lru_cache(_REMEMBERED)
def _shown(names: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(filterfalse(_is_hidden, names))


def _visible(name: str, texts: Texts) -> str:
    return AT_SUBMISSION.get(name, "") if _is_hidden(name) else texts.get(name, "")


def _names_in(expressions: Iterable[str]) -> frozenset[str]:
    return frozenset[str]().union(*map(_references, filter(None, expressions)))


@lru_cache(_REMEMBERED)
def _references(expression: str) -> frozenset[str]:
    try:
        return references(expression).names
    except ParseError:  # Not every knob is an expression.
        return frozenset()
