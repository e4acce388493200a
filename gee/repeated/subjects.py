"""A block's subjects on the grid of visits, where those with one pattern share their matrices."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gee.base.arrays import Array, spans
from gee.base.parts import Parts
from gee.data.blocks import Block
from gee.repeated.matrices import Matrices

CHUNK_VALUES = 1_000_000


@dataclass(frozen=True, eq=False)
class Subjects:
    """Some subjects of one arm, at `codes` in a partition's `labels`.

    Attributes:
        columns: The design and then a residual, as (subject, visit, column), times the root of
            any weights. They are zero at a missed visit.
        seen: The distinct patterns, as (pattern, visit).
        pattern: Each subject's.
        counts: The number of subjects with each, as often as they count in resampling.
    """

    labels: pd.Index
    codes: Array
    arm: int
    columns: Array
    seen: Array
    pattern: Array
    counts: Array


def arms_of(block: Block) -> Array:
    """Each cell's arm. With several, z has an indicator for each."""
    return np.zeros(len(block.y), int) if block.z is None else block.z.argmax(axis=0)


def visits_of(block: Block, matrices: Matrices) -> Array:
    """Each cell's place among the matrices' visits."""
    return np.searchsorted(matrices.used, block.layout.unfold(block.layout.positions))


def on_visits(
    blocks: Parts[Block], matrices: Matrices, origin: Array, span: Array | None = None
) -> Parts[Subjects]:
    """With the residuals at θ = `origin`, and the design along `span` if it is given."""
    n_visits = len(matrices.used)

    def arrange(block: Block) -> list[Subjects]:
        layout = block.layout
        residuals = residuals_at(block, origin)
        cells = np.vstack([block.x if span is None else span.T @ block.x, residuals])
        if (scale := block.scale()) is not None:
            cells *= scale
        cells = layout.fold(cells).T
        visits = layout.fold(visits_of(block, matrices)).T
        arms = layout.fold(arms_of(block))[0]

        def some(members: Array) -> Subjects:
            subject, row = np.nonzero(layout.present.T[members])
            source = members[subject], row
            columns = np.zeros((len(members), n_visits, cells.shape[2]))
            columns[subject, visits[source]] = cells[source]
            seen = np.zeros((len(members), n_visits), bool)
            seen[subject, visits[source]] = True
            patterns, pattern = distinct_patterns(seen)
            counts = np.bincount(pattern, block.copies()[members])
            arm = int(arms[members[0]])
            codes = block.clusters[members]
            return Subjects(block.labels, codes, arm, columns, patterns, pattern, counts)

        chunk = CHUNK_VALUES // (n_visits * max(n_visits, cells.shape[2]))
        by_arm = [np.flatnonzero(arms == arm) for arm in np.unique(arms)]
        return [some(members[part]) for members in by_arm for part in spans(len(members), chunk)]

    return blocks.flat_map(arrange).keep()


def distinct_patterns(seen: Array) -> tuple[Array, Array]:
    """The distinct rows of (subject, visit), and which one each subject has."""
    keys = seen @ (1 << np.arange(seen.shape[1], dtype=np.int64))
    _, examples, pattern = np.unique(keys, return_index=True, return_inverse=True)
    return seen[examples], pattern


def inverse_roots(matrices: Array, seen: Array) -> Array:
    """Lower-triangular roots of the inverses over the visits seen, with zero at the others."""
    both = seen[..., :, None] & seen[..., None, :]
    padded = np.where(both, matrices, np.eye(seen.shape[-1]))
    return np.linalg.inv(np.linalg.cholesky(padded)) * both


def residuals_at(block: Block, theta: Array) -> Array:
    return block.y - theta @ block.x - (0 if block.offset is None else block.offset)
