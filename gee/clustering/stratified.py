"""Clusters that were drawn with replacement within strata."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.clustering.centred import StratifiedLeverage
from gee.clustering.pooling import pooled_totals, sums_by
from gee.clustering.strata import Placement, StratifiedInfluence
from gee.sandwich.averages import Averages, Totals
from gee.sandwich.clustering import Clustering, Shift
from gee.sandwich.df import ConstantDF, DegreesOfFreedom, harmonic
from gee.sandwich.influence import Batch, Influence
from gee.sandwich.leverage import Leverage
from gee.sandwich.satterthwaite import Satterthwaite

COVARIANCES = ("robust", "naive", "kc", "kcw", "kcp", "md", "jackknife", "bootstrap")
NOTHING_LEFT = 1e-10  # The share of a unit's variance that counts as none.


@dataclass(frozen=True, eq=False)
class Stratified(Clustering):
    placement: Placement

    # The survey's standard figures stand until their intervals would cover less than about 93%.
    max_bias = 0.1

    @property
    def df(self) -> ConstantDF:
        return ConstantDF(self.placement.df, hotelling=True)

    @property
    def warnings(self) -> tuple[str, ...]:
        return self.placement.strata.warnings

    def facts(self) -> dict[str, str]:
        strata = self.placement.strata
        units = f"{len(strata.units):,} sampling units"
        if empty := self.placement.empty.sum():
            units += f" ({empty:,} with no rows here)"
        sets = f"{len(strata.names):,} strata ({strata.column.strip('()')})"
        return {"Strata": f"{units} in {sets}, which leave {self.placement.df:,} df"}

    def obstacle(self, cov: str) -> str:
        return "" if cov in COVARIANCES else "it has no form for `strata`"

    def influence(self, influence: Influence) -> Influence:
        return StratifiedInfluence(influence.batches, self.placement.strata, self.placement.stratum)

    def leverage(self, leverage: Leverage) -> Leverage:
        return StratifiedLeverage(**vars(leverage), placement=self.placement)

    def satterthwaite(self, leverage: Leverage, influence: Influence) -> DegreesOfFreedom:
        assert isinstance(leverage, StratifiedLeverage)
        return Satterthwaite(leverage.shares())

    def on_averages(self, averages: Averages, power: float) -> Influence:
        """An average's leverage and working variance are both the unit's share of the weight."""
        if not power:
            return self.influence(averages.influence(0))
        strata = self.placement.strata
        stratum = self.placement.stratum
        values = averages.values
        divisor = averages.divisor
        sums, weights = pooled_totals(averages, stratum, len(strata.names))
        centring = strata.centring[:, None]
        mean_shift = centring * (sums - weights * values) / divisor
        mean_share = centring * weights / divisor

        def corrected(shifts: Array, shares: Array, at: Array) -> Array:
            stretch = _stretch(shares, mean_share[at], centring[at], power)
            return stretch * (shifts - mean_shift[at])

        nothing = np.zeros_like(sums)
        of_empty = corrected(nothing, nothing, np.arange(len(sums)))
        origin = np.where(self.placement.empty[:, None] > 0, of_empty, -mean_shift)

        def batch(totals: Totals) -> Batch:
            at = stratum[totals.codes]
            shifts = (totals.sums - totals.weights * values) / divisor
            own = corrected(shifts, totals.weights / divisor, at)
            return Batch(totals.labels, totals.codes, own - origin[at])

        return self.influence(Influence(averages.totals.lazy_map(batch)))

    def averages_df(self, averages: Averages) -> Array:
        strata = self.placement.strata
        count = len(strata.names)
        divisor = averages.divisor

        def powers(totals: Totals) -> tuple[Array, Array]:
            at = self.placement.stratum[totals.codes]
            shares = totals.weights / divisor
            return sums_by(at, shares, count), sums_by(at, shares**2, count)

        shares, squares = averages.totals.total(powers)
        centring = strata.centring[:, None]
        spread = strata.factors**2 @ ((1 - 2 * centring) * squares + (centring * shares) ** 2)
        return 1 / np.where(spread > 0, spread, np.inf)

    def pooled_df(self, variances: Array, df: Array) -> Array:
        return np.minimum(harmonic(variances, df), self.placement.df)

    def deletion(self, labels: pd.Index, copies: Array, shift: Shift) -> Callable[[Array], Array]:
        """The other units of the stratum make up for the one that is left out."""
        strata = self.placement.strata
        stratum = strata.of(labels)

        def raised(at: Array) -> Array:
            return np.where(stratum == at[:, None], strata.factors[at, None], 1.0)

        @cache
        def origin(at: int) -> Array:
            return shift(raised(np.array([at])))[0]

        def without(units: Array) -> Array:
            at = stratum[units]
            weights = raised(at)
            weights[np.arange(len(units)), units] = 0
            shifts = shift(weights)
            for row in np.flatnonzero(self.placement.empty[at]):
                shifts[row] -= origin(at[row])
            return shifts / strata.factors[at, None]

        return without

    def resampler(
        self, labels: pd.Index, copies: Array, rng: np.random.Generator
    ) -> Callable[[], Array]:
        """Rao and Wu's n − 1 draws from each stratum. A unit alone counts twice or not at all."""
        strata = self.placement.strata
        # Numbered in the order of the labels, so that the draws do not follow that of the rows.
        stratum, found = pd.factorize(strata.of(labels))
        slots = np.maximum(strata.sizes[found], 2)
        starts = np.cumsum(slots) - slots
        drawn_from = np.repeat(np.arange(len(slots)), slots - 1)
        slot = starts[stratum] + pd.Series(stratum).groupby(stratum).cumcount().to_numpy()
        factors = (slots / (slots - 1))[stratum]

        def weights() -> Array:
            drawn = starts[drawn_from] + rng.integers(slots[drawn_from])
            return factors * np.bincount(drawn, minlength=slots.sum())[slot]

        return weights


def _stretch(shares: Array, mean: Array, centring: Array, power: float) -> Array:
    """The correction of `centred.py`, for one parameter."""
    if power == -1:
        left = 1 - (shares - mean) / (1 - centring)
    else:
        variance = (1 - 2 * centring) * shares + centring * mean
        left = 1 - (shares - mean) ** 2 / np.where(variance > 0, variance, 1)
    return np.where(left > NOTHING_LEFT, left, np.inf) ** power
