"""Generalized score tests (Boos 1992; Rotnitzky and Jewell 1990)."""

from dataclasses import replace

import numpy as np
from scipy.linalg import null_space

from gee.base.arrays import Array, inverse_root
from gee.base.errors import ConvergenceError, DataError
from gee.families.multinomial import Ordinal, UnequalSlopes
from gee.inference.wald import JointTest, quadratic_statistic
from gee.marginal.categorical_mean import CategoricalMean
from gee.marginal.scoring import Converged, solve
from gee.marginal.solution import MarginalSolution
from gee.sandwich.estimators import Request, estimate_covariance

UNDETERMINED = 1e-14  # A share of the information that the unrestricted fit has.


def score_test(solution: MarginalSolution, hypothesis: Array, model_based: bool) -> JointTest:
    """Test Lβ = 0 by the score at the fit under that restriction."""
    equation = solution.equation
    if equation.penalty.active:
        raise DataError(
            f"The score test is not defined with {equation.penalty.name}'s penalty. "
            "Use the Wald test."
        )
    whiten = inverse_root(equation.metric)
    contrasts = hypothesis @ solution.basis @ whiten.T
    span = whiten.T @ null_space(contrasts / np.linalg.norm(contrasts, axis=1, keepdims=True))
    try:
        within = solve(equation, solution.control, None, span)
        if not equation.mean.linear:
            _require_determined(solution, within, span)
    except ConvergenceError as error:
        if equation.mean.linear:
            raise
        raise ConvergenceError(
            "The score test needs a fit with those parameters at zero, and there the curve is not "
            "defined, or leaves another parameter undetermined. Compare means instead."
        ) from error
    return _outside(solution, within, span, model_based)


def _require_determined(solution: MarginalSolution, within: Converged, span: Array) -> None:
    """Refuse a restricted fit in which only rounding error informs some parameter."""
    axes = inverse_root(span.T @ solution.information @ span) @ span.T
    shares = np.linalg.eigvalsh(axes @ within.sums.information @ axes.T)
    if (shares < UNDETERMINED).any():
        raise ConvergenceError("A parameter has no information under the hypothesis.")


def proportional_odds_test(solution: MarginalSolution, model_based: bool) -> JointTest:
    """Test that every cut point shares the slopes (Stiger, Barnhart and Williamson 1999)."""
    mean = solution.equation.mean
    if not isinstance(mean, CategoricalMean) or not isinstance(mean.family, Ordinal):
        raise DataError("The test of proportional odds is for family='ordinal'.")
    cuts, width, _ = mean.mapping.shape
    if cuts < 2 or width < 2:
        raise DataError("The test of proportional odds needs three categories and a covariate.")
    span = mean.mapping.reshape(cuts * width, -1)
    family = UnequalSlopes(mean.family.categories)
    separate = replace(mean, family=family, mapping=family.coefficient_map(width))
    equation = replace(solution.equation, mean=separate)
    point = replace(solution.point, theta=span @ solution.estimate)
    within = replace(solution.converged, equation=equation, point=point, sums=equation.sums(point))
    return _outside(solution, within, span, model_based)


def _outside(
    solution: MarginalSolution, within: Converged, span: Array, model_based: bool
) -> JointTest:
    """The test that a scoring step from a root `within` the span does not leave it."""
    null = solution.at(within, free=span.shape[1]).under(solution.clustering)
    to_axes = np.linalg.inv(null.axes)
    across = np.linalg.svd(to_axes @ span).U[:, span.shape[1] :].T @ to_axes
    covariance = estimate_covariance(null, Request("naive" if model_based else "robust"))
    if covariance.undefined(across).any():
        return JointTest.of(np.nan, len(across), df_den=np.nan)
    spread = covariance.between(across)
    if not model_based and len(across) >= solution.n_groups:
        spread = np.ones_like(spread)  # The statistic would equal K whatever the data.
    step = null.inverse_information @ within.equation.sums(within.point).score
    chi2 = quadratic_statistic(across @ step, spread)
    return JointTest.of(chi2, len(across), *covariance.f_test(across))
