"""Drawing panels with matplotlib."""

import io
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_pdf import PdfPages
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from affectflow.pipeline.files import replacing
from affectflow.pipeline.reports.document import Document, Panel
from affectflow.pipeline.reports.escaping import one_line

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")  # Okabe and Ito's
WIDTH, HEIGHT = 3.4, 2.6  # inches: one column of a paper
STYLE: Any = {
    "font.size": 8.5,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.color": "#e8e8e8",
    "text.parse_math": False,  # a task's name may hold a dollar sign
    "svg.hashsalt": "affectflow",
    "pdf.fonttype": 42,
}


@contextmanager
def styled() -> Iterator[None]:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def svg(panels: list[Panel]) -> bytes:
    file = io.BytesIO()
    with styled():
        figure(panels).savefig(file, format="svg", metadata={"Date": None})
    return file.getvalue()


def write(document: Document, path: Path) -> None:
    """A PNG of all the panels, and a PDF with a page for each, for \\includegraphics[page=n]."""
    with styled():
        with replacing(path.with_suffix(".png")) as draft:
            figure(document.panels, document.warning).savefig(draft, format="png", dpi=150)
        undated = {"CreationDate": None}
        with replacing(path.with_suffix(".pdf")) as draft, PdfPages(draft, metadata=undated) as pdf:
            for page in [[panel] for panel in document.panels] or [[]]:
                pdf.savefig(figure(page, document.warning))


def figure(panels: list[Panel], caveats: str = "") -> Figure:
    """Margins are fixed in inches, since fitting them would draw everything twice."""
    columns = max(1, len(panels) if len(panels) <= 3 else 2 if len(panels) == 4 else 3)
    rows = max(1, -(-len(panels) // columns))
    lines = textwrap.wrap(one_line(caveats), 70 * columns)
    foot = 0.11 * len(lines)
    width, height = WIDTH * columns, HEIGHT * rows + foot
    result = Figure((width, height))
    result.text(0.1 / width, 0.04 / height, "\n".join(lines), size=6, color="#555", va="bottom")
    for i, panel in enumerate(panels):
        left, bottom = WIDTH * (i % columns) + 0.65, height - HEIGHT * (i // columns + 1) + 0.5
        box = (left / width, bottom / height, (WIDTH - 0.8) / width, (HEIGHT - 0.8) / height)
        draw(result.add_axes(box), panel)
    return result


def draw(axes: Axes, panel: Panel) -> None:
    crowded = len(panel.series) > len(COLOURS)
    scattered = any(series.scattered for series in panel.series)
    for i, series in enumerate(panel.series):
        colour = COLOURS[0 if crowded else i]
        style: Any = {"color": colour, "alpha": 0.45 if crowded else 1, "linewidth": 1.3}
        if series.scattered:
            axes.plot(series.x, series.y, ".", color=colour, alpha=0.3, ms=4, markeredgewidth=0)
            axes.axline((series.x[0], series.x[0]), slope=1, color="#888", linewidth=0.8)
            continue
        marker = "o" if panel.ticks or len(series.x) == 1 else ""
        axes.plot(series.x, series.y, marker=marker, ms=3, label=one_line(series.name), **style)
        if series.spread:
            low = [y - s for y, s in zip(series.y, series.spread, strict=True)]
            high = [y + s for y, s in zip(series.y, series.spread, strict=True)]
            axes.fill_between(series.x, low, high, color=colour, alpha=0.14, linewidth=0)
        if series.mark is not None and series.mark in series.x:
            y = series.y[series.x.index(series.mark)]
            axes.plot(series.mark, y, "o", ms=7, markerfacecolor="none", **style)
    if panel.ticks:
        axes.set_xticks(range(len(panel.ticks)), map(one_line, panel.ticks))
    elif not scattered:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    if panel.limits:
        (bottom, top), (least, most) = axes.get_ylim(), panel.limits
        axes.set_ylim(max(bottom, least), min(top, most))
        for line in axes.lines:
            line.set_clip_on(False)
    axes.yaxis.set_major_locator(MaxNLocator(5))
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.set(title=one_line(panel.title), xlabel=panel.x_label, ylabel=panel.y_label)
    if panel.series and not (crowded or scattered):
        axes.legend(frameon=False, fontsize=7.5)
