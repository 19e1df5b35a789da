"""A model of HTCondor's negotiator and schedd that makes the same matches, quirks included.

`interval` says when the negotiator runs, and `claim_reuse` what the schedd starts in between. A negotiation cycle
allocates to the groups in `rounds`, and to each group's submitters in spins of the `pie`. Each of a submitter's
`requests` gets the first slot of a `matchlist`, which is drawn from the cycle's `slot_list`.
"""

from matchlog.policies.builtin.htcondor.policy import htcondor

__all__ = ["htcondor"]
