"""Association between categorical outcomes as local odds ratios (Touloumis et al. 2013)."""

from collections.abc import Sequence
from itertools import combinations_with_replacement, pairwise

import numpy as np

from gee.base.arrays import Array
from gee.correlation.structure import Association

MAX_SWEEPS = 5_000


class LocalOddsRatios(Association):
    """The same odds ratios between any two rows of a cluster.

    The table of two rows is proportional to exp(±uⱼuₖ) up to its margins; `log_odds` holds that
    exponent. The scores u are evenly spaced if `uniform`, as for ordered categories.
    """

    name = "exchangeable"
    ordered = distinct = False

    def __init__(self, uniform: bool, by_visit: bool) -> None:
        self.uniform = uniform
        self.axis = "visit" if by_visit else None

    def values(self, log_odds: Array) -> Array:
        """The distinct local odds ratios."""
        ratios = np.exp(np.diff(np.diff(log_odds, axis=0), axis=1))
        return ratios[0, :1] if self.uniform else ratios[np.triu_indices(len(ratios))]

    def labels(self, categories: Sequence[object]) -> list[str]:
        """A name for each of `values`."""
        if self.uniform:
            return ["local odds ratio"]
        steps = [f"{low}|{high}" for low, high in pairwise(categories)]
        return [f"{a} by {b}" for a, b in combinations_with_replacement(steps, 2)]


def joint_table(log_odds: Array, first: Array, second: Array, tolerance: float = 1e-9) -> Array:
    """The tables with these odds ratios and margins, by iterative proportional fitting.

    The margins are (category, table), and the result is (category, category, table).
    """
    diagonal = np.diag(log_odds)
    odds = np.exp((log_odds - (diagonal[:, None] + diagonal) / 2).clip(-200, 200))
    rows = np.empty(first.shape)
    columns = second.copy()
    for sweep in range(1, MAX_SWEEPS):
        previous = None if sweep % 3 else columns.copy()  # Checking costs as much as a sweep.
        np.divide(first, np.dot(odds, columns, out=rows), out=rows)
        np.divide(second, np.dot(odds, rows, out=columns), out=columns)
        if previous is not None and not (np.abs(previous - columns) > tolerance * columns).any():
            break
    table = odds[:, :, None] * columns
    table *= rows[:, None]
    return table
