"""Guesses why a baseline is far from its recording, and names what would mend that."""

from collections.abc import Iterator

from matchlog.events.types import UserAdjusted
from matchlog.replay.results.tables import Comparison
from matchlog.replay.traces import Trace
from matchlog.replay.traces.machines.mismatch import mismatch_signs
from matchlog.replay.traces.record import NO_RUN_TIME, NO_SUBMIT_TIME, UNFINISHED
from matchlog.words import count

#: A smaller part of the jobs is not likely to explain a large error.
_MANY = 0.05
_HAD_LOAD = (NO_SUBMIT_TIME, NO_RUN_TIME, UNFINISHED)


def likely_causes(trace: Trace, comparison: Comparison) -> Iterator[str]:
    """The likeliest comes first. There is always one."""
    assert comparison.accuracy is not None
    run = next(run for run in comparison.runs if run.label == comparison.accuracy.policy)
    if trace.is_htcondor and run.model_error is None:
        yield f"HTCondor made this recording, and {run.policy} is another policy: add --policy htcondor."
    if run.unstarted > _MANY * run.jobs:
        yield (
            f"No machine here runs {count(round(run.unstarted), 'job')} of the recording: "
            "give --machines a `condor_status -long` dump that has the machines that did."
        )
    yield from mismatch_signs(trace)
    yield from _dropped_load(trace)
    if trace.is_htcondor:
        yield from _missing_files(trace)
        yield (
            "Jobs that these files lack may have shared the pool: `matchlog condor gather FOLDER` collects the files "
            "of every schedd. Or the trace is too short to even out chance: give a longer history."
        )
    else:
        yield (
            f"The site's scheduler may have had priorities, limits or reservations that {run.policy} lacks, and that "
            "the trace does not record: write them as a --policy of your own."
        )


def _dropped_load(trace: Trace) -> Iterator[str]:
    """Most reasons to drop a job leave out no load, as with a duplicate or a job that took no slot."""
    reasons = [reason for reason in trace.dropped if reason in _HAD_LOAD or reason in trace.remedies]
    if (jobs := sum(trace.dropped[reason] for reason in reasons)) > _MANY * trace.records:
        reason = max(reasons, key=trace.dropped.__getitem__)
        remedy = trace.remedies.get(reason, "give a file that has their times too")
        yield f'The replay lacks the load of {count(jobs, "dropped job")}, mostly "{reason}": {remedy}.'


def _missing_files(trace: Trace) -> Iterator[str]:
    formats = trace.format.split("+")
    if not (trace.has_inferred_machines or any(machine.attrs for machine in trace.machines)):
        yield "The machines are only sizes: give --machines a series of `condor_status -long` dumps."
    if trace.config is None:
        yield "Quotas, limits and intervals are unknown: give --config what `condor_config_val -summary` prints."
    if not (trace.periods or trace.has_inferred_machines):
        yield "Machines may have come and gone: give --machines a series of status dumps that covers the trace."
    if formats == ["htcondor-event-log"]:
        yield "An event log has no requirements, groups or limits: add what `condor_history -long` prints."
    if not any(isinstance(setting, UserAdjusted) for setting in trace.settings):
        yield "Users' priority factors are unknown: give --userprio what `condor_userprio -allusers -long` prints."
    if "htcondor-event-log" not in formats:
        yield "A history does not date holds and evictions: add the schedd's event log, which EVENT_LOG names."
