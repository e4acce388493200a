"""The outcomes of `gee.fit_many`, read a few at a time and never copied whole."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gee.base.arrays import Array, spans
from gee.base.errors import DataError, listing
from gee.columns.frames import as_frame, as_series, as_table
from gee.columns.guesses.files import unknown_column

SCANNED_VALUES = 200_000


@dataclass(frozen=True, eq=False)
class Outcomes:
    """The columns of `table` at `places`.

    Attributes:
        covariates: The data, less the outcomes that play no other part.
        in_model: Marks the outcomes that do, as in lag(y).
    """

    table: pd.DataFrame
    places: Array
    covariates: pd.DataFrame
    in_model: Array

    @cached_property
    def labels(self) -> pd.Index:
        return self.table.columns[self.places].to_flat_index().rename("outcome")

    @cached_property
    def numeric(self) -> Array:
        return np.array([dtype.kind in "biuf" for dtype in self.table.dtypes])[self.places]

    def numbers(self, which: Array) -> Array:
        """Some numeric outcomes as (row, outcome), with NaN for a missing value."""
        return self.table.iloc[:, self.places[which]].to_numpy(float, na_value=np.nan)

    def rows_with_any(self) -> Array:
        seen = np.zeros(len(self.table), bool)
        for part in spans(len(self.places), SCANNED_VALUES // max(len(seen), 1)):
            seen |= self.table.iloc[:, self.places[part]].notna().to_numpy().any(axis=1)
            if seen.all():
                break
        return seen

    def beside_covariates(self, number: int) -> tuple[str, pd.DataFrame]:
        """One outcome's name in a formula, and a frame that holds it."""
        name = str(self.labels[number])
        if self.in_model[number]:
            return name, self.covariates
        return self.with_column(name, self.table.iloc[:, self.places[number]].array)

    def with_column(self, name: str, values: Any) -> tuple[str, pd.DataFrame]:
        name = name if re.fullmatch(r"\w[\w .:/+-]*", name) else "outcome"
        while name in self._taken:
            name += "_"
        frame = self.covariates.copy(deep=False)
        frame[name] = values
        return name, frame

    @cached_property
    def _taken(self) -> set[str]:
        return {str(name) for name in [*self.covariates.columns, *self.covariates.index.names]}


def read_outcomes(outcomes: Any, data: Any, arguments: Iterable[object]) -> Outcomes:
    """`arguments` are the formula and the options, which may name an outcome's column too."""
    if hasattr(outcomes, "toarray"):
        raise DataError("`outcomes` is a sparse matrix. Pass its .toarray().")
    names = [outcomes] if isinstance(outcomes, str) else outcomes
    if _is_table(names) or np.ndim(names) == 2:
        found = _from_matrix(names, data)
    elif np.ndim(names) == 1:
        found = _from_names([str(name) for name in names], data, " ".join(_words(arguments)))
    else:
        raise DataError(
            "`outcomes` must be a list of column names, or a dense matrix with a column for each "
            f"outcome, not a {type(outcomes).__name__}."
        )
    if not len(found.places):
        raise DataError("`outcomes` is empty. Name at least one column.")
    if found.labels.has_duplicates:
        repeated = found.labels[found.labels.duplicated()].unique()
        raise DataError(f"`outcomes` has {listing(repeated)} more than once. Keep one of each.")
    return found


def _from_names(names: list[str], data: Any, mentioned: str) -> Outcomes:
    frame = as_frame(as_table(data), names)
    columns = pd.Index([str(label) for label in frame.columns.tolist()])
    places, unknown = columns.get_indexer_non_unique(pd.Index(names))
    if len(unknown):
        raise unknown_column(names[unknown[0]], list(columns))
    in_model = np.array([_mentions(mentioned, name) for name in columns[places].tolist()], bool)
    kept = np.ones(len(columns), bool)
    kept[places[~in_model]] = False
    return Outcomes(frame, places, frame.iloc[:, kept], in_model)


def _is_table(outcomes: Any) -> bool:
    return isinstance(outcomes, Mapping) or hasattr(outcomes, "columns")


def _from_matrix(matrix: Any, data: Any) -> Outcomes:
    frame = as_frame(as_table(data))
    if isinstance(matrix, xr.DataArray):
        labelled = matrix.dims[0] in matrix.coords
        table = pd.DataFrame(matrix.to_pandas())
    elif _is_table(matrix):
        parts = matrix.values() if isinstance(matrix, Mapping) else [matrix]
        labelled = any(isinstance(each, pd.DataFrame | pd.Series) for each in parts)
        table = as_frame(as_table(matrix))
    else:
        labelled = False
        table = pd.DataFrame(matrix, copy=False)
    if len(table) != len(frame):
        advice = "Transpose it." if table.shape[1] == len(frame) else "Give it a row for each."
        raise DataError(
            f"`outcomes` has the shape {table.shape}, but the data have {len(frame):,} rows. "
            + advice
        )
    if labelled:
        as_series("`outcomes`", pd.Series(0, table.index), frame.index)  # It checks their order.
    count = table.shape[1]
    return Outcomes(table, np.arange(count), frame, np.zeros(count, bool))


def _words(arguments: Iterable[object]) -> list[str]:
    """The text in arguments, in short lists of names, and in objects such as gee.Dropout."""
    words = []
    for each in arguments:
        if isinstance(each, str):
            words.append(each)
        elif isinstance(each, list | tuple):
            words += _words(each[:10])
        elif type(each).__module__.startswith("gee."):
            words += _words(vars(each).values())
    return words


def _mentions(text: str, name: str) -> bool:
    return name in text and bool(re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text))
