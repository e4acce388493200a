"""What passes between the solver and the parts of a model."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from gee.base.arrays import Array


@dataclass(frozen=True, eq=False)
class Point:
    """The parameters of the mean, the variance and the association; None is independence.

    `variance` has those of the variance function, and then those of a model for the dispersion.
    """

    theta: Array
    variance: Array
    alpha: Array | None = None


class Fitted(NamedTuple):
    """A mean at some rows: ∂η/∂θ comes from `x`, and `slopes` is ∂μ/∂η."""

    x: Array
    eta: Array
    mu: Array
    slopes: Array


class Moments(NamedTuple):
    """Sums over Pearson residuals, for the dispersion, the association and the variance."""

    squares: float
    pairs: Array
    variance: Array
    dispersion: tuple[Any, ...] = ()


class Sums(NamedTuple):
    """One pass. Neither the information nor the score is divided by φ.

    `curvature` is what a penalty adds to the information in a step.
    """

    information: Array
    score: Array
    moments: Moments
    curvature: Array | float = 0.0


class Counts(NamedTuple):
    """The divisors of the moments."""

    rows: float
    weight: float
    pairs: Array


class Drift(NamedTuple):
    """What a step does to the rows whose outcome a mean can reach only at infinity.

    `closed` is the largest share of such a residual that it removes; below 1 proves that the
    estimate is finite. `against` is the largest move of any row away from its outcome, and
    `towards` the largest towards it.
    """

    closed: float = 0.0
    against: float = 0.0
    towards: float = 0.0
