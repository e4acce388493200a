"""Link functions."""

from abc import ABC, abstractmethod

import numpy as np
from scipy import special

from gee.base.arrays import Array
from gee.base.options import choose


class Link(ABC):
    """A link η = g(μ). Subclass it, and define `link`, `inverse` and `derivative`.

    Attributes:
        name: Shown in the summary.
        limits: The means that are reached only as η goes to infinity.
    """

    name = "custom"
    limits = (-np.inf, np.inf)

    @abstractmethod
    def link(self, mu: Array) -> Array:
        """η for each mean."""

    @abstractmethod
    def inverse(self, eta: Array) -> Array:
        """The mean for each η; NaN where η is not allowed."""

    @abstractmethod
    def derivative(self, eta: Array, mu: Array) -> Array:
        """dμ/dη, from whichever argument is more convenient."""

    def curvature(self, eta: Array, mu: Array) -> Array:
        """d²μ/dη². Numerical unless a subclass gives it."""
        step = 1e-5 * (np.abs(eta) + 1e-2)
        above, below = (self.derivative(at, self.inverse(at)) for at in (eta + step, eta - step))
        return (above - below) / (2 * step)

    def keeps_within(self, low: float, high: float) -> bool:
        """Whether every η gives a mean between these bounds."""
        return low <= self.limits[0] and self.limits[1] <= high

    def __repr__(self) -> str:
        return f"<{self.name} link>"


class Identity(Link):
    name = "identity"

    def link(self, mu: Array) -> Array:
        return mu

    def inverse(self, eta: Array) -> Array:
        return eta

    def derivative(self, eta: Array, mu: Array) -> Array:
        return np.ones_like(eta)

    def curvature(self, eta: Array, mu: Array) -> Array:
        return np.zeros_like(eta)


class Log(Link):
    name = "log"
    limits = (0.0, np.inf)

    def link(self, mu: Array) -> Array:
        return np.log(mu)

    def inverse(self, eta: Array) -> Array:
        return np.exp(np.maximum(eta, -300))  # A mean of zero would have no variance.

    def derivative(self, eta: Array, mu: Array) -> Array:
        return mu

    def curvature(self, eta: Array, mu: Array) -> Array:
        return mu


def _faded(slope: Array, eta: Array, top: float) -> Array:
    """Past the clip the slope must keep falling, or an extreme covariate would keep its weight."""
    if eta.max(initial=0) <= top:
        return slope
    return slope * np.exp((top - eta).clip(-100, 0))


class Logit(Link):
    name = "logit"
    limits = (0.0, 1.0)

    def link(self, mu: Array) -> Array:
        return np.log(mu / (1 - mu))

    def inverse(self, eta: Array) -> Array:
        # The probability links clip η where 1 − μ would round to zero.
        odds = np.exp(eta.clip(-300, 33))
        odds /= odds + 1
        return odds

    def derivative(self, eta: Array, mu: Array) -> Array:
        return _faded(mu * (1 - mu), eta, 33)

    def curvature(self, eta: Array, mu: Array) -> Array:
        return self.derivative(eta, mu) * (1 - 2 * mu)


class Probit(Link):
    name = "probit"
    limits = (0.0, 1.0)
    _range = (-24, 7.7)

    def link(self, mu: Array) -> Array:
        return special.ndtri(mu)

    def inverse(self, eta: Array) -> Array:
        return special.ndtr(eta.clip(*self._range))

    def derivative(self, eta: Array, mu: Array) -> Array:
        density = np.exp(-0.5 * eta.clip(*self._range) ** 2) / np.sqrt(2 * np.pi)
        return _faded(density, eta, self._range[1])

    def curvature(self, eta: Array, mu: Array) -> Array:
        return -eta * self.derivative(eta, mu)


class CLogLog(Link):
    name = "cloglog"
    limits = (0.0, 1.0)
    _range = (-300, 3.5)

    def link(self, mu: Array) -> Array:
        return np.log(-np.log1p(-mu))

    def inverse(self, eta: Array) -> Array:
        return -np.expm1(-np.exp(eta.clip(*self._range)))

    def derivative(self, eta: Array, mu: Array) -> Array:
        return _faded(np.exp(eta.clip(*self._range)) * (1 - mu), eta, self._range[1])

    def curvature(self, eta: Array, mu: Array) -> Array:
        return -np.expm1(eta.clip(*self._range)) * self.derivative(eta, mu)


class Power(Link):
    """η = μ^power."""

    def __init__(self, name: str, power: float) -> None:
        self.name = name
        self.power = power
        self.limits = (0.0 if power < 0 else -np.inf, np.inf)

    def link(self, mu: Array) -> Array:
        return mu**self.power

    def inverse(self, eta: Array) -> Array:
        allowed = eta if self.power == -1 else np.where(eta > 0, eta, np.nan)
        return allowed ** (1 / self.power)

    def derivative(self, eta: Array, mu: Array) -> Array:
        return mu / (self.power * eta)

    def curvature(self, eta: Array, mu: Array) -> Array:
        return (1 - self.power) * mu / (self.power * eta) ** 2

    def keeps_within(self, low: float, high: float) -> bool:
        return False  # η cannot cross zero.


IDENTITY = Identity()
LOG = Log()
LOGIT = Logit()
LINKS = {
    link.name: link
    for link in (
        IDENTITY,
        LOG,
        LOGIT,
        Probit(),
        CLogLog(),
        Power("inverse", -1),
        Power("sqrt", 0.5),
        Power("inverse_squared", -2),
    )
}


def as_link(link: str | Link) -> Link:
    """The link that the user named or passed."""
    return link if isinstance(link, Link) else LINKS[choose("link", link, LINKS)]
