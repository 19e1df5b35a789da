"""Slot ads in NumPy columns, so that one expression is evaluated on the whole pool at once."""
