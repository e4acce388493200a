"""A marginal model, stacked on the models that estimated its weights."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Protocol

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import SeparationError
from gee.base.parts import Parts
from gee.data.blocks import Block
from gee.marginal.equation import Equation
from gee.marginal.scoring import Control, Converged
from gee.marginal.solution import MarginalSolution, cluster_scores
from gee.marginal.state import Point
from gee.sandwich.corrections import influence_on
from gee.sandwich.influence import Batch, Influence
from gee.sandwich.leverage import Leverage
from gee.sandwich.solution import Input
from gee.sandwich.stack import stack
from gee.weighting.blocks import averaging_one
from gee.weighting.imbalance import Course
from gee.weighting.solution import WeightedSolution

# Under treatment weights the sandwich is the small difference of two parts, so in simulations it
# falls short by about this many times what the outcome's leverage alone would give.
TREATMENT_BIAS = 5.0

Estimate = Callable[[MarginalSolution], Array]  # The parameters to use for a model.
Slopes = Callable[[Array], Array]  # From rows to their log weights' derivative, as (γ, row).


class Factor(Protocol):
    """One estimated factor of the weights of a sample's rows."""

    @property
    def models(self) -> Sequence[MarginalSolution]: ...

    @property
    def is_treatment(self) -> bool:
        """Whether it is so far from 1 that a cluster's leverage on its own weight matters."""

    def at(self, estimate: Estimate) -> Array:
        """Each row's weight."""

    def weigh(self, block: Block, weights: Array) -> Block:
        """The block with these further weights on its cells."""

    def log_slopes(self) -> Sequence[Slopes]:
        """One for each model, at its estimate."""

    def courses(self) -> Sequence[Course]:
        """The arms, or staying in the study: what the weights are the inverse chances of."""

    def carried(self, changes: Array) -> Array:
        """From relative changes in the weights of the courses' occasions, those of the rows."""


def own_estimate(model: MarginalSolution) -> Array:
    return model.estimate


@dataclass(frozen=True, eq=False)
class EstimatedWeights:
    """`given` are the blocks before the `factors`, of which any treatment's is the first.

    `balanced` says that there is one, of the exact inverse chances from a likelihood.
    """

    factors: Sequence[Factor]
    given: Parts[Block]
    balanced: bool

    @property
    def models(self) -> list[MarginalSolution]:
        return [model for factor in self.factors for model in factor.models]

    @property
    def treatment(self) -> Factor | None:
        return self.factors[0] if self.factors[0].is_treatment else None

    def log_slopes(self) -> list[Slopes]:
        return [each for factor in self.factors for each in factor.log_slopes()]

    def blocks(self, estimate: Estimate) -> Parts[Block]:
        weights = [factor.at(estimate) for factor in self.factors]

        def weighted(block: Block) -> Block:
            for factor, each in zip(self.factors, weights, strict=True):
                block = factor.weigh(block, each[block.rows])
            return block

        return averaging_one(self.given.map(weighted))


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
        sensitivities = [self._expected_sensitivity] if expected else self._sensitivities
        influences = [influence_on(model, power) for model in self.weights.models]
        inputs = list(map(Input, influences, sensitivities))
        if power and (treatment := self.weights.treatment):
            own = self._through_own_weights(treatment, influences[: len(treatment.models)])
            inputs.append(Input(own, power * self.inverse_slope))
        return inputs

    @property
    def bias_factor(self) -> float:
        return TREATMENT_BIAS if self.weights.treatment else 1.0

    def own_leverage(self) -> Leverage:
        leverage = super().own_leverage()
        return replace(leverage, tolerated=leverage.tolerated / self.bias_factor)

    def at(self, converged: Converged, free: int) -> MarginalSolution:
        return EstimatedWeightsSolution(self.weights, converged, self.control, self.basis, free)

    def refit(self, weights: Array) -> Array:
        def again(model: MarginalSolution) -> Array:
            with suppress(SeparationError):  # A resample may lose the only dropout in a stratum.
                return model.refit(weights)
            return model.estimate

        return self.refit_on(self.weights.blocks(again), weights)

    def calibration_shift(self) -> Array:
        """How far the coefficients would move if the weights balanced exactly."""
        changes = sum(
            factor.carried(course.calibration())
            for factor in self.weights.factors
            for course in factor.courses()
        )
        slopes = [partial(np.take, np.atleast_2d(changes), axis=1)]
        (score,) = self.equation.blocks.total(
            partial(_score_slopes, self.equation, self.point, slopes)
        )
        return self.basis @ self.inverse_slope @ score[:, 0]

    def _through_own_weights(self, factor: Factor, influences: Sequence[Influence]) -> Influence:
        """What each cluster does to its own score by moving the weights' models.

        This is the leverage between the equations: a cluster that had little chance of its
        treatment raises that chance, and so hides some of its own weight.
        """
        moves = [each.by_code.items[0] for each in influences]
        changes = partial(_own_changes, self.equation, self.point, factor.log_slopes(), moves)
        return self.clustering.influence(Influence(self.equation.blocks.map(changes)))

    @cached_property
    def _expected_sensitivity(self) -> Array:
        (model,) = self.weights.models
        size = len(model.estimate)
        to_axes = np.linalg.inv(model.axes)
        squares = stack([model.scores.through(to_axes), self.scores]).squares()
        return -np.linalg.lstsq(squares[:size, :size], squares[:size, size:])[0].T @ to_axes

    @cached_property
    def _sensitivities(self) -> list[Array]:
        moved = partial(_score_slopes, self.equation, self.point, self.weights.log_slopes())
        return [self.inverse_slope @ each for each in self.equation.blocks.total(moved)]


def _own_changes(
    equation: Equation, point: Point, slopes: Sequence[Slopes], moves: Sequence[Array], block: Block
) -> Batch:
    """The change in each cluster's score if each model moves by that cluster's row of `moves`."""
    layout = block.layout
    changes = sum(
        np.einsum("qmk,kq->mk", layout.fold(each(block.rows)), move[block.clusters])
        for each, move in zip(slopes, moves, strict=True)
    )
    weight = 1 if block.residual_weight is None else block.residual_weight
    moved = replace(block.one_copy(), residual_weight=weight * layout.unfold(np.asarray(changes)))
    columns, _ = equation.whitened(moved, point)
    return Batch(block.labels, block.clusters, cluster_scores(columns).T, block.frequency)


def _score_slopes(
    equation: Equation, point: Point, slopes: Sequence[Slopes], block: Block
) -> tuple[Array, ...]:
    """The score's derivative in each model's parameters. It is linear in the rows' weights."""
    of_rows = [each(block.rows) for each in slopes]
    if (weight := block.residual_weight) is None:
        columns, _ = equation.whitened(block, point)
        terms = (columns[:-1] * columns[-1]).reshape(
            len(columns) - 1, -1, *block.layout.present.shape
        )
        by_cell = block.layout.unfold(terms.sum(axis=1))
        return tuple(np.dot(by_cell, each.T) for each in of_rows)

    def score(factor: Array) -> Array:
        """A correlation mixes the rows, so each parameter takes a pass."""
        moved = Parts([replace(block, residual_weight=weight * factor)])
        return replace(equation, blocks=moved).sums(point, np.empty(0)).score

    return tuple(np.column_stack([score(factor) for factor in each]) for each in of_rows)
