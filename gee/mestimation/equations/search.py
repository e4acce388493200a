"""How long a solver looks, and the words for its errors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import listing
from gee.base.options import positive, whole_number

SHOWN_PARAMETERS = 8
LEAST_PART = 0.05  # Of the largest part in a direction, for a parameter to be named.
PILOT_STEPS = 50


@dataclass(frozen=True)
class Search:
    names: Sequence[str]
    tol: float = 1e-8
    max_iter: int = 200
    progress: bool | None = None

    @classmethod
    def read(
        cls, names: Sequence[str], tol: object, max_iter: object, progress: bool | None
    ) -> "Search":
        return cls(names, positive("tol", tol), whole_number("max_iter", max_iter), progress)

    def quiet(self) -> "Search":
        return replace(self, progress=False)

    def for_pilot(self) -> "Search":
        return replace(self, max_iter=PILOT_STEPS, progress=False)

    def involved(self, direction: Array) -> str:
        """The parameters with a part in a direction that has no units."""
        parts = np.abs(direction)
        return listing(np.array(self.names)[parts >= LEAST_PART * parts.max()])

    def describe(self, theta: Array) -> str:
        pairs = zip(self.names[:SHOWN_PARAMETERS], theta, strict=False)
        return ", ".join(f"{name} = {value:.4g}" for name, value in pairs)
