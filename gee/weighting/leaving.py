"""The weights that make up for subjects who left, and what a result says of them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gee.base.arrays import Array
from gee.data.blocks import Block
from gee.data.frequencies import cluster_copies
from gee.data.sample import count_given
from gee.data.selection import Selection
from gee.inference.regression import Tilt
from gee.marginal.solution import MarginalSolution
from gee.results.labels import model_terms
from gee.results.wording import listed, phrase
from gee.sandwich.clustering import Clustering
from gee.weighting.blocks import weigh_people, weigh_residuals, weigh_rows
from gee.weighting.estimated import Estimate, Slopes, own_estimate
from gee.weighting.history import History
from gee.weighting.imbalance import Course
from gee.weighting.result import Staying, WeightedFit
from gee.weighting.schedule import CompletedSchedule
from gee.weighting.truncation import cap_of

EXTREME_WEIGHT = 20  # Times the median weight.


@dataclass(frozen=True, eq=False)
class DropoutWeights:
    """`stay_cells` and `cells` give each sample row's place in the flattened `seen` grid.

    `only_seen` says that the outcome's sample has no rows for the missed visits.
    """

    stay: MarginalSolution
    seen: Array  # (subject, visit)
    stay_cells: Array
    cells: Array
    by_subject: bool
    only_seen: bool
    cap: float = np.inf

    is_treatment = False

    @property
    def models(self) -> list[MarginalSolution]:
        return [self.stay]

    @property
    def on_residuals(self) -> bool:
        """Whether the equation spans the missed visits too."""
        return not self.by_subject and not self.only_seen

    @property
    def is_exact(self) -> bool:
        return np.isinf(self.cap) and not self.only_seen

    def on_grid(self, gamma: Array) -> Array:
        """Each (subject, visit)'s inverse-probability weight; zero where unseen."""
        staying = self._staying(gamma)
        leaves = (self._copies > 0) & ~self.seen
        path = np.cumprod(np.where(leaves, 1 - staying, staying), axis=1)
        return self.seen * np.minimum(1 / (path[:, -1:] if self.by_subject else path), self.cap)

    def at(self, estimate: Estimate) -> Array:
        return self.on_grid(estimate(self.stay)).ravel()[self.cells]

    def weigh(self, block: Block, weights: Array) -> Block:
        # A model for the dispersion would absorb weights that it took for precisions.
        if self.only_seen or (self.by_subject and block.z is not None):
            return weigh_people(block, weights)
        return weigh_rows(block, weights) if self.by_subject else weigh_residuals(block, weights)

    def log_slopes(self) -> list[Slopes]:
        slopes = self.by_row()
        return [lambda rows: slopes.take(rows, axis=1)]

    def courses(self) -> list[Course]:
        staying = self._staying(self.stay.estimate)
        weights = 1 / np.cumprod(staying, axis=1)
        cells = np.arange(self.seen.size)
        history = History(cells, cells // self.seen.shape[1], len(cells))
        seen = self.seen.ravel()
        copies = self._copies.ravel()
        return [Course(seen, staying.ravel(), weights.ravel(), self.cap, history, copies=copies)]

    def carried(self, changes: Array) -> Array:
        path = changes.reshape(self.seen.shape).cumsum(axis=1)
        return ((path[:, -1:] if self.by_subject else path) * self.seen).ravel()[self.cells]

    def by_row(self) -> Array:
        """The derivative of the log weights, as (γ, row)."""
        gamma = self.stay.estimate
        equation = self.stay.equation
        scores = np.zeros((len(gamma), self.seen.size))
        for block in equation.blocks.items:
            residuals = block.y.round() - equation.mean.in_block(block, gamma).mu
            scores[:, self.stay_cells[block.rows]] = block.x * residuals
        path = scores.reshape(-1, *self.seen.shape).cumsum(axis=2)
        free = self.on_grid(gamma) < self.cap
        slopes = -(path[:, :, -1:] if self.by_subject else path) * free
        return slopes.reshape(len(gamma), -1).take(self.cells, axis=1)

    def _staying(self, gamma: Array) -> Array:
        """Each (subject, visit)'s chance, given the visit before; 1 where nobody was at risk."""
        equation = self.stay.equation
        chances = np.ones(self.seen.size)
        for block in equation.blocks.items:
            chances[self.stay_cells[block.rows]] = equation.mean.in_block(block, gamma).mu
        return chances.reshape(self.seen.shape)

    @cached_property
    def _copies(self) -> Array:
        """How many times each (subject, visit) was at risk."""
        copies = np.zeros(self.seen.size)
        for block in self.stay.equation.blocks.items:
            counts = block.layout.unfold(block.root_copies() ** 2)
            copies += np.bincount(self.stay_cells[block.rows], counts, len(copies))
        return copies.reshape(self.seen.shape)


def dropout_weights(
    schedule: CompletedSchedule, selection: Selection, clustering: Clustering
) -> DropoutWeights:
    stay = schedule.stay.record
    visits = schedule.completion.visits
    seen = visits.seen
    (sample,) = selection.samples.items
    cell = schedule.completion.spread(np.arange(seen.size).reshape(seen.shape), -1)
    weights = DropoutWeights(
        stay.solution.under(clustering),
        seen,
        stay_cells=stay.rows.sample.take(cell),
        cells=sample.take(cell),
        # With one visit the levels are the same, and the equation must keep those who were lost.
        by_subject=schedule.options.level == "subject" and not schedule.is_single,
        only_seen=sample.seen is None,
    )
    if schedule.options.truncate is None:
        return weights
    is_seen = seen.ravel()[weights.cells]
    copies = cluster_copies(sample, selection.recipe)
    copies = None if copies is None else copies[sample.take(sample.panel.ids.codes)][is_seen]
    used = weights.at(own_estimate)[is_seen]
    return replace(weights, cap=cap_of(schedule.options.truncate, used, copies))


def weighted_for_dropout(
    record: WeightedFit, schedule: CompletedSchedule, weights: DropoutWeights
) -> WeightedFit:
    options = schedule.options
    completion = schedule.completion
    seen = weights.seen
    used = np.where(seen, weights.on_grid(weights.stay.estimate), np.nan)
    selection = record.study.selection
    rows = "all subjects (seen or not)" if schedule.is_single else "all scheduled visits"
    n_obs = record.solution.n_obs
    scheme = "weights" if schedule.is_single else f"{options.level}-level weights"
    if options.truncate is not None:
        scheme = f"truncated {scheme}"
    span = f"from {np.nanmin(used):.3g} to {np.nanmax(used):.3g}"
    tilts = record.tilts
    if weights.only_seen:
        own = weights.at(own_estimate)
        tilts += (Tilt("the dropout weights", own, weights.stay, weights.by_row, True),)
    predictors = model_terms(schedule.stay.record.response.design.formula)
    depends = (" that depends on ", listed(predictors)) if predictors else ()
    specification = record.specification
    as_read = replace(options, formula="~ " + " + ".join(schedule.stay.record.terms))
    return replace(
        record,
        model=phrase(record.model, ", weighted for dropout", *depends),
        warnings=(*schedule.warnings, *record.warnings, *_extreme(used[seen])),
        specification=replace(specification, options={**specification.options, "dropout": as_read}),
        facts={
            **record.facts,
            **_sizes(record, schedule),
            "Dropout": f"{schedule.stay.formula}; {scheme} {span}",
        },
        n_dropped=schedule.n_given - n_obs,
        rows_text=record.rows_text if weights.only_seen else rows,
        tilts=tilts,
        staying=Staying(schedule.stay, completion.spread(used, np.nan)[: len(selection.given)]),
    )


def _sizes(record: WeightedFit, schedule: CompletedSchedule) -> dict[str, str]:
    completion = schedule.completion
    visits = completion.visits
    selection = record.study.selection
    frame = selection.samples.items[0].frame
    n_subjects = count_given(frame, selection.recipe, completion.first_visits)
    n_obs = record.solution.n_obs
    absent = len(visits.panel.ids.census()) - len(visits.seen)
    if schedule.is_single:
        left_out = f"; {absent:,} with a missing covariate left out" if absent else ""
        return {"Rows": f"{n_obs:,} with an outcome, of {n_subjects:,}{left_out}"}
    n_visits = visits.seen.shape[1]
    subjects = f"{n_subjects:,} subjects of " if selection.recipe.subject else ""
    clusters = f"{record.n_groups:,}, with {subjects}{n_visits} visits each"
    if absent:
        clusters += f"; {absent:,} with no first visit or covariate left out"
    return {"Rows": f"{n_obs:,} seen of {n_subjects * n_visits:,} scheduled", "Clusters": clusters}


def _extreme(weights: Array) -> list[str]:
    if weights.max() <= EXTREME_WEIGHT * np.median(weights):
        return []
    return [
        f"The dropout weights are extreme: the largest is {weights.max():.3g}, against a median "
        f"of {np.median(weights):.3g}, so a few subjects may dominate the fit. Simplify the "
        "dropout model, or compare with multiple imputation."
    ]
