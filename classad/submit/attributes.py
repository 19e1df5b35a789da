"""Sets one job's attributes from the submit commands, in the order that `condor_submit` applies them."""

import re
from collections.abc import Callable

from matchlog.classad.submit import launch, lifecycle, requirements, resources
from matchlog.classad.submit.job_draft import Command, Draft

# Commands that set one attribute, by how their text is read. The attribute's own name also works as the command.
_ONE_TO_ONE: dict[Callable[[Command], object], dict[str, str]] = {
    Command.expression: {
        "allowed_execute_duration": "AllowedExecuteDuration",
        "allowed_job_duration": "AllowedJobDuration",
        "cron_prep_time": "DeferralPrepTime",
        "cron_window": "DeferralWindow",
        "deferral_prep_time": "DeferralPrepTime",
        "deferral_time": "DeferralTime",
        "deferral_window": "DeferralWindow",
        "job_lease_duration": "JobLeaseDuration",
        "job_max_vacate_time": "JobMaxVacateTime",
        "keep_claim_idle": "KeepClaimIdle",
        "leave_in_queue": "LeaveJobInQueue",
        "materialize_max_idle": "JobMaterializeMaxIdle",
        "max_idle": "JobMaterializeMaxIdle",
        "max_job_retirement_time": "MaxJobRetirementTime",
        "max_transfer_input_mb": "MaxTransferInputMB",
        "max_transfer_output_mb": "MaxTransferOutputMB",
        "next_job_start_delay": "NextJobStartDelay",
        "noop_job": "IsNoopJob",
        "noop_job_exit_code": "NoopJobExitCode",
        "noop_job_exit_signal": "NoopJobExitSignal",
        "on_exit_hold": "OnExitHold",
        "on_exit_hold_reason": "OnExitHoldReason",
        "on_exit_hold_subcode": "OnExitHoldSubCode",
        "periodic_hold": "PeriodicHold",
        "periodic_hold_reason": "PeriodicHoldReason",
        "periodic_hold_subcode": "PeriodicHoldSubCode",
        "periodic_release": "PeriodicRelease",
        "periodic_remove": "PeriodicRemove",
        "periodic_vacate": "PeriodicVacate",
        "stack_size": "StackSize",
        "want_graceful_removal": "WantGracefulRemoval",
    },
    Command.string: {
        "cron_day_of_month": "CronDayOfMonth",
        "cron_day_of_week": "CronDayOfWeek",
        "cron_hour": "CronHour",
        "cron_minute": "CronMinute",
        "cron_month": "CronMonth",
        "description": "JobDescription",
        "docker_network_type": "DockerNetworkType",
        "dont_encrypt_input_files": "DontEncryptInputFiles",
        "dont_encrypt_output_files": "DontEncryptOutputFiles",
        "email_attributes": "EmailAttributes",
        "grid_resource": "GridResource",
        "jar_files": "JarFiles",
        "job_ad_information_attrs": "JobAdInformationAttrs",
        "job_machine_attrs": "JobMachineAttrs",
        "notify_user": "NotifyUser",
        "output_destination": "OutputDestination",
        "remote_initialdir": "RemoteIwd",
        "submit_event_notes": "SubmitEventNotes",
        "submit_event_user_notes": "SubmitEventUserNotes",
        "transfer_checkpoint_files": "TransferCheckpoint",
        "transfer_plugins": "TransferPlugins",
    },
    Command.unquoted: {
        "batch_id": "JobBatchId",
        "batch_name": "JobBatchName",
        "container_target_dir": "ContainerTargetDir",
        "project_name": "ProjectName",
        "transfer_output_remaps": "TransferOutputRemaps",
    },
    Command.integer: {
        "checkpoint_exit_code": "SuccessCheckpointExitCode",
        "coresize": "CoreSize",
        "job_machine_attrs_history_length": "JobMachineAttrsHistoryLength",
        "kill_sig_timeout": "KillSigTimeout",
        "prio": "JobPrio",
        "priority": "JobPrio",
    },
    Command.boolean: {
        "preserve_relative_paths": "PreserveRelativePaths",
        "run_as_owner": "RunAsOwner",
        "stream_error": "StreamErr",
        "stream_input": "StreamIn",
        "stream_output": "StreamOut",
        "transfer_container": "TransferContainer",
        "want_io_proxy": "WantIOProxy",
    },
}
_READERS = {
    alias: (attribute, read)
    for read, commands in _ONE_TO_ONE.items()
    for name, attribute in commands.items()
    for alias in (attribute.lower(), name)
}


def fill(job: Draft) -> None:
    """Set all but `Requirements`, which depends on the rest."""
    if not job.has("JobUniverse"):  # The first job of a cluster decides it for all.
        job.set(MyType="Job", TargetType="Machine", Owner=job.owner, JobPrio=0)
        launch.set_universe(job)
    launch.set_program(job)
    launch.set_environment(job)
    launch.set_files(job)
    resources.set_machine_count(job)
    resources.set_requests(job)
    resources.set_concurrency_limits(job)
    resources.set_accounting_group(job)
    requirements.set_rank(job)
    _set_one_to_one(job)
    lifecycle.set_status(job)
    lifecycle.set_signals(job)
    lifecycle.set_deferral(job)
    lifecycle.set_retries(job)
    _set_custom(job)
    resources.set_gpu_constraint(job)


def _set_one_to_one(job: Draft) -> None:
    for name, (attribute, read) in _READERS.items():
        if name in job.macros.table and (command := job.command(name)):
            if read is Command.expression:
                job.set_text(attribute, command.expression())
            else:
                job.set(**{attribute: read(command)})


def _set_custom(job: Draft) -> None:
    """`+Name` and `MY.Name`, which win over what any command set."""
    for source in job.commands_under("my."):
        name = source.name[len("my.") :]
        if not re.fullmatch(r"[\w.]+", name):
            raise source.error(f"{name!r} is not an attribute's name")
        command = job.command(source.name)
        job.set_text(name, command.expression() if command else "undefined")
