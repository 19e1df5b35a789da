"""The pool's state as bytes, so that a restart need not read the whole log. It is a cache, and can be deleted.

Every granted login can read it, so it must come from a fold of `Log.entries`, which have no private parts.
"""

from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from hashlib import sha256
from itertools import chain
from typing import TypeVar

import msgspec
from msgspec import Struct

from matchlog.events.dependencies import Graph, RecentJobs
from matchlog.events.logs import Log
from matchlog.events.model import FOREVER, Job, Machine, Reservation
from matchlog.events.policy_faults import PolicyFaults
from matchlog.events.state import Lease, PoolState
from matchlog.events.types import MachineBackedOff, PolicyChosen, UserAdjusted
from matchlog.events.user_logs import UserLogs
from matchlog.version import __version__

S = TypeVar("S", bound=Struct)


class _Fields(Struct):
    """The parts of `PoolState` that are stored as they are."""

    position: int
    now_ms: int
    batch_position: int
    knobs: dict[str, str]
    users: dict[str, UserAdjusted]
    groups: dict[str, tuple[str, ...]]
    policy: PolicyChosen | None
    policy_faults: PolicyFaults
    cycles: int
    last_cycle_position: int
    wake_ms: int | None
    changed_position: int
    read_position: int
    cluster: tuple[int, int, int]
    reservations: dict[str, Reservation]
    leases: dict[str, Lease]
    drained: set[str]
    backoffs: dict[str, MachineBackedOff]
    failed_launches: dict[str, int]
    edits: dict[str, int]
    user_logs: UserLogs
    graph: Graph
    recent: RecentJobs
    timers: list[tuple[int, str]]


class Snapshot(Struct):
    fields: _Fields
    machines: list[Machine]
    jobs: list[Job]
    #: The encoded state of each fold that a policy has declared, under the policy's source hash and the fold's name.
    folds: dict[str, bytes]

    def restore(self) -> PoolState:
        state = PoolState()
        for name, value in msgspec.structs.asdict(self.fields).items():
            setattr(state, name, value)
        for machine in self.machines:
            state.put_machine(machine)
        for job in self.jobs:
            state.admit(job)
            for share in job.shares:
                state.hold(job, share)
            if job.match:
                state.count_limits(job.match, 1)
        return state


def snapshot_of(state: PoolState, folds: dict[str, bytes] | None = None, jobs: list[Job] | None = None) -> Snapshot:
    fields = _Fields(*(getattr(state, name) for name in _Fields.__struct_fields__))
    jobs = list(state.jobs.values()) if jobs is None else jobs
    return Snapshot(fields, list(state.machines.values()), jobs, folds or {})


def copy_state(state: PoolState) -> PoolState:
    """An independent state. It shares the records of jobs with the original, since those never change."""
    snapshot = snapshot_of(state)
    snapshot.fields = deepcopy(snapshot.fields)
    return snapshot.restore()


def encode_snapshot(state: PoolState, folds: dict[str, bytes]) -> bytes:
    return sealed(snapshot_of(state, folds), __version__)


def read_snapshots(log: Log, last: int = FOREVER) -> Iterator[Snapshot]:
    """The log's snapshots up to position `last`, newest first, and the state at the end of each archive.

    Any that is damaged, ahead of the log or from another release is left out.
    """
    last = min(last, log.head().position)
    archives = [archive for archive in log.archives() if archive.head.position <= last]
    for position, data in chain(log.snapshots(last), [(-1, b"")]):
        while archives and archives[-1].head.position > position:
            if snapshot := unsealed(log.archived_state(archives.pop()), Snapshot):
                yield snapshot
        if snapshot := unsealed(data, Snapshot, __version__):
            yield snapshot


def sealed(value: Struct, release: str = "") -> bytes:
    """A value with a checksum. With a `release`, only that release can read it back."""
    body = msgspec.msgpack.encode(value)
    return sha256(release.encode() + body).digest() + body


def unsealed(data: bytes, kind: type[S], release: str = "") -> S | None:
    body = data[32:]
    if data[:32] == sha256(release.encode() + body).digest():
        with suppress(msgspec.DecodeError, UnicodeDecodeError):
            return msgspec.msgpack.decode(body, type=kind)
    return None
