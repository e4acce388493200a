"""The variance function, with any parameters of its own."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np

from gee.base.arrays import Array
from gee.families.scalar import Family, NegativeBinomial
from gee.marginal.state import Moments

F = TypeVar("F")
NO_PARAMETERS = np.empty(0)


@dataclass(frozen=True)
class Variance(Generic[F]):
    """A family's variance function as it is given."""

    family: F

    def start(self) -> Array:
        return NO_PARAMETERS

    def at(self, parameters: Array) -> F:
        return self.family

    def of_members(self, mu: Array, parameters: Array) -> Array:
        """Its values in a batch, where both arrays end in the axis of the members."""
        assert isinstance(self.family, Family)
        return self.family.variance(mu.ravel()).reshape(mu.shape)

    def moments(self, residuals: Array, mu: Array, parameters: Array) -> Array:
        """The sums over a block's Pearson residuals that `update` needs."""
        return NO_PARAMETERS

    def update(self, parameters: Array, moments: Moments, df: float) -> Array:
        """Better parameters, from a pass at these with `df` residual degrees of freedom."""
        return parameters

    def feasible(self, parameters: Array) -> Array:
        """The nearest that are allowed."""
        return parameters


@dataclass(frozen=True)
class EstimatedNegativeBinomial(Variance[Family]):
    """μ + kμ², with k set so that Pearson's χ² equals its df."""

    def start(self) -> Array:
        return np.zeros(1)

    def at(self, parameters: Array) -> Family:
        return NegativeBinomial(float(parameters[0]))

    def of_members(self, mu: Array, parameters: Array) -> Array:
        return mu * (1 + parameters[0] * mu)

    def moments(self, residuals: Array, mu: Array, parameters: Array) -> Array:
        """Minus the derivative of χ² in k."""
        return np.array([np.vecdot(residuals.T**2, mu.T / (1 + parameters[0] * mu).T)])

    def update(self, parameters: Array, moments: Moments, df: float) -> Array:
        # Newton's method on 1/χ², which is linear in k where the means are equal.
        step = (moments.squares / df - 1) * moments.squares / moments.variance
        return self.feasible(parameters + np.clip(step, -parameters / 2 - 0.01, parameters + 1))

    def feasible(self, parameters: Array) -> Array:
        return np.maximum(parameters, 0.0)


def variance_of(family: Family) -> Variance[Family]:
    open_k = isinstance(family, NegativeBinomial) and family.k is None
    return EstimatedNegativeBinomial(family) if open_k else Variance(family)
