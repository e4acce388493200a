"""A covariance, with the degrees of freedom that go with it."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from gee.base.arrays import Array, quadratic_forms


class DegreesOfFreedom(Protocol):
    """The reference distribution for contrasts, given as rows."""

    @property
    def label(self) -> str:
        """How a summary or a footnote names it."""

    def each(self, contrasts: Array) -> Array:
        """The df of each contrast's t statistic."""

    def joint(self, contrasts: Array) -> tuple[float, float]:
        """For a test of all at once: the factor on χ²/q, and the denominator df of that F."""


@dataclass(frozen=True)
class ConstantDF:
    """The same df for every contrast."""

    value: float

    @property
    def label(self) -> str:
        return "normal quantiles" if np.isinf(self.value) else f"t with {self.value:g} df"

    def each(self, contrasts: Array) -> Array:
        return np.full(len(contrasts), float(self.value))

    def joint(self, contrasts: Array) -> tuple[float, float]:
        return 1.0, float(self.value)


@dataclass(frozen=True, eq=False)
class BlindDirections:
    """Directions in which one cluster alone sets the estimate, so no sandwich sees its variance.

    `directions` are columns of unit length in the bread's metric; `metric` is the inverse bread.
    """

    directions: Array
    metric: Array

    def loaded(self, contrasts: Array) -> Array:
        """Which contrasts have a part in these directions."""
        part = np.square(contrasts @ self.directions).sum(axis=1)
        return part > 1e-12 * quadratic_forms(contrasts, self.metric)


@dataclass(frozen=True, eq=False)
class Covariance:
    """The covariance of the solver's parameters. Every output asks it about contrasts."""

    name: str
    matrix: Array
    dof: DegreesOfFreedom
    blind: BlindDirections | None = None
    reason: str = ""  # Why `auto` chose it.
    warnings: tuple[str, ...] = ()
    rounding: Array | None = None  # A variance below this matrix's is zero but for rounding.

    def undefined(self, contrasts: Array) -> Array:
        """Which contrasts have no variance estimate."""
        undefined = self.blind.loaded(contrasts) if self.blind else np.zeros(len(contrasts), bool)
        if self.rounding is not None:
            undefined |= quadratic_forms(contrasts, self.matrix - self.rounding) < 0
        return undefined

    def variances(self, contrasts: Array) -> Array:
        """Each contrast's variance, without the matrix between them."""
        variances = np.maximum(quadratic_forms(contrasts, self.matrix), 0)
        return np.where(self.undefined(contrasts), np.nan, variances)

    def between(self, contrasts: Array) -> Array:
        """The contrasts' covariance matrix."""
        matrix = contrasts @ self.matrix @ contrasts.T
        undefined = self.undefined(contrasts)
        return np.where(undefined[:, None] | undefined, np.nan, (matrix + matrix.T) / 2)

    def for_joint_test(self, contrasts: Array) -> Array:
        """The matrix in a Wald statistic."""
        return self.between(contrasts)
