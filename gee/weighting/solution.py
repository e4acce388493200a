"""A marginal model under probability weights."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from gee.base.arrays import Array, flatten, gram, rotate
from gee.base.parts import Largest, Parts
from gee.data.blocks import Block
from gee.marginal.equation import Equation, by_cluster
from gee.marginal.scoring import Control, Converged
from gee.marginal.solution import MarginalSolution
from gee.marginal.state import Point
from gee.sandwich.leverage import Clusters, Leverage, negligible_leverage
from gee.sandwich.weighted import WeightedRows
from gee.weighting.blocks import WeightedBlock


@dataclass(frozen=True, eq=False)
class Products:
    """With F the whitened D and G the whitened WD: ΣFᵀG, ΣGᵀG, and the largest ‖Fᵢ‖‖Gᵢ‖.

    They are along the `axes` of a solution whose `blocks` are `WeightedBlock`s.
    """

    equation: Equation
    point: Point
    axes: Array
    blocks: Parts[Block]
    slope: Array
    spread: Array
    largest: float

    @classmethod
    def of(cls, solution: MarginalSolution, blocks: Parts[Block]) -> "Products":
        at = solution.equation, solution.point, solution.axes
        slope, spread, largest = blocks.total(partial(_products, *at))
        return cls(*at, blocks, slope, spread, float(largest.value))

    def leverage(self, n_groups: int) -> Leverage:
        inverse = np.linalg.inv(self.slope)
        root = np.linalg.cholesky(inverse @ self.spread @ inverse.T)
        of_scores = np.linalg.solve(root, inverse)
        axes = self.axes @ root
        negligible = negligible_leverage(n_groups)
        clusters = partial(
            _clusters, self.equation, self.point, self.axes @ of_scores.T, axes, negligible
        )
        bound = 2 * self.largest * np.linalg.norm(of_scores, 2) * np.linalg.norm(root, 2)
        return Leverage(self.blocks.lazy_map(clusters), axes, axes, n_groups, bias_bound=bound)


class WeightedSolution(MarginalSolution):
    """A solution on `WeightedBlock`s, where Aᵢ = FᵢᵀGᵢ and a score has the variance GᵢᵀGᵢ."""

    def __init__(
        self, converged: Converged, control: Control, basis: Array, free: int | None = None
    ) -> None:
        super().__init__(converged, control, basis, free)
        self.model_based = None
        self.products = Products.of(self, self.equation.blocks)

    def own_leverage(self) -> Leverage:
        return self.products.leverage(self.n_groups)

    @property
    def inverse_slope(self) -> Array:
        """The inverse of DᵀV⁻¹WD, where `information` may only have its expectation."""
        return self.axes @ np.linalg.solve(self.products.slope, self.axes.T)

    def at(self, converged: Converged, free: int) -> MarginalSolution:
        return WeightedSolution(converged, self.control, self.basis, free)


class UnstatedSolution(MarginalSolution):
    """Weights of no stated kind are precisions, but the default covariance does not rely on it.

    `reinterpreted` are the same blocks, with those weights as probability weights.
    """

    def __init__(
        self, reinterpreted: Parts[Block], converged: Converged, control: Control, basis: Array
    ) -> None:
        super().__init__(converged, control, basis)
        self.reinterpreted = reinterpreted

    @cached_property
    def as_sampled(self) -> MarginalSolution:
        leverage = Products.of(self, self.reinterpreted).leverage(self.n_groups)
        sampled = copy(self)
        sampled.leverage = self.clustering.leverage(leverage)
        return sampled


def by_row(block: Block, values: Array, columns: Array) -> Array:
    """Values over cells, arranged as the rows of whitened `columns`, which categories multiply."""
    folded = block.layout.fold(values)
    repeats = columns.shape[1] // block.layout.height
    return folded if repeats == 1 else np.tile(folded, (repeats, 1))


def _whitened(equation: Equation, point: Point, block: Block) -> tuple[Array, Array]:
    """[F, y − μ] and [G, W(y − μ)] of one copy, whitened."""
    assert isinstance(block, WeightedBlock)
    plain, _ = equation.whitened(block.plain, point)
    if block.residual_weight is None:
        return plain, plain * by_row(block, block.probability_weight, plain)
    weighted, _ = equation.whitened(block.times_weight(), point)
    return plain, weighted


def _products(
    equation: Equation, point: Point, axes: Array, block: Block
) -> tuple[Array, Array, Largest]:
    plain, weighted = (rotate(axes.T, each[:-1]) for each in _whitened(equation, point, block))
    lengths = np.einsum("pmk,pmk->k", plain, plain) * np.einsum("pmk,pmk->k", weighted, weighted)
    if block.frequency is not None:
        plain *= np.sqrt(block.frequency)
        weighted *= np.sqrt(block.frequency)
    rows = flatten(weighted)
    return np.dot(flatten(plain), rows.T), gram(rows), Largest(np.sqrt(lengths.max()))


def _clusters(
    equation: Equation, point: Point, left: Array, right: Array, negligible: float, block: Block
) -> Clusters:
    """`left` takes a score to a step, and `right` a step to the solver's parameters."""
    plain, weighted = _whitened(equation, point, block)
    return WeightedRows(
        block.labels,
        block.clusters,
        steps=np.einsum("pmk,mk->kp", plain[:-1], weighted[-1]) @ left,
        left=by_cluster(plain, left),
        right=by_cluster(weighted, right),
        carried=by_cluster(weighted, left),
        negligible=negligible,
        copies=block.frequency,
    )
