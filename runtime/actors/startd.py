"""The startd owns a machine, and has the last word on what runs there."""

from matchlog.events.model import STOPPING, Job, Verdict
from matchlog.events.state import PoolState
from matchlog.events.vocabulary import ClaimGranted, ClaimRefused, JobExited, JobVacated


def on_claim(state: PoolState, job: Job, machine: str, objection: str = "") -> ClaimGranted | ClaimRefused:
    """Answer a claim. The fold already holds the resources; `objection` is what only the executor can know."""
    if state.machines[machine].draining:
        objection = "it is draining"
    if objection:
        return ClaimRefused(job.id, job.attempt, machine, objection)
    return ClaimGranted(job.id, job.attempt, machine)


def on_exit(
    job: Job, machine: str, exit_code: int = 0, signal: int = 0, reason: str = "", verdict: Verdict | None = None
) -> JobExited:
    """The job's work on this machine ended without being told to."""
    return JobExited(job.id, job.attempt, machine, exit_code, signal, reason, verdict=verdict)


def on_stopped(job: Job, machine: str, reason: str = "") -> JobVacated:
    """The job's work on this machine was cut short: because the log asked for it, or for the startd's own reason."""
    return JobVacated(job.id, job.attempt, machine, "" if job.status is STOPPING else reason)
