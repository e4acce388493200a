"""Columns over all of a partition's rows, with lags worked out."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.columns.column import Column, conform, read_column
from gee.columns.labels import Labels
from gee.data.panel import Panel
from gee.data.recipe import Recipe
from gee.formula.expressions import Expression
from gee.formula.parsing import columns_of
from gee.formula.values import State, Table

Gaps = Mapping[str, Array | None]  # Each column's missing rows.


class Inputs(NamedTuple):
    """A piece of the formula, and the rows on which it runs."""

    expression: Expression
    table: Table
    size: int


def any_missing(gaps: Gaps, size: int) -> Array:
    missing = np.zeros(size, bool)
    for gap in gaps.values():
        if gap is not None:
            missing |= gap
    return missing


class Reader:
    """For new data, `templates` are the fit's types of the columns inside lags.

    Attributes:
        lagged_code: What the code inside lags, as in lag(log(x)), has run on.
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        recipe: Recipe,
        panel: Panel,
        by_visit: bool,
        templates: Table | None = None,
    ) -> None:
        self.lagged_code: list[Inputs] = []
        self._frame = frame
        self._recipe = recipe
        self._panel = panel
        self._by_visit = by_visit
        self._templates = templates or {}
        self._read: dict[str, tuple[Column, Array | None]] = {}

    def read(self, names: Collection[str]) -> tuple[dict[str, Column], dict[str, Array | None]]:
        """These columns, and where each is missing."""
        table = {}
        gaps = {}
        for name in names:
            if name not in self._read:
                self._read[name] = self._column(name)
            table[name], gaps[name] = self._read[name]
        return table, gaps

    def _column(self, name: str) -> tuple[Column, Array | None]:
        if name not in self._recipe.formula.lags:
            return read_column(self._recipe.series(self._frame, name))
        inner, steps = self._recipe.formula.lags[name]
        table, gaps = self.read(inner.columns)
        absent = any_missing(gaps, len(self._frame))
        if self._is_weighted_outcome(inner):  # A zero weight equals a missing outcome, later too.
            weights = self._recipe.series(self._frame, str(self._recipe.weights))
            absent |= weights.eq(0).to_numpy(bool, na_value=False)
        source = self._panel.earlier(steps, self._by_visit)
        missing = (source < 0) | absent[source]
        if not inner.source:
            return table[inner.columns[0]][source], missing
        if missing.all():
            return np.zeros(len(source)), missing
        values = self._evaluate(inner, table, source[~missing])
        place = np.maximum(np.cumsum(~missing) - 1, 0)  # A missing row borrows another's value.
        return values[place], missing

    def _is_weighted_outcome(self, expression: Expression) -> bool:
        outcome = columns_of(self._recipe.formula.outcome)
        return bool(self._recipe.weights) and any(name in outcome for name in expression.columns)

    def _evaluate(self, inner: Expression, table: Table, rows: Array) -> Column:
        inputs = {name: column[rows] for name, column in table.items()}
        for name in inputs.keys() & self._templates.keys():
            inputs[name] = conform(name, inputs[name], self._templates[name])
        learned: State = {}
        values = inner.evaluate(inputs, len(rows), learned, learn=True)
        if learned or not (isinstance(values, Labels) or len(values.columns) == 1):
            raise DataError(
                f"lag() cannot wrap {inner.text}, which learns from the data or has several "
                "columns. Put lag() inside, as in center(lag(x))."
            )
        self.lagged_code.append(Inputs(inner, inputs, len(rows)))
        return values if isinstance(values, Labels) else values.columns[0]
