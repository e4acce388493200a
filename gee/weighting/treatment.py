"""Treatment weights (Robins, Hernán and Brumback 2000; Li and Li 2019).

A decision's weight is h/π, where π is the chance of the treatment that it gave, and the tilt h is
1 for everyone, the chance of treatment for the treated, or 1/Σ(1/π) over the arms for the overlap.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError, listing
from gee.data.blocks import Block
from gee.data.selection import Selection
from gee.formula.parsing import columns_of
from gee.inference.regression import Tilt
from gee.marginal.solution import MarginalSolution
from gee.sandwich.clustering import Clustering
from gee.weighting.arms import Arms, read_arms
from gee.weighting.assignment import Assignment, fit_assignment
from gee.weighting.blocks import weigh_people
from gee.weighting.confounders import comparable
from gee.weighting.decisions import Decisions
from gee.weighting.estimated import Estimate, Slopes, own_estimate
from gee.weighting.propensity import Propensity, Treatment
from gee.weighting.truncation import cap_of

LEAST_CHANCE = 1e-100
MAX_LOG_WEIGHT = 150.0  # Their squares must stay in range.


@dataclass(frozen=True, eq=False)
class TreatmentWeights:
    """`assignments` are the treatment model and any numerator.

    `behind` gives, for each row of the outcome, the decision that holds its weight.
    """

    options: Propensity
    decisions: Decisions
    arms: Arms
    assignments: Sequence[Assignment]
    behind: Array
    cap: float = np.inf

    is_treatment = True

    @property
    def models(self) -> list[MarginalSolution]:
        return [each.solution for each in self.assignments]

    @property
    def chances(self) -> Array:
        """(arm, decision)."""
        return self.assignments[0].chances(self.models[0].estimate)

    @cached_property
    def uncapped(self) -> Array:
        """Each decision's weight."""
        return self._uncapped(own_estimate)

    @cached_property
    def in_use(self) -> Array:
        """The decisions whose weight some row of the outcome has."""
        return np.bincount(self.behind, minlength=len(self.arms.codes)) > 0

    @property
    def capped(self) -> Array:
        return np.minimum(self.uncapped, self.cap)

    def at(self, estimate: Estimate) -> Array:
        weights = self.uncapped if estimate is own_estimate else self._uncapped(estimate)
        return np.minimum(weights, self.cap)[self.behind]

    def weigh(self, block: Block, weights: Array) -> Block:
        return weigh_people(block, weights)

    def log_slopes(self) -> list[Slopes]:
        given = np.arange(1, len(self.arms.levels))[:, None] == self.arms.codes
        denominator, *numerator = self.assignments
        found = [(denominator, self._tilt_shares()[1:] - given)]
        found += [(each, given - each.chances(each.solution.estimate)[1:]) for each in numerator]
        return [self._slopes(*each) for each in found]

    def tilt(self, chances: Array) -> Array:
        """h for each decision."""
        if self.arms.treated is not None:
            return chances[self.arms.treated]
        if self.options.estimand == "overlap":
            return 1 / (1 / chances.clip(min=LEAST_CHANCE)).sum(axis=0)
        return np.ones(chances.shape[1])

    def of_own_arm(self, chances: Array) -> Array:
        return np.take_along_axis(chances, self.arms.codes[None], axis=0)[0].clip(min=LEAST_CHANCE)

    def population(self) -> tuple[Tilt, ...]:
        """What takes the outcome's rows to those whom the estimand is for."""
        if (treated := self.arms.treated) is not None:
            is_treated = 1.0 * (self.arms.codes == treated)
            return (Tilt(f"({self.arms.label(treated)})", is_treated[self.behind]),)
        if self.options.estimand == "ate":
            return ()
        weights = self.tilt(self.chances)[self.behind]
        return (Tilt("the overlap of the arms", weights, self.models[0], self._tilt_slopes),)

    def _uncapped(self, estimate: Estimate) -> Array:
        chances, *numerator = (each.chances(estimate(each.solution)) for each in self.assignments)
        weights = self.tilt(chances) / self.of_own_arm(chances)
        for each in numerator:
            weights *= self.of_own_arm(each)
        if history := self.decisions.history:
            logs = history.so_far(np.log(weights))
            return np.exp(logs.clip(-MAX_LOG_WEIGHT, MAX_LOG_WEIGHT))
        return weights

    def _tilt_shares(self) -> Array:
        """The power of each arm's chance in h, plus the chance itself where h is 1."""
        chances = self.chances
        if self.arms.treated is not None:
            return 1.0 * (np.arange(len(chances)) == self.arms.treated)[:, None]
        if self.options.estimand == "overlap":
            return self.tilt(chances) / chances.clip(min=LEAST_CHANCE)
        return chances

    def _tilt_slopes(self) -> Array:
        return self.assignments[0].slopes((self._tilt_shares() - self.chances)[1:], self.behind)

    def _slopes(self, assignment: Assignment, in_predictors: Array) -> Slopes:
        free = self.uncapped < self.cap
        if history := self.decisions.history:
            slopes = history.so_far(assignment.slopes(in_predictors, slice(None))) * free
            return lambda rows: slopes.take(self.behind[rows], axis=1)
        in_predictors = in_predictors * free
        return lambda rows: assignment.slopes(in_predictors, self.behind[rows])


def fit_treatment(
    treatment: Treatment, decisions: Decisions, outcome: Selection, clustering: Clustering
) -> TreatmentWeights:
    options = treatment.options
    arms = read_arms(treatment, decisions.sample)
    _check_numerator(treatment, decisions, arms, outcome)
    sure = partial(may_be_sure, options, decisions, arms)
    assignments = [
        fit_assignment(formula, decisions, arms, outcome, clustering, sure)
        for formula in treatment.formulas
    ]
    (sample,) = outcome.samples.items
    weights = TreatmentWeights(options, decisions, arms, assignments, decisions.behind(sample))
    if options.truncate is None:
        return weights
    return replace(weights, cap=cap_of(options.truncate, weights.uncapped[weights.in_use]))


def may_be_sure(options: Propensity, decisions: Decisions, arms: Arms) -> Array:
    """The decisions that need not have had an alternative.

    The overlap and the treated lose nothing by them. Over time, they are those that the last
    treatment settles, as when nobody stops once started.
    """
    if options.estimand != "ate":
        return arms.codes != arms.treated
    history = decisions.history
    if history is None:
        return np.zeros(len(arms.codes), bool)
    state = history.rank * (len(arms.levels) + 1) + history.previous(arms.codes) + 1
    return ~_varies(arms.codes, state)[state]


def _check_numerator(
    treatment: Treatment, decisions: Decisions, arms: Arms, outcome: Selection
) -> None:
    """The weights do not balance what the numerator holds, so the outcome model must adjust."""
    if len(treatment.formulas) < 2:
        return
    adjusted = columns_of(outcome.recipe.formula.factors.values())
    lacking = [name for name in treatment.formulas[1].covariates if name not in adjusted]
    if history := decisions.history:
        patterns = history.patterns(arms.codes)
        table = decisions.sample.table
        lacking = [name for name in lacking if name != outcome.recipe.time]
        lacking = [name for name in lacking if _varies(comparable(table[name]), patterns).any()]
    if lacking:
        raise DataError(
            f"The numerator has {listing(lacking)}, so the weights do not balance that, and the "
            "outcome model does not adjust for it either. Add it to the outcome's formula, or "
            "leave it out of the numerator."
        )


def _varies(values: Array, groups: Array) -> Array:
    """For each group, whether the values differ within it."""
    example = np.zeros(groups.max() + 1, np.intp)
    example[groups] = np.arange(len(groups))
    return np.bincount(groups, values != values[example[groups]]) > 0
