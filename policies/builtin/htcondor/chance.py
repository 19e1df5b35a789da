"""What is chance in a real negotiator. It is left to chance here only in a replay's repeats."""

from random import Random

from matchlog.events.model import NOISE_SEED_KNOB
from matchlog.policies.accounting import Knobs

_GOLDEN_RATIO = (1 + 5**0.5) / 2


def chance(knobs: Knobs, subject: str) -> Random | None:
    """A source that gives the same numbers in every cycle of one repeat, or None if nothing is to vary."""
    seed = knobs.text(NOISE_SEED_KNOB)
    return Random(f"{seed}:{subject}") if seed else None


def clock_offset(knobs: Knobs, period: int) -> int:
    """Where in a period the repeat's clock starts. Successive seeds cover it evenly, which steadies their mean."""
    return int(knobs.number(NOISE_SEED_KNOB) % 2**32 * _GOLDEN_RATIO % 1 * period)
