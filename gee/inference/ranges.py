"""The scale on which a bounded parameter's interval is formed, so that it stays in range."""

from functools import cache

import numpy as np
from scipy import special

from gee.base.arrays import Array
from gee.families.links import IDENTITY, Link
from gee.inference.scales import Range


@cache  # Parameters with the same range share a scale, and can then be compared on it.
def scale_within(low: float, high: float) -> Link:
    if np.isinf(low) and np.isinf(high):
        return IDENTITY
    if low < 0 < high:
        return _AboutZero(low, high)
    return _OneSided(low, high) if np.isinf(high - low) else _TwoSided(low, high)


class _OneSided(Range):
    """The log of the distance from the bound."""

    def __init__(self, low: float, high: float) -> None:
        self.limits = (low, high)
        self._sign = 1 if np.isinf(high) else -1
        self._bound = low if np.isinf(high) else high
        self.name = "log" if self.limits == (0, np.inf) else "shifted log"

    def link(self, mu: Array) -> Array:
        return self._sign * np.log(self._sign * (mu - self._bound))

    def inverse(self, eta: Array) -> Array:
        with np.errstate(over="ignore"):
            return self._bound + self._sign * np.exp(self._sign * eta)

    def derivative(self, eta: Array, mu: Array) -> Array:
        return np.abs(mu - self._bound)


class _TwoSided(Range):
    """The logit of the share of the way between the bounds."""

    def __init__(self, low: float, high: float) -> None:
        self.limits = (low, high)
        self.name = "logit" if self.limits == (0, 1) else "scaled logit"

    def link(self, mu: Array) -> Array:
        low, high = self.limits
        return np.log((mu - low) / (high - mu))

    def inverse(self, eta: Array) -> Array:
        low, high = self.limits
        return low * special.expit(-eta) + high * special.expit(eta)

    def derivative(self, eta: Array, mu: Array) -> Array:
        low, high = self.limits
        return (mu - low) * (high - mu) / (high - low)


class _AboutZero(Range):
    """Either of those, measured from zero, which also keeps the digits between far bounds."""

    MAX_EXPONENT = 700

    def __init__(self, low: float, high: float) -> None:
        self.limits = (low, high)
        self.name = "shifted log" if np.isinf(high - low) else "scaled logit"

    def link(self, mu: Array) -> Array:
        low, high = self.limits
        return np.log1p(-mu / low) - np.log1p(-mu / high)

    def inverse(self, eta: Array) -> Array:
        low, high = self.limits
        eta = np.clip(eta, -self.MAX_EXPONENT, self.MAX_EXPONENT)
        return np.expm1(eta) / (np.exp(eta) / high - 1 / low)

    def derivative(self, eta: Array, mu: Array) -> Array:
        low, high = self.limits
        return 1 / (1 / (mu - low) + 1 / (high - mu))
