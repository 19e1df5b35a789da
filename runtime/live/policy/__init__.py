"""Where a live pool's policy runs: in a process of its own, or in a thread of the host program.

Either way a `Worker` has the policy and a fold of its own, and the negotiator times it from outside. A worker never
opens the log. It is given the events, so it holds no lock or login, and a slow log is never taken for a slow policy.
"""
