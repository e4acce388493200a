"""New data, read as the fit's own were."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, listing, show
from gee.columns.column import conform, read_column
from gee.columns.frames import as_frame, as_series, as_table, get_column, require_own_rows
from gee.columns.guesses.spellings import refuse_respelt_labels
from gee.columns.labels import Kind, Labels, known_codes
from gee.data.panel import Panel
from gee.data.reader import Reader, any_missing
from gee.data.recipe import Recipe, array_name
from gee.data.sample import Sample, panel_of
from gee.data.selection import Selection
from gee.data.shared_state import require_rowwise_lags
from gee.data.study import total_offset
from gee.formula.design import Design
from gee.formula.parsing import columns_of
from gee.formula.rowwise import require_rowwise
from gee.formula.values import take_rows


def read_new_rows(newdata: Any, selection: Selection, design: Design, **overrides: Any) -> Sample:
    """The rows that have every covariate. `overrides` replace the fit's offset or exposure."""
    formula = design.formula
    recipe = selection.recipe
    if newdata is None:
        require_own_rows(selection.given)
        frame = selection.samples.items[0].frame
    else:
        require_rowwise_lags(selection.samples, "on new data")
        frame = as_frame(as_table(newdata), formula.sources(formula.covariates))
        recipe = replace(recipe, weights=None, arrays={})
    for role, value in overrides.items():
        if isinstance(value, str) and newdata is None:
            value = _own_column(selection, value, frame.index)
        recipe = _overridden(recipe, role, value, frame)
    panel = _panel(frame, recipe, selection)
    reader = Reader(frame, recipe, panel, selection.lags_by_visit, design.templates)
    table, gaps = reader.read(formula.covariates)

    def keeping(usable: Array) -> Sample:
        kept = np.flatnonzero(usable)
        columns = table if usable.all() else take_rows(table, kept)
        if len(kept):
            columns = {name: conform(name, columns[name], design.templates[name]) for name in table}
        return Sample(frame, panel, columns, kept, selection.dropped)

    complete = ~any_missing(gaps, len(frame))
    sample = keeping(complete)
    if newdata is not None and sample.size:
        _refuse_respelt_in_code(design, sample)
    if newdata is None:
        fitted = complete & (selection.samples.items[0].position >= 0)
        if fitted.sum() < sample.size and not _extends(design, sample):
            return keeping(fitted)
    return sample


def _refuse_respelt_in_code(design: Design, sample: Sample) -> None:
    """A factor refuses any unseen level, but a comparison such as arm == "b" is merely false."""
    factors = design.formula.factors
    numeric = [each for text, each in factors.items() if design.codings[text].levels is None]
    for name in columns_of(numeric):
        column = sample.table[name]
        template = design.templates[name]
        if isinstance(column, Labels) and isinstance(template, Labels):
            refuse_respelt_labels(name, column, template.levels)


def _own_column(selection: Selection, name: str, index: pd.Index) -> pd.Series:
    """A column of the user's frame, missing in any rows that were added to complete it."""
    column = selection.column(name).reset_index(drop=True)
    return column.reindex(range(len(index))).set_axis(index)


def _overridden(recipe: Recipe, role: str, value: Any, frame: pd.DataFrame) -> Recipe:
    name = getattr(recipe, role)
    if value is None:
        if name == array_name(role) and name not in recipe.arrays and name not in frame.columns:
            raise DataError(f"The fit took its {role} as an array. Pass {role}= for the new rows.")
        return recipe
    if name is None:
        raise DataError(f"The fit had no {role}=, so there is none to replace.")
    if isinstance(value, str):
        value = get_column(frame, value)
    elif np.ndim(value) == 0:
        value = np.broadcast_to(value, len(frame))
    return replace(recipe, arrays={**recipe.arrays, name: as_series(role, value, frame.index)})


def _panel(frame: pd.DataFrame, recipe: Recipe, selection: Selection) -> Panel:
    """Ids and times, which only lags need, with the visits of the fit."""
    if not recipe.formula.lags:
        return panel_of(frame, replace(recipe, groups=(), time=None))
    panel = panel_of(frame, recipe)
    if not recipe.time or not len(panel.visits) or not selection.lags_by_visit:
        return panel
    known = selection.visits
    if known.dtype.kind in "iufmM" and known.is_monotonic_increasing:
        return panel.among(_extended(recipe.time, known, panel.visits))
    known_codes(recipe.time, panel.census, known)
    time = Labels(panel.times.recode(known), known, Kind.ORDERED)
    return replace(panel, time=time, shared_visits=known)


def _extended(time: str, known: pd.Index, found: pd.Index) -> pd.Index:
    """The fit's visits, and any that come before or after them."""
    conform(time, read_column(pd.Series(found))[0], read_column(pd.Series(known))[0])
    new = found[~found.isin(known)]
    if not len(new):
        return known
    between = new[(new > known[0]) & (new < known[-1])]
    if len(between):
        raise DataError(
            f"The new data have {time} = {show(between[0])}, which lies between the visits of the "
            f"fit ({listing(known)}), so lag() has no meaning there. Drop those rows, or give "
            "them the time of their planned visit."
        )
    return known.union(new)


def _extends(design: Design, sample: Sample) -> bool:
    """Whether the terms carry over to rows that the fit left out, whose levels may be new."""
    formula = design.formula
    try:
        require_rowwise(formula.right_side, sample.table, sample.size, design.state, "")
        design.evaluate(formula.factors, sample.table, sample.size)
        total_offset(formula, sample.table, sample.size, design.state)
    except DataError:
        return False
    return True
