"""Matching by ClassAd expression, for `Plan`. It is loaded only when a job, a machine or a knob needs it.

Start at `matcher.py`. Each of these uses only those below it:

- `Matcher` makes the match for a job, a gang or a preemption.
- `SlotSearch` finds the best slot for one job, from a `Ranking` of the slots for the job's `Autocluster`.
- `OfferChecker` checks one slot in full, with the plain evaluator.
- `PlanAds` gives the job and slot ads as the plan has left them.
- `columns/` keeps every slot's ad in NumPy columns between cycles, and rewrites only the rows that change.
"""
