"""`gee.fit`."""

from dataclasses import replace
from typing import Any

from gee.base.cores import borrow_cores
from gee.base.options import choose, positive, whole_number
from gee.correlation.names import as_correlation
from gee.correlation.structure import Correlation
from gee.data.recipe import read_recipe
from gee.data.study import build_study, select_rows
from gee.families.links import Link
from gee.families.names import AnyFamily, family_and_link
from gee.formula.parsing import caller_scope
from gee.marginal.model import Model, result_of
from gee.results.gee import GEEResult
from gee.sandwich.estimators import Request
from gee.weighting.dropout import Dropout, fit_weighted


def fit(
    formula: str,
    data: Any,
    *,
    groups: Any,
    time: Any = None,
    family: str | AnyFamily = "gaussian",
    link: str | Link | None = None,
    corr: str | Correlation = "independence",
    cov: str = "auto",
    df: str | float | None = None,
    weights: Any = None,
    offset: Any = None,
    exposure: Any = None,
    dispersion: float | None = None,
    convention: str = "liang-zeger",
    penalty: str | None = None,
    dropout: str | Dropout | None = None,
    missing: str = "drop",
    start: Any = None,
    tol: float = 1e-8,
    max_iter: int = 200,
    progress: bool | None = None,
    replicates: int = 1000,
    seed: Any = 0,
) -> GEEResult:
    """Fit a generalized estimating equation, with a cluster-robust covariance.

    Args:
        formula: Such as `"y ~ treat * C(visit) + offset(log(days))"`. It is Python code, so it
            must not come from an untrusted source.
        data: A pandas, polars or Dask DataFrame, an Arrow table, an xarray Dataset or a dict of
            arrays. It is never changed.
        groups: The clusters: a column name, a list of names, or an array. `None` says that rows
            are independent.
        time: A numeric, date or ordered categorical column. By default, the order of the rows in
            each cluster.
        family: `"gaussian"`, `"binomial"`, `"poisson"`, `"gamma"`, `"inverse_gaussian"`,
            `"negative_binomial"`, `"ordinal"`, `"nominal"`, or an object: `gee.Tweedie(1.5)`.
        link: `"identity"`, `"log"`, `"logit"`, `"probit"`, `"cloglog"`, `"inverse"`, `"sqrt"`,
            `"inverse_squared"` or a `gee.Link`. By default the family's usual one; log for gamma.
        corr: `"independence"`, `"exchangeable"`, `"ar1"`, `"car1"`, `"toeplitz"`,
            `"unstructured"`, or an object such as `gee.AR1(alpha=0.5)` or `gee.Nested("class")`.
        cov: `"auto"` is the classic sandwich (`"robust"`) where its bias is negligible, and
            `"kc"` otherwise. Others are `"naive"`, `"md"`, `"fg"`, `"mbn"`, `"df"`, `"floored"`,
            `"jackknife"` and `"bootstrap"`.
        df: `"normal"`, `"satterthwaite"`, `"clusters"` (K − p) or a number. By default the
            covariance's own.
        weights: Precision weights, or the trials behind a binomial proportion: a name or an array.
        offset: Added to the linear predictor: a name or an array.
        exposure: Its log is added to the linear predictor: a name or an array.
        dispersion: A value at which to fix φ. By default it is estimated.
        convention: `"liang-zeger"`, or `"geepack"` for that package's moments of φ and α.
        penalty: `"firth"` for separated or sparse binary and count data.
        dropout: A formula for staying in the study, or a `gee.Dropout`, for weighted GEE.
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
    convention = choose("convention", convention, ["liang-zeger", "geepack"])
    model = Model(
        *family_and_link(family, link),
        corr=as_correlation(corr, convention),
        dispersion=None if dispersion is None else positive("dispersion", dispersion),
        geepack=convention == "geepack",
        firth=penalty is not None and bool(choose("penalty", penalty, ["firth"])),
        start=start,
        tol=positive("tol", tol),
        max_iter=whole_number("max_iter", max_iter),
        progress=progress,
    ).checked(groups is not None, time is not None)
    request = Request(cov, df, replicates, seed, progress)
    missing, scope = choose("missing", missing, ["drop", "raise"]), caller_scope()
    recipe, frame = read_recipe(
        formula,
        data,
        scope,
        groups=groups,
        time=time,
        weights=weights,
        offset=offset,
        exposure=exposure,
        subgroup=model.corr.subgroup,
    )
    if recipe.subgroup:
        model = replace(model, corr=model.corr._knowing(subgroup=recipe.subgroup))
    with borrow_cores():
        if dropout is not None:
            return fit_weighted(model, request, recipe, frame, dropout, scope, missing)
        selection = select_rows(frame, recipe, model.corr, missing)
        return result_of(model, build_study(selection, model.family, model.corr), request)
