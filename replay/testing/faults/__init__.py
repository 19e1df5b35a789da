"""A whole pool in one thread and in virtual time, with faults drawn from a seed. docs/design/checks.md describes it.

The actors, the fold, the log and the snapshots are a live pool's own. Time, the network and the jobs are simulated.
"""
