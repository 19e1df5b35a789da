"""Placement and reservation by resource amounts alone: the parts of `Plan` that need no ClassAds."""
