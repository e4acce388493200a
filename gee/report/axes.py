"""What the plots share: axes, colours, and labels that stay text."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.base.options import import_extra
from gee.report.sheet import one_line

# Okabe and Ito's colours, which readers with any colour vision can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
MARKERS = "osD^vP"
GREY = "0.45"
MAX_SERIES = 20
MAX_TICKS = 12


def matplotlib(module: str) -> Any:
    return import_extra(f"matplotlib.{module}", "plot")


def prepare(ax: Any, width: float = 6.4, height: float = 4.0) -> Any:
    """The caller's axes, or new ones of this size in inches."""
    if ax is None:
        _, ax = matplotlib("pyplot").subplots(figsize=(width, height), layout="constrained")
    elif not isinstance(ax, matplotlib("axes").Axes):
        raise DataError(f"ax must be one matplotlib Axes, not a {type(ax).__name__}.")
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def text(label: object, width: int = 50) -> str:
    """A wrapped label, in which $ does not start mathematics."""
    return textwrap.fill(one_line(str(label)), width, break_on_hyphens=False).replace("$", r"\$")


def series_style(number: int) -> dict[str, str]:
    return {"color": COLOURS[number % len(COLOURS)], "marker": MARKERS[number % len(MARKERS)]}


def check_series(count: int, advice: str) -> None:
    if count > MAX_SERIES:
        raise DataError(f"That makes {count:,} lines, and a plot holds {MAX_SERIES}. {advice}")


def legend(ax: Any, handles: Sequence[Any], labels: Sequence[object], title: str = "") -> None:
    """A legend to the right of the axes, where it hides nothing."""
    ax.legend(
        handles,
        [text(label, 22) for label in labels],
        title=text(title, 22),
        loc="upper left",
        bbox_to_anchor=(1.01, 1),
        frameon=False,
        alignment="left",
    )


def label_ticks(axis: Any, labels: Sequence[object], room: int = 60) -> None:
    """Name the positions 0, 1, …, or as many of them as fit in `room` characters."""
    at = range(0, len(labels), -(-len(labels) // MAX_TICKS))
    names = [str(labels[position]) for position in at]
    longest = max(len(word) for name in names for word in name.split() or [""])
    if axis.axis_name == "y":
        axis.set_ticks(at, [text(name, 24) for name in names])
    elif longest <= room // len(at):
        axis.set_ticks(at, [text(name, room // len(at)) for name in names])
    else:
        slanted = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
        axis.set_ticks(at, [text(name, 24) for name in names], **slanted)


def time_axis(ax: Any, times: pd.Index, name: str) -> Array:
    """Set up the x axis for these distinct times or levels, and give each one's position."""
    ax.set_xlabel(text(name))
    if times.dtype.kind == "M":
        dates = matplotlib("dates")
        ax.xaxis.set_major_locator(locator := dates.AutoDateLocator())
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
        return dates.date2num(times.tz_localize(None))
    if times.dtype.kind in "iuf":
        positions = times.to_numpy(float)
        spaced = np.diff(np.sort(positions)).min(initial=np.inf) >= np.ptp(positions) / MAX_TICKS
        if spaced and (positions == positions.round(1)).all():
            ax.set_xticks(positions)
        return positions
    label_ticks(ax.xaxis, times, 48)
    return np.arange(len(times), dtype=float)


def binned_means(x: Array, values: Sequence[Array], bins: int) -> list[Array]:
    """The means of x and of each of `values`, at each distinct x or in bins of equal count."""
    edges = np.sort(pd.unique(x))
    if len(edges) > bins:
        edges = np.unique(np.quantile(x, np.arange(bins) / bins))
    where = np.searchsorted(edges, x, "right") - 1
    counts = np.bincount(where)
    return [np.bincount(where, each)[counts > 0] / counts[counts > 0] for each in (x, *values)]
