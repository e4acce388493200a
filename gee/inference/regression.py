"""A fitted regression, as predictions and marginal means need it."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from gee.base.arrays import Array
from gee.data.sample import Sample
from gee.data.selection import Selection
from gee.data.shared_state import require_rowwise_code
from gee.inference.quantities import Quantities
from gee.inference.response import Response
from gee.sandwich.averages import Averages
from gee.sandwich.clustering import Clustering
from gee.sandwich.solution import Solution


@dataclass(frozen=True, eq=False)
class Tilt:
    """Weights over a fit's rows in memory, which make them stand for the population of its means.

    Attributes:
        text: The weights in words.
        model: What estimated them, if anything did.
        log_slopes: Gives the derivative of their logs in its parameters, as (parameter, row).
        for_missed_visits: Whether they only make up for subjects who left.
        selects: Whether they are 1 for the rows that meet the condition in `text`, and else 0.
    """

    text: str
    weights: Array
    model: Solution | None = None
    log_slopes: Callable[[], Array] | None = None
    for_missed_visits: bool = False
    selects: bool = False


class Averaging(Protocol):
    """Averages of predictions, as far as they depend on each row's linear predictor."""

    def row_slopes(self) -> Iterator[tuple[int, Sample, slice | Array, Array]]:
        """An average, some rows of a sample, and the derivative of its sum in their predictors."""


@dataclass(frozen=True, eq=False)
class Regression:
    """A subclass has further parameters, which are not among the `coefficients`."""

    selection: Selection
    response: Response
    coefficients: Quantities
    n_groups: int
    weight_kind: str | None
    rows_text: str
    clustering: Clustering
    tilts: tuple[Tilt, ...] = ()
    from_pooled: Array | None = None  # Takes a pooled result's coefficients to this fit's.
    covers_missed_visits: bool = False  # Whether a mean over time counts the visits alike.

    def on(self, scale: str) -> "Regression":
        return replace(self, response=replace(self.response, scale=scale))

    def require_coefficients(self, purpose: str) -> None:
        """Refuse a `purpose` that needs every parameter as a coefficient."""

    def require_settable(self, names: Collection[str]) -> None:
        """Refuse to set variables whose effects are not among the coefficients."""

    def averaged(
        self, averages: Averages, slopes: Array, rows: Averaging, spread: Array
    ) -> Quantities:
        """The averages with the rows held, from their `slopes` in the coefficients.

        `spread` marks those that will also allow for the sampling of several clusters.
        """
        return self.coefficients.derive(averages.values, slopes)

    def require_rowwise(self, purpose: str, using: Collection[str] | None = None) -> None:
        """Refuse terms that cannot be rebuilt for other values of the columns `using`."""
        design = self.response.design
        expressions = [
            expression
            for expression in (*design.formula.factors.values(), *design.formula.offsets)
            if expression.source and (using is None or set(using) & set(expression.columns))
        ]
        require_rowwise_code(self.selection.samples, expressions, design.state, purpose)

    def predict(self, sample: Sample) -> Quantities:
        """The mean of each kept row, with any categories varying fastest."""
        response = self.response
        beta = self.coefficients.values
        basis = self.coefficients.gradient
        categories = len(response.categories) or 1
        values = np.empty(sample.size * categories)
        gradient = np.empty((len(values), basis.shape[1]))

        def fill(rows: slice, x: Array, offset: Array | None) -> None:
            means, slopes = response.values(x, offset, beta)
            part = slice(rows.start * categories, rows.stop * categories)
            values[part] = means.T.ravel()
            gradient[part] = response.gradients(x, slopes).reshape(-1, len(beta)) @ basis

        response.over_rows(sample.table, sample.size, fill)
        covariance = self.coefficients.covariance
        return Quantities(values, gradient, covariance, response.interval_scale(values))


def means_of(response: Response, sample: Sample, betas: Array) -> Array:
    """The kept rows' means at each β, as (draw, category, row)."""
    if not sample.size:
        return np.empty((len(betas), len(response.categories) or 1, 0))
    runs = response.over_rows(
        sample.table, sample.size, lambda _, x, offset: response.drawn(x, offset, betas)
    )
    return np.concatenate(runs, axis=2)
