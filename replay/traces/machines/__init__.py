"""The machines of a replay, and when each was in the pool: from files, from a description, or from the jobs."""
