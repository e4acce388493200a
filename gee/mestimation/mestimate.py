"""`gee.mestimate`."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from gee.base.arrays import Array
from gee.base.errors import DataError, listing, outside_domain
from gee.base.options import positive, whole_number
from gee.columns.user_data import Parameters, as_numbers, snapshot
from gee.mestimation.differences import Equations
from gee.mestimation.psi_solution import PsiSolution
from gee.mestimation.roots import Search, find_root
from gee.mestimation.user_model import (
    PILOT_ROWS,
    Grouping,
    count_rows,
    group_names,
    pilot,
    require_finite,
)
from gee.results.fitted import FittedModel, announced, coefficients
from gee.results.record import Fit, Groups
from gee.results.specification import Specification
from gee.sandwich.estimators import Request

Function = Callable[[Any, Any], Any]


def mestimate(
    psi: Function,
    data: Any,
    start: Mapping[str, Any],
    groups: Any = None,
    jacobian: Function | None = None,
    cov: str = "auto",
    *,
    df: str | float | None = None,
    tol: float = 1e-8,
    max_iter: int = 200,
    progress: bool | None = None,
    replicates: int = 1000,
    seed: Any = 0,
) -> FittedModel:
    """Solve Σ ψ(θ, row) = 0, with the sandwich covariance A⁻¹ B A⁻ᵀ.

    Args:
        psi: `psi(theta, data)` gives a row for each observation and a column for each equation,
            and is continuous in `theta`. That is a vector, which also takes the keys of `start`.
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
        DataError: `psi` has the wrong shape or is not finite at the start, as with missing data.
        ConvergenceError: No root was found, or A is singular there.
    """
    if not callable(psi) or not (jacobian is None or callable(jacobian)):
        raise DataError("`psi`, and `jacobian` if it is given, must be functions of (theta, data).")
    request, parameters = Request(cov, df, replicates, seed, progress), Parameters.read(start)
    search = read_search(parameters.names, tol, max_iter, progress)
    data = snapshot(data)
    with np.errstate(all="ignore"):
        function = _Psi(psi, parameters, data, count_rows(data))
        rows = function(parameters.values)
        grouping, size = Grouping.read(groups, data, len(rows)), len(rows)
        require_finite(rows, data, "psi")
        equations = Equations(function, np.ones(size))
        first = _pilot_root(psi, parameters, pilot(data, size), search, equations)
        solution = PsiSolution(
            equations, grouping, search, **first or {"start": parameters.values, "rows": rows}
        )
    if jacobian is not None:
        solution.use_jacobian(partial(_summed_jacobian, jacobian, parameters, data))
    record = Fit(
        names=parameters.names,
        quantities=coefficients(solution, request),
        title="M-estimation",
        groups=groups_of(groups, data, size),
        solution=solution,
        specification=Specification(estimator="M-estimation", options={"psi": code_of(psi)}),
    )
    return announced(FittedModel(record))


def groups_of(groups: Any, data: Any, size: int) -> Groups:
    if groups is not None:
        return Groups(tuple(group_names(groups, size)))
    labelled = isinstance(data, pd.DataFrame | pd.Series)
    return Groups(rows=data.index if labelled else pd.RangeIndex(size))


def code_of(function: Any) -> str:
    """What tells two functions apart, but not two lambdas that one line made."""
    code = getattr(function, "__code__", None)
    if code is None:
        return getattr(function, "name", type(function).__name__)
    return f"{code.co_name} from line {code.co_firstlineno}"


def read_search(names: tuple[str, ...], tol: Any, max_iter: Any, progress: bool | None) -> Search:
    return Search(names, positive("tol", tol), whole_number("max_iter", max_iter), progress)


class _Psi:
    """A user's ψ as a function of a plain vector, with its shape checked."""

    def __init__(self, psi: Function, parameters: Parameters, data: Any, size: int | None) -> None:
        self.psi, self.parameters, self.data, self.size = psi, parameters, data, size
        self.copies = True
        self.last: Array | None = None

    def __call__(self, theta: Array) -> Array:
        try:
            given = self.psi(self.parameters.labelled(theta), self.data)
        except Exception as error:
            if (
                self.size is None
                or (theta == self.parameters.values).all()
                or not outside_domain(error)
            ):
                raise
            return np.full((self.size, len(theta)), np.nan)
        given = as_numbers(given, "What psi returns")
        rows = given[:, None] if given.ndim == 1 and len(theta) == 1 else given
        if rows.ndim != 2 or rows.shape[1] != len(theta) or self.size not in (None, len(rows)):
            raise self._wrong_shape(given.shape)
        if not self.copies:
            return rows
        # A ψ that fills one array again and again would overwrite its earlier values.
        self.copies = self.last is None or np.may_share_memory(rows, self.last)
        self.size, self.last = len(rows), rows if self.copies else None
        return rows.copy(order="K") if self.copies else rows

    def _wrong_shape(self, shape: tuple[int, ...]) -> DataError:
        names = self.parameters.names
        transposed = len(shape) == 2 and shape[0] == len(names)
        advice = "Transpose it, or use np.column_stack." if transposed else "Do not sum the rows."
        return DataError(
            f"psi returned the shape {shape}, but must return ({self.size or 'n'}, {len(names)}): "
            f"a row for each observation, and a column for each of {listing(names)}. {advice}"
        )


def _pilot_root(
    psi: Function, parameters: Parameters, part: Any, search: Search, equations: Equations
) -> dict[str, Any] | None:
    """The root and slope on a part of large data, which save most passes over the whole."""
    if part is None:
        return None
    weights = np.full(PILOT_ROWS, len(equations.weights) / PILOT_ROWS)
    few = Equations(_Psi(psi, parameters, part, PILOT_ROWS), weights)
    with suppress(Exception):  # psi need not work on a part, as when it reads outside `data`.
        root = find_root(few, parameters.values, replace(search, max_iter=50, progress=False))
        if np.isfinite(equations.weights @ (rows := equations.rows(root.theta))).all():
            return {"start": root.theta, "near": root.slope, "rows": rows}
    return None


def _summed_jacobian(jacobian: Function, parameters: Parameters, data: Any, theta: Array) -> Array:
    given = as_numbers(jacobian(parameters.labelled(theta), data), "What jacobian returns")
    size = len(theta)
    if size == 1 or (given.ndim in (2, 3) and given.shape[-2:] == (size, size)):
        return given.reshape(-1, size, size).sum(axis=0)
    raise DataError(
        f"jacobian returned the shape {given.shape}, but must return ({size}, {size}) for the "
        f"sum of psi, or (n, {size}, {size}) for its rows."
    )
