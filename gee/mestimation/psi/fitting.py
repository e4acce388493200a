"""`gee.mestimate`."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from gee.base.arrays import Seed
from gee.base.errors import DataError
from gee.base.habits import with_hints
from gee.columns.user_data import Function, Parameters, snapshot
from gee.mestimation.equations.search import Search
from gee.mestimation.psi.function import Psi
from gee.mestimation.psi.jacobian import checked_jacobian
from gee.mestimation.psi.solving import solve
from gee.mestimation.user.function import WEIGHTS_IN_PSI, UserFunction, code_of
from gee.mestimation.user.grouping import Grouping, describe_groups, group_names
from gee.mestimation.user.missing import refuse_compared_missing
from gee.mestimation.user.rows import count_rows, require_finite
from gee.results.fitted import FittedModel, announced, coefficients
from gee.results.record import Fit
from gee.results.specification import Specification
from gee.sandwich.estimators import Request


@with_hints(weights=WEIGHTS_IN_PSI)
def mestimate(
    psi: Function,
    data: object,
    start: Mapping[str, ArrayLike],
    groups: object = None,
    jacobian: Function | None = None,
    cov: str = "auto",
    *,
    df: str | float | None = None,
    tol: float = 1e-8,
    max_iter: int = 200,
    progress: bool | None = None,
    replicates: int = 1000,
    seed: Seed = 0,
) -> FittedModel:
    """Solve Σ ψ(θ, row) = 0, with the sandwich covariance A⁻¹ B A⁻ᵀ.

    Args:
        psi: `psi(theta, data)` gives a row for each observation and a column for each equation.
            It may have steps, as for a quantile. `theta` is a vector, which also takes the keys
            of `start`.
        data: Anything that `psi` takes. It gets a copy.
        start: Each parameter's name and starting value. A vector `"b"` gives `b[0]`, `b[1]`, ….
        groups: The clusters: a column name, a list of names, or an array. By default rows are
            independent.
        jacobian: `jacobian(theta, data)` gives ∂Σψ/∂θ as (equation, parameter), or one such
            matrix for each row. It replaces the numerical A.
        cov: `"auto"` is the classic sandwich (`"robust"`) where its bias is negligible, and
            `"kc"` otherwise. Others are `"md"`, `"fg"`, `"df"`, `"jackknife"` and `"bootstrap"`.
        df: `"normal"`, `"satterthwaite"`, `"clusters"` (K − p) or a number. By default the
            covariance's own.
        tol: The search stops when a step changes the rows of ψ by less than this share.
        max_iter: The number of steps after which `ConvergenceError` is raised.
        progress: Whether slow work shows a bar. By default, on a terminal or in a notebook.
        replicates: The number of resamples for `cov="bootstrap"`.
        seed: Their seed.

    Raises:
        DataError: `psi` has the wrong shape or is not finite at the start, as with missing data;
            or many rows are tied at a quantile.
        ConvergenceError: No root was found, or A is singular there.
    """
    if not callable(psi) or not (jacobian is None or callable(jacobian)):
        raise DataError("`psi`, and `jacobian` if it is given, must be functions of (theta, data).")
    request = Request(cov, df, replicates, seed, progress)
    parameters = Parameters.read(start)
    search = Search.read(parameters.names, tol, max_iter, progress)
    data = snapshot(data)
    function = UserFunction(psi, parameters, data)
    checked = Psi(function, count_rows(data))
    with np.errstate(all="ignore"):
        rows = checked(parameters.values)
        n_rows = len(rows)
        grouping = Grouping.read(groups, data, n_rows)
        require_finite(rows, data, "psi")
        solution = solve(checked, rows, grouping, search)
        refuse_compared_missing(function, solution.theta)
    function.estimate = solution.theta
    function.groups = group_names(groups, n_rows)
    if jacobian is not None:
        solution.use_jacobian(checked_jacobian(replace(function, function=jacobian), solution))
    record = Fit(
        names=parameters.names,
        quantities=coefficients(solution, request),
        title="M-estimation",
        about=solution.facts(),
        groups=describe_groups(groups, data, n_rows),
        solution=solution,
        specification=Specification(estimator="M-estimation", options={"psi": code_of(psi)}),
    )
    return announced(FittedModel(record))
