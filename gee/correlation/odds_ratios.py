"""Association as odds ratios, which the means do not bound as they do a correlation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations, combinations_with_replacement, pairwise
from typing import Any, Self

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.base.options import choose
from gee.correlation.layout import Outline
from gee.correlation.structure import Association

MAX_SWEEPS = 5_000
MAX_VISITS = 20  # 190 pairs
EMPTY = 1e-300


@dataclass(frozen=True)
class OddsRatios(Association):
    """Association by odds ratios, for binary, ordinal and nominal outcomes.

    A binary outcome gets alternating logistic regression, and `alpha_estimates()` has its odds
    ratios with intervals. Categories get local odds ratios.

    Args:
        structure: `"exchangeable"` for one association between any two rows of a cluster, or
            `"unstructured"` for one between each pair of visits.
        alpha: For a binary outcome, odds ratios to hold fixed: one, or the upper triangle by rows.
        scores: For categories, `"even"` makes all local odds ratios of two rows equal, and
            `"estimated"` spaces the categories by the data. By default, ordinal ones are even.
    """

    structure: str = "exchangeable"
    alpha: Any = None
    scores: str | None = None

    def __post_init__(self) -> None:
        structure = choose("structure", self.structure, ["exchangeable", "unstructured"])
        vars(self)["structure"] = structure
        if self.scores is not None:
            vars(self)["scores"] = choose("scores", self.scores, ["even", "estimated"])

    @property
    def name(self) -> str:  # type: ignore[override]
        return f"{self.structure} odds ratios"

    @property
    def by_visit(self) -> bool:
        return self.structure == "unstructured"

    @property
    def ordered(self) -> bool:  # type: ignore[override]
        return self.by_visit and self.alpha is not None  # They go to the pairs by position.

    @property
    def axis(self) -> str | None:  # type: ignore[override]
        return "visit" if self.by_visit else None

    @property
    def size(self) -> int:
        """The number of classes of pairs."""
        visits = len(self.outline.visits)
        return max(visits * (visits - 1) // 2, 1) if self.by_visit else 1

    def prepare(self, outline: Outline) -> Self:
        if self.by_visit and len(outline.visits) > MAX_VISITS:
            raise DataError(
                f"gee.OddsRatios('unstructured') takes up to {MAX_VISITS} visits, and there are "
                f"{len(outline.visits):,}. Use 'exchangeable', or pass a visit column as `time`."
            )
        return super().prepare(outline)

    def classes(self, first: Array, second: Array) -> Array:
        """Those of rows at the visits `first` and then `second`. Padding gets any class."""
        if not self.by_visit:
            return np.zeros((), int)
        visits = len(self.outline.visits)
        table = np.zeros((visits, visits), int)
        upper = np.triu_indices(visits, 1)
        table[upper] = np.arange(len(upper[0]))
        return table[first, second]

    def labels(self) -> list[str]:
        """A name for each class of pairs."""
        pairs = combinations(self.outline.visits, 2) if self.by_visit else ()
        return [f"{first}, {second}" for first, second in pairs] or ["odds ratio"]

    def held(self) -> Array | None:
        """The logs of the odds ratios that were given."""
        if self.alpha is None:
            return None
        given = np.ravel(self.alpha)
        numbers = given.dtype.kind in "iuf" and len(given) == self.size
        if not numbers or not (np.isfinite(given) & (given > 0)).all():
            raise DataError(
                f"gee.OddsRatios({self.structure!r}) needs {self.size} positive odds ratio(s) as "
                "`alpha` on these data."
            )
        return np.log(given)


class LocalOddsRatios(Association):
    """Those of categories (Touloumis et al. 2013), in each class of the `pairs` of rows.

    The table of two rows is proportional to exp(±uⱼuₖ) up to its margins; `log_odds` holds that
    exponent, as (category, category, class). The scores u are evenly spaced if `uniform`.
    """

    ordered = False
    pairs: OddsRatios

    def __init__(self, pairs: OddsRatios, ordinal: bool, has_time: bool) -> None:
        self.name = pairs.structure
        self.ordinal = ordinal
        self.uniform = ordinal and pairs.scores != "estimated"
        self.axis = "visit" if has_time or pairs.by_visit else None
        self.distinct = pairs.by_visit

    def prepare(self, outline: Outline) -> Self:
        return self.replace(outline=outline, pairs=OddsRatios(self.name).prepare(outline))

    def values(self, log_odds: Array) -> Array:
        """The distinct local odds ratios."""
        ratios = np.exp(np.diff(np.diff(log_odds, axis=0), axis=1))
        return ratios[0, 0] if self.uniform else ratios[np.triu_indices(len(ratios))].T.ravel()

    def labels(self, categories: Sequence[object]) -> list[str]:
        """A name for each of `values`."""
        steps = [f"{low}|{high}" for low, high in pairwise(categories)]
        cells = [f"{a} by {b}" for a, b in combinations_with_replacement(steps, 2)]
        if not self.pairs.by_visit:
            return ["local odds ratio"] if self.uniform else cells
        pairs = self.pairs.labels()
        return pairs if self.uniform else [f"{pair}: {cell}" for pair in pairs for cell in cells]


def both_events(first: Array, second: Array, odds_ratio: Array) -> Array:
    """The chance of two events together, from that of each (Plackett 1965)."""
    excess = odds_ratio - 1
    total = first + second
    product = first * second
    root = np.sqrt(1 + excess * (2 * total - 4 * product + excess * (first - second) ** 2))
    return 2 * odds_ratio * product / (1 + excess * total + root)


def log_slopes(first: Array, second: Array, both: Array) -> tuple[Array, list[Array]]:
    """The slope of `both` in the log odds ratio, and the size of that of each cell's log.

    The first is also the pair's information. The cells are both, only one of them, and neither.
    """
    only_first = first - both
    cells = both, only_first, second - both, 1 - second - only_first
    inverses = [1 / np.maximum(cell, EMPTY) for cell in cells]
    slope = np.reciprocal(sum(inverses))
    return slope, [slope * each for each in inverses]


def margin_slopes(both: Array, cells: Sequence[Array]) -> tuple[Array, Array]:
    """How the first of the `cells` of `log_slopes` changes with the chance of each event."""
    together, only_first, only_second, neither = cells

    def along(own: Array, other: Array) -> Array:
        moved = own + neither  # The slope of `both` in that chance.
        return moved * ((together + other) * (together + own - other - neither) - together) / both

    return along(only_first, only_second), along(only_second, only_first)


def joint_table(log_odds: Array, first: Array, second: Array, tolerance: float = 1e-9) -> Array:
    """The tables with these odds ratios and margins, by iterative proportional fitting.

    The margins are (category, table), and the result is (category, category, table). So is
    `log_odds`, unless all tables share one.
    """
    diagonal = np.diagonal(log_odds).T
    odds = np.exp((log_odds - (diagonal[:, None] + diagonal) / 2).clip(-200, 200))
    times: Any = np.dot if odds.ndim == 2 else partial(np.einsum, "jkn,kn->jn")
    rows = np.empty(first.shape)
    columns = second.copy()
    for sweep in range(1, MAX_SWEEPS):
        previous = None if sweep % 3 else columns.copy()  # Checking costs as much as a sweep.
        np.divide(first, times(odds, columns, out=rows), out=rows)
        np.divide(second, times(odds, rows, out=columns), out=columns)
        if previous is not None and not (np.abs(previous - columns) > tolerance * columns).any():
            break
    table = np.atleast_3d(odds) * columns
    table *= rows[:, None]
    return table
