"""Results as HTML for a notebook: the table that the command prints, and the report's charts.

A notebook may strip style sheets, scripts and inline SVG, and may have a dark theme. So each element has its own
style, text takes the notebook's colour, and charts are images.
"""

from base64 import b64encode
from collections.abc import Sequence
from html import escape

from matchlog.errors import MissingExtra
from matchlog.replay.results.cells import table_of, units
from matchlog.replay.results.metrics import Metrics
from matchlog.replay.results.tables import RECORDED, Schedule

MAX_ROWS = 100
_BAR_COLOR, _BAR_PIXELS = "#0072b2", 80
_CELL = "padding:3px 8px;white-space:nowrap;text-align:"


def as_html(
    title: str,
    rows: Sequence[tuple[dict[str, str], Schedule | None]],
    notes: Sequence[str] = (),
    assumptions: Sequence[str] = (),
) -> str:
    """Each row has the cells that name it, by their headings. Runs that have kept their outcomes are drawn."""
    if len(rows) > MAX_ROWS:
        rows, notes = rows[:MAX_ROWS], [f"These are the first {MAX_ROWS} rows: to_frame() has them all.", *notes]
    colors, charts = [_BAR_COLOR] * len(rows), list[str]()
    if all(schedule and schedule.kept for _, schedule in rows):
        try:
            from matchlog.replay.report import overview
        except MissingExtra as missing:
            notes = [*notes, str(MissingExtra("Drawing charts", missing.extra))]
        else:
            has_recording = RECORDED in rows[0][0].values()
            colors, images = overview([schedule for _, schedule in rows if schedule], has_recording)
            charts = [_image(description, svg) for description, svg in images.items()]
    table, headings = _table(rows, colors)
    parts = [f"<p><b>{escape(title)}</b></p>", table, _paragraph([units(headings), *notes[:MAX_ROWS]]), *charts]
    if assumptions:
        parts.append(
            f"<details><summary>How the trace was read</summary>{_paragraph(assumptions[:MAX_ROWS])}</details>"
        )
    # The classes keep MathJax from reading a name with dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def _table(rows: Sequence[tuple[dict[str, str], Metrics | None]], colors: Sequence[str]) -> tuple[str, list[str]]:
    """The table, and the headings of its figures. A bar for each mean wait is also the key to the charts."""
    jobs = {figures.jobs for _, figures in rows if figures}
    headings, cells = table_of([figures for _, figures in rows], jobs.pop() if len(jobs) == 1 else None)
    waits = [(figures and figures.mean_wait) or 0 for _, figures in rows]
    lines = [_row("th", list(rows[0][0]), "", headings)]
    for (names, figures), own, wait, color in zip(rows, cells, waits, colors, strict=True):
        width = 4 + _BAR_PIXELS * wait / (max(waits) or 1) if figures else 0
        bar = f'<div style="width:{width:.0f}px;height:11px;background-color:{color}"></div>'
        lines.append(_row("td", list(names.values()), bar, own))
    table = f"<thead>{lines[0]}</thead><tbody>{''.join(lines[1:])}</tbody>"
    return f'<div style="overflow-x:auto"><table style="table-layout:auto;margin:0">{table}</table></div>', headings


def _row(tag: str, names: Sequence[str], bar: str, figures: Sequence[str]) -> str:
    cells = [*((escape(name), "left") for name in names), (bar, "left"), *((escape(each), "right") for each in figures)]
    return "<tr>" + "".join(f'<{tag} style="{_CELL}{side}">{text}</{tag}>' for text, side in cells) + "</tr>"


def _paragraph(lines: Sequence[str]) -> str:
    return f'<p style="font-size:90%;margin:6px 0">{"<br>".join(map(escape, lines))}</p>'


def _image(description: str, svg: str) -> str:
    source = f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}"
    style = "display:block;width:100%;max-width:960px;margin:0;background-color:white"
    return f'<img alt="{escape(description)}" style="{style}" src="{source}">'
