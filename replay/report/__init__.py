"""A replay as one HTML file that needs no network and runs no script. Its size does not grow with the trace."""

from matchlog.errors import MissingExtra

try:
    from matchlog.replay.report.images import overview
    from matchlog.replay.report.page import write_report
except ModuleNotFoundError as missing:
    if (missing.name or "").partition(".")[0] not in ("matplotlib", "jinja2", "markupsafe"):
        raise
    raise MissingExtra("--report", "report") from None

__all__ = ["overview", "write_report"]
