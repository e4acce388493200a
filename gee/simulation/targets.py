"""The correlation that `gee.simulate` is asked for, as matrices over each cluster's visits."""

from collections.abc import Callable
from functools import partial
from numbers import Real

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.base.options import choose
from gee.columns.user_data import as_numbers
from gee.correlation.ar1 import AR1
from gee.correlation.exchangeable import Exchangeable
from gee.correlation.fixed import Fixed
from gee.correlation.names import STRUCTURES
from gee.correlation.structure import MAX_DENSE_ROWS, Correlation
from gee.data.attendance import attendance
from gee.data.panel import Panel
from gee.data.schedule import UNEVEN

Target = Callable[[Array], Array]  # From visits as (cluster, row) to (cluster, row, row).

_WITH_ALPHA = ["exchangeable", "ar1"]
_INDEPENDENT = ["independence", "independent"]


def read_target(
    corr: Correlation | ArrayLike, alpha: float | None, panel: Panel, largest: int
) -> Target | None:
    """None for independent rows. `largest` is the most rows in a cluster."""
    if isinstance(corr, Correlation):
        corr, alpha = _spelled_out(corr, alpha)
    name = choose("corr", corr, _WITH_ALPHA + _INDEPENDENT) if isinstance(corr, str) else None
    if name in _WITH_ALPHA and alpha is None:
        raise DataError(f"With {name} as `corr`, simulate() needs `alpha`, the correlation.")
    if name not in _WITH_ALPHA and alpha is not None:
        raise DataError(f"With {name or 'a matrix'} as `corr`, simulate() takes no `alpha`.")
    if name in _INDEPENDENT or alpha == 0:
        return None
    if largest > MAX_DENSE_ROWS:
        raise DataError(
            f"simulate() takes clusters of up to {MAX_DENSE_ROWS:,} rows, and one has {largest:,}."
        )
    if name != "exchangeable":
        panel.require_order("This correlation")
        panel.require_distinct(panel.chronological, "this correlation")
    if name is None:
        return partial(Fixed(_read_matrix(corr, panel.visits)).dense, np.empty(0))
    if name == "ar1" and not _evenly_spaced(panel.visits):
        # With each subject's own dates, neighbours would be many visits apart and uncorrelated.
        attendance(panel, np.ones(len(panel.ids), bool), "corr='ar1'")
    low = -1 / max(largest - 1, 1) if name == "exchangeable" else -1
    if not (isinstance(alpha, Real) and low <= float(alpha) <= 1):
        raise DataError(
            f"alpha={alpha!r} is not attainable: an {name} correlation in clusters of {largest} "
            f"has the bounds {low:.4g} and 1."
        )
    return partial(STRUCTURES[name].dense, np.array([alpha], float))


def _spelled_out(corr: Correlation, alpha: float | None) -> tuple[str, float | None]:
    if not isinstance(corr, AR1 | Exchangeable):
        raise DataError(f"simulate() cannot use gee.{type(corr).__name__}. Pass its matrix.")
    if alpha is not None and corr.alpha is not None:
        raise DataError("`corr` already holds an alpha. Leave out `alpha`.")
    return corr.name, corr.alpha if alpha is None else alpha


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
