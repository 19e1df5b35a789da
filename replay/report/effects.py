"""A run's change in mean wait from its baseline, overall and for each user, group or size, on one scale."""

from collections.abc import Iterable
from dataclasses import dataclass

from matchlog.replay.results.metrics import Change, Metrics
from matchlog.replay.results.tables import Comparison, Run

#: Past this many users or groups, only those whose wait changes most are shown.
MAX_EFFECTS = 8


@dataclass(frozen=True)
class Effect:
    #: None for all jobs together.
    part: str | None
    before: Metrics
    after: Metrics

    @property
    def change(self) -> Change:
        return self.after.changes["mean_wait"]

    @property
    def bounds(self) -> tuple[float, float]:
        return self.change.range or (self.change.mean, self.change.mean)

    @property
    def is_clear(self) -> bool:
        return self.change.verdict in ("lower", "higher")


def effects_of(comparison: Comparison, run: Run, key: str) -> list[Effect]:
    """All jobs, and then the parts in the baseline's order, so that they line up from one run to the next."""
    if (baseline := comparison.baseline_of(run)) is None or "mean_wait" not in run.changes:
        return []
    after = {part: figures for part, figures in run.by[key].items() if "mean_wait" in figures.changes}
    parts = [Effect(part, before, after[part]) for part, before in baseline.by[key].items() if part in after]
    largest = sorted(parts, key=lambda effect: (not effect.is_clear, -abs(effect.change.mean)))
    shown = {effect.part for effect in (parts if key == "size" else largest[:MAX_EFFECTS])}
    return [Effect(None, baseline, run), *(each for each in parts if each.part in shown and len(parts) > 1)]


def reach(effects: Iterable[Effect]) -> float:
    """How many seconds the scale must span on each side of zero to show every effect, with a margin."""
    return 1.2 * max((abs(bound) for effect in effects for bound in effect.bounds), default=0) or 1
