"""The rows that a mean is over: how much each counts, and the subgroup that it is in."""

from collections.abc import Collection
from dataclasses import dataclass, replace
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
from gee.inference.means.cells import EVERYONE, Levels, Subgroups
from gee.inference.means.columns import Columns, Condition
from gee.inference.means.variables import MAX_NUMERIC_LEVELS, census
from gee.inference.regression import Tilt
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
        frequency: The column of the fit's frequency weights.
    """

    column: str | None = None
    trials: bool = False
    trial_column: str | None = None
    person_time: tuple[Expression, ...] = ()
    per_visit: bool = False
    frequency: str | None = None
    tilts: tuple[Tilt, ...] = ()

    @property
    def selected(self) -> list[str]:
        """The conditions that the fit's estimand puts on the rows."""
        return [tilt.text for tilt in self.tilts if tilt.selects]

    def describe(self) -> str:
        factors = {
            **{name.strip("()"): True for name in (self.column, self.frequency) if name},
            **{tilt.text: not tilt.selects for tilt in self.tilts},
            "trials": self.trials or self.trial_column not in (None, self.column),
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
    subgroups: Subgroups = EVERYONE
    sampled: bool = True

    def find_subgroups(self, names: list[str], factors: list[str]) -> Subgroups:
        """Those that have rows. `factors` are known to be labels, whatever their type."""
        levels = {name: self._levels(name, name in factors) for name in names}

        def found(sample: Sample) -> Array:
            numbers = self._combinations(sample, levels)
            return pd.unique(numbers[numbers >= 0])

        return Subgroups(levels, np.unique(np.concatenate(self.samples.collect(found))))

    def members(self, sample: Sample) -> Members:
        subgroup = self._subgroups(sample)
        weight = self._weights(sample)
        if self.weighting.per_visit:
            share = 1 / _visits(sample, subgroup)
            weight = share if weight is None else weight * share
        return Members(subgroup, weight)

    def _levels(self, name: str, factor: bool) -> pd.Index:
        def found(sample: Sample) -> tuple[Labels, bool]:
            labels = self.columns.labels(sample, name)
            whole = labels.levels.dtype.kind != "f" or isinstance(
                self.columns.read(sample, name)[0], Labels
            )
            if self.condition:
                labels = labels[self.columns.meeting(sample, self.condition)]
            return census(labels, factor or whole), factor or whole

        censuses, labelled = zip(*self.samples.collect(found), strict=True)
        levels = observed_levels(censuses)
        if not all(labelled) and len(levels) > MAX_NUMERIC_LEVELS:
            raise DataError(
                f"{name} is numeric with more than {MAX_NUMERIC_LEVELS} values. Split by a column "
                f"of bands from pd.cut, or set it to some values with at={{{name!r}: [...]}}."
            )
        return levels

    def _combinations(self, sample: Sample, levels: Levels) -> Array:
        """Each kept row's place in the cross of these levels, or −1 if it is in no subgroup."""
        inside = np.ones(sample.size, bool)
        if self.condition:
            inside &= self.columns.meeting(sample, self.condition)
        numbers = np.zeros(sample.size, int)
        for name, known in levels.items():
            labels = self.columns.labels(sample, name)
            inside &= labels.codes >= 0
            codes = labels.recode(known)
            if (inside & (codes < 0)).any():
                raise not_in_every_imputation(levels)
            numbers = numbers * len(known) + codes
        return np.where(inside, numbers, -1)

    def _subgroups(self, sample: Sample) -> Array | None:
        levels, observed = self.subgroups
        if not levels and not self.condition:
            return None
        numbers = self._combinations(sample, levels)
        subgroup = pd.Index(observed).get_indexer(numbers)
        if ((subgroup < 0) & (numbers >= 0)).any():
            raise not_in_every_imputation(levels)
        return subgroup

    def _weights(self, sample: Sample) -> Array | None:
        weighting = self.weighting
        factors = [self._weight_column(sample, weighting.column)] if weighting.column else []
        if weighting.trials or weighting.trial_column:
            trials = self._trials(sample)
            # Weights that are the trials themselves say nothing more.
            if not (factors and np.array_equal(factors[0], trials)):
                factors.append(trials)
        if weighting.frequency not in (None, weighting.column):
            factors.append(self._weight_column(sample, str(weighting.frequency)))
        factors += [tilt.weights for tilt in weighting.tilts]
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

    def _counts(self, sample: Sample, name: str) -> Array:
        """A column of the outcome in another table."""
        _, missing = self.columns.read(sample, name)
        if missing is not None:
            raise DataError(
                f"Each row counts by its trials, but {name} is missing in {missing.sum():,} rows "
                "of `population`. Drop those rows, or drop the outcome's columns and give the "
                "size of each row in `weights`."
            )
        return self._weight_column(sample, name)

    def _trials(self, sample: Sample) -> Array:
        if self.weighting.trial_column:
            return self._weight_column(sample, self.weighting.trial_column)
        design = self.response.design
        names = [name for each in design.formula.outcome for name in each.columns]
        absent = {name: self._counts(sample, name) for name in names if name not in sample.table}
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


def no_members(population: Population, names: Collection[str]) -> DataError:
    condition = f" meets population={population.condition.text!r}" if population.condition else ""
    if selected := population.weighting.selected:
        condition = (
            f" with {' and '.join(selected)}, whom this fit is for,{condition or ' is left'}"
        )
    known = f" has a value of {listing(names)}" if names else ""
    return DataError(
        f"There is nothing to average over: no row{condition or known or ' has any weight'}. "
        "Check how the values are spelt, and their type."
    )


def not_in_every_imputation(names: Collection[str]) -> DataError:
    return DataError(
        f"A subgroup of {' and '.join(names)} has rows in only some of the imputed data sets, so "
        "it has no pooled mean. Merge it with another."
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
