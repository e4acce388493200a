"""A sandwich made fit to meet informative priors.

Priors on several terms use the covariance's inverse, which takes the chance correlations of a
sandwich for information. So the sandwich is shrunk towards the working model's covariance (Ledoit
and Wolf 2004), each term gets its own variance back, and all are widened for the noise that is
left. `benchmarks/bayesian_priors.py` measures the coverage.
"""

from collections.abc import Callable

import numpy as np
from scipy.linalg import block_diag, solve_triangular

from gee.base.arrays import Array, matrix_power
from gee.inference.quantities import Quantities
from gee.inference.sampling import covariance_root, triangular
from gee.sandwich.covariance import Covariance
from gee.sandwich.influence import Batch, Influence, times_root
from gee.sandwich.stack import Stacked

# These two were chosen by simulation. To first order, the noise of an unshrunk matrix calls for
# the power 2; shrinking also flattens a dominant direction, such as a subject's level.
UNSHRUNK_POWER = 4
MARGIN_NOISE = 1 / 3  # The share of the noise that comes back with the terms' own variances.
SWEEPS = 3
NO_DISTANCE = 1e-12  # From the target, as a share of the matrix's own square.

Noise = Callable[[Array], float]  # From W to the expected squared error of W S Wᵀ.


def informed_directions(shares: Array) -> float:
    """How many terms inform others, from the share of each one's precision that its prior gives.

    A prior on one term alone needs only that term's own variance, so the largest does not count.
    """
    return float(shares.sum() - shares.max())


def shrunk_root(
    quantities: Quantities, rows: Array, informed: float, n_groups: int | None
) -> Array:
    """A root of these rows' covariance, for priors that inform so many directions."""
    raw = covariance_root(quantities)[rows]
    size = len(rows)
    if size == 1 or not informed:
        return raw
    target = triangular(quantities.gradient[rows] @ _working_root(quantities.covariance))
    # From here on, the coordinates are those in which the target is the identity.
    whitened = solve_triangular(target, raw, lower=True)
    sandwich = whitened @ whitened.T
    sphere = np.eye(size) * np.trace(sandwich) / size
    distance = np.square(sandwich - sphere).sum()
    if distance <= NO_DISTANCE * np.square(sandwich).sum():
        return raw
    contrasts = solve_triangular(target, quantities.gradient[rows], lower=True)
    noise = _noise(quantities, rows, contrasts, sandwich, n_groups)
    explained = noise(np.eye(size)) / distance
    if not explained > 0:
        return raw
    intensity = min(explained, 1) * min(informed, 1)
    shrunk = (1 - intensity) * sandwich + intensity * sphere

    relative = noise(matrix_power(shrunk, -0.5)) / size * (size - 1) / (size + 1)
    relative *= min(2 * informed / (size - 1), 1)
    relative /= max(explained, 1)  # A matrix nearer the target than chance allows is no sandwich.
    variances = np.square(raw).sum(axis=1)
    restored = _with_margins(shrunk, target, variances, (1 + relative) * variances)
    widening = (1 + (1 - intensity) * relative) ** UNSHRUNK_POWER * (1 + MARGIN_NOISE * relative)
    return target @ matrix_power(widening * restored, 0.5)


def _working_root(covariance: Covariance) -> Array:
    """A root of a covariance for the solver's parameters that has none of the sandwich's noise."""
    if isinstance(covariance, Stacked):
        first, *others = covariance.parts
        roots = [_root(each.matrix if each.working is None else each.working) for each in others]
        return block_diag(_working_root(first), *roots)
    if covariance.working is None:  # With no model to go by, the target has no correlations.
        return np.diag(np.sqrt(np.diag(covariance.matrix)))
    return _root(covariance.working)


def _root(matrix: Array) -> Array:
    units = np.sqrt(np.diag(matrix))
    units[units == 0] = 1
    return units[:, None] * matrix_power(matrix / np.outer(units, units), 0.5)


def _noise(
    quantities: Quantities, rows: Array, contrasts: Array, sandwich: Array, n_groups: int | None
) -> Noise:
    """From the influence of independent clusters where it is at hand, or else as a Wishart's."""
    influence = quantities.covariance.influence

    def of_wishart(whitener: Array) -> float:
        matrix = whitener @ sandwich @ whitener.T
        df = min(np.median(quantities.df[rows]), np.inf if n_groups is None else n_groups - 1)
        return (np.trace(matrix) ** 2 + np.square(matrix).sum()) / df

    if type(influence) is not Influence or quantities.covariance.remote:
        return of_wishart

    def of_clusters(whitener: Array) -> float:
        fourth, squares, count = influence.through(whitener @ contrasts).batches.total(_moments)
        return fourth - np.square(squares).sum() / count

    return of_clusters


def _moments(batch: Batch) -> tuple[float, Array, int]:
    lengths = times_root(np.square(batch.values).sum(axis=1), batch.copies)
    values = times_root(batch.values, batch.copies)
    count = len(values) if batch.copies is None else batch.copies.sum()
    return float(lengths @ lengths), values.T @ values, int(count)


def _with_margins(matrix: Array, terms: Array, least: Array, most: Array) -> Array:
    """`matrix`, with the variance of each row of `terms` brought within its limits.

    A step changes one margin and keeps the distribution of the rest given it. Scaling rows and
    columns would undo the cancellation between an intercept and a covariate far from zero.
    """
    matrix = matrix.copy()
    for _ in range(SWEEPS):
        shortfalls = least / np.einsum("ij,ij->i", terms @ matrix, terms)
        for row in np.argsort(-shortfalls):
            covariances = matrix @ terms[row]
            variance = terms[row] @ covariances
            change = np.clip(variance, least[row], most[row]) - variance
            matrix += np.outer(covariances, covariances) * change / variance**2
    return matrix
