"""New data, read as the fit's own were."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.columns.column import Labels, conform, known_codes
from gee.columns.frames import as_frame, as_series, as_table, get_column
from gee.data.sample import Sample, any_missing, panel_of, read_columns
from gee.data.study import Selection, total_offset
from gee.formula.design import Design
from gee.formula.rowwise import require_rowwise


def read_new_rows(newdata: Any, selection: Selection, design: Design, **overrides: Any) -> Sample:
    """The rows that have every covariate. `overrides` replace the fit's offset or exposure."""
    recipe, formula = selection.recipe, design.formula
    if newdata is None:
        if selection.samples.distributed:
            raise DataError("For a Dask fit, use `fitted`, or pass `newdata` as a pandas frame.")
        frame, arrays = selection.samples.items[0].frame, dict(recipe.arrays)
    else:
        frame, arrays = as_frame(as_table(newdata), formula.covariates), {}
        recipe = replace(recipe, weights=None)
    for role, value in overrides.items():
        name = getattr(recipe, role)
        if value is not None and name is None:
            raise DataError(f"The fit had no {role}=, so there is none to replace.")
        if value is not None:
            value = get_column(frame, value) if isinstance(value, str) else value
            arrays[name] = as_series(
                role,
                np.broadcast_to(value, len(frame)) if np.ndim(value) == 0 else value,
                frame.index,
            )
        elif name == f"({role})" and name not in arrays:
            raise DataError(f"The fit took its {role} as an array. Pass {role}= for the new rows.")
    recipe = replace(recipe, arrays=arrays)
    panel = panel_of(frame, recipe if formula.lags else replace(recipe, groups=(), time=None))
    if formula.lags and recipe.time and len(panel.visits):
        known = pd.Index(selection.visits)
        if panel.visits.isin(known).all():
            panel = replace(panel, shared_visits=known)
        elif not isinstance(panel.time, Labels):
            panel = replace(panel, shared_visits=known.union(panel.visits))
        else:
            known_codes(recipe.time, panel.times.census(), known)
    table, gaps = read_columns(frame, recipe, formula.covariates, panel, selection.lags_by_visit)

    def keeping(usable: Array) -> Sample:
        kept = np.flatnonzero(usable)
        rows = slice(None) if len(kept) == len(frame) else kept
        columns = {name: column[rows] for name, column in table.items()}
        if len(kept):
            columns = {name: conform(name, columns[name], design.templates[name]) for name in table}
        return Sample(frame, panel, columns, kept, selection.dropped)

    complete = ~any_missing(gaps, len(frame))
    sample = keeping(complete)
    if newdata is None:
        fitted = complete & (selection.samples.items[0].position >= 0)
        if fitted.sum() < sample.size and not _extends(design, sample):
            return keeping(fitted)
    return sample


def _extends(design: Design, sample: Sample) -> bool:
    """Whether the terms carry over to rows that the fit left out, whose levels may be new."""
    formula = design.formula
    expressions = [*formula.factors.values(), *formula.offsets]
    try:
        require_rowwise(expressions, sample.table, sample.size, design.state, "")
        design.evaluate(formula.factors, sample.table, sample.size)
        total_offset(formula, sample.table, sample.size, design.state)
    except DataError:
        return False
    return True
