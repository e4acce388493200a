"""How many clusters and rows were seen in each cell of a table of means."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.columns.labels import as_labels
from gee.data.sample import Sample
from gee.inference.means.cells import Levels, as_table
from gee.inference.means.columns import Columns
from gee.inference.means.population import Population, Weighting
from gee.inference.means.question import Plan, Question
from gee.inference.means.variables import is_factor
from gee.inference.regression import Regression


class Counts(NamedTuple):
    """The clusters and the rows that have an outcome."""

    clusters: Array
    rows: Array


@dataclass(frozen=True, eq=False)
class Seen:
    """The fit's own rows, split by their own values. They are counted when a table asks.

    Attributes:
        populations: One for each imputed data set.
        levels: The variables that the means set, and by which each subgroup is split further.
        place: For each mean, its place in the cross of the subgroups and those levels.
    """

    populations: Sequence[Population]
    levels: Levels
    place: Array

    @property
    def variables(self) -> list[str]:
        return [*self.populations[0].subgroups.levels, *self.levels]

    @property
    def in_trials(self) -> bool:
        """Whether a row of binomial counts is counted as its trials."""
        return self.populations[0].weighting.trials

    def take(self, means: Array) -> "Seen":
        return replace(self, place=self.place[means])

    @cached_property
    def counts(self) -> Counts | None:
        """For each mean; None if it is at a value that nobody has, as between two visits."""
        clusters, rows = _mean_counts(self.populations, self.levels)
        shape = _shape(self.populations[0], self.levels)
        occupied = np.nonzero(rows.reshape(shape))
        if [len(np.unique(codes)) for codes in occupied[1:]] != shape[1:]:
            return None
        return Counts(clusters[self.place], rows[self.place])


def seen_in_cells(
    question: Question,
    plan: Plan,
    time: str | None,
    models: Sequence[Regression],
    populations: Sequence[Population | None],
) -> Seen | None:
    """Who was seen at the time and the levels of each cell, where that has a meaning."""
    model = models[0]
    cells = plan.cells
    chosen = {name for name in question.given(model) if not is_factor(model, name)}
    counted = {
        name: values
        for name, values in cells.settings.items()
        if name == time or (name in cells.keys and name not in chosen)
    }
    trials = model.selection.recipe.formula.has_trials
    own = [_own_rows(*each, trials) for each in zip(models, populations, strict=True)]
    splits_other_rows = plan.splits and not own[0].subgroups.levels
    if splits_other_rows or chosen.intersection(plan.compared).difference(counted):
        return None

    sizes = [len(values) for values in cells.settings.values()] or [1]
    codes = dict(zip(cells.settings, np.unravel_index(cells.setting, sizes), strict=False))
    place = cells.subgroup
    levels = {}
    for name, column in as_table(model, counted).items():
        labels = as_labels(column)
        levels[name] = labels.levels[labels.census().codes]
        place = place * len(levels[name]) + labels.recode(levels[name])[codes[name]]
    return Seen(own, levels, place)


def subgroup_sizes(question: Question, models: Sequence[Regression], levels: Levels) -> Counts:
    """The population's size at these levels of the model's variables, whatever is set on it."""
    populations = [_own_rows(each, question.rows(each, {}, [])) for each in models]
    return _mean_counts(populations, levels, models[0].selection.recipe.crossed)


def _own_rows(model: Regression, population: Population | None, trials: bool = False) -> Population:
    copies = Weighting(trials=trials, frequency=model.selection.recipe.frequency)
    if population and population.sampled:
        return replace(population, weighting=copies)
    return Population(model.selection.samples, model.response, Columns(), copies)


def _shape(population: Population, levels: Levels) -> list[int]:
    return [len(population.subgroups.observed), *map(len, levels.values())]


def _mean_counts(
    populations: Sequence[Population], levels: Levels, crossed: bool = False
) -> Counts:
    """They differ only where imputation moves rows between cells."""
    each = [_count(population, levels, crossed) for population in populations]
    return Counts(*np.mean(each, axis=0).round().astype(int))


def _count(population: Population, levels: Levels, crossed: bool) -> tuple[Array, Array]:
    """Frequency weights count each copy, and `crossed` clusters count as the side with fewer."""
    size = math.prod(_shape(population, levels))

    def count(sample: Sample) -> tuple[Array, Array]:
        place, copies = population.members(sample)
        if place is None:
            place = np.zeros(sample.size, int)
        counted = place >= 0 if sample.seen is None else (place >= 0) & sample.seen
        for name, values in levels.items():
            codes = as_labels(sample.table[name]).recode(values)
            counted &= codes >= 0
            place = place * len(values) + codes
        place = place[counted]
        copies = np.ones(len(place)) if copies is None else copies[counted]

        def distinct(cluster: Array) -> Array:
            first = ~pd.Index(cluster.astype(np.int64) * size + place).duplicated()
            return np.bincount(place[first], copies[first], size)

        ids = sample.panel.ids
        cluster = sample.take(ids.codes)[counted]
        sides = [codes[cluster] for codes in ids.levels.codes] if crossed else [cluster]
        return np.min(list(map(distinct, sides)), axis=0), np.bincount(place, copies, size)

    return population.samples.total(count)
