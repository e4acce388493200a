"""The Gaussian likelihood of the covariance's parameters, restricted or with θ at its best.

With W the inverse covariance of a subject's visits, and in coordinates where θ̂ has the variance I,
every derivative is a sum over subjects of products of W, A = WX and u = W(y − Xθ̂).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from gee.base.arrays import Array, gram, inverse_root
from gee.base.parts import Parts
from gee.repeated.matrices import Matrices
from gee.repeated.subjects import Subjects, inverse_roots


@dataclass(frozen=True, eq=False)
class Profile:
    """Generalized least squares at these parameters.

    Attributes:
        deviance: −2 log likelihood, but for a constant.
        shift: θ̂, less the origin of the residuals.
        axes: A root of its covariance.
    """

    parameters: Array
    covariances: Array
    deviance: float
    shift: Array
    axes: Array

    def solved(self, subjects: Subjects) -> tuple[Array, Array]:
        """W for each pattern, and [A, u] as (subject, visit, column)."""
        roots = inverse_roots(self.covariances[subjects.arm], subjects.seen)
        inverses = roots.mT @ roots
        change = np.eye(len(self.shift) + 1)
        change[:-1] = np.column_stack([self.axes, -self.shift])
        columns = subjects.columns.reshape(-1, len(change)) @ change
        return inverses, inverses[subjects.pattern] @ columns.reshape(subjects.columns.shape)


class Derivatives(NamedTuple):
    """Those of the deviance, over the parameters of one arm after another.

    Attributes:
        known_mean: The expected Hessian if θ were known.
        products: Σ [A, u]ᵀ V [A, u] for each parameter's derivative V of the covariance. Its first
            columns are the slope of θ̂'s covariance, and the last is minus that of θ̂.
    """

    gradient: Array
    observed: Array
    expected: Array
    known_mean: Array
    products: Array


class _Sums(NamedTuple):
    """One arm's ΣW, its outer products with W, AAᵀ and uuᵀ, and those of [A, u] with itself."""

    inverse: Array
    with_inverse: Array
    with_design: Array
    with_residuals: Array
    cross: Array


@dataclass(frozen=True, eq=False)
class Likelihood:
    subjects: Parts[Subjects]
    matrices: Matrices
    restricted: bool

    def profile(self, parameters: Array) -> Profile:
        return self.at(self.matrices.at(parameters), parameters)

    def at(self, covariances: Array, parameters: Array) -> Profile:
        """The same for any matrices, as (arm, visit, visit)."""

        def one(subjects: Subjects) -> tuple[Array, float]:
            roots = inverse_roots(covariances[subjects.arm], subjects.seen)
            whitened = roots[subjects.pattern] @ subjects.columns
            pivots = np.where(subjects.seen, np.einsum("kii->ki", roots), 1)
            log_determinant = -2 * subjects.counts @ np.log(pivots).sum(axis=1)
            return gram(whitened.reshape(-1, whitened.shape[2]).T), log_determinant

        products, deviance = self.subjects.total(one)
        root = inverse_root(products[:-1, :-1])
        along = root @ products[:-1, -1]
        deviance += products[-1, -1] - along @ along
        if self.restricted:
            deviance -= 2 * np.log(np.diag(root)).sum()
        return Profile(parameters, covariances, float(deviance), root.T @ along, root.T)

    def derivatives(self, profile: Profile) -> Derivatives:
        n_arms = len(self.matrices.arms)
        nothing = (0.0,) * len(_Sums._fields)

        def one(subjects: Subjects) -> tuple[tuple[Array | float, ...], ...]:
            sums = _sums(subjects, *profile.solved(subjects))
            return tuple(sums if arm == subjects.arm else nothing for arm in range(n_arms))

        totals = zip(profile.parameters, self.subjects.total(one), strict=True)
        arms = [self._within_arm(own, _Sums(*sums)) for own, sums in totals]
        gradient, observed, expected, known_mean, products = zip(*arms, strict=True)
        # The arms are tied only through θ̂.
        stacked = np.concatenate(products)
        of_design = self.restricted * gram(stacked[:, :-1, :-1].reshape(len(stacked), -1))
        return Derivatives(
            np.concatenate(gradient),
            block_diag(*observed) - of_design - 2 * gram(stacked[:, :-1, -1]),
            block_diag(*expected) + of_design,
            block_diag(*known_mean),
            stacked,
        )

    def scores(self, profile: Profile, subjects: Subjects) -> Array:
        """Each subject's slope of the log likelihood in its arm's parameters."""
        inverses, solved = profile.solved(subjects)
        solved = solved if self.restricted else solved[:, :, -1:]
        excess = solved @ solved.mT - inverses[subjects.pattern]
        slopes = self.matrices.slopes(profile.parameters[subjects.arm])
        return excess.reshape(len(excess), -1) @ slopes.T / 2

    def _within_arm(self, own: Array, sums: _Sums) -> Derivatives:
        slopes = self.matrices.slopes(own)
        n_visits = len(sums.inverse)

        def traces(outer: Array) -> Array:
            """Σ tr(M V W V′) for each two derivatives V and V′, from Σ vec(W) vec(M)ᵀ."""
            form = outer.reshape((n_visits,) * 4).swapaxes(1, 2).reshape(n_visits**2, -1)
            return slopes @ form @ slopes.T

        width = len(sums.cross) // n_visits
        cross = sums.cross.reshape(n_visits, width, n_visits, width).swapaxes(1, 2)
        counted = slice(None) if self.restricted else slice(-1, None)
        shortfall = sums.inverse - np.einsum("stpp->st", cross[:, :, counted, counted])
        known_mean = traces(sums.with_inverse)
        expected = known_mean - 2 * traces(sums.with_design) if self.restricted else known_mean
        return Derivatives(
            slopes @ shortfall.ravel(),
            2 * traces(sums.with_residuals) - expected + self.matrices.bend(own, shortfall),
            expected,
            known_mean,
            (slopes @ cross.reshape(n_visits**2, -1)).reshape(-1, width, width),
        )


def _sums(subjects: Subjects, inverses: Array, solved: Array) -> _Sums:
    count = len(solved)
    design = solved[:, :, :-1]
    residuals = solved[:, :, -1]
    flat = inverses.reshape(len(inverses), -1)
    each = flat[subjects.pattern].T
    return _Sums(
        np.tensordot(subjects.counts, inverses, 1),
        np.dot(flat.T * subjects.counts, flat),
        np.dot(each, (design @ np.ascontiguousarray(design.mT)).reshape(count, -1)),
        np.dot(each, (residuals[:, :, None] * residuals[:, None]).reshape(count, -1)),
        gram(solved.reshape(count, -1).T),
    )
