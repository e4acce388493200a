"""The sampling distribution of estimates: its shape, and draws from it."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from gee.base.arrays import Array, diagonal_scale, matrix_power
from gee.inference.quantities import Quantities

NEGLIGIBLE_VARIANCE = 1e-13  # As a share of the largest, in the solver's coordinates.
INDEPENDENT = 1e-12  # The least `independence` that rounding error cannot explain.
MAX_DISTORTION = 1.5  # How much more than any term a contrast may be widened.
DETERMINED = 0.3  # The share of a term's standard error that the later terms leave.


@dataclass(frozen=True, eq=False)
class Spread:
    """Errors of the form `axes @ (s * (root @ z))`, with z standard normal.

    Each multiple s gives one axis its t tails. The covariance is only ever held as a root, as the
    matrix itself has lost the digits that matter for columns such as year and year².
    """

    axes: Array
    root: Array
    df: Array

    @classmethod
    def of(cls, quantities: Quantities, rows: Array, root: Array | None = None) -> "Spread":
        """The spread of these rows, whose standard errors must be above zero.

        `root` is that of another covariance for them than their own.

        The axes are the quantities themselves. But where an intercept cancels against several
        covariates far from zero, unequal multiples would undo that and inflate every prediction.
        There, a term that the later ones nearly determine has what they leave of it as its axis.
        """
        if root is None:
            root = covariance_root(quantities)[rows]
        df = quantities.df[rows]
        plain = cls(np.eye(len(rows)), root, df)
        if len(set(df)) < 2 or independence(root) < INDEPENDENT:
            return plain
        upper = triangular(root[::-1])[::-1, ::-1]
        multiples = t_over_z(df)
        widest = np.linalg.norm(np.linalg.solve(upper, multiples[:, None] * upper), 2)
        if widest <= MAX_DISTORTION * multiples.max():
            return plain
        left = np.diag(upper)
        determined = left < DETERMINED * quantities.se[rows]
        root = np.where(determined[:, None], np.diag(left), upper)
        contrasts = root @ np.linalg.solve(upper, quantities.gradient[rows])
        own = np.fmax(quantities.covariance.dof.each(contrasts), df.min())
        return cls(upper @ np.linalg.inv(root), root, np.where(determined, own, df))

    def widened(self) -> Array:
        """A root of the normal covariance that has the same 95% intervals."""
        return self.axes * t_over_z(self.df) @ self.root

    def draw(self, normal: Array, rng: np.random.Generator) -> Array:
        """(draw, quantity) from z as (draw, axis).

        One uniform sets every χ² scale, so equal df give a multivariate t.
        """
        errors = normal @ self.root.T
        finite = np.isfinite(self.df)
        df, position = np.unique(self.df[finite], return_inverse=True)
        chi2 = special.chdtri(df, rng.random((len(normal), 1)))
        errors[:, finite] /= np.sqrt(chi2 / df)[:, position]
        return errors @ self.axes.T


def asymptotic_draws(quantities: Quantities, count: int, rng: np.random.Generator) -> Array:
    """(draw, quantity), with each margin the t distribution behind its interval."""
    rows = np.flatnonzero(quantities.se > 0)
    spread = Spread.of(quantities, rows)
    errors = spread.draw(rng.standard_normal((count, spread.root.shape[1])), rng)
    return _shifted(quantities, rows, errors)


def rescaled_draws(quantities: Quantities, resampled: Array, rng: np.random.Generator) -> Array:
    """Resampled values, with their own shape but the spread of the quantities' intervals."""
    linear = quantities.linear()
    rows = np.flatnonzero(quantities.se > 0)
    multiples = (quantities.scale.link(resampled) - linear.values)[:, rows] / linear.se[rows]
    spread = Spread.of(quantities, rows)
    loadings = spread.axes @ spread.root / quantities.se[rows, None]
    along_axes = np.linalg.lstsq(loadings, multiples.T)[0]
    standard = matrix_power(np.atleast_2d(np.cov(along_axes)), -0.5) @ along_axes
    return _shifted(quantities, rows, spread.draw(standard.T, rng))


def _shifted(quantities: Quantities, rows: Array, errors: Array) -> Array:
    multiples = np.zeros((len(errors), len(quantities.values)))
    multiples[:, rows] = errors / quantities.se[rows]
    return quantities.shifted(multiples)


def t_over_z(df: Array) -> Array:
    """How much wider a 95% t interval is than the normal one."""
    return special.stdtrit(df, 0.975) / special.ndtri(0.975)


def covariance_root(quantities: Quantities) -> Array:
    """F with F Fᵀ the covariance. Rows whose standard error is NaN mean nothing."""
    matrix = quantities.covariance.matrix
    sd = diagonal_scale(matrix)
    variances, directions = np.linalg.eigh(matrix / np.outer(sd, sd))
    kept = variances > NEGLIGIBLE_VARIANCE * variances[-1]
    return quantities.gradient * sd @ (directions[:, kept] * np.sqrt(variances[kept]))


def triangular(root: Array) -> Array:
    """The Cholesky factor of F Fᵀ, without forming that product."""
    lower = np.asarray(np.linalg.qr(root.T, mode="r")).T
    return lower * np.where(np.diag(lower) < 0, -1, 1)


def independence(root: Array) -> float:
    """The least spread of a unit combination of the standardised rows: zero if they are tied."""
    lengths = np.linalg.norm(root, axis=1, keepdims=True)
    if len(root) > root.shape[1] or not lengths.all():
        return 0.0
    return float(np.linalg.svd(root / lengths, compute_uv=False)[-1])
