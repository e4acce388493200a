"""Averages of a fit's predictions, stacked on its parameters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gee.base.arrays import Array
from gee.sandwich.averages import Averages
from gee.sandwich.clustering import Clustering
from gee.sandwich.covariance import Covariance
from gee.sandwich.df import ConstantDF, JointDF, welch
from gee.sandwich.solution import Input
from gee.sandwich.stack import Stacked, StackedDF, stack, with_inputs


def stack_averages(
    covariance: Covariance,
    averages: Averages,
    populations: Array,
    clustering: Clustering,
    inputs: Sequence[Input] = (),
) -> Stacked:
    """The joint covariance of a fit's parameters and of averages with those parameters held.

    `populations` numbers the sets of rows that the averages are over, and `inputs` are the
    estimates that their weights rest on.
    """
    assert covariance.influence is not None
    method = covariance.method
    own = with_inputs(clustering.on_averages(averages, method.power), inputs)
    influence = stack([covariance.influence, own])
    squares = influence.squares()
    size = len(covariance.matrix)
    matrix = squares[size:, size:]
    own_df = _AverageDF(matrix, populations, clustering.averages_df(averages))
    parts = [covariance, Covariance(method, matrix, own_df)]
    label = "Welch df" if isinstance(covariance.dof, ConstantDF) else covariance.dof.label
    dof = covariance.dof if method.fixed_df else StackedDF(parts, clustering.pooled_df, label)
    return Stacked.of(parts, dof, influence, squares)


@dataclass(frozen=True, eq=False)
class _AverageDF:
    """The effective number of clusters less one, combined over populations by Welch's rule."""

    matrix: Array
    populations: Array
    df: Array

    label = "df from the effective number of clusters"

    def each(self, contrasts: Array) -> Array:
        _, first, population = np.unique(self.populations, return_index=True, return_inverse=True)
        within = self.matrix * (population[:, None] == population)
        members = population[:, None] == np.arange(len(first))
        variances = (contrasts @ within * contrasts) @ members
        return welch(variances.clip(min=0), self.df[first].clip(min=1))

    def joint(self, contrasts: Array) -> JointDF:
        return JointDF(float(self.each(contrasts).min()))
