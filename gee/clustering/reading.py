"""From the arguments of a fit to the way in which its clusters were drawn."""

import numpy as np
import pandas as pd

from gee.base.errors import DataError
from gee.clustering.crossed import TwoWay
from gee.clustering.strata import Placement, read_strata
from gee.clustering.stratified import Stratified
from gee.columns.frames import Frame
from gee.correlation.independence import Independence
from gee.data.recipe import Recipe
from gee.data.selection import Selection
from gee.marginal.model import Model
from gee.sandwich.clustering import Clustering
from gee.sandwich.solution import Solution


def refuse_undefined_design(model: Model, recipe: Recipe, frame: Frame) -> None:
    if not recipe.strata and not recipe.crossed:
        return
    design = "gee.Crossed" if recipe.crossed else "`strata`"
    if not isinstance(frame, pd.DataFrame):
        raise DataError(f"{design} needs data in memory. Call .compute() on the frame.")
    if model.penalty.active:
        raise DataError(f"`penalty` is not defined with {design}. Use one or the other.")
    if recipe.frequency:
        raise DataError(
            f"Frequency weights are not defined with {design}, as they copy independent clusters. "
            "For sampling weights, pass weight_kind='probability'. Otherwise, repeat the rows."
        )
    if recipe.crossed:
        _refuse_with_crossed(model, recipe)


def clustering_of(selection: Selection, recipe: Recipe) -> Clustering:
    """`recipe` is for the user's rows, to which the selection may have added missed visits."""
    if not recipe.strata and not recipe.crossed:
        return Solution.clustering
    (sample,) = selection.samples.items
    ids = sample.panel.ids
    used = np.flatnonzero(np.bincount(sample.take(ids.codes)))
    if recipe.crossed:
        return TwoWay.of(recipe.groups, ids.levels, used)
    return Stratified(Placement.of(read_strata(selection.given, recipe), ids.levels, used))


def _refuse_with_crossed(model: Model, recipe: Recipe) -> None:
    first, second = recipe.groups
    if first == second:
        raise DataError(f"gee.Crossed has {first} on both sides. Pass groups={first!r}.")
    if recipe.strata:
        raise DataError("`strata` are not defined with gee.Crossed. Use one or the other.")
    if not isinstance(model.structure, Independence):
        raise DataError(
            f"corr={model.structure.name!r} is not defined with gee.Crossed, as no cluster is "
            "apart from the rest. Use corr='independence'; the standard errors allow for both ids."
        )
    if recipe.formula.lags:
        raise DataError(
            "lag() is not defined with gee.Crossed, as it could follow either id. Make it a "
            "column, with groupby(...).shift()."
        )
