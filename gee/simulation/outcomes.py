"""`gee.simulate`."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gee.base.arrays import Array, Seed, spans
from gee.base.errors import DataError, show
from gee.base.options import choose, positive
from gee.base.progress import track
from gee.columns.frames import as_series
from gee.columns.user_data import as_numbers
from gee.correlation.structure import Correlation
from gee.data.ids import read_ids
from gee.data.panel import read_panel
from gee.simulation.copula import Margin, normal_correlations
from gee.simulation.structures import structure_target
from gee.simulation.targets import Target, read_corr, read_target, rows_by_size

MAX_PAIRS = 20_000_000
CHUNK_VALUES = 1_000_000
RIDGE = 1e-10  # Lets a correlation at its very bound have a Cholesky root.
_RANGES = {"gaussian": (-np.inf, np.inf), "binomial": (0, 1), "poisson": (0, np.inf)}


def simulate(
    mean: ArrayLike,
    groups: ArrayLike,
    family: str = "gaussian",
    corr: str | Correlation | ArrayLike = "exchangeable",
    alpha: ArrayLike | None = None,
    *,
    time: ArrayLike | None = None,
    data: Any = None,
    dispersion: float = 1.0,
    seed: Seed = None,
    progress: bool | None = None,
) -> Array | pd.Series:
    """Clustered outcomes with the given marginal means and Pearson correlation.

    Args:
        mean: Each row's mean, or one number for all.
        groups: Each row's cluster, in any order.
        family: `"gaussian"`, `"binomial"` (0 or 1) or `"poisson"` (counts).
        corr: Any structure that `gee.fit` takes, or a matrix with a row for each visit.
        alpha: The correlation of the outcomes themselves; for `"ar1"`, of neighbouring visits.
            A structure may hold its own, as `gee.Periods("period", alpha=(0.05, 0.03))` does.
        time: Each row's time, whose sorted values are the visits. By default, the order of the
            rows in each cluster.
        data: The table of any columns that `corr` names.
        dispersion: The variance of a Gaussian outcome. For counts, the variance over the mean:
            above 1 they are negative binomial.
        seed: Anything that `numpy.random.default_rng` takes, such as a number or a generator.
        progress: Whether slow work shows a bar. By default, on a terminal or in a notebook.

    Returns:
        An outcome for each row: a Series if `mean` or `groups` is one, and an array otherwise.

    Raises:
        DataError: The correlation is not attainable. The message gives its bounds.
    """
    family = choose("family", family, _RANGES)
    dispersion = positive("dispersion", dispersion)
    if (family == "binomial" and dispersion != 1) or (family == "poisson" and dispersion < 1):
        raise DataError("`dispersion` must be 1 for binary outcomes, and at least 1 for counts.")
    shape = np.shape(groups)
    if len(shape) != 1 or not shape[0]:
        raise DataError("`groups` must be an array with each row's cluster, such as data['site'].")
    indexes = [each.index for each in (mean, groups) if isinstance(each, pd.Series)]
    index = data.index if isinstance(data, pd.DataFrame) else pd.RangeIndex(shape[0])
    index = indexes[0] if indexes else index
    means = _read_means(mean, index, family)
    times = None if time is None else as_series("time", time, index)
    clusters = as_series("groups", groups, index)
    ids = read_ids([clusters])
    panel = read_panel(ids, "time", times)
    if panel.placed is not None:
        raise DataError("`groups` or `time` has missing values. Drop those rows or fill them in.")

    sizes = np.bincount(ids.codes)
    given, value = read_corr(corr, alpha)
    target: Target | None
    if isinstance(given, Correlation):
        target = structure_target(given, data, clusters, times)
    else:
        target = read_target(given, value, panel, largest=int(sizes.max()))
    margin = None if family == "gaussian" else Margin(family == "binomial", dispersion)
    normals = np.random.default_rng(seed).standard_normal(len(means))
    if target is not None:
        by_size = rows_by_size(target.order, sizes, least=2)
        for rows in track(by_size, "Simulating", progress, len(by_size)):
            visits = target.positions[rows]
            normals[rows] = _correlate(normals[rows], means[rows], visits, target, margin, progress)
    outcomes = margin.outcomes(means, normals) if margin else means + dispersion**0.5 * normals
    return pd.Series(outcomes, index) if indexes else outcomes


def _read_means(mean: ArrayLike, index: pd.Index, family: str) -> Array:
    if np.ndim(mean) == 0:
        mean = np.full(len(index), mean)
    means = as_numbers(as_series("mean", mean, index), "`mean`")
    low, high = _RANGES[family]
    inside = (means > low) & (means < high)
    if not inside.all():
        position = inside.argmin()
        raise DataError(
            f"`mean` is {show(means[position])} at position {position}, but must lie "
            f"strictly between {low} and {high} for the {family} family. Apply the inverse link."
        )
    return means


def _correlate(
    normals: Array,
    means: Array,
    visits: Array,
    target: Target,
    margin: Margin | None,
    progress: bool | None,
) -> Array:
    """Independent normals as (cluster, row), given the correlation that the outcomes need."""
    size = normals.shape[1]
    # Clusters of one kind share a matrix. That of discrete outcomes depends on their means too.
    places = visits.reshape(len(visits), -1)
    examples, kinds = _distinct_rows(np.hstack([places, means]) if margin else places)
    if len(examples) * size * (size - 1) // 2 > MAX_PAIRS:
        raise DataError(
            f"simulate() takes up to {MAX_PAIRS:,} pairs of rows in distinct clusters of one size. "
            "Simulate the clusters in several calls."
        )
    matrices = target.matrices(visits[examples])
    if margin:
        _make_latent(matrices, means[examples], margin, progress)
    try:
        roots = np.linalg.cholesky(matrices + RIDGE * np.eye(size))
    except np.linalg.LinAlgError:
        raise DataError(
            f"Each pair's correlation is within its bounds, but together they are not attainable "
            f"in a cluster of {size} by cutting normal variables. Choose a weaker correlation, or "
            "means that are closer."
        ) from None
    if len(roots) == 1:
        return normals @ roots[0].T
    correlated = np.empty_like(normals)
    for part in spans(len(normals), CHUNK_VALUES // size**2):
        correlated[part] = np.einsum("kij,kj->ki", roots[kinds[part]], normals[part])
    return correlated


def _make_latent(matrices: Array, means: Array, margin: Margin, progress: bool | None) -> None:
    """Replace the outcomes' correlations by those of the normal variables behind them."""
    row, column = np.triu_indices(means.shape[1], 1)
    smaller = np.minimum(means[:, row], means[:, column]).ravel()
    larger = np.maximum(means[:, row], means[:, column]).ravel()
    pairs = np.array([smaller, larger, matrices[:, row, column].ravel()])
    examples, kinds = _distinct_rows(pairs.T)
    first, second, wanted = pairs[:, examples]
    found = normal_correlations(margin, first, second, wanted, progress)
    latent = found[kinds].reshape(len(matrices), -1)
    matrices[:, row, column] = latent
    matrices[:, column, row] = latent


def _distinct_rows(table: Array) -> tuple[Array, Array]:
    """One example of each distinct row, and each row's number among them."""
    order = np.lexsort(table.T)
    differs = (table[order[1:]] != table[order[:-1]]).any(axis=1)
    is_first = np.append(True, differs)
    kinds = np.empty(len(table), np.intp)
    kinds[order] = np.cumsum(is_first) - 1
    return order[is_first], kinds
