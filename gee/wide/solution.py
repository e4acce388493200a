"""A model with absorbed factors, as the covariances see it."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from gee.base.arrays import Array, quadratic_forms
from gee.base.parts import Parts
from gee.marginal.equation import Equation
from gee.marginal.objective import quasi_likelihood
from gee.marginal.scoring import solve
from gee.marginal.solution import MarginalSolution
from gee.sandwich.df import DegreesOfFreedom, ReducedDF
from gee.sandwich.influence import Influence
from gee.sandwich.satterthwaite import Satterthwaite
from gee.sandwich.solution import Objective
from gee.wide.df import RowDF
from gee.wide.hat import Hat
from gee.wide.leverage import WideLeverage
from gee.wide.solving import Root

MAX_EXACT_WORK = 1e10  # Clusters times reported terms cubed.
LEAST_DESIGN_EFFECT = 0.25


class AbsorbedSolution(MarginalSolution):
    """Its `equation` holds the effects still, with a design that is orthogonal to them.

    So the information and the scores are those of the model in which they are free.
    """

    def __init__(self, root: Root) -> None:
        self.n_params = len(root.basis) + root.profiled.n_profiled
        super().__init__(root.converged, root.control, root.basis, self.n_params)
        self.root = root
        self.hat = Hat(root, self.axes, self.n_groups)

    def correct(self, bias: Array, slopes: Array) -> None:
        """Report θ less its bias, which is taken as linear in θ. The fitted `point` stays."""
        shrink = np.eye(len(bias)) - slopes
        self.basis = self.root.basis @ shrink
        self.estimate = np.linalg.solve(shrink, self.point.theta - bias)

    def in_errors(self, shift: Array) -> float:
        """The most that a shift in θ moves any coefficient, in about its standard errors."""
        return float(self.each_in_errors(shift).max())

    def each_in_errors(self, shift: Array) -> Array:
        assert self.model_based is not None
        basis = self.root.basis
        variances = [quadratic_forms(basis, each) for each in (self.sandwich, self.model_based)]
        # A sandwich is zero for a term that one cluster determines.
        errors = np.sqrt(np.maximum(variances[0], LEAST_DESIGN_EFFECT * variances[1]))
        return np.abs(basis @ shift / errors)

    def working_warnings(self) -> list[str]:
        """Those of the working correlation, which gives up pairs for the effects too."""
        point = replace(self.point, theta=np.empty(self.n_params))
        return self.equation.covariance.warnings(
            point, self.converged.infeasible_alpha, self.moments
        )

    @cached_property
    def leverage(self) -> WideLeverage:
        return WideLeverage.of(self.hat, self.own_leverage())

    def satterthwaite(self, influence: Influence | None = None) -> DegreesOfFreedom:
        if self.n_groups * len(self.axes) ** 3 > MAX_EXACT_WORK:
            return self.rough_df()
        return RowDF(self.hat, self.on_rows, self.leverage.of_levels)

    def rough_df(self) -> DegreesOfFreedom:
        """The df with the effects known, less the largest share that they take from a term."""
        return ReducedDF(Satterthwaite(self.leverage.alone), 1 - self.leverage.of_levels)

    def on_rows(self, number: int, contrasts: Array) -> Array:
        """The weights of contrasts of θ on one block's whitened rows."""
        return self.hat.designs[number] @ (contrasts @ self.axes).T

    def obstacle(self, cov: str) -> str:
        if cov in ("fg", "mbn", "floored"):
            return "it needs the absorbed effects as coefficients"
        return super().obstacle(cov)

    def objective(self) -> Objective:
        fitted = quasi_likelihood(self.equation, self.point)
        shift = self.point.theta - self.estimate
        return replace(fitted, fall=lambda theta: fitted.fall(theta + shift))

    def solve_again(self, equation: Equation, span: Array | None) -> Array:
        profiled = self.root.profiled
        pairs = zip(profiled.blocks.items, equation.blocks.items, strict=True)
        blocks = Parts(replace(own, frequency=other.frequency) for own, other in pairs)
        theta = solve(profiled.on(blocks), self.control, self.point.theta, span).point.theta
        return theta - self.point.theta + self.estimate
