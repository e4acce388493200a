"""A fit's α and dispersion: as estimates with intervals, and as facts for its summary."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import ClassVar

import numpy as np
import xarray as xr

from gee.base.arrays import Array
from gee.base.cores import borrow_cores
from gee.base.errors import DataError
from gee.correlation.car1 import CAR1
from gee.correlation.exchangeable import Exchangeable
from gee.correlation.nested import Hierarchical
from gee.correlation.odds_ratios import LocalOddsRatios
from gee.correlation.structure import Association
from gee.correlation.unstructured import StandardizedUnstructured
from gee.data.frequencies import cluster_copies
from gee.data.selection import Selection
from gee.families.scalar import Binomial
from gee.inference.alpha import alpha_quantities, dispersion_quantities
from gee.inference.quantities import Quantities
from gee.inference.residuals import observed_correlation
from gee.marginal.covariance import Parameters, WorkingCovariance
from gee.marginal.solution import MarginalSolution
from gee.report.estimates import Measure, Row
from gee.results.estimates import Estimates
from gee.results.groups import Groups
from gee.results.labels import coefficient_rows
from gee.results.record import Record
from gee.results.rows import RowOutputs
from gee.results.wording import level_of, listed
from gee.results.working.matrices import compared_by_visit, visit_positions, working_matrix
from gee.sandwich.covariance import Method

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
        return working_matrix(corr, self._alpha, self.selection.samples)

    def beside_observed(self, rows: RowOutputs) -> xr.Dataset:
        corr = self._covariance.correlation("A correlation by visit")
        panel = rows.sample.panel
        if corr.period is not None or self.solution.of_counts:
            raise DataError("This fit correlates people, not visits. See alpha_estimates().")
        copies = cluster_copies(rows.sample, self.selection.recipe)
        observed, pairs = observed_correlation(rows.in_memory("pearson")[0], panel, copies)
        working = corr.dense(self._alpha, visit_positions(corr, panel, len(observed)))
        return compared_by_visit(observed, working, pairs, panel.visits)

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
        parameters = self._covariance.parameters(self._alpha)
        labels = parameters.labels
        values = parameters.values
        if len(values) and corr.outline.largest == 1:
            return f"{corr.name}, not estimated: no cluster has two rows"
        if isinstance(corr, CAR1) and not 0.01 < values[0] < 0.99 and self._alpha[0] > 0:
            return f"car1, {self._alpha[0]:.4g} across a typical gap of {corr.typical_gap:.4g}"
        name = corr.name
        if isinstance(corr, StandardizedUnstructured):
            name += " (standardised by visit)"
        if len(values) > SHOWN_PARAMETERS:
            span = f"from {values.min():.3f} to {values.max():.3f}"
            return f"{name}, {len(values)} parameters {span}"
        shown = parameter_texts(parameters)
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
        is_counted = bool(recipe.precision) or recipe.formula.has_trials
        is_binomial = isinstance(self._covariance.variance.family, Binomial)
        return is_counted and is_binomial and not self.solution.of_counts

    def _with_intervals(self) -> list[str]:
        table = self.estimates.tidy()[["term", "estimate", "conf_low", "conf_high"]]
        shown = []
        for term, value, low, high in table.dropna(subset="estimate").to_numpy():
            interval = f" (95% CI {low:.3f} to {high:.3f})" if low < high else ""
            shown.append(f"{term} = {value:.4g}{interval}")
        return shown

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
        if self.solution.converged.infeasible_alpha is not None and not _is_icc(corr):
            return "its estimate was not a valid correlation, and the fit used another value"
        return "" if self._covariance.counts.pairs.any() else "no cluster has a pair of rows"


def _is_icc(corr: Association) -> bool:
    return isinstance(corr, Exchangeable | Hierarchical)


def parameter_texts(parameters: Parameters) -> list[str]:
    """Such as "alpha = 0.3", for each parameter."""
    pairs = zip(parameters.labels, parameters.values, strict=True)
    return [f"{label} = {value:.4g}" for label, value in pairs]
