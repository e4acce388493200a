"""The likelihood's equation near its maximum, as the covariances see it."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import orth

from gee.base.arrays import Array, gram, matrix_power
from gee.base.errors import ConvergenceError
from gee.base.parts import Parts
from gee.ppl.calibration.terms import Term
from gee.sandwich.corrections import expected_noise
from gee.sandwich.general import GeneralClusters
from gee.sandwich.influence import Influence
from gee.sandwich.leverage import Leverage
from gee.sandwich.solution import Input, Solution

MAX_STEPS = 3
NEAR = 0.2  # The length of a step, in standard errors, over which the equation counts as straight.
FLATTENED = 0.01  # As a share of the curvature one step before.


class Local(NamedTuple):
    """Each cluster's score and curvature at one point, in coordinates where the total is I.

    Attributes:
        mean_moves: As columns, moves that leave the dispersions and shapes as they are.
    """

    scores: Array
    curvatures: Array
    mean_moves: Array

    @property
    def step(self) -> Array:
        return self.scores.sum(axis=0)

    def leverages(self) -> Array:
        """The curvatures, without those between the means and the dispersions, as in a GEE.

        Those are residuals, which average zero. Left in, they would give an outlying cluster a
        leverage near 1.
        """
        moves = self.mean_moves[:, self.mean_moves.any(axis=0)]
        means = orth(moves / np.linalg.norm(moves, axis=0))
        if means.shape[1] in (0, len(means)):
            return self.curvatures
        on_means = means @ means.T
        on_rest = np.eye(len(means)) - on_means
        return on_means @ self.curvatures @ on_means + on_rest @ self.curvatures @ on_rest


def at_maximum(terms: Sequence[Term], basis: Array, here: Local) -> Local:
    """After Newton's steps from the pilot, for as long as they go well.

    A design effect must compare the scores with the curvature at the same point. Where a prior
    expects three events and the data have one, the pilot's curvature would make it a third.
    """
    for _ in range(MAX_STEPS):
        length = np.linalg.norm(here.step)
        if length < NEAR:
            break
        terms = [term.shifted(basis @ here.step) for term in terms]
        scores = np.sum([term.members @ term.scores(basis).T for term in terms], axis=0)
        curvatures = np.sum([term.curvatures(basis) for term in terms], axis=0)
        total = curvatures.sum(axis=0)
        if not np.isfinite(total).all() or np.linalg.eigvalsh(total)[0] < FLATTENED:
            break
        whitener = matrix_power(total, -0.5)
        mean_moves = np.linalg.solve(whitener, here.mean_moves)
        there = Local(scores @ whitener, whitener @ curvatures @ whitener, mean_moves)
        if not np.linalg.norm(there.step) < length:
            break
        here = there
        basis = basis @ whitener
    return here


class LinearSolution(Solution):
    """The root of Σ (Uᵢ − Aᵢθ) = 0, which exists where the likelihood's own maximum does not."""

    def __init__(self, local: Local, labels: pd.Index, n_obs: int, working_noise: float) -> None:
        self.estimate = local.step
        self.basis = np.eye(len(self.estimate))
        self.model_based = self.basis
        self.n_obs = n_obs
        self.n_groups = len(labels)
        self.labels = labels
        self._working_noise = working_noise
        self._local = local
        self._steps = local.scores - local.curvatures @ self.estimate
        self.sandwich = gram(self._steps.T)

    @property
    def working_noise(self) -> float:
        return self._working_noise

    def working_inputs(self, power: float) -> Sequence[Input]:
        return [expected_noise(self, power)]

    @property
    def bread(self) -> Array:
        return self.basis

    @property
    def scores(self) -> Influence:
        return Influence.of(self.labels, self._steps)

    @cached_property
    def leverage(self) -> Leverage:
        codes = np.arange(self.n_groups)
        matrices = self._local.leverages()
        clusters = GeneralClusters(self.labels, codes, self._steps, matrices, self.basis)
        return Leverage(Parts([clusters]), self.basis, self.basis, self.n_groups)

    def refit(self, weights: Array) -> Array:
        try:
            step = np.linalg.solve(
                np.tensordot(weights, self._local.curvatures, 1), weights @ self._steps
            )
        except np.linalg.LinAlgError as error:
            raise ConvergenceError("The remaining clusters do not determine the model.") from error
        return self.estimate + step
