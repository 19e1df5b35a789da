"""Compares each job's wait in one run with its wait in another."""

from collections import defaultdict
from dataclasses import dataclass

from matchlog.replay.results.metrics import BREAKDOWNS, size_order
from matchlog.replay.results.outcomes import Outcome, Outcomes

#: Past this many users, groups or sizes, only those that gain or lose most are shown.
MAX_PARTS = 16
_EXTREME_JOBS = 3
#: Most recordings are not precise enough to show a smaller change.
_SAME_MS = 1000


@dataclass
class WaitChange:
    """How a job, or the jobs of a user, group or size, fare in a run and in its baseline."""

    name: str = ""
    #: The jobs that start in both, and their total wait in each.
    jobs: int = 0
    before_ms: int = 0
    after_ms: int = 0
    #: The jobs that start only in the baseline, and only in the run.
    lost: int = 0
    won: int = 0

    def add(self, before_ms: int | None, after_ms: int | None) -> None:
        if after_ms is None:
            self.lost += 1
        elif before_ms is None:
            self.won += 1
        else:
            self.jobs += 1
            self.before_ms += before_ms
            self.after_ms += after_ms

    @property
    def before(self) -> float | None:
        return self.before_ms / self.jobs / 1000 if self.jobs else None

    @property
    def after(self) -> float | None:
        return self.after_ms / self.jobs / 1000 if self.jobs else None

    @property
    def seconds(self) -> float:
        return (self.after or 0) - (self.before or 0)

    @property
    def loss(self) -> tuple[int, float]:
        """A sort key from the greatest gain to the greatest loss. Never starting is worse than any wait."""
        return self.lost or -self.won, self.seconds


@dataclass(frozen=True)
class Gains:
    sooner: int
    same: int
    later: int
    #: The jobs that start only in the baseline, and only in the run.
    lost: int
    won: int
    #: For `user`, `group`, `size` and `job`, the changes to show.
    changes: dict[str, list[WaitChange]]

    @classmethod
    def of(cls, run: Outcomes, baseline: Outcomes) -> "Gains":
        overall, sooner, later = WaitChange(), 0, 0
        parts = {key: defaultdict[str, WaitChange](WaitChange) for key in BREAKDOWNS}
        jobs: list[WaitChange] = []
        for ours, theirs in run.paired_with(baseline):
            before_ms, after_ms = theirs.wait_ms, ours.wait_ms
            if before_ms is None and after_ms is None:
                continue
            overall.add(before_ms, after_ms)
            for key, part_of in BREAKDOWNS.items():
                parts[key][part_of(ours)].add(before_ms, after_ms)
            if before_ms is not None and after_ms is not None:
                if abs(after_ms - before_ms) < _SAME_MS:
                    continue
                sooner += after_ms < before_ms
                later += after_ms > before_ms
            jobs.append(WaitChange(_job_name(ours)))
            jobs[-1].add(before_ms, after_ms)
            if len(jobs) > 1000:
                jobs = _extreme_jobs(jobs)
        changes = {key: _shown(key, each) for key, each in parts.items() if key == "user" or len(each) > 1}
        changes["job"] = _extreme_jobs(jobs)
        return cls(sooner, overall.jobs - sooner - later, later, overall.lost, overall.won, changes)


def _shown(key: str, parts: dict[str, WaitChange]) -> list[WaitChange]:
    for name, change in parts.items():
        change.name = name
    if key == "size":
        return [parts[size] for size in sorted(parts, key=size_order)]
    changes = sorted(parts.values(), key=lambda change: change.loss)
    return changes if len(changes) <= MAX_PARTS else changes[: MAX_PARTS // 2] + changes[-MAX_PARTS // 2 :]


def _extreme_jobs(jobs: list[WaitChange]) -> list[WaitChange]:
    jobs = sorted(jobs, key=lambda job: job.loss)
    gains = sum(job.loss < (0, 0) for job in jobs)
    return jobs[:gains][:_EXTREME_JOBS] + jobs[gains:][-_EXTREME_JOBS:]


def _job_name(outcome: Outcome) -> str:
    return f"{outcome.job} ({outcome.owner})" if outcome.owner else outcome.job
