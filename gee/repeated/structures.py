"""Correlation matrices over visits, as functions of their parameters."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.base.options import choose
from gee.columns.column import elapsed
from gee.correlation.names import STRUCTURES
from gee.correlation.structure import Association, Correlation

LEAST_START = 0.02  # The smallest eigenvalue of a starting correlation matrix.
SHRINKAGE = 0.95
SIMPLER = {
    "unstructured": "toeplitz",
    "toeplitz": "ar1",
    "ar1": "exchangeable",
    "car1": "exchangeable",
    "exchangeable": "independence",
    "independence": None,
}
ELSEWHERE = {  # The names in SAS and R's mmrm, where an "h" gives each visit its own variance.
    "us": "corr='unstructured'",
    "cs": "corr='exchangeable', equal_variances=True",
    "csh": "corr='exchangeable'",
    "ar(1)": "corr='ar1', equal_variances=True",
    "arh(1)": "corr='ar1'",
    "ar1h": "corr='ar1'",
    "toep": "corr='toeplitz', equal_variances=True",
    "toeph": "corr='toeplitz'",
}


@dataclass(frozen=True)
class VisitStructure(Association):
    """The user's `corr`. Whatever it is, rows are arranged by visit."""

    name: str
    lags: int | None = None
    distinct = False  # The fit checks this itself, as no structure of its own allows repeats.

    @classmethod
    def of(cls, corr: str | Correlation) -> "VisitStructure":
        if isinstance(corr, str) and corr.lower() in ELSEWHERE:
            raise DataError(f"That corr is another tool's. Write {ELSEWHERE[corr.lower()]}.")
        if not isinstance(corr, Correlation):
            corr = STRUCTURES[choose("corr", corr, SIMPLER)]
        if type(corr) is not type(STRUCTURES.get(corr.name)) or corr.alpha is not None:
            raise DataError(
                f"An MMRM estimates one of {', '.join(SIMPLER)}. For another structure, or to hold "
                "alpha, use gee.fit."
            )
        return cls(corr.name, getattr(corr, "lags", None))

    @property
    def stationary(self) -> bool:  # type: ignore[override]
        return self.name in ("toeplitz", "ar1")

    @property
    def ordered(self) -> bool:  # type: ignore[override]
        return self.stationary or self.name == "car1"

    def over(self, schedule: pd.Index, used: Array) -> "Correlations":
        """The correlations between the visits at the positions `used` in the schedule."""
        visits = schedule[used]
        apart = np.abs(used[:, None] - used)
        if len(used) == 1 or self.name == "independence":
            return Shared([], np.full(apart.shape, -1))
        if self.name == "ar1":
            return Decaying(["alpha"], apart)
        if self.name == "car1":
            return _in_time(visits)
        if self.name == "exchangeable":
            return Shared(["alpha"], np.where(apart > 0, 0, -1))
        if self.name == "toeplitz":
            lags = np.unique(apart[(apart > 0) & (apart <= (self.lags or np.inf))])
            classes = pd.Index(lags).get_indexer(apart.ravel()).reshape(apart.shape)
            return Shared([f"lag {lag}" for lag in lags], classes)
        first, second = np.triu_indices(len(used), 1)
        classes = np.full(apart.shape, -1)
        classes[first, second] = classes[second, first] = np.arange(len(first))
        labels = [f"{a}, {b}" for a, b in zip(visits[first], visits[second], strict=True)]
        return Shared(labels, classes)


@dataclass(frozen=True, eq=False)
class Correlations(ABC):
    """A correlation matrix R(α)."""

    labels: list[str]

    @abstractmethod
    def matrix(self, alpha: Array) -> Array: ...

    @abstractmethod
    def slopes(self, alpha: Array) -> Array:
        """∂R/∂α, as (parameter, visit, visit)."""

    @abstractmethod
    def start(self, observed: Array) -> Array:
        """A valid α near these correlations."""

    def bend(self, alpha: Array, weights: Array) -> Array | float:
        """The second derivative of Σ weights · R."""
        return 0.0

    def to_user(self, alpha: Array) -> Array:
        """α as the result reports it."""
        return alpha

    def from_user(self, alpha: Array) -> Array:
        return alpha


@dataclass(frozen=True, eq=False)
class Shared(Correlations):
    """`classes` has the parameter of each pair of visits, or −1 for none."""

    classes: Array

    def matrix(self, alpha: Array) -> Array:
        return np.append(alpha, 0)[self.classes] + np.eye(len(self.classes))

    def slopes(self, alpha: Array) -> Array:
        return self.classes == np.arange(len(self.labels))[:, None, None]

    def start(self, observed: Array) -> Array:
        paired = self.classes >= 0
        classes = self.classes[paired]
        alpha = np.bincount(classes, observed[paired]) / np.bincount(classes)
        while np.linalg.eigvalsh(self.matrix(alpha))[0] < LEAST_START:
            alpha = SHRINKAGE * alpha
        return alpha


@dataclass(frozen=True, eq=False)
class Decaying(Correlations):
    """α to the power of each pair's distance."""

    distances: Array

    def matrix(self, alpha: Array) -> Array:
        return alpha[0] ** self.distances

    def slopes(self, alpha: Array) -> Array:
        return (self.distances * self._lowered(alpha, 1))[None]

    def start(self, observed: Array) -> Array:
        return np.clip(np.diag(observed, 1).mean(keepdims=True), 0.1, 0.9)

    def bend(self, alpha: Array, weights: Array) -> float:
        factors = self.distances * (self.distances - 1)
        return float(np.sum(weights * factors * self._lowered(alpha, 2)))

    def _lowered(self, alpha: Array, order: int) -> Array:
        """α^(distance − order), wherever a derivative of that order is not zero."""
        vanishes = np.isin(self.distances, np.arange(order))
        return alpha[0] ** np.where(vanishes, 0, self.distances - order)


@dataclass(frozen=True, eq=False)
class DecayingInTime(Decaying):
    """Distances count in a typical `gap`, and users see α over one unit of time."""

    gap: float

    def to_user(self, alpha: Array) -> Array:
        return np.maximum(alpha, 0) ** (1 / self.gap)

    def from_user(self, alpha: Array) -> Array:
        return alpha**self.gap


def _in_time(visits: pd.Index) -> Decaying:
    if visits.dtype.kind not in "iufmM":
        raise DataError(
            "corr='car1' needs elapsed time, but `time` holds labels. Pass numbers or dates, or "
            "use corr='ar1'."
        )
    times = elapsed(visits)
    gap = float(np.median(np.abs(np.diff(times))))
    return DecayingInTime(["alpha"], np.abs(times[:, None] - times) / gap, gap)
