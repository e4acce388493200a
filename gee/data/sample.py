"""The rows that are used: one mask for missing values, applied before anything is learned."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, show
from gee.columns.column import Column
from gee.columns.copies import only_columns
from gee.columns.guesses.files import refuse_merged_cells
from gee.columns.labels import Kind, Labels
from gee.data.ids import read_ids
from gee.data.panel import Panel, read_panel
from gee.data.reader import Gaps, Inputs, Reader, any_missing
from gee.data.recipe import Recipe
from gee.formula.expressions import Expression
from gee.formula.parsing import columns_of
from gee.formula.values import Table, take_rows


@dataclass(frozen=True, eq=False)
class Sample:
    """One partition of the user's data.

    Attributes:
        table: The model's columns, over the `kept` rows only.
        kept: Their positions in `frame`; None for all.
        seen: Marks the kept rows that have an outcome, where those without one are kept too.
        sources: The columns of `frame` that the model reads. A pickle has no others.
        lagged_code: What the code inside lags has run on.
    """

    frame: pd.DataFrame
    panel: Panel
    table: Table
    kept: Array | None
    dropped: Counter[str]
    seen: Array | None = None
    sources: Sequence[str] = ()
    lagged_code: Sequence[Inputs] = ()

    @property
    def size(self) -> int:
        return len(self.frame) if self.kept is None else len(self.kept)

    def take(self, values: Array) -> Array:
        """The kept rows of an array over all rows."""
        return values if self.kept is None else values[self.kept]

    def spread(self, values: Array) -> Array:
        """An array whose last axis is the kept rows, over all rows with NaN for the rest."""
        if self.kept is None:
            return values
        spread = np.full((*values.shape[:-1], len(self.frame)), np.nan)
        spread[..., self.kept] = values
        return spread

    @cached_property
    def position(self) -> Array:
        """Each row's place among the kept ones; −1 if it is dropped."""
        if self.kept is None:
            return np.arange(self.size)
        position = np.full(len(self.frame), -1)
        position[self.kept] = np.arange(self.size)
        return position

    def with_outcome(self, names: Collection[str]) -> tuple[Table, int]:
        """These columns over the rows that have an outcome, and the number of those rows."""
        table = {name: self.table[name] for name in names}
        if self.seen is None:
            return table, self.size
        return take_rows(table, self.seen), int(np.count_nonzero(self.seen))

    def without(self, causes: Mapping[str, Array], recipe: Recipe) -> "Sample":
        """Fewer rows. Each cause marks some of the frame's."""
        used = self.position >= 0
        causes = {cause: rows & used for cause, rows in causes.items()}
        remain = self.take(~any_missing(causes, len(used)))
        if remain.all():
            return self
        counts = {cause: count_given(self.frame, recipe, rows) for cause, rows in causes.items()}
        return replace(
            self,
            table=take_rows(self.table, remain),
            kept=np.flatnonzero(used)[remain],
            dropped=self.dropped + Counter(counts),
        )

    def only_seen(self, recipe: Recipe) -> "Sample":
        """Without the kept rows that have no outcome."""
        assert self.seen is not None
        unseen = self.spread(1.0 * self.seen) == 0
        return replace(self, seen=None).without({"not seen": unseen}, recipe)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"frame": only_columns(self.frame, self.sources)}


def panel_of(frame: pd.DataFrame, recipe: Recipe) -> Panel:
    if recipe.groups:
        ids = read_ids([recipe.series(frame, name) for name in recipe.groups])
    else:
        ids = Labels(np.arange(len(frame)), pd.RangeIndex(len(frame)), Kind.FACTOR)
    time = recipe.series(frame, recipe.time) if recipe.time else None
    panel = read_panel(ids, recipe.time, time)
    if not (recipe.groups and recipe.subject):
        return panel
    columns = [recipe.series(frame, name) for name in (*recipe.groups, recipe.subject)]
    return replace(panel, subjects=read_ids(columns))


def read_columns(
    frame: pd.DataFrame, recipe: Recipe, names: Collection[str], panel: Panel, by_visit: bool
) -> tuple[dict[str, Column], dict[str, Array | None]]:
    """These columns over all rows, with lags worked out, and where each is missing."""
    return Reader(frame, recipe, panel, by_visit).read(names)


def read_sample(
    frame: pd.DataFrame,
    recipe: Recipe,
    panel: Panel,
    by_visit: bool = True,
    missing: str = "drop",
    seen: Array | None = None,
) -> Sample:
    """Read the columns, and drop the rows that lack a value or have no weight.

    Where `seen` says which rows have an outcome, the others are kept too.
    """
    reader = Reader(frame, recipe, panel, by_visit)
    table, column_gaps = reader.read(recipe.variables)
    gaps = _all_gaps(column_gaps, panel, recipe)
    if missing == "raise":
        _refuse_gaps(gaps, recipe, frame.index)
    causes = {f"{name} missing": gap for name, gap in gaps.items()}
    causes |= _weightless(recipe, table, gaps, len(frame))
    dropped = +Counter({cause: count_given(frame, recipe, rows) for cause, rows in causes.items()})
    if seen is not None:
        only_in_outcome = set(recipe.variables) - set(recipe.predictors)
        causes = {name: gap for name, gap in gaps.items() if name not in only_in_outcome}
    if not causes:
        return Sample(
            frame, panel, table, None, Counter(), seen, recipe.sources, reader.lagged_code
        )
    kept = np.flatnonzero(~any_missing(causes, len(frame)))
    return Sample(
        frame,
        panel,
        take_rows(table, kept),
        kept,
        dropped,
        None if seen is None else seen[kept],
        recipe.sources,
        reader.lagged_code,
    )


def count_given(frame: pd.DataFrame, recipe: Recipe, rows: Array | None = None) -> int:
    """How many rows these stand for, or all do. One with no valid frequency counts once."""
    if not recipe.frequency:
        return len(frame) if rows is None else int(np.count_nonzero(rows))
    column = pd.to_numeric(recipe.series(frame, recipe.frequency), errors="coerce")
    copies = np.nan_to_num(column.to_numpy(float, na_value=np.nan), nan=1, posinf=1, neginf=1)
    return round(copies.sum() if rows is None else copies @ rows)


def varies_in(sample: Sample, values: Array, tolerance: float = 0.0) -> list[object]:
    """A cluster in which these numbers over the kept rows differ, if there is one. NaN is none."""
    ids = sample.panel.ids
    known = ~np.isnan(values)
    codes = sample.take(ids.codes)[known]
    values = values[known].astype(float, copy=False)
    example = np.empty(len(ids.levels))
    example[codes] = values
    differs = np.abs(values - example[codes]) > tolerance * np.abs(values)
    return [ids.levels[codes[differs.argmax()]]] if differs.any() else []


def _all_gaps(column_gaps: Gaps, panel: Panel, recipe: Recipe) -> dict[str, Array]:
    """The missing rows of each column that has any, ids and times included."""
    gaps = dict(column_gaps)
    if panel.placed is not None:
        ids = " and ".join(recipe.groups)
        outcome_gaps = {name: gaps[name] for name in columns_of(recipe.formula.outcome)}
        refuse_merged_cells(ids, panel.ids, ~any_missing(outcome_gaps, len(panel.ids)))
        gaps[ids] = panel.ids.codes < 0
        if recipe.time:
            gaps[recipe.time] = panel.time_missing
    return {name: gap for name, gap in gaps.items() if gap is not None and gap.any()}


def _refuse_gaps(gaps: dict[str, Array], recipe: Recipe, index: pd.Index) -> None:
    for name, gap in gaps.items():
        if name not in recipe.formula.lags:
            raise DataError(
                f"{name} is missing in {gap.sum():,} row(s), first at the index "
                f"{show(index[gap.argmax()])}. Fill them in, or pass missing='drop'."
            )


def _weightless(recipe: Recipe, table: Table, gaps: Gaps, size: int) -> dict[str, Array]:
    """The rows with a zero weight or no trials, which count as missing outcomes."""
    has_trials = recipe.formula.has_trials
    if not has_trials and not recipe.weights:
        return {}
    complete = ~any_missing(gaps, size)
    count = int(np.count_nonzero(complete))
    if not count:
        return {}

    def numbers(expression: Expression) -> Array:
        if count == size:
            return expression.numbers(table, size, {})
        known = {name: table[name][complete] for name in expression.columns}
        values = np.full(size, np.nan)
        values[complete] = expression.numbers(known, count, {})
        return values

    causes = {}
    if has_trials:
        successes, failures = map(numbers, recipe.formula.outcome)
        causes["no trials"] = (successes == 0) & (failures == 0)
    if recipe.weights:
        weights = numbers(Expression.column(recipe.weights))
        if (weights < 0).any():
            raise DataError(
                f"The weight column {recipe.weights} has the negative value "
                f"{show(np.nanmin(weights))}. Correct it, or set it to zero or NaN to leave the "
                "row out."
            )
        causes["zero weight"] = weights == 0
    return {cause: rows for cause, rows in causes.items() if rows.any()}
