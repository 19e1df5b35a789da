"""Makes one trace from the records of several files, their machines and their settings."""
