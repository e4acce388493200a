"""The ordinary path of Fisher scoring, for all members of a batch at once.

A member that needs more, such as a halved step, a feasible α or a verdict on separation, comes
back as NaN. The caller then hands it to `scoring.solve`, which alone decides that a fit has failed.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gee.base.arrays import Array
from gee.base.batches import inverse_roots, solve_by_roots
from gee.correlation.structure import Correlation
from gee.marginal.members import Members, Standardized
from gee.marginal.scoring import (
    BLOWN_UP,
    NEAR,
    PROVES_FINITE,
    SMALL_VARIANCE_PARAMETER,
    Control,
    alpha_room,
)
from gee.marginal.state import Moments

MAX_INDEPENDENT_STEPS = 8
MAX_STEPS = 40
MAX_STALENESS = 0.1  # The change in the information from which a pass works it out again.
NEARLY_EXACT = 1e-6  # The residual spread, over the size of the predictor.


class Roots(NamedTuple):
    """Each member's parameters along the batch's axes, those of its variance, and its α."""

    z: Array
    variance: Array
    alpha: Array


def solve_members(members: Members, control: Control, start: Array | None = None) -> Roots:
    """The roots, from one θ for all or else from each member's own outcomes."""
    with np.errstate(all="ignore"):
        if start is None:
            z = _least_squares(members)
        else:
            z = np.linalg.solve(members.axes, start)[:, None].repeat(members.count, axis=1)
        return _Scoring(members, z).run(control)


class _Scoring:
    """Its arrays run over the members that are left, of which the `active` ones still move."""

    def __init__(self, members: Members, z: Array) -> None:
        self.members = members
        self.free = len(z)
        counts = members.covariance.counts
        fewest = counts.pairs.min(axis=0, initial=np.inf)
        self.active: Array = np.minimum(fewest, counts.rows - 1) > self.free
        self.index = np.arange(members.count)
        self.z = z
        self.variance = members.start_variance()
        self.alpha = np.zeros(counts.pairs.shape)
        self.found = Roots(*(np.full(each.shape, np.nan) for each in self._point))
        self.squares = np.full(members.count, np.inf)
        self.staleness = np.full(members.count, np.inf)
        self.information = self.roots = np.empty((self.free, self.free, members.count))

    @property
    def _point(self) -> Roots:
        return Roots(self.z, self.variance, self.alpha)

    def run(self, control: Control) -> Roots:
        steps = min(MAX_STEPS, control.max_iter // 2)
        moments = self._under_independence()
        self._next_covariance(moments)
        for _ in range(steps):
            if not self.active.any():
                break
            self._drop_idle()
            rows = self.members.at(self.z, self.variance)
            moments = self.members.moments(rows, self.variance)
            _, size = self._step(rows, moments, self.alpha)
            distance = np.maximum(size, self._next_covariance(moments))
            done = self.active & (distance < control.tol)
            for found, values in zip(self.found, self._point, strict=True):
                found[:, self.index[done]] = values[:, done]
            self.active &= ~done
        return self.found

    def _under_independence(self) -> Moments:
        """Step until separation is ruled out and α is worth estimating, and give its moments."""
        finite = np.zeros(len(self.active), bool)
        for _ in range(MAX_INDEPENDENT_STEPS):
            rows = self.members.at(self.z, self.variance)
            moments = self.members.moments(rows, self.variance)
            step, size = self._step(rows, moments, None)
            self.staleness[:] = np.inf
            finite |= _closed(self.members, rows, step) < PROVES_FINITE
            ready = finite & (size < NEAR)
            if ready[self.active].all():
                break
        self.active &= ready
        return moments

    def _step(
        self, rows: list[Standardized], moments: Moments, alpha: Array | None
    ) -> tuple[Array, Array]:
        """Take a scoring step, and give it with its size in residual standard deviations."""
        if self.staleness[self.active].max(initial=0) > MAX_STALENESS:
            self.information = self.members.information(rows, alpha)
            self.roots = inverse_roots(self.information)
            self.staleness[:] = 0
        step = solve_by_roots(self.roots, self.members.score(rows, alpha))
        spread = np.sqrt(moments.squares * self.free / self.information.trace())
        size = np.linalg.norm(step, axis=0) / spread
        self.active &= np.isfinite(size) & (moments.squares < BLOWN_UP * self.squares)
        self.active &= spread > NEARLY_EXACT * np.linalg.norm(self.z, axis=0)
        self.squares[:] = moments.squares
        self.staleness += size
        self.z += np.where(self.active, step, 0)
        return step, size

    def _next_covariance(self, moments: Moments) -> Array:
        """Estimate the working covariance's parameters again, and give how far they moved."""
        return np.maximum(self._next_variance(moments), self._next_alpha(moments))

    def _next_variance(self, moments: Moments) -> Array:
        covariance = self.members.covariance
        df = covariance.counts.rows - self.free
        estimate = covariance.variance.update(self.variance, moments, df)
        shift = np.abs(estimate - self.variance)
        self.variance = estimate
        self.staleness += (shift / (np.abs(estimate) + SMALL_VARIANCE_PARAMETER)).sum(axis=0)
        return shift.max(axis=0, initial=0)

    def _next_alpha(self, moments: Moments) -> Array:
        covariance = self.members.covariance
        if (held := covariance.held_alpha()) is not None:
            self.alpha[:] = held[:, None]
            return np.zeros(len(self.active))
        estimate = covariance.next_alpha(moments, self.free)
        self.active &= _is_feasible(covariance.structure, np.where(self.active, estimate, 0))
        shift = np.abs(estimate - self.alpha)
        self.alpha = np.where(self.active, estimate, 0)
        room = alpha_room(self.alpha, covariance.structure.outline.largest)
        self.staleness += (shift / room).max(axis=0, initial=0)
        return shift.max(axis=0, initial=0)

    def _drop_idle(self) -> None:
        kept = np.flatnonzero(self.active)
        if 2 * len(kept) > len(self.active):
            return
        self.members = self.members.take(kept)
        for name, values in vars(self).items():
            if isinstance(values, np.ndarray):
                setattr(self, name, values.take(kept, axis=-1))


def _least_squares(members: Members) -> Array:
    """The regression of the working outcome, at means halfway from each member's average to y."""
    total = sum((block.y * block.scale**2).sum(axis=0) for block in members.blocks)
    average = total / sum((block.scale**2).sum(axis=0) for block in members.blocks)
    rows = []
    for block in members.blocks:
        mu = (block.y + average) / 2
        eta = members.mean.link.link(mu.ravel()).reshape(mu.shape)
        slopes, residuals, _ = members.standardized(block, eta, members.start_variance())
        residuals += slopes * (eta if block.offset is None else eta - block.offset)
        rows.append(Standardized(slopes, residuals, mu))
    return solve_by_roots(inverse_roots(members.information(rows, None)), members.score(rows, None))


def _closed(members: Members, rows: list[Standardized], step: Array) -> Array:
    """Each member's `Drift.closed`."""
    low, high = members.mean.link.limits
    closed = np.zeros(members.count)
    if (low, high) == (-np.inf, np.inf):
        return closed
    for block, (slopes, residuals, _) in zip(members.blocks, rows, strict=True):
        extreme = ((block.y <= low) | (block.y >= high)) & (block.root_copies > 0)
        share = block.x.T @ step * slopes / residuals
        closed = np.maximum(closed, np.where(extreme, share, 0).max(axis=0))
    return closed


def _is_feasible(structure: Correlation, alpha: Array) -> Array:
    """Whether each α is usable, whichever of the clusters its member has."""
    strictest = structure.replace(outline=replace(structure.outline, mean_size=1))

    def usable(own: Array) -> bool:
        return np.array_equal(strictest.mend(own), own)

    if usable(alpha.min(axis=1)) and usable(alpha.max(axis=1)):  # There is one α at most.
        return np.ones(alpha.shape[1], bool)
    return np.array([usable(own) for own in alpha.T])
