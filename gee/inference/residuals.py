"""Each row's fitted value and residuals, and their correlation between visits."""

from dataclasses import dataclass

import numpy as np

from gee.base.arrays import Array, gram
from gee.base.errors import DataError
from gee.data.outcome import Outcome
from gee.data.panel import Panel
from gee.data.recipe import Recipe
from gee.data.sample import Sample
from gee.data.study import row_weights, sample_outcome
from gee.families.multinomial import Multinomial
from gee.inference.regression import means_of
from gee.inference.response import Response
from gee.marginal.scalar import ScalarEquation
from gee.marginal.solution import SolvedGEE

MAX_SHOWN_VISITS = 500


@dataclass(frozen=True, eq=False)
class RowValues:
    """Functions of one partition, as (category, row) over all its rows, with NaN where dropped."""

    recipe: Recipe
    response: Response
    outcome: Outcome
    beta: Array

    def compute(self, kind: str, sample: Sample) -> Array:
        """`kind` is "fitted", "observed", "response" or "pearson"."""
        values = means = means_of(self.response, sample, self.beta[None])[0]
        if kind != "fitted" and sample.size:
            family, design = self.response.family, self.response.design
            raw, trials = sample_outcome(sample, design.formula, family, design.state)
            y = self.outcome.encode(raw)[None]
            y = (
                1.0 * (np.arange(len(means))[:, None] == y)
                if isinstance(family, Multinomial)
                else y
            )
            values = y if kind == "observed" else y - means
            if kind == "pearson":
                weights = row_weights(sample, self.recipe, trials)
                multinomial = isinstance(family, Multinomial)
                variance = means * (1 - means) if multinomial else family.variance(means[0])  # type: ignore[union-attr]
                values = values * np.sqrt((1 if weights is None else weights) / variance)
        return sample.spread(
            values if sample.seen is None else np.where(sample.seen, values, np.nan)
        )


def whitened_residuals(solved: SolvedGEE, sample: Sample) -> Array:
    """Pearson residuals times a root of R⁻¹, which are uncorrelated if R is right."""
    equation, point = solved.equation, solved.point
    if not isinstance(equation, ScalarEquation):
        raise DataError("Whitened residuals need one number a row. Use residuals('pearson').")
    values = np.full(sample.size, np.nan)
    for block in equation.blocks.items:
        if block.dropout_weight is not None:
            raise DataError(
                "Whitened residuals are not defined with weights for each observation. "
                "Use residuals('pearson')."
            )
        real = block.observed()
        values[block.rows[real]] = block.layout.unfold(equation.whitened(block, point)[0][-1])[real]
    return sample.spread(values[None])


def observed_correlation(residuals: Array, panel: Panel) -> tuple[Array, Array]:
    """The residuals' correlation between each two visits, and the clusters that have both."""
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
        grid[cells], seen[cells] = residuals[rows[part]], 1
        products, squares, pairs = (
            products + gram(grid),
            squares + grid**2 @ seen.T,
            pairs + gram(seen),
        )
    return products / np.sqrt(np.where(pairs > 1, squares * squares.T, np.nan)), pairs.astype(int)
