"""The columns of a treatment model, over all the rows of the data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.base.parts import Parts
from gee.columns.column import Column
from gee.columns.labels import Labels
from gee.data.panel import Panel
from gee.data.reader import Inputs, Reader, any_missing
from gee.data.schedule import Schedule
from gee.data.selection import Selection
from gee.formula.parsing import columns_of
from gee.formula.values import Table
from gee.weighting.history import History
from gee.weighting.propensity import Treatment


@dataclass(frozen=True, eq=False)
class Confounders:
    """They and the treatment. A lag that reaches before the first visit has its least value.

    Attributes:
        gaps: The missing rows of each column that has any.
        visits: The rows at which a treatment was decided, whether or not it is known.
        first_visits: For each length of lag, the rows that have nothing so early.
    """

    table: Table
    gaps: dict[str, Array]
    visits: Array
    first_visits: dict[int, Array]
    lagged_code: Sequence[Inputs]


def read_confounders(treatment: Treatment, selection: Selection) -> Confounders:
    (sample,) = selection.samples.items
    panel = sample.panel
    formula = treatment.formulas[0]
    lags = [name for name in treatment.covariates if name in formula.lags]
    by_visit = not lags or Schedule(panel.time_name, panel.visits, Parts([panel])).lags_by_visit()
    reader = Reader(sample.frame, replace(selection.recipe, formula=formula), panel, by_visit)
    names = [*treatment.columns, *treatment.covariates, *filter(None, [selection.recipe.weights])]
    table, found = reader.read(names)
    gaps = {name: gap for name, gap in found.items() if gap is not None}
    recipe = selection.recipe
    if recipe.groups and recipe.time and not recipe.crossed:
        for name in treatment.covariates:
            if name in gaps and name not in lags:
                table[name], gaps[name] = _completed(table[name], gaps[name], panel)
    visits = ~any_missing({name: found[name] for name in treatment.columns}, len(sample.frame))
    if treatment.options.cumulative and not visits.all():
        visits |= _lost_treatments(selection, panel, visits)
    first_visits: dict[int, Array] = {}
    for name in lags:
        if gaps[name].all():
            raise DataError(f"{name} is missing in every row. Check `groups` and `time`.")
        steps = formula.lags[name].steps
        early = gaps[name] & (History.of(panel, visits).rank < steps)
        table[name] = _with_least(table[name], early, ~gaps[name])
        gaps[name] = gaps[name] & ~early
        first_visits[steps] = early | first_visits.get(steps, False)
    return Confounders(table, gaps, visits, first_visits, reader.lagged_code)


def comparable(column: Column) -> Column:
    return column.codes if isinstance(column, Labels) else column


def varies(values: Array, groups: Array) -> Array:
    """For each group, whether the values differ within it."""
    example = np.zeros(groups.max() + 1, np.intp)
    example[groups] = np.arange(len(groups))
    return np.bincount(groups, values != values[example[groups]]) > 0


def _completed(column: Column, gap: Array, panel: Panel) -> tuple[Column, Array]:
    """A column that never changes in a subject may be written in only one of its rows."""
    subjects = panel.ids.codes
    known = np.flatnonzero(~gap & (subjects >= 0))
    if not len(known) or varies(comparable(column)[known], subjects[known]).any():
        return column, gap
    example = np.full(len(panel.ids.levels), -1)
    example[subjects[known]] = known
    filled = gap & (subjects >= 0) & (example[subjects] >= 0)
    return column[np.where(filled, example[subjects], np.arange(len(gap)))], gap & ~filled


def _lost_treatments(selection: Selection, panel: Panel, treated: Array) -> Array:
    """The rows with an outcome, at a time when others have a treatment."""
    recipe = selection.recipe
    reader = Reader(selection.samples.items[0].frame, recipe, panel, selection.lags_by_visit)
    _, gaps = reader.read(columns_of(recipe.formula.outcome))
    return ~any_missing(gaps, len(treated)) & np.isin(panel.visit, panel.visit[treated])


def _with_least(column: Column, early: Array, known: Array) -> Column:
    least = np.flatnonzero(known)[comparable(column)[known].argmin()]
    return column[np.where(early, least, np.arange(len(early)))]
