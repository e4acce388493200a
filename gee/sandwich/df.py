"""Degrees of freedom: how well a covariance is itself estimated."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import UntestableError

LEAST_DF = 1e-8
AS_NORMAL = 1e6


class JointDF(NamedTuple):
    """The df of the covariance of several contrasts. `hotelling` takes it for a Wishart matrix.

    `factor` multiplies the F statistic.
    """

    df: float
    hotelling: bool = False
    factor: float = 1.0

    def f_test(self, restrictions: int) -> tuple[float, float]:
        """The factor on χ²/q, and the denominator df of that F."""
        if not self.hotelling or np.isinf(self.df):
            return self.factor, self.df
        denominator = self.df - restrictions + 1
        if denominator <= LEAST_DF:
            raise UntestableError(
                f"Cannot test {restrictions} restrictions at once: too few clusters inform them "
                f"({self.df:.1f} effective df). Test fewer at a time."
            )
        return self.factor * denominator / self.df, denominator


class DegreesOfFreedom(Protocol):
    """The reference distribution for contrasts, given as rows."""

    @property
    def label(self) -> str:
        """How a summary or a footnote names it."""

    def each(self, contrasts: Array) -> Array:
        """The df of each contrast's t statistic."""

    def joint(self, contrasts: Array) -> JointDF:
        """Those for a test of all at once. The rows are independent."""


@dataclass(frozen=True)
class ConstantDF:
    """The same df for every contrast."""

    value: float
    hotelling: bool = False

    @property
    def label(self) -> str:
        return "normal quantiles" if np.isinf(self.value) else f"t with {self.value:g} df"

    def each(self, contrasts: Array) -> Array:
        return np.full(len(contrasts), float(self.value))

    def joint(self, contrasts: Array) -> JointDF:
        return JointDF(float(self.value), self.hotelling)


@dataclass(frozen=True, eq=False)
class SecantDF:
    """The df where A is a secant, whose noise shows as unequal leverages.

    A enters a variance squared, so what those cost in 1/df counts twice. A median whose secant
    spans m rows then has about m/2.
    """

    observed: DegreesOfFreedom
    n_groups: int

    @property
    def label(self) -> str:
        return self.observed.label

    def each(self, contrasts: Array) -> Array:
        return self._lowered(self.observed.each(contrasts))

    def joint(self, contrasts: Array) -> JointDF:
        observed = self.observed.joint(contrasts)
        return observed._replace(df=float(self._lowered(np.asarray(observed.df))))

    def _lowered(self, df: Array) -> Array:
        cost = (1 / df - 1 / (self.n_groups - 1)).clip(min=0)
        return (1 / (1 / df + cost)).clip(min=1)


@dataclass(frozen=True, eq=False)
class ReducedDF:
    """The `share` of some df that other estimates have left."""

    whole: DegreesOfFreedom
    share: float

    @property
    def label(self) -> str:
        return self.whole.label

    def each(self, contrasts: Array) -> Array:
        return np.maximum(self.share * self.whole.each(contrasts), 1)

    def joint(self, contrasts: Array) -> JointDF:
        whole = self.whole.joint(contrasts)
        return whole._replace(df=max(self.share * whole.df, 1))


def welch(variances: Array, df: Array) -> Array:
    """The df of a sum, along the last axis, of variances that are estimated independently."""
    return _pooled(variances, df, exponent=2)


def harmonic(variances: Array, df: Array) -> Array:
    """The same, where the variances are estimated from the same clusters."""
    return _pooled(variances, df, exponent=1)


def _pooled(variances: Array, df: Array, exponent: int) -> Array:
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = variances / variances.sum(axis=-1, keepdims=True)
        pooled = 1 / np.where(shares > 0, shares**exponent / df, 0).sum(axis=-1)
    return np.where(pooled > AS_NORMAL, np.inf, pooled)
