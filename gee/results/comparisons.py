"""The contrasts of a table of means, within each combination of its other variables."""

from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, listing
from gee.inference.means.cells import Levels
from gee.inference.means.contrasts import Cell, Contrast, check_count, contrast_weights
from gee.results.labels import CONTRAST


def comparisons(
    keys: pd.DataFrame, levels: Levels, over: list[str], method: Any, reference: Any, is_ratio: bool
) -> tuple[pd.DataFrame, Array]:
    """The contrasts' own keys, and their weights as (contrast, mean)."""
    within = keys.drop(columns=over)
    group = np.zeros(len(keys), int)
    if within.size:
        group = within.groupby(list(within), sort=False).ngroup().to_numpy()
    count = int(group.max()) + 1
    level, cells = _cells(keys[over], levels, n_in_first=int(np.sum(group == 0)))
    steps, weights = contrast_weights(method, tuple(over), cells, reference, is_ratio)
    check_count(count * len(steps))

    matrix = (np.arange(count)[:, None, None] == group) * weights[:, level]
    first = np.unique(group, return_index=True)[1]
    labels = within.iloc[first.repeat(len(steps))].reset_index(drop=True)
    earlier = [()] * len(labels)
    if CONTRAST in labels:
        earlier = [each.steps for each in labels.pop(CONTRAST)]
    pairs = zip(earlier, steps * count, strict=True)
    labels.insert(0, CONTRAST, [Contrast((*before, step)) for before, step in pairs])

    # A subgroup with no rows has no mean, and so no contrast.
    complete = (np.count_nonzero(matrix, axis=2) == np.count_nonzero(weights, axis=1)).ravel()
    if not complete.any():
        raise DataError(
            f"No subgroup has rows at the levels of {listing(over)} that are compared. Compare "
            "over more variables at once."
        )
    return labels[complete].reset_index(drop=True), matrix.reshape(len(labels), -1)[complete]


def _cells(compared: pd.DataFrame, levels: Levels, n_in_first: int) -> tuple[Array, list[Cell]]:
    """Each row's cell, and the cells: as the first subgroup has them, or else in level order."""
    cell = compared.groupby(list(compared), sort=False).ngroup().to_numpy()
    distinct = compared.iloc[np.unique(cell, return_index=True)[1]]
    order = np.arange(len(distinct))
    if n_in_first < len(distinct):
        codes = [levels[name].get_indexer(distinct[name]) for name in levels if name in distinct]
        order = np.lexsort([order, *reversed(codes)])
    cells = list(distinct.iloc[order].itertuples(index=False, name=None))
    return order.argsort()[cell], cells
