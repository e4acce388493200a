"""Marginal means over an equal-weight grid, as in emmeans."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.columns.column import is_date
from gee.data.sample import Sample
from gee.formula.expressions import Expression, Table
from gee.formula.parsing import columns_of
from gee.inference.cells import Cells, as_table, cross, describe, distinct, is_factor
from gee.inference.margins import Summary
from gee.inference.regression import Regression


def over_grid(model: Regression, cells: Cells, summary: Summary) -> list[Array]:
    """Each cell's summary at the design's equal-weight average.

    The average is linear, so each term needs only the grid of its own variables.
    """
    design, count = model.response.design, len(cells)
    formula = design.formula
    model.require_rowwise("on a grid")
    free = {
        name: _grid_values(model, name) for name in formula.covariates if name not in cells.table
    }

    def grid(expressions: Sequence[Expression]) -> tuple[Table, int]:
        names = columns_of(expressions)
        own = {name: free[name] for name in names if name in free}
        points = math.prod(map(len, own.values()))
        table = as_table(
            model,
            {name: each[np.tile(np.arange(points), count)] for name, each in cross(own).items()},
        )
        cell = np.repeat(np.arange(count), points)
        return {**table, **{n: cells.table[n][cell] for n in names if n not in free}}, len(cell)

    averages = []
    for _, factors, _ in design.products:
        table, size = grid([formula.factors[text] for text, _ in factors])
        encoded = design.evaluate([text for text, _ in factors], table, size)
        columns = design.multiply(factors, encoded, slice(None)) * np.ones(size)
        averages.append(columns.reshape(len(columns), count, -1).mean(axis=2))
    x, offset = np.vstack(averages), np.zeros(count)
    for each in formula.offsets:
        offset += each.numbers(*grid([each]), design.state).reshape(count, -1).mean(axis=1)
    sums = [summary(x[:, [cell]], offset[[cell]], None) for cell in range(count)]
    return list(map(np.concatenate, zip(*sums, strict=True)))


def _grid_values(model: Regression, name: str) -> pd.Index:
    if is_factor(model, name):
        return distinct(model, name)
    if is_date(model.response.design.templates[name]):
        raise DataError(f"The grid needs a date for {name}. Give one, as in at={{{name!r}: ...}}.")
    low, high, mean, _ = describe(model, name)

    def between(sample: Sample) -> int:
        return int(np.count_nonzero((sample.table[name] > low) & (sample.table[name] < high)))

    factors = model.response.design.formula.factors.values()
    two_valued = name in columns_of(factors) and not model.selection.samples.total(between)
    return pd.Index([low, high] if two_valued else [mean])
