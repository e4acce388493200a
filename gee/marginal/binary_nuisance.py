"""The equation for a binary outcome's log odds ratios, stacked beside that for θ.

In a table of two rows the odds ratio is orthogonal to the margins, so θ has no effect on average.
"""

from dataclasses import dataclass

import numpy as np

from gee.base.arrays import Array
from gee.correlation.odds_ratios import both_events, log_slopes, margin_slopes
from gee.data.blocks import Block
from gee.marginal.binary_covariance import STRONGEST, BinaryCovariance
from gee.marginal.equation import Equation
from gee.marginal.pair_whitening import dense_matrices
from gee.marginal.state import Point
from gee.sandwich.averages import Averages, Totals
from gee.sandwich.clustering import Clustering
from gee.sandwich.influence import Influence
from gee.sandwich.solution import Input

# A feedback of λ multiplies the influence by 1/(1 − λ). Near 1 that is far past the true spread.
MOST_FEEDBACK = 0.5


@dataclass(frozen=True, eq=False)
class LogOddsRatios:
    equation: Equation
    point: Point
    clustering: Clustering

    @property
    def working(self) -> BinaryCovariance:
        assert isinstance(self.equation.covariance, BinaryCovariance)
        return self.equation.covariance

    @property
    def alpha(self) -> Array:
        assert self.point.alpha is not None
        return self.point.alpha

    def influence(self, power: float) -> Influence:
        """Each cluster's, corrected by that power of one less its share of the information."""

        def totals(block: Block) -> Totals:
            mu = self.equation.mean.in_block(block, self.point.theta).mu
            score, information, _ = self.working.alpha_terms(mu, block, self.alpha)
            return Totals(block.labels, block.clusters, score.T, information.T, block.frequency)

        averages = Averages.of(self.equation.blocks.lazy_map(totals))
        return self.clustering.on_averages(averages, power)

    def as_input(self, power: float, inverse_slope: Array) -> Input:
        """α as what the equation for θ was solved at (Windmeijer 2005)."""
        working = self.working
        follows = 0 if working.pooled else working.share * (np.abs(self.alpha) < STRONGEST)
        sensitivity = inverse_slope @ self.equation.blocks.total(self._score_slopes) * follows
        changes, information = self.equation.blocks.total(self._alpha_slopes)
        feedback = sensitivity @ (changes / np.where(information > 0, information, np.inf)).T
        strongest = np.abs(np.linalg.eigvals(feedback)).max(initial=MOST_FEEDBACK)
        feedback *= MOST_FEEDBACK / strongest
        return Input(self.influence(power).through(sensitivity), np.eye(len(sensitivity)), feedback)

    def _alpha_slopes(self, block: Block) -> tuple[Array, Array]:
        """The derivative of α's score in θ, as (θ, α), and α's information."""
        fold = block.layout.fold
        fitted = self.equation.mean.in_block(block, self.point.theta)
        sign = fold(2 * block.y - 1)
        chance = fold(1 - block.y) + sign * fold(fitted.mu)  # Of each row's own outcome.
        gradient = sign * fold(fitted.x * fitted.slopes)
        slopes = np.zeros((len(gradient), len(self.alpha)))
        information = np.zeros(len(self.alpha))
        for first, second, classes, weight in self.working.pairs(block):
            agree = sign[first] * sign[second]
            both = both_events(chance[first], chance[second], np.exp(agree * self.alpha[classes]))
            expected, cells = log_slopes(chance[first], chance[second], both)
            in_first, in_second = margin_slopes(both, cells)
            changes = in_first * gradient[:, *first] + in_second * gradient[:, *second]
            classes = np.broadcast_to(classes, both.shape).ravel()
            information += np.bincount(classes, (weight * expected).ravel(), len(information))
            for slope, change in zip(slopes, weight * agree * changes, strict=True):
                slope += np.bincount(classes, change.ravel(), len(slope))
        return slopes, information

    def _score_slopes(self, block: Block) -> Array:
        """The derivative of the score in the log odds ratios that are used."""
        working = self.working
        layout = block.layout
        fitted, slopes, residuals, _ = self.equation.standardized(block, self.point)
        solved = layout.fold(self.equation.mean.columns(fitted, slopes, residuals))
        between = working.between(fitted.mu, layout, self.point)
        mu = layout.fold(fitted.mu)
        sd = np.sqrt(mu * (1 - mu))
        slopes = np.zeros((len(solved) - 1, len(self.alpha)))
        if layout.height == 1:
            return slopes
        first, second = np.triu_indices(layout.height, 1)
        for part, matrices in dense_matrices(layout, 1, between):
            columns = np.linalg.solve(matrices.T, solved[..., part].T).T
            scale = sd[first, part] * sd[second, part]
            left = mu[first, part]
            right = mu[second, part]
            both = left * right + matrices[first, second] * scale
            change = log_slopes(left, right, both)[0] / scale * layout.present[second, part]
            visits = layout.positions[:, part] if working.structure.by_visit else mu[:, part]
            classes = working.structure.classes(visits[first], visits[second])
            classes = np.broadcast_to(classes, change.shape).ravel()
            for slope, design in zip(slopes, columns[:-1], strict=True):
                crossed = design[first] * columns[-1, second] + design[second] * columns[-1, first]
                slope -= np.bincount(classes, (crossed * change).ravel(), len(slope))
        return slopes
