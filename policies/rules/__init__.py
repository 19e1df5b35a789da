"""The pool's hard rules beyond room and Requirements. `Plan` loads them only for a pool that has some."""
