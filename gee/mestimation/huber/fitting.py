"""`gee.huber`."""

from dataclasses import replace

import numpy as np

from gee.base.arrays import Array, Seed
from gee.base.cores import borrow_cores
from gee.base.habits import with_hints
from gee.base.options import choose, positive
from gee.base.parts import Parts
from gee.columns.frames import as_frame
from gee.correlation.independence import Independence
from gee.data.recipe import read_recipe
from gee.data.selection import select_rows
from gee.data.study import Study, build_study
from gee.families.names import family_and_link
from gee.families.scalar import Family
from gee.formula.parsing import caller_scope
from gee.marginal.model import Model
from gee.marginal.solution import MarginalSolution
from gee.mestimation.equations.search import Search
from gee.mestimation.huber.equation import HuberEquation
from gee.mestimation.huber.result import HuberFit, HuberResult
from gee.mestimation.huber.solution import HuberSolution
from gee.mestimation.user.function import WEIGHTS_IN_PSI
from gee.results.fitted import announced, coefficients
from gee.results.formula_fit import formula_members, specify
from gee.sandwich.estimators import Request

_LEAST_SQUARES = Model(*family_and_link("gaussian", None), Independence(), 1.0, progress=False)


@with_hints(weights=WEIGHTS_IN_PSI, offset="Add offset(column) to the formula")
def huber(
    formula: str,
    data: object,
    groups: object = None,
    k: float = 1.345,
    scale: float | None = None,
    *,
    cov: str = "auto",
    df: str | float | None = None,
    missing: str = "drop",
    tol: float = 1e-8,
    max_iter: int = 200,
    progress: bool | None = None,
    replicates: int = 1000,
    seed: Seed = 0,
) -> HuberResult:
    """Huber's robust location (`"y ~ 1"`) or regression, with a cluster-robust covariance.

    Args:
        formula: As for `fit`.
        data: Any table in memory that `fit` takes.
        groups: The clusters: a column name, a list of names, or an array. By default rows are
            independent.
        k: Residuals beyond `k` times the scale are clipped. The default is 95% efficient for
            normal errors.
        scale: A value at which to fix the scale. By default it is `median|residual|/0.6745` at
            the solution.
        cov: As for `fit`.
        df: `"normal"`, `"satterthwaite"`, `"clusters"` (K − p) or a number.
        missing: `"drop"` leaves out rows with a missing value; `"raise"` refuses them.
        tol: The fit stops when a step moves no fitted value by this share of the scale.
        max_iter: The number of steps after which `ConvergenceError` is raised.
        progress: Whether slow work shows a bar. By default, on a terminal or in a notebook.
        replicates: The number of resamples for `cov="bootstrap"`.
        seed: Their seed.

    Raises:
        DataError: The data or an argument cannot be used, or the median residual is zero.
        ConvergenceError: The equation was not solved.
    """
    k = positive("k", k)
    if scale is not None:
        scale = positive("scale", scale)
    request = Request(cov, df, replicates, seed, progress)
    model = _LEAST_SQUARES
    search = Search.read((), tol, max_iter, progress)
    missing = choose("missing", missing, ["drop", "raise"])
    recipe, frame = read_recipe(formula, data, caller_scope(), groups=groups)
    with borrow_cores():
        selection = select_rows(as_frame(frame), recipe, model.structure, missing)
        study = build_study(selection, model.family, model.structure)
        solution = _solve(study, k, scale, search)
    family = study.outcome.family
    assert isinstance(family, Family)
    record = HuberFit(
        **formula_members(study, solution.linear.equation.mean),
        quantities=coefficients(solution, request),
        title="Huber regression",
        model=f"Huber's robust regression with the tuning constant {k:g}",
        statistics={"family": "huber", "k": k, "scale": solution.scale},
        warnings=tuple(study.warnings),
        solution=solution,
        specification=specify("Huber regression", study, options={"k": k, "scale": scale}),
        n_dropped=selection.n_rows - solution.n_obs,
        variance=family.variance,
    )
    return announced(HuberResult(record))


def _solve(study: Study, k: float, scale: float | None, search: Search) -> HuberSolution:
    (sample,) = study.selection.samples.items
    blocks = study.blocks.items
    x = np.empty((len(study.basis), sample.size))
    y = np.empty(sample.size)
    for block in blocks:  # Padding repeats a row, and so writes the same values again.
        x[:, block.rows] = block.x
        y[block.rows] = block.y if block.offset is None else block.y - block.offset

    def least_squares(outcome: Array) -> MarginalSolution:
        clipped = Parts(replace(block, y=outcome[block.rows], offset=None) for block in blocks)
        return _LEAST_SQUARES.solve(replace(study, blocks=clipped))

    ids = sample.panel.ids
    equation = HuberEquation(x, y, k, scale, search)
    return HuberSolution(equation, least_squares, ids.levels, sample.take(ids.codes))
