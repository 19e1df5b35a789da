"""Knobs that are set but have no effect here: likely mistakes, and the knobs of daemons other than the negotiator."""

import re
from collections.abc import Iterator, Mapping, Sequence

from matchlog.classad import Config
from matchlog.classad.config.knobs import default_config
from matchlog.classad.config.versions import version_of
from matchlog.errors import InputError
from matchlog.events.model import MachineOffer
from matchlog.policies.accounting.knobs import Knobs

_OF_A_GROUP = re.compile(
    r"GROUP_(?:QUOTA_DYNAMIC|QUOTA|ACCEPT_SURPLUS|AUTOREGROUP|PRIO_FACTOR)_(?!MAX_ALLOCATION_ROUNDS$|ROUND_ROBIN_RATE$)(.+)"
)
_OF_A_LIMIT = re.compile(r".+_LIMIT|CONCURRENCY_LIMIT_DEFAULT(_.+)?")
#: A slot's ad shows the effect of these, under the knob's own name.
_IN_SLOT_ADS = re.compile(r"(?:SLOT(?:_TYPE_)?\d+_)?(START|RANK|MAXJOBRETIREMENTTIME|CONSUMPTION_(?:CPUS|MEMORY|DISK))")
#: These decide which slots a startd has, and what else their ads say.
_OF_SLOTS = re.compile(
    r"NUM_(CPUS|SLOTS(_TYPE_\d+)?)|MAX_NUM_CPUS|COUNT_HYPERTHREAD_CPUS|(RESERVED_)?(MEMORY|DISK)"
    r"|SLOT_TYPE_\d+(_(PARTITIONABLE|BACKFILL))?|(SLOT_TYPE_\d+_)?CONSUMPTION_\w+|(SLOT(_TYPE_)?\d+_)?STARTD_(ATTRS|EXPRS)"
    r"|(OFFLINE_MACHINE_RESOURCE|MACHINE_RESOURCE_INVENTORY)_\w+"
)
#: A replay carries these out. A live pool and a single negotiation do not.
STARTD_POLICY_KNOB = re.compile(
    r"(SLOT(_TYPE_)?\d+_)?((PREEMPT|WANT_SUSPEND|WANT_HOLD)(_VANILLA)?|MACHINEMAXVACATETIME)|MAXJOBRETIREMENTTIME"
    r"|POLLING_INTERVAL|DEFRAG_(DRAINING_(MACHINES_PER_HOUR|SCHEDULE)|MAX_(CONCURRENT_DRAINING|WHOLE_MACHINES)"
    r"|INTERVAL|RANK|(CANCEL_)?REQUIREMENTS|WHOLE_MACHINE_EXPR)"
)
_OF_DAEMONS = re.compile(
    r"""
    # The startd
    (SLOT(_TYPE_)?\d+_)?(PREEMPT|SUSPEND|CONTINUE|KILL|IS_OWNER|WANT_(SUSPEND|VACATE|HOLD)|MACHINEMAXVACATETIME)(_VANILLA)?
    |SLOT(_TYPE_)?\d+_(SLOT_WEIGHT|CLAIM_WORKLIFE)|UPDATE_INTERVAL|STARTD_(NOCLAIM_SHUTDOWN|CRON_JOBLIST|DIRECT_ATTACH_\w+)
    |DAEMON_SHUTDOWN(_FAST)?|HIBERNATE|ROOSTER_UNHIBERNATE|CGROUP_MEMORY_LIMIT_POLICY|DEFAULT_DRAINING_START_EXPR
    |\w*HOOK_FETCH_WORK|CLASSAD_USER_MAP(FILE|DATA)_\w+
    # The schedd
    |MAX_JOBS_(RUNNING|SUBMITTED|PER_\w+)|MAX_RUNNING_\w+|MAX_PENDING_STARTD_CONTACTS|MAX_CONCURRENT_DOWNLOADS
    |CURB_MATCHMAKING|JOB_(START|STOP)_(COUNT|DELAY)|SCHEDD_(INTERVAL_TIMESLICE|USE_SLOT_WEIGHT|ROUND_ATTR_\w+)
    |SYSTEM_(ON_VACATE_COOL_DOWN|MAX_RELEASES)
    |(JOB_TRANSFORM|SUBMIT_REQUIREMENT)_NAMES|START_(LOCAL|SCHEDULER|VANILLA)_UNIVERSE|FLOCK_(TO|FROM)
    |UNUSED_CLAIM_TIMEOUT|DEDICATED_SCHEDULER_\w+|SCHEDD_PREEMPTION_\w+
    # condor_submit, DAGMan, the job router and the defrag daemon
    |JOB_DEFAULT_REQUEST\w+|(APPEND|DEFAULT)_(RANK|REQUIREMENTS|REQ)(_VANILLA)?|SUBMIT_(ATTRS|EXPRS)
    |DAGMAN_(MAX_(JOBS_IDLE|JOBS_SUBMITTED|SUBMITS_PER_INTERVAL)|SUBMIT_DELAY|DEFAULT_PRIORITY)
    |JOB_ROUTER_(ROUTE_NAMES|ENTRIES\w*)|DEFRAG_(DRAINING_\w+|MAX_\w*(MACHINES|DRAINING)|INTERVAL|SCHEDULE|RANK|\w*REQUIREMENTS|\w+_EXPR)
    # These are modelled for the whole pool, and are here only with the local name of one daemon.
    |\w+\.(CLAIM_\w+|SLOT_WEIGHT|\w*MODIFY_REQUEST_EXPR\w+)
    """,
    re.VERBOSE,
)


def ineffective_knobs(config: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Each knob that HTCondor too would ignore or misread, with the reason."""
    knobs = Knobs(config)
    groups = knobs.text("GROUP_NAMES").upper().replace(",", " ").split()
    for group in groups:
        if (parent := group.rpartition(".")[0]) and parent not in groups:
            yield "GROUP_NAMES", f"has {group.lower()} without {parent.lower()}, so that group is ignored"
    for name in ("GROUP_NAMES", "UID_DOMAIN", "ACCOUNTANT_LOCAL_DOMAIN"):
        if re.search('[#"]', knobs.text(name)):
            yield name, "has a comment or quotes, which HTCondor takes as part of its value"
    for name in sorted(config):
        if (found := _OF_A_GROUP.fullmatch(name)) and found[1] not in groups and knobs.text(name):
            yield name, "is ignored, as GROUP_NAMES has no such group"
        elif _OF_A_LIMIT.fullmatch(name):
            try:
                knobs.number(name)
            except InputError:
                yield name, "is no number from 0 up, so it sets no concurrency limit"


def unmodelled_daemon_knobs(config: Config) -> set[str]:
    """The knobs of other daemons that are set and would change a real pool's schedule."""
    return {
        name for name in _changed(config) if _OF_DAEMONS.fullmatch(name) or _OF_DAEMONS.fullmatch(_unprefixed(name))
    }


def unapplied_slot_knobs(config: Config, machines: Sequence[MachineOffer]) -> set[str]:
    """The knobs that define slots, which are ignored in favour of `machines`. Leaves out any that an ad agrees with."""
    names = set()
    for name in _changed(config):
        if found := _IN_SLOT_ADS.fullmatch(_unprefixed(name)):
            stated = {machine.attrs.get(found[1].replace("_", "").lower(), "") for machine in machines}
            if _normalised(config.get(name, "")) not in map(_normalised, stated):
                names.add(_unprefixed(name))
        elif _OF_SLOTS.fullmatch(_unprefixed(name)):
            names.add(_unprefixed(name))
    return names


def _changed(config: Config) -> Iterator[str]:
    """The knobs that are set to other than nothing or their default. Their macros are not expanded."""
    defaults = default_config(version_of(config))
    for name, assignment in config.origins().items():
        if _normalised(assignment.text) not in ("", _normalised(defaults.get(_unprefixed(name), ""))):
            yield name


def _unprefixed(name: str) -> str:
    """The knob's name without a `DAEMON.` prefix."""
    return name.rpartition(".")[2]


def _normalised(expression: str) -> str:
    """Without spaces or capitals, since a daemon reformats the expressions that it prints."""
    return "".join(expression.lower().split())
