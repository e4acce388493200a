"""The equations for the working covariance's own parameters, stacked beside that for θ."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from gee.base.arrays import Array, inverse_root
from gee.correlation.structure import Correlation
from gee.data.blocks import Block
from gee.marginal.derivatives import Standardized, standardized
from gee.marginal.dispersion import Terms
from gee.marginal.equation import Equation
from gee.marginal.scalar_covariance import ScalarCovariance
from gee.marginal.state import Moments, Point
from gee.sandwich.averages import Averages, Totals
from gee.sandwich.clustering import Clustering
from gee.sandwich.influence import Batch, Influence
from gee.sandwich.solution import Input
from gee.sandwich.stack import stack
from gee.sandwich.symmetric import SymmetricClusters

STEP = 1e-6
SOLVE_STEP = 1e-8  # Forward only, as a correlation in continuous time cannot fall below zero.


class Held(NamedTuple):
    """Each cluster's influence on some estimates with θ held, and how they move with θ."""

    influence: Influence
    slopes: Array

    def through(self, jacobian: Array) -> "Held":
        return Held(self.influence.through(jacobian), jacobian @ self.slopes)


@dataclass(frozen=True, eq=False)
class Nuisance:
    """The dispersion and α at a root. A negative binomial's k is taken as known."""

    equation: Equation
    point: Point
    moments: Moments
    clustering: Clustering

    @property
    def working(self) -> ScalarCovariance:
        assert isinstance(self.equation.covariance, ScalarCovariance)
        return self.equation.covariance

    @property
    def level(self) -> float:
        """φ, before any correction for the coefficients."""
        squares, weight = self._sums
        return squares / weight

    @property
    def averages(self) -> Averages:
        """Those of each class's products, and then of the squares."""
        squares, weight = self._sums
        sums = np.append(self.moments.pairs, squares)
        totals = self.equation.blocks.lazy_map(self._totals)
        return Averages(totals, sums, np.append(self.working.counts.pairs, weight))

    @property
    def means(self) -> Array:
        """Each class's mean product of standardised residuals."""
        return self.working.mean_products(self.moments, len(self.point.theta))

    def dispersion(self, power: float) -> Held:
        """On log φ and γ, with scores corrected by (I − Hᵢ)^power."""
        level = self.level
        observed, expected, slopes = self.equation.blocks.total(self._dispersion_sums)
        axes = inverse_root(expected).T
        own_power = self.working.convention.dispersion_power
        derivative = (1 - own_power) * observed / level + own_power * expected

        def batch(block: Block) -> Batch:
            one = block.one_copy()
            z, squares, weights, _ = self._terms(one, self._rows(one))
            root = np.sqrt(weights)
            residuals = (squares / level - weights) / np.where(root > 0, root, 1)
            design = block.layout.fold(axes.T @ z * root).T
            fold = block.layout.fold
            clusters = SymmetricClusters(block.labels, block.clusters, design, fold(residuals).T)
            return Batch(block.labels, block.clusters, clusters.influence(power), block.frequency)

        own = self.clustering.influence(Influence(self.equation.blocks.lazy_map(batch)))
        scores = own.through(expected @ axes)
        return Held(scores, slopes / level).through(np.linalg.inv(derivative))

    def products(self, power: float) -> Held:
        """On γ, and then on each class's mean product over the mean square."""
        size = self.working.dispersion_model.size
        averages = self.averages
        *means, square = averages.values
        ratios = np.column_stack([np.eye(len(means)), -np.array(means) / square]) / square
        slopes = self.product_slopes() / averages.divisor[:, None]
        in_theta, in_gamma = np.split(slopes, [len(self.point.theta)], axis=1)
        own = Held(self.clustering.on_averages(averages, power), in_theta)
        if not size:
            return own.through(ratios)
        gamma = self.dispersion(power).through(np.eye(size + 1)[1:])
        joint = Held(stack([gamma.influence, own.influence]), np.vstack([gamma.slopes, in_theta]))
        jacobian = block_diag(np.eye(size), ratios)
        jacobian[size:, :size] = ratios @ in_gamma
        return joint.through(jacobian)

    def product_slopes(self) -> Array:
        """The derivative of the sums in `averages`, as (sum, θ and γ)."""
        return self.equation.blocks.total(self._product_slopes)

    def own_slopes(self, block: Block) -> Array:
        """That of each cluster's sums in an intercept of its own, as (sum, cluster)."""
        working = self.working
        fold = block.layout.fold
        rows = self._rows(block)
        seen = block.observed()
        residuals = rows.residuals * seen
        change = rows.residual_slope * seen
        weight = working.convention.pair_weight(block)
        up, down = (
            working.structure.pair_sums(
                fold(each) * (1 if weight is None else weight), block.layout
            )
            for each in (residuals + change, residuals - change)
        )
        of_squares = 2 * change * self._terms(block, rows).emphasis * residuals
        return np.vstack([(up - down) / 2, fold(of_squares).sum(axis=0)])

    def alpha_slopes(self) -> Array:
        """The derivative of the structure's estimate in the mean products."""
        estimate = self.working.structure.estimate
        pairs = self.working.counts.pairs
        means = self.means
        slopes = [
            estimate(means + step, pairs) - estimate(means - step, pairs)
            for step in STEP * np.eye(len(means))
        ]
        return np.column_stack(slopes) / (2 * STEP)

    def as_input(self, power: float, inverse_slope: Array, infeasible_alpha: Array | None) -> Input:
        """γ and α as what the equation for θ was solved at (Windmeijer 2005)."""
        held = self.products(power)
        in_gamma, in_alpha = self.equation.blocks.total(self._score_slopes)
        if self.working.estimates_alpha:
            in_products = in_alpha @ self._alpha_in_products(infeasible_alpha)
        else:
            in_products = np.zeros((len(in_gamma), len(self.moments.pairs)))
        sensitivity = inverse_slope @ np.hstack([in_gamma, in_products])
        # Only their effect on θ is kept, which is far smaller than an unstructured α.
        effect = held.through(sensitivity)
        return Input(effect.influence, np.eye(len(sensitivity)), effect.slopes)

    def _alpha_in_products(self, infeasible_alpha: Array | None) -> Array:
        """`alpha_slopes`, with the convention's factor on each class and any shrinkage of α."""
        working = self.working
        counts = working.counts
        ones = self.moments._replace(pairs=counts.pairs * self.level)
        slopes = self.alpha_slopes() * working.mean_products(ones, len(self.point.theta))
        if infeasible_alpha is None:
            return slopes
        shrinkage = self.point.alpha / np.where(infeasible_alpha == 0, np.inf, infeasible_alpha)
        return slopes * shrinkage[:, None]

    @property
    def _sums(self) -> tuple[float, float]:
        return self.working.dispersion_model.totals(self.moments, self.working.counts.weight)

    def _rows(self, block: Block) -> Standardized:
        return standardized(self.equation.mean, self.working, block, self.point)

    def _terms(self, block: Block, rows: Standardized) -> Terms:
        residuals = block.only_observed(rows.residuals)
        return self.working.dispersion_model.terms(residuals, block, self.working.gamma(self.point))

    def _dispersion_sums(self, block: Block) -> tuple[Array, Array, Array]:
        """Σ zzᵀ times the squares and times the weights, and the slope in θ of Σ z · squares."""
        rows = self._rows(block)
        z, squares, weights, emphasis = self._terms(block, rows)
        change = 2 * emphasis * block.only_observed(rows.residuals) * rows.residual_slope
        return np.dot(z * squares, z.T), np.dot(z * weights, z.T), np.dot(z * change, rows.x.T)

    def _totals(self, block: Block) -> Totals:
        return self._totals_of(block, self._rows(block))

    def _totals_of(self, block: Block, rows: Standardized) -> Totals:
        """Each cluster's products in each class of pairs, and then its squares."""
        working = self.working
        layout = block.layout
        terms = self._terms(block, rows)
        unit = block.root_copies()
        weight = working.convention.pair_weight(block)
        weight = np.ones(()) if weight is None else weight
        residuals = layout.fold(block.only_observed(rows.residuals))
        products = working.structure.pair_sums(residuals * weight, layout)
        pairs = working.structure.pair_sums(unit * weight**2, layout)
        sums = [*products, layout.fold(terms.squares).sum(axis=0)]
        counts = [*pairs, layout.fold(terms.weights).sum(axis=0)]
        return Totals(
            block.labels, block.clusters, np.transpose(sums), np.transpose(counts), block.frequency
        )

    def _product_slopes(self, block: Block) -> Array:
        """The derivative in θ and γ of the sums in `_totals`."""
        rows = self._rows(block)
        terms = self._terms(block, rows)
        seen = block.observed()
        residuals = rows.residuals * seen
        changes = np.vstack([rows.x * (rows.residual_slope * seen), -terms.z[1:] * residuals / 2])
        of_squares = 2 * changes @ (terms.emphasis * residuals)

        def products(values: Array) -> Array:
            folded = block.layout.fold(values)
            return self.working.convention.pair_totals(self.working.structure, folded, block)

        # Pair sums are quadratic, so a central difference of any size is their exact derivative.
        of_products = [(products(residuals + c) - products(residuals - c)) / 2 for c in changes]
        return np.vstack([np.transpose(of_products), of_squares])

    def _score_slopes(self, block: Block) -> tuple[Array, Array]:
        """The derivative of the score in γ, and in α."""
        working = self.working
        rows = self._rows(block)
        z = self._terms(block, rows).z[1:]
        design = rows.x * rows.scale
        residuals = rows.residuals * (1 if block.residual_weight is None else block.residual_weight)
        solved = working.solve(np.vstack([design, residuals]), block, self.point)
        in_gamma = -(design * solved[-1] + solved[:-1] * residuals) @ z.T / 2
        if not working.estimates_alpha:
            return in_gamma, np.empty(0)
        alpha = self.point.alpha
        assert alpha is not None
        if working.structure.linear:
            return in_gamma, -_cross_products(working.structure, solved, block)[:, : len(alpha)]
        moved = [
            working.solve(residuals[None].copy(), block, replace(self.point, alpha=alpha + step))[0]
            for step in SOLVE_STEP * np.eye(len(alpha))
        ]
        return in_gamma, design @ (np.array(moved) - solved[-1]).T / SOLVE_STEP


def _cross_products(structure: Correlation, columns: Array, block: Block) -> Array:
    """Σ (aⱼbₖ + aₖbⱼ) in each class of pairs, where b is the last column and a each other one."""

    def products(values: Array) -> Array:
        return structure.pair_totals(block.layout.fold(values), block.layout)

    # At unit length, neither column is lost in the other's rounding error.
    lengths = np.linalg.norm(columns, axis=1, keepdims=True)
    *others, last = columns / np.where(lengths > 0, lengths, 1)
    crossed = [(products(each + last) - products(each - last)) / 2 for each in others]
    return np.array(crossed) * lengths[:-1] * lengths[-1]
