"""The likelihood's equation near its maximum, as the covariances see it."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from gee.base.arrays import Array, gram, matrix_power
from gee.base.errors import ConvergenceError
from gee.base.parts import Parts
from gee.ppl.calibration.terms import Term
from gee.sandwich.corrections import influence_on
from gee.sandwich.general import GeneralClusters
from gee.sandwich.influence import Influence
from gee.sandwich.leverage import Leverage
from gee.sandwich.solution import Input, Solution

MAX_STEPS = 3
NEAR = 0.2  # The length of a step, in standard errors, over which the equation counts as straight.
FLATTENED = 0.01  # As a share of the curvature one step before.


class Local(NamedTuple):
    """Each cluster's score and curvature at one point, in coordinates where the total is I."""

    scores: Array
    curvatures: Array

    @property
    def step(self) -> Array:
        return self.scores.sum(axis=0)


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
        there = Local(scores @ whitener, whitener @ curvatures @ whitener)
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
        self._curvatures = local.curvatures
        self._steps = local.scores - local.curvatures @ self.estimate
        self.sandwich = gram(self._steps.T)

    @property
    def working_noise(self) -> float:
        return self._working_noise

    def working_inputs(self, power: float) -> Sequence[Input]:
        """In place of an unstructured correlation's own influence, the most that it adds."""
        added = np.sqrt(1 + self.working_noise) - 1
        return [Input(influence_on(self, power), added * self.basis)]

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
