"""Draws from the sampling distribution."""

from typing import Any

import numpy as np
from scipy import special

from gee.base.arrays import Array
from gee.inference.multiplicity import correlation_root
from gee.inference.quantities import Quantities


def asymptotic_draws(quantities: Quantities, count: int, seed: Any) -> Array:
    """(draw, quantity), with each margin the t distribution behind its interval.

    One uniform sets every margin's χ² scale, so equal df give the multivariate t.
    """
    rng = np.random.default_rng(seed)
    root = correlation_root(quantities.cov)
    multiples = rng.standard_normal((count, root.shape[1])) @ root.T
    finite = np.isfinite(quantities.df)
    if finite.any():
        df, position = np.unique(quantities.df[finite], return_inverse=True)
        scales = np.sqrt(special.chdtri(df, rng.random((count, 1))) / df)
        multiples[:, finite] /= scales[:, position]
    return quantities.shifted(multiples)
