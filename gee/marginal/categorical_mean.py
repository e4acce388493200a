"""The probabilities of an ordinal or nominal outcome's categories."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import SeparationError, show
from gee.base.parts import Largest, Parts
from gee.data.blocks import Block
from gee.families.links import LOGIT, Link
from gee.families.multinomial import Multinomial
from gee.marginal.mean import Mean
from gee.marginal.state import Drift, Fitted


@dataclass(frozen=True, eq=False)
class CategoricalMean(Mean):
    """μ is (category, row), η is (predictor, row), and `mapping` is the family's E."""

    family: Multinomial
    mapping: Array
    has_intercept: bool

    @property
    def direction(self) -> int:  # type: ignore[override]
        return self.family.direction

    @property
    def bounds(self) -> tuple[float, float]:
        return 0.0, 1.0

    @property
    def interval_link(self) -> Link:
        return LOGIT

    @property
    def categories(self) -> list[Any]:
        return self.family.levels

    @property
    def predictor_names(self) -> list[str]:
        return self.family.predictor_names

    def names(self, columns: Sequence[str]) -> list[str]:
        return self.family.parameter_names(columns)

    def coordinates(self, basis: Array, metric: Array) -> tuple[Array, Array]:
        flat = self._flat
        uses = np.square(flat).sum(axis=0)[:, None]
        return (
            flat.T @ (basis @ self.mapping).reshape(flat.shape) / uses,
            flat.T @ (metric @ self.mapping).reshape(flat.shape),
        )

    def restrictions(self, rows: Array) -> Array:
        mapped = rows @ self.mapping
        # Ordinal predictors share their slopes, and so repeat each other's rows.
        return mapped[0] if np.allclose(mapped, mapped[0]) else mapped.reshape(-1, mapped.shape[2])

    def coefficients(self, theta: Array) -> Array:
        return self.mapping @ theta

    def response(self, eta: Array) -> tuple[Array, Array]:
        return self.family.probabilities(eta, self.link)

    def columns(self, fitted: Fitted, slopes: Array, residuals: Array) -> Array:
        columns = np.empty((self.mapping.shape[2] + 1, *residuals.shape))
        self.family.derivatives(slopes.swapaxes(0, 1), fitted.x, out=columns[:-1])
        columns[-1] = residuals
        return columns

    def in_parameters(self, derivatives: Array) -> Array:
        return derivatives.reshape(*derivatives.shape[:-2], -1) @ self._flat

    def observed(self, y: Array) -> Array:
        return np.arange(len(self.mapping) + 1)[:, None] == y

    def starts(self, blocks: Parts[Block], space: Array, penalized: bool) -> list[Array]:
        def count(block: Block) -> Array:
            scale = block.root_total_weight()
            return np.bincount(block.y, None if scale is None else scale**2, len(self.mapping) + 1)

        counts = blocks.total(count)
        if not counts.all():
            absent = show(self.categories[counts.argmin()])
            raise SeparationError(f"The category {absent} never occurs. Merge it with another.")
        target = np.zeros(self.mapping.shape[:2])
        if self.has_intercept:
            target[:, 0] = self.family.predictors(counts / counts.sum(), self.link)
        return [space @ np.linalg.lstsq(self._flat @ space, target.ravel())[0]]

    def drift(self, blocks: Parts[Block], theta: Array, step: Array) -> Drift:
        def one_block(block: Block) -> Largest:
            fitted = self.in_block(block, theta)
            chances = fitted.mu
            moved = np.einsum("jln,ln->jn", fitted.slopes, self.predictor(block.x, None, step))
            if (counted := block.counted()) is not None:
                moved *= counted
            others = ~self.observed(block.y)
            closed = np.max(-moved * others / chances)
            own = chances[block.y, np.arange(len(block.y))]
            gain = -(moved * others).sum(axis=0) / ((chances * others).sum(axis=0) * own)
            return Largest(np.array([closed, -gain.min(), max(gain.max(), closed)]))

        return Drift(*blocks.total(one_block).value)

    @property
    def _flat(self) -> Array:
        return self.mapping.reshape(-1, self.mapping.shape[2])
