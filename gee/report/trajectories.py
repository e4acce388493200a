"""Means and subjects over time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.report.axes import (
    COLOURS,
    GREY,
    binned_means,
    check_series,
    legend,
    matplotlib,
    prepare,
    reference_line,
    series_style,
    text,
    time_axis,
)
from gee.report.estimates import Presented, Trail

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_MARKED_POINTS = 24
MAX_MEAN_POINTS = 30
MAX_JITTERED_VALUES = 12  # Lines of an outcome with so few values would hide each other.
JITTER = 0.06  # Of the gap between two values.
AXIS_CHARACTERS = 42
FITTED_WIDTH = 2.2


def mean_trajectories(
    shown: Presented, along: int, times: pd.Index, outcome: str, ax: Axes | None
) -> Axes:
    """A line and a band over the factor at `along`, for each cell of the others.

    `times` has that factor's value for each row.
    """
    series: dict[Trail, list[int]] = {}
    for at, row in enumerate(shown.rows):
        series.setdefault(_without(row.trail, along), []).append(at)
    check_series(len(series), "Choose levels with `at`, or use kind='forest'.")
    ax = prepare(ax)
    codes, distinct = pd.factorize(times)
    x = time_axis(ax, distinct, shown.factors[along])[codes]
    table = shown.tidy.iloc[[row.position for row in shown.rows]]
    lines = []
    for number, rows in enumerate(series.values()):
        in_order = sorted(rows, key=lambda at: x[at])
        part = table.iloc[in_order]
        style = series_style(number)
        ax.fill_between(
            x[in_order],
            part["conf_low"],
            part["conf_high"],
            color=style["color"],
            alpha=0.16,
            linewidth=0 if len(part) > 1 else 6,  # One point's band is only its edge.
        )
        size = 5 if len(part) <= MAX_MARKED_POINTS else 0
        lines += ax.plot(x[in_order], part["estimate"], markersize=size, **style)

    measure = shown.measure
    if measure.null is not None:
        reference_line(ax, measure.null)
    is_difference = shown.contrast_position is not None and not measure.is_ratio
    quantity = f"{measure.name} {'in' if is_difference else 'of'} {outcome}"
    ax.set_ylabel(text(f"{quantity} ({shown.interval})", AXIS_CHARACTERS))
    others = _without(shown.factors, along)
    if others:
        legend(ax, lines, [", ".join(cell) for cell in series], ", ".join(others))
    return ax


def _without(labels: Trail, position: int) -> Trail:
    return labels[:position] + labels[position + 1 :]


@dataclass(frozen=True, eq=False)
class Histories:
    """The rows used, by subject and then by time. `visit` and `arm` are codes."""

    subject: Array
    visit: Array
    arm: Array
    observed: Array
    fitted: Array
    weight: Array
    visits: pd.Index
    arms: Sequence[str]


def subject_trajectories(
    rows: Histories, outcome: str, time: str, by: str, subjects: int, ax: Axes | None
) -> Axes:
    """Some subjects' outcomes, under the observed and fitted means of all."""
    check_series(len(rows.arms), "Pass a column with fewer levels as `by`.")
    ax = prepare(ax)
    x = time_axis(ax, rows.visits, time)[rows.visit]
    # Subject i has the rows from bounds[i] up to bounds[i + 1].
    bounds = np.flatnonzero(np.diff(rows.subject, prepend=-1, append=-1))
    total = len(bounds) - 1
    generator = np.random.default_rng(0)
    chosen = generator.choice(total, min(subjects, total), replace=False)
    starts = bounds[chosen]
    stops = bounds[chosen + 1]

    values = np.sort(pd.unique(rows.observed))
    jittered = 1 < len(values) <= MAX_JITTERED_VALUES
    gap = np.diff(values).min() if jittered else 0
    shifts = gap * generator.uniform(-JITTER, JITTER, len(chosen))
    paths = [
        np.column_stack([x[start:stop], rows.observed[start:stop] + shift])
        for start, stop, shift in zip(starts, stops, shifts, strict=True)
    ]
    colours = [series_style(arm)["color"] if by else GREY for arm in rows.arm[starts]]
    alpha = float(np.clip(20 / len(chosen), 0.1, 0.5))  # More lines are fainter.
    lines = matplotlib("collections").LineCollection(paths, colors=colours, alpha=alpha, lw=0.7)
    ax.add_collection(lines)

    _draw_means(ax, rows, x, by)
    ax.set_ylabel(text(f"{outcome} (lines jittered)" if jittered else outcome, AXIS_CHARACTERS))
    if len(chosen) < total:
        ax.set_title(f"{len(chosen):,} of {total:,} subjects; means of all", fontsize="medium")
    return ax


def _draw_means(ax: Axes, rows: Histories, x: Array, by: str) -> None:
    handles = []
    labels = []
    for number, arm in enumerate(rows.arms):
        inside = rows.arm == number
        if not inside.any():
            continue
        both = [rows.observed[inside], rows.fitted[inside]]
        at, observed, fitted = binned_means(x[inside], both, MAX_MEAN_POINTS, rows.weight[inside])
        style = series_style(number)
        ax.plot(at, fitted, color=style["color"], linewidth=FITTED_WIDTH)
        handles += ax.plot(at, observed, linestyle="", markeredgecolor="white", zorder=3, **style)
        labels.append(arm or "Observed mean")
    colour = GREY if by else COLOURS[0]
    fitted_key = matplotlib("lines").Line2D([], [], color=colour, linewidth=FITTED_WIDTH)
    title = f"Observed mean by {by}" if by else ""
    legend(ax, [*handles, fitted_key], [*labels, "Fitted mean"], title)
