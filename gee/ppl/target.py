"""What `sample` hands to a sampler, and what it gets back."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular

from gee.base.arrays import Array
from gee.ppl.density import LogDensity


@dataclass(frozen=True)
class Run:
    """A sampler's settings."""

    draws: int
    warmup: int
    chains: int
    seed: int
    progress: bool
    acceptance: float = 0.9  # At the usual 0.8, a prior that cuts into the fit causes divergences.


class Chains(NamedTuple):
    """A sampler's positions as (chain, draw, coordinate), and its divergent transitions."""

    positions: Array
    divergences: int


class Target:
    """A density times normal priors, in coordinates that suit a sampler whatever the design.

    The first coordinates are the terms of `direct`, as they are, since a library's own prior sets
    their range. Given those, the others are standard normal under the Gaussian kind.
    """

    def __init__(
        self, density: LogDensity, mean: Array, sd: Array, direct: LogDensity | None
    ) -> None:
        self.density, self.direct = density, direct
        self._mean, self._sd = mean, sd
        own = [density.terms.index(term) for term in direct.terms] if direct else []
        rest = [index for index in range(len(mean)) if index not in own]
        # The fit and the priors, stacked as a least-squares problem in β − β̂.
        design = np.vstack([density.whitener, np.diag(1 / sd)])
        observed = np.concatenate([np.zeros(len(mean)), (mean - density.estimate) / sd])
        orthogonal, upper = np.linalg.qr(design[:, rest])
        root = solve_triangular(upper, np.eye(len(rest)))
        self.start = np.concatenate([density.estimate[own], np.zeros(len(rest))])
        self._origin = density.estimate.copy()
        self._origin[rest] += root @ (orthogonal.T @ observed)
        self._axes = np.eye(len(mean))[:, own + rest]
        self._axes[rest] = root @ np.hstack([-orthogonal.T @ design[:, own], np.eye(len(rest))])
        if np.isinf(density(self._origin)[0]):  # The priors pull towards impossible means.
            self._origin = density.estimate

    def beta(self, positions: Array) -> Array:
        """The coefficients at positions, along the last axis."""
        return self._origin + (positions - self.start) @ self._axes.T

    def __call__(self, position: Array) -> tuple[float, Array]:
        with np.errstate(all="ignore"):
            beta = self.beta(position)
            value, gradient = self.density(beta)
            if np.isinf(value):
                return value, gradient
            distance = (beta - self._mean) / self._sd
            return value - distance @ distance / 2, (gradient - distance / self._sd) @ self._axes
