"""White's test that the squared scores equal the information, as they do if the model is right."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from gee.base.arrays import Array, gram, inverse_root, quadratic_forms
from gee.base.errors import ConvergenceError, DataError, GEEError
from gee.base.progress import track
from gee.inference.wald import JointTest
from gee.mestimation.likelihood import Likelihood, maximize
from gee.mestimation.likelihood_solution import LikelihoodSolution
from gee.mestimation.user_model import Grouping
from gee.sandwich.resampling import MAX_FAILED_SHARE

MAX_VALUES = 50_000_000  # Rows times distinct entries of the information.
REDUNDANT = 1e-6
Simulator = Callable[[np.random.Generator], Likelihood]


@dataclass(frozen=True, repr=False)
class InformationTest(JointTest):
    """White's information-matrix test. `p_value` is the bootstrap's, unless there was none.

    Attributes:
        asymptotic_p_value: That of `chi2` on `df_num` df, far too small in small samples.
        method: Which bootstrap it was, or `"asymptotic"`.
    """

    asymptotic_p_value: float
    method: str

    def __repr__(self) -> str:
        return f"{super().__repr__()} ({self.method})"


def information_test(
    solution: LikelihoodSolution,
    simulate: Simulator | None,
    resample: bool,
    replicates: int,
    seed: Any,
    progress: bool | None,
) -> InformationTest:
    """The test against data from `simulate`, against resampled clusters, or against both."""
    size = len(solution.estimate)
    if solution.n_obs * size * (size + 1) // 2 > MAX_VALUES:
        raise DataError(
            f"The information test takes up to {MAX_VALUES:,} rows times entries of the "
            "information. Run it on a sample of the data."
        )
    basis = solution.basis @ inverse_root(-solution.slope / solution.n_obs).T
    indicators, influence, kept = _influence(solution, basis)
    test = JointTest.of(_studentized(influence), kept.shape[1])
    p_values, rng = {}, np.random.default_rng(seed)

    def rounds() -> Iterator[int]:
        return track(range(replicates), "Bootstrap", progress, replicates)

    if replicates and simulate:
        drawn = [_simulated(solution, simulate(rng)) for _ in rounds()]
        p_values["parametric"] = _among_simulated(indicators.mean(axis=0), drawn, kept)
    if replicates and resample:
        # With no simulation to hold it back, allowing for the estimation of θ rejects too often.
        forms = [influence] if simulate else [influence, solution.grouping.sums(indicators @ kept)]
        p_values["cluster"] = max(_among_resampled(each, rounds(), rng) for each in forms)
    return InformationTest(
        **vars(replace(test, p_value=max(p_values.values(), default=test.p_value))),
        asymptotic_p_value=test.p_value,
        method=f"{' and '.join(p_values)} bootstrap" if p_values else "asymptotic",
    )


def clustered_ranks(values: Array, grouping: Grouping) -> Callable[[np.random.Generator], Array]:
    """A source of uniform values that are as alike within clusters as the ranks of `values`."""
    from scipy.stats import rankdata  # Slow to import.

    scores = ndtri(rankdata(values) / (len(values) + 1))
    sums, sizes, squares = (
        grouping.sums(scores),
        grouping.sums(np.ones(len(values))),
        scores @ scores,
    )
    shared = np.clip((sums @ sums - squares) / squares * len(values) / (sizes @ (sizes - 1)), 0, 1)

    def draw(rng: np.random.Generator) -> Array:
        common = grouping.spread(rng.standard_normal(len(sizes)))
        return ndtr(shared**0.5 * common + (1 - shared) ** 0.5 * rng.standard_normal(len(values)))

    return draw


def _among_simulated(gaps: Array, simulated: list[Array | None], kept: Array) -> float:
    drawn = [each for each in simulated if each is not None]
    if len(drawn) < (1 - MAX_FAILED_SHARE) * len(simulated):
        raise ConvergenceError(
            f"Only {len(drawn)} of {len(simulated)} simulated data sets had an estimate, so the "
            "bootstrap is not reliable here. Hold a parameter with `fixed`, or pass replicates=0."
        )
    # One sample measures its own high moments badly, so the simulated ones set the metric.
    points = np.array([gaps, *drawn]) @ kept
    points -= points.mean(axis=0)
    distances = quadratic_forms(points, np.linalg.pinv(gram(points.T), rcond=1e-10))
    return float(np.mean(distances >= distances[0] * (1 - 1e-9)))


def _among_resampled(parts: Array, rounds: Iterator[int], rng: np.random.Generator) -> float:
    centred, observed = parts - parts.mean(axis=0), _studentized(parts)
    drawn = [_studentized(centred[rng.integers(len(parts), size=len(parts))]) for _ in rounds]
    return float(np.mean(np.array([observed, *drawn]) >= observed))


def _studentized(parts: Array) -> float:
    mean, cov = parts.mean(axis=0), np.atleast_2d(np.cov(parts.T))
    if np.linalg.cond(cov) > 1e14:
        return np.inf
    return float(len(parts) * mean @ np.linalg.solve(cov, mean))


def _indicators(likelihood: Likelihood, theta: Array, basis: Array) -> tuple[Array, Array]:
    """Each row's scores, and the distinct entries of its ssᵀ + H."""
    with np.errstate(all="ignore"):
        scores, columns = likelihood.row_derivatives(theta, basis)
        entries = [c[:, j:] + scores[:, j:] * scores[:, [j]] for j, c in enumerate(columns)]
    return scores, np.hstack(entries)


def _influence(solution: LikelihoodSolution, basis: Array) -> tuple[Array, Array, Array]:
    """The rows' indicators, each cluster's part in their sum, and the combinations that vary."""
    likelihood, theta, step = solution.likelihood, solution.local.theta, 2e-3
    scores, indicators = _indicators(likelihood, theta, basis)

    def mean_at(move: Array) -> Array:
        return _indicators(likelihood, theta + move, basis)[1].mean(axis=0)

    # The information is I in this basis, so a row moves θ by its score.
    slopes = np.array([mean_at(step * each) - mean_at(-step * each) for each in basis.T])
    rows = indicators + scores @ slopes / (2 * step)
    if not np.isfinite(rows).all():
        raise DataError("The estimate is too near a boundary for the test. Hold it with `fixed`.")
    # An indicator that is a combination of the scores is zero at any estimate.
    novel = indicators - scores @ np.linalg.lstsq(scores, indicators, rcond=1e-8)[0]
    values, vectors = np.linalg.eigh(gram(novel.T) / len(novel))
    kept = vectors[:, values > REDUNDANT]
    if not kept.size:
        raise DataError("This model's information equality holds on any data: nothing to test.")
    if solution.n_groups < kept.shape[1] + 2:
        raise DataError(
            f"The test has {kept.shape[1]} df, so it needs more than {solution.n_groups} clusters. "
            "Compare the two standard errors in the summary instead."
        )
    return indicators, solution.grouping.sums(rows @ kept), kept


def _simulated(solution: LikelihoodSolution, likelihood: Likelihood) -> Array | None:
    try:
        local = maximize(
            likelihood, solution.local.theta, replace(solution.search, tol=1e-4), solution.basis
        )
    except GEEError:
        return None
    # In the fit's own basis, so that each entry means what it does for the data.
    change = np.linalg.solve(local.basis, solution.basis)
    information = change.T @ local.information @ change / len(local.values)
    gaps = _indicators(likelihood, local.theta, solution.basis @ inverse_root(information).T)[1]
    return gaps.mean(axis=0) if np.isfinite(gaps).all() else None
