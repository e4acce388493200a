"""From the names `cov` and `df` to a covariance: the one path for every estimator."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gee.base.arrays import Array, inverse_root
from gee.base.errors import ConvergenceError, DataError, listing
from gee.base.options import choose, positive, whole_number
from gee.sandwich.covariance import ConstantDF, Covariance, DegreesOfFreedom
from gee.sandwich.resampling import bootstrap, jackknife
from gee.sandwich.solution import Choice, SolvedEquation

DESCRIPTIONS = {
    "robust": "classic sandwich",
    "naive": "model-based",
    "kc": "Kauermann-Carroll sandwich",
    "md": "Mancl-DeRouen sandwich",
    "fg": "Fay-Graubard sandwich",
    "mbn": "Morel-Bokossa-Neerchal sandwich",
    "df": "sandwich times K/(K − p)",
    "jackknife": "leave-one-cluster-out jackknife",
    "bootstrap": "cluster bootstrap",
    "floored": "Kauermann-Carroll sandwich, at least the model-based",
}
_OWN_DF = {"robust": "normal", "naive": "normal", "kc": "satterthwaite", "floored": "satterthwaite"}


@dataclass(frozen=True)
class Request:
    """The user's choice of covariance, checked before any work is done."""

    cov: str = "auto"
    df: str | float | None = None
    replicates: int = 1000
    seed: Any = 0
    progress: bool | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "cov", choose("cov", self.cov, ["auto", *DESCRIPTIONS]))
        if isinstance(self.df, str):
            df = choose("df", self.df, ["normal", "satterthwaite", "clusters"])
            object.__setattr__(self, "df", df)
        elif self.df is not None and self.df != np.inf:
            positive("df", self.df)
        whole_number("replicates", self.replicates, least=2)
        if isinstance(self.seed, int | float | str):
            whole_number("seed", self.seed, least=0)


def estimate_covariance(solved: SolvedEquation, request: Request) -> Covariance:
    """The covariance that `request` asks for."""
    if request.cov != "auto":
        return _estimate(solved, Choice(request.cov, ""), request)
    choice = solved.auto()
    try:
        return _estimate(solved, choice, request)
    except ConvergenceError:
        if choice.otherwise is None:
            raise
        return _estimate(solved, choice.otherwise, request)


def _estimate(solved: SolvedEquation, choice: Choice, request: Request) -> Covariance:
    name, df = choice.cov, choice.df if request.df is None else request.df
    if name in solved.unavailable:
        others = [each for each in DESCRIPTIONS if each not in solved.unavailable]
        raise DataError(
            f"cov={name!r} is not defined here: {solved.unavailable[name]}. "
            f"Choose from {listing(others, 20)}."
        )
    dof = _degrees_of_freedom(solved, _OWN_DF.get(name, "clusters") if df is None else df, name)
    warnings: tuple[str, ...] = ()
    if name == "bootstrap":
        matrix, warnings = bootstrap(solved, request.replicates, request.seed, request.progress)
    elif name == "jackknife":
        matrix = jackknife(solved, request.progress)
    else:
        matrix = _closed_form(solved, name)
    blind = None if name == "naive" else solved.blind
    return Covariance(name, matrix, dof, blind, choice.reason, warnings, solved.rounding())


def _closed_form(solved: SolvedEquation, name: str) -> Array:
    if name == "naive":
        return solved.naive()
    if name == "floored":
        return _at_least(_closed_form(solved, "kc"), solved.floor())
    inverse = solved.inverse_bread
    meat = solved.corrected_meat(name) if name in ("kc", "md", "fg") else solved.meat
    sandwich = inverse @ meat @ inverse.T
    if name == "df":
        return sandwich * solved.n_groups / _spare_clusters(solved, name)
    if name == "mbn":
        n, k, p = solved.n_obs, solved.n_groups, len(inverse)
        share = min(0.5, p / _spare_clusters(solved, name))
        factor = (n - 1) * k / ((n - p) * (k - 1))
        design_effect = max(1.0, factor * np.trace(inverse @ meat) / p)
        return factor * sandwich + share * design_effect * inverse
    return sandwich


def _at_least(matrix: Array, floor: Array) -> Array:
    """`matrix`, raised to `floor` in each direction where it is smaller."""
    whiten = inverse_root(floor)
    ratios, vectors = np.linalg.eigh(whiten @ matrix @ whiten.T)
    directions = floor @ whiten.T @ vectors
    return directions * np.maximum(ratios, 1) @ directions.T


def _degrees_of_freedom(solved: SolvedEquation, df: str | float, name: str) -> DegreesOfFreedom:
    if not isinstance(df, str):
        return ConstantDF(df)
    if df in solved.unavailable:
        raise DataError(
            f"df={df!r} is not defined here: {solved.unavailable[df]}. Use df='clusters'."
        )
    if df == "satterthwaite":
        return solved.satterthwaite()
    return ConstantDF(np.inf if df == "normal" else _spare_clusters(solved, name))


def _spare_clusters(solved: SolvedEquation, name: str) -> int:
    spare = solved.n_groups - len(solved.estimate)
    if spare < 1:
        raise DataError(
            f"cov={name!r} with these df needs K − p, so more clusters than coefficients, but "
            f"there are {solved.n_groups} clusters and {len(solved.estimate)} coefficients. "
            "Use the default covariance, or a smaller model."
        )
    return spare
