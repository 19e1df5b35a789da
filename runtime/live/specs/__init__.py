"""Turns what a user writes, for a job or a machine, into events."""
