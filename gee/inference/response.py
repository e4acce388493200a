"""From rows of covariates to means and their gradients: the one prediction path."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np

from gee.base.arrays import Array, spans
from gee.base.parts import Parts
from gee.data.blocks import block_cells
from gee.data.study import total_offset
from gee.families.links import IDENTITY, LOG, LOGIT, Link
from gee.families.multinomial import Multinomial
from gee.families.names import AnyFamily
from gee.formula.design import Design
from gee.formula.expressions import Table

T = TypeVar("T")
SCALES = ("response", "link")


@dataclass(frozen=True, eq=False)
class Response:
    """A model's mean on one scale. Outputs have an axis for categories, of length one if none."""

    design: Design
    family: AnyFamily
    link: Link
    scale: str = "response"

    @property
    def categories(self) -> list[object]:
        if not isinstance(self.family, Multinomial):
            return []
        return self.family.levels if self.scale == "response" else [*self.family.predictor_names]

    @property
    def is_probability(self) -> bool:
        bounds = (0, 1) if isinstance(self.family, Multinomial) else self.family.bounds
        return self.scale == "response" and bounds == (0, 1)

    def over_rows(
        self, table: Table, size: int, function: Callable[[slice, Array, Array | None], T]
    ) -> list[T]:
        """`function(rows, design, offset)` for cache-sized runs of rows, on threads."""
        if not size:
            return []
        design, width = self.design, len(self.design.names)
        encoded = design.evaluate(design.formula.factors, table, size)
        offset = total_offset(design.formula, table, size, design.state)

        def one_run(rows: slice) -> T:
            x = design.fill(encoded, rows, np.empty((width, rows.stop - rows.start)))
            return function(rows, x, None if offset is None else offset[rows])

        return Parts(spans(size, block_cells(width))).collect(one_run)

    def values(self, x: Array, offset: Array | None, beta: Array) -> tuple[Array, Array]:
        """The means, as (category, row), and their slopes in η, as (category, predictor, row)."""
        family = self.family
        eta = (self._mapping @ beta if isinstance(family, Multinomial) else beta[None]) @ x
        if offset is not None:
            eta += family.offset_sign * offset if isinstance(family, Multinomial) else offset
        if self.scale == "link":
            return eta, np.broadcast_to(np.eye(len(eta))[:, :, None], (len(eta), *eta.shape))
        if isinstance(family, Multinomial):
            return family.probabilities(eta, self.link)
        mu = self.link.inverse(eta[0])
        return mu[None], self.link.derivative(eta[0], mu)[None, None]

    def drawn(self, x: Array, offset: Array | None, betas: Array) -> Array:
        """The means at each of several β, as (draw, category, row)."""
        return np.array([self.values(x, offset, beta)[0] for beta in betas])

    def gradients(self, x: Array, slopes: Array) -> Array:
        """∂mean/∂β, as (row, category, parameter)."""
        return self._in_parameters(slopes.transpose(2, 0, 1)[..., None] * x.T[:, None, None])

    def summed_gradient(self, x: Array, slopes: Array) -> Array:
        """`gradients`, summed over the rows."""
        summed = np.ascontiguousarray(slopes).reshape(-1, x.shape[1]) @ x.T
        return self._in_parameters(summed.reshape(*slopes.shape[:2], -1))

    def interval_scale(self, values: Array) -> Link:
        """The scale on which intervals stay in range: the link's own wherever that one does."""
        if self.scale == "link":
            return IDENTITY
        if isinstance(self.family, Multinomial):
            return LOGIT
        low, high = self.family.bounds
        scale = {(0.0, 1.0): LOGIT, (0.0, np.inf): LOG}.get((low, high), IDENTITY)
        if self.link.keeps_within(low, high):
            scale = self.link
        inside = (values > scale.limits[0]) & (values < scale.limits[1])
        return scale if inside.all() else IDENTITY

    @cached_property
    def _mapping(self) -> Array:
        assert isinstance(self.family, Multinomial)
        return self.family.coefficient_map(len(self.design.names))

    def _in_parameters(self, by_predictor: Array) -> Array:
        flat = by_predictor.reshape(*by_predictor.shape[:-2], -1)
        if isinstance(self.family, Multinomial):
            return flat @ self._mapping.reshape(flat.shape[-1], -1)
        return flat
