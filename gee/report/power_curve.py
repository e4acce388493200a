"""Power against the number of clusters."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from gee.report.axes import matplotlib, prepare, reference_line, series_style, text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

USUAL_TARGETS = (0.8, 0.9)


def draw_power_curve(
    ax: "Axes | None", clusters: Sequence[int], powers: Sequence[float], term: str
) -> "Axes":
    """Curves on the same axes take the next colour."""
    ax = prepare(ax)
    earlier = sum(line.get_gid() == "power" for line in ax.lines)
    if not earlier:
        for target in USUAL_TARGETS:
            reference_line(ax, target)
    ax.plot(clusters, powers, gid="power", **series_style(earlier))
    ax.set(xlabel="Clusters", ylabel=text(f"Power for {term}"), ylim=(0, 1))
    ticker = matplotlib("ticker")
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True))
    ax.yaxis.set_major_formatter(ticker.PercentFormatter(1))
    return ax
