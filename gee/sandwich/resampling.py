"""Covariances and draws from refits under other cluster weights."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import ConvergenceError, DataError, GEEError, show
from gee.base.progress import track
from gee.sandwich.solution import SolvedEquation

MAX_JACKKNIFE_CLUSTERS = 5_000
MAX_FAILED_SHARE = 0.2


def jackknife(solved: SolvedEquation, progress: bool | None) -> Array:
    """(K − 1)/K times the squared shifts of the leave-one-cluster-out refits."""
    count = solved.n_groups
    if count > MAX_JACKKNIFE_CLUSTERS:
        raise DataError(
            f"The jackknife refits once a cluster, and takes at most {MAX_JACKKNIFE_CLUSTERS:,}; "
            f"these data have {count:,}. Use cov='md', its one-step form, or cov='bootstrap'."
        )
    shifts = np.empty((count, len(solved.estimate)))
    for left_out in track(range(count), "Jackknife", progress, count):
        try:
            shifts[left_out] = solved.refit(1.0 * (np.arange(count) != left_out)) - solved.estimate
        except GEEError as error:
            raise ConvergenceError(
                f"The jackknife is not defined: there is no estimate without cluster "
                f"{show(solved.clusters[left_out])}. Choose another `cov`. The cause: {error}"
            ) from error
    return (count - 1) / count * shifts.T @ shifts


def bootstrap(
    solved: SolvedEquation, replicates: int, seed: Any, progress: bool | None
) -> tuple[Array, tuple[str, ...]]:
    """The covariance of refits to clusters drawn with replacement, and any warning."""
    rng, count = np.random.default_rng(seed), solved.n_groups

    def weights() -> Array:
        return np.bincount(rng.integers(count, size=count), minlength=count).astype(float)

    estimates, warnings = _refits(solved, weights, replicates, progress)
    return np.atleast_2d(np.cov(estimates.T)), warnings


def bayesian_bootstrap(
    solved: SolvedEquation, replicates: int, seed: Any, progress: bool | None
) -> tuple[Array, tuple[str, ...]]:
    """Refits under flat Dirichlet cluster weights, and any warning."""
    rng, flat = np.random.default_rng(seed), np.ones(solved.n_groups)
    return _refits(solved, lambda: len(flat) * rng.dirichlet(flat), replicates, progress)


def _refits(
    solved: SolvedEquation, weights: Callable[[], Array], replicates: int, progress: bool | None
) -> tuple[Array, tuple[str, ...]]:
    estimates, failed = np.empty((replicates, len(solved.estimate))), 0
    for replicate in track(range(replicates), "Bootstrap", progress, replicates):
        while True:
            try:
                estimates[replicate] = solved.refit(weights())
                break
            except GEEError as error:
                failed += 1
                if failed > MAX_FAILED_SHARE * replicates:
                    raise ConvergenceError(
                        f"The bootstrap is not reliable here: {failed} of {replicate + failed} "
                        f"resamples had no estimate. Use the default method. One cause: {error}"
                    ) from error
    warning = (
        f"{failed} of {replicates + failed} bootstrap resamples had no estimate and were drawn "
        "again, so the spread may be too small."
    )
    return estimates, (warning,) if failed else ()
