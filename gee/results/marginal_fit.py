"""The record of a solved marginal model."""

from functools import partial

import numpy as np

from gee.data.study import Study
from gee.families.links import IDENTITY, Link
from gee.inference.ranges import scale_within
from gee.inference.scales import scale_of
from gee.marginal.conventions import Convention
from gee.marginal.model import Model
from gee.marginal.solution import MarginalSolution
from gee.results.fitted import coefficients
from gee.results.footnotes import gee_text
from gee.results.formula_fit import MarginalFit, formula_members, specify
from gee.results.wording import name_of
from gee.results.working.kinds import working_of
from gee.sandwich.estimators import Request


def marginal_fit(
    model: Model,
    study: Study,
    solution: MarginalSolution,
    request: Request,
    weight_kind: str | None = None,
) -> MarginalFit:
    equation = solution.equation
    working = equation.covariance
    curve = study.design.formula.curve
    specification = specify(
        "GEE",
        study,
        link=model.link,
        corr=model.structure,
        dispersion=study.dispersion.design.formula.text if study.dispersion else model.dispersion,
        convention=None if model.convention == Convention() else model.convention.name,
        penalty=model.penalty.name if model.penalty.active else None,
        weight_kind=weight_kind,
        curve=curve and name_of(curve.text, [*study.design.formula.covariates, *curve.start]),
    )
    assert solution.point.alpha is not None
    alpha = working.parameters(solution.point.alpha).values
    of_working = working.warnings(
        solution.point, solution.converged.infeasible_alpha, solution.moments
    )
    title = "Generalized estimating equations" if specification.groups else "Quasi-likelihood GLM"
    return MarginalFit(
        **formula_members(study, equation.mean),
        quantities=coefficients(solution, request, _interval_scale(solution)),
        title=title,
        model=gee_text(specification),
        statistics={
            "family": study.outcome.family.name,
            "link": model.link.name,
            "corr": working.structure.name,
            "dispersion": solution.dispersion,
            "alpha": alpha.item() if alpha.size == 1 else np.nan,
            "iterations": solution.converged.iterations,
        },
        warnings=(*study.warnings, *solution.clustering.warnings, *of_working),
        solution=solution,
        specification=specification,
        n_dropped=study.selection.n_rows - solution.n_obs,
        variance=partial(working.row_variance, point=solution.point),
        dispersion=partial(working.relative_dispersion, solution.point),
        working=working_of(solution, study.selection, model.has_people(study, weight_kind)),
        facts=solution.clustering.facts(),
        about=solution.clustering.facts(),
    )


def _interval_scale(solution: MarginalSolution) -> Link:
    """A bounded parameter, such as an ED50, is nearer normal as the log of its distance."""
    equation = solution.equation
    ranges = equation.mean.ranges(equation.blocks, solution.estimate)
    if ranges is None:
        return IDENTITY
    return scale_of([scale_within(*each) for each in ranges.tolist()])
