"""A fit whose weights are estimated: for treatment, for dropout, or for both."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from gee.base.errors import DataError
from gee.columns.frames import Frame
from gee.correlation.independence import Independence
from gee.data.recipe import Recipe
from gee.data.selection import Selection, select_rows
from gee.data.study import build_study
from gee.data.weights import settle_weight_kind
from gee.marginal.model import Model
from gee.results.gee import GEEResult
from gee.results.marginal_fit import marginal_fit
from gee.sandwich.clustering import Clustering
from gee.sandwich.estimators import Request
from gee.weighting.decisions import Decisions, find_decisions
from gee.weighting.diagnostics import check_overlap
from gee.weighting.dropout import Dropout
from gee.weighting.estimated import EstimatedWeights, EstimatedWeightsSolution, Factor, own_estimate
from gee.weighting.given import given_blocks, with_spread
from gee.weighting.imbalance import judge_shifts
from gee.weighting.leaving import dropout_weights, weighted_for_dropout
from gee.weighting.propensity import Propensity, Treatment, read_treatment
from gee.weighting.result import DropoutResult, PropensityResult, WeightedFit
from gee.weighting.schedule import CompletedSchedule, complete_schedule
from gee.weighting.treatment import TreatmentWeights, fit_treatment
from gee.weighting.treatment_facts import weighted_for_treatment


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows of the outcome, and those of the models for its weights."""

    selection: Selection
    schedule: CompletedSchedule | None
    treatment: Treatment | None
    decisions: Decisions | None


def select_weighted(
    model: Model,
    recipe: Recipe,
    frame: Frame,
    scope: Mapping[str, Any],
    missing: str,
    propensity: Propensity | None,
    dropout: Dropout | None,
) -> Rows:
    treatment = schedule = decisions = at_risk = None
    if propensity:
        _require_same_population(recipe)
        treatment, recipe, frame = read_treatment(propensity, model, recipe, frame, scope)
    if dropout:
        schedule = complete_schedule(model, recipe, frame, dropout, scope, missing)
        selection = schedule.selection
        if treatment and (schedule.is_single or schedule.depends_on(treatment.columns)):
            at_risk = schedule.at_risk
    else:
        selection = select_rows(frame, recipe, model.structure, missing)
    if treatment:
        decisions, selection = find_decisions(treatment, selection, missing, at_risk)
        if not decisions.once:
            _require_independence(model, treatment)
    decided_for_all = not decisions or decisions.once or not recipe.time
    if schedule and not (schedule.is_complete and decided_for_all):
        selection = schedule.only_seen()
    return Rows(selection, schedule, treatment, decisions)


def fit_weighted(model: Model, rows: Rows, clustering: Clustering, request: Request) -> WeightedFit:
    selection = rows.selection
    factors: list[Factor] = []
    treatment = leaving = None
    warnings: list[str] = []
    if rows.treatment and rows.decisions:
        treatment = fit_treatment(rows.treatment, rows.decisions, selection, clustering)
        warnings = check_overlap(treatment)
        factors.append(treatment)
    if rows.schedule:
        leaving = dropout_weights(rows.schedule, selection, clustering)
        factors.append(leaving)
    over_schedule = bool(leaving and leaving.on_residuals)
    study = build_study(selection, model.family, model.structure, over_schedule)
    kind = settle_weight_kind(study, model.structure)
    study = model.with_people(study, kind)
    balanced = bool(leaving and leaving.is_exact and not treatment) and clustering.df is None
    weights = EstimatedWeights(factors, given_blocks(study, kind).keep(), balanced)
    study = replace(study, blocks=weights.blocks(own_estimate))
    solution = replace(model, remedies=()).solve(study, partial(EstimatedWeightsSolution, weights))
    plain = with_spread(marginal_fit(model, study, solution.under(clustering), request, kind))
    record = WeightedFit(**vars(plain))
    if treatment:
        record = weighted_for_treatment(record, treatment, warnings)
    if rows.schedule and leaving:
        record = weighted_for_dropout(record, rows.schedule, leaving)
    record = _with_balance_judged(record, refuse=request.cov == "auto")
    models = {"treatment": treatment, "dropout": leaving}
    reasons = " and ".join(name for name, fitted in models.items() if fitted)
    return replace(record, title=f"{record.title}, weighted for {reasons}")


def weighted_result(record: WeightedFit) -> GEEResult:
    return PropensityResult(record) if record.treatment else DropoutResult(record)


def _with_balance_judged(record: WeightedFit, refuse: bool) -> WeightedFit:
    solution = record.solution
    assert isinstance(solution, EstimatedWeightsSolution)
    courses = [each for factor in solution.weights.factors for each in factor.courses()]
    if not any(each.is_doubtful for each in courses):
        return record
    with np.errstate(divide="ignore", invalid="ignore"):
        shifts = np.abs(solution.calibration_shift()) / record.quantities.se
    remedy = _remedy(record.treatment)
    found = judge_shifts(np.nan_to_num(shifts, posinf=0), record.names, courses, remedy, refuse)
    return replace(record, warnings=(*record.warnings, *found))


def _remedy(treatment: TreatmentWeights | None) -> str:
    if treatment is None:
        return (
            "Add what predicts the dropout at baseline to the outcome's formula, or use gee.mmrm "
            "or multiple imputation, which need no weights."
        )
    if treatment.options.cumulative:
        return (
            "Put the baseline confounders in both the `numerator` and the outcome's formula, "
            "study fewer visits, or leave out those whose treatment was never in doubt."
        )
    return (
        "Add the confounders to the outcome's formula too, and take the effect from means(); or "
        "use estimand='overlap'."
    )


def _require_same_population(recipe: Recipe) -> None:
    if not recipe.dispersion:
        return
    for name in recipe.dispersion.covariates:
        if name not in (*recipe.formula.covariates, recipe.time):
            raise DataError(
                f"`dispersion` uses {name}, which the formula does not. Weighting rows by it would "
                "change the population that gee.Propensity's effect is for. Leave it out."
            )


def _require_independence(model: Model, treatment: Treatment) -> None:
    if not isinstance(model.structure, Independence):
        raise DataError(
            f"The weights for {treatment.name} change within a cluster, as it or a term of its "
            f"model does, and corr={model.structure.name!r} would carry each row's weight to the "
            "others, which biases the estimates. Use corr='independence'."
        )
