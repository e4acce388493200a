"""Outputs with a value for each of the user's rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from gee.base.arrays import Array
from gee.data.sample import Sample
from gee.data.selection import Selection
from gee.inference.residuals import RowValues, whitened_residuals
from gee.marginal.solution import MarginalSolution

_NAMES = {"fitted": "fitted", "response": "residual", "pearson": "pearson_residual"}


@dataclass(frozen=True, eq=False)
class RowOutputs:
    selection: Selection
    source: RowValues

    def values(self, kind: str) -> Any:
        return self._stack(partial(_labelled, self.source, kind))

    def augmented(self) -> Any:
        return self._stack(partial(_augmented, self.source))

    def whitened(self, solution: MarginalSolution) -> pd.Series:
        values = whitened_residuals(solution, self.sample)
        index = self.selection.given.index
        return pd.Series(values[0, : len(index)], index, name="whitened_residual")

    def in_memory(self, kind: str) -> Array:
        """(category, row) over the rows of the sample's own frame."""
        return self.source.compute(kind, self.sample)

    @property
    def sample(self) -> Sample:
        (sample,) = self.selection.samples.in_memory("This diagnostic")
        return sample

    def _stack(self, function: Callable[[Sample, pd.DataFrame], Any]) -> Any:
        given = self.selection.given
        whole = given if isinstance(given, pd.DataFrame) else None
        return self.selection.samples.concat(
            lambda sample: function(sample, sample.frame if whole is None else whole)
        )


def _labelled(source: RowValues, kind: str, sample: Sample, frame: pd.DataFrame) -> Any:
    values = source.compute(kind, sample)[:, : len(frame)]
    categories = source.response.categories
    if categories:
        return pd.DataFrame(values.T, frame.index, pd.Index(categories, name="category"))
    return pd.Series(values[0], frame.index, name=_NAMES.get(kind, kind))


def _augmented(source: RowValues, sample: Sample, frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.copy()
    for kind, name in _NAMES.items():
        values = source.compute(kind, sample)[:, : len(frame)]
        names = [f"{name}[{category}]" for category in source.response.categories] or [name]
        for label, column in zip(names, values, strict=True):
            while label in frame.columns:  # The user's own columns stay as they are.
                label += "_"
            frame[label] = column
    return frame
