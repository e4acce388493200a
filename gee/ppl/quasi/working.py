"""A quasi-likelihood with its working covariance held: in numpy, and as a native expression."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from gee.base.arrays import Array
from gee.base.parts import add
from gee.families.scalar import Binomial, Family, Gaussian, NegativeBinomial, Tweedie
from gee.marginal.state import Fitted, Moments, Point
from gee.ppl.libraries import Algebra, Namespace, Tensor
from gee.ppl.quasi.forms import Form, form_of
from gee.ppl.quasi.outcome import Outcome

TINY = 1e-30  # Single precision holds it, and its inverse.
BELOW_ONE = 1e-10  # The log of 1 − μ levels off here, before rounding makes steps of it.
NO_THETA = np.empty(0)
VARIANCE_STEPS = 20  # Newton's, for the negative binomial's k.


@dataclass(frozen=True, eq=False)
class Working:
    """Every `mu` here is over the outcome's rows.

    Attributes:
        point: The parameters of the variance function and of the correlation.
        held_at: The means at which the variance function is held. With None it follows μ, and
            the term is the quasi-likelihood of independent rows.
    """

    outcome: Outcome
    point: Point
    dispersion: float
    held_at: Array | None = None

    @classmethod
    def start(cls, outcome: Outcome) -> "Working":
        """Independence, with the dispersion about the overall mean."""
        point = Point(NO_THETA, outcome.covariance.variance.start())
        mean = np.average(outcome.y, weights=outcome.weights)
        found = cls(outcome, point, 1.0).updated(np.full(len(outcome.y), mean), 1, held=False)
        return found if found.dispersion > 0 else cls(outcome, point, 1.0)

    @property
    def family(self) -> Family:
        return self.outcome.covariance.variance.at(self.point.variance)

    def updated(self, mu: Array, free: int, held: bool) -> "Working":
        """Estimated again from the residuals of a fit of `free` parameters; `held` adds α."""
        covariance = self.outcome.covariance
        free = min(free, len(mu) - 1)
        point = replace(self.point, alpha=None)
        for _ in range(VARIANCE_STEPS if point.variance.size else 0):
            moments = self._moments(mu, point)
            variance = covariance.variance.update(point.variance, moments, len(mu) - free)
            point = replace(point, variance=variance)
        moments = self._moments(mu, point)
        dispersion = covariance.dispersion(moments, free)
        if not held:
            return Working(self.outcome, point, dispersion)
        alpha = covariance.held_alpha()
        if alpha is None:
            estimate = covariance.next_alpha(moments, free)
            alpha = covariance.feasible_alpha(estimate)
            if alpha is not estimate and (outcome := self.outcome.fallback()):
                return replace(self, outcome=outcome).updated(mu, free, held)
        return Working(self.outcome, replace(point, alpha=alpha), dispersion, mu)

    def value_and_slopes(self, mu: Array) -> tuple[float, Array]:
        """The term, and its derivative in each row's mean."""
        outcome = self.outcome
        low, high = self.family.bounds
        if not low <= mu.min() <= mu.max() <= high:
            return -np.inf, np.zeros(len(mu))
        if self.held_at is None:
            mu = inside(mu, (low, high))
            value = self._weights @ self.family.quasi_likelihood(outcome.y, mu)
            return float(value), self._weights * (outcome.y - mu) / self.family.variance(mu)
        residuals = (outcome.y - mu) * self._held_factor
        solved = [
            outcome.covariance.solve(
                residuals[None, block.rows] * block.observed(), block, self.point
            )
            for block in outcome.blocks
        ]
        (weighted,) = outcome.in_rows(solved)
        return -residuals @ weighted / 2, weighted * self._held_factor

    def whitened(self, columns: Array, mu: Array) -> Array:
        """(column, row) times a root of V⁻¹ at `mu`, which mixes only the rows of a cluster."""
        standardized = columns * self._factor(mu)
        if self.point.alpha is None:
            return standardized
        structure = self.outcome.covariance.structure
        by_block = []
        for block in self.outcome.blocks:
            layout = block.layout
            cells = layout.fold(standardized[:, block.rows] * block.observed())
            by_block.append(layout.unfold(structure.whiten(cells, layout, self.point.alpha)))
        return self.outcome.in_rows(by_block)

    def expression(self, algebra: Algebra, mu: Tensor) -> Tensor:
        """The term in a library's own operations; −inf where a mean is out of range."""
        xp = algebra.xp
        y = self.outcome.y
        if self.held_at is None:
            value = (self._weights * _quasi_likelihood(xp, self.family, y, mu)).sum()
        else:
            value = -self._form(algebra, (y - mu) * self._held_factor) / 2
        low, high = self.family.bounds
        if np.isfinite(low):
            value += xp.where(mu.min() < low, -np.inf, 0.0)
        if np.isfinite(high):
            value += xp.where(mu.max() > high, -np.inf, 0.0)
        return value

    @cached_property
    def _weights(self) -> Array:
        return self.outcome.weights / self.dispersion

    @cached_property
    def _held_factor(self) -> Array:
        assert self.held_at is not None
        return self._factor(self.held_at)

    @cached_property
    def _form(self) -> Form:
        assert self.point.alpha is not None
        return form_of(self.outcome, self.point.alpha)

    def _factor(self, mu: Array) -> Array:
        return np.sqrt(self._weights / self.family.variance(inside(mu, self.family.bounds)))

    def _moments(self, mu: Array, point: Point) -> Moments:
        mu = inside(mu, self.family.bounds)
        found = []
        for block in self.outcome.blocks:
            means = mu[block.rows]
            fitted = Fitted(block.x, means, means, np.ones(len(means)))
            found.append(
                self.outcome.covariance.standardize(fitted, block.y - means, block, point)[2]
            )
        return Moments(*reduce(add, found))


def must_be_held(outcome: Outcome) -> bool:
    """Whether the term is least squares: with a correlation, or a family of the user's own."""
    built_in = type(outcome.family).__module__ == Family.__module__
    return not (outcome.independent and built_in)


def inside(values: Array, bounds: tuple[float, float]) -> Array:
    """Values that rounding has put on a bound, as a logistic curve's far out, moved off it."""
    low, high = bounds
    return values.clip(np.nextafter(low + TINY, high), np.nextafter(high, low))


def _quasi_likelihood(xp: Namespace, family: Family, y: Array, mu: Tensor) -> Tensor:
    """Each row's, as the family gives it in numpy, but finite where μ rounds to a bound."""
    if isinstance(family, Gaussian):
        return -0.5 * (y - mu) ** 2
    if isinstance(family, Binomial):
        return y * xp.log(mu + TINY) + (1 - y) * xp.log(xp.abs(1 - mu) + BELOW_ONE)
    mu = mu + TINY
    if isinstance(family, NegativeBinomial) and family.k:
        return y * xp.log(mu) - (y + 1 / family.k) * xp.log1p(family.k * mu)
    power = family.power if isinstance(family, Tweedie) else 1

    def integral(exponent: float) -> Tensor:
        return mu**exponent / exponent if exponent else xp.log(mu)

    return y * integral(1 - power) - integral(2 - power)
