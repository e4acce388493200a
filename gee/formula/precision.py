"""The types in which code sees numbers: pandas' own, but with integers that cannot overflow."""

import ast
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

import numpy as np
import pandas as pd

from gee.base.errors import DataError
from gee.columns.column import Column, as_pandas, is_integer
from gee.formula.transforms import factor, identity, is_smooth
from gee.formula.values import Numbers, State, Values, integers_as_floats, same_values

_ARITHMETIC = {ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.USub, ast.UAdd}
_LOGIC = {ast.BitAnd, ast.BitOr, ast.Invert, ast.Compare}
_LOGIC |= {ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE}
_STRUCTURE = {ast.Call, ast.keyword, ast.Name, ast.Load, ast.Constant, ast.List, ast.Tuple}
_STRUCTURE |= {ast.BinOp, ast.UnaryOp}


class Precision(Enum):
    DOUBLE = auto()  # Smooth arithmetic: doubles give what pandas would, with less rounding.
    OWN = auto()  # No arithmetic: the columns' own types are safe.
    GUARDED = auto()  # Anything else: their own types, checked for overflow.


def classify(nodes: Collection[ast.AST], variables: Iterable[object]) -> Precision:
    """What rewritten code needs, from the nodes of its tree and the variables that it uses."""
    names = {node.id for node in nodes if isinstance(node, ast.Name)}
    if names.isdisjoint({"_column", "_matrix"}):
        return Precision.OWN
    syntax = {type(node) for node in nodes} - _STRUCTURE
    functions = [each for each in variables if callable(each)]
    if syntax <= _ARITHMETIC and all(map(is_smooth, functions)):
        return Precision.DOUBLE
    if syntax <= _LOGIC and all(each is identity or each is factor for each in functions):
        return Precision.OWN
    return Precision.GUARDED


Cast = Callable[[Column], Column]  # From a column to the one that code sees.


def as_double(column: Column) -> Column:
    is_number = isinstance(column, np.ndarray) and column.dtype.kind in "iuf"
    return column.astype(float, copy=False) if is_number else column


def as_wide_integer(column: Column) -> Column:
    is_narrow = is_integer(column) and column.itemsize < np.dtype(np.int64).itemsize
    return column.astype(np.int64) if is_narrow else column


def _as_float(column: Column) -> Column:
    return column.astype(float) if is_integer(column) else column


def _as_python_integer(column: Column) -> Column:
    return column.astype(object) if is_integer(column) else column


class _PythonIntegers(pd.Series):
    """A Series of them that functions such as np.log accept."""

    @property
    def _constructor(self) -> type["_PythonIntegers"]:  # pandas' hook for subclasses.
        return _PythonIntegers

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
        if "d->d" in ufunc.types:
            return getattr(ufunc, method)(integers_as_floats(pd.Series(self)), **kwargs)
        return super().__array_ufunc__(ufunc, method, *inputs, **kwargs)


def for_code(column: Column, cast: Cast, index: pd.Index) -> pd.Series:
    """The Series that code sees."""
    series = as_pandas(cast(column), index)
    return _PythonIntegers(series) if is_integer(column) and series.dtype == object else series


@dataclass(frozen=True)
class _Attempt:
    """The values that code gave and what it learned on the way, or its error."""

    values: Values | DataError
    state: State

    @property
    def failed(self) -> bool:
        return isinstance(self.values, DataError)

    def agrees_with(self, other: "_Attempt") -> bool:
        if isinstance(self.values, DataError) or isinstance(other.values, DataError):
            return False
        return same_values(self.values, other.values)

    def adopt(self, state: State) -> Values:
        if isinstance(self.values, DataError):
            raise self.values
        state.update(self.state)
        if isinstance(self.values, Numbers):  # Slopes take integers for a step function.
            return replace(self.values, columns=tuple(map(_as_float, self.values.columns)))
        return self.values


def without_overflow(text: str, evaluate: Callable[[Cast, State], Values], state: State) -> Values:
    """What code gives on integers of unlimited size.

    Those are slow, and some functions refuse them. So the code first runs on 64-bit integers,
    which can wrap around, and on floats, which read differently as text. Mostly these agree.
    """

    def attempt(cast: Cast, known: State) -> _Attempt:
        own = dict(known)
        try:
            return _Attempt(evaluate(cast, own), own)
        except DataError as error:
            return _Attempt(error, own)

    integers = attempt(as_wide_integer, state)
    floats = attempt(_as_float, state)
    if floats.agrees_with(integers):
        # Centring can hide a difference, which would then be in what each has learned.
        has_learned = len(floats.state) > len(state)
        if not has_learned or attempt(as_wide_integer, floats.state).agrees_with(integers):
            return floats.adopt(state)
    if integers.failed and floats.failed:
        return integers.adopt(state)
    exact = attempt(_as_python_integer, state)
    if not exact.failed:
        return exact.adopt(state)
    if floats.failed or str(exact.values) == str(integers.values):
        return integers.adopt(state)
    if integers.failed:
        return floats.adopt(state)
    raise DataError(
        f"{text} gives other values on integers than on floats, and may have overflowed. "
        "Convert its columns with .astype(float), or make the result a column of the data."
    )
