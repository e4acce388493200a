"""The chance that a planned study's t test rejects."""

from dataclasses import dataclass

import numpy as np
from scipy import special

from gee.base.arrays import Array
from gee.base.cores import borrow_cores
from gee.base.options import confidence_level
from gee.base.search import fewest_clusters
from gee.inference.nulls import EQUIVALENCE, GREATER, LESS, TWO_SIDED, Null
from gee.inference.quantities import Quantities
from gee.trials.planned import Plan

MAX_CLUSTERS = 1_000_000
SCORES = np.linspace(-7, 7, 281)  # Normal scores, over which the estimated SE is integrated.


@dataclass(frozen=True, eq=False)
class PlannedTest:
    """One contrast of the coefficients, against its null."""

    plan: Plan
    coefficients: Quantities  # With the clusters of the layout.
    contrast: Array
    null: Null
    level: float

    def power(self, clusters: int) -> float:
        """NaN if the analysis would have no standard error."""
        plan = self.plan
        with borrow_cores():
            own = clusters == plan.clusters
            return self.power_of(self.coefficients if own else plan.coefficients(clusters))

    def power_of(self, coefficients: Quantities) -> float:
        tested = coefficients.derive(self.contrast @ coefficients.values, self.contrast)
        (effect,) = tested.values
        (se,) = tested.se
        (df,) = tested.df
        return rejection_chance(effect, se, df, self.null, 1 - confidence_level(self.level))

    def step(self) -> int:
        return self.plan.balanced_step(self.contrast[0])

    def fewest(self, power: float, multiple: int) -> int:
        plan = self.plan
        least = len(self.coefficients.values) + 1 if plan.request.df == "clusters" else 2
        return fewest_clusters(
            lambda clusters: np.nan_to_num(self.power(clusters)) if clusters >= least else 0.0,
            power,
            first=plan.clusters,
            multiple=multiple,
            limit=MAX_CLUSTERS,
            advice="Check that `coefficients` puts the effect on the right side of the null.",
        )


def rejection_chance(effect: float, se: float, df: float, null: Null, significance: float) -> float:
    """For a normal estimate whose squared SE is χ² on these df. As in `tests_against`."""
    tails = 2 if null.alternative == TWO_SIDED else 1
    critical = -special.stdtrit(df, significance / tails)
    ratio = np.ones_like(SCORES)
    if np.isfinite(df):
        ratio = np.sqrt(special.chdtri(df, special.ndtr(SCORES)) / df)
    above = special.ndtr((effect - null.values[0]) / se - critical * ratio)
    below = special.ndtr((null.values[-1] - effect) / se - critical * ratio)
    chance = {
        TWO_SIDED: above + below,
        GREATER: above,
        LESS: below,
        EQUIVALENCE: np.maximum(above + below - 1, 0),
    }[null.alternative]
    return float(np.average(chance, weights=np.exp(-(SCORES**2) / 2)))
