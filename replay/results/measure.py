"""Measures one schedule, recorded or replayed, as its outcomes come."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence

from msgspec import Struct
from msgspec.structs import asdict

from matchlog.errors import MatchlogError
from matchlog.replay.results.custom import Metric
from matchlog.replay.results.metrics import BREAKDOWNS, MetricsCollector
from matchlog.replay.results.outcomes import Outcome, Outcomes, split_background
from matchlog.replay.results.spill import Scratch
from matchlog.replay.results.tables import SameJobs, Schedule
from matchlog.replay.traces.machines.timeline import MachineTimeline
from matchlog.words import suggestion


class Measured(Struct, frozen=True):
    schedule: Schedule
    #: The mean wait of each user's started jobs, whatever the breakdowns.
    user_waits: dict[str, float]
    same_jobs: SameJobs


def parse_breakdowns(by: str | Sequence[str]) -> list[str]:
    names = [name.strip().lower() for given in ([by] if isinstance(by, str) else by) for name in given.split(",")]
    for name in names:
        if name not in BREAKDOWNS:
            raise MatchlogError(f"--by takes user, group or size, not {name!r}{suggestion(name, BREAKDOWNS)}")
    return list(dict.fromkeys(names))


class Meter:
    """Call `extend` with each block of a schedule's outcomes, and then `measured` once."""

    def __init__(self, scratch: Scratch, by: Sequence[str], custom: Mapping[str, Metric], keeps: bool = False) -> None:
        #: How many jobs it has measured.
        self.jobs = 0
        #: The background, which can be measured only at the end. With `keeps`, every other outcome too.
        self.outcomes = Outcomes(scratch)
        self._keeps = keeps
        self._collector = MetricsCollector(scratch, by, custom)
        self._user_jobs, self._user_waits_ms = defaultdict[str, int](int), defaultdict[str, int](int)
        #: Of the jobs that started both here and in the recording: how many they are, and their waits in each.
        self._same = (0, 0, 0)

    def extend(self, outcomes: Sequence[Outcome]) -> None:
        measured, background = split_background(outcomes)
        self.outcomes.extend(outcomes if self._keeps else background)
        self._collector.extend(measured)
        self.jobs += len(measured)
        user_jobs, user_waits_ms, (same, ours_ms, theirs_ms) = self._user_jobs, self._user_waits_ms, self._same
        for outcome in measured:
            if outcome.start_ms is not None:
                wait_ms = outcome.start_ms - outcome.submit_ms
                user_jobs[outcome.owner] += 1
                user_waits_ms[outcome.owner] += wait_ms
                if outcome.recorded_wait_ms is not None:
                    same, ours_ms, theirs_ms = same + 1, ours_ms + wait_ms, theirs_ms + outcome.recorded_wait_ms
        self._same = same, ours_ms, theirs_ms

    def measured(self, machines: MachineTimeline, exempt: Container[int] = ()) -> Measured:
        """A job whose number is `exempt` is never counted as starved."""
        collector, (same, ours_ms, theirs_ms) = self._collector, self._same
        collector.add_background(self.outcomes.background())
        return Measured(
            Schedule(**asdict(collector.metrics(machines, exempt)), by=collector.breakdowns(machines, exempt)),
            {user: self._user_waits_ms[user] / jobs / 1000 for user, jobs in sorted(self._user_jobs.items())},
            SameJobs(same, ours_ms / same / 1000, theirs_ms / same / 1000) if same else SameJobs(0, None, None),
        )
