"""The rows that are used: one mask for missing values, applied before anything is learned."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, show
from gee.columns.column import Column, Kind, Labels, read_column
from gee.data.panel import Panel, read_ids, read_panel
from gee.data.recipe import Recipe
from gee.formula.expressions import Expression, Numbers, State, Table
from gee.formula.parsing import columns_of

Gaps = Mapping[str, Array | None]  # Each column's missing rows.


@dataclass(frozen=True, eq=False)
class Sample:
    """One partition of the user's data. `table` holds the `kept` rows only.

    `seen` marks the kept rows that have an outcome, where those without one are kept too.
    """

    frame: pd.DataFrame
    panel: Panel
    table: Table
    kept: Array | None
    dropped: Counter[str]
    seen: Array | None = None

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
        position = np.full(len(self.frame), -1)
        position[slice(None) if self.kept is None else self.kept] = np.arange(self.size)
        return position


def panel_of(frame: pd.DataFrame, recipe: Recipe) -> Panel:
    if recipe.groups:
        ids = read_ids([recipe.series(frame, name) for name in recipe.groups])
    else:
        ids = Labels(np.arange(len(frame)), pd.RangeIndex(len(frame)), Kind.FACTOR)
    time = recipe.series(frame, recipe.time) if recipe.time else None
    return read_panel(ids, recipe.time, time)


def read_columns(
    frame: pd.DataFrame, recipe: Recipe, names: Collection[str], panel: Panel, by_visit: bool
) -> tuple[dict[str, Column], dict[str, Array | None]]:
    """These columns over all rows, with lags worked out, and where each is missing."""
    table: dict[str, Column] = {}
    gaps: dict[str, Array | None] = {}

    def read(name: str) -> None:
        if name in table:
            return
        if name not in recipe.formula.lags:
            table[name], gaps[name] = read_column(recipe.series(frame, name))
            return
        inner, steps = recipe.formula.lags[name]
        for each in inner.columns:
            read(each)
        absent = any_missing({each: gaps[each] for each in inner.columns}, len(frame))
        if recipe.weights and set(inner.columns) & set(columns_of(recipe.formula.outcome)):
            # A zero weight equals a missing outcome, for later visits too.
            absent |= recipe.series(frame, recipe.weights).eq(0).to_numpy(bool, na_value=False)
        table[name], gaps[name] = _lagged(inner, panel.earlier(steps, by_visit), table, absent)

    for name in names:
        read(name)
    return {name: table[name] for name in names}, {name: gaps[name] for name in names}


def _lagged(inner: Expression, source: Array, table: Table, absent: Array) -> tuple[Column, Array]:
    missing = (source < 0) | absent[source]
    if not inner.source:
        return table[inner.columns[0]][source], missing
    rows = source[~missing]
    if not len(rows):
        return np.zeros(len(source)), missing
    learned: State = {}
    values = inner.evaluate({c: table[c][rows] for c in inner.columns}, len(rows), learned, True)
    place = np.maximum(np.cumsum(~missing) - 1, 0)
    if learned or (isinstance(values, Numbers) and len(values.columns) > 1):
        raise DataError(
            f"lag() cannot wrap {inner.text}, which learns from the data or has several columns. "
            "Put lag() inside, as in center(lag(x))."
        )
    return (values.columns[0] if isinstance(values, Numbers) else values)[place], missing


def any_missing(gaps: Gaps, size: int) -> Array:
    missing = np.zeros(size, bool)
    for gap in gaps.values():
        if gap is not None:
            missing |= gap
    return missing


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
    size = len(frame)
    table, gaps = read_columns(frame, recipe, recipe.variables, panel, by_visit)
    if panel.placed is not None:
        _refuse_merged_cells(panel.ids, recipe, gaps)
        gaps[" and ".join(recipe.groups)] = panel.ids.codes < 0
        gaps[recipe.time or ""] = panel.time_missing
    gaps = {name: gap for name, gap in gaps.items() if gap is not None and gap.any()}
    for name, gap in gaps.items():
        if missing == "raise" and gap is not None and name not in recipe.formula.lags:
            raise DataError(
                f"{name} is missing in {gap.sum():,} row(s), first at the index "
                f"{show(frame.index[gap.argmax()])}. Fill them in, or pass missing='drop'."
            )
    causes = {f"{name} missing": gap for name, gap in gaps.items()}
    causes |= _weightless(recipe, table, gaps, size)
    dropped = Counter({cause: int(gap.sum()) for cause, gap in causes.items() if gap is not None})
    if seen is not None:
        of_outcome = set(recipe.variables) - set(recipe.predictors)
        causes = {name: gap for name, gap in gaps.items() if name not in of_outcome}
    if not causes or not (left_out := any_missing(causes, size)).any():
        return Sample(frame, panel, table, None, Counter(), seen)
    kept = np.flatnonzero(~left_out)
    table = {name: column[kept] for name, column in table.items()}
    return Sample(frame, panel, table, kept, +dropped, None if seen is None else seen[kept])


def _refuse_merged_cells(ids: Labels, recipe: Recipe, gaps: Gaps) -> None:
    """Refuse ids written once for each cluster, which would leave out all its other rows."""
    named = ids.codes >= 0
    clusters = len(ids.levels)
    if not 0 < np.count_nonzero(named) <= clusters:
        return
    no_outcome = any_missing({n: gaps[n] for n in columns_of(recipe.formula.outcome)}, len(ids))
    if (orphans := np.count_nonzero(~named & ~no_outcome)) > clusters / 2:
        raise DataError(
            f"{' and '.join(recipe.groups)} is missing in {orphans:,} rows that have an outcome, "
            "and no id occurs twice. If it is written in the first row of each cluster only, as "
            "in merged cells, fill it down with .ffill(). Otherwise drop those rows."
        )


def _weightless(recipe: Recipe, table: Table, gaps: Gaps, size: int) -> dict[str, Array | None]:
    """The rows with a zero weight or no trials, which count as missing outcomes."""
    sums: dict[str, tuple[Expression, ...]] = {}
    if len(recipe.formula.outcome) == 2:
        sums["no trials"] = recipe.formula.outcome
    if recipe.weights:
        sums["zero weight"] = (Expression.column(recipe.weights),)
    causes: dict[str, Array | None] = {}
    for cause, parts in sums.items():
        rows = np.flatnonzero(~any_missing(gaps, size)) if gaps else slice(None)
        known = {name: table[name][rows] for name in columns_of(parts)}
        count = size if isinstance(rows, slice) else len(rows)
        if not count:
            break
        values = np.array([part.numbers(known, count, {}) for part in parts])
        if cause == "zero weight" and values.min() < 0:
            raise DataError(
                f"The weight column {recipe.weights} has the negative value {show(values.min())}. "
                "Correct it, or set it to zero or NaN to leave the row out."
            )
        causes[cause] = zero = np.zeros(size, bool)
        zero[rows] = ~values.any(axis=0)
    return causes
