"""The elements of θ that the likelihood tells apart, and how its inputs move with them."""

from dataclasses import dataclass

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.ppl.calibration.pilot import Pilot
from gee.ppl.calibration.program import Inputs

REDUNDANT = 1e-9  # The share of a derivative's length that the axes before it may leave,
ROUNDINGS = 100  # or so many rounding errors if that is more.
LOADED = 1e-3


@dataclass(frozen=True, eq=False)
class Axes:
    """A horseshoe's coefficient, with its scales, is one axis; a prior's own sd is none.

    Attributes:
        elements: The position in θ of each axis.
        tangents: For each input, its derivatives along the axes, or None if it is constant.
        to_theta: The least change in θ that makes a given move along the axes, as (θ, axis).
        shared: Marks the axes that other elements of θ move too.
    """

    elements: Array
    inputs: Inputs
    tangents: dict[str, list[Array | None]]
    to_theta: Array
    shared: Array


def find_axes(pilot: Pilot) -> Axes:
    program = pilot.program
    sizes = np.array(list(program.sizes.values()))
    # Long variables come first, so that a scale that they share is the one left over.
    order = np.argsort(-sizes.repeat(sizes), kind="stable")
    candidates = order[pilot.free[order]]
    inputs, slopes = _jacobians(pilot, candidates)
    stacked = [each.reshape(len(candidates), -1) for each in slopes.values()]
    if not stacked:
        raise DataError("The likelihood does not depend on any of the model's variables.")
    triangle = np.linalg.qr(np.hstack(stacked).T, mode="r")
    if not np.isfinite(triangle).all():
        raise DataError(
            "The model's means have no finite derivative at the posterior mode, as with a power "
            "or a log of a dose of zero. Write them so that they have one in every row."
        )
    lengths = np.linalg.norm(triangle, axis=0)
    lengths[lengths == 0] = 1
    columns = triangle / lengths
    chosen = _independent(columns, max(REDUNDANT, ROUNDINGS * program.epsilon))
    loadings = np.linalg.lstsq(columns[:, chosen], columns)[0]
    to_theta = np.zeros((len(pilot.theta), len(chosen)))
    to_theta[candidates] = np.linalg.pinv(loadings) * lengths[chosen] / lengths[:, None]
    tangents = {
        name: [
            slopes[name, at][chosen] if (name, at) in slopes else None for at in range(len(each))
        ]
        for name, each in inputs.items()
    }
    shared = (np.abs(np.delete(loadings, chosen, axis=1)) > LOADED).any(axis=1)
    return Axes(candidates[chosen], inputs, tangents, to_theta, shared)


def _jacobians(pilot: Pilot, elements: Array) -> tuple[Inputs, dict[tuple[str, int], Array]]:
    """The inputs, and the derivatives of those that move, by name and place."""
    inputs: Inputs = {}
    jacobians: dict[tuple[str, int], Array] = {}
    for row, element in enumerate(elements):
        direction = 1.0 * (np.arange(len(pilot.theta)) == element)
        inputs, slopes = pilot.program.inputs(pilot.theta, direction)
        for name, each in slopes.items():
            for place, slope in enumerate(each):
                if not slope.any():
                    continue
                if (name, place) not in jacobians:
                    jacobians[name, place] = np.zeros((len(elements), *slope.shape))
                jacobians[name, place][row] = slope
    return inputs, jacobians


def _independent(columns: Array, tolerance: float) -> list[int]:
    """The unit columns that do not follow from those before them."""
    chosen = []
    basis = np.empty((len(columns), 0))
    for index, column in enumerate(columns.T):
        for _ in range(2):  # The second pass removes the rounding error of the first.
            column = column - basis @ (basis.T @ column)
        if (left := np.linalg.norm(column)) > tolerance:
            chosen.append(index)
            basis = np.column_stack([basis, column / left])
    return chosen
