"""The forest plot, with its columns of numbers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.report.axes import (
    check_series,
    make_room,
    matplotlib,
    null_lines,
    points_wide,
    prepare,
    ratio_axis,
    series_style,
    text,
)
from gee.report.estimates import (
    Column,
    Presented,
    Row,
    Trail,
    branches,
    model_names,
    with_intervals,
)
from gee.report.typography import NO_BREAK_SPACE, typeset_numbers

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.transforms import Bbox

MAX_ROWS = 300
LABEL_CHARACTERS = 38
HEADING_CHARACTERS = 20
ROW_GAP = 0.6  # In lines, as is the next.
RESULT_GAP = 0.6  # Between the results that share a row.
LINE_INCHES = 0.17
AXIS_INCHES = 3.4
COLUMN_GAP = 14  # In points, as is the next.
USUAL_MARGIN = 30  # What axes have to their left anyway.
LEGEND_DROP = 0.5  # In inches below the axis.
MARKERS = "so^Dv"


class Entry(NamedTuple):
    """One result on a plot."""

    shown: Presented
    name: str = ""
    numbers: bool = True
    digits: int | None = None


@dataclass(eq=False)
class _Forest:
    """What is on some axes, so that another result can join it. `box` is None if they are ours."""

    box: Bbox | None
    entries: list[Entry] = field(default_factory=list)
    artists: list[Artist] = field(default_factory=list)


def forest(entry: Entry, ax: Axes | None) -> Axes:
    """A point and an interval for each row, with a hollow point for each reference level.

    On axes that have a forest plot already, the results share its rows.
    """
    if len(entry.shown.rows) > MAX_ROWS:
        raise DataError(
            f"A forest plot holds {MAX_ROWS} rows, and this has {len(entry.shown.rows):,}. "
            "Choose some with `terms`."
        )
    is_ours = ax is None
    ax = prepare(ax)
    earlier = (getattr(line, "forest", None) for line in ax.lines)
    state = next(filter(None, earlier), _Forest(None if is_ours else ax.get_position()))
    if any(each.shown.measure.is_ratio != entry.shown.measure.is_ratio for each in state.entries):
        raise DataError("Ratios and differences cannot share an axis. Give each its own axes.")
    check_series(len(state.entries) + 1, "Use other axes.")
    for artist in state.artists:
        artist.remove()
    state.entries.append(entry)
    others = set(ax.get_children())
    _draw(ax, state)
    state.artists = [each for each in ax.get_children() if each not in others]
    vars(ax.lines[-1])["forest"] = state  # On an artist, so that clearing the axes forgets it.
    return ax


def _draw(ax: Axes, state: _Forest) -> None:
    entries = state.entries
    labels = _labels([each.shown for each in entries])
    spread = RESULT_GAP * (len(entries) - 1)
    heights = np.array([max(label.count("\n"), spread) + 1 + ROW_GAP for label in labels.values()])
    y = dict(zip(labels, np.cumsum(heights) - heights / 2, strict=True))

    shown = [each.shown for each in entries]
    null_lines(ax, shown, vertical=True)
    points = [
        _draw_estimates(ax, each, y, RESULT_GAP * number - spread / 2, number)
        for number, each in enumerate(shown)
    ]
    if shown[0].measure.is_ratio:
        ratio_axis(ax.xaxis)
    ax.set_xlabel(text(" or ".join(dict.fromkeys(map(_quantity, shown)))))
    ax.set_ylim(heights.sum() + ROW_GAP / 2, -ROW_GAP / 2)
    left = _draw_labels(ax, labels, y, outlined=shown[0].outlined)

    defaults = model_names(len(entries))
    names = [each.name or default for each, default in zip(entries, defaults, strict=True)]
    right = 0.0
    for entry, name in zip(entries, names, strict=True):
        if entry.numbers:
            for column in _columns(entry, name):
                right = _draw_column(ax, column, y, right)
    if len(entries) > 1:
        _draw_legend(ax, points, names)
    legend_height = LEGEND_DROP * (len(entries) > 1)
    if state.box is None:
        height = 1.1 + LINE_INCHES * heights.sum() + legend_height
        figure: Any = ax.figure
        figure.set_size_inches(AXIS_INCHES + (left + right) / 72, max(height, 1.7))
    else:
        make_room(ax, state.box, max(left - USUAL_MARGIN, 0), right, 72 * legend_height)


def _labels(results: Sequence[Presented]) -> dict[Trail, str]:
    """The rows of all the results, with those of a variable together."""
    rows = {row.trail: (row, shown) for shown in results for row in shown.rows}
    if results[0].outlined:
        indent = 3 * NO_BREAK_SPACE
        return {
            trail: indent * (len(trail) - 1) + text(trail[-1], LABEL_CHARACTERS)
            for trail in branches(rows)
        }
    order = rows if results[0].factors else [trail for trail in branches(rows) if trail in rows]
    return {trail: text(_label(*rows[trail]), LABEL_CHARACTERS) for trail in order}


def _label(row: Row, shown: Presented) -> str:
    label = (", " if shown.factors else ": ").join(row.trail)
    return f"{label} (reference)" if row.position is None else label


def _quantity(shown: Presented) -> str:
    name = shown.measure.name
    if shown.event:
        name += f" for {shown.event}"
    return f"{name} ({shown.interval})"


def _draw_estimates(
    ax: Axes, shown: Presented, y: Mapping[Trail, float], shift: float, number: int
) -> Artist:
    heights: Array = np.array([y[row.trail] for row in shown.rows]) + shift
    estimated = np.array([row.position is not None for row in shown.rows])
    table = shown.tidy.iloc[[row.position for row in shown.rows if row.position is not None]]
    colour = series_style(number)["color"]
    style = {"color": colour, "marker": MARKERS[number % len(MARKERS)], "markersize": 5, "ls": ""}
    ax.hlines(heights[estimated], table["conf_low"], table["conf_high"], color=colour)
    (points,) = ax.plot(table["estimate"], heights[estimated], **style)
    if not estimated.all():
        references = heights[~estimated]
        nulls = np.full(len(references), shown.measure.null)
        ax.plot(nulls, references, markerfacecolor="white", **style)
    return points


def _draw_labels(
    ax: Axes, labels: Mapping[Trail, str], y: Mapping[Trail, float], outlined: bool
) -> float:
    """Returns their width in points."""
    ax.set_yticks(list(y.values()), list(labels.values()))
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)
    ticks = ax.get_yticklabels()
    if outlined:
        for tick, trail in zip(ticks, labels, strict=True):
            tick.set(horizontalalignment="left", fontweight="bold" if len(trail) == 1 else "normal")
    width = max(map(points_wide, ticks))
    if outlined:
        ax.tick_params(axis="y", pad=width + COLUMN_GAP)
    return width


def _columns(entry: Entry, name: str) -> list[Column]:
    shown = entry.shown
    printed = shown.printed(entry.digits)
    heading = f"{shown.measure.name} ({shown.interval})"
    cells = with_intervals(printed)
    columns = [*shown.before, Column(name or heading, cells)]
    if shown.margins:
        columns.append(Column("p", {trail: cell.get("p", "") for trail, cell in printed.items()}))
    return [*columns, *shown.after]


def _draw_column(ax: Axes, column: Column, y: Mapping[Trail, float], start: float) -> float:
    """A column at `start` points to the right of the axes. Returns where it ends."""
    style: dict[str, Any] = {"xytext": (0, 0), "textcoords": "offset points", "ha": "right"}
    heading = text(column.heading, HEADING_CHARACTERS)
    texts = [ax.annotate(heading, (1, 1), xycoords="axes fraction", weight="bold", **style)]
    beside_row: dict[str, Any] = {"xycoords": ax.get_yaxis_transform(), "va": "center_baseline"}
    texts += [
        ax.annotate(typeset_numbers(cell), (1, y[trail]), **beside_row, **style)
        for trail, cell in column.cells.items()
        if trail in y and cell
    ]
    end = start + COLUMN_GAP + max(map(points_wide, texts))
    for each in texts:
        each.set_position((end, 0))
    return end


def _draw_legend(ax: Axes, points: Sequence[Artist], names: Sequence[str]) -> None:
    drop = matplotlib("transforms").offset_copy(ax.transAxes, ax.figure, y=-LEGEND_DROP)
    ax.legend(
        points,
        [text(name, HEADING_CHARACTERS) for name in names],
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=drop,
        ncols=min(len(names), 3),
        frameon=False,
    )
