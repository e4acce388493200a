"""Marginal means over an equal-weight grid, as in emmeans."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.columns.column import is_date
from gee.formula.expressions import Expression
from gee.formula.parsing import columns_of
from gee.formula.values import Table
from gee.inference.means.cells import Cells, as_table, cross
from gee.inference.means.variables import distinct, is_factor, is_two_valued, numeric_range
from gee.inference.regression import Regression


def grid_design(model: Regression, cells: Cells) -> tuple[Array, Array]:
    """The design's equal-weight average as (column, cell), and the offset's.

    The average is linear, so each term needs only the grid of its own variables. A curve is not,
    and gets every point of the grid, as (column, cell × point).
    """
    design = model.response.design
    settings = cells.table(model)
    count = cells.n_settings
    formula = design.formula
    model.require_rowwise("on a grid")
    free = {name: _grid_values(model, name) for name in formula.covariates if name not in settings}

    def grid(expressions: Sequence[Expression]) -> tuple[Table, int]:
        names = columns_of(expressions)
        own = {name: free[name] for name in names if name in free}
        points = math.prod(map(len, own.values()))
        point = np.tile(np.arange(points), count)
        setting = np.repeat(np.arange(count), points)
        varied = as_table(model, {name: each[point] for name, each in cross(own).items()})
        held = {name: settings[name][setting] for name in names if name not in free}
        return {**varied, **held}, len(setting)

    if formula.curve:
        table, size = grid(formula.right_side)
        encoded = design.evaluate(formula.factors, table, size)
        x = design.fill(encoded, slice(None), np.empty((len(design.names), size)))
        x = x.reshape(len(x), count, -1)[:, cells.setting].reshape(len(x), -1)
        return x, np.zeros(x.shape[1])
    averages = []
    for _, factors, _ in design.products:
        table, size = grid([formula.factors[text] for text, _ in factors])
        encoded = design.evaluate([text for text, _ in factors], table, size)
        columns = design.multiply(factors, encoded, slice(None)) * np.ones(size)
        averages.append(columns.reshape(len(columns), count, -1).mean(axis=2))
    offset = np.zeros(count)
    for each in formula.offsets:
        offset += each.numbers(*grid([each]), design.state).reshape(count, -1).mean(axis=1)
    return np.vstack(averages)[:, cells.setting], offset[cells.setting]


def _grid_values(model: Regression, name: str) -> pd.Index:
    if is_factor(model, name):
        return distinct(model, name)
    if is_date(model.response.design.templates[name]):
        raise DataError(f"The grid needs a date for {name}. Give one, as in at={{{name!r}: ...}}.")
    low, high, mean, _ = numeric_range(model, name)
    factors = model.response.design.formula.factors.values()
    two_valued = name in columns_of(factors) and is_two_valued(model, name)
    return pd.Index([low, high] if two_valued else [mean])
