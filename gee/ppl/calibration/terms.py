"""Each row's score and curvature at the pilot, for an observed variable or a quasi-likelihood.

Derivatives are along the columns of a `basis` of moves along the axes. The inputs move in straight
lines on their scales, so the curvature leaves out the bend of a non-linear mean, as a GEE's does.
That part averages zero, and where a curve is weakly determined it would swamp the rest.
"""

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from gee.base.arrays import Array
from gee.base.errors import DataError, show
from gee.ppl.calibration.adjustment import Moving
from gee.ppl.calibration.axes import Axes
from gee.ppl.calibration.program import Observed, Program, no_rows
from gee.ppl.calibration.scales import probed_scale, scale_within
from gee.ppl.quasi.working import Working

STEP = 1e-3  # In standard errors, or on a log scale if that is shorter.
LONGEST_SHIFT = 10  # On a log scale.
STRAIGHT = 1e-9  # A change in a row's score, as a share of it, that is only rounding.
MOST_STRAIGHT = 0.9  # The share of rows without curvature that marks a likelihood with corners.


class Term(ABC):
    """`members` is (cluster, row), and marks each row's cluster."""

    moving: list[Moving]
    members: csr_array
    discrete: bool
    working_noise = 0.0  # As for a `Solution`.

    @abstractmethod
    def scores(self, basis: Array) -> Array:
        """As (direction, row)."""

    @abstractmethod
    def curvatures(self, basis: Array) -> Array:
        """Minus each cluster's second derivatives, as (cluster, direction, direction)."""

    def shifted(self, shift: Array) -> Self:
        """The term after a move along the axes."""
        changes = self._along(shift)
        step = min(1, LONGEST_SHIFT / self._reach(changes))
        term = copy(self)
        term.moving = [
            replace(each, values=each.scale.moved(each.values, step * change))
            for each, change in zip(self.moving, changes, strict=True)
        ]
        return term

    def dispersion_axes(self) -> set[int]:
        """The axes that move an sd or a shape: an input with no units, beside a mean.

        The mean is the input with units, or else the one that most axes move.
        """
        ranks = [(each.scale.has_units, len(each.axes)) for each in self.moving]
        return {
            axis
            for each, rank in zip(self.moving, ranks, strict=True)
            if rank < max(ranks) and not each.scale.has_units
            for axis in each.axes
        }

    def _along(self, direction: Array) -> list[Array]:
        """The change in each moving input, on its scale."""
        return [np.tensordot(direction, each.tangents, 1) for each in self.moving]

    def _reach(self, changes: list[Array]) -> float:
        """The largest change on a scale without units."""
        pairs = zip(self.moving, changes, strict=True)
        return max([STEP, *(np.abs(c).max() for each, c in pairs if not each.scale.has_units)])


class LikelihoodTerm(Term):
    """The scores are the library's own derivatives, and the curvatures their differences."""

    def __init__(
        self, program: Program, observed: Observed, axes: Axes, members: csr_array
    ) -> None:
        self.program = program
        self.name = observed.name
        self.discrete = observed.discrete
        self.members = members
        self._at_pilot = axes.inputs[self.name]
        self.moving = []
        for place, changes in enumerate(axes.tangents[self.name]):
            if changes is not None:
                values = self._at_pilot[place]
                scale = probed_scale(values, changes, partial(self._rows_with, place))
                tangents = scale.to_link(values, changes)
                self.moving.append(Moving(self.name, place, scale, values, tangents))

    @property
    def inputs(self) -> list[Array]:
        moved = {each.place: each.values for each in self.moving}
        return [moved.get(place, values) for place, values in enumerate(self._at_pilot)]

    def scores(self, basis: Array) -> Array:
        inputs = self.inputs
        return np.array([self._slopes(inputs, self._along(direction)) for direction in basis.T])

    def curvatures(self, basis: Array) -> Array:
        directions = [self._along(direction) for direction in basis.T]
        self._refuse_corners(self._along(basis.sum(axis=1) / np.sqrt(basis.shape[1])))
        found = np.empty((self.members.shape[0], len(directions), len(directions)))
        for first, moves in enumerate(directions):
            step = STEP / max(1, self._reach(moves))
            behind = self._moved(moves, -step)
            ahead = self._moved(moves, step)
            for second, other in enumerate(directions[: first + 1]):
                change = self._slopes(behind, other) - self._slopes(ahead, other)
                found[:, first, second] = self.members @ change / (2 * step)
                found[:, second, first] = found[:, first, second]
        return found

    def _moved(self, changes: list[Array], step: float) -> list[Array]:
        inputs = list(self.inputs)
        for each, change in zip(self.moving, changes, strict=True):
            inputs[each.place] = each.scale.moved(each.values, step * change)
        return inputs

    def _slopes(self, inputs: list[Array], changes: list[Array]) -> Array:
        tangents = [np.zeros_like(each) for each in inputs]
        for each, change in zip(self.moving, changes, strict=True):
            tangents[each.place] = each.scale.from_link(inputs[each.place], change)
        slopes = self.program.rows(self.name, inputs, tangents)[1].ravel()
        if len(slopes) != self.members.shape[1]:
            raise no_rows(self.name)
        return slopes

    def _rows_with(self, place: int, value: float) -> Array:
        inputs = list(self.inputs)
        inputs[place] = np.full_like(inputs[place], value)
        return self.program.rows(self.name, inputs, [np.zeros_like(each) for each in inputs])[0]

    def _refuse_corners(self, changes: list[Array]) -> None:
        for index in range(len(changes)):
            alone = [change * (place == index) for place, change in enumerate(changes)]
            step = STEP / max(1, self._reach(alone))
            here = self._slopes(self.inputs, alone)
            change = self._slopes(self._moved(alone, step), alone) - here
            straight = np.abs(change) < STRAIGHT * step * np.abs(here)
            if straight.sum() > MOST_STRAIGHT * np.count_nonzero(here):
                raise DataError(
                    f"The log-likelihood of {show(self.name)} has corners in place of curvature, "
                    "as a Laplace or uniform one has, so it has no sandwich. Use a smooth "
                    "distribution, such as Student's t."
                )


class QuasiTerm(Term):
    """The GEE's own DᵀV⁻¹(y − μ) and DᵀV⁻¹D."""

    def __init__(self, working: Working, axes: Axes, members: csr_array) -> None:
        outcome = working.outcome
        (mu,) = axes.inputs[outcome.name]
        (slopes,) = axes.tangents[outcome.name]
        if slopes is None:
            raise DataError(f"`mu` of {show(outcome.name)} does not depend on any variable.")
        scale = scale_within(working.family.bounds)
        self.moving = [Moving(outcome.name, 0, scale, mu, scale.to_link(mu, slopes))]
        self.members = members
        self.discrete = bool(np.isin(outcome.y, working.family.bounds).any())
        self.working_noise = 2 * outcome.covariance.n_noisy / len(outcome.y)
        self._working = working

    def scores(self, basis: Array) -> Array:
        design, residuals = self._whitened(basis)
        return design * residuals

    def curvatures(self, basis: Array) -> Array:
        design, _ = self._whitened(basis)
        return np.stack([self.members @ (design * each).T for each in design], axis=1)

    def _whitened(self, basis: Array) -> tuple[Array, Array]:
        (mean,) = self.moving
        mu = mean.values
        slopes = mean.scale.from_link(mu, basis.T @ mean.tangents)
        columns = self._working.whitened(np.vstack([slopes, self._working.outcome.y - mu]), mu)
        return columns[:-1], columns[-1]
