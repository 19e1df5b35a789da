"""HTCondor's built-in macros and scheduling defaults, spelled as `condor_config_val` prints them."""

from matchlog.classad.config.versions import CHANGED_DEFAULTS, VERSION_KNOB, Version

# HTCondor detects these. A file is seldom read on its own host, and must read the same everywhere.
HOST_STAND_INS = {
    "DETECTED_CORES": "1",
    "DETECTED_CPUS": "1",
    "DETECTED_MEMORY": "1024",
    "DETECTED_PHYSICAL_CPUS": "1",
    "FULL_HOSTNAME": "pool.example",
    "HOSTNAME": "pool",
    "IP_ADDRESS": "127.0.0.1",
}

DAEMONS = ("Collector", "Master", "Negotiator", "Schedd", "Shadow", "Startd", "Starter", "Submit")

#: Those of the oldest tested version.
DEFAULTS = {
    **HOST_STAND_INS,
    "ARCH": "X86_64",
    "IsLinux": "true",
    "IsWindows": "false",
    "OPSYS": "LINUX",
    # The negotiator and the accountant
    "CONCURRENCY_LIMIT_DEFAULT": "2308032",
    "DEFAULT_PRIO_FACTOR": "1000",
    "GROUP_ACCEPT_SURPLUS": "false",
    "GROUP_AUTOREGROUP": "false",
    "GROUP_QUOTA_MAX_ALLOCATION_ROUNDS": "3",
    "GROUP_QUOTA_ROUND_ROBIN_RATE": "1.0e100",
    "GROUP_SORT_EXPR": (
        'ifThenElse(AccountingGroup=?="<none>",3.4e+38,ifThenElse(GroupQuota>0,GroupResourcesInUse/GroupQuota,3.3e+38))'
    ),
    "NEGOTIATOR_ALLOW_QUOTA_OVERSUBSCRIPTION": "true",
    "NEGOTIATOR_CONSIDER_EARLY_PREEMPTION": "false",
    "NEGOTIATOR_CONSIDER_PREEMPTION": "true",
    "NEGOTIATOR_CROSS_SLOT_PRIOS": "false",
    "NEGOTIATOR_DEPTH_FIRST": "false",
    "NEGOTIATOR_DISCOUNT_SUSPENDED_RESOURCES": "false",
    "NEGOTIATOR_IGNORE_USER_PRIORITIES": "false",
    "NEGOTIATOR_INFORM_STARTD": "false",
    "NEGOTIATOR_INTERVAL": "60",
    "NEGOTIATOR_MATCHLIST_CACHING": "true",
    "NEGOTIATOR_MAX_TIME_PER_CYCLE": "1200",
    "NEGOTIATOR_MAX_TIME_PER_PIESPIN": "120",
    "NEGOTIATOR_MAX_TIME_PER_SCHEDD": "120",
    "NEGOTIATOR_MAX_TIME_PER_SUBMITTER": "60",
    "NEGOTIATOR_MIN_INTERVAL": "5",
    "NEGOTIATOR_POST_JOB_RANK": (
        "(RemoteOwner =?= UNDEFINED) * (ifthenElse(isUndefined(KFlops), 1000, "
        "Kflops) - SlotID - 1.0e10*(Offline=?=True))"
    ),
    "NEGOTIATOR_PRE_JOB_RANK": (
        "(10000000 * My.Rank) + (1000000 * (RemoteOwner =?= UNDEFINED)) - (100000 * Cpus) - Memory"
    ),
    "NEGOTIATOR_READ_CONFIG_BEFORE_CYCLE": "false",
    "NEGOTIATOR_RESOURCE_REQUEST_LIST_SIZE": "200",
    "NEGOTIATOR_TIMEOUT": "30",
    "NEGOTIATOR_UPDATE_AFTER_CYCLE": "false",
    "NEGOTIATOR_UPDATE_INTERVAL": "300",
    "NEGOTIATOR_USE_SLOT_WEIGHTS": "true",
    "NEGOTIATOR_USE_WEIGHTED_DEMAND": "true",
    "NICE_USER_ACCOUNTING_GROUP_NAME": "nice-user",
    "NICE_USER_PRIO_FACTOR": "1e10",
    "PREEMPTION_RANK": ("(RemoteUserPrio * 1000000) - ifThenElse(isUndefined(TotalJobRuntime), 0, TotalJobRuntime)"),
    "PREEMPTION_REQUIREMENTS": "False",
    "PRIORITY_HALFLIFE": "86400",
    "REMOTE_PRIO_FACTOR": "1e7",
    "USE_GLOBAL_JOB_PRIOS": "false",
    "USE_RESOURCE_REQUEST_COUNTS": "true",
    "NEGOTIATOR_STRICT_ENFORCE_QUOTA": "true",
    # Slots
    "CLAIM_PARTITIONABLE_LEFTOVERS": "$(NEGOTIATOR_USE_SLOT_WEIGHTS)",
    "CLAIM_WORKLIFE": "1200",
    "CONSUMPTION_CPUS": "quantize(target.RequestCpus,{1})",
    "CONSUMPTION_DISK": "quantize(target.RequestDisk,{1024})",
    "CONSUMPTION_MEMORY": "quantize(target.RequestMemory,{128})",
    "CONSUMPTION_POLICY": "false",
    "CONTINUE": "True",
    "COUNT_HYPERTHREAD_CPUS": "true",
    "DETECTED_CPUS_LIMIT": "$(DETECTED_CPUS)",
    "IS_OWNER": "False",
    "KILL": "False",
    "MachineMaxVacateTime": "$(MaxVacateTime)",
    "MODIFY_REQUEST_EXPR_REQUESTCPUS": "quantize(RequestCpus,{1})",
    "MODIFY_REQUEST_EXPR_REQUESTDISK": "quantize(RequestDisk,{1024})",
    "MODIFY_REQUEST_EXPR_REQUESTMEMORY": "quantize(RequestMemory,{128})",
    "MUST_MODIFY_REQUEST_EXPRS": "false",
    "NUM_CPUS": "$(DETECTED_CPUS_LIMIT)",
    "PREEMPT": "False",
    "SLOT_WEIGHT": "Cpus",
    "START": "True",
    "SUSPEND": "False",
    "UPDATE_INTERVAL": "300",
    "WANT_SUSPEND": "False",
    "WANT_VACATE": "True",
    # Jobs
    "DAGMAN_MAX_JOBS_IDLE": "1000",
    "DAGMAN_MAX_JOBS_SUBMITTED": "0",
    "DAGMAN_MAX_SUBMITS_PER_INTERVAL": "100",
    "DAGMAN_SUBMIT_DELAY": "0",
    "DAGMAN_USER_LOG_SCAN_INTERVAL": "5",
    "DEFAULT_JOB_MAX_RETRIES": "2",
    "JOB_DEFAULT_LEASE_DURATION": "2400",
    "JOB_DEFAULT_REQUESTCPUS": "1",
    "JOB_DEFAULT_REQUESTDISK": "DiskUsage",
    "JOB_DEFAULT_REQUESTMEMORY": "ifthenelse(MemoryUsage =!= UNDEFINED,MemoryUsage,(ImageSize+1023)/1024)",
    "MAX_CONCURRENT_UPLOADS": "100",
    "MAX_JOBS_PER_OWNER": "100000",
    "MAX_JOBS_PER_SUBMISSION": "20000",
    "MAX_JOBS_RUNNING": "MIN({$(DETECTED_MEMORY), 10000})",
    "MAX_JOBS_SUBMITTED": "2147483647",
    "SCHEDD_MIN_INTERVAL": "5",
    # Names for use in policy expressions
    "ActivityTimer": "(time() - EnteredCurrentActivity)",
    "BackgroundLoad": "0.3",
    "BigJob": "(TARGET.ImageSize >= (50 * 1024))",
    "ContinueIdleTime": "5 * $(MINUTE)",
    "HighLoad": "0.5",
    "HOUR": "3600",
    "IsMPI": "(TARGET.JobUniverse == $(MPI))",
    "IsStandard": "(TARGET.JobUniverse == $(STANDARD))",
    "IsVanilla": "(TARGET.JobUniverse == $(VANILLA))",
    "IsVM": "(TARGET.JobUniverse == $(VM))",
    "MaxSuspendTime": "10 * $(MINUTE)",
    "MaxVacateTime": "10 * $(MINUTE)",
    "MediumJob": "(TARGET.ImageSize >= (15 * 1024) && TARGET.ImageSize < (50 * 1024))",
    "MINUTE": "60",
    "MPI": "8",
    "SmallJob": "(TARGET.ImageSize <  (15 * 1024))",
    "STANDARD": "1",
    "StartIdleTime": "15 * $(MINUTE)",
    "StateTimer": "(time() - EnteredCurrentState)",
    "VANILLA": "5",
    "VM": "13",
    # The installation
    "ACCOUNTING_DOMAIN": "$(UID_DOMAIN)",
    "BIN": "$(RELEASE_DIR)/bin",
    "COLLECTOR_HOST": "$(CONDOR_HOST)",
    "DAEMON_LIST": "MASTER",
    "ETC": "$(LOCAL_DIR)",
    "EXECUTE": "$(LOCAL_DIR)/execute",
    "FILESYSTEM_DOMAIN": "$(FULL_HOSTNAME)",
    "LIB": "$(RELEASE_DIR)/lib",
    "LIBEXEC": "$(RELEASE_DIR)/libexec",
    "LOCAL_CONFIG_DIR_EXCLUDE_REGEXP": (
        r"^((\..*)|(.*\.pl)|(.*\.py)|(.*\.sh)|(.*~)|(#.*)|(.*\.rpmsave)|"
        r"(.*\.rpmnew)|(.*\.dpkg-old)|(.*\.dpkg-dist)|(.*\.cfsaved))$"
    ),
    "LOCAL_DIR": "$(TILDE)",
    "LOG": "$(LOCAL_DIR)/log",
    "NEGOTIATOR": "$(SBIN)/condor_negotiator",
    "RELEASE_DIR": "/usr",
    "REQUIRE_LOCAL_CONFIG_FILE": "true",
    "SBIN": "$(RELEASE_DIR)/sbin",
    "SPOOL": "$(LOCAL_DIR)/spool",
    "UID_DOMAIN": "$(FULL_HOSTNAME)",
}


def defaults_of(version: Version) -> dict[str, str]:
    changed = {
        name: text for since, knobs in CHANGED_DEFAULTS.items() if version >= since for name, text in knobs.items()
    }
    return DEFAULTS | changed | {VERSION_KNOB: str(version)}
