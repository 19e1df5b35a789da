"""The knobs that shape a pool's schedule, each from the daemon that acts on it, as one configuration file."""

import re
from collections.abc import Iterator

from matchlog.classad.config.versions import DEFAULT_VERSION, VERSION_KNOB, Version
from matchlog.events.ads.convert import SCHEDD_KNOB
from matchlog.runtime.condor.bindings import Texts
from matchlog.runtime.condor.collector_poll import NEGOTIATOR_KNOBS, changed_knobs
from matchlog.runtime.condor.privacy import scrubbed

#: Only these are asked for, since any other could hold a secret.
OF_SCHEDD = (
    rf"({SCHEDD_KNOB.pattern}|MAX_JOBS_(RUNNING|SUBMITTED|PER_OWNER|PER_SUBMISSION)|DETECTED_MEMORY|FLOCK_TO"
    r"|SYSTEM_PERIODIC_(HOLD|RELEASE|REMOVE|VACATE)\w*|JOB_DEFAULT_REQUEST\w+"
    r"|DAGMAN_(MAX_(JOBS_IDLE|JOBS_SUBMITTED|SUBMITS_PER_INTERVAL)|SUBMIT_DELAY|USER_LOG_SCAN_INTERVAL))$"
)
OF_STARTD = r"(CLAIM_WORKLIFE|UPDATE_INTERVAL|PREEMPT|SUSPEND|CONTINUE|KILL|WANT_(SUSPEND|VACATE|HOLD))$"
OF_NEGOTIATOR = rf"(NEGOTIATOR\.)?{NEGOTIATOR_KNOBS}|{OF_SCHEDD}|{OF_STARTD}|DAEMON_LIST$|DEFRAG_(?!LOG|NAME|STATE)"
_ADDRESSES = re.compile(r"(NEGOTIATOR\.)?NEGOTIATOR_(HOST|ARGS|ENVIRONMENT)")


def config_lines(knobs: Texts, version: Version | None) -> Iterator[str]:
    """The version, and each knob that is not at its default."""
    defragments = "DEFRAG" in knobs.get("DAEMON_LIST", "").upper()
    yield "# What `matchlog condor gather` read from the pool's daemons.\n"
    if version is not None:
        yield f"{VERSION_KNOB} = {version}\n"
    for name, text in sorted(changed_knobs(knobs, version or DEFAULT_VERSION).items()):
        is_idle = name.startswith(("DEFRAG_", "DAEMON_LIST")) and not defragments
        if not (is_idle or name == VERSION_KNOB or _ADDRESSES.match(name)):
            yield f"{name} = {scrubbed(text)}".replace("\n", " ").rstrip(" \\") + "\n"
