"""The allowance for an estimated covariance: Satterthwaite's df, and Kenward and Roger's (1997)."""

from dataclasses import dataclass

import numpy as np

from gee.base.arrays import Array, spans
from gee.base.errors import UntestableError
from gee.repeated.likelihood import Likelihood
from gee.repeated.reml import Optimum
from gee.repeated.subjects import Subjects
from gee.sandwich.df import JointDF
from gee.sandwich.solution import Offer

CHUNK_VALUES = 1_000_000
ALL_OF_IT = 1 - 1e-6


@dataclass(frozen=True, eq=False)
class ModelDF:
    """Along `axes`, θ̂'s estimated covariance is I + Σ zₖ errorsₖ, with z about standard normal."""

    axes: Array
    errors: Array
    basis: Array

    @property
    def label(self) -> str:
        return "Satterthwaite df"

    def each(self, contrasts: Array) -> Array:
        return self._along_axes(contrasts @ self.axes)

    def joint(self, contrasts: Array) -> JointDF:
        """Fai and Cornelius (1996), on the principal axes in the user's own coefficients."""
        _, triangle = np.linalg.qr(np.linalg.solve(self.basis.T, contrasts.T))
        orthonormal = np.linalg.solve(triangle.T, contrasts)
        df = self._along_axes(np.linalg.svd(orthonormal @ self.axes, full_matrices=False)[2])
        if df.min() <= 2:
            return JointDF(float(df.min()))
        return JointDF(float(2 + 1 / np.mean(1 / (df - 2))))

    def _along_axes(self, rows: Array) -> Array:
        unit = rows / np.linalg.norm(rows, axis=1, keepdims=True)
        count, size, _ = self.errors.shape
        spread = np.empty(len(unit))
        for part in spans(len(unit), CHUNK_VALUES // (count * size)):
            shifts = np.einsum("kpc,cp->kc", self.errors @ unit[part].T, unit[part])
            spread[part] = np.square(shifts).sum(axis=0)
        return 2 / spread


class KenwardRogerDF(ModelDF):
    """For one contrast they are Satterthwaite's. For several, F is scaled to match two moments."""

    @property
    def label(self) -> str:
        return "Kenward-Roger df"

    def joint(self, contrasts: Array) -> JointDF:
        q = len(contrasts)
        if q == 1:
            return JointDF(float(self.each(contrasts)[0]))
        unit = np.linalg.qr((contrasts @ self.axes).T)[0]
        errors = unit.T @ self.errors @ unit
        # The names are those of the paper.
        a1 = np.square(np.einsum("kss->k", errors)).sum()
        a2 = np.vdot(errors, errors)
        if a2 < ALL_OF_IT * q:
            b = (a1 + 6 * a2) / (2 * q)
            g = ((q + 1) * a1 - (q + 4) * a2) / ((q + 2) * a2)
            c1, c2, c3 = np.array([g, q - g, q + 2 - g]) / (3 * q + 2 * (1 - g))
            mean = 1 / (1 - a2 / q)
            precision = mean**2 * (1 - c2 * b) ** 2 * (1 - c3 * b) / (1 + c1 * b)  # 1/(qρ)
            df = 4 + (q + 2) * precision / (1 - precision)
            if df > 2:
                return JointDF(float(df), factor=float(df / (mean * (df - 2))))
        raise UntestableError(
            f"Cannot test {q} restrictions at once: there are too few subjects for Kenward and "
            "Roger's approximation. Test fewer at a time, or use a simpler `corr`."
        )


def own_covariances(likelihood: Likelihood, optimum: Optimum, basis: Array) -> dict[str, Offer]:
    """`naive`, and before it `kr` if the likelihood is restricted."""
    axes = optimum.profile.axes
    root = np.linalg.cholesky(optimum.covariance)
    errors = np.tensordot(root.T, optimum.derivatives.products[:, :-1, :-1], 1)
    naive = Offer("model-based", axes @ axes.T, ModelDF(axes, errors, basis))
    if not likelihood.restricted:
        return {"naive": naive}
    # Without the covariance's second derivatives, this does not depend on its parameters' form.
    stacked = errors.reshape(-1, len(axes))
    added = _second_order(likelihood, optimum) - stacked.T @ stacked
    adjusted = axes @ (np.eye(len(axes)) + added + added.T) @ axes.T
    dof = KenwardRogerDF(axes, errors, basis)
    return {"kr": Offer("Kenward-Roger", adjusted, dof), "naive": naive}


def _second_order(likelihood: Likelihood, optimum: Optimum) -> Array:
    """The expectation of Σ Aᵀ δV W δV A, where δV is the error in a subject's covariance."""
    matrices = likelihood.matrices
    profile = optimum.profile
    n_visits = len(matrices.used)
    covariance = optimum.covariance.reshape(*matrices.shape, *matrices.shape)
    forms = []
    for arm, own in enumerate(profile.parameters):
        slopes = matrices.slopes(own)
        of_entries = (slopes.T @ covariance[arm, :, arm] @ slopes).reshape((n_visits,) * 4)
        forms.append(of_entries.swapaxes(1, 2).reshape(n_visits**2, -1))

    def one(subjects: Subjects) -> Array:
        inverses, solved = profile.solved(subjects)
        middle = (inverses.reshape(len(inverses), -1) @ forms[subjects.arm]).reshape(inverses.shape)
        design = solved[:, :, :-1]
        return np.tensordot(design, middle[subjects.pattern] @ design, axes=([0, 1], [0, 1]))

    return likelihood.subjects.total(one)
