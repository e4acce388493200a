"""The results of fits with estimated weights."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError
from gee.columns.column import read_labels
from gee.columns.labels import observed_levels
from gee.data.sample import Sample
from gee.results.formula_fit import MarginalFit
from gee.results.gee import GEEResult
from gee.results.plots import Look, Plots
from gee.weighting.balance import Balance, exportable
from gee.weighting.diagnostics import balance_table, spread_table
from gee.weighting.plots import balance_plot, overlap_plot
from gee.weighting.treatment import TreatmentWeights

MAX_SUBGROUPS = 200


@dataclass(frozen=True, eq=False)
class Staying:
    """The dropout model, and its `weights` over the user's rows."""

    model: GEEResult
    weights: Array


@dataclass(frozen=True, eq=False, kw_only=True)
class WeightedFit(MarginalFit):
    staying: Staying | None = None
    treatment: TreatmentWeights | None = None


class DropoutMembers:
    """The members of a result that may be weighted for dropout."""

    record: WeightedFit

    @property
    def dropout_model(self) -> GEEResult:
        """The logistic model for staying in, fitted to the rows at risk."""
        return self._staying.model

    @property
    def dropout_weights(self) -> pd.Series:
        """Each row's inverse-probability weight, with NaN for rows that were not seen."""
        index = self.record.study.selection.given.index
        return pd.Series(self._staying.weights, index, name="weight", copy=True)

    @property
    def _staying(self) -> Staying:
        if self.record.staying is None:
            raise DataError("This fit has no model for dropout. Fit again with `dropout`.")
        return self.record.staying


class DropoutResult(GEEResult, DropoutMembers):
    """A GEE weighted for dropout."""

    record: WeightedFit


class PropensityResult(GEEResult, DropoutMembers):
    """A GEE weighted for treatment, and perhaps for dropout too.

    Its `plot` also draws `"balance"`, and `"overlap"` with the option `arm`.
    """

    record: WeightedFit

    @property
    def propensity_model(self) -> GEEResult:
        """The logistic model for the treatment."""
        return self._treatment.assignments[0].result

    @property
    def propensity_scores(self) -> pd.DataFrame:
        """Each row's chance of each arm, with NaN for rows that were not used."""
        treatment = self._treatment
        chances = self._over_rows(treatment.chances)
        arms = treatment.arms.levels.rename(treatment.arms.name)
        return pd.DataFrame(chances.T, self.record.study.selection.given.index, arms)

    @property
    def propensity_weights(self) -> pd.Series:
        """Each row's treatment weight, after any cap, with NaN for rows that were not used."""
        weights = self._over_rows(self._treatment.capped)
        return pd.Series(weights, self.record.study.selection.given.index, name="weight")

    def weight_summary(self) -> pd.DataFrame:
        """For each `arm`, its size, its effective size, and the spread of its treatment weights.

        It counts clusters where each got one treatment, and otherwise rows.
        """
        return spread_table(self._treatment)

    def balance(self, by: str | None = None) -> Balance:
        """Each confounder's standardised difference between the arms, `before` and `after`.

        The table has `export`, which adds each arm's means.

        Args:
            by: A column, such as the visit, within whose values to compare the arms.
        """
        treatment = self._treatment
        if by is None:
            return exportable(balance_table(treatment), treatment, by)
        sample = treatment.decisions.sample
        column = self.record.study.selection.column(by).reset_index(drop=True)
        labels = read_labels(by, column.reindex(sample.take(np.arange(len(sample.frame)))))
        levels = observed_levels([labels.census()])
        if not 0 < len(levels) <= MAX_SUBGROUPS:
            raise DataError(
                f"{by} has {len(levels):,} values, and `by` takes 1 to {MAX_SUBGROUPS}. Use a "
                "column of bands, from pd.cut."
            )
        codes = labels.recode(levels)
        tables = [balance_table(treatment, codes == code) for code in range(len(levels))]
        table = pd.concat(tables, ignore_index=True)
        name = f"{by}_" if by in table else by
        table.insert(0, name, levels.repeat([len(each) for each in tables]))
        return exportable(table, treatment, by)

    @property
    def _treatment(self) -> TreatmentWeights:
        assert self.record.treatment is not None
        return self.record.treatment

    def _over_rows(self, values: Array) -> Array:
        sample: Sample = self.record.rows.sample
        values = values[..., self._treatment.behind]
        if sample.seen is not None:
            values = np.where(sample.seen, values, np.nan)
        return sample.spread(values)[..., : len(self.record.study.selection.given)]

    def _facts(self) -> dict[str, str]:
        facts = super()._facts()
        del facts["Treatment weights"]  # The footnote's short form of "Treatment".
        arms = self._treatment.arms
        spread = self.weight_summary()
        sizes = [
            f"{row.effective_n:,.0f} of {row.n:,} with {arms.label(row.Index)}"
            for row in spread.itertuples()
        ]
        facts["Effective size"] = ", ".join(sizes)
        if len(balance := balance_table(self._treatment)):
            before, after = balance[["before", "after"]].abs().max()
            facts["Balance"] = f"largest standardised difference {after:.3f}, from {before:.3f}"
        return facts

    def _plots(self) -> Plots:
        treatment = self._treatment

        def balance(record: WeightedFit, look: Look) -> Any:
            return balance_plot(treatment, look)

        def overlap(record: WeightedFit, look: Look, arm: Any = None) -> Any:
            return overlap_plot(treatment, look, arm)

        return super()._plots() | {"balance": balance, "overlap": overlap}
