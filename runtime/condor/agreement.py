"""Whether HTCondor's starts are the ones that a shadow policy planned, but for differences that mean nothing."""

from collections.abc import Hashable, Mapping

from matchlog.events.model import Job
from matchlog.policies import htcondor
from matchlog.policies.accounting import Knobs
from matchlog.policies.plan import Plan
from matchlog.policies.runner import PolicyRunner
from matchlog.runtime.loader.policy import NamedPolicy

_IDENTITY = ("clusterid", "procid", "qdate")


def rearranged(
    planned: Mapping[str, str], started: Mapping[str, str], runner: PolicyRunner, policy: NamedPolicy
) -> dict[str, str]:
    """The plan's machine for each job, changed to the one on which it started wherever that is the same decision.

    Identical jobs race for their slots, so two that were both planned may change places.
    """
    result, jobs = dict(planned), runner.state.jobs
    unsettled: dict[Hashable, list[str]] = {}
    for job_id, machine in planned.items():
        if started.get(job_id) != machine:
            unsettled.setdefault(_request(jobs[job_id]), []).append(job_id)
    for alike in unsettled.values():
        job, machines = jobs[alike[0]], [planned[job_id] for job_id in alike]
        for job_id in [each for each in alike if each in started]:
            real = started[job_id]
            ties = (name for name in machines if _ranks_as_htcondor(policy) and _tie(job, name, real, runner))
            if same := real if real in machines else next(ties, None):
                machines.remove(same)
                alike.remove(job_id)
                result[job_id] = real
        result.update(zip(alike, machines, strict=True))
    return result


def _request(job: Job) -> Hashable:
    """Equal for jobs that differ only in their ids and when they were submitted."""
    attrs = (item for item in job.attrs.items() if item[0] not in _IDENTITY)
    return job.schedd, job.owner, job.group, job.priority, job.cpus, *job.resources.items(), *attrs


def _ranks_as_htcondor(policy: NamedPolicy) -> bool:
    """Any other policy may have its own reason to prefer one of two machines that tie for HTCondor."""
    function = getattr(policy.function, "func", policy.function)
    return function is htcondor and policy.options.keys().isdisjoint(("machine_filter", "machine_rank"))


def _tie(job: Job, one: str, other: str, runner: PolicyRunner) -> bool:
    """Whether HTCondor's negotiator had no reason to prefer either machine.

    It breaks such a tie by the collector's hash order, which no ad shows.
    """
    plan, knobs = Plan(runner.history), Knobs(runner.history.config)
    ranks = [knobs.expression(f"NEGOTIATOR_{when}_JOB_RANK") or "0" for when in ("PRE", "POST")]
    first, second = (
        [
            plan.machine(name).free_cpus,
            plan.evaluate("MY.Rank", job, name, my="job"),
            *(plan.evaluate(rank, job, name) for rank in ranks),
        ]
        for name in (one, other)
    )
    return first == second
