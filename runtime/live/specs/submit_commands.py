"""Every command of `condor_submit`, and whether a live pool carries it out or refuses the file."""

from fnmatch import fnmatchcase
from typing import NamedTuple


class Rule(NamedTuple):
    #: Why the command is refused. Empty if it is supported.
    refusal: str
    #: Values that are still accepted, because they ask for what a live pool does anyway.
    harmless: tuple[str, ...] = ()


BUILT = Rule("")
_OFF, _ON = ("false", "0"), ("true", "1")

#: Each word is a command, or `command:Attribute` where `+Attribute` asks for the same. A `*` matches anything.
_TABLE: list[tuple[Rule, str]] = [
    (BUILT, "executable:Cmd shell arguments:Args :Arguments environment:Environment env:Env getenv get_env"),
    (BUILT, "initialdir:Iwd initial_dir job_iwd input:In stdin output:Out stdout error:Err stderr"),
    (BUILT, "universe:JobUniverse machine_count:MaxHosts node_count hold priority:JobPrio prio nice_user:NiceUser"),
    (BUILT, "NodeCount MachineCount TransferInputFiles TransferOutputFiles WantParallelScheduling"),
    (BUILT, "request_cpus:RequestCpus request_memory:RequestMemory request_disk:RequestDisk request_gpus:RequestGPUs"),
    (BUILT, "request_* image_size:ImageSize disk_usage:DiskUsage requirements:Requirements rank:Rank preferences"),
    (BUILT, "concurrency_limits:ConcurrencyLimits concurrency_limits_expr"),
    (BUILT, "accounting_group:AccountingGroup accounting_group_user:AcctGroupUser"),
    (BUILT, "should_transfer_files:ShouldTransferFiles when_to_transfer_output:WhenToTransferOutput"),
    (BUILT, "transfer_input_files:TransferInput transfer_output_files:TransferOutput"),
    (BUILT, "transfer_output_remaps:TransferOutputRemaps preserve_relative_paths:PreserveRelativePaths"),
    (BUILT, "transfer_executable:TransferExecutable"),
    (BUILT, "stream_input:StreamIn stream_output:StreamOut stream_error:StreamErr"),
    (BUILT, "kill_sig:KillSig remove_kill_sig:RemoveKillSig hold_kill_sig:HoldKillSig kill_sig_timeout:KillSigTimeout"),
    (BUILT, "job_max_vacate_time:JobMaxVacateTime want_graceful_removal:WantGracefulRemoval"),
    (BUILT, "max_job_retirement_time:MaxJobRetirementTime"),
    (BUILT, "allowed_execute_duration:AllowedExecuteDuration allowed_job_duration:AllowedJobDuration"),
    (BUILT, "max_retries:JobMaxRetries success_exit_code:JobSuccessExitCode"),
    (BUILT, "on_exit_remove:OnExitRemove retry_until:OnExitRemove"),
    (BUILT, "on_exit_hold:OnExitHold on_exit_hold_reason:OnExitHoldReason on_exit_hold_subcode:OnExitHoldSubCode"),
    (BUILT, "periodic_hold:PeriodicHold periodic_hold_reason:PeriodicHoldReason periodic_release:PeriodicRelease"),
    (BUILT, "periodic_hold_subcode:PeriodicHoldSubCode periodic_remove:PeriodicRemove periodic_vacate:PeriodicVacate"),
    (BUILT, "noop_job:IsNoopJob noop_job_exit_code:NoopJobExitCode noop_job_exit_signal:NoopJobExitSignal log:UserLog"),
    (BUILT, "description:JobDescription batch_name:JobBatchName batch_id:JobBatchId project_name:ProjectName"),
    (BUILT, "notify_user:NotifyUser email_attributes:EmailAttributes"),
    (Rule("it sends no mail", ("never", "0")), "notification:JobNotification"),
    (
        Rule("it runs no containers", _OFF),
        "docker_image:DockerImage docker_network_type:DockerNetworkType docker_* container_image:ContainerImage"
        " container_target_dir:ContainerTargetDir container_* transfer_container:TransferContainer"
        " *_container_port mount_under_scratch:MountUnderScratch :WantDocker :WantContainer :SingularityImage",
    ),
    (
        Rule("it runs only the vanilla and parallel universes"),
        "grid_resource:GridResource remote_* arc_* azure_* ec2_* gce_* cloud_label_* WantNameTag rendezvousdir"
        " batch_extra_submit_args batch_project batch_queue batch_runtime"
        " jar_files:JarFiles java_vm_args java_vm_arguments java_vm_arguments2 vm_* xen_*",
    ),
    (
        Rule("it does not defer jobs"),
        "deferral_time:DeferralTime deferral_window:DeferralWindow deferral_prep_time:DeferralPrepTime cron_window"
        " cron_prep_time cron_minute:CronMinute cron_hour:CronHour cron_day_of_month:CronDayOfMonth"
        " cron_month:CronMonth cron_day_of_week:CronDayOfWeek",
    ),
    (
        Rule("it has no checkpoints; when_to_transfer_output = ON_EXIT_OR_EVICT keeps an evicted job's files"),
        "checkpoint_exit_code:SuccessCheckpointExitCode checkpoint_destination:CheckpointDestination"
        " transfer_checkpoint_files:TransferCheckpoint :WantFTOnCheckpoint :WantCheckpointSignal :CheckpointSig",
    ),
    (BUILT, "require_gpus:RequireGPUs gpus_minimum_memory:GPUsMinMemory gpus_minimum_runtime:GPUsMinRuntime"),
    (BUILT, "gpus_minimum_capability:GPUsMinCapability gpus_maximum_capability:GPUsMaxCapability"),
    (
        Rule("it knows only what AvailableGPUs lists; test the machine's attributes in requirements"),
        "require_* cuda_version:CUDAVersion",
    ),
    (
        Rule("it does not measure what a job uses"),
        "memory_usage retry_request_* on_evict_checks:TransformOnEvict transform_body_*",
    ),
    (
        Rule("it keeps no credentials", _OFF),
        "x509userproxy:x509userproxy use_x509userproxy delegate_job_gsi_credentials_lifetime send_credential"
        " use_scitokens use_scitoken scitokens_file:ScitokensFile use_oauth_services:OAuthServicesNeeded"
        " UseOAuthServices *_oauth_* aws_* s3_* gs_*",
    ),
    (
        Rule("it copies files only over the shared file system; transfer_output_remaps can name another folder"),
        "output_destination:OutputDestination output_directory:OutputDirectory transfer_plugins:TransferPlugins"
        " public_input_files:PublicInputFiles transfer_common_input:CommonInputFiles",
    ),
    (
        Rule("it does not limit transfers", ("-1",)),
        "max_transfer_input_mb:MaxTransferInputMB max_transfer_output_mb:MaxTransferOutputMB",
    ),
    (
        Rule("it encrypts nothing", _OFF),
        "encrypt_execute_directory:EncryptExecuteDirectory encrypt_input_files:EncryptInputFiles"
        " encrypt_output_files:EncryptOutputFiles",
    ),
    (BUILT, "dont_encrypt_input_files:DontEncryptInputFiles dont_encrypt_output_files:DontEncryptOutputFiles"),
    (
        Rule("input, output and error are always the submitter's own files, which each run starts afresh", _ON),
        "transfer_input:TransferIn transfer_output:TransferOut transfer_error:TransferErr"
        " erase_output_and_error_on_restart:EraseOutputAndErrorOnRestart",
    ),
    (Rule("it checks a job's files when the job starts", _ON), "skip_filechecks"),
    (Rule("a job runs in its initialdir or in a scratch folder"), "remote_initialdir:RemoteIwd"),
    (
        Rule("it has no remote I/O", _OFF),
        "want_io_proxy:WantIOProxy file_remaps:FileRemaps buffer_files buffer_size buffer_block_size fetch_files"
        " compress_files append_files local_files",
    ),
    (
        Rule("it adds nothing to the plain user log", _OFF),
        "log_xml:UserLogUseXML dagman_log:DAGManNodesLog dagman_job_id ulog_execute_attrs:UserLogExecuteEventAttrs"
        " dag_node_name job_ad_information_attrs:JobAdInformationAttrs submit_event_notes:SubmitEventNotes"
        " submit_event_user_notes:SubmitEventUserNotes submit_event_notes_attrs:SubmitEventNotesAttrs",
    ),
    (
        Rule("it queues every job at once; concurrency_limits bounds how many run"),
        "max_materialize:JobMaterializeLimit max_idle:JobMaterializeMaxIdle materialize_max_idle",
    ),
    (
        Rule("a job leaves the queue when it ends, and the log keeps its history", _OFF),
        "leave_in_queue:LeaveJobInQueue job_machine_attrs:JobMachineAttrs match_list_length:LastMatchListLength"
        " job_machine_attrs_history_length:JobMachineAttrsHistoryLength jobset:JobSetName",
    ),
    (
        Rule("a claim lasts as long as its job", _OFF),
        "keep_claim_idle:KeepClaimIdle next_job_start_delay:NextJobStartDelay",
    ),
    (Rule("the lease is the pool's, set by --lease"), "job_lease_duration:JobLeaseDuration"),
    (Rule("the startd chooses a job's account", _ON), "run_as_owner:RunAsOwner"),
    (Rule("the startd chooses a job's account", _OFF), "load_profile:LoadProfile primary_unix_group:PrimaryUnixGroup"),
    (Rule("it sets no limits; call ulimit in the job"), "coresize:CoreSize core_size stack_size:StackSize"),
    (Rule("it does not cut a job off from the network", _ON), "want_job_networking:WantJobNetworking"),
    (Rule("a gang is a job with universe = parallel", _OFF), ":WantParallelScheduling"),
    (BUILT, ":ParallelShutdownPolicy"),
    (
        Rule("it runs nothing but the job's own program", _OFF),
        "tool_daemon_* :ToolDaemonCmd :PreCmd :PostCmd :HookKeyword suspend_job_at_exec:SuspendJobAtExec"
        " parallel_script_shadow:ParallelScriptShadow parallel_script_starter:ParallelScriptStarter"
        " interactive_executable interactive_args :InteractiveJob",
    ),
    (
        Rule("it has no starter to report on a job", _OFF),
        "starter_debug:JobStarterDebug starter_log:JobStarterLog manifest:ManifestDesired manifest_dir:ManifestDir",
    ),
    (Rule("it does not count swap"), "request_swap request_virtualmemory"),
    (
        Rule("set a limit with allowed_execute_duration, or an estimate with +EstimatedRuntime"),
        "request_walltime request_runtime",
    ),
    (Rule("it reads a job's program when the job starts", _OFF), "copy_to_spool"),
    (
        Rule("queue matching has no settings; write matching files or matching dirs"),
        "submit_fail_empty_matches submit_warn_empty_matches submit_match_directories submit_*_duplicate_matches",
    ),
    (Rule("it does not compare the times of files", _OFF), "skip_if_dataflow:SkipIfDataflow"),
    (
        Rule("the command is obsolete", _OFF),
        "arguments2 environment2 allow_arguments_v1 allow_environment_v1 exit_requirements want_ads"
        " transfer_files want_remote_io want_remote_syscalls want_checkpoint",
    ),
]


def _spellings(word: str) -> list[str]:
    """As in HTCondor, an attribute's bare name works as its command."""
    command, _, attribute = word.lower().partition(":")
    return [name for name in (command, attribute and f"my.{attribute}", command and attribute) if name]


#: By the lower-case name that a line sets.
RULES = {name: rule for rule, words in _TABLE for word in words.split() for name in _spellings(word)}
_PATTERNS = [name for name in RULES if "*" in name]


def rule_for(name: str) -> Rule | None:
    return RULES.get(name) or next((RULES[pattern] for pattern in _PATTERNS if fnmatchcase(name, pattern)), None)


def lines_that_set(attribute: str) -> list[str]:
    """The command names that can set an attribute, highest precedence first."""
    own = f"my.{attribute.lower()}"
    spellings = (_spellings(word) for _, words in _TABLE for word in words.split())
    commands = [name for names in spellings if own in names for name in names]
    return [own, *commands, attribute.lower().replace("request", "request_", 1)]
