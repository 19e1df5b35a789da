"""The five steps of `fairshare` and `htcondor` that a plain function can replace, each a keyword option.

A key is anything that sorts, such as a number or a tuple. Ties fall to the step that the hook replaces.
"""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from matchlog.events.model import Job, Machine

__all__ = ["JobOrder", "MachineFilter", "MachineRank", "User", "UserPriority", "Victim"]


class User(Struct, frozen=True):
    """A submitter, as the cycle has left it so far."""

    #: Without its group or domain: `ann` for `physics.ann@example.org`.
    name: str
    #: Its accounting group, or empty.
    group: str
    #: Its effective priority: recent usage times its factor. Lower is better.
    priority: float
    #: The slot weight, by default the cores, that its jobs hold now.
    usage: float


#: `user_priority(user)`: a key, in place of fair share. Within a group, the user with the lowest is served first.
UserPriority = Callable[[User], Any]

#: `job_order(job)`: a key. Of one user's jobs, the lowest goes first. It is cached, so it may read only the job.
JobOrder = Callable[[Job], Any]

#: `machine_filter(job, machine)`: whether the job may go there. Both sides' Requirements still apply.
MachineFilter = Callable[[Job, Machine], object]

#: `machine_rank(job, machine)`: a key. The job goes to the machine with the highest, ahead of all other ranks.
MachineRank = Callable[[Job, Machine], Any]

#: `victim(job, running)`: a key, or None to spare `running`. Of the jobs that the pool's rules let `job` preempt,
#: the one with the highest goes first.
Victim = Callable[[Job, Job], Any]
