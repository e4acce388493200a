"""Which of a model's variables stand for time."""

from functools import partial

import numpy as np
import pandas as pd

from gee.columns.labels import as_labels
from gee.data.sample import Sample
from gee.inference.regression import Regression

FIRST_LOOK = 2_000


def is_time(model: Regression, name: str) -> bool:
    """Whether this is the fit's `time`, or a label of it such as the week or the period."""
    selection = model.selection
    time = selection.recipe.time
    if time is None or name == time or name not in selection.recipe.formula.covariates:
        return name == time

    def pairs(limit: int | None, sample: Sample) -> set[tuple[object, object]]:
        rows = slice(limit)
        times = sample.panel.times
        values = as_labels(sample.table[name][rows])
        numbers = sample.take(times.codes)[rows] * len(values.levels) + values.codes
        at, value = np.divmod(pd.unique(numbers), len(values.levels))
        return set(zip(times.levels[at].tolist(), values.levels[value].tolist(), strict=True))

    for limit in (FIRST_LOOK, None):
        found = set().union(*selection.samples.collect(partial(pairs, limit)))
        if len(dict(found)) < len(found):
            return False
    # Where few rows share a time, any variable has one value at each.
    return 2 * len(found) <= selection.n_rows


def may_be_time(model: Regression, name: str) -> bool:
    """`is_time`, or, in a fit with no `time`, whether it tells each cluster's rows apart."""
    if model.selection.recipe.time:
        return is_time(model, name)

    def repeats(sample: Sample) -> tuple[int, int]:
        values = as_labels(sample.table[name])
        numbers = sample.take(sample.panel.ids.codes) * len(values.levels) + values.codes
        return sample.size - len(pd.unique(numbers)), len(values.levels)

    counts = model.selection.samples.collect(repeats)
    repeated = sum(count for count, _ in counts)
    n_values = max(count for _, count in counts)
    shared = 2 * n_values <= model.selection.n_rows
    return not repeated and shared and model.n_groups < model.selection.n_rows
