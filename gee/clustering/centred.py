"""The small-sample correction in strata.

Centring in a stratum removes the leverage that its units share, and n/(n − 1) makes up for that.
So only the rest is corrected, which is Hᵢ less the stratum's mean.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.parts import Parts
from gee.clustering.pooling import pooled_matrices, sums_by
from gee.clustering.strata import Placement, StratifiedInfluence
from gee.sandwich.general import GeneralClusters
from gee.sandwich.influence import Batch, Influence
from gee.sandwich.leverage import Clusters, Leverage, negligible_leverage
from gee.sandwich.weighted import WeightedClusters

NO_LABELS = pd.Index([])


class _Units(NamedTuple):
    """Some units or, summed, some strata."""

    stratum: Array
    steps: Array
    leverages: Array
    variances: Array


@dataclass(frozen=True, eq=False)
class _Shares(GeneralClusters):
    """Parts of a variance, which the estimate couples only through the leverages in `pulls`."""

    pulls: GeneralClusters

    by_cluster = (*GeneralClusters.by_cluster, "pulls")

    def couplings(self, contrasts: Array) -> Array:
        return self.pulls.couplings(contrasts)


@dataclass(frozen=True, eq=False, kw_only=True)
class StratifiedLeverage(Leverage):
    placement: Placement

    @cached_property
    def bias(self) -> float:
        if (uncentred := super().bias) <= self.tolerated:
            return uncentred
        empty = self.placement.empty[self._sums.stratum]
        lacking = self._centred(self._empty_units(), empty).squared()
        lacking += self._heavy().total(lambda some: self._centred(self._units(some)).squared())
        return float(np.abs(np.linalg.eigvalsh(lacking)).max())

    def corrected(self, power: float) -> Influence:
        """Centring ignores a stratum's origin, which is set so that a unit with no rows is zero."""
        strata = self.placement.strata
        sums = self._sums
        of_empty = self._stretched(self._empty_units(), power)
        has_empty = self.placement.empty[sums.stratum, None] > 0
        origin = np.where(has_empty, of_empty, -strata.centring[sums.stratum, None] * sums.steps)
        transposed = self.to_estimate.T
        is_heavy = self._is_heavy

        def batch(clusters: Clusters) -> Batch:
            steps = clusters.influence(0).copy()
            rows = np.flatnonzero(is_heavy[clusters.codes])
            start = 0
            for some in clusters[rows].chunks(self.axes.size):
                units = self._units(some)
                own = self._stretched(units, power) - origin[self._place(units)]
                steps[rows[start : start + len(own)]] = own
                start += len(own)
            return Batch(clusters.labels, clusters.codes, steps @ transposed)

        batches = self.clusters.lazy_map(batch).keep()
        return StratifiedInfluence(batches, strata, self.placement.stratum)

    def shares(self) -> Leverage:
        """Parts for Satterthwaite's df.

        A stratum whose n units have the variances vᵢ adds Σvᵢ², times (n − 2)/n, and (Σvᵢ/n)² to
        the spread of the sandwich, all times (n/(n − 1))².
        """
        strata = self.placement.strata
        identity = np.eye(len(self.axes))

        def scaled(units: _Units, factors: Array, pulls: Array) -> Clusters:
            variances = units.variances * factors[units.stratum, None, None]
            common = NO_LABELS, units.stratum, units.steps
            return _Shares(*common, variances, identity, GeneralClusters(*common, pulls, identity))

        def of_units(some: Clusters) -> Clusters:
            units = self._units(some)
            pulls = self._centred(units).with_total
            assert pulls is not None
            return scaled(units, strata.factors * np.sqrt(1 - 2 * strata.centring), pulls)

        makers: list[Callable[[], Clusters]] = [
            partial(of_units, each) for each in self._heavy().items
        ]
        no_pulls = np.zeros_like(self._sums.variances)
        makers.append(partial(scaled, self._sums, strata.factors * strata.centring, no_pulls))
        parts = Parts(makers).lazy_map(lambda make: make())
        return Leverage(parts, self.axes, self.to_estimate, self.placement.df + 1)

    @cached_property
    def _is_heavy(self) -> Array:
        """By code, the units whose leverage matters, or whose stratum's mean does."""
        stratum = self.placement.stratum
        sizes = self.placement.strata.sizes
        bounds = np.zeros(len(stratum))
        for codes, each in self.clusters.collect(lambda some: (some.codes, some.bounds())):
            bounds[codes] = each
        means = np.bincount(stratum, bounds, len(sizes)) / sizes
        least = min(negligible_leverage(self.n_groups), bounds.max())
        return np.maximum(bounds, means[stratum]) >= least

    @cached_property
    def _sums(self) -> _Units:
        """Those of the strata with a heavy unit."""
        stratum = self.placement.stratum
        count = len(self.placement.filled)
        chosen = np.unique(stratum[self._is_heavy])
        steps = self.clusters.total(lambda c: sums_by(stratum[c.codes], c.influence(0), count))
        return _Units(chosen, steps[chosen], *pooled_matrices(self, stratum, chosen))

    def _heavy(self) -> Parts[Clusters]:
        is_heavy = self._is_heavy
        size = self.axes.size
        return self.clusters.flat_map(lambda some: list(some[is_heavy[some.codes]].chunks(size)))

    def _units(self, clusters: Clusters) -> _Units:
        stratum = self.placement.stratum[clusters.codes]
        return _Units(stratum, clusters.influence(0), *clusters.leverages_and_variances())

    def _empty_units(self) -> _Units:
        """One with no rows for each stratum."""
        stratum, *sums = self._sums
        return _Units(stratum, *map(np.zeros_like, sums))

    def _place(self, units: _Units) -> Array:
        return np.searchsorted(self._sums.stratum, units.stratum)

    def _centred(self, units: _Units, copies: Array | None = None) -> WeightedClusters:
        """The units about their strata's means, with the variances times n/(n − 1)."""
        sums = self._sums
        at = self._place(units)
        centring = self.placement.strata.centring[units.stratum, None, None]
        root = np.sqrt(1 / (1 - centring))
        variances = (1 - 2 * centring) * units.variances + centring**2 * sums.variances[at]
        return WeightedClusters(
            NO_LABELS,
            units.stratum,
            steps=units.steps - centring[:, 0] * sums.steps[at],
            matrices=root * (units.leverages - centring * sums.leverages[at]),
            working_root=np.eye(len(self.axes)),
            variances=root**2 * variances,
            with_total=root * (units.variances - centring * sums.variances[at]),
            copies=copies,
        )

    def _stretched(self, units: _Units, power: float) -> Array:
        centred = self._centred(units)
        if power != -1:
            return centred.influence(power)
        # One step of the jackknife, in which the stratum's other units make up for this one.
        matrices = centred.matrices * np.sqrt(
            self.placement.strata.factors[units.stratum, None, None]
        )
        deleted = GeneralClusters(
            NO_LABELS, centred.codes, centred.steps, matrices, centred.working_root
        )
        return deleted.influence(power)
