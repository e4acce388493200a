"""What it means to solve equations that jump over zero."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gee.base.arrays import Array
from gee.mestimation.equations.differences import Equations

Total = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Crossing:
    """Points, as rows, so close that they count as one, and at which the sums average to zero."""

    points: Array
    shares: Array

    @classmethod
    def at(cls, theta: Array) -> "Crossing":
        return cls(theta[None], np.ones(1))

    @property
    def theta(self) -> Array:
        return self.points[0] + self.shares @ (self.points - self.points[0])

    def rows(self, equations: Equations) -> tuple[Array, Array, Array]:
        """Each row's average over the points, and its least and greatest value there."""
        points = list(self.points)
        shares = list(self.shares)
        if equations.blur is not None:
            points += [self.theta - equations.blur, self.theta + equations.blur]
            shares += [0, 0]
        least = greatest = equations.rows(points[0])
        average = shares[0] * least
        for point, share in zip(points[1:], shares[1:], strict=True):
            rows = equations.rows(point)
            average += share * rows
            least = np.minimum(least, rows)
            greatest = np.maximum(greatest, rows)
        return average, least, greatest
