"""When a job may start, and how it is stopped and tried again."""

import signal

from matchlog.classad.analysis import references
from matchlog.classad.submit.job_draft import VANILLA, Command, Draft
from matchlog.classad.submit.requirements import operand

_IDLE, _HELD = 1, 5
_SUBMITTED_ON_HOLD = 15
_NOTIFICATIONS = {"never": 0, "always": 1, "complete": 2, "error": 3}
_SIGNAL_COMMANDS = {"kill_sig": "KillSig", "remove_kill_sig": "RemoveKillSig", "hold_kill_sig": "HoldKillSig"}
_SIGNALS = {alias: each.name for each in signal.Signals for alias in (each.name.lower(), str(each.value))}
_DEFERRALS = ("DeferralTime", "CronMinute", "CronHour", "CronDayOfMonth", "CronMonth", "CronDayOfWeek")


def set_status(job: Draft) -> None:
    if job.is_on("hold"):
        job.set(JobStatus=_HELD, HoldReason="submitted on hold at user's request", HoldReasonCode=_SUBMITTED_ON_HOLD)
    else:
        job.set(JobStatus=_IDLE)
        job.texts.pop("holdreason", None)
        job.texts.pop("holdreasoncode", None)
    if notification := job.command("notification", "JobNotification"):
        job.set(JobNotification=notification.choice(_NOTIFICATIONS))


def set_signals(job: Draft) -> None:
    for name, attribute in _SIGNAL_COMMANDS.items():
        if command := job.command(name, attribute):
            if command.text.lower() not in _SIGNALS:
                raise command.error("a signal's name, such as SIGTERM, or its number")
            job.set(**{attribute: _SIGNALS[command.text.lower()]})
    if job.constant("JobUniverse") != VANILLA:
        job.default(KillSig="SIGTERM")
    if job.has("SuccessCheckpointExitCode"):
        job.set(WantFTOnCheckpoint=True)


def set_deferral(job: Draft) -> None:
    if any(map(job.has, _DEFERRALS)):
        job.default(DeferralWindow=0, DeferralPrepTime=300, ScheddInterval=300)


def set_retries(job: Draft) -> None:
    removal = job.command("on_exit_remove", "OnExitRemove")
    retries = job.command("max_retries", "JobMaxRetries")
    success = job.command("success_exit_code", "JobSuccessExitCode")
    until = job.command("retry_until")
    if not (retries or success or until):
        if removal:
            job.set_text("OnExitRemove", removal.expression())
        return
    retries = retries or job.knob("DEFAULT_JOB_MAX_RETRIES")
    job.set(JobMaxRetries=retries.integer() if retries else 2)
    job.default(OnExitHold=False)
    if success:
        job.set(JobSuccessExitCode=success.integer())
    reasons = ["NumJobCompletions > JobMaxRetries", f"ExitCode =?= {'JobSuccessExitCode' if success else 0}"]
    if until:
        reasons.append(_stop_retrying_when(until))
    if removal:
        reasons.append(operand(removal.expression(), "||"))
    job.set_text("OnExitRemove", " || ".join(reasons))


def _stop_retrying_when(until: Command) -> str:
    """The condition that stops retries, from `retry_until`: an expression, or else an exit code."""
    text = until.expression()
    return operand(text, "||") if references(text).names else f"ExitCode =?= {until.integer()}"
