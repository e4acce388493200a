"""Treatment weights (Robins, Hernán and Brumback 2000; Li and Li 2019).

A decision's weight is h/π, where π is the chance of the treatment that it gave, and the tilt h is
1 for everyone, the chance of treatment for the treated, or 1/Σ(1/π) over the arms for the overlap.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.data.blocks import Block
from gee.data.selection import Selection
from gee.formula.parsing import Formula
from gee.inference.regression import Tilt
from gee.marginal.solution import MarginalSolution
from gee.sandwich.clustering import Clustering
from gee.weighting.adjustment import check_adjustment
from gee.weighting.arms import Arms, read_arms
from gee.weighting.assignment import Assignment, fit_assignment
from gee.weighting.blocks import weigh_people
from gee.weighting.confounders import varies
from gee.weighting.decisions import Decisions
from gee.weighting.estimated import Estimate, Slopes, own_estimate
from gee.weighting.history import History
from gee.weighting.imbalance import Course
from gee.weighting.propensity import LEAST_QUANTILE, Propensity, Treatment
from gee.weighting.truncation import cap_of

LEAST_CHANCE = 1e-100
MAX_LOG_WEIGHT = 150.0  # Their squares must stay in range.


@dataclass(frozen=True, eq=False)
class TreatmentWeights:
    """`assignments` are the treatment model and any numerator.

    `behind` gives, for each row of the outcome, the decision that holds its weight.
    """

    options: Propensity
    formula: Formula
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

    @property
    def sampling(self) -> Array:
        """Each decision's weight in a survey."""
        name = self.assignments[0].study.selection.recipe.weights
        sample = self.decisions.sample
        return sample.table[name].astype(float) if name else np.ones(sample.size)

    @property
    def unsettled(self) -> Array | bool:
        """The decisions that the history had not settled."""
        if self.options.cumulative and self.assignments[0].in_the_limit:
            return ~may_be_sure(self.options, self.decisions, self.arms)
        return True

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

    def courses(self) -> list[Course]:
        chances, *numerator = (each.chances(each.solution.estimate) for each in self.assignments)
        chances = chances.clip(min=LEAST_CHANCE)
        steps = self.tilt(chances) / chances * (numerator[0] if numerator else 1)
        weights = self.uncapped / self.of_own_arm(steps) * steps
        people = self.sampling * self.unsettled
        history = self.decisions.history
        return [
            Course(self.arms.codes == arm, chances[arm], weights[arm], self.cap, history, people)
            for arm in range(len(chances))
        ]

    def carried(self, changes: Array) -> Array:
        history = self.decisions.history
        return (history.so_far(changes) if history else changes)[self.behind]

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
            return (Tilt(self.arms.label(treated), is_treated[self.behind], selects=True),)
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
            return partial(self._slopes_so_far, history, assignment, in_predictors, free)
        in_predictors = in_predictors * free
        return lambda rows: assignment.slopes(in_predictors, self.behind[rows])

    def _slopes_so_far(
        self,
        history: History,
        assignment: Assignment,
        in_predictors: Array,
        free: Array,
        rows: Array,
    ) -> Array:
        """Only these rows' subjects are summed, which keeps a block's work in cache."""
        behind = self.behind[rows]
        decisions, own, place = history.around(behind)
        slopes = own.so_far(assignment.slopes(in_predictors, decisions)).take(place, axis=1)
        return slopes * free[behind]


def fit_treatment(
    treatment: Treatment, decisions: Decisions, outcome: Selection, clustering: Clustering
) -> TreatmentWeights:
    options = treatment.options
    arms = read_arms(treatment, decisions.sample)
    check_adjustment(treatment, decisions, arms, outcome)
    sure = partial(may_be_sure, options, decisions, arms)
    assignments = [
        fit_assignment(formula, decisions, arms, outcome, clustering, sure)
        for formula in treatment.formulas
    ]
    (sample,) = outcome.samples.items
    behind = decisions.behind(sample)
    formula = treatment.formulas[0]
    weights = TreatmentWeights(options, formula, decisions, arms, assignments, behind)
    if options.truncate is None:
        return weights
    used = weights.uncapped[weights.in_use]
    cap = cap_of(options.truncate, used)
    if (share := np.mean(used > cap)) > LEAST_QUANTILE:
        raise DataError(
            f"truncate={options.truncate} would cap {share:.0%} of the weights, and so undo the "
            "weighting. To cap the largest 1%, pass truncate=0.99."
        )
    return replace(weights, cap=cap)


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
    return ~varies(arms.codes, state)[state]
