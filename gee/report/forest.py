"""The forest plot."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from gee.base.errors import DataError
from gee.report.axes import COLOURS, matplotlib, prepare, reference_line, text
from gee.report.estimates import Presented, Row

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_ROWS = 300
LABEL_CHARACTERS = 38
LINE_INCHES = 0.17
CHARACTER_INCHES = 0.075
ROW_GAP = 0.6  # In lines.
# A log axis that spans fewer decades has evenly spaced ticks, and one that spans more has 1, 10, ….
NARROW_DECADES = 0.9
WIDE_DECADES = 3


def forest(shown: Presented, ax: Axes | None) -> Axes:
    """A point and an interval for each row, with a hollow point for each reference level."""
    rows = shown.rows
    measure = shown.measure
    if len(rows) > MAX_ROWS:
        raise DataError(
            f"A forest plot holds {MAX_ROWS} rows, and this has {len(rows):,}. "
            "Choose some with `terms`."
        )
    labels = [text(_label(row, shown), LABEL_CHARACTERS) for row in rows]
    heights = np.array([label.count("\n") + 1 + ROW_GAP for label in labels])
    y = np.cumsum(heights) - heights / 2
    widest = max(len(line) for label in labels for line in label.split("\n"))
    width = 4.2 + CHARACTER_INCHES * widest
    height = max(0.8 + LINE_INCHES * heights.sum(), 1.6)
    ax = prepare(ax, width, height)

    estimated = np.array([row.position is not None for row in rows])
    table = shown.tidy.iloc[[row.position for row in rows if row.position is not None]]
    if measure.null is not None:
        reference_line(ax, measure.null, vertical=True)
    ax.hlines(y[estimated], table["conf_low"], table["conf_high"], color=COLOURS[0])
    ax.plot(table["estimate"], y[estimated], "s", color=COLOURS[0], markersize=5)
    references = y[~estimated]
    if len(references):
        nulls = np.full(len(references), measure.null)
        ax.plot(nulls, references, "s", color=COLOURS[0], markersize=5, markerfacecolor="white")

    if measure.is_ratio:
        _ratio_axis(ax)
    ax.set_yticks(y, labels)
    ax.set_ylim(heights.sum() + ROW_GAP / 2, -ROW_GAP / 2)
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    name = f"{measure.name} for {shown.event}" if shown.event else measure.name
    ax.set_xlabel(text(f"{name} ({shown.interval})"))
    return ax


def _label(row: Row, shown: Presented) -> str:
    if not shown.factors:
        return f"{row.label} (reference)" if row.position is None else row.label
    parts = []
    for position, (factor, level) in enumerate(zip(shown.factors, row.trail, strict=True)):
        names_itself = not factor or position == shown.contrast_position
        parts.append(level if names_itself else f"{factor} {level}")
    return ", ".join(parts)


def _ratio_axis(ax: Axes) -> None:
    """A log axis whose ticks read 0.5, 1, 2."""
    ticker = matplotlib("ticker")
    ax.set_xscale("log")
    decades = np.ptp(np.log10(ax.get_xlim()))
    if decades < NARROW_DECADES:
        locator = ticker.MaxNLocator(6, steps=[1, 2, 5, 10])
    elif decades < WIDE_DECADES:
        locator = ticker.LogLocator(subs=(1, 2, 5))
    else:
        locator = ticker.LogLocator(subs=(1,))
    ax.xaxis.set_major_locator(locator)
    ax.xaxis.set_major_formatter("{x:g}")
    ax.xaxis.set_minor_locator(ticker.NullLocator())
