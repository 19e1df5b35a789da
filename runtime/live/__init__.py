"""Live pools: `open_pool` for programs that host one, and `connect` for programs that only use one."""

from typing import TYPE_CHECKING

from matchlog.lazy import exports

if TYPE_CHECKING:
    from matchlog.runtime.actors.orders import Cause, Ending, KeepAlive, Order, Run, Start, Stop
    from matchlog.runtime.calls.context import current_run
    from matchlog.runtime.calls.results import JobFailed, NoResult
    from matchlog.runtime.executors import Executor, Report
    from matchlog.runtime.live.client import Change, Client, connect, wait_for_pool
    from matchlog.runtime.live.daemon import serve as serve
    from matchlog.runtime.live.host.job_handle import JobHandle
    from matchlog.runtime.live.host.waiting import PoolClosed
    from matchlog.runtime.live.log_location import default_log
    from matchlog.runtime.live.outcome import Outcome
    from matchlog.runtime.live.pool import Pool, open_pool
    from matchlog.runtime.live.remote_job import RemoteJob
    from matchlog.runtime.live.specs.program_or_file import is_submit_file as is_submit_file
    from matchlog.runtime.live.views import JobView, MachineView, PoolView
    from matchlog.runtime.live.wait import StillRunning

__all__ = [
    "Cause",
    "Change",
    "Client",
    "Ending",
    "Executor",
    "JobFailed",
    "JobHandle",
    "JobView",
    "KeepAlive",
    "MachineView",
    "NoResult",
    "Order",
    "Outcome",
    "Pool",
    "PoolClosed",
    "PoolView",
    "RemoteJob",
    "Report",
    "Run",
    "Start",
    "StillRunning",
    "Stop",
    "connect",
    "current_run",
    "default_log",
    "open_pool",
    "wait_for_pool",
]

DEFAULT_POLICY = "fairshare"
#: As HTCondor's `JobLeaseDuration`.
DEFAULT_LEASE = "40m"

__getattr__ = exports(
    __name__,
    {
        "..actors.orders": "Cause Ending KeepAlive Order Run Start Stop",
        "..calls.context": "current_run",
        "..calls.results": "JobFailed NoResult",
        "..executors": "Executor Report",
        ".client": "Change Client connect wait_for_pool",
        ".daemon": "serve",
        ".host.job_handle": "JobHandle",
        ".log_location": "default_log",
        ".host.waiting": "PoolClosed",
        ".outcome": "Outcome",
        ".pool": "Pool open_pool",
        ".remote_job": "RemoteJob",
        ".specs.program_or_file": "is_submit_file",
        ".views": "JobView MachineView PoolView",
        ".wait": "StillRunning",
    },
)
