"""The correlation that `gee.simulate` is asked for, as matrices over each cluster's visits."""

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.columns.user_data import as_numbers
from gee.correlation.ar1 import AR1
from gee.correlation.exchangeable import Exchangeable
from gee.correlation.fixed import Fixed
from gee.correlation.independence import Independence
from gee.correlation.names import STRUCTURES, as_correlation
from gee.correlation.odds_ratios import OddsRatios
from gee.correlation.structure import MAX_DENSE_ROWS, Correlation
from gee.data.attendance import attendance
from gee.data.panel import Panel
from gee.data.schedule import UNEVEN

_WITH_ALPHA = ["exchangeable", "ar1"]


class Target(NamedTuple):
    """The rows by cluster, each one's position, and the matrices of (cluster, row) of those."""

    order: Array
    positions: Array
    matrices: Callable[[Array], Array]


def rows_by_size(order: Array, sizes: Array, least: int) -> list[Array]:
    """For each size from `least` up, the rows of the clusters that have it, as (cluster, row)."""
    starts = np.cumsum(sizes) - sizes
    distinct = np.unique(sizes[sizes >= least])
    return [order[starts[sizes == size, None] + np.arange(size)] for size in distinct]


def refuse_large_clusters(largest: int) -> None:
    if largest > MAX_DENSE_ROWS:
        raise DataError(
            f"simulate() takes clusters of up to {MAX_DENSE_ROWS:,} rows, and one has {largest:,}."
        )


def read_corr(corr: Any, alpha: Any) -> tuple[Any, Any]:
    """A name or a matrix with its `alpha`, for `read_target`; or a structure that holds its own."""
    if isinstance(corr, str):
        corr = as_correlation(corr)
    if isinstance(corr, OddsRatios):
        raise DataError("simulate() takes a correlation, not odds ratios.")
    if not isinstance(corr, Correlation):
        return corr, alpha
    if alpha is not None and corr.alpha is not None:
        raise DataError("`corr` already holds an alpha. Leave out `alpha`.")
    alpha = corr.alpha if alpha is None else alpha
    if type(corr) in (AR1, Exchangeable, Independence):
        return corr.name, alpha
    return corr.replace(alpha=alpha), None


def read_target(corr: ArrayLike, alpha: float | None, panel: Panel, largest: int) -> Target | None:
    """None for independent rows. `largest` is the most rows in a cluster."""
    name = corr if isinstance(corr, str) else None
    if name in _WITH_ALPHA and alpha is None:
        raise DataError(f"With {name} as `corr`, simulate() needs `alpha`, the correlation.")
    if name not in _WITH_ALPHA and alpha is not None:
        raise DataError(f"With {name or 'a matrix'} as `corr`, simulate() takes no `alpha`.")
    if name == "independence" or alpha == 0:
        return None
    refuse_large_clusters(largest)
    placed = partial(Target, panel.chronological, panel.visit)
    if name != "exchangeable":
        panel.require_order("This correlation")
        panel.require_distinct(panel.chronological, "this correlation")
    if name is None:
        return placed(partial(Fixed(_read_matrix(corr, panel.visits)).dense, np.empty(0)))
    if name == "ar1" and not _evenly_spaced(panel.visits):
        # With each subject's own dates, neighbours would be many visits apart and uncorrelated.
        attendance(panel, np.ones(len(panel.ids), bool), "corr='ar1'")
    low = -1 / max(largest - 1, 1) if name == "exchangeable" else -1
    if not (isinstance(alpha, Real) and low <= float(alpha) <= 1):
        raise DataError(
            f"alpha={alpha!r} is not attainable: an {name} correlation in clusters of {largest} "
            f"has the bounds {low:.4g} and 1."
        )
    return placed(partial(STRUCTURES[name].dense, np.array([alpha], float)))


def _evenly_spaced(visits: pd.Index) -> bool:
    """Whether counting visits measures time. Ordered labels are taken to."""
    if len(visits) < 3 or visits.dtype.kind not in "iufmM":
        return True
    gaps = abs(visits[1:] - visits[:-1])
    return bool(gaps.max() <= UNEVEN * gaps.min())


def _read_matrix(given: object, visits: pd.Index) -> Array:
    table = given.to_pandas() if isinstance(given, xr.DataArray) and given.ndim == 2 else given
    if isinstance(table, pd.DataFrame):
        table = table.iloc[_order(table.index, visits), _order(table.columns, visits)]
    matrix = as_numbers(table, "`corr`")
    if matrix.shape != (len(visits), len(visits)):
        raise DataError(
            f"`corr` has the shape {matrix.shape}, but needs a row and a column for each of "
            f"the {len(visits)} visits."
        )
    return matrix


def _order(labels: pd.Index, visits: pd.Index) -> Array | slice:
    """Each visit's place among a matrix's labels, or all in order if they are not the visits."""
    if set(labels) == set(visits) and labels.is_unique:
        return labels.get_indexer(visits)
    # A CSV file keeps the labels of columns only as text.
    texts = labels.astype(str)
    if set(texts) == set(visits.astype(str)) and texts.is_unique:
        return texts.get_indexer(visits.astype(str))
    return slice(None)
