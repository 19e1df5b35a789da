"""Real pools, run by the public commands and put through real faults. docs/design/recovery.md describes each ordeal."""

from support.chaos.ordeals import ORDEALS

__all__ = ["ORDEALS"]
