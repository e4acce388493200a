"""A solved MMRM: a marginal model that estimates its covariance again in every refit."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gee.base.arrays import Array
from gee.marginal.equation import Equation
from gee.marginal.scoring import Control, Converged
from gee.marginal.solution import MarginalSolution
from gee.marginal.state import Moments, Point, Sums
from gee.marginal.variance import NO_PARAMETERS
from gee.repeated.kenward_roger import own_covariances
from gee.repeated.likelihood import Likelihood, Profile
from gee.repeated.reml import Optimum, maximize
from gee.repeated.subjects import Subjects, on_visits
from gee.sandwich.influence import Batch, Influence
from gee.sandwich.solution import Input


class MMRMSolution(MarginalSolution):
    """`origin` is the θ at which the `likelihood` has its residuals."""

    def __init__(
        self,
        equation: Equation,
        likelihood: Likelihood,
        optimum: Optimum,
        origin: Array,
        control: Control,
        basis: Array,
    ) -> None:
        profile = optimum.profile
        root = np.linalg.inv(profile.axes)
        sums = Sums(root.T @ root, np.zeros(len(root)), Moments(0, NO_PARAMETERS, NO_PARAMETERS))
        point = Point(origin + profile.shift, NO_PARAMETERS, NO_PARAMETERS)
        super().__init__(Converged(equation, point, sums, optimum.iterations, None), control, basis)
        self.matrices = likelihood.matrices
        self.restricted = likelihood.restricted
        self.optimum = replace(optimum, profile=replace(profile, shift=np.zeros(len(root))))
        self.offers = own_covariances(likelihood, optimum, basis)

    def likelihood(self) -> Likelihood:
        """With the residuals at the estimate. It is as large as the blocks, so it is not kept."""
        subjects = on_visits(self.equation.blocks, self.matrices, self.estimate)
        return Likelihood(subjects, self.matrices, self.restricted)

    def objective(self) -> None:
        """With the covariance held, the likelihood is normal in θ, and has no shape to add."""

    def solve_again(self, equation: Equation, span: Array | None) -> Array:
        subjects = on_visits(equation.blocks, self.matrices, self.estimate, span)
        likelihood = Likelihood(subjects, self.matrices, self.restricted)
        start = self.optimum.profile.parameters
        shift = maximize(likelihood, self.control.max_iter, start).profile.shift
        return self.estimate + (shift if span is None else span @ shift)

    def working_inputs(self, power: float) -> Sequence[Input]:
        likelihood = self.likelihood()
        profile = self.optimum.profile
        slopes = -self.optimum.derivatives.products[:, :-1, -1]
        to_theta = profile.axes @ slopes.T @ self.optimum.covariance
        # The information of the parameters is with θ at its best, so it holds the feedback too.
        batch = partial(_effect, likelihood, profile, slopes, to_theta)
        return [Input(Influence(likelihood.subjects.lazy_map(batch)), np.eye(len(to_theta)))]


def _effect(
    likelihood: Likelihood, profile: Profile, slopes: Array, to_theta: Array, subjects: Subjects
) -> Batch:
    """Each subject's influence on θ through the covariance."""
    residuals = profile.solved(subjects)[1][:, :, -1]
    steps = np.einsum("ktp,kt->kp", subjects.columns[:, :, :-1], residuals) @ profile.axes
    scores = (steps @ slopes.T).reshape(-1, *likelihood.matrices.shape)
    scores[:, subjects.arm] += likelihood.scores(profile, subjects)
    return Batch(subjects.labels, subjects.codes, scores.reshape(len(scores), -1) @ to_theta.T)
