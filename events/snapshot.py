"""The pool's state as bytes, so that a restart need not read the whole log. It is a cache, and can be deleted.

Every granted login can read it, so it must come from a fold of `Log.entries`, which have no private parts.
"""

from collections.abc import Iterator
from copy import deepcopy
from hashlib import sha256

import msgspec
from msgspec import Struct

from matchlog.events.dependencies import Graph, RecentJobs
from matchlog.events.logs import Log
from matchlog.events.model import Job, Machine, Reservation
from matchlog.events.policy_faults import PolicyFaults
from matchlog.events.state import Lease, PoolState
from matchlog.events.types import MachineBackedOff, PolicyChosen, UserAdjusted
from matchlog.events.user_logs import UserLogs
from matchlog.version import __version__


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
        vars(state).update(msgspec.structs.asdict(self.fields))
        for machine in self.machines:
            state.put_machine(machine)
        for job in self.jobs:
            state.admit(job)
            for share in job.shares:
                state.hold(job, share)
            if job.match:
                state.count_limits(job.match, 1)
        return state


def _snapshot_of(state: PoolState, folds: dict[str, bytes]) -> Snapshot:
    fields = _Fields(*(getattr(state, name) for name in _Fields.__struct_fields__))
    return Snapshot(fields, list(state.machines.values()), list(state.jobs.values()), folds)


def copy_state(state: PoolState) -> PoolState:
    """An independent state. It shares the records of jobs with the original, since those never change."""
    snapshot = _snapshot_of(state, {})
    snapshot.fields = deepcopy(snapshot.fields)
    return snapshot.restore()


def encode_snapshot(state: PoolState, folds: dict[str, bytes]) -> bytes:
    body = msgspec.msgpack.encode(_snapshot_of(state, folds))
    return _checksum(body) + body


def read_snapshots(log: Log) -> Iterator[Snapshot]:
    """The log's snapshots, newest first, without any that is damaged, ahead of the log or from another release."""
    end = log.head().position
    for position, data in log.snapshots():
        if position <= end and data and data[:32] == _checksum(data[32:]):
            try:
                snapshot = msgspec.msgpack.decode(data[32:], type=Snapshot)
            except (msgspec.DecodeError, UnicodeDecodeError):
                continue
            yield snapshot


def _checksum(body: bytes) -> bytes:
    return sha256(__version__.encode() + body).digest()
