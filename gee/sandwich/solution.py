"""The narrow waist: what any estimator hands to the covariances and the results."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.sandwich.clustering import Clustering
from gee.sandwich.df import DegreesOfFreedom
from gee.sandwich.influence import Batch, Influence
from gee.sandwich.leverage import Leverage

STEADY_NOISE = 0.05
ASYMMETRY = 1e-4  # What numerical derivatives can leave, between equations of unit slope.


@dataclass(frozen=True, eq=False)
class Input:
    """Another estimate γ that an equation for θ was solved at.

    Attributes:
        influence: Each cluster's on γ, with θ held.
        sensitivity: How the root θ moves with γ, as (θ, γ).
        feedback: How γ moves with θ, as (γ, θ), if the two were solved together.
    """

    influence: Influence
    sensitivity: Array
    feedback: Array | None = None


@dataclass(frozen=True, eq=False)
class Objective:
    """A log-likelihood or quasi-likelihood, up to a factor, whose maximum is the estimate.

    Attributes:
        fall: From θ to how far the objective lies below that maximum, and the gradient of that.
            Both hold NaN where θ is impossible.
        curvature: The second derivative of the fall, at the estimate.
    """

    fall: Callable[[Array], tuple[float, Array]]
    curvature: Array


@dataclass(frozen=True, eq=False)
class Offer:
    """A covariance that an estimator works out from its own model, with the df that go with it."""

    description: str
    matrix: Array
    dof: DegreesOfFreedom


class Solution(ABC):
    """A root of Σᵢ Uᵢ(θ) = 0 over independent clusters: their scores and derivatives, and `refit`.

    Arrays are in the solver's well-conditioned coordinates: users see `basis @ estimate`.

    Attributes:
        sandwich: Σ A⁻¹UᵢUᵢᵀA⁻ᵀ, which the solver's last pass gives at no cost.
        model_based: The covariance if the working model is right, where it implies one.
        floor: The least credible covariance, where a penalty makes the residuals too small.
        rounding: The covariance below which a sandwich is only rounding error, if that is known.
        stacked: Whether the equation has `inputs`, which `sandwich` leaves out.
        smooth: False if the equation has steps, so that A is a secant and the jackknife fails.
        offers: Covariances of its own, by their values of `cov`. The first is its default.
        clustering: How the clusters were drawn, which `scores` and `leverage` allow for.
    """

    estimate: Array
    basis: Array
    n_obs: int
    n_groups: int
    sandwich: Array
    model_based: Array | None = None
    floor: Array | None = None
    rounding: Array | None = None
    stacked = False
    smooth = True
    offers: Mapping[str, Offer] = {}
    clustering = Clustering()

    @property
    @abstractmethod
    def bread(self) -> Array:
        """A = −∂ΣUᵢ/∂θ or its expectation, with a row for each of the user's own equations."""

    @property
    @abstractmethod
    def scores(self) -> Influence:
        """Each cluster's A⁻¹Uᵢ."""

    @property
    @abstractmethod
    def leverage(self) -> Leverage:
        """Each cluster's derivative, beside its score."""

    @property
    def expected_leverage(self) -> Leverage:
        """The same with the derivatives nearer their expectation, if they were observed ones."""
        return self.leverage

    def squares(self, name: str) -> Array | None:
        """The sandwich of that name, if it is known without summing every cluster's influence."""
        return self.sandwich if name == "robust" and not self.stacked else None

    def satterthwaite(self, influence: Influence) -> DegreesOfFreedom:
        """Each contrast's own df."""
        return self.clustering.satterthwaite(self.expected_leverage, influence)

    def obstacle(self, cov: str) -> str:
        """Why that covariance is not defined for this estimator; empty if it is."""
        return self.clustering.obstacle(cov)

    @property
    def bias_factor(self) -> float:
        """The classic sandwich's bias, as a multiple of what its own `leverage` would give."""
        return 1.0

    @property
    def bias_allowance(self) -> float:
        """The share of the usual bias up to which the classic sandwich is the default."""
        return 1.0

    @property
    def as_sampled(self) -> "Solution | None":
        """If it has weights of no stated kind, the same root with them as probability weights."""
        return None

    def inputs(self, power: float) -> Sequence[Input]:
        """The estimates that went into the equation, with scores corrected by (I − Hᵢ)^power."""
        return ()

    @property
    def working_noise(self) -> float:
        """About the share that the `working_inputs` can add to a variance, where it matters."""
        return 0.0

    @property
    def steady(self) -> bool:
        """False for an unstructured matrix from few clusters, which is as noisy as a sandwich."""
        return self.working_noise < STEADY_NOISE

    @property
    def working_shape(self) -> Array | None:
        """A multiple of the covariance under a steady working model, if there is one."""
        if self.model_based is not None:
            return self.model_based
        # Equations with a symmetric slope are the gradient of something, as least squares are.
        slope = self.basis.T @ self.bread
        slope = slope * np.sign(slope[0, 0])
        units = np.sqrt(np.abs(np.outer(np.diag(slope), np.diag(slope))))
        if not (np.abs(slope - slope.T) < ASYMMETRY * units).all():
            return None
        return np.linalg.inv(slope) if np.linalg.eigvalsh(slope / units)[0] > 0 else None

    def working_inputs(self, power: float) -> Sequence[Input]:
        """Estimates that only set the equation's precision, so that large samples can skip them."""
        return ()

    def objective(self) -> Objective | None:
        """What gives the shape of the evidence away from the estimate, if anything does."""
        return None

    @abstractmethod
    def refit(self, weights: Array) -> Array:
        """The root of Σ wᵢUᵢ(θ) = 0, with its inputs estimated again. Raises a `GEEError` if none.

        The weights are in the order of `labels`, and take the place of `copies`.
        """

    @property
    def batch_size(self) -> int:
        """How many refits are worth trying at once, in `quick_refits`."""
        return 1

    def quick_refits(self, weights: Array) -> Array:
        """`refit` for each row of weights, with NaN where it takes `refit` itself to tell."""
        return np.full((len(weights), len(self.estimate)), np.nan)

    def jackknife_refit(self, weights: Array) -> Array:
        """`refit`, where the weights leave out one cluster."""
        return self.refit(weights)

    @property
    def copies(self) -> Array:
        """How many independent clusters each of the `labels` stands for."""
        return np.ones(self.n_groups)

    @cached_property
    def labels(self) -> pd.Index:
        """The clusters, sorted."""
        first, *rest = self.scores.batches.collect(Batch.index)
        return first.append(rest).sort_values()
