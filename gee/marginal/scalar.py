"""The estimating equation for one number a row."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gee.base.arrays import Array, gram, inverse_root
from gee.base.errors import SeparationError
from gee.base.parts import Largest
from gee.data.blocks import Block
from gee.families.scalar import Family, NegativeBinomial
from gee.marginal.equation import (
    Drift,
    Equation,
    Moments,
    Point,
    Sums,
    counted_cells,
    dropout_factors,
    row_scale,
)


@dataclass(frozen=True, eq=False, kw_only=True)
class ScalarEquation(Equation):
    family: Family
    outcome: str
    firth: float = 0.0  # The φ that multiplies Firth's penalty; zero for none.

    @property
    def estimates_k(self) -> bool:
        return isinstance(self.family, NegativeBinomial) and self.family.k is None

    def family_at(self, point: Point) -> Family:
        return NegativeBinomial(point.k) if self.estimates_k else self.family

    def mean(self, block: Block, theta: Array) -> tuple[Array, Array]:
        eta = theta @ block.x
        if block.offset is not None:
            eta += block.offset
        return eta, self.link.inverse(eta)

    def pearson(self, block: Block, point: Point) -> tuple[Array, Array, Array, Array]:
        """η, μ, the factor √(w/v) and the Pearson residuals."""
        eta, mu = self.mean(block, point.theta)
        scale = row_scale(block)
        factor = (1 if scale is None else scale) / np.sqrt(self.family_at(point).variance(mu))
        if not self._enforced and not self._in_range(mu):
            counted = counted_cells(block)
            if counted is None or block.frequency is None or not self._in_range(mu[counted]):
                factor = factor * np.nan
            else:  # A cluster that a resample leaves out may have any mean.
                mu, eta = (np.where(counted, each, each[counted.argmax()]) for each in (mu, eta))
                factor = np.where(counted, factor, 0)
        return eta, mu, factor, (block.y - mu) * factor

    def standardized(self, block: Block, point: Point) -> tuple[Array, Array, Moments]:
        """The factor on x, the residual that enters the equation, and the moments."""
        eta, mu, factor, residuals = self.pearson(block, point)
        factor *= self.link.derivative(eta, mu)
        seen = residuals
        if block.dropout_weight is not None:
            on_design, on_residual = dropout_factors(block, point)
            factor *= on_design
            seen, residuals = seen * (block.dropout_weight > 0), seen * on_residual
        paired, weight = block.layout.fold(seen), self.pair_weight(block)
        moments = Moments(
            np.dot(seen, seen),
            self.corr.pair_totals(paired if weight is None else paired * weight, block.layout),
            np.dot(seen**2, mu / (1 + point.k * mu)) if self.estimates_k else 0.0,
        )
        return factor, residuals, moments

    def whitened(self, block: Block, point: Point) -> tuple[Array, Moments]:
        columns = np.empty((len(block.x) + 1, len(block.y)))
        factor, columns[-1], moments = self.standardized(block, point)
        np.multiply(block.x, factor, out=columns[:-1])
        folded = block.layout.fold(columns)
        if point.alpha is None:
            return folded, moments
        return self.corr.whiten(folded, block.layout, point.alpha), moments

    def sums(self, point: Point, information: Array | None = None) -> Sums:
        if information is not None and not self.firth and self.corr.solves_quickly:
            light = self.detached()

            def score_only(block: Block) -> tuple[Array, Moments]:
                factor, residuals, moments = light.standardized(block, point)
                factor *= light._solve(residuals[None], block, point)[0]
                return np.dot(block.x, factor), moments

            score, moments = self.blocks.total(score_only)
            return Sums(information, score, Moments(*moments))
        sums = super().sums(point)
        if not self.firth or not np.isfinite(sums.information).all():
            return sums
        return sums._replace(score=sums.score + self.firth * self._penalty(point, sums.information))

    def next_k(self, point: Point, moments: Moments, free: int) -> float:
        if not self.estimates_k:
            return point.k
        # Newton's method on 1/χ², which is linear in k where the means are equal.
        excess = moments.squares / (self.counts.rows - free) - 1
        step = excess * moments.squares / moments.k_slope
        return max(point.k + np.clip(step, -point.k / 2 - 0.01, point.k + 1), 0.0)

    def slopes(self, block: Block, point: Point) -> tuple[Array, Array, Array, Array]:
        """s = μ′√(w/v), the Pearson residual, and the derivative of each in η."""
        eta, mu, factor, residuals = self.pearson(block, point)
        family, slope = self.family_at(point), self.link.derivative(eta, mu)
        log_sd_slope = slope * family.variance_slope(mu) / (2 * family.variance(mu))
        scale = factor * slope
        scale_slope = factor * self.link.curvature(eta, mu) - scale * log_sd_slope
        return scale, residuals, scale_slope, -scale - residuals * log_sd_slope

    def score_and_jacobian(self, point: Point) -> tuple[Array, Array]:
        if self.firth:
            return super().score_and_jacobian(point)
        light = self.detached()

        def one_block(block: Block) -> tuple[Array, Array]:
            scale, residuals, scale_slope, residual_slope = light.slopes(block, point)
            weight = 1 if block.dropout_weight is None else block.dropout_weight
            both = np.vstack([block.x * (residual_slope * weight), residuals * weight])
            solved = light._solve(both, block, point)
            products = np.dot(block.x * scale, solved.T)
            return products[:, -1], products[:, :-1] + block.x * (
                scale_slope * solved[-1]
            ) @ block.x.T

        return self.blocks.total(one_block)

    def starts(self, space: Array) -> list[Array]:
        light = self.detached()
        total, weight, offsets, extremes = self.blocks.tally(_outcome_summary)
        average = total / weight
        low, high = np.clip(self.family.bounds, *self.link.limits)
        if not low < average < high:
            if not self.firth:
                raise SeparationError(
                    f"The outcome {self.outcome} averages {average:g}, which the {self.link.name} "
                    "link cannot reach, as when there are no events at all. Check its coding."
                )
            average = np.clip(average, low + 0.5 / (weight + 1), high - 0.5 / (weight + 1))
        products = self.blocks.total(lambda block: light._least_squares(block, average))
        information = space.T @ products[:-2, :-2] @ space
        if not np.isfinite(products).all():
            return [np.zeros(len(space))]
        best, constant = (space @ np.linalg.lstsq(information, space.T @ products[:-2, -2:])[0]).T
        # Equal means for all rows are in range; with an offset, shift them to the safe side.
        level = self.link.link(np.array([average]))[0]
        shifts = [offsets / weight, extremes.value[0], -extremes.value[1]]
        safe = [constant * (level - shift) for shift in dict.fromkeys(shifts)]
        return [best, (best + safe[0]) / 2, *safe]

    def drift(self, point: Point, step: Array) -> Drift:
        light = self.detached()
        low, high = self.link.limits
        if self.firth or not self.family.closed or (low, high) == (-np.inf, np.inf):
            return Drift(0, 0, 0)

        def one_block(block: Block) -> Largest:
            eta, mu = light.mean(block, point.theta)
            y, moved, slope = block.y, step @ block.x, light.link.derivative(eta, mu)
            if (counted := counted_cells(block)) is not None:
                moved *= counted
            extreme = (y <= low) | (y >= high)
            share = moved * slope / (y - mu)
            closed = share.max() if extreme.all() else share[extreme].max(initial=0)
            signed = np.where(extreme, np.copysign(moved, share), -np.abs(moved))
            return Largest(np.array([closed, -signed.min(), signed.max()]))

        return Drift(*self.blocks.total(one_block).value)

    def at_boundary(self, point: Point) -> bool:
        if self._enforced:
            return False
        light = self.detached()

        def one_block(block: Block) -> Largest:
            mu = light.mean(block, point.theta)[1]
            mu = mu if (counted := counted_cells(block)) is None else mu[counted]
            return Largest(np.array([-mu.min(initial=np.inf), mu.max(initial=-np.inf)]))

        negated, largest = self.blocks.total(one_block).value
        (low, high), (floor, ceiling) = self.family.bounds, self.link.limits
        return bool(
            (floor < low and -negated - low < 1e-7 * (largest - low))
            or (ceiling > high and high - largest < 1e-7)
        )

    @property
    def _enforced(self) -> bool:
        return self.link.keeps_within(*self.family.bounds)

    def _in_range(self, mu: Array) -> bool:
        low, high = self.family.bounds
        return bool(low < mu.min(initial=np.inf) and mu.max(initial=-np.inf) < high)

    def _least_squares(self, block: Block, average: float) -> Array:
        """Products of [x, working outcome, 1], at means halfway from the average to y."""
        mu = (block.y + average) / 2
        low, high = self.link.limits
        if low > self.family.bounds[0] or high < self.family.bounds[1]:
            mu = np.where((mu > low) & (mu < high), mu, average)
        eta = self.link.link(mu)
        slope = self.link.derivative(eta, mu)
        scale = slope / np.sqrt(self.family.variance(mu))
        if (weight := row_scale(block)) is not None:
            scale *= weight
        if block.dropout_weight is not None:
            scale *= np.sqrt(block.dropout_weight)
        columns = np.empty((len(block.x) + 2, len(mu)))
        np.multiply(block.x, scale, out=columns[:-2])
        working = eta + (block.y - mu) / slope
        columns[-2] = scale * (working if block.offset is None else working - block.offset)
        columns[-1] = scale
        return gram(columns)

    def _solve(self, columns: Array, block: Block, point: Point) -> Array:
        """R⁻¹ times (column, cell)."""
        if point.alpha is None:
            return columns
        layout = block.layout
        return layout.unfold(self.corr.solve(layout.fold(columns), layout, point.alpha))

    def _penalty(self, point: Point, information: Array) -> Array:
        """The gradient of ½ log det of the information, with α held."""
        try:
            root = inverse_root(information)
        except np.linalg.LinAlgError:
            return np.full(len(information), np.nan)
        light = self.detached()

        def one_block(block: Block) -> Array:
            scale, _, scale_slope, _ = light.slopes(block, point)
            rotated = root @ block.x
            hat = np.einsum("pn,pn->n", rotated, light._solve(rotated * scale, block, point))
            return np.dot(block.x, hat * scale_slope)

        return self.blocks.total(one_block)


def _outcome_summary(block: Block) -> tuple[Any, Any, Any, Largest]:
    scale = row_scale(block)
    if scale is None and block.offset is None and block.dropout_weight is None:
        return block.y.sum(), len(block.y), 0.0, Largest(np.zeros(2))
    weight = np.ones(len(block.y)) if scale is None else scale**2
    if block.dropout_weight is not None:
        weight *= block.dropout_weight
    offset = block.offset
    if offset is None:
        return weight @ block.y, weight.sum(), 0.0, Largest(np.zeros(2))
    extremes = Largest(np.array([offset.max(), -offset.min()]))
    return weight @ block.y, weight.sum(), weight @ offset, extremes
