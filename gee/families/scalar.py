"""Families whose outcome is one number a row."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import special

from gee.base.arrays import Array
from gee.base.options import positive
from gee.families.links import Link


class Family(ABC):
    """A variance function. Subclass it, and define `variance`.

    Attributes:
        name: Shown in the summary.
        default_link: The link, or its name, when the user gives none.
        bounds: The open interval in which means lie.
        closed: Whether an outcome may equal a bound.
    """

    name = "custom"
    default_link: str | Link = "identity"
    bounds = (-np.inf, np.inf)
    closed = True
    n_predictors = 1

    @abstractmethod
    def variance(self, mu: Array) -> Array:
        """The variance of an outcome with this mean, up to the dispersion φ."""

    def variance_slope(self, mu: Array) -> Array:
        """The derivative of `variance`. Numerical unless a subclass gives it."""
        room = np.minimum(mu - self.bounds[0], self.bounds[1] - mu)
        step = 1e-5 * np.minimum(room, np.abs(mu) + 1e-3)
        return (self.variance(mu + step) - self.variance(mu - step)) / (2 * step)

    def quasi_likelihood(self, y: Array, mu: Array) -> Array:
        """∫ (y − t)/v(t) dt up to μ, for QIC. By quadrature from y unless a subclass gives it."""
        nodes, weights = np.polynomial.legendre.leggauss(40)
        total = np.zeros_like(mu)
        # t = y + (μ − y)s² gathers the nodes near y, where the variance may vanish.
        for s, weight in zip((nodes + 1) / 2, weights, strict=True):
            total -= weight * s**3 / self.variance(y + (mu - y) * s**2)
        return total * (y - mu) ** 2

    @property
    def label(self) -> str:
        """The name, with any parameter."""
        return self.name


@dataclass(frozen=True)
class Binomial(Family):
    name = "binomial"
    default_link = "logit"
    bounds = (0.0, 1.0)

    def variance(self, mu: Array) -> Array:
        return mu * (1 - mu)

    def variance_slope(self, mu: Array) -> Array:
        return 1 - 2 * mu

    def quasi_likelihood(self, y: Array, mu: Array) -> Array:
        return y * np.log(mu) + (1 - y) * np.log1p(-mu)


@dataclass(frozen=True)
class Gaussian(Family):
    name = "gaussian"

    def variance(self, mu: Array) -> Array:
        return np.ones_like(mu)

    def variance_slope(self, mu: Array) -> Array:
        return np.zeros_like(mu)

    def quasi_likelihood(self, y: Array, mu: Array) -> Array:
        return -0.5 * (y - mu) ** 2


@dataclass(frozen=True)
class Tweedie(Family):
    """The variance μ^power. Powers between 1 and 2 suit positive amounts with exact zeros."""

    power: float
    default_link = "log"
    bounds = (0.0, np.inf)

    def __post_init__(self) -> None:
        classic: dict[float, str] = {1: "poisson", 2: "gamma", 3: "inverse_gaussian"}
        name = classic.get(positive("Tweedie's power", self.power))
        object.__setattr__(self, "name", name or f"tweedie({self.power:g})")
        object.__setattr__(self, "closed", self.power < 2)

    def variance(self, mu: Array) -> Array:
        return mu if self.power == 1 else mu**self.power

    def variance_slope(self, mu: Array) -> Array:
        return self.power * mu ** (self.power - 1)

    def quasi_likelihood(self, y: Array, mu: Array) -> Array:
        def integral(power: float) -> Array:
            return mu**power / power if power else np.log(mu)

        return y * integral(1 - self.power) - integral(2 - self.power)


class InverseGaussian(Tweedie):
    default_link = "inverse_squared"


@dataclass(frozen=True)
class NegativeBinomial(Family):
    """The variance μ + kμ². With `k=None`, k is set so that Pearson's χ² equals N − p."""

    k: float | None = None
    name = "negative_binomial"
    default_link = "log"
    bounds = (0.0, np.inf)

    def __post_init__(self) -> None:
        if self.k is not None and self.k != 0:
            positive("The negative binomial's k", self.k)

    def variance(self, mu: Array) -> Array:
        return mu * (1 + (self.k or 0) * mu)

    def variance_slope(self, mu: Array) -> Array:
        return 1 + 2 * (self.k or 0) * mu

    def quasi_likelihood(self, y: Array, mu: Array) -> Array:
        if not self.k:
            return special.xlogy(y, mu) - mu
        return special.xlogy(y, mu) - (y + 1 / self.k) * np.log1p(self.k * mu)

    @property
    def label(self) -> str:
        return self.name if self.k is None else f"{self.name} (k = {self.k:.4g})"
