"""Finds the jobs that waiting will not help, so that no future is followed to the horizon for their sake."""

from matchlog.events.model import BLOCKED, HELD, IDLE
from matchlog.policies import Plan
from matchlog.policies.runner import why_unmatched
from matchlog.replay.forecasting.moment import Moment
from matchlog.replay.forecasting.results import Obstacle
from matchlog.replay.traces import Trace


def find_obstacles(moment: Moment, trace: Trace) -> dict[str, Obstacle]:
    """By job. `trace` has the knobs and the machines from the moment on."""
    jobs = moment.state.jobs.values()
    obstacles: dict[str, Obstacle] = {job.id: "held" for job in jobs if HELD in (job.status, job.fate)}
    obstacles |= dict.fromkeys(_unmatchable(moment, trace), "unmatchable")
    stuck = list(obstacles)
    for parent in stuck:  # The list grows during the loop.
        for child in moment.state.graph.children.get(parent, ()):
            if child not in obstacles:
                obstacles[child] = "parent"
                stuck.append(child)
    return obstacles


def _unmatchable(moment: Moment, trace: Trace) -> list[str]:
    """The waiting jobs that none of the machines would take that are open to jobs, now or later."""
    timeline = trace.timeline
    machines = [each for each in timeline.machines if not all(p.is_draining for p in timeline.periods_of(each.name))]
    writer = moment.with_machines(machines)
    for setting in trace.settings:
        writer.append(setting, moment.now_ms)
    ids = [job.id for job in moment.state.jobs.values() if job.status in (IDLE, BLOCKED)]
    waiting = [writer.state.jobs[job_id] for job_id in ids if job_id in writer.state.jobs]
    if not machines:
        return ids
    found = why_unmatched(Plan(writer.runner.history), waiting)
    return [job.id for job, reasons in found if not all(reason.waiting_helps for reason in reasons)]
