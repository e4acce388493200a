"""What `sample` hands to a sampler, and what it gets back."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Self

import numpy as np

from gee.base.arrays import Array
from gee.ppl.density import LogDensity
from gee.ppl.priors import Priors

WIDE = 100  # The default prior's standard deviation, as a multiple of Σ's.


class Chains(NamedTuple):
    """A sampler's positions as (chain, draw, coordinate), and its divergent transitions."""

    positions: Array
    divergences: int

    @classmethod
    def of(cls, variables: Iterable[Any], diverging: Any) -> Self:
        """From the draws of each variable, with the chain and the draw as their first axes."""
        columns = [np.atleast_3d(np.asarray(each, dtype=float)) for each in variables]
        return cls(np.concatenate(columns, axis=2), int(diverging.sum()))


class Variable(NamedTuple):
    """Some of a target's coordinates. With no `prior` of its library, it is flat over its range."""

    start: float | Array
    prior: Any = None
    low: float = -np.inf
    high: float = np.inf


class Target:
    """A density times priors, in coordinates that suit a sampler whatever the design.

    The first coordinates are the terms of `priors.direct`, as they are, since their priors set
    their range. Given those, the others are standard normal under the Gaussian kind. The sampler's
    library adds its own priors.

    Attributes:
        direct: The density of those terms alone, if there are any.
    """

    def __init__(self, density: LogDensity, priors: Priors, direct: LogDensity | None) -> None:
        self.density = density
        self.priors = priors
        self.direct = direct
        self._mean, self._sd = _normal_priors(density, priors)
        size = len(density.terms)
        own = priors.direct
        rest = [index for index in range(size) if index not in own]
        self.start = np.concatenate([density.estimate[own], np.zeros(len(rest))])

        # The fit and the priors, stacked as a least-squares problem in β − β̂.
        design = np.vstack([density.whitener, np.diag(1 / self._sd)])
        observed = np.concatenate([np.zeros(size), (self._mean - density.estimate) / self._sd])
        orthogonal, upper = np.linalg.qr(design[:, rest])
        root = np.linalg.inv(upper)
        self._origin = density.estimate.copy()
        self._origin[rest] += root @ (orthogonal.T @ observed)
        if np.isinf(density(self._origin)[0]):  # The priors pull towards impossible means.
            self._origin = density.estimate
        self._axes = np.eye(size)[:, own + rest]
        self._axes[rest] = root @ np.hstack([-orthogonal.T @ design[:, own], np.eye(len(rest))])

    def variables(self) -> dict[str, Variable]:
        """What a sampler's model declares. End to end, they are the coordinates."""
        starts = iter(self.start)
        found = [Variable(next(starts), prior) for prior in self.priors.native.values()]
        for prior in self.priors.scipy.values():
            found.append(Variable(prior.start_near(next(starts)), None, prior.low, prior.high))
        if rest := list(starts):
            found.append(Variable(np.array(rest)))
        return {f"x{place}": variable for place, variable in enumerate(found)}

    def beta(self, positions: Array) -> Array:
        """The coefficients at positions, along the last axis."""
        return self._origin + (positions - self.start) @ self._axes.T

    def __call__(self, position: Array) -> tuple[float, Array]:
        with np.errstate(all="ignore"):
            beta = self.beta(position)
            value, gradient = self.density(beta)
            distance = (beta - self._mean) / self._sd
            value -= distance @ distance / 2
            gradient = gradient - distance / self._sd
            for place, prior in self.priors.scipy.items():
                log_prior, slope = prior.value_and_slope(beta[place])
                value += log_prior
                gradient[place] += slope
            if np.isfinite(value) and np.isfinite(gradient).all():
                return value, gradient @ self._axes
        return -np.inf, np.zeros(len(position))


def _normal_priors(density: LogDensity, priors: Priors) -> tuple[Array, Array]:
    """The mean and sd for every term: wide without a prior, and infinite with another kind."""
    mean = density.estimate.copy()
    sd = WIDE * np.linalg.norm(density.root, axis=1)
    sd[priors.direct] = np.inf
    for place, normal in priors.normal.items():
        mean[place], sd[place] = normal
    return mean, sd
