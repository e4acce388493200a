"""Marginal means and slopes, standardised over the observed rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import numpy as np

from gee.base.arrays import Array, spans
from gee.base.errors import DataError
from gee.base.parts import Parts, add
from gee.columns.column import is_date
from gee.data.blocks import block_cells
from gee.data.sample import Sample
from gee.formula.design import Design
from gee.formula.expressions import Expression, Table
from gee.formula.parsing import columns_of
from gee.inference.cells import Cells, describe, is_factor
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
    share: float = 1e-4

    @classmethod
    def of(cls, model: Regression, name: str) -> "Derivative":
        template = model.response.design.templates[name]
        if is_factor(model, name) or is_date(template) or template.dtype == bool:
            raise DataError(
                f"{name} is not a numeric covariate, so it has no slope. "
                f"Use means({name!r}).contrast() for its effect."
            )
        low, high, _, spread = describe(model, name)
        return cls(name, low, high, spread or 1.0)

    def nodes(self, table: Table) -> Iterator[tuple[Table, Array]]:
        """Values of the variable at which to evaluate, each with its weights."""
        values = table[self.name]
        # Near zero the step shrinks, for terms such as log(x), but not into rounding error.
        near_zero = np.clip(np.abs(values), 1e-3 * self.spread, self.spread)
        step = self.share * (near_zero if self.low >= 0 else self.spread)
        # The rule is one-sided at the ends of the range, beyond which splines are not defined.
        at_low = (np.abs(values - self.low) < step) | ((self.low >= 0) & (np.abs(values) < step))
        side = 1.0 * at_low - (np.abs(values - self.high) < step)
        for shift, weight in ((-1, -side - 0.5), (0, 2 * side), (1, 0.5 - side)):
            if weight.any():
                yield {self.name: values + (side + shift) * step}, weight / step


@dataclass(frozen=True, eq=False)
class _Pieces:
    """Some of the formula's factors and offsets."""

    design: Design
    texts: list[str]
    offsets: list[Expression]

    @classmethod
    def where(cls, design: Design, wanted: Callable[[set[str]], Any]) -> "_Pieces":
        """Those whose columns are `wanted`."""
        formula = design.formula
        texts = [text for text, each in formula.factors.items() if wanted(set(each.columns))]
        return cls(design, texts, [each for each in formula.offsets if wanted(set(each.columns))])

    @property
    def columns(self) -> list[str]:
        return columns_of([*(self.design.formula.factors[t] for t in self.texts), *self.offsets])

    def evaluate(self, table: Table, size: int) -> "_Values":
        offsets = (each.numbers(table, size, self.design.state) for each in self.offsets)
        encoded = self.design.evaluate(self.texts, table, size)
        return _Values(encoded, sum(offsets, np.broadcast_to(0.0, size)))


@dataclass(frozen=True, eq=False)
class _Values:
    encoded: dict[str, Any]
    offset: Array

    def __getitem__(self, rows: Any) -> "_Values":
        encoded = {
            text: tuple(c[rows] for c in values) if isinstance(values, tuple) else values[rows]
            for text, values in self.encoded.items()
        }
        return _Values(encoded, self.offset[rows])


class _Standardization:
    """Each piece of the formula is evaluated as seldom as it can be: once for the rows if it uses
    no set variable, once for the cells if it uses only those, and otherwise for each pair."""

    def __init__(
        self, design: Design, cells: Cells, summary: Summary, derivative: Derivative | None
    ) -> None:
        self.design, self.cells, self.summary, self.derivative = design, cells, summary, derivative
        varied = {derivative.name} if derivative else set()
        constant, self.changed = set(cells.table) - varied, set(cells.table) | varied
        self.of_rows = _Pieces.where(design, lambda used: not used & self.changed)
        self.of_both = _Pieces.where(design, lambda used: used & self.changed and used - constant)
        of_cells = _Pieces.where(design, lambda used: used and used <= constant)
        self.by_cell = of_cells.evaluate(cells.table, len(cells))

    def sums(self, sample: Sample) -> list[tuple[Any, ...]]:
        """A partition's number of rows and its cells' sums, in a list that is empty if it is."""
        if not sample.size:
            return []
        by_row, width = self.of_rows.evaluate(sample.table, sample.size), len(self.design.names)

        def one_chunk(rows: slice) -> tuple[Any, ...]:
            x = np.empty((width, rows.stop - rows.start))
            table = {name: sample.table[name][rows] for name in self.of_both.columns}
            cells = range(len(self.cells))
            sums = [reduce(add, self._one_cell(each, table, by_row[rows], x)) for each in cells]
            return x.shape[1], *map(np.concatenate, zip(*sums, strict=True))

        return [Parts(spans(sample.size, block_cells(width))).total(one_chunk)]

    def _one_cell(
        self, cell: int, table: Table, by_row: _Values, x: Array
    ) -> Iterator[tuple[Array, ...]]:
        size, by_cell = x.shape[1], self.by_cell[[cell]]
        settings = {name: column for name, column in self.cells.table.items() if name in table}
        table = {**table, **{name: each[np.full(size, cell)] for name, each in settings.items()}}
        mixed, smooth = self.of_both.evaluate(table, size), self.of_both
        if self.derivative:  # A threshold such as I(t > 2) has no slope, so it keeps its values.
            factors = self.design.formula.factors
            texts = [t for t in smooth.texts if _is_smooth(factors[t], mixed.encoded[t])]
            smooth = replace(smooth, texts=texts)
        for shifted, weight in self.derivative.nodes(table) if self.derivative else [({}, None)]:
            if shifted:
                moved = smooth.evaluate({**table, **shifted}, size)
                mixed = _Values(mixed.encoded | moved.encoded, moved.offset)
            self.design.fill(by_row.encoded | by_cell.encoded | mixed.encoded, slice(None), x)
            has_offset = self.design.formula.offsets
            offset = by_row.offset + by_cell.offset + mixed.offset if has_offset else None
            yield self.summary(x, offset, weight)


def _is_smooth(factor: Expression, encoded: Any) -> bool:
    return isinstance(encoded, tuple) and (not factor.source or encoded[0].dtype.kind == "f")


def slopes_over_observed(
    model: Regression, cells: Cells, summary: Summary, name: str
) -> list[Array]:
    """The derivative of `over_observed` in a variable, refused if it depends on the step."""
    derivative = Derivative.of(model, name)
    slopes = over_observed(model, cells, summary, derivative)
    formula = model.response.design.formula
    coded = [e for e in (*formula.factors.values(), *formula.offsets) if e.source]
    if name in columns_of(coded):
        again = over_observed(model, cells, summary, replace(derivative, share=3e-5))
        gap, size = np.abs(again[-1] - slopes[-1]).max(), np.abs(slopes[-1]).max()
        if not gap <= 1e-3 * size + 1e-9 / derivative.spread:
            raise DataError(
                f"The model jumps, or is infinitely steep, at some observed values of {name}, so "
                f"it has no average slope. Compare means instead: means({name!r}, at=...)."
            )
    return slopes


def over_observed(
    model: Regression, cells: Cells, summary: Summary, derivative: Derivative | None = None
) -> list[Array]:
    """Each cell's summary, averaged over all rows with the cell's values set on every one."""
    task = _Standardization(model.response.design, cells, summary, derivative)
    model.require_rowwise("to set its variables", task.changed)
    rows, *sums = model.selection.samples.flat_map(task.sums).total(lambda each: each)
    return [each / rows for each in sums]
