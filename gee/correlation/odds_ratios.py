"""Association between categorical outcomes as local odds ratios (Touloumis et al. 2013)."""

from collections.abc import Sequence
from itertools import combinations_with_replacement, pairwise
from typing import Self

import numpy as np

from gee.base.arrays import Array, gram
from gee.base.errors import ConvergenceError
from gee.correlation.layout import Layout, Survey
from gee.correlation.structure import Correlation

MAX_VISITS = 30  # Beyond this, all pairs of rows share one table.
MAX_LOG_ODDS_RATIO = 12.0  # Between the two most distant categories.


class LocalOddsRatios(Correlation):
    """The same odds ratios between any two rows of a cluster.

    The table of two rows is proportional to exp(±uⱼuₖ) up to its margins. The scores u are evenly
    spaced for ordered categories, and estimated for nominal ones. They are fitted once, to the
    tables of each pair of visits, and then held.
    """

    name = "exchangeable"
    ordered = distinct = False
    log_odds: Array  # (category, category)
    estimate_before_mending: Array | None = None

    def __init__(self, uniform: bool, by_visit: bool) -> None:
        self.uniform = uniform
        self.axis = "visit" if by_visit else None

    def matrix(self, alpha: Array, first: Array, second: Array) -> Array:
        raise NotImplementedError("The correlation depends on each row's probabilities.")

    def pair_sums(self, values: Array, layout: Layout) -> Array:
        return np.empty((0, values.shape[1]))

    def prepare(self, survey: Survey) -> Self:
        return self._knowing(survey=survey)

    def mend(self, alpha: Array) -> Array:
        return alpha

    def local_odds_ratios(self, log_odds: Array) -> Array:
        ratios = np.exp(np.diff(np.diff(log_odds, axis=0), axis=1))
        return ratios[0, :1] if self.uniform else ratios[np.triu_indices(len(ratios))]

    def names(self, categories: Sequence[object]) -> list[str]:
        """A name for each of `local_odds_ratios`."""
        if self.uniform:
            return ["local odds ratio"]
        steps = [f"{low}|{high}" for low, high in pairwise(categories)]
        return [f"{a} by {b}" for a, b in combinations_with_replacement(steps, 2)]

    def tabulate(self, category: Array, size: int, layout: Layout, counted: Array) -> Array:
        """The weighted counts of pairs of rows, as (visit, category, visit, category)."""
        visits = len(self.survey.visits) if self.axis else 1
        visits, width = visits if visits <= MAX_VISITS else 1, len(layout.sizes)
        slots = category + (layout.positions * size if visits > 1 else 0)
        cells = (slots * width + np.arange(width)).ravel()
        grid = np.bincount(cells, counted.ravel(), visits * size * width).reshape(-1, width)
        own = np.bincount(slots.ravel(), counted.ravel() ** 2, visits * size)
        return (gram(grid) - np.diag(own)).reshape(visits, size, visits, size)

    def fitted_to(self, counts: Array) -> Self:
        first, second = np.triu_indices(len(counts))
        tables = (counts[first, :, second] / np.where(first == second, 2, 1)[:, None, None]).round(
            9
        )
        tables = tables[tables.sum(axis=(1, 2)) > 0]
        log_odds = np.zeros(counts.shape[1::2])
        if len(tables):
            log_odds = _maximum_likelihood(tables.transpose(1, 2, 0), self.uniform)
        fitted = self._knowing(log_odds=log_odds, estimate_before_mending=None)
        diagonal = np.diag(log_odds)
        strongest = np.abs(diagonal[:, None] + diagonal - 2 * log_odds).max()
        limit = MAX_LOG_ODDS_RATIO * (len(log_odds) - 1 if self.uniform else 1)
        return fitted.weakened(0.5 * limit / strongest) if strongest > limit else fitted

    def weakened(self, factor: float) -> Self:
        before = self.estimate_before_mending
        return self._knowing(
            log_odds=factor * self.log_odds,
            estimate_before_mending=self.log_odds if before is None else before,
        )


def joint_table(log_odds: Array, first: Array, second: Array, tolerance: float = 1e-9) -> Array:
    """The tables with these odds ratios and margins, by iterative proportional fitting.

    The margins are (category, table), and the result is (category, category, table).
    """
    diagonal = np.diag(log_odds)
    odds = np.exp((log_odds - (diagonal[:, None] + diagonal) / 2).clip(-200, 200))
    rows, columns = np.empty(first.shape), second.copy()
    for sweep in range(1, 5_000):
        previous = None if sweep % 3 else columns.copy()
        np.divide(first, np.dot(odds, columns, out=rows), out=rows)
        np.divide(second, np.dot(odds, rows, out=columns), out=columns)
        if previous is not None and not (np.abs(previous - columns) > tolerance * columns).any():
            break
    table = odds[:, :, None] * columns
    table *= rows[:, None]
    return table


def _maximum_likelihood(tables: Array, uniform: bool) -> Array:
    from scipy import optimize  # Slow to import.

    size = len(tables)
    tables = tables / tables.sum()
    if (tables.sum(axis=2) == 0).any():  # An empty cell can make an odds ratio infinite.
        tables = tables + 1e-4 * tables.sum(axis=1)[:, None] * tables.sum(axis=0) / tables.sum(
            (0, 1)
        )
    margins, pooled = (tables.sum(axis=1), tables.sum(axis=0)), tables.sum(axis=2)
    centring = np.eye(size) - 1 / size
    rough = centring @ np.log(pooled + pooled.T + 1e-3 / size**2) @ centring

    def misfit(log_odds: Array) -> tuple[float, Array]:
        fitted = joint_table(log_odds, *margins, 1e-12)
        logs = np.log(np.where(tables > 0, fitted, 1))
        return -np.sum(tables * logs), fitted.sum(axis=2) - pooled

    if uniform:
        spaced = np.arange(size) - (size - 1) / 2
        shape = np.outer(spaced, spaced)

        def slope(strength: float) -> float:
            return np.sum(misfit(strength * shape)[1] * shape)

        reach = 1.01 * MAX_LOG_ODDS_RATIO / (size - 1)
        for end in (-reach, reach):
            if slope(end) * end <= 0:
                return end * shape
        return optimize.brentq(slope, -reach, reach, xtol=1e-14) * shape

    def objective(scores: Array, sign: float) -> tuple[float, Array]:
        value, excess = misfit(sign * np.outer(scores, scores))
        return value, sign * (excess + excess.T) @ scores

    # Starts from the eigenvectors do not depend on how the categories are labelled.
    values, vectors = np.linalg.eigh(rough)
    fits = [
        (optimize.minimize(objective, start.clip(-2, 2), (sign,), "L-BFGS-B", True,
                           bounds=[(-3, 3)] * size, tol=1e-14), sign)
        for value, vector in zip(values, vectors.T, strict=True)
        if abs(value) > 1e-9 and abs(value) >= 0.2 * np.abs(values).max()
        for sign, start in [(np.sign(value), np.sqrt(abs(value)) * vector)]
    ]  # fmt: skip
    if not fits:
        return np.zeros((size, size))
    best, sign = min(fits, key=lambda fit: fit[0].fun)
    if not np.isfinite(best.fun):
        raise ConvergenceError("The odds ratios cannot be estimated. Use corr='independence'.")
    # Function values stop improving at eight digits; the gradient's root gives the rest.
    polished = optimize.root(lambda u: objective(u, sign)[1] + u.mean(), best.x - best.x.mean())
    close = np.abs(centring @ (polished.x - best.x)).max() < 1e-2
    scores = centring @ (polished.x if close else best.x)
    return sign * np.outer(scores, scores)
