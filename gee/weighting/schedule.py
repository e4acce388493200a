"""Every scheduled visit of a fit with dropout, whether it was seen or missed."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.base.parts import Parts
from gee.columns.copies import with_own_columns
from gee.columns.frames import as_series, column_names
from gee.correlation.independence import Independence
from gee.data.attendance import Attendance, attendance, single_visit
from gee.data.panel import Panel
from gee.data.reader import Gaps, any_missing
from gee.data.recipe import Recipe
from gee.data.sample import count_given, panel_of, read_columns, read_sample
from gee.data.selection import Selection, select_rows
from gee.formula.binding import Binder
from gee.formula.parsing import columns_of, read_formula
from gee.marginal.model import Model
from gee.results.gee import GEEResult
from gee.weighting.completion import Completion, monotone, without_unknown
from gee.weighting.dropout import Dropout
from gee.weighting.dropout_checks import (
    refuse_undefined,
    require_baseline,
    require_known,
    require_own_weights,
)
from gee.weighting.staying import fit_staying


@dataclass(frozen=True, eq=False)
class CompletedSchedule:
    """Every scheduled visit, seen or not, and the fitted model for being seen.

    Under weights, the `selection` lacks any missed visit at which they or a covariate are unknown.
    """

    options: Dropout
    selection: Selection
    completion: Completion
    stay: GEEResult
    warnings: list[str]
    n_given: int

    @property
    def is_complete(self) -> bool:
        return self.selection.samples.items[0].size == self.completion.visits.seen.size

    @property
    def is_single(self) -> bool:
        """Whether each subject has one outcome, so that those who are lost have none."""
        return not self.selection.recipe.time

    @property
    def at_risk(self) -> Array:
        """The rows of the completed frame at which a subject could have left."""
        return self.stay.record.rows.sample.position >= 0

    def depends_on(self, columns: Collection[str]) -> bool:
        """Whether staying for a visit is modelled on any of these at that same visit."""
        return not set(columns).isdisjoint(self.stay.record.study.design.formula.covariates)

    def only_seen(self) -> Selection:
        (sample,) = self.selection.samples.items
        seen = sample.only_seen(self.selection.recipe)
        return replace(self.selection, samples=Parts([seen]))


def complete_schedule(
    model: Model,
    recipe: Recipe,
    given: pd.DataFrame,
    options: Dropout,
    scope: Mapping[str, Any],
    missing: str,
) -> CompletedSchedule:
    refuse_undefined(model, recipe, given, options)
    recipe, stay_recipe = _recipes(recipe, given, options, scope)
    given = with_own_columns(given, set(stay_recipe.sources) - set(recipe.sources))
    # Without a correlation, a missed visit has no part in the equation, and such weights and their
    # treatments are seldom known there.
    weighted = recipe.also_read or (recipe.weights and not recipe.frequency)
    whole = not (weighted and recipe.time and isinstance(model.structure, Independence))
    frame, completion, warnings = _complete(given, recipe, stay_recipe, options, missing, whole)
    require_own_weights(model, completion, options)
    stay = fit_staying(frame, replace(stay_recipe, arrays={}), completion)
    seen = completion.visits.seen
    selection = select_rows(
        frame, replace(recipe, arrays={}), model.structure, seen=completion.spread(seen, False)
    )
    require_known(selection, completion, whole)
    n_given = count_given(given, recipe)
    n_seen = count_given(frame, selection.recipe, completion.spread(seen, False))
    dropped = +Counter({"not seen, or no id, time or covariate": n_given - n_seen})
    selection = replace(selection, given=given, dropped=dropped)
    return CompletedSchedule(options, selection, completion, stay, warnings, n_given)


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
    if not recipe.time:
        require_baseline(formula, recipe)
    stay = Recipe(formula, recipe.groups, recipe.time, None, None, None, (), recipe.arrays)
    stay = replace(stay, subject=recipe.subject)
    if recipe.frequency:
        stay = replace(stay, weights=recipe.weights, weight_kind=recipe.weight_kind)
    return recipe, stay


def _complete(
    given: pd.DataFrame, recipe: Recipe, stay: Recipe, options: Dropout, missing: str, whole: bool
) -> tuple[pd.DataFrame, Completion, list[str]]:
    """The frame with a row for each scheduled visit, and the outcome of the stay model.

    `whole` says that the mean model needs its columns in all of them.
    """
    panel = panel_of(given, recipe)
    formula = recipe.formula
    outcome = columns_of(formula.outcome)
    no_terms = replace(formula, factors={}, offsets=())
    only_outcome = replace(recipe, formula=no_terms, subgroups=(), dispersion=None)
    has_outcome = read_sample(given, only_outcome, panel).position >= 0
    visits, warnings = _attendance(panel.by_subject, has_outcome, options)
    required = [name for name in recipe.predictors if name not in formula.lags]
    _, gaps = read_columns(given, recipe, [*required, *recipe.also_read], panel, True)
    if not recipe.time:
        gaps |= read_columns(given, stay, stay.predictors, panel, True)[1]
        visits = _with_baseline(visits, given, recipe, gaps, missing)
    elif missing == "drop":
        visits = without_unknown(visits, [gap for gap in gaps.values() if gap is not None])
    if not visits.seen.any() or visits.seen.all():
        found = "No subject drops out" if visits.seen.any() else "No subject has a first visit"
        raise DataError(f"{found}, so there are no weights to estimate. Leave out `dropout`.")
    completion = Completion(visits, len(given), panel.ids.codes if recipe.subject else None)
    columns = {}
    (stayed,) = columns_of(stay.formula.outcome)
    for name in {*recipe.sources, *stay.sources} - {stayed}:
        series = recipe.series(given, name)
        if name in (*recipe.groups, recipe.subject):
            columns[name] = completion.per_subject(series)
        elif name == recipe.time:
            columns[name] = completion.per_visit(series)
        elif outcome == [name] and name not in required:
            columns[name] = completion.observed(series)
        else:
            series = series.where(series != 0) if name == recipe.weights else series
            columns[name] = completion.covariate(name, series, whole and name in required)
    columns[stayed] = completion.spread(np.where(visits.at_risk, visits.seen, np.nan), np.nan)
    return pd.DataFrame(columns, copy=False), completion, warnings


def _attendance(panel: Panel, has_outcome: Array, options: Dropout) -> tuple[Attendance, list[str]]:
    advice = "For subjects within clusters, name them: gee.Dropout(formula, subject=...)."
    if panel.time_name:
        return monotone(attendance(panel, has_outcome, "`dropout`", advice), options.gaps == "cut")
    visits = single_visit(panel, has_outcome)
    if len(pd.unique(visits.subjects)) < len(visits.subjects):
        raise DataError(f"`dropout` needs `time` for the visit, or one row a subject. {advice}")
    return visits, []


def _with_baseline(
    visits: Attendance, given: pd.DataFrame, recipe: Recipe, gaps: Gaps, missing: str
) -> Attendance:
    """The subjects whose one row has all covariates, and some weight."""
    if missing == "raise":
        for name, gap in gaps.items():
            if gap is not None:
                raise DataError(
                    f"Weights for dropout need {name} for every subject, but it is missing in "
                    f"{gap.sum():,}. Fill it in, or pass missing='drop'."
                )
    unused = any_missing(gaps, len(given))
    if recipe.weights:
        table, _ = read_columns(given, recipe, [recipe.weights], visits.panel, True)
        unused = unused | (table[recipe.weights] == 0)
    return visits.of(~unused[visits.row[:, 0]])
