"""Checks that a policy's decisions depend on the log alone."""
