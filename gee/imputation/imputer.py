"""Missing outcomes, drawn given those that were seen (Carpenter, Roger and Kenward 2013)."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.formula.parsing import columns_of
from gee.imputation.assumptions import Arms, read_references, read_strategies
from gee.imputation.posterior import Posterior
from gee.imputation.trial import Trial
from gee.inference.means.overlap import require_overlap
from gee.repeated.subjects import distinct_patterns, inverse_roots


class Imputer:
    """Its arrays run over the subjects who lack an outcome."""

    def __init__(self, trial: Trial, arm: Any, strategy: Any, reference: Any) -> None:
        self.trial = trial
        self.strategies = read_strategies(trial, strategy)
        own = trial.predictors()
        matrix = matrix_of_each(trial)
        followed = own
        followed_matrix = matrix
        if (follows := self.strategies != "mar").any():
            arms = Arms.of(trial, arm)
            references = read_references(trial, arms, reference, follows)
            followed = in_arms(trial, arms, references)
            followed_matrix = _matrix_in(arms, references, matrix)
        self._lacking = lacking = np.isnan(trial.y).any(axis=1)
        self._y = trial.y[lacking]
        self._after = trial.after_last[lacking]
        self._own = own[lacking]
        self._assumed = _assumed(self.strategies, own, followed, trial.after_last)[lacking]
        self._matrix = matrix[lacking]
        self._followed_matrix = followed_matrix[lacking]

    def outcomes(self, m: int, rng: np.random.Generator) -> Iterator[Array]:
        """Completed (subject, visit) arrays."""
        posterior = Posterior(self.trial.fit.solution)
        for _ in range(m):
            theta, roots = posterior.draw(rng)
            coefficients = np.append(theta, 1)  # The offset's.
            y = self._fill_gaps(self._own @ coefficients, roots, rng)
            y = self._continue(y, self._assumed @ coefficients, roots, rng)
            completed = self.trial.y.copy()
            completed[self._lacking] = y
            yield completed

    def _fill_gaps(self, mean: Array, roots: Array, rng: np.random.Generator) -> Array:
        """All missing outcomes as if at random: a free draw, moved to agree with those seen."""
        seen = ~np.isnan(self._y)
        free = mean + _times(roots[self._matrix], rng.standard_normal(mean.shape))
        covariances = roots @ roots.mT
        patterns, pattern = distinct_patterns(seen)
        whiten = inverse_roots(covariances[:, None], patterns)
        gains = covariances[:, None] @ whiten.mT @ whiten
        moved = free + _times(gains[self._matrix, pattern], np.where(seen, self._y - free, 0))
        return np.where(seen, self._y, moved)

    def _continue(self, y: Array, mean: Array, roots: Array, rng: np.random.Generator) -> Array:
        """The visits after the last one seen, by the followed arm's regression on those before."""
        matrix = self._followed_matrix
        innovations = _times(np.linalg.inv(roots)[matrix], np.where(self._after, 0, y - mean))
        innovations = np.where(self._after, rng.standard_normal(y.shape), innovations)
        return np.where(self._after, mean + _times(roots[matrix], innovations), y)


def in_arms(trial: Trial, arms: Arms, codes: Array) -> Array:
    """The predictors that the subjects would have in the arms with these codes."""
    model = trial.fit.regressions()[0]
    if arms.name not in columns_of(model.response.design.formula.factors.values()):
        raise DataError(
            f"The formula has no term in {arms.name}, so it gives no means for another arm. Pass "
            "the column that the formula uses as `arm`."
        )
    try:
        require_overlap(model, [arms.name], [])
    except DataError as error:
        raise DataError(
            f"Another of the formula's columns is tied to {arms.name}, so a subject's mean in "
            f"another arm is not defined. Write the arm's terms with {arms.name} itself."
        ) from error
    examples = np.unique(arms.codes, return_index=True)[1]
    return trial.predictors(arms.name, examples[codes])


def matrix_of_each(trial: Trial) -> Array:
    """Which of the fit's covariance matrices each subject has."""
    matrices = trial.fit.solution.matrices
    if not matrices.by:
        return np.zeros(len(trial.subjects), int)
    codes, levels = trial.per_subject(matrices.by)
    places = matrices.arms.get_indexer(levels)[codes]
    if places.min() < 0:
        raise DataError(
            f"No subject with {matrices.by} = {levels[codes[places.argmin()]]!r} has an outcome, "
            "so the fit has no covariance for them. Drop them, or fit without `by`."
        )
    return places


def _matrix_in(arms: Arms, references: Array, matrix: Array) -> Array:
    """The reference arm's matrix if it has a single one, and otherwise the subject's own."""
    of_arms = [np.unique(matrix[arms.codes == code]) for code in range(len(arms.levels))]
    single = np.array([each[0] if len(each) == 1 else -1 for each in of_arms])[references]
    return np.where(single >= 0, single, matrix)


def _assumed(strategies: Array, own: Array, followed: Array, after: Array) -> Array:
    """The predictors of the mean at every visit under each subject's strategy."""
    copies = (strategies == "copy_reference")[:, None]
    assumed = np.where((after | copies)[:, :, None], followed, own)
    # Copying increments keeps the lead over the reference at the last visit seen, if any was.
    last = np.count_nonzero(~after, axis=1) - 1
    lead = (own - followed)[np.arange(len(own)), last]
    keeps = (strategies == "copy_increments") & (last >= 0)
    return assumed + (after & keeps[:, None])[:, :, None] * lead[:, None]


def _times(matrices: Array, vectors: Array) -> Array:
    return np.einsum("kst,kt->ks", matrices, vectors)
