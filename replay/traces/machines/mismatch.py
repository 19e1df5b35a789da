"""Signs in a recording that the machines of a replay are not those that its jobs had."""

from collections import Counter
from collections.abc import Iterator

from matchlog.events.model import host_of
from matchlog.replay.traces.machines.share import unexplained_part
from matchlog.replay.traces.trace import Trace
from matchlog.words import listed

#: A smaller part of the jobs, or of their waiting, is not likely to explain a large error.
_MUCH = 0.05
#: No scheduler takes this long to notice that there is room.
_PATIENCE_MS = 300_000
_REMEDY = "a what-if's remove_machines can state the downtime."
_SHARE = (
    "The trace seems to be part of a larger pool's work, so its capacity is taken from its own recorded runs. "
    "Every schedd's history, and a series of status dumps as --machines, would mend that."
)
_INFERRED = (
    "The machines are inferred from the jobs that ran on them. "
    "A series of status dumps, as --machines, would give their real sizes and times."
)


def mismatch_signs(trace: Trace) -> Iterator[str]:
    """Each with what would mend it."""
    if trace.has_inferred_machines:
        yield _SHARE if trace.is_share else _INFERRED
    yield from _other_users(trace)
    if any(machine.attrs for machine in trace.machines):
        hosts = {_short_name(machine.name) for machine in trace.machines}
        elsewhere = sum("@" in job.recorded_machine and _short_name(job.recorded_machine) not in hosts for job in trace)
        if elsewhere > _MUCH * len(trace):
            yield (
                f"{elsewhere / len(trace):.0%} of the jobs ran on hosts that --machines lacks: "
                "give status dumps that cover the trace, taken more often than a glidein lives."
            )
    if trace.periods:
        return
    if not trace.is_htcondor:  # Such a replay is so quick that another pass over the trace would slow it by half.
        yield f"The machines are taken to be up throughout, though few sites' are: {_REMEDY}"
    elif (part := unexplained_part(trace, trace.timeline.peak_cpus(), _PATIENCE_MS)) > _MUCH:
        yield (
            f"For {part:.0%} of the recorded waiting the pool had free cores for any waiting job, so downtime, "
            f"reservations or limits held jobs back: {_REMEDY}"
        )


def _other_users(trace: Trace) -> Iterator[str]:
    """The users whom dumps from the trace's own time show on its machines, though it has no job of theirs."""
    if not trace.dumped_claims:
        return
    first_ms, last_ms = next(iter(trace)).submit_ms, max(job.recorded_end_ms or job.submit_ms for job in trace)
    owners = {owner.partition("@")[0] for owner in {job.request.owner for job in trace} | trace.dropped_owners}
    claims = Counter[str]()
    for (time_ms, user), slots in trace.dumped_claims.items():
        claims[user] += slots if first_ms <= time_ms <= last_ms else 0
    others = [user for user, slots in claims.most_common() if slots and user not in owners]
    if (slots := sum(claims[user] for user in others)) > _MUCH * claims.total():
        yield (
            f"The trace has no jobs of {listed(others)}, who held {slots / claims.total():.0%} of the claimed slots in "
            "--machines: give every schedd's history, as `matchlog condor gather FOLDER` collects it. Or leave out "
            "--machines, to replay these jobs on the cores that they had."
        )


def _short_name(slot: str) -> str:
    return host_of(slot).partition(".")[0].lower()
