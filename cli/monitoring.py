"""The metrics and the messages of every command that runs as a daemon."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from matchlog.cli.output import printable

if TYPE_CHECKING:
    from structlog.typing import EventDict, Processor

    from matchlog.runtime.monitoring.metrics import Metrics

MetricsAddress = Annotated[
    str | None,
    typer.Option("--metrics", metavar="[HOST:]PORT", help="Serve Prometheus metrics, by default on loopback only."),
]


@contextmanager
def monitored(
    command: str, log: str, address: str | None, json: bool, stream: TextIO | None = None
) -> "Iterator[Metrics | None]":
    """Write diagnostics with their times, by default to standard error, and serve metrics if there is an address."""
    import structlog

    if address is not None:
        from matchlog.runtime.monitoring.metrics import serve_metrics

    with nullcontext() if address is None else serve_metrics(address, log, command) as metrics:

        def count(logger: object, level: str, fields: "EventDict") -> "EventDict":
            if metrics and (kind := fields.get("kind", level != "info" and "fault")):
                metrics.count_incident(kind)
            return fields

        renderers: list[Processor] = [structlog.processors.JSONRenderer()]
        if not json:
            renderers = [structlog.dev.ConsoleRenderer(colors=False, pad_event_to=0, repr_native_str=False), _printable]
        # A handler drops what it cannot write, so a full disk or a closed terminal does not end the daemon.
        logging.raiseExceptions = False
        output = logging.Logger("matchlog")
        output.addHandler(logging.StreamHandler(stream or sys.stderr))
        structlog.configure(
            [count, structlog.processors.add_log_level, structlog.processors.TimeStamper("iso"), *renderers],
            structlog.make_filtering_bound_logger(logging.INFO),
            logger_factory=lambda *_: output,
        )
        try:
            yield metrics
        finally:
            structlog.reset_defaults()


def _printable(logger: object, level: str, line: object) -> str:
    return "\n".join(map(printable, str(line).split("\n")))
