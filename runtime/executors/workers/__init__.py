"""Reused processes that run a host program's plain functions, one call at a time."""
