"""Variables that cannot be set on everyone, as no one has some of the combinations."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import gammaln

from gee.base.errors import DataError
from gee.columns.column import Column, in_days, is_date
from gee.columns.labels import Labels, as_labels
from gee.data.sample import Sample
from gee.formula.parsing import columns_of
from gee.inference.means.variables import MAX_NUMERIC_LEVELS, is_factor
from gee.inference.regression import Regression

FIRST_LOOK = 500  # So many rows nearly always show that two variables overlap.
BY_CHANCE = 1e-3  # A few clusters are often apart by chance, even in a randomised trial.
MANY_VALUES = 10  # Among more, one that two levels share is a rounded boundary.

Values = dict[object, set[Any]]


@dataclass(frozen=True)
class _Extents:
    """By level of one variable: another's labels or its extremes, and the number of clusters."""

    values: Values
    clusters: Counter[object]
    labelled: bool
    many_values: bool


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
) -> tuple[list[_Extents | None], ...]:
    """For each pair, the second within the levels of the first; None if the first has none."""
    rows = np.arange(sample.size)
    if limit and sample.size > limit:
        rows = np.random.default_rng(0).integers(sample.size, size=limit)
    ids = sample.take(sample.panel.ids.codes)[rows]
    columns = {name: sample.table[name][rows] for pair in pairs for name in pair}
    levels = {name: _levels(columns[name]) for name in dict(pairs)}

    def extents(first: Labels | None, second: Column) -> _Extents | None:
        if first is None:
            return None
        names = first.levels.tolist()
        in_clusters = pd.unique(ids * len(names) + first.codes) % len(names)
        clusters = Counter(dict(zip(names, np.bincount(in_clusters).tolist(), strict=False)))
        labelled = isinstance(second, Labels)
        many_values = not labelled and len(pd.unique(second)) > MANY_VALUES
        return _Extents(values_within(first, second), clusters, labelled, many_values)

    return tuple([extents(levels[name], columns[other])] for name, other in pairs)


def _levels(column: Column) -> Labels | None:
    few = isinstance(column, Labels) or len(pd.unique(column)) <= MAX_NUMERIC_LEVELS
    return as_labels(column) if few else None


def values_within(levels: Labels, other: Column) -> Values:
    """At each level, the other column's labels, or its least and largest number."""
    if isinstance(other, Labels):
        return _labels_within(levels, other)
    return _extremes_within(levels, other)


def merged_values(partitions: Iterable[Values]) -> Values:
    merged: Values = {}
    for each in partitions:
        for level, values in each.items():
            merged.setdefault(level, set()).update(values)
    return merged


def are_disjoint(sets: list[set[Any]], labelled: bool, rounded: bool) -> bool:
    """Ranges of `rounded` numbers may share their ends."""
    if labelled:
        return sum(map(len, sets)) == len(set().union(*sets))
    low, high = np.transpose(sorted((min(values), max(values)) for values in sets))
    may_touch = rounded and (low < high).all()
    return bool((low[1:] >= high[:-1] if may_touch else low[1:] > high[:-1]).all())


def _labels_within(levels: Labels, other: Labels) -> Values:
    names = levels.levels.tolist()
    labels = other.levels.tolist()
    found: Values = {}
    for pair in pd.unique(levels.codes * len(labels) + other.codes).tolist():
        level, label = divmod(pair, len(labels))
        found.setdefault(names[level], set()).add(labels[label])
    return found


def _extremes_within(levels: Labels, other: Column) -> Values:
    names = levels.levels.tolist()
    values = in_days(other) if is_date(other) else other.astype(float, copy=False)
    low = np.full(len(names), np.inf)
    high = np.full(len(names), -np.inf)
    np.minimum.at(low, levels.codes, values)
    np.maximum.at(high, levels.codes, values)
    return {names[at]: {low[at], high[at]} for at in np.flatnonzero(low <= high)}


def _apart(partitions: list[_Extents | None], has_levels: bool, whole: bool) -> bool:
    """Whether no two levels overlap, or each level fixes the other variable.

    For less than the `whole` data, whether that may be so.
    """
    found = [each for each in partitions if each is not None]
    if len(found) < len(partitions):
        return False
    merged = merged_values(each.values for each in found)
    if len(merged) < 2:
        return not whole
    if whole and _chance(sum((each.clusters for each in found), Counter())) > BY_CHANCE:
        return False
    sets = list(merged.values())
    if all(len(values) == 1 for values in sets):
        # A measurement of whole sites fixes whatever else belongs to a site, and does no harm.
        return has_levels or len(sets) == 2 or not whole
    rounded = any(each.many_values for each in found) or not whole
    return are_disjoint(sets, found[0].labelled, rounded)


def _chance(clusters: Counter[object]) -> float:
    """That of levels of these sizes lying apart, if they were dealt out at random."""
    sizes = np.array(list(clusters.values()))
    return np.exp(gammaln(len(sizes) + 1) + gammaln(sizes + 1).sum() - gammaln(sizes.sum() + 1))
