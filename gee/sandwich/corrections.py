"""The corrections of each cluster's score for its leverage."""

from functools import partial

import numpy as np

from gee.base.arrays import Array
from gee.sandwich.influence import Influence
from gee.sandwich.leverage import Clusters
from gee.sandwich.solution import Input, Solution
from gee.sandwich.stack import with_inputs

POWERS = {"robust": 0.0, "kc": -0.5, "kcw": -0.5, "kcp": -0.5, "fg": -0.5, "md": -1.0}
MAX_OWN_SHARE = 0.75  # Fay and Graubard's bound.


def corrected_influence(solution: Solution, name: str) -> Influence:
    """The whole influence on the estimate, under a covariance in `POWERS`."""
    if name == "kcw":
        power = POWERS[name]
        return with_inputs(influence_on(solution, power), solution.working_inputs(power))
    if name != "fg":
        return influence_on(solution, POWERS[name])
    leverage = solution.leverage
    own = leverage.influence(partial(_fay_graubard, solution.bread @ leverage.to_estimate))
    return with_inputs(own, solution.inputs(POWERS[name]))


def influence_on(solution: Solution, power: float) -> Influence:
    """The whole influence, with every equation's scores corrected by (I − Hᵢ)^power."""
    if not power:
        return with_inputs(solution.scores, solution.inputs(power))
    # The power −1 is a one-step deletion, which wants the derivatives as they were observed.
    leverage = solution.expected_leverage if power == POWERS["kc"] else solution.leverage
    return with_inputs(leverage.corrected(power), solution.inputs(power))


def expected_noise(solution: Solution, power: float) -> Input:
    """What stands for estimates that have no equation here: their `working_noise`, on average."""
    added = np.sqrt(1 + solution.working_noise) - 1
    return Input(influence_on(solution, power), added * np.eye(len(solution.estimate)))


def _fay_graubard(bread: Array, clusters: Clusters) -> Array:
    """Each of the user's own equations is scaled by itself, so this depends on their coding."""
    inverse = np.linalg.inv(bread)
    scores = clusters.influence(0) @ bread.T
    shares = clusters.own_shares(bread, inverse).clip(max=MAX_OWN_SHARE)
    return scores / np.sqrt(1 - shares) @ inverse.T
