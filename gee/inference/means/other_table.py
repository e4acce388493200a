"""Another table as the population of a fit's means."""

from dataclasses import replace
from typing import Any

from gee.base.errors import DataError, listing
from gee.base.parts import Parts
from gee.columns.frames import as_frame, as_series, as_table, column_names, get_column
from gee.data.new_rows import read_new_rows
from gee.data.recipe import array_name
from gee.data.sample import panel_of
from gee.formula.parsing import columns_of
from gee.inference.means.cells import Levels
from gee.inference.means.columns import WEIGHTS, Columns
from gee.inference.means.modelled import require_standardisable
from gee.inference.means.population import Population, Weighting
from gee.inference.regression import Regression


def other_table(
    table: Any, model: Regression, sets: Levels, weighting: Weighting, weights: Any
) -> Population:
    """Its rows count as the fit's own would, as far as it has the columns for that."""
    recipe = model.selection.recipe
    frame = as_frame(as_table(table), recipe.formula.covariates)
    if not len(frame):
        raise DataError("`population` has no rows to average over.")
    require_standardisable(model, frame, sets)
    present = set(column_names(frame))
    for role in ("offset", "exposure"):
        if array_name(role) in {getattr(recipe, role)} - present - set(sets):
            raise DataError(
                f"The fit took its {role} as an array, so `population` has no column for it. "
                f"Make it a column of both tables, and fit again with its name as `{role}`."
            )
    of_trials = set(columns_of(recipe.formula.outcome)) if weighting.trials else set()
    if of_trials & present and of_trials - present:
        raise DataError(
            f"`population` has only some of {listing(of_trials)}, so its rows' trials are not "
            "known. Add the rest, or drop them and give the size of each row in `weights`."
        )
    column = weighting.column
    weighting = Weighting(
        column if weights is not None or column in present else None,
        trials=weighting.trials and of_trials <= present,
        trial_column=weighting.trial_column if weighting.trial_column in present else None,
        person_time=tuple(e for e in weighting.person_time if set(e.columns) <= present),
        per_visit=weighting.per_visit and {*recipe.groups, recipe.time} <= present,
        frequency=weighting.frequency if weighting.frequency in present else None,
    )
    model.require_rowwise("on another population")
    frame = frame.assign(**{name: sets[name][0] for name in sets if name not in present})
    sample = read_new_rows(frame, model.selection, model.response.design)
    if weighting.per_visit:
        sample = replace(sample, panel=panel_of(frame, recipe))
    if sample.size < len(frame) or sample.panel.placed is not None:
        raise DataError(
            "Some rows of `population` lack a value of the model's variables. Fill them in, "
            "or drop those rows."
        )
    is_array = weighting.column == WEIGHTS
    extra = {WEIGHTS: as_series(WEIGHTS, weights, frame.index)} if is_array else {}
    if weighting.column and weighting.column not in extra:
        get_column(frame, weighting.column)
    return Population(Parts([sample]), model.response, Columns(extra), weighting, sampled=False)
