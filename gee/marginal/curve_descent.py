"""Levenberg and Marquardt's method on a curve's quasi-likelihood, from several starts at once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gee.base.arrays import Array
from gee.families.scalar import Family
from gee.formula.curve import Curve
from gee.marginal.curve_mean import is_possible, off_the_edge

FIRST_DAMPING = 1e-3
STALLED = 1e12  # The damping at which a start is given up.
RELATIVE_DAMPING = 0.01  # It keeps a parameter that has little effect from leaping away.
SINGULAR = 1e-12  # An eigenvalue of the information, once that has a unit diagonal.
SETTLED = 1e-3  # A step, in standard errors and as a share of each parameter.
NEARLY_ZERO = 1e-4  # A parameter, as a share of its start and of its standard error.
ROUNDING = 1e-14


class Rows(NamedTuple):
    x: Array
    y: Array
    weight: Array


class Sums(NamedTuple):
    """For each start: minus the quasi-likelihood, Pearson's χ², the score and the information."""

    loss: Array
    squares: Array
    score: Array
    information: Array

    def take(self, starts: Array) -> "Sums":
        return Sums(*(each[starts] for each in self))

    def put(self, starts: Array, new: "Sums") -> None:
        for own, values in zip(self, new, strict=True):
            own[starts] = values


def sums_of(curve: Curve, family: Family, betas: Array, rows: Rows) -> Sums:
    """The loss is infinite where a mean is out of range."""
    mu, gradient = curve.evaluate(rows.x, betas)
    possible = is_possible(mu, rows.y, family).all(axis=1)
    mu = off_the_edge(mu, family)
    factor = np.sqrt(rows.weight / family.variance(mu))
    residuals = (rows.y - mu) * factor
    gradient *= factor[:, None]
    loss = -family.quasi_likelihood(rows.y, mu) @ rows.weight
    squares = np.vecdot(residuals, residuals)
    information = gradient @ gradient.mT
    possible &= np.isfinite(loss + squares + information.sum(axis=(1, 2)))
    score = np.vecdot(gradient, residuals[:, None])
    return Sums(np.where(possible, loss, np.inf), squares, score, information)


@dataclass(frozen=True, eq=False)
class Ends:
    """Where each start led. Arrays are (start, ...).

    Attributes:
        moving: What a further step would add to each parameter, as a share of its size.
        hidden: Each parameter's share in the directions that the rows do not inform.
    """

    betas: Array
    loss: Array
    information: Array
    dispersion: Array
    settled: Array
    moving: Array
    hidden: Array

    @property
    def solved(self) -> Array:
        return self.settled & ~self.hidden.any(axis=1)


def descend(
    sums_at: Callable[[Array], Sums], betas: Array, start: Array, n_rows: int, steps: int
) -> Ends:
    """`betas` are (start, parameter), and `start` is the user's own."""
    betas = betas.copy()
    sums = sums_at(betas)
    possible = np.isfinite(sums.loss)
    for values in sums[1:]:
        values[~possible] = 0
    damping = np.full(len(betas), FIRST_DAMPING)
    given = np.where(start == 0, 1, np.abs(start))
    for step in range(steps + 1):
        dispersion = sums.squares / n_rows
        move, errors, hidden = _undamped(sums, dispersion)
        # On its way to infinity a parameter takes steps that are tiny beside its standard error.
        sizes = np.abs(betas) + NEARLY_ZERO * np.fmin(given, errors)
        moving = np.nan_to_num(np.abs(move) / sizes)
        near = np.vecdot(move, sums.score) <= SETTLED**2 * dispersion
        exact = moving.max(axis=1) < np.sqrt(ROUNDING)
        settled = possible & (near | exact) & (moving.max(axis=1) < SETTLED)
        active = np.flatnonzero(possible & ~settled & (damping < STALLED))
        if step == steps or not len(active):
            break
        before = sums.take(active)
        trial = betas[active] + _damped(before, betas[active], damping[active])
        after = sums_at(trial)
        # A straight step leaves a curved valley. A short second one comes back down, further on.
        astray = np.flatnonzero(np.isfinite(after.loss) & (after.loss > before.loss))
        if len(astray):
            across = damping[active[astray]].clip(min=FIRST_DAMPING)
            trial[astray] += _damped(after.take(astray), trial[astray], across)
            after.put(astray, sums_at(trial[astray]))
        better = after.loss <= before.loss + ROUNDING * np.abs(before.loss)
        # Scoring can cycle, with each step nearly undoing the last, unless that raises the damping.
        overshot = np.vecdot(trial - betas[active], after.score + before.score / 2) < 0
        overshot[astray] = False
        damping[active] *= np.where(better, np.where(overshot, 3, 1 / 5), 8)
        damping = damping.clip(min=ROUNDING)
        betas[active[better]] = trial[better]
        sums.put(active[better], after.take(better))
    return Ends(betas, sums.loss, sums.information, dispersion, settled, moving, hidden)


def _undamped(sums: Sums, dispersion: Array) -> tuple[Array, Array, Array]:
    """The scoring step, the standard errors, and each parameter's share in neither."""
    lengths = np.sqrt(np.diagonal(sums.information, axis1=1, axis2=2))
    lengths = np.where(lengths > 0, lengths, np.inf)
    values, vectors = np.linalg.eigh(sums.information / lengths[:, None] / lengths[..., None])
    known = values > SINGULAR
    inverse = vectors / np.where(known, values, np.inf)[:, None] @ vectors.mT
    move = np.vecdot(inverse, (sums.score / lengths)[:, None]) / lengths
    errors = np.sqrt(np.diagonal(inverse, axis1=1, axis2=2) * dispersion[:, None]) / lengths
    return move, np.where(errors > 0, errors, np.inf), np.vecdot(vectors**2, ~known[:, None])


def _damped(sums: Sums, betas: Array, damping: Array) -> Array:
    relative = RELATIVE_DAMPING * sums.squares[:, None] / np.where(betas == 0, np.inf, betas**2)
    lengths = np.sqrt(np.diagonal(sums.information, axis1=1, axis2=2) + relative)
    lengths = np.where(lengths > 0, lengths, np.inf)
    scaled = sums.information / lengths[:, None] / lengths[..., None]
    scaled += damping[:, None, None] * np.eye(betas.shape[1])
    return np.linalg.solve(scaled, (sums.score / lengths)[..., None])[..., 0] / lengths
