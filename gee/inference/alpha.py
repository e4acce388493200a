"""The uncertainty of the correlation parameters."""

from dataclasses import dataclass

import numpy as np

from gee.base.arrays import Array, gram
from gee.correlation.structure import Correlation
from gee.data.blocks import Block
from gee.families.links import Link
from gee.inference.quantities import Quantities
from gee.marginal.scalar import ScalarEquation
from gee.marginal.solution import SolvedGEE
from gee.sandwich.covariance import Covariance
from gee.sandwich.symmetric import Clusters


@dataclass(frozen=True, eq=False)
class FisherZ(Link):
    """Fisher's transformation, for a correlation that cannot fall below `lowest`."""

    corr: Correlation
    lowest: float
    name = "Fisher z"

    def link(self, mu: Array) -> Array:
        alpha = self.corr.from_user(mu)
        return np.log((1 - alpha / self.lowest) / (1 - alpha))

    def inverse(self, eta: Array) -> Array:
        odds = np.exp(eta.clip(-300, 300))
        return self.corr.to_user((odds - 1) / (odds - 1 / self.lowest))

    def derivative(self, eta: Array, mu: Array) -> Array:
        return (self.inverse(eta + 1e-5) - self.inverse(eta - 1e-5)) / 2e-5


@dataclass(frozen=True, eq=False)
class _EffectiveClusters:
    """(Σs²)²/Σs⁴ over the clusters' shifts s. Products of residuals have heavy tails, so their
    variance rests on far fewer clusters than there are."""

    variances: Array
    counts: Array
    label = "df from the effective number of clusters"

    def each(self, contrasts: Array) -> Array:
        shares = contrasts**2 * self.variances
        return shares.sum(axis=1) / np.nansum(shares / self.counts, axis=1)

    def joint(self, contrasts: Array) -> tuple[float, float]:
        return 1.0, float(self.each(contrasts).min())


def alpha_quantities(solved: SolvedGEE) -> Quantities:
    """α with the one-step jackknife covariance, which allows for the estimation of β and φ."""
    equation, point = solved.equation, solved.point
    assert isinstance(equation, ScalarEquation) and point.alpha is not None
    light, corr, counts = equation.detached(), equation.corr, equation.counts
    assert isinstance(light, ScalarEquation)
    squares = solved.moments.squares
    means = equation.mean_products(solved.moments, len(solved.estimate))
    pairs = np.where(counts.pairs > 0, counts.pairs, np.inf)
    ratios = solved.moments.pairs / pairs / squares * counts.weight

    def residuals_of(block: Block) -> tuple[Array, Array, Array, Array]:
        _, residuals, _, slope = light.slopes(block, point)
        unit, weight = light.units(block), light.pair_weight(block)
        fold = block.layout.fold
        return (
            fold(residuals) * unit,
            fold(slope) * unit,
            unit,
            np.ones(()) if weight is None else weight,
        )

    def sensitivity(block: Block) -> tuple[Array, Array]:
        residuals, slope, _, weight = residuals_of(block)
        changes = block.layout.fold(block.x) * slope
        # Pair sums are quadratic, so a central difference of any size is their exact derivative.
        products = [
            light.corr.pair_totals((residuals + change) * weight, block.layout)
            - light.corr.pair_totals((residuals - change) * weight, block.layout)
            for change in changes
        ]
        return np.array(products) / 2, 2 * np.einsum("pmk,mk->p", changes, residuals)

    product_slope, square_slope = equation.blocks.total(sensitivity)
    through_beta = product_slope / pairs * counts.weight - np.outer(square_slope, ratios)
    root = solved.normalizer
    through_beta = root @ through_beta / squares

    def spread(block: Block) -> tuple[Array, Array]:
        residuals, _, unit, weight = residuals_of(block)
        own_pairs = light.corr.pair_sums(unit * weight**2, block.layout)
        own_weight = np.square(unit * weight).sum(axis=0)
        products = light.corr.pair_sums(residuals * weight, block.layout) * counts.weight / squares
        variance = np.square(residuals).sum(axis=0) * counts.weight / squares - own_weight
        shifts = (products - ratios[:, None] * own_pairs) / (pairs[:, None] - own_pairs)
        shifts -= ratios[:, None] * variance / (counts.weight - own_weight)
        scores = Clusters.of(light.whitened(block, point)[0], root).scores(0)
        shifts += through_beta.T @ scores.T
        return gram(shifts), np.sum(shifts**4, axis=1)

    count = solved.n_groups
    covariance, fourth = equation.blocks.total(spread)
    dof = _EffectiveClusters(np.diag(covariance), np.diag(covariance) ** 2 / fourth)
    steps = 1e-6 * np.eye(len(means))
    slopes = [
        corr.estimate(means + h, counts.pairs) - corr.estimate(means - h, counts.pairs)
        for h in steps
    ]
    # The −p correction can take an estimate just past the least that the raw moments allow.
    lowest = min(corr.lowest(2 * counts.pairs.sum() / counts.rows), 1.5 * point.alpha.min())
    lowest = max(lowest, -1.0)
    scale = FisherZ(corr, lowest)
    values = corr.to_user(point.alpha)
    in_z = (
        (1 / (point.alpha - lowest) + 1 / (1 - point.alpha))[:, None]
        * np.column_stack(slopes)
        / 2e-6
    )
    record = Covariance("one-step jackknife", covariance * (count - 1) / count, dof)
    return Quantities(scale.link(values), in_z, record).through(scale)
