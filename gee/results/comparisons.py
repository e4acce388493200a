"""The contrasts of a table of means, within each combination of its other variables."""

from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, listing
from gee.inference.means.contrasts import check_count, contrast_weights, level_text
from gee.results.labels import CONTRAST


def comparisons(
    keys: pd.DataFrame, over: list[str], method: Any, reference: Any, sign: str
) -> tuple[pd.DataFrame, Array]:
    """The contrasts' own keys, and their weights as (contrast, mean)."""
    joined = [", ".join(map(level_text, row)) for row in keys[over].itertuples(index=False)]
    level, levels = pd.factorize(pd.Index(joined))
    names, weights = contrast_weights(method, levels.tolist(), reference, sign)
    within = keys.drop(columns=over)
    group = np.zeros(len(keys), int)
    if within.size:
        group = within.groupby(list(within), sort=False).ngroup().to_numpy()
    count = int(group.max()) + 1
    check_count(count * len(names))

    matrix = (np.arange(count)[:, None, None] == group) * weights[:, level]
    first = np.unique(group, return_index=True)[1]
    labels = within.iloc[first.repeat(len(names))].reset_index(drop=True)
    texts = names * count
    if CONTRAST in labels:
        texts = [f"({a}) by ({b})" for a, b in zip(labels.pop(CONTRAST), texts, strict=True)]
    labels.insert(0, CONTRAST, texts)

    # A subgroup with no rows has no mean, and so no contrast.
    complete = (np.count_nonzero(matrix, axis=2) == np.count_nonzero(weights, axis=1)).ravel()
    if not complete.any():
        raise DataError(
            f"No subgroup has rows at the levels of {listing(over)} that are compared. Compare "
            "over more variables at once."
        )
    return labels[complete].reset_index(drop=True), matrix.reshape(len(labels), -1)[complete]
