"""A solved marginal model, as the covariances see it."""

from collections.abc import Hashable, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.linalg import null_space

from gee.base.arrays import Array, flatten, gram, inverse_root, rotate
from gee.base.errors import ConvergenceError
from gee.base.parts import Largest, Parts
from gee.data.blocks import Block
from gee.data.people import count_counted_rows
from gee.marginal.adjusted import Adjusted
from gee.marginal.categorical_covariance import OddsRatioCovariance
from gee.marginal.equation import Equation, by_cluster
from gee.marginal.member_scoring import solve_members
from gee.marginal.members import Members, batch_size
from gee.marginal.nuisance import Nuisance
from gee.marginal.objective import quasi_likelihood
from gee.marginal.scoring import Control, Converged, solve
from gee.marginal.state import Moments, Point
from gee.marginal.working_inputs import as_inputs
from gee.sandwich.clustering import Clustering
from gee.sandwich.corrections import expected_noise, influence_on
from gee.sandwich.influence import Batch, Influence
from gee.sandwich.leverage import Clusters, Leverage
from gee.sandwich.solution import Input, Objective, Solution
from gee.sandwich.symmetric import UNIT, SymmetricClusters

ROUNDING = 1e-12  # The share of the model-based variance below which a sandwich is zero.
LARGE_CLUSTER = 64
NOT_BLIND = 1e-4


class MarginalSolution(Solution):
    """`information` and the whitened columns leave out φ; `bread` includes it.

    `free` is the number of parameters that were estimated, if some were held. `of_counts` says that
    the blocks have binomial counts as people.
    """

    of_counts = False

    def __init__(
        self, converged: Converged, control: Control, basis: Array, free: int | None = None
    ) -> None:
        self.converged = converged
        self.control = replace(control, progress=False)
        self.basis = basis
        self.equation = equation = converged.equation
        self.point = converged.point
        self.estimate = self.point.theta
        rows_of_counts = equation.blocks.tally(count_counted_rows)
        self.of_counts = bool(rows_of_counts)
        self.n_obs = round(rows_of_counts or equation.covariance.counts.rows)

        nearly = inverse_root(converged.sums.information)
        sums = equation.blocks.total(partial(_last_pass, equation, self.point, nearly))
        self.information, squared, largest, meat, moments, self.n_groups = sums
        if not np.isfinite(meat).all():
            raise ConvergenceError(
                "The fit ended where the variance is not defined. Try fewer terms, the family's "
                "usual link, or corr='independence'."
            )
        self.moments = Moments(*moments)
        self.axes = inverse_root(self.information).T
        self.inverse_information = inverse = self.axes @ self.axes.T
        # The pass used the information of a point nearby; this makes its leverages a bound.
        nearly_identity = nearly @ self.information @ nearly.T
        stretch = np.linalg.eigvalsh(nearly_identity)[0]
        of_large = np.linalg.eigvalsh(squared)[-1] if np.ndim(squared) else 0
        self._bias_bound = float(largest.value / stretch + of_large / stretch**2)
        to_theta = np.linalg.solve(nearly_identity, nearly).T
        self.sandwich = to_theta @ meat @ to_theta.T

        fixed = equation.covariance.fixed_dispersion
        estimated = equation.covariance.dispersion(
            self.moments, len(basis) if free is None else free
        )
        if equation.covariance.corrects_leverage:
            estimated = self.adjusted.mean_square
        self.dispersion = float(fixed or estimated)
        self.model_based = self.dispersion * inverse
        self.rounding = ROUNDING * estimated * inverse
        self.floor = equation.penalty.floor(self.dispersion * inverse, estimated, bool(fixed))

    @property
    def bread(self) -> Array:
        return np.linalg.solve(self.basis.T, self.information / self.dispersion)

    @property
    def scores(self) -> Influence:
        steps = partial(_steps, self.equation, self.point, self.axes)
        return self.clustering.influence(Influence(self.equation.blocks.lazy_map(steps)))

    def influence_through(self, slopes: Array) -> Influence:
        """Each cluster's uncorrected influence on functions of θ."""
        return influence_on(self, 0).through(slopes)

    @cached_property
    def leverage(self) -> Leverage:
        return self.clustering.leverage(self.own_leverage())

    def own_leverage(self) -> Leverage:
        """That of the clusters, were they independent."""
        clusters = partial(_clusters, self.equation, self.point, self.axes)
        parts = self.equation.blocks.lazy_map(clusters)
        found = Leverage(parts, self.axes, self.axes, self.n_groups, bias_bound=self._bias_bound)
        return replace(found, tolerated=found.tolerated * self.bias_allowance)

    @property
    def bias_allowance(self) -> float:
        return self.equation.mean.bias_allowance

    @cached_property
    def labels(self) -> pd.Index:
        first, *rest = self.equation.blocks.collect(_labels)
        return first.append(rest).sort_values()

    @property
    def inverse_slope(self) -> Array:
        """The inverse of minus the score's derivative in θ, without φ."""
        return self.inverse_information

    @property
    def nuisance(self) -> Nuisance:
        return Nuisance(self.equation, self.point, self.moments, self.clustering)

    @property
    def adjusted(self) -> Adjusted:
        """The same, from residuals that are corrected for leverage."""
        return Adjusted(self.equation, self.point, self.moments, self.clustering, self.axes)

    @property
    def working_noise(self) -> float:
        # For a whole matrix over T visits this is (T − 1)/K, as in the growth-curve model.
        return 2 * self.equation.covariance.n_noisy / self.equation.covariance.counts.rows

    @property
    def working_shape(self) -> Array:
        return self.inverse_information if self.steady else np.linalg.pinv(self.equation.metric)

    def working_inputs(self, power: float) -> Sequence[Input]:
        if self.working_noise and isinstance(self.equation.covariance, OddsRatioCovariance):
            return [expected_noise(self, power)]  # They were estimated before the model.
        return as_inputs(self.nuisance, power, self.inverse_slope, self.converged.infeasible_alpha)

    @cached_property
    def copies(self) -> Array:
        return pd.concat(self.equation.blocks.collect(_copies)).sort_index().to_numpy()

    def under(self, clustering: Clustering) -> Self:
        """The same root, for clusters that were drawn in this way."""
        if clustering is self.clustering:
            return self
        drawn = copy(self)
        vars(drawn).pop("leverage", None)
        drawn.clustering = clustering
        drawn.sandwich = drawn.scores.squares()
        return drawn

    def at(self, converged: Converged, free: int) -> "MarginalSolution":
        """The same kind of solution at a root that was found with only `free` parameters."""
        return MarginalSolution(converged, self.control, self.basis, free)

    def objective(self) -> Objective | None:
        return quasi_likelihood(self.equation, self.point)

    def refit(self, weights: Array) -> Array:
        return self.refit_on(self.equation.blocks, weights)

    @cached_property
    def batch_size(self) -> int:
        own = type(self)
        if (own.refit, own.solve_again) != (MarginalSolution.refit, MarginalSolution.solve_again):
            return 1
        return batch_size(self.equation) or 1

    def quick_refits(self, weights: Array) -> Array:
        if self.batch_size == 1:
            return super().quick_refits(weights)
        ranks = self.equation.blocks.collect(lambda block: self._ranks[_first_label(block)])
        members = Members.of(self.equation, [(None, weights.T[each]) for each in ranks])
        return (members.axes @ solve_members(members, self.control, self.estimate).z).T

    def refit_on(self, blocks: Parts[Block], weights: Array) -> Array:
        """The root on these blocks under cluster weights, found from this one."""
        ranks = self._ranks

        def weigh(block: Block) -> Block:
            return replace(block, frequency=weights[ranks[_first_label(block)]])

        equation = self.equation.on(blocks.map(weigh))
        span = None if weights.all() else self._estimable(equation)
        return self.solve_again(equation, span)

    def solve_again(self, equation: Equation, span: Array | None) -> Array:
        """The root of this equation on other blocks, moving from this one only within `span`."""
        return solve(equation, self.control, self.estimate, span).point.theta

    @cached_property
    def _ranks(self) -> dict[Hashable, Array]:
        """Where each block's clusters stand among the sorted labels, by its first cluster."""
        found = self.equation.blocks.collect(lambda block: (_first_label(block), _labels(block)))
        return {first: self.labels.get_indexer(labels) for first, labels in found}

    def _estimable(self, equation: Equation) -> Array | None:
        """The directions that the remaining clusters inform; None if they inform all."""
        information = equation.sums(replace(self.point, alpha=None)).information
        values, vectors = np.linalg.eigh(self.axes.T @ information @ self.axes)
        lost = vectors[:, values < UNIT * values[-1]]
        if not lost.size:
            return None
        blind = self.leverage.blind
        allowed = np.linalg.solve(self.axes, blind.directions) if blind else np.zeros_like(lost)
        if np.linalg.norm(lost - allowed @ np.linalg.lstsq(allowed, lost)[0]) > NOT_BLIND:
            raise ConvergenceError("The remaining clusters do not determine every coefficient.")
        return self.axes @ null_space(lost.T)


def cluster_scores(columns: Array) -> Array:
    """Uᵢ as (parameter, cluster), from whitened (column, row, cluster)."""
    return np.einsum("pmk,mk->pk", columns[:-1], columns[-1])


def _steps(equation: Equation, point: Point, axes: Array, block: Block) -> Batch:
    columns, _ = equation.whitened(block.one_copy(), point)
    steps = cluster_scores(columns).T @ axes @ axes.T
    return Batch(block.labels, block.clusters, steps, block.frequency)


def _clusters(equation: Equation, point: Point, axes: Array, block: Block) -> Clusters:
    columns, _ = equation.whitened(block.one_copy(), point)
    design = by_cluster(columns, axes)
    return SymmetricClusters(
        block.labels, block.clusters, design, columns[-1].T, copies=block.frequency
    )


def _last_pass(equation: Equation, point: Point, root: Array, block: Block) -> tuple[Any, ...]:
    """The information, what bounds the leverages, the meat along `root`, and the counts."""
    columns, moments = equation.whitened(block, point)
    copies = block.copies()
    meat = gram(root @ cluster_scores(columns) / np.sqrt(copies))
    return *_information_and_leverage(columns[:-1], root, copies), meat, moments, int(copies.sum())


def _information_and_leverage(
    design: Array, root: Array, copies: Array
) -> tuple[Array, Array | float, Largest]:
    """ΣAᵢ, with ΣHᵢ² if the clusters are large, and otherwise with their largest trace."""
    size, height, _ = design.shape
    if height > max(size, LARGE_CLUSTER) and design.strides[1] < design.strides[2]:
        each = design.transpose(2, 0, 1) @ design.T
        leverages = (root @ each @ root.T / np.sqrt(copies)[:, None, None]).reshape(-1, size)
        return each.sum(axis=0), gram(leverages.T), Largest(0.0)
    rotated = rotate(root, design)
    traces = np.einsum("pmk,pmk->k", rotated, rotated) / copies
    return gram(flatten(design)), 0.0, Largest(traces.max())


def _labels(block: Block) -> pd.Index:
    return block.labels[block.clusters].to_flat_index()


def _copies(block: Block) -> pd.Series:
    return pd.Series(block.copies(), _labels(block))


def _first_label(block: Block) -> Hashable:
    return block.labels[block.clusters[0]]
