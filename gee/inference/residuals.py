"""Each row's fitted value and residuals, and their correlation between visits."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gee.base.arrays import Array, gram
from gee.base.errors import DataError
from gee.data.panel import Panel
from gee.data.people import of_whole_rows
from gee.data.recipe import Recipe
from gee.data.sample import Sample
from gee.data.study import row_weights, sample_outcome
from gee.inference.regression import means_of
from gee.inference.response import Response
from gee.marginal.solution import MarginalSolution

MAX_SHOWN_VISITS = 500


@dataclass(frozen=True, eq=False)
class RowValues:
    """Functions of one partition, as (category, row) over all its rows, with NaN where dropped."""

    recipe: Recipe
    response: Response
    beta: Array
    variance: Callable[[Array], Array]
    dispersion: Callable[[Sample], Array | float] | None = None  # Each row's, over φ.

    def compute(self, kind: str, sample: Sample) -> Array:
        """`kind` is "fitted", "observed", "response" or "pearson"."""
        values = means_of(self.response, sample, self.beta[None])[0]
        if kind != "fitted" and sample.size:
            values = self._beside_outcome(kind, sample, values)
        if sample.seen is not None:
            values = np.where(sample.seen, values, np.nan)
        return sample.spread(values)

    def _beside_outcome(self, kind: str, sample: Sample, means: Array) -> Array:
        design = self.response.design
        outcome = self.response.outcome
        raw, trials = sample_outcome(sample, design.formula, outcome.family, design.state)
        y = 1.0 * self.response.mean.observed(outcome.encode(raw)).reshape(means.shape)
        if kind == "observed":
            return y
        if kind == "response":
            return y - means
        weights = row_weights(sample, self.recipe, trials)
        variance = np.array([self.variance(each) for each in means])
        if self.dispersion:
            variance = variance * self.dispersion(sample)
        return (y - means) * np.sqrt((1 if weights is None else weights) / variance)


def whitened_residuals(solution: MarginalSolution, sample: Sample) -> Array:
    """Pearson residuals times a root of R⁻¹, which are uncorrelated if R is right."""
    equation = solution.equation
    if equation.mean.categories:
        equation.covariance.correlation("residuals('whitened')")
    values = np.full(sample.size, np.nan)
    for block in equation.blocks.in_memory("residuals('whitened')"):
        if block.residual_weight is not None:
            raise DataError(
                "Whitened residuals are not defined with weights for each observation. "
                "Use residuals('pearson')."
            )
        real = block.observed()
        columns, _ = equation.whitened(block.one_copy(), solution.point)
        residuals = block.layout.unfold(columns[-1])
        if block.layout.counts is not None:
            residuals = of_whole_rows(block, residuals)
        values[block.rows[real]] = residuals[real]
    return sample.spread(values[None])


def observed_correlation(
    residuals: Array, panel: Panel, copies: Array | None = None
) -> tuple[Array, Array]:
    """The residuals' correlation between each two visits, and the clusters that have both.

    `copies` says how often each cluster counts.
    """
    visits = len(panel.visits)
    if visits > MAX_SHOWN_VISITS:
        raise DataError(
            f"There are {visits:,} distinct times, and correlations are shown for up to "
            f"{MAX_SHOWN_VISITS}. Pass a visit column as `time`."
        )
    known = ~np.isnan(residuals)
    panel.require_distinct(
        panel.chronological[known[panel.chronological]], "a correlation by visit"
    )
    rows = np.flatnonzero(known)
    rows = rows[np.argsort(panel.ids.codes[rows], kind="stable")]
    chunk, cluster = np.divmod(panel.ids.codes[rows], 2_000_000 // visits)
    products, squares, pairs = np.zeros((3, visits, visits))
    for part in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(chunk)) + 1):
        grid, seen = np.zeros((2, visits, cluster[part].max() + 1))
        cells = panel.visit[rows[part]], cluster[part]
        root = 1 if copies is None else np.sqrt(copies[panel.ids.codes[rows[part]]])
        grid[cells] = residuals[rows[part]] * root
        seen[cells] = root
        products += gram(grid)
        squares += grid**2 @ np.sign(seen).T
        pairs += gram(seen)
    pairs = pairs.round().astype(int)
    return products / np.sqrt(np.where(pairs > 1, squares * squares.T, np.nan)), pairs
