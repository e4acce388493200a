"""Newton's method for the covariance's parameters, and the reasons why there may be no estimate."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from gee.base.arrays import Array, gram
from gee.base.errors import ConvergenceError, show
from gee.repeated.likelihood import Derivatives, Likelihood, Profile
from gee.repeated.matrices import Matrices
from gee.repeated.structures import SIMPLER
from gee.repeated.subjects import Subjects

TOLERANCE = 1e-7  # The last step, in standard errors.
NEAR = 1e-3  # So short a step is taken even if the deviance cannot show that it is better.
MAX_STEP = 2.0  # In a log variance or a correlation.
MAX_HALVINGS = 30
SINGULAR = 1e-7  # The smallest eigenvalue of a correlation matrix.
UNDETERMINED = 1e-8  # The share of a parameter's information that the mean must leave.
NO_VARIANCE = 1e-20  # As a share of the largest.


@dataclass(frozen=True, eq=False)
class Optimum:
    profile: Profile
    derivatives: Derivatives
    iterations: int

    @property
    def covariance(self) -> Array:
        """That of the parameters, from their observed information."""
        return 2 * np.linalg.inv(self.derivatives.observed)


def maximize(likelihood: Likelihood, max_iter: int, start: Array | None = None) -> Optimum:
    """The estimate, or a `ConvergenceError` that names a simpler structure."""
    matrices = likelihood.matrices
    variances, correlations = _moments(likelihood)
    if start is None:
        start = np.array(
            [matrices.start(*arm) for arm in zip(variances, correlations, strict=True)]
        )
    profile = likelihood.profile(start)
    for iteration in range(1, max_iter + 1):
        derivatives = likelihood.derivatives(profile)
        if iteration == 1:
            _require_determined(matrices, derivatives)
        # Away from the maximum, the observed information need not be positive definite.
        _, step, curved_away = lapack.dposv(derivatives.observed, -derivatives.gradient)
        if curved_away:
            step = np.linalg.lstsq(derivatives.expected, -derivatives.gradient)[0]
        length = np.sqrt(abs(step @ derivatives.gradient) / 2)
        if length < TOLERANCE and not curved_away:
            return Optimum(profile, derivatives, iteration)
        profile = _advance(likelihood, profile, step.reshape(matrices.shape), length < NEAR)
    raise _failure(matrices, f"its estimate did not converge in {max_iter} iterations")


def _advance(likelihood: Likelihood, profile: Profile, step: Array, near: bool) -> Profile:
    matrices = likelihood.matrices
    step = step * MAX_STEP / max(np.abs(step).max(), MAX_STEP)
    for _ in range(MAX_HALVINGS):
        parameters = profile.parameters + step
        if all(_is_valid(matrices, own) for own in parameters):
            try:
                trial = likelihood.profile(parameters)
            except np.linalg.LinAlgError:  # A variance is on its way to zero.
                break
            if near or trial.deviance <= profile.deviance:
                return trial
        step = step / 2
    raise _failure(
        matrices,
        "its estimate runs to the edge of the valid matrices, as when few subjects are left at the "
        "last visits, or one visit's outcomes follow from the others'",
    )


def _is_valid(matrices: Matrices, own: Array) -> bool:
    with np.errstate(invalid="ignore"):
        correlation = matrices.correlation(own)
    return bool(np.isfinite(correlation).all() and np.linalg.eigvalsh(correlation)[0] > SINGULAR)


def _moments(likelihood: Likelihood) -> tuple[Array, Array]:
    """Each arm's variances and correlations of the residuals, from the pairs that it has."""
    matrices = likelihood.matrices

    def one(subjects: Subjects) -> Array:
        sums = np.zeros((2, len(matrices.arms), len(matrices.used), len(matrices.used)))
        sums[0, subjects.arm] = gram(subjects.columns[:, :, -1].T)
        sums[1, subjects.arm] = subjects.seen.T * subjects.counts @ subjects.seen
        return sums

    products, pairs = likelihood.subjects.total(one)
    means = products / np.where(pairs > 0, pairs, np.inf)
    variances = np.einsum("aii->ai", means)
    absent = variances <= NO_VARIANCE * variances.max()
    lacking = absent.all(axis=1, keepdims=True) if matrices.equal_variances else absent
    for arm, visit in np.argwhere(lacking):
        raise ConvergenceError(
            f"The data cannot determine {_named(matrices, arm, visit)}: there are no outcomes, or "
            "the mean fits them exactly, as it does a single row or a change that is always zero "
            "at baseline. Drop those rows, or merge the visit with another."
        )
    spread = np.sqrt(np.where(absent, np.inf, variances))
    return variances, means / (spread[:, :, None] * spread[:, None])


def _require_determined(matrices: Matrices, derivatives: Derivatives) -> None:
    scale = np.sqrt(np.diag(derivatives.known_mean))
    scale = np.where(scale > 0, scale, 1)
    values, vectors = np.linalg.eigh(derivatives.expected / np.outer(scale, scale))
    if values[0] < UNDETERMINED:
        arm, parameter = np.unravel_index(np.abs(vectors[:, 0]).argmax(), matrices.shape)
        named = _named(matrices, int(arm), int(parameter))
        raise _failure(matrices, f"too few subjects, or none, inform {named}")


def _named(matrices: Matrices, arm: int, parameter: int) -> str:
    where = f" for {matrices.by} = {show(matrices.arms[arm])}" if matrices.by else ""
    if parameter >= matrices.n_variances:
        label = matrices.correlations.labels[parameter - matrices.n_variances]
        return f"the correlation ({label}){where}"
    if matrices.equal_variances:
        return f"the variance{where}"
    return f"the variance at the visit {show(matrices.visits[parameter])}{where}"


def _failure(matrices: Matrices, cause: str) -> ConvergenceError:
    name = matrices.structure.name
    remedies = ["one matrix for all, without `by`"] if matrices.by else []
    if SIMPLER[name]:
        remedies.append(f"corr={SIMPLER[name]!r}")
    if not matrices.equal_variances:
        remedies.append("equal_variances=True")
    return ConvergenceError(
        f"The data cannot determine the {name} covariance over visits: {cause}. "
        f"Try {', or '.join(remedies) or 'fewer terms'}."
    )
