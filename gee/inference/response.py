"""From rows of covariates to means and their gradients: the one prediction path."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from gee.base.arrays import Array, spans
from gee.base.parts import Parts
from gee.data.blocks import block_cells
from gee.data.outcome import Outcome
from gee.data.study import total_offset
from gee.families.links import IDENTITY, LOG, LOGIT, Link
from gee.formula.design import Design
from gee.formula.values import Table
from gee.marginal.mean import Mean

T = TypeVar("T")
SCALES = ("response", "link")


@dataclass(frozen=True, eq=False)
class Response:
    """A model's mean on one scale. Outputs have an axis for categories, of length one if none.

    On the link scale it rises with the coefficients, so an ordinal model's is xβ − θⱼ.
    """

    design: Design
    outcome: Outcome
    mean: Mean
    scale: str = "response"

    @property
    def link(self) -> Link:
        return self.mean.link

    @property
    def categories(self) -> list[object]:
        return self.mean.categories if self.scale == "response" else [*self.mean.predictor_names]

    @property
    def is_probability(self) -> bool:
        return self.scale == "response" and self.mean.bounds == (0, 1)

    @property
    def is_linear(self) -> bool:
        return self.scale == "link" or self.link is IDENTITY

    def over_rows(
        self, table: Table, size: int, function: Callable[[slice, Array, Array | None], T]
    ) -> list[T]:
        """`function(rows, design, offset)` for cache-sized runs of rows, on threads."""
        if not size:
            return []
        design = self.design
        width = len(design.names)
        encoded = design.evaluate(design.formula.factors, table, size)
        offset = total_offset(design.formula, table, size, design.state)

        def one_run(rows: slice) -> T:
            x = design.fill(encoded, rows, np.empty((width, rows.stop - rows.start)))
            return function(rows, x, None if offset is None else offset[rows])

        return Parts(spans(size, block_cells(width))).collect(one_run)

    def values(self, x: Array, offset: Array | None, beta: Array) -> tuple[Array, Array]:
        """The means, as (category, row), and their slopes in η, as (category, predictor, row)."""
        eta = self.mean.predictor(x, offset, beta)
        rows = x.shape[1]
        if self.scale == "link":
            eta = self.mean.direction * eta.reshape(-1, rows)
            slopes = self.mean.direction * np.eye(len(eta))[:, :, None]
            return eta, np.broadcast_to(slopes, (len(eta), *eta.shape))
        mu, slopes = self.mean.response(eta)
        mu = mu.reshape(-1, rows)
        return mu, slopes.reshape(len(mu), -1, rows)

    def drawn(self, x: Array, offset: Array | None, betas: Array) -> Array:
        """The means at each of several β, as (draw, category, row)."""
        return np.array([self.values(x, offset, beta)[0] for beta in betas])

    def gradients(self, x: Array, slopes: Array) -> Array:
        """∂mean/∂β, as (row, category, parameter)."""
        return self.mean.in_parameters(slopes.transpose(2, 0, 1)[..., None] * x.T[:, None, None])

    def summed_gradient(self, x: Array, slopes: Array) -> Array:
        """`gradients`, summed over the rows."""
        summed = np.dot(np.ascontiguousarray(slopes).reshape(-1, x.shape[1]), x.T)
        return self.mean.in_parameters(summed.reshape(*slopes.shape[:2], -1))

    def interval_scale(self, values: Array) -> Link:
        """The scale on which intervals stay in range: the link's own wherever that one does."""
        if self.scale == "link":
            return IDENTITY
        low, high = self.mean.bounds
        scale = self.mean.interval_link
        if not scale.keeps_within(low, high):
            scale = {(0.0, 1.0): LOGIT, (0.0, np.inf): LOG}.get((low, high), IDENTITY)
        inside = (values > scale.limits[0]) & (values < scale.limits[1])
        return scale if inside.all() else IDENTITY


class CurveResponse(Response):
    """A non-linear mean, whose slopes are those in the parameters themselves."""

    @property
    def is_linear(self) -> bool:
        return False

    def values(self, x: Array, offset: Array | None, beta: Array) -> tuple[Array, Array]:
        fitted = self.mean.at(x, offset, beta)
        return fitted.mu[None], fitted.x[None]

    def gradients(self, x: Array, slopes: Array) -> Array:
        return slopes.transpose(2, 0, 1)

    def summed_gradient(self, x: Array, slopes: Array) -> Array:
        return slopes.sum(axis=2)
