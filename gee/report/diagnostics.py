"""Plots of residuals, correlation and influence."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from gee.base.arrays import Array
from gee.report.axes import (
    COLOURS,
    binned_means,
    label_ticks,
    matplotlib,
    prepare,
    reference_line,
    text,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_POINTS = 3_000
MIN_BINS = 3
MAX_BINS = 25
MAX_NUMBERED_VISITS = 8
DARK_CORRELATION = 0.6  # Beyond it, a cell needs white text.
NAMED_CLUSTERS = 5
NAME_CHARACTERS = 20
# The size of a name's text, as shares of the axes.
CHARACTER_SHARE = 0.02
LINE_SHARE = 0.06


def residual_plot(fitted: Array, residuals: Array, ax: Axes | None) -> Axes:
    """Residuals against fitted values, as points or as counts in cells, with their binned mean."""
    ax = prepare(ax)
    if len(fitted) <= MAX_POINTS:
        ax.scatter(fitted, residuals, s=12, color=COLOURS[0], alpha=0.4, linewidths=0)
    else:
        shades = matplotlib("colors").LinearSegmentedColormap.from_list("", ["#BBD9EC", "#003557"])
        cells = ax.hexbin(fitted, residuals, gridsize=60, bins="log", cmap=shades, linewidths=0.2)
        ax.figure.colorbar(cells, ax=ax, label="Rows")
    reference_line(ax, 0)
    bins = int(np.clip(np.sqrt(len(fitted)) / 2, MIN_BINS, MAX_BINS))
    x, y = binned_means(fitted, [residuals], bins)
    ax.plot(x, y, "o-", color=COLOURS[1], markersize=4, label="Mean in bins of equal count")
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), frameon=False, borderaxespad=0)
    ax.set(xlabel="Fitted mean", ylabel="Pearson residual")
    return ax


def correlation_plot(
    observed: Array, working: Array, visits: Sequence[str], time: str, ax: Axes | None
) -> Axes:
    """One matrix: the observed correlation below the diagonal, and the working one above."""
    ax = prepare(ax, 6.0, 4.8)
    below_diagonal = np.tri(len(visits), dtype=bool)
    matrix = np.where(below_diagonal, observed, working)
    np.fill_diagonal(matrix, np.nan)
    image = ax.imshow(matrix, cmap="RdBu", vmin=-1, vmax=1, interpolation="nearest", aspect="auto")
    ax.figure.colorbar(image, ax=ax, label="Correlation", shrink=0.8)
    if len(visits) <= MAX_NUMBERED_VISITS:
        _number_cells(ax, matrix)
    label_ticks(ax.xaxis, visits, room=44)
    label_ticks(ax.yaxis, visits)
    ax.spines[:].set_visible(False)
    ax.set(xlabel=text(time), ylabel=text(time))
    ax.set_title("Observed below the diagonal, working above", fontsize="medium")
    return ax


def _number_cells(ax: Axes, matrix: Array) -> None:
    size = min(10, 64 / len(matrix))
    for row, column in np.argwhere(np.isfinite(matrix)):
        value = matrix[row, column]
        number = f"{value:z.2f}".replace("-", "\N{MINUS SIGN}")
        colour = "white" if abs(value) > DARK_CORRELATION else "black"
        ax.text(column, row, number, color=colour, ha="center", va="center", fontsize=size)


def influence_plot(
    distances: Array, clusters: Sequence[object], groups: str, ax: Axes | None
) -> Axes:
    """Each cluster's Cook's distance, with the largest named."""
    ax = prepare(ax)
    count = len(distances)
    largest = np.argsort(-np.nan_to_num(distances))[:MAX_POINTS]
    ax.vlines(largest + 1, 0, distances[largest], color=COLOURS[0], linewidth=0.8)
    if count > MAX_POINTS:  # The rest would merge into a band below these.
        ax.fill_between([1, count], 0, distances[largest[-1]], color=COLOURS[0], linewidth=0)
    named = _name_clusters(ax, distances, clusters, largest[:NAMED_CLUSTERS])
    ax.plot(np.add(named, 1), distances[named], "o", color=COLOURS[0], markersize=4)
    ax.margins(y=0.15)
    ax.set_ylim(bottom=0)
    ax.xaxis.set_major_locator(matplotlib("ticker").MaxNLocator(6, integer=True))
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.set(xlabel=text(f"{groups}, in order"), ylabel="Cook's distance")
    return ax


def _name_clusters(
    ax: Axes, distances: Array, clusters: Sequence[object], largest: Array
) -> list[int]:
    """Name these clusters in turn, except where the name would run into an earlier one."""
    count = len(distances)
    named: list[int] = []
    for at in largest:
        name = text(clusters[at], NAME_CHARACTERS)
        width = CHARACTER_SHARE * count * (min(len(name), NAME_CHARACTERS) + 2)
        height = LINE_SHARE * distances[largest[0]] * (name.count("\n") + 1)
        beside = np.abs(np.array(named, int) - at) < width
        level = distances[named] - distances[at] < height
        if (beside & level).any():
            continue
        named.append(at)
        on_left_half = at < count / 2
        ax.annotate(
            name,
            (at + 1, distances[at]),
            xytext=(4 if on_left_half else -4, 2),
            textcoords="offset points",
            ha="left" if on_left_half else "right",
            fontsize="small",
        )
    return named
