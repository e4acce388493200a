"""A survey's strata, and the sampling units in each."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from gee.base.arrays import Array, gram
from gee.base.errors import DataError, listing, show
from gee.clustering.pooling import sums_by
from gee.data.ids import read_ids
from gee.data.recipe import Recipe
from gee.data.sample import panel_of
from gee.sandwich.influence import Batch, Influence


@dataclass(frozen=True, eq=False)
class Strata:
    """All units of the design, whether or not a fit has any of their rows.

    `stratum` gives that of each of the `units`, as a position in `names`.
    """

    column: str
    names: pd.Index
    units: pd.Index
    stratum: Array

    @cached_property
    def sizes(self) -> Array:
        return np.bincount(self.stratum)

    @cached_property
    def centring(self) -> Array:
        """The share of its stratum's total that is taken from a unit: 1/n, or none if alone."""
        return np.where(self.sizes > 1, 1 / self.sizes, 0)

    @cached_property
    def factors(self) -> Array:
        """n/(n − 1), or 1 for a stratum of one."""
        return 1 / (1 - self.centring)

    def of(self, labels: pd.Index) -> Array:
        """The stratum of each of these clusters. Any that the design lacks has no rows."""
        return self.stratum[self.units.get_indexer(labels)]

    def same_as(self, other: "Strata") -> bool:
        if len(self.units) != len(other.units) or not self.units.isin(other.units).all():
            return False
        return self.names[self.stratum].equals(other.names[other.of(self.units)])

    @property
    def warnings(self) -> tuple[str, ...]:
        warnings = []
        if len(alone := self.names[self.sizes == 1]):
            warnings.append(
                f"{len(alone):,} of the {len(self.names):,} strata have one sampling unit "
                f"({listing(alone, 3)}), which is compared with the mean of the whole survey. That "
                "errs towards wider intervals. If you took a subset, keep the other rows, with a "
                "missing outcome. Otherwise, you can merge such a stratum with a similar one."
            )
        return tuple(warnings)


@dataclass(frozen=True, eq=False)
class Placement:
    """A fit's clusters in the strata.

    Attributes:
        stratum: That of each cluster, by its code.
        filled: The number of units in each stratum that have rows in the fit.
    """

    strata: Strata
    stratum: Array
    filled: Array

    @classmethod
    def of(cls, strata: Strata, labels: pd.Index, used: Array) -> "Placement":
        stratum = strata.of(labels)
        return cls(strata, stratum, np.bincount(stratum[used], minlength=len(strata.names)))

    @cached_property
    def empty(self) -> Array:
        return self.strata.sizes - self.filled

    @property
    def df(self) -> int:
        """The units less the strata, among those with rows (Korn and Graubard 1999)."""
        return max(int(self.filled.sum() - np.count_nonzero(self.filled)), 1)


@dataclass(frozen=True, eq=False)
class StratifiedInfluence(Influence):
    """Its squares are about each stratum's mean, in which a unit with no rows counts as zero."""

    strata: Strata
    stratum: Array  # By code.

    def squares(self) -> Array:
        factors = self.strata.factors

        def sums(batch: Batch) -> tuple[Array, Array]:
            at = self.stratum[batch.codes]
            about_zero = gram(batch.values.T * np.sqrt(factors[at]))
            return about_zero, sums_by(at, batch.values, len(factors))

        about_zero, totals = self.batches.total(sums)
        return about_zero - gram(totals.T * np.sqrt(factors * self.strata.centring))

    def matched(self, others: Sequence[Influence]) -> Self:
        joint = super().matched(others)
        for other in others:
            assert isinstance(other, StratifiedInfluence)
            if not self.strata.same_as(other.strata):
                raise DataError("their `strata` hold other sampling units")
        return replace(joint, stratum=self.strata.of(joint.whole.labels))

    def gathered(self) -> Self:
        gathered = super().gathered()
        return replace(gathered, stratum=self.strata.of(gathered.whole.labels))


def read_strata(frame: pd.DataFrame, recipe: Recipe) -> Strata:
    """From all of the user's rows."""
    assert recipe.strata
    strata = read_ids([recipe.series(frame, recipe.strata)], are_strata=True)
    ids = panel_of(frame, recipe).ids
    known = (strata.codes >= 0) & (ids.codes >= 0)
    clusters = ids.codes[known]
    codes = strata.codes[known]
    stratum = np.full(len(ids.levels), -1)
    stratum[clusters] = codes
    if (differs := stratum[clusters] != codes).any():
        row = differs.argmax()
        both = strata.levels[[codes[row], stratum[clusters[row]]]]
        raise DataError(
            f"The cluster {show(ids.levels[clusters[row]])} lies in more than one stratum "
            f"({listing(both)}). If the units are numbered afresh in each, pass "
            f"groups={[recipe.strata, *recipe.groups]}. Otherwise, give each cluster one stratum."
        )
    in_design = stratum >= 0
    found, stratum = np.unique(stratum[in_design], return_inverse=True)
    if len(found) == len(stratum):
        raise DataError(
            f"Each stratum of {recipe.strata} has one sampling unit, so there is nothing to "
            "compare within any. `groups` names the units, and `strata` the sets that they were "
            "drawn from."
        )
    return Strata(recipe.strata, strata.levels[found], ids.levels[in_design], stratum)
