"""From the names `cov` and `df` to a covariance: the one path for every estimator."""

from dataclasses import dataclass

import numpy as np

from gee.base.arrays import Array, Seed, stretch_between
from gee.base.errors import DataError, listing
from gee.base.options import choose, positive, whole_number
from gee.sandwich.corrections import POWERS, corrected_influence
from gee.sandwich.covariance import Covariance, Method
from gee.sandwich.df import ConstantDF, DegreesOfFreedom, ReducedDF, SecantDF
from gee.sandwich.inflations import allow_twice, at_least, morel
from gee.sandwich.influence import Influence
from gee.sandwich.resampling import bootstrap, jackknife
from gee.sandwich.solution import Solution

MAX_BIAS_OF_SECANTS = 0.005  # About 100 df.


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
    "kcw": Estimator(
        "Kauermann-Carroll sandwich, allowing for the estimated working covariance", "satterthwaite"
    ),
    "kcp": Estimator("Kauermann-Carroll sandwich for probability weights", "satterthwaite"),
    "md": Estimator("Mancl-DeRouen sandwich", power=-1),
    "fg": Estimator("Fay-Graubard sandwich"),
    "mbn": Estimator("Morel-Bokossa-Neerchal sandwich", model_based=True),
    "df": Estimator("sandwich times K/(K - p)"),
    "jackknife": Estimator("leave-one-cluster-out jackknife", power=-1),
    "bootstrap": Estimator("cluster bootstrap"),
    "floored": Estimator(
        "Kauermann-Carroll sandwich, no smaller than the model-based covariance",
        "satterthwaite",
        model_based=True,
    ),
}


@dataclass(frozen=True)
class Request:
    """The user's choice of covariance, checked before any work is done.

    `offered` are the values of `cov` that the solution will have of its own.
    """

    cov: str = "auto"
    df: str | float | None = None
    replicates: int = 1000
    seed: Seed = 0
    progress: bool | None = None
    offered: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        names = dict.fromkeys(["auto", *self.offered, *ESTIMATORS])
        object.__setattr__(self, "cov", choose("cov", self.cov, names))
        if isinstance(self.df, str):
            df = choose("df", self.df, ["normal", "satterthwaite", "clusters"])
            object.__setattr__(self, "df", df)
        elif self.df is not None and self.df != np.inf:
            positive("df", self.df)
        whole_number("replicates", self.replicates, least=2)
        if isinstance(self.seed, int | float | str):
            whole_number("seed", self.seed, least=0)


def description_of(method: Method) -> str:
    """What a summary or a footnote calls it."""
    known = ESTIMATORS.get(method.name)
    return method.description or (known.description if known else method.name)


def estimate_covariance(solution: Solution, request: Request) -> Covariance:
    """The covariance that `request` asks for."""
    chosen = next(iter(solution.offers), "") if request.cov == "auto" else request.cov
    if chosen in solution.offers:
        return _offered(solution, chosen, request.df)
    method = _method(solution, request)
    name = method.name
    if name in ("kcp", "kcw"):  # As defaults, both must hold for weights of either kind.
        solution = solution.as_sampled or solution
    dof = _constant_df(solution, name, request.df)
    warnings: tuple[str, ...] = ()
    if name == "jackknife":
        influence = jackknife(solution, request.progress)
        matrix = influence.squares()
    elif name == "kcw":
        influence, stacked = _sandwich(solution, name)
        matrix = allow_twice(_sandwich(solution, "kc")[1], stacked)
        influence = influence.through(stretch_between(stacked, matrix))
    elif name in POWERS:
        influence, matrix = _sandwich(solution, name)
    else:
        influence, sandwich = _sandwich(solution, "kc" if name == "floored" else "robust")
        if name == "bootstrap":
            matrix, warnings = bootstrap(
                solution, request.replicates, request.seed, request.progress
            )
        else:
            matrix = _from_sandwich(solution, name, sandwich)
        influence = influence.through(stretch_between(sandwich, matrix))
    # With a row to a cluster, the model-based floor misses no correlation.
    from_model = name == "naive" or (name == "floored" and solution.n_obs == solution.n_groups)
    return Covariance(
        method,
        matrix,
        dof or _satterthwaite(solution, name, influence),
        influence,
        blind=None if from_model else solution.leverage.blind,
        rounding=solution.rounding,
        warnings=warnings,
        remote=influence.remote,
        working=solution.working_shape,
    )


def _offered(solution: Solution, name: str, df: str | float | None) -> Covariance:
    offer = solution.offers[name]
    given_df = df not in (None, "satterthwaite")
    influence, sandwich = _sandwich(solution, "robust")
    return Covariance(
        Method(name, ESTIMATORS["kc"].power, given_df, description=offer.description),
        offer.matrix,
        (given_df and _constant_df(solution, name, df)) or offer.dof,
        influence.through(stretch_between(sandwich, offer.matrix)),
        remote=influence.remote,
        working=offer.matrix if solution.steady else solution.working_shape,
    )


def _method(solution: Solution, request: Request) -> Method:
    given_df = request.df not in (None, "satterthwaite")
    if request.cov == "auto":
        name, reason = _auto(solution)
        return Method(name, ESTIMATORS["kc"].power, given_df, reason)
    estimator = ESTIMATORS[request.cov]
    if obstacle := _obstacle(solution, request.cov):
        others = [name for name in ESTIMATORS if not _obstacle(solution, name)]
        raise DataError(
            f"cov={request.cov!r} is not defined here: {obstacle}. "
            f"Choose from {listing(others, 20)}."
        )
    normal = request.df is None and estimator.df == "normal"
    return Method(request.cov, estimator.power, given_df or normal)


def _obstacle(solution: Solution, name: str) -> str:
    """Why that covariance is not defined; empty if it is."""
    if ESTIMATORS[name].model_based and solution.model_based is None:
        return (
            "it needs a model-based covariance, and neither an estimating function alone nor "
            "sampling, treatment or dropout weights give one"
        )
    if name == "kcp" and solution.as_sampled is None:
        return (
            "it applies only to `weights` that are given without a `weight_kind`, in a fit with "
            "no `strata`, `dropout` or `penalty`"
        )
    return solution.obstacle(name)


def _auto(solution: Solution) -> tuple[str, str]:
    """The covariance that holds its level on these data, and why."""
    if solution.floor is not None:
        return "floored", (
            "A sandwich is too small for a separated or sparse term, so with a penalty the default "
            "does not let any variance fall below the model-based one."
        )
    of_leverage = (solution.as_sampled or solution).leverage.bias * solution.bias_factor
    # An estimated working covariance takes as much from the sandwich as it adds to the variance.
    bias = of_leverage + 2 * solution.working_noise
    if not solution.smooth and bias > MAX_BIAS_OF_SECANTS:
        return "kc", (
            "Only the rows near the estimate show the slope of an equation with steps, so the "
            "default lowers the df."
        )
    if bias <= solution.clustering.max_bias * solution.bias_allowance:
        return "robust", (
            f"The classic sandwich is the default here, as its variances are at most "
            f"{max(bias, 0.001):.1%} too small."
        )
    if solution.working_noise:
        name = "kcw"
        reason = (
            "With these clusters the classic sandwich is too small, partly because it ignores that "
            "the working covariance was estimated, so the default corrects it."
        )
    else:
        name = "kc" if solution.as_sampled is None else "kcp"
        reason = (
            f"With these clusters the classic sandwich's variances can be {min(bias, 1):.1%} too "
            "small, so the default corrects them."
        )
    reason += " cov='robust' gives the classic one."
    if solution.as_sampled is None:
        return name, reason
    return name, (
        f"{reason} The correction holds for sampling weights too. If yours are inverse variances "
        "or counts, say so with weight_kind='precision' or 'frequency'."
    )


def _sandwich(solution: Solution, name: str) -> tuple[Influence, Array]:
    influence = corrected_influence(solution, name)
    known = solution.squares(name)
    return influence, influence.squares() if known is None else known


def _from_sandwich(solution: Solution, name: str, sandwich: Array) -> Array:
    if name == "df":
        return sandwich * solution.n_groups / _spare_clusters(solution, name)
    model_based = solution.model_based
    assert model_based is not None
    if name == "mbn":
        return morel(solution, sandwich, model_based, _spare_clusters(solution, name))
    if name == "floored":
        return at_least(sandwich, model_based if solution.floor is None else solution.floor)
    return model_based


def _constant_df(solution: Solution, name: str, df: str | float | None) -> ConstantDF | None:
    """None stands for Satterthwaite's."""
    of_design = solution.clustering.df
    if df is None:
        df = "clusters" if of_design and name == "robust" else ESTIMATORS[name].df
    if not isinstance(df, str):
        return ConstantDF(df)
    if df == "satterthwaite":
        return None
    if df == "normal":
        return ConstantDF(np.inf)
    return of_design or ConstantDF(_spare_clusters(solution, name))


def _satterthwaite(solution: Solution, name: str, influence: Influence) -> DegreesOfFreedom:
    dof = solution.satterthwaite(influence)
    if not solution.smooth:
        return SecantDF(dof, solution.n_groups)
    return ReducedDF(dof, 1 / (1 + solution.working_noise)) if name == "kcw" else dof


def _spare_clusters(solution: Solution, name: str) -> int:
    spare = solution.n_groups - len(solution.estimate)
    if spare < 1:
        raise DataError(
            f"cov={name!r} with these df needs K - p, so more clusters than coefficients, but "
            f"there are {solution.n_groups} clusters and {len(solution.estimate)} coefficients. "
            "Use the default covariance, or a smaller model."
        )
    return spare
