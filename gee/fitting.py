"""`gee.fit`."""

from dataclasses import replace
from functools import partial
from typing import Any

from gee.base.arrays import Seed
from gee.base.cores import borrow_cores
from gee.base.habits import with_hints
from gee.base.options import choose, positive, whole_number
from gee.clustering.crossed import Crossed
from gee.clustering.reading import clustering_of, refuse_undefined_design
from gee.correlation.names import as_correlation, read_time
from gee.correlation.odds_ratios import OddsRatios
from gee.correlation.structure import Correlation
from gee.data.people import as_people
from gee.data.recipe import read_recipe
from gee.data.selection import select_rows
from gee.data.study import Study, build_study
from gee.data.weights import read_weight_kind, settle_weight_kind
from gee.families.links import Link
from gee.families.names import AnyFamily, family_and_link
from gee.formula.parsing import caller_scope
from gee.marginal.conventions import CONVENTIONS
from gee.marginal.model import Model
from gee.marginal.penalty import PENALTIES, Penalty
from gee.marginal.solution import MarginalSolution
from gee.results.fitted import announced
from gee.results.gee import GEEResult
from gee.results.marginal_fit import marginal_fit
from gee.results.working.counts import WorkingOfCounts
from gee.sandwich.clustering import Clustering
from gee.sandwich.estimators import Request
from gee.weighting.dropout import Dropout, read_subject
from gee.weighting.fitting import fit_weighted, select_weighted, weighted_result
from gee.weighting.given import probability_weights, solve_given, with_spread
from gee.weighting.propensity import split_weights
from gee.wide.fitting import (
    fit_wide,
    naming_perfect_levels,
    refuse_unabsorbable,
    with_small_levels_judged,
)


@with_hints()
def fit(
    formula: str,
    data: Any,
    *,
    groups: Any,
    time: Any = None,
    family: str | AnyFamily = "gaussian",
    link: str | Link | None = None,
    corr: str | Correlation | OddsRatios = "independence",
    cov: str = "auto",
    df: str | float | None = None,
    weights: Any = None,
    weight_kind: str | None = None,
    strata: Any = None,
    offset: Any = None,
    exposure: Any = None,
    dispersion: float | str | None = None,
    convention: str = "liang-zeger",
    penalty: str | None = None,
    dropout: str | Dropout | None = None,
    missing: str = "drop",
    start: Any = None,
    tol: float = 1e-8,
    max_iter: int = 200,
    progress: bool | None = None,
    replicates: int = 1000,
    seed: Seed = 0,
) -> GEEResult:
    """Fit a generalized estimating equation, with a cluster-robust covariance.

    Args:
        formula: Such as `"y ~ treat * C(visit) + offset(log(days))"`. It is Python code, so it
            must not come from an untrusted source. Factors after a bar, as in
            `"y ~ x | site + year"`, are absorbed: adjusted for, and not reported.
        data: A pandas, polars or Dask DataFrame, an Arrow table, an xarray Dataset or a dict of
            arrays. It is never changed.
        groups: The clusters: a column name, a list of names, or an array. `None` says that rows
            are independent, and `gee.Crossed(a, b)` that they have two kinds of cluster.
        time: A numeric, date or ordered categorical column. By default, the order of the rows in
            each cluster.
        family: `"gaussian"`, `"binomial"`, `"poisson"`, `"gamma"`, `"inverse_gaussian"`,
            `"negative_binomial"`, `"ordinal"`, `"nominal"`, or an object: `gee.Tweedie(1.5)`.
        link: `"identity"`, `"log"`, `"logit"`, `"probit"`, `"cloglog"`, `"inverse"`, `"sqrt"`,
            `"inverse_squared"` or a `gee.Link`. By default the family's usual one; log for gamma.
        corr: `"independence"`, `"exchangeable"`, `"ar1"`, `"car1"`, `"toeplitz"`,
            `"unstructured"`, or an object such as `gee.AR1(alpha=0.5)`, `gee.Nested("class")` or
            `gee.Periods("period")`.
            Binary outcomes and categories also take `gee.OddsRatios("unstructured")`.
        cov: The covariance of the estimates. `"auto"` is the classic sandwich (`"robust"`) where
            its bias is negligible, and otherwise Kauermann and Carroll's correction (`"kc"`).
            Where they apply, it takes the forms of that which allow for an estimated working
            covariance (`"kcw"`) or for `weights` of no stated kind (`"kcp"`), or which never fall
            below the model-based one (`"floored"`, with a `penalty`). The others are `"naive"`
            (model-based), `"md"` (Mancl-DeRouen), `"fg"` (Fay-Graubard), `"mbn"`
            (Morel-Bokossa-Neerchal), `"df"` (the sandwich times K/(K − p), for K clusters and p
            coefficients), `"jackknife"` and `"bootstrap"`.
        df: The degrees of freedom: `"normal"`, `"satterthwaite"`, `"clusters"` (K − p) or a
            number. By default, those that go with `cov`.
        weights: A name or an array, or a `gee.Propensity` to estimate treatment weights. For a
            binomial proportion, its trials.
        weight_kind: `"precision"` for inverse variances, `"probability"` for sampling and
            treatment weights, or `"frequency"` for counts of identical clusters. Without it, the
            default covariance holds for the first two. It is required where the kind would change
            the estimates, and for whole numbers that could be a table of counts.
        strata: A survey's strata, within which the `groups` were drawn: a name or an array.
        offset: Added to the linear predictor: a name or an array.
        exposure: Its log is added to the linear predictor: a name or an array.
        dispersion: A value at which to fix the dispersion φ, or a formula for its log, such as
            `"~ C(visit)"`. By default one φ is estimated.
        convention: How φ and the correlation α are estimated: `"liang-zeger"`; `"geepack"`, as in
            that package; or `"maee"`, with a small-sample correction for leverage.
        penalty: `"firth"` for separated or sparse binary and count data.
        dropout: A formula for staying in the study, or a `gee.Dropout`, for weighted GEE.
            With one row a subject and no `time`, it is a model for having an outcome.
        missing: `"drop"` leaves out rows with a missing value; `"raise"` refuses them.
        start: Starting coefficients, in order or as a dict by name.
        tol: The fit stops when a step moves the fitted values by less than this many residual
            standard deviations, and α by less than this.
        max_iter: The number of steps after which `ConvergenceError` is raised.
        progress: Whether slow work shows a bar. By default, on a terminal or in a notebook.
        replicates: The number of resamples for `cov="bootstrap"`.
        seed: Their seed.

    Raises:
        DataError: The data or an argument cannot be used.
        SeparationError: An estimate is infinite.
        ConvergenceError: The equation was not solved.
    """
    varying = dispersion if isinstance(dispersion, str) else None
    fixed = dispersion is not None and varying is None
    model = Model(
        *family_and_link(family, link),
        structure=corr if isinstance(corr, OddsRatios) else as_correlation(corr),
        dispersion=positive("dispersion", dispersion) if fixed else None,
        convention=CONVENTIONS[choose("convention", convention, CONVENTIONS)],
        penalty=Penalty() if penalty is None else PENALTIES[choose("penalty", penalty, PENALTIES)],
        start=start,
        tol=positive("tol", tol),
        max_iter=whole_number("max_iter", max_iter),
        progress=progress,
    ).checked(groups is not None, time is not None)
    request = Request(cov, df, replicates, seed, progress)
    missing = choose("missing", missing, ["drop", "raise"])
    weights, weight_kind, propensity = split_weights(weights, weight_kind)
    weight_kind = read_weight_kind(weight_kind, weights, strata)
    crossed = isinstance(groups, Crossed)
    scope = caller_scope()
    recipe, frame = read_recipe(
        formula,
        data,
        scope,
        groups=[groups.first, groups.second] if crossed else groups,
        time=read_time(model.structure, time),
        weights=weights,
        offset=offset,
        exposure=exposure,
        subgroup=model.structure.subgroup,
        dispersion=varying,
        strata=strata,
        subject=read_subject(model.structure, dropout),
        absorbs=True,
    )
    recipe = replace(recipe, weight_kind=weight_kind, crossed=crossed)
    refuse_undefined_design(model, recipe, frame)
    refuse_unabsorbable(model, recipe, frame, weighted=dropout is not None or bool(propensity))
    model = model.reading(recipe)
    with borrow_cores():
        if dropout is not None or propensity:
            leaving = dropout if isinstance(dropout, Dropout | None) else Dropout(dropout)
            rows = select_weighted(model, recipe, frame, scope, missing, propensity, leaving)
            weighted = fit_weighted(model, rows, clustering_of(rows.selection, recipe), request)
            weighted = with_small_levels_judged(weighted, model, request, probability_weights)
            return announced(weighted_result(weighted))
        selection = select_rows(frame, recipe, model.structure, missing)
        if wide := fit_wide(model, selection, request):
            return announced(wide)
        clustering = clustering_of(selection, recipe)
        study = build_study(selection, model.family, model.structure)
        weight_kind = settle_weight_kind(study, model.structure)
        study = model.with_people(study, weight_kind)
        with naming_perfect_levels(model, selection):
            solution = solve_given(model, study, weight_kind).under(clustering)
        record = marginal_fit(model, study, solution, request, weight_kind)
        record = with_small_levels_judged(record, model, request, probability_weights)
        if model.has_people(study, weight_kind):
            solve = partial(_solve_for_people, model, study, weight_kind, clustering)
            record = replace(record, working=WorkingOfCounts(solution, selection, solve))
        return announced(GEEResult(with_spread(record)))


def _solve_for_people(
    model: Model, study: Study, weight_kind: str | None, clustering: Clustering
) -> MarginalSolution:
    with borrow_cores():
        return solve_given(model, as_people(study), weight_kind).under(clustering)
