"""A planned study's expected dropout, as copies of each cluster that have lost some rows."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.columns.labels import as_labels
from gee.columns.user_data import as_numbers
from gee.data.recipe import Recipe, array_name
from gee.data.sample import Sample

SUBJECT_ROWS = 2  # A cluster with no more at a visit, as of two eyes, is taken for one subject.
ROUNDINGS = 4  # The copies over which a cluster's expected loss is rounded to whole people.
GOLDEN = (5**0.5 - 1) / 2  # Its multiples fill the unit interval evenly.


class Attrition(NamedTuple):
    """The rows of all copies. A cluster's label modulo their number is its place in `shares`."""

    frame: pd.DataFrame
    recipe: Recipe
    shares: Array
    whole_clusters: bool


def with_dropout(sample: Sample, recipe: Recipe, dropout: ArrayLike, unit: str | None) -> Attrition:
    if not (recipe.groups and recipe.time):
        raise DataError(
            "`dropout` needs `groups`, and `time` for the visit even if there is only one. With "
            "gee.trial_layout, pass time='period'."
        )
    panel = sample.panel
    subgroups = _codes(sample, recipe.subgroups)
    covariates = _codes(sample, recipe.formula.covariates)
    rows = sample.take(np.arange(len(sample.frame)))
    order = np.lexsort([rows, *reversed([*subgroups, *covariates])])
    rows = rows[order]
    cluster = panel.ids.codes[rows]
    visit = panel.visit[rows]
    cells = pd.Series(rows).groupby([cluster, visit])
    size = cells.transform("size").to_numpy()
    # The same people leave first at every visit, evenly from all subgroups and covariates.
    turn = (cells.cumcount() * GOLDEN) % 1
    rank = turn.groupby([cluster, visit]).rank().to_numpy() - 1
    # People are followed if the cluster, or its innermost subgroup, has one row a visit.
    places = np.column_stack([cluster, visit, *(codes[order] for codes in subgroups)])
    whole_clusters = unit == "cluster" if unit else bool(size.max() <= SUBJECT_ROWS)
    seen_once = not whole_clusters and pd.DataFrame(places).duplicated().any()
    lost = _lost_by_visit(dropout, len(panel.visits), seen_once)
    if whole_clusters:  # Each has a copy for every visit at which it may be seen last.
        rank = np.zeros_like(rank)
        size = np.ones_like(size)
    edges = np.unique([0, *lost, 1]) if size.max() == 1 else np.linspace(0, 1, ROUNDINGS + 1)
    middles = (edges[1:] + edges[:-1]) / 2
    copy, kept = np.nonzero(rank + middles[:, None] > lost[visit] * size)

    frame = sample.frame.iloc[rows[kept]].reset_index(drop=True)
    arrays = {n: each.iloc[rows[kept]].reset_index(drop=True) for n, each in recipe.arrays.items()}
    groups = array_name("copies")
    arrays[groups] = pd.Series(cluster[kept] * len(middles) + copy)
    recipe = replace(recipe, groups=(groups,), arrays=arrays)
    return Attrition(frame, recipe, np.diff(edges), whole_clusters)


def _codes(sample: Sample, names: Iterable[str]) -> list[Array]:
    return [as_labels(sample.table[name]).codes for name in names]


def _lost_by_visit(dropout: ArrayLike, n_visits: int, seen_once: bool) -> Array:
    given = as_numbers(dropout, "`dropout`")
    in_range = ((given >= 0) & (given < 1)).all()
    if in_range and given.ndim == 0:
        elapsed = np.ones(n_visits) if seen_once or n_visits == 1 else np.linspace(0, 1, n_visits)
        return 1 - (1 - given) ** elapsed
    if in_range and given.shape == (n_visits,) and (np.diff(given) >= 0).all():
        return given
    raise DataError(
        "`dropout` is the share of people lost by the last visit, such as 0.2, or a list of the "
        f"shares lost by each of the {n_visits} visits, which cannot fall."
    )
