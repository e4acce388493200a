"""A column's values at missed visits, where the subject or the visit determines them."""

import numpy as np
import pandas as pd
from pandas.api.extensions import ExtensionArray

from gee.base.arrays import Array
from gee.data.attendance import Attendance


def source_rows(
    visits: Attendance, values: Array, missing: Array | None, clusters: Array | None = None
) -> Array:
    """The row with each (subject, visit)'s value, or −1.

    A missed visit borrows another row's if the column is constant in the subject or the visit, or
    in each visit of the subjects' `clusters`, as a stepped wedge's treatment is.
    """
    source = visits.row if missing is None else np.where(missing[visits.row], -1, visits.row)
    known = source >= 0
    if known.all():
        return source
    examples = [source.max(axis=axis, keepdims=True) for axis in (1, 0)]
    if clusters is not None:
        by_cluster = np.full((clusters.max() + 1, source.shape[1]), -1)
        np.maximum.at(by_cluster, clusters, source)
        examples.append(by_cluster[clusters])
    for example in examples:
        if ((values[source] == values[example]) | ~known).all():
            return np.where(known | visits.seen, source, example)
    return source


def visit_rows(visits: Attendance) -> Array:
    """A row at each visit, as (1, visit)."""
    rows = np.empty((1, visits.row.shape[1]), int)
    order = visits.panel.chronological
    rows[0, visits.panel.visit[order]] = order
    return rows


def take_or_missing(series: pd.Series, rows: Array) -> ExtensionArray:
    """The values at these rows, and a missing one for −1."""
    if rows.min() >= 0:
        return series.array.take(rows)
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "biu":
        series = series.convert_dtypes()  # Missing values must not turn them into floats.
    return series.array.take(rows, allow_fill=True)
