"""The report's charts, as inline SVG. The page holds their titles and legends, so that long names can wrap."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import cycle
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter, StrMethodFormatter

from matchlog.events.model import MachineOffer
from matchlog.replay.report.arrays import Floats, RunArrays
from matchlog.replay.report.labels import label, unit_for
from matchlog.replay.report.timeline import IDLE, Rows, absent, paint

RECORDED_COLOR = "#3b4252"
#: Okabe and Ito's colours for runs and Paul Tol's muted ones for users: both sets suit colour-blind readers.
RUN_COLORS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9", "#7a5195", "#8c8c00")
USER_COLORS = ("#332288", "#44aa99", "#ddcc77", "#cc6677", "#88ccee", "#117733", "#aa4499", "#999933")
OTHERS_COLOR = "#a9afba"
_IDLE_COLOR = "#f5f6f8"
_ABSENT_RGB = (214, 217, 223)

_TIME_BINS = 200
_WAIT_POINTS = 300
#: The timelines of all runs share this many columns, and one has at most a quarter. This bounds the file's size.
_TIMELINE_COLUMNS = 4000
_MAX_MACHINE_LABELS = 16
_WAIT_TICKS = {0: "0", 1: "1 s", 10: "10 s", 60: "1 min", 600: "10 min", 3600: "1 h", 21_600: "6 h"}
_WAIT_TICKS |= {86_400: "1 day", 604_800: "1 week", 2_592_000: "30 days", 31_536_000: "1 year"}

_WIDTH_INCHES = 11.0
#: Every chart has the same margins, so that times line up down the page.
_LEFT, _RIGHT, _TOP, _BOTTOM = 1.75, 0.25, 0.1, 0.5
_STYLE: dict[str, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "matchlog",
    "text.parse_math": False,
    "font.size": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#9aa1ad",
    "axes.labelcolor": "#525a68",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8eaee",
    "xtick.color": "#525a68",
    "ytick.color": "#525a68",
    "lines.linewidth": 1.4,
}


def run_colors(runs: int, has_recording: bool) -> list[str]:
    colors = [color for color, _ in zip(cycle(RUN_COLORS), range(runs - has_recording))]
    return [RECORDED_COLOR, *colors] if has_recording else colors


class Charts:
    """Draws every run on one time axis."""

    def __init__(self, runs: Sequence[RunArrays], colors: Sequence[str], users: int) -> None:
        self._runs, self._colors = runs, colors
        self._user_colors = [*USER_COLORS[:users], OTHERS_COLOR]
        self._first_ms = min(int(run.jobs["submit_ms"].min()) for run in runs)
        self._span_ms = max(max(int(run.jobs["end_ms"].max()) for run in runs) - self._first_ms, 1000)
        self._unit, unit_seconds = unit_for(self._span_ms / 1000)
        self._span = self._span_ms / 1000 / unit_seconds
        self._edges_ms = self._first_ms + np.linspace(0, self._span_ms, _TIME_BINS + 1)
        self._times = (np.arange(_TIME_BINS) + 0.5) / _TIME_BINS * self._span

    def utilization(self) -> Markup:
        with self._over_time(2.5, "cores in use") as axes:
            for run, color in zip(self._runs, self._colors, strict=True):
                axes.plot(self._times, run.cores(self._edges_ms) / self._cpus(run), color=color)
            _as_part_of_whole(axes)
            return _svg(axes)

    def queue(self) -> Markup:
        with self._over_time(2.5, "jobs waiting") as axes:
            for run, color in zip(self._runs, self._colors, strict=True):
                axes.plot(self._times, run.queue(self._edges_ms), color=color)
            axes.set_ylim(0, max(1, axes.get_ylim()[1]))
            axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
            return _svg(axes)

    def waits(self) -> Markup:
        waits = [np.sort(run.waits()) for run in self._runs]
        longest = 1.2 * max([10.0, *(each[-1] for each in waits if len(each))])
        points = np.expm1(np.linspace(0, np.log1p(longest), _WAIT_POINTS))
        with _chart(3.0, "wait, on a logarithmic scale", "jobs that had started") as axes:
            for run, each, color in zip(self._runs, waits, self._colors, strict=True):
                if jobs := len(each) + run.starved:
                    axes.plot(np.log1p(points), np.searchsorted(each, points, side="right") / jobs, color=color)
            axes.set_xticks(np.log1p(list(_WAIT_TICKS)), list(_WAIT_TICKS.values()))
            axes.set_xlim(0, np.log1p(longest))
            _as_part_of_whole(axes)
            return _svg(axes)

    def shares(self, run: RunArrays) -> Markup:
        with self._over_time(1.9, "cores in use") as axes:
            cpus = self._cpus(run)
            shares = [run.cores(self._edges_ms, user) / cpus for user in range(len(self._user_colors))]
            axes.stackplot(self._times, shares, colors=self._user_colors, linewidth=0)
            _as_part_of_whole(axes)
            return _svg(axes)

    def timeline(self, run: RunArrays) -> Markup:
        columns = _TIMELINE_COLUMNS // max(4, len(self._runs))
        machines = run.machines.machines
        rows = Rows.of(machines)
        instants_ms = self._first_ms + (np.arange(columns) + 0.5) / columns * self._span_ms
        colors = np.array([to_rgb(color) for color in self._user_colors])
        shades = np.stack([colors, 0.78 * colors + 0.22], axis=1).reshape(-1, 3)
        palette = (255 * np.vstack([shades, to_rgb(_IDLE_COLOR)])).astype(np.uint8)  # IDLE is -1, so it comes last.
        picture = palette[paint(run.holdings, machines, rows, instants_ms)]
        picture[absent(run.machines, rows, instants_ms) & (picture == palette[IDLE]).all(axis=2)] = _ABSENT_RGB
        with self._over_time(3.6, "") as axes:
            axes.imshow(picture, extent=(0, self._span, len(picture), 0), aspect="auto", interpolation="none")
            axes.grid(False)
            self._name_machines(axes, rows, machines)
            return _svg(axes)

    def _cpus(self, run: RunArrays) -> Floats:
        """The pool's cores at each point. Where it has none, nothing is in use."""
        capacity = run.capacity(self._edges_ms)
        return np.where(capacity > 0, capacity, np.inf)

    def _name_machines(self, axes: Axes, rows: Rows, offers: Sequence[MachineOffer]) -> None:
        machines, firsts, heights = np.unique(rows.machines, return_index=True, return_counts=True)
        ticks: dict[float, str] = {}
        next_free = 0.0
        for machine, middle in zip(machines, firsts + heights / 2, strict=True):
            if middle >= next_free:
                ticks[middle] = label(offers[machine].name)
                next_free = middle + len(rows.machines) / (1.3 * _MAX_MACHINE_LABELS)
        axes.set_yticks(list(ticks), list(ticks.values()), fontsize=8)
        if len(machines) <= _MAX_MACHINE_LABELS:
            axes.hlines(firsts[1:], 0, self._span, color=RECORDED_COLOR, linewidth=0.6)

    @contextmanager
    def _over_time(self, height: float, quantity: str) -> Iterator[Axes]:
        with _chart(height, f"time since the first submission ({self._unit})", quantity) as axes:
            axes.set_xlim(0, self._span)
            yield axes


@contextmanager
def _chart(height: float, across: str, up: str) -> Iterator[Axes]:
    """Set up a chart, isolated from the calling program's matplotlib settings."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser draws the text, with its own fonts.
        figure = Figure((_WIDTH_INCHES, height))
        figure.subplots_adjust(_LEFT / _WIDTH_INCHES, _BOTTOM / height, 1 - _RIGHT / _WIDTH_INCHES, 1 - _TOP / height)
        yield figure.add_subplot(xlabel=across, ylabel=up)


def _as_part_of_whole(axes: Axes) -> None:
    axes.set_ylim(0, max(1.02, axes.dataLim.y1))  # A recording may have used more cores than --machines gives.
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def _svg(axes: Axes) -> Markup:
    """The figure as SVG, without the size, font and ids, which the page sets. matplotlib escapes its text."""
    figure, text = axes.get_figure(root=True), io.StringIO()
    assert figure is not None
    figure.savefig(text, format="svg", transparent=True, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    box, body = re.split(r'<svg [^>]*viewBox="([^"]*)"[^>]*>', text.getvalue(), maxsplit=1)[1:]
    body = re.sub(r'<g id="[^"]*"', "<g", body)
    return Markup(f'<svg viewBox="{box}">{body}')
