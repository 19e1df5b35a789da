"""A pool in virtual time, which `runner.py` builds from a trace, a policy and `conditions.py`.

`driver.py` is the event loop. It takes jobs from `arrivals.py` or `dependent_arrivals.py`, and gives them and each
cycle's decisions to the schedd and startds of `daemons.py`. Those ask `execution.py` how each run goes, keep a
`job_record.py` for each job, and put whatever must happen later in `timers.py`. `noise.py` is what repeats vary.
"""
