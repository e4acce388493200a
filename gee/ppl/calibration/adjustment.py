"""What is sampled: the likelihood to a power, and a normal term that tops it up.

The normal term needs the distance from the pilot in the directions that the data determine. A
model's variables do not give it: a horseshoe has two or three for each coefficient, and those of a
weakly determined curve lie along a bent ridge. So the distance is read off the likelihood's own
inputs, by least squares on a few of their rows. Where the model is linear, that is exact.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import qr

from gee.base.arrays import Array
from gee.ppl.calibration.scales import Scale
from gee.ppl.libraries import Algebra, Tensor
from gee.ppl.quasi.working import Working

ADJUSTMENT = "gee_adjustment"  # Its name in the model that is sampled.
LEAST_ROWS = 100  # An input with more distinct rows than this,
ROWS_PER_DIRECTION = 8  # and than so many for each direction, is sampled.
RANK_TOLERANCE = 1e-10


@dataclass(frozen=True, eq=False)
class Moving:
    """An input that θ moves: the one at `place` among those of the variable `name`.

    Attributes:
        tangents: Its derivatives on its `scale`, with the directions as a first axis.
    """

    name: str
    place: int
    scale: Scale
    values: Array
    tangents: Array

    @property
    def axes(self) -> list[int]:
        """The directions that move it."""
        return [axis for axis, changes in enumerate(self.tangents) if changes.any()]


@dataclass(frozen=True, eq=False)
class Reading:
    """One input's part in the distance: `matrix` times the change in its flat `elements`."""

    name: str
    place: int
    scale: Scale
    elements: Array
    origin: Array
    matrix: Array


@dataclass(frozen=True, eq=False)
class Adjustment:
    """The log posterior is the prior, `power` times the observed variables', and `added`.

    `start` has the model's variables at the pilot. Far from it, a bounded mean has no gradient.
    """

    power: float
    readings: list[Reading]
    offset: Array
    working: list[Working]
    start: dict[str, Array]

    def added(self, algebra: Algebra, inputs: Mapping[str, Sequence[Tensor]]) -> Tensor:
        """The quasi-likelihoods and the normal term, in a library's own operations."""
        xp = algebra.xp
        distance: Tensor = self.offset
        for reading in self.readings:
            values = inputs[reading.name][reading.place].ravel()[reading.elements]
            change = reading.scale.distance(xp, values, reading.origin)
            distance = xp.dot(reading.matrix, change) + distance
        total = -0.5 * (distance**2).sum()
        for working in self.working:
            (mu,) = inputs[working.outcome.name]
            total += self.power * working.expression(algebra, mu)
        return total


def readings_of(inputs: Sequence[Moving], matrix: Array) -> list[Reading]:
    """The readings whose sum is `matrix` times the distance along the tangents' directions."""
    chosen = [_representatives(each) for each in inputs]
    designs = [
        each.tangents.reshape(len(each.tangents), -1)[:, elements] * root_weights
        for each, (elements, root_weights) in zip(inputs, chosen, strict=True)
    ]
    design = np.hstack(designs).T
    lengths = np.linalg.norm(design, axis=0)
    solver = matrix / lengths @ np.linalg.pinv(design / lengths)
    parts = np.split(solver, np.cumsum([each.shape[1] for each in designs])[:-1], axis=1)
    readings = []
    for each, (elements, root_weights), part in zip(inputs, chosen, parts, strict=True):
        origin = each.values.ravel()[elements]
        readings.append(
            Reading(each.name, each.place, each.scale, elements, origin, part * root_weights)
        )
    return readings


def _representatives(moving: Moving) -> tuple[Array, Array]:
    """Flat elements that can stand for all in least squares, and the roots of their weights."""
    width = moving.values.shape[-1] if moving.scale.whole_rows else 1
    tangents = moving.tangents.reshape(len(moving.tangents), -1, width)
    lengths = np.linalg.norm(tangents, axis=(1, 2))
    tangents = tangents[lengths > 0] / lengths[lengths > 0, None, None]
    weights = moving.scale.weights(moving.values).reshape(-1, width)[:, 0]

    # Rows with the same derivatives, as at one dose, are one row with their total weight.
    irregular = np.random.default_rng(0).normal(size=(len(tangents), width))
    keys = np.einsum("drw,dw->r", tangents, irregular)
    _, rows, copies = np.unique(keys, return_index=True, return_inverse=True)
    weights = np.bincount(copies, weights)
    most = max(LEAST_ROWS, ROWS_PER_DIRECTION * len(tangents))
    if len(rows) > most:
        kept, chances = _sampled(tangents[:, rows] * np.sqrt(weights)[:, None], most)
        rows = rows[kept]
        weights = weights[kept] / chances
    order = np.argsort(rows)
    elements = (rows[order, None] * width + np.arange(width)).ravel()
    return elements, np.sqrt(weights[order]).repeat(width)


def _sampled(tangents: Array, count: int) -> tuple[Array, Array]:
    """About `count` rows, at even steps through their leverage, and the chance that each had."""
    width = tangents.shape[2]
    basis, spreads, _ = np.linalg.svd(tangents.reshape(len(tangents), -1).T, full_matrices=False)
    basis = basis[:, spreads > RANK_TOLERANCE * spreads[0]]
    leverages = np.square(basis).sum(axis=1).reshape(-1, width).sum(axis=1)
    chances = np.minimum(count * leverages / leverages.sum(), 1)
    kept = np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0) > 0
    pivots = qr(basis.T, mode="r", pivoting=True)[1]
    kept[pivots[: basis.shape[1]] // width] = True  # These alone determine every direction.
    return np.flatnonzero(kept), chances[kept]
