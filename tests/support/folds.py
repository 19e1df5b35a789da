"""A pool's state that a test folds events into, one second apart."""

from matchlog import events as e
from matchlog.events import Match, Share
from matchlog.events.batch import Entry
from matchlog.events.fold import apply
from matchlog.events.state import PoolState


class Pool:
    def __init__(self, *events):
        self.state = PoolState()
        for event in [e.PolicyChosen("test"), *events]:
            assert not self.add(event).refusal

    def add(self, event, writer="admin"):
        position = self.state.position + 1
        return apply(self.state, Entry(position, position * 1000, writer, event, position))

    def match(self, job_id, victims=(), read=None, **cpus):
        shares = tuple(Share(name, amount) for name, amount in cpus.items())
        match = Match(job_id, self.state.jobs[job_id].attempt + 1, shares, victims)
        return self.add(e.CycleCompleted(self.state.position if read is None else read, (match,)))

    def start(self, job_id, **cpus):
        self.match(job_id, **cpus)
        attempt = self.state.jobs[job_id].attempt
        self.add(e.ClaimRequested(job_id, attempt))
        for name in cpus:
            self.add(e.ClaimGranted(job_id, attempt, name))

    def status(self, job_id):
        return self.state.jobs[job_id].status

    def free(self):
        return {name: each.free_cpus for name, each in self.state.machines.items()}
