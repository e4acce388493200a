"""Well-conditioned columns for the solver, and collinear ones by name."""

from dataclasses import replace

import numpy as np
from scipy.linalg import solve_triangular

from gee.base.arrays import Array, gram
from gee.base.errors import DataError, listing
from gee.base.parts import Parts
from gee.data.blocks import Block
from gee.formula.design import Design

WELL_CONDITIONED = 1e-4  # The smallest eigenvalue of the scaled Gram matrix that is left alone.
COLLINEAR = 1e-10  # The share of a column's length that the earlier ones must leave unexplained.
INVOLVED = 1e-6  # The share of it from which another column is named as a partner.
MODERATE = 1e30  # Lengths within this factor of one have products that stay in range.
SINGLE_ROUNDING = 6e-8
DOUBLE_ROUNDING = 1e-14


def condition(blocks: Parts[Block], design: Design) -> tuple[Parts[Block], Array, Array]:
    """Blocks fit for Gram products, the basis T with β = Tθ, and their columns' mean products.

    Gram products square the condition number, so columns such as year and year² are centred and
    orthogonalised first.
    """
    products, count = blocks.total(lambda b: (gram(_real(b)), np.count_nonzero(b.observed())))
    width = len(products)
    lengths = np.sqrt(np.diag(products))
    if not np.isfinite(products).all():
        raise DataError(
            f"{design.names[np.isfinite(lengths).argmin()]} has values too large to square. "
            "Correct them, or divide the column by a power of ten."
        )
    moderate = lengths.min() > 1 / MODERATE and lengths.max() < MODERATE
    if moderate and np.linalg.eigvalsh(products / np.outer(lengths, lengths))[0] > WELL_CONDITIONED:
        return blocks, np.eye(width), products / count
    centre = products[:, :1] / count * design.has_intercept
    centre[0] = 0
    stacked = blocks.total(lambda b: _Triangle(_real(b, centre).T))
    _refuse_collinear(stacked.matrix, lengths, design)
    basis = solve_triangular(stacked.matrix, np.eye(width)) * np.sqrt(count)
    basis *= np.sign(np.diag(basis))
    rotation = basis.T.copy()
    in_place = not blocks.distributed  # A scheduler may run a task twice.

    def rotate(block: Block) -> Block:
        out = block.x if in_place else None
        return replace(block, x=np.matmul(rotation, block.x - centre, out=out))

    basis[0] -= centre[:, 0] @ basis
    return blocks.map(rotate).keep(), basis, np.eye(width)


def _real(block: Block, centre: Array | None = None) -> Array:
    x = block.x if centre is None else block.x - centre
    return x * block.observed() if block.layout.padded else block.only_observed(x)


class _Triangle:
    """The R of a QR decomposition. Adding two gives that of their rows together."""

    def __init__(self, rows: Array) -> None:
        self.matrix = np.zeros((rows.shape[1],) * 2)
        self.matrix[: len(rows)] = np.linalg.qr(rows, mode="r")

    def __add__(self, other: "_Triangle") -> "_Triangle":
        return _Triangle(np.vstack([self.matrix, other.matrix]))


def _precision(design: Design) -> Array:
    """Each column's relative rounding error. Stata and polars often hold single precision."""
    dtypes = [getattr(design.templates.get(name), "dtype", None) for name in design.names]
    return np.array(
        [SINGLE_ROUNDING if dtype == np.float32 else DOUBLE_ROUNDING for dtype in dtypes]
    )


def _refuse_collinear(triangle: Array, raw_lengths: Array, design: Design) -> None:
    names = design.names
    lengths = np.linalg.norm(triangle, axis=0)
    # Centring cannot remove the rounding error that a column had at its full size.
    rounding = _precision(design) * raw_lengths
    noise = np.maximum(COLLINEAR * lengths, rounding)
    dependent = (np.abs(np.diag(triangle)) <= noise) | (raw_lengths == 0)
    first = int(dependent.argmax())
    if not dependent.any():
        amplified = np.abs(solve_triangular(triangle, np.eye(len(names)))).T @ rounding
        if amplified.max() < 1:
            return
        first = int((amplified >= 1).argmax())
    if raw_lengths[first] == 0:
        raise DataError(
            f"The column {names[first]!r} is zero in every row used, so it is collinear "
            f"with the rest. {_remedy(design, first)}"
        )
    weights = np.linalg.solve(triangle[:first, :first], triangle[:first, first])
    partners = np.flatnonzero(np.abs(weights) * lengths[:first] > INVOLVED * lengths[first])
    if lengths[first] <= noise[first]:
        partners = np.array([0])
    raise DataError(
        f"The column {names[first]!r} is collinear with {listing(np.array(names)[partners])} in "
        f"the rows used, so their effects cannot be told apart. {_remedy(design, first)}"
    )


def _remedy(design: Design, column: int) -> str:
    """What to do about a dependent column, which may come from an empty cell of an interaction."""
    term = design.column_terms[column]
    factors = [text for text in term if design.codings[text].levels is not None]
    if len(factors) < 2:
        return "Remove one of them, or merge levels."
    variables = design.formula.columns_in(factors)
    cells = " + ' / ' + ".join(f"data[{name!r}].astype(str)" for name in variables)
    return (
        f"If some levels of {' and '.join(factors)} never occur together, use one factor of the "
        f"cells that do: set data['cell'] = {cells}, and write cell for {' * '.join(factors)}."
    )
