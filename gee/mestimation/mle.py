"""`gee.mle`."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, listing
from gee.columns.frames import as_frame, as_table
from gee.columns.user_data import as_numbers, snapshot
from gee.mestimation.densities import Density, is_family, read_density
from gee.mestimation.likelihood import Likelihood, maximize
from gee.mestimation.likelihood_solution import LikelihoodSolution
from gee.mestimation.mestimate import code_of, groups_of, read_search
from gee.mestimation.results import FittedDensity, LikelihoodFit, LikelihoodResult
from gee.mestimation.roots import Search
from gee.mestimation.user_model import PILOT_ROWS, Grouping, group_names, pilot, require_finite
from gee.results.fitted import announced, coefficients
from gee.results.specification import Specification
from gee.sandwich.estimators import Request


def mle(
    model: Any,
    data: Any,
    start: Mapping[str, Any] | None = None,
    groups: Any = None,
    fixed: Mapping[str, Any] | None = None,
    cov: str = "auto",
    *,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    df: str | float | None = None,
    tol: float = 1e-8,
    max_iter: int = 200,
    progress: bool | None = None,
    replicates: int = 1000,
    seed: Any = 0,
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
        bounds: `(low, high)` by name, outside which the model is never evaluated. Without them,
            the search steps back from wherever the log density is not finite.
        df: `"normal"`, `"satterthwaite"`, `"clusters"` (K − p) or a number.
        tol: The search stops when a step is below this share of one row's standard error.
        max_iter: The number of steps after which `ConvergenceError` is raised.
        progress: Whether slow work shows a bar. By default, on a terminal or in a notebook.
        replicates: The number of resamples for `cov="bootstrap"`.
        seed: Their seed.

    Raises:
        DataError: A value is missing or outside the support, or an argument cannot be used.
        ConvergenceError: There is no smooth maximum inside the parameter space.
    """
    request, given = Request(cov, df, replicates, seed, progress), snapshot(data)
    data = _sample(given, groups) if is_family(model) else given
    with np.errstate(all="ignore"):
        density = read_density(model, data, start, fixed, bounds)
        search = read_search(density.names, tol, max_iter, progress)
        values = density.at_start(data)
        grouping, size = Grouping.read(groups, given, len(values)), len(values)
        require_finite(values, data, "The log density")
        likelihood = Likelihood(partial(density.logpdf, data, size), np.ones(size))
        first, basis = _pilot_maximum(density, pilot(data, size), search, likelihood)
        local = maximize(likelihood, first, search, basis)
        solution = LikelihoodSolution(likelihood, local, grouping, search)
    options = {"model": code_of(model), "fixed": density.fixed}
    record = LikelihoodFit(
        names=density.names,
        quantities=coefficients(solution, request),
        title="Maximum likelihood",
        statistics={"family": density.label, "log_likelihood": float(local.values.sum())},
        groups=groups_of(groups, given, size),
        solution=solution,
        specification=Specification(estimator="maximum likelihood", options=options),
        fitted=FittedDensity(density, solution.basis @ solution.model_based @ solution.basis.T),
        data=data,
    )
    return announced(LikelihoodResult(record))


def _sample(data: Any, groups: Any) -> Array:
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
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.ndim != 1 or len(values) < 2:
        raise DataError(
            f"`data` must be a vector of two or more values, not of shape {values.shape}."
        )
    if not (finite := np.isfinite(values)).all():
        name = repr(data.name) if isinstance(data, pd.Series) and data.name else "`data`"
        raise DataError(
            f"{name} has {np.count_nonzero(~finite):,} missing or infinite value(s), first at "
            f"position {finite.argmin()}. Drop them or fill them in."
        )
    return values


def _pilot_maximum(
    density: Density, part: Any, search: Search, likelihood: Likelihood
) -> tuple[Array, Array | None]:
    """The maximum on a part of large data, which saves most passes over the whole."""
    if part is not None:
        few = Likelihood(partial(density.logpdf, part, PILOT_ROWS), np.ones(PILOT_ROWS))
        with suppress(Exception):  # A function need not work on a part of its data.
            local = maximize(few, density.start, replace(search, max_iter=50, progress=False))
            if np.isfinite(likelihood.at(local.theta)).all():
                return local.theta, local.basis
    return density.start, None
