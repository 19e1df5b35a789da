"""Checks that a run kept the pool's hard rules, counting from the events and independently of `Plan`."""

from matchlog.events import Job
from matchlog.policies import History
from matchlog.policies.accounting import Accountant, submitter_of
from matchlog.policies.accounting.pool_summary import summary_of
from matchlog.policies.accounting.submitters import user_of
from matchlog.policies.rules.retirement import retirement_end_ms
from matchlog.replay.testing.run import Cycle, Run, Violation
from matchlog.words import instant


def rules_kept(run: Run) -> None:
    """No start exceeds a ceiling or a quota without surplus, and no job is preempted in its retirement time."""
    for cycle in run.cycles:
        if cycle.decisions.matches:
            _expect_kept(cycle)


def _expect_kept(cycle: Cycle) -> None:
    history = cycle.history
    accountant = history.fold(Accountant)
    weights = {job: accountant.cost(job.shares) for job in history.running}
    for job, match in zip(cycle.started, cycle.decisions.matches, strict=True):
        for victim in filter(None, map(history.job, match.victims)):
            if (end_ms := retirement_end_ms(cycle.runner.state, victim)) > history.now_ms:
                message = f"job {job.id} preempts job {victim.id}, whose retirement time lasts until {instant(end_ms)}"
                raise Violation(message, job.id, cycle.time)
            weights.pop(victim, None)
        weights[job] = accountant.cost(match.shares)
        is_regrouped = summary_of(history).groups.group_of(submitter_of(job, accountant.domain)).autoregroups
        for (kind, name), most in _caps(history, job).items():
            held = sum(weight for other, weight in weights.items() if (kind, name) in _caps(history, other))
            if round(held - most, 6) > 0 and not (kind == "quota" and is_regrouped):
                raise Violation(f"job {job.id} gives {name} {held:g}, over a {kind} of {most:g}", job.id, cycle.time)


def _caps(history: History, job: Job) -> dict[tuple[str, str], float]:
    accountant, tree = history.fold(Accountant), summary_of(history).groups
    submitter = submitter_of(job, accountant.domain)
    groups = tree.group_of(submitter).lineage()
    caps = {("quota", group.name): group.subtree_quota for group in groups if not group.accepts_surplus}
    for name in (submitter, user_of(job, accountant.domain)):
        if (ceiling := accountant.standing(name, history.now_ms, tree).ceiling) is not None:
            caps["ceiling", name] = ceiling
    return caps
