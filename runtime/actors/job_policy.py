"""What a job's own expressions decide, in HTCondor's order. Each decision is a function of the job and the log time."""

from msgspec.structs import replace

from matchlog.events.model import HELD, IDLE, REMOVED, RUNNING, STOPPING, Exit, HoldCode, Job, JobRequest, Verdict
from matchlog.events.types import JobPolicyFired

#: The attributes that make up a job's policy, each with the text that asks for nothing.
PERIODIC = {
    **dict.fromkeys(("periodichold", "periodicrelease", "periodicremove", "periodicvacate"), "false"),
    **dict.fromkeys(("timerremove", "allowedjobduration", "allowedexecuteduration"), "undefined"),
}
ON_EXIT = {"onexithold": "false", "onexitremove": "true"}
_DURATIONS = {"job": HoldCode.JOB_DURATION_EXCEEDED, "execute": HoldCode.JOB_EXECUTE_EXCEEDED}
_LONGEST_REASON = 500
_LONGEST_RETRY_DELAY_MS = 3_600_000


def has_periodic_policy(job: JobRequest) -> bool:
    return bool(job.attrs) and _has_any(job, PERIODIC)


def has_policy(job: JobRequest) -> bool:
    return bool(job.attrs) and (_has_any(job, PERIODIC) or _has_any(job, ON_EXIT))


def _has_any(job: JobRequest, defaults: dict[str, str]) -> bool:
    return any(job.attrs[name].lower() != defaults[name] for name in defaults.keys() & job.attrs.keys())


def on_period(job: Job, now_ms: int) -> JobPolicyFired | None:
    """Evaluate a job's periodic expressions."""
    if job.status is STOPPING or not has_periodic_policy(job):
        return None
    policy = _Policy(job, now_ms)
    verdict = policy.overtime() or policy.vacate() or policy.periodic()
    return JobPolicyFired(job.id, job.attempt, job.status, job.counters.holds, verdict) if verdict else None


def exit_verdict(job: Job, result: Exit, now_ms: int) -> Verdict | None:
    """What becomes of a running job that has just exited so. None lets it complete."""
    if not has_policy(job):
        return retry_verdict(job, result)
    counters = replace(job.counters, completions=job.counters.completions + 1, exit=result)
    policy = _Policy(replace(job, status=RUNNING, counters=counters), now_ms)
    verdict = policy.overtime() or policy.periodic() or policy.hold("OnExitHold") or policy.retry()
    return verdict or retry_verdict(job, result)


def retry_delay_ms(job: Job) -> int:
    """The delay before the job's next retry. It doubles each time, up to an hour."""
    doubled_ms = job.retry_delay_ms << min(job.counters.completions, 32)
    return min(doubled_ms, max(job.retry_delay_ms, _LONGEST_RETRY_DELAY_MS))


def retry_verdict(job: Job, result: Exit) -> Verdict | None:
    """Another run for a job that has failed so, if it has `retries` left."""
    if job.counters.completions >= job.retries or job.is_success(result.code, result.signal):
        return None
    how = f"was ended by signal {result.signal}" if result.signal else f"exited with {result.code}"
    reason = f"it {how}, so retry {job.counters.completions + 1} of {job.retries} follows"
    return Verdict(IDLE, reason, delay_ms=retry_delay_ms(job))


class _Policy:
    """A job's expressions at one moment. One that is undefined or an error does not fire."""

    def __init__(self, job: Job, now_ms: int) -> None:
        # Work without expressions never loads the language.
        from matchlog.runtime.actors.job_ad import status_ad

        self._job = job
        self._now_ms = now_ms
        self._ad = status_ad(job, now_ms)

    def overtime(self) -> Verdict | None:
        for kind, code in _DURATIONS.items() if self._job.status is RUNNING else ():
            allowed = self._number(f"Allowed{kind}Duration")
            if allowed is not None and self._now_ms - self._job.started_ms >= allowed * 1000:
                return Verdict(HELD, f"The job exceeded allowed {kind} duration of {allowed:g} s", code.value)
        return None

    def vacate(self) -> Verdict | None:
        is_vacated = self._job.status is RUNNING and self._number("PeriodicVacate")
        return Verdict(IDLE, self._fired("PeriodicVacate")) if is_vacated else None

    def periodic(self) -> Verdict | None:
        job, deadline = self._job, self._number("TimerRemove")
        if deadline is not None and 0 <= deadline < self._now_ms // 1000:
            return Verdict(REMOVED, self._fired("TimerRemove"))
        if job.status is not HELD:
            if verdict := self.hold("PeriodicHold"):
                return verdict
        elif self._may_be_released() and self._number("PeriodicRelease"):
            return Verdict(IDLE, self._fired("PeriodicRelease"))
        return Verdict(REMOVED, self._fired("PeriodicRemove")) if self._number("PeriodicRemove") else None

    def hold(self, name: str) -> Verdict | None:
        if not self._number(name):
            return None
        given, subcode = self._value(f"{name}Reason"), self._number(f"{name}SubCode") or 0
        reason = _storable(given) if given and isinstance(given, str) else self._fired(name)
        return Verdict(HELD, reason, HoldCode.JOB_POLICY.value, int(subcode) if abs(subcode) < 2**31 else 0)

    def retry(self) -> Verdict | None:
        return Verdict(IDLE, self._fired("OnExitRemove", "FALSE")) if self._number("OnExitRemove") == 0 else None

    def _may_be_released(self) -> bool:
        hold = self._job.counters.hold
        return hold is None or hold.hold_code != HoldCode.USER_REQUEST

    def _value(self, name: str) -> object:
        from matchlog.classad import evaluate

        if name.lower() not in self._ad:
            return None
        return evaluate(name, self._ad, now=self._now_ms // 1000, seed=self._job.position + self._now_ms)

    def _number(self, name: str) -> float | None:
        return value if isinstance(value := self._value(name), int | float) else None

    def _fired(self, name: str, value: str = "TRUE") -> str:
        text = _storable(self._job.attrs[name.lower()])
        return f"The job attribute {name} expression '{text}' evaluated to {value}"


def _storable(text: str) -> str:
    """A ClassAd string may hold bytes that are not UTF-8, which no event can."""
    return text[:_LONGEST_REASON].encode(errors="replace").decode()
