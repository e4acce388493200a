"""Subjects over time."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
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
    series_style,
    text,
    time_axis,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_MEAN_POINTS = 30
MAX_JITTERED_VALUES = 12  # Lines of an outcome with so few values would hide each other.
JITTER = 0.06  # Of the gap between two values.
AXIS_CHARACTERS = 42
FITTED_WIDTH = 2.2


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
    at_visit = time_axis(ax, rows.visits, time)
    lines = _one_row_a_visit(rows)
    are_subjects = len(lines.visit) == len(rows.visit)
    x = at_visit[lines.visit]
    # Subject i has the rows from bounds[i] up to bounds[i + 1].
    bounds = np.flatnonzero(np.diff(lines.subject, prepend=-1, append=-1))
    total = len(bounds) - 1
    generator = np.random.default_rng(0)
    chosen = generator.choice(total, min(subjects, total), replace=False)
    starts = bounds[chosen]
    stops = bounds[chosen + 1]

    values = np.sort(pd.unique(lines.observed))
    jittered = are_subjects and 1 < len(values) <= MAX_JITTERED_VALUES
    gap = np.diff(values).min() if jittered else 0
    shifts = gap * generator.uniform(-JITTER, JITTER, len(chosen))
    paths = [
        np.column_stack([x[start:stop], lines.observed[start:stop] + shift])
        for start, stop, shift in zip(starts, stops, shifts, strict=True)
    ]
    colours = [series_style(arm)["color"] if by and arm >= 0 else GREY for arm in lines.arm[starts]]
    alpha = float(np.clip(20 / len(chosen), 0.1, 0.5))  # More lines are fainter.
    drawn = matplotlib("collections").LineCollection(paths, colors=colours, alpha=alpha, lw=0.7)
    ax.add_collection(drawn)

    _draw_means(ax, rows, at_visit[rows.visit], by)
    ax.set_ylabel(text(f"{outcome} (lines jittered)" if jittered else outcome, AXIS_CHARACTERS))
    if len(chosen) < total:
        unit = "subjects" if are_subjects else "clusters"
        ax.set_title(f"{len(chosen):,} of {total:,} {unit}; means of all", fontsize="medium")
    return ax


def _one_row_a_visit(rows: Histories) -> Histories:
    """A cluster's mean, where it has several rows at a time. Its arm is −1 if they differ in it."""
    is_new = (np.diff(rows.subject, prepend=-1) != 0) | (np.diff(rows.visit, prepend=-1) != 0)
    if is_new.all():
        return rows
    starts = np.flatnonzero(is_new)
    weight = np.add.reduceat(rows.weight, starts)
    in_one_arm = pd.Series(rows.arm).groupby(rows.subject).transform("nunique").to_numpy() == 1
    return replace(
        rows,
        subject=rows.subject[starts],
        visit=rows.visit[starts],
        arm=np.where(in_one_arm, rows.arm, -1)[starts],
        observed=np.add.reduceat(rows.weight * rows.observed, starts) / weight,
        fitted=np.add.reduceat(rows.weight * rows.fitted, starts) / weight,
        weight=weight,
    )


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
