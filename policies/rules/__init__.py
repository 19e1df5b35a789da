"""The pool's hard rules: quotas, ceilings and retirement times. `Plan` loads them only for a pool that has some."""
