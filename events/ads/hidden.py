"""Which of a finished job's attributes a policy may see. All names are in lower case."""

import re

#: Set by the submitter, although the names also match the pattern below.
_DECLARED = re.compile(
    r"request.*|(estimated|expected|max|batch)runtime|allowed\w+duration|maxjobretirementtime|jobmaxvacatetime"
    r"|deferral\w*time|maxwalltime\w*|jobdurationcategory"
)

#: Written once the job had been matched, run or ended.
_SET_AFTER_SUBMISSION = re.compile(
    r"""
    (activation|block(read|write)|bytes|chirp|committed|cumulative|epoch|exit|firstjobmatch|hold|jobcurrent|last
      |machineattr|match_|num(ckpts|holds|input|job|output|pids|restarts|shadow|system|vacates)|orig|recent|remote
      |shadow|startd|starter|statslifetime|transferring|vacate|assigned|network(in|out)|cpu(cache|family|instr|model)
      |total(susp|jobreconnect)|jobcooldown|memoryusage|diskusage|imagesize|residentsetsize|proportionalsetsize).*
    |.*(provisioned|usage|_raw|_expr|date|time|duration|reason|reasoncode|reasonsubcode|stats|claimids?|hrs?|hours)
    |transfer(in|out)(queued|started|finished)|transfer(queued|socket|inputfilecounts|key)|\w*(badput|goodput|eff)
    |autocluster(id|attrs)|currenthosts|currentstatusunknown|enteredcurrentstatus|executedirwasencrypted|job(coredumped
    |finishedhookdone|pid|runcount|state|status|exitcode|failed)|metadata|myaddress|provisionedresources|runinstanceid
    |scratchdirfilecount|spooledoutputfiles|status|terminationpending|toe|wallclockcheckpoint|dag_\w+|iowait
    |matchlog(pin|lease)|latitude|longitude|institution_name|site|gpus(used|memory\w*)|\w*(exitcode|exitsignal|walltime)
    """,
    re.VERBOSE,
)

#: Known from the start, but of no use to a scheduler unless an expression reads it.
_IRRELEVANT = re.compile(
    r"""
    qdate|clusterid|procid|globaljobid|cmd|in|out|err|iwd|rootdir|mytype|targettype|universe|scheddname|osuser
    |editedclusterattrs|coresize|executablesize|leavejobinqueue|killsig|notifyuser|notification|totalsubmitprocs|minhosts
    |job(batchid|leaseduration|notification|submit\w+|glidein_\w+|adinformationattrs|machineattrs\w*)
    |(buffer|condor|dag|encrypt|oauth|onexit|periodic|shouldtransfer|stream|submit|transfer|userlog|whento|x509|_condor).*
    |want(checkpoint|remoteio|remotesyscalls|ioproxy)|filesystemdomain|uiddomain|pegasus_\w*(id|uuid)
    """,
    re.VERBOSE,
)

#: These can hold passwords and tokens, and attributes in the log are public.
_PRIVATE = re.compile(r"args|arguments|env|environment|capability|\w*(secret|password|token|accesskey)\w*")

#: What an expression that reads one of the hidden attributes would have found when the job was submitted.
AT_SUBMISSION = {
    "jobstatus": "1",
    "imagesize": "ExecutableSize ?: 1",
    "diskusage": "(ExecutableSize ?: 1) + (TransferInputSizeMB ?: 0) * 1024",
    "enteredcurrentstatus": "QDate",
    # With no pin and no lease, steering's gate is open and PreJobPrio1 has its owner's value.
    "matchlogpin": '""',
    "matchloglease": "0",
    **dict.fromkeys(("numjobstarts", "numckpts", "numrestarts", "numsystemholds", "numjobcompletions"), "0"),
    **dict.fromkeys(("committedtime", "currenthosts", "remotewallclocktime", "remoteusercpu", "remotesyscpu"), "0"),
}


def is_private(name: str) -> bool:
    """Whether it must stay out of the log of a replayed history or a recorded pool."""
    return bool(_PRIVATE.fullmatch(name))


def is_hidden(name: str) -> bool:
    """Whether no policy may see it."""
    if _DECLARED.fullmatch(name) or (_IRRELEVANT.fullmatch(name) and not name.startswith(("transfer", "dag_"))):
        return False
    return bool(_SET_AFTER_SUBMISSION.fullmatch(name)) or is_private(name)


def is_kept(name: str) -> bool:
    """Whether a job keeps it even if no expression reads it."""
    return not is_hidden(name) and not _IRRELEVANT.fullmatch(name)
