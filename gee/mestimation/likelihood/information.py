"""White's test that the squared scores equal the information, as they do if the model is right.

A row's indicators are the distinct entries of ssᵀ + ∂s/∂θ, for its score s.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gee.base.arrays import Array, Seed, gram, inverse_root, quadratic_forms
from gee.base.errors import ConvergenceError, DataError, GEEError
from gee.base.parts import Parts
from gee.base.progress import track
from gee.inference.wald import JointTest
from gee.mestimation.likelihood.derivatives import Likelihood
from gee.mestimation.likelihood.maximum import maximize
from gee.mestimation.likelihood.simulated import Simulator
from gee.mestimation.likelihood.solution import LikelihoodSolution
from gee.sandwich.averages import Averages, Totals
from gee.sandwich.resampling import MAX_FAILED_SHARE
from gee.sandwich.solution import Input
from gee.sandwich.stack import with_inputs

MAX_VALUES = 50_000_000  # Rows times distinct entries of the information.
REDUNDANT = 1e-6  # The variance of an indicator beside its regression on the scores.
SLOPE_STEP = 2e-3  # In one row's standard errors.
REFIT_TOLERANCE = 1e-4
RANK_TOLERANCE = 1e-10
SINGULAR = 1e14
TIED = 1 - 1e-9


@dataclass(frozen=True, repr=False)
class InformationTest(JointTest):
    """White's information-matrix test. `p_value` is the bootstrap's, and not that of `chi2`.

    Attributes:
        method: Which bootstrap it was.
    """

    method: str

    def __repr__(self) -> str:
        return f"{super().__repr__()} ({self.method})"


def information_test(
    solution: LikelihoodSolution,
    simulate: Simulator,
    replicates: int,
    seed: Seed,
    progress: bool | None,
) -> InformationTest:
    """The test against simulated data and, with clusters, also against resampled ones."""
    size = len(solution.estimate)
    if solution.n_obs * size * (size + 1) // 2 > MAX_VALUES:
        raise DataError(
            f"The information test takes up to {MAX_VALUES:,} rows times entries of the "
            "information. Run it on a sample of the data."
        )
    solution.require_unchanged()
    basis = _whitened(solution, -solution.slope)
    scores, indicators = _indicators(solution.likelihood, solution.theta, basis)
    varying = _varying(scores, indicators, solution.n_groups)
    gap = indicators.mean(axis=0) @ varying
    influence = _influence(solution, basis, indicators, varying)
    chi2 = _studentized(influence + gap / len(influence))

    rng = np.random.default_rng(seed)

    def rounds() -> Iterator[int]:
        return track(range(replicates), "Bootstrap", progress, replicates)

    simulated = [_simulated_gap(solution, simulate(rng)) for _ in rounds()]
    p_value = _among_simulated(gap, simulated, varying)
    method = "parametric bootstrap"
    if solution.n_groups < solution.n_obs:
        p_value = max(p_value, _among_resampled(chi2, influence, rounds(), rng))
        method = "parametric and cluster bootstrap"
    return InformationTest(chi2 / len(gap), chi2, len(gap), np.inf, p_value, method)


def _whitened(solution: LikelihoodSolution, information: Array) -> Array:
    """Directions along which one row's information is I, given the whole in the fit's basis."""
    return solution.basis @ inverse_root(information / solution.n_obs).T


def _indicators(likelihood: Likelihood, theta: Array, basis: Array) -> tuple[Array, Array]:
    """Each row's scores and indicators."""
    with np.errstate(all="ignore"):
        scores, columns = likelihood.row_derivatives(theta, basis)
        entries = [
            column[:, j:] + scores[:, j:] * scores[:, [j]] for j, column in enumerate(columns)
        ]
    return scores, np.hstack(entries)


def _varying(scores: Array, indicators: Array, n_groups: int) -> Array:
    """Combinations of the indicators. One that the scores make up is zero at any estimate."""
    _require_finite(indicators)
    novel = indicators - scores @ np.linalg.lstsq(scores, indicators, rcond=1e-8)[0]
    variances, vectors = np.linalg.eigh(gram(novel.T) / len(novel))
    varying = vectors[:, variances > REDUNDANT]
    df = varying.shape[1]
    if not df:
        raise DataError("This model's information equality holds on any data: nothing to test.")
    if n_groups < df + 2:
        raise DataError(
            f"The test has {df} df, so it needs more than {n_groups} clusters. "
            "Compare the two standard errors in the summary instead."
        )
    return varying


def _influence(
    solution: LikelihoodSolution, basis: Array, indicators: Array, varying: Array
) -> Array:
    """Each cluster's on the indicators' means, which are stacked on the equation for θ."""
    grouping = solution.grouping
    sums = grouping.sums(indicators @ varying)
    sizes = np.broadcast_to(grouping.sums(np.ones((solution.n_obs, 1))), sums.shape)
    means = Averages.of(Parts([Totals(grouping.labels, np.arange(len(sums)), sums, sizes)]))

    def means_at(move: Array) -> Array:
        _, moved = _indicators(solution.likelihood, solution.theta + move, basis)
        return moved.mean(axis=0) @ varying

    moves = SLOPE_STEP * basis
    changes = np.column_stack([means_at(move) - means_at(-move) for move in moves.T])
    _require_finite(changes)
    sensitivity = changes @ np.linalg.solve(2 * moves, solution.basis)
    influence = with_inputs(means.influence(0), [Input(solution.scores, sensitivity)])
    return influence.frame().to_numpy()


def _require_finite(values: Array) -> None:
    if not np.isfinite(values).all():
        raise DataError("The estimate is too near a boundary for the test. Hold it with `fixed`.")


def _simulated_gap(solution: LikelihoodSolution, likelihood: Likelihood) -> Array | None:
    """The indicators' means on other data; None if those have no estimate."""
    search = replace(solution.search, tol=REFIT_TOLERANCE)
    if not np.isfinite(likelihood.at(solution.theta)).all():
        return None
    try:
        local = maximize(likelihood, solution.theta, search, solution.basis)
    except GEEError:
        return None
    # In the fit's own basis, so that each entry means what it does for the data.
    change = np.linalg.solve(local.basis, solution.basis)
    basis = _whitened(solution, change.T @ local.information @ change)
    _, indicators = _indicators(likelihood, local.theta, basis)
    return indicators.mean(axis=0) if np.isfinite(indicators).all() else None


def _among_simulated(gap: Array, simulated: list[Array | None], varying: Array) -> float:
    drawn = [each @ varying for each in simulated if each is not None]
    if len(drawn) < (1 - MAX_FAILED_SHARE) * len(simulated):
        raise ConvergenceError(
            f"Only {len(drawn)} of {len(simulated)} simulated data sets had an estimate, so the "
            "bootstrap is not reliable here. Hold a parameter with `fixed`."
        )
    # One sample measures its own high moments badly, so the simulated ones set the metric.
    points = np.array([gap, *drawn])
    points -= points.mean(axis=0)
    distances = quadratic_forms(points, np.linalg.pinv(gram(points.T), rcond=RANK_TOLERANCE))
    return float(np.mean(distances >= TIED * distances[0]))


def _among_resampled(
    observed: float, influence: Array, rounds: Iterator[int], rng: np.random.Generator
) -> float:
    count = len(influence)
    centred = influence - influence.mean(axis=0)
    drawn = [_studentized(centred[rng.integers(count, size=count)]) for _ in rounds]
    return float(np.mean(np.array([observed, *drawn]) >= observed))


def _studentized(parts: Array) -> float:
    """Hotelling's statistic for the mean of the clusters' parts."""
    mean = parts.mean(axis=0)
    cov = np.atleast_2d(np.cov(parts.T))
    if np.linalg.cond(cov) > SINGULAR:
        return np.inf
    return float(len(parts) * mean @ np.linalg.solve(cov, mean))
