"""What is chance in a real negotiator. It is left to chance here only in a replay's repeats."""

from random import Random

from matchlog.events.model import NOISE_SEED_KNOB
from matchlog.policies.accounting import Knobs


def chance(knobs: Knobs, subject: str) -> Random | None:
    """A source that gives the same numbers in every cycle of one repeat, or None if nothing is to vary."""
    seed = knobs.text(NOISE_SEED_KNOB)
    return Random(f"{seed}:{subject}") if seed else None
