"""Tables and plots of the visits that subjects attended."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from gee.base.arrays import Array
from gee.missing.patterns import Patterns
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
from gee.report.sheet import Line, Sheet, Span

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DRAWN_PATTERNS = 20
AXIS_CHARACTERS = 44
_STATE_COLOURS = {"Seen": COLOURS[0], "Gap": COLOURS[4], "Dropped out": "0.88"}


@dataclass(frozen=True)
class Names:
    """What a reader sees for each visit and arm, and for their columns. `by` may be empty."""

    visits: Sequence[str]
    arms: Sequence[str]
    time: str
    by: str
    outcome: str


def visit_sheet(patterns: Patterns, names: Names) -> Sheet:
    headings = [[names.time], *[["Seen"], ["Missing"]] * len(names.arms)]
    spans = [Span(2, heading) for heading in _arm_headings(patterns, names)]
    sizes = patterns.arm_sizes
    lines = []
    for visit, counts in zip(names.visits, patterns.subjects(patterns.seen).T, strict=True):
        cells = [visit]
        for seen, size in zip(counts, sizes, strict=True):
            cells += [f"{seen:,}", _share(size - seen, size)]
        lines.append(Line(cells))
    align = "l" + "rr" * len(names.arms)
    title = f"Subjects with and without {names.outcome}, by {names.time}"
    return Sheet(title, headings, lines, align, spans=spans)


def pattern_sheet(patterns: Patterns, names: Names, limit: int) -> Sheet:
    sizes = patterns.arm_sizes

    def line(pattern: str, monotone: str, counts: Array) -> Line:
        return Line([pattern, monotone, *map(_share, counts, sizes)])

    rows = zip(patterns.texts[:limit], patterns.monotone, patterns.counts, strict=False)
    lines = [line(pattern, "yes" if monotone else "no", n) for pattern, monotone, n in rows]
    rest = patterns.counts[limit:]
    if len(rest):
        lines.append(line(f"{len(rest):,} more", "", rest.sum(axis=0)))
    headings = [[name] for name in ("Pattern", "Monotone", *_arm_headings(patterns, names))]
    first = names.visits[0]
    last = names.visits[-1]
    note = (
        f"A pattern has a mark for each {names.time}, from {first} to {last}: X if seen, and a dot "
        "if missed. It is monotone if no visit is seen after one that is missed."
    )
    title = f"Subjects by their pattern of missing {names.outcome}"
    return Sheet(title, headings, lines, "ll" + "r" * len(names.arms), [note])


def _arm_headings(patterns: Patterns, names: Names) -> list[str]:
    return [f"{arm} (n = {n:,})" for arm, n in zip(names.arms, patterns.arm_sizes, strict=True)]


def pattern_plot(patterns: Patterns, names: Names, ax: Axes | None) -> Axes:
    """A row of cells for each of the commonest patterns, with its subjects beside it."""
    drawn = Patterns(patterns.seen[:DRAWN_PATTERNS], patterns.counts[:DRAWN_PATTERNS])
    n_patterns, n_visits = drawn.seen.shape
    ax = prepare(ax, 6.4, 1.9 + 0.24 * n_patterns)
    ax.pcolormesh(
        np.arange(n_visits + 1) - 0.5,
        np.arange(n_patterns + 1) - 0.5,
        np.select([drawn.seen, drawn.gaps, drawn.dropped_out], [0, 1, 2]),
        cmap=matplotlib("colors").ListedColormap(list(_STATE_COLOURS.values())),
        vmin=0,
        vmax=2,
        edgecolors="white",
        linewidth=min(2, 30 / n_visits),
    )
    ax.set_ylim(n_patterns - 0.5, -0.5)
    ax.set_yticks(range(n_patterns), [" / ".join(f"{n:,}" for n in row) for row in drawn.counts])
    ax.set_ylabel("Subjects")
    label_ticks(ax.xaxis, names.visits, AXIS_CHARACTERS)
    ax.set_xlabel(text(names.time))
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)

    title = []
    if names.by:
        title.append(text(f"Subjects by {names.by}: {' / '.join(names.arms)}"))
    not_drawn = patterns.counts[DRAWN_PATTERNS:].sum()
    if not_drawn:
        title.append(f"Not shown: {not_drawn:,} subjects with rarer patterns")
    ax.set_title("\n".join(title), fontsize="medium", loc="left")
    patches = [matplotlib("patches").Patch(color=colour) for colour in _STATE_COLOURS.values()]
    legend(ax, patches, list(_STATE_COLOURS))
    return ax


def seen_plot(patterns: Patterns, names: Names, ax: Axes | None) -> Axes:
    """The share of each arm that is seen at each visit."""
    check_series(len(names.arms), "Pass a column with fewer levels as `by`.")
    ax = prepare(ax)
    percents = 100 * patterns.subjects(patterns.seen) / patterns.arm_sizes[:, None]
    lines = []
    for arm, row in enumerate(percents):
        lines += ax.plot(row, markersize=5, **series_style(arm))
    label_ticks(ax.xaxis, names.visits, AXIS_CHARACTERS)
    ax.set(xlabel=text(names.time), ylabel="Subjects seen (%)", ylim=(0, 104))
    if names.by:
        legend(ax, lines, names.arms, names.by)
    return ax


def _share(count: int, size: int) -> str:
    """A count and its percentage, which is 0 only for none and 100 only for all."""
    percent = 100 * count / size
    if 0 < percent < 0.1:
        return f"{count:,} (<0.1%)"
    if 99.9 < percent < 100:
        return f"{count:,} (>99.9%)"
    return f"{count:,} ({percent:.1f}%)"
