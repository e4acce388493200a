"""How a log-likelihood gets the spread of a sandwich, and keeps its shape.

No one power of a likelihood suits both a treatment, whose variance the clusters raise, and a slope
within subjects, whose variance they lower. So the likelihood takes the power that suits its least
informed direction, and a normal term gives the other directions back what that takes from them.
Neither part can rise without limit, so a proper prior still gives a proper posterior.
"""

from typing import NamedTuple

import numpy as np

from gee.base.arrays import Array

LIKELIHOOD_SHARE = 0.9  # Of the least informed direction. The normal rest closes any flat tail.
LEAST_VARIANCE = 1e-12  # As a share of the largest.


class Tempering(NamedTuple):
    """The log density is `power` · ℓ − ½‖`top_up` · δ‖², with δ the distance from the maximum."""

    power: float
    top_up: Array


def temper(root: Array, share: float = LIKELIHOOD_SHARE, least_effect: float = 0.0) -> Tempering:
    """For the covariance `root` · `root`ᵀ, in coordinates where the curvature of ℓ is I.

    The power is `share` over the largest design effect, or over `least_effect` if that is more.
    """
    directions, spreads, _ = np.linalg.svd(root, full_matrices=False)
    effects = np.square(spreads)
    largest = effects.max(initial=least_effect)
    power = share / largest
    precisions = 1 / np.maximum(effects, LEAST_VARIANCE * largest)
    return Tempering(float(power), np.sqrt(precisions - power)[:, None] * directions.T)
