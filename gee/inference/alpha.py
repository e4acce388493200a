"""The uncertainty of the correlation parameters: their moments, stacked on the coefficients."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from gee.base.arrays import Array
from gee.correlation.structure import Correlation
from gee.data.blocks import Block
from gee.families.links import Link
from gee.inference.quantities import Quantities
from gee.marginal.derivatives import standardized
from gee.marginal.equation import Equation
from gee.marginal.scalar_covariance import ScalarCovariance
from gee.marginal.solution import MarginalSolution
from gee.marginal.state import Point
from gee.sandwich.averages import Averages, Totals
from gee.sandwich.corrections import influence_on
from gee.sandwich.covariance import Covariance, Method
from gee.sandwich.df import JointDF, harmonic
from gee.sandwich.influence import Batch, Influence, times_root
from gee.sandwich.solution import Input
from gee.sandwich.stack import with_inputs

STEP = 1e-6
ONE_STEP_JACKKNIFE = Method("one-step jackknife", power=-1)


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
        return (self.inverse(eta + 10 * STEP) - self.inverse(eta - 10 * STEP)) / (20 * STEP)


@dataclass(frozen=True, eq=False)
class _EffectiveClusters:
    """(Σs²)²/Σs⁴ over the clusters' shifts s.

    Products of residuals have heavy tails, so their variance rests on far fewer clusters than
    there are.
    """

    variances: Array
    counts: Array
    label = "df from the effective number of clusters"

    def each(self, contrasts: Array) -> Array:
        return harmonic(contrasts**2 * self.variances, self.counts)

    def joint(self, contrasts: Array) -> JointDF:
        return JointDF(float(self.each(contrasts).min()))


def alpha_quantities(solution: MarginalSolution) -> Quantities:
    """α with the one-step jackknife covariance, which allows for the estimation of β and φ."""
    working = _scalar(solution.equation)
    corr = working.structure
    counts = working.counts
    alpha = solution.point.alpha
    assert alpha is not None

    def powers(batch: Batch) -> tuple[Array, Array]:
        second = np.square(times_root(batch.values, batch.copies))
        return second.sum(axis=0), np.sum(second * batch.values**2, axis=0)

    influence = _mean_product_influence(solution)
    matrix = influence.squares()
    second, fourth = influence.batches.total(powers)
    most = solution.clustering.df.value if solution.clustering.df else np.inf
    dof = _EffectiveClusters(np.diag(matrix), np.minimum(second**2 / fourth, most))
    covariance = Covariance(ONE_STEP_JACKKNIFE, matrix, dof, influence)

    means = working.convention.mean_products(solution.moments, counts, len(solution.estimate))
    slopes = [
        corr.estimate(means + step, counts.pairs) - corr.estimate(means - step, counts.pairs)
        for step in STEP * np.eye(len(means))
    ]
    # The −p correction can take an estimate just past the least that the raw moments allow.
    lowest = min(corr.lowest(2 * counts.pairs.sum() / counts.rows), 1.5 * alpha.min())
    scale = FisherZ(corr, max(lowest, -1.0))
    z_slope = 1 / (alpha - scale.lowest) + 1 / (1 - alpha)
    gradient = z_slope[:, None] * np.column_stack(slopes) / (2 * STEP)
    return Quantities(scale.link(corr.to_user(alpha)), gradient, covariance).through(scale)


def _mean_product_influence(solution: MarginalSolution) -> Influence:
    """That on each class's mean product over the mean square, times the root of (K − 1)/K."""
    equation = solution.equation
    counts = equation.covariance.counts
    sums = np.append(solution.moments.pairs, solution.moments.squares)
    totals = equation.blocks.lazy_map(partial(_totals, equation, solution.point))
    averages = Averages(totals, sums, np.append(counts.pairs, counts.weight))
    slopes = equation.blocks.total(partial(_slopes, equation, solution.point))
    coefficients = Input(influence_on(solution, 0), slopes / averages.divisor[:, None])
    own = solution.clustering.on_averages(averages, ONE_STEP_JACKKNIFE.power)
    influence = with_inputs(own, [coefficients])
    *products, square = averages.values
    of_ratios = np.column_stack([np.eye(len(products)), -np.array(products) / square]) / square
    return influence.through(of_ratios * np.sqrt(1 - 1 / solution.n_groups))


def _totals(equation: Equation, point: Point, block: Block) -> Totals:
    """Each cluster's products in each class of pairs, and then its squares."""
    working = _scalar(equation)
    layout = block.layout
    unit = block.root_copies()
    weight = working.convention.pair_weight(block)
    weight = np.ones(()) if weight is None else weight
    rows = standardized(equation.mean, working, block, point)
    residuals = layout.fold(rows.residuals * block.observed())
    sums = [*working.structure.pair_sums(residuals * weight, layout), np.sum(residuals**2, axis=0)]
    weighted = unit * weight**2
    counts = [*working.structure.pair_sums(weighted, layout), np.sum(unit * weighted, axis=0)]
    return Totals(
        block.labels, block.clusters, np.transpose(sums), np.transpose(counts), block.frequency
    )


def _slopes(equation: Equation, point: Point, block: Block) -> Array:
    """The derivative in β of the sums in `_totals`."""
    working = _scalar(equation)
    fold = block.layout.fold
    rows = standardized(equation.mean, working, block, point)
    seen = block.observed()
    residuals = fold(rows.residuals * seen)
    changes = fold(rows.x) * fold(rows.residual_slope * seen)
    products = partial(working.convention.pair_totals, working.structure, block=block)
    # Pair sums are quadratic, so a central difference of any size is their exact derivative.
    of_products = [(products(residuals + c) - products(residuals - c)) / 2 for c in changes]
    return np.vstack([np.transpose(of_products), 2 * np.einsum("pmk,mk->p", changes, residuals)])


def _scalar(equation: Equation) -> ScalarCovariance:
    assert isinstance(equation.covariance, ScalarCovariance)
    return equation.covariance
