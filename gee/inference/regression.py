"""A fitted regression, as predictions and marginal means need it."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from gee.base.arrays import Array
from gee.data.sample import Sample
from gee.data.study import Selection
from gee.formula.rowwise import require_rowwise
from gee.inference.quantities import Quantities
from gee.inference.response import Response


@dataclass(frozen=True, eq=False)
class Regression:
    selection: Selection
    response: Response
    coefficients: Quantities

    def on(self, scale: str) -> "Regression":
        return replace(self, response=replace(self.response, scale=scale))

    def quantities(self, values: Array, gradient: Array) -> Quantities:
        """Means with their gradient in β."""
        derived = self.coefficients.derive(values, gradient)
        return replace(derived, scale=self.response.interval_scale(values))

    def require_rowwise(self, purpose: str, using: Collection[str] | None = None) -> None:
        """Refuse terms that cannot be rebuilt for other values of the columns `using`."""
        design, samples = self.response.design, self.selection.samples
        expressions = [
            expression
            for expression in (*design.formula.factors.values(), *design.formula.offsets)
            if expression.source and (using is None or set(using) & set(expression.columns))
        ]
        if expressions and not samples.distributed:  # A Dask fit has none that cannot.
            sample = samples.items[0]
            require_rowwise(expressions, sample.table, sample.size, design.state, purpose)

    def predict(self, sample: Sample) -> Quantities:
        """The mean of each kept row, with any categories varying fastest."""
        response, beta = self.response, self.coefficients.values
        basis, categories = self.coefficients.gradient, len(response.categories) or 1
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
