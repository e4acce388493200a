"""GEE weighted for dropout (Robins, Rotnitzky and Zhao 1995; Preisser et al. 2002)."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, SeparationError
from gee.base.options import choose, positive
from gee.columns.copies import with_own_columns
from gee.columns.frames import as_series, column_names, is_dask
from gee.correlation.independence import Independence
from gee.data.attendance import Completion, attendance, monotone, without_unknown
from gee.data.recipe import Recipe
from gee.data.sample import any_missing, panel_of, read_columns, read_sample
from gee.data.study import Selection, build_study, select_rows
from gee.families.links import LOGIT
from gee.families.scalar import Binomial
from gee.formula.binding import Binder
from gee.formula.parsing import columns_of, read_formula
from gee.marginal.model import Model, result_of
from gee.results.gee import DropoutResult, GEEResult
from gee.sandwich.estimators import Request
from gee.weighting.solution import SolvedDropout, Weighting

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


def fit_weighted(
    model: Model,
    request: Request,
    recipe: Recipe,
    given: pd.DataFrame,
    dropout: str | Dropout,
    scope: Mapping[str, Any],
    missing: str,
) -> DropoutResult:
    options = dropout if isinstance(dropout, Dropout) else Dropout(dropout)
    _refuse_undefined(model, recipe, given, options)
    recipe, stay_recipe = _recipes(recipe, given, options, scope)
    given = with_own_columns(given, set(stay_recipe.sources) - set(recipe.sources))
    frame, completion, warnings = _complete(given, recipe, stay_recipe, options, missing)
    recipe, stay_recipe = replace(recipe, arrays={}), replace(stay_recipe, arrays={})
    stay = _fit_stay(frame, stay_recipe, completion)
    seen, by_subject = completion.visits.seen, options.level == "subject"
    selection = select_rows(frame, recipe, model.corr, seen=completion.spread(seen, False))
    sample = selection.samples.items[0]
    if sample.size < seen.size:
        raise DataError(
            "With `dropout`, the mean model needs its covariates at every scheduled visit, which "
            "lag() does not give. Keep lag() to the dropout formula."
        )
    unused = len(given) - int(seen.sum())
    dropped = +Counter({"not seen, or no id, time or covariate": unused})
    selection = replace(selection, given=given, dropped=dropped)
    study = build_study(selection, model.family, model.corr, unseen_in_blocks=not by_subject)
    cell = completion.spread(np.arange(seen.size).reshape(seen.shape), -1)
    stay_cells = stay._study.selection.samples.items[0].take(cell)
    weighting = Weighting(
        stay._solved, seen, stay_cells, sample.take(cell), by_subject, np.inf, study.blocks
    )
    gamma, scheme = stay._solved.estimate, f"{options.level}-level weights"
    if (cap := options.truncate) is not None:
        cap = float(np.quantile(weighting.weights(gamma)[seen], cap)) if cap < 1 else cap
        weighting, scheme = replace(weighting, cap=cap), f"truncated {scheme}"
    weights = np.where(seen, weighting.weights(gamma), np.nan)
    study = replace(study, blocks=weighting.weighted(gamma))
    solved, names, found = replace(model, offers_firth=False).solve(
        study, partial(SolvedDropout, weighting)
    )
    return DropoutResult._from(
        solved,
        request,
        _names=names,
        _title="Generalized estimating equations, weighted for dropout",
        _warnings=(*warnings, *found, *_extreme(weights[seen])),
        _dropped=unused,
        _study=study,
        _stay=stay,
        _weights=completion.spread(weights, np.nan)[: len(given)],
        _scheme=scheme,
        _absent=len(completion.visits.panel.ids.census()) - len(seen),
    )


def _refuse_undefined(model: Model, recipe: Recipe, given: Any, options: Dropout) -> None:
    if is_dask(given):
        raise DataError("`dropout` needs data in memory. Call .compute() on the Dask frame.")
    if not recipe.groups or not recipe.time:
        raise DataError("`dropout` needs `groups` for the subject and `time` for the visit.")
    if model.firth:
        raise DataError("penalty='firth' is not defined with `dropout`. Use one or the other.")
    if len(recipe.formula.outcome) == 2 and options.level == "observation":
        raise DataError(
            "With `dropout`, the trials must be known at missed visits too. Model the proportion, "
            "with the planned trials as `weights`, in place of cbind()."
        )


def _recipes(
    recipe: Recipe, given: pd.DataFrame, options: Dropout, scope: Mapping[str, Any]
) -> tuple[Recipe, Recipe]:
    names, stayed = column_names(given), "stayed"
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
    panel, formula = panel_of(given, recipe), recipe.formula
    outcome = columns_of(formula.outcome)
    only_outcome = replace(recipe, formula=replace(formula, factors={}, offsets=()), subgroup=None)
    has_outcome = read_sample(given, only_outcome, panel).position >= 0
    visits, warnings = monotone(attendance(panel, has_outcome, "`dropout`"), options.gaps == "cut")
    required = [name for name in recipe.predictors if name not in formula.lags]
    _, gaps = read_columns(given, recipe, required, panel, True)
    if missing == "drop":
        visits = without_unknown(visits, [gap for gap in gaps.values() if gap is not None])
    if not len(visits.seen) or visits.seen.all():
        found = "No subject drops out" if len(visits.seen) else "No subject has a first visit"
        raise DataError(f"{found}, so there are no weights to estimate. Leave out `dropout`.")
    completion, columns = Completion(visits, len(given)), {}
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


def _fit_stay(frame: pd.DataFrame, recipe: Recipe, completion: Completion) -> GEEResult:
    model = Model(Binomial(), LOGIT, Independence(), dispersion=1.0, offers_firth=False)
    at_risk = completion.place[:, 1:][completion.visits.seen[:, :-1]]
    try:
        selection: Selection | None = select_rows(frame, recipe, model.corr)
    except DataError:
        selection = None
    if selection is None or selection.samples.items[0].size < len(at_risk):
        _, gaps = read_columns(frame, recipe, recipe.variables, panel_of(frame, recipe), True)
        counts = {
            name: any_missing({name: gap}, len(frame))[at_risk].sum() for name, gap in gaps.items()
        }
        name = max(counts, key=lambda each: counts[each])
        raise DataError(
            f"The dropout model needs {name} on every row at risk, but it is missing in "
            f"{counts[name]:,}. Use what was known before each visit, as in lag({name})."
        )
    selection = replace(selection, dropped=Counter({"not at risk": len(frame) - len(at_risk)}))
    try:
        return result_of(model, build_study(selection, model.family, model.corr), Request("naive"))
    except SeparationError as error:
        raise SeparationError(f"In the dropout model: {error}") from error


def _extreme(weights: Array) -> list[str]:
    if weights.max() <= EXTREME_WEIGHT * np.median(weights):
        return []
    return [
        f"The dropout weights are extreme: the largest is {weights.max():.3g}, against a median "
        f"of {np.median(weights):.3g}, so a few subjects may dominate the fit. Simplify the "
        "dropout model, or cap them with gee.Dropout(..., truncate=)."
    ]
