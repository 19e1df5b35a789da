"""Finds what in a trace depends on the schedule: DAGs' nodes, factories' jobs, and holds of whole queues."""

from matchlog.events.types import PoolConfigured
from matchlog.policies.accounting import Knobs
from matchlog.replay.traces.assembly.dags import DagLinker
from matchlog.replay.traces.assembly.hold_commands import HoldCommandFinder
from matchlog.replay.traces.assembly.sorted_jobs import SortedJobs, TraceJob
from matchlog.replay.traces.record import JobRecord, NodeName, UserHold
from matchlog.replay.traces.trace import Trace
from matchlog.words import count


class Dependencies:
    """Call `see` as each job is added to the trace, and `link` after the last."""

    def __init__(self) -> None:
        self._names: dict[str, NodeName] = {}
        self._held: list[tuple[TraceJob, UserHold]] = []
        self._has_factories = self._shows_kept_claims = False

    def see(self, record: JobRecord, job: TraceJob) -> None:
        if record.node:
            self._names[job.request.id] = record.node
            self._shows_kept_claims |= "keepclaimidle" in job.request.attrs
        if record.user_holds:
            self._held += ((job, hold) for hold in record.user_holds)
        if job.factory:
            self._has_factories = True

    def link(self, trace: Trace) -> None:
        trace.has_dependent_jobs = self._has_factories or bool(self._names)
        if not (self._names or self._held):
            return
        dags, holds = DagLinker(self._names, self._hold_claim_seconds(trace)), HoldCommandFinder(self._held)
        for job in trace:
            dags.see(job)
            holds.see(job)
        trace.hold_commands = holds.commands()
        unlinked, trace.jobs = trace.jobs, SortedJobs()
        for job in unlinked:
            trace.jobs.add(holds.without_commands(dags.linked(job)))
        unlinked.close()
        if dags.inferred:
            trace.assumptions.append(
                f"The files do not give the DAG parents of {count(dags.inferred, 'job')}: "
                "each waits for the nodes of its DAG that had just ended when it was submitted."
            )
        if trace.hold_commands:
            trace.assumptions.append(
                "Where a user held a whole cluster or all their jobs, the hold takes whichever are then in the queue."
            )

    def _hold_claim_seconds(self, trace: Trace) -> int:
        """Zero if the ads have KeepClaimIdle, which a dump loses to any filter of the attributes about claim ids."""
        config = next((each.knobs for each in reversed(trace.settings) if isinstance(each, PoolConfigured)), {})
        return 0 if self._shows_kept_claims else int(Knobs(config).number("DAGMAN_HOLD_CLAIM_TIME", 20))
