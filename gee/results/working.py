"""The working correlation, labelled."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from gee.base.arrays import Array
from gee.base.cores import borrow_cores
from gee.base.errors import DataError, GEEError
from gee.columns.column import in_days
from gee.correlation.car1 import CAR1
from gee.correlation.exchangeable import Exchangeable
from gee.correlation.nested import Hierarchical
from gee.correlation.odds_ratios import LocalOddsRatios
from gee.correlation.structure import Association, Correlation
from gee.correlation.unstructured import StandardizedUnstructured
from gee.data.frequencies import cluster_copies
from gee.data.selection import Selection
from gee.families.scalar import Binomial
from gee.inference.alpha import alpha_quantities, dispersion_quantities, odds_ratio_quantities
from gee.inference.quantities import Quantities
from gee.inference.residuals import observed_correlation
from gee.marginal.binary_covariance import BinaryCovariance
from gee.marginal.covariance import WorkingCovariance
from gee.marginal.solution import MarginalSolution
from gee.report.estimates import Measure, Row
from gee.results.estimates import Estimates
from gee.results.groups import Groups
from gee.results.labels import ODDS_RATIO, coefficient_rows
from gee.results.record import Record
from gee.results.rows import RowOutputs
from gee.results.wording import level_of, listed
from gee.sandwich.covariance import Method

MAX_MATRIX_ROWS = 10_000
SHOWN_PARAMETERS = 6
MANY_CLUSTERS = 100_000  # Past this, α needs no correction, and its interval is slow.


@dataclass(frozen=True, eq=False)
class WorkingCorrelation:
    solution: MarginalSolution
    selection: Selection
    _meaning = "describe the correlation"
    _measure: ClassVar[Measure | None] = None

    @property
    def _covariance(self) -> WorkingCovariance:
        return self.solution.equation.covariance

    @property
    def _alpha(self) -> Array:
        assert self.solution.point.alpha is not None
        return self.solution.point.alpha

    def alpha(self) -> xr.DataArray:
        labels, values, single, pairs = self._covariance.parameters(self._alpha)
        array = xr.DataArray(values.copy(), {"parameter": labels}, ["parameter"], "alpha")
        if pairs is not None:
            array = array.assign_coords(pairs=("parameter", pairs))
        return array[0] if single else array

    def matrix(self) -> xr.DataArray:
        corr = self._covariance.correlation("`working_correlation`")
        positions, labels = self._positions(corr)
        if len(positions) > MAX_MATRIX_ROWS:
            raise DataError(
                f"The matrix would have {len(positions):,} rows; the limit is {MAX_MATRIX_ROWS:,}. "
                "`alpha` describes it in full."
            )
        return by_visit(corr.dense(self._alpha, positions), labels, "working_correlation")

    def beside_observed(self, rows: RowOutputs) -> xr.Dataset:
        corr = self._covariance.correlation("A correlation by visit")
        panel = rows.sample.panel
        copies = cluster_copies(rows.sample, self.selection.recipe)
        if corr.period is not None or self.solution.of_counts:
            raise DataError("This fit correlates people, not visits. See alpha_estimates().")
        observed, pairs = observed_correlation(rows.in_memory("pearson")[0], panel, copies)
        positions = np.arange(len(observed))
        if corr.axis == "time":
            positions = _elapsed(panel.visits)
        elif corr.axis == "subgroup" and corr.subgroup != panel.time_name:
            raise DataError("A nested correlation does not follow visits. See `alpha` instead.")
        elif isinstance(corr, Hierarchical):
            positions = positions[:, None]
        arrays = {
            "observed": observed,
            "working": corr.dense(self._alpha, positions),
            "pairs": pairs,
        }
        return xr.Dataset({n: by_visit(each, panel.visits, n) for n, each in arrays.items()})

    def under(self, method: Method) -> "WorkingCorrelation":
        """As it is reported beside coefficients that have this covariance."""
        return self

    @cached_property
    def estimates(self) -> Estimates:
        if reason := self._no_interval():
            raise DataError(f"alpha has no standard error, as {reason}.")
        with borrow_cores(), np.errstate(all="ignore"):
            labels, quantities = self._quantities()
        names = tuple(labels)
        return Estimates(
            Record(
                names=names,
                quantities=quantities,
                title=self._title,
                origin=(f"Estimates {self._meaning} between two {self._units} of a cluster.",),
                measure=self._measure,
                layout=self._pairs_of_visits(names) or coefficient_rows(names, None),
                about=self._about,
                groups=Groups.of(self.selection),
            )
        )

    @property
    def _units(self) -> str:
        if self.solution.of_counts:
            return "people"
        return "rows of counts" if self._is_between_counts else "rows"

    def _pairs_of_visits(self, names: tuple[str, ...]) -> list[Row]:
        """Rows such as "visit 1 and visit 2", where each pair has its own parameter."""
        time = self.selection.recipe.time or "visit"
        visits = self._covariance.structure.outline.visits
        if len(names) != math.comb(len(visits), 2):
            return []
        pairs = list(combinations(visits, 2))
        if names != tuple(f"{first}, {second}" for first, second in pairs):
            return []
        named = visits.inferred_type != "string"
        return [
            Row((listed([level_of(time, visit, named) for visit in pair]),), position)
            for position, pair in enumerate(pairs)
        ]

    @cached_property
    def dispersion_estimates(self) -> Estimates:
        if self._covariance.fixed_dispersion:
            raise DataError("The dispersion has no standard error, as it was held fixed.")
        with borrow_cores(), np.errstate(all="ignore"):
            quantities = dispersion_quantities(self.solution)
        model = self.solution.nuisance.working.dispersion_model
        return Estimates(
            Record(
                names=tuple(model.names),
                quantities=quantities,
                title="Log of the dispersion",
                origin=("Estimates are coefficients for the log of the dispersion.",),
                terms=model.term_columns,
                groups=Groups.of(self.selection),
            )
        )

    def dispersion_facts(self) -> dict[str, str]:
        value = f"{self.solution.dispersion:.4g}"
        if formula := self.selection.recipe.dispersion:
            return {"Dispersion": f"{formula.text}, with the geometric mean {value}"}
        return {"Dispersion": value + (" (fixed)" if self._covariance.fixed_dispersion else "")}

    def describe(self) -> str:
        corr = self._covariance.structure
        labels, values, *_ = self._covariance.parameters(self._alpha)
        if len(values) and corr.outline.largest == 1:
            return f"{corr.name}, not estimated: no cluster has two rows"
        if isinstance(corr, CAR1) and not 0.01 < values[0] < 0.99 and self._alpha[0] > 0:
            return f"car1, {self._alpha[0]:.4g} across a typical gap of {corr.typical_gap:.4g}"
        name = corr.name + " (standardised by visit)" * isinstance(corr, StandardizedUnstructured)
        if len(values) > SHOWN_PARAMETERS:
            span = f"from {values.min():.3f} to {values.max():.3f}"
            return f"{name}, {len(values)} parameters {span}"
        shown = [f"{label} = {value:.4g}" for label, value in zip(labels, values, strict=True)]
        if self._has_one_row_a_period:
            shown = shown[1:]
        if len(values) > 2 and not _is_icc(corr):
            shown = [f"({label}) {value:.3f}" for label, value in zip(labels, values, strict=True)]
        elif not self._no_interval():
            shown = self._as_estimated(shown)
        return ", ".join([name, *shown]) + (" (fixed)" if corr.alpha is not None else "")

    def corrected_facts(self) -> dict[str, str]:
        """The α to report, where there are few enough for a line."""
        is_icc = _is_icc(self._covariance.structure)
        if self._no_interval() or (len(self._alpha) > 2 and not is_icc):
            return {}
        if self.solution.n_groups > MANY_CLUSTERS:
            return {"Its interval": "see alpha_estimates()"}
        fact = ", ".join([*self._with_intervals(), "corrected for leverage"])
        if is_icc and self._is_between_counts:
            return {"Estimate": f"{fact}; between rows of counts, so not an ICC"}
        if self._has_one_row_a_period:
            return {"Estimate": f"{fact}; each period has one row, so there is no ICC"}
        if is_icc and self.selection.recipe.formula.offsets:
            return {"Estimate": f"{fact}; an ICC only if each row is one person"}
        return {"ICC" if is_icc else "Estimate": fact}

    @property
    def _has_one_row_a_period(self) -> bool:
        is_over_periods = self._covariance.structure.period is not None
        return is_over_periods and not self._covariance.counts.pairs[0]

    @property
    def _is_between_counts(self) -> bool:
        recipe = self.selection.recipe
        is_counted = bool(recipe.precision) or len(recipe.formula.outcome) == 2
        is_binomial = isinstance(self._covariance.variance.family, Binomial)
        return is_counted and is_binomial and not self.solution.of_counts

    def _with_intervals(self) -> list[str]:
        table = self.estimates.tidy()[["term", "estimate", "conf_low", "conf_high"]]
        return [
            f"{term} = {value:.4g}" + f" (95% CI {low:.3f} to {high:.3f})" * bool(low < high)
            for term, value, low, high in table.dropna(subset="estimate").to_numpy()
        ]

    def _as_estimated(self, shown: list[str]) -> list[str]:
        """The summary's words for a few parameters that were estimated."""
        return [f"working {shown[0]}", *shown[1:]]

    @property
    def _about(self) -> dict[str, str]:
        about = {"Estimator": "moments of residuals that are corrected for leverage"}
        return about if self._units == "rows" else about | {"Between": self._units}

    @property
    def _title(self) -> str:
        return f"Correlation parameters ({self._covariance.structure.name})"

    def _quantities(self) -> tuple[list[str], Quantities]:
        return alpha_quantities(self.solution)

    def _no_interval(self) -> str:
        corr = self._covariance.structure
        if isinstance(corr, LocalOddsRatios):
            return "the odds ratios are fitted once, before the model, and then held fixed"
        if not len(self._alpha):
            return f"corr={corr.name!r} has no parameters. For an ICC, fit 'exchangeable'"
        if corr.alpha is not None:
            return "it was held fixed"
        if self.solution.converged.unmended is not None and not _is_icc(corr):
            return "its estimate was not a valid correlation, and the fit used another value"
        return "" if self._covariance.counts.pairs.any() else "no cluster has a pair of rows"

    def _positions(self, corr: Correlation) -> tuple[Array, pd.Index]:
        """The rows of the matrix: the visits where there is a schedule, else a cluster's rows."""
        samples = self.selection.samples
        if corr.axis == "visit" and corr.distinct:
            return corr.example(), corr.outline.visits
        if corr.axis in (None, "time") and not samples.distributed:
            panel = samples.items[0].panel
            largest = corr.outline.largest
            if corr.axis == "time" and len(panel.visits) > 2 * largest:
                widest = np.bincount(panel.ids.codes[panel.chronological]).argmax()
                codes = np.unique(panel.visit[(panel.ids.codes == widest) & (panel.visit >= 0)])
                return _elapsed(panel.visits[codes]), panel.visits[codes]
            if corr.axis == "time":
                return _elapsed(panel.visits), panel.visits
            if panel.time is not None and largest <= len(panel.visits) <= 2 * largest:
                return np.arange(len(panel.visits)), panel.visits
        positions = corr.example()
        return positions, pd.RangeIndex(1, len(positions) + 1)


@dataclass(frozen=True, eq=False)
class WorkingOddsRatios(WorkingCorrelation):
    """Those of a binary outcome. `cov="robust"` gives them the `classic` sandwich too."""

    classic: bool = False
    _meaning = "are odds ratios"
    _measure = ODDS_RATIO

    def under(self, method: Method) -> "WorkingOddsRatios":
        classic = method.name == "robust" and not method.reason
        return self if classic == self.classic else replace(self, classic=classic)

    @property
    def _title(self) -> str:
        return "Odds ratios between two rows of a cluster"

    @property
    def _about(self) -> dict[str, str]:
        return {}

    def corrected_facts(self) -> dict[str, str]:
        return {}

    def _as_estimated(self, shown: list[str]) -> list[str]:
        return self._with_intervals()

    def _quantities(self) -> tuple[list[str], Quantities]:
        labels = self._covariance.parameters(self._alpha).labels
        return labels, odds_ratio_quantities(self.solution, self.classic)

    def _no_interval(self) -> str:
        if self._covariance.structure.alpha is not None:
            return "it was held fixed"
        if not self._covariance.counts.pairs.any():
            return "no cluster has a pair of rows"
        ratios = self._covariance.parameters(self._alpha).values
        return "" if ((ratios > 0) & (ratios < np.inf)).any() else "it is zero or infinite"


@dataclass(frozen=True, eq=False)
class WorkingOfCounts(WorkingCorrelation):
    """A working α between rows of binomial counts, beside the ICC of the people in them.

    Without `solve_for_people`, there is no ICC.
    """

    solve_for_people: Callable[[], MarginalSolution] | None = None

    @cached_property
    def _of_people(self) -> WorkingCorrelation:
        if self.solve_for_people is None:
            raise DataError(
                "This fit correlates rows of counts, so its alpha is not an ICC. For that of the "
                "people in them, fit with convention='maee'."
            )
        return WorkingCorrelation(self.solve_for_people(), self.selection)

    @cached_property
    def estimates(self) -> Estimates:
        is_held = self._covariance.structure.alpha is not None
        return super().estimates if is_held else self._of_people.estimates

    def corrected_facts(self) -> dict[str, str]:
        if self._covariance.structure.alpha is not None:
            return {}
        if self.solve_for_people is None:
            return {"ICC": "not estimated from rows of counts; convention='maee' gives it"}
        if self.solution.n_groups > MANY_CLUSTERS:
            return {"ICC": "see alpha_estimates(), as alpha is between rows of counts"}
        try:
            facts = self._of_people.corrected_facts()
        except GEEError:  # alpha_estimates() gives the cause.
            return {}
        return {name: f"{fact}; between people, not rows" for name, fact in facts.items()}


def working_of(
    solution: MarginalSolution, selection: Selection, has_people: bool
) -> WorkingCorrelation:
    if has_people:
        return WorkingOfCounts(solution, selection)
    by_ratios = isinstance(solution.equation.covariance, BinaryCovariance)
    return (WorkingOddsRatios if by_ratios else WorkingCorrelation)(solution, selection)


def _is_icc(corr: Association) -> bool:
    return isinstance(corr, Exchangeable | Hierarchical)


def _elapsed(visits: pd.Index) -> Array:
    return in_days(visits) if visits.dtype.kind in "mM" else visits.to_numpy(float)


def by_visit(matrix: Array, visits: pd.Index, name: str) -> xr.DataArray:
    labels = visits.to_numpy()
    return xr.DataArray(matrix, {"visit": labels, "visit_2": labels}, ["visit", "visit_2"], name)
