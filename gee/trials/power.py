"""The chance that a t test rejects."""

import numpy as np
from scipy import special

from gee.inference.nulls import EQUIVALENCE, GREATER, LESS, TWO_SIDED, Null

SCORES = np.linspace(-7, 7, 281)  # Normal scores, over which the estimated SE is integrated.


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
