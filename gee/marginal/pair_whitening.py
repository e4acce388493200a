"""Whitening where the correlation of two rows depends on their means, so each cluster has its own.

A row has one or more standardised residuals, which are uncorrelated with each other. Columns are
(column, residual × row, cluster). A matrix that is not positive definite raises `LinAlgError`.
"""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg import solve_triangular

from gee.base.arrays import Array, spans
from gee.correlation.layout import Layout

CHUNK_VALUES = 100_000  # In the matrices of the clusters that are taken together.
LARGE_CLUSTER = 100  # The rows from which a few landmarks are quicker than every pair.
FIRST_LANDMARKS = 12
MAX_RANK = 1_000
MAX_DENSE = 5_000  # The side of a matrix.
PROBES = 4
ACCURACY = 1e-9  # Of each correlation.
NEGLIGIBLE = 1e-13  # An eigenvalue, as a share of the largest.
SAME_MEANS = 1e-24  # A squared distance.

# From two arrays of a block's cells to their correlations, as (residual, residual, pair).
Between = Callable[[Array, Array], Array]


def whiten(columns: Array, layout: Layout, between: Between, places: Array | None) -> Array:
    """The columns times a root of each cluster's R⁻¹, in place.

    `places` are (coordinate, cell), if the correlation is a smooth function of those alone.
    """
    depth = columns.shape[1] // layout.height
    if places is None or layout.height < LARGE_CLUSTER:
        for part, matrices in dense_matrices(layout, depth, between):
            columns[..., part] = _by_cholesky(matrices, columns[..., part])
        return columns
    cells = cell_numbers(layout)
    for cluster, size in enumerate(layout.sizes):
        real = np.flatnonzero(np.tile(layout.present[:, cluster], depth))
        own = columns[:, real, cluster]
        columns[:, real, cluster] = _by_landmarks(own, cells[:size, cluster], between, places)
    return columns


def cell_numbers(layout: Layout) -> Array:
    """As (row, cluster)."""
    return layout.fold(np.arange(layout.height * len(layout.sizes)))


def dense_matrices(layout: Layout, depth: int, between: Between) -> Iterator[tuple[slice, Array]]:
    """Some clusters at a time, and their matrices with the clusters on the last axis."""
    cells = cell_numbers(layout)
    for part in spans(len(layout.sizes), CHUNK_VALUES // (depth * layout.height) ** 2):
        yield part, _matrices(cells[:, part], layout.present[:, part], depth, between)


def _matrices(cells: Array, present: Array, depth: int, between: Between) -> Array:
    height, width = cells.shape
    first, second = np.triu_indices(height, 1)
    pairs = between(cells[first].ravel(), cells[second].ravel())
    pairs = pairs.reshape(depth, depth, len(first), width)
    pairs *= present[second]
    matrices = np.zeros((depth, height, depth, height, width))
    matrices[:, first, :, second] = pairs.transpose(2, 0, 1, 3)
    matrices[:, second, :, first] = pairs.transpose(2, 1, 0, 3)
    square = matrices.reshape(depth * height, depth * height, width)
    square[np.diag_indices(depth * height)] = 1
    return square


def _by_cholesky(matrices: Array, columns: Array) -> Array:
    """L⁻¹z with LLᵀ each matrix. Clusters are on the last axis of both."""
    size, _, count = matrices.shape
    if count == 1:
        root = np.linalg.cholesky(matrices[..., 0])
        solved = solve_triangular(root, columns[..., 0].T, lower=True, check_finite=False)
        return solved.T[..., None]
    if count < size:
        return np.linalg.solve(np.linalg.cholesky(matrices.T), columns.T).T
    # For many small matrices, Cholesky's steps across all at once beat a LAPACK call for each.
    work = np.concatenate([matrices, columns])
    for step in range(size):
        column = work[step:, step]
        column -= np.einsum("rik,ik->rk", work[step:, :step], work[step, :step])
        if column[0].min() <= 0:
            raise np.linalg.LinAlgError("not positive definite")
        column /= np.sqrt(column[0])
    return work[size:]


def _by_landmarks(columns: Array, cells: Array, between: Between, places: Array) -> Array:
    """One cluster's (column, residual × row), whitened in time that is linear in its rows.

    R is a block for each row plus K, the correlation that any two rows with those means would
    have. K is smooth, so its columns at a few landmark rows give all of it (Nyström's method).
    """
    size = len(cells)
    depth = columns.shape[1] // size
    low_rank = _low_rank(cells, depth, between, places[:, cells])
    if low_rank is None:
        if depth * size > MAX_DENSE:  # Only an association that is close to perfect is so rough.
            raise np.linalg.LinAlgError("nearly singular")
        matrix = _matrices(cells[:, None], np.ones((size, 1), bool), depth, between)
        return _by_cholesky(matrix, columns[..., None])[..., 0]
    factor, signs = low_rank
    by_row = factor.reshape(depth, size, -1).swapaxes(0, 1)
    roots = np.linalg.inv(np.linalg.cholesky(np.eye(depth) - by_row * signs @ by_row.mT))
    scaled = (roots @ columns.reshape(-1, depth, size).T).T.reshape(columns.shape)
    axes, triangle = np.linalg.qr((roots @ by_row).swapaxes(0, 1).reshape(factor.shape))
    values, vectors = np.linalg.eigh(triangle * signs @ triangle.T)
    if values.min(initial=0) <= -1:
        raise np.linalg.LinAlgError("not positive definite")
    shrink = vectors * (1 - 1 / np.sqrt(1 + values)) @ vectors.T
    return scaled - scaled @ axes @ shrink @ axes.T


def _low_rank(
    cells: Array, depth: int, between: Between, places: Array
) -> tuple[Array, Array] | None:
    """F and signs with K = F·signs·Fᵀ, or None if that takes too many landmarks to pay."""
    size = len(cells)
    count = FIRST_LANDMARKS
    while count <= min(size // 4, MAX_RANK // depth):
        chosen = _far_apart(places, count + PROBES)
        pairs = between(cells.repeat(len(chosen)), np.tile(cells[chosen], size))
        pairs = (
            pairs.reshape(depth, depth, size, -1).swapaxes(1, 2).reshape(depth * size, depth, -1)
        )
        rows = np.arange(depth)[:, None] * size + chosen
        known = pairs[..., :count].reshape(depth * size, -1)
        values, vectors = np.linalg.eigh(known[rows[:, :count].ravel()])
        kept = np.abs(values) > NEGLIGIBLE * max(np.abs(values).max(), 1)
        factor = known @ (vectors[:, kept] / np.sqrt(np.abs(values[kept])))
        signs = np.sign(values[kept])
        # The probes are the rows that lie farthest from every landmark.
        implied = factor * signs @ factor[rows[:, count:].ravel()].T
        errors = implied - pairs[..., count:].reshape(implied.shape)
        if np.abs(errors).max(initial=0) < ACCURACY:
            return factor, signs
        count *= 2
    return None


def _far_apart(places: Array, count: int) -> Array:
    """Up to `count` distinct places, each the farthest from those before it."""
    chosen = [int(places[0].argmin())]
    nearest = np.full(places.shape[1], np.inf)
    while len(chosen) < count:
        nearest = np.minimum(nearest, np.square(places - places[:, chosen[-1:]]).sum(axis=0))
        if nearest.max() < SAME_MEANS:
            break
        chosen.append(int(nearest.argmax()))
    return np.array(chosen)
