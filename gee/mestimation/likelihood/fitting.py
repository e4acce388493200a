"""`gee.mle`."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from gee.base.arrays import Array, Seed
from gee.base.errors import DataError, listing
from gee.base.habits import with_hints
from gee.columns.frames import as_frame, as_table
from gee.columns.user_data import Function, as_numbers, snapshot
from gee.mestimation.equations.search import Search
from gee.mestimation.likelihood.arguments import Bounds, read_density
from gee.mestimation.likelihood.densities import Density, FunctionDensity
from gee.mestimation.likelihood.derivatives import Likelihood
from gee.mestimation.likelihood.families import Family, is_family
from gee.mestimation.likelihood.maximum import maximize
from gee.mestimation.likelihood.members import FittedDensity
from gee.mestimation.likelihood.result import LikelihoodFit, LikelihoodResult
from gee.mestimation.likelihood.solving import solve
from gee.mestimation.user.function import WEIGHTS_IN_PSI, code_of
from gee.mestimation.user.grouping import Grouping, describe_groups, group_names
from gee.mestimation.user.missing import refuse_compared_missing
from gee.mestimation.user.rows import PILOT_ROWS, pilot, require_finite
from gee.results.fitted import announced, coefficients
from gee.results.specification import Specification
from gee.sandwich.estimators import Request


@with_hints(weights=WEIGHTS_IN_PSI)
def mle(
    model: Family | Function,
    data: object,
    start: Mapping[str, ArrayLike] | None = None,
    groups: object = None,
    fixed: Mapping[str, ArrayLike] | None = None,
    cov: str = "auto",
    *,
    bounds: Bounds | None = None,
    df: str | float | None = None,
    tol: float = 1e-8,
    max_iter: int = 200,
    progress: bool | None = None,
    replicates: int = 1000,
    seed: Seed = 0,
) -> LikelihoodResult:
    """Maximum likelihood, with a sandwich covariance that holds when the model is wrong.

    Args:
        model: A scipy.stats distribution such as `stats.gamma`, or `logpdf(theta, data)` with
            one value a row. `theta` is a vector that also takes the keys of `start` and `fixed`.
        data: For a distribution, the values, or a table of them and the `groups`. For a function,
            anything that it takes.
        start: Starting values by name. A function needs them all.
        groups: The clusters: a column name, a list of names, or an array. By default rows are
            independent.
        fixed: Values at which to hold parameters. Where `loc` or `scale` would move a boundary
            of the support, it is held at 0 or 1 unless it is set here.
        cov: `"auto"` is a sandwich, as in `mestimate`. `"naive"` is the inverse information.
        bounds: `(low, high)` by name, outside which the model is never evaluated, and within
            which the interval stays. The search also steps back from wherever the log density
            is not finite.
        df: `"normal"`, `"satterthwaite"`, `"clusters"` (K − p) or a number.
        tol: The search stops when a step is below this share of one row's standard error.
        max_iter: The number of steps after which `ConvergenceError` is raised.
        progress: Whether slow work shows a bar. By default, on a terminal or in a notebook.
        replicates: The number of resamples for `cov="bootstrap"`.
        seed: Their seed.

    Raises:
        DataError: A value is missing or outside the support, or an argument cannot be used.
        ConvergenceError: There is no maximum inside the parameter space, or the log density
            jumps there.
    """
    request = Request(cov, df, replicates, seed, progress)
    given = snapshot(data)
    data = _sample(given, groups) if is_family(model) else given
    with np.errstate(all="ignore"):
        density = read_density(model, data, start, fixed, bounds)
        search = Search.read(density.names, tol, max_iter, progress)
        at_start = density.at_start()
        n_rows = len(at_start)
        grouping = Grouping.read(groups, given, n_rows)
        require_finite(at_start, data, "The log density")
        likelihood = Likelihood(partial(density.logpdf, n_rows), np.ones(n_rows))
        first, basis = _pilot_maximum(density, search, likelihood)
        solution = solve(likelihood, first, basis, grouping, search, density.spreads(first))
        theta = solution.theta
        log_likelihood = float(likelihood.at(theta).sum())
        if isinstance(density, FunctionDensity):
            function = density.function
            function.estimate = density.all_values(theta)
            function.groups = group_names(groups, n_rows)
            refuse_compared_missing(function, function.estimate)
    options = {"model": code_of(model), "fixed": density.fixed, "bounds": density.bounds.T.tolist()}
    assert solution.model_based is not None
    record = LikelihoodFit(
        names=density.names,
        quantities=coefficients(solution, request, density.interval_scale(theta)),
        title="Maximum likelihood",
        model=f"maximum likelihood under the model {density.label}",
        about=solution.facts(),
        statistics={"family": density.label, "log_likelihood": log_likelihood},
        groups=describe_groups(groups, given, n_rows),
        solution=solution,
        specification=Specification(estimator="maximum likelihood", options=options),
        fitted=FittedDensity(density, solution.basis @ solution.model_based @ solution.basis.T),
    )
    return announced(LikelihoodResult(record))


def _sample(data: object, groups: object) -> Array:
    """The one column of numbers that a distribution is fitted to."""
    if isinstance(data, Mapping) or hasattr(data, "columns"):
        frame = as_frame(as_table(data))
        names = [name for name in frame.columns if name not in group_names(groups, len(frame))]
        if len(names) != 1:
            raise DataError(
                f"A distribution is fitted to one column, but the data have {listing(names)}. "
                "Pass that column, with the clusters as an array in `groups`."
            )
        data = frame[names[0]]
    values = as_numbers(data, "`data`")
    if values.shape[1:] == (1,):
        values = values[:, 0]
    if values.ndim != 1 or len(values) < 2:
        raise DataError(
            f"`data` must be a vector of two or more values, not of shape {values.shape}."
        )
    finite = np.isfinite(values)
    if not finite.all():
        name = repr(data.name) if isinstance(data, pd.Series) and data.name else "`data`"
        raise DataError(
            f"{name} has {np.count_nonzero(~finite):,} missing or infinite value(s), first at "
            f"position {finite.argmin()}. Drop them or fill them in."
        )
    return values


def _pilot_maximum(
    density: Density, search: Search, likelihood: Likelihood
) -> tuple[Array, Array | None]:
    """The maximum on a part of large data and its basis, which save most passes over the whole."""
    part = pilot(density.data, len(likelihood.weights))
    if part is not None:
        few = Likelihood(partial(density.on(part).logpdf, PILOT_ROWS), np.ones(PILOT_ROWS))
        with suppress(Exception):  # A function need not work on a part of its data.
            local = maximize(few, density.start, search.for_pilot())
            if np.isfinite(likelihood.at(local.theta)).all():
                return local.theta, local.basis
    return density.start, None
