"""`gee.trial_layout`."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.base.options import choose, whole_number

MAX_ROWS = 50_000_000
_USUAL_PERIODS = {"parallel": 1, "crossover": 2, "stepped_wedge": None}


def trial_layout(
    kind: str | ArrayLike,
    clusters: int,
    size: ArrayLike = 1,
    periods: int | None = None,
    *,
    cohort: bool = False,
) -> pd.DataFrame:
    """The rows of a planned trial, one for each person in each period.

    Args:
        kind: `"parallel"`; `"crossover"`, which alternates; `"stepped_wedge"`, which starts with
            all on control and moves one sequence a period; or your own matrix of treatments, with a
            row for each sequence and NaN for a period without data.
        clusters: Their number. They are dealt to the sequences in turn.
        size: The people in each cluster and period: a number, one for each cluster, or a matrix of
            clusters by periods.
        periods: Their number. By default 1 in a parallel trial, and 2 in a crossover.
        cohort: Whether the same people come back in every period.

    Returns:
        The columns `cluster`, `sequence`, `period` and `person`, which count from 1, and `treat`.
    """
    sequences = _named(kind, periods) if isinstance(kind, str) else _own(kind, periods)
    clusters = whole_number("clusters", clusters, least=max(len(sequences), 2))
    if clusters * sequences.shape[1] > MAX_ROWS:
        raise _too_large()
    sequence = np.arange(clusters) % len(sequences)
    treat = sequences[sequence]
    sizes = _sizes(size, treat.shape) * ~np.isnan(treat)
    cell = np.repeat(np.arange(sizes.size), sizes.ravel())
    cluster, period = np.divmod(cell, sizes.shape[1])
    # A cohort's numbers start again in each period, and those of others in each cluster.
    before = np.cumsum(sizes) - sizes.ravel()
    first = before[cell] if cohort else before[cluster * sizes.shape[1]]
    treatments = treat.ravel()[cell]
    is_whole = (treatments == treatments.round()).all()
    return pd.DataFrame(
        {
            "cluster": cluster + 1,
            "sequence": sequence[cluster] + 1,
            "period": period + 1,
            "person": np.arange(len(cell)) - first + 1,
            "treat": treatments.astype(int) if is_whole else treatments,
        }
    )


def _named(kind: str, periods: int | None) -> Array:
    kind = choose("kind", kind.replace(" ", "_").replace("-", "_"), _USUAL_PERIODS)
    periods = _USUAL_PERIODS[kind] if periods is None else periods
    # With one step, a wedge's treatment would be its second period.
    count = whole_number("periods", periods, least=_USUAL_PERIODS[kind] or 3)
    if count**2 > MAX_ROWS:
        raise _too_large()
    period = np.arange(count)
    if kind == "stepped_wedge":
        return 1.0 * (period >= period[1:, None])
    arm = np.array([[0], [1]])
    return 1.0 * (arm + period * (kind == "crossover")) % 2


def _own(kind: ArrayLike, periods: int | None) -> Array:
    sequences = _numbers(kind)
    if sequences.ndim != 2 or not sequences.size or periods not in (None, sequences.shape[1]):
        raise DataError(
            "`kind` must be 'parallel', 'crossover' or 'stepped_wedge', or a matrix of numbers "
            "with a row for each sequence and a column for each period."
        )
    return sequences


def _sizes(size: ArrayLike, shape: tuple[int, ...]) -> Array:
    sizes = _numbers(size)
    is_whole = (np.isfinite(sizes) & (sizes >= 0) & (sizes == sizes.round())).all() and sizes.any()
    if sizes.shape not in ((), shape[:1], shape) or not is_whole:
        raise DataError(
            f"`size` must be a whole number of people, one for each of the {shape[0]} clusters, or "
            f"a matrix of those clusters by {shape[1]} period(s)."
        )
    sizes = np.broadcast_to(sizes.T, shape[::-1]).T
    if sizes.sum() > MAX_ROWS:
        raise _too_large()
    return sizes.astype(int)


def _numbers(values: ArrayLike) -> Array:
    """Empty if they are not an array of numbers."""
    try:
        return np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        return np.empty(0)


def _too_large() -> DataError:
    return DataError(f"A layout has up to {MAX_ROWS:,} rows. Plan fewer, and use clusters_for().")
