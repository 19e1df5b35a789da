"""The report's charts of all runs together, as images of their own, for a notebook."""

from collections.abc import Sequence

from matchlog.replay.report.arrays import RunArrays
from matchlog.replay.report.charts import Charts, run_colors
from matchlog.replay.results.tables import Schedule

_NAMESPACES = 'xmlns="http://www.w3.org/2000/svg" xmlns:xlink="http://www.w3.org/1999/xlink"'


def overview(schedules: Sequence[Schedule], has_recording: bool) -> tuple[list[str], dict[str, str]]:
    """Each schedule's colour, and each chart as SVG, by its description."""
    runs = [RunArrays.of("", each.outcomes, [], each.kept.machines, each.starved) for each in schedules if each.kept]
    colors = run_colors(len(runs), has_recording)
    charts = Charts(runs, colors, users=0)
    drawn = {
        "The part of the pool's cores in use over time": charts.utilization(),
        "The number of waiting jobs over time": charts.queue(),
        "The part of the jobs that started within each wait": charts.waits(),
    }
    return colors, {name: str(svg).replace("<svg", f"<svg {_NAMESPACES}", 1) for name, svg in drawn.items()}
