"""The design of some rows, rebuilt with each setting written onto all of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from gee.base.arrays import Array
from gee.formula.design import Design
from gee.formula.expressions import Expression
from gee.formula.parsing import columns_of
from gee.formula.values import Table
from gee.inference.means.slopes import Derivative

Rows = slice | Array
EVERY_ROW = slice(None)


class Counterfactual(NamedTuple):
    """`factor` multiplies each row's prediction, where several add up to a derivative."""

    setting: int
    x: Array
    offset: Array | None
    factor: Array | None

    def at(self, span: slice) -> "Counterfactual":
        offset = None if self.offset is None else self.offset[span]
        factor = None if self.factor is None else self.factor[span]
        return Counterfactual(self.setting, self.x[:, span], offset, factor)


@dataclass(frozen=True, eq=False)
class Evaluated:
    """Some of the formula's factors, and the sum of some of its offsets."""

    encoded: dict[str, Any]
    offset: Array

    def __getitem__(self, rows: Any) -> "Evaluated":
        encoded = {
            text: tuple(c[rows] for c in values) if isinstance(values, tuple) else values[rows]
            for text, values in self.encoded.items()
        }
        return Evaluated(encoded, self.offset[rows])


@dataclass(frozen=True, eq=False)
class _Pieces:
    design: Design
    texts: list[str]
    offsets: list[Expression]

    @classmethod
    def where(cls, design: Design, wanted: Callable[[set[str]], object]) -> "_Pieces":
        """The factors and offsets whose columns are `wanted`."""
        formula = design.formula
        texts = [text for text, each in formula.factors.items() if wanted(set(each.columns))]
        return cls(design, texts, [each for each in formula.offsets if wanted(set(each.columns))])

    @property
    def columns(self) -> list[str]:
        return columns_of([*(self.design.formula.factors[t] for t in self.texts), *self.offsets])

    def evaluate(self, table: Table, size: int) -> Evaluated:
        offsets = (each.numbers(table, size, self.design.state) for each in self.offsets)
        encoded = self.design.evaluate(self.texts, table, size)
        return Evaluated(encoded, sum(offsets, np.broadcast_to(0.0, size)))


class Settings:
    """Each piece of the formula is evaluated as seldom as it can be.

    That is once for the rows if it uses no set variable, once for the settings if it uses only
    those, and otherwise for each pair.
    """

    def __init__(
        self, design: Design, table: Table, count: int, derivative: Derivative | None
    ) -> None:
        self.design = design
        self.table = table
        self.count = count
        self.derivative = derivative
        varied = {derivative.name} if derivative else set()
        constant = set(table) - varied
        self.changed = changed = set(table) | varied
        self._of_rows = _Pieces.where(design, lambda used: not used & changed)
        self._of_both = _Pieces.where(design, lambda used: used & changed and used - constant)
        of_settings = _Pieces.where(design, lambda used: used and used <= constant)
        self._by_setting = of_settings.evaluate(table, count)

    def unchanged(self, table: Table, size: int) -> Evaluated:
        """The pieces that no setting touches, over a whole sample."""
        return self._of_rows.evaluate(table, size)

    def each(self, table: Table, unchanged: Evaluated, rows: Rows) -> Iterator[Counterfactual]:
        """These rows under each setting. The array `x` is written over by the next."""
        unchanged = unchanged[rows]
        size = len(unchanged.offset)
        own = {name: table[name][rows] for name in self._of_both.columns}
        x = np.empty((len(self.design.names), size))
        stale = None
        for setting in range(self.count):
            by_setting = self._by_setting[[setting]]
            for mixed, factor in self._mixed(own, setting, size):
                encoded = unchanged.encoded | by_setting.encoded | mixed.encoded
                self._fill(encoded, x, stale)
                stale = encoded.keys() - unchanged.encoded.keys()
                offset = None
                if self.design.formula.offsets:
                    offset = unchanged.offset + by_setting.offset + mixed.offset
                yield Counterfactual(setting, x, offset, factor)

    def _fill(self, encoded: dict[str, Any], x: Array, stale: set[str] | None) -> None:
        """Write the columns that have a `stale` factor, or else all."""
        start = 0
        for _, factors, names in self.design.products:
            if stale is None or not stale.isdisjoint(dict(factors)):
                x[start : start + len(names)] = self.design.multiply(factors, encoded, EVERY_ROW)
            start += len(names)

    def _mixed(
        self, own: Table, setting: int, size: int
    ) -> Iterator[tuple[Evaluated, Array | None]]:
        written = {n: self.table[n][np.full(size, setting)] for n in own if n in self.table}
        table = {**own, **written}
        mixed = self._of_both.evaluate(table, size)
        if self.derivative is None:
            yield mixed, None
            return
        # A threshold such as I(t > 2) has no slope, so it keeps its values.
        factors = self.design.formula.factors
        texts = [t for t in self._of_both.texts if _is_smooth(factors[t], mixed.encoded[t])]
        smooth = replace(self._of_both, texts=texts)
        for shifted, factor in self.derivative.nodes(table):
            moved = smooth.evaluate({**table, **shifted}, size)
            yield Evaluated(mixed.encoded | moved.encoded, moved.offset), factor


def _is_smooth(factor: Expression, encoded: Any) -> bool:
    return isinstance(encoded, tuple) and (not factor.source or encoded[0].dtype.kind == "f")
