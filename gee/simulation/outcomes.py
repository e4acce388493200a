"""`gee.simulate`."""

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gee.base.arrays import Array, spans
from gee.base.errors import DataError, show
from gee.base.options import choose, positive
from gee.base.progress import track
from gee.columns.frames import as_series
from gee.columns.user_data import as_numbers
from gee.correlation.ar1 import AR1
from gee.correlation.exchangeable import Exchangeable
from gee.correlation.fixed import Fixed
from gee.correlation.names import STRUCTURES
from gee.correlation.structure import MAX_DENSE_ROWS, Correlation
from gee.data.panel import Panel, read_ids, read_panel
from gee.simulation.copula import Margin, normal_correlations

MAX_PAIRS = 20_000_000
_RANGES = {"gaussian": (-np.inf, np.inf), "binomial": (0, 1), "poisson": (0, np.inf)}


def simulate(
    mean: Any,
    groups: Any,
    family: str = "gaussian",
    corr: Any = "exchangeable",
    alpha: float | None = None,
    *,
    time: Any = None,
    dispersion: float = 1.0,
    seed: Any = None,
    progress: bool | None = None,
) -> Any:
    """Clustered outcomes with the given marginal means and Pearson correlation.

    Args:
        mean: Each row's mean, or one number for all.
        groups: Each row's cluster, in any order.
        family: `"gaussian"`, `"binomial"` (0 or 1) or `"poisson"` (counts).
        corr: `"exchangeable"`, `"ar1"`, `"independence"`, or a matrix with a row for each visit.
            `gee.AR1(alpha)` and `gee.Exchangeable(alpha)` work too.
        alpha: The correlation of the outcomes themselves; for `"ar1"`, of neighbouring visits.
        time: Each row's time, whose sorted values are the visits. By default, the order of the
            rows in each cluster.
        dispersion: The variance of a Gaussian outcome. For counts, the variance over the mean:
            above 1 they are negative binomial.
        seed: Anything that `numpy.random.default_rng` takes, such as a number or a generator.
        progress: Whether slow work shows a bar. By default, on a terminal or in a notebook.

    Returns:
        An outcome for each row: a Series if `mean` or `groups` is one, and an array otherwise.

    Raises:
        DataError: The correlation is not attainable. The message gives its bounds.
    """
    family, dispersion = choose("family", family, _RANGES), positive("dispersion", dispersion)
    if dispersion != 1 and (family == "binomial" or (family == "poisson" and dispersion < 1)):
        raise DataError("`dispersion` must be 1 for binary outcomes, and at least 1 for counts.")
    if np.ndim(groups) != 1 or not len(groups):
        raise DataError("`groups` must be an array with each row's cluster, such as data['site'].")
    labelled = [each.index for each in (mean, groups) if isinstance(each, pd.Series)]
    index = labelled[0] if labelled else pd.RangeIndex(len(groups))
    means = _read_means(mean, index, family)
    times = None if time is None else as_series("time", time, index)
    panel = read_panel(read_ids([as_series("groups", groups, index)]), "time", times)
    if panel.placed is not None:
        raise DataError("`groups` or `time` has missing values. Drop those rows or fill them in.")
    sizes, order = np.bincount(panel.ids.codes), panel.chronological
    structure = _structure(corr, alpha, panel, int(sizes.max()))
    margin = None if family == "gaussian" else Margin(family == "binomial", dispersion)
    normals = np.random.default_rng(seed).standard_normal(len(means))
    if structure is not None:
        starts, distinct = np.cumsum(sizes) - sizes, np.unique(sizes[sizes > 1])
        for size in track(distinct, "Simulating", progress, len(distinct)):
            rows = order[starts[sizes == size, None] + np.arange(size)]
            visits = panel.visit[rows]
            normals[rows] = _correlate(
                normals[rows], means[rows], visits, structure, margin, progress
            )
    outcomes = margin.outcomes(means, normals) if margin else means + dispersion**0.5 * normals
    return pd.Series(outcomes, index) if labelled else outcomes


def _read_means(mean: Any, index: pd.Index, family: str) -> Array:
    mean = mean if np.ndim(mean) else np.full(len(index), mean)
    means, (low, high) = as_numbers(as_series("mean", mean, index), "`mean`"), _RANGES[family]
    if not (inside := (means > low) & (means < high)).all():
        raise DataError(
            f"`mean` is {show(means[inside.argmin()])} at position {inside.argmin()}, but must lie "
            f"strictly between {low} and {high} for the {family} family. Apply the inverse link."
        )
    return means


def _structure(
    corr: Any, alpha: Any, panel: Panel, largest: int
) -> Callable[[Array], Array] | None:
    """From (cluster, row) visits to correlation matrices; None for independent rows."""
    name = "a matrix"
    if isinstance(corr, Correlation):
        corr, alpha = _spelled_out(corr, alpha)
    if isinstance(corr, str):
        name = choose("corr", corr, ["exchangeable", "ar1", "independence", "independent"])
    if (name in ("exchangeable", "ar1")) == (alpha is None):
        needs = "needs `alpha`, the correlation" if alpha is None else "takes no `alpha`"
        raise DataError(f"With {name} as `corr`, simulate() {needs}.")
    if name.startswith("independen") or alpha == 0:
        return None
    if largest > MAX_DENSE_ROWS:
        raise DataError(
            f"simulate() takes clusters of up to {MAX_DENSE_ROWS:,} rows, and one has {largest:,}."
        )
    if name != "exchangeable":
        panel.require_order("This correlation")
        panel.require_distinct(panel.chronological, "this correlation")
    if not isinstance(corr, str):
        matrix = as_numbers(_in_order(corr, panel.visits), "`corr`")
        if matrix.shape != (len(panel.visits),) * 2:
            raise DataError(
                f"`corr` has the shape {matrix.shape}, but needs a row and a column for each of "
                f"the {len(panel.visits)} visits."
            )
        return partial(Fixed(matrix).dense, np.empty(0))
    low = -1 / max(largest - 1, 1) if name == "exchangeable" else -1
    if not (isinstance(alpha, Real) and low <= float(alpha) <= 1):
        raise DataError(
            f"alpha={alpha!r} is not attainable: an {name} correlation in clusters of {largest} "
            f"has the bounds {low:.4g} and 1."
        )
    return partial(STRUCTURES[name].dense, np.array([alpha], float))


def _spelled_out(corr: Correlation, alpha: Any) -> tuple[str, Any]:
    if not isinstance(corr, AR1 | Exchangeable):
        raise DataError(f"simulate() cannot use gee.{type(corr).__name__}. Pass its matrix.")
    if alpha is not None and corr.alpha is not None:
        raise DataError("`corr` already holds an alpha. Leave out `alpha`.")
    return corr.name, corr.alpha if alpha is None else alpha


def _in_order(matrix: Any, visits: pd.Index) -> Any:
    """A matrix that is labelled by the visits is matched to them."""
    table = matrix.to_pandas() if isinstance(matrix, xr.DataArray) and matrix.ndim == 2 else matrix
    if isinstance(table, pd.DataFrame) and set(table.index) == set(table.columns) == set(visits):
        return table.loc[visits, visits]
    return matrix


def _correlate(
    normals: Array,
    means: Array,
    visits: Array,
    structure: Callable[[Array], Array],
    margin: Margin | None,
    progress: bool | None,
) -> Array:
    """Independent normals as (cluster, row), given the correlation that the outcomes need."""
    size = normals.shape[1]
    examples, kinds = _distinct_rows(np.hstack([visits, means]) if margin else visits)
    if len(examples) * size * (size - 1) // 2 > MAX_PAIRS:
        raise DataError(
            f"simulate() takes up to {MAX_PAIRS:,} pairs of rows in distinct clusters of one size. "
            "Simulate the clusters in several calls."
        )
    matrices = structure(visits[examples])
    if margin:
        row, column = np.triu_indices(size, 1)
        ends = means[examples][:, row], means[examples][:, column]
        pairs = np.array([np.minimum(*ends), np.maximum(*ends), matrices[:, row, column]]).reshape(
            3, -1
        )
        first, same = _distinct_rows(pairs.T)
        low, high, target = pairs[:, first]
        found = normal_correlations(margin, low, high, target, progress)[same]
        matrices[:, row, column] = matrices[:, column, row] = found.reshape(len(examples), -1)
    try:
        roots = np.linalg.cholesky(matrices + 1e-10 * np.eye(size))
    except np.linalg.LinAlgError:
        raise DataError(
            f"Each pair's correlation is within its bounds, but together they are not attainable "
            f"in a cluster of {size} by cutting normal variables. Choose a weaker correlation, or "
            "means that are closer."
        ) from None
    if len(roots) == 1:
        return normals @ roots[0].T
    parts = spans(len(normals), 1_000_000 // size**2)
    return np.vstack([np.einsum("kij,kj->ki", roots[kinds[p]], normals[p]) for p in parts])


def _distinct_rows(table: Array) -> tuple[Array, Array]:
    """One example of each distinct row, and each row's number among them."""
    order = np.lexsort(table.T)
    new = np.append(True, (table[order[1:]] != table[order[:-1]]).any(axis=1))
    kinds = np.empty(len(table), np.intp)
    kinds[order] = np.cumsum(new) - 1
    return order[new], kinds
