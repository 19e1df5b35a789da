"""Named changes to a pool or its workload. `changes.py` reads them, and `apply.py` makes them to a trace."""
