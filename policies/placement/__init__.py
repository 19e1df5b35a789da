"""Placement by amounts: the parts of `Plan` that need no ClassAds."""
