"""The mean of one number a row: the inverse link of xβ."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from gee.base.arrays import Array, gram
from gee.base.errors import SeparationError
from gee.base.parts import Extremes, Largest, Parts
from gee.data.blocks import Block
from gee.families.scalar import Family
from gee.marginal.mean import Mean
from gee.marginal.state import Drift, Fitted

AT_BOUNDARY = 1e-7


@dataclass(frozen=True, eq=False)
class ScalarMean(Mean):
    family: Family
    outcome: str

    @property
    def bounds(self) -> tuple[float, float]:
        return self.family.bounds

    def coefficients(self, theta: Array) -> Array:
        return theta

    def response(self, eta: Array) -> tuple[Array, Array]:
        mu = self.link.inverse(eta)
        return mu, self.link.derivative(eta, mu)

    def curvature(self, fitted: Fitted) -> Array:
        """d²μ/dη²."""
        return self.link.curvature(fitted.eta, fitted.mu)

    def in_block(self, block: Block, theta: Array) -> Fitted:
        fitted = super().in_block(block, theta)
        if self._link_enforces_bounds or self._within_bounds(fitted.mu):
            return fitted
        counted = block.counted()
        if block.frequency is None or not self._within_bounds(fitted.mu[counted]):
            return fitted._replace(mu=fitted.mu * np.nan)
        # A cluster that a resample leaves out may have any mean.
        assert counted is not None
        eta = np.where(counted, fitted.eta, fitted.eta[counted.argmax()])
        return Fitted(fitted.x, eta, *self.response(eta))

    def columns(self, fitted: Fitted, slopes: Array, residuals: Array) -> Array:
        columns = np.empty((len(fitted.x) + 1, len(residuals)))
        np.multiply(fitted.x, slopes, out=columns[:-1])
        columns[-1] = residuals
        return columns

    def in_parameters(self, derivatives: Array) -> Array:
        return derivatives[..., 0, :]

    def positions(self, columns: Sequence[int], width: int) -> list[int]:
        return list(columns)

    def observed(self, y: Array) -> Array:
        return y

    def starts(self, blocks: Parts[Block], space: Array, penalized: bool) -> list[Array]:
        total, weight, offsets, extremes = blocks.tally(_outcome_summary)
        average = total / weight
        low, high = np.clip(self.bounds, *self.link.limits)
        if not low < average < high:
            if not penalized:
                raise SeparationError(
                    f"The outcome {self.outcome} averages {average:g}, which the {self.link.name} "
                    "link cannot reach, as when there are no events at all. Check its coding."
                )
            margin = 0.5 / (weight + 1)
            average = np.clip(average, low + margin, high - margin)
        products = blocks.total(partial(self._least_squares, average))
        if not np.isfinite(products).all():
            return [np.zeros(len(space))]
        information = space.T @ products[:-2, :-2] @ space
        best, constant = (space @ np.linalg.lstsq(information, space.T @ products[:-2, -2:])[0]).T
        # Equal means for all rows are in range; with an offset, shift them to the safe side.
        level = self.link.link(np.array([average]))[0]
        shifts = [offsets / weight, extremes.high, extremes.low]
        safe = [constant * (level - shift) for shift in dict.fromkeys(shifts)]
        return [best, (best + safe[0]) / 2, *safe]

    def drift(self, blocks: Parts[Block], theta: Array, step: Array) -> Drift:
        low, high = self.link.limits
        if not self.family.closed or (low, high) == (-np.inf, np.inf):
            return Drift()

        def one_block(block: Block) -> Largest:
            fitted = self.at(block.x, block.offset, theta)
            moved = step @ fitted.x
            if (counted := block.counted()) is not None:
                moved *= counted
            extreme = (block.y <= low) | (block.y >= high)
            share = moved * fitted.slopes / (block.y - fitted.mu)
            closed = share.max() if extreme.all() else share[extreme].max(initial=0)
            signed = np.where(extreme, np.copysign(moved, share), -np.abs(moved))
            return Largest(np.array([closed, -signed.min(), signed.max()]))

        return Drift(*blocks.total(one_block).value)

    def at_boundary(self, blocks: Parts[Block], theta: Array) -> bool:
        if self._link_enforces_bounds:
            return False

        def one_block(block: Block) -> Extremes:
            mu = self.at(block.x, block.offset, theta).mu
            if (counted := block.counted()) is not None:
                mu = mu[counted]
            return Extremes.of(mu)

        means = blocks.total(one_block)
        low, high = self.bounds
        floor, ceiling = self.link.limits
        at_low = floor < low and means.low - low < AT_BOUNDARY * (means.high - low)
        at_high = ceiling > high and high - means.high < AT_BOUNDARY
        return bool(at_low or at_high)

    @cached_property
    def _link_enforces_bounds(self) -> bool:
        return self.link.keeps_within(*self.bounds)

    def _within_bounds(self, mu: Array) -> bool:
        low, high = self.bounds
        return bool(low < mu.min(initial=np.inf) and mu.max(initial=-np.inf) < high)

    def _least_squares(self, average: float, block: Block) -> Array:
        """Products of [x, working outcome, 1], at means halfway from the average to y."""
        mu = (block.y + average) / 2
        low, high = self.link.limits
        if low > self.bounds[0] or high < self.bounds[1]:
            mu = np.where((mu > low) & (mu < high), mu, average)
        eta = self.link.link(mu)
        slope = self.link.derivative(eta, mu)
        scale = slope / np.sqrt(self.family.variance(mu))
        if (weight := block.root_total_weight()) is not None:
            scale *= weight
        working = eta + (block.y - mu) / slope
        columns = np.empty((len(block.x) + 2, len(mu)))
        np.multiply(block.x, scale, out=columns[:-2])
        columns[-2] = scale * (working if block.offset is None else working - block.offset)
        columns[-1] = scale
        return gram(columns)


def _outcome_summary(block: Block) -> tuple[float, float, float, Extremes]:
    """The weighted sums of y, of one and of the offset, and the offset's extremes."""
    scale = block.root_total_weight()
    if scale is None and block.offset is None:
        return block.y.sum(), len(block.y), 0.0, Extremes(0.0, 0.0)
    weight = np.ones(len(block.y)) if scale is None else scale**2
    offset = np.zeros(len(block.y)) if block.offset is None else block.offset
    return float(weight @ block.y), weight.sum(), float(weight @ offset), Extremes.of(offset)
