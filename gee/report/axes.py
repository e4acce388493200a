"""What the plots share: axes, colours, and labels that stay text."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.base.options import import_extra
from gee.report.estimates import Presented
from gee.report.sheet import one_line

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.text import Text
    from matplotlib.transforms import Bbox

# Okabe and Ito's colours, which readers with any colour vision can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "osD^vP"
GREY = "0.45"
MAX_SERIES = 20
MAX_TICKS = 12
LEGEND_CHARACTERS = 22
TICK_CHARACTERS = 24
LEAST_SHARE = 0.3  # Of their box, which axes keep when they make room for text.
# A log axis that spans fewer decades has evenly spaced ticks, and one that spans more has 1, 10, ….
NARROW_DECADES = 0.9
WIDE_DECADES = 3


def matplotlib(module: str) -> ModuleType:
    return import_extra(f"matplotlib.{module}", "plot")


def prepare(ax: Axes | None, width: float = 6.4, height: float = 4.0) -> Axes:
    """The caller's axes, or new ones of this size in inches."""
    if ax is None:
        _, ax = matplotlib("pyplot").subplots(figsize=(width, height), layout="constrained")
    elif not isinstance(ax, matplotlib("axes").Axes):
        raise DataError(f"ax must be one matplotlib Axes, not a {type(ax).__name__}.")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def text(label: object, width: int = 50) -> str:
    """A wrapped label, in which $ does not start mathematics."""
    wrapped = textwrap.fill(one_line(str(label)), width, break_on_hyphens=False)
    return wrapped.replace("$", r"\$")


def series_style(number: int) -> dict[str, Any]:
    """Keyword arguments for `Axes.plot`."""
    return {"color": COLOURS[number % len(COLOURS)], "marker": MARKERS[number % len(MARKERS)]}


def check_series(count: int, advice: str) -> None:
    if count > MAX_SERIES:
        raise DataError(f"That makes {count:,} lines, and a plot holds {MAX_SERIES}. {advice}")


def legend(ax: Axes, handles: Sequence[Artist], labels: Sequence[object], title: str = "") -> None:
    """A legend to the right of the axes, where it hides nothing."""
    ax.legend(
        handles,
        [text(label, LEGEND_CHARACTERS) for label in labels],
        title=text(title, LEGEND_CHARACTERS),
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        frameon=False,
        alignment="left",
    )


def reference_line(ax: Axes, value: float, vertical: bool = False) -> None:
    draw = ax.axvline if vertical else ax.axhline
    draw(value, color=GREY, linewidth=0.8, linestyle="--")


def null_lines(ax: Axes, results: Sequence[Presented], vertical: bool = False) -> None:
    """A dashed line at no effect, and a dotted one at each other value that is tested."""
    nulls = {each.measure.null for each in results if each.measure.null is not None}
    for null in nulls:
        reference_line(ax, null, vertical)
    draw = ax.axvline if vertical else ax.axhline
    for margin in sorted({value for each in results for value in each.margins} - nulls):
        draw(margin, color="black", linewidth=1.2, linestyle=":")


def ratio_axis(axis: Axis) -> None:
    """A log axis whose ticks read 0.5, 1, 2."""
    ticker = matplotlib("ticker")
    ax = axis.axes
    set_scale, limits = (
        (ax.set_xscale, ax.get_xlim) if axis is ax.xaxis else (ax.set_yscale, ax.get_ylim)
    )
    set_scale("log")
    decades = np.ptp(np.log10(limits()))
    if decades < NARROW_DECADES:
        locator = ticker.MaxNLocator(6, steps=[1, 2, 5, 10])
    elif decades < WIDE_DECADES:
        locator = ticker.LogLocator(subs=(1, 2, 5))
    else:
        locator = ticker.LogLocator(subs=(1,))
    axis.set_major_locator(locator)
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(ticker.NullLocator())


def points_wide(label: Text) -> float:
    """The width of its longest line, which needs no canvas."""
    measure = matplotlib("textpath").text_to_path.get_text_width_height_descent
    font = label.get_fontproperties()
    return max(measure(line, font, ismath=False)[0] for line in label.get_text().split("\n"))


def make_room(ax: Axes, box: Bbox, left: float = 0, right: float = 0, below: float = 0) -> None:
    """Keep so many points of `box` free for text, unless the figure lays itself out."""
    figure = ax.get_figure(root=True)
    if figure is None or figure.get_layout_engine():
        return
    width = 72 * ax.figure.bbox.width / figure.dpi
    height = 72 * ax.figure.bbox.height / figure.dpi
    kept_width = max(box.width - (left + right) / width, LEAST_SHARE * box.width)
    kept_height = max(box.height - below / height, LEAST_SHARE * box.height)
    start = max(box.x1 - right / width - kept_width, box.x0)
    ax.set_position((start, box.y1 - kept_height, kept_width, kept_height))
    ax.set_in_layout(True)  # For a later tight_layout().


def label_ticks(axis: Axis, labels: Sequence[object], room: int = 60) -> None:
    """Name the positions 0, 1, …, or as many of them as fit in `room` characters."""
    step = math.ceil(len(labels) / MAX_TICKS)
    positions = range(0, len(labels), step)
    names = [str(labels[position]) for position in positions]
    longest_word = max(map(len, " ".join(names).split()), default=0)
    room_each = room // len(positions)
    if axis is axis.axes.yaxis:
        axis.set_ticks(positions, [text(name, TICK_CHARACTERS) for name in names])
    elif longest_word <= room_each:
        axis.set_ticks(positions, [text(name, room_each) for name in names])
    else:
        slanted = [text(name, TICK_CHARACTERS) for name in names]
        axis.set_ticks(positions, slanted, rotation=40, ha="right", rotation_mode="anchor")


def time_axis(ax: Axes, times: pd.Index, name: str) -> Array:
    """Set up the x axis for these distinct times or levels, and give each one's position."""
    ax.set_xlabel(text(name))
    if times.dtype.kind == "M":
        dates = matplotlib("dates")
        locator = dates.AutoDateLocator()
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
        return dates.date2num(times.tz_localize(None))
    if times.dtype.kind in "iuf":
        positions = times.to_numpy(float)
        smallest_gap = np.diff(np.sort(positions)).min(initial=np.inf)
        well_spaced = smallest_gap >= np.ptp(positions) / MAX_TICKS
        round_numbers = (positions == positions.round(1)).all()
        if well_spaced and round_numbers:
            ax.set_xticks(positions)
        return positions
    label_ticks(ax.xaxis, times, room=48)
    return np.arange(len(times), dtype=float)


def binned_means(
    x: Array, values: Sequence[Array], bins: int, weight: Array | float = 1.0
) -> list[Array]:
    """The means of x and of each of `values`, at each distinct x or in bins of equal count."""
    edges = np.sort(pd.unique(x))
    if len(edges) > bins:
        edges = np.unique(np.quantile(x, np.arange(bins) / bins))
    bin_of_row = np.searchsorted(edges, x, "right") - 1
    totals = np.bincount(bin_of_row, np.broadcast_to(weight, x.shape))
    filled = totals > 0
    sums = [np.bincount(bin_of_row, each * weight) for each in (x, *values)]
    return [each[filled] / totals[filled] for each in sums]
