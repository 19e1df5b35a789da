"""Serves Prometheus metrics. The pool's are read from the log at each scrape, so every daemon gives the same."""

import threading
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

from matchlog.errors import MatchlogError, MissingExtra
from matchlog.events.index import IndexedReader
from matchlog.events.logs import LogError, open_log
from matchlog.events.model import COMPLETED, REMOVED, Status
from matchlog.runtime.condor.log_writer import is_bridged
from matchlog.runtime.live import views
from matchlog.runtime.monitoring.incidents import KINDS
from matchlog.version import __version__

try:
    import prometheus_client as prometheus
    from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
    from prometheus_client.registry import Collector
except ImportError:
    raise MissingExtra("--metrics", "metrics") from None

_LOOPBACK = "127.0.0.1"
_JOB_STATUSES = [*(status.value for status in Status if status not in (COMPLETED, REMOVED)), views.DISCONNECTED]
_MACHINE_STATES = ("idle", "busy", "draining", "drained", "backed-off", "lost")


class _PoolCollector(Collector):
    """It has a connection of its own, so that a scrape never delays the daemon."""

    def __init__(self, location: str, stack: ExitStack) -> None:
        self._location = location
        self._stack = stack
        self._lock = threading.Lock()
        self._reader: IndexedReader | None = None

    def collect(self) -> Iterator[Metric]:
        with self._lock:
            try:
                metrics = list(self._read())
            except LogError:
                metrics = []
        yield GaugeMetricFamily("matchlog_log_up", "Whether the log could be read.", bool(metrics))
        yield from metrics

    def _read(self) -> Iterator[Metric]:
        if self._reader is None:
            self._reader = IndexedReader(self._stack.enter_context(open_log(self._location)))
        state = self._reader.catch_up()
        pool = views.pool(state, self._reader.log.heartbeats(), self._reader.counts())
        cores, free = (sum(getattr(machine, name) for machine in pool.machines) for name in ("cpus", "free_cpus"))
        machines = Counter(machine.state for machine in pool.machines)
        yield CounterMetricFamily("matchlog_events", "Events in the log.", pool.position)
        yield CounterMetricFamily("matchlog_cycles", "Negotiation cycles in the log.", state.cycles)
        yield GaugeMetricFamily("matchlog_last_event_timestamp_seconds", "The time of the last event.", pool.time)
        yield _by("matchlog_jobs", "Jobs in the pool.", "status", dict.fromkeys(_JOB_STATUSES, 0) | pool.jobs)
        yield _by("matchlog_machines", "Machines in the pool.", "state", dict.fromkeys(_MACHINE_STATES, 0) | machines)
        yield _by("matchlog_cores", "Cores of those machines.", "state", {"used": cores - free, "free": free})
        yield GaugeMetricFamily("matchlog_policy_fault", "Whether the policy is failing.", bool(pool.policy_fault))
        if not is_bridged(state):
            actors = {"negotiator": pool.negotiator, "schedd": len(pool.schedds)}
            yield _by("matchlog_actors", "Live holders of a lease.", "kind", actors)
            yield GaugeMetricFamily("matchlog_problems", "What status --check would list.", len(pool.problems))


def _by(name: str, meaning: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(name, meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family


class Metrics:
    """What this process counts itself."""

    def __init__(self, command: str) -> None:
        self.registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        prometheus.Info("matchlog", "This process.", registry=registry).info(
            {"version": __version__, "command": command}
        )
        self._incidents = prometheus.Counter(
            "matchlog_incidents", "Incidents that this process logged.", ["kind"], registry=registry
        )
        for kind in (*KINDS, "fault"):
            self._incidents.labels(kind)
        self._schedd_up = prometheus.Gauge(
            "matchlog_condor_schedd_up", "Whether the schedd answered its last poll.", ["schedd"], registry=registry
        )
        self._polled = prometheus.Gauge(
            "matchlog_condor_last_poll_timestamp_seconds", "When it last did.", ["schedd"], registry=registry
        )

    def count_incident(self, kind: str) -> None:
        self._incidents.labels(kind).inc()

    def note_poll(self, schedd: str, answered: bool) -> None:
        self._schedd_up.labels(schedd).set(answered)
        if answered:
            self._polled.labels(schedd).set_to_current_time()


@contextmanager
def serve_metrics(address: str, log: str, command: str) -> Iterator[Metrics]:
    """Serve at `PORT` on loopback, or at `HOST:PORT`, for the length of a `with` block."""
    host, port = _parse(address)
    metrics = Metrics(command)
    with ExitStack() as stack:
        metrics.registry.register(_PoolCollector(log, stack))
        try:
            server, _ = prometheus.start_http_server(port, host, metrics.registry)
        except (OSError, UnicodeError) as error:
            raise MatchlogError(f"cannot serve metrics at {host}:{port}: {getattr(error, 'strerror', error)}") from None
        try:
            yield metrics
        finally:
            server.shutdown()
            server.server_close()


def _parse(address: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{address}" if ":" in address else f"//:{address}")
        if parts.port and not (parts.path or parts.query or parts.username):
            return parts.hostname or _LOOPBACK, parts.port
    except ValueError:
        pass
    raise MatchlogError(f"--metrics takes a port from 1 to 65535, or HOST:PORT, not {address!r}")
