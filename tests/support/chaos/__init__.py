"""Real pools, run by the public commands under real faults. docs/design/checks.md describes each scenario."""

from support.chaos.scenarios import SCENARIOS

__all__ = ["SCENARIOS"]
