"""A whole pool in one thread and in virtual time, with faults drawn from a seed. docs/design/checks.md describes it.

The actors, the fold, the log and the snapshots are the product's own. Time, the network and the jobs are simulated.
"""

from support.faults.scenario import simulate

__all__ = ["simulate"]
