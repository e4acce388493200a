"""The correlation that `gee.simulate` is asked for, where it is any structure that a fit takes."""

from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.base.parts import add
from gee.correlation.layout import Layout, Outline
from gee.correlation.names import read_time
from gee.correlation.nested import Hierarchical
from gee.correlation.structure import Correlation
from gee.data.recipe import read_recipe
from gee.data.selection import select_rows
from gee.data.study import arrange
from gee.simulation.targets import Target, refuse_large_clusters, rows_by_size


def structure_target(corr: Correlation, data: Any, groups: pd.Series, time: Any) -> Target:
    """The rows are placed, and α is checked, as in a fit."""
    columns = [corr.period, *(corr.subgroup if _is_names(corr.subgroup) else [corr.subgroup])]
    if data is None and any(isinstance(each, str) for each in columns):
        raise DataError(f"corr={corr.name!r} names columns. Pass their table as `data`.")
    table = pd.DataFrame({"groups": groups}) if data is None else data
    roles: dict[str, Any] = {
        "time": read_time(corr, time),
        "subgroup": corr.subgroup,
        "subject": corr.person,
    }
    recipe, frame = read_recipe("~ 1", table, {}, groups=groups, **roles)
    corr = corr.on_columns(recipe.subgroups, recipe.time)
    selection = select_rows(frame, recipe, corr)
    (sample,) = selection.samples.in_memory("simulate()")
    if sample.dropped:
        raise DataError(f"Some rows have {next(iter(sample.dropped))}. Drop them or fill them in.")
    order, positions, inner = arrange(sample, corr, recipe.subgroups)
    positions = sample.panel.visit if positions is None else positions
    sizes = np.bincount(sample.panel.ids.codes)
    refuse_large_clusters(sizes.max())
    layouts = []
    for rows in rows_by_size(order, sizes, least=1):
        layout = Layout(np.full(len(rows), rows.shape[1]), rows.shape[1], positions[rows].T)
        layouts.append(layout if inner is None else replace(layout, inner=inner[:, rows.T]))

    def total(function: Any) -> Any:
        return reduce(add, (function(each, np.ones(len(each.sizes))) for each in layouts))

    corr = corr.prepare(Outline(selection.visits, int(sizes.max()), sizes.mean(), total))
    count = len(corr.pair_totals(1.0 * layouts[0].present, layouts[0]))
    if count and corr.alpha is None:
        raise DataError(f"With {corr.name} as `corr`, simulate() needs `alpha`, the correlation.")
    corr.check_held(count)
    alpha = corr.held()
    if isinstance(corr, Hierarchical):
        positions = _places(corr, sample.panel.ids.codes, positions, inner)
    return Target(order, positions, partial(corr.dense, np.empty(0) if alpha is None else alpha))


def _is_names(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(each, str) for each in value)


def _places(corr: Correlation, clusters: Array, positions: Array, inner: Array | None) -> Array:
    """(row, level), numbered in each cluster so that clusters of one shape share a matrix."""
    levels = pd.DataFrame(np.column_stack([positions, *([] if inner is None else inner)]))
    places = levels.groupby(clusters).rank(method="dense").to_numpy(int, copy=True)
    if corr.axis == "visit":
        places[:, 0] = positions
    return places
