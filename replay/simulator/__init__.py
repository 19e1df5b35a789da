"""Runs policies over a trace in virtual time: `replay`, `sweep` and `speculate`."""
