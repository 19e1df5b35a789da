"""The schedd, the negotiator and the startd. They are synchronous, with no clock, no randomness and no I/O.

Each actor's file has its decisions at the top, as plain functions of the pool's state, and every driver calls those.
Below them is the class that adds leases and timeouts, which the trio driver and the fault simulation both run.
An actor stores nothing of its own, so after a crash a new one starts from the same state.
`step.py` has the contract between the actors and their drivers, and `orders.py` the one with executors.
"""
