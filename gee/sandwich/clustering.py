"""How the clusters were drawn, which decides how their influences are summed."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.sandwich.averages import Averages
from gee.sandwich.df import ConstantDF, DegreesOfFreedom, welch
from gee.sandwich.influence import Influence
from gee.sandwich.leverage import MAX_BIAS, Leverage
from gee.sandwich.satterthwaite import Satterthwaite

Shift = Callable[[Array], Array]  # From rows of cluster weights to the estimate less their refits.


class Clustering:
    """Independently. A subclass gives influences and leverages that are summed in another way."""

    max_bias = MAX_BIAS

    @property
    def df(self) -> ConstantDF | None:
        """The design's own, which replace both normal quantiles and K − p."""
        return None

    @property
    def warnings(self) -> tuple[str, ...]:
        return ()

    def count(self, n_groups: int) -> int:
        """The number of clusters to report, where the equation has `n_groups`."""
        return n_groups

    def facts(self) -> dict[str, str]:
        """What a summary says of the design."""
        return {}

    def obstacle(self, cov: str) -> str:
        """Why that covariance is not defined for the design; empty if it is."""
        return ""

    def influence(self, influence: Influence) -> Influence:
        """From uncorrected influence, as independent clusters would have it."""
        return influence

    def leverage(self, leverage: Leverage) -> Leverage:
        return leverage

    def satterthwaite(self, leverage: Leverage, influence: Influence) -> DegreesOfFreedom:
        """Each contrast's own df, from this design's kind of leverage and of influence."""
        return Satterthwaite(leverage)

    def on_averages(self, averages: Averages, power: float) -> Influence:
        """The influence on them, corrected by that power of one less the leverage."""
        return averages.influence(power)

    def averages_df(self, averages: Averages) -> Array:
        return averages.effective_clusters() - 1

    def pooled_df(self, variances: Array, df: Array) -> Array:
        """Those of the sum of a model's variance and an average's, along the last axis."""
        return welch(variances, df)

    def deletion(self, labels: pd.Index, copies: Array, shift: Shift) -> Callable[[Array], Array]:
        """A function from positions in `labels` to the jackknife's influence of those clusters."""
        factor = np.sqrt(1 - 1 / copies.sum())
        return lambda left_out: (
            factor * shift(copies - (np.arange(len(copies)) == left_out[:, None]))
        )

    def resampler(
        self, labels: pd.Index, copies: Array, rng: np.random.Generator
    ) -> Callable[[], Array]:
        """A function that draws the clusters' weights in one bootstrap resample."""
        count = round(copies.sum())
        if count > len(copies):
            return lambda: 1.0 * rng.multinomial(count, copies / count)
        return lambda: 1.0 * np.bincount(rng.integers(count, size=count), minlength=count)
