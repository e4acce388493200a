"""A grid of deltas, and the analysis of each imputation at each of its points."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import orth

from gee.base.arrays import Array
from gee.base.errors import DataError, listing, show
from gee.families.links import IDENTITY, Link
from gee.imputation.assumptions import Arms, place_of
from gee.imputation.derived import SHOWN_WARNINGS
from gee.imputation.imputer import in_arms, matrix_of_each
from gee.imputation.rubin import Rubin
from gee.imputation.trial import Trial
from gee.report.estimates import Measure
from gee.results.estimates import Estimates
from gee.results.footnotes import method_notes
from gee.results.labels import ESTIMATE
from gee.sandwich.df import welch

MAX_POINTS = 2_500
RANK_TOLERANCE = 1e-7
Analysis = Callable[[pd.DataFrame], Estimates]


@dataclass(frozen=True, eq=False)
class Grid:
    """`points` has the treated arm's delta, and then the control arm's if it has any."""

    arms: Arms
    treated: int
    control: int
    points: Array

    @classmethod
    def of(cls, arms: Arms, reference: Any, deltas: Any) -> "Grid":
        control = arms.code(reference, "reference")
        others = [code for code in range(len(arms.levels)) if code != control]
        given = dict.fromkeys(others, deltas)
        if isinstance(deltas, Mapping):
            given = {arms.code(level, "deltas"): values for level, values in deltas.items()}
        treated = [code for code in given if code != control]
        if len(treated) != 1:
            raise DataError(
                f"`deltas` must be for one arm beside {show(reference)}. Give a dict that names "
                f"one of {listing(arms.levels[others])}."
            )
        axes = [_sorted_deltas(given[code]) for code in (*treated, control) if code in given]
        if math.prod(map(len, axes)) > MAX_POINTS:
            raise DataError(f"`deltas` make too many points; the limit is {MAX_POINTS:,}.")
        points = np.column_stack([each.ravel() for each in np.meshgrid(*axes)])
        return cls(arms, treated[0], control, points)

    def shifted(self, trial: Trial) -> Array:
        """The outcomes that each column of `points` is added to, as (column, subject, visit)."""
        codes = [self.treated, self.control][: self.points.shape[1]]
        return np.array([trial.after_last & (self.arms.codes == code)[:, None] for code in codes])


def _sorted_deltas(given: Any) -> Array:
    is_list = pd.api.types.is_list_like(given)
    values = np.ravel(list(islice(given, MAX_POINTS + 1)) if is_list else given)
    if not len(values) or values.dtype.kind not in "iuf" or not np.isfinite(values).all():
        raise DataError(f"`deltas` must be finite numbers, as in range(9), not {given!r:.60}.")
    # A list that was cut short stays too long, whatever it repeats.
    return values if len(values) > MAX_POINTS else np.unique(values).astype(float)


@dataclass(frozen=True, eq=False)
class Analyses:
    """`numbers` are the estimates on `scale`, their errors and df, each as (imputation, point)."""

    numbers: Array
    rules: Rubin
    measure: Measure
    notes: Sequence[str]
    visit: Any = None
    scale: Link = IDENTITY
    warnings: tuple[str, ...] = ()


def by_ancova(trial: Trial, grid: Grid, visit: Any, outcomes: Iterable[Array]) -> Analyses:
    """Least squares is linear in the deltas, so one fit serves them all.

    Subjects with different covariances in the MMRM have different variances here too.
    """
    visits = trial.visits
    at = len(visits) - 1 if visit is None else place_of(visit, visits, "visit", "visit")
    predictors = trial.predictors()[:, at]
    treated, control = (
        in_arms(trial, grid.arms, np.full(len(predictors), code))[:, at, :-1].mean(axis=0)
        for code in (grid.treated, grid.control)
    )
    lengths = np.sqrt(np.diag(trial.fit.study.metric))
    design = predictors[:, :-1] / lengths
    span = orth(design, rcond=RANK_TOLERANCE)
    weights = np.linalg.lstsq(design.T, (treated - control) / lengths, rcond=RANK_TOLERANCE)[0]
    if np.linalg.norm(weights) == 0 or span.shape[1] >= len(span):
        raise DataError(
            f"An ANCOVA cannot compare the arms at the visit {show(visits[at])}. Choose another "
            "`visit`, or pass `analysis`."
        )
    matrix = matrix_of_each(trial)
    members = matrix == np.unique(matrix)[:, None]
    spare = members @ (1 - np.square(span).sum(axis=1))
    shares = members @ weights**2 / spare
    combinations = np.column_stack([np.ones(len(grid.points)), grid.points])
    shifted = grid.shifted(trial)[:, :, at]

    def analyse(y: Array) -> Array:
        columns = np.vstack([y[:, at] - predictors[:, -1], shifted])
        residuals = columns - columns @ span @ span.T
        products = (residuals * members[:, None]) @ residuals.T
        variances = np.einsum("pi,gij,pj->pg", combinations, products, combinations) * shares
        se = np.sqrt(variances.sum(axis=1))
        return np.array([combinations @ columns @ weights, se, welch(variances, spare)])

    numbers = np.stack([analyse(y) for y in outcomes], axis=1)
    note = f"The difference is from an analysis of covariance of {len(span):,} subjects."
    return Analyses(numbers, Rubin(spare.sum()), Measure("Difference"), [note], visits[at])


def by_function(
    trial: Trial, grid: Grid, analysis: Analysis, outcomes: Iterable[Array]
) -> Analyses:
    shifted = grid.shifted(trial)
    numbers = []
    warnings: dict[str, None] = {}
    for y in outcomes:
        for point in grid.points:
            result = analysis(trial.completed(y + np.tensordot(point, shifted, 1)))
            if not isinstance(result, Estimates) or len(result.record.names) != 1:
                raise DataError(
                    "`analysis` must return a result with one estimate, such as "
                    "fit.select('treat') or a single contrast."
                )
            if result.record.nulls:
                raise DataError("Pass a margin as `null`, and not through test() in `analysis`.")
            linear = result.record.quantities.linear()
            numbers.append(np.concatenate([linear.values, linear.se, linear.df]))
            warnings |= dict.fromkeys(result.warnings)
    record = result.record
    quantities = record.quantities
    n_groups = record.counts.get("n_groups", len(trial.subjects))
    return Analyses(
        np.transpose(numbers).reshape(3, -1, len(grid.points)),
        Rubin.for_model(quantities, n_groups, quantities.covariance.n_own, most=n_groups),
        record.measure or ESTIMATE,
        notes=[f"The estimate is {record.names[0]}.", *method_notes(record)],
        scale=quantities.scale,
        warnings=tuple(warnings)[:SHOWN_WARNINGS],
    )
