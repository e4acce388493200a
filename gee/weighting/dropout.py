"""GEE weighted for dropout (Robins, Rotnitzky and Zhao 1995; Preisser et al. 2002)."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.base.options import choose, positive
from gee.columns.copies import with_own_columns
from gee.columns.frames import as_series, column_names
from gee.data.attendance import attendance
from gee.data.recipe import Recipe
from gee.data.sample import panel_of, read_columns, read_sample
from gee.data.selection import Selection, select_rows
from gee.data.study import build_study
from gee.data.weights import settle_weight_kind
from gee.formula.binding import Binder
from gee.formula.parsing import columns_of, read_formula
from gee.marginal.model import Model
from gee.results.gee import GEEResult, marginal_fit
from gee.results.labels import model_terms
from gee.results.wording import listed, phrase
from gee.sandwich.estimators import Request
from gee.weighting.completion import Completion, monotone, without_unknown
from gee.weighting.result import DropoutFit, DropoutResult
from gee.weighting.solution import EstimatedWeights, EstimatedWeightsSolution
from gee.weighting.staying import DropoutWeights, fit_staying

EXTREME_WEIGHT = 20  # Times the median weight.


@dataclass(frozen=True)
class Dropout:
    """How to weight for dropout.

    Attributes:
        formula: The right side of a logistic model for staying in, such as `"~ lag(y) + treat"`.
        level: `"observation"` weights each row by one over the chance that it is seen, and
            `"subject"` each subject by one over the chance of their whole pattern.
        truncate: The largest weight allowed or, if below 1, the quantile at which to cap them.
        gaps: What to do with subjects who come back after a missed visit: `"raise"`, or `"cut"`
            to end their data at the first gap.
    """

    formula: str
    level: str = "observation"
    truncate: float | None = None
    gaps: str = "raise"

    def __post_init__(self) -> None:
        object.__setattr__(self, "level", choose("level", self.level, ["observation", "subject"]))
        object.__setattr__(self, "gaps", choose("gaps", self.gaps, ["raise", "cut"]))
        if not isinstance(self.formula, str) or self.formula.rpartition("~")[0].strip():
            raise DataError(
                f"`dropout` takes a formula with no left side, such as '~ lag(y) + treat', "
                f"not {self.formula!r}."
            )
        if self.truncate is not None:
            positive("truncate", self.truncate)


@dataclass(frozen=True, eq=False)
class Schedule:
    """Every scheduled visit, seen or not, and the fitted model for being seen."""

    options: Dropout
    selection: Selection
    completion: Completion
    stay: GEEResult
    warnings: list[str]


def complete_schedule(
    model: Model,
    recipe: Recipe,
    given: pd.DataFrame,
    options: Dropout,
    scope: Mapping[str, Any],
    missing: str,
) -> Schedule:
    _refuse_undefined(model, recipe, given, options)
    recipe, stay_recipe = _recipes(recipe, given, options, scope)
    given = with_own_columns(given, set(stay_recipe.sources) - set(recipe.sources))
    frame, completion, warnings = _complete(given, recipe, stay_recipe, options, missing)
    stay = fit_staying(frame, replace(stay_recipe, arrays={}), completion)
    seen = completion.visits.seen
    selection = select_rows(
        frame, replace(recipe, arrays={}), model.structure, seen=completion.spread(seen, False)
    )
    if selection.samples.items[0].size < seen.size:
        raise DataError(
            "With `dropout`, the mean model needs its covariates at every scheduled visit, which "
            "lag() does not give. Keep lag() to the dropout formula."
        )
    dropped = +Counter({"not seen, or no id, time or covariate": len(given) - int(seen.sum())})
    selection = replace(selection, given=given, dropped=dropped)
    return Schedule(options, selection, completion, stay, warnings)


def fit_weighted(
    model: Model, schedule: Schedule, request: Request, weight_kind: str | None
) -> DropoutResult:
    options = schedule.options
    completion = schedule.completion
    seen = completion.visits.seen
    in_blocks = options.level == "observation"
    study = build_study(schedule.selection, model.family, model.structure, in_blocks)
    weight_kind = settle_weight_kind(study, model.structure, weight_kind)
    weights = _weights(schedule)
    estimated = EstimatedWeights(
        weights.stay, weights.weigh, study.blocks, options.truncate is None
    )
    gamma = weights.stay.estimate
    study = replace(study, blocks=estimated.blocks(gamma))
    solution = replace(model, remedies=()).solve(
        study, partial(EstimatedWeightsSolution, estimated)
    )
    plain = marginal_fit(model, study, solution, request, weight_kind)

    used = np.where(seen, weights.at(gamma), np.nan)
    n_given = len(schedule.selection.given)
    scheme = f"{options.level}-level weights"
    predictors = model_terms(schedule.stay.record.response.design.formula)
    depends = (" that depends on ", listed(predictors)) if predictors else ()
    changes: dict[str, Any] = {
        "title": f"{plain.title}, weighted for dropout",
        "model": phrase(plain.model, ", weighted for dropout", *depends),
        "warnings": (*schedule.warnings, *plain.warnings, *_extreme(used[seen])),
        "specification": replace(plain.specification, options={"dropout": _as_read(schedule)}),
        "n_dropped": n_given - int(seen.sum()),
        "rows_text": "all scheduled visits",
    }
    record = DropoutFit(
        **vars(plain) | changes,
        stay=schedule.stay,
        weights=completion.spread(used, np.nan)[:n_given],
        scheme=scheme if options.truncate is None else f"truncated {scheme}",
        n_absent=len(completion.visits.panel.ids.census()) - len(seen),
    )
    return DropoutResult(record)


def _as_read(schedule: Schedule) -> Dropout:
    """The options, with one spelling for the formula."""
    return replace(schedule.options, formula="~ " + " + ".join(schedule.stay.record.terms))


def _weights(schedule: Schedule) -> DropoutWeights:
    stay = schedule.stay.record
    seen = schedule.completion.visits.seen
    cell = schedule.completion.spread(np.arange(seen.size).reshape(seen.shape), -1)
    weights = DropoutWeights(
        stay.solution,
        seen,
        stay_cells=stay.rows.sample.take(cell),
        cells=schedule.selection.samples.items[0].take(cell),
        by_subject=schedule.options.level == "subject",
    )
    cap = schedule.options.truncate
    if cap is None:
        return weights
    if cap < 1:
        cap = float(np.quantile(weights.at(stay.solution.estimate)[seen], cap))
    return replace(weights, cap=cap)


def _refuse_undefined(model: Model, recipe: Recipe, given: Any, options: Dropout) -> None:
    if not isinstance(given, pd.DataFrame):
        raise DataError("`dropout` needs data in memory. Call .compute() on the frame.")
    if not recipe.groups or not recipe.time:
        raise DataError("`dropout` needs `groups` for the subject and `time` for the visit.")
    if model.penalty.active:
        raise DataError("`penalty` is not defined with `dropout`. Use one or the other.")
    if len(recipe.formula.outcome) == 2 and options.level == "observation":
        raise DataError(
            "With `dropout`, the trials must be known at missed visits too. Model the proportion, "
            "with the planned trials as `weights`, in place of cbind()."
        )


def _recipes(
    recipe: Recipe, given: pd.DataFrame, options: Dropout, scope: Mapping[str, Any]
) -> tuple[Recipe, Recipe]:
    names = column_names(given)
    stayed = "stayed"
    while stayed in names:
        stayed += "_"
    binder = Binder([*names, stayed], scope, len(given))
    text = f"{stayed} ~ {options.formula.rpartition('~')[2].strip()}"
    formula = read_formula(text, binder, [*recipe.groups, *columns_of(recipe.formula.outcome)])
    vectors = {name: as_series(name, each, given.index) for name, each in binder.vectors.items()}
    recipe = replace(recipe, arrays={**recipe.arrays, **vectors})
    return recipe, Recipe(
        formula, recipe.groups, recipe.time, None, None, None, None, recipe.arrays
    )


def _complete(
    given: pd.DataFrame, recipe: Recipe, stay: Recipe, options: Dropout, missing: str
) -> tuple[pd.DataFrame, Completion, list[str]]:
    """The frame with a row for each scheduled visit, and the outcome of the stay model."""
    panel = panel_of(given, recipe)
    formula = recipe.formula
    outcome = columns_of(formula.outcome)
    no_terms = replace(formula, factors={}, offsets=())
    only_outcome = replace(recipe, formula=no_terms, subgroup=None, dispersion=None)
    has_outcome = read_sample(given, only_outcome, panel).position >= 0
    visits, warnings = monotone(attendance(panel, has_outcome, "`dropout`"), options.gaps == "cut")
    required = [name for name in recipe.predictors if name not in formula.lags]
    _, gaps = read_columns(given, recipe, required, panel, True)
    if missing == "drop":
        visits = without_unknown(visits, [gap for gap in gaps.values() if gap is not None])
    if not len(visits.seen) or visits.seen.all():
        found = "No subject drops out" if len(visits.seen) else "No subject has a first visit"
        raise DataError(f"{found}, so there are no weights to estimate. Leave out `dropout`.")
    completion = Completion(visits, len(given))
    columns = {}
    (stayed,) = columns_of(stay.formula.outcome)
    for name in {*recipe.sources, *stay.sources} - {stayed}:
        series = recipe.series(given, name)
        if name in recipe.groups:
            columns[name] = completion.per_subject(series)
        elif name == recipe.time:
            columns[name] = completion.per_visit(series)
        elif outcome == [name] and name not in required:
            columns[name] = completion.observed(series)
        else:
            series = series.where(series != 0) if name == recipe.weights else series
            columns[name] = completion.covariate(name, series, name in required)
    at_risk = np.pad(visits.seen[:, :-1], [(0, 0), (1, 0)])
    columns[stayed] = completion.spread(np.where(at_risk, visits.seen, np.nan), np.nan)
    return pd.DataFrame(columns, copy=False), completion, warnings


def _extreme(weights: Array) -> list[str]:
    if weights.max() <= EXTREME_WEIGHT * np.median(weights):
        return []
    return [
        f"The dropout weights are extreme: the largest is {weights.max():.3g}, against a median "
        f"of {np.median(weights):.3g}, so a few subjects may dominate the fit. Simplify the "
        "dropout model, or cap them with gee.Dropout(..., truncate=)."
    ]
