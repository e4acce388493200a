"""Marginal means and slopes: over the observed rows, or over an equal-weight grid."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array, spans
from gee.base.errors import DataError
from gee.base.parts import Largest, Parts
from gee.data.blocks import block_cells
from gee.data.columns import is_date
from gee.data.expressions import Expression, Table
from gee.data.formula import columns_of
from gee.data.sample import Sample
from gee.inference.cells import Cells, as_table, cross, distinct, is_factor
from gee.inference.regression import Regression
from gee.inference.response import Response

# Each takes the design, the offset and row weights, and returns a tuple of sums over the rows.
Summary = Callable[[Array, Array | None, Array | None], tuple[Array, ...]]


def with_gradient(response: Response, beta: Array) -> Summary:
    def summary(x: Array, offset: Array | None, weight: Array | None) -> tuple[Array, ...]:
        means, slopes = response.values(x, offset, beta)
        if weight is not None:
            means, slopes = means * weight, slopes * weight
        return means.sum(axis=1), response.summed_gradient(x, slopes)

    return summary


def at_draws(response: Response, betas: Array) -> Summary:
    def summary(x: Array, offset: Array | None, weight: Array | None) -> tuple[Array, ...]:
        weight = np.ones(x.shape[1]) if weight is None else weight
        parts = spans(len(betas), 1_000_000 // len(weight))
        return (np.vstack([response.drawn(x, offset, betas[part]) @ weight for part in parts]).T,)

    return summary


@dataclass(frozen=True)
class Derivative:
    """A three-point rule that never steps outside the range in which a variable was seen."""

    name: str
    low: float
    high: float
    spread: float

    @classmethod
    def of(cls, model: Regression, name: str) -> "Derivative":
        template = model.response.design.templates[name]
        if is_factor(model, name) or is_date(template) or template.dtype == bool:
            raise DataError(
                f"{name} is not a numeric covariate, so it has no slope. "
                f"Use means({name!r}).contrast() for its effect."
            )
        low, high, _, spread = _describe(model, name)
        return cls(name, low, high, spread or 1.0)

    def nodes(self, values: Array) -> Iterator[tuple[Array, Array]]:
        """Values at which to evaluate, each with its weights."""
        step = 1e-4 * (np.minimum(self.spread, values) if self.low > 0 else self.spread)
        # The rule is one-sided at the ends of the range, beyond which splines are not defined.
        side = 1.0 * (np.abs(values - self.low) < step) - (np.abs(values - self.high) < step)
        for shift, weight in ((-1, -side - 0.5), (0, 2 * side), (1, 0.5 - side)):
            if weight.any():
                yield values + (side + shift) * step, weight / step


def over_observed(
    model: Regression, cells: Cells, summary: Summary, derivative: Derivative | None = None
) -> list[Array]:
    """Each cell's summary, averaged over all rows with the cell's values set on every one."""
    design, count = model.response.design, len(cells)
    formula, width = design.formula, len(design.names)
    varied = {derivative.name} if derivative else set()
    model.require_rowwise("to set its variables", {*cells.table, *varied})
    constant = set(cells.table) - varied

    def kind(expression: Expression) -> str:
        used = set(expression.columns)
        return "row" if not used & {*constant, *varied} else "cell" if used <= constant else "both"

    texts = {k: [t for t, e in formula.factors.items() if kind(e) == k] for k in _KINDS}
    offsets = {k: [e for e in formula.offsets if kind(e) == k] for k in _KINDS}
    by_cell = design.evaluate(texts["cell"], cells.table, count)
    cell_offset = _offset(offsets["cell"], cells.table, count, design.state)
    mixed = columns_of([*(formula.factors[text] for text in texts["both"]), *offsets["both"]])

    def one_partition(sample: Sample) -> list[tuple[Any, ...]]:
        if not sample.size:
            return []
        by_row = design.evaluate(texts["row"], sample.table, sample.size)
        row_offset = _offset(offsets["row"], sample.table, sample.size, design.state)

        def one_cell(rows: slice, cell: int, x: Array) -> Iterator[tuple[Array, ...]]:
            size = x.shape[1]
            encoded = _select(by_row, rows) | _select(by_cell, [cell])
            table = {
                name: cells.table[name][np.full(size, cell)]
                if name in cells.table
                else sample.table[name][rows]
                for name in mixed
            }
            nodes: Any = derivative.nodes(table[derivative.name]) if derivative else [(None, None)]
            for values, weight in nodes:
                table |= {derivative.name: values} if derivative else {}
                design.fill(encoded | design.evaluate(texts["both"], table, size), slice(None), x)
                offset = (
                    _offset(offsets["both"], table, size, design.state) if formula.offsets else None
                )
                yield summary(
                    x,
                    None if offset is None else offset + row_offset[rows] + cell_offset[cell],
                    weight,
                )

        def one_chunk(rows: slice) -> tuple[Any, ...]:
            x = np.empty((width, rows.stop - rows.start))
            sums = [map(sum, zip(*one_cell(rows, cell, x), strict=True)) for cell in range(count)]
            return x.shape[1], *map(np.concatenate, zip(*sums, strict=True))

        return [Parts(spans(sample.size, block_cells(width))).total(one_chunk)]

    rows, *sums = model.selection.samples.flat_map(one_partition).total(lambda each: each)
    return [each / rows for each in sums]


_KINDS = ("row", "cell", "both")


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
    low, high, mean, _ = _describe(model, name)

    def between(sample: Sample) -> int:
        return int(np.count_nonzero((sample.table[name] > low) & (sample.table[name] < high)))

    factors = model.response.design.formula.factors.values()
    two_valued = name in columns_of(factors) and not model.selection.samples.total(between)
    return pd.Index([low, high] if two_valued else [mean])


def _describe(model: Regression, name: str) -> tuple[float, float, float, float]:
    """A numeric variable's least and greatest value, mean and standard deviation."""

    def sums(sample: Sample) -> tuple[Any, ...]:
        x = sample.table[name].astype(float, copy=False)
        return len(x), x.sum(), Largest(np.array([-x.min(initial=np.inf), x.max(initial=-np.inf)]))

    samples = model.selection.samples
    count, total, extremes = samples.total(sums)
    squares = samples.total(lambda sample: np.square(sample.table[name] - total / count).sum())
    return -extremes.value[0], extremes.value[1], total / count, np.sqrt(squares / count)


def _offset(offsets: Sequence[Expression], table: Table, size: int, state: Any) -> Array:
    return sum((each.numbers(table, size, state) for each in offsets), np.broadcast_to(0.0, size))


def _select(encoded: dict[str, Any], rows: Any) -> dict[str, Any]:
    return {
        text: tuple(c[rows] for c in values) if isinstance(values, tuple) else values[rows]
        for text, values in encoded.items()
    }
