"""One piece of a formula, such as `log(dose)`, evaluated on checked columns."""

from dataclasses import dataclass, field
from functools import lru_cache
from types import CodeType
from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, GEEError, show
from gee.columns.column import Column, describe, is_date, is_integer, value_at
from gee.columns.guesses.numbers import quoted, refuse_numbers_as_text
from gee.columns.guesses.spellings import merged_spellings, refuse_strays_in_code, spelt_twice
from gee.columns.labels import Kind, Labels
from gee.formula.calls import OPERANDS, Calls
from gee.formula.captured import Captured
from gee.formula.precision import (
    Cast,
    Precision,
    as_double,
    as_wide_integer,
    for_code,
    without_overflow,
)
from gee.formula.values import Numbers, State, Table, Values, read_result, same_values

_NOTHING = Captured({})


@dataclass(frozen=True, eq=False)
class Example:
    """Some rows, and the values that an expression gave on them at the fit."""

    table: Table
    size: int
    state: State
    values: Values


@dataclass(frozen=True, eq=False)
class Expression:
    """Python code over columns, or a bare column where there is no `source`.

    Attributes:
        text: As the user wrote it.
        source: The rewritten code, which reads the `columns` and the `captured` variables.
        labelled: The columns that it wraps in C().
        compared: Columns, each with a constant that it is tested on.
        condition: For an outcome such as I(y > 0), the test inside.
        first_label: Of the index that the code sees on its columns.
        examples: Filled in by the fit where there is user's code, which must still match them.
    """

    text: str
    columns: tuple[str, ...]
    source: str = ""
    captured: Captured = _NOTHING
    precision: Precision = Precision.DOUBLE
    labelled: tuple[str, ...] = ()
    compared: tuple[tuple[str, object], ...] = ()
    condition: str = ""
    first_label: int = 0
    examples: list[Example] = field(default_factory=list)

    @classmethod
    def column(cls, name: str) -> "Expression":
        return cls(name, (name,))

    @classmethod
    def log_of(cls, name: str, text: str) -> "Expression":
        return cls(text, (name,), f"log(_column({name!r}))", Captured({"log": np.log}))

    def evaluate(self, table: Table, size: int, state: State, learn: bool = False) -> Values:
        """The result as finite numbers or as labels. `learn` keeps summaries such as x.mean()."""
        if not self.source:
            return self._checked(table[self.columns[0]], table, size)
        for name, constant in self.compared:
            self._check_comparison(name, table[name], constant)
        self.require_unchanged()
        values = self._compute(table, size, state, learn)
        if learn:
            self._refuse_stray_labels(values, table, size, state)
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

    def require_unchanged(self) -> None:
        """Refuse code that reads what no copy could hold still, such as a file or a module."""
        for example in self.examples:
            now = self._compute(example.table, example.size, example.state, learn=False)
            if not same_values(example.values, now):
                raise DataError(
                    f"{self.text} no longer gives the values that it gave in the fit: something "
                    "that it reads has changed. Make it a column of the data, and fit again."
                )

    def _compute(self, table: Table, size: int, state: State, learn: bool) -> Values:
        def with_types(cast: Cast, state: State) -> Values:
            result = self._run(table, size, cast, Calls(size, state, learn))
            try:
                result = read_result(result, size)
            except GEEError:
                raise
            except (TypeError, ValueError, OverflowError) as error:
                raise DataError(f"{self.text} gives neither numbers nor labels: {error}") from error
            return self._checked(result, table, size)

        if self.precision is Precision.DOUBLE:
            return with_types(as_double, state)
        has_integers = any(is_integer(table[name]) for name in self.columns)
        if self.precision is Precision.GUARDED and has_integers:
            return without_overflow(self.text, with_types, state)
        return with_types(as_wide_integer, state)

    def _run(self, table: Table, size: int, cast: Cast, calls: Calls) -> Any:
        index = pd.RangeIndex(self.first_label, self.first_label + size)
        names = {
            **self.captured.variables,
            **OPERANDS,
            "_call": calls,
            "_column": lambda name: for_code(table[name], cast, index),
            "_labels": lambda name: table[name],
            "_matrix": lambda *parts: np.column_stack([cast(table[name]) for name in parts]),
        }
        try:
            with np.errstate(all="ignore"):
                return eval(compiled(self.source), names)
        except GEEError:
            raise
        except Exception as error:
            for name in self.columns:
                column = table[name]
                if isinstance(column, Labels) and column.kind is Kind.TEXT:
                    refuse_numbers_as_text(name, column.levels, can_be_factor=False)
            raise DataError(f"Cannot evaluate {self.text}: {error}") from error

    def _refuse_stray_labels(self, values: Values, table: Table, size: int, state: State) -> None:
        """Code may read a label with two spellings only if it treats them alike."""
        for name in self.columns:
            column = table[name]
            if name in self.labelled or not isinstance(column, Labels):
                continue
            wanted = [each for own, each in self.compared if own == name and isinstance(each, str)]
            refuse_strays_in_code(name, column, self.source, wanted)
            for spellings, merged in merged_spellings(column):
                tidy = self._compute({**table, name: merged}, size, state, learn=False)
                if not same_values(values, tidy):
                    raise spelt_twice(name, spellings)

    def _check_comparison(self, name: str, column: Column, constant: object) -> None:
        """Refuse text against a number, which pandas finds unequal in every row."""
        values = column.levels if isinstance(column, Labels) else column
        if isinstance(constant, str) and values.dtype.kind in "biuf":
            held = describe(values)
        elif isinstance(constant, int | float) and _is_text(column):
            refuse_numbers_as_text(name, column.levels, can_be_factor=False)
            held = describe(column)
        else:
            return
        raise DataError(
            f"{self.text} compares {name} with {show(constant)}, but it holds {held}, "
            f"such as {value_at(column)}. Write the value as the column has it."
        )

    def _checked(self, result: Numbers | Column, table: Table, size: int) -> Values:
        """The result, if it has a label or finite numbers for each row."""
        if isinstance(result, Labels):
            self._check_length(len(result), size)
            self._refuse(result.codes < 0, "has no label", table)
            return result
        if not isinstance(result, Numbers):
            self._refuse_dates(result)
            result = Numbers((result,))
        for column in result.columns:
            self._check_length(len(column), size)
            if column.dtype.kind == "f" and not np.isfinite(column).all():
                self._refuse(np.isinf(column), "is infinite", table)
                self._refuse(np.isnan(column), "is not a number", table)
        return result

    def _refuse_dates(self, column: Column) -> None:
        if is_date(column):
            raise DataError(
                f"{self.text} holds dates or durations, such as {column[0]}, which have no unit "
                f"as a number. Convert it to days or years, or write C({quoted(self.text)})."
            )

    def _check_length(self, length: int, size: int) -> None:
        if length != size:
            raise DataError(
                f"{self.text} gives {length:,} values for {size:,} rows. "
                "Make it a column of the data, and name that column in the formula."
            )

    def _refuse(self, faulty: Array, fault: str, table: Table) -> None:
        if not faulty.any():
            return
        row = int(faulty.argmax())
        values = ", ".join(f"{name} = {value_at(table[name], row)}" for name in self.columns)
        where = f", such as where {values}" if values else ""
        raise DataError(
            f"{self.text} {fault} in {faulty.sum():,} row(s){where}. "
            "Correct those values, or set them to NaN to leave the rows out."
        )


def _is_text(column: Column) -> bool:
    return isinstance(column, Labels) and column.levels.inferred_type == "string"


@lru_cache(maxsize=512)
def compiled(source: str) -> CodeType:
    return compile(source, "<formula>", "eval")
