"""Variables that cannot be set on everyone, as no one has some of the combinations."""

from collections.abc import Collection
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gee.base.errors import DataError
from gee.columns.column import Column, in_days, is_date
from gee.columns.labels import Labels, as_labels
from gee.data.sample import Sample
from gee.formula.parsing import columns_of
from gee.inference.means.variables import MAX_NUMERIC_LEVELS, is_factor
from gee.inference.regression import Regression

FIRST_LOOK = 500  # So many rows nearly always show that two variables overlap.
Extent = dict[object, set[object]]  # By level: another variable's labels, or its two extremes.


def require_overlap(model: Regression, changed: Collection[str], split: Collection[str]) -> None:
    """Refuse to set a variable while another keeps values that only go with its own."""
    in_terms = columns_of(model.response.design.formula.factors.values())
    kept = [name for name in in_terms if name not in changed and name not in split]
    pairs = [(name, other) for name in changed if name in in_terms for other in kept]
    # Either may be the one with levels, as with `older` and `age`.
    pairs += [(other, name) for name, other in pairs]
    for rows in (FIRST_LOOK, None):
        if not pairs:
            return
        found = model.selection.samples.total(partial(_extents, pairs, rows))
        pairs = [
            pair
            for pair, extents in zip(pairs, found, strict=True)
            if _apart(extents, _has_levels(model, pair[0]), whole=rows is None)
        ]
    for factor, other in pairs:
        name, kept_name = (factor, other) if factor in changed else (other, factor)
        raise DataError(
            f"The levels of {factor} do not overlap in {other}, so setting {name} on everyone "
            f"while {kept_name} keeps its values would describe people who cannot exist. For the "
            f"subgroups as they are, use by={factor!r} (over={factor!r} if it changes within "
            f"clusters). To compare them at chosen values, set {kept_name} too, with `at`."
        )


def _has_levels(model: Regression, name: str) -> bool:
    return is_factor(model, name) or name == model.selection.recipe.time


def _extents(
    pairs: list[tuple[str, str]], limit: int | None, sample: Sample
) -> tuple[list[tuple[Extent, bool] | None], ...]:
    """For each pair, the second's extent within the levels of the first, and if it is labels."""
    rows = np.arange(sample.size)
    if limit and sample.size > limit:
        rows = np.random.default_rng(0).integers(sample.size, size=limit)
    columns = {name: sample.table[name][rows] for pair in pairs for name in pair}
    levels = {name: _levels(columns[name]) for name in dict(pairs)}

    def extent(first: Labels | None, second: Column) -> tuple[Extent, bool] | None:
        if first is None:
            return None
        labelled = isinstance(second, Labels)
        return (_labels_within if labelled else _extremes_within)(first, second), labelled

    return tuple([extent(levels[name], columns[other])] for name, other in pairs)


def _levels(column: Column) -> Labels | None:
    few = isinstance(column, Labels) or len(pd.unique(column)) <= MAX_NUMERIC_LEVELS
    return as_labels(column) if few else None


def _labels_within(levels: Labels, other: Column) -> Extent:
    names = levels.levels.tolist()
    labels = other.levels.tolist()
    extent: Extent = {}
    for pair in pd.unique(levels.codes * len(labels) + other.codes).tolist():
        level, label = divmod(pair, len(labels))
        extent.setdefault(names[level], set()).add(labels[label])
    return extent


def _extremes_within(levels: Labels, other: Column) -> Extent:
    names = levels.levels.tolist()
    values = in_days(other) if is_date(other) else other.astype(float, copy=False)
    low = np.full(len(names), np.inf)
    high = np.full(len(names), -np.inf)
    np.minimum.at(low, levels.codes, values)
    np.maximum.at(high, levels.codes, values)
    return {names[at]: {low[at], high[at]} for at in np.flatnonzero(low <= high)}


def _apart(partitions: list[tuple[Extent, bool] | None], has_levels: bool, whole: bool) -> bool:
    """Whether no two levels overlap, or each level fixes the other variable.

    For less than the `whole` data, whether that may be so.
    """
    merged: dict[object, set[Any]] = {}
    for found in partitions:
        if found is None:
            return False
        extent, labelled = found
        for level, values in extent.items():
            merged.setdefault(level, set()).update(values)
    if len(merged) < 2:
        return not whole
    # In a small study, a measurement has a value for each cluster, and so overlaps nowhere.
    if len(merged) > 2 and not has_levels:
        return False
    sets = list(merged.values())
    if all(len(values) == 1 for values in sets):
        return True
    if labelled:
        return sum(map(len, sets)) == len(set().union(*sets))
    ranges = np.array(sorted((min(values), max(values)) for values in sets))
    return bool((ranges[1:, 0] > ranges[:-1, 1]).all())
