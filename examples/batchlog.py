"""A site's own trace format and metrics."""

from matchlog.replay import TraceReader


def read(path, context):
    for line in context.lines(path):
        if line.startswith("JOB "):
            _, id, owner, submit, run, cpus, memory = line.split()
            yield context.job(id=id, owner=owner, submit=submit, run=run, cpus=cpus, memory=memory)


reader = TraceReader("batchlog", read, recognise=lambda start: start.startswith("BATCHLOG 1"))


def late(jobs):
    """How many jobs waited over ten minutes, or never started."""
    return sum(job.wait_ms is None or job.wait_ms > 600_000 for job in jobs)
