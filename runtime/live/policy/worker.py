"""Folds the events that it is given, and runs one policy on the result."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from itertools import chain, islice

from matchlog.events.batch import Entry
from matchlog.events.logs import LogUnavailable, MemoryLog
from matchlog.events.reader import StateReader
from matchlog.events.snapshot import encode_snapshot
from matchlog.policies.runner import PolicyRunner
from matchlog.runtime.live.policy.messages import ReadPage, Reply, Request
from matchlog.runtime.loader.errors import PolicyFailed
from matchlog.runtime.loader.policy import NamedPolicy

#: Every restart and every command reads the log from the last snapshot, so a live pool saves them often.
SNAPSHOT_EVENTS = 2_000


class Worker:
    def __init__(self, policy: NamedPolicy, read_page: ReadPage) -> None:
        import_module("matchlog.policies.matching.matcher")  # Else the first job would wait for NumPy to load.
        self._policy = policy
        self._read_page = read_page
        self._runner: PolicyRunner | None = None
        #: The folds that the last snapshot has, or that it left out since they cannot be encoded.
        self._snapshot_folds: set[str] = set()

    def handle(self, request: Request) -> Reply:
        """Raises `MemoryError` if the policy did. After `LogUnavailable`, it can be given the request again."""
        if self._runner is None:
            self._runner = PolicyRunner(StateReader(MemoryLog(), request.snapshot, partial(self._entries, 0)))
            self._snapshot_folds = set(self._runner.reader.saved_folds)
        runner, reader, reply = self._runner, self._runner.reader, Reply()
        position = reader.state.position
        lacking = max(0, request.position - len(request.entries) - position)
        for entry in chain(islice(self._entries(position), lacking), request.entries):
            if entry.position > position:
                reader.apply(entry)
        is_snapshot_due = reader.is_snapshot_due(SNAPSHOT_EVENTS)
        # Saved folds are decoded when the policy asks for them. A snapshot taken before that would lose them.
        if request.runs_cycle or (is_snapshot_due and runner.has_undecoded_folds):
            result = runner.run(self._policy.function)
            if isinstance(result.error, MemoryError | LogUnavailable):
                raise result.error
            reply.cycle = result.event
            if result.error is not None:
                reply.traceback = str(PolicyFailed.of(result.error, "it")).encode(errors="replace").decode()
        # A fold that was just built from a long log is saved at once, so that a restart or `why` need not repeat that.
        folds = set(map(runner.key, runner.folds))
        if is_snapshot_due or (folds - self._snapshot_folds and reader.state.position >= SNAPSHOT_EVENTS):
            self._snapshot_folds = folds
            reply.snapshot = encode_snapshot(reader.state, runner.saved_folds())
            reader.snapshot_position = reader.state.position
        return reply

    def _entries(self, after: int) -> Iterator[Entry]:
        while page := self._read_page(after):
            yield from page
            after = page[-1].position
