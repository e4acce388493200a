"""A matrix that the user gives."""

from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from gee.base.arrays import Array
from gee.base.errors import DataError, listing
from gee.correlation.layout import Layout, Outline
from gee.correlation.structure import SINGULAR, Correlation


class Fixed(Correlation):
    """A given correlation matrix with a row for each visit.

    An array is in the order of the visits; a labelled DataFrame or DataArray is matched to them.
    """

    name = "fixed"

    def __init__(self, matrix: Any) -> None:
        table = matrix.to_pandas() if isinstance(matrix, xr.DataArray) else matrix
        labelled = isinstance(table, pd.DataFrame) and not isinstance(table.index, pd.RangeIndex)
        self._labels = table.index if labelled else None
        if np.asarray(table).dtype.kind not in "iuf" or (labelled and table.index.has_duplicates):
            raise DataError("gee.Fixed needs a matrix of numbers, with one row for each visit.")
        self._matrix = values = np.array(table, dtype=float)
        self.ordered = not labelled
        square = values.ndim == 2 and values.shape == values.T.shape
        if not (square and np.allclose(values, values.T) and np.allclose(np.diag(values), 1)):
            raise DataError("gee.Fixed needs a symmetric matrix with ones on its diagonal.")
        if np.linalg.eigvalsh(values)[0] <= SINGULAR:
            raise DataError("gee.Fixed needs a positive definite matrix, and this one is not.")

    def prepare(self, outline: Outline) -> Self:
        visits = outline.visits
        rows = np.arange(len(self._matrix))
        if self._labels is not None:
            rows = self._labels.get_indexer(visits)
        if len(rows) != len(visits) or (rows < 0).any():
            given = "rows" if self._labels is None else f"rows ({listing(self._labels)})"
            raise DataError(
                f"The fixed matrix has {len(self._matrix)} {given}, but the data have the "
                f"{len(visits)} visits {listing(visits)}. Give it one row for each visit."
            )
        matrix = self._matrix[np.ix_(rows, rows)]
        return super().prepare(outline).replace(_matrix=matrix, _labels=None)

    def settings(self) -> str:
        return str(self._matrix.tolist())

    def matrix(self, alpha: Array, first: Array, second: Array) -> Array:
        return self._matrix[first, second]

    def pair_sums(self, values: Array, layout: Layout) -> Array:
        return np.empty((0, values.shape[1]))

    def mend(self, alpha: Array) -> Array:
        return alpha
