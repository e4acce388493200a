"""Local odds ratios, estimated by maximum likelihood on the tables of each pair of visits."""

from collections.abc import Callable
from functools import partial

import numpy as np

from gee.base.arrays import Array, gram
from gee.base.errors import ConvergenceError
from gee.correlation.odds_ratios import LocalOddsRatios, joint_table
from gee.data.blocks import Block

MAX_VISITS = 30  # Beyond this, all pairs of rows share one table.
MAX_LOG_ODDS_RATIO = 12.0  # Between the two most distant categories.
EMPTY_CELL = 1e-4  # The share of an independent table that is added where a cell is empty.
EMPTY_CELL_OF_A_PAIR = 1e-6  # One pair of visits often has an empty cell, so this adds less.
TABLE_TOLERANCE = 1e-12
SEARCH_TOLERANCE = 1e-14
BRACKETS = (0.125, 0.25, 0.5, 1)  # As shares of the limit.
SPARSE = 0.1  # A cell, beside the average, whose log can mislead the first start.
MAX_SCORE = 3
MAX_POLISH = 1e-2

Misfit = Callable[[Array], tuple[float, Array]]


def tabulate(structure: LocalOddsRatios, categories: int, block: Block) -> Array:
    """The weighted counts of pairs of rows, as (visit, category, visit, category)."""
    layout = block.layout
    visits = len(structure.outline.visits) if structure.axis else 1
    if visits > MAX_VISITS:
        visits = 1
    width = len(layout.sizes)
    counted = block.root_copies().ravel()
    slots = layout.fold(block.y) + (layout.positions * categories if visits > 1 else 0)
    cells = (slots * width + np.arange(width)).ravel()
    grid = np.bincount(cells, counted, visits * categories * width).reshape(-1, width)
    own = np.bincount(slots.ravel(), counted**2, visits * categories)
    return (gram(grid) - np.diag(own)).reshape(visits, categories, visits, categories)


def estimate_log_odds(counts: Array, structure: LocalOddsRatios) -> Array:
    """The exponent of the tables, as (category, category, class of pairs)."""
    first, second = np.triu_indices(len(counts))
    repeats = np.where(first == second, 2, 1)[:, None, None]
    tables = np.round(counts[first, :, second] / repeats, 9)
    by_pair = structure.pairs.by_visit and len(counts) > 1
    classes = tables[first < second, None] if by_pair else [tables]
    filling = EMPTY_CELL_OF_A_PAIR if by_pair else EMPTY_CELL
    return np.stack([_shared_by(each, structure, filling) for each in classes], axis=2)


def _shared_by(tables: Array, structure: LocalOddsRatios, filling: float) -> Array:
    """The one exponent of these tables, which are (table, category, category)."""
    tables = tables[tables.sum(axis=(1, 2)) > 0].transpose(1, 2, 0)
    if not tables.size:
        return np.zeros(tables.shape[:2])
    tables = tables / tables.sum()
    if (tables.sum(axis=2) == 0).any():  # An empty cell can make an odds ratio infinite.
        independent = tables.sum(axis=1)[:, None] * tables.sum(axis=0) / tables.sum(axis=(0, 1))
        tables = tables + filling * independent
    misfit = partial(_misfit, tables)
    if not structure.ordinal:
        return _free_scores(misfit, len(tables), _starts(tables))
    even = _even_scores(misfit, len(tables))
    if structure.uniform or not even.any():
        return even
    # Chance can favour scores that jumble ordered categories, so they move on from even ones.
    start = (even[0] / np.sqrt(np.abs(even[0, 0]))).clip(-2, 2)
    return _free_scores(misfit, len(tables), [(start, np.sign(even[0, 0]))])


def excess(log_odds: Array, ordinal: bool) -> Array:
    """Each class's strongest association, as a multiple of the most that is used."""
    diagonal = np.diagonal(log_odds).T
    strongest = np.abs(diagonal[:, None] + diagonal - 2 * log_odds).max(axis=(0, 1))
    return strongest / (MAX_LOG_ODDS_RATIO * (len(log_odds) - 1 if ordinal else 1))


def _misfit(tables: Array, log_odds: Array) -> tuple[float, Array]:
    """Minus the log-likelihood, and its gradient."""
    fitted = joint_table(log_odds, tables.sum(axis=1), tables.sum(axis=0), TABLE_TOLERANCE)
    logs = np.log(np.where(tables > 0, fitted, 1))
    return -np.sum(tables * logs), fitted.sum(axis=2) - tables.sum(axis=2)


def _even_scores(misfit: Misfit, size: int) -> Array:
    from scipy.optimize import brentq  # Slow to import.

    spaced = np.arange(size) - (size - 1) / 2
    shape = np.outer(spaced, spaced)

    def slope(strength: float) -> float:
        return np.sum(misfit(strength * shape)[1] * shape)

    # Tables with a strong association are slow to fit, so the bracket widens only as needed.
    reach = 1.01 * MAX_LOG_ODDS_RATIO / (size - 1)
    direction = 1 if slope(0) < 0 else -1
    near = 0.0
    for far in direction * reach * np.array(BRACKETS):
        if slope(far) * direction > 0:
            return brentq(slope, near, far, xtol=SEARCH_TOLERANCE) * shape
        near = far
    return near * shape


def _free_scores(misfit: Misfit, size: int, starts: list[tuple[Array, float]]) -> Array:
    from scipy import optimize  # Slow to import.

    centring = np.eye(size) - 1 / size

    def objective(scores: Array, sign: float) -> tuple[float, Array]:
        value, gradient = misfit(sign * np.outer(scores, scores))
        return value, sign * (gradient + gradient.T) @ scores

    bounds = [(-MAX_SCORE, MAX_SCORE)] * size
    search = partial(optimize.minimize, objective, jac=True, bounds=bounds, tol=SEARCH_TOLERANCE)
    fits = [(search(start, (sign,)), sign) for start, sign in starts]
    if not fits:
        return np.zeros((size, size))
    best, sign = min(fits, key=lambda fit: fit[0].fun)
    if not np.isfinite(best.fun):
        raise ConvergenceError("The odds ratios cannot be estimated. Use corr='independence'.")
    # Function values stop improving at eight digits; the gradient's root gives the rest.
    polished = optimize.root(lambda u: objective(u, sign)[1] + u.mean(), best.x - best.x.mean())
    close = np.abs(centring @ (polished.x - best.x)).max() < MAX_POLISH
    scores = centring @ (polished.x if close else best.x)
    return sign * np.outer(scores, scores)


def _starts(tables: Array) -> list[tuple[Array, float]]:
    """Scores and signs from the leading eigenvectors, which ignore how categories are labelled."""
    pooled = tables.sum(axis=2)
    additions = [1e-3] if (pooled + pooled.T).min() > SPARSE / pooled.size else [1e-3, 1.0]
    smoothed = [pooled + pooled.T + added / pooled.size for added in additions]
    return [each for table in smoothed for each in _leading(table)]


def _leading(table: Array) -> list[tuple[Array, float]]:
    centring = np.eye(len(table)) - 1 / len(table)
    rough = centring @ np.log(table) @ centring
    values, vectors = np.linalg.eigh(rough)
    leading = np.flatnonzero(np.abs(values) >= max(0.2 * np.abs(values).max(), 1e-9))
    scores = (vectors * np.sqrt(np.abs(values))).clip(-2, 2)
    return [(scores[:, index], np.sign(values[index])) for index in leading]
