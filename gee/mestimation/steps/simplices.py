"""The root of any equations with steps, by Merrill's algorithm.

Space is cut into simplices, on which the equations are taken as linear. A chain of simplices leads
from the root of x = 0 on one layer to that of the equations on another. The search then starts
again there on a finer mesh. It needs no derivative, so jumps do not mislead it.
"""

from collections.abc import Callable

import numpy as np

from gee.base.arrays import EPSILON, Array
from gee.base.errors import ConvergenceError
from gee.base.progress import track
from gee.mestimation.equations.search import Search
from gee.mestimation.steps.crossing import Crossing, Total

REFINEMENT = 4.0
GOOD_ENOUGH = 1e-4  # Of the first mesh. Rounding may break the chain on a finer one.
PIVOT = 1e-9  # The least share of a vertex in a new one, for it to be replaced.


def by_simplices(
    total: Total, start: Array, axes: Array, inverse: Array, tolerance: float, search: Search
) -> Crossing:
    """Where `total` crosses zero.

    Args:
        axes: The first mesh, as columns.
        inverse: The inverse of about the slope of `total` along those axes.
        tolerance: The last mesh, as a share of the first.
    """
    size = len(start)
    # This makes the simplices about as wide in every direction.
    shape = np.eye(size) - (1 - (size + 1) ** -0.5) / size
    inverse = np.linalg.solve(shape, inverse)
    axes = axes @ shape
    rounding = 4 * EPSILON * (np.abs(np.linalg.inv(axes)) @ np.abs(start)).max()
    n_meshes = 1 + int(-np.log(min(max(tolerance, rounding), 1)) / np.log(REFINEMENT))
    crossing = Crossing.at(start)
    for level in track(range(n_meshes), "Solving", search.progress):
        mesh = REFINEMENT**-level
        centre = crossing.theta

        def values(position: Array, centre: Array = centre, mesh: float = mesh) -> Array:
            return inverse @ total(centre + mesh * axes @ position)

        try:
            positions, shares = _follow(values, size, search.max_iter * (size + 1) ** 2)
        except ConvergenceError:
            if mesh < GOOD_ENOUGH:
                break
            raise
        crossing = Crossing(centre + mesh * positions @ axes.T, shares)
    return crossing


def _follow(values: Callable[[Array], Array], size: int, max_pivots: int) -> tuple[Array, Array]:
    """The vertices of a simplex that holds a root, and the shares of them that make it.

    A vertex is a point of the integer grid, with its layer last. Each is one step past the one
    before it (Freudenthal's triangulation).
    """
    vertices = list(np.tri(size + 2, size + 1, -1))
    centre = np.mean(vertices[:-1], axis=0)[:size]

    def column(vertex: Array) -> Array:
        position = vertex[:size] - centre
        return np.append(1, values(position) if vertex[size] else position)

    new = size + 1
    holders = vertices[:-1]  # The vertices whose columns average to (1, 0, …, 0).
    columns = np.array([column(vertex) for vertex in holders]).T
    for _ in range(max_pivots):
        entering = column(vertices[new])
        if not np.isfinite(entering).all():
            break
        try:
            inverse = np.linalg.inv(columns)
        except np.linalg.LinAlgError:
            break
        parts = inverse @ entering
        room = np.where(parts > PIVOT, inverse[:, 0] / parts, np.inf)
        place = int(room.argmin())
        leaving = next(at for at, vertex in enumerate(vertices) if vertex is holders[place])
        holders[place] = vertices[new]
        columns[:, place] = entering
        if leaving == 0 and vertices[1][size]:
            shares = inverse[:, 0] - room[place] * parts
            shares[place] = room[place]
            return np.array(holders)[:, :size] - centre, shares
        if leaving == size + 1 and not vertices[size][size]:  # It has led back to the first layer.
            break
        new = _reflect(vertices, leaving)
    raise ConvergenceError("No simplex holds a root.")


def _reflect(vertices: list[Array], leaving: int) -> int:
    """Replace a vertex by the one across the opposite face, and return the new one's place."""
    last = len(vertices) - 1
    if leaving == 0:
        vertices.append(vertices[last] + vertices[1] - vertices[0])
        del vertices[0]
        return last
    if leaving == last:
        vertices.insert(0, vertices[0] + vertices[last - 1] - vertices[last])
        del vertices[-1]
        return 0
    vertices[leaving] = vertices[leaving - 1] + vertices[leaving + 1] - vertices[leaving]
    return leaving
