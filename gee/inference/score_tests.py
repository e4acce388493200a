"""Generalized score tests (Boos 1992; Rotnitzky and Jewell 1990)."""

from dataclasses import replace

import numpy as np
from scipy.linalg import null_space

from gee.base.arrays import Array, inverse_root
from gee.base.errors import DataError
from gee.inference.wald import JointTest, quadratic_statistic
from gee.marginal.multinomial import MultinomialEquation
from gee.marginal.scoring import Root, solve
from gee.marginal.solution import SolvedFirth, SolvedGEE


def score_test(solved: SolvedGEE, hypothesis: Array, model_based: bool) -> JointTest:
    """Test Lβ = 0 by the score at the fit under that restriction."""
    if isinstance(solved, SolvedFirth):
        raise DataError("The score test is not defined with Firth's penalty. Use the Wald test.")
    whiten = inverse_root(solved.equation.metric)
    contrasts = hypothesis @ solved.basis @ whiten.T
    span = whiten.T @ null_space(contrasts / np.linalg.norm(contrasts, axis=1, keepdims=True))
    return _outside(solved, solve(solved.equation, solved.control, None, span), span, model_based)


def proportional_odds_test(solved: SolvedGEE, model_based: bool) -> JointTest:
    """Test that every cut point shares the slopes (Stiger, Barnhart and Williamson 1999)."""
    equation = solved.equation
    assert isinstance(equation, MultinomialEquation)
    cuts, width, _ = equation.mapping.shape
    if cuts < 2 or width < 2:
        raise DataError("The test of proportional odds needs three categories and a covariate.")
    span = equation.mapping.reshape(cuts * width, -1)
    free = replace(equation, mapping=np.eye(cuts * width).reshape(cuts, width, -1))
    point = replace(solved.point, theta=span @ solved.estimate)
    root = replace(solved.root, equation=free, point=point, sums=free.sums(point))
    return _outside(solved, root, span, model_based)


def _outside(solved: SolvedGEE, root: Root, span: Array, model_based: bool) -> JointTest:
    """The test that the part of the score outside `span` is zero."""
    null = solved.at(root, free=span.shape[1])
    score = root.equation.sums(root.point).score / null.dispersion
    whiten = inverse_root(null.bread)
    across = null_space((whiten @ null.bread @ span).T).T @ whiten
    if not model_based and null.blind and null.blind.loaded(across @ null.bread).any():
        return JointTest.of(np.nan, len(across), df_den=np.nan)
    spread = across @ (null.bread if model_based else null.meat) @ across.T
    if not model_based and len(across) >= solved.n_groups:
        spread = np.ones_like(spread)  # The statistic would equal K whatever the data.
    return JointTest.of(quadratic_statistic(across @ score, spread), len(across))
