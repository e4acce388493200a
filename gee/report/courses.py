"""Means and contrasts drawn along time or a dose."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.report.axes import (
    LEGEND_CHARACTERS,
    check_series,
    legend,
    make_room,
    matplotlib,
    null_lines,
    prepare,
    ratio_axis,
    series_style,
    text,
    time_axis,
)
from gee.report.estimates import Presented
from gee.report.typography import NO_BREAK_SPACE

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LABEL_CHARACTERS = 32
# In points.
SERIES_GAP = 7
WIDEST_SPREAD = 28
COUNT_LINE = 13
NAME_GAP = 8


@dataclass(frozen=True, eq=False)
class NumbersSeen:
    """For each row, its count and the line beneath the plot that it goes on."""

    heading: str
    counts: Array
    lines: Sequence[str]


@dataclass(frozen=True, eq=False)
class Course:
    """Where each row of a table goes: its `x`, and the name of its `series`.

    Attributes:
        origin: The x at which every series has no effect, as it is the reference.
        bars: Whether the intervals are error bars, or else a band.
    """

    x: pd.Index
    series: Sequence[str]
    x_label: str
    y_label: str
    series_label: str
    bars: bool
    origin: float | None = None
    seen: NumbersSeen | None = None


def draw_course(shown: Presented, course: Course, ax: Axes | None) -> Axes:
    """A line for each series, with its intervals."""
    names = list(dict.fromkeys(course.series))
    check_series(len(names), "Choose levels with `at`, or use kind='forest'.")
    beneath = COUNT_LINE * (len(set(course.seen.lines)) + 1.5) if course.seen else 0
    ax = prepare(ax, height=4 + beneath / 72)
    values = course.x if course.origin is None else course.x.append(pd.Index([course.origin]))
    codes, distinct = pd.factorize(values)
    x = time_axis(ax, distinct, course.x_label)[codes[: len(course.x)]]
    table = shown.tidy[["estimate", "conf_low", "conf_high"]].assign(x=x)

    gap = min(SERIES_GAP, WIDEST_SPREAD / len(names))
    lines = []
    for number, name in enumerate(names):
        part = table[[each == name for each in course.series]]
        if course.origin is not None:
            origin = dict.fromkeys(part, shown.measure.null) | {"x": course.origin}
            part = pd.concat([part, pd.DataFrame([origin])])
        part = part.sort_values("x")
        style = series_style(number)
        if course.bars:
            lines.append(_draw_bars(ax, part, style, gap * (number - (len(names) - 1) / 2)))
        else:
            lines.append(_draw_band(ax, part, style))

    null_lines(ax, [shown])
    if shown.measure.is_ratio:
        ratio_axis(ax.yaxis)
    if course.bars:
        ax.set_xmargin(0.08)
    interval = shown.interval.replace(" ", NO_BREAK_SPACE)
    ax.set_ylabel(text(f"{course.y_label} ({interval})", LABEL_CHARACTERS))
    if course.series_label:
        legend(ax, lines, names, course.series_label)
    if course.seen:
        _draw_counts(ax, x, course.seen, names)
        make_room(ax, ax.get_position(), below=beneath)
    return ax


def _draw_bars(ax: Axes, part: pd.DataFrame, style: dict[str, Any], shift: float) -> Any:
    """`shift` moves the series sideways on the page, in points, so that bars do not overlap."""
    (line,) = ax.plot(part["x"], part["estimate"], markersize=5, **style)
    bars = ax.vlines(part["x"], part["conf_low"], part["conf_high"], color=style["color"], lw=1.2)
    limits = part[["conf_low", "conf_high"]].to_numpy().ravel()
    caps = ax.scatter(part["x"].repeat(2), limits, marker="_", color=style["color"], lw=1.2)
    moved = matplotlib("transforms").offset_copy(ax.transData, ax.figure, shift, units="points")
    line.set_transform(moved)
    bars.set_transform(moved)
    caps.set_offset_transform(moved)
    return line


def _draw_band(ax: Axes, part: pd.DataFrame, style: dict[str, Any]) -> Any:
    colour = style["color"]
    is_point = len(part) == 1  # Its band is only an edge.
    limits = part["conf_low"], part["conf_high"]
    ax.fill_between(part["x"], *limits, color=colour, alpha=0.16, linewidth=6 * is_point)
    return ax.plot(part["x"], part["estimate"], markersize=5 * is_point, **style)[0]


def _draw_counts(ax: Axes, x: Array, seen: NumbersSeen, series: Sequence[str]) -> None:
    def write(words: str, across: Any, at: float, line: int, **style: Any) -> None:
        offset = (-NAME_GAP * (style["ha"] == "right"), -COUNT_LINE * (line + 1.2))
        under_label: dict[str, Any] = {
            "xycoords": (across, ax.xaxis.label),
            "annotation_clip": False,
        }
        ax.annotate(
            words, (at, 0), offset, textcoords="offset points", size="small", **under_label, **style
        )

    write(text(seen.heading), "axes fraction", 0, 0, ha="left", weight="bold")
    for line, name in enumerate(dict.fromkeys(seen.lines), 1):
        colour = series_style(series.index(name))["color"] if name in series else "black"
        short = name if len(name) <= LEGEND_CHARACTERS else f"{name[: LEGEND_CHARACTERS - 1]}…"
        write(text(short), "axes fraction", 0, line, ha="right", color=colour)
        rows = np.flatnonzero([each == name for each in seen.lines])
        for at, count in dict(zip(x[rows], seen.counts[rows], strict=True)).items():
            write(f"{count:,}", "data", at, line, ha="center", color=colour)
