"""Independent draws of an MMRM's parameters, from about their posterior under flat priors.

A covariance matrix is a regression of each visit on the earlier ones. With monotone dropout, each
has a χ² variance and normal slopes, whose sizes the likelihood's curvature gives.
"""

import numpy as np
from scipy import special

from gee.base.arrays import Array
from gee.repeated.solution import MMRMSolution


class Posterior:
    def __init__(self, solution: MMRMSolution) -> None:
        matrices = solution.matrices
        profile = solution.optimum.profile
        self._estimate = solution.estimate
        self._parameters = profile.parameters
        self._likelihood = solution.likelihood()
        self._roots = np.linalg.cholesky(profile.covariances)
        n_visits = len(matrices.used)
        whiten = np.linalg.inv(self._roots)[:, None]
        slopes = np.array([matrices.slopes(own) for own in profile.parameters])
        relative = whiten @ slopes.reshape(*matrices.shape, n_visits, n_visits) @ whiten.mT
        errors = np.linalg.cholesky(solution.optimum.covariance).reshape(*matrices.shape, -1)
        # Each standard normal's effect on the whitened matrices, as (normal, arm, visit, visit).
        self._loadings = np.einsum("apz,apst->zast", errors, relative, optimize=True)
        variances = np.square(self._loadings).sum(axis=0)
        self._sizes = 2 / np.einsum("aii->ai", variances)
        n_slopes = np.minimum(self._sizes * np.tril(variances, -1).sum(axis=2), np.arange(n_visits))
        self._df = np.maximum(self._sizes - n_slopes, 1)

    def draw(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """θ, and each arm's covariance as its Cholesky factor."""
        errors = np.tensordot(rng.standard_normal(len(self._loadings)), self._loadings, 1)
        normal = np.einsum("aii->ai", errors) * np.sqrt(self._sizes / 2)
        precisions = special.chdtri(self._df, special.ndtr(normal)) / self._sizes
        regressions = np.sqrt(precisions)[:, None] * np.eye(errors.shape[1]) - np.tril(errors, -1)
        roots = self._roots @ np.linalg.inv(regressions)
        given = self._likelihood.at(roots @ roots.mT, self._parameters)
        error = given.axes @ rng.standard_normal(len(given.shift))
        return self._estimate + given.shift + error, roots
