"""The likelihood's equation, straightened about the pilot, as the covariances see it."""

from functools import cached_property

import numpy as np
import pandas as pd

from gee.base.arrays import Array, gram
from gee.base.errors import ConvergenceError
from gee.base.parts import Parts
from gee.sandwich.general import GeneralClusters
from gee.sandwich.influence import Influence
from gee.sandwich.leverage import Leverage
from gee.sandwich.solution import Solution


class LinearSolution(Solution):
    """The root of Σ (Uᵢ − Aᵢθ) = 0, with θ the distance from the pilot and ΣAᵢ = I.

    It is one Newton step from there, so it exists where the likelihood's own maximum does not.
    """

    def __init__(self, scores: Array, curvatures: Array, labels: pd.Index, n_obs: int) -> None:
        self.estimate = scores.sum(axis=0)
        self.basis = np.eye(len(self.estimate))
        self.model_based = self.basis
        self.n_obs = n_obs
        self.n_groups = len(labels)
        self.labels = labels
        self._curvatures = curvatures
        self._steps = scores - curvatures @ self.estimate
        self.sandwich = gram(self._steps.T)

    @property
    def bread(self) -> Array:
        return self.basis

    @property
    def scores(self) -> Influence:
        return Influence.of(self.labels, self._steps)

    @cached_property
    def leverage(self) -> Leverage:
        codes = np.arange(self.n_groups)
        clusters = GeneralClusters(self.labels, codes, self._steps, self._curvatures, self.basis)
        return Leverage(Parts([clusters]), self.basis, self.basis, self.n_groups)

    def refit(self, weights: Array) -> Array:
        try:
            step = np.linalg.solve(
                np.tensordot(weights, self._curvatures, 1), weights @ self._steps
            )
        except np.linalg.LinAlgError as error:
            raise ConvergenceError("The remaining clusters do not determine the model.") from error
        return self.estimate + step
