"""A marginal model under probability weights, stacked on the model that estimated them."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from gee.base.arrays import Array, flatten, gram, spans
from gee.base.errors import SeparationError
from gee.base.parts import Largest, Parts
from gee.data.blocks import Block
from gee.marginal.equation import Equation
from gee.marginal.scoring import Control, Converged
from gee.marginal.solution import MarginalSolution, by_cluster
from gee.marginal.state import Point
from gee.sandwich.corrections import influence_on
from gee.sandwich.influence import Influence
from gee.sandwich.leverage import Clusters, Leverage
from gee.sandwich.solution import Input
from gee.sandwich.stack import stack
from gee.sandwich.weighted import WeightedClusters
from gee.weighting.blocks import WeightedBlock

STEP = 1e-4  # In standard errors of the weights' model.
CHUNK_VALUES = 2_000_000


class WeightedSolution(MarginalSolution):
    """A solution on `WeightedBlock`s. With F the whitened D and G the whitened WD, Aᵢ = FᵢᵀGᵢ."""

    def __init__(
        self, converged: Converged, control: Control, basis: Array, free: int | None = None
    ) -> None:
        super().__init__(converged, control, basis, free)
        self.model_based = None

    @cached_property
    def leverage(self) -> Leverage:
        slope, spread, largest = self._products
        inverse = np.linalg.inv(slope)
        root = np.linalg.cholesky(inverse @ spread @ inverse.T)
        of_scores = np.linalg.solve(root, inverse)
        axes = self.axes @ root
        clusters = partial(_clusters, self.equation, self.point, self.axes @ of_scores.T, axes)
        bound = 2 * largest * np.linalg.norm(of_scores, 2) * np.linalg.norm(root, 2)
        parts = self.equation.blocks.flat_map(partial(_pieces, len(axes))).lazy_map(clusters)
        return Leverage(parts, axes, axes, self.n_groups, bias_bound=bound)

    @property
    def inverse_slope(self) -> Array:
        """The inverse of DᵀV⁻¹WD, where `information` may only have its expectation."""
        return self.axes @ np.linalg.solve(self._products[0], self.axes.T)

    def at(self, converged: Converged, free: int) -> MarginalSolution:
        return WeightedSolution(converged, self.control, self.basis, free)

    @cached_property
    def _products(self) -> tuple[Array, Array, float]:
        """FᵀG and GᵀG along the axes, and the largest ‖Fᵢ‖‖Gᵢ‖."""
        products = partial(_products, self.equation, self.point, self.axes)
        slope, spread, largest = self.equation.blocks.total(products)
        return slope, spread, float(largest.value)


@dataclass(frozen=True, eq=False)
class EstimatedWeights:
    """`weigh(γ)` gives the function that puts the weights at γ on a block that has none.

    `balanced` says that they are the exact inverse chances from a `model` that is a likelihood.
    """

    model: MarginalSolution
    weigh: Callable[[Array], Callable[[Block], Block]]
    unweighted: Parts[Block]
    balanced: bool

    def blocks(self, gamma: Array) -> Parts[Block]:
        return self.unweighted.map(self.weigh(gamma))


class EstimatedWeightsSolution(WeightedSolution):
    """With `balanced` weights, the classic sandwich has the expected derivatives of the literature.

    Those are the bread without W, and the scores' regression on those of the weights' model.
    Every other covariance has the observed ones.
    """

    stacked = True

    def __init__(
        self,
        weights: EstimatedWeights,
        converged: Converged,
        control: Control,
        basis: Array,
        free: int | None = None,
    ) -> None:
        super().__init__(converged, control, basis, free)
        self.weights = weights

    @property
    def scores(self) -> Influence:
        if self.weights.balanced:
            return super().scores
        return super().scores.through(self.inverse_slope @ self.information)

    @property
    def bread(self) -> Array:
        if self.weights.balanced:
            return super().bread
        return super().bread @ np.linalg.inv(self.inverse_slope @ self.information)

    def inputs(self, power: float) -> Sequence[Input]:
        expected = self.weights.balanced and not power
        sensitivity = self._expected_sensitivity if expected else self._sensitivity
        return [Input(influence_on(self.weights.model, power), sensitivity)]

    def at(self, converged: Converged, free: int) -> MarginalSolution:
        return EstimatedWeightsSolution(self.weights, converged, self.control, self.basis, free)

    def refit(self, weights: Array) -> Array:
        model = self.weights.model
        gamma = model.estimate
        with suppress(SeparationError):  # A resample may lose the only dropout in a stratum.
            gamma = model.refit(weights)
        return self.refit_on(self.weights.blocks(gamma), weights)

    @cached_property
    def _expected_sensitivity(self) -> Array:
        model = self.weights.model
        size = len(model.estimate)
        to_axes = np.linalg.inv(model.axes)
        squares = stack([model.scores.through(to_axes), self.scores]).squares()
        return -np.linalg.lstsq(squares[:size, :size], squares[:size, size:])[0].T @ to_axes

    @cached_property
    def _sensitivity(self) -> Array:
        def score(gamma: Array) -> Array:
            weighted = replace(self.equation, blocks=self.weights.blocks(gamma))
            return weighted.sums(self.point, self.information).score

        model = self.weights.model
        # No step moves a row's log odds far, even where the estimate is nearly infinite.
        sizes = np.sqrt(np.einsum("pj,pq,qj->j", model.axes, model.equation.metric, model.axes))
        steps = STEP * model.axes / np.maximum(sizes, 1)
        slopes = [score(model.estimate + step) - score(model.estimate - step) for step in steps.T]
        return self.inverse_slope @ np.column_stack(slopes) @ np.linalg.inv(2 * steps)


def _whitened(equation: Equation, point: Point, block: Block) -> tuple[Array, Array]:
    """[F, y − μ] and [G, W(y − μ)], whitened."""
    assert isinstance(block, WeightedBlock)
    return equation.whitened(block.plain, point)[0], equation.whitened(block.times_weight(), point)[
        0
    ]


def _products(
    equation: Equation, point: Point, axes: Array, block: Block
) -> tuple[Array, Array, Largest]:
    plain, weighted = (by_cluster(each, axes) for each in _whitened(equation, point, block))
    lengths = np.einsum("kmp,kmp->k", plain, plain) * np.einsum("kmp,kmp->k", weighted, weighted)
    rows = flatten(plain.T)
    weighted_rows = flatten(weighted.T)
    return np.dot(rows, weighted_rows.T), gram(weighted_rows), Largest(np.sqrt(lengths.max()))


def _pieces(size: int, block: Block) -> list[tuple[Block, slice]]:
    """A block's clusters, in runs whose matrices fit in memory."""
    return [(block, part) for part in spans(len(block.clusters), CHUNK_VALUES // size**2)]


def _clusters(
    equation: Equation, point: Point, left: Array, right: Array, piece: tuple[Block, slice]
) -> Clusters:
    """`left` takes a score to a step, and `right` a step to the solver's parameters."""
    block, part = piece
    plain, weighted = _whitened(equation, point, block)
    design = by_cluster(plain, left)[part]
    carried = by_cluster(weighted, left)[part]
    return WeightedClusters(
        block.labels,
        block.clusters[part],
        steps=np.einsum("kmp,mk->kp", design, weighted[-1][:, part]),
        matrices=design.mT @ by_cluster(weighted, right)[part],
        working_root=np.eye(len(left)),
        variances=carried.mT @ carried,
    )
