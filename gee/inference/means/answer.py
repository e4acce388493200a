"""A question about means, answered for one fit."""

from dataclasses import dataclass, replace
from zlib import crc32

import numpy as np

from gee.base.arrays import Array
from gee.families.links import IDENTITY, Link
from gee.formula.parsing import columns_of
from gee.inference.means.grid import grid_design
from gee.inference.means.over_visits import by_visit
from gee.inference.means.population import Population, no_members
from gee.inference.means.question import Plan, Question
from gee.inference.means.settings import Settings
from gee.inference.means.slopes import SECOND_SHARE, Derivative
from gee.inference.means.standardize import Standardization
from gee.inference.quantities import Quantities
from gee.inference.regression import Regression
from gee.inference.sampling import asymptotic_draws
from gee.sandwich.averages import Averages
from gee.sandwich.corrections import influence_on
from gee.sandwich.solution import Input
from gee.sandwich.stacked_averages import stack_averages

ONE_CLUSTER = 1 + 1e-9


@dataclass(frozen=True, eq=False)
class Answer:
    """Outputs run over the cells, with any categories varying fastest.

    Attributes:
        filled: The outputs whose subgroup has any weight. The others mean nothing.
        lone: Whether some subgroup lies in one cluster, which shows nothing of its sampling.
        at_each_visit: What this is the average of, if it counts the visits alike.
    """

    quantities: Quantities
    filled: Array
    population: Population | None = None
    random: bool = False
    lone: bool = False
    at_each_visit: "Answer | None" = None


def answer(question: Question, plan: Plan, model: Regression, random: bool) -> Answer:
    """`random` allows for the sampling of the rows that are averaged over."""
    if question.grid:
        return _on_grid(plan, model)
    if visits := by_visit(question, plan, model):
        return _averaged(answer(visits.question, visits.plan, model, random), visits.weights)
    task = _standardization(question, plan, model)
    random = random and task.population.sampled
    averages, slopes = task.averages(by_cluster=random)
    if not averages.weights.any():
        raise no_members(task.population, plan.splits)
    _require_smooth(task, averages.values, averages.divisor)
    filled = averages.weights > 0
    several = averages.effective_clusters() >= ONE_CLUSTER if random else np.zeros_like(filled)
    quantities = model.averaged(averages, slopes, task, several)
    lone = False
    if random:
        populations = plan.cells.subgroup.repeat(len(filled) // len(plan.cells.keys))
        lone = not several[filled].all()
        gradient = _without_cluster_effects(task, quantities, several)
        inputs = _estimated_weights(task, averages, quantities.covariance.method.power)
        quantities = Quantities(
            averages.values,
            np.hstack([gradient, np.eye(len(filled))]),
            stack_averages(quantities.covariance, averages, populations, model.clustering, inputs),
        )
    scale: Link = IDENTITY
    if not question.slope:
        scale = model.response.interval_scale(averages.values[filled])
    return Answer(replace(quantities, scale=scale), filled, task.population, random, lone)


def answer_at_draws(
    question: Question, plan: Plan, model: Regression, found: Answer, betas: Array
) -> Array:
    """The filled outputs at each β, as (draw, output)."""
    model.require_coefficients("draws=")
    if found.at_each_visit and (visits := by_visit(question, plan, model)):
        each = found.at_each_visit
        drawn = answer_at_draws(visits.question, visits.plan, model, each, betas)
        return drawn @ visits.weights[np.ix_(found.filled, each.filled)].T
    if model.from_pooled is not None:
        betas = betas @ model.from_pooled.T
    if question.grid:
        drawn = model.response.drawn(*grid_design(model, plan.cells), betas)
        drawn = drawn.reshape(*drawn.shape[:2], len(plan.cells.keys), -1).mean(axis=3)
        return drawn.mT.reshape(len(betas), -1)
    task = _standardization(question, plan, model)
    averages, _ = task.averages(by_cluster=False)
    values = (task.at_draws(betas) / averages.divisor)[:, found.filled]
    if not found.random:
        return values
    # Each draw also gets its own error in the sample of covariates, on the intervals' scale.
    own = found.quantities.take(np.flatnonzero(found.filled))
    gradient = own.gradient.copy()
    gradient[:, : own.covariance.n_own] = 0
    errors = replace(own, gradient=gradient).linear()
    if not (errors.se > 0).any():
        return values
    noise = asymptotic_draws(errors, len(betas), np.random.default_rng(crc32(betas.tobytes())))
    return own.scale.inverse(own.scale.link(values) + noise - noise.mean(axis=0))


def _averaged(each: Answer, weights: Array) -> Answer:
    known = each.quantities.take(np.flatnonzero(each.filled))
    weights = weights[:, each.filled]
    quantities = known.derive(weights @ known.values, weights)
    filled = np.asarray(weights.any(axis=1))
    return replace(each, quantities=quantities, filled=filled, at_each_visit=each)


def _standardization(question: Question, plan: Plan, model: Regression) -> Standardization:
    cells = plan.cells
    derivative = Derivative.of(model, question.slope) if question.slope else None
    settings = Settings(model.response.design, cells.table(model), cells.n_settings, derivative)
    model.require_rowwise("to set its variables", settings.changed)
    population = question.rows(model, cells.settings, list(plan.splits))
    return Standardization(model, replace(population, subgroups=plan.subgroups), cells, settings)


def _without_cluster_effects(task: Standardization, held: Quantities, several: Array) -> Array:
    """The gradient, less what one cluster determines and only its own rows carry.

    The error in a cluster's own effect is in its predictions, so their spread over `several`
    clusters has it. That fails if the effect is set on the rows of others.
    """
    blind = held.covariance.blind
    if blind is None:
        return held.gradient
    response = task.model.response
    design = response.design
    changed = [
        column
        for term in design.formula.terms
        if task.settings.changed & set(design.formula.columns_in(term))
        for column in design.term_columns.get(":".join(term), [])
    ]
    positions = response.mean.positions(changed, len(design.names))
    if blind.loaded(task.model.coefficients.gradient[positions]).any():
        return held.gradient
    return np.where(several[:, None], blind.removed(held.gradient), held.gradient)


def _estimated_weights(task: Standardization, averages: Averages, power: float) -> list[Input]:
    return [
        Input(influence_on(tilt.model, power), task.sensitivity(averages, tilt.log_slopes()))
        for tilt in task.population.weighting.tilts
        if tilt.model and tilt.log_slopes
    ]


def _require_smooth(task: Standardization, slopes: Array, divisor: Array) -> None:
    """Refuse an average slope that depends on the step, as code in a formula can make it."""
    settings = task.settings
    derivative = settings.derivative
    formula = settings.design.formula
    coded = [each for each in (*formula.factors.values(), *formula.offsets) if each.source]
    if derivative is None or not (formula.curve or derivative.name in columns_of(coded)):
        return
    shorter = replace(derivative, share=SECOND_SHARE)
    again = replace(
        task, settings=Settings(settings.design, settings.table, settings.count, shorter)
    )
    sums = again.at_draws(task.model.coefficients.values[None])[0]
    derivative.require_agreement(slopes, sums / divisor)


def _on_grid(plan: Plan, model: Regression) -> Answer:
    model.require_coefficients("average='grid'")
    response = model.response
    beta = model.coefficients.values
    x, offset = grid_design(model, plan.cells)
    means, slopes = response.values(x, offset, beta)
    by_point = len(plan.cells.keys), -1, len(means)
    values = means.T.reshape(by_point).mean(axis=1).ravel()
    gradient = response.gradients(x, slopes).reshape(*by_point, len(beta)).mean(axis=1)
    quantities = model.coefficients.derive(values, gradient.reshape(-1, len(beta)))
    scaled = replace(quantities, scale=response.interval_scale(values))
    return Answer(scaled, np.ones(len(values), bool))
