"""EASY++ (Tsafrir, Etsion and Feitelson, 2007): EASY on predicted run times, with the shortest backfilled first."""

from matchlog import Fact, Fold, History, Job, Plan
from matchlog.events import JobSubmitted, Status

#: A prediction that has run out is extended by the first of these minutes that is enough.
EXTENSIONS = (0, 1, 5, 15, 30, 60, 120, 300, 600, 1200, 3000, 6000)


class Predictions(Fold):
    """As each job arrives, predicts the mean of its owner's `last` run times."""

    last: int = 2
    run_times: dict[str, list[float]] = {}
    by_job: dict[str, float] = {}

    def update(self, fact: Fact) -> None:
        for job in fact.jobs:
            times = self.run_times.get(job.owner, [])
            if isinstance(fact.event, JobSubmitted):
                self.by_job[job.id] = sum(times) // self.last if len(times) == self.last else job.estimate
            if job.status is Status.COMPLETED:
                self.run_times[job.owner] = [*times, fact.time - job.started][-self.last :]
            if job.status in (Status.COMPLETED, Status.REMOVED):
                del self.by_job[job.id]


def easy_plus_plus(history: History, last: int = 2) -> Plan:
    predictions = history.fold(Predictions, last=last).by_job

    def predicted(job: Job) -> float:
        extended = (predictions[job.id] + 60 * minutes for minutes in EXTENSIONS)
        return min(next((time for time in extended if time > job.attained), job.estimate), job.estimate)

    plan = Plan(history, estimate=predicted)
    for head in history.idle:
        if not plan.place(head) and plan.reserve(head):
            for job in sorted(plan.startable(), key=predicted):
                plan.place(job)
            break
    return plan
