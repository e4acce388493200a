"""Tables and plots of the visits that subjects attended."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gee.base.arrays import Array
from gee.report.axes import (
    COLOURS,
    check_series,
    label_ticks,
    legend,
    matplotlib,
    prepare,
    series_style,
    text,
)
from gee.report.sheet import Line, Sheet

DRAWN_PATTERNS = 20


@dataclass(frozen=True, eq=False)
class Turnout:
    """`patterns` is (pattern, visit), commonest first, and `counts` is (pattern, arm)."""

    patterns: Array
    monotone: Array
    counts: Array
    visits: Sequence[str]
    arms: Sequence[str]
    time: str
    by: str

    @property
    def sizes(self) -> Array:
        return self.counts.sum(axis=0)

    @property
    def seen(self) -> Array:
        """Subjects as (arm, visit)."""
        return self.counts.T @ self.patterns

    @property
    def dropped_out(self) -> Array:
        """The subjects who are seen neither at a visit nor after it."""
        return self.counts.T @ ~np.logical_or.accumulate(self.patterns[:, ::-1], axis=1)[:, ::-1]

    @property
    def texts(self) -> list[str]:
        return np.where(self.patterns, "X", ".").view(f"U{len(self.visits)}").ravel().tolist()


def visit_sheet(turnout: Turnout) -> Sheet:
    headings = [[turnout.time]]
    for arm in turnout.arms:
        headings += [[arm, name] if turnout.by else [name] for name in ("Seen", "Missing")]
    lines = []
    for visit, counts in zip(turnout.visits, turnout.seen.T, strict=True):
        pairs = zip(counts, turnout.sizes, strict=True)
        cells = [cell for n, size in pairs for cell in (f"{n:,}", _share(size - n, size))]
        lines.append(Line([visit, *cells]))
    return Sheet("Subjects seen at each visit", headings, lines, "l" + "rr" * len(turnout.arms))


def pattern_sheet(turnout: Turnout, limit: int) -> Sheet:
    def line(pattern: str, monotone: str, counts: Array) -> Line:
        return Line([pattern, monotone, *map(_share, counts, turnout.sizes)])

    rows = zip(turnout.texts[:limit], turnout.monotone, turnout.counts, strict=False)
    lines = [line(pattern, "yes" if monotone else "no", n) for pattern, monotone, n in rows]
    if len(rest := turnout.counts[limit:]):
        lines.append(line(f"{len(rest):,} more", "", rest.sum(axis=0)))
    headings = [[name] for name in ("Pattern", "Monotone", *turnout.arms)]
    note = "One mark a visit: X is seen, and a dot is missed."
    return Sheet("Subjects by pattern", headings, lines, "ll" + "r" * len(turnout.arms), [note])


def pattern_plot(turnout: Turnout, ax: Any) -> Any:
    """A row of cells for each of the commonest patterns, with its subjects beside it."""
    seen, counts = turnout.patterns[:DRAWN_PATTERNS], turnout.counts[:DRAWN_PATTERNS]
    ax = prepare(ax, 6.4, 1.9 + 0.24 * len(seen))
    gap = ~seen & np.logical_or.accumulate(seen[:, ::-1], axis=1)[:, ::-1]
    colours = {"Seen": COLOURS[0], "Gap": COLOURS[4], "Dropped out": "0.88"}
    shades = matplotlib("colors").ListedColormap(list(colours.values()))
    edges = {"edgecolors": "white", "linewidth": min(2, 30 / seen.shape[1])}
    corners = [np.arange(size + 1) - 0.5 for size in seen.shape[::-1]]
    ax.pcolormesh(*corners, 2 * ~seen - gap, cmap=shades, vmin=0, vmax=2, **edges)
    ax.set_ylim(len(seen) - 0.5, -0.5)
    ax.set_yticks(range(len(seen)), [" / ".join(f"{n:,}" for n in row) for row in counts])
    ax.set_ylabel("Subjects")
    label_ticks(ax.xaxis, turnout.visits, 44)
    ax.set_xlabel(text(turnout.time))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    title = [text(f"Subjects by {turnout.by}: {' / '.join(turnout.arms)}")] * bool(turnout.by)
    if rest := turnout.counts[DRAWN_PATTERNS:].sum():
        title.append(f"Not shown: {rest:,} subjects with rarer patterns")
    ax.set_title("\n".join(title), fontsize="medium", loc="left")
    patch = matplotlib("patches").Patch
    legend(ax, [patch(color=colour) for colour in colours.values()], list(colours))
    return ax


def seen_plot(turnout: Turnout, ax: Any) -> Any:
    """The share of each arm that is seen at each visit."""
    check_series(len(turnout.arms), "Pass a column with fewer levels as `by`.")
    ax, shares = prepare(ax), 100 * turnout.seen / turnout.sizes[:, None]
    lines = [ax.plot(row, markersize=5, **series_style(n))[0] for n, row in enumerate(shares)]
    label_ticks(ax.xaxis, turnout.visits, 44)
    ax.set(xlabel=text(turnout.time), ylabel="Subjects seen (%)", ylim=(0, 104))
    if turnout.by:
        legend(ax, lines, turnout.arms, turnout.by)
    return ax


def _share(count: int, size: int) -> str:
    return f"{count:,} ({100 * count / size:.1f}%)"
