"""The narrow waist: what any estimator hands to the covariance and the results."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.sandwich.covariance import BlindDirections, DegreesOfFreedom


@dataclass(frozen=True)
class Choice:
    """What `cov="auto"` resolves to. `df=None` is that covariance's own."""

    cov: str
    reason: str
    df: str | float | None = None
    otherwise: "Choice | None" = None  # For a covariance whose refits turn out to have no root.


class SolvedEquation(ABC):
    """A root of Σᵢ Uᵢ(θ) = 0, summed over independent clusters.

    Arrays are in the solver's well-conditioned coordinates: users see `basis @ estimate`.
    """

    estimate: Array
    basis: Array
    bread: Array  # A = −∂ΣUᵢ/∂θ, or its expectation
    meat: Array  # ΣUᵢUᵢᵀ
    n_obs: int
    n_groups: int

    @property
    def unavailable(self) -> Mapping[str, str]:
        """The values of `cov` and `df` that are not defined here, each with the reason."""
        return {}

    @property
    def equation_basis(self) -> Array:
        """Scores as rows, times this, are in the user's own equations."""
        return np.linalg.inv(self.basis)

    @cached_property
    def inverse_bread(self) -> Array:
        """M = A⁻¹."""
        return np.linalg.inv(self.bread)

    @property
    def blind(self) -> BlindDirections | None:
        """The directions that a single cluster determines, if any."""
        return None

    @property
    @abstractmethod
    def clusters(self) -> pd.Index:
        """The cluster labels, sorted: the order of `scores` and of `refit`'s weights."""

    @abstractmethod
    def scores(self) -> Any:
        """Uᵢ at the estimate, as (cluster, parameter)."""

    @abstractmethod
    def score(self, theta: Array) -> tuple[Array, Array]:
        """ΣUᵢ(θ) and its Jacobian, with nuisance parameters held at their estimates."""

    @abstractmethod
    def refit(self, weights: Array) -> Array:
        """The root of Σ wᵢUᵢ(θ) = 0, nuisance parameters included. Raises a `GEEError` if none."""

    @abstractmethod
    def corrected_meat(self, name: str) -> Array:
        """The meat under the leverage correction "kc", "md" or "fg"."""

    @abstractmethod
    def satterthwaite(self) -> DegreesOfFreedom:
        """Degrees of freedom that follow each contrast's leverages."""

    @abstractmethod
    def auto(self) -> Choice:
        """The covariance that holds its level on these data."""

    def naive(self) -> Array:
        """The model-based covariance."""
        return self.inverse_bread

    def rounding(self) -> Array | None:
        """The covariance below which a sandwich is only rounding error, if that is known."""
        return None

    def floor(self) -> Array:
        """The least that `cov="floored"` can be."""
        return self.naive()
