"""The plots of a tipping-point analysis."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from gee.report.axes import (
    COLOURS,
    GREY,
    MAX_TICKS,
    label_ticks,
    legend,
    matplotlib,
    prepare,
    reference_line,
    text,
)
from gee.report.estimates import Presented
from gee.report.sheet import MINUS
from gee.report.typography import NO_BREAK_SPACE

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LABEL_CHARACTERS = 36
SIDES = {"below": "#A6D1EA", "includes": "#F2F2F2", "above": "#F5C9A8"}


def tipping_curve(
    shown: Presented,
    null: float,
    crossing: float,
    delta: str,
    effect: Sequence[str],
    ax: Axes | None,
) -> Axes:
    """The effect and its interval along delta, with a mark where the conclusion changes.

    `effect` has the lines of its name.
    """
    ax = prepare(ax)
    table = shown.tidy
    colour = COLOURS[0]
    limits = table["conf_low"], table["conf_high"]
    width = 6 * (len(table) == 1)  # A single point's band is only an edge.
    ax.fill_between(table["delta"], *limits, color=colour, alpha=0.16, linewidth=width)
    marker = "o" if len(table) <= 2 * MAX_TICKS else ""
    ax.plot(table["delta"], table["estimate"], color=colour, marker=marker, markersize=5)
    reference_line(ax, null)
    if not np.isnan(crossing):
        ax.axvline(crossing, color=GREY, linewidth=1.2, linestyle=":")
        ax.annotate(
            f"Tips at {crossing:.3g}",
            (crossing, 1),
            (0, 3),
            xycoords=("data", "axes fraction"),
            textcoords="offset points",
            ha="center",
        )
    interval = shown.interval.replace(" ", NO_BREAK_SPACE)
    ax.set_xlabel(text(delta))
    lines = [*effect[:-1], f"{effect[-1]} ({interval})"]
    ax.set_ylabel("\n".join(text(line, LABEL_CHARACTERS) for line in lines))
    return ax


def tipping_map(shown: Presented, null: float, deltas: Sequence[str], ax: Axes | None) -> Axes:
    """A cell for each two deltas, coloured by its conclusion, with its p if there is room."""
    ax = prepare(ax, width=7.6)
    table = shown.tidy
    across = table["delta"].unique()
    up = table["reference_delta"].unique()
    sides = 1 + (table["conf_low"] > null).to_numpy() - (table["conf_high"] < null).to_numpy()
    colours = matplotlib("colors").ListedColormap(list(SIDES.values()))
    edges = np.arange(len(across) + 1) - 0.5, np.arange(len(up) + 1) - 0.5
    cells = sides.reshape(len(up), -1)
    ax.pcolormesh(*edges, cells, cmap=colours, vmin=0, vmax=2, edgecolors="white", linewidth=0.5)
    has_numbers = max(cells.shape) <= MAX_TICKS
    if has_numbers:
        for at, printed in enumerate(shown.printed(None).values()):
            row, column = divmod(at, len(across))
            ax.text(column, row, printed["p"], ha="center", va="center", size="x-small")
    label_ticks(ax.xaxis, delta_labels(across))
    label_ticks(ax.yaxis, delta_labels(up))
    ax.set_xlabel(text(deltas[0]))
    ax.set_ylabel(text(deltas[1], LABEL_CHARACTERS))
    present = [name for side, name in enumerate(SIDES) if side in sides]
    patches = [matplotlib("patches").Patch(color=SIDES[name]) for name in present]
    names = [f"{shown.interval} {name} {null:g}" for name in present]
    legend(ax, patches, names, "Cells show p" if has_numbers else "")
    return ax


def delta_labels(deltas: Iterable[float]) -> list[str]:
    return [f"{each:z.10g}".replace("-", MINUS) for each in deltas]
