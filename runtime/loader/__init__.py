"""Loads a user's policy, its options and its saved folds, and reports its errors."""
