"""The uncertainty of α and of the dispersion: their moments, stacked on the coefficients."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from gee.base.arrays import Array
from gee.correlation.independence import Independence
from gee.correlation.nested import Hierarchical
from gee.correlation.periods import Periods
from gee.families.links import LOG, Link
from gee.inference.quantities import Quantities
from gee.inference.scales import scale_of
from gee.marginal.binary_covariance import INFINITE
from gee.marginal.binary_nuisance import LogOddsRatios
from gee.marginal.nuisance import Held
from gee.marginal.solution import MarginalSolution
from gee.sandwich.covariance import Covariance, Method
from gee.sandwich.df import ConstantDF, JointDF, harmonic
from gee.sandwich.influence import Batch, times_root
from gee.sandwich.solution import Input
from gee.sandwich.stack import with_inputs

STEP = 1e-6
PAST_BOUND = 1.5  # An estimate can lie below the least that equal clusters allow.
ONE_STEP_JACKKNIFE = Method("one-step jackknife", power=-1)


class _Row(NamedTuple):
    """An estimate and its gradient, on the scale of its interval."""

    value: float
    gradient: Array
    scale: Link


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


@dataclass(frozen=True, eq=False)
class _Angle(Link):
    """The direction of (denominator, numerator), for a ratio that lies from 0 to 1.

    Like Fieller's, its interval opens up as the denominator nears zero. What is reported is the
    ratio's `root`.
    """

    root: float = 1.0
    name = "arctangent"
    limits = (0.0, 1.0)

    def link(self, mu: Array) -> Array:
        return np.arctan(mu**self.root)

    def inverse(self, eta: Array) -> Array:
        return np.where(eta >= np.pi / 4, 1.0, np.tan(eta.clip(0, np.pi / 4)) ** (1 / self.root))

    def derivative(self, eta: Array, mu: Array) -> Array:
        return (1 + mu ** (2 * self.root)) / (self.root * mu ** (self.root - 1))


def alpha_quantities(solution: MarginalSolution) -> tuple[list[str], Quantities]:
    """α corrected for leverage, with the one-step jackknife covariance, and its labels.

    That covariance allows for the estimation of β and φ.
    """
    nuisance = solution.adjusted
    corr = nuisance.working.structure
    counts = nuisance.working.counts
    held = nuisance.products(ONE_STEP_JACKKNIFE.power)
    after_gamma = np.eye(len(held.slopes))[nuisance.working.dispersion_model.size :]
    # A few large clusters have most of the pairs, which their own shifts may happen to hide.
    kish = solution.nuisance.averages.effective_clusters()[:-1].clip(min=1)
    unequal = (1 / kish - 1 / solution.n_groups).clip(min=0)
    covariance = _jackknife(solution, held.through(after_gamma), unequal)

    over_periods = isinstance(corr, Periods)  # Its own estimate keeps a decay from its bounds.
    alpha = nuisance.means if over_periods else nuisance.alpha
    slopes = np.eye(len(alpha)) if over_periods else nuisance.alpha_slopes()
    # A mean product over a mean square can pass 1, which no correlation does.
    assert solution.point.alpha is not None
    alpha = np.where(np.abs(alpha) < 1, alpha, solution.point.alpha)
    bounds = corr.lower_bounds(alpha, 2 * counts.pairs / counts.rows)
    bounds = np.minimum(bounds, PAST_BOUND * alpha).clip(min=-1)
    reported = Independence() if over_periods else corr
    by_bound = {bound: FisherZ(reported, bound) for bound in bounds}
    links: list[Link] = [by_bound[bound] for bound in bounds]
    values = np.log((1 - alpha / bounds) / (1 - alpha))
    gradient = (1 / (alpha - bounds) + 1 / (1 - alpha))[:, None] * slopes
    if isinstance(corr, Hierarchical):  # Such as "between periods", with one period.
        values[counts.pairs == 0] = np.nan
    rows = dict(zip(corr.labels(len(alpha)), map(_Row, values, gradient, links), strict=True))
    if isinstance(corr, Periods):
        rows |= _over_periods(corr, alpha, counts.pairs)
    values, gradient, scales = (np.array(each) for each in zip(*rows.values(), strict=True))
    return list(rows), Quantities(values, gradient, covariance).through(scale_of(list(scales)))


def _over_periods(corr: Periods, alpha: Array, pairs: Array) -> dict[str, _Row]:
    """The ratios of a trial's mean products. Without any clustering, they are NaN."""
    within, between = alpha[:2]
    unit = np.eye(len(alpha))
    is_defined = within > 0 and pairs[1] > 0
    angle = np.arctan2(between, within) if is_defined else np.nan
    slope = (within * unit[1] - between * unit[0]) / (within**2 + between**2)
    ratio = _Row(angle, slope if is_defined else np.nan * unit[0], _Angle(corr.periods_in_a_step))
    if not corr.decay:
        return {"cluster autocorrelation": ratio}
    _, of_cluster, *of_person = corr.labels(len(alpha))
    if not of_person:
        return {of_cluster: ratio}
    rest = 1 - within
    own = alpha[2] - between
    slope = (rest * (unit[2] - unit[1]) + own * unit[0]) / (rest**2 + own**2)
    return {of_cluster: ratio, of_person[0]: _Row(np.arctan2(own, rest), slope, ratio.scale)}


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
    # Leaving out a row takes r²/(1 − h) from the sum of squares. Here h is the mean leverage.
    rows = nuisance.working.counts.rows
    unfitted = rows / max(rows - len(solution.estimate), 1)
    held = held._replace(influence=held.influence.through(unfitted * np.eye(len(values))))
    covariance = _jackknife(solution, held.through(to_user))
    return Quantities(to_user @ values, np.eye(len(values)), covariance)


def _jackknife(solution: MarginalSolution, held: Held, unequal: Array | float = 0.0) -> Covariance:
    """`unequal` adds to the reciprocal of each estimate's df."""

    def powers(batch: Batch) -> tuple[Array, Array]:
        second = np.square(times_root(batch.values, batch.copies))
        return second.sum(axis=0), np.sum(second * batch.values**2, axis=0)

    of_theta = Input(solution.influence_through(held.slopes), np.eye(len(held.slopes)))
    influence = with_inputs(held.influence, [of_theta])
    influence = influence.through(np.sqrt(1 - 1 / solution.n_groups) * np.eye(len(held.slopes)))
    influence = influence.kept()
    matrix = influence.squares()
    second, fourth = influence.batches.total(powers)
    most = solution.clustering.df.value if solution.clustering.df else np.inf
    effective = np.maximum(1 / (fourth / second**2 + unequal), 1)
    dof = _EffectiveClusters(np.diag(matrix), np.minimum(effective, most))
    return Covariance(ONE_STEP_JACKKNIFE, matrix, dof, influence)
