"""A mean that is any smooth function of its parameters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gee.base.arrays import EPSILON, Array, inverse_root
from gee.base.parts import Extremes, Largest, Parts
from gee.data.blocks import Block
from gee.families.scalar import Family
from gee.formula.curve import Curve
from gee.marginal.scalar_mean import ScalarMean
from gee.marginal.state import Fitted

AT_BOUNDARY = 1e-5  # The distance of a mean from its bound, in standard errors.
JUST_INSIDE = 1e-100


@dataclass(frozen=True, eq=False)
class CurveMean(ScalarMean):
    """Its gradient takes the place of the design, and its link is the identity.

    Attributes:
        pilot: The estimate under independence.
        metric: The information of an average row there.
        standard_error: That of the pilot, in this metric.
    """

    curve: Curve
    pilot: Array
    metric: Array
    standard_error: float
    linear = False
    bias_allowance = 0.2  # Curvature takes up the coverage that a linear model can spare.
    boundary_remedy = (
        "Write a number in place of a parameter that reaches a bound, such as 0 for the risk at no "
        "dose, or use a curve that stays inside the range."
    )

    def at(self, x: Array, offset: Array | None, theta: Array) -> Fitted:
        mu, gradient = self.curve.evaluate(x, theta)
        mu = off_the_edge(mu, self.family)
        return Fitted(gradient, mu, mu, np.ones(len(mu)))

    def names(self, columns: Sequence[str]) -> list[str]:
        return list(self.curve.start)

    def coordinates(self, basis: Array, metric: Array) -> tuple[Array, Array]:
        return np.eye(len(self.pilot)), self.metric

    def starts(self, blocks: Parts[Block], space: Array, penalized: bool) -> list[Array]:
        if space.shape[1] == len(self.pilot):
            return [self.pilot]
        # The nearest curve in the span, and then the nearest value of each parameter.
        lengths = np.sqrt(np.diag(self.metric))
        apart = np.linalg.lstsq(space * lengths[:, None], self.pilot * lengths)[0]
        return [space @ space.T @ self.metric @ self.pilot, space @ apart]

    def ranges(self, blocks: Parts[Block], theta: Array) -> Array:
        columns = blocks.total(lambda block: Extremes(block.x.min(axis=1), block.x.max(axis=1)))

        ends = np.column_stack([columns.low, columns.high])
        bounded = np.flatnonzero(self.curve.has_bound(ends, theta)).tolist()

        def in_block(block: Block) -> Extremes:
            ranges = np.tile([-np.inf, np.inf], (len(theta), 1))
            for number in bounded:
                ranges[number] = self.curve.range_of(block.x, theta, number)
            return Extremes(low=ranges[:, 1], high=ranges[:, 0])

        # All blocks allow what lies from the highest lower bound to the lowest upper one.
        bounds = blocks.total(in_block)
        return np.column_stack([bounds.high, bounds.low])

    def at_boundary(self, blocks: Parts[Block], theta: Array) -> bool:
        """Whether a tiny step takes a mean out of range. A curve may well decay towards a bound."""
        low, high = self.bounds
        if (low, high) == (-np.inf, np.inf) or not self.family.closed:
            return False
        whiten = inverse_root(self.metric)

        def one_block(block: Block) -> Largest:
            fitted = self.at(block.x, None, theta)
            room = np.minimum(fitted.mu - low, high - fitted.mu)
            reach = np.linalg.norm(whiten @ fitted.x, axis=0) / room
            counted = block.counted()
            return Largest(reach.max(initial=0, where=True if counted is None else counted))

        return bool(blocks.total(one_block).value * self.standard_error * AT_BOUNDARY > 1)


def off_the_edge(mu: Array, family: Family) -> Array:
    """A mean that equals a bound, as a risk does at no dose, is given a variance above zero."""
    low, high = family.bounds
    if family.closed and np.isfinite(low):
        mu[mu == low] = low + max(JUST_INSIDE, EPSILON * abs(low))
    if family.closed and np.isfinite(high):
        mu[mu == high] = high - max(JUST_INSIDE, EPSILON * abs(high))
    return mu


def is_possible(mu: Array, y: Array, family: Family) -> Array:
    """Which means lie inside their range, or at a bound where the outcome is too."""
    low, high = family.bounds
    return ((low < mu) & (mu < high)) | ((mu == y) & family.closed)
