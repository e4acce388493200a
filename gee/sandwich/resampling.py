"""Covariances and draws from refits under other cluster weights."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from gee.base.arrays import Array, Seed, spans
from gee.base.errors import ConvergenceError, DataError, GEEError, show
from gee.base.progress import track
from gee.sandwich.influence import Batch, Influence
from gee.sandwich.solution import Solution

MAX_JACKKNIFE_CLUSTERS = 5_000
MAX_FAILED_SHARE = 0.2


def jackknife(solution: Solution, progress: bool | None) -> Influence:
    """Each cluster's influence, from the refit that leaves it out."""
    if not solution.smooth:
        raise DataError(
            "The jackknife is inconsistent for equations with steps, as it is for a median: its "
            "variance stays wrong however large the sample. Use the default covariance, "
            "cov='md' or cov='bootstrap'."
        )
    copies = solution.copies
    count = len(copies)
    if count > MAX_JACKKNIFE_CLUSTERS:
        raise DataError(
            f"The jackknife refits once a cluster, and takes at most {MAX_JACKKNIFE_CLUSTERS:,}; "
            f"these data have {count:,}. Use cov='md', its one-step form, or cov='bootstrap'."
        )
    _require_ids(solution)
    labels = solution.labels

    def shift(weights: Array) -> Array:
        estimates = solution.quick_refits(weights)
        for row in np.flatnonzero(np.isnan(estimates).any(axis=1)):
            estimates[row] = solution.jackknife_refit(weights[row])
        return solution.estimate - estimates

    leave_out = solution.clustering.deletion(labels, copies, shift)

    def influence_of(clusters: Array) -> Array:
        try:
            return leave_out(clusters)
        except GEEError as error:
            if len(clusters) > 1:  # One at a time, to name the cluster.
                return np.vstack([influence_of(each) for each in clusters[:, None]])
            raise ConvergenceError(
                f"The jackknife is not defined: there is no estimate without cluster "
                f"{show(labels[clusters[0]])}. Choose another `cov`. The cause: {error}"
            ) from error

    shifts = np.empty((count, len(solution.estimate)))
    batches = spans(count, solution.batch_size)
    for batch in track(batches, "Jackknife", progress, len(batches)):
        shifts[batch] = influence_of(np.arange(batch.start, batch.stop))

    def in_place_of(scores: Batch) -> Batch:
        return replace(scores, values=shifts[labels.get_indexer(scores.index())])

    scores = solution.scores
    return replace(scores, batches=scores.batches.lazy_map(in_place_of))


def bootstrap(
    solution: Solution, replicates: int, seed: Seed, progress: bool | None
) -> tuple[Array, tuple[str, ...]]:
    """The covariance of refits to clusters drawn with replacement, and any warning."""
    rng = np.random.default_rng(seed)
    weights = solution.clustering.resampler(solution.labels, solution.copies, rng)
    estimates, warnings = _refits(solution, weights, replicates, progress)
    return np.atleast_2d(np.cov(estimates.T)), warnings


def bayesian_bootstrap(
    solution: Solution, replicates: int, rng: np.random.Generator
) -> tuple[Array, tuple[str, ...]]:
    """Refits under flat Dirichlet cluster weights, and any warning."""
    copies = solution.copies
    return _refits(solution, lambda: solution.n_groups * rng.dirichlet(copies), replicates, None)


def _refits(
    solution: Solution, weights: Callable[[], Array], replicates: int, progress: bool | None
) -> tuple[Array, tuple[str, ...]]:
    _require_ids(solution)
    estimates: list[Array] = []
    failed = 0
    batches = spans(replicates, solution.batch_size)
    for batch in track(batches, "Bootstrap", progress, len(batches)):
        while len(estimates) < batch.stop:
            drawn = np.array([weights() for _ in range(batch.stop - len(estimates))])
            quick = solution.quick_refits(drawn)
            unsolved = np.isnan(quick.sum(axis=1))
            for row, own in enumerate(drawn):
                try:
                    estimates.append(solution.refit(own) if unsolved[row] else quick[row])
                except GEEError as error:
                    failed += 1
                    if failed > MAX_FAILED_SHARE * replicates:
                        raise ConvergenceError(
                            f"The bootstrap is not reliable here: {failed} of "
                            f"{len(estimates) + failed} resamples had no estimate. Use the "
                            f"default method. One cause: {error}"
                        ) from error
    warning = (
        f"{failed} of {replicates + failed} bootstrap resamples had no estimate and were drawn "
        "again, so the spread may be too small."
    )
    return np.array(estimates), (warning,) if failed else ()


def _require_ids(solution: Solution) -> None:
    if not solution.labels.is_unique:
        raise DataError("Resampling data in partitions needs `groups`. Name a column of ids.")
