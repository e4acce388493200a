"""Array types and the few linear-algebra steps that several layers share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

Array = NDArray[Any]
Seed = (
    int
    | Sequence[int]
    | np.random.SeedSequence
    | np.random.BitGenerator
    | np.random.Generator
    | None
)
EPSILON = float(np.finfo(float).eps)
NEGLIGIBLE_EIGENVALUE = 1e-12  # As a share of the largest.


def inverse_root(matrix: Array) -> Array:
    """The lower-triangular W with W A Wᵀ = I. Its accuracy does not depend on units."""
    root, _ = lapack.dtrtri(np.linalg.cholesky(matrix), lower=1)
    return root


def matrix_power(matrix: Array, power: float) -> Array:
    """A power of a symmetric matrix, with zero along the eigenvalues that are only rounding."""
    values, vectors = np.linalg.eigh(matrix)
    kept = values > NEGLIGIBLE_EIGENVALUE * values[-1]
    return vectors[:, kept] * values[kept] ** power @ vectors[:, kept].T


def diagonal_scale(matrix: Array) -> Array:
    """What to divide rows and columns by for a unit diagonal; 1 where that is zero."""
    scale = np.sqrt(np.abs(np.diag(matrix)))
    scale[scale == 0] = 1
    return scale


def stretch_between(matrix: Array, target: Array) -> Array:
    """The S nearest to I, whatever the units, with S · matrix · Sᵀ = target."""
    scale = diagonal_scale(target)
    units = np.outer(scale, scale)
    root = matrix_power(target / units, 0.5)
    whiten = matrix_power(target / units, -0.5)
    stretch = root @ matrix_power(whiten @ (matrix / units) @ whiten, -0.5) @ whiten
    return scale[:, None] * stretch / scale


def flatten(columns: Array) -> Array:
    """(column, row, cluster) as (column, cell), in memory order so that nothing is copied."""
    if columns.strides[1] < columns.strides[2]:
        columns = columns.transpose(0, 2, 1)
    return columns.reshape(len(columns), -1)


def rotate(matrix: Array, columns: Array) -> Array:
    """`matrix` times the first axis of (column, row, cluster), in one product."""
    _, height, width = columns.shape
    cells = matrix @ flatten(columns)
    if columns.strides[1] < columns.strides[2]:
        return cells.reshape(-1, width, height).swapaxes(1, 2)
    return cells.reshape(-1, height, width)


def gram(columns: Array) -> Array:
    """The inner products of the rows of a (column, cell) array."""
    return np.dot(columns, columns.T)  # For a small result, `@` holds the interpreter lock.


def quadratic_forms(rows: Array, matrix: Array) -> Array:
    """cᵀ A c for each row c."""
    forms = np.empty(len(rows))
    for part in spans(len(rows), max(100_000 // max(len(matrix), 1), 256)):  # In cache.
        np.einsum("ij,ij->i", rows[part] @ matrix, rows[part], out=forms[part])
    return forms


def spans(length: int, step: int) -> list[slice]:
    """Consecutive slices of at most `step` that cover `length`."""
    step = max(step, 1)
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]
