"""Loads a user's policy with its options, and reports its errors."""
