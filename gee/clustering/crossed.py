"""Rows that belong to two kinds of cluster at once."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, show
from gee.base.parts import Parts
from gee.clustering.pooling import pooled_matrices, pooled_totals, sums_by
from gee.clustering.two_way import TwoWayDF, TwoWayInfluence
from gee.sandwich.averages import Averages, Totals
from gee.sandwich.clustering import Clustering
from gee.sandwich.covariance import BlindDirections
from gee.sandwich.df import ConstantDF, DegreesOfFreedom, harmonic
from gee.sandwich.influence import Batch, Influence
from gee.sandwich.leverage import MANY_CLUSTERS, Clusters, Leverage
from gee.sandwich.satterthwaite import Satterthwaite
from gee.sandwich.weighted import WeightedClusters

COVARIANCES = ("robust", "naive", "kc", "kcw", "kcp", "md")
SLIGHT = 2e-3  # Among many clusters, a leverage for which no matrix is held.


@dataclass(frozen=True, eq=False)
class Crossed:
    """Two-way clustering, for `groups`: rows may be correlated if they share either id.

    Attributes:
        first: A column name or an array, such as `"patient"`.
        second: Another, such as `"doctor"`. The order does not matter.
    """

    first: Any
    second: Any


@dataclass(frozen=True, eq=False)
class Side:
    """One kind of cluster. `of_cell` gives each cell's place in `labels`, by the cell's code."""

    name: str
    labels: pd.Index
    of_cell: Array

    def influence(self, cells: Influence) -> Influence:
        def sums(batch: Batch) -> Array:
            return sums_by(self.of_cell[batch.codes], batch.values, len(self.labels))

        return Influence.of(self.labels, cells.batches.total(sums))

    def averages(self, cells: Averages) -> Averages:
        count = len(self.labels)
        totals = Totals(self.labels, np.arange(count), *pooled_totals(cells, self.of_cell, count))
        return Averages(Parts([totals]), cells.sums, cells.weights)


@dataclass(frozen=True, eq=False)
class TwoWay(Clustering):
    """The equation's own clusters are the cells, which are the pairs of ids that occur."""

    sides: tuple[Side, ...]

    @classmethod
    def of(cls, names: tuple[str, ...], cells: pd.MultiIndex, used: Array) -> "TwoWay":
        sides = []
        for name, levels, codes in zip(names, cells.levels, cells.codes, strict=True):
            found = np.flatnonzero(np.bincount(codes[used]))
            if len(found) < 2:
                raise DataError(
                    f"gee.Crossed needs at least two clusters on each side, but {name} is "
                    f"{show(levels[found[0]])} in every row used. Pass the other as `groups`."
                )
            sides.append(Side(name, levels[found], np.searchsorted(found, codes)))
        return cls(tuple(sides))

    @property
    def df(self) -> ConstantDF:
        return ConstantDF(self.count(0) - 1, hotelling=True)

    def count(self, n_groups: int) -> int:
        return min(len(side.labels) for side in self.sides)

    def facts(self) -> dict[str, str]:
        sizes = (f"{len(side.labels):,} ({side.name.strip('()')})" for side in self.sides)
        return {"Clusters": " crossed with ".join(sizes)}

    def obstacle(self, cov: str) -> str:
        return "" if cov in COVARIANCES else "it has no form for gee.Crossed"

    def influence(self, influence: Influence) -> Influence:
        cells = Influence(influence.batches.keep())
        return TwoWayInfluence(cells.batches, tuple(side.influence(cells) for side in self.sides))

    def leverage(self, leverage: Leverage) -> Leverage:
        return TwoWayLeverage(**vars(leverage), sides=self.sides)

    def satterthwaite(self, leverage: Leverage, influence: Influence) -> DegreesOfFreedom:
        assert isinstance(leverage, TwoWayLeverage) and isinstance(influence, TwoWayInfluence)
        own = [*(each.heavy for each in leverage.pooled), leverage]
        return TwoWayDF(influence.sandwiches, influence.squares(), list(map(Satterthwaite, own)))

    def on_averages(self, averages: Averages, power: float) -> Influence:
        sides = tuple(side.averages(averages).influence(power) for side in self.sides)
        return TwoWayInfluence(averages.influence(power).batches, sides, corrected=bool(power))

    def averages_df(self, averages: Averages) -> Array:
        counts = [side.averages(averages).effective_clusters() for side in self.sides]
        return np.min(counts, axis=0) - 1

    def pooled_df(self, variances: Array, df: Array) -> Array:
        return harmonic(variances, df)


@dataclass(frozen=True, eq=False)
class _Pooled:
    """The step of each of a side's clusters, and the leverage of those where it matters."""

    steps: Array
    heavy: Leverage

    def corrected(self, power: float) -> Influence:
        (clusters,) = self.heavy.clusters.items
        steps = self.steps.copy()
        steps[clusters.codes] = clusters.influence(power)
        return Influence.of(clusters.labels, steps @ self.heavy.to_estimate.T)


@dataclass(frozen=True, eq=False, kw_only=True)
class TwoWayLeverage(Leverage):
    """A cell's leverage says little where a side has few clusters, so each side has its own."""

    sides: tuple[Side, ...]

    @property
    def bias(self) -> float:
        return max(each.heavy.bias for each in self.pooled)

    @cached_property
    def blind(self) -> BlindDirections | None:
        found = [blind for each in self.pooled if (blind := each.heavy.blind)]
        if not found:
            return None
        return BlindDirections(np.hstack([each.directions for each in found]), found[0].noise)

    def corrected(self, power: float) -> Influence:
        sides = tuple(each.corrected(power) for each in self.pooled)
        return TwoWayInfluence(super().corrected(power).batches, sides, corrected=True)

    @cached_property
    def pooled(self) -> list[_Pooled]:
        return [self._pool(side) for side in self.sides]

    def _pool(self, side: Side) -> _Pooled:
        count = len(side.labels)

        def sums(cells: Clusters) -> tuple[Array, Array]:
            at = side.of_cell[cells.codes]
            return sums_by(at, cells.influence(0), count), np.bincount(at, cells.bounds(), count)

        steps, bounds = self.clusters.total(sums)
        least = min(SLIGHT, bounds.max()) if count > MANY_CLUSTERS else 0
        codes = np.flatnonzero(bounds >= least)
        leverages, variances = pooled_matrices(self, side.of_cell, codes)
        identity = np.eye(len(self.axes))
        heavy = WeightedClusters(side.labels, codes, steps[codes], leverages, identity, variances)
        return _Pooled(steps, Leverage(Parts([heavy]), self.axes, self.to_estimate, count))
