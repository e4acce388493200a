"""Correlation matrices, labelled by visit."""

import numpy as np
import pandas as pd
import xarray as xr

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.base.parts import Parts
from gee.columns.column import elapsed
from gee.correlation.nested import Hierarchical
from gee.correlation.structure import Correlation
from gee.data.panel import Panel
from gee.data.sample import Sample

MAX_MATRIX_ROWS = 10_000


def working_matrix(corr: Correlation, alpha: Array, samples: Parts[Sample]) -> xr.DataArray:
    positions, labels = _positions(corr, samples)
    if len(positions) > MAX_MATRIX_ROWS:
        raise DataError(
            f"The matrix would have {len(positions):,} rows; the limit is {MAX_MATRIX_ROWS:,}. "
            "`alpha` describes it in full."
        )
    return by_visit(corr.dense(alpha, positions), labels, "working_correlation")


def visit_positions(corr: Correlation, panel: Panel, n_visits: int) -> Array:
    """Where the structure places a cluster that has one row at every visit."""
    if corr.axis == "time":
        return elapsed(panel.visits)
    if corr.axis == "subgroup" and corr.subgroup != panel.time_name:
        raise DataError("A nested correlation does not follow visits. See `alpha` instead.")
    positions = np.arange(n_visits)
    return positions[:, None] if isinstance(corr, Hierarchical) else positions


def compared_by_visit(
    observed: Array, working: Array, pairs: Array, visits: pd.Index
) -> xr.Dataset:
    arrays = {"observed": observed, "working": working, "pairs": pairs}
    return xr.Dataset({name: by_visit(each, visits, name) for name, each in arrays.items()})


def by_visit(matrix: Array, visits: pd.Index, name: str) -> xr.DataArray:
    labels = visits.to_numpy()
    return xr.DataArray(matrix, {"visit": labels, "visit_2": labels}, ["visit", "visit_2"], name)


def _positions(corr: Correlation, samples: Parts[Sample]) -> tuple[Array, pd.Index]:
    """The rows of the matrix: the visits where there is a schedule, else a cluster's rows."""
    if corr.axis == "visit" and corr.distinct:
        return corr.example(), corr.outline.visits
    if corr.axis in (None, "time") and not samples.distributed:
        panel = samples.items[0].panel
        largest = corr.outline.largest
        if corr.axis == "time" and len(panel.visits) > 2 * largest:
            widest = np.bincount(panel.ids.codes[panel.chronological]).argmax()
            codes = np.unique(panel.visit[(panel.ids.codes == widest) & (panel.visit >= 0)])
            return elapsed(panel.visits[codes]), panel.visits[codes]
        if corr.axis == "time":
            return elapsed(panel.visits), panel.visits
        if panel.time is not None and largest <= len(panel.visits) <= 2 * largest:
            return np.arange(len(panel.visits)), panel.visits
    positions = corr.example()
    return positions, pd.RangeIndex(1, len(positions) + 1)
