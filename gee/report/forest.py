"""The forest plot."""

from typing import Any

import numpy as np

from gee.base.errors import DataError
from gee.report.axes import COLOURS, GREY, matplotlib, prepare, text
from gee.report.estimates import Presented, Row

MAX_ROWS = 300
LINE_INCHES = 0.17


def forest(shown: Presented, ax: Any) -> Any:
    """A point and an interval for each row, with a hollow point for each reference level."""
    rows, measure = shown.rows, shown.measure
    if len(rows) > MAX_ROWS:
        raise DataError(
            f"A forest plot holds {MAX_ROWS} rows, and this has {len(rows):,}. "
            "Choose some with `terms`."
        )
    labels = [text(_label(row, shown), 38) for row in rows]
    heights = np.array([label.count("\n") + 1.6 for label in labels])
    y = np.cumsum(heights) - heights / 2
    widest = max(len(line) for label in labels for line in label.split("\n"))
    ax = prepare(ax, 4.2 + 0.075 * widest, max(0.8 + LINE_INCHES * heights.sum(), 1.6))
    estimated = np.array([row.position is not None for row in rows])
    table = shown.tidy.iloc[[row.position for row in rows if row.position is not None]]
    if measure.null is not None:
        ax.axvline(measure.null, color=GREY, linewidth=0.8, linestyle="--")
    ax.hlines(y[estimated], table["conf_low"], table["conf_high"], color=COLOURS[0])
    ax.plot(table["estimate"], y[estimated], "s", color=COLOURS[0], markersize=5)
    if len(references := y[~estimated]):
        hollow = {"color": COLOURS[0], "markersize": 5, "markerfacecolor": "white"}
        ax.plot(np.full(len(references), measure.null), references, "s", **hollow)
    if measure.is_ratio:
        _ratio_axis(ax)
    ax.set_yticks(y, labels)
    ax.set_ylim(heights.sum() + 0.3, -0.3)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ax.set_xlabel(text(f"{measure.name} ({shown.interval})"))
    return ax


def _label(row: Row, shown: Presented) -> str:
    if not shown.factors:
        return row.label + " (reference)" * (row.position is None)
    pairs = zip(shown.factors, row.trail, strict=True)
    return ", ".join(
        level if name in ("", "Contrast") else f"{name} {level}" for name, level in pairs
    )


def _ratio_axis(ax: Any) -> None:
    """A log axis whose ticks read 0.5, 1, 2."""
    ticker = matplotlib("ticker")
    ax.set_xscale("log")
    decades = np.ptp(np.log10(ax.get_xlim()))
    if decades < 0.9:
        ax.xaxis.set_major_locator(ticker.MaxNLocator(6, steps=[1, 2, 5, 10]))
    else:
        ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if decades < 3 else (1,)))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_locator(ticker.NullLocator())
