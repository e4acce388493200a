"""One piece of a formula, such as `log(dose)`, evaluated on checked columns."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd
from formulaic.utils.cast import as_columns

from gee.base.arrays import Array
from gee.base.errors import DataError, GEEError, show
from gee.columns.column import Column, Kind, Labels, as_pandas, describe, is_date, read_column
from gee.columns.guesses import quoted, refuse_numbers_as_text

Table = Mapping[str, Column]
State = dict[str, Any]  # What calls such as center(x) or x.mean() learned from the fit's rows.


@dataclass(frozen=True, eq=False)
class Numbers:
    """One or more numeric columns. `fields` names them where there are several."""

    columns: tuple[Array, ...]
    fields: tuple[Any, ...] = ()
    spans_intercept: bool = False

    def __getitem__(self, rows: Any) -> "Numbers":
        return Numbers(tuple(c[rows] for c in self.columns), self.fields, self.spans_intercept)


Values = Numbers | Labels


@dataclass(frozen=True, eq=False)
class Expression:
    """Python code over columns, or a bare column where there is no `source`."""

    text: str
    columns: tuple[str, ...]
    source: str = ""
    scope: Mapping[str, Any] = field(default_factory=dict)
    labelled: tuple[str, ...] = ()  # The columns that it wraps in C().
    compared: tuple[
        tuple[str, Any], ...
    ] = ()  # Columns, each with a constant that it is tested on.

    first_label: int = 0  # Of the index that the code sees on its columns.

    @classmethod
    def column(cls, name: str) -> "Expression":
        return cls(name, (name,))

    def run(
        self, table: Table, size: int, state: State, learn: bool = False, unlearned: Any = None
    ) -> Any:
        """The code's own result. `unlearned` is told of each transform that has no state yet."""
        if not self.source:
            return table[self.columns[0]]

        def call(key: str, function: Any, /, *args: Any, **kwargs: Any) -> Any:
            if getattr(function, "__is_stateful_transform__", False):
                if unlearned and key not in state:
                    unlearned(key, function, args, kwargs)
                return function(*args, _state=state.setdefault(key, {}), **kwargs)
            if isinstance(function, np.ufunc):
                args = _ufunc_arguments(function, args)
            if key in state:
                return state[key]
            result = function(*args, **kwargs)
            if learn and _is_summary(result, size):
                state[key] = result
            return result

        index = pd.RangeIndex(self.first_label, self.first_label + size)
        names = {
            **self.scope,
            "_call": call,
            "_column": lambda name: as_pandas(table[name]).set_axis(index),
            "_labels": lambda name: table[name],
            "_matrix": lambda *parts: np.column_stack([table[name] for name in parts]),
            **OPERANDS,
        }
        try:
            with np.errstate(all="ignore"):
                return eval(_compile(self.source), names)
        except GEEError:
            raise
        except Exception as error:
            for name in self.columns:
                if isinstance(text := table[name], Labels) and text.kind is Kind.TEXT:
                    refuse_numbers_as_text(name, text.levels, can_be_factor=False)
            raise DataError(f"Cannot evaluate {self.text}: {error}") from error

    def evaluate(self, table: Table, size: int, state: State, learn: bool = False) -> Values:
        """The result as finite numbers or as labels."""
        for name, constant in self.compared:
            self._check_comparison(name, table[name], constant)
        result = self.run(table, size, state, learn)
        try:
            values = self._interpret(result, size) if self.source else self._wrap(result)
        except GEEError:
            raise
        except (TypeError, ValueError) as error:
            raise DataError(f"{self.text} gives neither numbers nor labels: {error}") from error
        for column in [values.codes] if isinstance(values, Labels) else values.columns:
            if len(column) != size:
                raise DataError(
                    f"{self.text} gives {len(column):,} values for {size:,} rows. "
                    "Make it a column of the data, and name that column in the formula."
                )
            if isinstance(values, Labels):
                self._refuse(column < 0, "has no label", table)
            elif column.dtype.kind == "f" and not np.isfinite(_quiet_sum(column)):
                self._refuse(np.isinf(column), "is infinite", table)
                self._refuse(np.isnan(column), "is not a number", table)
        return values

    def numbers(self, table: Table, size: int, state: State, learn: bool = False) -> Array:
        """The result, where only one column of numbers will do."""
        values = self.evaluate(table, size, state, learn)
        if isinstance(values, Labels):
            refuse_numbers_as_text(self.text, values.levels, can_be_factor=False)
            raise DataError(
                f"{self.text} must hold numbers, but has labels such as {show(values.levels[0])}."
            )
        if len(values.columns) != 1:
            raise DataError(f"{self.text} must be one column, but gives {len(values.columns)}.")
        return values.columns[0].astype(float, copy=False)

    def _check_comparison(self, name: str, column: Column, constant: Any) -> None:
        """Refuse text against a number, which pandas finds unequal in every row."""
        labelled = isinstance(column, Labels)
        is_text = labelled and column.levels.inferred_type == "string"
        if is_text and isinstance(constant, int | float):
            refuse_numbers_as_text(name, column.levels, can_be_factor=False)
        elif labelled or is_date(column) or not isinstance(constant, str):
            return
        raise DataError(
            f"{self.text} compares {name} with {show(constant)}, but it holds {describe(column)}, "
            f"such as {show(as_pandas(column[:1])[0])}. Write the value as the column has it."
        )

    def _wrap(self, column: Column) -> Values:
        if is_date(column):
            raise DataError(
                f"{self.text} holds dates or durations, such as {column[0]}, which have no unit "
                f"as a number. Convert it to days or years, or write C({quoted(self.text)})."
            )
        return column if isinstance(column, Labels) else Numbers((column,))

    def _interpret(self, result: Any, size: int) -> Values:
        if isinstance(result, Labels):
            return result
        metadata = getattr(result, "__formulaic_metadata__", None)
        if isinstance(result, dict) or np.ndim(result) == 2:
            named = {k: v for k, v in as_columns(result).items() if not str(k).startswith("__")}
            # formulaic does not mark its cubic splines, whose columns also sum to one.
            spline = self.text.startswith(("cr(", "cc(", "cs(")) and "constraints" not in self.text
            spans = spline or bool(metadata and metadata.spans_intercept)
            columns = tuple(np.asarray(column, dtype=float) for column in named.values())
            return Numbers(columns, tuple(named), spans)
        result = result.__wrapped__ if metadata else result
        series = pd.Series(np.full(size, result) if np.ndim(result) == 0 else result, copy=False)
        if isinstance(result, pd.Series) and len(result) == size:
            rows = series.index.get_level_values(-1)  # Sorting and groupby.apply reorder the rows.
            if not rows.is_monotonic_increasing and rows.sort_values().equals(pd.RangeIndex(size)):
                series = series.iloc[rows.argsort()]
        column, missing = read_column(series)
        if missing is not None and not isinstance(column, Labels) and not is_date(column):
            column = np.where(missing, np.nan, column)
        return self._wrap(column)

    def _refuse(self, faulty: Array, fault: str, table: Table) -> None:
        if not faulty.any():
            return
        row = [int(faulty.argmax())]
        where = ", ".join(f"{c} = {show(as_pandas(table[c][row])[0])}" for c in self.columns)
        raise DataError(
            f"{self.text} {fault} in {faulty.sum():,} row(s){where and ', such as where '}{where}. "
            "Correct those values, or set them to NaN to leave the rows out."
        )


def _quiet_sum(column: Array) -> float:
    with np.errstate(all="ignore"):
        return column.sum()


def _is_summary(result: Any, size: int) -> bool:
    if isinstance(result, np.ndarray | pd.Series | list | tuple) and np.ndim(result):
        return len(result) != size
    return isinstance(result, np.ndarray) or pd.api.types.is_scalar(result)


def _ufunc_arguments(function: np.ufunc, args: tuple[Any, ...]) -> tuple[Any, ...]:
    if len(args) > function.nin:  # numpy would take the base in log(x, base) for its output.
        raise ValueError(f"{function.__name__}() takes {function.nin} argument(s)")
    on_floats = {"d->d", "dd->d"} & set(function.types)  # It takes exp(True) in half precision.
    return tuple(map(as_number, args)) if on_floats else args


def as_logical(operand: Any) -> Any:
    """A column of zeros and ones, which code sees as floats, for & and |."""
    is_float = getattr(operand, "dtype", None) == np.float64
    return operand.astype(bool) if is_float and np.isin(operand, (0, 1)).all() else operand


def as_number(operand: Any) -> Any:
    """True + True must be 2 and -True must be -1, where pandas would give True and False."""
    return operand.astype(float) if getattr(operand, "dtype", None) == np.bool_ else operand


OPERANDS = {"_number": as_number, "_logical": as_logical}


@lru_cache(maxsize=512)
def _compile(source: str) -> CodeType:
    return compile(source, "<formula>", "eval")
