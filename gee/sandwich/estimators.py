"""From the names `cov` and `df` to a covariance: the one path for every estimator."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gee.base.arrays import Array, inverse_root, matrix_power
from gee.base.errors import DataError, listing
from gee.base.options import choose, positive, whole_number
from gee.sandwich.corrections import corrected_influence
from gee.sandwich.covariance import Covariance, Method
from gee.sandwich.df import ConstantDF, DegreesOfFreedom
from gee.sandwich.influence import Influence
from gee.sandwich.leverage import MAX_BIAS
from gee.sandwich.resampling import bootstrap, jackknife
from gee.sandwich.satterthwaite import Satterthwaite
from gee.sandwich.solution import Solution


@dataclass(frozen=True)
class Estimator:
    """A value of `cov`, with its own df and the power of I − H for an equation stacked on it."""

    description: str
    df: str = "clusters"
    power: float = -0.5
    model_based: bool = False


ESTIMATORS = {
    "robust": Estimator("classic sandwich", "normal", power=0),
    "naive": Estimator("model-based", "normal", model_based=True),
    "kc": Estimator("Kauermann-Carroll sandwich", "satterthwaite"),
    "md": Estimator("Mancl-DeRouen sandwich", power=-1),
    "fg": Estimator("Fay-Graubard sandwich"),
    "mbn": Estimator("Morel-Bokossa-Neerchal sandwich", model_based=True),
    "df": Estimator("sandwich times K/(K - p)"),
    "jackknife": Estimator("leave-one-cluster-out jackknife", power=-1),
    "bootstrap": Estimator("cluster bootstrap"),
    "floored": Estimator(
        "Kauermann-Carroll sandwich, at least the model-based", "satterthwaite", model_based=True
    ),
}


@dataclass(frozen=True)
class Request:
    """The user's choice of covariance, checked before any work is done."""

    cov: str = "auto"
    df: str | float | None = None
    replicates: int = 1000
    seed: Any = 0
    progress: bool | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "cov", choose("cov", self.cov, ["auto", *ESTIMATORS]))
        if isinstance(self.df, str):
            df = choose("df", self.df, ["normal", "satterthwaite", "clusters"])
            object.__setattr__(self, "df", df)
        elif self.df is not None and self.df != np.inf:
            positive("df", self.df)
        whole_number("replicates", self.replicates, least=2)
        if isinstance(self.seed, int | float | str):
            whole_number("seed", self.seed, least=0)


def estimate_covariance(solution: Solution, request: Request) -> Covariance:
    """The covariance that `request` asks for."""
    method = _method(solution, request)
    name = method.name
    dof = _degrees_of_freedom(solution, name, request.df)
    warnings: tuple[str, ...] = ()
    if name == "jackknife":
        influence = jackknife(solution, request.progress)
        matrix = influence.squares()
    elif name in ("robust", "kc", "md", "fg"):
        influence, matrix = _sandwich(solution, name)
    else:
        influence, sandwich = _sandwich(solution, "kc" if name == "floored" else "robust")
        if name == "bootstrap":
            matrix, warnings = bootstrap(
                solution, request.replicates, request.seed, request.progress
            )
        else:
            matrix = _from_sandwich(solution, name, sandwich)
        influence = _rescaled(influence, sandwich, matrix)
    # With a row to a cluster, the model-based floor misses no correlation.
    from_model = name == "naive" or (name == "floored" and solution.n_obs == solution.n_groups)
    return Covariance(
        method,
        matrix,
        dof,
        influence,
        blind=None if from_model else solution.leverage.blind,
        rounding=solution.rounding,
        warnings=warnings,
        remote=influence.batches.distributed,
        working=solution.model_based,
    )


def _method(solution: Solution, request: Request) -> Method:
    given_df = request.df not in (None, "satterthwaite")
    if request.cov == "auto":
        name, reason = _auto(solution)
        return Method(name, ESTIMATORS["kc"].power, given_df, reason)
    estimator = ESTIMATORS[request.cov]
    if estimator.model_based and solution.model_based is None:
        others = [name for name, each in ESTIMATORS.items() if not each.model_based]
        raise DataError(
            f"cov={request.cov!r} is not defined here: it needs a model-based covariance, and "
            f"neither an estimating function alone nor estimated weights give one. "
            f"Choose from {listing(others, 20)}."
        )
    normal = request.df is None and estimator.df == "normal"
    return Method(request.cov, estimator.power, given_df or normal)


def _auto(solution: Solution) -> tuple[str, str]:
    """The covariance that holds its level on these data, and why."""
    if solution.floor is not None:
        return "floored", (
            "A sandwich is too small for a separated or sparse term, so the default with a "
            "penalty keeps each variance at least the model-based one."
        )
    bias = solution.leverage.bias
    if bias <= MAX_BIAS:
        return "robust", (
            f"The classic sandwich is the default here, as its variances are at most "
            f"{max(bias, 0.001):.1%} too small."
        )
    return "kc", (
        f"With these clusters the classic sandwich's variances can be {min(bias, 1):.1%} too "
        "small, so the default corrects them. cov='robust' gives the classic one."
    )


def _sandwich(solution: Solution, name: str) -> tuple[Influence, Array]:
    influence = corrected_influence(solution, name)
    known = name == "robust" and not solution.stacked
    return influence, solution.sandwich if known else influence.squares()


def _from_sandwich(solution: Solution, name: str, sandwich: Array) -> Array:
    if name == "df":
        return sandwich * solution.n_groups / _spare_clusters(solution, name)
    model_based = solution.model_based
    assert model_based is not None
    if name == "mbn":
        return _morel(solution, sandwich, model_based)
    if name == "floored":
        return _at_least(sandwich, model_based if solution.floor is None else solution.floor)
    return model_based


def _morel(solution: Solution, sandwich: Array, model_based: Array) -> Array:
    n, k, p = solution.n_obs, solution.n_groups, len(sandwich)
    share = min(0.5, p / _spare_clusters(solution, "mbn"))
    factor = (n - 1) * k / ((n - p) * (k - 1))
    whiten = inverse_root(model_based)
    design_effect = max(1.0, factor * np.trace(whiten @ sandwich @ whiten.T) / p)
    return factor * sandwich + share * design_effect * model_based


def _at_least(matrix: Array, floor: Array) -> Array:
    """`matrix`, raised to `floor` in each direction where it is smaller."""
    whiten = inverse_root(floor)
    ratios, vectors = np.linalg.eigh(whiten @ matrix @ whiten.T)
    directions = floor @ whiten.T @ vectors
    return directions * np.maximum(ratios, 1) @ directions.T


def _rescaled(influence: Influence, sandwich: Array, matrix: Array) -> Influence:
    """A sandwich's influence, stretched as little as makes its squares `matrix`."""
    scale = np.sqrt(np.diag(matrix))
    scale[scale == 0] = 1
    units = np.outer(scale, scale)
    root = matrix_power(matrix / units, 0.5)
    whiten = matrix_power(matrix / units, -0.5)
    stretch = root @ matrix_power(whiten @ (sandwich / units) @ whiten, -0.5) @ whiten
    return influence.through(scale[:, None] * stretch / scale)


def _degrees_of_freedom(solution: Solution, name: str, df: str | float | None) -> DegreesOfFreedom:
    if df is None:
        df = ESTIMATORS[name].df
    if not isinstance(df, str):
        return ConstantDF(df)
    if df == "satterthwaite":
        return Satterthwaite(solution.expected_leverage)
    return ConstantDF(np.inf if df == "normal" else _spare_clusters(solution, name))


def _spare_clusters(solution: Solution, name: str) -> int:
    spare = solution.n_groups - len(solution.estimate)
    if spare < 1:
        raise DataError(
            f"cov={name!r} with these df needs K - p, so more clusters than coefficients, but "
            f"there are {solution.n_groups} clusters and {len(solution.estimate)} coefficients. "
            "Use the default covariance, or a smaller model."
        )
    return spare
