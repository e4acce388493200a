"""Means and subjects over time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.report.axes import (
    COLOURS,
    GREY,
    MAX_TICKS,
    binned_means,
    check_series,
    legend,
    matplotlib,
    prepare,
    series_style,
    text,
    time_axis,
)
from gee.report.estimates import Presented

MAX_MEAN_POINTS = 30


def mean_trajectories(shown: Presented, along: int, times: pd.Index, outcome: str, ax: Any) -> Any:
    """A line and a band over the factor at `along`, for each cell of the others.

    `times` has that factor's value for each row.
    """
    series: dict[tuple[str, ...], list[int]] = {}
    for at, row in enumerate(shown.rows):
        series.setdefault(row.trail[:along] + row.trail[along + 1 :], []).append(at)
    check_series(len(series), "Choose levels with `at`, or use kind='forest'.")
    ax = prepare(ax)
    codes, distinct = pd.factorize(times)
    x, lines = time_axis(ax, distinct, shown.factors[along])[codes], []
    table = shown.tidy.iloc[[row.position for row in shown.rows]].assign(_x=x)
    for number, rows in enumerate(series.values()):
        part, style = table.iloc[rows].sort_values("_x"), series_style(number)
        band = {"color": style["color"], "alpha": 0.16, "linewidth": 0 if len(part) > 1 else 6}
        ax.fill_between(part["_x"], part["conf_low"], part["conf_high"], **band)
        size = 5 if len(part) <= 2 * MAX_TICKS else 0
        lines += ax.plot(part["_x"], part["estimate"], markersize=size, **style)
    if shown.measure.null is not None:
        ax.axhline(shown.measure.null, color=GREY, linewidth=0.8, linestyle="--")
    joint = "in" if shown.measure.name == "Difference" else "of"
    ax.set_ylabel(text(f"{shown.measure.name} {joint} {outcome} ({shown.interval})", 42))
    if others := shown.factors[:along] + shown.factors[along + 1 :]:
        legend(ax, lines, [", ".join(cell) for cell in series], ", ".join(others))
    return ax


@dataclass(frozen=True, eq=False)
class Histories:
    """The rows used, by subject and then by time. `visit` and `arm` are codes."""

    subject: Array
    visit: Array
    arm: Array
    observed: Array
    fitted: Array
    visits: pd.Index
    arms: Sequence[str]


def subject_trajectories(
    rows: Histories, outcome: str, time: str, by: str, subjects: int, ax: Any
) -> Any:
    """Some subjects' outcomes, under the observed and fitted means of all."""
    check_series(len(rows.arms), "Pass a column with fewer levels as `by`.")
    ax = prepare(ax)
    x = time_axis(ax, rows.visits, time)[rows.visit]
    bounds = np.flatnonzero(np.diff(rows.subject, prepend=-1, append=-1))
    total, generator = len(bounds) - 1, np.random.default_rng(0)
    chosen = generator.choice(total, min(subjects, total), replace=False)
    values = np.sort(pd.unique(rows.observed))
    tied = 1 < len(values) <= MAX_TICKS  # Lines of a binary outcome would hide each other.
    shifts = generator.uniform(-0.06, 0.06, len(chosen)) * (np.diff(values).min() if tied else 0)
    paths = [
        np.column_stack([x[start:stop], rows.observed[start:stop] + shift])
        for start, stop, shift in zip(bounds[chosen], bounds[chosen + 1], shifts, strict=True)
    ]
    colours = [series_style(arm)["color"] if by else GREY for arm in rows.arm[bounds[chosen]]]
    alpha = float(np.clip(20 / len(chosen), 0.1, 0.5))
    lines = matplotlib("collections").LineCollection(paths, colors=colours, alpha=alpha, lw=0.7)
    ax.add_collection(lines)
    handles, labels = [], []
    for number, arm in enumerate(rows.arms):
        if not (inside := rows.arm == number).any():
            continue
        both = [rows.observed[inside], rows.fitted[inside]]
        at, observed, fitted = binned_means(x[inside], both, MAX_MEAN_POINTS)
        style = series_style(number)
        ax.plot(at, fitted, color=style["color"], linewidth=2.2)
        handles += ax.plot(at, observed, linestyle="", markeredgecolor="white", zorder=3, **style)
        labels.append(arm or "Observed mean")
    line = matplotlib("lines").Line2D
    handles.append(line([], [], color=GREY if by else COLOURS[0], linewidth=2.2))
    legend(ax, handles, [*labels, "Fitted mean"], by and f"Observed mean by {by}")
    ax.set_ylabel(text(outcome + " (lines jittered)" * tied, 42))
    if len(chosen) < total:
        ax.set_title(f"{len(chosen):,} of {total:,} subjects; means of all", fontsize="medium")
    return ax
