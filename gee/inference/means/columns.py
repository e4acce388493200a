"""Any column of the user's data over the rows that a fit used, whether or not the model has it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from keyword import iskeyword
from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, GEEError, show
from gee.columns.column import Column, as_pandas, read_column, read_labels
from gee.columns.frames import as_series, column_names, get_column
from gee.columns.guesses.spellings import labels_in, refuse_strays_in_code
from gee.columns.labels import Labels, as_labels
from gee.data.sample import Sample
from gee.data.selection import Selection

_QUOTED = re.compile(r"""("[^"]*"|'[^']*')""")
WEIGHTS = "(weights of the means)"
CHOSEN = "(rows of the population)"  # The name of a condition that was given as an array.


@dataclass(frozen=True, eq=False)
class Columns:
    """`extra` holds the columns that the samples lack, over the user's own rows."""

    extra: Mapping[str, pd.Series] = field(default_factory=dict)

    def series(self, sample: Sample, name: str) -> pd.Series:
        """A column over the kept rows."""
        if name in sample.table and name not in (*self.extra, *column_names(sample.frame)):
            return as_pandas(sample.table[name])  # A lag.
        series = self.extra[name] if name in self.extra else get_column(sample.frame, name)
        series = series.reset_index(drop=True).reindex(range(len(sample.frame)))
        if series.hasnans:  # A baseline value is often written in a subject's first row alone.
            filled = _filled_within(series, sample.panel.ids.codes)
            series = series if filled is None else filled
        if sample.kept is not None:
            series = series.iloc[sample.kept].reset_index(drop=True)
        return series if sample.seen is None else _completed(series, sample, name)

    def read(self, sample: Sample, name: str) -> tuple[Column, Array | None]:
        """The same as values, and where they are missing."""
        if name in sample.table:
            return sample.table[name], None
        return read_column(self.series(sample, name))

    def labels(self, sample: Sample, name: str) -> Labels:
        if name in sample.table:
            return as_labels(sample.table[name])
        return read_labels(name, self.series(sample, name))

    def meeting(self, sample: Sample, condition: "Condition") -> Array:
        """Which kept rows meet a condition."""
        frame = pd.DataFrame({name: self.series(sample, name) for name in condition.names})
        for name, series in frame.items():
            if series.dtype.kind in "OU":
                column = as_labels(*read_column(series))
                refuse_strays_in_code(name, column, condition.text, condition.labels)
        try:
            met = frame.eval(condition.text, local_dict=dict(condition.scope), engine="python")
        except GEEError:
            raise
        except Exception as error:
            raise DataError(f"Cannot evaluate population={condition.text!r}: {error}") from error
        if not isinstance(met, pd.Series) or not pd.api.types.is_bool_dtype(met.convert_dtypes()):
            raise DataError(
                f"population={condition.text!r} must be true or false for each row, as "
                "'treat == 1' is."
            )
        return met.to_numpy(bool, na_value=False)


@dataclass(frozen=True, eq=False)
class Condition:
    """Text for `DataFrame.query`, with the columns and the caller's variables that it names."""

    text: str
    names: tuple[str, ...]
    scope: Mapping[str, Any]

    @property
    def labels(self) -> list[str]:
        """The text that it may test for."""
        written = [quoted[1:-1] for quoted in _QUOTED.findall(self.text)]
        return written + [label for each in self.scope.values() for label in labels_in(each)]

    @classmethod
    def read(cls, text: str, scope: Mapping[str, Any]) -> "Condition":
        code = _QUOTED.sub(" ", text)
        # A word before a bracket is a function, and one after a dot is an attribute.
        found = re.findall(r"`([^`]*)`|(?<![\w.])(@?[^\W\d]\w*)\b(?!\s*(?:\(|=[^=]))", code)
        words = dict.fromkeys(quoted or plain for quoted, plain in found)
        outside = [word[1:] for word in words if word.startswith("@")]
        names = [word for word in words if not word.startswith("@") and not iskeyword(word)]
        return cls(text, tuple(names), {name: scope[name] for name in outside if name in scope})


def columns_for(selection: Selection, names: list[str], arrays: Mapping[str, Any]) -> Columns:
    """What it takes to read these columns, and these arrays over the data's rows."""
    recipe = selection.recipe
    in_samples = {*recipe.sources, *recipe.formula.lags}.difference(recipe.arrays)
    absent = [name for name in dict.fromkeys(names) if name not in in_samples]
    if absent or arrays:
        purpose = f"Using {show(next(iter([*absent, *arrays])))}, which the fit did not read,"
        selection.samples.in_memory(purpose)
    extra = {name: selection.column(name) for name in absent}
    extra |= {name: as_series(name, each, selection.given.index) for name, each in arrays.items()}
    return Columns(extra)


def _completed(series: pd.Series, sample: Sample, name: str) -> pd.Series:
    """Filled in at the visits that were missed, from the same subject or the same visit."""
    assert sample.seen is not None
    if not (series.isna() & ~sample.seen).any():
        return series
    for codes in (sample.panel.ids.codes, sample.panel.visit):
        if (filled := _filled_within(series, sample.take(codes))) is not None:
            return filled
    raise DataError(
        f"Means are over all scheduled visits, but {name!r} is unknown at some missed ones. Use a "
        "column that is constant in the subject or fixed by the visit."
    )


def _filled_within(series: pd.Series, codes: Array) -> pd.Series | None:
    """Each row with its group's value, if no group has two."""
    groups = series.groupby(np.where(codes < 0, np.nan, codes))
    return groups.transform("first") if np.all(groups.nunique() <= 1) else None
