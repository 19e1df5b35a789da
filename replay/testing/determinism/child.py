"""The program of a process that runs a policy's cycles again. Its clocks, addresses and entropy are fakes.

Every fake draws from the global random state. So one seed fixes them all, and any use of them shows in that state.
"""

import builtins
import gc
import os
import pickle
import random
import sys
import time
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime
from functools import lru_cache
from os import getpid
from time import process_time
from time import time as real_time

from matchlog.events import CycleCompleted
from matchlog.events.batch import Entry
from matchlog.events.reader import ListReader
from matchlog.policies import Policy
from matchlog.policies.runner import PolicyRunner
from matchlog.replay.testing.determinism.globals import ReachableState, RetainedState
from matchlog.replay.testing.loops import with_loop_limit
from matchlog.runtime.loader.policy import load_policy

#: How often a cycle is run if it uses a fake. A lot between two things comes out alike half of the time.
_DRAWS = 4
#: A policy's file may do anything as it loads, so it then has the real time and process id.
_is_loading = False


@lru_cache(maxsize=1)
def _draws() -> tuple[Iterator[float], int]:
    """A clock's readings and an odd number, for one call of the policy. A slow clock shows up a time budget."""
    start, step = random.uniform(1e9, 2e9), random.choice((0.0001, 1000.001))
    return (start + step * reading for reading in range(sys.maxsize)), random.getrandbits(60) | 1


def _now() -> float:
    return real_time() if _is_loading else next(_draws()[0])


def _install_fakes() -> None:
    for name in ("time", "monotonic", "perf_counter", "process_time", "thread_time", "clock_gettime"):
        vars(time).update({name: lambda *_: _now(), f"{name}_ns": lambda *_: int(_now() * 1e9) + random.randrange(99)})
    for read in (time.localtime, time.gmtime, time.ctime):
        vars(time)[read.__name__] = lambda at=None, read=read: read(_now() if at is None else at)
    vars(time).update(strftime=lambda form, at=None, real=time.strftime: real(form, at or time.localtime()))
    vars(os).update(getpid=lambda: getpid() if _is_loading else _draws()[1] >> 40, urandom=random.randbytes)
    vars(random).update(_urandom=random.randbytes)  # For `secrets`, and so for NumPy's unseeded generators.
    seed = random.Random.seed
    random.Random.seed = lambda self, a=None, version=2: seed(self, random.random() if a is None else a, version)  # type: ignore[method-assign]
    # These classes refuse new attributes, and a subclass in their place would break compiled libraries.
    of_date, of_datetime = gc.get_referents(vars(date), vars(datetime))
    of_date["today"] = classmethod(lambda cls: cls.fromtimestamp(_now()))
    of_datetime["now"] = classmethod(lambda cls, tz=None: cls.fromtimestamp(_now(), tz))
    of_datetime["utcnow"] = classmethod(lambda cls: cls.now(UTC).replace(tzinfo=None))


@lru_cache(maxsize=1)
def _load(parcel: bytes) -> tuple[Policy, RetainedState]:
    folder, sys.path[:], environment, source, _source_hash = pickle.loads(parcel)
    os.chdir(folder)
    os.environ.update(environment)
    random.seed(sys.argv[1])
    policy = load_policy(source if isinstance(source, str) else pickle.loads(source))
    reach = ReachableState(policy.function)
    for function in reach.functions:
        function.__globals__.setdefault("id", lambda value: builtins.id(value) * _draws()[1] % 2**61)
    return with_loop_limit(policy).function, RetainedState(reach.variables)


def _random_states() -> object:
    numpy = sys.modules.get("numpy.random")
    return random.getstate(), numpy and numpy.get_state(legacy=False)["state"]["pos"]


def _decisions(runner: PolicyRunner, policy: Policy) -> Iterator[CycleCompleted]:
    for draw in range(_DRAWS):
        _draws.cache_clear()
        random.seed(f"{sys.argv[1]}:{runner.state.position}:{draw}")
        if numpy := sys.modules.get("numpy.random"):
            numpy.seed(random.getrandbits(32))
        before = _random_states()
        yield runner.run(policy).event
        if _random_states() == before:
            return


def _rerun(parcel: bytes, entries: Sequence[Entry], positions: Sequence[int]) -> list[list[CycleCompleted]]:
    global _is_loading
    _is_loading = True
    policy, memory = _load(parcel)
    _is_loading = False
    memory.note_changes()
    memory.reset()
    runner, results = PolicyRunner(ListReader([])), []
    for position in positions:
        for entry in entries[runner.state.position : position]:
            runner.reader.apply(entry)
        results.append(list(_decisions(runner, policy)))
    if results and all(each.error for decisions in results for each in decisions):
        raise RuntimeError(results[0][0].error)  # Processes that all fail alike would seem to agree.
    return results


def main() -> None:
    """Answer each request with the decisions, or else with why there are none, and with the CPU time that it took."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    for descriptor in (0, 1):  # Out of the policy's reach.
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    _install_fakes()
    while requests.peek(1):
        request, began = pickle.load(requests), process_time()
        try:
            reply: object = _rerun(*request)
        except Exception as error:
            reply = f"{type(error).__name__}: {error}"
        pickle.dump((reply, process_time() - began), replies)
        replies.flush()


if __name__ == "__main__":
    main()
