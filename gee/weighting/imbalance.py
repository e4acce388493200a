"""Whether estimated weights are too skewed to trust, and have left confounding behind.

Where some people had little chance of a course, most samples lack the few huge weights that should
stand for them. Those samples look tame, so their sandwich is small while the estimate is off. The
imbalance gives them away: weights that are calibrated to remove it move the estimate.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import special

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.weighting.history import History

# With these limits, the intervals that remain cover over 92% in simulations.
SKEWED = 0.25  # The skewness of a sum of weights, from which a normal interval may fail.
MAX_SHIFT = 1.5  # In standard errors.
MAX_CAPPED_SHIFT = 0.75  # A cap always errs the same way.
ROWS_PER_TERM = 5
SURE = 1e-12
COLLINEAR = 1e-10


@dataclass(frozen=True, eq=False)
class Course:
    """One arm, or staying in the study, over all the occasions on which it could be taken.

    Attributes:
        weights: What each occasion's weight would be if it were taken, before the `cap`.
        people: How many each occasion stands for. Zero leaves it out.
        copies: How many times it is in the sample.
    """

    taken: Array
    chances: Array
    weights: Array
    cap: float
    history: History | None
    people: Array | float = 1.0
    copies: Array | float = 1.0

    @property
    def is_capped(self) -> bool:
        return bool((self.weights[self.taken] > self.cap).any())

    @property
    def is_doubtful(self) -> bool:
        return self.is_capped or self._skewness() > SKEWED

    def _skewness(self) -> float:
        """That of the sum of the weights over repeated samples, at the worst visit."""
        weights = self.people * self.weights
        second = self.copies * self.chances * weights**2
        visits = self.history.rank if self.history else np.zeros(len(weights), np.intp)
        variances = np.bincount(visits, second)
        thirds = np.bincount(visits, second * weights)
        used = variances > 0
        return float(np.max(thirds[used] / variances[used] ** 1.5, initial=0))

    def calibration(self) -> Array:
        """The relative changes in weight after which those who took it resemble everyone."""
        size = self.people * self.copies
        own = size * self.taken * np.minimum(self.weights, self.cap)
        target = size * self.chances * self.weights
        counts = self.copies * (own > 0)
        terms = self._terms()
        changes = np.zeros(len(own))
        for rows in self._visits():
            if counts[rows].sum() >= ROWS_PER_TERM * len(terms):
                x = terms[:, rows]
                lacking = x @ (target - own)[rows]
                changes[rows] = np.linalg.lstsq(x * own[rows] @ x.T, lacking, COLLINEAR)[0] @ x
        return changes * (own > 0)

    def _terms(self) -> Array:
        """The log odds; over time also their sum so far, and both by the earlier courses."""
        odds = special.logit(self.chances.clip(SURE, 1 - SURE))
        odds *= self.people * self.copies > 0
        if self.history is None:
            return np.array([np.ones_like(odds), odds])
        terms = np.array([np.ones_like(odds), odds, self.history.so_far(odds)])
        earlier = self.history.so_far(1.0 * self.taken) - self.taken
        return np.vstack([terms, terms * earlier])

    def _visits(self) -> Iterator[Array | slice]:
        if self.history is None:
            yield slice(None)
        else:
            yield from pd.Series(self.history.rank).groupby(self.history.rank).indices.values()


def judge_shifts(
    shifts: Array, names: Sequence[str], courses: Sequence[Course], remedy: str, refuse: bool
) -> list[str]:
    """Refuse, or warn of, coefficients that calibration moves by these standard errors."""
    capped = any(each.is_capped for each in courses)
    worst = int(np.argmax(shifts))
    if shifts[worst] <= (MAX_CAPPED_SHIFT if capped else MAX_SHIFT):
        return []
    cause = "`truncate` caps the weights" if capped else "Too few rows stand for many others"
    if capped:
        remedy = "Raise the cap, or leave it out."
    found = (
        f"{cause}, and the weighted sample is still out of balance. That moves {names[worst]} by "
        f"about {shifts[worst]:.1f} standard errors, which its interval does not allow for. "
        f"{remedy}"
    )
    if refuse:
        raise DataError(f"{found} To look at this fit all the same, pass cov='robust'.")
    return [found]
