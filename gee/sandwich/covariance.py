"""A covariance, with the degrees of freedom and the influence that go with it."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import orth, solve_triangular

from gee.base.arrays import Array, quadratic_forms
from gee.sandwich.df import DegreesOfFreedom
from gee.sandwich.influence import Influence

NOTHING_LEFT = 1e-7  # As a share of a contrast's length.


@dataclass(frozen=True, eq=False)
class BlindDirections:
    """Directions in which one cluster alone sets the estimate, so no sandwich sees its variance.

    `directions` are columns. A contrast's part in them is rounding error below its form in `noise`.
    """

    directions: Array
    noise: Array

    def loaded(self, contrasts: Array) -> Array:
        """Which contrasts have a part in these directions."""
        part = np.square(contrasts @ self.directions).sum(axis=1)
        return part > quadratic_forms(contrasts, self.noise)

    def removed(self, contrasts: Array) -> Array:
        """The contrasts without their part in these directions, which adds to no sandwich."""
        root = np.linalg.cholesky(self.noise)
        blind = solve_triangular(root, self.directions, lower=True)
        if not np.allclose(blind.T @ blind, np.eye(blind.shape[1])):
            blind = orth(blind)
        whole = contrasts @ root
        rest = whole - whole @ blind @ blind.T
        rest -= rest @ blind @ blind.T  # Again, for what rounding left.
        rest[np.linalg.norm(rest, axis=1) < NOTHING_LEFT * np.linalg.norm(whole, axis=1)] = 0
        return solve_triangular(root, rest.T, lower=True, trans="T").T


@dataclass(frozen=True)
class Method:
    """A covariance estimator, and what it implies for an equation that is stacked on it.

    Attributes:
        power: The power of I − H that corrects such an equation's scores.
        fixed_df: Whether the user chose one df for every contrast, which then holds for it too.
        reason: Why `auto` chose it; empty if the user did.
        description: What a solution calls a covariance of its own.
    """

    name: str
    power: float = 0.0
    fixed_df: bool = True
    reason: str = ""
    description: str = ""


@dataclass(frozen=True, eq=False)
class Covariance:
    """The covariance of the solver's parameters. Every output asks it about contrasts.

    Attributes:
        influence: Each cluster's part. Its squares sum to `matrix`, or to less.
        rounding: A variance below this matrix's is zero but for rounding.
        remote: Whether the df come from data on other machines, which may go away.
        working: A multiple of what `matrix` would be under a working model, without its noise.
    """

    method: Method
    matrix: Array
    dof: DegreesOfFreedom
    influence: Influence | None = None
    blind: BlindDirections | None = None
    rounding: Array | None = None
    warnings: tuple[str, ...] = ()
    remote: bool = False
    working: Array | None = None

    @property
    def n_own(self) -> int:
        """The number of parameters before any that are stacked on them."""
        return len(self.matrix)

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

    def f_test(self, contrasts: Array) -> tuple[float, float]:
        """The factor on that statistic over q, and the denominator df of its F."""
        return self.dof.joint(contrasts).f_test(len(contrasts))

    def without_negligible(self, contrasts: Array, variances: Array) -> Array:
        """The contrasts, without any stacked equation that adds less than these variances."""
        return contrasts
