"""A job's ad with the attributes that HTCondor keeps up to date as the job runs, stops and is held."""

from matchlog.classad.values import literal
from matchlog.events.model import HELD, RUNNING, STOPPING, Job, Status
from matchlog.policies.matching.job_ad import job_ad

#: HTCondor's `JobStatus`. A job that is only matched or claiming is idle.
_STATUS_NUMBERS = {RUNNING: 2, STOPPING: 2, HELD: 5}


def status_ad(job: Job, now_ms: int) -> dict[str, str]:
    """The job's ad at that log time, as expression texts."""
    changing = status_attributes(job, now_ms)
    return job_ad(job) | {name: "undefined" if value is None else literal(value) for name, value in changing.items()}


def status_attributes(job: Job, now_ms: int) -> dict[str, object]:
    """The changing attributes, with None for each that HTCondor would not have set yet."""
    past, is_running = job.counters, job.status in (RUNNING, STOPPING)
    runs = past.runs + is_running
    started = _seconds(job.started_ms if is_running else past.started_ms)
    waiting_since = _seconds(job.submitted_ms if past.entered_ms is None else past.entered_ms)
    hold, last_hold = (past.hold, None) if job.status is HELD else (None, past.hold)
    signal = past.exit.signal if past.exit else 0
    return {
        "jobstatus": _number(job.status),
        "lastjobstatus": 1 if is_running else past.last_status and _number(past.last_status),
        "enteredcurrentstatus": started if is_running else waiting_since,
        "servertime": now_ms // 1000,
        "numjobstarts": past.starts + is_running,
        "numshadowstarts": runs or None,
        "jobruncount": runs or None,
        "numjobmatches": job.attempt or None,
        "numjobcompletions": past.completions,
        "numholds": past.holds or None,
        # HTCondor counts neither a job's own policy nor a failed start as a system hold.
        "numsystemholds": 0,
        "jobstartdate": _seconds(job.first_started_ms),
        "jobcurrentstartdate": started,
        "jobcurrentstartexecutingdate": started,
        "shadowbday": started if is_running else None,
        "remotewallclocktime": float((past.wall_ms + (now_ms - job.started_ms) * is_running) // 1000),
        # No job is ever suspended.
        "cumulativesuspensiontime": 0,
        "remotehost": job.match.machine if is_running and job.match else None,
        "lastremotehost": past.machine or None,
        "exitbysignal": bool(signal),
        "exitsignal": signal or None,
        "exitcode": past.exit.code if past.exit and not signal else None,
        "holdreason": hold and hold.reason,
        "holdreasoncode": hold and hold.hold_code,
        "holdreasonsubcode": hold and hold.hold_subcode,
        "lastholdreason": last_hold and last_hold.reason,
        "lastholdreasoncode": last_hold and last_hold.hold_code,
        "lastholdreasonsubcode": last_hold and last_hold.hold_subcode,
    }


def _number(status: Status) -> int:
    return _STATUS_NUMBERS.get(status, 1)


def _seconds(time_ms: int | None) -> int | None:
    return None if time_ms is None else time_ms // 1000
