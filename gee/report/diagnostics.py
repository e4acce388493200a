"""Plots of residuals, correlation and influence."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gee.base.arrays import Array
from gee.report.axes import COLOURS, GREY, binned_means, label_ticks, matplotlib, prepare, text

MAX_POINTS = 3_000
MAX_NUMBERED_VISITS = 8
NAMED_CLUSTERS = 5


def residual_plot(fitted: Array, residuals: Array, ax: Any) -> Any:
    """Residuals against fitted values, as points or as counts in cells, with their binned mean."""
    ax = prepare(ax)
    if len(fitted) <= MAX_POINTS:
        ax.scatter(fitted, residuals, s=12, color=COLOURS[0], alpha=0.4, linewidths=0)
    else:
        shades = matplotlib("colors").LinearSegmentedColormap.from_list("", ["#BBD9EC", "#003557"])
        cells = ax.hexbin(fitted, residuals, gridsize=60, bins="log", cmap=shades, linewidths=0.2)
        ax.figure.colorbar(cells, ax=ax, label="Rows")
    ax.axhline(0, color=GREY, linewidth=0.8, linestyle="--")
    means = binned_means(fitted, [residuals], int(np.clip(np.sqrt(len(fitted)) / 2, 3, 25)))
    ax.plot(*means, "o-", color=COLOURS[1], markersize=4, label="Mean in bins of equal count")
    ax.legend(loc="lower left", bbox_to_anchor=(0, 1), frameon=False, borderaxespad=0)
    ax.set(xlabel="Fitted mean", ylabel="Pearson residual")
    return ax


def correlation_plot(
    observed: Array, working: Array, visits: Sequence[str], time: str, ax: Any
) -> Any:
    """One matrix: the observed correlation below the diagonal, and the working one above."""
    ax, size = prepare(ax, 6.0, 4.8), len(visits)
    matrix = np.where(np.tri(size, dtype=bool), observed, working)
    np.fill_diagonal(matrix, np.nan)
    image = ax.imshow(matrix, cmap="RdBu", vmin=-1, vmax=1, interpolation="nearest", aspect="auto")
    ax.figure.colorbar(image, ax=ax, label="Correlation", shrink=0.8)
    if size <= MAX_NUMBERED_VISITS:
        style = {"ha": "center", "va": "center", "fontsize": min(10, 64 / size)}
        for row, column in np.argwhere(np.isfinite(matrix)):
            value = matrix[row, column]
            number = f"{value:z.2f}".replace("-", "\N{MINUS SIGN}")
            ax.text(column, row, number, color="white" if abs(value) > 0.6 else "black", **style)
    label_ticks(ax.xaxis, visits, 44)
    label_ticks(ax.yaxis, visits)
    ax.spines[:].set_visible(False)
    ax.set(xlabel=text(time), ylabel=text(time))
    ax.set_title("Observed below the diagonal, working above", fontsize="medium")
    return ax


def influence_plot(distances: Array, clusters: Sequence[Any], groups: str, ax: Any) -> Any:
    """Each cluster's Cook's distance, with the largest named."""
    ax, count = prepare(ax), len(distances)
    largest = np.argsort(-np.nan_to_num(distances))[:MAX_POINTS]
    ax.vlines(largest + 1, 0, distances[largest], color=COLOURS[0], linewidth=0.8)
    if count > MAX_POINTS:  # The rest would merge into a band below these.
        ax.fill_between([1, count], 0, distances[largest[-1]], color=COLOURS[0], linewidth=0)
    named: list[int] = []
    for at in largest[:NAMED_CLUSTERS]:
        label, height = text(clusters[at], 20), distances[at]
        near = np.abs(np.array(named, int) - at) < count * 0.02 * (min(len(label), 20) + 2)
        room = 0.06 * (label.count("\n") + 1) * distances[largest[0]]
        if (near & (distances[named] - height < room)).any():
            continue
        named.append(at)
        side = "left" if at < count / 2 else "right"
        place = {"xytext": (4 if side == "left" else -4, 2), "textcoords": "offset points"}
        ax.annotate(label, (at + 1, height), ha=side, fontsize="small", **place)
    ax.plot(np.add(named, 1), distances[named], "o", color=COLOURS[0], markersize=4)
    ax.margins(y=0.15)
    ax.set_ylim(bottom=0)
    ax.xaxis.set_major_locator(matplotlib("ticker").MaxNLocator(6, integer=True))
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.set(xlabel=text(f"{groups}, in order"), ylabel="Cook's distance")
    return ax
