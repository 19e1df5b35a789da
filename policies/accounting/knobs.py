"""Typed access to the pool's knobs, over HTCondor's defaults."""

import math
import re
from collections.abc import Mapping
from functools import lru_cache

from matchlog.classad import ParseError, evaluate
from matchlog.classad.config.defaults import DEFAULTS, defaults_of
from matchlog.classad.config.versions import VERSION_KNOB, Version, parse_version, version_of
from matchlog.errors import KnobError

_MODELLED = re.compile(
    r"NEGOTIATOR_((PRE|POST)_JOB_RANK|(SLOT|JOB|SLOT_POOLSIZE)_CONSTRAINT|CONSIDER_PREEMPTION"
    r"|(MIN_)?INTERVAL|CYCLE_DELAY|MATCHLIST_CACHING|USE_SLOT_WEIGHTS|USE_WEIGHTED_DEMAND|ALLOW_QUOTA_OVERSUBSCRIPTION"
    r"|STRICT_ENFORCE_QUOTA|IGNORE_USER_PRIORITIES)"
    r"|GROUP_(NAMES|SORT_EXPR|DYNAMIC_MACH_CONSTRAINT|(ACCEPT_SURPLUS|AUTOREGROUP)(_.+)?|PRIO_FACTOR_.+"
    r"|QUOTA_(?!ROUND_ROBIN_RATE$).+)"
    r"|PREEMPTION_(RANK|REQUIREMENTS)(_STABLE)?|PRIORITY_HALFLIFE"
    r"|(DEFAULT|NICE_USER|REMOTE)_PRIO_FACTOR|CONCURRENCY_LIMIT_DEFAULT(_.+)?|.+_LIMIT"
    r"|SYSTEM_PERIODIC_\w+|PERIODIC_EXPR_INTERVAL|DAGMAN_HOLD_CLAIM_TIME|MATCHLOG_NOISE_SEED"
    r"|CLAIM_(WORKLIFE|PARTITIONABLE_LEFTOVERS)|SLOT_WEIGHT|UID_DOMAIN|ACCOUNTANT_LOCAL_DOMAIN"
    r"|(SLOT_TYPE_\d+_)?MODIFY_REQUEST_EXPR_REQUEST(CPUS|MEMORY|DISK)|MUST_MODIFY_REQUEST_EXPRS"
    r"|CONDOR_VERSION|SCHEDD_(MIN_)?INTERVAL|MAX_CONCURRENT_UPLOADS(_PER_USER)?|SCHEDD_ENABLE_PER_USER_MATCH_LIMITS"
)
#: These do not affect matches: they say how the daemon runs or, with a dot, are for a second negotiator.
_IRRELEVANT = re.compile(r"NEGOTIATOR_(\w*LOG\w*|DEBUG|HOST|NAME|ARGS|ENVIRONMENT|ADDRESS_FILE|ATTRS|EXPRS|\w+\..+)")


class Knobs:
    """A knob set to nothing switches off a default expression. A flag or a number then keeps its default."""

    def __init__(self, config: Mapping[str, str]) -> None:
        self._config = config

    @property
    def version(self) -> Version:
        """The version of HTCondor that the pool runs."""
        return version_of(self._config)

    @property
    def domain(self) -> str:
        """`UID_DOMAIN`, or an empty string."""
        return self.text("UID_DOMAIN")

    def text(self, name: str) -> str:
        name = name.upper()
        return (self._config[name] if name in self._config else self._default(name)).strip()

    def expression(self, name: str) -> str:
        """The knob's text, checked to parse, or an empty string."""
        if text := self.text(name):
            _value(name, text)
        return text

    def flag(self, name: str, default: bool = False) -> bool:
        """`default` is for the knobs to which HTCondor gives none."""
        text = self._text_or_default(name)
        value = _value(name, {"t": "true", "f": "false"}.get(text.lower(), text)) if text else default
        if not isinstance(value, int | float):
            raise KnobError(name, f"must be true or false, not {text!r}")
        return bool(value)

    def number(self, name: str, default: float = 0.0, *, least: float = 0.0) -> float:
        """`default` is for the knobs to which HTCondor gives none."""
        if not (text := self._text_or_default(name)):
            return default
        value = _value(name, text)
        if not isinstance(value, int | float) or not least <= value < math.inf:
            raise KnobError(name, f"must be a number of at least {least:g}, not {text!r}")
        return float(value)

    def _text_or_default(self, name: str) -> str:
        return self.text(name) or self._default(name.upper())

    def _default(self, name: str) -> str:
        return _defaults(self._config.get(VERSION_KNOB, "")).get(name, "")


@lru_cache(maxsize=16)
def _defaults(version: str) -> dict[str, str]:
    """A default that refers to another knob is not here: whoever reads that knob supplies it."""
    try:
        defaults = defaults_of(parse_version(version))
    except ParseError:  # There is none, or `Knobs.version` will report it.
        defaults = DEFAULTS
    plain = {name.upper(): text for name, text in defaults.items() if "$(" not in text}
    return plain | {"NEGOTIATOR_CYCLE_DELAY": "20", "FORCE_NEGOTIATOR_SLOT_WEIGHT": "false"}


def unmodelled_knobs(config: Mapping[str, str]) -> list[str]:
    """The scheduling knobs that are set, to other than their default, and that no built-in policy reads."""
    return [
        name
        for name, text in sorted(config.items())
        if not (_MODELLED.fullmatch(name) or _IRRELEVANT.fullmatch(name))
        and text.strip().lower() not in ("", _defaults(config.get(VERSION_KNOB, "")).get(name, "").lower())
    ]


@lru_cache(maxsize=4096)
def _value(name: str, text: str) -> object:
    try:
        return evaluate(text)
    except ParseError as error:
        raise KnobError(name, f"= {text} does not parse: {error}") from None
