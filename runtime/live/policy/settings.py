"""Where a pool's policies run, and under what limits."""

from functools import partial
from typing import Self

from msgspec import Struct

from matchlog.errors import MatchlogError
from matchlog.runtime.live.host.log_io import in_thread
from matchlog.runtime.live.policy.process import PolicyProcess
from matchlog.runtime.live.policy.supervisor import PolicyHost
from matchlog.runtime.live.policy.thread import PolicyThread
from matchlog.runtime.loader.policy import PolicySource, load_policy
from matchlog.units import MIB, Duration, Size, parse_milliseconds, parse_size, parse_whole

#: Python and NumPy take about half of this.
_LEAST_MEMORY_MB = 200


class PolicySettings(Struct, frozen=True):
    seed: int
    timeout_ms: int
    #: With this a policy has a process of its own, and without it a thread.
    memory_mb: int | None

    @classmethod
    def of(cls, seed: int, timeout: Duration, memory: Size | None) -> Self:
        memory_mb = None if memory is None else parse_size("the policy's memory", memory, MIB)
        if memory_mb is not None and memory_mb < _LEAST_MEMORY_MB:
            raise MatchlogError(f"the policy's memory must be at least {_LEAST_MEMORY_MB}MB, not {memory!r}")
        return cls(parse_whole("seed", seed), parse_milliseconds("the policy's timeout", timeout), memory_mb)

    async def host_for(self, policy: PolicySource) -> PolicyHost:
        if self.memory_mb is None:
            return PolicyThread(await in_thread(partial(load_policy, policy)), self.seed)
        if not isinstance(policy, str):
            raise MatchlogError("with policy_memory a policy runs in another process, so give it as file.py:function")
        return PolicyProcess(policy, self.seed, self.memory_mb * MIB)
