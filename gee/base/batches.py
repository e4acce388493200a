"""Linear algebra on many small matrices at once, whose last axis runs over a batch's members."""

import numpy as np

from gee.base.arrays import Array

MAX_CONDITION = 1e7


def member_gram(columns: Array) -> Array:
    """The inner products of (column, ..., member), as (column, column, member)."""
    cells = columns.reshape(len(columns), -1, columns.shape[-1])
    products = np.empty((len(cells), len(cells), cells.shape[-1]))
    for index, column in enumerate(cells):
        np.einsum("pnb,nb->pb", cells[index:], column, out=products[index, index:])
        products[index:, index] = products[index, index:]
    return products


def inverse_roots(matrices: Array) -> Array:
    """`inverse_root` of each member's matrix, with NaN where that is nearly singular."""
    size = len(matrices)
    identity = np.broadcast_to(np.eye(size)[:, :, None], matrices.shape)
    both = np.concatenate([matrices, identity], axis=1)
    for index in range(size):
        both[index] /= np.sqrt(both[index, index])
        both[index + 1 :] -= both[index, index + 1 : size, None] * both[index]
    roots = both[:, size:]
    condition = np.einsum("ppb->b", matrices) * np.einsum("pqb,pqb->b", roots, roots)
    return np.where(condition < MAX_CONDITION, roots, np.nan)


def solve_by_roots(roots: Array, right: Array) -> Array:
    """A⁻¹ times (parameter, member), from the `inverse_roots` of A."""
    return np.einsum("qpb,qb->pb", roots, np.einsum("qpb,pb->qb", roots, right))
