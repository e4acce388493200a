"""The uncertainty of α and of the dispersion: their moments, stacked on the coefficients."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from gee.base.arrays import Array
from gee.families.links import LOG, Link
from gee.inference.quantities import Quantities
from gee.marginal.binary_covariance import INFINITE
from gee.marginal.binary_nuisance import LogOddsRatios
from gee.marginal.nuisance import Held
from gee.marginal.solution import MarginalSolution
from gee.sandwich.corrections import influence_on
from gee.sandwich.covariance import Covariance, Method
from gee.sandwich.df import ConstantDF, JointDF, harmonic
from gee.sandwich.influence import Batch, times_root
from gee.sandwich.solution import Input
from gee.sandwich.stack import with_inputs

STEP = 1e-6
ONE_STEP_JACKKNIFE = Method("one-step jackknife", power=-1)


class Reported(Protocol):
    """A structure, as far as it converts α to what users see."""

    def to_user(self, alpha: Array) -> Array: ...

    def from_user(self, alpha: Array) -> Array: ...


@dataclass(frozen=True, eq=False)
class FisherZ(Link):
    """Fisher's transformation, for a correlation that cannot fall below `lowest`."""

    corr: Reported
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
    nuisance = solution.nuisance
    corr = nuisance.working.structure
    counts = nuisance.working.counts
    alpha = solution.point.alpha
    assert alpha is not None
    held = nuisance.products(ONE_STEP_JACKKNIFE.power)
    after_gamma = np.eye(len(held.slopes))[nuisance.working.dispersion_model.size :]
    covariance = _jackknife(solution, held.through(after_gamma))

    # The −p correction can take an estimate just past the least that the raw moments allow.
    lowest = min(corr.lowest(2 * counts.pairs.sum() / counts.rows), 1.5 * alpha.min())
    scale = FisherZ(corr, max(lowest, -1.0))
    z_slope = 1 / (alpha - scale.lowest) + 1 / (1 - alpha)
    gradient = z_slope[:, None] * nuisance.alpha_slopes()
    return Quantities(scale.link(corr.to_user(alpha)), gradient, covariance).through(scale)


def odds_ratio_quantities(solution: MarginalSolution, classic: bool) -> Quantities:
    """A binary outcome's odds ratios, with the one-step jackknife or the `classic` sandwich."""
    ratios = LogOddsRatios(solution.equation, solution.point, solution.clustering)
    size = len(ratios.alpha)
    if classic:
        influence = ratios.influence(0)
        covariance = Covariance(
            Method("robust"), influence.squares(), ConstantDF(np.inf), influence
        )
    else:
        held = Held(
            ratios.influence(ONE_STEP_JACKKNIFE.power), np.zeros((size, len(solution.basis)))
        )
        covariance = _jackknife(solution, held)
    known = (ratios.working.counts.pairs > 0) & (np.abs(ratios.alpha) < INFINITE)
    gradient = np.eye(size) * np.where(known, 1, np.nan)[:, None]
    return Quantities(np.where(known, ratios.alpha, np.nan), gradient, covariance).through(LOG)


def dispersion_quantities(solution: MarginalSolution) -> Quantities:
    """The coefficients of log φ, with the same kind of covariance."""
    nuisance = solution.nuisance
    to_user = nuisance.working.dispersion_model.to_user
    values = np.append(np.log(solution.dispersion), nuisance.working.gamma(solution.point))
    held = nuisance.dispersion(ONE_STEP_JACKKNIFE.power)
    covariance = _jackknife(solution, held.through(to_user))
    return Quantities(to_user @ values, np.eye(len(values)), covariance)


def _jackknife(solution: MarginalSolution, held: Held) -> Covariance:
    def powers(batch: Batch) -> tuple[Array, Array]:
        second = np.square(times_root(batch.values, batch.copies))
        return second.sum(axis=0), np.sum(second * batch.values**2, axis=0)

    influence = with_inputs(held.influence, [Input(influence_on(solution, 0), held.slopes)])
    influence = influence.through(np.sqrt(1 - 1 / solution.n_groups) * np.eye(len(held.slopes)))
    influence = influence.kept()
    matrix = influence.squares()
    second, fourth = influence.batches.total(powers)
    most = solution.clustering.df.value if solution.clustering.df else np.inf
    dof = _EffectiveClusters(np.diag(matrix), np.minimum(second**2 / fourth, most))
    return Covariance(ONE_STEP_JACKKNIFE, matrix, dof, influence)
