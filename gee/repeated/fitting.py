"""`gee.mmrm`."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gee.base.arrays import Array, Seed, gram
from gee.base.cores import borrow_cores
from gee.base.errors import ConvergenceError, GEEError, exact_fit
from gee.base.habits import with_hints
from gee.base.options import choose, whole_number
from gee.correlation.structure import Correlation
from gee.data.blocks import Block
from gee.data.recipe import read_recipe
from gee.data.selection import select_rows
from gee.data.study import Study, build_study
from gee.families.names import family_and_link
from gee.families.scalar import Family
from gee.formula.parsing import caller_scope
from gee.inference.criteria import Maximum
from gee.marginal.equation import Equation
from gee.marginal.model import Model
from gee.marginal.penalty import Penalty
from gee.marginal.scalar_mean import ScalarMean
from gee.marginal.scoring import Control
from gee.marginal.variance import Variance
from gee.repeated.checks import checked_schedule, matrices_for, require_arguments
from gee.repeated.covariance import VisitCovariance
from gee.repeated.likelihood import Likelihood
from gee.repeated.matrices import Matrices
from gee.repeated.reml import maximize
from gee.repeated.result import MMRMFit, MMRMResult
from gee.repeated.solution import MMRMSolution
from gee.repeated.structures import VisitStructure
from gee.repeated.subjects import on_visits, residuals_at
from gee.repeated.working import WorkingMatrices
from gee.results.fitted import announced, coefficients
from gee.results.footnotes import in_print, model_with, one
from gee.results.formula_fit import formula_members, specify
from gee.results.specification import Specification
from gee.results.wording import name_of, phrase
from gee.sandwich.estimators import Request

GAUSSIAN, IDENTITY = family_and_link("gaussian", None)
EXACT_FIT = 1e-26  # The residuals' share of the outcome's sum of squares that is only rounding.


@with_hints(
    dropout="It needs no weights when dropout depends on earlier outcomes",
    dispersion="Each visit has its own variance, and with `by` each arm does too",
)
def mmrm(
    formula: str,
    data: Any,
    *,
    groups: Any,
    time: Any,
    corr: str | Correlation = "unstructured",
    cov: str = "kr",
    df: str | float | None = None,
    by: str | None = None,
    equal_variances: bool = False,
    reml: bool = True,
    weights: Any = None,
    weight_kind: str | None = None,
    offset: Any = None,
    missing: str = "drop",
    max_iter: int = 200,
    progress: bool | None = None,
    replicates: int = 1000,
    seed: Seed = 0,
) -> MMRMResult:
    """Fit a mixed model for repeated measures: a linear mean, with a covariance over visits.

    If both are right, it stays valid when dropout depends on earlier outcomes.

    Args:
        formula: Such as `"change ~ (treat + baseline) * C(visit)"`.
        data: As for `gee.fit`. A missed visit is an absent row, or one with a missing outcome.
        groups: The subjects.
        time: The planned visit, of which a subject has at most one row.
        corr: `"unstructured"`, `"toeplitz"` (or `gee.Toeplitz(lags=2)`), `"ar1"`, `"car1"`,
            `"exchangeable"` or `"independence"`.
        cov: `"kr"` is Kenward and Roger's. `"naive"` is model-based, with Satterthwaite's df. The
            sandwiches and resampling of `gee.fit` do not need the covariance to be right.
        df: As for `gee.fit`. By default the covariance's own.
        by: A column, such as the arm, of which each level has its own matrix.
        equal_variances: Whether all visits share one variance.
        reml: `False` maximises the full likelihood, whose AIC can compare formulas.
        weights: Each row's inverse variance, up to a factor: a name or an array.
        weight_kind: `"precision"`, to confirm that the weights are that.
        offset: Added to the mean: a name or an array.
        missing: `"drop"` leaves out rows with a missing value; `"raise"` refuses them.
        max_iter: The number of steps after which `ConvergenceError` is raised.
        progress: Whether resampling shows a bar.
        replicates: The number of resamples for `cov="bootstrap"`.
        seed: Their seed.

    Raises:
        DataError: The data or an argument cannot be used.
        ConvergenceError: The data cannot determine the covariance. It names a simpler one.
    """
    structure = VisitStructure.of(corr)
    request = Request(cov, df, replicates, seed, progress, offered=("kr",))
    flags = {"reml": reml, "equal_variances": equal_variances}
    weight_kind = require_arguments(groups, time, by, weights, weight_kind, request, flags)
    control = Control(Model.tol, whole_number("max_iter", max_iter), _never_separated)
    missing = choose("missing", missing, ["drop", "raise"])
    recipe, frame = read_recipe(
        formula,
        data,
        caller_scope(),
        groups=groups,
        time=time,
        weights=weights,
        offset=offset,
        dispersion=None if by is None else f"~ 0 + C(Q({by!r}))",
    )
    with borrow_cores():
        selection = checked_schedule(select_rows(frame, recipe, structure, missing), structure)
        study = build_study(selection, GAUSSIAN, structure)
        matrices = matrices_for(study, structure, by, equal_variances)
        solution = _solve(study, matrices, reml, control)
        return announced(MMRMResult(_record(study, solution, request, weight_kind)))


def _solve(study: Study, matrices: Matrices, reml: bool, control: Control) -> MMRMSolution:
    origin = _least_squares(study)
    likelihood = Likelihood(on_visits(study.blocks, matrices, origin), matrices, reml)
    optimum = maximize(likelihood, control.max_iter)
    assert isinstance(GAUSSIAN, Family)
    covariance = VisitCovariance(
        variance=Variance(GAUSSIAN),
        structure=matrices.structure,
        matrices=matrices,
        estimate=optimum.profile.parameters,
        arms=study.dispersion.design if study.dispersion else None,
    ).prepared(study.blocks, study.selection.visits)
    mean = ScalarMean(IDENTITY, GAUSSIAN, study.outcome.text)
    equation = Equation(study.blocks, study.metric, mean, covariance, Penalty())
    return MMRMSolution(equation, likelihood, optimum, origin, control, study.basis)


def _least_squares(study: Study) -> Array:
    """θ under independence, whose residuals keep their digits in sums of products."""

    def products(theta: Array, block: Block) -> Array:
        residuals = residuals_at(block, theta)
        return gram(np.vstack([block.x, residuals]) * block.observed())

    theta = np.zeros(len(study.basis))
    squares = []
    for _ in range(2):  # The second step removes the rounding error of the first.
        sums = study.blocks.total(partial(products, theta))
        theta = theta + np.linalg.solve(sums[:-1, :-1], sums[:-1, -1])
        squares.append(sums[-1, -1])
    if squares[1] <= EXACT_FIT * squares[0]:
        raise exact_fit()
    return theta


def _record(
    study: Study, solution: MMRMSolution, request: Request, weight_kind: str | None
) -> MMRMFit:
    matrices = solution.matrices
    covariance = solution.equation.covariance
    assert isinstance(covariance, VisitCovariance)
    specification = specify(
        "MMRM", study, link=IDENTITY, corr=matrices.structure, weight_kind=weight_kind
    )
    options = {
        "by": matrices.by,
        "equal_variances": matrices.equal_variances,
        "reml": solution.restricted,
    }
    maximum = _maximum(study, solution)
    alpha = covariance.parameters(np.empty(0)).values
    return MMRMFit(
        **formula_members(study, solution.equation.mean),
        quantities=coefficients(solution, request),
        title="Mixed model for repeated measures",
        model=_in_words(matrices, solution.restricted, specification),
        statistics={
            "family": GAUSSIAN.name,
            "link": IDENTITY.name,
            "corr": matrices.structure.name,
            "alpha": alpha.item() if alpha.size == 1 else np.nan,
            "log_likelihood": maximum.log_likelihood,
            "aic": maximum.aic,
            "bic": maximum.bic,
            "iterations": solution.converged.iterations,
        },
        warnings=study.warnings,
        solution=solution,
        specification=replace(specification, options=options),
        n_dropped=study.selection.n_rows - solution.n_obs,
        variance=partial(covariance.row_variance, point=solution.point),
        dispersion=partial(covariance.relative_dispersion, solution.point),
        working=WorkingMatrices(solution, study.selection, covariance),
        maximum=maximum,
    )


def _maximum(study: Study, solution: MMRMSolution) -> Maximum:
    def log_weights(block: Block) -> float:
        root = block.root_weight
        return 0.0 if root is None else 2 * np.log(root[block.observed()]).sum()

    size = len(solution.estimate)
    profile = solution.optimum.profile
    deviance = profile.deviance + solution.n_obs * np.log(2 * np.pi)
    deviance -= study.blocks.total(log_weights)
    n_params = profile.parameters.size
    if solution.restricted:  # That likelihood depends on the columns, so it is of the user's own.
        deviance -= size * np.log(2 * np.pi) + 2 * np.linalg.slogdet(solution.basis)[1]
    else:
        n_params += size
    return Maximum(float(-deviance / 2), n_params, solution.n_groups, solution.restricted)


def _in_words(matrices: Matrices, reml: bool, specification: Specification) -> str:
    name = matrices.structure.name
    parts = [one(f"{in_print(name)} {'covariance' if name == 'unstructured' else 'correlation'}")]
    if matrices.equal_variances:
        parts.append("one variance for all visits")
    elif name != "unstructured":
        parts.append("a variance for each visit")
    if matrices.by:
        parts[-1] = phrase(parts[-1], " in each level of ", name_of(matrices.by))
    model = f"a mixed model for repeated measures ({'REML' if reml else 'maximum likelihood'})"
    return model_with(model, parts, specification)


def _never_separated(step: Array) -> GEEError:
    return ConvergenceError("The fit under the hypothesis did not converge.")
