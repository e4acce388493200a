"""The rows that a mean is over: how much each counts, and the subgroup that it is in."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, listing, show
from gee.base.parts import Parts
from gee.columns.labels import Labels, observed_levels
from gee.data.sample import Sample
from gee.data.study import sample_outcome
from gee.formula.expressions import Expression
from gee.inference.means.columns import Columns, Condition
from gee.inference.means.variables import MAX_NUMERIC_LEVELS, census
from gee.inference.response import Response


class Members(NamedTuple):
    """Each kept row's subgroup, or −1 outside the population, and its weight. None is all alike."""

    subgroup: Array | None
    weight: Array | None


@dataclass(frozen=True, eq=False)
class Weighting:
    """What multiplies to a row's weight.

    Attributes:
        person_time: The offsets whose exponential is the exposure.
        per_visit: Whether each cluster's visits share one weight.
    """

    column: str | None = None
    trials: bool = False
    trial_column: str | None = None
    person_time: tuple[Expression, ...] = ()
    per_visit: bool = False

    def describe(self) -> str:
        factors = {
            str(self.column).strip("()"): self.column,
            "trials": self.trials or self.trial_column,
            "exposure": self.person_time,
            "1/(the cluster's visits)": self.per_visit,
        }
        return " times ".join(name for name, used in factors.items() if used)


@dataclass(frozen=True, eq=False)
class Population:
    """`sampled` says that the rows are the fit's own, so that their clusters were drawn."""

    samples: Parts[Sample]
    response: Response
    columns: Columns
    weighting: Weighting
    condition: Condition | None = None
    splits: Mapping[str, pd.Index] = field(default_factory=dict)
    sampled: bool = True

    def split_by(self, names: list[str], factors: list[str]) -> "Population":
        """The same rows in subgroups. Columns other than `factors` may not have many values."""
        return replace(self, splits={name: self._levels(name, name in factors) for name in names})

    def members(self, sample: Sample) -> Members:
        subgroup = self._subgroups(sample)
        weight = self._weights(sample)
        if self.weighting.per_visit:
            share = 1 / _visits(sample, subgroup)
            weight = share if weight is None else weight * share
        return Members(subgroup, weight)

    def _levels(self, name: str, factor: bool) -> pd.Index:
        def found(sample: Sample) -> tuple[Labels, bool]:
            labelled = factor or isinstance(self.columns.read(sample, name)[0], Labels)
            labels = self.columns.labels(sample, name)
            if self.condition:
                labels = labels[self.columns.meeting(sample, self.condition)]
            return census(labels, labelled), labelled

        censuses, labelled = zip(*self.samples.collect(found), strict=True)
        levels = observed_levels(censuses)
        if not labelled[0] and len(levels) > MAX_NUMERIC_LEVELS:
            raise DataError(
                f"{name} is numeric with more than {MAX_NUMERIC_LEVELS} values. Set it to some, as "
                f"in at={{{name!r}: [...]}}, or split by a column of bands from pd.cut."
            )
        return levels

    def _subgroups(self, sample: Sample) -> Array | None:
        if not self.splits and not self.condition:
            return None
        inside = np.ones(sample.size, bool)
        if self.condition:
            inside &= self.columns.meeting(sample, self.condition)
        subgroup = np.zeros(sample.size, int)
        for name, levels in self.splits.items():
            codes = self.columns.labels(sample, name).recode(levels)
            inside &= codes >= 0
            subgroup = subgroup * len(levels) + codes
        return np.where(inside, subgroup, -1)

    def _weights(self, sample: Sample) -> Array | None:
        weighting = self.weighting
        names = [name for name in (weighting.column, weighting.trial_column) if name]
        factors = [self._weight_column(sample, name) for name in names]
        if weighting.trials:
            factors.append(self._trials(sample))
        state = self.response.design.state
        for offset in weighting.person_time:
            factors.append(np.exp(offset.numbers(sample.table, sample.size, state)))
        return np.prod(factors, axis=0) if factors else None

    def _weight_column(self, sample: Sample, name: str) -> Array:
        values, missing = self.columns.read(sample, name)
        if missing is not None:
            raise DataError(
                f"The weights {name} are missing in {missing.sum():,} of the rows averaged over. "
                "Fill them in, or set them to zero to leave those rows out."
            )
        weights = Expression.column(name).numbers({name: values}, sample.size, {})
        if weights.min() < 0:
            raise DataError(f"The weights {name} have the negative value {show(weights.min())}.")
        return weights

    def _trials(self, sample: Sample) -> Array:
        design = self.response.design
        names = [name for each in design.formula.outcome for name in each.columns]
        absent = {
            name: self._weight_column(sample, name) for name in names if name not in sample.table
        }
        sample = replace(sample, table={**sample.table, **absent})
        _, trials = sample_outcome(
            sample, design.formula, self.response.outcome.family, design.state
        )
        assert trials is not None
        if sample.seen is None:
            return trials
        # A missed visit has no trials on record, and takes the mean of its subject's.
        known = pd.Series(np.where(sample.seen, trials, np.nan))
        usual = known.groupby(sample.take(sample.panel.ids.codes)).transform("mean")
        return known.fillna(usual).to_numpy()


def require_members(population: Population, weights: Array) -> None:
    if weights.any():
        return
    condition = f" meets population={population.condition.text!r}" if population.condition else ""
    known = f" has a value of {listing(population.splits)}" if population.splits else ""
    raise DataError(
        f"There is nothing to average over: no row{condition or known or ' has any weight'}. "
        "Check how the values are spelt, and their type."
    )


def _visits(sample: Sample, subgroup: Array | None) -> Array:
    """For each kept row, its cluster's number of distinct times in that subgroup."""
    panel = sample.panel
    owner = sample.take(panel.ids.codes)
    if subgroup is not None:
        owner, _ = pd.factorize(owner * (subgroup.max() + 2) + subgroup + 1)
    times = len(panel.times.levels)
    pairs = np.sort(owner * times + sample.take(panel.times.codes))
    first = np.append(True, pairs[1:] != pairs[:-1])
    return np.bincount(pairs[first] // times)[owner]
